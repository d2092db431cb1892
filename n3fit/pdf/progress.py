"""Telling how far a pass through the members of a large set has come."""

import logging
import time

log = logging.getLogger(__name__)

#: Seconds before the first line, and between the later ones.
FIRST_WAIT, LATER_WAIT = 2.0, 5.0


class Progress:
    """Logs lines such as "Read 512 of 1000 members of NAME." A quick pass logs none."""

    def __init__(self, verb: str, total: int, name: str) -> None:
        self._verb, self._total, self._name = verb, total, name
        self._done, self._due = 0, time.monotonic() + FIRST_WAIT

    def advance(self, count: int = 1) -> None:
        self._done += count
        if self._done < self._total and time.monotonic() >= self._due:
            self._due = time.monotonic() + LATER_WAIT
            log.info("%s %d of %d members of %s.", self._verb, self._done, self._total, self._name)
