"""The covariance matrix of the data, and the χ² that it defines.

Point i has uncorrelated uncertainties σ_iu, and correlated ones β_ik. With w_i the weight of its
dataset, the covariance, and the χ² of predictions T for the data D, are::

    C_ij = (δ_ij Σ_u σ_iu² + Σ_k β_ik β_jk) / √(w_i w_j)
    χ²   = (D − T)ᵀ C⁻¹ (D − T)

A multiplicative uncertainty, such as that of a luminosity, is published as a share of D_i. Data
that fluctuate downwards then seem more precise, and pull a fit down. The t0 prescription removes
this bias (Ball et al., arXiv:0912.2276): it scales each multiplicative σ and β by T0_i / D_i,
where T0 is the prediction of a fixed PDF. NNPDF4.0 (arXiv:2109.02653) is fitted in this way.

Most datasets share no source of uncertainty, so C is block-diagonal. Only its blocks are stored,
in one of the forms of `blocks.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from n3fit.arrays import Floats, Ints, Mask
from n3fit.data.blocks import (
    SINGULAR,
    WHOLE_FIT,
    Block,
    CovarianceBlock,
    LargeBlock,
    is_large,
    large_block,
    part_labels,
    part_sizes,
    require_storable,
    singular_points,
)
from n3fit.data.dataset import CORRELATED, UNCORRELATED, Dataset, dataset_of_point
from n3fit.data.structured import AnyMatrix, StructuredMatrix, as_array
from n3fit.errors import InputError


@dataclass(frozen=True)
class Covariance:
    """A positive-definite, block-diagonal covariance of N points.

    The function `covariance` makes one from datasets, and `Covariance.of` from a matrix.

    Example:
        >>> matrix = Covariance.of(np.array([[4.0, 0.0], [0.0, 1.0]]))
        >>> float(matrix.chi2(np.array([2.0, 3.0])))
        10.0
    """

    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, matrix: Floats) -> "Covariance | None":
        """Return a matrix (N, N) as one block, or None unless it is safely positive definite."""
        block = CovarianceBlock.of(np.arange(len(matrix)), matrix)
        return cls((block,)) if block else None

    @property
    def size(self) -> int:
        """The number of points, N."""
        return sum(len(block.points) for block in self.blocks)

    def chi2(self, residuals: Floats) -> Floats:
        """Compute χ² = rᵀ C⁻¹ r.

        Args:
            residuals: The data minus the predictions, (..., N).

        Returns:
            The χ² (...), not divided by N. It is NaN where a residual is NaN.
        """
        return np.asarray(np.square(self.whiten(residuals)).sum(axis=-1))

    def whiten(self, residuals: Floats) -> Floats:
        """Compute F⁻¹ r, where C = F Fᵀ. In all but large blocks F is the Cholesky factor.

        Args:
            residuals: The data minus the predictions, (..., N).

        Returns:
            Uncorrelated residuals of unit variance, (..., N), whose squares sum to the χ².
        """
        rows = residuals.reshape(int(np.prod(residuals.shape[:-1])), self.size)
        pulls = np.empty(rows.shape)
        for block in self.blocks:
            pulls[:, block.points] = block.whiten(rows[:, block.points].T).T
        return pulls.reshape(residuals.shape)

    def solve(self, vector: Floats) -> Floats:
        """Return C⁻¹ v (N,)."""
        solved = np.empty(self.size)
        for block in self.blocks:
            solved[block.points] = block.solve(vector[block.points])
        return solved

    def diagonal(self) -> Floats:
        """Return the variances, (N,)."""
        variances = np.empty(self.size)
        for block in self.blocks:
            variances[block.points] = block.matrix.diagonal()
        return variances

    def dense(self) -> Floats:
        """Return the whole matrix, (N, N), which takes 8 N² bytes."""
        matrix = np.zeros((self.size, self.size))
        for block in self.blocks:
            matrix[np.ix_(block.points, block.points)] = as_array(block.matrix)
        return matrix

    def log_determinant(self) -> float:
        """Return ln det C."""
        return sum(block.log_determinant for block in self.blocks)

    def plus(self, matrix: AnyMatrix | None) -> "Covariance":
        """Return the sum with a theory covariance (N, N), if there is one."""
        if matrix is None:
            return self
        is_whole = all(isinstance(block, CovarianceBlock) for block in self.blocks)
        if is_whole and not isinstance(matrix, StructuredMatrix):
            summed = self._plus_dense(matrix)
        else:
            summed = self._plus_structured(StructuredMatrix.of(matrix))
        blocks = tuple(filter(None, summed))
        if len(blocks) < len(summed):
            raise InputError(
                "With `theorycovmatconfig` the covariance is not positive definite. Give your "
                "own matrix with more digits."
            )
        return Covariance(blocks)

    def select(self, points: Mask) -> "Covariance":
        """Return the covariance of the points that a mask (N,) selects."""
        new_index, blocks = np.cumsum(points) - 1, []
        for block in self.blocks:
            kept = points[block.points]
            if kept.any():
                part = block if kept.all() else block.select(kept)
                blocks.append(replace(part, points=new_index[part.points]))
        return Covariance(tuple(blocks))

    def _plus_dense(self, matrix: Floats) -> list[Block | None]:
        """Merge the blocks where the matrix links them. Singular sums are None."""
        total, linked = self.dense() + matrix, matrix != 0
        for block in self.blocks:
            linked[block.points[0], block.points] = True
        _, labels = connected_components(sparse.csr_array(linked), directed=False)
        return [CovarianceBlock.of(p, total[np.ix_(p, p)]) for p in _points_by_label(labels)]

    def _plus_structured(self, matrix: StructuredMatrix) -> list[Block | None]:
        """Merge all the blocks that the matrix touches into one. A singular sum is None."""
        is_touched = matrix.diagonal() != 0
        touched = [block for block in self.blocks if is_touched[block.points].any()]
        others = [block for block in self.blocks if not is_touched[block.points].any()]
        if not touched:
            return [*others]
        points = np.concatenate([block.points for block in touched])
        order = np.argsort(points)
        points, own = points[order], StructuredMatrix.block_diagonal([b.matrix for b in touched])
        total = own[np.ix_(order, order)] + matrix[np.ix_(points, points)]
        remedy = "Leave some datasets out of it."
        require_storable(part_sizes(total).max(), "The matrix of `user_covmat_path`", remedy)
        return [*others, None if singular_points(total).any() else LargeBlock.of(points, total)]


def covariance(
    datasets: Sequence[Dataset],
    t0: Floats | None = None,
    *,
    weighted: bool = True,
    multiplicative: bool = True,
) -> Covariance:
    """Build the covariance of several datasets from their uncertainties.

    Args:
        datasets: The datasets, whose N points are put end to end.
        t0: The predictions (N,) with which multiplicative uncertainties scale. Without them these
            scale with the data, which gives the experimental covariance.
        weighted: Whether to divide by the datasets' weights.
        multiplicative: Whether to include the multiplicative uncertainties.

    Returns:
        The covariance, in the squared units of the data.

    Raises:
        InputError: If some combination of points has no uncertainty, if `t0` is not finite, or if
            more than 10,000 points have a dense matrix that is not of low rank.

    Example:
        The χ² of predictions that lie 5% above the data:

        >>> from n3fit.data import find_dataset, load_dataset
        >>> info = find_dataset("HERA_CC_318GEV_EP-SIGMARED", ["legacy"])
        >>> dataset = load_dataset(info, np.arange(info.ndata))
        >>> residuals = dataset.central - 1.05 * dataset.central
        >>> round(float(covariance([dataset]).chi2(residuals)), 1)
        10.7
    """
    dataset_index = dataset_of_point(datasets)
    if t0 is not None and t0.shape != dataset_index.shape:
        raise ValueError(f"t0 has shape {t0.shape}, but there are {len(dataset_index)} data points")
    errors = []
    for index, dataset in enumerate(datasets):
        table = _errors(dataset, None if t0 is None else t0[dataset_index == index], multiplicative)
        errors.append(table / np.sqrt(dataset.weight) if weighted else table)
    variances, shifts, _ = variances_and_shifts(datasets, errors)

    is_in_large = np.array([is_large([dataset]) for dataset in datasets])[dataset_index]
    names = np.array([dataset.name for dataset in datasets], dtype=object)[dataset_index]
    blocks: list[Block] = []
    for points in _correlated_points(shifts, dataset_index, is_in_large):
        rows = shifts[points]
        beta = rows[:, np.unique(rows.indices)]  # (points, their sources)
        block: Block | None = None
        if len(points) > WHOLE_FIT or is_in_large[points].any():
            block = large_block(points, variances[points], beta, names[points])
        if block is None:
            whole = beta.toarray()
            matrix = np.diag(variances[points]) + whole @ whole.T
            block = CovarianceBlock.of(points, matrix)
            if block is None:
                raise _singular_error(matrix, names[points].tolist(), multiplicative)
        blocks.append(block)
    return Covariance(tuple(blocks))


def _errors(dataset: Dataset, t0: Floats | None, multiplicative: bool) -> Floats:
    """Return a dataset's σ and β (n, k), with the multiplicative ones scaled to t0 or left out."""
    if not multiplicative:
        return np.where(dataset.multiplicative, 0, dataset.errors)
    if t0 is None:
        return dataset.errors
    if not np.isfinite(t0).all():
        raise InputError(
            f"The t0 prediction of {dataset.name} is not finite. Check `t0pdfset` and the "
            "dataset's FK tables, or cut the points concerned."
        )
    return dataset.errors_at(t0)


def variances_and_shifts(
    datasets: Sequence[Dataset], errors: list[Floats]
) -> tuple[Floats, sparse.csr_array, list[Ints]]:
    """Return Σ σ² (N,), β (N, sources), and the columns of β for each dataset's k sources."""
    # A shared source is known by its name, and a CORR one by its dataset and column.
    sources: dict[str | tuple[int, int], int] = {}
    variances, points, columns, values, places = [], [], [], [], []
    start = 0
    for index, (dataset, table) in enumerate(zip(datasets, errors, strict=True)):
        uncorrelated = dataset.has_type(UNCORRELATED)
        variances.append(np.square(table[:, uncorrelated]).sum(axis=1))
        keys = [(index, k) if kind == CORRELATED else kind for k, kind in enumerate(dataset.types)]
        source_of = np.array([sources.setdefault(key, len(sources)) for key in keys], dtype=int)
        point, column = np.nonzero(table * ~uncorrelated)
        points.append(start + point)
        columns.append(source_of[column])
        values.append(table[point, column])
        places.append(source_of)
        start += len(table)
    entries = np.concatenate(values), (np.concatenate(points), np.concatenate(columns))
    beta = sparse.csr_array(entries, shape=(start, len(sources)))
    return np.concatenate(variances), beta, places


def _correlated_points(
    shifts: sparse.csr_array, dataset_index: Ints, is_in_large: Mask
) -> list[Ints]:
    """Return the points of each block: the parts of the graph that joins points to sources."""
    # A large dataset stays in one block, so that its FK table is compressed as a whole.
    inside = np.flatnonzero(is_in_large)
    whole = sparse.csr_array(
        (np.ones(len(inside)), (inside, dataset_index[inside])),
        shape=(len(dataset_index), dataset_index.max() + 1),
    )
    links: list[Any] = [shifts, whole]
    labels = part_labels(sparse.hstack(links))
    # A dataset's uncorrelated points share one block, which is faster than a block for each.
    is_alone = np.bincount(labels)[labels] == 1
    return _points_by_label(np.where(is_alone, -1 - dataset_index, labels))


def _points_by_label(labels: Ints) -> list[Ints]:
    """Return the indices that carry each label, in the order in which the labels first appear."""
    return [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())]


def _singular_error(matrix: Floats, names: list[str], multiplicative: bool) -> InputError:
    """Name only the datasets in the null directions, because a block can span dozens."""
    sigma = np.sqrt(matrix.diagonal())
    sigma[sigma == 0] = 1
    values, vectors = np.linalg.eigh(matrix / np.outer(sigma, sigma))
    null = values <= max(values[0], 100 * SINGULAR * values[-1])
    involved = np.flatnonzero(np.square(vectors[:, null]).sum(axis=1) > 1e-6)
    culprits = ", ".join(dict.fromkeys(names[point] for point in involved))
    remedy = (
        "Add an uncorrelated uncertainty, or cut a point with `added_filter_rules` (a normalised "
        "distribution has one bin too many)."
        if multiplicative
        else "Its multiplicative errors are left out: set `separate_multiplicative: false`."
    )
    return InputError(
        f"The covariance of {culprits} is singular: some combination of points has no "
        f"uncertainty. {remedy}"
    )
