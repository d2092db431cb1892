"""The diagonal basis, and the split of the data into a training and a validation set.

Splitting correlated points loses the correlations between the two sets. In the diagonal basis there
are none to lose. With s = √diag C, write the correlation matrix as V Λ Vᵀ, and let
R = Vᵀ diag(1/s). The eigenmodes R D are then uncorrelated, with the variances Λ, and::

    χ² = Σ_k (R (D − T))_k² / Λ_k

The eigenvectors of a `LargeBlock` would fill a dense matrix. Its modes are its whitened points
instead, which are just as uncorrelated, and have Λ = 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Ints, Mask
from n3fit.data.blocks import LargeBlock
from n3fit.data.covariance import Covariance
from n3fit.data.dataset import Dataset
from n3fit.data.pseudodata import ALL, named_stream
from n3fit.data.structured import AnyMatrix


@dataclass(frozen=True)
class ModeBlock:
    """The n modes of one block of the covariance."""

    points: Ints  #: (n,) indices into the concatenated data
    modes: Ints  #: (n,) ascending positions among all modes
    rotation: AnyMatrix  #: (modes, points), this block of R


@dataclass(frozen=True)
class Eigenmodes:
    """The diagonal basis of a covariance. `eigenmodes` makes one."""

    values: Floats  #: (N,) Λ, ascending: the variance of each mode
    blocks: tuple[ModeBlock, ...]

    def rotate(self, vectors: Floats) -> Floats:
        """Apply R: (..., points) to (..., modes)."""
        rotated = np.empty(vectors.shape)
        for block in self.blocks:
            rotated[..., block.modes] = vectors[..., block.points] @ block.rotation.T
        return rotated


def eigenmodes(covariance: Covariance) -> Eigenmodes:
    """Find the diagonal basis, block by block, so that no mode mixes points of two blocks.

    Args:
        covariance: The covariance of N points.

    Returns:
        The N eigenvalues of the correlation matrix, and the rotation R to its eigenmodes.

    Example:
        >>> modes = eigenmodes(Covariance.of(np.array([[2.0, 1.0], [1.0, 2.0]])))
        >>> modes.values.round(6).tolist()
        [0.5, 1.5]
    """
    spectra: list[Floats] = []
    rotations: list[AnyMatrix] = []
    for block in covariance.blocks:
        if isinstance(block, LargeBlock):
            spectra.append(np.ones(len(block.points)))
            rotations.append(block.whitening)
            continue
        sigma = np.sqrt(block.matrix.diagonal())
        values, vectors = np.linalg.eigh(block.matrix / np.outer(sigma, sigma))
        spectra.append(values)
        rotations.append(np.ascontiguousarray(_with_fixed_signs(vectors.T) / sigma))

    values = np.concatenate(spectra)
    order = np.argsort(values, kind="stable")
    points = [block.points for block in covariance.blocks]
    modes = np.split(np.argsort(order), np.cumsum(list(map(len, points)))[:-1])
    return Eigenmodes(values[order], tuple(map(ModeBlock, points, modes, rotations)))


def _with_fixed_signs(rows: Floats) -> Floats:
    """Make each row's first large entry positive. (The largest is often tied, up to rounding.)"""
    sizes = np.abs(rows)
    first = (sizes > 0.9 * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    signs: Floats = np.sign(rows[np.arange(len(rows)), first])
    return rows * signs[:, None]


@dataclass(frozen=True)
class Split:
    """Two masks over eigenmodes or data points: disjoint, or equal under mirrored validation."""

    training: Mask
    validation: Mask


def split_modes(values: Floats, fraction: float, threshold: float, seed: int) -> Split:
    """Train on `fraction` of the modes. Those with eigenvalues below `threshold` are not used."""
    training = _random_mask(len(values), int(len(values) * fraction), named_stream(seed, ALL))
    usable = values >= threshold
    return Split(training & usable, ~training & usable)


def split_points(
    datasets: Sequence[Dataset], fractions: Sequence[float], groups: Sequence[str], seed: int
) -> Split:
    """Train on the given fraction of each dataset. The datasets of one group share a stream."""
    streams = {group: named_stream(seed, group) for group in groups}
    masks = []
    for dataset, fraction, group in zip(datasets, fractions, groups, strict=True):
        size, stream = len(dataset.central), streams[group]
        # Rounding down would keep the smallest datasets out of every replica's training.
        count = int(size * fraction) or int(stream.random() < fraction)
        masks.append(_random_mask(size, count, stream))
    training = np.concatenate(masks)
    return Split(training, ~training)


def _random_mask(size: int, count: int, stream: np.random.Generator) -> Mask:
    """Choose `count` of `size` entries at random."""
    mask = np.arange(size) < count
    stream.shuffle(mask)
    return mask
