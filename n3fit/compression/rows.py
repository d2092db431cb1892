"""FK tables as polynomials in one vector f: the distinct flavours on the common x-grid.

A *row* is one bin of a numerator or denominator. It equals J·f + fᵀKf, where K is zero for DIS.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.theory import FKTable, Observable, grid_indices


@dataclass(frozen=True)
class Row:
    tables: tuple[FKTable, ...]
    bin: int

    @property
    def hadronic(self) -> bool:
        return any(table.hadronic for table in self.tables)


def list_rows(observables: Iterable[Observable]) -> list[Row]:
    """Return the rows in the order of `Problem.rows`."""
    sides = (side for each in observables for side in (each.numerator, each.denominator) if side)
    return [Row(side, n) for side in sides for n in range(side[0].bins)]


@dataclass(frozen=True)
class VectorLayout:
    """Where each flavour and node is in f, which is (distinct flavours, x) flattened."""

    x: Floats
    #: (14,): each evolution flavour's position among the distinct ones, or −1 if it is zero.
    positions: Ints

    @property
    def flavours(self) -> int:
        return int(self.positions.max()) + 1

    def unfold(self, f: Floats) -> Floats:
        """Turn f (flavours, x) into xf (x, 14)."""
        return np.where(self.positions >= 0, f.T[:, self.positions], 0)

    def linear(self, row: Row) -> Floats:
        """Return the row's J."""
        result = np.zeros((self.flavours, len(self.x)))
        for table in row.tables:
            if not table.hadronic:
                flavours = self.positions[table.channels[:, 0]]
                target = np.ix_(flavours[flavours >= 0], grid_indices(self.x, table.x))
                np.add.at(result, target, table.values[row.bin, flavours >= 0])
        return result.ravel()

    def quadratic(self, rows: Sequence[Row]) -> tuple[Ints, Floats]:
        """Return the entries of f that the rows' K touch, and the symmetric K (rows, n, n)."""
        parts = [
            (index, table, row.bin, grid_indices(self.x, table.x))
            for index, row in enumerate(rows)
            for table in row.tables
            if table.hadronic
        ]
        nodes = np.unique(np.concatenate([part[-1] for part in parts]))
        blocks = np.zeros((len(rows), self.flavours, len(nodes), self.flavours, len(nodes)))
        for index, table, n, table_nodes in parts:
            target = np.ix_(*[np.searchsorted(nodes, table_nodes)] * 2)
            for (a, b), values in zip(self.positions[table.channels], table.values[n], strict=True):
                if a >= 0 and b >= 0:
                    blocks[index, a, :, b][target] += values / 2
        entries = (np.arange(self.flavours)[:, None] * len(self.x) + nodes).ravel()
        halves = blocks.reshape(len(rows), len(entries), len(entries))
        return entries, halves + halves.swapaxes(1, 2)

    def typical_x(self, row: Row, xf: Floats) -> float:
        """Return the mean position, by `stretch`, of the partons that make a hadronic row."""
        table = next(table for table in row.tables if table.hadronic)
        first, second = xf[grid_indices(self.x, table.x)].T[table.channels.T]
        share = np.abs(np.einsum("cij,ci,cj->ij", table.values[row.bin], first, second))
        share = share.sum(axis=0) + share.sum(axis=1) + np.finfo(float).tiny
        return float(np.average(stretch(table.x), weights=share))


def stretch(x: Floats) -> Floats:
    """Return ln x + 5x, in which PDFs vary at about the same pace for all x."""
    return np.log(x) + 5 * x
