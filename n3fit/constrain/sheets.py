"""Text tables as spreadsheets and scripts save them."""

import csv
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError

MAX_BYTES = 2**28
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)%?", re.IGNORECASE)
#: But not a spreadsheet's #N/A or #DIV/0!.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
#: What may stand above the labels of a matrix's rows.
_CORNERS = ("", "member", "replica", "bin")


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: list[str]

    def number(self, column: int, whole: float | None = None) -> float:
        """Read a cell, which may be a percentage of `whole`."""
        cell = self.cells[column] if column < len(self.cells) else ""
        return number(
            cell.replace(",", ".") if is_number(cell) else cell,
            f"{self.path}, line {self.line}",
            whole,
        )


def number(text: str | None, where: str, whole: float | None = None) -> float:
    text = str(text or "").strip()
    scale = abs(whole) / 100 if whole is not None and text.endswith("%") else None
    try:
        if np.isfinite(value := float(text) if scale is None else float(text[:-1]) * scale):
            return value
    except ValueError:
        pass
    found = repr(text[:40]) if text else "an empty cell"
    raise InputError(f"{where}: expected a finite number, not {found}. Mend it.")


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a table.")


def read_rows(path: Path) -> list[Row]:
    """Return the rows that are neither empty nor comments. The last one shows the separator."""
    check_size(path)
    try:
        lines = path.read_text(encoding="utf-8-sig").replace("−", "-").split("\n")
        kept = {
            count: line
            for count, line in enumerate(lines, 1)
            if re.search(r'[^\s;,"]', line) and not _COMMENT.match(line)
        }
        last = re.sub('"[^"]*"', "", kept[max(kept)]) if kept else ""
        separator = next((each for each in "\t;," if each in last), None)
        rows = []
        for count, line in kept.items():
            cells = next(csv.reader([line], delimiter=separator)) if separator else line.split()
            cells = [cell.strip().strip('"') for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            rows.append(Row(path, count, cells))
    except (UnicodeError, csv.Error):
        raise InputError(f"{path} is not a table in UTF-8. Save it as CSV UTF-8.") from None
    if not rows:
        raise InputError(f"{path} is empty. Check that it is the right file.")
    used = sorted({n for row in rows for n, cell in enumerate(row.cells) if cell})
    if used[-1] >= len(used):
        rows = [
            replace(row, cells=[row.cells[n] for n in used if n < len(row.cells)]) for row in rows
        ]
    numbers = [cell for row in rows for cell in row.cells if is_number(cell)]
    if (commas := [cell for cell in numbers if "," in cell]) and (
        any("." in cell for cell in numbers)
        or all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    ):
        raise InputError(
            f"{path} has the number {commas[0]}, whose comma could mark thousands. Save it with "
            "decimal points, and no other marks."
        )
    return rows


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def read_matrix(path: Path) -> Floats:
    """Return the numbers of a `.npy` file or a table, without titles, header and row labels."""
    if path.suffix.lower() == ".npy":
        check_size(path)
        try:
            values = np.asarray_chkfinite(np.load(path, "r", allow_pickle=False), float)
            return np.array(values.reshape(len(values), -1))
        except (ValueError, TypeError, EOFError):
            raise InputError(
                f"{path} is no NumPy array of finite numbers. Save it again."
            ) from None
    rows = read_rows(path)
    has_labels = not is_number(rows[-1].cells[0])

    def is_heading(row: Row) -> bool:
        """A title or a header has no numbers, unless they count the columns."""
        numbers = list(filter(is_number, row.cells))
        counts = any(numbers == [str(n + k) for n in range(len(numbers))] for k in (0, 1))
        if len(row.cells) != len(rows[-1].cells) or not numbers:
            return not is_number(row.cells[0]) and row is not rows[-1]
        return counts and row.cells[0].casefold() in _CORNERS

    first = next((n for n, row in enumerate(rows) if not is_heading(row)), len(rows) - 1)
    body, width = rows[first:], len(rows[-1].cells)
    if first and len(rows[first - 1].cells) == width:
        has_labels |= rows[first - 1].cells[0].casefold() in _CORNERS
    for row in body:
        if len(row.cells) != width:
            raise InputError(
                f"{path}, line {row.line} has {len(row.cells)} cells, and the last has {width}. "
                "Give every row a number in each column."
            )
    return np.array([[row.number(n) for n in range(has_labels, width)] for row in body])
