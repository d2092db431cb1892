"""FK tables: linear (DIS) or bilinear (hadronic) maps from the PDF at Q0 to predictions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Ints

#: Nodes closer than this, relatively, are one node: files round the same grid differently.
SAME_NODE = 1e-10


@dataclass(frozen=True)
class FKTable:
    """O_n = Σ values[n, c, i, j] xf_a(x_i) xf_b(x_j) with (a, b) = channels[c]; DIS has no j, b."""

    #: (nx,), ascending.
    x: Floats
    #: (nc, 1) for DIS or (nc, 2), indexing `n3fit.flavours.EVOLUTION`.
    channels: Ints
    #: (bins, nc, nx) for DIS or (bins, nc, nx, nx).
    values: Floats
    #: Bins that are zero only because their scale or x was out of the theory's reach.
    uncomputed: tuple[int, ...] = ()

    @property
    def hadronic(self) -> bool:
        return self.values.ndim == 4

    @property
    def bins(self) -> int:
        return len(self.values)

    def convolve(self, x: Floats, xf: Floats) -> Floats:
        """Return (M, bins) predictions from xf (M, len(x), 14); `x` must hold our nodes."""
        on_grid = np.asarray(xf[:, grid_indices(x, self.x)], dtype=np.float64).swapaxes(1, 2)
        luminosity = on_grid.take(self.channels[:, 0], axis=1)
        if self.hadronic:
            second = on_grid.take(self.channels[:, 1], axis=1)
            if self.bins < len(self.x):
                # With few bins, taking one hadron at a time is cheaper than forming all pairs.
                halves = self.values @ np.ascontiguousarray(second.transpose(1, 2, 0))
                first = np.ascontiguousarray(luminosity.transpose(1, 2, 0))
                return np.asarray(np.einsum("ncim,cim->mn", halves, first))
            luminosity = np.einsum("mci,mcj->mcij", luminosity, second)
        # In the other order, OpenBLAS on AVX-512 rounds a PDF by its place in a batch of 16.
        return (self.values.reshape(self.bins, -1) @ luminosity.reshape(len(xf), -1).T).T


def merge_grids(grids: Iterable[Floats]) -> Floats:
    """Return the ascending union of x-grids."""
    nodes = np.unique(np.concatenate(list(grids)))
    return np.compress(np.diff(nodes, prepend=0) > SAME_NODE * nodes, nodes)


def grid_indices(x: Floats, nodes: Floats) -> Ints:
    """Return where each of `nodes` is in the ascending grid `x`."""
    indices = np.searchsorted((x[1:] + x[:-1]) / 2, nodes)
    if (np.abs(x[indices] - nodes) > 10 * SAME_NODE * nodes).any():
        raise ValueError("The x-grid lacks nodes of an FK table; make it with common_grid.")
    return indices


def add_tables(parts: Sequence[tuple[FKTable, Ints, Floats]], bins: int) -> FKTable:
    """Sum tables of one kind into one with `bins` bins, on the union of their grids.

    Each part is (table, rows, factors): bin n, times factors[n], is added to bin rows[n] of the
    result, or left out if that is negative. Both hadrons are protons, so channel (b, a) is added
    to (a, b) transposed, which nearly halves the table. Channels that are zero are dropped.
    """
    x = merge_grids(table.x for table, _, _ in parts)
    shape = (bins,) + (len(x),) * parts[0][0].channels.shape[1]
    blocks: dict[tuple[int, ...], Floats] = {}
    for table, rows, factors in parts:
        used = rows >= 0
        nodes = [grid_indices(x, table.x)] * (len(shape) - 1)
        target = np.ix_(rows[used], *nodes)
        scale = factors[used].reshape(-1, *[1] * len(nodes))
        for index, channel in enumerate(table.channels.tolist()):
            block = scale * table.values[used, index]
            if channel[0] > channel[-1]:
                block = block.swapaxes(1, 2)
            blocks.setdefault(tuple(sorted(channel)), np.zeros(shape))[target] += block
    # A table that is zero throughout keeps one channel, so that no array is empty.
    channels = sorted(key for key, block in blocks.items() if block.any()) or [min(blocks)]
    return FKTable(x, np.array(channels), np.stack([blocks[key] for key in channels], axis=1))
