"""Training any number of members: one lane per core, taking batches from a common rota.

A member's numbers depend on the batch's size, but not on its companions, its place or its lane.
That is why an interrupted fit can go on to the very same results.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from queue import SimpleQueue

import numpy as np
from threadpoolctl import threadpool_limits

from n3fit.model.architecture import Architecture
from n3fit.model.layer import Weights
from n3fit.problem.fast_tables import EXACT, FAST
from n3fit.problem.members import Member
from n3fit.problem.panels import Sharing
from n3fit.problem.problem import Problem
from n3fit.training.backend import backend
from n3fit.training.programs import Programs
from n3fit.training.result import Event, Progress, Snapshot, Started
from n3fit.training.rota import Rota
from n3fit.training.run import Run, Setting
from n3fit.training.schedule import Schedule

#: The batches of members that each lane has under way. Taking turns, they finish together.
HELD = 4
#: Strides between checks on the exact tables.
BLOCK = 5

_lanes_in_use: dict[int, object] = {}


@contextmanager
def _free_lane() -> Iterator[None]:
    """Take the first lane that no thread has, since several trainers may run side by side."""
    claim = object()
    index = next(n for n in count() if _lanes_in_use.setdefault(n, claim) is claim)
    try:
        with backend.lane(index):
            yield
    finally:
        del _lanes_in_use[index]


class Trainer:
    def __init__(
        self,
        problem: Problem,
        architecture: Architecture,
        schedule: Schedule,
        *,
        batch: int,
        exact_tables: bool = False,
        cores: int = 1,
        tighten: bool = True,
    ) -> None:
        """`Setting` explains `tighten`."""
        self._problem, self._architecture, self._schedule = problem, architecture, schedule
        self._batch, self._cores, self._tighten = batch, cores, tighten
        self._first_accuracy = EXACT if exact_tables else FAST

    def train(
        self, members: Sequence[Member], starts: Mapping[int, Weights | Snapshot] | None = None
    ) -> Generator[Event, None, None]:
        """Yield progress, and each member's result as soon as it has one.

        `starts` holds, by number, the first weights of members who are not to draw their own, or
        the snapshots from which they go on.
        """
        problem, schedule, first = self._problem, self._schedule, self._first_accuracy
        programs = Programs(
            problem, self._architecture, schedule, first, self._batch, Sharing.of(members)
        )
        setting = Setting(problem, schedule, programs, first, self._tighten)
        runs = [
            Run(each, (starts or {}).get(each.number) or programs.draw(each.seed), setting)
            for each in members
        ]
        # A further lane serves the members that move to tighter tables.
        lanes = min(self._cores, -(-len(runs) // self._batch) + 1, len(runs))
        rota = Rota(runs, HELD * self._batch * lanes)
        del runs
        events: SimpleQueue[Event | Future[None]] = SimpleQueue()

        def work() -> None:
            # A member that diverges is found by its values; NumPy need not warn of it.
            with _free_lane(), np.errstate(all="ignore"):
                while batch := rota.take(lambda run: (run.accuracy, programs.size(run.accuracy))):
                    for event in _train_block(programs, batch):
                        events.put(event)
                    rota.give_back(len(batch), [run for run in batch if run.running])

        yield Started(tuple(each.number for each in members), schedule.epochs)
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(lanes or 1) as pool:
            try:
                for _ in range(lanes):
                    pool.submit(work).add_done_callback(events.put)
                for _ in range(lanes):
                    while not isinstance(event := events.get(), Future):
                        yield event
                    event.result()
            finally:
                rota.close()


def _train_block(programs: Programs, batch: Sequence[Run]) -> Iterator[Event]:
    accuracy = batch[0].accuracy
    outcomes = programs.advance([(run.state, run.given) for run in batch], accuracy, BLOCK)
    wanted = [run.to_check(state) for run, (state, _) in zip(batch, outcomes, strict=True)]
    verdicts = iter(programs.judge([weights for own in wanted for weights in own], accuracy))
    for run, (state, readings), own in zip(batch, outcomes, wanted, strict=True):
        run.review(state, readings, [next(verdicts) for _ in own])
        if run.running:
            steps = int(run.state.steps)
            yield Progress(run.member.number, steps, run.validation_chi2, run.snapshot())
    ended = [run for run in batch if not run.running]
    yield from map(Run.result, ended, programs.judge([run.weights for run in ended], accuracy))
