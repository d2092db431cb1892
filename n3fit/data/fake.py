"""The fake data of closure tests: a known PDF's predictions, with the real uncertainties.

Without `fakenoise` the data are the predictions themselves. With it they fluctuate once, as a real
measurement does. A test may also tell the fit other uncertainties than those of that noise, to see
what underestimated errors do to the result, or distort some datasets so that they contradict the
rest.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from n3fit.arrays import Floats
from n3fit.data.dataset import CORRELATED, UNCORRELATED, Dataset, dataset_of_point, split_by_dataset
from n3fit.data.pseudodata import named_stream
from n3fit.data.structured import AnyMatrix, StructuredMatrix
from n3fit.errors import matching
from n3fit.runcard import ClosureTest, Distortion, OmittedSystematics


def fake_datasets(
    real: Sequence[Dataset], truth: Floats, closure: ClosureTest, theory: AnyMatrix | None = None
) -> tuple[Dataset, ...]:
    """Return the datasets as a closure fit gets them, from the true predictions (N,).

    `theory` (N, N) is a covariance from which further noise is drawn.
    """
    factors, noise_factors = _distortions(real, closure.distortions)
    datasets = _with_central(real, factors * truth)
    if closure.fakenoise:
        shifts = np.concatenate([noise(dataset, closure.filterseed) for dataset in datasets])
        shifts *= noise_factors
        if theory is not None:
            shifts += theory_noise(theory, closure.filterseed)
        datasets = _with_central(datasets, factors * truth + shifts)
    return known_errors(datasets, closure)


def known_errors(datasets: Sequence[Dataset], closure: ClosureTest) -> tuple[Dataset, ...]:
    """Return the datasets with the uncertainties that the fit is told."""
    for omitted in closure.omitted_systematics:
        datasets = _omit(datasets, omitted)
    scale = closure.uncertainty_scale
    return tuple(replace(dataset, errors=dataset.errors * scale) for dataset in datasets)


def noise(dataset: Dataset, seed: int) -> Floats:
    """Return this dataset's part (n,) of one draw from the full experimental covariance.

    Each source's deviate is seeded by a name. So shared sources move all their datasets together,
    and no dataset's noise depends on which others are fitted.
    """
    stream, uncorrelated = named_stream(seed << 32, dataset.name), dataset.has_type(UNCORRELATED)
    sigma = np.linalg.norm(dataset.errors[:, uncorrelated], axis=1)
    shifts: Floats = sigma * stream.normal(size=len(sigma))
    for column in np.flatnonzero(~uncorrelated):
        kind = dataset.types[column]
        deviate = stream.normal() if kind == CORRELATED else _shared_deviate(seed, kind)
        shifts += dataset.errors[:, column] * deviate
    return shifts


@functools.lru_cache(2**16)
def _shared_deviate(seed: int, source: str) -> float:
    """Starting a stream is slow, and a study asks again for each dataset and for its estimators."""
    return named_stream(seed << 32, f"source {source}").normal()


def theory_noise(matrix: AnyMatrix, seed: int) -> Floats:
    """Return one draw (N,) from a theory covariance, which as a rule has a low rank."""
    if isinstance(matrix, StructuredMatrix):
        sources = named_stream(seed << 32, "theory sources").normal(size=matrix.left.shape[1])
        shifts, covered = matrix.left @ sources, np.flatnonzero(matrix.sparse_part.diagonal())
        if len(covered):
            shifts[covered] += theory_noise(matrix.sparse_part[covered][:, covered].toarray(), seed)
        return shifts
    sigma = np.sqrt(matrix.diagonal())
    scale = np.where(sigma > 0, sigma, 1)
    # Cholesky's method with pivoting ends at the rank, and takes correlations to within 1e-9.
    factor, order, rank, _ = lapack.dpstrf(matrix / np.outer(scale, scale), tol=1e-9, lower=1)
    deviates = named_stream(seed << 32, "theory").normal(size=rank)
    draw = np.empty(len(matrix))
    draw[order - 1] = np.tril(factor)[:, :rank] @ deviates
    return np.asarray(sigma * draw)


def _with_central(datasets: Sequence[Dataset], central: Floats) -> list[Dataset]:
    """Replace the central values (N,). Multiplicative errors keep their relative size."""
    return [
        replace(dataset, central=values, errors=dataset.errors_at(values))
        for dataset, values in zip(datasets, split_by_dataset(datasets, central), strict=True)
    ]


def _distortions(
    datasets: Sequence[Dataset], distortions: Sequence[Distortion]
) -> tuple[Floats, Floats]:
    """Return each point's factor (N,) on its true value, and that on its noise."""
    names = [dataset.name for dataset in datasets]
    factors = np.ones((len(names), 2))
    for each in distortions:
        chosen = matching(names, each.datasets, "closuretest.distortions", "dataset")
        factors[np.isin(names, chosen)] *= each.factor, each.noise
    by_point = factors[dataset_of_point(datasets)]
    return by_point[:, 0], by_point[:, 1]


def _omit(datasets: Sequence[Dataset], omitted: OmittedSystematics) -> list[Dataset]:
    """Scale down the correlated errors that `omitted` names."""
    where = "closuretest.omitted_systematics"
    chosen = matching([dataset.name for dataset in datasets], omitted.datasets, where, "dataset")
    present = {kind for dataset in datasets if dataset.name in chosen for kind in dataset.types}
    what = "correlated uncertainty of those datasets"
    kinds = matching(sorted(present - {UNCORRELATED}), omitted.types or ["*"], where, what)
    result = []
    for dataset in datasets:
        is_omitted = np.isin(dataset.types, kinds) & (dataset.name in chosen)
        errors = dataset.errors * np.where(is_omitted, omitted.factor, 1)
        result.append(replace(dataset, errors=errors))
    return result
