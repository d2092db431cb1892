"""The look that all plots share, and the panels of reports. `journal` has those for papers."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Final

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from n3fit.arrays import Floats
from n3fit.pdf.uncertainty import Band

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
DASHES: Final = (
    "-", "--", "-.", ":", (0, (8, 1.5)), (0, (4, 1, 1, 1, 1, 1)), (0, (2, 1)), (0, (1, 3)),
)  # fmt: skip
#: The first band is filled. The others are hatched, so that they can be told apart in grey print.
HATCHES = ("/////", "\\" * 5, "||||", "----", "xxx", "....", "+++")
GREY = "#666666"
#: Of every figure, in inches.
WIDTH = 10.0

_SETTINGS: dict[str, Any] = {
    "font.size": 10, "axes.titlesize": 10, "xtick.labelsize": 9, "ytick.labelsize": 9,
    "xtick.direction": "in", "ytick.direction": "in", "xtick.top": True, "ytick.right": True,
    "legend.frameon": False, "lines.linewidth": 1.3, "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 7), "axes.titley": 1.0, "hatch.linewidth": 0.4,
    "svg.hashsalt": "n3fit",  # the same fit gives the same files
}  # fmt: skip
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@contextmanager
def plot_style(*more: Mapping[str, Any]) -> Iterator[None]:
    """Draw in our style, with any `more` settings, whatever the user's `matplotlibrc` says."""
    # The kind of fonts in a file is chosen by whoever saves it, and must not change halfway.
    fonts = {key: matplotlib.rcParams[key] for key in ("pdf.fonttype", "ps.fonttype")}
    settings: list[Any] = ["default", _SETTINGS, fonts, *map(dict, more)]
    with matplotlib.style.context(settings), warnings.catch_warnings():
        # A name in a script that the font lacks is still legible in the caption.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def literal(text: str) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return "".join(c if c.isprintable() else " " for c in text).replace("$", r"\$")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def panels(
    count: int, columns: int, height: float = 2.3, *, left: float = 0.8
) -> tuple[Figure, list[Axes]]:
    """Return a figure with room for a legend, and its panels, each `height` inches high.

    The margins are fixed because Matplotlib's own layout doubles the time of a report.
    """
    rows = -(-count // columns)
    total = rows * (height + 0.6) + 0.45
    figure = Figure((WIDTH, total))
    width = (WIDTH - left - 0.2 - 0.75 * (columns - 1)) / columns
    grid = figure.add_gridspec(
        rows, columns, left=left / WIDTH, right=1 - 0.2 / WIDTH, top=1 - 0.5 / total,
        bottom=0.55 / total, wspace=0.75 / width, hspace=0.6 / height,
    )  # fmt: skip
    return figure, [figure.add_subplot(grid[index]) for index in range(count)]


def logarithmic(axes: Axes, which: str, most: int = 7) -> None:
    """Make the axis "x" or "y" logarithmic, with ticks that are quick to draw."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = sorted(axis.get_view_interval())
    few_decades = high < 50 * low
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if few_decades else (1,), numticks=most + 1))
    axis.set_major_formatter(FuncFormatter(_number if few_decades else power_of_ten))
    axis.set_minor_locator(NullLocator())


def _number(value: float, _: int) -> str:
    return f"{value:g}"


def power_of_ten(value: float, _: int = 0) -> str:
    power = round(np.log10(value))
    return f"{value:g}" if power in (0, 1) else "10" + str(power).translate(_SUPERSCRIPTS)


def band_look(index: int) -> dict[str, Any]:
    """Return how the band of the PDF `index` looks, as keywords of `fill_between` or `Patch`."""
    if index == 0:
        return {"facecolor": colour(0), "alpha": 0.3, "linewidth": 0}
    # Viewers of PDF files disagree on hatching that is transparent or has a fill behind it.
    hatch = HATCHES[(index - 1) % len(HATCHES)]
    look = {"facecolor": "none", "edgecolor": colour(index), "linewidth": 0.4}
    return look | {"hatch": hatch, "hatch_linewidth": 0.4}


def line_look(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linestyle": DASHES[index % len(DASHES)]}


def draw_band(axes: Axes, x: Floats, band: Band, index: int) -> None:
    """Draw a band and its central line, in the colour and the dashes of the PDF `index`."""
    axes.fill_between(x, band.low, band.high, **band_look(index))
    draw_line(axes, x, band.central, index)


def draw_line(axes: Axes, x: Floats, y: Floats, index: int) -> None:
    axes.plot(x, y, **line_look(index))


def ratio(band: Band, reference: Band) -> Band:
    """Divide by the reference's central value, except where that is within its error of zero."""
    safe = divisor(reference)
    edges = band.low / safe, band.high / safe  # A negative reference swaps them.
    return Band(band.central / safe, np.minimum(*edges), np.maximum(*edges))


def divisor(reference: Band) -> Floats:
    return np.where(abs(reference.central) > reference.sigma, reference.central, np.nan)


def ensemble_legend(figure: Figure, names: dict[int, str], title: str = "") -> None:
    """Name the PDFs, by their numbers, above the panels."""
    legend(figure, band_handles(names), list(names.values()), title)


def band_handles(indices: Iterable[int]) -> list[tuple[Patch, Line2D]]:
    """Return what stands for each of `draw_band`'s bands in a legend."""
    return [(Patch(**band_look(index)), Line2D([], [], **line_look(index))) for index in indices]


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str], title: str = "") -> None:
    """Put a `title` at the top left of a figure, and a legend at the top right."""
    top = 1 - 0.25 / figure.get_figheight()
    figure.text(0.08, top, literal(title), va="center", weight="bold")
    room = max(90 - len(title) * 1.15, 20)
    fits = sum(len(label) + 6 for label in labels) <= room
    figure.legend(
        handles, [literal(label) for label in labels], loc="center right",
        bbox_to_anchor=(0.985, top), ncols=len(labels) if fits else -(-len(labels) // 2),
        fontsize=9.5 if fits else 8, columnspacing=1.2, handletextpad=0.5, labelspacing=0.3,
    )  # fmt: skip
