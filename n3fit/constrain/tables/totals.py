"""Which of a table's uncertainties a total includes, be it a column or a matrix.

Experiments often leave the luminosity out of both. Each source must count exactly once, so this is
read from the sizes where they show it, and asked of the user where they do not.
"""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from n3fit.arrays import Floats
from n3fit.constrain.tables.table import ErrorSource, Sources, labels, quadrature, without, words
from n3fit.data import Covariance
from n3fit.errors import InputError, listed

#: How far rounding can part two errors, on average and in one bin: many have only one digit.
MEAN_GAP, LARGEST_GAP = 0.1, 1 / 3
#: One sum is preferred to another only if it is so many times nearer to the total.
NEARER = 3
#: A sum that is this near to the total gives no reason to try another.
NO_GAP = 1e-3
#: A total that is never below the sum of its parts, and this much above, has another part.
REMAINDER = 0.01
#: βᵀC⁻¹β is at most 1 if the covariance C includes the correlated shifts β. This allows rounding.
ROOM = 1.25
#: A covariance beside which all errors of the table are less than this has another unit.
OTHER_UNIT = 0.01


@dataclass(frozen=True)
class TotalError:
    """A sum of uncertainties in quadrature, whose parts are not known."""

    #: What messages call it.
    name: str
    #: (N,): its size in each bin.
    sigma: Floats
    #: Its covariance, if that is known.
    covariance: Covariance | None = None

    def has_room_for(self, source: ErrorSource) -> bool:
        """Tell whether its covariance could include a fully correlated source, just as given."""
        return self.covariance is None or bool(self.covariance.chi2(source.shifts) < ROOM)

    def is_too_small_for(self, source: ErrorSource) -> bool:
        """Tell whether it cannot include such a source, however coarsely that is rounded."""
        if self.is_below([source]):
            return True
        if self.covariance is None:
            return False
        # Compare the variances of one weighted sum of all bins, in which rounding averages out.
        weights = source.shifts / self.sigma**2
        variance = weights @ self.covariance.dense() @ weights
        return bool((weights @ source.shifts) ** 2 > ROOM * variance)

    def is_below(self, sources: Sources) -> bool:
        """Tell whether it is smaller than their sum, by more than rounding."""
        gaps = self._excess(sources)
        return bool(gaps.mean() > MEAN_GAP or gaps.max() > LARGEST_GAP)

    def gap(self, sources: Sources) -> float:
        """Return the mean relative distance to their sum; infinity if it is more than rounding."""
        gaps = abs(self._excess(sources))
        is_rounding = gaps.mean() <= MEAN_GAP and gaps.max() <= LARGEST_GAP
        return float(gaps.mean()) if is_rounding else np.inf

    def prefers(self, first: Sources, second: Sources, least: float = 1e-9) -> bool:
        """Tell whether the first sum is clearly nearer. A gap below `least` is as good as none."""
        return self.gap(second) > max(NEARER * self.gap(first), least)

    def parts(self, sources: Sources, inside: Sources, outside: Sources) -> Sources:
        """Return the sources that it includes. `inside` and `outside` are known beforehand."""
        unknown = without(sources, inside + outside)
        norms = [source for source in unknown if source.is_normalisation and source.shifts.any()]
        others = without(unknown, norms)
        found = inside + others
        # A total that merely has the size of the luminosity error is a coincidence.
        if found and self.prefers(found + norms, found):
            found += norms
        elif not self.prefers(found, found + norms):
            possible = [source for source in norms if not self.is_too_small_for(source)]
            if possible and not self.is_below(found + possible):
                raise self.unclear(possible)
        for fewer in _usual_parts(others, len(self.sigma)):
            if self.prefers(inside + fewer, found, NO_GAP):
                found = inside + fewer
        if self.is_below(found):
            raise InputError(
                f"{self.name} is smaller than {listed(labels(found), 6)} in quadrature, so it is "
                "only a part, or has other units. Name what it leaves out with `excluded=`."
            )
        return [source for source in sources if source in found]

    def unclear(self, sources: Sources) -> InputError:
        return InputError(
            f"the sizes do not show whether {self.name} includes {listed(labels(sources))}. Name "
            f"{quoted(sources)} with `included=` if it does, or with `excluded=` to add that."
        )

    def _excess(self, sources: Sources) -> Floats:
        summed = quadrature(sources, len(self.sigma))
        larger = np.maximum(summed, self.sigma)
        return (summed - self.sigma) / np.where(larger > 0, larger, 1)


def column_total(column: ErrorSource, covariance: Covariance | None = None) -> TotalError:
    return TotalError(repr(column.label), abs(column.shifts), covariance)


def find_total(errors: Sources) -> ErrorSource | None:
    """Return the column that is a table's total, which a lone `error` is taken to be."""
    totals = [source for source in errors if source.is_total]
    if len(totals) > 1:
        raise InputError(f"there are several totals: {listed(labels(totals))}. Keep one.")
    candidates = totals or [source for source in errors if source.is_unnamed]
    return candidates[0] if len(candidates) == 1 else None


def find_subtotals(sources: Sources) -> Sources:
    """Return the columns, such as `total sys`, that only sum some of the others."""
    subtotals: Sources = []
    for source in sources:
        if source.summed is None:
            continue
        family = without(sources, [source, *subtotals])
        plain = family = [s for s in family if source.summed in words(s.label)]
        if not source.summed:
            # `total sys` leaves out the statistical errors, and may leave out the luminosity.
            family = [s for s in family if not s.is_statistical]
            plain = [s for s in family if not s.is_normalisation]
        if not plain:
            continue
        if np.isinf(min(map(column_total(source).gap, (plain, family)))):
            raise InputError(
                f"{source.label!r} is named like the sum of {listed(labels(plain), 6)}, but has "
                "another size. Remove what it includes; or rename it, if it is no sum."
            )
        subtotals.append(source)
    return subtotals


def column_parts(
    column: ErrorSource,
    sources: Sources,
    covariance: Covariance | None,
    inside: Sources,
    outside: Sources,
) -> Sources:
    """Return `TotalError.parts` for a table's total, whose label may say more than its size."""
    total, unknown = column_total(column, covariance), without(sources, inside + outside)
    inside = [source for source in sources if source in inside]
    norms = [source for source in unknown if source.is_normalisation]
    others = without(unknown, norms)
    if column.includes_luminosity:
        inside = inside + norms
    elif column.includes_luminosity is not None:
        outside = outside + norms
    if column.is_unnamed and np.isinf(min(total.gap(inside + others), total.gap(inside + unknown))):
        # A mere `error` could as well be one more source.
        smaller = [source for source in others if not total.is_below([source])]
        if smaller:
            raise total.unclear(smaller)
        outside = outside + others
    return total.parts(sources, inside, outside)


def evident_parts(
    column: ErrorSource, sources: Sources, covariance: Covariance | None
) -> Sources | None:
    """Return the same without the user's help, or None if that is needed."""
    with suppress(InputError):
        return column_parts(column, sources, covariance, [], [])
    return None


def parts_beside_matrix(
    column: ErrorSource,
    sources: Sources,
    covariance: Covariance | None,
    inside: Sources,
    outside: Sources,
) -> Sources:
    """The user's options are then about the matrix, so the column needs them only in doubt."""
    parts = evident_parts(column, sources, covariance)
    return column_parts(column, sources, covariance, inside, outside) if parts is None else parts


def remainder(column: ErrorSource, parts: Sources) -> Sources:
    """Return what a total has beyond its parts, under its own label; or nothing."""
    if not parts:
        return [column]
    whole, known = abs(column.shifts), quadrature(parts, len(column.shifts))
    gap = column_total(column).gap(parts)
    if np.isfinite(gap) and (gap < REMAINDER or (known > whole).any()):
        return []
    return [replace(column, shifts=np.sqrt(np.maximum(whole**2 - known**2, 0)))]


def quoted(sources: Sources) -> str:
    """Return the labels as one would type them."""
    return shlex.join(labels(sources))


def _usual_parts(sources: Sources, bins: int) -> Iterator[Sources]:
    """Yield the statistical errors, the systematic ones, and all but one."""
    statistical = [source for source in sources if source.is_statistical]
    yield from filter(None, [statistical, without(sources, statistical)])
    # In a single bin, one of so many sums would agree by chance.
    if bins > 1 and len(sources) > 1:
        yield from (without(sources, [source]) for source in sources)
