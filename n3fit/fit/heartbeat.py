"""Telling other processes, on any node, which replicas are being fitted.

A job keeps touching a hidden file in the fit folder. A killed job cannot remove its file, so one
that has not been touched for a while counts for nothing.
"""

import json
import os
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from n3fit.files import has_ended, this_machine, write_file

#: Seconds between beats, and the silence after which a job is taken for dead. The gap allows for
#: the attribute caches of network file systems, and for clocks that differ a little.
INTERVAL, SILENCE = 15.0, 120.0


@contextmanager
def heartbeat(folder_path: Path, numbers: Iterable[int]) -> Iterator[None]:
    """Mark the replicas `numbers` of the fit in `folder_path` as running."""
    ours, stop = set(numbers), threading.Event()
    path = folder_path.absolute() / f".running-{uuid.uuid4().hex[:12]}"
    text = json.dumps({"machine": this_machine(), "pid": os.getpid(), "replicas": sorted(ours)})

    def beat() -> None:
        # A disk that stumbles must not end the fit.
        with suppress(OSError):
            if path.exists():
                os.utime(path)
            else:
                write_file(path, text)

    def keep_beating() -> None:
        while not stop.wait(INTERVAL):
            beat()

    # These are left by the jobs that this one takes over from. If one lives, it writes its again.
    for other, replicas, is_alive in _beats(folder_path):
        if not is_alive or replicas & ours:
            with suppress(OSError):
                other.unlink()
    folder_path.mkdir(parents=True, exist_ok=True)
    thread = threading.Thread(target=keep_beating, name="heartbeat", daemon=True)
    thread.start()
    try:
        beat()
        yield
    finally:
        stop.set()
        thread.join()
        path.unlink(missing_ok=True)


def running_replicas(folder_path: Path) -> set[int]:
    """Return the replicas of the jobs that live, including any that they have finished."""
    return {n for _, replicas, is_alive in _beats(folder_path) if is_alive for n in replicas}


def _beats(folder_path: Path) -> Iterator[tuple[Path, set[int], bool]]:
    """Yield each job's file, its replicas and whether it lives."""
    for path in folder_path.glob(".running-*"):
        try:
            job = json.loads(path.read_bytes())
            replicas = set(map(int, job["replicas"]))
            is_gone = has_ended(job["machine"], job["pid"])
            is_silent = time.time() - path.stat().st_mtime > SILENCE
        except (OSError, ValueError, KeyError, TypeError, OverflowError):
            continue
        yield path, replicas, not (is_gone or is_silent)
