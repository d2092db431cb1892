"""The diagonal basis, in which data are uncorrelated and so can be split without loss.

With σ = √diag C, write the correlation matrix as V Λ Vᵀ and let R = Vᵀ diag(1/σ). Then

    χ² = Σ_k (R (D − T))_k² / Λ_k.
"""

from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data.covariance import Covariance


@dataclass(frozen=True)
class ModeBlock:
    """The n modes of one block of the covariance."""

    points: Ints  #: (n,) indices into the concatenated data
    modes: Ints  #: (n,) ascending positions among all modes
    rotation: Floats  #: (modes, points), this block of R


@dataclass(frozen=True)
class Eigenmodes:
    values: Floats  #: (N,) Λ, ascending: the variance of each mode
    blocks: tuple[ModeBlock, ...]

    def rotate(self, vectors: Floats) -> Floats:
        """Apply R: (..., points) to (..., modes)."""
        rotated = np.empty(vectors.shape)
        for block in self.blocks:
            rotated[..., block.modes] = vectors[..., block.points] @ block.rotation.T
        return rotated


def eigenmodes(covariance: Covariance) -> Eigenmodes:
    """Diagonalise each block, so that no mode mixes points of two blocks."""
    spectra, rotations = [], []
    for block in covariance.blocks:
        sigma = np.sqrt(block.matrix.diagonal())
        values, vectors = np.linalg.eigh(block.matrix / np.outer(sigma, sigma))
        spectra.append(values)
        rotations.append(np.ascontiguousarray(_with_fixed_signs(vectors.T) / sigma))

    values = np.concatenate(spectra)
    order = np.argsort(values, kind="stable")
    positions = np.split(np.argsort(order), np.cumsum([len(each) for each in spectra])[:-1])
    blocks = zip(covariance.blocks, positions, rotations, strict=True)
    return Eigenmodes(
        values[order],
        tuple(ModeBlock(block.points, modes, rotation) for block, modes, rotation in blocks),
    )


def _with_fixed_signs(rows: Floats) -> Floats:
    """Make each row's first large entry positive. (The largest is often tied, up to rounding.)"""
    sizes = np.abs(rows)
    first = (sizes > 0.9 * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    signs: Floats = np.sign(rows[np.arange(len(rows)), first])
    return rows * signs[:, None]
