"""The theory's parameters with free PDFs: what the data say without the network's assumptions.

A change of α_s can nearly be made up for by a change of the PDFs. Whatever keeps the PDFs smooth or
positive therefore pulls α_s too, and in the same way in any experiment. One linear step from each
replica takes that pull out. In this step the PDFs may change by several times their size::

    θ_free = θ + G (D − T) + H (centre − θ)

T are the replica's predictions. G and H give the least squares of the data and of the parameters'
priors, with the slopes at the t0 PDF.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from n3fit.arrays import Floats, Mask
from n3fit.cache import cache_key, cached
from n3fit.compression.low_rank import prior_covariance
from n3fit.compression.rows import VectorLayout
from n3fit.flavours import EVOLUTION, distinct_flavours
from n3fit.problem.parameters import starting_values
from n3fit.problem.problem import Problem
from n3fit.runcard import Fitting

if TYPE_CHECKING:
    from n3fit.analysis.fit import Fit

#: The PDFs' freedom, in units of `prior_covariance`: three times a flavour, and 0.3 of the singlet.
FREEDOM = 30
#: Slopes are finite differences over this share of those units.
STEP = 1e-4


@dataclass(frozen=True)
class Estimates:
    """The values (K,) and the covariance (K, K) of some parameters."""

    names: list[str]
    values: Floats
    covariance: Floats

    @property
    def errors(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())


@dataclass(frozen=True)
class FreeEstimates(Estimates):
    #: Each replica's θ_free (replicas, K). They have the same data D, so they differ only slightly.
    members: Floats
    #: The parts (K,) of the errors, which add in quadrature: "experimental", any "theory", "priors"
    #: for those of the parameters, and "network" for the spread of the `members`.
    parts: dict[str, Floats]


def free_estimates(fit: "Fit") -> FreeEstimates:
    """Return the parameters that a fit has fitted, as they are with free PDFs."""
    comparison, card = fit.compare(), fit.runcard
    problem = comparison.problem
    centres, is_fitted = starting_values(problem.response, card)
    key = cache_key(problem.key, is_fitted.tolist())
    gain, inverse = cached(
        "slopes of the parameters", key, lambda: _gain(problem, card.fitting, is_fitted), []
    )
    widths, own = problem.response.column("width")[is_fitted], fit.parameters.members[:, is_fitted]
    members = own + (problem.data - comparison.predictions.members) @ gain.T
    members += (centres[is_fitted] - own) / widths**2 @ inverse

    blocks = [(gain[:, block.points], block.matrix) for block in problem.covariance.blocks]
    parts = {"experimental": np.sum([part @ (matrix @ part.T) for part, matrix in blocks], axis=0)}
    if problem.fitting_theory is not None:
        parts["theory"] = gain @ (problem.fitting_theory @ gain.T)
        parts["experimental"] -= parts["theory"]
    if np.isfinite(widths).any():
        parts["priors"] = inverse / widths**2 @ inverse
    deviations = fit.rule.deviations(members)
    parts["network"] = deviations.T @ deviations
    return FreeEstimates(
        names=np.array(problem.response.names)[is_fitted].tolist(),
        values=members.mean(axis=0),
        covariance=np.sum(list(parts.values()), axis=0),
        members=members,
        parts={name: np.sqrt(np.diagonal(part).clip(0)) for name, part in parts.items()},
    )


def _gain(problem: Problem, fitting: Fitting, is_fitted: Mask) -> tuple[Floats, Floats]:
    """Return G (K, N), and the inverse curvature (K, K), which is H times the priors' variances."""
    flavours, positions = distinct_flavours(fitting.flavours, fitting.sum_rules)
    t0, layout = problem.t0_pdf, VectorLayout(problem.x, positions)
    centre, response = t0.T[flavours], problem.response
    root = np.linalg.cholesky(prior_covariance(problem.x, centre, t0[:, EVOLUTION.index("sng")]))
    pdfs = t0 + STEP * np.array([layout.unfold(f.reshape(centre.shape)) for f in root.T])
    in_pdfs = (problem.predict(pdfs) - problem.predict(t0[None])) * FREEDOM / STEP

    # In these units the matrix is well conditioned.
    units, widths = (response.column(key)[is_fitted] for key in ("unit", "width"))
    slopes = np.vstack([units[:, None] * response.slopes(problem.x, t0)[is_fitted], in_pdfs])
    whitened, priors = problem.covariance.whiten(slopes), np.ones(len(slopes))
    priors[: len(units)] = (units / widths) ** 2
    factor = linalg.cho_factor(whitened @ whitened.T + np.diag(priors))
    inverse = units[:, None] * linalg.cho_solve(factor, np.eye(len(slopes), len(units))).T
    gain = np.array([problem.covariance.solve(row) for row in inverse @ slopes])
    return gain, inverse[:, : len(units)] * units
