"""What forks send to their parent, and how they end."""

import logging
import os
import signal
import sys
from contextlib import closing

import pytest

from n3fit import InputError, progress
from n3fit.cluster import forking
from n3fit.cluster.forking import messages_from_forks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks")


def test_messages_arrive_and_a_common_line_is_logged_once(caplog):
    def task(send):
        logging.getLogger("n3fit.any").warning("%d points.", 7)
        send(os.getpid())

    assert len({os.getpid(), *messages_from_forks([task, task])}) == 3
    assert caplog.messages == ["7 points."]


def test_progress_counts_the_tasks_of_all_processes(caplog, monkeypatch):
    monkeypatch.setattr(forking, "available_cores", lambda most: 2)
    monkeypatch.setattr(forking, "can_fork", lambda: True)
    monkeypatch.setattr(progress, "FIRST_WAIT", 0)
    caplog.set_level(logging.INFO, "n3fit")
    counter = progress.Progress("Did", 20, "tasks")
    forking.run_all([os.getpid] * 8, progress=counter)
    assert counter.done == 8
    caplog.clear()
    monkeypatch.setattr(counter, "_due", 0)
    forking.run_all([os.getpid], progress=counter)
    assert caplog.messages == ["Did 9 of 20 tasks."]


def refuse(send):
    raise InputError("No such dataset.")


@pytest.mark.parametrize(
    ("task", "error", "message"),
    [
        (refuse, InputError, "^No such dataset.$"),
        (lambda send: 1 / 0, RuntimeError, "ZeroDivisionError"),
        (lambda send: os.kill(os.getpid(), signal.SIGKILL), InputError, "was killed"),
    ],
)
def test_a_failure_is_raised_once_the_others_have_saved_their_work(task, error, message, tmp_path):
    def endless(send):
        try:
            while True:
                send("more")
        finally:
            (tmp_path / "saved").touch()

    with pytest.raises(error, match=message), closing(messages_from_forks([endless, task])) as sent:
        list(sent)
    assert (tmp_path / "saved").exists()
