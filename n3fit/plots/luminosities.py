"""Figures of parton luminosities: against the mass, and as a map in mass and rapidity."""

from collections.abc import Sequence
from operator import methodcaller
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from n3fit.analysis.pdf_set import PdfLike, check_luminosity
from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.metrics import in_units
from n3fit.plots import journal, style
from n3fit.plots.curves import Abscissa, Curves, Kind, Quantity, require_errors
from n3fit.plots.journal import Limits, Scale
from n3fit.plots.pdfs import channel_latex
from n3fit.plots.saving import keep_numbers

_MASS = "$M$ (GeV)"
#: Between which relative errors, in per cent, a map changes its colour.
_ERROR_LEVELS = (0, 1, 2, 3, 5, 10, 20, 50)
_RATIO_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


def plot_luminosity(
    pdfs: PdfLike,
    channel: str | Sequence[str] = "gg",
    sqrts: float = 13_600.0,
    *,
    kind: Kind | None = None,
    ratio_to: PdfLike | None = None,
    xscale: Scale = "log",
    xlim: Limits = None,
    yscale: Scale | None = None,
    ylim: Limits = None,
    labels: Sequence[str] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Draw a luminosity of one or more PDFs against the mass, as `PDFSet.luminosity` defines it.

    Args:
        pdfs: Anything that `open_pdf` takes, or a list of such.
        channel: "gg", "gq", "qq", "qqbar", "gammagamma" or "gammaq". A list gives a panel for each.
        sqrts: The collider's energy √s in GeV.
        kind: "absolute", "ratio", "error", "pull" or "replicas", as for `plot`.
        ratio_to: The reference of a ratio or a pull, as for `plot`.
        xscale: "log" or "linear".
        xlim: The range of masses in GeV; by default from 10 to 0.45 √s.
        yscale: "log" or "linear"; by default, "log" for the luminosity itself.
        ylim: The range of the y axis; by default it fits what is drawn.
        labels: The PDFs' names in the legend, in place of their own.
        ax: The axes to draw on, one for each channel; by default, those of a new figure.

    Returns:
        The axes, or a list of them for a list of channels.

    Example:
        >>> import n3fit
        >>> ax = n3fit.plot_luminosity("n3fit_dis_t0", "qqbar", sqrts=14000)
        >>> ax.get_yscale()
        'log'
    """
    channels: list[Any] = list(channel) if isinstance(channel, list | tuple) else [channel]
    for name in channels or [channel]:
        check_luminosity(name, sqrts)
    if yscale is None:
        is_absolute = kind in (None, "absolute", "replicas") and ratio_to is None
        yscale = "log" if is_absolute else "linear"
    journal.check_axis("y", yscale, ylim)
    masses = _masses("x", xscale, xlim, sqrts)
    curves = Curves(pdfs, labels, kind, ratio_to)
    quantities = [
        Quantity(
            _symbol(name, curves.are_polarised),
            methodcaller("luminosity", name, sqrts, masses),
            {"channel": name, "sqrts": sqrts},
            unit="(GeV$^{-2}$)",
        )
        for name in channels
    ]
    along = Abscissa("mass", _MASS, masses, xscale, (masses[0], masses[-1]))
    panels = curves.draw(quantities, along, _energy(sqrts), yscale, ylim, ax)
    return panels if isinstance(channel, list | tuple) else panels[0]


def plot_luminosity_map(
    pdf: PdfLike,
    channel: str = "gg",
    sqrts: float = 13_600.0,
    *,
    ratio_to: PdfLike | None = None,
    levels: Sequence[float] | None = None,
    xlim: Limits = None,
    yscale: Scale = "log",
    ylim: Limits = None,
    labels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Map the relative error of a luminosity, or its ratio to another, in rapidity and mass.

    Args:
        pdf: Anything that `open_pdf` takes.
        channel: "gg", "gq", "qq", "qqbar", "gammagamma" or "gammaq".
        sqrts: The collider's energy √s in GeV.
        ratio_to: Show the ratio of the central value to this PDF's, in place of the error. Nothing
            is drawn where this PDF's luminosity is within its error of zero.
        levels: The values at which the colour changes, in per cent for the error.
        xlim: The range of rapidity; by default, all that the energy allows.
        yscale: The scale of the mass, "log" or "linear".
        ylim: The range of masses in GeV; by default from 10 to 0.45 √s.
        labels: The names of `pdf` and of any `ratio_to`, in place of their own.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> import n3fit
        >>> ax = n3fit.plot_luminosity_map(fit, "gg", ylim=(100, 1000))
    """
    check_luminosity(channel, sqrts)
    journal.check_axis("x", "linear", xlim)
    masses = _masses("y", yscale, ylim, sqrts)[:, None]
    if levels is not None and not _is_ascending(levels):
        raise InputError(f"`levels=` takes two or more numbers that ascend, not {levels!r}.")
    # Each row of points spans the rapidities that its mass allows, so the map has a smooth edge.
    reach = np.log(sqrts / masses)
    xlim = journal.with_defaults("x", xlim, -reach.max(), reach.max())
    if xlim[0] >= reach.max() or xlim[1] <= -reach.max():
        raise InputError(f"`xlim=` lies beyond the greatest rapidity, ±{reach.max():.2f}.")
    masses, y = np.broadcast_arrays(masses, reach * np.sin(np.linspace(-1.5, 1.5, 61)))

    sets = journal.open_labelled([pdf] if ratio_to is None else [pdf, ratio_to], labels)
    if ratio_to is None:
        require_errors(sets)
    name, *other = sets
    band, *base = (each.luminosity(channel, sqrts, masses, y).band for each in sets.values())
    columns: dict[str, Any] = {"pdf": name, "channel": channel, "sqrts": sqrts}
    columns |= {"mass": masses, "rapidity": y}
    if base:
        values = style.ratio(band, base[0]).central
        columns |= {"reference": other[0], "ratio": values}
        label, colours = f"Ratio to {journal.text(other[0])}", "PuOr_r"
        levels = _ratio_levels(values) if levels is None else levels
    else:
        values = columns["error_percent"] = 100 * in_units(band.sigma, abs(band.central))
        label, colours = "Relative error (%)", "YlGnBu"
        levels = _ERROR_LEVELS if levels is None else levels

    with journal.axes(ax) as ax:
        keep_numbers(ax, columns)
        # The colours are evenly spread over the levels, however those are spaced.
        extend: Any = "both" if levels[0] > 0 else "max"
        steps = np.linspace(0.03, 0.97, len(levels) + (extend == "both"))
        shades = matplotlib.colormaps[colours](steps)
        filled = ax.contourf(y, masses, values, levels, colors=shades, extend=extend)
        # In grey print, only the dashes tell a ratio below 1 from one above.
        lines = ax.contour(y, masses, values, levels, colors="black", linewidths=0.4)
        dashes: Any = [(0, (8, 6)) if base and level < 1 else "-" for level in levels]
        lines.set_linestyle(dashes)
        bar = ax.figure.colorbar(filled, ax=ax, label=label, ticks=levels, pad=0.03)
        bar.add_lines(lines)
        journal.set_axis(ax, "x", "linear", xlim, [y])
        journal.set_axis(ax, "y", yscale, (masses.min(), masses.max()), [masses])
        ax.locator_params(axis="x", steps=[1, 2, 5, 10])
        ax.set(xlabel="Rapidity $y$", ylabel=_MASS)
        gap = "\n" if len(name) > 16 else ", "
        symbol = _symbol(channel, sets[name].is_polarised)
        title = f"{symbol}, {_energy(sqrts)}{gap}{journal.text(name)}"
        ax.set_title(title, fontsize=8.5)
    return ax


def _masses(which: str, scale: str, limits: Limits, sqrts: float) -> Floats:
    """Return masses that are evenly spread over the axis "x" or "y"."""
    journal.check_axis(which, scale, limits)
    if limits is None and sqrts < 25:
        raise InputError(
            f"`sqrts=` is in GeV, so {sqrts:g} TeV is {1000 * sqrts:g}. If you do mean {sqrts:g} "
            f"GeV, set the masses with `{which}lim=`."
        )
    low, high = journal.with_defaults(which, limits, 10, 0.45 * sqrts)
    if low <= 0 or high >= sqrts:
        raise InputError(
            f"`{which}lim=` must lie above 0 and below √s = {sqrts:g} GeV, and is {limits!r}."
        )
    return (np.geomspace if scale == "log" else np.linspace)(low, high, 50)


def _is_ascending(levels: Any) -> bool:
    try:
        return len(levels) > 1 and bool(np.isfinite(levels).all() and (np.diff(levels) > 0).all())
    except (TypeError, ValueError):
        return False


def _ratio_levels(ratios: Floats) -> list[float]:
    """Return round levels about 1 that hold most of the map. The middle colour stands for 1."""
    distances = abs(ratios[np.isfinite(ratios)] - 1)
    reach = np.quantile(distances, 0.7) if distances.size else 0
    step = next((step for step in _RATIO_STEPS if 4 * step >= reach), _RATIO_STEPS[-1])
    return [1 + step * count for count in (-4, -3, -2, -1, 1, 2, 3, 4)]


def _symbol(channel: str, polarised: bool) -> str:
    return f"{'Polarised ' if polarised else ''}${channel_latex(channel)}$ luminosity"


def _energy(sqrts: float) -> str:
    return r"$\sqrt{s}$ = " + (f"{sqrts / 1000:g} TeV" if sqrts >= 1000 else f"{sqrts:g} GeV")
