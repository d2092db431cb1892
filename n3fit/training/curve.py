"""The training curve: a point for each stride, as the fast tables saw it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.problem.fast_tables import FastTables
from n3fit.problem.members import Member
from n3fit.problem.problem import Problem
from n3fit.problem.subset import Subset
from n3fit.training.loop import Reading
from n3fit.training.schedule import STRIDE


@dataclass(frozen=True)
class CurvePoint:
    steps: int
    training_loss: float
    validation_loss: float
    #: χ²/N of each group, and of the "total".
    validation_chi2s: dict[str, float]


def curve_points(
    readings: Sequence[Reading],
    start: int,
    problem: Problem,
    tables: FastTables,
    validation: Subset,
    member: Member,
) -> tuple[CurvePoint, ...]:
    """Return the points among `readings` that end a whole stride after `start` steps."""
    whole = {int(r.steps): r for r in readings if r.steps > start and r.steps % STRIDE == 0}
    totals = np.array([r.validation_chi2 / validation.size for r in whole.values()])
    chi2s = dict.fromkeys(problem.groups, totals)
    if len(chi2s) > 1 and whole:
        predictions = tables.predict(np.array([r.features for r in whole.values()]))
        terms = validation.terms(member.validation_data - predictions)
        groups = np.repeat(problem.groups, [len(each.central) for each in problem.datasets])
        masks = {group: (groups == group) & validation.mask for group in chi2s}
        chi2s = {group: terms[:, mask].mean(axis=1) for group, mask in masks.items() if mask.any()}
    chi2s["total"] = totals
    return tuple(
        CurvePoint(
            steps,
            float(reading.training_loss),
            float(reading.validation_loss),
            {group: float(values[index]) for group, values in chi2s.items()},
        )
        for index, (steps, reading) in enumerate(whole.items())
    )
