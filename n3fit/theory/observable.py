"""What a dataset measures: a sum of FK tables, or a ratio of two such sums."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats
from n3fit.theory.fktable import FKTable, merge_grids


@dataclass(frozen=True)
class Observable:
    """The prediction for a dataset's n kept points. Each side is the sum of its tables."""

    name: str
    numerator: tuple[FKTable, ...]
    #: Empty if there is no ratio. It has n bins, or one that divides every point.
    denominator: tuple[FKTable, ...] = ()
    #: The x-grid of each operand before they were summed, which feature scaling counts.
    operand_grids: tuple[Floats, ...] = ()

    def sides(self, x: Floats, xf: Floats) -> tuple[Floats, Floats | None]:
        """Return the numerator (M, n) and the denominator (M, n or 1) of M PDFs.

        `x` comes from `common_grid`, and `xf` (M, len(x), 14) is in the evolution basis at Q0.
        """
        numerator = _total(self.numerator, x, xf)
        return numerator, _total(self.denominator, x, xf) if self.denominator else None

    def predict(self, x: Floats, xf: Floats) -> Floats:
        """Return the predictions (M, n); the arguments are those of `sides`."""
        numerator, denominator = self.sides(x, xf)
        return numerator if denominator is None else numerator / denominator


def common_grid(observables: Iterable[Observable]) -> Floats:
    """Return the ascending x-grid that holds the nodes of all the observables' tables."""
    return merge_grids(t.x for one in observables for t in one.numerator + one.denominator)


def _total(tables: tuple[FKTable, ...], x: Floats, xf: Floats) -> Floats:
    total: Floats = np.sum([table.convolve(x, xf) for table in tables], axis=0)
    return total
