"""A whole dataset in one pair of axes, with its panels side by side. This is quick to draw."""

from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from n3fit.data import DatasetInfo
from n3fit.pdf.uncertainty import Uncertain
from n3fit.plots import style
from n3fit.plots.layout import Layout, layout_of
from n3fit.plots.series import bars
from n3fit.problem.subset import DatasetSubset


class SlicesFigure:
    """One figure for each dataset in turn, since new axes and ticks take as long as the drawing."""

    def __init__(self) -> None:
        self._figure = Figure((style.WIDTH, 4.8))
        self._top = self._figure.add_axes((0.08, 0.41, 0.9, 0.485))
        self._bottom = self._figure.add_axes((0.08, 0.11, 0.9, 0.28))

    def draw(
        self,
        info: DatasetInfo,
        subset: DatasetSubset,
        predictions: Mapping[int, Uncertain],
        labels: Sequence[str],
    ) -> Figure:
        """Show a dataset, in place of the last one, with a label for each of the `predictions`."""
        self._erase()
        layout = layout_of(info, subset.datasets[0].kept)
        handles = _draw_slices(self._top, self._bottom, subset, layout, predictions)
        style.legend(self._figure, handles, ["Data", *labels], info.name[:60])
        return self._figure

    def _erase(self) -> None:
        """Undo all that `draw` does. Matplotlib's `clear` would drop the ticks too."""
        for artist in (*self._figure.texts, *self._figure.legends):
            artist.remove()
        for ax in (self._top, self._bottom):
            for artist in (*ax.lines, *ax.patches, *ax.collections):
                artist.remove()
            # A new scale also brings back the usual places and labels of the ticks.
            ax.set(xscale="linear", yscale="linear", autoscale_on=True)
            ax.relim()
        self._bottom.tick_params(axis="x", length=matplotlib.rcParams["xtick.major.size"])


def _draw_slices(
    top: Axes,
    bottom: Axes,
    subset: DatasetSubset,
    layout: Layout,
    predictions: Mapping[int, Uncertain],
) -> list[Line2D]:
    """Draw one dataset and each PDF's predictions for it, and below them (theory − data) / σ.

    Returns what stands for the data, and then for each PDF, in a legend.
    """
    order = np.concatenate(layout.panels)
    x, data = layout.x.bins[1, order], subset.experimental.data[order]
    in_slices = len(layout.panels) > 1 or layout.x.count < len(x)
    if in_slices:
        x = np.arange(len(x), dtype=float)
    sigma = np.sqrt(subset.experimental.covariance.diagonal())[order]
    size = 4 if len(x) < 60 else 2.2
    step = np.diff(x).min() if len(x) > 1 else 1.0

    top.plot(*bars(x, data - sigma, data + sigma), color="black", linewidth=0.7, zorder=9)
    handles = top.plot(x, data, "o", color="black", markersize=size, zorder=9)
    for place, (index, prediction) in enumerate(predictions.items(), start=1):
        central, low, high = (edge[order] for edge in prediction.band)
        beside, colour = x + 0.5 * step * place / (len(predictions) + 1), style.colour(index)
        for ax, shift, scale in ((top, 0, 1), (bottom, data, sigma)):
            ends = bars(beside, (low - shift) / scale, (high - shift) / scale)
            ax.plot(*ends, color=colour, linewidth=0.9, zorder=8 - index)
            marks = ax.plot(beside, (central - shift) / scale, "sD^v"[index % 4], color=colour)
            marks[0].set(markersize=size, markeredgewidth=0, zorder=8 - index)
        handles += marks

    bottom.axhspan(-1, 1, color="#e8e8e8", zorder=0)
    bottom.axhline(0, color="black", linewidth=0.6)
    bottom.set(xlabel=layout.x.label, ylabel="(theory − data) / σ")
    top.set_ylabel(layout.observable)
    if data.min() > 0 and data.max() > 100 * data.min():
        top.set_ylim(data.min() / 3, data.max() * 3)
        style.logarithmic(top, "y")
    margin = max(0.02 * np.ptp(x), 0.6 * step)
    top.set(xlim=(x[0] - margin, x[-1] + margin + step / 2), xticks=[])
    bottom.set_xlim(top.get_xlim())
    if in_slices:
        _name_slices(top, bottom, layout)
    elif layout.x.words:
        bottom.set_xticks(x, [layout.x.at(point) for point in order])
    elif layout.x.name == "index":
        bottom.set_xticks(x[:: 1 + len(x) // 16])
    return handles


def _name_slices(top: Axes, bottom: Axes, layout: Layout) -> None:
    edges = np.cumsum([0, *map(len, layout.panels)]) - 0.25
    for ax in (top, bottom):
        ax.vlines(edges, 0, 1, "#cccccc", lw=0.5, transform=ax.get_xaxis_transform())
    # A slice has a label only if there is room for one.
    ticks: dict[float, str] = {}
    for middle, panel in zip((edges[1:] + edges[:-1]) / 2, layout.panels, strict=True):
        text = layout.heading(panel, brief=True)
        if not ticks or middle - max(ticks) >= edges[-1] * max(len(text) + 2, 6) / 105:
            ticks[float(middle)] = text
    bottom.set_xticks(list(ticks), list(ticks.values()))
    bottom.tick_params(axis="x", length=0)
    outer = " and ".join(variable.label for variable in layout.by)
    bottom.set_xlabel(f"Slices of {outer}, each in order of {layout.x.label}")
