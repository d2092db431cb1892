"""A measurement as CSV: columns that describe the bins, then `value`, then its uncertainties."""

import re
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats
from n3fit.constrain.sheets import Row, read_rows
from n3fit.constrain.sources import Source, table_source, words
from n3fit.constrain.table import Table
from n3fit.errors import InputError

_VALUE = re.compile(r"values?|data|central")
_EDGE = re.compile(r"(low|min)$|(high|max)$")
_ERROR = re.compile(r"\b(stat|sys|err|unc|corr?\b|correlated|tot|lumi|norm(ali[sz]ation)?\b)")
_ONE_SIDED = re.compile(r"[-+]\s*$|\b(up|down|plus|minus|hi|lo|high|low)\b")


def read_table(path: Path) -> Table:
    header, body, column = _find_header(read_rows(path), path)
    for row in body:
        if len(row.cells) > len(header):
            raise InputError(
                f"{path}, line {row.line} has more cells than the header. Name every column; "
                "decimal commas need semicolons between the cells."
            )
    for label in filter(lambda label: _ERROR.match(words(label)), header[:column]):
        raise InputError(
            f"{path}: uncertainties such as {label!r} belong after the values. Move that column, "
            "or rename it if it describes the bins."
        )
    values = np.array([row.number(column) for row in body])
    errors = [
        _source(header[n], n, body, values, _unit(header[column]))
        for n in range(column + 1, len(header))
    ]
    sides = {n: m.lastindex for n in range(column) if (m := _EDGE.search(words(header[n])))}
    edges = None
    if list(sides.values()) == [1, 2]:
        edges = np.array([[row.number(n) for n in sides] for row in body])
    return Table(path, values, errors, edges)


def _find_header(rows: list[Row], path: Path) -> tuple[list[str], list[Row], int]:
    """Return the header, the rows below it, and the column of the values."""
    # A title above it may have the word too.
    for place, row in reversed(list(enumerate(rows[:-1]))):
        if found := [n for n, cell in enumerate(row.cells) if _VALUE.fullmatch(words(cell))]:
            if len(found) > 1:
                raise InputError(f"{path} has {len(found)} columns of values. Keep one.")
            return row.cells, rows[place + 1 :], found[0]
    raise InputError(
        f"{path} needs a header with a column named `value`, and rows below it, all with the same "
        "separator. Check it; uncertainties follow that column."
    )


def _unit(label: str) -> str:
    return "".join(re.findall(r"[\[(](.*)[\])]", label)).strip().casefold()


def _source(label: str, column: int, body: list[Row], values: Floats, unit: str) -> Source:
    path, in_percent = body[0].path, bool(re.search("%|percent|pct", label.casefold()))
    if _ONE_SIDED.search(label.casefold().replace("_", " ")):
        raise InputError(
            f"{path}: {label!r} looks like an edge, or one side of an asymmetric error. After the "
            "values, give one column for each source of uncertainty."
        )
    is_relative = re.search(r"\brel", label.casefold().replace("_", " "))
    if not in_percent and (is_relative or (unit and _unit(label) not in ("", unit))):
        raise InputError(f"{path}: give {label!r} in the unit of the values, or in %.")
    shifts = np.array([row.number(column, value) for row, value in zip(body, values, strict=True)])
    percentages = np.array(["%" in row.cells[column] for row in body])
    if in_percent and "%" not in unit:
        shifts *= np.where(percentages, 1, abs(values) / 100)
        percentages[:] = True
    return table_source(label, shifts, percentages, values)
