"""FK tables, which turn the PDF at the fitting scale Q0 into predictions.

A cross section is a convolution of partonic cross sections with PDFs that have been evolved from
Q0. Once the PDF is interpolated on a grid in x, all of that can be computed in advance, as a
*fast-kernel* (FK) table (APFELgrid, arXiv:1605.02070). With F = xf at Q0 in the evolution basis,
what remains for bin n is a sum over the nodes i, j and over the channels c of flavours a, b::

    O_n = Σ FK[n, c, i] F_a(x_i)                  for deep-inelastic scattering (DIS),
    O_n = Σ FK[n, c, i, j] F_a(x_i) F_b(x_j)      for a collision of two hadrons.

`FKTable` is one such table. `Observable` is what a dataset measures: a table, or a ratio of tables.
Both work in NumPy and double precision, and are the reference for the compressed tables of a fit.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Ints

#: Nodes closer than this, relatively, are one node: files round the same grid differently.
SAME_NODE = 1e-10


@dataclass(frozen=True)
class FKTable:
    """A linear (DIS) or bilinear (hadronic) map from xf at Q0 to the predictions in some bins.

    Example:
        A table with one bin, which predicts twice xg at x = 0.1:

        >>> from n3fit.flavours import EVOLUTION
        >>> x, gluon = np.array([0.1]), EVOLUTION.index("g")
        >>> table = FKTable(x, channels=np.array([[gluon]]), values=np.array([[[2.0]]]))
        >>> table.convolve(x, xf=np.full((1, 1, 14), 1.5))
        array([[3.]])
    """

    #: The nodes (nx,), ascending.
    x: Floats
    #: The flavours of each channel, as indices of `n3fit.flavours.EVOLUTION`: (channels, 1) for
    #: DIS, or (channels, 2).
    channels: Ints
    #: FK in the formulae: (bins, channels, nx) for DIS, or (bins, channels, nx, nx).
    values: Floats
    #: Bins that are zero only because their scale or x was out of the theory's reach.
    uncomputed: tuple[int, ...] = ()
    #: The record of made_for.py, if the table is as n3fit built it.
    made_for: str = ""
    #: For each hadron, whether the file takes its polarised PDFs. If empty, it takes none.
    polarised: tuple[bool, ...] = ()

    @property
    def hadronic(self) -> bool:
        """Whether the table takes two PDFs."""
        return self.values.ndim == 4

    @property
    def bins(self) -> int:
        """The number of bins."""
        return len(self.values)

    def convolve(self, x: Floats, xf: Floats) -> Floats:
        """Compute the predictions of M PDFs.

        Args:
            x: Ascending nodes, which must include the table's.
            xf: The PDFs (M, len(x), 14) at Q0, in the evolution basis.

        Returns:
            The predictions (M, bins).
        """
        on_grid = np.asarray(xf[:, grid_indices(x, self.x)], dtype=np.float64).swapaxes(1, 2)
        luminosity = on_grid.take(self.channels[:, 0], axis=1)  # (M, channels, nx)
        if self.hadronic:
            second = on_grid.take(self.channels[:, 1], axis=1)
            if self.bins < len(self.x):
                # With few bins, taking one hadron at a time is cheaper than forming all pairs.
                summed_over_j = self.values @ np.ascontiguousarray(second.transpose(1, 2, 0))
                first = np.ascontiguousarray(luminosity.transpose(1, 2, 0))
                return np.asarray(np.einsum("ncim,cim->mn", summed_over_j, first))
            luminosity = np.einsum("mci,mcj->mcij", luminosity, second)
        # With the factors in the other order, OpenBLAS on AVX-512 rounds a PDF's predictions
        # differently according to its position in the batch.
        return (self.values.reshape(self.bins, -1) @ luminosity.reshape(len(xf), -1).T).T


@dataclass(frozen=True)
class Observable:
    """The prediction for the N points of a dataset that pass the cuts: a sum, or a ratio of sums.

    `load_observable` brings every dataset to this form. An asymmetry (a − b)/(a + b), for example,
    has one table for a − b and one for a + b. A side has two tables only if it adds DIS to
    hadronic predictions.

    Example:
        >>> x = np.array([0.1])
        >>> singlet, gluon = (FKTable(x, np.array([[n]]), np.ones((1, 1, 1))) for n in (1, 2))
        >>> ratio = Observable("singlet over gluon", numerator=(singlet,), denominator=(gluon,))
        >>> ratio.predict(x, xf=np.arange(14.0).reshape(1, 1, 14))
        array([[0.5]])
    """

    name: str
    numerator: tuple[FKTable, ...]
    #: Empty if there is no ratio. It has N bins, or one that divides every point.
    denominator: tuple[FKTable, ...] = ()
    #: The x-grid of each operand before they were summed. Feature scaling counts their nodes.
    operand_grids: tuple[Floats, ...] = ()
    #: What the numerator has without the fitted PDF, as a dataset that needs none does.
    constant: Floats | float = 0.0
    #: A bound on a polarised PDF has 2N bins, one for each sign. It predicts the lesser of the two.
    is_two_sided: bool = False

    def predict(self, x: Floats, xf: Floats) -> Floats:
        """Compute the predictions of M PDFs.

        Args:
            x: Ascending nodes that include those of all the tables, as from `common_grid`.
            xf: The PDFs (M, len(x), 14) at Q0, in the evolution basis.

        Returns:
            The predictions (M, N).
        """
        numerator, denominator = self.sides(x, xf)
        if self.is_two_sided:
            return np.asarray(np.minimum(*np.hsplit(numerator, 2)))
        return numerator if denominator is None else numerator / denominator

    def sides(self, x: Floats, xf: Floats) -> tuple[Floats, Floats | None]:
        """Return the numerator (M, N) of `predict`, and its denominator (M, N or 1) or None."""

        def total(tables: Sequence[FKTable]) -> Floats:
            return np.asarray(np.sum([table.convolve(x, xf) for table in tables], axis=0))

        numerator = total(self.numerator) + self.constant
        return numerator, total(self.denominator) if self.denominator else None


def common_grid(observables: Iterable[Observable]) -> Floats:
    """Return the ascending x-grid that holds the nodes of all the observables' tables."""
    sides = (observable.numerator + observable.denominator for observable in observables)
    return merge_grids(table.x for tables in sides for table in tables)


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
