from xml.etree import ElementTree

from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from n3fit.plots import style
from n3fit.plots.svg import as_svg


@settings(max_examples=10)
@given(st.text(max_size=12))
@example(r"$\frac{$")
@example(r"\$ $a$ --> \\$")
def test_any_text_can_be_drawn(text):
    with style.plot_style():
        figure = Figure()
        figure.text(0, 0, style.literal(text))
        assert ElementTree.fromstring(as_svg(figure)).tag.endswith("svg")
