"""A map of each axis by itself, which adapts as that of VEGAS does (Lepage, arXiv:2009.05112).

It takes z to y, and the point in the cube is x = Φ(y), with Φ the normal distribution function.
Knots at equal steps in z resolve tails and singular faces, which bins of equal probability do not.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from n3fit.arrays import Floats, Ints

REACH, BINS = 8.0, 1024
STEP = 2 * REACH / BINS
KNOTS = np.linspace(-REACH, REACH, BINS + 1)
CENTRES = (KNOTS[1:] + KNOTS[:-1]) / 2
#: The width in z over which weights are averaged, and the points that it takes to move the grid.
SMOOTHING, INERTIA = 0.1, 4.0


@dataclass(frozen=True)
class Grid:
    """Piecewise linear functions y(z), by their `values` (dim, BINS + 1) at the knots."""

    values: Floats

    @cached_property
    def _lines(self) -> tuple[Floats, Floats]:
        slopes = np.maximum(np.diff(self.values) / STEP, 1e-12)
        return self.values[:, :-1] - slopes * KNOTS[:-1], slopes

    def __call__(self, z: Floats) -> tuple[Floats, Floats]:
        """Return y (dim, n), and |∂y/∂z| (n,). The outer bins go on for ever."""
        y, jacobian = np.empty_like(z), np.ones(z.shape[1])
        for row, result, offsets, slopes in zip(z, y, *self._lines, strict=True):
            bins = _bins(row)
            slope = slopes.take(bins, mode="clip")
            np.add(offsets.take(bins, mode="clip"), slope * row, out=result)
            jacobian *= slope
        return y, jacobian

    def inverse(self, y: Floats) -> Floats:
        """Return z (dim, n). Both ends of the grid stay at ±REACH, and y must lie between them."""
        return np.array([np.interp(*pair, KNOTS) for pair in zip(y, self.values, strict=True)])

    def refined(
        self, z: Floats, shares: Floats, moments: Floats, order: float, marginals: Floats
    ) -> tuple["Grid", Floats]:
        """Return a grid that gives each slice ⟨wᵖ⟩^(1/p) times as many points, and the new z.

        That minimises ⟨wᵖ⟩, where p is the `order`.

        Args:
            z: The points, (dim, n).
            shares: What each counts in an average over the present density, (n,).
            moments: wᵖ at each, (n,).
            order: p.
            marginals: The density of z at the bins' centres, (dim, BINS).
        """
        kernel = np.exp(-0.5 * (np.arange(-40, 41) * STEP / SMOOTHING) ** 2)
        moments = shares * moments * (shares.sum() / (shares @ moments))
        # A few points must not draw the grid away from all that they have missed.
        moments += shares * min(INERTIA * (moments @ moments) / moments.sum() ** 2, 1)
        inertia = INERTIA * (shares @ shares) / shares.sum()
        values, moves = [], []
        for row, old, marginal in zip(z, self.values, marginals, strict=True):
            bins = _bins(row).clip(0, BINS - 1)
            above, below = (
                np.convolve(np.bincount(bins, each, BINS), kernel, "same") + inertia
                for each in (moments, shares)
            )
            # The floor keeps the far tails in place.
            marginal = marginal + 1e-6
            have, want = (
                np.append(0, np.cumsum(each)) / each.sum()
                for each in (marginal, marginal * (above / below) ** (1 / order))
            )
            values.append(np.interp(np.interp(have, want, KNOTS), KNOTS, old))
            moves.append(np.interp(want, have, KNOTS))
        return Grid(np.array(values)), Grid(np.array(moves))(z)[0]


def _bins(z: Floats) -> Ints:
    """Return the bin of each z. Those beyond the grid are still to be clipped."""
    return (z * (1 / STEP) + BINS // 2).astype(np.intp)
