"""Filling a folder with the page, its figures and its tables."""

import base64
import csv
import logging
import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from n3fit.errors import InputError
from n3fit.files import as_text
from n3fit.pdf.ensemble import Ensemble, Errors
from n3fit.report import constraints, replicas, style, verdict
from n3fit.report.chi2 import chi2
from n3fit.report.content import Gap, Item, Plot, Table
from n3fit.report.coverage import coverage
from n3fit.report.datasets import datasets
from n3fit.report.distances import distances
from n3fit.report.luminosities import luminosities
from n3fit.report.partons import partons
from n3fit.report.subject import Subject
from n3fit.report.training import training

log = logging.getLogger(__name__)

#: A section that raises `InputError` ends there, and the page gives the reason.
SECTIONS: dict[str, Callable[[Subject], Iterator[Item]]] = {
    "PDFs": partons,
    "Luminosities": luminosities,
    "Distances": distances,
    "χ² and φ": chi2,
    "Data and theory": datasets,
    "Kinematic coverage": coverage,
    "Training": training,
    "Positivity": constraints.positivity,
    "Sum rules": constraints.sum_rules,
    "Arc-lengths": replicas.arc_lengths,
    "Vetoes": replicas.vetoes,
    "Timing": replicas.timing,
}
#: A longer table is only in its CSV file.
MOST_ROWS = 1000


def write_page(subject: Subject, folder: Path) -> None:
    """Write index.html, figures/ and tables/ into an empty folder."""
    checks = verdict.checks(subject)
    headline = verdict.headline(checks)
    log.info("%s: %s", subject.name, headline)
    rows = [[c.name, c.grade.name.lower(), c.finding, c.criterion] for c in checks]
    _save(Table("verdict", "", ["Check", "Grade", "Finding", "Criterion"], rows), folder)
    with style.plot_style():
        sections = {
            title: [_save(item, folder) for item in _items(section, subject)]
            for title, section in SECTIONS.items()
        }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("n3fit.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").render(
        name=subject.name,
        description=subject.setting("description"),
        theory=subject.setting("theory", "theoryid"),
        which=subject.which,
        ensembles=[(style.colour(i), e, _kind(e)) for i, e in subject.ensembles.items()],
        checks=checks,
        headline=headline,
        sections=sections,
        most_rows=MOST_ROWS,
        version=version("n3fit"),
    )
    (folder / "index.html").write_text(page, encoding="utf-8", errors="replace")


def _items(section: Callable[[Subject], Iterator[Item]], subject: Subject) -> Iterator[Item]:
    try:
        yield from section(subject)
    except InputError as error:
        yield Gap(str(error))


def _save(item: Item, folder: Path) -> dict[str, Any]:
    """Write an item's file, if it has one, and return what the template needs to show it."""
    if isinstance(item, Plot):
        path, svg = _unused(folder / "figures", item.name, "svg"), style.as_svg(item.figure)
        path.write_bytes(svg)
        return {
            "kind": "plot",
            "caption": item.caption,
            "folded": item.folded,
            "file": f"figures/{path.name}",
            "image": base64.b64encode(svg).decode(),
        }
    if isinstance(item, Table):
        path = _unused(folder / "tables", item.name, "csv")
        with path.open("w", newline="", encoding="utf-8", errors="replace") as stream:
            csv.writer(stream).writerows(
                [as_text(cell) if isinstance(cell, str) else cell for cell in row]
                for row in [item.header, *item.rows]
            )
        file = f"tables/{path.name}"
        return {"kind": "table", "table": item, "folded": item.folded, "file": file}
    if isinstance(item, Gap):
        return {"kind": "gap", "text": item.text, "folded": ""}
    return {"kind": "paragraph", "text": item, "folded": ""}


def _unused(folder: Path, name: str, suffix: str) -> Path:
    """Return a new file in `folder`, named with nothing that a shell or a link would act on."""
    folder.mkdir(exist_ok=True)
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:100]
    path, count = folder / f"{stem}.{suffix}", 1
    while path.exists():
        count += 1
        path = folder / f"{stem}_{count}.{suffix}"
    return path


def _kind(ensemble: Ensemble) -> str:
    if ensemble.size == 1:
        return "one member"
    if ensemble.errors is Errors.REPLICAS:
        return f"{ensemble.size} replicas"
    symmetry = "asymmetric" if ensemble.errors is Errors.HESSIAN else "symmetric"
    scaling = f", divided by {ensemble.sigmas:.3f}" if abs(ensemble.sigmas - 1) > 1e-4 else ""
    return f"{ensemble.size} members, {symmetry} Hessian errors{scaling}"
