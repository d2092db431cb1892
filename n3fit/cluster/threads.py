"""`Cluster.stream` within this process, which needs no Dask and shares its compiled programs."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from n3fit.cluster.task import Abandoned, Context

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Threads:
    workers: int
    #: Of each worker.
    cores: int

    def stream(
        self,
        function: Callable[[Task, Context], Outcome],
        tasks: Iterable[Task],
        count: int,
        watch: Callable[[Any], None] = lambda event: None,
    ) -> Generator[tuple[int, Outcome], None, None]:
        """Here `watch` is called in the workers' threads."""
        closed, fresh = threading.Event(), enumerate(islice(tasks, count))
        running: dict[Future[Outcome], int] = {}

        def report(event: Any) -> None:
            if closed.is_set():
                raise Abandoned
            watch(event)

        with ThreadPoolExecutor(self.workers) as pool:
            try:
                while True:
                    for index, task in islice(fresh, self.workers - len(running)):
                        running[pool.submit(function, task, Context(self.cores, report))] = index
                    if not running:
                        return
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        yield running.pop(future), future.result()
            finally:
                closed.set()
