"""The compressed FK tables: the exact ones, expanded about the t0 PDF and cut to a low rank.

f is the PDF as one vector, and a row is one bin of a numerator or of a denominator::

    δ    = f − centre
    rows = constants + jacobian δ + (Pδ)ᵀ k (Pδ)        the last term for hadronic rows only
    z    = rows[numerators] / rows[denominators] − shifts

z are the *compressed predictions*. Each block of the covariance has its own, and predicts its data
as `predictions + design z`. A hadronic point or a ratio is an entry of z itself, while all the DIS
points of a block share a few dozen entries. Each block's z end with a constant 1. After the blocks
come the values of the positivity and integrability sets. If parameters of the theory are fitted,
δ ends with the further entries of `response.py`.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from n3fit.arrays import Floats, Ints, Mask
from n3fit.cache import cache_key, cached
from n3fit.compression.low_rank import compress_linear, prior_covariance, quadratic_terms
from n3fit.compression.response import ResponseEntries, expand_response
from n3fit.compression.rows import VectorLayout, list_rows
from n3fit.data import AnyMatrix, LargeBlock, StructuredMatrix
from n3fit.data.blocks import Block
from n3fit.flavours import distinct_flavours
from n3fit.problem.problem import Problem
from n3fit.runcard import Fitting, Parameters
from n3fit.theory import rows_of_points

#: A large block's design matrix is stored whole for up to this many hadronic points and ratios.
WHOLE_DESIGN = 2_000


@dataclass(frozen=True)
class Accuracy:
    """How far the tables and the sum-rule integrals are simplified."""

    name: str
    #: The rank of each group's quadratic term; None keeps it whole.
    rank: int | None
    #: DIS directions that move the data by fewer standard deviations than this are dropped.
    tolerance: float
    #: Each interval of the sum rules' quadrature is divided into this many.
    subintervals: int


FAST = Accuracy("fast", rank=16, tolerance=3e-3, subintervals=1)
TIGHT = Accuracy("tight", rank=48, tolerance=1e-4, subintervals=5)
EXACT = Accuracy("exact", rank=None, tolerance=0.0, subintervals=40)


def first_accuracy(parameters: Parameters, exact_tables: bool) -> Accuracy:
    """Return the accuracy at which a replica starts.

    Feature scaling drops (1−x)^β, so at large x its PDFs stray far from t0. There the fast tables
    show Drell-Yan cross sections as negative that are not, and their penalty swamps the χ².
    """
    if exact_tables:
        return EXACT
    return TIGHT if parameters.feature_scaling_points else FAST


@dataclass(frozen=True)
class CompressedTables:
    #: The evolution flavours that make up f.
    flavours: Ints
    #: f of the t0 PDF, about which the tables are expanded.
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
    #: (points, entries of z) for each block of the covariance.
    design_matrices: tuple[AnyMatrix, ...]
    #: (N,): where each point is when the blocks are put end to end.
    block_order: Ints
    #: (N,) at the centre.
    predictions: Floats
    #: The arrays of `entries`.
    response: tuple[Floats, ...]

    @property
    def entries(self) -> ResponseEntries:
        return ResponseEntries(*self.response)

    @cached_property
    def digest(self) -> str:
        """A hash that tells whether corrections to the `constants` of other tables fit these."""
        return hashlib.sha256(np.ascontiguousarray(self.jacobian).data).hexdigest()

    def exact_rows(self, xf: Floats, problem_rows: Floats, t: Floats) -> Floats:
        """Return `rows` without compression, from xf (M, x, 14), its rows, and t (M, K)."""
        delta = xf[:, :, self.flavours].swapaxes(1, 2).reshape(len(xf), -1) - self.centre
        delta = np.hstack([delta, self.entries.values(t.T, delta.T).T])
        rows: Floats = self.constants + delta @ self.jacobian.T
        rows[:, : len(self.hadronic_sources)] = problem_rows[:, self.hadronic_sources]
        return rows

    def predict(self, z: Floats) -> Floats:
        """Return the predictions (M, N) that the compressed ones, z (M, n), stand for."""
        ends = np.cumsum([design.shape[1] + 1 for design in self.design_matrices])
        pairs = zip(np.split(z, ends, axis=1), self.design_matrices, strict=False)
        changes = np.hstack([part[:, :-1] @ design.T for part, design in pairs])
        return np.asarray(self.predictions + changes[:, self.block_order])


class _Entry(NamedTuple):
    numerator: int
    denominator: int
    shift: float = 0.0


def compress_tables(problem: Problem, fitting: Fitting, accuracy: Accuracy) -> CompressedTables:
    """Return the tables for this basis, from the cache if they are there."""
    flavours, positions = distinct_flavours(
        fitting.all_flavours(problem.has_photon), fitting.sum_rules
    )
    return cached(
        f"{accuracy.name} tables",
        cache_key(problem.key, flavours.tolist(), positions.tolist(), repr(accuracy)),
        lambda: _build(problem, flavours, VectorLayout(problem.x, positions), accuracy),
        [CompressedTables, StructuredMatrix],
    )


def _build(
    problem: Problem, flavours: Ints, layout: VectorLayout, accuracy: Accuracy
) -> CompressedTables:
    centre, blocks = problem.t0_pdf.T[flavours], problem.covariance.blocks
    prior = prior_covariance(problem.x, centre, problem.pdf_size)

    # After the problem's rows comes the constant 1, and then each block's DIS coordinates.
    rows = list_rows(problem.all_observables)
    above, below = rows_of_points(problem.all_observables)
    one = len(rows)
    values = np.append(problem.rows(layout.unfold(centre)[None]), 1)
    points = values[above] / values[below]
    weights = _row_weights(problem, values, above, below)
    quadratic = quadratic_terms(rows, layout, centre, prior, weights, accuracy.rank)
    entries, in_entries = expand_response(
        problem, layout, centre, prior, weights, accuracy.tolerance
    )
    prior, added = linalg.block_diag(prior, np.eye(in_entries.shape[1])), (0, in_entries.shape[1])
    slopes: list[Floats] = [
        np.hstack([quadratic.slopes + [layout.linear(row) for row in rows], in_entries]),
        np.zeros((1, len(prior))),
    ]

    is_linear = (below == one) & ~np.array([row.hadronic for row in rows])[above]
    design_matrices, z = [], []
    for block in blocks:
        linear = is_linear[block.points]
        design, coordinates = _factor(
            block, linear, slopes[0][above[block.points]], prior, accuracy
        )
        start = sum(map(len, slopes))
        design_matrices.append(design)
        slopes.append(coordinates)
        z += [_Entry(start + n, one) for n in range(len(coordinates))]
        z += [_Entry(above[n], below[n], points[n]) for n in block.points[~linear]]
        z.append(_Entry(one, one))
    z += [_Entry(above[n], below[n]) for n in range(len(problem.data), len(points))]
    numerators, denominators, shifts = map(np.array, zip(*z, strict=True))

    # Keep only the rows that z needs, with the hadronic groups first and the rest by their x.
    jacobian, sources = np.vstack(slopes), quadratic.sources
    others = np.setdiff1d([numerators, denominators], sources)
    touched = jacobian[others, : centre.size].reshape(len(others), -1, len(problem.x)).any(axis=1)
    kept = np.concatenate([sources, others[np.argsort(-touched.argmax(axis=1), kind="stable")]])
    position = np.zeros(len(jacobian), np.int32)
    position[kept] = np.arange(len(kept))
    return CompressedTables(
        flavours=flavours,
        centre=centre.ravel(),
        constants=np.pad(values, (0, len(jacobian) - len(values)))[kept],
        jacobian=jacobian[kept],
        projections=tuple(np.pad(each, [(0, 0), (0, 0), added]) for each in quadratic.projections),
        forms=quadratic.forms,
        hadronic_sources=sources,
        numerators=position[numerators],
        denominators=position[denominators],
        shifts=shifts,
        design_matrices=tuple(design_matrices),
        block_order=np.argsort(np.concatenate([block.points for block in blocks])),
        predictions=points[: len(problem.data)],
        response=tuple(entries),
    )


def _factor(
    block: Block, linear: Mask, slopes: Floats, prior: Floats, accuracy: Accuracy
) -> tuple[AnyMatrix, Floats]:
    """Return a block's design, and the coordinates (rank, f) that its `linear` points share."""
    shared, coordinates = compress_linear(
        slopes[linear], block.select(linear), prior, accuracy.tolerance
    )
    rank, others = len(coordinates), np.flatnonzero(~linear)
    design = np.zeros((len(linear), rank))
    design[linear] = shared
    # Each of the other points is an entry of z itself.
    entries = np.ones(len(others)), (others, rank + np.arange(len(others)))
    own = sparse.csr_array(entries, shape=(len(linear), rank + len(others)))
    if isinstance(block, LargeBlock) and len(others) > WHOLE_DESIGN:
        return StructuredMatrix.of(own, design, np.eye(rank, own.shape[1])), coordinates
    return np.hstack([design, own[:, rank:].toarray()]), coordinates


def _row_weights(problem: Problem, values: Floats, above: Ints, below: Ints) -> Floats:
    """Return by how many standard deviations a unit change of each row moves the data."""
    above, below = above[: len(problem.data)], below[: len(problem.data)]
    squares = 1 / (problem.covariance.diagonal() * values[below] ** 2)
    total = np.zeros(len(values))
    np.add.at(total, above, squares)
    np.add.at(total, below, squares * (values[above] / values[below]) ** 2)
    return np.sqrt(total[:-1])
