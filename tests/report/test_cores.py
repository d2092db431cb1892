"""A document's files are shared among processes, whatever threads and cores the tests have."""

import os
import subprocess
import sys
import time

import pytest
from matplotlib.figure import Figure

from n3fit.cluster import forking
from n3fit.report import Plot, Table, write_document

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def write(folder, monkeypatch, cores, draw):
    """Write items that all ask for the same name, and return the files' contents."""
    monkeypatch.setattr(forking, "available_cores", lambda most: cores)
    monkeypatch.setattr(forking, "can_fork", lambda: True)
    items = [Plot("same", "", lambda n=n: draw(n)) for n in range(6)]
    items += [Table("same", "", ["n"], [[n]]) for n in range(3)]
    folder.mkdir()
    write_document(folder, "name", "kind", "", "", [], {"Section": items})
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def numbered(n):
    figure = Figure()
    figure.text(0, 0, f"Figure {n}")
    return figure


@pytest.mark.parametrize("status", [None, 9, 0], ids=["sound", "crash", "Fortran's stop"])
def test_the_files_do_not_depend_on_the_cores(tmp_path, monkeypatch, status):
    parent, mark = os.getpid(), tmp_path / "forked"

    def draw(n):
        if os.getpid() != parent:
            mark.touch()
            if status is not None:
                os._exit(status)
        for _ in range(3000):  # The fork must get a figure too.
            if mark.exists():
                break
            time.sleep(0.01)
        return numbered(n)

    expected = write(tmp_path / "one", monkeypatch, 1, numbered)
    assert len(expected) == 6 + 2 * 3 + 1
    assert write(tmp_path / "two", monkeypatch, 2, draw) == expected
    assert mark.exists()


def test_an_error_is_raised_and_leaves_no_process(tmp_path, monkeypatch):
    fork, children = forking._fork, []
    monkeypatch.setattr(forking, "_fork", lambda work: children.append(fork(work)) or children[-1])
    with pytest.raises(ZeroDivisionError):
        write(tmp_path / "two", monkeypatch, 2, lambda n: n / 0)
    with pytest.raises(ChildProcessError):
        os.waitpid(children[0], os.WNOHANG)


_KILLED = """
import os, sys, time
from n3fit.cluster import forking
parent = os.getpid()
def task():
    if os.getpid() == parent:
        os.kill(parent, 9)
    while os.getppid() == parent:
        time.sleep(0.01)
    print("task", flush=True)
print("before")
forking._run_in_forks([task] * 20, 2)
"""


def test_a_fork_repeats_no_output_and_stops_when_its_parent_is_killed(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    done = subprocess.run([sys.executable, "-c", _KILLED], capture_output=True, check=False)
    assert done.returncode == -9
    assert done.stdout.split() in ([b"before"], [b"before", b"task"])
