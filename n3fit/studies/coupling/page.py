"""The page of a study of α_s."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial import Polynomial

from n3fit.plots import style
from n3fit.report import Cell, Item, Plot, Table, publish, write_document
from n3fit.report.parameters import parameter_items
from n3fit.studies.coupling.result import TOGETHER, AlphasResult


class Published(NamedTuple):
    label: str
    value: float
    down: float
    up: float
    arxiv: str


#: α_s(M_Z) from global fits of PDFs.
PUBLISHED = (
    Published("NNPDF4.0, aN3LO with QED", 0.1194, 0.0014, 0.0007, "2506.13871"),
    Published("MSHT20, NNLO", 0.1171, 0.0014, 0.0014, "2404.02964"),
    Published("ABMPtt, NNLO", 0.1150, 0.0009, 0.0009, "2407.00545"),
)
_LABEL = r"$\alpha_s$"


def write_page(result: AlphasResult, force: bool) -> None:
    fit = result.fit
    sections = {
        "The result": _result(result),
        "χ² profiles": _profiles(result),
        "Correlations and pulls": parameter_items(fit),
    }

    def fill(draft: Path) -> None:
        heading = fit.name, "α_s", fit.runcard.description, result.summary
        write_document(draft, *heading, [], sections, max_cores=fit.max_cores)

    publish(result.report.parent, fill, force)


def _result(result: AlphasResult) -> Iterator[Item]:
    yield (
        f"Each of {len(result.fit)} replicas has its own α_s, which is fitted together with its "
        f"PDF. Those give {result.methods[TOGETHER]:.5f}, but the smoothness of the network pulls "
        "them. The result is therefore the one with flexible PDFs, which assumes much less."
    )
    if result.warning:
        yield result.warning
    if result.positivity_shifts:
        free, own = result.positivity_shifts
        yield (
            f"Positivity moves the replicas' own values by {own:+.5f}, as a fit without it shows. "
            f"It moves the result by {free:+.5f}, which is a part of the error."
        )
    if "theory" not in result.errors:
        yield "The χ² has no theory covariance, so the error lacks missing higher orders."
    ours = [
        Published("The result, with flexible PDFs", result.value, result.error, result.error, "")
    ]
    others = ((k, estimate) for k, estimate in result.by_flexibility.items() if k != 1)
    ours += [Published(f"With {k:g} times that flexibility", v, e, e, "") for k, (v, e) in others]
    ours += [Published(n[0].upper() + n[1:], v, e, e, "") for n, (v, e) in result.methods.items()]
    # Published values are at the Z mass.
    shown = [*ours, *PUBLISHED] if abs(result.fit.theory.Qref - 91.2) < 0.1 else ours
    caption = "The result, the methods that keep the network's PDFs, and published values."
    yield Plot("alphas", caption, partial(_values_figure, shown))
    rows: list[list[Cell]] = [[*each[:4], each.arxiv and f"arXiv:{each.arxiv}"] for each in shown]
    yield Table("alphas", "", ["", "α_s", "Error down", "Error up", "Paper"], rows, ".5f")


def _profiles(result: AlphasResult) -> Iterator[Item]:
    caption = (
        "The χ² of the mean prediction, when the network is fitted to all the data at each α_s. A "
        "process's curve is thus not what a fit to it alone would give. The band is the result."
    )
    yield Plot("profiles", caption, partial(_profiles_figure, result))
    rows: list[list[Cell]] = [[name, *chi2.tolist()] for name, chi2 in result.profiles.items()]
    header = ["Process", *(f"{value:g}" for value in result.profile_values)]
    yield Table("profiles", "The χ², not divided by the number of points.", header, rows, ".1f")


def _values_figure(shown: list[Published]) -> Figure:
    figure, (ax,) = style.panels(1, 1, 0.35 * len(shown) + 0.3, left=2.4)
    first = shown[0]
    ax.axvspan(first.value - first.down, first.value + first.up, **style.band_look(0))
    for row, each in enumerate(shown):
        colour = "black" if each.arxiv else style.colour(0)
        ax.errorbar(
            each.value, row, xerr=[[each.down], [each.up]], fmt="o", color=colour, capsize=3
        )
    ax.set_yticks(range(len(shown)), [each.label for each in shown])
    ax.set(xlabel=_LABEL, ylim=(len(shown) - 0.5, -0.5))
    return figure


def _profiles_figure(result: AlphasResult) -> Figure:
    figure, (ax,) = style.panels(1, 1, 3.2)
    values, lines = result.profile_values, []
    grid = np.linspace(values[0], values[-1], 100)
    ax.axvspan(
        result.value - result.error, result.value + result.error, color=style.GREY, alpha=0.15
    )
    for index, (name, chi2) in enumerate(result.profiles.items()):
        parabola = Polynomial.fit(values, chi2, 2)
        look = {"color": "black", "linewidth": 2} if name == "Total" else style.line_look(index)
        lines += ax.plot(grid, parabola(grid) - parabola(result.value), **look)
        ax.plot(values, chi2 - parabola(result.value), "o", color=look["color"], markersize=4)
    ax.set(xlabel=_LABEL, ylabel="χ² minus that at the result")
    style.legend(figure, lines, list(map(style.literal, result.profiles)))
    return figure
