"""Handing out tasks, one to a worker, until all are done.

Dask's scheduler would fill each thread of a worker with a task, and would send them to workers
that have not been checked. So a task is pinned to a worker, and handed out again if that is lost.
"""

import asyncio
import logging
import pickle
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from distributed import KilledWorker

from n3fit.cluster.task import Abandoned, Lost, run_task, wait_until_idle
from n3fit.cluster.workers import Worker, Workers
from n3fit.errors import InputError

log = logging.getLogger(__name__)

#: A task that has lost this many workers is probably what kills them.
ATTEMPTS = 5
#: Seconds between looks at the workers, and those given to interrupted tasks to save their work.
POLL, GRACE = 0.2, 10.0


@dataclass(frozen=True)
class _Running:
    index: int
    payload: bytes
    future: Any


class Dispatch:
    def __init__(
        self, workers: Workers, payloads: Iterable[bytes], count: int, watch: Callable[[Any], None]
    ) -> None:
        """Each of the `count` payloads is asked for only when a worker is free for it."""
        self._workers, self._client = workers, workers.client
        self._fresh, self._left, self._watch = enumerate(payloads), count, watch
        self._topic = f"n3fit-{uuid.uuid4().hex}"
        self._messages: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self._logged: set[str] = set()
        self._again: deque[tuple[int, bytes]] = deque()
        self._running: dict[Worker, _Running] = {}
        self._losses: Counter[int] = Counter()

    def run(self) -> Generator[tuple[int, Any], None, None]:
        """Yield each task's place and its result, or `Lost`, as it ends."""
        self._client.subscribe_topic(self._topic, lambda event: self._messages.put(event[1]))
        try:
            while self._left:
                alive = self._workers.find(self._left, busy=self._running)
                for outcome in self._collect(alive):
                    self._left -= 1
                    yield outcome
                for worker in alive:
                    if worker not in self._running:
                        task = self._again.pop() if self._again else next(self._fresh, None)
                        if task:
                            self._start(worker, *task)
                self._relay()
        finally:
            self._stop()

    def _start(self, worker: Worker, index: int, payload: bytes) -> None:
        arguments = payload, self._workers.surroundings, self._topic, worker.cores
        future = self._client.submit(run_task, *arguments, workers=[worker.address], pure=False)
        self._running[worker] = _Running(index, payload, future)

    def _collect(self, alive: Sequence[Worker]) -> Iterator[tuple[int, Any]]:
        """Yield the results of tasks that have ended, and queue those of lost workers again."""
        for worker, task in list(self._running.items()):
            outcome: Any = Abandoned()
            if worker in alive:
                if not task.future.done():
                    continue
                try:
                    outcome = pickle.loads(self._fetch(task.future))
                except _Late:
                    continue
                except (KilledWorker, CancelledError):
                    pass
            del self._running[worker]
            task.future.cancel()
            if isinstance(outcome, InputError | OSError):
                raise outcome
            if not isinstance(outcome, Abandoned):
                yield task.index, outcome
            elif lost := self._retry(worker, task):
                yield task.index, lost

    def _fetch(self, future: Any) -> bytes:
        """Get a result, with a time limit: Dask would wait for a worker that has just died."""

        async def fetch() -> bytes:
            return bytes(await self._client.gather(future, asynchronous=True))

        try:
            return bytes(self._client.sync(fetch, callback_timeout=30))
        except TimeoutError:
            raise _Late from None

    def _retry(self, worker: Worker, task: _Running) -> Lost | None:
        self._losses[task.index] += 1
        if self._losses[task.index] >= ATTEMPTS:
            return Lost(
                f"One task has lost {ATTEMPTS} workers. They may need more --memory or --walltime; "
                f"{self._workers.hint}. What was finished is kept."
            )
        log.info("Lost %s. Its unfinished work goes to another.", worker.name)
        self._again.append((task.index, task.payload))
        return None

    def _relay(self) -> None:
        """Pass on what the tasks report, for a moment. A task's reports arrive before its end."""
        deadline = time.monotonic() + (POLL if self._left else 0)
        with suppress(Empty):
            while True:
                message = self._messages.get(timeout=max(0, deadline - time.monotonic()))
                if "event" in message:
                    self._watch(pickle.loads(message["event"]))
                elif message["text"] not in self._logged:
                    # Most lines come from every task alike.
                    self._logged.add(message["text"])
                    log.log(message["level"], "%s", message["text"])

    def _stop(self) -> None:
        """Cancel what still runs, and give it time to save its work."""
        if self._client.status != "running":
            return
        with suppress(OSError):
            self._client.unsubscribe_topic(self._topic)
            if self._running:
                self._client.cancel([task.future for task in self._running.values()])
                self._client.run(
                    _wait_until_idle,
                    workers=[worker.address for worker in self._running],
                    on_error="ignore",
                    callback_timeout=GRACE + 1,
                )


class _Late(Exception):
    """A result has not arrived yet."""


async def _wait_until_idle() -> None:
    # Dask runs this in the worker's event loop, which must stay free to hear the cancellation.
    await asyncio.to_thread(wait_until_idle, GRACE)
