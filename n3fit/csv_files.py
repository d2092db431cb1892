"""Reading and writing CSV. Reading goes line by line, since a file may hold gigabytes."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from n3fit.errors import InputError
from n3fit.files import staged

_TABS: dict[str, Any] = {"delimiter": "\t", "lineterminator": "\n"}


@contextmanager
def csv_lines(path: Path) -> Iterator[Iterator[str]]:
    """Open a table, with or without a byte order mark. Split its lines inside the block."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            yield lines
    except (UnicodeError, csv.Error):
        raise InputError(f"{path} is not a table in UTF-8. Save it as CSV UTF-8.") from None


def find_separator(sample: str, more_than: int = 0) -> str | None:
    """Return the first of tab, semicolon and comma that some lines hold more than so often.

    The comma comes last because it may be a decimal mark.
    """
    return next((mark for mark in "\t;," if sample.count(mark) > more_than), None)


def split_cells(line: str, separator: str | None) -> list[str]:
    """Return a line's cells, without the empty ones at its end. None splits at spaces."""
    cells = next(csv.reader([line], delimiter=separator)) if separator else line.split()
    cells = [cell.strip() for cell in cells]
    if '"' in line:
        cells = [cell.strip('"') for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def write_csv(target: Path, rows: Iterable[Iterable[object]], *, tabs: bool = False) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with (
        staged(target) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="replace") as stream,
    ):
        writer = csv.writer(stream, **(_TABS if tabs else {}))
        writer.writerows(map(_harmless, row) for row in rows)


def tab_line(cells: Iterable[object]) -> str:
    """Return one row as `write_csv` writes it with tabs, but without the line's end."""
    stream = io.StringIO()
    csv.writer(stream, **_TABS).writerow(map(_harmless, cells))
    return stream.getvalue().removesuffix("\n")


def _harmless(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
