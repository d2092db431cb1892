"""Learning a density q from calls of a function f, in rounds.

Each round draws points, and then refits the grid and the mixture to the stored points of the last
rounds. Both fits lower ⟨wᵖ⟩ = ∫ fᵖ/qᵖ⁻¹, where w = f/q. The order p starts at 1, which stands for
the Kullback–Leibler divergence and learns quickly. It passes 2, the variance, and ends at 4, which
cuts the largest weights. No measured time enters, so a seed always gives the same density.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats
from n3fit.sampling.density import UNIFORM, Density, volumes
from n3fit.sampling.grid import CENTRES, Grid
from n3fit.sampling.mixture import Mixture, products
from n3fit.sampling.points import Net, power_of_two

#: The least number of rounds, the number that is stored, and the final p.
ROUNDS, STORED, ORDER = 8, 4, 4
#: With an effort of 1: the most Gaussians, and the steps of their fit in each round.
GAUSSIANS, STEPS = 16, 6
#: Gaussians are added while the weights reach the first multiple of their mean. Below the second,
#: there is nothing left to learn.
UNEVEN, EVEN = 1.4, 1.15
#: Above this variance of the weights over their mean, the Gaussians grow fourfold, not twofold.
WILD = 20
#: A round seeks this many points where f is not zero, lest the first peak found take them all.
FOUND = 64


class Round(NamedTuple):
    """ln f and 1/q at the points of one round."""

    logs: Floats
    inverse: Floats


class Pool:
    """The stored rounds as one sample, in which each counts by its effective number of points.

    If a few points dominated, the fit would forget other peaks. So f is raised to the highest
    `power` up to 1 at which the points are worth `needed`.

    Attributes:
        values: That power of f, divided by its integral, (n,).
        volumes: What each point counts in an integral over the cube, (n,).
        weights: Their product, whose sum is 1.
        effective: The effective number of points.
    """

    def __init__(self, rounds: list[Round], needed: float) -> None:
        top = max(each.logs.max() for each in rounds)
        self.effective = 0.0
        for power in 0.7 ** np.arange(50):
            values = [np.exp(power * (each.logs - top)) for each in rounds]
            sizes = [
                effective_size(f * each.inverse) for f, each in zip(values, rounds, strict=True)
            ]
            if sum(sizes) > self.effective:
                self.effective, self.power, best = sum(sizes), power, (values, sizes)
            if sum(sizes) >= needed or sum(sizes) < self.effective / 2:
                break
        shares = [size / self.effective / len(f) for f, size in zip(*best, strict=True)]
        self.volumes = np.concatenate([s * r.inverse for s, r in zip(shares, rounds, strict=True)])
        self.values = np.concatenate(best[0])
        self.values /= self.values @ self.volumes
        self.weights = self.values * self.volumes
        #: In wᵖ, no weight counts as more than this multiple of the mean.
        self.limit = 4 * len(self.values) / self.effective


def effective_size(weights: Floats) -> float:
    """Return (Σw)²/Σw², for weights that are not negative."""
    # Squares of very small or large weights would leave the range of floats.
    scaled = weights / (weights.max() or 1)
    return float(scaled.sum() ** 2 / (scaled @ scaled or 1))


def quantile(weights: Floats, share: float) -> float:
    """Return the least weight that this share of them does not exceed, faster than NumPy's."""
    rank = math.ceil(share * len(weights)) - 1
    return float(np.partition(weights, rank)[rank])


def improve(
    log_target: Callable[[Floats], Floats],
    dim: int,
    calls: int,
    effort: float,
    rng: np.random.Generator,
) -> Iterator[tuple[Density, int]]:
    """Yield the density after each round, and the calls so far.

    The `effort` scales the work on the mixture. At 0 only the grid is fitted.
    """
    density, used = Density.flat(dim), 0
    z: Floats = np.empty((dim, 0))
    rounds: list[Round] = []
    terms = (dim + 1) * (dim + 2) // 2
    size = min(max(calls / ROUNDS / np.sqrt(effort or 1), 256), 2**16, 2**24 / terms)
    small, large = Net(dim, power_of_two(size / 4), rng), Net(dim, power_of_two(size), rng)
    power, fits, variance = 0.0, 0, np.inf
    while used + small.size <= calls:
        # While f is out of reach, many small rounds get further than a few large ones.
        net = large if power == 1 and fits > 1 and used + large.size <= calls else small
        latest, new = _draw_round(log_target, density, net, min(calls - used, calls // 4))
        used += len(latest.logs)
        if np.isneginf(latest.logs).all():
            yield density, used
            continue
        rounds = [*rounds, latest][-STORED:]
        z = np.hstack([z, new])[:, -sum(len(each.logs) for each in rounds) :]
        weights = np.exp(latest.logs - latest.logs.max()) * latest.inverse
        if weights.max() < EVEN * weights.mean():
            yield density, used
            if 2 * used >= calls:
                return
            power, fits = 1, fits + 1
            continue

        needed = 0.1 * sum(np.isfinite(each.logs).sum() for each in rounds)
        pool = Pool(rounds, needed if 2 * used < calls else min(needed / 10, 1000))
        order = min(1 + fits * (ORDER - 1) / 4, ORDER) if pool.power == 1 else 1
        grid, z = _fit_grid(density, z, pool, order)
        mixture = density.mixture
        before, variance = variance, len(weights) / effective_size(weights) - 1
        if fits > 1 and effort:
            fit, count = _MixtureFit(grid, z, pool, order), len(mixture.shares)
            most = min(
                count * (4 if variance > WILD else 2),
                GAUSSIANS * effort,
                pool.effective / (10 * terms),
            )
            # More Gaussians cost time, and cut up the net. They wait while the others learn fast.
            is_stuck = pool.power <= power and variance > min(before / 3, max(before / 10, 0.5))
            is_uneven = quantile(weights, 0.999) > UNEVEN * weights.mean()
            if is_stuck and is_uneven and most >= count + 1 and used + 2 * large.size <= calls:
                mixture = mixture.extended(fit.neglected(mixture, int(most) - count, rng))
            for _ in range(round(STEPS * effort) if len(mixture.shares) > 1 else 2):
                mixture = fit.step(mixture)
        density, power, fits = Density(grid, mixture), pool.power, fits + 1
        yield density, used


def _draw_round(
    log_target: Callable[[Floats], Floats], density: Density, net: Net, most: int
) -> tuple[Round, Floats]:
    """Return a round and its z (dim, n). It has more copies of the net if f is mostly zero."""
    chunks, found, size = [], 0, 0
    while not size or (found < FOUND and size + net.size <= most):
        for x, inverse, z in map(density.draw, net.shifted()):
            chunks.append((log_target(x), inverse, z))
            found, size = found + np.isfinite(chunks[-1][0]).sum(), size + len(x)
    logs, inverse, z = map(np.hstack, zip(*chunks, strict=True))
    return Round(np.where(np.isfinite(logs), logs, -np.inf), inverse), z


def _fit_grid(density: Density, z: Floats, pool: Pool, order: float) -> tuple[Grid, Floats]:
    """Return the refined grid, and where it puts the stored points."""
    grid, mixture = density.grid, density.mixture
    q = mixture.terms(products(z.astype(np.float32))).sum(axis=0) / volumes(grid, z)[1]
    weights = pool.values / (q + UNIFORM)
    moments = weights * np.minimum(weights, pool.limit) ** (order - 1)
    shares = np.minimum(q * pool.volumes, 40 / len(q))
    return grid.refined(z, shares, moments, order, mixture.marginals(CENTRES))


class _MixtureFit:
    """Expectation–maximisation, with each point's weight multiplied by its present wᵖ⁻¹."""

    def __init__(self, grid: Grid, z: Floats, pool: Pool, order: float) -> None:
        counts = pool.weights > 1e-3 / len(pool.weights)
        self._z, self._order, self._limit = z.compress(counts, axis=1), order, float(pool.limit)
        volume = volumes(grid, self._z)[1]
        rows = [
            pool.weights[counts] * len(volume),
            pool.values[counts] * volume,
            UNIFORM * volume + 1e-30,
        ]
        # Single precision is twice as fast, and an error in the fit does not bias the integral.
        columns = np.vstack([np.minimum(rows, 1e25), self._z], dtype=np.float32)
        blocks = np.array_split(columns, -(-len(volume) // 4096), axis=1)
        self._blocks = [(*block[:3], products(block[3:])) for block in blocks]

    def _weighted(self, mixture: Mixture) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield each block's weights (n,), their parts by Gaussian (K, n), and its products."""
        for weights, target, flat, block in self._blocks:
            parts = mixture.terms(block)
            density = parts.sum(axis=0) + flat
            tilted = weights * np.minimum(target / density, self._limit) ** (self._order - 1)
            yield tilted, np.multiply(parts, tilted / density, out=parts), block

    def neglected(self, mixture: Mixture, count: int, rng: np.random.Generator) -> Floats:
        """Return some points (dim, count), mostly from where the weights are large."""
        weights = np.concatenate([each[0] for each in self._weighted(mixture)], dtype=float)
        return self._z[:, rng.choice(len(weights), count, p=weights / weights.sum())]

    def step(self, mixture: Mixture) -> Mixture:
        weights, sums = zip(*((w, p @ b.T) for w, p, b in self._weighted(mixture)), strict=True)
        effective = effective_size(np.concatenate(weights))
        # A full step would overshoot p times, and one of 2/p would swing for ever.
        return mixture.moved(
            np.sum(sums, axis=0, dtype=float), effective, min(1.5 / self._order, 1)
        )
