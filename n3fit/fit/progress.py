"""Showing how training goes: a bar on a terminal, and plain lines in a log.

They count the solver's steps. A step of look-back is an epoch.
"""

import logging
import statistics
import sys
import time
from datetime import timedelta
from typing import Self

from rich import progress

from n3fit.training.solver import Event, Progress, Result, Started

log = logging.getLogger(__name__)

#: Seconds between progress lines in a log.
LINE_INTERVAL = 15


class ProgressDisplay:
    """Its method `show` watches a fit. Each replica's outcome goes to the logger."""

    def __init__(self) -> None:
        columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
        self._bar = progress.Progress(*columns, transient=True) if sys.stdout.isatty() else None
        self._steps: dict[int, int] = {}
        #: The latest validation χ²/N of each replica that is training.
        self._chi2: dict[int, float] = {}
        self._tables: dict[int, str] = {}
        self._epochs = self._finished = 0
        #: When the first progress came, which includes compiling, and the steps done by then.
        self._first_report: tuple[float, int] | None = None
        self._next_line = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def show(self, event: Event) -> None:
        if isinstance(event, Started):
            self._steps, self._epochs = dict.fromkeys(event.numbers, 0), event.epochs
            print(f"Fitting {_counted(event.numbers)}, {event.epochs} steps at most.", flush=True)
            self._finished, self._first_report = 0, None
            if self._bar:
                for task in self._bar.task_ids:
                    self._bar.remove_task(task)
                self._bar.add_task("compiling", total=len(event.numbers) * event.epochs)
                self._bar.start()
            return
        if isinstance(event, Progress):
            self._steps[event.number], self._chi2[event.number] = event.steps, event.validation_chi2
            if self._tables.setdefault(event.number, event.tables) != event.tables:
                self._tables[event.number] = event.tables
                text = "Replica %d goes on with the %s tables from step %d."
                log.info(text, event.number, event.tables, event.steps)
        else:
            self._steps[event.member.number] = self._epochs
            self._chi2.pop(event.member.number, None)
            self._finished += 1
            log.info("%s", _outcome(event))
        self._report()

    def _report(self) -> None:
        if not self._chi2:
            return
        now, done = time.monotonic(), sum(self._steps.values())
        since = self._first_report[0] if self._first_report else now
        # A batch reports all at once; its steps were done before the clock started.
        if self._first_report is None or now < since + 0.2:
            self._first_report = since, done
        if not self._bar and now < self._next_line:
            return
        done_before = self._first_report[1]
        step = statistics.median_low(self._steps[number] for number in self._chi2)
        text = (
            f"{self._finished}/{len(self._steps)} done, step {step}, "
            f"validation chi2/N {statistics.median(self._chi2.values()):.3f}"
        )
        if done > done_before:
            left = (len(self._steps) * self._epochs - done) * (now - since) / (done - done_before)
            text += f", up to {timedelta(seconds=round(left))} left"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, description=text)
        else:
            self._next_line = now + LINE_INTERVAL
            print(text, flush=True)


def _counted(numbers: tuple[int, ...]) -> str:
    return f"replica {numbers[0]}" if len(numbers) == 1 else f"{len(numbers)} replicas"


def _outcome(result: Result) -> str:
    if not result.passed:
        return f"Replica {result.member.number} is vetoed: {result.reason}."
    steps = f"{result.stop_epoch} steps"
    if result.best_epoch + 1 < result.stop_epoch:  # Only look-back keeps earlier weights.
        steps = f"best epoch {result.best_epoch}"
    return (
        f"Replica {result.member.number}: chi2/N {result.chi2:.3f}, training "
        f"{result.training_chi2:.3f}, validation {result.validation_chi2:.3f}, {steps}"
    )
