import os
import subprocess
import sys
import time

import pytest

from n3fit.fit import heartbeat as module
from n3fit.fit.heartbeat import heartbeat, running_replicas


def test_jobs_are_seen_while_they_run_and_leave_nothing(tmp_path):
    with heartbeat(tmp_path, [1, 2]):
        with pytest.raises(KeyboardInterrupt), heartbeat(tmp_path, [7]):  # noqa: PT012
            assert running_replicas(tmp_path) == {1, 2, 7}
            raise KeyboardInterrupt
        assert running_replicas(tmp_path) == {1, 2}
    assert not list(tmp_path.iterdir())


def test_a_killed_job_stops_counting_and_its_successor_tidies_up(tmp_path, monkeypatch):
    script = (
        "import os, pathlib, sys; from n3fit.fit.heartbeat import heartbeat\n"
        "with heartbeat(pathlib.Path(sys.argv[1]), [3]): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=False)
    (left,) = tmp_path.iterdir()
    if sys.platform == "linux":
        assert running_replicas(tmp_path) == set()

    monkeypatch.setattr("n3fit.files.this_machine", lambda: "another node")
    assert running_replicas(tmp_path) == {3}
    os.utime(left, (0, time.time() - module.SILENCE - 1))
    assert running_replicas(tmp_path) == set()
    with heartbeat(tmp_path, [4]):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mishap", [lambda path: os.utime(path, (0, 0)), os.unlink])
def test_a_living_job_renews_its_mark(tmp_path, monkeypatch, mishap):
    monkeypatch.setattr(module, "INTERVAL", 0.01)
    with heartbeat(tmp_path, [5]):
        mishap(next(tmp_path.glob(".running-*")))
        deadline = time.monotonic() + 10
        while running_replicas(tmp_path) != {5}:
            assert time.monotonic() < deadline
            time.sleep(0.01)
