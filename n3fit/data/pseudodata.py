"""Pseudodata: the Monte Carlo replicas of the data.

Each replica of the PDF is fitted to one random fluctuation of the data D, so that the spread of
the replicas carries the uncertainty of the data (NNPDF4.0, arXiv:2109.02653). With the covariance
C = L Lᵀ and standard normal deviates z, the pseudodata are::

    D' = D + L z

C is by default the t0 covariance (Ball et al., arXiv:0912.2276). With `separate_multiplicative`,
C leaves out the multiplicative uncertainties β_ik, and each acts as a factor instead::

    D'_i = (D + L z)_i Π_k (1 + z_k β_ik / D_i)

A replica's mirror image has the opposite deviates, −z. Mirrored validation stops the fit on it.

Each group of datasets takes its deviates from a separate random stream. The streams, and the order
of the draws, are NNPDF's, so that the same seeds give the same replicas. L is that of all the data,
and a shared source has one deviate, so correlations between groups are kept.
"""

import functools
import hashlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data.blocks import Block
from n3fit.data.covariance import Covariance
from n3fit.data.dataset import CORRELATED, UNCORRELATED, Dataset, dataset_of_point
from n3fit.errors import InputError

#: The one group that holds all datasets in the diagonal basis.
ALL = "ALL"
#: Redrawing ends after this many draws, or this many multiplications: either takes seconds.
_MAX_DRAWS, _MAX_PRODUCTS = 100_000, 2 * 10**10


def replica_seed(seed: int, replica: int) -> int:
    """Derive a replica's seed from one of the runcard's seeds.

    Args:
        seed: The runcard's `mcseed`, `trvlseed` or `nnseed`.
        replica: The replica's number r, counted from 1.

    Returns:
        The r-th random integer that `seed` gives.

    Example:
        >>> replica_seed(1, 1), replica_seed(1, 2)
        (1791095845, 2135392491)
    """
    # A fit's replicas share one list, whose start does not depend on its length.
    return int(_random_integers(seed, 1024 * math.ceil(replica / 1024))[replica - 1])


@functools.lru_cache(256)
def _random_integers(seed: int, count: int) -> Ints:
    return np.random.RandomState(seed).randint(0, 2**31, size=count)


def named_stream(seed: int, name: str) -> np.random.Generator:
    """Return a replica's random stream for the group of data called `name`."""
    offset = int(hashlib.sha256(name.encode()).hexdigest(), 16) % 10**8
    return np.random.Generator(np.random.PCG64(seed + offset))


def pseudodata(
    datasets: Sequence[Dataset],
    sampling_covariance: Covariance,
    seed: int,
    *,
    groups: Sequence[str],
    separate_multiplicative: bool = False,
    resample_negative: bool = False,
    mirror: bool = False,
) -> Floats:
    """Draw the pseudodata of one replica.

    Args:
        datasets: The datasets, whose N points are put end to end.
        sampling_covariance: The covariance of the fluctuations.
        seed: The replica's seed, from `replica_seed`.
        groups: The name of each dataset's group. A group's datasets share a random stream.
        separate_multiplicative: Whether multiplicative uncertainties act as factors. If so, the
            covariance must have been made with `multiplicative=False`.
        resample_negative: Whether to draw again until no cross section is negative.
        mirror: Whether to return the mirror image of that same replica, which may be negative.

    Returns:
        The pseudodata (N,), in the units of the data.

    Example:
        A replica and its mirror image lie on opposite sides of the data:

        >>> from n3fit.data import covariance, find_dataset, load_dataset
        >>> info = find_dataset("HERA_CC_318GEV_EP-SIGMARED", ["legacy"])
        >>> datasets = [load_dataset(info, np.arange(info.ndata))]
        >>> matrix, seed = covariance(datasets), replica_seed(3, replica=1)
        >>> replica = pseudodata(datasets, matrix, seed, groups=["HERA"])
        >>> image = pseudodata(datasets, matrix, seed, groups=["HERA"], mirror=True)
        >>> np.allclose((replica + image) / 2, datasets[0].central)
        True
    """
    options = separate_multiplicative, resample_negative
    replica, image = mirrored_pair(datasets, sampling_covariance, seed, groups, *options)
    return np.array(image if mirror else replica)


def mirrored_pair(
    datasets: Sequence[Dataset],
    sampling_covariance: Covariance,
    seed: int,
    groups: Sequence[str],
    separate_multiplicative: bool,
    resample_negative: bool,
) -> Floats:
    """Return both the `pseudodata` of a replica and their mirror image, (2, N), from one draw."""
    central = np.concatenate([dataset.central for dataset in datasets])
    dataset_index = dataset_of_point(datasets)
    signed = ["ASY" in each.process_type or "_POL" in each.process_type for each in datasets]
    is_asymmetry = np.array(signed)[dataset_index]
    all_groups = _make_groups(datasets, groups, seed, separate_multiplicative)

    pair = np.empty((2, len(central)))
    for linked in _correlated_groups(all_groups, sampling_covariance):
        points = np.concatenate([group.points for group in linked])
        is_inside = np.zeros(len(central), bool)
        is_inside[points] = True
        blocks = [block for block in sampling_covariance.blocks if is_inside[block.points[0]]]
        must_be_positive = points[~is_asymmetry[points]] if resample_negative else points[:0]

        draws = min(_MAX_DRAWS, 1 + _MAX_PRODUCTS // sum(block.draw_cost for block in blocks))
        times_negative = np.zeros(len(must_be_positive), dtype=int)
        for _ in range(draws):
            drawn = _draw(central, linked, blocks)
            is_negative = drawn[0, must_be_positive] < 0
            if not is_negative.any():
                break
            times_negative += is_negative
        else:
            worst = must_be_positive[times_negative.argmax()]
            index = np.concatenate([dataset.kept for dataset in datasets])[worst]
            raise InputError(
                f"resample_negative_pseudodata: each of {draws} draws had a negative point, most "
                f"often point {index} of {datasets[dataset_index[worst]].name}. Cut such points, "
                "or turn the option off."
            )
        pair[:, points] = drawn[:, points]
    return pair


class _RelativeErrors:
    """A dataset's multiplicative errors β_ik / D_i by their type, each (points, sources)."""

    def __init__(self, dataset: Dataset, points: Ints) -> None:
        relative = dataset.relative(dataset.errors)
        uncorrelated, correlated = dataset.has_type(UNCORRELATED), dataset.has_type(CORRELATED)
        shared = dataset.multiplicative & ~uncorrelated & ~correlated
        self.points = points
        self.uncorrelated = relative[:, dataset.multiplicative & uncorrelated]
        self.correlated = relative[:, dataset.multiplicative & correlated]
        self.shared = relative[:, shared]
        self.shared_names = list(itertools.compress(dataset.types, shared))


@dataclass(frozen=True)
class _SamplingGroup:
    """Datasets that take their deviates from one random stream."""

    stream: np.random.Generator
    points: Ints  #: indices among all N points
    multiplicative: list[_RelativeErrors]  #: one for each dataset, if these errors act as factors
    shared_names: list[str]  #: the sources among those errors that other datasets may share


def _make_groups(
    datasets: Sequence[Dataset], names: Sequence[str], seed: int, separate_multiplicative: bool
) -> list[_SamplingGroup]:
    """Gather the datasets by the `names` of their groups, and start each group's stream."""
    ends = itertools.accumulate(len(dataset.central) for dataset in datasets)
    by_name: dict[str, list[tuple[Dataset, Ints]]] = {}
    for dataset, name, end in zip(datasets, names, ends, strict=True):
        by_name.setdefault(name, []).append((dataset, np.arange(end - len(dataset.central), end)))
    groups = []
    for members in by_name.values():
        stream = named_stream(seed, "-".join(dataset.seed_name for dataset, _ in members))
        points = np.concatenate([points for _, points in members])
        errors = [_RelativeErrors(*member) for member in members] if separate_multiplicative else []
        shared_names = sorted({name for part in errors for name in part.shared_names})
        groups.append(_SamplingGroup(stream, points, errors, shared_names))
    return groups


def _correlated_groups(
    groups: list[_SamplingGroup], covariance: Covariance
) -> list[list[_SamplingGroup]]:
    """Gather the groups that a block or a shared source links. They must be redrawn together."""
    if len(groups) == 1:
        return [groups]
    group_of_point = np.empty(covariance.size, dtype=int)
    groups_of_source: dict[str, list[int]] = {}
    for index, group in enumerate(groups):
        group_of_point[group.points] = index
        for name in group.shared_names:
            groups_of_source.setdefault(name, []).append(index)
    links = [group_of_point[block.points] for block in covariance.blocks]
    links += [np.array(indices) for indices in groups_of_source.values()]
    labels = np.arange(len(groups))
    for link in links:
        labels[np.isin(labels, labels[link])] = labels[link].min()
    return [list(itertools.compress(groups, labels == label)) for label in np.unique(labels)]


def _draw(central: Floats, groups: list[_SamplingGroup], blocks: list[Block]) -> Floats:
    """Fluctuate the points of `groups` once. Return the result and its mirror image, (2, N)."""
    deviates, factors = np.zeros_like(central), np.ones((2, len(central)))
    shared_deviates: dict[str, float] = {}
    for group in groups:
        normal = group.stream.standard_normal
        for errors in group.multiplicative:
            per_point = normal(errors.uncorrelated.shape)
            per_source = normal(errors.correlated.shape[1])
            factors[:, errors.points] *= _both_factors(errors.uncorrelated * per_point)
            factors[:, errors.points] *= _both_factors(errors.correlated * per_source)
        deviates[group.points] = normal(len(group.points))
        # Every group draws its shared sources, but the first to draw one decides it for all.
        for name, deviate in zip(group.shared_names, normal(len(group.shared_names)), strict=True):
            shared_deviates.setdefault(name, deviate)
        for errors in group.multiplicative:
            common = np.array([shared_deviates[name] for name in errors.shared_names])
            factors[:, errors.points] *= _both_factors(errors.shared * common)

    shift = np.zeros_like(central)
    for block in blocks:
        shift[block.points] = block.fluctuation(deviates[block.points])
    return np.array([central + shift, central - shift]) * factors


def _both_factors(shifts: Floats) -> Floats:
    """Turn relative shifts s (points, sources) into Π(1 + s) and Π(1 − s), (2, points)."""
    return np.array([(1 + shifts).prod(axis=1), (1 - shifts).prod(axis=1)])
