"""Which of a table's uncertainties a matrix of correlations belongs to.

Experiments publish the correlations of their statistical errors, of their systematic ones, or of
the total, with or without the luminosity. Unlike a covariance, such a matrix has no size by which
to tell. So the user's options decide, or its captions, or else the table's column of totals.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats
from n3fit.constrain.tables import totals
from n3fit.constrain.tables.table import (
    BinMatrix,
    ErrorOptions,
    ErrorSource,
    Sources,
    among,
    labels,
    quadrature,
    without,
)
from n3fit.constrain.tables.totals import TotalError
from n3fit.data import Covariance
from n3fit.errors import InputError, listed

#: Two correlations agree within this share of their distance from none, and from full correlation.
AGREEMENT = 0.1


class CorrelatedErrors(NamedTuple):
    """What the correlations apply to."""

    parts: Sources
    #: (N,): the size of those together.
    sigma: Floats
    #: What the table's total has beyond the other sources, if anything.
    rest: Sources


def correlated_errors(
    matrix: BinMatrix, sources: Sources, column: ErrorSource | None, options: ErrorOptions
) -> CorrelatedErrors:
    """`sources` are without `column`, the table's total."""
    inside, outside = among(sources, options.included), among(sources, options.excluded)
    named = _without_norms(among([*sources, column] if column else sources, options.included))
    kind = matrix.kind
    described = [source for source in sources if source.is_statistical == (kind == "stat")]
    if kind in ("stat", "sys") and not without(named, described):
        # The captions hold, since the user has named nothing else.
        rest = _rest(column, sources, inside, outside)
        if kind == "sys" and len(described) < len(sources):
            described += rest
        if not _without_norms(described):
            raise InputError(
                f"{matrix.path} says that it has only the {kind}. correlations, but no "
                "uncertainty here is labelled so. Name those that it is for with `included=`."
            )
        parts = _among_sources(matrix, without(described, outside), inside, is_whole=True)
    elif column and not _is_passed_over(column, named, options):
        return _of_total(matrix, sources, column, inside, outside)
    else:
        rest = _rest(column, sources, inside, outside)
        # A user's own matrix has no captions, and is by definition that of all the sources.
        is_said = bool(options.included or options.excluded) or kind == "tot"
        is_whole = is_said or not matrix.captions
        parts = _among_sources(matrix, without(sources, outside), inside, is_whole)
    return CorrelatedErrors(parts, quadrature(parts, len(matrix.values)), rest)


def _is_passed_over(column: ErrorSource, named: Sources, options: ErrorOptions) -> bool:
    """Tell whether the user has said that the correlations are not those of the table's total."""
    names_others = column.is_total and bool(named) and column not in named
    return names_others or column.is_among(options.excluded)


def _rest(
    column: ErrorSource | None, sources: Sources, inside: Sources, outside: Sources
) -> Sources:
    if column is None:
        return []
    parts = totals.parts_beside_matrix(column, sources, None, inside, outside)
    return totals.remainder(column, parts)


def _of_total(
    matrix: BinMatrix, sources: Sources, column: ErrorSource, inside: Sources, outside: Sources
) -> CorrelatedErrors:
    """Apply the correlations to the table's total, less any parts that the user has excluded."""
    if column.includes_luminosity and (dropped := _norms(outside)):
        (column,) = totals.remainder(column, dropped) or [column]
        column = replace(column, label="total without lumi")
    total = _total(matrix, abs(column.shifts))
    evident = totals.evident_parts(column, sources, total.covariance)
    if evident and (inside or outside) and not totals.remainder(column, evident):
        # The total is just the sum of these, so the user's options are about the correlations.
        parts = without([source for source in sources if source in evident + inside], outside)
        parts = _among_sources(matrix, parts, _norms(inside), is_whole=True)
        return CorrelatedErrors(parts, quadrature(parts, len(total.sigma)), [])
    parts = totals.column_parts(column, sources, total.covariance, inside, outside)
    norms = without(_norms(parts), inside)
    if apart := [source for source in norms if not total.has_room_for(source)]:
        raise InputError(
            f"the correlations in {matrix.path} seem too weak for a total that includes "
            f"{listed(labels(apart))}. Name {totals.quoted(apart)} with `excluded=` if they "
            "are those of the other uncertainties, or with `included=` if not."
        )
    rest = totals.remainder(column, parts)
    return CorrelatedErrors(parts + rest, total.sigma, rest)


def _among_sources(matrix: BinMatrix, sources: Sources, inside: Sources, is_whole: bool) -> Sources:
    """Choose where there is no total. If `is_whole`, only the luminosity is in doubt."""
    if not sources:
        raise InputError(f"`excluded=` leaves no uncertainty for {matrix.path}. Name fewer.")
    if _without_norms(inside):
        return [source for source in sources if source in inside]
    norms = without(_norms(sources), inside)
    others = without(sources, norms)
    if not others or _is_given_by(matrix, sources):
        return sources
    if len(others) > 1 and not (is_whole or _is_given_by(matrix, others)):
        statistical = totals.quoted([source for source in others if source.is_statistical])
        example = f"{statistical} if they are statistical, or " if statistical else ""
        raise InputError(
            f"nothing shows which of {listed(labels(sources), 6)} the correlations in "
            f"{matrix.path} are for. Name those with `included=`: {example}'*' for all."
        )
    # Weak correlations cannot be those of a sum that has the luminosity in it.
    total = _total(matrix, quadrature(sources, len(matrix.values)))
    if possible := [source for source in norms if not total.is_too_small_for(source)]:
        raise total.unclear(possible)
    return others


def _is_given_by(matrix: BinMatrix, sources: Sources) -> bool:
    """Tell whether it is just what they give, if all that are not independent shift as one."""
    sigma = quadrature(sources, len(matrix.values))
    shifts = np.array([source.shifts for source in sources if source.is_correlated is not False])
    shares = shifts.reshape(-1, len(sigma)) / np.where(sigma > 0, sigma, 1)
    expected = np.triu(shares.T @ shares, 1)
    slack = AGREEMENT * np.minimum(abs(expected).max(), 1 - abs(expected)) + 1e-12
    return bool((abs(np.triu(matrix.values, 1) - expected) <= slack).all())


def _total(matrix: BinMatrix, sigma: Floats) -> TotalError:
    covariance = Covariance.of(matrix.values * np.outer(sigma, sigma))
    return TotalError(str(matrix.path), sigma, covariance)


def _norms(sources: Sources) -> Sources:
    return [source for source in sources if source.is_normalisation]


def _without_norms(sources: Sources) -> Sources:
    return without(sources, _norms(sources))
