"""The kinds of figure that flavours and luminosities share: several PDFs along one axis.

With f the central value and σ half the width of the 68% band, the kinds show::

    absolute   f and its band             error   σ / |f|
    ratio      those over f_ref           pull    (f − f_ref) / √(σ² + σ_ref²)
    replicas   every member, and f
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from n3fit.analysis.compare_many import are_polarised
from n3fit.analysis.pdf_set import PdfLike, PDFSet
from n3fit.arrays import Floats, Mask
from n3fit.errors import InputError, suggestion
from n3fit.metrics import in_units
from n3fit.pdf.uncertainty import Band, Uncertain
from n3fit.plots import journal, style
from n3fit.plots.saving import keep_numbers

Kind: TypeAlias = Literal["absolute", "ratio", "error", "pull", "replicas"]
#: Over this part of an axis, at the top and at the bottom, bands may leave the figure.
_OUTSIDE = 0.15


@dataclass(frozen=True)
class Abscissa:
    """The horizontal axis, and the points along it."""

    column: str  #: its name in the CSV file
    label: str
    points: Floats
    scale: str
    limits: tuple[float, float]


@dataclass(frozen=True)
class Quantity:
    """What one panel shows."""

    symbol: str
    of: Callable[[PDFSet], Uncertain]
    #: What the CSV file says of it, such as the flavour and Q.
    columns: Mapping[str, Any]
    unit: str = ""
    #: Where it surely has no pole, so that the y axis should hold all its precise values.
    regular: Mask | bool = True


class Curves:
    """The PDFs of a figure, and how it compares them. Making one checks the user's options."""

    def __init__(
        self,
        pdfs: PdfLike,
        labels: Sequence[str] | None,
        kind: Kind | None,
        ratio_to: PdfLike | None,
    ) -> None:
        self.kind = kind = kind or ("absolute" if ratio_to is None else "ratio")
        if kind not in (kinds := get_args(Kind)):
            raise InputError(
                f"`kind=` is one of {', '.join(kinds)}, not {kind!r}.{suggestion(str(kind), kinds)}"
            )
        if kind in ("absolute", "error") and ratio_to is not None:
            raise InputError(f"The kind {kind!r} has no reference. Leave out `ratio_to=`.")
        self.sets = journal.open_labelled(pdfs, labels)
        # A reference of the other kind is allowed: Δf/f is a usual figure.
        self.are_polarised = are_polarised(list(self.sets.values()))
        #: The label and the PDF by which the others are divided, or from which pulls are measured.
        self.reference: tuple[str, PDFSet] | None = None
        if ratio_to is not None:
            given = pdfs if isinstance(pdfs, list | tuple) else [pdfs]
            for pdf, labelled in zip(given, self.sets.items(), strict=True):
                if pdf is ratio_to or (isinstance(pdf, str | Path) and pdf == ratio_to):
                    self.reference = self.reference or labelled
            if self.reference is None:
                (self.reference,) = journal.open_labelled([ratio_to]).items()
        elif kind == "ratio" or (kind == "pull" and len(self.sets) > 1):
            self.reference = next(iter(self.sets.items()))
        if kind == "error":
            require_errors(self.sets)

    def draw(
        self,
        quantities: Sequence[Quantity],
        along: Abscissa,
        title: str,
        yscale: str,
        ylim: journal.Limits,
        ax: Axes | Sequence[Axes] | None,
    ) -> list[Axes]:
        """Draw a panel for each quantity. The first has the legend, under a `title`."""
        # All numbers come first, so that a refusal leaves no empty figure in a notebook.
        shown = [self._numbers(quantity) for quantity in quantities]
        panels = journal.panels_for(len(quantities), ax)
        for panel, quantity, curves in zip(panels, quantities, shown, strict=True):
            with journal.axes(panel):
                handles = {
                    label: self._draw_one(panel, along, quantity, label, *curve)
                    for label, curve in curves.items()
                }
                journal.set_axis(panel, "x", along.scale, along.limits, [along.points])
                self._set_y_axis(panel, along, quantity, curves, yscale, ylim)
                panel.set(xlabel=along.label, ylabel=self._label(quantity))
                if panel is panels[0]:
                    stretch = ylim is None
                    journal.legend(panel, list(handles.values()), handles, title, stretch=stretch)
        return panels

    def _numbers(self, quantity: Quantity) -> dict[str, tuple[Band, Floats]]:
        """Return each PDF's band, which has no width for a plain line, and its members."""
        base = quantity.of(self.reference[1]).band if self.reference else None
        curves = {}
        for label, pdf in self.sets.items():
            if self.kind == "pull" and self.reference and pdf is self.reference[1]:
                continue
            value = quantity.of(pdf)
            band, members = value.band, value.members
            if self.kind == "error":
                band = Band(*[100 * in_units(band.sigma, abs(band.central))] * 3)
            elif self.kind == "pull":
                centre, sigma = (base.central, base.sigma) if base else (0, 0)
                band = Band(*[in_units(band.central - centre, np.hypot(band.sigma, sigma))] * 3)
            elif base:
                band, members = style.ratio(band, base), members / style.divisor(base)
            curves[label] = band, members
        if not any(np.isfinite(band.central).any() for band, _ in curves.values()):
            what = ", ".join(f"{key} = {value}" for key, value in quantity.columns.items())
            why = "A pull needs another PDF, and an uncertainty" if self.kind == "pull" else ""
            raise InputError(
                f"There is nothing to draw for {what}. "
                f"{why or 'It would be divided by something that is compatible with zero'}."
            )
        return curves

    def _draw_one(
        self, ax: Axes, along: Abscissa, quantity: Quantity, label: str, band: Band, members: Floats
    ) -> Any:
        """Draw one PDF, keep its numbers, and return what stands for it in the legend."""
        x, index = along.points, list(self.sets).index(label)
        look = style.line_look(index)
        columns = {"pdf": label, **quantity.columns}
        columns |= {"reference": self.reference[0]} if self.reference else {}
        columns[along.column] = x
        if self.kind in ("error", "pull"):
            name = "error_percent" if self.kind == "error" else "pull"
            keep_numbers(ax, columns | {name: band.central})
        elif self.kind == "replicas":
            # LHAPDF's number 0 is the central value, which a Hessian set has among its members.
            numbers = np.array(self.sets[label].labels)
            members, numbers = members[numbers > 0], numbers[numbers > 0]
            rows = {
                "member": np.r_[0, numbers][:, None],
                "value": np.vstack([band.central, members]),
            }
            keep_numbers(ax, columns | rows)
            faint = float(np.clip(3 / np.sqrt(len(members) + 1), 0.1, 0.5))
            lines = [np.column_stack([x, member]) for member in members]
            ax.add_collection(LineCollection(lines, color=look["color"], lw=0.35, alpha=faint))
            look["linewidth"] = 1.6
        else:
            keep_numbers(ax, columns | band._asdict())
            if len(self.sets[label]) > 1:
                style.draw_band(ax, x, band, index)
                return style.band_handles([index])[0]
        ax.plot(x, band.central, **look)
        return Line2D([], [], **look)

    def _set_y_axis(
        self,
        ax: Axes,
        along: Abscissa,
        quantity: Quantity,
        curves: Mapping[str, tuple[Band, Floats]],
        scale: str,
        limits: journal.Limits,
    ) -> None:
        bands = [band for band, _ in curves.values()]
        if self.kind == "pull":
            ax.axhspan(-1, 1, color="#ececec", linewidth=0, zorder=0)
            content: list[Any] = [-1.5, 1.5, *(band.central for band in bands)]
        else:
            if self.kind == "replicas":
                bands = [Band(b.central, m.min(axis=0), m.max(axis=0)) for b, m in curves.values()]
            is_relative = self.kind == "error" or self.reference is not None
            ends = fitting_range(along, bands, scale, not is_relative and quantity.regular)
            # Beyond 100%, a difference or an error says little, unless it is so all along.
            most = 2 if self.reference else 100
            centrals = np.array([band.central for band in bands])
            is_mostly_within = (centrals < most).sum(axis=1) >= (centrals >= most).sum(axis=1)
            if is_relative and scale == "linear" and is_mostly_within.all():
                ends = ends.clip(max=most)
            content = [ends, 1.0 if self.reference else []]
        if self.kind == "error" and scale == "linear":
            bottom, top = limits or (None, None)
            limits = bottom or 0.0, top
        journal.set_axis(ax, "y", scale, limits, content)
        level = 1 if self.reference and self.kind != "pull" else 0
        if ax.get_ylim()[0] < level < ax.get_ylim()[1]:
            ax.axhline(level, color=style.GREY, linewidth=0.5, zorder=0.5)

    def _label(self, quantity: Quantity) -> str:
        if self.kind == "error":
            return f"Relative error of {quantity.symbol} (%)"
        if self.reference is None:
            if self.kind == "pull":
                return f"Pull of {quantity.symbol} from zero"
            return f"{quantity.symbol} {quantity.unit}".strip()
        name = self.reference[0]
        relation = "pull from" if self.kind == "pull" else "ratio to"
        gap = "\n" if len(name) + len(quantity.symbol) / 2 > 24 else " "
        return f"{quantity.symbol},{gap}{relation} {journal.text(name)}"


def require_errors(sets: Mapping[str, PDFSet]) -> None:
    for label, pdf in sets.items():
        if len(pdf) == 1:
            raise InputError(
                f"{label} has no uncertainty to draw, since {pdf.shortfall or 'it is one member'}. "
                "Choose another PDF, or draw a ratio with `ratio_to=`."
            )


def fitting_range(along: Abscissa, bands: Sequence[Band], scale: str, whole: Mask | bool) -> Floats:
    """Return the ends of a y axis on which the huge bands without data do not squeeze the rest.

    It holds the bands along most of the x axis, and wherever `whole` is true and a value is
    known to 25%. For what lies outside, it grows by at most half of that height on each side.
    """
    central, *edges = np.swapaxes(bands, 0, 1)  # each (PDFs, points)
    is_precise = whole & (edges[1] - edges[0] < abs(central) / 2)
    values = np.array([central, *edges])
    if scale == "log":
        values = np.log(np.where(values > 0, values, np.nan))
    values[~np.isfinite(values)] = np.nan
    low, high = np.fmin.reduce(values, (0, 1)), np.fmax.reduce(values, (0, 1))
    drawn = np.isfinite(low)
    if not drawn.any():
        return np.empty(0)
    widths = np.gradient(np.log(along.points) if along.scale == "log" else along.points)[drawn]
    usual = [
        np.quantile(edge[drawn], part, weights=widths, method="inverted_cdf")
        for edge, part in ((low, _OUTSIDE), (high, 1 - _OUTSIDE))
    ]
    held = np.r_[usual, values[:, is_precise].ravel()]
    bottom, top = np.nanmin(held), np.nanmax(held)
    room = (top - bottom) / 2 or np.inf
    ends = np.array([max(np.nanmin(low), bottom - room), min(np.nanmax(high), top + room)])
    return np.exp(ends) if scale == "log" else ends
