"""Preloaded by our workers. Dask can hang while it shuts one down, and so hold on to a node."""

import os
import threading

#: Seconds in which a task can still save its work.
LAST_WORDS = 20.0


def dask_teardown(worker: object) -> None:
    timer = threading.Timer(LAST_WORDS, os._exit, [1])
    timer.daemon = True
    timer.start()
