"""Making something once for all threads."""

import threading
from collections.abc import Callable, Hashable
from typing import TypeVar

T = TypeVar("T")


def once(make: Callable[..., T]) -> Callable[..., T]:
    """Like `functools.cache`, but a thread waits for what another is already making."""
    made: dict[Hashable, T] = {}
    locks: dict[Hashable, threading.Lock] = {}

    def get(*key: Hashable) -> T:
        with locks.setdefault(key, threading.Lock()):
            if key not in made:
                made[key] = make(*key)
        return made[key]

    return get
