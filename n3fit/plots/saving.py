"""Saving a figure together with the numbers that it shows, and saving a table."""

import filecmp
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from n3fit.csv_files import write_csv
from n3fit.errors import InputError
from n3fit.files import check_target, move_into_place, scratch
from n3fit.latex import latex_table
from n3fit.plots.journal import FILE_SETTINGS
from n3fit.text_tables import plain_rows

if TYPE_CHECKING:  # It is slow to import, and a report does without it.
    import pandas as pd

#: The formats of a figure. Without a date, the same figure always gives the same file.
_PICTURES: dict[str, Any] = {
    ".pdf": {"CreationDate": None}, ".svg": {"Date": None, "Creator": None}, ".png": {},
}  # fmt: skip
_TABLES = (".csv", ".tex")
_NUMBERS: WeakKeyDictionary[Axes, list[dict[str, Any]]] = WeakKeyDictionary()


def keep_numbers(ax: Axes, columns: Mapping[str, ArrayLike]) -> None:
    """Remember what was drawn on `ax`. A single value, such as a label, fills its column."""
    arrays = np.broadcast_arrays(*(np.atleast_1d(values) for values in columns.values()))
    table = {name: array.flatten() for name, array in zip(columns, arrays, strict=True)}
    _NUMBERS.setdefault(ax, []).append(table)


def numbers(figure: Figure) -> "pd.DataFrame":
    """Return all that was drawn on a figure, with a row for each point of each curve."""
    import pandas as pd

    tables = [pd.DataFrame(table) for ax in figure.axes for table in _NUMBERS.get(ax, [])]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def save(thing: Any, *paths: str | Path, force: bool = False) -> list[Path]:
    """Write a figure or a table, in the format that each file's name ends in.

    A figure can be PDF, SVG or PNG. The numbers that n3fit drew on it go into a CSV file of the
    same name. A table can be CSV, with all digits, or LaTeX (.tex), with about four.

    Args:
        thing: A figure, any of its axes or a list of them, or a pandas table.
        paths: The files.
        force: Replace files that exist. One that would not change needs no `force`.

    Returns:
        The files that were written.

    Example:
        >>> import n3fit
        >>> [path.name for path in n3fit.save(n3fit.plot(fit, "g"), "xg.pdf")]
        ['xg.pdf', 'xg.csv']
        >>> _ = n3fit.save(fit.chi2(), "table.tex", "table.csv")
    """
    import pandas as pd

    figure = None if isinstance(thing, pd.DataFrame | pd.Series) else _figure_of(thing)
    table = pd.DataFrame(thing) if figure is None else numbers(figure)
    targets = check_files(paths, is_figure=figure is not None)
    if figure is not None and not table.empty:
        targets += [path.with_suffix(".csv") for path in targets]
    elif figure is not None and any(path.suffix.lower() in _TABLES for path in targets):
        raise InputError("n3fit has drawn nothing on this figure, so it has no numbers to write.")
    targets = list({path.resolve(): path for path in targets}.values())
    # All files are drafted first, so that a refusal leaves every one of them as it was.
    with ExitStack() as stack:
        drafts = {path: stack.enter_context(scratch(path.resolve())) for path in targets}
        for path, draft in drafts.items():
            _write(draft, path.suffix.lower(), figure, table)
            is_same = path.is_file() and filecmp.cmp(draft, path, shallow=False)
            check_target(path, "Cannot save", force or is_same)
        for path, draft in drafts.items():
            move_into_place(draft, path.resolve())
    return targets


def check_files(paths: Sequence[str | Path], is_figure: bool = True) -> list[Path]:
    """Refuse files of an unknown format, or that cannot be written."""
    known = [*_PICTURES, *_TABLES] if is_figure else _TABLES
    what = f"The name of a {'figure' if is_figure else 'table'}'s file ends in {', '.join(known)}."
    if not paths:
        raise InputError(f"Name at least one file to write. {what}")
    for path in paths:
        if not isinstance(path, str | Path) or Path(path).suffix.lower() not in known:
            raise InputError(f"Cannot save as {path}. {what}")
        check_target(Path(path), "Cannot save", force=True)
    return [Path(path) for path in paths]


def _figure_of(thing: Any) -> Figure:
    parts = np.ravel(np.array(thing, dtype=object))
    figures = {p.get_figure(root=True) if isinstance(p, Axes | Figure) else None for p in parts}
    if len(figures) != 1 or (figure := figures.pop()) is None:
        raise InputError(
            f"Save one figure, its axes, or a pandas table, not this {type(thing).__name__}."
        )
    return figure


def _write(path: Path, suffix: str, figure: Figure | None, table: "pd.DataFrame") -> None:
    from pandas.api.types import is_integer_dtype

    if figure is not None and suffix in _PICTURES:
        with matplotlib.rc_context(FILE_SETTINGS):
            figure.savefig(path, format=suffix[1:], metadata=_PICTURES[suffix])
        return
    if any(table.index.names) or not is_integer_dtype(table.index):
        table = table.rename_axis([name or "" for name in table.index.names])
        table = table.reset_index(allow_duplicates=True)
    names: Any = table.columns
    header = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n in names]
    rows = plain_rows(table)
    if suffix == ".csv":
        write_csv(path, [header, *rows])
    else:
        path.write_text(latex_table(header, rows), encoding="utf-8", errors="replace")
