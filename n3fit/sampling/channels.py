"""An integrand as a sum of pieces, one for each of the user's channels and one for the plain cube.

Channel c maps u to x, with the density g_c(x). With weights α_c and g = Σ α_c g_c::

    ∫ f dx = Σ_c ∫ α_c f(x_c(u))/g(x_c(u)) du

This is the multi-channel method of Kleiss and Pittau (hep-ph/9405257). As in MadNIS
(arXiv:2212.06172), each piece then gets a trained density of its own.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.sampling.points import Net, divide, rounded
from n3fit.sampling.sampler import Sampler

Integrand: TypeAlias = Callable[[Floats], Floats]

#: The rounds that set the channels' weights, and the share of the training that they take.
WEIGHING_ROUNDS, WEIGHING = 4, 1 / 8


class Channel(NamedTuple):
    """A change of variables that flattens one peak of an integrand.

    Attributes:
        map: Takes uniform points u (n, dim) one to one to points x (n, dim) in the unit cube.
        density: Takes any points x (n, dim) in the cube to the density ``|∂u/∂x|`` (n,) that the
            map gives there. It is zero where the map does not reach.
    """

    map: Callable[[Floats], Floats]
    density: Callable[[Floats], Floats]


class Pieces:
    """The pieces of an integrand, and their samplers. Piece 0 is that of the plain cube.

    Attributes:
        shares: The α_c, which are also the shares of the points.
        calls: The number of points at which the integrand has been called.
        has_negative: Whether it was negative at any.
    """

    def __init__(self, f: Integrand, dim: int, channels: Sequence[Channel]) -> None:
        self.f, self.dim, self.channels, self.calls = f, dim, list(channels), 0
        self.shares = rounded(np.ones(1 + len(self.channels)))
        self.samplers: list[Sampler] = []
        self.has_negative = False

    def __call__(self, piece: int, cube: Floats) -> tuple[Floats, Floats]:
        """Return x (n, dim), and f/g (n,), at points (n, dim) of a piece's own cube."""
        x = self._map(piece, cube)
        self.calls += len(x)
        values = _evaluate(self.f, x, "The integrand")
        self.has_negative |= bool(values.min() < 0)
        return x, values / (self.shares @ self._densities(x)) if self.channels else values

    def train(self, calls: int, cost: float, rng: np.random.Generator, progress: bool) -> None:
        """Give each channel the share of the integral that its piece has, and then a sampler."""
        size = int(calls * WEIGHING / WEIGHING_ROUNDS / len(self.shares))
        if self.channels and size:
            net, pieces = Net(self.dim, size, rng), range(len(self.shares))
            for _ in range(WEIGHING_ROUNDS):
                cube = np.hstack(list(net.shifted())).T
                means = np.array([abs(self(piece, cube)[1]).mean() for piece in pieces])
                self.shares = rounded(self.shares * means) if means.any() else self.shares
                calls -= len(cube) * len(pieces)
        train = partial(Sampler.train, rng=rng, cost=cost, progress=progress)
        self.samplers = [
            train(partial(self._logs, piece), self.dim, int(calls * share))
            for piece, share in enumerate(self.shares)
        ]

    def weighted(self, uniform: Floats) -> tuple[Floats, Floats]:
        """Use up a chunk of ordered points (dim, n), and return x (n, dim) and weights (n,)."""
        points, weights = [], []
        for piece, rows in divide(uniform, self.shares):
            cube, inverse, _ = self.samplers[piece].density.draw(uniform[:, rows])
            x, values = self(piece, cube)
            points.append(x)
            weights.append(values * inverse)
        return np.concatenate(points), np.concatenate(weights)

    def check_channels(self, rng: np.random.Generator) -> None:
        """Refuse a density that is not that of its map: it would bias the integral silently."""
        if not self.channels:
            return
        cube, integrals = next(Net(self.dim, 2**13, rng).shifted()).T, np.zeros(len(self.shares))
        for piece, share in enumerate(self.shares):
            densities = self._densities(self._map(piece, cube))
            integrals += share * (densities / (self.shares @ densities)).mean(axis=1)
        cube, steps = rng.uniform(0.05, 0.95, (31, self.dim)), 1e-5 * np.eye(self.dim)
        for piece in range(1, len(self.shares)):
            rises = [self._map(piece, cube + h) - self._map(piece, cube - h) for h in steps]
            jacobians = abs(np.linalg.det(np.stack(rises, axis=1) / 2e-5))
            ratios = jacobians * self._densities(self._map(piece, cube))[piece]
            if np.median(abs(ratios - 1)) > 1e-3:
                raise InputError(
                    f"channels[{piece - 1}]: `density` must be |∂u/∂x| of `map`, but their ratio "
                    f"runs from {ratios.min():.4g} to {ratios.max():.4g}."
                )
        if (gaps := abs(integrals[1:] - 1)).max() > 0.05:
            raise InputError(
                f"channels[{gaps.argmax()}]: `density` does not integrate to 1 over the cube. Make "
                "it zero where `map` does not reach, and only there."
            )

    def _logs(self, piece: int, cube: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(abs(self(piece, cube)[1]))

    def _map(self, piece: int, cube: Floats) -> Floats:
        if not piece:
            return cube
        x = np.asarray(self.channels[piece - 1].map(cube.copy()), float)
        if x.shape != cube.shape or not ((x >= 0) & (x <= 1)).all():
            raise InputError(
                f"channels[{piece - 1}]: `map` must return points in the unit cube, in the shape "
                f"{cube.shape} of those that it gets."
            )
        # A map may round to a face, where the singularity that it follows is infinite.
        return x.clip(1e-100, np.nextafter(1, 0))

    def _densities(self, x: Floats) -> Floats:
        """Return every g_c, as (pieces, n)."""
        named = ((each.density, f"channels[{n}].density") for n, each in enumerate(self.channels))
        return np.array([np.ones(len(x)), *(_evaluate(g, x, name) for g, name in named)])


def _evaluate(f: Integrand, points: Floats, name: str) -> Floats:
    """Call a function of the user's, and check what it returns."""
    # It may well scale its argument in place, and mask the points that fail a cut.
    values = np.ma.filled(f(points.copy()), 0)
    if values.shape != (len(points),) or values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} returns {values.dtype} of shape {values.shape} for points of shape "
            f"{points.shape}. Return one real number for each point."
        )
    bad = ~np.isfinite(values)
    if bad.any():
        raise InputError(
            f"{name} is {values[bad][0]} at {points[bad][0].tolist()}. It must be finite "
            "everywhere: where a cut applies, return zero with `numpy.where`."
        )
    return values.astype(float)
