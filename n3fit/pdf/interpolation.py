"""Interpolation in x and Q², by the rules of LHAPDF 6.5 (arXiv:1412.7420).

Between two nodes it is a cubic, whose slope at each node is the mean of the slopes of the straight
lines to that node's two neighbours. The result is linear in the values, so it is a weighted sum
over four nodes in x by four in Q². The weights depend only on the nodes, so members share them.

The subgrids are joined into one list of scales. A scale that is repeated there is a threshold, and
no slope is taken across it. A gap between two subgrids is an interval like any other.
"""

import functools
from bisect import bisect_right
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from n3fit.arrays import Floats, Ints, Mask

#: For each `Interpolator`, whether it works in the logarithms, and whether it is cubic.
INTERPOLATORS = {
    "logcubic": (True, True), "log": (True, False), "cubic": (False, True), "linear": (False, False)
}  # fmt: skip


class Stencil(NamedTuple):
    """For each of n points, the four nodes around it."""

    #: (n, 4). Past the end of the nodes, the last one is repeated with no weight.
    indices: Ints
    #: (n, 4)
    weights: Floats
    #: (n,): whether the point lies in a subgrid of only two nodes.
    is_bare: Mask


class Axis:
    """The nodes in x or in Q²."""

    def __init__(self, nodes: tuple[float, ...], *, log: bool = True, cubic: bool = True) -> None:
        self.nodes, self._log, self._cubic = nodes, log, cubic
        self._places = np.log(nodes) if log else np.array(nodes)
        self._is_sorted = (np.diff(nodes) >= 0).all()

    def stencil(self, points: Floats, straight: Mask | bool = False) -> Stencil:
        """Take points within the nodes. Where `straight` holds, the interpolation is linear."""
        if self._is_sorted and len(points) > 100:
            above = np.searchsorted(self.nodes, points, "right")
        else:  # Subgrids may overlap, and only a plain bisection picks the same one as LHAPDF.
            above = np.array([bisect_right(self.nodes, point) for point in points.tolist()], int)
        last = len(self.nodes) - 1
        indices = np.clip(np.clip(above, 1, last)[:, None] + np.arange(-2, 2), 0, last)
        places = self._places[indices].T
        before, width, after = np.diff(places, axis=0)
        t = ((np.log(points) if self._log else points) - places[1]) / np.where(width, width, 1)
        weights = np.array([0 * t, 1 - t, t, 0 * t])
        if self._cubic:
            # The cubic departs from the straight line as far as its slopes at the two ends do.
            low = np.where(straight | (before == 0), 0, t * (1 - t) ** 2 / 2)
            high = np.where(straight | (after == 0), 0, t**2 * (t - 1) / 2)
            left = low * width / np.where(before, before, 1)
            right = high * width / np.where(after, after, 1)
            weights += [-left, left + low + high, -low - high - right, right]
        return Stencil(indices, weights.T, (before == 0) & (after == 0))


@functools.lru_cache(2**13)
def _one_stencil(axis: Axis, point: float, straight: bool) -> tuple[slice, Floats, bool]:
    """`xfxQ` takes one point at a time, but is often asked at the same few nodes."""
    indices, weights, is_bare = (part[0] for part in axis.stencil(np.array([point]), straight))
    first = int(indices[0])
    merged = np.bincount(indices - first, weights).astype(float)
    return slice(first, first + len(merged)), merged, bool(is_bare)


class Nodes:
    """A member's nodes with its `Interpolator`. `shared_nodes` gives equal ones as one object."""

    def __init__(self, x: tuple[float, ...], q: tuple[float, ...], interpolator: str) -> None:
        log, cubic = INTERPOLATORS[interpolator]
        self.x = Axis(x, log=log, cubic=cubic)
        self.q2 = Axis(tuple(node * node for node in q), log=log, cubic=cubic)

    def matrix(self, x: Floats, q2: Floats) -> csr_array:
        """Return the weights (points, nodes), for values that run through Q fastest."""
        in_q = self.q2.stencil(q2)
        # With only two scales, LHAPDF is linear in x as well.
        in_x, scales = self.x.stencil(x, straight=in_q.is_bare), len(self.q2.nodes)
        columns = in_x.indices[:, :, None] * scales + in_q.indices[:, None]
        weights = in_x.weights[:, :, None] * in_q.weights[:, None]
        entries = weights.ravel(), columns.ravel(), 16 * np.arange(len(x) + 1)
        return csr_array(entries, shape=(len(x), len(self.x.nodes) * scales))

    def value(self, table: Floats, x: float, q2: float) -> float:
        """Interpolate a `table` (x, Q) at one point."""
        columns, in_q, is_bare = _one_stencil(self.q2, q2, False)
        rows, in_x, _ = _one_stencil(self.x, x, is_bare)
        return float(in_x.dot(table[rows, columns].dot(in_q)))


shared_nodes = functools.lru_cache(16)(Nodes)


class Points:
    """Pairs of x and Q in GeV. They keep their weights, for the next member with the same nodes."""

    def __init__(self, x: Floats, q: Floats | float) -> None:
        self.x, self.q = np.broadcast_arrays(x, q)
        #: The least and the greatest of each.
        self.x_range, self.q_range = (
            (each.min(initial=np.inf), each.max(initial=-np.inf))
            for each in (self.x.astype(float), self.q.astype(float))
        )
        self._last: tuple[Nodes, csr_array] | None = None

    def interpolate(self, nodes: Nodes, table: Floats) -> Floats:
        """Return (points, columns) from a `table` (x, Q, columns). Outside it, take the edge."""
        if self._last is None or self._last[0] is not nodes:
            x = np.clip(self.x, nodes.x.nodes[0], nodes.x.nodes[-1])
            q2 = np.clip(self.q * self.q, nodes.q2.nodes[0], nodes.q2.nodes[-1])
            self._last = nodes, nodes.matrix(x, q2)
        return np.asarray(self._last[1] @ table.reshape(-1, table.shape[-1]))
