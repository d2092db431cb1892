"""The covariance of points that are correlated with no others, in two forms that act alike.

A `CovarianceBlock` holds every entry. A `LargeBlock` holds memory in proportion to its points, as::

    C = A + U Uᵀ

The columns of U are the few sources that move many points, such as a luminosity. Without them the
points fall into small independent *parts*, often single points, which are the blocks of A. Let
A = L Lᵀ, and let L⁻¹U have the singular values s and the left singular vectors Q. Then::

    C = F Fᵀ,      F = L [1 + Q (√(1 + s²) − 1) Qᵀ],      F⁻¹ = [1 + Q (1/√(1 + s²) − 1) Qᵀ] L⁻¹
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from n3fit.arrays import Floats, Ints, Mask
from n3fit.data.dataset import Dataset
from n3fit.data.structured import AnyMatrix, StructuredMatrix
from n3fit.errors import InputError, listed

#: Matrices are stored whole for a dataset, and for several, of up to this many points. All the
#: datasets of `nnpdf-data` are below the first number, and NNPDF's global fits below the second.
WHOLE_DATASET, WHOLE_FIT = 2_500, 6_000
#: A matrix that has no structure to use may have this many points.
MAX_DENSE = 10_000
#: A correlation matrix whose reciprocal condition number is below this is singular to rounding.
SINGULAR = 1e-14
#: `LargeBlock.fluctuation` takes this many points at a time. With more, BLAS would start threads
#: for each small product, which can make a draw fifty times slower.
_STEP = 48


def is_large(datasets: Sequence[Dataset]) -> bool:
    """Tell whether a matrix over all the points of these datasets is too large to store whole."""
    sizes = [len(dataset.central) for dataset in datasets]
    return max(sizes) > WHOLE_DATASET or sum(sizes) > WHOLE_FIT


def dense_memory(points: int) -> str:
    """Say what a matrix of this many points takes, with its factor and its eigenvectors."""
    return f"{3 * 8 * points**2 / 1e9:,.1f} GB"


@dataclass(frozen=True)
class CovarianceBlock:
    """The covariance of m points, with all its entries."""

    points: Ints  #: (m,) ascending indices among all N points
    matrix: Floats  #: (m, m)
    cholesky: Floats  #: (m, m) the lower triangular L for which matrix = L Lᵀ

    @classmethod
    def of(cls, points: Ints, matrix: Floats) -> "CovarianceBlock | None":
        """Factorise a matrix, or return None unless it is safely positive definite."""
        try:
            factor: Floats = linalg.cholesky(matrix, lower=True)
        except linalg.LinAlgError:
            return None
        # Rounding lets the factorisation of many a singular matrix succeed.
        sigma = np.sqrt(matrix.diagonal())
        norm = np.abs(matrix / np.outer(sigma, sigma)).sum(axis=0).max()
        reciprocal_condition, _ = linalg.lapack.dpocon(factor / sigma[:, None], norm, uplo="L")
        is_regular = reciprocal_condition > SINGULAR
        return cls(points, matrix, np.ascontiguousarray(factor)) if is_regular else None

    @property
    def log_determinant(self) -> float:
        """The logarithm of det C."""
        return 2 * float(np.log(self.cholesky.diagonal()).sum())

    @property
    def draw_cost(self) -> int:
        """The number of multiplications in a `fluctuation`."""
        return self.cholesky.size

    def whiten(self, columns: Any) -> Any:
        """Turn columns (m, n) with this covariance into independent unit normals."""
        if not columns.size:
            return columns
        # This is `solve_triangular`, whose checks take longer than most blocks' arithmetic.
        return linalg.lapack.dtrtrs(self.cholesky.T, columns, trans=1)[0]

    def solve(self, vector: Floats) -> Floats:
        """Return C⁻¹ v."""
        return np.asarray(linalg.cho_solve((self.cholesky, True), vector))

    def unwhiten(self, columns: Floats) -> Floats:
        """Undo `whiten`."""
        return self.cholesky @ columns

    def fluctuation(self, deviates: Floats) -> Floats:
        """Multiply unit normals (m,) by the Cholesky factor."""
        return self.cholesky @ deviates

    def select(self, kept: Mask) -> "CovarianceBlock":
        """Factorise the covariance of the points that a mask (m,) selects."""
        matrix = self.matrix[np.ix_(kept, kept)]
        return CovarianceBlock(self.points[kept], matrix, np.linalg.cholesky(matrix))


@dataclass(frozen=True)
class LargeBlock:
    """The covariance of m points, as small parts plus a few sources that link them."""

    points: Ints  #: (m,) ascending indices among all N points
    matrix: StructuredMatrix  #: A + U Uᵀ
    factor: StructuredMatrix  #: F, whose sparse part is L
    whitening: StructuredMatrix  #: F⁻¹, whose sparse part is L⁻¹
    log_determinant: float

    @classmethod
    def of(cls, points: Ints, matrix: StructuredMatrix) -> "LargeBlock":
        """Factorise a matrix that has no `singular_points`."""
        places, factors = [], []
        for parts, matrices in _stacked_parts(matrix.sparse_part):
            places.append(parts)
            factors.append(np.linalg.cholesky(matrices))
        lower = _from_stacks(places, factors, len(points))
        inverse = _from_stacks(places, [np.tril(np.linalg.inv(f)) for f in factors], len(points))
        axes, singular_values, _ = np.linalg.svd(inverse @ matrix.left, full_matrices=False)
        widths = np.hypot(1, singular_values)
        return cls(
            points,
            matrix,
            StructuredMatrix.of(lower, lower @ axes * (widths - 1), axes.T),
            StructuredMatrix.of(inverse, axes * (1 / widths - 1), axes.T @ inverse),
            2 * float(np.log(lower.diagonal()).sum() + np.log(widths).sum()),
        )

    @property
    def draw_cost(self) -> int:
        """The number of multiplications in a `fluctuation`."""
        rank = self.matrix.left.shape[1]
        return int(self.factor.sparse_part.nnz + len(self.points) * (_STEP + rank) ** 2)

    def whiten(self, columns: Any) -> Any:
        """Turn columns (m, n) with this covariance into independent unit normals."""
        return self.whitening @ columns

    def solve(self, vector: Floats) -> Floats:
        return np.asarray(self.whiten(vector) @ self.whitening)

    def unwhiten(self, columns: Floats) -> Floats:
        """Undo `whiten`."""
        return self.factor @ columns

    def fluctuation(self, deviates: Floats) -> Floats:
        """Multiply unit normals (m,) by the Cholesky factor, so that the pseudodata are NNPDF's.

        That factor is L times the one of 1 + W Wᵀ, with W = L⁻¹U, and it is never formed. A few
        points are drawn at a time, given what the earlier ones have said about the sources.
        """
        shifts, drawn = self.whitening.sparse_part @ self.matrix.left, deviates.copy()
        rank = shifts.shape[1]
        mean, spread = np.zeros(rank), np.eye(rank)  # of the sources, given the points so far
        for start in range(0, len(drawn) if rank else 0, _STEP):
            step = slice(start, start + _STEP)
            w, z = shifts[step], deviates[step]
            factor = np.linalg.cholesky(np.eye(len(w)) + w @ spread @ w.T)
            gain = np.linalg.solve(factor, w @ spread)
            drawn[step] = w @ mean + factor @ z
            mean, spread = mean + z @ gain, spread - gain.T @ gain
        return np.asarray(self.factor.sparse_part @ drawn)

    def select(self, kept: Mask) -> "LargeBlock":
        """Factorise the covariance of the points that a mask (m,) selects."""
        return self.of(self.points[kept], self.matrix[np.ix_(kept, kept)])


Block: TypeAlias = CovarianceBlock | LargeBlock


def large_block(points: Ints, variances: Floats, beta: Any, names: Any) -> LargeBlock | None:
    """Split the sources into wide and narrow ones, in the way that takes the least memory.

    `beta` is the sparse table of correlated errors, and `names` has each point's dataset.
    Return None if the block is to be stored whole after all.
    """
    widths, choices = np.bincount(beta.indices, minlength=beta.shape[1]), []
    for limit in np.unique([1, *2 ** np.ceil(np.log2(widths))]):
        sizes = np.bincount(part_labels(beta[:, widths <= limit]))
        numbers = np.square(sizes).sum() + 2 * len(points) * np.sum(widths > limit)
        choices.append((numbers, sizes.max(), limit))
    _, largest, limit = min(choices)
    require_storable(
        largest,
        f"The covariance of {listed(list(dict.fromkeys(names)))}",
        "Keep only the largest of its correlated uncertainties, or merge or cut some bins.",
    )
    if largest == len(points):
        return None
    narrow, wide = beta[:, widths <= limit], beta[:, widths > limit].toarray()
    matrix = StructuredMatrix.of(sparse.diags_array(variances) + narrow @ narrow.T, wide, wide.T)
    is_singular = singular_points(matrix)
    if not is_singular.any():
        return LargeBlock.of(points, matrix)
    if len(points) <= WHOLE_FIT:
        return None
    raise InputError(
        f"Some points of {listed(list(dict.fromkeys(names[is_singular])))}, or combinations of "
        "them, have no uncertainty but those that they share with many others. Among more than "
        f"{WHOLE_FIT:,} points each needs one. Add an uncorrelated uncertainty, which must be ADD "
        "with `separate_multiplicative`, or cut such points with `added_filter_rules`."
    )


def part_labels(shifts: Any) -> Ints:
    """Return a label for each point, which is the same for those that sources link."""
    adjacency: list[list[Any]] = [[None, shifts], [shifts.T, None]]
    _, labels = connected_components(sparse.block_array(adjacency), directed=False)
    return labels[: shifts.shape[0]]


def part_sizes(matrix: AnyMatrix) -> Ints:
    """Return the size of each point's part (m,). A dense matrix is one part."""
    if not isinstance(matrix, StructuredMatrix):
        return np.full(len(matrix), len(matrix))
    _, labels = connected_components(matrix.sparse_part != 0, directed=False)
    return np.asarray(np.bincount(labels)[labels])


def require_storable(points: int, what: str, remedy: str) -> None:
    """Refuse a dense matrix of more than `MAX_DENSE` points."""
    if points > MAX_DENSE:
        raise InputError(
            f"{what} ties {points:,} points together in a dense matrix, which would take "
            f"{dense_memory(points)}. The limit is {MAX_DENSE:,} points. {remedy}"
        )


def singular_points(matrix: StructuredMatrix) -> Mask:
    """Return the points (m,) of the parts of A that are too near to singular for a `LargeBlock`."""
    sigma = np.sqrt(matrix.diagonal())
    sigma[sigma == 0] = 1
    is_singular = np.zeros(len(sigma), bool)
    for parts, matrices in _stacked_parts(matrix.sparse_part):
        values = np.linalg.eigvalsh(matrices / sigma[parts][:, None] / sigma[parts][..., None])
        is_singular[parts[values[:, 0] <= 100 * SINGULAR * values[:, -1].clip(1)]] = True
    return is_singular


def _stacked_parts(local: Any) -> Iterator[tuple[Ints, Floats]]:
    """For each size of part, yield their points (parts, size) and matrices (parts, size, size)."""
    _, labels = connected_components(local != 0, directed=False)
    order = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)[labels[order]]
    for size in np.unique(sizes):
        points = order[sizes == size]
        entries = local[points][:, points].tocoo()
        entries.eliminate_zeros()
        matrices = np.zeros((len(points), size))
        matrices[entries.row, entries.col % size] = entries.data
        yield points.reshape(-1, size), matrices.reshape(-1, size, size)


def _from_stacks(places: list[Ints], stacks: list[Floats], size: int) -> Any:
    """Undo `_stacked_parts`."""
    total: Any = sparse.csr_array((size, size))
    for parts, matrices in zip(places, stacks, strict=True):
        part, row, column = np.nonzero(matrices)
        entries = matrices[part, row, column], (parts[part, row], parts[part, column])
        total += sparse.csr_array(entries, shape=total.shape)
    return total
