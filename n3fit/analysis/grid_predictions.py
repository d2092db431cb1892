"""A set's predictions for the bins of PineAPPL grids, with PDF errors and scale variations."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from n3fit.analysis.convolution import CENTRAL, Factors
from n3fit.analysis.grids import GridFile, Grids
from n3fit.analysis.pdf_set import PDFSet
from n3fit.analysis.prediction_results import PdfResult, TextTable, as_lists
from n3fit.arrays import Floats
from n3fit.errors import listed

#: The factors (ξ_R, ξ_F) of μ_R and μ_F. An envelope of n points has the first n.
VARIATIONS = (CENTRAL, (2, 2), (0.5, 0.5), (2, 1), (1, 2), (0.5, 1), (1, 0.5), (2, 0.5), (0.5, 2))
SCALE_POINTS = (1, 3, 7, 9)


@dataclass(frozen=True, repr=False, eq=False)
class GridPredictions(PdfResult):
    """What `predict` returns for grids and one PDF. The N bins of the grids follow one another."""

    grids: Grids
    #: The central member's predictions (N,) by the factors (ξ_R, ξ_F) of μ_R and μ_F. They are NaN
    #: where a grid has no scale variations, or where a varied scale is out of the PDF's range.
    variations: dict[Factors, Floats]

    @property
    def scale_up(self) -> Floats:
        """How far the envelope of the `variations` reaches above the central scales: (N,)."""
        return np.asarray(self._shifts().max(axis=0))

    @property
    def scale_down(self) -> Floats:
        """How far it reaches below them, as a positive number."""
        return np.asarray(np.abs(self._shifts().min(axis=0)))

    def _shifts(self) -> Floats:
        shifts: Floats = np.array(list(self.variations.values())) - self.variations[CENTRAL]
        return shifts if len(shifts) > 1 else shifts * np.nan

    def labels(self) -> dict[str, Any]:
        labels: dict[str, Any] = {"grid": [], "bin": []}
        for file, rows in _files(self.grids):
            labels["grid"] += [file.name] * len(rows)
            labels["bin"] += range(1, len(rows) + 1)
            for number, edges in enumerate(file.axes, 1):
                for end, values in zip(("low", "high"), edges.T, strict=True):
                    empty = np.full(self.grids.bins, np.nan)
                    labels.setdefault(f"x{number}_{end}", empty)[rows] = values
        return labels

    def columns(self) -> dict[str, Any]:
        return super().columns() | {"scale_down": self.scale_down, "scale_up": self.scale_up}

    def as_json(self) -> dict[str, Any]:
        """Return the numbers as plain dicts and lists."""
        return as_lists(self.columns() | self.labels()) | {
            "axes": {file.name: _axis_names(file) for file in self.grids.files},
            "member_numbers": self.numbers,
            "members": self.members.tolist(),
            "variations": [
                {"xi_r": xi_r, "xi_f": xi_f, "values": values.tolist()}
                for (xi_r, xi_f), values in self.variations.items()
            ],
            "correlations": as_lists(self.correlations),
            "notes": list(self.notes),
        }

    @classmethod
    def side_by_side(cls, results: Mapping[str, Self], members: bool) -> list[TextTable]:
        first, tables = next(iter(results.values())), []
        for file, rows in _files(first.grids):
            columns = [("Bin", *map(str, range(1, len(rows) + 1)))]
            observable, *variables = _axis_names(file).items()
            for (key, label), edges in zip(variables, file.axes, strict=True):
                cells = (f"{a:.5g}" if a == b else f"{a:.5g} to {b:.5g}" for a, b in edges)
                columns.append((label or key, *cells))
            lines = [": ".join(filter(None, [file.name, observable[1]]))]
            for name, each in results.items():
                columns += each._cells(name, rows)
                lines.append(f"{name}: {each.describe()}")
            tables.append(TextTable("\n".join(lines), list(zip(*columns, strict=True))))
        return tables

    def _cells(self, name: str, rows: range) -> Iterator[tuple[str, ...]]:
        """Yield the columns that show some bins, each with its heading."""
        central, error = self.central[rows], self.error[rows]
        yield name, *map(_with_error, central, error)
        size = np.where(central, np.abs(central), np.inf)
        if len(self.source) > 1:
            yield "PDF", *map("{:.1%}".format, error / size)
            for label, values in self.correlations.items():
                yield label, *(f"{v:+.2f}" if math.isfinite(v) else "" for v in values[rows])
        up, down = self.scale_up[rows] / size, self.scale_down[rows] / size
        if np.isfinite(up).any():
            pairs = zip(up, down, strict=True)
            cells = (f"+{a:.1%} -{b:.1%}" if math.isfinite(a) else "" for a, b in pairs)
            yield f"{len(self.variations)} scales", *cells


def predict_grids(grids: Grids, pdf: PDFSet, member: int, scales: int) -> GridPredictions:
    """Convolve all members at the central scales, and the central member at `scales` of them."""
    values, central = pdf.convolve(grids), pdf.member(0)
    variations = {CENTRAL: grids.predict(central)}
    variations |= {factors: grids.vary_scales(central, factors) for factors in VARIATIONS[1:scales]}
    notes, is_lacking = grids.notes(pdf), np.isnan(list(variations.values())).T
    for file, rows in _files(grids):
        bins = (np.flatnonzero(is_lacking[rows].any(axis=1)) + 1).tolist()
        if bins and not file.sparse.has_logs:
            notes.append(f"{file.name} has no scale variations.")
        elif bins:
            which = "any bin" if len(bins) == len(rows) else f"bin {listed(bins, 6)}"
            notes.append(
                f"There is no scale uncertainty for {which} of {file.name} with {pdf.name}, since "
                "a varied scale lies outside the range of that PDF."
            )
    return GridPredictions(pdf.name, member, pdf, values, tuple(notes), grids, variations)


def _files(grids: Grids) -> Iterator[tuple[GridFile, range]]:
    """Yield each grid with the places of its bins among all."""
    start = 0
    for file in grids.files:
        yield file, range(start, start := start + file.grid.bins())


def _axis_names(file: GridFile) -> dict[str, str]:
    """Return the labels and units of the observable "y", and of the variables "x1", "x2", ..."""
    names, metadata = {}, file.grid.metadata
    for axis in ["y", *(f"x{number + 1}" for number in range(len(file.axes)))]:
        label, unit = (metadata.get(f"{axis}_{key}", "") for key in ("label", "unit"))
        name = f"{label} [{unit}]" if label and unit else label
        names[axis] = "".join(filter(str.isprintable, name))
    return names


def _with_error(value: float, error: float) -> str:
    """Give the error two digits, and the value as many decimals.

    >>> _with_error(437.361, 12.34), _with_error(0.5, math.nan), _with_error(2.5e-7, 1.21e-8)
    ('437 ± 12', '0.50000', '(2.50 ± 0.12)e-07')
    """
    if not error > 1e-12 * abs(value):
        return f"{value:#.5g}"
    power = math.floor(math.log10(max(abs(value), error)))
    shift = power if abs(power) > 4 else 0
    decimals = max(0, shift + 1 - math.floor(math.log10(error)))
    text = f"{value / 10**shift:.{decimals}f} ± {error / 10**shift:.{decimals}f}"
    return f"({text})e{shift:+03d}" if shift else text
