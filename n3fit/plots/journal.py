"""Figures for a paper: their look, their ranges and their legends.

A public figure function has this shape:

    sets = journal.open_labelled(pdfs, labels)
    journal.check_axis("y", yscale, ylim)
    with journal.axes(ax) as ax:
        ...  # Draw with `style.draw_band`, and call `saving.keep_numbers`.
        journal.set_axis(ax, "y", yscale, ylim, content=[low, high])
        journal.legend(ax, handles, sets, stretch=ylim is None)
    return ax

In a label that has any mathematics, write powers as GeV$^{-2}$, since its font has no ⁻.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from typing import Any, Literal, TypeAlias

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import ArrayLike

from n3fit.analysis.compare_many import distinct_names
from n3fit.analysis.fit import open_pdf
from n3fit.analysis.pdf_set import PdfLike, PDFSet
from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.plots import style

log = logging.getLogger(__name__)

Scale: TypeAlias = Literal["log", "linear"]
#: The ends of an axis. As in Matplotlib, one that is None is chosen for you.
Limits: TypeAlias = tuple[float | None, float | None] | None

#: In inches: the width of one column of a journal's page, and the height of a panel.
COLUMN, HEIGHT = 3.4, 2.7
#: Journals refuse Matplotlib's usual Type 3 fonts. Type 42 embeds the real ones.
FILE_SETTINGS: dict[Any, Any] = {
    "pdf.fonttype": 42, "ps.fonttype": 42, "savefig.dpi": 300, "svg.hashsalt": "n3fit",
}  # fmt: skip
#: STIX matches the Times of most journals, and comes with Matplotlib.
_LOOK: dict[str, Any] = {
    "font.family": ["STIXGeneral", "DejaVu Sans"], "mathtext.fontset": "stix",
    "legend.fontsize": 8.5, "legend.title_fontsize": 8.5, "legend.labelspacing": 0.3,
    "legend.handletextpad": 0.5, "legend.columnspacing": 1.0, "legend.borderaxespad": 0.7,
    "axes.linewidth": 0.7, "lines.linewidth": 1.1, "axes.formatter.use_mathtext": True,
    "axes.formatter.limits": (-3, 5),
}  # fmt: skip


class JournalFigure(Figure):
    """A figure that keeps its look, since Matplotlib reads some settings only when it draws."""

    def draw(self, renderer: RendererBase) -> None:
        with style.plot_style(_LOOK):
            super().draw(renderer)

    def savefig(self, fname: Any, **options: Any) -> None:
        from matplotlib.backends.backend_pdf import PdfPages  # It is slow to import.

        # `PdfPages` writes its fonts later, by the user's settings, and the text must match them.
        with matplotlib.rc_context({} if isinstance(fname, PdfPages) else FILE_SETTINGS):
            super().savefig(fname, **options)


def panels(count: int = 1, columns: int = 1, height: float = HEIGHT) -> list[Axes]:
    """Return the axes of a new figure. Each is a journal's column wide, and `height` inches."""
    # Through pyplot, so that a notebook shows the figure.
    from matplotlib import pyplot

    rows = -(-count // columns)
    figure = pyplot.figure(
        figsize=(COLUMN * columns, height * rows), dpi=150, layout="constrained",
        FigureClass=JournalFigure,
    )  # fmt: skip
    with style.plot_style(_LOOK):
        grid = figure.add_gridspec(rows, columns)
        return [figure.add_subplot(grid[index]) for index in range(count)]


def panels_for(count: int, ax: Axes | Sequence[Axes] | None) -> list[Axes]:
    """Return the user's `count` axes, or else new ones, in rows of two or three."""
    if ax is None:
        return panels(count, columns=min(count, 3 if count % 2 else 2))
    given: list[Axes] = np.ravel(np.array(ax, dtype=object)).tolist()
    if len(given) != count:
        raise InputError(f"`ax=` must have {count} axes, one for each panel, not {len(given)}.")
    return given


@contextmanager
def axes(ax: Axes | None = None, height: float = HEIGHT) -> Iterator[Axes]:
    """Yield `ax`, or else new axes, to draw on. A figure that the user made keeps its own fonts."""
    if ax is None:
        (ax,) = panels(height=height)
    if not isinstance(ax, Axes):
        raise InputError(f"`ax=` takes one of Matplotlib's axes, not {type(ax).__name__}.")
    with style.plot_style(_LOOK) if isinstance(ax.figure, JournalFigure) else nullcontext():
        ax.tick_params(which="both", direction="in", top=True, right=True)
        ax.minorticks_on()
        yield ax


def open_labelled(pdfs: PdfLike, labels: Sequence[str] | None = None) -> dict[str, PDFSet]:
    """Open one PDF or a list of them, by their labels. A label that repeats gets a number."""
    sets = [open_pdf(pdf) for pdf in (pdfs if isinstance(pdfs, list | tuple) else [pdfs])]
    if labels is None:
        labels = [pdf.name for pdf in sets]
    labels = [labels] if isinstance(labels, str) else [str(label) for label in labels]
    if not sets or len(labels) != len(sets):
        raise InputError(
            f"Give at least one PDF, and a label for each: {len(labels)} for {len(sets)}."
        )
    for pdf in sets:
        if pdf.caveat:
            log.warning("%s: %s.", pdf.name, pdf.caveat.removesuffix("."))
    return dict(zip(distinct_names(sets, labels), sets, strict=True))


def check_axis(which: str, scale: str | None, limits: Limits) -> None:
    """Refuse a wrong `xscale` or `xlim`, or the same for "y", before any work is done."""
    if scale not in ("log", "linear", None):
        raise InputError(f"`{which}scale=` is 'log' or 'linear', not {scale!r}.")
    if limits is None:
        return
    try:
        low, high = limits
        ends = np.array([end for end in (low, high) if end is not None])
        is_range = bool((abs(ends) < 1e100).all() and (np.diff(ends) > 0).all())
    except (TypeError, ValueError):
        is_range = False
    if not is_range:
        raise InputError(f"`{which}lim=` takes two numbers, the lower one first, not {limits!r}.")
    if scale == "log" and (ends <= 0).any():
        raise InputError(
            f"`{which}lim=` must be above 0 on a logarithmic axis, and is {limits!r}. Raise it, or "
            f"set `{which}scale=` to linear."
        )


def with_defaults(which: str, limits: Limits, low: float, high: float) -> tuple[float, float]:
    """Return the user's `limits`, with `low` and `high` for the ends that they leave open."""
    first, second = (None, None) if limits is None else limits
    low, high = low if first is None else first, high if second is None else second
    if low >= high:
        raise InputError(f"The {which} axis would run from {low:g} to {high:g}. Set `{which}lim=`.")
    return float(low), float(high)


def content_range(content: Iterable[ArrayLike], scale: str = "linear") -> tuple[float, float]:
    """Return a range that holds all the numbers that the axis can show, with a small margin.

    >>> content_range([[1.0, np.nan], 3.0])
    (0.9, 3.1)
    """
    values = np.concatenate([np.ravel(part) for part in content], dtype=float)
    if scale == "log":
        values = np.log10(values[values > 0])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    size = max(abs(low), abs(high)) or 1.0
    margin = 0.05 * (high - low if high - low > 1e-9 * size else size)
    low, high = low - margin, high + margin
    return (10**low, 10**high) if scale == "log" else (low, high)


def set_axis(
    ax: Axes, which: str, scale: str, limits: Limits, content: Iterable[ArrayLike]
) -> None:
    """Give the axis "x" or "y" its scale, and the user's `limits` or ones that fit `content`."""
    limits = with_defaults(which, limits, *content_range(content, scale))
    # While an axis is logarithmic, Matplotlib refuses limits that are not above 0.
    if scale == "linear":
        ax.set(**{f"{which}scale": scale})
    ax.set(**{f"{which}lim": limits})
    ax.set(**{f"{which}scale": scale})
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.minorticks_on()
    if scale == "log":
        few_decades = limits[1] < 100 * limits[0]
        if few_decades:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(partial(_log_tick, plain=few_decades)))
        axis.set_minor_formatter(NullFormatter())


def _log_tick(value: float, _: int, plain: bool) -> str:
    """Write 10⁻¹, 1, 10, 10², as journals do. `plain` asks for 0.2, 0.5, 1, where that is short."""
    mantissa, power = f"{value:.3e}".split("e")
    if value in (1, 10) or (plain and -3 <= int(power) <= 4):
        return f"{value:g}"
    factor = "" if float(mantissa) == 1 else rf"{float(mantissa):g}{{\times}}"
    return rf"$\mathdefault{{{factor}10^{{{int(power)}}}}}$"


@lru_cache(1024)  # Parsing is slow, and datasets share most of their labels.
def text(label: str) -> str:
    """Return a user's label as it is if its $...$ are valid mathematics, and else as plain text."""
    if "$" in label and label.isprintable():
        with suppress(ValueError, RecursionError):
            MathTextParser("path").parse(label)
            return label
    return style.literal(label)


def legend(
    ax: Axes,
    handles: Sequence[Any],
    labels: Iterable[str],
    title: str = "",
    *,
    stretch: bool = True,
    columns: int = 1,
) -> None:
    """Put a legend where nothing is drawn. With `stretch`, the y axis may grow to make room."""
    shown = [text(label) for label in labels]
    box = ax.legend(
        handles, shown, title=title, ncols=columns, loc="upper left", frameon=False,
        alignment="left",
    )  # fmt: skip
    box.set_in_layout(False)
    # All in fractions of the axes. The legend's corner tells how far it keeps from the frame.
    extent = box.get_window_extent().transformed(ax.transAxes.inverted())
    width, free = extent.x1 + 0.01, max(extent.y0 - 0.01, 0.01)
    x, y = _drawn_points(ax).T
    # For each place, the factor by which the axis must grow for the curves to pass the legend.
    growth: dict[Any, float] = {}
    for edge, heights in (("upper", y), ("lower", 1 - y)):
        for side, left in (("right", 1 - width), ("left", 0.0), ("center", (1 - width) / 2)):
            beside = heights[(x >= left) & (x <= left + width)]
            growth[f"{edge} {side}"] = max(beside.max(initial=0) / free, 1.0)
    place = min(growth, key=growth.__getitem__)
    if growth[place] > (2.0 if stretch else 1.0):
        box.set_loc("best")
        box.set_frame_on(True)
        box.get_frame().set(edgecolor="none", alpha=0.75)
        return
    box.set_loc(place)
    if growth[place] > 1:
        ends = (0, growth[place]) if place.startswith("upper") else (1 - growth[place], 1)
        to_data = ax.transAxes + ax.transData.inverted()
        ax.set_ylim(*to_data.transform([(0, end) for end in ends])[:, 1])


def _drawn_points(ax: Axes) -> Floats:
    """Return the points (n, 2) of all lines and bands, in fractions of the axes."""
    ax.get_xlim(), ax.get_ylim()  # Asking for them brings automatic limits up to date.
    paths = [(line.get_path(), line.get_transform()) for line in ax.lines]
    paths += [(path, each.get_transform()) for each in ax.collections for path in each.get_paths()]
    pixels = [transform.transform(path.vertices) for path, transform in paths]
    points = ax.transAxes.inverted().transform(np.concatenate([np.empty((0, 2)), *pixels]))
    return np.asarray(points[np.isfinite(points).all(axis=1)])
