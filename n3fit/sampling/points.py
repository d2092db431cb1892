"""Evenly spread points in the unit cube, and their division among the parts of a density.

Inside this package, points are columns, (dim, n), in the order of their first coordinate. That
coordinate picks the part, so each part gets one slice of the array.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.stats import qmc

from n3fit.arrays import Floats

BITS = 52
#: The points that are worked on at a time. They fit in the processor's cache.
CHUNK = 2**13


class Net:
    """Scrambled Sobol points, as many as the largest power of two that is at most `size`."""

    def __init__(self, dim: int, size: int, rng: np.random.Generator) -> None:
        self._rng, self.size = rng, power_of_two(size)
        points = qmc.Sobol(dim, bits=BITS, seed=rng).random(self.size)
        self._digits = (points[np.argsort(points[:, 0])].T * 2**BITS).astype(np.int64, order="C")

    def shifted(self) -> Iterator[Floats]:
        """Yield the points in chunks, with the binary digits of each axis flipped at random.

        Every point is then uniform, so each such digital shift gives an independent and unbiased
        estimate of an integral.
        """
        shift = self._rng.integers(2**BITS, size=(len(self._digits), 1))
        # The first axis has its leading digits in every combination, so it can keep its order.
        shift[0] //= self.size
        for start in range(0, self.size, CHUNK):
            yield (self._digits[:, start : start + CHUNK] ^ shift) * 2.0**-BITS


def power_of_two(most: float) -> int:
    return 1 << max(int(most), 1).bit_length() - 1


def rounded(shares: Floats) -> Floats:
    """Round shares to binary fractions above zero, which cut a Sobol net into smaller nets."""
    units = max(256, power_of_two(32 * len(shares)))
    ends = np.round(np.cumsum(shares) / shares.sum() * (units - len(shares)))
    return np.asarray((1 + np.diff(ends, prepend=0)) / units)


def divide(uniform: Floats, shares: Floats) -> Iterator[tuple[int, slice]]:
    """Yield each part that gets points, with their slice, stretched in place to fill the cube."""
    edges = np.cumsum(shares) - shares
    ends = [*np.searchsorted(uniform[0], edges).tolist(), uniform.shape[1]]
    for part, (start, end) in enumerate(pairwise(ends)):
        if end > start:
            uniform[0, start:end] = (uniform[0, start:end] - edges[part]) / shares[part]
            yield part, slice(start, end)
