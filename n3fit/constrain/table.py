"""A user's measured values, and the matrices that go with them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats
from n3fit.constrain.sources import Source, quadrature
from n3fit.errors import InputError

MAX_BINS = 10_000


@dataclass(frozen=True)
class Matrix:
    path: Path
    values: Floats
    edges: Floats | None = None

    @property
    def sigma(self) -> Floats:
        return np.sqrt(abs(self.values.diagonal()))


@dataclass(frozen=True)
class Table:
    path: Path
    values: Floats
    errors: list[Source]
    #: (N, 2), if the table has them for one variable.
    edges: Floats | None = None

    def __post_init__(self) -> None:
        if len(self.values) > MAX_BINS:
            raise InputError(f"{self.path} has more than {MAX_BINS:,} bins, the limit.")

    def covariance(self, matrix: Matrix) -> Matrix:
        """Return a file's matrix, if it can be a covariance of these bins."""
        values, totals = self._square(matrix), [each for each in self.errors if each.is_total]
        diagonal, sigma = values.diagonal(), quadrature(totals or self.errors, len(values))
        is_unit = np.allclose(diagonal, 1) or (self.errors and np.allclose(diagonal, 100))
        if is_unit and np.triu(values, 1).any() and not np.allclose(diagonal, sigma**2):
            raise InputError(
                f"{matrix.path} has {diagonal[0]:g} all along its diagonal, like a correlation "
                f"matrix. Give it with --correlation, and the total errors in {self.path}."
            )
        return replace(matrix, values=values)

    def correlation(self, matrix: Matrix) -> Matrix:
        """Return a file's correlations of these bins, with 1 along the diagonal."""
        values = self._square(matrix)
        if not any(np.allclose(values.diagonal(), unit) for unit in (1, 100)):
            raise InputError(f"{matrix.path} needs 1, or 100, all along its diagonal. Mend it.")
        return replace(matrix, values=values / values[0, 0])

    def check_edges(self, edges: Floats | None, source: object) -> bool:
        """Refuse other bins; tell whether both sides had edges to compare."""
        if self.edges is None or edges is None:
            return False
        for n in np.flatnonzero(~np.isclose(self.edges, edges, 1e-3, 1e-9).all(axis=1))[:1]:
            raise InputError(
                f"Bin {n + 1} is {self.edges[n].tolist()} in {self.path}, but "
                f"{edges[n].round(8).tolist()} in {source}. Give the same bins."
            )
        return True

    def _square(self, matrix: Matrix) -> Floats:
        path, values = matrix.path, matrix.values
        if values.shape != (len(self.values),) * 2:
            raise InputError(
                f"{path} has {values.shape[0]} rows and {values.shape[1]} columns of numbers, but "
                f"{self.path} has {len(self.values)} bins. Give the matrix of the same bins."
            )
        self.check_edges(matrix.edges, path)
        if (abs(values - values.T) > 1e-3 * np.outer(matrix.sigma, matrix.sigma)).any():
            raise InputError(f"{path} is not symmetric. Mend it.")
        return (values + values.T) / 2
