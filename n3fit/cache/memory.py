"""Keeping a few objects, such as compiled programs, for the rest of a process."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

T = TypeVar("T")


class MemoryCache:
    """The most recently used objects of this process. Threads never make the same one twice."""

    def __init__(self, size: int) -> None:
        self._entry: Callable[[Hashable], tuple[threading.Lock, list[Any]]]
        self._entry = functools.lru_cache(size)(lambda key: (threading.Lock(), []))
        self._lookup = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lookup:
            lock, made = self._entry(key)
        with lock:
            if not made:
                made.append(make())
        return cast(T, made[0])
