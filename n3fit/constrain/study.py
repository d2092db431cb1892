"""What reweighting and profiling share: from a set and a measurement to the published result."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.arrays import Floats
from n3fit.constrain import lineage, report
from n3fit.constrain.constraint import Constraint
from n3fit.constrain.measurement import Measurement
from n3fit.constrain.new_set import Outcome, choose_folder, write_constrained
from n3fit.errors import InputError
from n3fit.likelihood.minimum import Objective
from n3fit.likelihood.report import agreement, residual_plot
from n3fit.pdf.sets import PdfSet
from n3fit.report import style
from n3fit.report.content import Check, Item, listed

log = logging.getLogger(__name__)

#: A χ² per point above this, after the constraint, is a mistake and not a tension.
ABSURD = 25.0


class Study:
    def __init__(
        self,
        old: PdfSet,
        measurement: Measurement | str | Path,
        output: str | Path | None,
        ending: str,
        tolerance: float | None,
        leave_out_card: Path | None,
        force: bool,
    ) -> None:
        """Make the quick refusals, and then predict the measurement."""
        source = measurement if isinstance(measurement, Measurement) else Measurement(measurement)
        self._old, self._path, self._force = old, Path(source.path), force
        self._folder = choose_folder(old, output, ending, force)
        self.tolerance = lineage.needed_tolerance(old, tolerance)
        log.info("Reading the %d members of %s.", old.ensemble.size, old.name)
        self.likelihood = source.likelihood(
            old, lambda origin: lineage.refuse_repeats(old, origin, self._path, leave_out_card)
        )

    def finish(
        self,
        how: str,
        content: Mapping[str, Any],
        centre: Floats,
        prior: float,
        checks: Sequence[Check],
        plots: Sequence[Item],
    ) -> Outcome:
        """Write the set. `content` is the constraint's own.

        The data are compared with the PDF at the coordinates `centre`, whose own χ² is `prior`.
        """
        origin, tolerance = self.likelihood.origin, self.tolerance
        words = f"{how} {listed(origin.datasets, 3)}"
        if tolerance.delta_chi2 != 1 or tolerance.value != 1:
            words += f" at tolerance {tolerance.value:g} (Δχ² = {tolerance.delta_chi2:.3g} at 68%)"
        constraint = Constraint(
            description=words,
            pdf_set=self._old.name,
            pdf_fingerprint=self._old.fingerprint,
            datasets=origin.datasets,
            fingerprints=origin.fingerprints,
            tolerance=tolerance.value,
            tolerance_confidence_level=tolerance.level,
            **content,
        )
        checks = [*checks, report.counting_check(self._old, origin)]
        if len(self.likelihood.data):
            check, items = self._compare(centre, prior)
            checks, plots = [check, *checks], [*items, *plots]
        return write_constrained(self._old, constraint, self._folder, checks, self._force, plots)

    def _compare(self, centre: Floats, prior: float) -> tuple[Check, list[Item]]:
        """Compare the data with the old and the new central PDF."""
        likelihood, points = self.likelihood, len(self.likelihood.data)
        before, after = (
            Objective(likelihood, delta_chi2=0).minimise(
                dict(zip(likelihood.pdf.tolist(), at, strict=True))
            )
            for at in (np.zeros(len(centre)).tolist(), centre.tolist())
        )
        weighted = 2 * after.cost / self.tolerance.delta_chi2 + prior
        if weighted > ABSURD * points:
            raise InputError(
                f"Even after the constraint, {self._path} has χ² = {weighted:.4g} for {points} "
                "points. Check the units (--scale) and the order of the bins."
            )
        predictions = {
            "Before": likelihood.expected(before.values),
            "After": likelihood.expected(after.values),
        }
        with style.plot_style():
            plot = residual_plot(likelihood, predictions)
        text = f"χ² of the {points} points goes from {2 * before.cost:.1f} to {2 * after.cost:.1f}."
        log.info("%s", text)
        check = agreement(weighted, points)
        if (delta_chi2 := self.tolerance.delta_chi2) != 1:
            note = f" The data's own {2 * after.cost:.1f} is divided by {delta_chi2:.3g} in that."
            check = replace(check, finding=check.finding + note)
        return check, [text, plot]
