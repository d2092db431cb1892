"""Figures of the theory's parameters: power corrections, and correlations with the PDFs."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from n3fit.analysis.fit import Fit
from n3fit.analysis.parameters import covariance_estimates
from n3fit.analysis.pdf_set import PdfLike
from n3fit.arrays import Floats
from n3fit.errors import InputError, listed
from n3fit.flavours import FITTED_SYMBOLS
from n3fit.pdf.uncertainty import Band
from n3fit.plots import journal, style
from n3fit.plots.journal import Limits, Scale
from n3fit.plots.saving import keep_numbers
from n3fit.runcard import POWER_CORRECTIONS
from n3fit.theory.power_corrections import node_name

#: Where `correlations_figure` takes the PDFs.
X = np.concatenate([np.geomspace(1e-4, 0.1, 40, endpoint=False), np.geomspace(0.1, 0.8, 25)])
_SYMBOLS = {
    "x": "$x$",
    "y": "$|y|$",
    "ystar": "$y^*$",
    "ymax": r"$|y|_\mathrm{max}$",
    "yb": "$y_b$",
}
_NAMES = {
    "f2p": "$H_p$", "f2d": "$H_d$", "dis_cc": r"$H_\mathrm{CC}$", "Hj": "$H_j$",
    "H2j_ystar": "$H_{2j}$", "H2j_ymax": "$H_{2j}$", "H2j_yb": "$H_{2j}$",
}  # fmt: skip


def plot_power_corrections(
    pdfs: PdfLike | Sequence[PdfLike],
    function: str = "f2p",
    *,
    labels: Sequence[str] | None = None,
    xscale: Scale = "linear",
    xlim: Limits = None,
    ylim: Limits = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a power correction H with its band, as one or several fits have found it.

    Args:
        pdfs: Fits with `power_corrections`, or with the prescription `power corrections`.
        function: The name of H in `pc_parameters`, such as "f2p", "f2d" or "dis_cc".
        labels: A name for each fit, in place of its own.
        xscale: "linear" or "log".
        xlim: The range of the x axis.
        ylim: The range of the y axis.
        ax: Axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> import n3fit
        >>> n3fit.plot_power_corrections(fit)
        Traceback (most recent call last):
        n3fit.errors.InputError: base has no power correction f2p. It has: none.
    """
    journal.check_axis("x", xscale, xlim)
    journal.check_axis("y", "linear", ylim)
    fits, curves = journal.open_labelled(pdfs, labels), []
    for label, fit in fits.items():
        found = power_corrections(fit, xscale) if isinstance(fit, Fit) else {}
        if function not in found:
            raise InputError(
                f"{label} has no power correction {function}. It has: {listed([*found]) or 'none'}."
            )
        curves.append(found[function])
    with journal.axes(ax) as ax:
        for index, (label, (x, band)) in enumerate(zip(fits, curves, strict=True)):
            style.draw_band(ax, x, band, index)
            keep_numbers(ax, {"pdf": label, "x": x, **band._asdict()})
        _label(ax, function)
        journal.set_axis(ax, "x", xscale, xlim, [x for x, _ in curves])
        journal.set_axis(ax, "y", "linear", ylim, [edge for _, band in curves for edge in band])
        journal.legend(ax, style.band_handles(range(len(fits))), fits, stretch=ylim is None)
    return ax


def power_corrections(fit: Fit, xscale: Scale = "linear") -> dict[str, tuple[Floats, Band]]:
    """Return each H that acts on a fit's data, as some x and the band there."""
    config, prescribed = fit.runcard.power_corrections, fit.runcard.theorycovmatconfig
    if config:
        found = fit.parameters.estimates
    elif prescribed and prescribed.has_power_corrections:
        config, found = prescribed, covariance_estimates(fit)
    else:
        return {}
    curves = {}
    for name, function in config.pc_parameters.items():
        nodes = np.array(function.nodes)
        # (nodes, K): which parameter each node is. One that is fixed at 0 is none.
        is_node = np.equal.outer([node_name(name, node) for node in nodes], found.names)
        if is_node.any():
            ends = nodes[nodes > 0] if xscale == "log" else nodes
            spaced = (np.geomspace if xscale == "log" else np.linspace)(ends[0], ends[-1], 100)
            x = np.union1d(spaced, ends)
            weights = np.transpose([np.interp(x, nodes, column) for column in is_node.T])
            mean = weights @ found.values
            error = np.sqrt(np.sum(weights @ found.covariance * weights, axis=1).clip(0))
            curves[name] = x, Band(mean, mean - error, mean + error)
    return curves


def power_corrections_figure(curves: Mapping[str, tuple[Floats, Band]]) -> Figure:
    """Draw each of the `power_corrections` in a panel of a report."""
    figure, panels = style.panels(len(curves), min(len(curves), 3))
    for ax, (name, (x, band)) in zip(panels, curves.items(), strict=True):
        style.draw_band(ax, x, band, 0)
        _label(ax, name)
        ax.set_xlim(x[0], x[-1])
    return figure


def correlations_figure(names: Sequence[str], correlations: Floats) -> Figure:
    """Draw each parameter's correlations (K, X, flavours) with the PDFs."""
    figure, panels = style.panels(len(names), min(len(names), 2))
    for ax, name, curves in zip(panels, names, correlations, strict=True):
        lines = [ax.plot(X, curve, **style.line_look(n))[0] for n, curve in enumerate(curves.T)]
        ax.axhline(0, color="black", linewidth=0.8)
        ax.set(xlim=(X[0], X[-1]), ylim=(-1, 1), xlabel="$x$")
        ax.set_ylabel(f"correlation with {style.literal(name)}")
        style.logarithmic(ax, "x")
    style.legend(figure, lines, FITTED_SYMBOLS)
    return figure


def _label(ax: Axes, function: str) -> None:
    variable = POWER_CORRECTIONS[function]
    unit = "GeV$^2$" if variable == "x" else "GeV"
    ax.axhline(0, color=style.GREY, linewidth=0.6)
    ax.set(xlabel=_SYMBOLS[variable], ylabel=f"{_NAMES[function]} [{unit}]")
