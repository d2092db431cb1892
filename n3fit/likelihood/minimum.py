"""Minimising a likelihood's cost together with its priors.

Without bounds, Fisher's scoring comes near the minimum and a trust region ends the search. With
bounds, which only HistFactory workspaces have, SciPy's SLSQP does it all.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from n3fit.arrays import Floats, Ints
from n3fit.likelihood.base import Likelihood

#: A fit has converged if a Newton step would gain less than this in −ln L. Bounded fits, whose
#: minimiser has no Hessian, get more slack.
DISTANCE, BOUNDED_DISTANCE = 1e-6, 1e-3
#: The most steps of a search, and the most searches, each with fresh scales, of a bounded fit.
STEPS, ATTEMPTS = 200, 4
#: Scoring ends after so many steps without a gain, or when a step is this short, in σ².
PATIENCE, NEAR = 3, 1e-4
#: A Hessian with a unit diagonal and an eigenvalue below this has a flat direction.
FLAT = 1e-12

_minimize: Any = optimize.minimize


@dataclass(frozen=True)
class Minimum:
    """The best values of P parameters. `minimum["name"]` is one parameter's value and error."""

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
        index = self.names.index(name)
        return float(self.values[index]), float(self.errors[index])


@dataclass
class Posterior:
    """A likelihood with its priors, whose cost is −ln L + ½ Σ (p − centre)².

    `fixed`, below, has the values of the parameters that are not fitted, by their indices.
    """

    likelihood: Likelihood
    #: The priors of the PDF's coordinates count so many times, as a tolerance demands.
    delta_chi2: float = 1.0
    centres: Floats | float = 0.0

    def __post_init__(self) -> None:
        self._precision = self.likelihood.constrained.astype(float)
        self._precision[self.likelihood.pdf] *= self.delta_chi2
        #: About 1/error, or 0 until a bounded search needs it. Similar posteriors may share it.
        self.scales = np.zeros(len(self._precision))

    def cost(self, points: Floats) -> Floats:
        priors = (points - self.centres) ** 2 @ self._precision / 2
        return np.asarray(self.likelihood.cost(points) + priors)

    def at(self, point: Floats) -> float:
        return float(self.cost(point[None])[0])

    def gradient(self, point: Floats, free: Ints) -> Floats:
        priors = self._precision * (point - self.centres)
        return np.asarray(self.likelihood.gradient(point, free) + priors[free])

    def hessian(self, point: Floats, free: Ints) -> Floats:
        return np.asarray(self.likelihood.hessian(point, free) + np.diag(self._precision[free]))

    def minimise(
        self, fixed: Mapping[int, float], start: Floats | None = None, *, errors: bool = True
    ) -> Minimum:
        """Find the minimum. Without `errors`, a bounded fit is spared its slow Hessian."""
        names, bounds = self.likelihood.names, self.likelihood.bounds
        point = np.array(self.likelihood.start if start is None else start, float)
        point[list(fixed)] = list(fixed.values())
        free = np.setdiff1d(self.free, list(fixed))
        covariance, distance = np.zeros((len(point), len(point))), 0.0
        failure = "" if np.isfinite(self.at(point)) else "the likelihood is zero at the start"
        if len(free) and not failure and bounds is not None:
            point, failure = self._search_within(bounds, point, free)
            # A parameter that ends on a bound has no error.
            free = free[errors & (abs(point[free, None] - bounds[free]) > 1e-6).all(axis=1)]
        if len(free) and not failure:
            if bounds is None:
                point, hessian = self._trust_region(self._scoring(point, free), free)
            else:
                hessian = self.hessian(point, free)
            inverse, failure = _inverse(hessian, [names[index] for index in free])
            covariance[np.ix_(free, free)] = inverse
            gradient = self.gradient(point, free)
            distance = float(gradient @ inverse @ gradient / 2)
            if distance > (DISTANCE if bounds is None else BOUNDED_DISTANCE):
                failure = f"the minimiser stopped about {distance:.2g} above the least −ln L"
        return Minimum(names, point, self.at(point), covariance, distance, failure)

    def covariance(self, point: Floats, free: Ints) -> Floats:
        """Return the covariance (P, P) at a known minimum."""
        covariance, names = np.zeros((len(point), len(point))), self.likelihood.names
        if len(free):
            inverse, _ = _inverse(self.hessian(point, free), [names[index] for index in free])
            covariance[np.ix_(free, free)] = inverse
        return covariance

    def with_fixed_pdf(self, coordinates: Floats) -> Minimum:
        """Fit all other parameters, for the PDF at these coordinates (K,)."""
        fixed = dict(zip(self.likelihood.pdf.tolist(), coordinates.tolist(), strict=True))
        return self.minimise(fixed, errors=False)

    @property
    def free(self) -> Ints:
        """The indices of the parameters that no bounds fix."""
        bounds = self.likelihood.bounds
        if bounds is None:
            return np.arange(len(self.scales))
        return np.flatnonzero(bounds[:, 0] < bounds[:, 1])

    def _scoring(self, start: Floats, free: Ints) -> Floats:
        """Come near the minimum by Fisher's scoring, and return the best point on the way.

        Precise data leave a narrow, curved valley, along which a method that must always descend
        creeps. These steps may climb its wall, since the next one comes down again.
        """
        point, best, least, failures = start.copy(), start, self.at(start), 0
        priors = np.diag(self._precision[free])
        for _ in range(STEPS):
            axes = _whitening(self.likelihood.information(point, free) + priors)
            slope = self.gradient(point, free) @ axes
            point[free] -= axes @ slope
            cost = self.at(point)
            failures += 1
            if cost < least:
                best, least, failures = point.copy(), cost, 0
            if failures > PATIENCE or not np.isfinite(cost) or slope @ slope < NEAR:
                break
        return best

    def _trust_region(self, start: Floats, free: Ints) -> tuple[Floats, Floats]:
        """Return the minimum, and the Hessian there."""
        cost = functools.lru_cache(3)(lambda point: self.at(np.frombuffer(point)))
        hessian = functools.lru_cache(3)(lambda point: self.hessian(np.frombuffer(point), free))
        # Errors differ by orders of magnitude. In these coordinates the region can be a ball.
        axes, highest = _whitening(hessian(start.tobytes())), cost(start.tobytes())

        def moved(step: Floats) -> Floats:
            point = start.copy()
            point[free] += axes @ step
            return point

        def curvature(step: Floats) -> Floats:
            # SciPy asks for it even at a step that it is about to reject.
            point = moved(step).tobytes()
            return np.eye(len(free)) if cost(point) > highest else axes.T @ hessian(point) @ axes

        result = _minimize(
            lambda step: cost(moved(step).tobytes()),
            np.zeros(len(free)),
            jac=lambda step: self.gradient(moved(step), free) @ axes,
            hess=curvature,
            method="trust-exact",
            options={"gtol": 1e-4, "maxiter": STEPS, "max_trust_radius": 1e6},
        )
        return moved(result.x), hessian(moved(result.x).tobytes())

    def _search_within(self, bounds: Floats, point: Floats, free: Ints) -> tuple[Floats, str]:
        """Return the minimum within the bounds, and any failure."""
        for attempt in range(ATTEMPTS):
            stale = free if attempt else free[self.scales[free] == 0]
            self.scales[stale] = np.fmax(_units(self.hessian(point, stale)), 1)
            point, slopes = self._slsqp(bounds, point, free)
            if slopes @ slopes / 2 < BOUNDED_DISTANCE / 100 and np.isfinite(self.at(point)):
                return point, ""
        steepest = self.likelihood.names[free[abs(slopes).argmax()]]
        return point, f"the minimiser stopped on a slope, along {steepest}"

    def _slsqp(self, bounds: Floats, start: Floats, free: Ints) -> tuple[Floats, Floats]:
        """Return where SLSQP ends, and the slopes that are left there in units of `scales`.

        Without such units it stalls on published likelihoods, and calls that a success.
        """
        limits, scales = bounds[free].T, self.scales[free]

        def moved(step: Floats) -> Floats:
            point = start.copy()
            point[free] = np.clip(start[free] + step / scales, *limits)
            return point

        def slopes(step: Floats) -> Floats:
            return self.gradient(moved(step), free) / scales

        end = _minimize(
            lambda step: self.at(moved(step)),
            np.zeros(len(free)),
            jac=slopes,
            method="SLSQP",
            bounds=np.transpose((limits - start[free]) * scales),
            options={"maxiter": 10 * STEPS, "ftol": 1e-9},
        ).x
        return moved(end), (moved(end) - moved(end - slopes(end)))[free] * scales


def _units(hessian: Floats) -> Floats:
    """Return what to divide its rows and columns by, for a diagonal of ±1."""
    return np.sqrt(np.where(hessian.diagonal() != 0, abs(hessian.diagonal()), 1))


def _whitening(hessian: Floats) -> Floats:
    """Return axes, as columns, along which the curvature is ±1."""
    scales = _units(hessian)
    curvatures, axes = np.linalg.eigh(hessian / np.outer(scales, scales))
    return np.asarray(axes / scales[:, None] / np.sqrt(np.maximum(abs(curvatures), FLAT)))


def _inverse(hessian: Floats, names: list[str]) -> tuple[Floats, str]:
    """Return the covariance; or NaN, and which parameters are to blame."""
    scales = np.outer(_units(hessian), _units(hessian))
    curvatures, axes = np.linalg.eigh(hessian / scales)
    if curvatures[0] > FLAT:
        return (axes / curvatures) @ axes.T / scales, ""
    shares = abs(axes[:, 0])
    culprits = ", ".join(names[n] for n in np.argsort(-shares)[:3] if shares[n] > shares.max() / 3)
    shape = "flat" if curvatures[0] > -1e-6 else "curved downwards"
    return np.full_like(hessian, np.nan), f"−ln L is {shape} along {culprits}"
