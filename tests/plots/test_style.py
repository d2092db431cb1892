import io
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


def test_remembered_letters_give_matplotlibs_own_file():
    """The same texts come back in other sizes, weights and orders, and with other neighbours."""
    texts = ["10⁻²", "$Q^2$ (GeV$^2$)", r"$\bar{u}$", "GeV"]
    for size, weight, order in [(10, "normal", 1), (8, "bold", -1), (8, "normal", -1)]:
        with style.plot_style():
            figure, expected = Figure(), io.BytesIO()
            for row, text in enumerate(texts[::order]):
                figure.text(0.5, row / 4, text, size=size, weight=weight, ha="center", va="top")
            metadata = dict.fromkeys(["Date", "Creator", "Type"])
            figure.savefig(expected, format="svg", metadata=metadata)
            assert as_svg(figure) == expected.getvalue()
