"""What runs on a Dask worker: the check that it is usable, a task, and its shutdown."""

import asyncio
import logging
import os
import pickle
import sys
import threading
import time
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from distributed import get_worker
from distributed.protocol.pickle import dumps

from n3fit.cluster.executor import Abandoned, Context
from n3fit.cluster.scripts import inherited_variables
from n3fit.errors import InputError

#: A worker must have the same versions of these as the caller.
PACKAGES = ("n3fit", "nnpdf-data", "keras", "numpy", "dask", "distributed")
#: Seconds in which a task can still save its work, once its worker begins to shut down.
SHUTDOWN_TIMEOUT = 20.0

#: Held while a task runs. Each one uses all of the worker's cores, and its working folder.
_BUSY = threading.Lock()


def _versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in PACKAGES}


@dataclass(frozen=True)
class CallerEnvironment:
    """What a worker must have in common with the caller. The caller makes it."""

    #: A file that the caller has just made. A folder's name alone may belong to a node's own disk.
    marker: Path
    #: The absolute paths that the tasks read.
    needs: tuple[Path, ...]
    working_folder: Path = field(default_factory=Path.cwd)
    variables: dict[str, str] = field(default_factory=inherited_variables)
    versions: dict[str, str] = field(default_factory=_versions)

    def mismatch(self) -> str | None:
        """Say why this worker cannot do the work, or return None if it can."""
        for name, found in _versions().items():
            if found != self.versions[name]:
                return (
                    f"it has {name} {found}, and this command has {self.versions[name]}. Start "
                    "the workers from the same Python environment."
                )
        remedy = "Workers need a shared disk, mounted under the same path."
        if not (os.access(self.marker, os.F_OK) and os.access(self.marker.parent, os.W_OK)):
            return f"it cannot write to our folder {self.marker.parent}. {remedy}"
        for path in (self.working_folder, *self.needs):
            if not os.access(path, os.R_OK):
                return f"it cannot read {path}. {remedy}"
        backend, keras = self.variables.get("KERAS_BACKEND"), sys.modules.get("keras")
        if backend and keras and keras.backend.backend() != backend:
            return f"it has loaded another KERAS_BACKEND than {backend}. Restart it."
        return None

    def adopt(self) -> None:
        """Give this worker the caller's working folder and environment variables."""
        os.chdir(self.working_folder)
        for name in inherited_variables().keys() - self.variables.keys():
            del os.environ[name]
        os.environ.update(self.variables)


def run_task(payload: bytes, environment: CallerEnvironment, topic: str, cores: int) -> bytes:
    """Call a function on its task, and publish its reports and log lines under `topic`.

    Function, task and result travel pickled, so that the scheduler need not import their modules.
    """
    worker = get_worker()
    key = worker.get_current_task()

    def is_abandoned() -> bool:
        # Dask cannot stop a thread; it only marks the task.
        return bool(
            getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled"
            or worker.status.name.startswith("clos")
            or worker.loop.asyncio_loop.is_closed()
        )

    def send(event: object) -> None:
        worker.log_event(topic, {"event": dumps(event)})

    class LogForwarder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if not is_abandoned():
                worker.log_event(topic, {"level": record.levelno, "text": record.getMessage()})

    logger, handler = logging.getLogger("n3fit"), LogForwarder()
    with _BUSY:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            environment.adopt()
            function, task = pickle.loads(payload)
            result = function(task, Context(cores, send, is_abandoned))
        except (InputError, OSError, Abandoned) as error:
            # Returned, since Dask would log them with a traceback.
            result = error
        finally:
            logger.removeHandler(handler)
    return bytes(dumps(result))


async def wait_until_idle(timeout: float) -> None:
    """Wait for the running task to end, leaving the event loop free to hear its cancellation."""
    deadline = time.monotonic() + timeout
    while _BUSY.locked() and time.monotonic() < deadline:
        await asyncio.sleep(0.02)


def dask_setup(worker: Any) -> None:
    """Close the worker's HTTP server, which has no password, and no option to turn it off.

    Dask calls this and the next by their names, since the workers that we start preload this file.
    """
    worker.services.pop("dashboard").stop()


def dask_teardown(worker: object) -> None:
    """Make sure that a closing worker ends: Dask can hang there, and so hold on to a node."""
    timer = threading.Timer(SHUTDOWN_TIMEOUT, os._exit, [1])
    timer.daemon = True
    timer.start()
