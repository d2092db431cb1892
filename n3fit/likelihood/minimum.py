"""Minimising a likelihood's cost together with its priors."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from n3fit.arrays import Floats, Ints
from n3fit.likelihood.base import Likelihood

#: A fit has converged if a Newton step would gain less than this in −ln L. Bounded fits, whose
#: minimiser has no Hessian, get more slack.
DISTANCE, BOUNDED_DISTANCE = 1e-6, 1e-3
STEPS = 200
#: Scoring ends after so many steps without a gain, or when a step is this short, in σ².
PATIENCE, NEAR = 3, 1e-4
#: A correlation matrix with an eigenvalue below this has a flat direction.
FLAT = 1e-12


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
    """

    def __init__(
        self, likelihood: Likelihood, delta_chi2: float = 1.0, centres: Floats | float = 0.0
    ) -> None:
        self.likelihood, self.centres = likelihood, centres
        self.precision = likelihood.constrained.astype(float)
        self.precision[likelihood.pdf] *= delta_chi2

    def cost(self, points: Floats) -> Floats:
        costs: Floats = self.likelihood.cost(points)
        return costs + (points - self.centres) ** 2 @ self.precision / 2

    def gradient(self, point: Floats, free: Ints) -> Floats:
        priors = self.precision * (point - self.centres)
        return np.asarray(self.likelihood.gradient(point, free) + priors[free])

    def hessian(self, point: Floats, free: Ints) -> Floats:
        return self.likelihood.hessian(point, free) + np.diag(self.precision[free])

    def minimise(
        self, fixed: Mapping[int, float] | None = None, start: Floats | None = None
    ) -> Fit:
        """Find the minimum over all parameters but the `fixed` ones, which go by their places."""
        likelihood, bounds = self.likelihood, self.likelihood.bounds
        point, free = self._setting(fixed or {}, start)
        covariance = np.zeros((len(point), len(point)))
        distance, failure = 0.0, ""
        if not np.isfinite(self.cost(point[None])[0]):
            failure = "the likelihood is zero at the start"
        elif len(free) and bounds is None:
            point, hessian = self._trust_region(self._scored(point, free), free)
        elif len(free):
            assert bounds is not None
            point, _ = self.bounded_minimum(fixed or {}, start)
            free = free[(abs(point[free, None] - bounds[free]) > 1e-6).all(axis=1)]
            hessian = self.hessian(point, free)
        if len(free) and not failure:
            inverse, failure = _inverse(hessian, [likelihood.names[place] for place in free])
            covariance[np.ix_(free, free)] = inverse
            gradient = self.gradient(point, free)
            distance = float(gradient @ inverse @ gradient / 2)
            if distance > (DISTANCE if bounds is None else BOUNDED_DISTANCE):
                failure = f"the minimiser stopped about {distance:.2g} above the least −ln L"
        cost = float(self.cost(point[None])[0])
        return Fit(likelihood.names, point, cost, covariance, distance, failure)

    def bounded_minimum(
        self, fixed: Mapping[int, float], start: Floats | None = None
    ) -> tuple[Floats, str]:
        """Return the minimum within the bounds, with no covariance; and any failure."""
        assert self.likelihood.bounds is not None
        point, free = self._setting(fixed, start)

        def at(values: Floats) -> Floats:
            point[free] = values
            return point

        if not len(free):
            return point, ""
        result = optimize.minimize(
            lambda values: float(self.cost(at(values)[None])[0]),
            point[free],
            jac=lambda values: self.gradient(at(values), free),
            method="SLSQP",
            bounds=self.likelihood.bounds[free],
            options={"maxiter": 10 * STEPS, "ftol": 1e-9},
        )
        return at(result.x), "" if result.success else str(result.message)

    def _setting(self, fixed: Mapping[int, float], start: Floats | None) -> tuple[Floats, Ints]:
        point = np.array(self.likelihood.start if start is None else start, float)
        point[list(fixed)] = list(fixed.values())
        is_free = ~np.isin(np.arange(len(point)), list(fixed))
        if (bounds := self.likelihood.bounds) is not None:
            is_free &= bounds[:, 0] < bounds[:, 1]
        return point, np.flatnonzero(is_free)

    def _scored(self, start: Floats, free: Ints) -> Floats:
        """Come near the minimum by Fisher's scoring, and return the best point on the way.

        Precise data leave a narrow, curved valley, along which a method that must always descend
        creeps. These steps may climb its wall, since the next one comes down again.
        """
        point, best, least, failures = start.copy(), start, self.cost(start[None])[0], 0
        for _ in range(STEPS):
            information = self.likelihood.information(point, free) + np.diag(self.precision[free])
            axes = _whitening(information)
            slope = self.gradient(point, free) @ axes
            point[free] -= axes @ slope
            if (cost := self.cost(point[None])[0]) < least:
                best, least, failures = point.copy(), cost, 0
            elif (failures := failures + 1) > PATIENCE or not np.isfinite(cost):
                break
            if slope @ slope < NEAR:
                break
        return best

    def _trust_region(self, start: Floats, free: Ints) -> tuple[Floats, Floats]:
        """Return the minimum and its Hessian."""

        @functools.lru_cache(3)
        def hessian(point: bytes) -> Floats:
            return self.hessian(np.frombuffer(point), free)

        # Errors differ by orders of magnitude. In these coordinates the region can be a ball.
        axes = _whitening(hessian(start.tobytes()))

        def at(step: Floats) -> Floats:
            point = start.copy()
            point[free] += axes @ step
            return point

        @functools.lru_cache(3)
        def cost(point: bytes) -> float:
            return float(self.cost(np.frombuffer(point)[None])[0])

        def curvature(step: Floats) -> Floats:
            # SciPy asks for it even at a step that it is about to reject.
            if cost(point := at(step).tobytes()) > cost(start.tobytes()):
                return np.eye(len(free))
            return axes.T @ hessian(point) @ axes

        result = optimize.minimize(
            lambda step: cost(at(step).tobytes()),
            np.zeros(len(free)),
            jac=lambda step: self.gradient(at(step), free) @ axes,
            hess=curvature,
            method="trust-exact",
            options={"gtol": 1e-4, "maxiter": STEPS, "max_trust_radius": 1e6},
        )
        return at(result.x), hessian(at(result.x).tobytes())


def _whitening(hessian: Floats) -> Floats:
    """Return axes, as columns, along which the curvature is ±1."""
    units = _units(hessian)
    curvatures, axes = np.linalg.eigh(hessian / np.outer(units, units))
    return np.asarray(axes / units[:, None] / np.sqrt(np.maximum(abs(curvatures), FLAT)))


def _units(hessian: Floats) -> Floats:
    return np.sqrt(np.where(hessian.diagonal() != 0, abs(hessian.diagonal()), 1))


def _inverse(hessian: Floats, names: list[str]) -> tuple[Floats, str]:
    """Return the covariance; or NaN, and which parameters are to blame."""
    units = _units(hessian)
    curvatures, axes = np.linalg.eigh(hessian / np.outer(units, units))
    if curvatures[0] > FLAT:
        return (axes / curvatures) @ axes.T / np.outer(units, units), ""
    shares = abs(axes[:, 0])
    culprits = ", ".join(names[n] for n in np.argsort(-shares)[:3] if shares[n] > shares.max() / 3)
    shape = "flat" if curvatures[0] > -1e-6 else "curved downwards"
    return np.full_like(hessian, np.nan), f"−ln L is {shape} along {culprits}"
