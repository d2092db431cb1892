"""Integrals and events of a function on the unit cube."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.cluster.door import open_cluster
from n3fit.cluster.task import Context
from n3fit.cluster.where import Where
from n3fit.errors import InputError
from n3fit.sampling.sampler import BATCH, Sampler, all_zero, counted

Integrand: TypeAlias = Callable[[Floats], Floats]

#: The points that the integrand gets at a time after training; each such chunk has its own seed.
CHUNK = 16 * BATCH
#: The size of the resamples whose maxima give w_max.
RESAMPLE = 20_000
#: A result that rests on fewer effective points is refused.
FEWEST = 10
#: The chunks of one task on a cluster.
TASK = 16


class Events(NamedTuple):
    #: (n, dim)
    points: Floats
    #: (n,). Their sum estimates the integral.
    weights: Floats
    #: The integrand's calls that they took.
    trials: int


@dataclass(frozen=True)
class Integral:
    value: float
    error: float
    #: ⟨w⟩/w_max, of the weights' moduli.
    efficiency: float
    w_max: float
    #: Of the integrand, training included.
    calls: int
    integrand: Integrand = field(repr=False)
    sampler: Sampler = field(repr=False)
    seed: int = field(repr=False)
    has_negative: bool = field(repr=False)

    def events(
        self,
        count: int,
        *,
        unweighted: bool = True,
        seed: int = 0,
        where: Where | None = None,
        progress: bool = True,
    ) -> Events:
        """Draw fresh events. Another `seed` gives others; a cluster, `where`, gives the same.

        Unweighted ones have equal weights, except that those above `w_max` keep their excess.
        Weighted ones leave out the points that cuts remove.
        """
        if count < 1 or seed < 0:
            raise InputError("Ask for at least one event, with a seed that is not negative.")
        if self.has_negative:
            raise _negative()
        source = _Source(
            self.integrand, self.sampler, self.w_max * unweighted, (self.seed, 2, seed)
        )
        chunks: list[_Chunk] = []
        rate = self.efficiency if unweighted else 1.0
        with ExitStack() as stack:
            cluster = where and stack.enter_context(open_cluster(where, Path("n3fit-logs")))
            while (found := sum(len(chunk.weights) for chunk in chunks)) < count:
                rate = found / (len(chunks) * CHUNK) or rate if chunks else rate
                todo = range(len(chunks), len(chunks) + int((count - found) / rate / CHUNK) + 1)
                if cluster:
                    tasks = [todo[start : start + TASK] for start in range(0, len(todo), TASK)]
                    chunks += [
                        chunk for some in cluster.map(source.chunks, tasks) for chunk in some
                    ]
                else:
                    chunks += [
                        source.chunk(todo[n]) for n in counted(len(todo), "Events", progress)
                    ]
        points, weights, places = (
            np.concatenate(each)[:count] for each in zip(*chunks, strict=True)
        )
        return Events(points, weights / (places[-1] + 1), int(places[-1]) + 1)


def integrate(
    f: Integrand,
    dim: int,
    *,
    seed: int = 1,
    training: int = 2**19,
    calls: int = 2**19,
    progress: bool = True,
) -> Integral:
    """Integrate `f`, which maps points (n, dim) in the unit cube to values (n,).

    It is called at up to `training` points to learn its shape, and then at `calls` fresh ones,
    from which alone the result comes. A cut is a region where it returns zero.
    """
    dim, seed, training, calls = int(dim), int(seed), int(training), int(calls)
    if calls < 2 or training < 0 or seed < 0:
        raise InputError("`calls` must be at least 2, and `training` and `seed` not negative.")

    def log_target(points: Floats) -> Floats:
        values = abs(_values(f, points))
        return np.log(values, out=np.full(len(values), -np.inf), where=values > 0)

    rng, parts = np.random.default_rng([seed, 1]), []
    sampler = Sampler.train(log_target, dim, training, rng, progress=progress)
    for n in counted(-(-calls // CHUNK), "Integrating", progress):
        parts.append(_weighted(f, sampler, rng, min(CHUNK, calls - n * CHUNK))[1])
    if not (weights := np.concatenate(parts)).any():
        raise all_zero(calls)
    # Squares of very small or large weights would leave the range of floats.
    scale = abs(weights).max()
    if (effective := (abs(weights) / scale).sum() ** 2 / ((weights / scale) ** 2).sum()) < FEWEST:
        raise InputError(
            f"The {calls:,} weighted points are worth only {effective:.1f}, so neither the "
            "integral nor its error can be trusted. Raise `training` and `calls`, or map out the "
            "peaks."
        )
    share, w_max = efficiency(abs(weights))
    return Integral(
        value=float(weights.mean()),
        error=float(scale * np.std(weights / scale, ddof=1) / np.sqrt(calls)),
        efficiency=share,
        w_max=w_max,
        calls=training // BATCH * BATCH + calls,
        integrand=f,
        sampler=sampler,
        seed=seed,
        has_negative=bool((weights < 0).any()),
    )


def efficiency(weights: Floats) -> tuple[float, float]:
    """Return ⟨w⟩/w_max and w_max, the median of the maxima of bootstrap resamples.

    The maximum of n draws is below the quantile p with chance pⁿ, so no drawing is needed.
    """
    median = np.quantile(weights, 0.5 ** (1 / RESAMPLE), method="inverted_cdf")
    w_max = float(max(median, weights.mean()))
    return float(weights.mean()) / w_max, w_max


class _Chunk(NamedTuple):
    points: Floats
    weights: Floats
    #: Which trial each event was.
    places: Ints


@dataclass(frozen=True)
class _Source:
    integrand: Integrand
    sampler: Sampler
    w_max: float
    seed: tuple[int, ...]

    def chunk(self, number: int) -> _Chunk:
        rng = np.random.default_rng([*self.seed, number])
        points, weights = _weighted(self.integrand, self.sampler, rng, CHUNK)
        if (weights < 0).any():
            raise _negative()
        kept = np.flatnonzero(weights > self.w_max * rng.random(CHUNK))
        return _Chunk(points[kept], np.maximum(weights[kept], self.w_max), number * CHUNK + kept)

    def chunks(self, numbers: range, context: Context) -> list[_Chunk]:
        return [self.chunk(number) for number in numbers]


def _weighted(
    f: Integrand, sampler: Sampler, rng: np.random.Generator, count: int
) -> tuple[Floats, Floats]:
    points, log_density = sampler.map(rng.random((count, sampler.dim)))
    return points, _values(f, points) * np.exp(-log_density)


def _values(f: Integrand, points: Floats) -> Floats:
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


def _negative() -> InputError:
    return InputError(
        "The integrand is negative somewhere, so it is no density and has no events. Its integral "
        "is still right; for events, treat its positive and negative parts apart."
    )
