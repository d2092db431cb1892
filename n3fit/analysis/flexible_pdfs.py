"""The theory's parameters with flexible PDFs: what the data say with few assumptions.

A change of α_s can nearly be made up for by a change of the PDFs. Whatever keeps the PDFs smooth or
positive therefore pulls α_s too, and in the same way in any experiment. One linear step from each
replica takes that pull out. In this step the PDFs may change by several times their size::

    θ_flexible = θ + G (D − T) + H (centre − θ)

T are the replica's predictions. G and H give the least squares of the data and of the parameters'
priors, with the slopes at the t0 PDF.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from n3fit.arrays import Floats
from n3fit.compression.flexible_pdfs import flexible_slopes, inverse_curvature
from n3fit.errors import InputError, listed, suggestion
from n3fit.metrics import Estimate
from n3fit.problem.parameters import starting_values

if TYPE_CHECKING:
    from n3fit.analysis.fit import Fit


def place_of(name: str, names: list[str], owner: str) -> int:
    """Return the place of a parameter among the `names` that `owner` has."""
    if name not in names:
        raise InputError(
            f"{owner} has no parameter {name}.{suggestion(name, names)} It has: "
            f"{listed(names) or 'none'}."
        )
    return names.index(name)


@dataclass(frozen=True)
class Estimates:
    """The values (K,) and the covariance (K, K) of some parameters."""

    names: list[str]
    values: Floats
    covariance: Floats

    @property
    def errors(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def __getitem__(self, name: str) -> Estimate:
        """Return one parameter's `value` and `error`."""
        index = place_of(name, self.names, "This result")
        return Estimate(float(self.values[index]), float(self.errors[index]))


@dataclass(frozen=True)
class FlexibleEstimates(Estimates):
    #: Each replica's θ_flexible (replicas, K). They have the same data D, so they differ little.
    members: Floats
    #: The parts (K,) of the errors, which add in quadrature: "experimental", any "theory", "priors"
    #: for those of the parameters, and "network" for the spread of the `members`.
    parts: dict[str, Floats]


def flexible_estimates(fit: "Fit", flexibility: float) -> FlexibleEstimates:
    """Return the parameters that a fit has fitted, as they are with flexible PDFs."""
    comparison, card = fit.compare(), fit.runcard
    problem = comparison.problem
    centres, is_fitted = starting_values(problem.response, card)
    units, widths = (problem.response.column(key)[is_fitted] for key in ("unit", "width"))
    slopes = flexible_slopes(problem, card.fitting, is_fitted)
    slopes = np.vstack([slopes[: len(units)], flexibility * slopes[len(units) :]])
    rows = inverse_curvature(problem.covariance.whiten(slopes), problem.response, is_fitted)
    # G (K, N), and H (K, K) times the priors' variances.
    gain = np.array([problem.covariance.solve(row) for row in units[:, None] * rows @ slopes])
    inverse = np.outer(units, units) * rows[:, : len(units)]
    members = fit.parameters.members[:, is_fitted]
    to_centres = centres[is_fitted] - members
    members += (problem.data - comparison.predictions.members) @ gain.T
    members += to_centres / widths**2 @ inverse

    # A dataset's `weight` changes G, but not how much its data fluctuate.
    blocks = [(gain[:, b.points], b.matrix) for b in problem.unweighted_covariance.blocks]
    parts = {"experimental": np.sum([part @ (matrix @ part.T) for part, matrix in blocks], axis=0)}
    if problem.fitting_theory is not None:
        parts["theory"] = gain @ (problem.fitting_theory @ gain.T)
        parts["experimental"] -= parts["theory"]
    if np.isfinite(widths).any():
        parts["priors"] = inverse / widths**2 @ inverse
    deviations = fit.rule.deviations(members)
    parts["network"] = deviations.T @ deviations
    return FlexibleEstimates(
        names=np.array(problem.response.names)[is_fitted].tolist(),
        values=members.mean(axis=0),
        covariance=np.sum(list(parts.values()), axis=0),
        members=members,
        parts={name: np.sqrt(np.diagonal(part).clip(0)) for name, part in parts.items()},
    )
