"""What any report is made of, and how it is written to its folder.

A report has a verdict, which is a list of `Check`, and then sections. A section yields paragraphs,
which are plain strings, and `Plot`, `Table` and `Gap` items. No text is ever read as markup.
Fits, scans, studies, constraints and likelihoods all write their reports in this way.
"""

import base64
import json
import math
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

import jinja2
from matplotlib.figure import Figure

from n3fit.cluster.forking import run_all
from n3fit.csv_files import write_csv
from n3fit.errors import ANOTHER_FOLDER, InputError
from n3fit.files import DAMAGE, as_json, checksum, staged
from n3fit.latex import latex_table
from n3fit.plots import style, svg
from n3fit.progress import Progress

#: A longer table is only in its files.
MOST_ROWS = 1000
#: Lists the files of a report and their checksums, by which we know our own folders.
MANIFEST = ".n3fit-report.json"

Cell: TypeAlias = str | int | float | None


@dataclass(frozen=True)
class Plot:
    """A figure, which is shown on the page and kept as an SVG file."""

    #: Names its file, once made safe.
    name: str
    caption: str
    #: Or a function that draws it. That is called on any core, just before the file is written,
    #: so it should do no more than draw.
    figure: Figure | Callable[[], Figure]
    #: If given, the page shows only this line until the reader unfolds it.
    folded: str = ""


@dataclass(frozen=True)
class Table:
    """A table, which is shown on the page and kept as CSV and LaTeX. See `Plot` for the rest."""

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    #: How the page and LaTeX write real numbers. The CSV file has every digit.
    style: str = ".3f"
    #: The indices of rows that deserve a look.
    marked: Sequence[int] = ()
    folded: str = ""

    def text(self, cell: Cell) -> str:
        if cell is None or (isinstance(cell, float) and math.isnan(cell)):
            return "–"
        return f"{cell:z{self.style}}".replace("-", "−") if isinstance(cell, float) else str(cell)


@dataclass(frozen=True)
class Gap:
    """Something that is left out, and why."""

    text: str


Item: TypeAlias = str | Plot | Table | Gap


class Grade(IntEnum):
    """The result of a check, from the best to the worst."""

    PASS = 0
    UNCHECKED = 1
    WARN = 2
    FAIL = 3

    @classmethod
    def of(cls, warn: object = False, fail: object = False) -> "Grade":
        """Return the worst grade whose condition is true."""
        if fail:
            return cls.FAIL
        return cls.WARN if warn else cls.PASS


@dataclass(frozen=True)
class Check:
    """One row of a verdict: what was found, and the criterion by which it was graded."""

    name: str
    grade: Grade
    finding: str
    criterion: str


def write_document(
    folder: Path,
    name: str,
    kind: str,
    description: Any,
    headline: str,
    checks: Sequence[Check],
    sections: Mapping[str, Iterable[Item]],
    numbers: Mapping[str, Any] | None = None,
    *,
    max_cores: int | None = None,
    **introduction: Any,
) -> None:
    """Write index.html, figures/ and tables/ into an empty folder.

    A section that raises `InputError` ends there, and the page gives the reason. `numbers`, if
    given, go into report.json with the verdict. With no `checks`, the headline stands alone.
    `max_cores` is a runcard's `maxcores`. `introduction` is what only a page of PDFs shows.
    """
    rows = [[c.name, c.grade.name.lower(), c.finding, c.criterion] for c in checks]
    header = ["Check", "Grade", "Finding", "Criterion"]
    files: dict[Path, Plot | Table] = {}
    if checks:
        _place(Table("verdict", "", header, rows), folder, files)
    if numbers is not None:
        verdict = [dict(zip(map(str.lower, header), row, strict=True)) for row in rows]
        content = {"name": name, "kind": kind, "headline": headline, "checks": verdict, **numbers}
        (folder / "report.json").write_text(as_json(content, indent=1) + "\n", encoding="utf-8")
    with style.plot_style():
        placed = {
            title: [_place(item, folder, files) for item in _items(section)]
            for title, section in sections.items()
        }
        tasks = [partial(_save, item, path) for path, item in files.items()]
        run_all(tasks, max_cores, Progress("Wrote", len(tasks), "figures and tables"))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("n3fit.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").stream(
        name=name,
        kind=kind,
        description=description,
        checks=checks,
        headline=headline,
        sections=placed,
        image=lambda file: base64.b64encode((folder / file).read_bytes()).decode(),
        most_rows=MOST_ROWS,
        version=version("n3fit"),
        **introduction,
    )
    page.dump(str(folder / "index.html"), encoding="utf-8", errors="replace")


def _items(section: Iterable[Item]) -> Iterator[Item]:
    try:
        yield from section
    except InputError as error:
        yield Gap(str(error))


def _place(item: Item, folder: Path, files: dict[Path, Plot | Table]) -> dict[str, Any]:
    """Add an item to the `files`, if it has one, and return what the template needs to show it."""
    if isinstance(item, Plot):
        path = _unused(folder / "figures", item.name, "svg", files)
        files[path], file = item, f"figures/{path.name}"
        return {"kind": "plot", "caption": item.caption, "folded": item.folded, "file": file}
    if isinstance(item, Table):
        path = _unused(folder / "tables", item.name, "csv", files)
        files[path], file = item, f"tables/{path.stem}"
        return {"kind": "table", "table": item, "folded": item.folded, "file": file}
    if isinstance(item, Gap):
        return {"kind": "gap", "text": item.text, "folded": ""}
    return {"kind": "paragraph", "text": item, "folded": ""}


def _unused(folder: Path, name: str, suffix: str, taken: Collection[Path]) -> Path:
    """Return a new file in `folder`, named with nothing that a shell or a link would act on."""
    folder.mkdir(exist_ok=True)
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:100]
    # Some file systems do not tell capitals from small letters.
    names = {path.name.lower() for path in taken}
    path, count = folder / f"{stem}.{suffix}", 1
    while path.name.lower() in names:
        count += 1
        path = folder / f"{stem}_{count}.{suffix}"
    return path


def _save(item: Plot | Table, path: Path) -> None:
    if isinstance(item, Plot):
        figure = item.figure if isinstance(item.figure, Figure) else item.figure()
        path.write_bytes(svg.as_svg(figure))
        return
    write_csv(path, [item.header, *item.rows])
    latex = latex_table(item.header, item.rows, item.style)
    path.with_suffix(".tex").write_text(latex, encoding="utf-8", errors="replace")


def publish(folder: Path, fill: Callable[[Path], None], force: bool = False) -> Path:
    """Let `fill` write a report into an empty folder, which becomes `folder`; return its page.

    Files that a user has added to an earlier report there are kept.
    """
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with staged(folder) as draft:
            draft.mkdir()
            fill(draft)
            new = _contents(draft)
            (draft / MANIFEST).write_text(json.dumps(new), encoding="utf-8")
            for name in check_replaceable(folder, force, new):
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(folder / name, draft / name, follow_symlinks=False)
    except OSError as error:
        raise InputError(
            f"Cannot write the report {folder}: {error.strerror}. None of it was kept. Choose a "
            "writable folder with free space, with `output=`."
        ) from None
    return folder / "index.html"


def check_replaceable(folder: Path, force: bool, new: Collection[str] = ()) -> list[str]:
    """Refuse to replace anything but a report of ours, or without `force` one that was edited.

    Return the files that were added to it. Any that are among the `new` ones count as edited.
    """
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return []
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} exists, and is not a report that n3fit wrote. {ANOTHER_FOLDER}")
    now = _contents(folder)
    written: dict[str, str | None] = {}
    try:
        recorded = json.loads((folder / MANIFEST).read_bytes())
        # Up to version 0.6 it had only the names.
        written = recorded if isinstance(recorded, dict) else {n: now.get(n) for n in recorded}
        edited = [n for n in now if (n in written or n in new) and written.get(n) != now[n]]
    except DAMAGE:
        edited = [MANIFEST]
    if edited and not force:
        raise InputError(
            f"{folder / edited[0]} is not as the report wrote it, and would be lost. Move it, "
            "choose another folder with `output=`, or add `force=True`."
        )
    return [name for name in now if name not in written and name not in new]


def _contents(folder: Path) -> dict[str, str]:
    """Return the checksum of each file, by its path within the folder."""
    return {
        path.relative_to(folder).as_posix(): checksum(path.read_bytes()) if path.is_file() else ""
        for path in sorted(folder.rglob("*"))
        if path != folder / MANIFEST and (path.is_file() or path.is_symlink())
    }
