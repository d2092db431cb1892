"""The response to the theory's parameters, as further entries of the compressed tables' δ.

With t = (θ − θ₀)/unit, each term of `theory/response.py` is t^p times rows that depend on the PDF.
To first order about t0, and cut to a low rank, those rows are a sum over a few entries::

    e = t^p (offset + Pδ)

The first entry of a term has the offset 1 and P = 0, and the others have the offset 0. The tables
are linear in e, just as in δ. For DIS the first order is exact.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from n3fit.arrays import Floats, Tensor
from n3fit.compression.rows import VectorLayout
from n3fit.problem.problem import Problem

#: An entry multiplies a change of θ by one of the PDF, and fits keep both well below their units.
LOOSER = 30
#: Even the exact tables drop what is only rounding.
LEAST_TOLERANCE = 1e-6


class ResponseEntries(NamedTuple):
    """E entries, of K parameters. The methods take NumPy's arrays or the backend's tensors."""

    #: (E, K): 1 for the parameter of each entry.
    owners: Tensor
    #: (E, 1)
    powers: Tensor
    offsets: Tensor
    #: P (E, f)
    projection: Tensor

    def values(self, t: Tensor, delta: Tensor) -> Tensor:
        """Return e (E, replicas), from t (K, replicas) and δ (f, replicas)."""
        return (self.owners @ t) ** self.powers * (self.offsets + self.projection @ delta)

    def slopes(self, t: Tensor, delta: Tensor) -> tuple[Tensor, Tensor]:
        """Return each entry's slope (E, replicas) in its own Pδ, and that in its own t."""
        own = self.owners @ t
        in_t = self.powers * own ** (self.powers - 1) * (self.offsets + self.projection @ delta)
        return own**self.powers, in_t


def expand_response(
    problem: Problem,
    layout: VectorLayout,
    centre: Floats,
    prior: Floats,
    weights: Floats,
    tolerance: float,
) -> tuple[ResponseEntries, Floats]:
    """Return the entries, and the slopes (rows, E) of all the problem's rows in them.

    `weights` (rows,) turn a change of the rows into standard deviations of the data.
    """
    response, root = problem.response, np.linalg.cholesky(prior)
    terms, offsets, projections = [], [], [np.zeros((0, centre.size))]
    slopes = [np.zeros((len(weights), 0))]
    if response.terms:
        # Rows are at most quadratic in the PDF, so central differences are exact.
        changes = root.T.reshape(-1, *centre.shape)
        pdfs = np.array(
            [layout.unfold(f) for f in (centre, *(centre + changes), *(centre - changes))]
        )
        parts = [response.theory_rows(problem.x, some) for some in np.array_split(pdfs, 16)]
        at_t0, up, down = np.split(np.concatenate(parts, axis=1), [1, 1 + len(changes)], axis=1)
        for term, rows in response.term_rows(np.concatenate([at_t0, (up - down) / 2], axis=1)):
            rows *= response.parameters[term.parameter].unit ** term.power
            moves = rows[1:] * weights[: rows.shape[1]]
            squares, directions = np.linalg.eigh(moves @ moves.T)
            floor = LEAST_TOLERANCE**2 * squares[-1]
            kept = directions[:, squares > max((LOOSER * tolerance) ** 2, floor)]
            terms += [term] * (1 + kept.shape[1])
            offsets += [1.0] + [0.0] * kept.shape[1]
            projection = linalg.solve_triangular(root, kept, lower=True, trans="T").T
            projections.append(np.pad(projection, [(1, 0), (0, 0)]))
            columns = np.column_stack([rows[0], rows[1:].T @ kept])
            slopes.append(np.pad(columns, [(0, len(weights) - len(columns)), (0, 0)]))
    entries = ResponseEntries(
        np.eye(len(response.parameters))[[term.parameter for term in terms]],
        np.reshape([float(term.power) for term in terms], (-1, 1)),
        np.reshape(offsets, (-1, 1)),
        np.vstack(projections),
    )
    return entries, np.hstack(slopes)
