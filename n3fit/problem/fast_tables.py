"""The tables that training uses: the exact ones, expanded about the t0 set and compressed.

    δ        = f − centre
    rows     = constants + jacobian δ + (Pδ)ᵀ k (Pδ)        the last term for hadronic rows only
    features = rows[numerators] / rows[denominators] − shifts

Each block of the covariance has its own features z, and predicts `predictions + design z`. A
hadronic point or a ratio is a feature itself; a block's DIS points share a few dozen. After the
blocks' features, each followed by a constant 1, come the positivity and integrability values.
"""

from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Ints, Mask
from n3fit.flavours import EVOLUTION
from n3fit.problem.basis import merged_flavours
from n3fit.problem.cache import cache_key, cached
from n3fit.problem.compression import compress_linear, compress_quadratic, prior_covariance
from n3fit.problem.expansion import Layout, Row, list_rows
from n3fit.problem.problem import Problem
from n3fit.runcard import Fitting

#: Hadronic rows that probe similar x share their projection P, this many at most.
GROUP_SIZE = 64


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


@dataclass(frozen=True)
class FastTables:
    #: The evolution flavours that make up f.
    flavours: Ints
    centre: Floats
    constants: Floats
    jacobian: Floats
    #: P (groups, rank, f) and k (groups, rank, rank, rows), for the first groups × rows rows.
    projections: Floats
    forms: Floats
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


def fast_tables(problem: Problem, fitting: Fitting, accuracy: Accuracy) -> FastTables:
    """Return the tables for this basis, from the cache if they are there."""
    flavours, positions = merged_flavours(fitting)
    key = cache_key(problem.key, positions.tolist(), repr(accuracy))
    return cached(
        f"{accuracy.name} tables",
        key,
        lambda: _build(problem, flavours, Layout(problem.x, positions), accuracy),
        [FastTables],
    )


def _build(problem: Problem, flavours: Ints, layout: Layout, accuracy: Accuracy) -> FastTables:
    centre = problem.t0_pdf.T[flavours]
    prior = prior_covariance(problem.x, centre, problem.t0_pdf[:, EVOLUTION.index("sng")])
    xf = np.where(layout.positions >= 0, centre.T[:, layout.positions], 0)
    rows, above, below = list_rows(problem.all_observables)
    values = problem.rows(xf[None])[0]
    points = values[above] / np.append(values, 1)[below]
    jacobian = np.array([layout.linear(row) for row in rows])

    weights = _row_weights(problem, np.append(values, 1), above, below)
    groups = _group(rows, layout, xf, is_data=weights > 0)
    terms = []
    for group in groups:
        entries, forms = layout.quadratic([rows[index] for index in group])
        jacobian[np.ix_(group, entries)] += 2 * forms @ centre.ravel()[entries]
        spread = np.sqrt(np.sum(jacobian[group] @ prior * jacobian[group], axis=1))
        # Constraints have no uncertainty, so each is measured against its own spread.
        scale = weights[group] if weights[group].any() else 1 / np.where(spread > 0, spread, 1)
        if accuracy.rank is None:
            terms.append((entries, np.eye(len(entries)), forms))
        else:
            own_prior = prior[np.ix_(entries, entries)]
            terms.append((entries, *compress_quadratic(forms, scale, own_prior, accuracy.rank)))
    projections, all_forms = _stack(terms, centre.size)

    # From here on, rows are appended: the constant 1, then each block's DIS coordinates.
    one = len(rows)
    below = np.where(below < 0, one, below)
    is_linear = (below == one) & ~np.array([row.hadronic for row in rows])[above]
    jacobians = [jacobian, np.zeros((1, centre.size))]
    designs, features = [], []
    for block in problem.covariance.blocks:
        linear, others = is_linear[block.points], block.points[~is_linear[block.points]]
        design, coordinates = compress_linear(
            jacobian[above[block.points[linear]]],
            np.linalg.cholesky(block.matrix[np.ix_(linear, linear)]),
            prior,
            accuracy.tolerance,
        )
        unit = np.eye(len(linear))
        designs.append(np.hstack([unit[:, linear] @ design, unit[:, ~linear]]))
        start = sum(map(len, jacobians))
        jacobians.append(coordinates)
        features += [(start + n, one, 0.0) for n in range(len(coordinates))]
        features += [(above[n], below[n], points[n]) for n in others]
        features.append((one, one, 0.0))
    features += [(above[n], below[n], 0.0) for n in range(len(problem.data), len(points))]
    numerators, denominators, shifts = map(np.array, zip(*features, strict=True))

    # Keep the rows that features use, the hadronic groups first. Short groups repeat rows.
    sources = np.array([np.resize(group, all_forms.shape[-1]) for group in groups], int).ravel()
    order = np.concatenate([sources, np.setdiff1d([numerators, denominators], sources)])
    jacobian = np.vstack(jacobians)
    constants = np.concatenate([values, [1], np.zeros(len(jacobian) - one - 1)])
    position = np.zeros(len(jacobian), np.int32)
    position[order] = np.arange(len(order))
    return FastTables(
        flavours=flavours,
        centre=centre.ravel(),
        constants=constants[order],
        jacobian=jacobian[order],
        projections=projections,
        forms=all_forms,
        hadronic_sources=sources,
        numerators=position[numerators],
        denominators=position[denominators],
        shifts=shifts,
        designs=tuple(designs),
        block_order=np.argsort(np.concatenate([b.points for b in problem.covariance.blocks])),
        predictions=points[: len(problem.data)],
    )


def _row_weights(problem: Problem, values: Floats, above: Ints, below: Ints) -> Floats:
    """Return by how many standard deviations a unit change of each row moves the data."""
    above, below = above[: len(problem.data)], below[: len(problem.data)]
    squares = 1 / (problem.covariance.diagonal() * values[below] ** 2)
    total = np.zeros(len(values))
    np.add.at(total, above, squares)
    np.add.at(total, below, squares * (values[above] / values[below]) ** 2)
    return np.sqrt(total[:-1])


def _group(rows: list[Row], layout: Layout, xf: Floats, is_data: Mask) -> list[Ints]:
    """Split the hadronic rows into groups of similar x, keeping data and constraints apart."""
    hadronic = np.array([row.hadronic for row in rows])
    groups = []
    for chosen in map(np.flatnonzero, (hadronic & is_data, hadronic & ~is_data)):
        if len(chosen):
            order = np.argsort([layout.typical_x(rows[n], xf) for n in chosen], kind="stable")
            groups += np.array_split(chosen[order], -(-len(chosen) // GROUP_SIZE))
    return groups


def _stack(terms: list[tuple[Ints, Floats, Floats]], size: int) -> tuple[Floats, Floats]:
    """Pad the groups' (entries, P, k) to one shape, so that one product serves them all."""
    rank = max((len(projection) for _, projection, _ in terms), default=0)
    rows = max((len(forms) for _, _, forms in terms), default=0)
    projections = np.zeros((len(terms), rank, size))
    stacked = np.zeros((len(terms), rank, rank, rows))
    for group, (entries, projection, forms) in enumerate(terms):
        own = len(projection)
        projections[group][:own, entries] = projection
        stacked[group, :own, :own] = np.moveaxis(forms[np.arange(rows) % len(forms)], 0, -1)
    return projections, stacked
