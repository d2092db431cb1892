"""Drawing a PDF's coordinates from their posterior, where too few replicas would be left.

The proposal is the Gaussian about the minimum, with a flow in the few directions in which the
posterior departs from it (arXiv:1906.00031). Importance weights then make the draws exact.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from n3fit.arrays import Floats, Mask
from n3fit.errors import InputError
from n3fit.likelihood.minimum import Fit, Objective
from n3fit.sampling import Sampler

#: Searches for other minima, points at which the departure is measured, and the flow's size.
STARTS, PROBES, MOST_DIRECTIONS = 8, 64, 8
TRAINING = 2**19
#: The flow starts from Student's t with so many degrees of freedom, to reach far tails.
TAILS = 4


@dataclass(frozen=True)
class Draws:
    #: (n, P): all the likelihood's parameters, so that the others are integrated over.
    points: Floats
    #: (n,), with sum 1.
    weights: Floats


@dataclass(frozen=True)
class _Frame:
    """Coordinates z, in which a Gaussian about the posterior is a unit one."""

    objective: Objective
    delta_chi2: float
    centre: Floats
    #: (len(z), P)
    axes: Floats

    def points(self, z: Floats) -> Floats:
        return self.centre + z @ self.axes

    def log_posterior(self, z: Floats) -> Floats:
        points, bounds = self.points(z), self.objective.likelihood.bounds
        logs, inside = np.full(len(z), -np.inf), np.ones(len(z), dtype=bool)
        if bounds is not None:
            inside &= ((points >= bounds[:, 0]) & (points <= bounds[:, 1])).all(axis=1)
        if inside.any():
            logs[inside] = -self.objective.cost(points[inside]) / self.delta_chi2
        return logs


def draw_posterior(
    objective: Objective, delta_chi2: float, count: int, rng: np.random.Generator
) -> Draws:
    frame, dim = _turned(_gaussian(objective, delta_chi2, rng), rng)

    def complete(cube: Floats) -> tuple[Floats, Floats]:
        """Return z, and ln of the posterior over the density that a uniform cube would give."""
        bent = special.stdtrit(TAILS, cube)
        rest = rng.normal(size=(len(cube), len(frame.axes) - dim))
        logs = (TAILS + 1) / 2 * np.log1p(bent**2 / TAILS).sum(axis=1) + (rest**2).sum(axis=1) / 2
        return (z := np.hstack([bent, rest])), frame.log_posterior(z) + logs

    sampler = Sampler.train(lambda cube: complete(cube)[1], dim, TRAINING, rng)
    cube, log_density = sampler.map(rng.random((count, dim)))
    z, logs = complete(cube)
    if np.isneginf(logs).all():
        raise InputError("No draw can give these data. Check the measurement's predictions.")
    return Draws(frame.points(z), special.softmax(logs - log_density))


def _gaussian(objective: Objective, delta_chi2: float, rng: np.random.Generator) -> _Frame:
    """Return the mean and covariance of the Gaussians about all the minima that are found."""
    likelihood = objective.likelihood
    fits = [objective.minimise()]
    for _ in range(STARTS):
        start = likelihood.start.copy()
        start[likelihood.pdf] = rng.normal(size=len(likelihood.pdf))
        fits.append(objective.minimise(start=start))
    minima: list[Fit] = []
    for fit in sorted((fit for fit in fits if fit.converged), key=lambda fit: fit.cost):
        if all(
            (abs(fit.values - other.values) > 0.1 * other.errors + 1e-5).any() for other in minima
        ):
            minima.append(fit)
    if not minima:
        raise InputError(f"The posterior has no clear peak: {fits[0].failure}. Check the model.")
    free = np.ones(len(likelihood.names), dtype=bool)
    if likelihood.bounds is not None:
        free = likelihood.bounds[:, 0] < likelihood.bounds[:, 1]
    covariances = np.array([delta_chi2 * _covariance(objective, fit, free) for fit in minima])
    centres = np.array([fit.values for fit in minima])
    costs = np.array([fit.cost for fit in minima]) / delta_chi2
    shares = special.softmax(np.linalg.slogdet(covariances)[1] / 2 - costs)
    shifts = (centres - shares @ centres)[:, free]
    covariance = np.tensordot(shares, covariances, 1) + shifts.T * shares @ shifts
    axes = np.linalg.cholesky(covariance).T @ np.eye(len(free))[free]
    centre = np.where(free, shares @ centres, likelihood.start)
    return _Frame(objective, delta_chi2, centre, axes)


def _covariance(objective: Objective, fit: Fit, free: Mask) -> Floats:
    """A parameter that ends on a bound has no error, but the posterior has a width there."""
    covariance = fit.covariance[np.ix_(free, free)]
    if len(stuck := np.flatnonzero(covariance.diagonal() == 0)):
        at = fit.values, np.flatnonzero(free)[stuck]
        gradient, hessian = objective.gradient(*at), objective.hessian(*at)
        covariance[stuck, stuck] = 1 / (abs(hessian.diagonal()) + gradient**2 + 1e-2)
    return covariance


def _turned(frame: _Frame, rng: np.random.Generator) -> tuple[_Frame, int]:
    """Put first the directions in which ln posterior + z²/2 varies most; say how many matter."""
    z = rng.normal(size=(PROBES, len(frame.axes)))
    z = z[np.isfinite(frame.log_posterior(z))]
    everything = np.arange(len(frame.centre))
    gradients = [frame.objective.gradient(point, everything) for point in frame.points(z)]
    slopes = np.reshape(gradients, (len(z), len(everything))) @ frame.axes.T / frame.delta_chi2 - z
    # A few probes far up a valley's wall must not hide all other directions.
    slopes /= np.sqrt(1 + (slopes**2).sum(axis=1, keepdims=True))
    variances, directions = np.linalg.eigh(slopes.T @ slopes)
    dim = int(np.clip((variances > 1e-4 * PROBES).sum(), 1, MOST_DIRECTIONS))
    return _Frame(
        frame.objective, frame.delta_chi2, frame.centre, directions.T[::-1] @ frame.axes
    ), dim
