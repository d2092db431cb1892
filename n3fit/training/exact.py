"""Weights judged on the exact tables, in float64."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats
from n3fit.model.architecture import Architecture
from n3fit.model.layer import Weights
from n3fit.model.loss import ELU_SLOPE
from n3fit.problem.expansion import list_rows
from n3fit.problem.problem import Problem
from n3fit.training.evaluator import PdfEvaluator
from n3fit.training.schedule import Schedule, constraint_sizes


@dataclass(frozen=True)
class Exact:
    #: (len(x), 14)
    xf: Floats
    #: As `Problem.rows` gives them.
    rows: Floats
    predictions: Floats
    #: The names of the positivity sets that fail.
    negative: tuple[str, ...]


class Oracle:
    def __init__(
        self, problem: Problem, architecture: Architecture, schedule: Schedule, size: int = 1
    ) -> None:
        self._pdf, self._size = PdfEvaluator(architecture, problem.x, size), size
        self._problem, self._schedule = problem, schedule
        _, self._above, self._below = list_rows(problem.all_observables)
        self._set_ends = np.cumsum(constraint_sizes(problem)[0], dtype=int)

    def __call__(self, weights: Sequence[Weights]) -> list[Exact]:
        """Judge `size` at a time, which share one reading of the large tables.

        A short batch is padded, since the rounding of a matrix product depends on its shape.
        """
        verdicts: list[Exact] = []
        for start in range(0, len(weights), self._size):
            xf = self._pdf.batch(batch := weights[start : start + self._size])
            verdicts += map(self._judge, xf[: len(batch)], self._problem.rows(xf))
        return verdicts

    def _judge(self, xf: Floats, rows: Floats) -> Exact:
        points = rows[self._above] / np.append(rows, 1)[self._below]
        predictions, constraints = np.split(points, [len(self._problem.data)])
        scaled = -self._schedule.first_multipliers * constraints
        penalties = np.where(scaled > 0, scaled, ELU_SLOPE * np.expm1(np.minimum(scaled, 0)))
        by_set = zip(self._problem.positivity, np.split(penalties, self._set_ends), strict=False)
        limit = self._schedule.positivity_threshold
        negative = tuple(each.name for each, own in by_set if not own.sum() < limit)
        return Exact(xf, rows, predictions, negative)
