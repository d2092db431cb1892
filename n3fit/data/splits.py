"""Dividing the data of a replica between training and validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Mask
from n3fit.data.dataset import Dataset
from n3fit.data.seeds import ALL, named_stream


@dataclass(frozen=True)
class Split:
    """Two masks over eigenmodes or data points: disjoint, or equal under mirrored validation."""

    training: Mask
    validation: Mask


def split_modes(values: Floats, fraction: float, threshold: float, seed: int) -> Split:
    """Train on `fraction` of the modes. Those with eigenvalues below `threshold` are not used."""
    training = _shuffled(len(values), int(len(values) * fraction), named_stream(seed, ALL))
    usable = values >= threshold
    return Split(training & usable, ~training & usable)


def split_points(
    datasets: Sequence[Dataset], fractions: Sequence[float], groups: Sequence[str], seed: int
) -> Split:
    """Train on its own fraction of each dataset. The datasets of one group share a stream."""
    streams = {group: named_stream(seed, group) for group in groups}
    masks = []
    for dataset, fraction, group in zip(datasets, fractions, groups, strict=True):
        size, stream = len(dataset.central), streams[group]
        # Rounding down would keep the smallest datasets out of every replica's training.
        count = int(size * fraction) or int(stream.random() < fraction)
        masks.append(_shuffled(size, count, stream))
    training = np.concatenate(masks)
    return Split(training, ~training)


def _shuffled(size: int, count: int, stream: np.random.Generator) -> Mask:
    mask = np.arange(size) < count
    stream.shuffle(mask)
    return mask
