"""The worker's side: running one task, reporting on it, and stopping when nobody listens."""

import logging
import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from n3fit.cluster.surroundings import Surroundings
from n3fit.errors import InputError

#: Held while a task runs. Each one uses all of the worker's cores, and its working folder.
_BUSY = threading.Lock()


@dataclass(frozen=True)
class Context:
    """What a task is given besides its argument."""

    #: How many it may use.
    cores: int
    #: Sends an event to the command. It raises `Abandoned` once the command has gone, which is a
    #: task's chance to save its work, so call it every few seconds.
    report: Callable[[Any], None]


class Abandoned(Exception):
    """The command was interrupted, or this worker is shutting down."""


class Lost(InputError):
    """A task took every worker that it was given down with it."""


def run_task(payload: bytes, surroundings: Surroundings, topic: str, cores: int) -> bytes:
    """Call a function on its argument. Both come pickled, to spare the scheduler their imports."""
    from distributed import get_worker
    from distributed.protocol.pickle import dumps

    worker = get_worker()
    key = worker.get_current_task()

    def is_abandoned() -> bool:
        # Dask cannot stop a thread; it only marks the task.
        return bool(
            getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled"
            or worker.status.name.startswith("clos")
            or worker.loop.asyncio_loop.is_closed()
        )

    def report(event: Any) -> None:
        if is_abandoned():
            raise Abandoned
        worker.log_event(topic, {"event": dumps(event)})

    class Forwarder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if not is_abandoned():
                worker.log_event(topic, {"level": record.levelno, "text": record.getMessage()})

    logger, handler = logging.getLogger("n3fit"), Forwarder()
    with _BUSY:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            surroundings.adopt()
            function, argument = pickle.loads(payload)
            outcome = function(argument, Context(cores, report))
        except (InputError, OSError, Abandoned) as error:
            # Returned, since Dask would log them with a traceback.
            outcome = error
        finally:
            logger.removeHandler(handler)
    return bytes(dumps(outcome))


def wait_until_idle(timeout: float) -> None:
    if _BUSY.acquire(timeout=timeout):
        _BUSY.release()
