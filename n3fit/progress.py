"""Telling how far a long loop has come."""

import logging
import time

log = logging.getLogger(__name__)

#: Seconds before the first line, and between the later ones.
FIRST_WAIT, LATER_WAIT = 2.0, 5.0


class Progress:
    """Logs lines such as "Read 512 of 1000 members." A quick loop logs none.

    >>> progress = Progress("Read", 1000, "members")
    >>> progress.advance(512)
    """

    def __init__(self, verb: str, total: int, things: str) -> None:
        self._verb, self._total, self._things = verb, total, things
        self.done, self._due = 0, time.monotonic() + FIRST_WAIT

    def advance(self, count: int = 1) -> None:
        self.done += count
        if self.done < self._total and time.monotonic() >= self._due:
            self._due = time.monotonic() + LATER_WAIT
            log.info("%s %d of %d %s.", self._verb, self.done, self._total, self._things)
