"""Sharing tasks among the cores, where threads do not help.

Python runs one thread at a time, and HOPPET holds one PDF at a time. A new process would take long
to import its libraries and to receive its tasks. A fork starts at once, and has all that it needs.
"""

import gc
import logging
import math
import mmap
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, Pipe, wait
from types import SimpleNamespace
from typing import Any

import numpy as np

from n3fit.arrays import Floats, reuse_freed_memory
from n3fit.cluster.config import available_cores
from n3fit.errors import InputError
from n3fit.progress import Progress

#: Beyond this many processes, the slowest figure decides the time.
MOST_PROCESSES = 8
#: A process must load its fonts, which does not pay for fewer tasks than this.
FEWEST_TASKS = 4
#: How a fork ends when its tasks are done. A status of 0 may be a Fortran library's `stop`.
_DONE = 77


def run_all(
    tasks: Sequence[Callable[[], object]],
    max_cores: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Run tasks in any order, and on up to `max_cores` where that is safe.

    They must do nothing but write files, or fill a `shared_array`.
    If another process fails, all are run again in this one, which so raises what went wrong.
    """
    reuse_freed_memory()
    end = progress.done + len(tasks) if progress else 0
    tasks = _counted(tasks, progress) if progress and tasks else tasks
    processes = min(available_cores(max_cores), MOST_PROCESSES, len(tasks) // FEWEST_TASKS)
    if not (processes > 1 and can_fork() and _run_in_forks(tasks, processes)):
        for task in tasks:
            task()
    if progress:  # A fork may have been the last to finish.
        progress.done = end


def _counted(tasks: Sequence[Callable[[], object]], progress: Progress) -> list[Callable[[], None]]:
    """Make each task count when it is done. Only this process tells the count."""
    is_done, parent, before = shared_array(len(tasks)), os.getpid(), progress.done

    def run(n: int) -> None:
        tasks[n]()
        is_done[n] = True
        if os.getpid() == parent:
            progress.advance(before + int(is_done.sum()) - progress.done)

    return [partial(run, n) for n in range(len(tasks))]


def shared_array(*shape: int) -> Floats:
    """Return zeros that the tasks of `run_all` can fill."""
    return np.ndarray(shape, float, mmap.mmap(-1, 8 * math.prod(shape)))


def messages_from_forks(
    tasks: Sequence[Callable[[Callable[[Any], None]], None]],
) -> Generator[Any, None, None]:
    """Run each `task(send)` in a process of its own, and yield what they send.

    Their errors are raised here, and their log is written here, without repeats. Once the generator
    is closed or this process is gone, `send` raises, so that a task can save its work and end.
    """
    children: dict[Any, int] = {}
    logged = set()
    try:
        for task in tasks:
            ours, theirs = Pipe(duplex=False)
            with theirs:
                children[ours] = _fork(partial(_serve, task, theirs, [*children, ours]))
        while children:
            ready: list[Any] = wait(list(children))
            for pipe in ready:
                try:
                    message = pipe.recv()
                except (EOFError, OSError):
                    if os.waitstatus_to_exitcode(os.waitpid(children.pop(pipe), 0)[1]) == _DONE:
                        continue
                    raise InputError(
                        "One of the job's processes was killed, as when memory runs out. Lower "
                        "`maxcores` or give it more memory, and run it again: it will go on."
                    ) from None
                if isinstance(message, Exception):
                    raise message
                if not isinstance(message, logging.LogRecord):
                    yield message
                elif message.msg not in logged:
                    logged.add(message.msg)
                    logging.getLogger(message.name).handle(message)
    finally:
        for pipe in children:
            pipe.close()
        for child in children.values():
            os.waitpid(child, 0)


def _serve(
    task: Callable[[Callable[[Any], None]], None], pipe: Connection, others: Sequence[Connection]
) -> None:
    """Run a task in a fork. `others` are the parent's ends of pipes, which would stay open."""
    for other in others:
        other.close()
    # The parent alone answers Ctrl-C and a batch system, and `send` must raise and not kill.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGPIPE):
        signal.signal(number, signal.SIG_IGN)
    sending = threading.Lock()

    def send(message: Any) -> None:
        with sending:
            pipe.send(message)

    logger, logging.raiseExceptions = logging.getLogger("n3fit"), False
    queue: Any = SimpleNamespace(put_nowait=send)
    logger.handlers, logger.propagate = [QueueHandler(queue)], False
    try:
        task(send)
    except (InputError, OSError) as error:
        send(error)
    except Exception:  # It may not survive pickling, and its traceback would not.
        send(RuntimeError(f"In another process: {traceback.format_exc()}"))


def can_fork() -> bool:
    """A fork is not safe on macOS, nor while another thread may hold a lock, as in a notebook."""
    is_safe = sys.platform == "linux" and threading.active_count() == 1
    # Otherwise we might not learn how it ended.
    return is_safe and signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL


def _run_in_forks(tasks: Sequence[Callable[[], object]], processes: int) -> bool:
    """Share the tasks between this process and its forks, and tell whether those succeeded."""
    # The pipe is the queue: a process that reads the byte n takes every 256th task from n on.
    queue, end = os.pipe()
    os.write(end, bytes(range(256)))
    os.close(end)
    parent = os.getpid()

    def work() -> None:
        # A fork whose parent is killed takes no more tasks.
        while parent in (os.getpid(), os.getppid()) and (first := os.read(queue, 1)):
            for task in tasks[first[0] :: 256]:
                task()

    children: list[int] = []
    try:
        with suppress(OSError):  # The system may refuse more processes.
            while len(children) < processes - 1:
                children.append(_fork(work))
        work()
        statuses = []
        while children:
            statuses.append(os.waitpid(children[-1], 0)[1])
            children.pop()
        return all(os.waitstatus_to_exitcode(status) == _DONE for status in statuses)
    finally:
        os.close(queue)
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _fork(work: Callable[[], None]) -> int:
    """Start a copy of this process that does the `work` and ends, and return its id."""
    print(end="", flush=True)  # Or a fork that logs would also repeat what is yet to be printed.
    # Python and JAX warn of the idle threads of BLAS and of the back end, which are not used here.
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child:
        return child
    try:
        gc.freeze()  # Or the collector would touch, and so copy, all that the parent holds.
        work()
        os._exit(_DONE)
    finally:
        os._exit(1)
