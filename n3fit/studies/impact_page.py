"""The page of an impact study, which opens with its summary, and the record beside it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from n3fit.analysis.fit import Fit
from n3fit.errors import listed
from n3fit.files import record_text
from n3fit.flavours import FITTED_PARTONS, flavour_latex
from n3fit.plots import style
from n3fit.report.document import Item, Plot, Table, publish, write_document
from n3fit.studies.differences import FALSE_ALARM
from n3fit.studies.impact_result import Impact, draw_change, parts

_HEADINGS = {
    "flavour": "Flavour", "x": "x", "bin": "Bin", "dataset": "Dataset",
    "central_without": "Without", "error_without": "σ without",
    "central_with": "With", "error_with": "σ with",
    "ratio": "Ratio", "ratio_error": "Ratio's error",
    "shift": "Shift", "shift_error": "Shift's error",
    "points": "Points", "chi2_without": "χ²/N without", "chi2_with": "χ²/N with",
    "change": "Change", "change_error": "Change's error",
}  # fmt: skip
_TITLES = {"ratio": "σ with / σ without", "shift": "Shift / σ without"}
_MEANINGS = {
    "ratio": "The error with the data, divided by the error without them.",
    "shift": "The central value with the data minus that without, in units of the error without.",
}


def write_page(study: Impact, force: bool) -> Path:
    """Write the page, its figures and tables, and impact.json."""
    sides = f"{study.with_.name} has them, and {study.without.name} does not"
    description = f"The impact of {listed(study.data)}: {sides}."
    headline, *rest = study.summary
    sections: dict[str, Iterable[Item]] = {"Summary": rest, "PDFs": _pdfs(study)}
    if study.grids:
        sections["Observed grids"] = _observables(study.observables)
    sections |= {"χ²": _chi2(study.chi2), "Method": _method(study)}
    most = study.with_.max_cores if isinstance(study.with_, Fit) else None

    def fill(folder: Path) -> None:
        (folder / "impact.json").write_text(record_text(study.record()) + "\n", encoding="utf-8")
        heading = study.folder.name, "impact", description, headline
        write_document(folder, *heading, [], sections, max_cores=most)

    return publish(study.report.parent, fill, force)


def _pdfs(study: Impact) -> Iterator[Item]:
    for kind, meaning in _MEANINGS.items():
        figure, panels = style.panels(len(FITTED_PARTONS), 4, 1.7)
        for (flavour, table), ax in zip(parts(study.pdfs).items(), panels, strict=True):
            draw_change(ax, table, kind)
            _mark_significant(ax, table, kind)
            ax.set(xlim=(table.index[0], 1), xlabel="$x$")
            ax.set_ylabel(f"${flavour_latex(flavour)}$", rotation=0, fontsize=12, labelpad=8)
            style.logarithmic(ax, "x", 3)
        style.legend(figure, [], [], f"{_TITLES[kind]}, at Q = {study.Q:g} GeV")
        note = "The band is the Monte Carlo error, and dots mark the significant changes."
        yield Plot(kind, f"{meaning} {note}", figure)
    yield _table("pdfs", "The same numbers, with xf.", study.pdfs, ".3g", "By flavour and x")


def _observables(observables: pd.DataFrame) -> Iterator[Item]:
    for name, table in parts(observables).items():
        figure, panels = style.panels(2, 2)
        for kind, ax in zip(_MEANINGS, panels, strict=True):
            ax.axhline(float(kind == "ratio"), color=style.GREY, linewidth=0.7)
            errors = table[f"{kind}_error"]
            ax.errorbar(table.index, table[kind], errors, fmt="_", color=style.colour(0))
            _mark_significant(ax, table, kind)
            ax.set(xlabel="Bin", ylabel=_TITLES[kind], xlim=(0.5, len(table) + 0.5))
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        style.legend(figure, [], [], name)
        note = "The bars are Monte Carlo errors, and dots mark the significant changes."
        yield Plot(name, f"The change in {name}. {note}", figure)
        yield _table(name, f"The predictions of {name}.", table, ".4g", f"{name}, by bin")


def _chi2(table: pd.DataFrame) -> Iterator[Item]:
    caption = (
        "χ²/N of the mean prediction, with the experimental and any theory covariance. Significant "
        "changes are marked. A dataset with * is studied, and the fit without it only predicts it."
    )
    names = [f"{name} *" if studied else name for name, studied in table["studied"].items()]
    yield _table("chi2", caption, table.set_axis(pd.Index(names, name="dataset")), ".3f")


def _method(study: Impact) -> Iterator[Item]:
    count, pdfs = len(study.pairs), study.pdfs
    if study.method == "refit":
        unpaired = np.sqrt((1 + pdfs["ratio"] ** 2 + pdfs["shift"] ** 2 / 2) / count)
        yield (
            "Replica k of both fits has the same first weights, and the same noise on the data "
            f"that they share. {study.without.name} has {len(study.without)} replicas and "
            f"{study.with_.name} has {len(study.with_)}; all numbers come from the {count} that "
            "pass the vetoes in both. The Monte Carlo error of a shift is typically "
            f"{pdfs['shift_error'].median():.3f} σ, and would be {unpaired.median():.3f} σ without "
            "pairing."
        )
    else:
        yield (
            f"The data enter as weights on the {count} replicas of {study.without.name}. "
            f"The set {study.with_.name} is drawn by those weights, and has a report of its own."
        )
    yield (
        "Monte Carlo errors come from a bootstrap over the pairs. A change is significant if it "
        "exceeds twice its error, and also the largest that appears anywhere by chance when the "
        "replicas of pairs are swapped at random. So if the data had no effect, the chance of any "
        f"dot in a figure would be at most about {FALSE_ALARM:.1%}. For the PDFs, only x from 10⁻⁴ "
        "to 0.6 is tested. The summary quotes the largest changes, which noise tends to overstate."
    )


def _mark_significant(ax: Axes, table: pd.DataFrame, kind: str) -> None:
    values = table.loc[table[f"{kind}_significant"], kind]
    ax.plot(values.index, values, "o", color=style.colour(1), markersize=3, zorder=3)


def _table(name: str, caption: str, table: pd.DataFrame, digits: str, folded: str = "") -> Table:
    """Show a table's numbers, and mark the rows with a significant change."""
    marked = np.flatnonzero(table.filter(like="significant").any(axis=1)).tolist()
    shown = table.reset_index().filter(list(_HEADINGS))
    header = [_HEADINGS[column] for column in shown.columns]
    return Table(name, caption, header, shown.to_dict("split")["data"], digits, marked, folded)
