"""Running a solver on any number of replicas: a thread for each core, and one queue for all.

A replica's numbers depend on the size of its batch, but not on its companions, its place or its
thread. That is why an interrupted fit can go on to the very same results.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from queue import SimpleQueue
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from n3fit.arrays import Weights
from n3fit.problem.replica import ReplicaData
from n3fit.training.backend import backend
from n3fit.training.fixed_pdf import FixedPdf
from n3fit.training.gauss_newton.solver import GaussNewton
from n3fit.training.look_back import LookBack
from n3fit.training.objective import Objective
from n3fit.training.solver import Event, Progress, SolverFactory, Started

#: By the runcard's `solver`.
SOLVERS: dict[str, SolverFactory] = {"look-back": LookBack, "gauss-newton": GaussNewton}
#: The batches that each thread has under way. Taking turns, they finish together.
BATCHES_UNDER_WAY = 4
#: A GPU takes little longer for many than for one, so it has one size for all jobs.
GPU_BATCH = 256

Item = TypeVar("Item")
Pair: TypeAlias = tuple[ReplicaData, Any]


class StateStore(Protocol):
    """Where the states of unfinished replicas are kept."""

    def load(self, replica: ReplicaData, initial: Any) -> Any:
        """Return the replica's stored state, or else `initial`."""

    def keep(self, replica: ReplicaData, state: Any, steps: int) -> None:
        """Take its latest state."""


def device_batch(on_cpu: int) -> int:
    """Return how many replicas train together on this process's device."""
    return GPU_BATCH if backend.has_gpu() else on_cpu


def train(
    objective: Objective,
    make_solver: SolverFactory | None = None,
    *,
    weights: Mapping[ReplicaData, Weights] | None = None,
    checkpoints: StateStore | None = None,
    cores: int = 1,
) -> Generator[Event, None, None]:
    """Fit the objective's replicas. Yield their progress, and each result as soon as there is one.

    `weights` are the first ones of those replicas that are not to draw their own.
    """
    card = objective.card
    solver = (make_solver or (FixedPdf if card.fixed_pdf_fit else SOLVERS[card.solver]))(objective)
    replicas = objective.replicas

    def start(replica: ReplicaData) -> Pair:
        state = solver.init(replica, objective.first_weights(replica, (weights or {}).get(replica)))
        return replica, checkpoints.load(replica, state) if checkpoints else state

    # One more thread serves the replicas that move to smaller batches.
    threads = max(min(cores, math.ceil(len(replicas) / objective.batch) + 1, len(replicas)), 1)
    queue = BatchQueue(map(start, replicas), BATCHES_UNDER_WAY * objective.batch * threads)
    news: SimpleQueue[tuple[Event, Pair] | Future[None]] = SimpleQueue()

    def work() -> None:
        # A replica that diverges is found by its values; NumPy need not warn of it.
        with _free_device(), np.errstate(all="ignore"):
            while batch := queue.take(lambda pair: solver.batch(pair[1])):
                taken, unfinished = [replica for replica, _ in batch], []
                for pair in zip(
                    taken, solver.step(taken, [state for _, state in batch]), strict=True
                ):
                    if solver.done(pair[1]):
                        news.put((solver.result(*pair), pair))
                    else:
                        news.put((solver.progress(*pair), pair))
                        unfinished.append(pair)
                queue.give_back(len(batch), unfinished)

    yield Started(tuple(replica.number for replica in replicas), objective.hyperparameters.epochs)
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        try:
            for _ in range(threads):
                pool.submit(work).add_done_callback(news.put)
            while threads:
                item = news.get()
                if isinstance(item, Future):
                    item.result()  # This raises what went wrong in the thread.
                    threads -= 1
                    continue
                event, (replica, state) = item
                if checkpoints and isinstance(event, Progress):
                    checkpoints.keep(replica, state, event.steps)
                yield event
        finally:
            queue.close()


class BatchQueue(Generic[Item]):
    """Deals out batches in turns, with at most `limit` items begun and unfinished."""

    def __init__(self, items: Iterable[Item], limit: int) -> None:
        self._waiting, self._limit = deque(items), limit
        self._queue: deque[Item] = deque()
        self._taken, self._is_closed = 0, False
        self._changed = threading.Condition()

    def take(self, batch_size: Callable[[Item], int]) -> list[Item]:
        """Return the next in line with others of the same batch size, or none if all have ended."""
        with self._changed:
            while not self._is_closed:
                while self._waiting and len(self._queue) + self._taken < self._limit:
                    self._queue.append(self._waiting.popleft())
                if self._queue:
                    size = batch_size(self._queue[0])
                    batch = [item for item in self._queue if batch_size(item) == size][:size]
                    chosen = set(map(id, batch))
                    self._queue = deque(item for item in self._queue if id(item) not in chosen)
                    self._taken += len(batch)
                    return batch
                if not self._taken:
                    break
                self._changed.wait()
            return []

    def give_back(self, taken: int, unfinished: Iterable[Item]) -> None:
        with self._changed:
            self._taken -= taken
            self._queue.extend(unfinished)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()


_devices_in_use: dict[int, object] = {}


@contextmanager
def _free_device() -> Iterator[None]:
    """Take the first device that no thread has, since a scan runs several fits side by side."""
    claim = object()
    index = next(n for n in count() if _devices_in_use.setdefault(n, claim) is claim)
    try:
        with backend.thread_device(index):
            yield
    finally:
        del _devices_in_use[index]
