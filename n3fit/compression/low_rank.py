"""Low-rank forms of the FK tables, accurate for the likely changes δ = f − f0 of a fit.

f0 is the t0 PDF. A smooth prior on δ decides which directions are kept, and nothing else: the
errors that remain are measured against the exact tables during training.
"""

import math
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg

from n3fit.arrays import Floats, Ints
from n3fit.compression.rows import Row, VectorLayout, stretch
from n3fit.data.blocks import Block

#: The prior's width: this share of each flavour plus that share of the singlet.
FLAVOUR_SHARE, SINGLET_SHARE = 0.1, 0.01
#: Its correlation length in `stretch(x)`: four steps of the usual 50-point grid.
CORRELATION_LENGTH = 1.7


def prior_covariance(x: Floats, centre: Floats, singlet: Floats) -> Floats:
    """Return the covariance of a smooth δ about `centre` (flavours, x), with a Matérn kernel."""
    distance = np.sqrt(5) * np.abs(np.subtract.outer(stretch(x), stretch(x))) / CORRELATION_LENGTH
    correlation = (1 + distance + distance**2 / 3) * np.exp(-distance) + 1e-6 * np.eye(len(x))
    # The floor leaves room where the t0 set vanishes and the fit need not.
    widths = FLAVOUR_SHARE * np.abs(centre) + SINGLET_SHARE * np.abs(singlet) + 1e-6
    return np.asarray(linalg.block_diag(*(np.outer(w, w) * correlation for w in widths)))


def compress_linear(
    jacobian: Floats, covariance: Block, prior: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Factor `jacobian` (points, f) as design (points, rank) @ coordinates (rank, f).

    Directions in which the prior moves the predictions by less than `tolerance` standard deviations
    of the points' `covariance` are dropped.
    """
    whitened = covariance.whiten(jacobian)
    left, spread, _ = np.linalg.svd(whitened @ np.linalg.cholesky(prior), full_matrices=False)
    kept = left[:, spread > tolerance]
    return covariance.unwhiten(kept), kept.T @ whitened


def compress_quadratic(
    forms: Floats, weights: Floats, prior: Floats, rank: int
) -> tuple[Floats, Floats]:
    """Return P (rank, n) and k (rows, rank, rank) such that δᵀK δ ≈ (Pδ)ᵀ k (Pδ) for all `forms`.

    With prior = LLᵀ, the directions kept are the leading eigenvectors of Σ (weight LᵀKL)².
    """
    root = np.linalg.cholesky(prior)
    size = len(root)
    # Single precision is enough to choose directions, and twice as fast.
    halves = (forms * weights[:, None, None]).astype(np.float32) @ root.astype(np.float32)
    stacked = (root.T.astype(np.float32) @ halves).reshape(-1, size)
    directions = np.linalg.eigh((stacked.T @ stacked).astype(float))[1][:, ::-1][:, :rank]
    basis = root @ directions
    projection = linalg.solve_triangular(root, directions, lower=True, trans="T").T
    return projection, basis.T @ (forms @ basis)


#: Rows that probe similar x share their projection P, this many at most.
GROUP_SIZE = 64


@dataclass(frozen=True)
class QuadraticTerms:
    """Groups of one rank are stacked, so that one product serves them: short ones repeat rows."""

    #: The index of each row of the stacks.
    sources: Ints
    #: (all rows, f): the slope 2K·centre.
    slopes: Floats
    #: P (groups, rank, f) and k (groups, rank, size, rank) of each stack.
    projections: tuple[Floats, ...]
    forms: tuple[Floats, ...]


class _Group(NamedTuple):
    rows: Ints
    #: The entries of f that `projection` takes.
    entries: Ints
    projection: Floats
    forms: Floats


def quadratic_terms(
    rows: list[Row],
    layout: VectorLayout,
    centre: Floats,
    prior: Floats,
    weights: Floats,
    rank: int | None,
) -> QuadraticTerms:
    """Expand about `centre` (flavours, x). `weights` says how much each row matters to the χ²."""
    groups = _group(rows, layout, centre, weights)
    slopes = np.zeros((len(rows), centre.size))
    terms: list[_Group] = []
    for group in groups:
        entries, forms = layout.quadratic([rows[index] for index in group])
        slope = slopes[np.ix_(group, entries)] = 2 * forms @ centre.ravel()[entries]
        if rank is None:
            terms.append(_Group(group, entries, np.eye(len(entries)), forms))
            continue
        scale, local_prior = weights[group], prior[np.ix_(entries, entries)]
        if not scale.any():
            # Constraints have no uncertainty, so each is measured against its own spread.
            spread = np.sqrt(np.sum(slope @ local_prior * slope, axis=1))
            scale = 1 / np.where(spread > 0, spread, 1)
        terms.append(_Group(group, entries, *compress_quadratic(forms, scale, local_prior, rank)))

    stacks = [list(same) for _, same in groupby(terms, key=lambda term: len(term.projection))]
    del terms
    sources, projections, stacked = [np.zeros(0, int)], [], []
    while stacks:  # Letting go of each stack's forms halves the memory that exact tables need.
        stack = stacks.pop(0)
        size = max(len(term.rows) for term in stack)
        sources += [np.resize(term.rows, size) for term in stack]
        projections.append(np.zeros((len(stack), len(stack[0].projection), centre.size)))
        for term, projection in zip(stack, projections[-1], strict=True):
            projection[:, term.entries] = term.projection
        repeated = [term.forms[np.arange(size) % len(term.rows)] for term in stack]
        stacked.append(np.ascontiguousarray(np.swapaxes(repeated, 1, 2)))
    return QuadraticTerms(np.concatenate(sources), slopes, tuple(projections), tuple(stacked))


def _group(rows: list[Row], layout: VectorLayout, centre: Floats, weights: Floats) -> list[Ints]:
    """Split the hadronic rows into groups of similar x, keeping data and constraints apart."""
    hadronic, xf = np.array([row.hadronic for row in rows]), layout.unfold(centre)
    groups: list[Ints] = []
    for is_data in (True, False):
        chosen = np.flatnonzero(hadronic & ((weights > 0) == is_data))
        if len(chosen):
            order = np.argsort([layout.typical_x(rows[n], xf) for n in chosen], kind="stable")
            groups += np.array_split(chosen[order], math.ceil(len(chosen) / GROUP_SIZE))
    return groups


#: Bands begin at multiples of this many rows.
GRAIN = 12


#: One more product costs about as much as this many entries of the matrix.
OVERHEAD = 12_000


def split_strips(matrix: Floats) -> list[Floats]:
    """Split into strips of consecutive rows, each without its leading columns of zeros.

    There are many such zeros, because a measurement depends only on the PDF above its own x.
    """
    rows, columns = matrix.shape
    is_set = matrix != 0
    widths = np.where(is_set.any(axis=1), columns - is_set.argmax(axis=1), 1)
    edges = np.array([*range(0, rows, GRAIN), rows])
    grain_widths = np.maximum.reduceat(widths, edges[:-1])
    # The cheapest cover of the rows before each edge: its cost, and its own edges.
    costs, paths = np.zeros(len(edges), int), [[0]]
    for index, end in enumerate(edges[1:], start=1):
        widest = np.maximum.accumulate(grain_widths[index - 1 :: -1])[::-1]
        totals = costs[:index] + OVERHEAD + (end - edges[:index]) * widest
        costs[index] = totals.min()
        paths.append(min([*paths[n], end] for n in np.flatnonzero(totals == costs[index])))
    path = paths[-1]
    return [matrix[start:end, columns - widths[start:end].max() :] for start, end in pairwise(path)]
