"""The figures of a closure study: pulls, coverage, bands about the truth, and variants."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from n3fit.arrays import Floats
from n3fit.flavours import FITTED_SYMBOLS
from n3fit.metrics import Estimate, in_units
from n3fit.pdf.uncertainty import Band
from n3fit.plots import style

#: Where `bands_figure` takes the PDFs.
X = np.concatenate([np.geomspace(1e-5, 0.1, 50, endpoint=False), np.geomspace(0.1, 0.7, 30)])


def pulls_figure(pulls: Mapping[str, Floats]) -> Figure:
    """Draw a histogram of each named set of pulls, beside the unit normal distribution."""
    figure, panels = style.panels(len(pulls), min(len(pulls), 3), 2.0)
    edges, grid = np.linspace(-4, 4, 21), np.linspace(-4, 4, 200)
    for ax, (name, values) in zip(panels, pulls.items(), strict=True):
        clipped = values.ravel().clip(-3.99, 3.99)
        ax.hist(clipped, edges.tolist(), density=True, color=style.colour(0), alpha=0.5)
        ax.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), color="black")
        ax.set(xlabel=f"pull: {style.literal(name)}", ylabel="density", xlim=(-4, 4))
    handles = [Patch(color=style.colour(0), alpha=0.5), Line2D([], [], color="black")]
    style.legend(figure, handles, ["fit − truth, by principal component", "unit normal"])
    return figure


def coverage_figure(x: Floats, shares: Floats, ideal: float) -> Figure:
    """Draw the shares (x, flavours) of bands that hold the truth, coloured about the `ideal`."""
    figure, (ax,) = style.panels(1, 1, 3.0)
    ax.pcolormesh(shares.T, cmap="RdBu", vmin=ideal - 0.5, vmax=ideal + 0.5, edgecolors="white")
    for (column, row), share in np.ndenumerate(shares):
        text = "–" if np.isnan(share) else f"{share:.0%}"
        colour = "white" if abs(share - ideal) > 0.38 else "black"
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
    ax.set_xticks(np.arange(len(x)) + 0.5, [f"{value:g}" for value in x])
    ax.set_yticks(np.arange(len(FITTED_SYMBOLS)) + 0.5, FITTED_SYMBOLS)
    ax.set(xlabel="$x$", ylim=(len(FITTED_SYMBOLS), 0))
    ax.tick_params(length=0)
    return figure


def bands_figure(fits: Mapping[str, Floats], centre: Floats, centre_name: str) -> Figure:
    """Draw each fit's replicas (n, X, flavours) about `centre`, in units of the first's band."""
    figure, panels = style.panels(len(FITTED_SYMBOLS), 2, 1.7)
    unit = next(iter(fits.values())).std(axis=0, ddof=1)
    for column, (ax, flavour) in enumerate(zip(panels, FITTED_SYMBOLS, strict=True)):
        for index, xf in enumerate(fits.values()):
            scaled = in_units(xf - centre, unit)[..., column]
            mean, sigma = scaled.mean(axis=0), scaled.std(axis=0, ddof=1)
            style.draw_band(ax, X, Band(mean, mean - sigma, mean + sigma), index)
        ax.axhline(0, color="black", linewidth=0.8)
        low, high = ax.get_ylim()
        ax.set(xlim=(X[0], X[-1]), ylim=(max(low, -6), min(high, 6)), xlabel="$x$")
        ax.set_ylabel(f"({flavour} − {centre_name}) / σ")
        style.logarithmic(ax, "x")
    style.ensemble_legend(figure, dict(enumerate(fits)))
    return figure


def variants_figure(
    labels: Sequence[str], curves: Mapping[str, tuple[Sequence[Estimate], float | None]]
) -> Figure:
    """Draw each quantity's estimate for every variant, and any ideal value that it has."""
    figure, panels = style.panels(len(curves), len(curves), 0.3 * len(labels) + 0.8, left=2.2)
    rows = range(len(labels))
    for ax, (title, (estimates, ideal)) in zip(panels, curves.items(), strict=True):
        values, errors = np.array(estimates).T
        ax.errorbar(values, rows, xerr=errors, marker="o", capsize=3, color=style.colour(0))
        if ideal is not None:
            ax.axvline(ideal, color=style.GREY, linewidth=0.8)
        ax.set_yticks(rows, [style.literal(label) if ax is panels[0] else "" for label in labels])
        ax.set(xlabel=title, ylim=(len(labels) - 0.5, -0.5))
        ax.locator_params(axis="x", nbins=4)
    return figure
