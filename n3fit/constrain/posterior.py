"""Drawing a PDF's coordinates from their posterior, where too few replicas would be left.

The proposal starts as the Gaussian about the minimum, bent to follow the data's valley. A flow acts
in the few directions in which the posterior departs most from that (arXiv:1906.00031). Importance
weights then make the draws exact.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from n3fit.arrays import Floats, Mask
from n3fit.errors import InputError
from n3fit.likelihood.minimum import Fit, Objective
from n3fit.sampling import Sampler

#: Searches for other minima, points at which the departure is measured, and the flow's size.
STARTS, PROBES, MOST_DIRECTIONS = 8, 32, 8
TRAINING = 2**17
#: The flow starts from Student's t with so many degrees of freedom, to reach far tails.
TAILS = 4
#: Steps towards the valley's floor, which runs where the data hold this share of the information.
CORRECTIONS, NARROW = 3, 0.8


@dataclass(frozen=True)
class Draws:
    #: (n, P): all the likelihood's parameters, so that the others are integrated over.
    points: Floats
    #: (n,), with sum 1.
    weights: Floats
    #: (P,): the highest peak.
    best: Floats


@dataclass(frozen=True)
class _Frame:
    """Coordinates z, in which the posterior is roughly a unit normal. Volumes keep their ratios."""

    objective: Objective
    delta_chi2: float
    centre: Floats
    #: (len(z), P)
    axes: Floats
    #: The narrow directions (T, len(z)), and the steps (N, T) along them that undo residuals.
    valley: tuple[Floats, Floats] | None = None

    def points(self, z: Floats) -> Floats:
        if self.valley is None:
            return np.asarray(self.centre + z @ self.axes)
        # The shift along the narrow directions depends only on the others: it is a shear.
        (narrow, undo), residuals = self.valley, self.objective.likelihood.residuals
        across, own = narrow @ self.axes, z @ narrow.T
        floor = self.centre + (z - own @ narrow) @ self.axes
        aim = residuals(self.centre[None])
        gaps = np.nan_to_num((aim - residuals(floor)) @ undo)
        for _ in range(CORRECTIONS):
            tried = floor + gaps @ across
            left = (aim - residuals(tried)) @ undo
            better = (left**2).sum(axis=1) < (gaps**2).sum(axis=1)
            floor[better], gaps[better] = tried[better], left[better]
            gaps[~better] /= 2
        return np.asarray(floor + own @ across)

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
    minima = _minima(objective, rng)
    frame = _frame(objective, delta_chi2, minima)
    directions, dim = _departures(frame, rng)

    def complete(cube: Floats) -> tuple[Floats, Floats]:
        """Return z, and ln of the posterior over the density that a uniform cube would give."""
        bent = special.stdtrit(TAILS, cube)
        rest = rng.normal(size=(len(cube), len(directions) - dim))
        logs = (TAILS + 1) / 2 * np.log1p(bent**2 / TAILS).sum(axis=1) + (rest**2).sum(axis=1) / 2
        return (z := np.hstack([bent, rest]) @ directions), frame.log_posterior(z) + logs

    sampler = Sampler.train(lambda cube: complete(cube)[1], dim, TRAINING, rng)
    cube, log_density = sampler.map(rng.random((count, dim)))
    z, logs = complete(cube)
    if np.isneginf(logs).all():
        raise InputError("No draw can give these data. Check the measurement's predictions.")
    return Draws(frame.points(z), special.softmax(logs - log_density), minima[0].values)


def _minima(objective: Objective, rng: np.random.Generator) -> list[Fit]:
    likelihood, fits = objective.likelihood, [objective.minimise()]
    for _ in range(STARTS):
        start = likelihood.start.copy()
        start[likelihood.pdf] = rng.normal(size=len(likelihood.pdf))
        fits.append(objective.minimise(start=start))
    minima: list[Fit] = []
    for fit in sorted((fit for fit in fits if fit.converged), key=lambda fit: fit.cost):
        if all((abs(fit.values - each.values) > 0.1 * each.errors + 1e-5).any() for each in minima):
            minima.append(fit)
    if not minima:
        raise InputError(f"The posterior has no clear peak: {fits[0].failure}. Check the model.")
    return minima


def _frame(objective: Objective, delta_chi2: float, minima: list[Fit]) -> _Frame:
    """Take the mean and covariance of the Gaussians about all the minima."""
    likelihood = objective.likelihood
    free = np.ones(len(likelihood.names), dtype=bool)
    if likelihood.bounds is not None:
        free = likelihood.bounds[:, 0] < likelihood.bounds[:, 1]
    covariances = np.array([delta_chi2 * _covariance(objective, fit, free) for fit in minima])
    centres = np.array([fit.values for fit in minima])
    costs = np.array([fit.cost for fit in minima]) / delta_chi2
    shares = special.softmax(np.linalg.slogdet(covariances)[1] / 2 - costs)
    shares = np.where(shares > 1e-3, shares, 0) / shares[shares > 1e-3].sum()
    shifts = (centres - shares @ centres)[:, free]
    covariance = np.tensordot(shares, covariances, 1) + shifts.T * shares @ shifts
    axes = np.linalg.cholesky(covariance).T @ np.eye(len(free))[free]
    frame = _Frame(objective, delta_chi2, np.where(free, shares @ centres, likelihood.start), axes)
    if np.count_nonzero(shares) > 1:
        return frame
    up, down = (likelihood.residuals(frame.centre + step * axes) for step in (1e-3, -1e-3))
    directions, sizes, combinations = np.linalg.svd((up - down) / 2e-3, full_matrices=False)
    if not (narrow := sizes**2 > NARROW * delta_chi2).any():
        return frame
    return replace(frame, valley=(directions.T[narrow], combinations[narrow].T / sizes[narrow]))


def _covariance(objective: Objective, fit: Fit, free: Mask) -> Floats:
    """A parameter that ends on a bound has no error, but the posterior has a width there."""
    covariance = fit.covariance[np.ix_(free, free)]
    if len(stuck := np.flatnonzero(covariance.diagonal() == 0)):
        at = fit.values, np.flatnonzero(free)[stuck]
        gradient, hessian = objective.gradient(*at), objective.hessian(*at)
        covariance[stuck, stuck] = 1 / (abs(hessian.diagonal()) + gradient**2 + 1e-2)
    return covariance


def _departures(frame: _Frame, rng: np.random.Generator) -> tuple[Floats, int]:
    """Return directions as rows, by how much ln posterior + z²/2 varies; and how many matter."""
    steps, rows = 1e-4 * np.eye(len(frame.axes)), []
    for z in rng.normal(size=(PROBES, len(steps))):
        logs = frame.log_posterior(np.vstack([z, z + steps]))
        if np.isfinite(logs).all():
            slope = (logs[1:] - logs[0]) / 1e-4 + z
            # A few probes far up a valley's wall must not hide all other directions.
            rows.append(slope / np.sqrt(1 + slope @ slope))
    slopes = np.reshape(rows, (-1, len(steps)))
    variances, directions = np.linalg.eigh(slopes.T @ slopes)
    return directions.T[::-1], int(np.clip((variances > 1e-4 * PROBES).sum(), 1, MOST_DIRECTIONS))
