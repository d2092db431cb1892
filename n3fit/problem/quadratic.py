"""The hadronic rows about the t0 set: an exact slope, and a low-rank quadratic term."""

from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.problem.compression import compress_quadratic
from n3fit.problem.expansion import Layout, Row

#: Rows that probe similar x share their projection P, this many at most.
GROUP_SIZE = 64


@dataclass(frozen=True)
class QuadraticTerms:
    """Groups are padded to one shape, so that one product serves all: short ones repeat rows."""

    #: (groups × size,): the index of each row.
    sources: Ints
    #: (all rows, f): the slope 2K·centre.
    slopes: Floats
    #: P (groups, rank, f) and k (groups, rank, size, rank).
    projections: Floats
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
    size = max(map(len, groups), default=0)
    slopes = np.zeros((len(rows), centre.size))
    terms: list[tuple[Ints, Floats, Floats]] = []
    for group in groups:
        entries, forms = layout.quadratic([rows[index] for index in group])
        slope = slopes[np.ix_(group, entries)] = 2 * forms @ centre.ravel()[entries]
        if rank is None:
            terms.append((entries, np.eye(len(entries)), forms))
            continue
        scale, own_prior = weights[group], prior[np.ix_(entries, entries)]
        if not scale.any():
            # Constraints have no uncertainty, so each is measured against its own spread.
            spread = np.sqrt(np.sum(slope @ own_prior * slope, axis=1))
            scale = 1 / np.where(spread > 0, spread, 1)
        terms.append((entries, *compress_quadratic(forms, scale, own_prior, rank)))

    widest = max((len(projection) for _, projection, _ in terms), default=0)
    projections = np.zeros((len(groups), widest, centre.size))
    stacked = np.zeros((len(groups), widest, size, widest))
    while terms:  # Letting go of each group's forms halves the memory that exact tables need.
        entries, projection, forms = terms.pop()
        index, own = len(terms), len(projection)
        projections[index][:own, entries] = projection
        stacked[index, :own, :, :own] = forms[np.arange(size) % len(forms)].swapaxes(0, 1)
    sources = np.array([np.resize(group, size) for group in groups], int).ravel()
    return QuadraticTerms(sources, slopes, projections, stacked)


def _group(rows: list[Row], layout: Layout, centre: Floats, weights: Floats) -> list[Ints]:
    """Split the hadronic rows into groups of similar x, keeping data and constraints apart."""
    hadronic, xf = np.array([row.hadronic for row in rows]), layout.unfold(centre)
    groups: list[Ints] = []
    for is_data in (True, False):
        if len(chosen := np.flatnonzero(hadronic & ((weights > 0) == is_data))):
            order = np.argsort([layout.typical_x(rows[n], xf) for n in chosen], kind="stable")
            groups += np.array_split(chosen[order], -(-len(chosen) // GROUP_SIZE))
    return groups
