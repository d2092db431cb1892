"""The executor on Dask: it checks each worker, and hands it one task at a time.

A task is pinned to an idle worker, and handed out again if that worker is lost. Dask's own retries
can leave it waiting behind the task of a busy worker, while the replacement worker stays idle.
"""

import logging
import pickle
import platform
import time
import uuid
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from distributed import Client, KilledWorker
from distributed.protocol.pickle import dumps
from distributed.utils import silence_logging_cmgr

from n3fit.cluster.config import CORES, WORKERS, ClusterConfig, available_cores
from n3fit.cluster.executor import Abandoned, Context, Executor, Lost, ResultT, TaskT, Watch, ignore
from n3fit.cluster.jobs import configured
from n3fit.cluster.pool import JobPool, open_pool
from n3fit.cluster.worker import CallerEnvironment, run_task, wait_until_idle
from n3fit.errors import InputError
from n3fit.files import scratch

log = logging.getLogger(__name__)

#: A task that has lost this many workers is probably what kills them.
ATTEMPTS = 5
#: Seconds between looks at the workers.
POLL = 0.2
#: Seconds that interrupted tasks are given to save their work.
GRACE = 10.0
#: Seconds for which a running scheduler is tried.
CONNECT = 15.0
#: Seconds before the first line that says that no worker has started. The interval then doubles.
REMINDER = 60.0

_UNFINISHED = object()


class _Worker(NamedTuple):
    name: str
    address: str
    #: A worker that is started again may get its old name and address, but not its old folder.
    folder: str
    cores: int


@dataclass
class _Assignment:
    index: int
    #: The pickled function and task.
    payload: bytes
    lost_workers: int = 0
    future: Any = None


@dataclass
class DaskExecutor(Executor):
    cluster: ClusterConfig
    client: Any
    #: None for a running scheduler, whose workers are not ours to start or end.
    pool: JobPool | None
    environment: CallerEnvironment
    #: Where an error message tells the user to look.
    hint: str
    _checked: set[_Worker] = field(default_factory=set)

    def stream(
        self,
        function: Callable[[TaskT, Context], ResultT],
        tasks: Iterable[TaskT],
        count: int,
        watch: Watch = ignore,
    ) -> Generator[tuple[int, ResultT | Lost], None, None]:
        waiting = (_Assignment(n, dumps((function, task))) for n, task in enumerate(tasks))
        retries: list[_Assignment] = []
        running: dict[_Worker, _Assignment] = {}
        relay, timeout = _Relay(watch), _WorkerTimeout(self.cluster.wait, self.hint)
        self.client.subscribe_topic(relay.topic, relay.receive)
        try:
            while count:
                ready = self._ready_workers(count, busy=running)
                timeout.update(has_workers=bool(ready))
                for finished in self._collect(running, ready, retries):
                    count -= 1
                    yield finished
                for worker in [worker for worker in ready if worker not in running]:
                    if assignment := retries.pop() if retries else next(waiting, None):
                        arguments = assignment.payload, self.environment, relay.topic, worker.cores
                        assignment.future = self.client.submit(
                            run_task, *arguments, workers=[worker.address], pure=False
                        )
                        running[worker] = assignment
                # A task's reports arrive before its result, so the last pass need not wait.
                relay.pass_on(POLL if count else 0)
        finally:
            self._stop(running, relay.topic)

    def _ready_workers(self, tasks: int, busy: Collection[_Worker]) -> list[_Worker]:
        """Ask for as many workers as `tasks` can use, and return those that passed their check."""
        try:
            if self.client.status != "running":
                raise OSError
            listing = self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"]
        except (OSError, AttributeError):
            raise InputError(
                "The Dask scheduler has gone. What was finished is kept, so run the command again."
            ) from None
        connected = [
            _Worker(str(info["name"]), address, info["local_directory"], info["nthreads"])
            for address, info in listing.items()
        ]
        if self.pool:
            names, busy_names = ({worker.name for worker in group} for group in (connected, busy))
            kept = self.pool.scale(min(tasks, self.workers), names, busy_names)
            connected = [worker for worker in connected if worker.name in kept]
        return [worker for worker in connected if worker in self._checked or self._check(worker)]

    def _check(self, worker: _Worker) -> bool:
        """Refuse a worker that cannot do the work. Return False if it has just gone."""

        def call(function: Callable[[], Any]) -> Any:
            return self.client.run(function, workers=[worker.address])[worker.address]

        try:
            # Python's functions can be sent to any worker; n3fit's only to one that has them.
            found, expected = call(platform.python_version_tuple), platform.python_version_tuple()
            if tuple(found[:2]) == expected[:2]:
                mismatch = call(self.environment.mismatch)
            else:
                mismatch = f"it runs Python {'.'.join(found)}, not {'.'.join(expected)}."
        except OSError:
            return False
        except ImportError as error:
            mismatch = f"{error}. Start the workers from this Python environment."
        if mismatch:
            raise InputError(f"The worker {worker.name} cannot be used: {mismatch}")
        self._checked.add(worker)
        return True

    def _collect(
        self, running: dict[_Worker, _Assignment], ready: list[_Worker], retries: list[_Assignment]
    ) -> Iterator[tuple[int, Any]]:
        """Yield the tasks that have ended, and move those of lost workers to `retries`."""
        for worker, assignment in list(running.items()):
            result = self._result(assignment.future) if worker in ready else Abandoned()
            if result is _UNFINISHED:
                continue
            running.pop(worker).future.cancel()
            if isinstance(result, InputError | OSError):
                raise result
            if isinstance(result, Abandoned):
                assignment.lost_workers += 1
                if assignment.lost_workers < ATTEMPTS:
                    log.info("Lost %s. Its unfinished work goes to another.", worker.name)
                    retries.append(assignment)
                    continue
                result = Lost(
                    f"One task has lost {ATTEMPTS} workers. They may need more `memory=` or "
                    f"`walltime=`; {self.hint}. What was finished is kept."
                )
            yield assignment.index, result

    def _result(self, future: Any) -> Any:
        """Fetch a result, with a time limit: Dask would wait for a worker that has just died."""
        if not future.done():
            return _UNFINISHED

        async def fetch() -> Any:
            return await self.client.gather(future, asynchronous=True)

        try:
            return pickle.loads(self.client.sync(fetch, callback_timeout=30))
        except TimeoutError:
            return _UNFINISHED
        except (KilledWorker, CancelledError):
            return Abandoned()

    def _stop(self, running: dict[_Worker, _Assignment], topic: str) -> None:
        """Cancel the tasks that still run, and give them time to save their work."""
        if self.client.status != "running":
            return
        with suppress(OSError):
            self.client.unsubscribe_topic(topic)
            if running:
                self.client.cancel([assignment.future for assignment in running.values()])
                self.client.run(
                    wait_until_idle,
                    GRACE,
                    workers=[worker.address for worker in running],
                    on_error="ignore",
                    callback_timeout=GRACE + 1,
                )


class _Relay:
    """Brings the tasks' reports and log lines from Dask's thread to the caller's."""

    def __init__(self, watch: Watch) -> None:
        self.topic, self._watch = f"n3fit-{uuid.uuid4().hex}", watch
        self._messages: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self._logged: set[str] = set()

    def receive(self, event: tuple[float, dict[str, Any]]) -> None:
        self._messages.put(event[1])

    def pass_on(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with suppress(Empty):
            while True:
                message = self._messages.get(timeout=max(0, deadline - time.monotonic()))
                if "event" in message:
                    self._watch(pickle.loads(message["event"]))
                elif message["text"] not in self._logged:
                    # Most lines come from every task alike.
                    self._logged.add(message["text"])
                    log.log(message["level"], "%s", message["text"])


class _WorkerTimeout:
    """Says now and then that there is no worker, and gives up after `minutes` without one."""

    def __init__(self, minutes: float, hint: str) -> None:
        self._minutes, self._hint = minutes, hint
        self._since, self._reminder = time.monotonic(), REMINDER

    def update(self, *, has_workers: bool) -> None:
        waited = time.monotonic() - self._since
        if has_workers:
            self._since, self._reminder = time.monotonic(), REMINDER
        elif waited > 60 * self._minutes:
            raise InputError(
                f"No worker came in {self._minutes:g} minutes; {self._hint}. If the queue is "
                "just slow, raise `wait=`."
            )
        elif waited > self._reminder:
            self._reminder *= 2
            log.info("No worker yet, after %.0f min; %s.", waited / 60, self._hint)


@contextmanager
def open_dask(
    cluster: ClusterConfig, logs: Path, needs: Iterable[Path], max_cores: int | None
) -> Iterator[DaskExecutor]:
    """Connect to a running scheduler, or start one. The arguments are those of `open_executor`."""
    workers, cores = _size(cluster, max_cores)
    with _folder(logs), scratch(logs / "shared") as marker, ExitStack() as stack:
        marker.touch()
        # Dask logs tracebacks for what we say in a line, and for harmless races as it closes.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        if cluster.address:
            client, pool = stack.enter_context(_connect(cluster.address)), None
            hint = f"see the workers of {cluster.address}"
        else:
            client, pool = stack.enter_context(open_pool(cluster, cores, logs))
            hint = f"see the queue, and the logs in {logs}"
            log.info("Workers: up to %d. Cores each: %d. Logs: %s", workers, cores, logs)
        environment = CallerEnvironment(marker, tuple(path.absolute() for path in needs))
        yield DaskExecutor(workers, cores, cluster, client, pool, environment, hint)


def _size(cluster: ClusterConfig, max_cores: int | None) -> tuple[int, int]:
    """Return the number of workers, and the cores of each."""
    if cluster.kind == "local":
        total = available_cores(max_cores)
        cores = cluster.request.cores or max(1, total // (cluster.workers or total))
        return cluster.workers or max(1, total // cores), min(cores, max_cores or cores)
    cores = cluster.request.cores or configured(cluster, "cores") or CORES
    return cluster.workers or WORKERS, min(cores, max_cores or cores)


class _ClosedOnFailure(Client):  # type: ignore[misc]
    def start(self, **options: Any) -> None:
        """Dask leaves that to the garbage collector, which can deadlock the next pool's start."""
        try:
            super().start(**options)
        except Exception:
            self.close()
            raise


def _connect(address: str) -> Any:
    try:
        return _ClosedOnFailure(address, timeout=CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Give the address that "
            "`dask scheduler` printed; for tls:// set the keys in Dask's configuration."
        ) from None


@contextmanager
def _folder(path: Path) -> Iterator[None]:
    """Make a folder, and remove it afterwards if nothing was put there."""
    created = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for folder in created:
                folder.rmdir()
