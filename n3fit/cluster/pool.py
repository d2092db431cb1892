"""Starting a Dask scheduler, and keeping up the number of its workers.

Dask's own `adapt()` neither notices a job that ends before it connects nor reports a refused one.
"""

import logging
import math
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from distributed import Client, Scheduler, Security, SpecCluster

from n3fit.cluster.config import ClusterConfig
from n3fit.cluster.jobs import LOOPBACK, BatchJob, LocalJob, WorkerSetup, configured, queued_ids
from n3fit.errors import InputError

log = logging.getLogger(__name__)

#: No more workers are started once this many in a row have ended without connecting.
FAILED_STARTS = 3
#: Seconds for which a worker is kept with nothing to do: a new one would have to queue.
IDLE = 60.0
#: Seconds before another job is submitted, after one was refused.
PAUSE = 60.0
#: Seconds between looks at the queue, while a job waits there. All users share its server.
QUEUE_INTERVAL = 30.0

#: Without a nanny a worker ends with its job, and the batch system alone watches its memory.
_WORKER_OPTIONS = (
    "--no-nanny",
    "--preload=n3fit.cluster.worker",
    "--memory-limit=0",
    "--no-dashboard",
    f"--dashboard-address={LOOPBACK}:0",
    "--protocol=tls",
)


class _SchedulerWithoutPages(Scheduler):
    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        """Even without a dashboard, Dask would show its logs and tasks to any local user."""


@contextmanager
def open_pool(cluster: ClusterConfig, cores: int, logs: Path) -> Iterator[tuple[Any, "JobPool"]]:
    """Start a scheduler, and yield its client and its pool of workers, as yet empty.

    Dask runs whatever a peer sends, so peers must hold a key that only this user can read.
    """
    options = {"host": LOOPBACK}
    if cluster.is_batch:
        options = dict(configured(cluster, "scheduler-options") or {})
        if cluster.interface:
            options.pop("host", None)
            options["interface"] = cluster.interface
        elif "host" not in options:
            options.setdefault("interface", configured(cluster, "interface"))
    security = Security.temporary()
    enforced = {"protocol": "tls", "security": security, "dashboard": False, "jupyter": False}
    try:
        spec = {"cls": _SchedulerWithoutPages, "options": {"port": 0} | options | enforced}
        server = SpecCluster(scheduler=spec, security=security)
    except RuntimeError as error:
        raise InputError(f"{error}. Check `interface=` and Dask's configuration.") from None
    with (
        server,
        Client(server, set_as_default=False) as client,
        tempfile.TemporaryDirectory(prefix=".keys-", dir=logs, ignore_cleanup_errors=True) as keys,
        closing(JobPool(cluster, cores, server, logs, Path(keys))) as pool,
    ):
        yield client, pool


class JobPool:
    """The jobs that we have started, each of which holds one worker and has that worker's name."""

    def __init__(
        self, cluster: ClusterConfig, cores: int, server: Any, logs: Path, private: Path
    ) -> None:
        """`private` is a folder on the shared disk that only this user can read."""
        self.cluster, self.logs = cluster, logs
        options = list(_WORKER_OPTIONS)
        for key, text in server.security.get_tls_config_for_role("worker").items():
            if key != "ciphers":
                (private / key).write_text(text)
                options.append(f"--tls-{key.replace('_', '-')}={private / key}")
        address = server.scheduler.contact_address or server.scheduler_address
        self._setup = WorkerSetup(cluster, cores, address, options, private)
        self._jobs: dict[str, LocalJob | BatchJob] = {}
        #: For each worker that has connected: when it did so, or when it was last busy.
        self._last_active: dict[str, float] = {}
        self._failed_starts: list[str] = []
        #: The jobs that have left the queue without starting, since a worker last connected.
        self._withdrawn = 0
        self._paused_until = 0.0
        self._next_look = time.monotonic() + QUEUE_INTERVAL
        # Signals reach only the main thread. In another, none can strike between the submission
        # of a job and the noting of its id.
        self._thread = ThreadPoolExecutor(1)

    def scale(self, wanted: int, connected: set[str], busy: set[str]) -> set[str]:
        """Submit or cancel jobs to have `wanted`, and return the names of the usable workers."""
        now = time.monotonic()
        for name, job in list(self._jobs.items()):
            if name in self._last_active:
                if name not in connected:
                    self._cancel(name)
                elif name in busy:
                    self._last_active[name] = now
            elif name in connected:
                self._last_active[name] = now
                self._failed_starts.clear()
                self._withdrawn = 0
            elif job.has_ended():
                self._failed_starts.append(name)
                self._cancel(name)
        if now >= self._next_look:
            self._forget_withdrawn()
        # Of the jobs that are too many, those that still queue go first, then the longest idle.
        idle = {name: now - self._last_active.get(name, -math.inf) for name in self._jobs}
        for name in sorted(idle, key=lambda name: -idle[name]):
            if len(self._jobs) > wanted and idle[name] > IDLE:
                self._cancel(name)
        usable = connected & self._jobs.keys()
        if self._withdrawn >= FAILED_STARTS * max(wanted, 1):
            if not usable:
                raise InputError(
                    f"{self._withdrawn} jobs in a row were cancelled or held before they started. "
                    f"See the batch system's records, and {self.logs}. The nodes must be able to "
                    "write to that folder."
                )
        elif len(self._failed_starts) < FAILED_STARTS:
            # One at a time, so that the first can be put to work while the rest are submitted.
            if len(self._jobs) < wanted and now >= self._paused_until:
                self._thread.submit(self._submit).result()
        elif not usable:
            raise _no_worker_starts(self.logs / f"{self._failed_starts[-1]}.log")
        return usable

    def close(self) -> None:
        """Cancel all the jobs."""
        self._thread.shutdown()
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(lambda job: job.cancel(), self._jobs.values()))

    def _forget_withdrawn(self) -> None:
        """Drop the jobs that no longer wait in the queue and never ran, so that others follow."""
        waiting = {
            name: job
            for name, job in self._jobs.items()
            if isinstance(job, BatchJob) and name not in self._last_active
        }
        queued = queued_ids(next(iter(waiting.values())).listing) if waiting else None
        self._next_look = time.monotonic() + QUEUE_INTERVAL
        for name, job in waiting.items():
            if queued is not None and job.id not in queued and not job.has_ended():
                log.info("Job %s was cancelled or held before its worker started.", job.id)
                self._withdrawn += 1
                self._cancel(name)

    def _submit(self) -> None:
        name = f"worker-{uuid.uuid4().hex[:8]}"
        start = BatchJob if self.cluster.is_batch else LocalJob
        try:
            self._jobs[name] = start(self._setup, name, self.logs / f"{name}.log")
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"Fix `jobqueue: {self.cluster.kind}` in Dask's configuration: {error}"
            ) from None
        except InputError as error:
            if not self._jobs:
                raise
            # The same job was accepted before, so this is a limit per user or a passing fault.
            if not self._paused_until:
                log.info("Going on with fewer workers for now. %s", error)
            self._paused_until = time.monotonic() + PAUSE

    def _cancel(self, name: str) -> None:
        self._thread.submit(self._jobs.pop(name).cancel).result()


def _no_worker_starts(log_file: Path) -> InputError:
    lines = log_file.read_text(errors="replace").splitlines() if log_file.is_file() else []
    return InputError(
        f"{FAILED_STARTS} workers ended before they could connect. The nodes must be able to run "
        "this Python, and to reach this machine, for which they may need `interface=`. "
        f"The end of {log_file}:" + "".join(f"\n  {line}" for line in lines[-5:])
    )
