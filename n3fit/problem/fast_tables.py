"""The tables that training uses: the exact ones, expanded about the t0 set and compressed.

    δ        = f − centre
    rows     = constants + jacobian δ + (Pδ)ᵀ k (Pδ)        the last term for hadronic rows only
    features = rows[numerators] / rows[denominators] − shifts

Each block of the covariance has its own features z, and predicts `predictions + design z`. A
hadronic point or a ratio is a feature itself; a block's DIS points share a few dozen. After the
blocks' features, each followed by a constant 1, come the positivity and integrability values.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.runcard import Parameters


@dataclass(frozen=True)
class Accuracy:
    """How far the tables and the sum-rule integrals are simplified."""

    name: str
    #: The rank of each group's quadratic term; None keeps it whole.
    rank: int | None
    #: DIS directions that move the data by fewer standard deviations than this are dropped.
    tolerance: float
    #: The number of pieces into which the sum rules' quadrature is refined.
    pieces: int


FAST = Accuracy("fast", rank=16, tolerance=3e-3, pieces=1)
TIGHT = Accuracy("tight", rank=48, tolerance=1e-4, pieces=5)
EXACT = Accuracy("exact", rank=None, tolerance=0.0, pieces=40)


def first_accuracy(parameters: Parameters, exact_tables: bool) -> Accuracy:
    """Return the accuracy at which a replica starts.

    Feature scaling drops (1−x)^β, so at large x its PDFs stray far from t0. There the fast tables
    show Drell-Yan cross sections as negative that are not, and their penalty swamps the χ².
    """
    if exact_tables:
        return EXACT
    return TIGHT if parameters.feature_scaling_points else FAST


@dataclass(frozen=True)
class FastTables:
    #: The evolution flavours that make up f.
    flavours: Ints
    centre: Floats
    constants: Floats
    jacobian: Floats
    #: P (groups, rank, f) and k (groups, rank, size, rank) for each stack of groups of rows. These
    #: rows come first, in this order.
    projections: tuple[Floats, ...]
    forms: tuple[Floats, ...]
    #: Where those rows are in `Problem.rows`.
    hadronic_sources: Ints
    numerators: Ints
    denominators: Ints
    shifts: Floats
    #: (points, features) for each block of the covariance.
    designs: tuple[Floats, ...]
    #: (N,): where each point is when the blocks are put end to end.
    block_order: Ints
    #: (N,) at the centre.
    predictions: Floats

    @cached_property
    def layout(self) -> str:
        """A hash that tells whether corrections to the `constants` of other tables fit these."""
        return hashlib.sha256(np.ascontiguousarray(self.jacobian).data).hexdigest()

    def exact_rows(self, xf: Floats, problem_rows: Floats) -> Floats:
        """Return what `rows` would be without compression, from xf (M, x, 14) and its rows."""
        delta = xf[:, :, self.flavours].swapaxes(1, 2).reshape(len(xf), -1) - self.centre
        rows: Floats = self.constants + delta @ self.jacobian.T
        rows[:, : len(self.hadronic_sources)] = problem_rows[:, self.hadronic_sources]
        return rows

    def predict(self, features: Floats) -> Floats:
        """Return the predictions (M, N) that features (M, n) stand for."""
        ends = np.cumsum([design.shape[1] + 1 for design in self.designs])
        pairs = zip(np.split(features, ends, axis=1), self.designs, strict=False)
        changes = np.hstack([own[:, :-1] @ design.T for own, design in pairs])
        return np.asarray(self.predictions + changes[:, self.block_order])
