"""The section on the proton's spin, for polarised PDFs."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import cumulative_simpson

from n3fit.analysis.pdf_set import PDFSet
from n3fit.arrays import Floats
from n3fit.pdf.uncertainty import Uncertain
from n3fit.plots import style
from n3fit.report.document import Cell, Item, Plot, Table
from n3fit.report.shown import ShownPdfs
from n3fit.xgrids import X_MIN

#: Moments are usually quoted at Q² = 10 GeV².
SCALE = 10**0.5
#: The flavours by their symbols, and the lower limits of their integrals.
MOMENTS = {"ΔΣ": "Sigma", "ΔG": "g", "Δu⁺": "uplus", "Δd⁺": "dplus", "Δs⁺": "splus"}
MOMENTS |= {"ΔT3": "T3", "ΔT8": "T8"}
LIMITS = (0.05, 1e-3, X_MIN)


def spin(shown: ShownPdfs) -> Iterator[Item]:
    """Show the first moments, and how they build up from large to small x."""
    pdfs, gaps = shown.usable_pdfs(lambda pdf: pdf.moment("g", SCALE))
    yield from gaps
    yield (
        "The proton's spin is ½ = ½ ΔΣ + ΔG + L, where L is the orbital angular momentum. The "
        "whole integrals rest on what was assumed at the small x that no data reach."
    )
    rows: list[list[Cell]] = [
        [shown.labels[index], symbol, f"{x_min:g}", float(value.central), float(value.error)]
        for index, pdf in pdfs.items()
        for x_min in LIMITS
        for symbol, flavour in MOMENTS.items()
        for value in [pdf.moment(flavour, SCALE, x_min)]
    ]
    caption = "Integrals from the least x to 1, at Q² = 10 GeV²."
    yield Table("moments", caption, ["PDF", "Moment", "Least x", "Central", "σ"], rows)

    x = np.geomspace(1e-4, 1, 161)
    curves = {n: [_truncated(pdf, f, x) for f in ("Sigma", "g")] for n, pdf in pdfs.items()}
    figure = partial(_figure, x, curves, shown.labels_of(pdfs))
    yield Plot("moments", "The same for ΔΣ and ΔG, against the least x.", figure)


def _truncated(pdf: PDFSet, flavour: str, x: Floats) -> Uncertain:
    from_above = cumulative_simpson(
        pdf.xf(flavour, x[::-1], SCALE).members, x=-np.log(x[::-1]), initial=0
    )
    return Uncertain(from_above[:, ::-1], pdf.rule)


def _figure(x: Floats, curves: dict[int, list[Uncertain]], labels: dict[int, str]) -> Figure:
    figure, panels = style.panels(2, 2)
    for place, (ax, symbol) in enumerate(zip(panels, ("ΔΣ", "ΔG"), strict=True)):
        for index, moments in curves.items():
            style.draw_band(ax, x, moments[place].band, index)
        ax.set(xlim=(x[0], 1), xlabel="least $x$", ylabel=symbol)
        style.logarithmic(ax, "x")
    style.ensemble_legend(figure, labels, "Q² = 10 GeV²")
    return figure
