"""Figures of flavours and luminosities, on sets whose members are multiples of one PDF."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import n3fit
from n3fit import InputError
from n3fit.pdf.uncertainty import Band, ErrorRule
from n3fit.plots import journal
from n3fit.plots.curves import Abscissa, fitting_range
from n3fit.plots.pdfs import axis_label, x_points
from n3fit.plots.saving import numbers


class Multiples(n3fit.PDFSet):
    """Each parton of a replica is xf = factor (1 − x)."""

    is_polarised = False

    def __init__(self, name, factors):
        self.name, self.factors, self.rule = name, factors, ErrorRule(len(factors))

    def member(self, number):
        raise NotImplementedError

    def _evaluate(self, x, q):
        return (factor * np.outer(1 - x, np.ones(14)) for factor in self.factors)


#: 10 ± 3, 20 ± 4, and 5 with no error.
A, B, ONE = Multiples("a", [7, 10, 13]), Multiples("b", [16, 20, 24]), Multiples("one", [5])


@pytest.mark.parametrize(
    ("pdfs", "options", "expected", "label"),
    [
        ([A, B], {"kind": "ratio"}, {"central": 2, "low": 1.6, "high": 2.4}, "$xg$, ratio to a"),
        ([B], {"ratio_to": ONE}, {"central": 4, "low": 3.2}, "$xg$, ratio to one"),
        ([A, B], {"ratio_to": A, "labels": ["A", "B"]}, {"central": 2}, "$xg$, ratio to A"),
        ([A, B], {"kind": "error"}, {"error_percent": 20}, "Relative error of $xg$ (%)"),
        ([A, B], {"kind": "pull"}, {"pull": 2}, "$xg$, pull from a"),
        ([B], {"kind": "pull"}, {"pull": 5}, "Pull of $xg$ from zero"),
    ],
)
def test_each_kind_draws_and_keeps_its_numbers(pdfs, options, expected, label):
    ax = n3fit.plot(pdfs, **options)
    table = numbers(ax.figure)
    last = table[table["pdf"] == table["pdf"].iloc[-1]]
    for column, value in expected.items():
        np.testing.assert_allclose(last[column], value)
    line = [line for line in ax.lines if len(line.get_xdata()) > 2][-1]
    np.testing.assert_allclose(line.get_ydata(), next(iter(expected.values())))
    assert ax.get_ylim()[0] < line.get_ydata()[0] < ax.get_ylim()[1]
    assert ax.get_ylabel() == label


def test_replicas_are_numbered_as_in_lhapdf():
    ax = n3fit.plot(B, kind="replicas", ratio_to=A)
    assert [line[0, 1] for line in ax.collections[0].get_segments()] == pytest.approx([1.6, 2, 2.4])
    by_member = numbers(ax.figure).groupby("member")["value"].mean()
    assert by_member.to_dict() == pytest.approx({0: 2, 1: 1.6, 2: 2, 3: 2.4})


def test_panels_go_on_the_users_axes_with_the_users_ranges():
    given = Figure().subplots(1, 2)
    axes = n3fit.plot(A, [21, "u+d"], xlim=(None, 0.5), ylim=(1, 50), yscale="log", ax=given)
    assert axes == list(given)
    for ax, factor in zip(axes, (10, 20), strict=True):
        x, y = ax.lines[0].get_data()
        np.testing.assert_allclose(y, factor * (1 - x))
        assert (ax.get_xlim(), ax.get_ylim(), ax.get_yscale()) == ((1e-5, 0.5), (1, 50), "log")
    assert [ax.get_legend() is None for ax in axes] == [False, True]


def test_all_flavours_share_a_panel():
    ax = n3fit.plot_flavours(A, ["g/10", -2], xscale="linear")
    assert [line.get_ydata()[0] for line in ax.lines] == pytest.approx([0.99, 9.9])
    assert [text.get_text() for text in ax.get_legend().texts] == ["$g/10$", r"$\bar{u}$"]


def test_a_huge_band_does_not_squeeze_the_rest_but_a_precise_peak_is_kept():
    x = x_points(1e-5, 0.9)
    along, bump = Abscissa("x", "", x, "log", (1e-5, 0.9)), np.where(x > 0.5, 100, 0)
    wide = Band(1 + 0 * x, 0.9 - bump, 1.1 + bump)
    assert fitting_range(along, [wide], "linear", True) == pytest.approx([0.8, 1.2])
    peak = Band(1 + bump, 0.9 + bump, 1.1 + bump)
    assert fitting_range(along, [peak], "linear", True) == pytest.approx([0.9, 101.1])


def test_the_legend_keeps_clear_of_a_band_that_fills_the_axes():
    ax = n3fit.plot([A, B], kind="ratio", xscale="linear")
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent().transformed(ax.transData.inverted())
    assert box.y0 > 2.4 or box.y1 < 0.7


def test_luminosities_go_as_the_square_of_the_pdf():
    # The members of A give 49, 100 and 169, whose mean is 106 and variance 3627.
    (ax,) = n3fit.plot_luminosity([ONE, A], ["qq"], 7000, kind="ratio", xlim=(100, None))
    table = numbers(ax.figure).query("pdf == 'a'")
    np.testing.assert_allclose(table["central"], 106 / 25)
    assert (table["mass"].min(), table["mass"].max()) == pytest.approx((100, 3150))
    errors = numbers(n3fit.plot_luminosity_map(A).figure)
    np.testing.assert_allclose(errors["error_percent"], 100 * np.sqrt(3627) / 106)
    ratios = numbers(n3fit.plot_luminosity_map(A, ratio_to=ONE, levels=[4, 5]).figure)
    np.testing.assert_allclose(ratios["ratio"], 106 / 25)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("plot", {"flavour": ["g", "ubr"]}, "Did you mean 'ubar'"),
        ("plot", {"flavour": []}, "at least one flavour"),
        ("plot", {"flavour": "uv", "kind": "ratio"}, "nothing to draw for flavour = uv"),
        ("plot", {"kind": "ratios"}, "Did you mean 'ratio'"),
        ("plot", {"kind": "error", "ratio_to": B}, "has no reference"),
        ("plot", {"Q": [1, 2]}, "one positive number"),
        ("plot", {"xlim": (0.5, 0.1)}, "the lower one first"),
        ("plot", {"xlim": 0.5}, "two numbers"),
        ("plot", {"xlim": (0, 0.1)}, "above 0 on a logarithmic axis"),
        ("plot", {"xlim": (0.1, 2)}, "between 0 and 1"),
        ("plot", {"xlim": (0.95, None)}, "would run from 0.95 to 0.9"),
        ("plot", {"ylim": (0, np.inf)}, "two numbers"),
        ("plot", {"yscale": "ln"}, "'log' or 'linear'"),
        ("plot", {"labels": ["a", "b"]}, "a label for each"),
        ("plot", {"ax": [None, None]}, "one for each panel"),
        ("plot_luminosity", {"channel": "qg"}, "Choose from gg, gq"),
        ("plot_luminosity", {"sqrts": 13.6}, "13.6 TeV is 13600"),
        ("plot_luminosity", {"xlim": (10, 2e4)}, "below √s"),
        ("plot_luminosity_map", {"levels": [2, 1]}, "ascend"),
        ("plot_luminosity_map", {"xlim": (8, 9)}, "greatest rapidity"),
    ],
)
def test_wrong_options_are_refused(function, options, message):
    with pytest.raises(InputError, match=message):
        getattr(n3fit, function)(A, **options)


def test_a_single_member_has_no_error_to_draw():
    with pytest.raises(InputError, match="one has no uncertainty"):
        n3fit.plot([A, ONE], kind="error")


def test_labels_say_what_is_drawn():
    expected = {"g/10": "$xg/10$", "2*u": r"$x(2\,u)$", "u*d": r"$(xu)\,(xd)$", "u+1": "$(xu)+1$"}
    assert {flavour: axis_label(flavour) for flavour in expected} == expected
    assert [journal.text(label) for label in (r"$\mu$", r"$\no$")] == [r"$\mu$", r"\$\no\$"]
