"""Plots of PDFs: flavours against x, their ratios, luminosities and distances."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from operator import methodcaller
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from n3fit.analysis.pdf_set import PdfLike, PDFSet
from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.flavours import flavour_latex, flavour_text, power_of_x
from n3fit.pdf.uncertainty import Band, Uncertain
from n3fit.plots import journal, style
from n3fit.plots.curves import Abscissa, Curves, Kind, Quantity, fitting_range
from n3fit.plots.journal import Limits, Scale
from n3fit.plots.saving import keep_numbers
from n3fit.xgrids import in_data_region

#: Where the panels of a report evaluate PDFs, and the masses in GeV for its luminosities.
X = np.concatenate([np.geomspace(1e-5, 0.1, 60, endpoint=False), np.geomspace(0.1, 0.9, 45)])
MASSES = np.geomspace(10, 6000, 40)


def plot(
    pdfs: PdfLike,
    flavour: str | int | Sequence[str | int] = "g",
    Q: float = 100.0,
    *,
    kind: Kind | None = None,
    ratio_to: PdfLike | None = None,
    xscale: Scale = "log",
    xlim: Limits = None,
    yscale: Scale = "linear",
    ylim: Limits = None,
    labels: Sequence[str] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Draw a flavour of one or more PDFs against x, with their 68% bands.

    Args:
        pdfs: Anything that `open_pdf` takes, or a list of such.
        flavour: A PDG id, a name such as "g" or "ubar", or a formula such as "d/u" or "dbar-ubar".
            A list gives a panel for each.
        Q: The scale in GeV.
        kind: "absolute", which is the default; "ratio" to a reference; the relative "error";
            the "pull" from a reference, in units of both errors added in quadrature; or
            "replicas", which draws every member. The pull of a PDF alone is that from zero.
        ratio_to: The reference; by default, the first PDF. With no `kind`, this asks for a ratio.
            No ratio is drawn where the reference is within its error of zero.
        xscale: "log" or "linear".
        xlim: The range of x; by default from 1e-5, or 0.01 on a linear axis, to 0.9. In any range,
            an end that is None is chosen for you.
        yscale: "linear" or "log".
        ylim: The range of the y axis. By default it fits what is drawn, but for huge bands.
        labels: The PDFs' names in the legend, in place of their own. They may have $mathematics$.
        ax: The axes to draw on, one for each flavour; by default, those of a new figure.

    Returns:
        The axes, which Matplotlib's own methods can change further, or a list of them for a list
        of flavours. `save` writes the figure, with its numbers.

    Example:
        >>> import n3fit
        >>> ax = n3fit.plot([fit, "n3fit_dis_t0"], "d/u", Q=10, xscale="linear")
        >>> ax.get_ylabel()
        '$d/u$'
    """
    journal.check_axis("y", yscale, ylim)
    along = _abscissa(xscale, xlim, 1e-5)
    curves = Curves(pdfs, labels, kind, ratio_to)
    quantities = _quantities(flavour, along.points, Q, curves.are_polarised)
    panels = curves.draw(quantities, along, f"$Q$ = {Q:g} GeV", yscale, ylim, ax)
    return panels[0] if np.ndim(flavour) == 0 else panels


def plot_flavours(
    pdf: PdfLike,
    flavours: Sequence[str | int] = ("g/10", "uv", "dv", "ubar", "dbar", "s", "c"),
    Q: float = 100.0,
    *,
    xscale: Scale = "log",
    xlim: Limits = None,
    yscale: Scale = "linear",
    ylim: Limits = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw several flavours of one PDF in one panel, with their 68% bands.

    Args:
        pdf: Anything that `open_pdf` takes.
        flavours: PDG ids, names or formulae, as for `plot`.
        Q: The scale in GeV.
        xscale: "log" or "linear".
        xlim: The range of x; by default from 1e-3, or 0.01 on a linear axis, to 0.9.
        yscale: "linear" or "log".
        ylim: The range of the y axis; by default it fits what is drawn.
        label: The PDF's name in the legend, in place of its own.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> import n3fit
        >>> ax = n3fit.plot_flavours(fit, ["g/10", "uv", "dv"], Q=10)
    """
    journal.check_axis("y", yscale, ylim)
    along = _abscissa(xscale, xlim, 1e-3)
    ((name, opened),) = journal.open_labelled([pdf], label).items()
    x, polarised = along.points, opened.is_polarised
    quantities = _quantities(flavours, x, Q, polarised)
    bands = [quantity.of(opened).band for quantity in quantities]
    with journal.axes(ax, height=3.2) as ax:
        handles = []
        for index, (quantity, band) in enumerate(zip(quantities, bands, strict=True)):
            # So many hatched bands would hide each other. The dashes tell them apart in grey.
            look: dict[str, Any] = style.band_look(0) | {"facecolor": style.colour(index)}
            ax.fill_between(x, band.low, band.high, **look)
            style.draw_line(ax, x, band.central, index)
            handles.append((Patch(**look), Line2D([], [], **style.line_look(index))))
            keep_numbers(ax, {"pdf": name, **quantity.columns, "x": x, **band._asdict()})
        journal.set_axis(ax, "x", xscale, along.limits, [x])
        journal.set_axis(ax, "y", yscale, ylim, [fitting_range(along, bands, yscale, whole=True)])
        ax.set(xlabel="$x$", ylabel=f"$x{flavour_latex('f', polarised)}(x, Q)$")
        names = [f"${flavour_latex(each.columns['flavour'], polarised)}$" for each in quantities]
        title = f"$Q$ = {Q:g} GeV, {journal.text(name)}"
        journal.legend(ax, handles, names, title, stretch=ylim is None, columns=3)
    return ax


def _abscissa(scale: str, limits: Limits, least: float) -> Abscissa:
    """Check the x axis. A logarithmic one starts at `least`, unless the `limits` say otherwise."""
    journal.check_axis("x", scale, limits)
    low, high = journal.with_defaults("x", limits, least if scale == "log" else 0.01, 0.9)
    if low < 0 or high > 1:
        raise InputError(f"`xlim=` must lie between 0 and 1, and is {limits!r}.")
    return Abscissa("x", "$x$", x_points(low or 1e-3 * high, high), scale, (low, high))


def _quantities(flavours: Any, x: Floats, Q: float, polarised: bool) -> list[Quantity]:
    """Check a flavour or a list of them, and return how to compute and to name each."""
    if not (isinstance(Q, Real) and 0 < Q < np.inf):
        raise InputError(f"`Q=` is one positive number of GeV, not {Q!r}.")
    if np.size(flavours) == 0:
        raise InputError("Name at least one flavour.")
    return [
        Quantity(
            axis_label(flavour, polarised),
            methodcaller("xf", flavour, x, Q),
            {"flavour": flavour_text(flavour), "Q": Q},
            regular=power_of_x(flavour) == 1 or in_data_region(x),
        )
        for flavour in ([flavours] if np.ndim(flavours) == 0 else flavours)
    ]


def draw_bands(
    ax: Axes, x: Floats, values: Mapping[int, Uncertain], ratio_to: Uncertain | None = None
) -> list[Band]:
    """Draw a quantity's central value and 68% band for each PDF, and return what was drawn."""
    bands = [value.band for value in values.values()]
    if ratio_to is not None:
        bands = [style.ratio(band, ratio_to.band) for band in bands]
    for index, band in zip(values, bands, strict=True):
        style.draw_band(ax, x, band, index)
    return bands


def draw_flavour(ax: Axes, pdfs: Mapping[int, PDFSet], flavour: str, Q: float) -> None:
    """Draw xf of one flavour at `X`, for the scale Q in GeV."""
    draw_bands(ax, X, {index: pdf.xf(flavour, X, Q) for index, pdf in pdfs.items()})
    ax.axhline(0, color=style.GREY, linewidth=0.6)
    ax.set(xlim=(X[0], 1), xlabel="$x$", ylabel=axis_label(flavour, pdfs[min(pdfs)].is_polarised))
    ax.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    style.logarithmic(ax, "x")


def draw_ratio(ax: Axes, pdfs: Mapping[int, PDFSet], flavour: str, Q: float, reach: float) -> None:
    """Draw one flavour over the first PDF's central value, on an axis that spans 1 ± `reach`."""
    values = {index: pdf.xf(flavour, X, Q) for index, pdf in pdfs.items()}
    draw_bands(ax, X, values, ratio_to=values[min(values)])
    latex = flavour_latex(flavour)
    ax.set(xlim=(X[0], 1), ylim=(1 - reach, 1 + reach), xlabel="$x$")
    ax.set_ylabel(rf"${latex}\,/\,{latex}_\mathrm{{ref}}$")
    style.logarithmic(ax, "x")


def channel_latex(channel: str) -> str:
    return channel.replace("qbar", r"\bar{q}").replace("gamma", r"\gamma ")


def draw_luminosity(
    ax: Axes, pdfs: Mapping[int, PDFSet], channel: str, sqrts: float
) -> dict[int, Uncertain]:
    """Draw a luminosity over the first PDF's. Return it at `MASSES`, undivided and in GeV⁻²."""
    values = {index: pdf.luminosity(channel, sqrts, MASSES) for index, pdf in pdfs.items()}
    draw_bands(ax, MASSES, values, ratio_to=values[min(values)])
    latex = channel_latex(channel)
    ax.set(xlim=(MASSES[0], MASSES[-1]), ylim=(0.75, 1.25), xlabel="$M$ (GeV)")
    ax.set_ylabel(f"${latex}$ luminosity, ratio")
    style.logarithmic(ax, "x")
    return values


def draw_distances(ax: Axes, distances: Floats, measure: str) -> None:
    """Draw a line for each flavour of `distances` (X, flavours). Only a "Pull" has a sign."""
    for index, values in enumerate(distances.T):
        style.draw_line(ax, X, values, index)
    ax.axhspan(-1 if measure == "Pull" else 0, 1, color="#e8e8e8", zorder=0)
    ax.set(xlim=(X[0], 1), xlabel="$x$", ylabel=measure)
    if measure != "Pull":
        ax.set_ylim(bottom=0)
    style.logarithmic(ax, "x")


def x_points(low: float, high: float) -> Floats:
    """Return points that draw a smooth curve on a logarithmic and on a linear axis."""
    return np.union1d(np.geomspace(low, high, 70), np.linspace(low, high, 50))


def axis_label(flavour: str | int, polarised: bool = False) -> str:
    """Return such as $xg$ for a flavour, and $d/u$ for a ratio, in which the factors x cancel.

    >>> axis_label(21), axis_label("u - d"), axis_label("d/u"), axis_label("1/g")
    ('$xg$', '$x(u-d)$', '$d/u$', '$1/(xg)$')
    """
    power, text = power_of_x(flavour), flavour_text(flavour).lower().strip()
    if power == 1:
        latex = flavour_latex(text, polarised)
        return f"$x{latex}$" if re.fullmatch(r"[a-z][\w\s/.]*", text) else f"$x({latex})$"
    if power != 0:
        text = re.sub(r"(?<![\w.])[a-z]\w*", r"({x}\g<0>)", text)
    return "$" + flavour_latex(text, polarised).replace("{x}", "x") + "$"
