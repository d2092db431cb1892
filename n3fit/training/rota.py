"""Whose turn it is. The lanes share one queue, so batches stay full until nearly all have ended."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class Rota(Generic[T]):
    """Deals out batches in turns, with at most `held` members begun and unfinished."""

    def __init__(self, members: Iterable[T], held: int) -> None:
        self._waiting, self._held = deque(members), held
        self._queue: deque[T] = deque()
        self._out, self.is_closed = 0, False
        self._changed = threading.Condition()

    def take(self, kind: Callable[[T], tuple[object, int]]) -> list[T]:
        """Return the next in line with others of its kind, which also gives the batch's size.

        The batch is empty when no work is left.
        """
        with self._changed:
            while not self.is_closed:
                while self._waiting and len(self._queue) + self._out < self._held:
                    self._queue.append(self._waiting.popleft())
                if self._queue:
                    _, size = first = kind(self._queue[0])
                    batch = [each for each in self._queue if kind(each) == first][:size]
                    for each in batch:
                        self._queue.remove(each)
                    self._out += len(batch)
                    return batch
                if not self._out:
                    break
                self._changed.wait()
            return []

    def give_back(self, taken: int, unfinished: Iterable[T]) -> None:
        with self._changed:
            self._out -= taken
            self._queue.extend(unfinished)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()
