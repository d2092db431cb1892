"""The tables of a polarised fit, whose unpolarised legs take a fixed PDF set.

With that set put in, a table with one leg of each kind is linear in the polarised PDF, and one with
no polarised leg is a constant. So g1/F1 and the spin asymmetries need no ratio. Positivity is the
bound of NNPDFpol2.0 (arXiv:2503.11814), with the uncertainty σ of the unpolarised f::

    f + n_std σ − |Δf| ≥ 0

A fit imposes it as two linear bounds, one for each sign of Δf.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError
from n3fit.theory.fktable import FKTable, Observable
from n3fit.theory.sums import TableTerm, signed_sum

#: The operations of such bounds. They add up their operands, unpolarised and polarised ones apart.
BOUNDS = {"SUBTRACT_ABS": ((1, 1), ()), "SUBTRACT_ABSPAIR": ((1, 1, 1, 1), ())}


@dataclass(frozen=True, eq=False)
class Unpolarised:
    """The fixed set. Its functions take the nodes x, and return xf at Q0 in the evolution basis."""

    name: str
    #: (1, x, 14)
    central: Callable[[Floats], Floats]
    #: (K, x, 14): shifts whose squares add up to (n_std σ)².
    shifts: Callable[[Floats], Floats]


def polarised_observable(
    name: str,
    operands: Sequence[Sequence[TableTerm]],
    signs: tuple[tuple[int, ...], tuple[int, ...]],
    unpolarised: Unpolarised,
    kept: Ints,
    *,
    is_bound: bool,
) -> Observable:
    """Reduce a dataset's operands, with the `signs` of its numerator and denominator, to one."""
    fitted = [
        [_folded(t, unpolarised) for t in each if any(t.table.polarised)] for each in operands
    ]
    fixed = [[term for term in each if not any(term.table.polarised)] for each in operands]
    above, below = (signed_sum(fitted, side) for side in signs)
    fixed_above, fixed_below = (signed_sum(fixed, side) for side in signs)
    if not above or (below and fixed_below) or bool(fixed_above) != is_bound:
        raise InputError(
            f"{name} does not have the polarised FK tables that a polarised fit needs. Remove the "
            "dataset, or choose a polarised theory."
        )
    if is_bound:
        shifts = _values(fixed_above, unpolarised.shifts)
        bound = _values(fixed_above, unpolarised.central)[0] + np.linalg.norm(shifts, axis=0)
        _require_positive(bound, name, unpolarised, kept, "the bound")
        both = (replace(t, values=np.concatenate([-t.values, t.values])) for t in above)
        return Observable(name, tuple(both), constant=np.tile(bound, 2), is_two_sided=True)
    if fixed_below:
        divisors = _values(fixed_below, unpolarised.central)[0]
        _require_positive(divisors, name, unpolarised, kept, "the denominator")
        above = tuple(replace(t, values=(t.values.T / divisors).T) for t in above)
    return Observable(name, above, below)


def _folded(term: TableTerm, unpolarised: Unpolarised) -> TableTerm:
    """Put the fixed set into any unpolarised leg of a table that also has a polarised one."""
    table = term.table
    if all(table.polarised):
        return term
    leg = table.polarised.index(False)
    xf = unpolarised.central(table.x)[0].T[table.channels[:, leg]]  # (channels, x)
    values = np.einsum(("ncji,cj->nci", "ncij,cj->nci")[leg], table.values, xf)
    return term._replace(table=FKTable(table.x, table.channels[:, [1 - leg]], values))


def _values(tables: Sequence[FKTable], pdfs: Callable[[Floats], Floats]) -> Floats:
    return np.asarray(sum(table.convolve(table.x, pdfs(table.x)) for table in tables))


def _require_positive(
    values: Floats, name: str, unpolarised: Unpolarised, kept: Ints, what: str
) -> None:
    if not (values > 0).all():
        raise InputError(
            f"{name}: with the unpolarised set {unpolarised.name}, {what} is not positive at point "
            f"{kept[np.argmin(values > 0)]}. Cut the point by a rule, or choose another set."
        )
