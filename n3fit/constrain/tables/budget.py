"""A table's error budget: a matrix, if there is one, plus the sources that it does not include.

With M the matrix, σ the added sources that are uncorrelated and β the correlated ones::

    C_ij = M_ij + δ_ij Σ_u σ_iu² + Σ_k β_ik β_jk
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.constrain.tables import totals
from n3fit.constrain.tables.correlations import correlated_errors
from n3fit.constrain.tables.normalised import Normalisation
from n3fit.constrain.tables.table import (
    MATRIX,
    BinMatrix,
    ErrorOptions,
    ErrorSource,
    MeasuredTable,
    Sources,
    among,
    labels,
    matches,
    quadrature,
    without,
)
from n3fit.constrain.tables.totals import TotalError
from n3fit.data import Covariance
from n3fit.errors import InputError, listed, naming

#: Errors that are so many times the values, in every bin, have another unit.
ABSURD = 100


class ErrorBudget:
    """A table's sources, sorted so that each counts once. `matrix` has been checked against it."""

    def __init__(
        self,
        table: MeasuredTable,
        options: ErrorOptions,
        matrix: BinMatrix | None,
        is_correlation: bool,
    ) -> None:
        self.table, self.options, self.is_correlation = table, options, is_correlation
        #: Here '*' stands only for the sources that nothing else settles.
        self._correlated = [pattern for pattern in options.correlated if pattern != "*"]
        #: For a normalised distribution: its sum, and the bins that are compared.
        self.normalisation: Normalisation | None = None
        self.used: Ints = np.arange(len(table.values))
        #: Whether it is one. If its matrix lacks a bin, it needs no `normalisation`.
        self.is_shape = False
        #: The covariance that the matrix gives, and the sources that it includes.
        self.matrix, self.in_matrix = matrix, Sources()
        with naming(table.path):
            self._check_options()
            total = totals.find_total(table.errors)
            sources = [source for source in table.errors if source is not total]
            #: The columns that only repeat others in quadrature.
            self.sums = totals.find_subtotals(sources)
            self._sources = without(sources, self.sums)
            if matrix and is_correlation:
                self._take_correlation(total, matrix)
            elif matrix:
                self._take_covariance(total, matrix)
            elif total:
                parts = totals.column_parts(total, self._sources, None, *self._sides())
                self._sources += totals.remainder(total, parts)
            elif options.included or options.excluded:
                raise InputError(
                    "there is no total and no matrix, so all the uncertainties are added. Leave "
                    "out `included=` and `excluded=`."
                )
            if total and total.label not in labels(self._sources):
                self.sums.append(total)
            #: The sources that are added, and whether each is correlated between bins.
            self.added = {s: self._is_correlated(s) for s in without(self._sources, self.in_matrix)}
            for pattern in (*options.correlated, *options.uncorrelated):
                if not among(list(self.added), [pattern]):
                    raise InputError(
                        f"adding {pattern!r} would make it count twice. {' '.join(self.describe())}"
                        " Leave it out of `correlated=` and `uncorrelated=`"
                        f"{', or name it with `excluded=` too' if matrix else ''}."
                    )

    def assemble(self, matrix: Floats | float, added: Mapping[ErrorSource, bool]) -> Floats:
        """Return C (N, N) for a matrix or zero, and sources with whether each is correlated."""
        bins = len(self.table.values)
        dense = np.full((bins, bins), matrix, float)
        for source, is_correlated in added.items():
            if is_correlated:
                dense += np.outer(source.shifts, source.shifts)
            else:
                dense[np.diag_indices(bins)] += source.shifts**2
        return dense

    def dense(self) -> Floats:
        """Return C (N, N) with the errors as they are given."""
        return self.assemble(self.matrix.values if self.matrix else 0.0, self.added)

    def compared(self, dense: Floats, values: Floats) -> Floats:
        """Return the covariance of the `used` bins, from one of all bins at these values."""
        if self.normalisation:
            dense = self.normalisation.propagated(dense, values)
        return dense if len(self.used) == len(dense) else dense[np.ix_(self.used, self.used)]

    def covariance(self) -> Covariance:
        """Return that of the `used` bins, with the errors as they are given."""
        dense = self.compared(self.dense(), self.table.values)
        covariance = Covariance.of(dense)
        if covariance is None and not dense.diagonal().all():
            number = self.table.numbers[self.used[abs(dense.diagonal()).argmin()]]
            raise InputError(
                f"{self.table.path}: bin {number} has no uncertainty. Give it one, or leave it out "
                "of `bins=`."
            )
        if covariance is None:
            raise _not_positive((self.matrix or self.table).path, dense)
        return covariance

    def describe(self) -> list[str]:
        """Return sentences that say where each source went."""
        groups = [(f"In {self.matrix.path.name}", self.in_matrix)] if self.matrix else []
        correlated = [source for source in self.added if self.added[source]]
        uncorrelated = without(list(self.added), correlated)
        for kind, sources in (("correlated", correlated), ("uncorrelated", uncorrelated)):
            start = f"Added, {kind}" if self.matrix else kind.capitalize()
            groups.append((f"{start} between bins", sources))
        groups.append(("Sums of these, and so not added", self.sums))
        return [f"{what}: {listed(labels(sources))}." for what, sources in groups if sources]

    def _check_options(self) -> None:
        """Refuse a pattern that names nothing, or a label that is named for two opposites."""
        options = [field.name for field in fields(ErrorOptions)]
        for pair in zip(options[::2], options[1::2], strict=True):
            known = labels(self.table.errors)
            if self.matrix and "additive" in pair:
                known.append(MATRIX)
            first, second = (getattr(self.options, option) for option in pair)
            for pattern in (*first, *second):
                if not any(matches(label, [pattern]) for label in known):
                    remedy = f"Choose among {listed(known)}" if known else "Leave that out"
                    raise InputError(f"no uncertainty is labelled {pattern!r}. {remedy}.")
            first = self._correlated if pair[0] == "correlated" else first
            for label in known:
                if matches(label, first) and matches(label, second):
                    raise InputError(
                        f"both `{pair[0]}=` and `{pair[1]}=` name {label!r}. Keep one."
                    )
        if not self.table.errors and (self.is_correlation or not self.matrix):
            raise InputError("there are no uncertainties. Add them, or give `covariance=` alone.")
        values = self.table.values
        is_absurd = (values > 0) & (quadrature(self.table.errors, len(values)) > ABSURD * values)
        if len(values) > 1 and is_absurd.all():
            raise InputError(
                f"the uncertainties are over {ABSURD} times the values. If they are percentages, "
                f"add [%] to their labels; or give them in the values' unit.{self.table.advice}"
            )

    def _sides(self) -> tuple[Sources, Sources]:
        """Return the sources that the user says are included, and those that are excluded."""
        sources, options = self._sources, self.options
        return among(sources, options.included), among(sources, options.excluded)

    def _take_covariance(self, column: ErrorSource | None, matrix: BinMatrix) -> None:
        """Find the sources that a covariance includes. `column` is the table's total."""
        total = TotalError(str(matrix.path), matrix.sigma, Covariance.of(matrix.values))
        # That of a few correlated sources is singular, and the table may have the rest.
        slack = np.diag(totals.MEAN_GAP * matrix.sigma**2 + np.finfo(float).tiny)
        if not (total.covariance or Covariance.of(matrix.values + slack)):
            raise _not_positive(matrix.path, matrix.values)
        sources, own = self._sources, [column] if column else self._sources
        if (column or any(s.is_statistical for s in own)) and not self.options.included:
            ratios = quadrature(own, len(matrix.values)) / np.maximum(matrix.sigma, 1e-300)
            if 0 < ratios.max() < totals.OTHER_UNIT:
                raise InputError(
                    f"the errors in {matrix.path} are over {1 / ratios.max():.0f} times these. "
                    "Give it in the square of the values' unit; or, if it is, name '*' with "
                    "`included=`."
                )
        if column:
            norms = [source for source in sources if source.is_normalisation]
            # The matrix may have the luminosity on top of the table's total.
            is_on_top = total.prefers([column, *norms], [column])
            candidates = without(sources, norms) if is_on_top else sources
            covariance = total.covariance if np.isfinite(total.gap([column])) else None
            parts = totals.parts_beside_matrix(column, candidates, covariance, *self._sides())
            sources += totals.remainder(column, parts)
        self.in_matrix = total.parts(sources, *self._sides())

    def _take_correlation(self, column: ErrorSource | None, matrix: BinMatrix) -> None:
        """Find the sources to which correlations apply, and turn those into a covariance."""
        self.in_matrix, sigma, rest = correlated_errors(matrix, self._sources, column, self.options)
        self._sources += rest
        self.matrix = replace(matrix, values=matrix.values * np.outer(sigma, sigma))

    def _is_correlated(self, source: ErrorSource) -> bool:
        if source.is_among((*self._correlated, *self.options.uncorrelated)):
            return source.is_among(self._correlated)
        if source.is_correlated is not None:
            return source.is_correlated
        if "*" in self.options.correlated:
            return True
        if source.is_unnamed and len(self.table.errors) == 1:
            return False
        what = f"the uncertainty {source.label!r}"
        remedy = ", or give `correlation=` or `covariance=`"
        if source not in self.table.errors:
            what = f"the part of {source.label!r} that no other uncertainty explains"
        if self.matrix:
            what, remedy = f"{what}, which {self.matrix.path} leaves out,", ""
        raise InputError(
            f"it is not clear whether {what} is correlated between bins. Name it with "
            f"`correlated=` or `uncorrelated=`{remedy}.{self.table.advice}"
        )


def _not_positive(path: Path, matrix: Floats) -> InputError:
    return InputError(
        f"The covariance from {path} is not positive definite: its least eigenvalue is "
        f"{np.linalg.eigvalsh(matrix)[0]:.3g}. Give it with more digits, or as correlations; give "
        "each bin an uncorrelated error; or, for a normalised distribution, add `normalised=True`."
    )
