"""Calling a user's integrand, and checking what it returns."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.sampling.sampler import BATCH, EDGE, Sampler

Integrand: TypeAlias = Callable[[Floats], Floats]

#: The points that the integrand gets at a time after training.
CHUNK = 16 * BATCH
#: The points that look at each face of the cube.
PROBES = 32


def evaluate(f: Integrand, points: Floats) -> Floats:
    # An integrand may well scale its argument in place.
    values = np.asarray(f(points.copy()))
    if values.shape != (len(points),) or values.dtype.kind not in "biuf":
        raise InputError(
            f"The integrand returns {values.dtype} of shape {values.shape} for points of shape "
            f"{points.shape}. Return one real number for each point."
        )
    for n in np.flatnonzero(~np.isfinite(values))[:1]:
        raise InputError(
            f"The integrand is {values[n]} at {points[n].tolist()}. It must be finite everywhere: "
            "where a cut applies, return zero with `numpy.where`."
        )
    return values.astype(float)


def weighted(
    f: Integrand, sampler: Sampler, rng: np.random.Generator, count: int
) -> tuple[Floats, Floats]:
    """Return fresh points, and the integrand over their density."""
    points, log_density = sampler.map(rng.random((count, sampler.dim)))
    return points, evaluate(f, points) * np.exp(-log_density)


def beyond_edges(f: Integrand, dim: int, rng: np.random.Generator) -> float:
    """Estimate what is missed within `EDGE` of the faces, by taking `f` as a power there."""
    missed = 0.0
    for axis in range(dim):
        points = np.tile(rng.random((PROBES, dim)), (4, 1))
        points[:, axis] = np.repeat([EDGE, 1 - EDGE, 16 * EDGE, 1 - 16 * EDGE], PROBES)
        sizes = abs(evaluate(f, points)).reshape(2, 2, PROBES).mean(axis=2)
        for near, far in sizes.T[sizes[0] > sizes[1]]:
            power = np.log(near / max(far, near / 15.9)) / np.log(16)
            missed += EDGE * near * power / (1 - power)
    return float(missed)
