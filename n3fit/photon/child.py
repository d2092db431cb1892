"""Calling a library in a process of its own, where it may print, keep state or even abort."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from n3fit.errors import InputError

T = TypeVar("T")

_PROGRAM = """
import pathlib, pickle, sys
file, *sys.path = sys.argv[1:]
task = pickle.loads(pathlib.Path(file).read_bytes())
pathlib.Path(file).write_bytes(pickle.dumps(task()))
"""


def in_child(library: str, task: Callable[[], T]) -> T:
    """Return `task()`, which must pickle. If it fails, the error names the `library`."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "task")
        file.write_bytes(pickle.dumps(task))
        command = [sys.executable, "-P", "-c", _PROGRAM, str(file), *sys.path]
        child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if child.returncode:
            said = (child.stdout + child.stderr).decode(errors="replace").strip()
            last_line = said.rpartition("\n")[2] or f"status {child.returncode}"
            raise InputError(
                f"{library} failed while computing the photon ({last_line}). Check the theory's "
                f"card, or install {library} again."
            )
        return cast(T, pickle.loads(file.read_bytes()))
