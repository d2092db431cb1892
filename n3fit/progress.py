"""Telling how far a long loop has come."""

import logging
import time

log = logging.getLogger(__name__)

#: Seconds before the first line. The gaps then grow with the time taken, between these limits.
FIRST_WAIT, LATER_WAITS = 1.0, (2.0, 30.0)


class Progress:
    """Logs lines such as "Read 512 of 1000 members." A quick loop logs none.

    >>> progress = Progress("Read", 1000, "members")
    >>> progress.advance(512)
    """

    def __init__(self, verb: str, total: int, things: str) -> None:
        self._verb, self._total, self._things = verb, total, things
        self.done, self._start = 0, time.monotonic()
        self._due = self._start + FIRST_WAIT

    def advance(self, count: int = 1) -> None:
        self.done, now = self.done + count, time.monotonic()
        if self.done < self._total and now >= self._due:
            least, most = LATER_WAITS
            self._due = now + min(max((now - self._start) / 5, least), most)
            log.info("%s %d of %d %s.", self._verb, self.done, self._total, self._things)
