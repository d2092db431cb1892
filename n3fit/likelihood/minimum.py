"""Minimising a likelihood's cost together with its priors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.likelihood.base import Likelihood
from n3fit.likelihood.minimisers import FLAT, scoring, trust_region, units, within_bounds

#: A fit has converged if a Newton step would gain less than this in −ln L. Bounded fits, whose
#: minimiser has no Hessian, get more slack.
DISTANCE, BOUNDED_DISTANCE = 1e-6, 1e-3
#: A bounded search is started again, with fresh scales, until it has been made so often.
ATTEMPTS = 4
_IMPOSSIBLE = "the likelihood is zero at the start"


@dataclass(frozen=True)
class Fit:
    names: tuple[str, ...]
    values: Floats
    #: −ln L with the priors.
    cost: float
    #: (P, P). Zero for fixed parameters, and NaN if there is no minimum.
    covariance: Floats
    #: The estimated distance to the minimum, gᵀH⁻¹g / 2.
    distance: float
    #: Why the result cannot be trusted; empty if it can.
    failure: str

    @property
    def converged(self) -> bool:
        return not self.failure

    @property
    def errors(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def __getitem__(self, name: str) -> tuple[float, float]:
        """Return a parameter's value and error."""
        place = self.names.index(name)
        return float(self.values[place]), float(self.errors[place])


class Objective:
    """A likelihood's cost plus its priors, ½ Σ (p − centre)².

    The priors of the PDF's coordinates count `delta_chi2` times, as a tolerance demands.
    Bounded searches note about 1/error in `scales`, which similar objectives may share.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        delta_chi2: float = 1.0,
        centres: Floats | float = 0.0,
        scales: Floats | None = None,
    ) -> None:
        self.likelihood, self.centres = likelihood, centres
        self.precision = likelihood.constrained.astype(float)
        self.precision[likelihood.pdf] *= delta_chi2
        self._scales = np.zeros(len(self.precision)) if scales is None else scales

    def cost(self, points: Floats) -> Floats:
        priors = (points - self.centres) ** 2 @ self.precision / 2
        return np.asarray(self.likelihood.cost(points) + priors)

    def at(self, point: Floats) -> float:
        return float(self.cost(point[None])[0])

    def gradient(self, point: Floats, free: Ints) -> Floats:
        priors = self.precision * (point - self.centres)
        return np.asarray(self.likelihood.gradient(point, free) + priors[free])

    def hessian(self, point: Floats, free: Ints) -> Floats:
        return np.asarray(self.likelihood.hessian(point, free) + np.diag(self.precision[free]))

    def information(self, point: Floats, free: Ints) -> Floats:
        return np.asarray(self.likelihood.information(point, free) + np.diag(self.precision[free]))

    def minimise(
        self, fixed: Mapping[int, float] | None = None, start: Floats | None = None
    ) -> Fit:
        """Find the minimum over all parameters but the `fixed` ones, which go by their places."""
        names, bounds = self.likelihood.names, self.likelihood.bounds
        point, free = self._setting(fixed or {}, start)
        covariance, distance = np.zeros((len(point), len(point))), 0.0
        failure = "" if np.isfinite(self.at(point)) else _IMPOSSIBLE
        if len(free) and not failure:
            if bounds is None:
                point, hessian = trust_region(self, scoring(self, point, free), free)
            else:
                point, failure = self.least(fixed or {}, start)
                free = free[(abs(point[free, None] - bounds[free]) > 1e-6).all(axis=1)]
                hessian = self.hessian(point, free)
        if len(free) and not failure:
            inverse, failure = _inverse(hessian, [names[place] for place in free])
            covariance[np.ix_(free, free)] = inverse
            gradient = self.gradient(point, free)
            distance = float(gradient @ inverse @ gradient / 2)
            if distance > (DISTANCE if bounds is None else BOUNDED_DISTANCE):
                failure = f"the minimiser stopped about {distance:.2g} above the least −ln L"
        return Fit(names, point, self.at(point), covariance, distance, failure)

    def least(self, fixed: Mapping[int, float], start: Floats | None = None) -> tuple[Floats, str]:
        """Return the minimum's place and any failure. With bounds this spares the Hessian."""
        if (bounds := self.likelihood.bounds) is None:
            fit = self.minimise(fixed, start)
            return fit.values, fit.failure
        point, free = self._setting(fixed, start)
        if not np.isfinite(self.at(point)):
            return point, _IMPOSSIBLE
        if not len(free):
            return point, ""
        for attempt in range(ATTEMPTS):
            stale = free if attempt else free[self._scales[free] == 0]
            self._scales[stale] = np.fmax(units(self.hessian(point, stale)), 1)
            point, slopes = within_bounds(self, point, free, bounds, self._scales[free])
            if slopes @ slopes / 2 < BOUNDED_DISTANCE / 100 and np.isfinite(self.at(point)):
                return point, ""
        steepest = self.likelihood.names[free[abs(slopes).argmax()]]
        return point, f"the minimiser stopped on a slope, along {steepest}"

    def _setting(self, fixed: Mapping[int, float], start: Floats | None) -> tuple[Floats, Ints]:
        point = np.array(self.likelihood.start if start is None else start, float)
        point[list(fixed)] = list(fixed.values())
        is_free = ~np.isin(np.arange(len(point)), list(fixed))
        if (bounds := self.likelihood.bounds) is not None:
            is_free &= bounds[:, 0] < bounds[:, 1]
        return point, np.flatnonzero(is_free)


def _inverse(hessian: Floats, names: list[str]) -> tuple[Floats, str]:
    """Return the covariance; or NaN, and which parameters are to blame."""
    scales = np.outer(units(hessian), units(hessian))
    curvatures, axes = np.linalg.eigh(hessian / scales)
    if curvatures[0] > FLAT:
        return (axes / curvatures) @ axes.T / scales, ""
    shares = abs(axes[:, 0])
    culprits = ", ".join(names[n] for n in np.argsort(-shares)[:3] if shares[n] > shares.max() / 3)
    shape = "flat" if curvatures[0] > -1e-6 else "curved downwards"
    return np.full_like(hessian, np.nan), f"−ln L is {shape} along {culprits}"
