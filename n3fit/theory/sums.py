"""Adding up the FK tables of a dataset's files and operands."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.theory.fktable import FKTable, grid_indices, merge_grids


class TableTerm(NamedTuple):
    """One file's table, the kept point that each bin predicts (or −1), and each bin's factor."""

    table: FKTable
    rows: Ints
    factors: Floats


def signed_sum(
    operands: Sequence[Sequence[TableTerm]], signs: tuple[int, ...]
) -> tuple[FKTable, ...]:
    """Return the signed sum of the operands as one table, or two if DIS and hadronic are mixed."""
    terms = [
        (table, rows, sign * factors)
        for sign, operand in zip(signs, operands, strict=False)
        for table, rows, factors in operand
        if sign
    ]
    bins = 1 + max((int(rows.max()) for _, rows, _ in terms), default=0)
    kinds = ([term for term in terms if term[0].hadronic == kind] for kind in (False, True))
    return tuple(add_tables(same_kind, bins) for same_kind in kinds if same_kind)


def add_tables(terms: Sequence[tuple[FKTable, Ints, Floats]], bins: int) -> FKTable:
    """Sum tables, all DIS or all hadronic, into one with `bins` bins on the union of their grids.

    Each term is (table, rows, factors): bin n, times factors[n], is added to bin rows[n] of the
    result, or left out if that is negative. Both hadrons are protons, so channel (b, a) is added
    to (a, b) transposed, which nearly halves the table. Channels that are zero are dropped.
    """
    tables = [table for table, _, _ in terms]
    x, hadrons = merge_grids(table.x for table in tables), tables[0].channels.shape[1]
    shape = (bins,) + (len(x),) * hadrons
    sums: dict[tuple[int, ...], Floats] = {}  # by channel
    for table, rows, factors in terms:
        used = rows >= 0
        target = np.ix_(rows[used], *[grid_indices(x, table.x)] * hadrons)
        scale = factors[used].reshape(-1, *[1] * hadrons)
        for index, channel in enumerate(table.channels.tolist()):
            values = scale * table.values[used, index]
            if channel[0] > channel[-1]:
                values = values.swapaxes(1, 2)
            sums.setdefault(tuple(sorted(channel)), np.zeros(shape))[target] += values
    # A table that is zero throughout keeps one channel, so that no array is empty.
    channels = sorted(channel for channel, values in sums.items() if values.any()) or [min(sums)]
    return FKTable(x, np.array(channels), np.stack([sums[channel] for channel in channels], axis=1))
