"""Integrals and events of a function on the unit cube.

Points x are drawn from a trained density q, and have the weights w = f(x)/q(x). The integral of f
is their mean. The points come from shifted copies of a Sobol net, and the scatter of the copies'
means gives the error.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.cluster import ClusterConfig, open_executor
from n3fit.errors import InputError
from n3fit.sampling.channels import Channel, Integrand, Pieces
from n3fit.sampling.density import EDGE, Density
from n3fit.sampling.points import CHUNK, Net
from n3fit.sampling.sampler import Sampler, check_dimension, progress_bar
from n3fit.sampling.training import effective_size, quantile

#: The least number of copies of the net. Fewer would be more precise, but their error less certain.
COPIES = 12
#: The points of the largest net, and the fewest training calls of a try for some `precision`.
LARGEST_NET, FIRST_TRY = 2**20, 2**13
#: The chunks of one task on a cluster.
TASK_SIZE = 128
#: The points that look at each face of the cube.
PROBES = 32
#: The size of the resamples whose maxima give w_max.
RESAMPLE = 20_000
#: A result that rests on fewer effective points is refused.
MIN_EFFECTIVE = 10

_NEGATIVE = (
    "The integrand is negative somewhere, so it is no density and has no events. Its integral is "
    "still right; for events, treat its positive and negative parts apart."
)


class Events(NamedTuple):
    """What `Integral.events` returns.

    Attributes:
        points: The events, (n, dim).
        weights: Their weights, (n,). The sum is an unbiased estimate of the integral.
        trials: The number of points that were tried to get them.
    """

    points: Floats
    weights: Floats
    trials: int


@dataclass(frozen=True)
class Integral:
    """What `integrate` returns.

    Attributes:
        value: The integral.
        error: Its standard error.
        efficiency: The unweighting efficiency ⟨w⟩/w_max, of the weights' absolute values.
        w_max: The largest weight, as `efficiency` defines it.
        calls: The number of points at which the integrand was called, training included.
    """

    value: float
    error: float
    efficiency: float
    w_max: float
    calls: int
    pieces: Pieces = field(repr=False)
    seed: int = field(repr=False)

    def events(
        self,
        count: int,
        *,
        unweighted: bool = True,
        seed: int = 0,
        cluster: ClusterConfig | None = None,
        progress: bool = True,
    ) -> Events:
        """Draw fresh points that follow the integrand.

        Args:
            count: The number of events.
            unweighted: If true, a point is kept with the probability w/w_max. The events then have
                equal weights, except that those above `w_max` keep their excess. If false, all
                points are kept but those that cuts remove.
            seed: The same seed gives the same events, and another gives others.
            cluster: Dask workers to draw the same events on. Their logs go to `n3fit-logs/`.
            progress: Whether to show a progress bar in a terminal or a notebook.

        Returns:
            The points (count, dim), their weights (count,) and the number of trials.

        Example:
            >>> result = integrate(lambda x: 2 * x[:, 0], 1, training=2**13, calls=2**13)
            >>> points, weights, trials = result.events(10_000)
            >>> points.shape, round(float(weights.sum()), 1)
            ((10000, 1), 1.0)
        """
        _require_numbers(count=count, seed=seed)
        count = int(count)
        if count < 1 or seed < 0:
            raise InputError("Ask for at least one event, with a seed that is not negative.")
        if self.pieces.has_negative:
            raise InputError(_NEGATIVE)
        w_max, acceptance = (self.w_max, self.efficiency) if unweighted else (0.0, 1.0)
        draw = partial(self._chunk, w_max, seed)
        chunks: list[tuple[Floats, Floats, Ints]] = []
        found = 0
        pool = open_executor(cluster, Path("n3fit-logs")) if cluster else nullcontext()
        with pool as executor, progress_bar("Events", count, progress) as show:
            while found <= count:
                if found:
                    acceptance = found / (len(chunks) * CHUNK)
                more = int((count - found) / acceptance / CHUNK) + 1 if executor else 1
                numbers = range(len(chunks), len(chunks) + more)
                if executor:
                    tasks = [numbers[n : n + TASK_SIZE] for n in range(0, more, TASK_SIZE)]
                    chunks += chain(*executor.map(lambda task, _: list(map(draw, task)), tasks))
                else:
                    chunks += map(draw, numbers)
                found += sum(len(points) for points, _, _ in chunks[-more:])
                show(found)
        points, weights, trials = map(np.concatenate, zip(*chunks, strict=True))
        # All the trials before the next event count: ending on a success would bias the sum.
        return Events(points[:count], weights[:count] / trials[count], int(trials[count]))

    def _chunk(self, w_max: float, seed: int, number: int) -> tuple[Floats, Floats, Ints]:
        """Return the kept points of one chunk, their weights, and which trial each one was.

        Every chunk is seeded by its number, so it does not matter which process draws it.
        """
        rng = np.random.default_rng([self.seed, 2, seed, number])
        uniform = rng.random((self.pieces.dim, CHUNK))
        uniform[0].sort()
        points, weights = self.pieces.weighted(uniform)
        if (weights < 0).any():
            raise InputError(_NEGATIVE)
        order = rng.permutation(CHUNK)
        trials = np.flatnonzero(weights[order] > w_max * rng.random(CHUNK))
        kept = order[trials]
        return points[kept], np.maximum(weights[kept], w_max), number * CHUNK + trials


def integrate(
    f: Integrand,
    dim: int,
    *,
    seed: int = 1,
    training: int = 2**17,
    calls: int = 2**19,
    precision: float = 0.0,
    cost: float = 0.0,
    channels: Sequence[Channel] = (),
    progress: bool = True,
) -> Integral:
    """Integrate a function over the unit cube, by adaptive importance sampling.

    Args:
        f: Maps points (n, dim) to real values (n,). A cut is a region where it returns zero.
        dim: The dimension of the cube, at most 64.
        seed: The same seed gives the same result, on the same machine.
        training: The most points at which `f` is called to learn its shape.
        calls: The most fresh points from which alone the result comes. Up to 8% stay unused.
        precision: A relative error that is enough. The integral is then first tried with a
            fraction of `training` and `calls`, which grows fourfold until that error is reached.
        cost: Roughly the seconds that `f` takes for one point. Above a microsecond, it buys a
            larger mixture and a longer fit.
        channels: Changes of variables that flatten the peaks of `f`.
        progress: Whether to show a progress bar in a terminal or a notebook.

    Returns:
        The value and its error, in an object that can also draw events.

    Raises:
        InputError: If `f` is zero everywhere, is not finite, or cannot be integrated reliably.

    Example:
        >>> result = integrate(lambda x: 3 * x[:, 0] ** 2, 1, training=2**13, calls=2**13)
        >>> abs(result.value - 1) < 4 * result.error < 0.1
        True
    """
    _require_numbers(
        dim=dim, seed=seed, training=training, calls=calls, precision=precision, cost=cost
    )
    dim, seed, training, calls = int(dim), int(seed), int(training), int(calls)
    check_dimension(dim)
    if calls < 2 or not all(value >= 0 for value in (training, seed, precision, cost)):
        raise InputError(
            "`calls` must be at least 2, and `training`, `seed`, `precision` and `cost` not "
            "negative."
        )
    if not (isinstance(channels, Sequence) and all(isinstance(c, Channel) for c in channels)):
        raise InputError("`channels` must be a list of `n3fit.sampling.Channel(map, density)`.")
    pieces, rng = Pieces(f, dim, channels), np.random.default_rng([seed, 1])
    pieces.check_channels(rng)
    largest = min(training, calls) / FIRST_TRY if precision else 1
    for divisor in (4**n for n in range(12, -1, -1) if 4**n <= max(largest, 1)):
        pieces.train(training // divisor, cost, rng, progress)
        left = calls // divisor
        if pieces.has_negative and left >= FIRST_TRY:
            left -= _try_untrained(pieces, left // 16, rng)
        weights = _weights(pieces, left, rng, progress)
        value, error = _mean_and_error(weights)
        if error < precision * abs(value):
            break
    sizes = abs(weights).ravel()
    if not sizes.any():
        raise InputError(
            f"The integrand is zero at all {sizes.size:,} points tried. Loosen its cuts, or map "
            "the region where it lives onto the unit cube."
        )
    missed = sum(_missed_at_faces(pieces, piece, rng) for piece in range(len(pieces.shares)))
    if missed > 1e-3 * sizes.mean():
        raise InputError(
            f"The integrand grows too steeply towards a face of the cube: much of it lies within "
            f"{EDGE:.0e}, where no point goes. Map that out, as by x = u⁴ or a logarithm."
        )
    if (effective := effective_size(sizes)) < MIN_EFFECTIVE:
        raise InputError(
            f"The {sizes.size:,} weighted points are worth only {effective:.1f}, so neither the "
            "integral nor its error can be trusted. Raise `training` and `calls`, or map out the "
            "peaks."
        )
    acceptance, w_max = efficiency(sizes)
    return Integral(
        value=value,
        error=float(np.hypot(error, missed)),
        efficiency=acceptance,
        w_max=w_max,
        calls=pieces.calls,
        pieces=pieces,
        seed=seed,
    )


def efficiency(weights: Floats) -> tuple[float, float]:
    """Compute the unweighting efficiency of a sample.

    The largest weight grows with the sample's size, so w_max is the median of the maxima of
    bootstrap resamples of 20,000 weights (compare Gao et al., arXiv:2001.10028). The maximum of
    n draws is below the quantile p with the probability pⁿ, so no drawing is needed.

    Args:
        weights: Weights that are not negative, (n,).

    Returns:
        ⟨w⟩/w_max, and w_max.

    Example:
        >>> efficiency(np.array([1.0, 1.0, 4.0]))
        (0.5, 4.0)
    """
    median = quantile(weights, 0.5 ** (1 / RESAMPLE))
    w_max = float(max(median or weights.max(), weights.mean()))
    return float(weights.mean()) / w_max, w_max


def _weights(pieces: Pieces, calls: int, rng: np.random.Generator, progress: bool) -> Floats:
    """Return the weights of fresh points, with a row for each copy of the net."""
    net = Net(pieces.dim, min(calls // COPIES, LARGEST_NET), rng)
    weights = np.empty((calls // net.size, net.size))
    with progress_bar("Integrating", weights.size, progress) as show:
        chunks = chain.from_iterable(net.shifted() for _ in weights)
        for number, row in enumerate(weights.reshape(-1, min(net.size, CHUNK)), 1):
            row[:] = pieces.weighted(next(chunks))[1]
            show(number * len(row))
    return weights


def _try_untrained(pieces: Pieces, calls: int, rng: np.random.Generator) -> int:
    """Drop the training if a trial of so many `calls` is better without, and return its calls.

    Where f changes sign, a density that follows |f| makes the weights jump, and Sobol points lose
    their advantage.
    """
    trained, before = pieces.samplers, pieces.calls
    value, error = _mean_and_error(_weights(pieces, calls, rng, False))
    pieces.samplers = [Sampler(pieces.dim, Density.flat(pieces.dim))] * len(trained)
    plain, plain_error = _mean_and_error(weights := _weights(pieces, calls, rng, False))
    # Uniform points can miss a peak, and then seem precise.
    sees_all = abs(plain - value) < 4 * error and effective_size(abs(weights).ravel()) > calls / 20
    if not (sees_all and plain_error < error):
        pieces.samplers = trained
    return pieces.calls - before


def _mean_and_error(weights: Floats) -> tuple[float, float]:
    """The pulls of R copies follow Student's t, whose variance (R − 1)/(R − 3) joins the error."""
    means = weights.mean(axis=1)
    scale = abs(means).max() or 1
    spread = scale * np.std(means / scale)
    return float(means.mean()), float(spread / np.sqrt(max(len(means) - 3, 1)))


def _missed_at_faces(pieces: Pieces, piece: int, rng: np.random.Generator) -> float:
    """Estimate what is missed within ε = `EDGE` of the faces, by taking `f` as a power there.

    If f ∝ 1/xᵖ, then setting x = ε for all x < ε loses ε f(ε) p/(1 − p).
    """
    missed = 0.0
    for axis in range(pieces.dim):
        points = np.tile(rng.random((PROBES, pieces.dim)), (4, 1))
        points[:, axis] = np.repeat([EDGE, 1 - EDGE, 16 * EDGE, 1 - 16 * EDGE], PROBES)
        sizes = abs(pieces(piece, points)[1]).reshape(2, 2, PROBES).mean(axis=2)  # (distance, face)
        for near, far in sizes.T[sizes[0] > sizes[1]]:
            power = np.log(near / max(far, near / 15.9)) / np.log(16)
            missed += EDGE * near * power / (1 - power)
    return float(pieces.shares[piece] * missed)


def _require_numbers(**values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise InputError(f"`{name}` must be a finite number, not {value!r}.")
