"""Drawing a PDF's coordinates from their posterior, where too few replicas would be left.

The proposal starts as the Gaussian about the minimum, bent to follow the data's valley. The sampler
acts in the few directions in which the posterior departs most from that, as a lazy map does
(arXiv:1906.00031). Importance weights then make the draws exact.
"""

import numpy as np
from scipy import special

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.likelihood.minimum import Minimum, Posterior
from n3fit.sampling import Sampler

#: Searches for other minima, points at which the departure is measured, and sampled directions.
STARTS, PROBES, MOST_DIRECTIONS = 8, 32, 8
TRAINING_POINTS = 2**17
#: The sampler starts from Student's t with so many degrees of freedom, to reach far tails.
TAILS = 4
#: Steps towards the valley's floor, which runs where the data hold this share of the information.
CORRECTIONS, NARROW = 3, 0.8


def draw_posterior(
    posterior: Posterior, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Return points (count, P), their weights with sum 1, and the highest peak (P,).

    The points have all the likelihood's parameters, so that the others are integrated over.
    """
    minima = _minima(posterior, rng)
    frame = _StandardFrame(posterior, minima)
    directions, dim = frame.departures(rng)

    def complete(cube: Floats) -> tuple[Floats, Floats]:
        """Return z, and ln of the posterior over the density that a uniform cube would give."""
        bent = special.stdtrit(TAILS, cube)
        rest = rng.normal(size=(len(cube), len(directions) - dim))
        logs = (TAILS + 1) / 2 * np.log1p(bent**2 / TAILS).sum(axis=1) + (rest**2).sum(axis=1) / 2
        z = np.hstack([bent, rest]) @ directions
        return z, frame.log_posterior(z) + logs

    sampler = Sampler.train(lambda cube: complete(cube)[1], dim, TRAINING_POINTS, rng)
    cube, log_density = sampler.map(rng.random((count, dim)))
    z, logs = complete(cube)
    if np.isneginf(logs).all():
        raise InputError("No draw can give these data. Check the measurement's predictions.")
    return frame.points(z), special.softmax(logs - log_density), minima[0].values


def _minima(posterior: Posterior, rng: np.random.Generator) -> list[Minimum]:
    """Return the distinct minima that several starts find, the lowest first."""
    likelihood, fits = posterior.likelihood, [posterior.minimise({})]
    for _ in range(STARTS):
        start = likelihood.start.copy()
        start[likelihood.pdf] = rng.normal(size=len(likelihood.pdf))
        fits.append(posterior.minimise({}, start))
    minima: list[Minimum] = []
    for fit in sorted((fit for fit in fits if fit.converged), key=lambda fit: fit.cost):
        if all((abs(fit.values - old.values) > 0.1 * old.errors + 1e-5).any() for old in minima):
            minima.append(fit)
    if not minima:
        raise InputError(f"The posterior has no clear peak: {fits[0].failure}. Check the model.")
    return minima


class _StandardFrame:
    """Coordinates z, in which the posterior is roughly a unit normal. Volumes keep their ratios."""

    def __init__(self, posterior: Posterior, minima: list[Minimum]) -> None:
        """Take the mean and covariance of the Gaussians about all the minima."""
        self._posterior = posterior
        likelihood, delta_chi2, free = posterior.likelihood, posterior.delta_chi2, posterior.free
        covariances = np.array([delta_chi2 * self._covariance(fit) for fit in minima])
        centres = np.array([fit.values for fit in minima])
        costs = np.array([fit.cost for fit in minima]) / delta_chi2
        shares = special.softmax(np.linalg.slogdet(covariances)[1] / 2 - costs)
        shares = np.where(shares > 1e-3, shares, 0) / shares[shares > 1e-3].sum()
        shifts = (centres - shares @ centres)[:, free]
        covariance = np.tensordot(shares, covariances, 1) + shifts.T * shares @ shifts
        self._centre = likelihood.start.copy()
        self._centre[free] = (shares @ centres)[free]
        #: (len(z), P)
        self._axes = np.linalg.cholesky(covariance).T @ np.eye(len(self._centre))[free]
        #: The narrow directions (T, len(z)), and the steps (N, T) along them that undo residuals.
        self._valley = None
        if np.count_nonzero(shares) == 1:
            slopes = likelihood.residual_slopes(self._centre, self._axes)
            directions, sizes, combinations = np.linalg.svd(slopes, full_matrices=False)
            narrow = sizes**2 > NARROW * delta_chi2
            if narrow.any():
                self._valley = directions.T[narrow], combinations[narrow].T / sizes[narrow]

    def points(self, z: Floats) -> Floats:
        """Return the likelihood's parameters (n, P)."""
        if self._valley is None:
            return np.asarray(self._centre + z @ self._axes)
        # The shift along the narrow directions depends only on the others: it is a shear.
        (narrow, undo), residuals = self._valley, self._posterior.likelihood.residuals
        across, offsets = narrow @ self._axes, z @ narrow.T
        floor = self._centre + (z - offsets @ narrow) @ self._axes
        aim = residuals(self._centre[None])
        gaps = np.nan_to_num((aim - residuals(floor)) @ undo)
        for _ in range(CORRECTIONS):
            tried = floor + gaps @ across
            left = (aim - residuals(tried)) @ undo
            better = (left**2).sum(axis=1) < (gaps**2).sum(axis=1)
            floor[better], gaps[better] = tried[better], left[better]
            gaps[~better] /= 2
        return np.asarray(floor + offsets @ across)

    def log_posterior(self, z: Floats) -> Floats:
        points, bounds = self.points(z), self._posterior.likelihood.bounds
        logs, inside = np.full(len(z), -np.inf), np.ones(len(z), dtype=bool)
        if bounds is not None:
            inside &= ((points >= bounds[:, 0]) & (points <= bounds[:, 1])).all(axis=1)
        if inside.any():
            logs[inside] = -self._posterior.cost(points[inside]) / self._posterior.delta_chi2
        return logs

    def departures(self, rng: np.random.Generator) -> tuple[Floats, int]:
        """Return directions as rows, by how much ln posterior + z²/2 varies; and how many count."""
        steps, rows = 1e-4 * np.eye(len(self._axes)), []
        for z in rng.normal(size=(PROBES, len(steps))):
            logs = self.log_posterior(np.vstack([z, z + steps]))
            if np.isfinite(logs).all():
                slope = (logs[1:] - logs[0]) / 1e-4 + z
                # A few probes far up a valley's wall must not hide all other directions.
                rows.append(slope / np.sqrt(1 + slope @ slope))
        slopes = np.reshape(rows, (-1, len(steps)))
        variances, axes = np.linalg.eigh(slopes.T @ slopes)
        return axes.T[::-1], int(np.clip((variances > 1e-4 * PROBES).sum(), 1, MOST_DIRECTIONS))

    def _covariance(self, fit: Minimum) -> Floats:
        """A parameter that ends on a bound has no error, but the posterior has a width there."""
        free = self._posterior.free
        covariance: Floats = fit.covariance[np.ix_(free, free)]
        stuck = np.flatnonzero(covariance.diagonal() == 0)
        if len(stuck):
            gradient = self._posterior.gradient(fit.values, free[stuck])
            hessian = self._posterior.hessian(fit.values, free[stuck])
            covariance[stuck, stuck] = 1 / (abs(hessian.diagonal()) + gradient**2 + 1e-2)
        return covariance
