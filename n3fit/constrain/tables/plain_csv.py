"""Tables and matrices as spreadsheets and scripts save them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats, Mask
from n3fit.constrain.tables.bins import Bins, edges_of
from n3fit.constrain.tables.table import (
    NUMBER,
    ErrorSource,
    MeasuredTable,
    is_missing,
    is_no_value,
    number,
    two_sided,
    words,
)
from n3fit.csv_files import find_separator, split_cells
from n3fit.errors import InputError, listed

#: But not a spreadsheet's #N/A or #DIV/0!.
_COMMENT = re.compile(r'^\s*"?#(?!N/A|[A-Z/0]+[!?])(\s*[Uu]nits?:)?')
#: What may stand above the labels of a matrix's rows.
_CORNERS = ("", "member", "replica", "bin")
# What the words in a table's header show.
_VALUE = re.compile(r"values?|data|central")
_ERROR = re.compile(
    r"\b(stat|sys(?!tem\b)|err|unc|corr?\b|correlated|tot|lumi|norm(ali[sz]ation)?\b)"
)
REMARK = re.compile(r"(note|remark|comment)s?\b.*|(ref|reference)s?|status")
_KINEMATICS = "(abs ?)?(eta|pt|et|q ?2?|m|mll|mass)"
#: Names that no uncertainty has, and those that one may have, such as that of the pT scale.
_BIN = re.compile(
    rf"bins?( (number|no|index|id|edge|width|{_KINEMATICS}))?|index|centrality"
    r"|(abs ?)?(x|y|rapidity)|.*\b(cent(re|er)|mid)"
)
_VARIABLE = re.compile(rf"{_BIN.pattern}|{_KINEMATICS}")
#: Units that are a share of the values, or a multiple of their unit.
_SHARE, _FACTOR = r"\b(rel|frac\b|fraction)|‰|per ?mil|ppm", r"\de-?\d|\b10+(\b|[⁻²³])|\b0\.0*1\b"
_UNIT = re.compile(rf"\W*(%|per ?cent|abs|([mnpfµμ]|mu)b\b|[kmgt]ev|{_SHARE}|1e-)\S*|[-1]?", re.I)
#: The lower and the upper side of a bin, and then of an error.
_EDGES = r"(low|min)$|\b(lo|low|lower|min)\b", r"(high|max)$|\b(hi|high|upper|max)\b"
_SIDES = (
    r"-\s*$|^(down|dn|minus|lo|low)\b|\b(down|dn|minus|lo|low)$",
    r"\+\s*$|^(up|plus|hi|high)\b|\b((?<!pile[- ])up|plus|hi|high)$",
)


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


def value_headers(lines: Sequence[str]) -> list[list[str]]:
    """Return the same for each line that can be a header."""
    return [c for c in map(_names_values, lines) if c and not any(map(NUMBER.fullmatch, c))]


def _are_units(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(map(_UNIT.fullmatch, cells)):
        return False
    return not all(is_missing(cell) or NUMBER.fullmatch(cell) for cell in cells)


def _rows(text: Sequence[str], path: Path) -> list[_Row]:
    """Return the rows that are neither empty nor comments, without the columns that are empty."""
    lines = [line for line in text if re.search(r'[^\s;,"]', line) and not _COMMENT.match(line)]
    if not lines:
        raise InputError(f"{path} is empty. Check that it is the right file.")
    # A title or a remark may hold any mark, so the header decides, or else the last line.
    separator = _separator(lines[-1])
    for line in lines:
        if value_headers([line]):
            own = _separator(line)
            separator = own if own and len(split_cells(line, own)) > 1 else separator
    rows, width = [], len(split_cells(lines[-1], separator))
    for n, line in enumerate(text, 1):
        cells = split_cells(_COMMENT.sub("", line).replace("−", "-"), separator)
        # A comment counts if it is a row of units. With spaces, only a full one is aligned.
        is_units = _are_units(cells) and (separator or len(cells) == width)
        if re.search(r'[^\s;,"]', line) and (is_units or not _COMMENT.match(line)):
            rows.append(_Row(f"{path}, line {n}", cells))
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
            f"{path} has the number {commas[0]}, whose comma could mark thousands, or clashes with "
            "decimal points elsewhere. Save it with decimal points, and no other marks."
        )


def plain_table(lines: Sequence[str], path: Path) -> MeasuredTable:
    """Read a column `value`, one or two for each uncertainty, and any that describe the bins."""
    header, units, body, column = _find_header(_rows(lines, path), path)
    measured = np.array([not is_no_value(row.cell(column)) for row in body])
    values = np.full(len(body), np.nan)
    values[measured] = [row.number(column) for row, has in zip(body, measured, strict=True) if has]
    axes, others, notes = _sort_columns(header, units, body, column)

    def shifts(n: int) -> tuple[Floats, Mask]:
        is_in_percent = _is_in_percent(f"{header[n]} {units[n]}", _unit(units[column]), path)
        sizes = np.zeros(len(body))
        for k in np.flatnonzero(measured):
            if is_no_value(text := body[k].cell(n)):
                raise InputError(
                    f"{body[k].where} has a value, but {repr(text) if text else 'nothing'} under "
                    f"{header[n]!r}. Give that uncertainty, or 0 if the bin does not have it."
                )
            sizes[k] = number(text, f"{body[k].where}, uncertainty {header[n]!r}", values[k])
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
            # A mere `lo` and `hi` may be edges, so they must not pass for a lone error.
            is_edge = re.search(_EDGES[1], _lowered(header[n]))
            label = label.strip(" _") or (f"{header[pairs[n]]}/{header[n]}" if is_edge else "error")
            errors.append(ErrorSource(label, two_sided(up, down), in_percent))
        elif n not in pairs.values():
            if re.search("|".join(_SIDES), _lowered(header[n])):
                raise InputError(
                    f"{path}: {header[n]!r} looks like an edge, or one side of an asymmetric "
                    "error. Add the other side, as in `stat +` and `stat -`, or rename it."
                )
            errors.append(ErrorSource(header[n], *shifts(n)))
    unit = _unit(units[column])
    if errors and "%" not in unit and not any(source.in_percent.any() for source in errors):
        _refuse_percent_in_remarks(lines, path)
    advice = " If a column is no uncertainty, call it `bin`, or begin its name with `note`."
    return MeasuredTable(path, values, errors, Bins(len(body), axes), unit, notes, advice=advice)


def _refuse_percent_in_remarks(lines: Sequence[str], path: Path) -> None:
    """A title such as "errors in %" does not say which columns it means."""
    for n, line in enumerate(lines, 1):
        if re.search(r"(?i)(?<=[^\d\s])\s*(%|\bper ?cent)", line) and not value_headers([line]):
            raise InputError(
                f"{path}, line {n} speaks of per cent, but no uncertainty is marked so. Mark those "
                "that are, as in `stat [%]`, or else remove that remark."
            )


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
        unit_rows = [each for each in rows[:index] if _are_units(each.cells)]
        first = body[0]
        is_text = not (is_no_value(first.cell(found[0])) or any(map(NUMBER.fullmatch, first.cells)))
        if body[1:] and (is_text or _are_units(first.cells)):
            unit_rows.append(body.pop(0))
        for each in unit_rows:
            for n, unit in enumerate(each.cells[: len(header)]):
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
    header: list[str], units: list[str], body: list[_Row], column: int
) -> tuple[list[Floats], list[int], list[str]]:
    """Return the bins' axes, the columns of uncertainties, and phrases that name all the others.

    A column that is not surely an axis is an uncertainty. The user is asked about one whose label
    says nothing, whereas one that was taken for an axis would vanish.
    """
    names, errors, ignored, rest = list(map(words, header)), [], [], []
    for n in np.delete(range(len(header)), column).tolist():
        cells = [row.cell(n) for row in body]
        is_marked = any(NUMBER.fullmatch(c) and c != c.strip("±%") for c in cells)
        is_named = _ERROR.search(names[n]) or re.search("[%±]", header[n] + units[n])
        has_numbers = any(re.match(r"\W*\d", c) for c in cells)
        if REMARK.fullmatch(names[n]) or not (is_named or has_numbers):
            ignored.append(n)
        elif is_marked or _ERROR.search(names[n]) or (is_named and not _BIN.fullmatch(names[n])):
            errors.append(n)
        else:
            rest.append(n)
    # A variable such as `m_tot` may be named like an uncertainty, but its edges show what it is.
    for high, low in _pairs(header, [n for n in errors if n < column < errors[-1]], _EDGES).items():
        if len(body) > 1 and _are_intervals(body, low, high):
            errors, rest = [n for n in errors if n not in (low, high)], sorted([*rest, low, high])
    # The usual order is the bins, the values, and then the uncertainties.
    is_usual = min(rest, default=column) < column < min(errors, default=len(header))
    pairs = _pairs(header, rest, _EDGES)
    groups = [(pairs.get(n, n), n) for n in rest if n not in pairs.values()]
    axes: list[Floats] = []
    taken: list[int] = []
    for low, high in groups:
        name = re.sub(_EDGES[1], "", names[high]).strip() if low != high else names[high]
        is_axis = bool(_BIN.fullmatch(name)) or (
            min(low, high) < column if is_usual else _is_stray_axis(name, names, body, low, high)
        )
        if is_axis and low == high:
            axes.append(np.array([edges_of(row.cell(low)) for row in body]))
        elif is_axis:
            axes.append(np.array([[r.edge(low, -np.inf), r.edge(high, np.inf)] for r in body]))
        (taken if is_axis else errors).extend({low, high})
    notes = [
        f"{what} {listed([repr(header[n]) for n in sorted(columns)], len(header))}"
        for what, columns in (("bins described by", taken), ("ignoring", ignored))
        if columns
    ]
    return axes, sorted(errors), notes


def _is_stray_axis(name: str, names: list[str], body: list[_Row], low: int, high: int) -> bool:
    """Tell whether a column, or a pair, surely describes the bins of a table in another order."""
    if low == high and not name:
        # Scripts number the rows in a first column without a name.
        return low == 0
    if name and not _VARIABLE.fullmatch(name):
        return False
    if low == high and (low == 0 or (name == "q2" and "x" in names)):
        return True
    return _are_intervals(body, low, high)


def _are_intervals(body: list[_Row], low: int, high: int) -> bool:
    """Tell whether these columns hold intervals that differ and do not overlap, as bins do."""
    cells = ((row.cell(low) or "-inf", row.cell(high) or "inf") for row in body)
    edges = np.unique([(edges_of(a)[0], edges_of(b)[1]) for a, b in cells], axis=0)
    is_rising = (edges[:, 0] < edges[:, 1]).all() and (edges[:-1, 1] <= edges[1:, 0]).all()
    return bool(is_rising and len(edges) >= min(2, len(body)))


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
    found = re.search(r"(?<!^)\(([^\[\]]*)\)$|\[([^\[\]]*)\]$|[ _]([npf]b)$", label)
    return "".join(found.groups("")).strip().casefold() if found else ""


def _is_in_percent(label: str, unit: str, path: Path) -> bool:
    """Tell whether a column holds percentages of the values. Refuse any other foreign unit."""
    text, own = label.casefold().replace("_", " "), _unit(label)
    if re.search("%|per ?cent|pct", text):
        return "%" not in unit
    is_foreign = own not in ("", "abs", "absolute", unit) and (unit or re.search(_FACTOR, own))
    if is_foreign or re.search(_SHARE, text):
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
