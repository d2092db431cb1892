"""The bins of a table that are used, their covariance, and which prediction belongs to each.

Nothing here knows of a PDF set. `TableData.predicted` turns any predictions, such as those of a
grid, into what is compared with the table.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.constrain.bins import BinChoice, BinFinder, Bins, chosen_rows, spelled
from n3fit.constrain.budget import ErrorBudget
from n3fit.constrain.normalised import (
    Normalisation,
    find_normalisation,
    unit_sum,
    usual_normalisation,
)
from n3fit.constrain.table import BinMatrix, ErrorOptions, MeasuredTable
from n3fit.errors import InputError


@dataclass(frozen=True, kw_only=True)
class TableOptions(ErrorOptions):
    """`Measurement` describes them."""

    bins: BinChoice = ()
    grid_bins: BinChoice = ()
    normalised: bool | None = None


class PredictedBins(NamedTuple):
    """The bins of a grid, or of a file of predictions."""

    #: What messages call it.
    name: object
    bins: Bins
    #: What a grid has divided each bin's cross section by.
    widths: Floats | None = None


class TableData:
    """A table with its `matrices`, which are covariances to add up or else one of correlations.

    Attributes:
        budget: The errors of B bins. For a normalised distribution these are all that were
            measured, and the N bins `budget.used` are compared. Otherwise the two are the same.
        choices: Phrases that say what was chosen.
    """

    def __init__(
        self,
        table: MeasuredTable,
        options: TableOptions,
        matrices: Sequence[BinMatrix] = (),
        is_correlation: bool = False,
        predictions: PredictedBins | None = None,
    ) -> None:
        self.table, self._options = table, options
        self._matrices, self._is_correlation = matrices, is_correlation
        self._predictions = predictions or PredictedBins(table.path, Bins(table.bins.count))
        asked = chosen_rows(options.bins, table.bins.count, "bins", table.path)
        measured, chosen = table.measured(), table.measured(asked)
        layouts = [np.arange(table.bins.count), measured, asked, chosen]
        self._finder = BinFinder(table.bins, table.path, layouts)
        #: The rows that have predictions, and where those stand.
        self._predicted, self._columns = chosen, self._find_predictions(chosen)
        #: The rows of the budget, and how the predictions are normalised.
        self._rows = chosen
        self._normalisation: Normalisation | None = None
        self.budget = self._normalised_budget(measured, chosen)
        self.choices = self._describe(asked, chosen)

    @property
    def values(self) -> Floats:
        """The values (N,) that are compared."""
        return self.budget.table.values[self.budget.used]

    def predicted(self, predictions: Floats) -> Floats:
        """Turn predictions (members, all their bins) into those (members, B) of the budget."""
        rows, values, found = self._predicted, self.table.values, predictions[:, self._columns]
        if self._normalisation:
            if self._normalisation.are_shares and self._predictions.widths is not None:
                found = found * self._predictions.widths[self._columns]
            if not (found @ self._normalisation.weights > 0).all():
                raise InputError(
                    f"{self._predictions.name} cannot be normalised, since for some member its sum "
                    "is not positive. Check it."
                )
            found = self._normalisation.applied(found, values[rows])
        # A bin that has no prediction is not compared, but its errors still scale with something.
        every = np.tile(values, (len(found), 1))
        every[:, rows] = found
        return every[:, self._rows]

    def _normalised_budget(self, measured: Ints, chosen: Ints) -> ErrorBudget:
        """Return the budget, and note how to normalise. That needs the bins not chosen too."""
        wanted, whole = self._options.normalised, self.table[measured]
        if wanted is False:
            return self._budget(chosen)
        shape = unit_sum(whole) or (usual_normalisation(whole) if wanted else None)
        rows = self._all_but_one(measured, chosen) if shape else None
        is_short, budget = rows is not None, None
        rows = measured if rows is None else rows
        try:
            budget = self._budget(rows)
        except InputError:
            if len(chosen) == len(measured):
                raise
        if budget and not is_short:
            shape = find_normalisation(whole, budget.dense()) or (shape if wanted else None)
        if budget and shape:
            with suppress(InputError):
                self._columns, self._predicted = self._find_whole(measured), measured
                self._normalisation = shape
        if wanted and not self._normalisation:
            # Only the chosen bins are known on both sides, so their own shape is compared.
            part, rows, is_short = self.table[chosen], chosen, False
            budget = self._budget(chosen)
            shape = self._normalisation = unit_sum(part) or usual_normalisation(part)
        if not (budget and shape):
            return budget if budget and len(chosen) == len(measured) else self._budget(chosen)
        self._rows = rows
        used: Ints = np.flatnonzero(np.isin(rows, chosen))
        if not is_short:
            budget.normalisation = shape
            used = shape.all_but_one(budget.dense()) if len(used) == len(rows) else used
        if not len(used):
            raise InputError(f"{self.table.path} is normalised, so it needs two bins or more.")
        budget.used = used
        return budget

    def _budget(self, rows: Ints) -> ErrorBudget:
        table, remedy = self.table[rows], "Give the matrix of these bins, or choose with `bins=`."
        parts = []
        for matrix in self._matrices:
            at = self._find_in(matrix, rows, remedy)
            part = BinMatrix(matrix.path, matrix.values[np.ix_(at, at)], table.bins, matrix.unit)
            parts.append(
                table.correlation(part) if self._is_correlation else table.covariance(part)
            )
        total = None
        if parts:
            name = " + ".join(dict.fromkeys(part.path.name for part in parts))
            path = Path(parts[0].path).with_name(name)
            total = BinMatrix(path, np.sum([part.values for part in parts], axis=0), table.bins)
        return ErrorBudget(table, self._options, total, self._is_correlation)

    def _find_in(self, matrix: BinMatrix, rows: Ints, remedy: str) -> Ints:
        finder, numbers, count = self._finder, matrix.bins.numbers, self.table.bins.count
        # A published matrix of fewer bins shows by their numbers which it has.
        is_part = matrix.bins.count not in (count, len(self.table.measured()))
        if is_part and numbers is not None and set(numbers) <= set(range(1, count + 1)):
            finder = replace(finder, layouts=[numbers.astype(int) - 1])
        return finder.find(rows, matrix.bins, np.arange(matrix.bins.count), matrix.path, remedy)

    def _all_but_one(self, measured: Ints, chosen: Ints) -> Ints | None:
        """Return the rows of a matrix that has left out a bin, as that of a shape often has."""
        for rows in (chosen, measured[:-1], measured[1:]):
            if self._matrices and self._matrices[0].bins.count == len(rows) == len(measured) - 1:
                with suppress(InputError):
                    self._find_in(self._matrices[0], rows, "")
                    return rows
        return None

    def _find_predictions(self, rows: Ints, everywhere: bool = False) -> Ints:
        name, bins, _ = self._predictions
        choice = () if everywhere else self._options.grid_bins
        among = chosen_rows(choice, bins.count, "grid_bins", name)
        remedy = "Choose the same bins of both, with `bins=` and `grid_bins=`."
        return self._finder.find(rows, bins, among, name, remedy)

    def _find_whole(self, measured: Ints) -> Ints:
        """Find the predictions for all measured bins, even if `grid_bins` has only the chosen."""
        with suppress(InputError):
            columns = self._find_predictions(measured, everywhere=True)
            if (columns[np.isin(measured, self._predicted)] == self._columns).all():
                return columns
        return self._find_predictions(measured)

    def _describe(self, asked: Ints, chosen: Ints) -> list[str]:
        notes, missing = list(self.table.notes), np.setdiff1d(asked, chosen)
        if len(asked) < self.table.bins.count:
            notes.append(f"bins {spelled(asked)}")
        if len(missing):
            notes.append(f"without the missing bins {spelled(missing)}")
        columns = self._columns[np.isin(self._predicted, chosen)]
        if not np.array_equal(columns, np.arange(self._predictions.bins.count)):
            notes.append(f"predicted by bins {spelled(columns)}")
        if self._normalisation:
            notes.append(f"normalised over bins {spelled(self._predicted)}")
        return notes
