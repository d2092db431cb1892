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
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from distributed import KilledWorker

from n3fit.cluster.task import Abandoned, run_task, wait_until_idle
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
    future: Any


class Dispatch:
    def __init__(
        self, workers: Workers, payloads: Sequence[bytes], watch: Callable[[Any], None]
    ) -> None:
        self._workers, self._client = workers, workers.client
        self._payloads, self._watch = payloads, watch
        self._topic = f"n3fit-{uuid.uuid4().hex}"
        self._messages: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self._logged: set[str] = set()
        self._waiting = deque(range(len(payloads)))
        self._running: dict[Worker, _Running] = {}
        self._losses: Counter[int] = Counter()
        self._results: dict[int, Any] = {}

    def run(self) -> list[Any]:
        self._client.subscribe_topic(self._topic, lambda event: self._messages.put(event[1]))
        try:
            while left := len(self._payloads) - len(self._results):
                alive = self._workers.find(left, busy=self._running)
                self._collect(alive)
                for worker in alive:
                    if self._waiting and worker not in self._running:
                        self._start(worker, self._waiting.popleft())
                self._relay()
        finally:
            self._stop()
        return [self._results[index] for index in range(len(self._payloads))]

    def _start(self, worker: Worker, index: int) -> None:
        arguments = self._payloads[index], self._workers.surroundings, self._topic, worker.cores
        future = self._client.submit(run_task, *arguments, workers=[worker.address], pure=False)
        self._running[worker] = _Running(index, future)

    def _collect(self, alive: Sequence[Worker]) -> None:
        """Take the results of tasks that have ended, and queue those of lost workers again."""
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
            if isinstance(outcome, Abandoned):
                self._retry(worker, task.index)
            elif isinstance(outcome, InputError | OSError):
                raise outcome
            else:
                self._results[task.index] = outcome

    def _fetch(self, future: Any) -> bytes:
        """Get a result, with a time limit: Dask would wait for a worker that has just died."""

        async def fetch() -> bytes:
            return bytes(await self._client.gather(future, asynchronous=True))

        try:
            return bytes(self._client.sync(fetch, callback_timeout=30))
        except TimeoutError:
            raise _Late from None

    def _retry(self, worker: Worker, index: int) -> None:
        self._losses[index] += 1
        if self._losses[index] >= ATTEMPTS:
            raise InputError(
                f"One task has lost {ATTEMPTS} workers. They may need more --memory or --walltime; "
                f"{self._workers.hint}. What was finished is kept."
            )
        log.info("Lost %s. Its unfinished work goes to another.", worker.name)
        self._waiting.appendleft(index)

    def _relay(self) -> None:
        """Pass on what the tasks report, for a moment. A task's reports arrive before its end."""
        deadline = time.monotonic() + (POLL if len(self._results) < len(self._payloads) else 0)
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
