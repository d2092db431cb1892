"""The hadronic rows about the t0 set: an exact slope, and a low-rank quadratic term."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.problem.compression import compress_quadratic
from n3fit.problem.expansion import Layout, Row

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
    layout: Layout,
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
        scale, own_prior = weights[group], prior[np.ix_(entries, entries)]
        if not scale.any():
            # Constraints have no uncertainty, so each is measured against its own spread.
            spread = np.sqrt(np.sum(slope @ own_prior * slope, axis=1))
            scale = 1 / np.where(spread > 0, spread, 1)
        terms.append(_Group(group, entries, *compress_quadratic(forms, scale, own_prior, rank)))

    stacks = [list(own) for _, own in groupby(terms, key=lambda term: len(term.projection))]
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


def _group(rows: list[Row], layout: Layout, centre: Floats, weights: Floats) -> list[Ints]:
    """Split the hadronic rows into groups of similar x, keeping data and constraints apart."""
    hadronic, xf = np.array([row.hadronic for row in rows]), layout.unfold(centre)
    groups: list[Ints] = []
    for is_data in (True, False):
        if len(chosen := np.flatnonzero(hadronic & ((weights > 0) == is_data))):
            order = np.argsort([layout.typical_x(rows[n], xf) for n in chosen], kind="stable")
            groups += np.array_split(chosen[order], -(-len(chosen) // GROUP_SIZE))
    return groups
