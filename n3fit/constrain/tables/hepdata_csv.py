"""HEPData's CSV, in which each dependent variable has a block of its own::

    #: name: Table 1
    #: SQRT(S) [GeV],,,7000
    y,y LOW,y HIGH,xsec [pb],stat +,stat -
    0.5,0,1,11,0.5,-0.5

Above the header are the table's metadata and the variable's qualifiers.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from n3fit.constrain.tables.hepdata import Entry, Variable, name_and_unit
from n3fit.constrain.tables.plain_csv import REMARK, check_commas, value_headers
from n3fit.constrain.tables.table import NUMBER, words
from n3fit.csv_files import split_cells
from n3fit.errors import InputError

#: A spreadsheet that saves the file again may quote such a line.
_MARK = re.compile(r'"?#:')
_METADATA = re.compile(r"(table_doi|name|description|data_file|data_license|keyword[^:]*):(.*)")
_BOTH_SIDES = re.compile(r'\D \+"?\s*[,;\t].* -"?\s*([,;\t]|$)')
_ERROR = re.compile(r"(stat|syst?|lumi|err|error|unc)( \w+)?")
_PADDING = ',;\t" \n'


@dataclass
class _Block:
    table: str
    description: str = ""
    qualifiers: list[tuple[str, str]] = field(default_factory=list)
    #: The header, and then the rows.
    lines: list[str] = field(default_factory=list)


def looks_like_hepdata(lines: Sequence[str]) -> bool:
    """Tell by its marks, or by its errors if those were removed, unless it has our own header."""
    headers = value_headers(lines)
    if not any(map(_MARK.match, lines[:50])):
        return not headers and any(map(_BOTH_SIDES.search, lines[:50]))
    # In a download, `value` can be followed only by its edges, or by the sides of errors.
    return all(c.endswith(("+", "-", "LOW", "HIGH")) for cells in headers for c in cells[1:2])


def csv_variables(lines: Sequence[str], path: Path) -> list[Variable]:
    # Whatever stands above the metadata is a title.
    start = next(
        (n for n, line in enumerate(lines) if re.match(r'"?#: (name|table_doi):', line)), 0
    )
    variables = [_variable(block, path) for block in _blocks(lines[start:]) if block.lines]
    if not variables:
        raise InputError(f"{path} has only HEPData's description, and no rows. Download it again.")
    return variables


def _blocks(lines: Sequence[str]) -> Iterator[_Block]:
    block, in_description, after_gap = _Block(""), False, False
    # A description may go on for lines that have no mark. The file's name comes after it.
    has_file = any("#: data_file:" in line for line in lines)
    for line in lines:
        is_marked, is_empty = bool(_MARK.match(line)), not line.strip(_PADDING)
        if not is_marked and (is_empty or in_description or line.startswith("# ")):
            block.description += line if in_description else ""
            after_gap = True
            continue
        if block.lines and (is_marked or (after_gap and _is_header(line, block.lines[0]))):
            yield block
            block = _Block(block.table, block.description)
        after_gap, text = False, line.strip(_PADDING).removeprefix("#:").strip()
        if not is_marked:
            block.lines.append(line)
        elif found := _METADATA.match(text):
            in_description = has_file and found[1] == "description"
            block.table = found[2].strip() if found[1] == "name" else block.table
            block.description = found[2] if found[1] == "description" else block.description
        else:
            # Commas in a qualifier are not quoted, but most often several precede its value.
            separators = "[,;\t]{2,}" if re.search("[,;\t]{2}", text) else "[,;\t]"
            name, *value = re.split(separators, text, maxsplit=1)
            block.qualifiers.append((name.strip(_PADDING), "".join(value).strip(_PADDING)))
    yield block


def _is_header(line: str, earlier: str) -> bool:
    """Tell a block that has no qualifiers from more rows after an empty line."""
    cells, others = (re.split("[,;\t]", text.strip()) for text in (line, earlier))
    return cells[0] == others[0] or not any(NUMBER.fullmatch(c) or c == "-" for c in cells)


def _variable(block: _Block, path: Path) -> Variable:
    header, *rows = _cells(block.lines, path)
    sides = [n for n in range(len(header) - 1) if _is_pair(*header[n : n + 2])]
    column = (sides[0] if sides else len(header)) - 1
    fault = ""
    if not rows or any(len(row) != len(header) for row in rows):
        fault = "each row needs a cell in each column"
    elif (
        column < 0
        or sides != list(range(column + 1, len(header), 2))
        or any(re.search(r"[ _][-+]$", name) for name in header[: column + 1])
        or (sides and any(_ERROR.fullmatch(words(name)) for name in header[: column + 1]))
        or header[column].endswith((" LOW", " HIGH"))
    ):
        fault = (
            "the bins, the values, and pairs such as `stat +` and `stat -` must be in this order"
        )
    if fault:
        raise InputError(
            f"{path}: in the block that begins {block.lines[0].strip()[:40]!r}, {fault}. Download "
            "the table again; or, if it is your own, call the column of values `value`."
        )
    axes, n = [], 0
    while n < column:
        ends = [name.upper().split()[-1:] for name in header[n + 1 : column][:2]]
        low, high = (n + 1, n + 2) if ends == [["LOW"], ["HIGH"]] else (n, n)
        axes.append([(row[low], row[high]) for row in rows])
        n = high + 1
    labels = {n: header[n][:-1].strip() or "error" for n in sides}
    entries = [
        # HEPData makes the lower side of an error such as +2% by putting a minus before it.
        Entry(row[column], [(labels[n], row[n], row[n + 1].replace("-+", "-")) for n in sides])
        for row in rows
    ]
    name, unit = name_and_unit(header[column])
    return Variable(block.table, name, unit, block.qualifiers, axes, entries, block.description)


def _cells(lines: list[str], path: Path) -> list[list[str]]:
    """Split a block, which a spreadsheet may have padded, or saved with other separators."""
    # Any lines above a header with errors are titles.
    lines = lines[next((n for n, line in enumerate(lines[:4]) if _BOTH_SIDES.search(line)), 0) :]
    marks = (mark for mark in "\t;" if all(len(split_cells(n, mark)) > 1 for n in lines[:2]))
    separator = next(marks, ",")
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
    used = {n for row in rows for n, cell in enumerate(row) if cell}
    used -= {n for n, name in enumerate(rows[0]) if REMARK.fullmatch(name.casefold())}
    rows = [[cell for n, cell in enumerate(row) if n in used] for row in rows]
    if separator == ",":
        return rows
    check_commas([cell for row in rows for cell in row], path)
    return [[c.replace(",", ".") if NUMBER.fullmatch(c) else c for c in row] for row in rows]


def _is_pair(first: str, second: str) -> bool:
    return (first[-1:], second[-1:]) == ("+", "-") and first[:-1] == second[:-1]
