"""A matrix that is too large to store whole, but is a sparse one plus one of low rank::

    M = S + left @ right

The covariance of a large dataset has this form: its uncorrelated errors are the diagonal S, and
each systematic adds one to the rank. Sums, products and parts of such matrices have it too.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, overload

import numpy as np
from scipy import linalg, sparse

from n3fit.arrays import Floats, Ints


@dataclass(frozen=True)
class StructuredMatrix:
    """An (m, n) matrix, whose operators and indices act as those of a NumPy array do.

    Example:
        >>> lumi = np.ones((3, 1))
        >>> matrix = StructuredMatrix.of(sparse.eye_array(3), lumi, lumi.T)
        >>> matrix @ np.array([1.0, 0.0, 0.0])
        array([2., 1., 1.])
    """

    #: The entries, their columns and the start of each row of S. The cache stores only arrays.
    compressed_rows: tuple[Floats, Ints, Ints]
    left: Floats  #: (m, rank)
    right: Floats  #: (rank, n)

    #: This makes `array @ matrix` call `__rmatmul__`.
    __array_ufunc__ = None

    @classmethod
    def of(
        cls, entries: Any, left: Floats | None = None, right: Floats | None = None
    ) -> "StructuredMatrix":
        """Return the sum of a sparse or dense matrix and, if they are given, `left @ right`."""
        if isinstance(entries, cls):
            return entries
        part = sparse.csr_array(entries)
        part.sum_duplicates()
        if left is None or right is None:
            left, right = np.zeros((part.shape[0], 0)), np.zeros((0, part.shape[1]))
        return cls((part.data, part.indices, part.indptr), left, right)

    @classmethod
    def of_shifts(cls, shifts: Floats) -> "StructuredMatrix":
        """Return the covariance of independent sources, from their shifts (points, sources)."""
        return cls.of(sparse.csr_array((len(shifts), len(shifts))), shifts, shifts.T)

    @classmethod
    def block_diagonal(cls, blocks: "list[AnyMatrix]") -> "StructuredMatrix":
        """Return the matrix that has these along its diagonal."""
        parts = [cls.of(block) for block in blocks]
        return cls.of(
            sparse.block_diag([part.sparse_part for part in parts]),
            linalg.block_diag(*(part.left for part in parts)),
            linalg.block_diag(*(part.right for part in parts)),
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.left), self.right.shape[1]

    @cached_property
    def sparse_part(self) -> Any:
        """S, as a SciPy array."""
        return sparse.csr_array(self.compressed_rows, shape=self.shape)

    @property
    def T(self) -> "StructuredMatrix":
        """The transpose."""
        return self.of(self.sparse_part.T, self.right.T, self.left.T)

    def diagonal(self) -> Floats:
        """Return the diagonal of a square matrix."""
        return np.asarray(self.sparse_part.diagonal() + (self.left * self.right.T).sum(axis=1))

    def __getitem__(self, key: Any) -> "StructuredMatrix":
        """Take the rows of a mask or, with `np.ix_`, some rows and columns."""
        rows, columns = map(np.ravel, key) if isinstance(key, tuple) else (key, slice(None))
        return self.of(self.sparse_part[rows][:, columns], self.left[rows], self.right[:, columns])

    def __add__(self, other: "AnyMatrix") -> "StructuredMatrix":
        other = self.of(other)
        left, right = np.hstack([self.left, other.left]), np.vstack([self.right, other.right])
        return self.of(self.sparse_part + other.sparse_part, left, right)

    __radd__ = __add__

    def __rmul__(self, factor: float) -> "StructuredMatrix":
        # Sharing the factor keeps `right` the transpose of `left` in a covariance.
        root = np.sqrt(factor)
        return self.of(factor * self.sparse_part, root * self.left, root * self.right)

    def __truediv__(self, column: Floats) -> "StructuredMatrix":
        """Divide each row by its entry of a column (m, 1)."""
        return self.of(self.sparse_part.multiply(1 / column), self.left / column, self.right)

    @overload
    def __matmul__(self, other: "StructuredMatrix") -> "StructuredMatrix": ...
    @overload
    def __matmul__(self, other: Floats) -> Floats: ...
    def __matmul__(self, other: "AnyMatrix") -> "AnyMatrix":
        if isinstance(other, StructuredMatrix):
            left = np.hstack([self @ other.left, self.left])
            right = np.vstack([other.right, self.right @ other.sparse_part])
            return self.of(self.sparse_part @ other.sparse_part, left, right)
        return np.asarray(self.sparse_part @ other + self.left @ (self.right @ other))

    def __rmatmul__(self, other: Floats) -> Floats:
        rows = other.reshape(-1, self.shape[0])
        product = rows @ self.sparse_part + rows @ self.left @ self.right
        return np.asarray(product).reshape(*other.shape[:-1], self.shape[1])


AnyMatrix: TypeAlias = Floats | StructuredMatrix


def as_array(matrix: AnyMatrix) -> Floats:
    """Return every entry of a matrix. This is for small ones."""
    if isinstance(matrix, StructuredMatrix):
        return np.asarray(matrix.sparse_part.toarray() + matrix.left @ matrix.right)
    return matrix


def with_column(matrix: AnyMatrix, column: Floats) -> AnyMatrix:
    """Return the matrix with one more column (m,) on its right."""
    if not isinstance(matrix, StructuredMatrix):
        return np.column_stack([matrix, column])
    right = linalg.block_diag(matrix.right, np.eye(1))
    return StructuredMatrix(matrix.compressed_rows, np.column_stack([matrix.left, column]), right)
