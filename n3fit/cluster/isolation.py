"""Running one task in a process of its own, so that its crash is not ours."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import cloudpickle

from n3fit.cluster.task import Context, Lost

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_CHILD = """
import pathlib, pickle, sys
task_file, result_file, *sys.path = sys.argv[1:]
from n3fit.cluster.task import Context
function, task = pickle.loads(pathlib.Path(task_file).read_bytes())
pathlib.Path(result_file).write_bytes(pickle.dumps(function(task, Context(1, lambda _: None))))
"""


def isolated(function: Callable[[Task, Context], Outcome], task: Task, context: Context) -> Outcome:
    """Return the function's result, or raise `Lost` if its process dies."""
    with tempfile.TemporaryDirectory() as private:
        asked, answer = Path(private, "task"), Path(private, "result")
        asked.write_bytes(cloudpickle.dumps((function, task)))
        command = [sys.executable, "-c", _CHILD, str(asked), str(answer), *sys.path]
        # Its own session spares it the terminal's Ctrl-C, which would look like a crash.
        with subprocess.Popen(command, start_new_session=True) as child:
            try:
                while child.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(timeout=1)
                    context.report(None)
            finally:
                child.kill()
        if child.returncode:
            raise Lost(f"its process ended with the status {child.returncode}")
        outcome: Outcome = pickle.loads(answer.read_bytes())
    return outcome
