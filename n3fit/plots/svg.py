"""A report's figure as an SVG file.

Matplotlib measures and outlines every text anew for each figure, which is a third of the time
that it takes to draw one. A report's figures share most of their labels, so here it is done once.
"""

import io
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.textpath import TextToPath

#: The unit of an SVG file is the point.
_DPI = 72
#: The sizes and outlines of texts, as plain numbers. It is emptied when it has `_MOST_KNOWN`.
_KNOWN: dict[Hashable, Any] = {}
_MOST_KNOWN = 10_000


def as_svg(figure: Figure) -> bytes:
    """Return the figure as a vector image whose letters are outlines, so it needs no fonts.

    The bytes are those of `savefig`, less the date. Call it inside `style.plot_style`.
    """
    stream, dpi, (width, height) = io.StringIO(), figure.dpi, figure.get_size_inches()
    metadata = dict.fromkeys(["Date", "Creator", "Type"])
    svg: Any = RendererSVG(width * _DPI, height * _DPI, stream, image_dpi=dpi, metadata=metadata)
    svg._text2path = _Letters()  # If Matplotlib renames this, figures only get slower.
    renderer: Any = MixedModeRenderer(figure, width, height, dpi, svg)
    figure.set_dpi(_DPI)
    figure.draw(renderer)
    figure.set_dpi(dpi)
    svg.finalize()
    return stream.getvalue().encode()


class _Letters(TextToPath):
    """Matplotlib's maker of outlines, with a memory."""

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        measure = partial(super().get_text_width_height_descent, s, prop, ismath)
        return _remembered(("size", s, hash(prop), ismath), measure)

    def get_glyphs_with_font(self, font: Any, s: str, *_: Any, **options: Any) -> Any:
        outline = partial(super().get_glyphs_with_font, font, s)
        return _not_yet_in_file(_remembered(("text", s, font.fname), outline), options)

    def get_glyphs_mathtext(self, prop: Any, s: str, *_: Any, **options: Any) -> Any:
        outline = partial(super().get_glyphs_mathtext, prop, s)
        return _not_yet_in_file(_remembered(("formula", s, hash(prop)), outline), options)


def _remembered(key: Hashable, compute: Callable[[], Any]) -> Any:
    if len(_KNOWN) >= _MOST_KNOWN:
        _KNOWN.clear()
    if key not in _KNOWN:
        _KNOWN[key] = compute()
    return _KNOWN[key]


def _not_yet_in_file(text: tuple[Any, dict[str, Any], Any], options: dict[str, Any]) -> Any:
    """Leave out the outlines of the letters that the file already has."""
    (places, letters, rules), written = text, options.get("glyph_map") or ()
    return places, {k: v for k, v in letters.items() if k not in written}, rules
