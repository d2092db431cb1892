"""Training any number of members: one lane per core, each taking its members in turns."""

import itertools
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
from threadpoolctl import threadpool_limits

from n3fit.model.architecture import Architecture
from n3fit.model.layer import Weights
from n3fit.problem.fast_tables import EXACT, FAST
from n3fit.problem.members import Member
from n3fit.problem.problem import Problem
from n3fit.training.exact import Oracle
from n3fit.training.optimisers import OPTIMISERS
from n3fit.training.programs import Programs
from n3fit.training.result import Event, Progress, Started
from n3fit.training.run import Run, Setting
from n3fit.training.schedule import Schedule

#: Members that are trained together. More would no longer fit a core's cache.
BATCH = 16
#: The batch for the last few members, who would otherwise pay for a full one.
SMALL_BATCH = 4
#: Members that a lane holds at once. Taking turns, they finish together and batches stay full.
HELD = 64
#: Strides between checks on the exact tables.
BLOCK = 5


class Trainer:
    def __init__(
        self,
        problem: Problem,
        architecture: Architecture,
        schedule: Schedule,
        *,
        exact_tables: bool = False,
        cores: int = 1,
    ) -> None:
        self._cores = cores
        self._oracle = Oracle(problem, architecture, schedule)
        self._setting = Setting(
            problem,
            schedule,
            Programs(problem, architecture, schedule),
            EXACT if exact_tables else FAST,
            OPTIMISERS[architecture.parameters.optimizer.optimizer_name].slots,
        )

    def train(
        self, members: Sequence[Member], starts: Mapping[int, Weights] | None = None
    ) -> Iterator[Event]:
        """Yield progress, and each member's result as soon as it has one.

        `starts` holds the first weights of members, by number, who are not to draw their own.
        """
        draw = self._oracle.pdf.model.draw
        jobs = [(each, (starts or {}).get(each.number) or draw(each.seed)) for each in members]
        lanes = min(self._cores, len(jobs))
        events: SimpleQueue[Event | Future[None]] = SimpleQueue()
        stop = threading.Event()

        def work(lane: int) -> None:
            size = min(BATCH, -(-len(jobs) // lanes))
            for event in self._lane(iter(jobs[lane::lanes]), size, stop):
                events.put(event)

        yield Started(tuple(each.number for each in members), self._setting.schedule.epochs)
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(lanes or 1) as pool:
            try:
                for lane in range(lanes):
                    pool.submit(work, lane).add_done_callback(events.put)
                for _ in range(lanes):
                    while not isinstance(event := events.get(), Future):
                        yield event
                    event.result()
            finally:
                stop.set()

    def _lane(
        self, jobs: Iterator[tuple[Member, Weights]], size: int, stop: threading.Event
    ) -> Iterator[Event]:
        queue: deque[Run] = deque()
        while not stop.is_set():
            # Newcomers go first, a batch at a time, so that training starts without delay.
            room = min(size, HELD - len(queue))
            queue.extendleft(Run(*job, self._setting) for job in itertools.islice(jobs, room))
            if not queue:
                return
            batch = [run for run in queue if run.accuracy == queue[0].accuracy][:size]
            is_small = len(batch) <= SMALL_BATCH < size / 2
            # A member that diverges is found by its values; NumPy need not warn of it.
            with np.errstate(all="ignore"):
                self._train_block(batch, SMALL_BATCH if is_small else size)
                ended = [run for run in batch if not run.running]
                exact = self._oracle([run.weights for run in ended]) if ended else []
                results = list(map(Run.result, ended, exact))
            for run in batch:
                queue.remove(run)
                if run.running:
                    queue.append(run)
                    yield Progress(run.member.number, int(run.state.steps), run.validation_chi2)
            yield from results

    def _train_block(self, batch: Sequence[Run], size: int) -> None:
        members = [(run.state, run.given) for run in batch]
        outcomes = self._setting.programs.advance(members, batch[0].accuracy, size, BLOCK)
        wanted = [run.to_check(state) for run, (state, _) in zip(batch, outcomes, strict=True)]
        verdicts = iter(self._oracle([weights for own in wanted for weights in own]))
        for run, (state, readings), own in zip(batch, outcomes, wanted, strict=True):
            run.review(state, readings, [next(verdicts) for _ in own])
