"""Bayesian weights for replicas (arXiv:hep-ph/9803393, arXiv:1012.0836)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.likelihood.base import Likelihood
from n3fit.likelihood.minimum import Objective

#: With fewer effective replicas an uncertainty is unsure by over a sixth, and no set is made.
FEWEST = 20
COMFORTABLE = 50


class Effective(NamedTuple):
    """How many replicas of equal weight the weighted ones are worth."""

    #: 1/Σw², which gives the error of a mean.
    kish: float
    #: exp(−Σ w ln w), which NNPDF quotes. It is never the smaller.
    shannon: float

    @classmethod
    def of(cls, weights: Floats) -> "Effective":
        shares = weights / weights.sum()
        return cls(float(1 / (shares @ shares)), float(np.exp(special.entr(shares).sum())))

    def refuse_collapse(self, what: str, remedy: str) -> None:
        if self.kish < FEWEST:
            raise InputError(
                f"The weights have collapsed: {what} are worth {self.kish:.1f}, and a set needs "
                f"{FEWEST}. Nothing is written. {remedy}"
            )


def profiled_chi2(likelihood: Likelihood, coordinates: Floats) -> Floats:
    """Return χ² at a PDF's coordinates (n, K), least over all other parameters."""
    places, objective = likelihood.pdf, Objective(likelihood, delta_chi2=0)
    if len(places) == len(likelihood.names):
        return 2 * likelihood.cost(coordinates[:, np.argsort(places)])
    costs = []
    for point in coordinates.tolist():
        values, failure = objective.least(dict(zip(places.tolist(), point, strict=True)))
        costs.append(objective.at(values))
        if failure and np.isfinite(costs[-1]):
            raise InputError(
                f"A fit with the PDF fixed has not converged: {failure}. Look for a parameter that "
                "the data do not determine."
            )
    return np.multiply(2.0, costs)


def replica_weights(chi2: Floats, points: int | None = None) -> Floats:
    """Return exp(−χ²/2) with sum 1; given the number of `points` n, NNPDF's χ^(n−1) exp(−χ²/2)."""
    possible = np.isfinite(chi2)
    if not possible.any():
        raise InputError("No replica can give these data. Check the measurement's predictions.")
    logs = np.full(len(chi2), -np.inf)
    logs[possible] = (
        special.xlogy(((points or 1) - 1) / 2, abs(chi2[possible])) - chi2[possible] / 2
    )
    return np.asarray(special.softmax(logs))
