"""Tables and matrices as spreadsheets and scripts save them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats, Mask
from n3fit.constrain.bins import Bins, edges_of
from n3fit.constrain.table import (
    NUMBER,
    ErrorSource,
    MeasuredTable,
    is_missing,
    number,
    two_sided,
    words,
)
from n3fit.csv_files import find_separator, split_cells
from n3fit.errors import InputError

#: But not a spreadsheet's #N/A or #DIV/0!.
_COMMENT = re.compile(r'\s*"?#(?!N/A|[A-Z/0]+[!?])')
#: What may stand above the labels of a matrix's rows.
_CORNERS = ("", "member", "replica", "bin")
# What the words in a table's header show.
_VALUE = re.compile(r"values?|data|central")
_ERROR = re.compile(r"\b(stat|sys|err|unc|corr?\b|correlated|tot|lumi|norm(ali[sz]ation)?\b)")
REMARK = re.compile(r"(note|remark|comment|ref|reference)s?|status")
_VARIABLE = re.compile(r"(abs ?)?(|bin|index|x|y|eta|pt|q2|rapidity) ?(cent(re|er)|mid)?")
#: The lower and the upper side of a bin, and then of an error.
_EDGES = r"(low|min)$|\b(lo|low|lower|min)\b", r"(high|max)$|\b(hi|high|upper|max)\b"
_SIDES = r"-\s*$|\b(down|dn|minus|lo|low)\b", r"\+\s*$|\b((?<!pile[- ])up|plus|hi|high)\b"


class _Row(NamedTuple):
    #: The file and the line, for messages.
    where: str
    cells: list[str]

    def cell(self, column: int) -> str:
        text = self.cells[column] if column < len(self.cells) else ""
        return text.replace(",", ".") if NUMBER.fullmatch(text) else text

    def number(self, column: int, whole: float | None = None) -> float:
        return number(self.cell(column), self.where, whole)

    def edge(self, column: int, if_open: float) -> float:
        text = self.cell(column)
        edge = if_open if is_missing(text) else edges_of(text)[if_open > 0]
        return self.number(column) if np.isnan(edge) else edge


def _separator(line: str) -> str | None:
    return find_separator(re.sub('"[^"]*"', "", line))


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(words(cell)))


def _names_values(line: str) -> list[str]:
    """Return a header's cells from `value` on; or none, if the line has no such cell."""
    if not _VALUE.search(line.casefold()) or _COMMENT.match(line):
        return []
    cells = split_cells(line, _separator(line))
    return next((cells[n:] for n, c in enumerate(cells) if _is_value(c)), [])


def has_own_header(lines: Sequence[str]) -> bool:
    """Tell whether a column `value` is followed by one that HEPData would not have written."""
    return any(
        not (cells[1].endswith(("+", "LOW")) or any(map(NUMBER.fullmatch, cells)))
        for cells in map(_names_values, lines)
        if len(cells) > 1
    )


def _rows(text: Sequence[str], path: Path) -> list[_Row]:
    """Return the rows that are neither empty nor comments, without the columns that are empty."""
    lines = {
        f"{path}, line {n}": line.replace("−", "-")
        for n, line in enumerate(text, 1)
        if re.search(r'[^\s;,"]', line) and not _COMMENT.match(line)
    }
    if not lines:
        raise InputError(f"{path} is empty. Check that it is the right file.")
    # A title or a remark may hold any mark, so the header decides, or else the last line.
    separator = _separator([*lines.values()][-1])
    for line in lines.values():
        if (cells := _names_values(line)) and not any(map(NUMBER.fullmatch, cells)):
            own = _separator(line)
            separator = own if own and len(split_cells(line, own)) > 1 else separator
    rows = [_Row(where, split_cells(line, separator)) for where, line in lines.items()]
    used = {n for row in rows for n, cell in enumerate(row.cells) if cell}
    for row in rows:
        row.cells[:] = [cell for n, cell in enumerate(row.cells) if n in used]
    check_commas([cell for row in rows for cell in row.cells], path)
    return rows


def check_commas(cells: Sequence[str], path: Path) -> None:
    """Refuse numbers whose commas are not surely decimal."""
    numbers = list(filter(NUMBER.fullmatch, cells))
    commas = [cell for cell in numbers if "," in cell]
    like_thousands = all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    if commas and (like_thousands or any("." in cell for cell in numbers)):
        raise InputError(
            f"{path} has the number {commas[0]}, whose comma could mark thousands. Save it with "
            "decimal points, and no other marks."
        )


def plain_table(lines: Sequence[str], path: Path) -> MeasuredTable:
    """Read a column `value`, one or two for each uncertainty, and any that describe the bins."""
    header, units, body, column = _find_header(_rows(lines, path), path)
    measured = np.array([not is_missing(row.cell(column)) for row in body])
    values = np.full(len(body), np.nan)
    values[measured] = [row.number(column) for row, has in zip(body, measured, strict=True) if has]
    axes, others, ignored = _sort_columns(header, body, column)

    def shifts(n: int) -> tuple[Floats, Mask]:
        is_in_percent = _is_in_percent(f"{header[n]} {units[n]}", _unit(units[column]), path)
        sizes = np.zeros(len(body))
        sizes[measured] = [body[k].number(n, values[k]) for k in np.flatnonzero(measured)]
        marked = np.array(["%" in row.cell(n) for row in body])
        factors = np.where(is_in_percent & ~marked & measured, abs(values) / 100, 1)
        return sizes * factors, marked | is_in_percent

    errors, pairs = [], _pairs(header, others, _SIDES)
    for n in others:
        if n in pairs:
            (down, _), (up, in_percent) = shifts(pairs[n]), shifts(n)
            label = re.sub(
                r"[\s_]*(\+|up|plus|high|hi)(?![a-z])(?!.*\+)", "", header[n], flags=re.I
            )
            errors.append(
                ErrorSource(label.strip(" _") or "error", two_sided(up, down), in_percent)
            )
        elif n not in pairs.values():
            if re.search("|".join(_SIDES), _lowered(header[n])):
                raise InputError(
                    f"{path}: {header[n]!r} looks like an edge, or one side of an asymmetric "
                    "error. Add the other side, as in `stat +` and `stat -`, or rename it."
                )
            errors.append(ErrorSource(header[n], *shifts(n)))
    notes = [f"ignoring the column {header[n]!r}" for n in ignored]
    return MeasuredTable(path, values, errors, Bins(len(body), axes), _unit(units[column]), notes)


def _find_header(rows: list[_Row], path: Path) -> tuple[list[str], list[str], list[_Row], int]:
    """Return the header, its units in brackets, the rows of the bins, and the values' column."""
    named = [n for n, row in enumerate(rows[:-1]) if any(map(_is_value, row.cells))]
    # A title may have the word too, but is narrower. So may a remark, but it stands beside numbers.
    named.sort(key=lambda n: (len(rows[n].cells), not any(map(NUMBER.fullmatch, rows[n].cells)), n))
    for index in named[-1:]:
        row = rows[index]
        found = [n for n, cell in enumerate(row.cells) if _is_value(cell)]
        if len(found) > 1:
            raise InputError(f"{path} has {len(found)} columns of values. Keep one.")
        header, body = row.cells, rows[index + 1 :]
        units = [f"[{_unit(label)}]" for label in header]
        if len(body) > 1 and not any(map(NUMBER.fullmatch, body[0].cells)):
            for n, unit in enumerate(body.pop(0).cells[: len(header)]):
                units[n] = units[n] if is_missing(unit) else f"[{unit.strip('[]()')}]"
        # A line of mere text is a remark.
        body = [r for r in body if r.cells[1:] or not header[1:] or NUMBER.fullmatch(r.cells[0])]
        for each in body:
            if len(each.cells) > len(header):
                raise InputError(
                    f"{each.where} has more cells than the header. Name every column; decimal "
                    "commas need semicolons between the cells."
                )
        if body:
            return header, units, body, found[0]
    raise InputError(
        f"{path} needs a header with a column named `value`, and rows below it, all with the same "
        "separator. Check it; uncertainties follow that column."
    )


def _sort_columns(
    header: list[str], body: list[_Row], column: int
) -> tuple[list[Floats], list[int], list[int]]:
    """Return the bins' axes, the columns of uncertainties, and those that are not used."""
    names = list(map(words, header))
    is_error = [
        bool((_ERROR.search if n > column else _ERROR.match)(w)) for n, w in enumerate(names)
    ]
    # A column whose name says nothing describes the bins, unless it follows the first number.
    first = min([column, *np.flatnonzero(is_error)])
    rest = [n for n in range(len(header)) if n != column and not is_error[n]]
    axes, errors, ignored = [], np.flatnonzero(is_error).tolist(), []
    for high, low in _pairs(header, rest, _EDGES).items():
        is_named = _VARIABLE.fullmatch(re.sub(_EDGES[1], "", names[high]).strip())
        follow = {row.cell(low) for row in body[1:]} & {row.cell(high) for row in body}
        rise = all(edges_of(row.cell(low))[0] < edges_of(row.cell(high))[1] for row in body)
        if high < first or is_named or (follow and rise):
            axes.append(np.array([[r.edge(low, -np.inf), r.edge(high, np.inf)] for r in body]))
            rest = [n for n in rest if n not in (low, high)]
    for n in rest:
        axis = np.array([edges_of(row.cell(n).strip("±%")) for row in body])
        if REMARK.fullmatch(names[n]) or not any(re.match(r"\W*\d", r.cell(n)) for r in body):
            ignored += [n] if n > first else []
        elif n < first or _VARIABLE.fullmatch(names[n]) or (axis[:, 0] < axis[:, 1]).all():
            axes.append(axis)
        else:
            errors.append(n)
    return axes, sorted(errors), ignored


def _pairs(header: list[str], columns: list[int], sides: tuple[str, str]) -> dict[int, int]:
    """Return the lower column of each upper one, where their labels differ only in that."""
    lower, upper = (
        {
            words(re.sub(side, "", _lowered(header[n]))): n
            for n in columns
            if re.search(side, _lowered(header[n]))
        }
        for side in sides
    )
    return {n: lower[stem] for stem, n in upper.items() if lower.get(stem, n) != n}


def _lowered(label: str) -> str:
    return re.sub(r"\s*[\[(].*[\])]$", "", label.casefold().replace("_", " "))


def _unit(label: str) -> str:
    return "".join(re.findall(r"[\[(]([^\[\]]*)[\])]$", label)).strip().casefold()


def _is_in_percent(label: str, unit: str, path: Path) -> bool:
    """Tell whether a column holds percentages of the values. Refuse any other foreign unit."""
    text = label.casefold().replace("_", " ")
    if re.search("%|percent|pct", text):
        return "%" not in unit
    if re.search(r"\brel", text) or (unit and _unit(label) not in ("", unit)):
        name = label.rpartition(" [")[0]
        raise InputError(f"{path}: give {name!r} in the unit of the values, or in %.")
    return False


def plain_matrix(lines: Sequence[str], path: Path) -> Floats:
    """Return a table's numbers, without titles, header and row labels."""
    rows = _rows(lines, path)
    width, has_labels = len(rows[-1].cells), not NUMBER.fullmatch(rows[-1].cells[0])

    def is_heading(cells: list[str]) -> bool:
        """A title or a header has no numbers, unless they count the columns."""
        numbers = list(filter(NUMBER.fullmatch, cells))
        if len(cells) != width or not numbers:
            return not NUMBER.fullmatch(cells[0])
        counts = any(numbers == [str(n + k) for n in range(len(numbers))] for k in (0, 1))
        return counts and cells[0].casefold() in _CORNERS

    first = next((n for n, row in enumerate(rows) if not is_heading(row.cells)), len(rows) - 1)
    if first and len(rows[first - 1].cells) == width:
        has_labels |= rows[first - 1].cells[0].casefold() in _CORNERS
    for row in rows[first:]:
        if len(row.cells) != width:
            raise InputError(
                f"{row.where} has {len(row.cells)} cells, and the last has {width}. Give every "
                "row a number in each column."
            )
    return np.array([[row.number(n) for n in range(has_labels, width)] for row in rows[first:]])
