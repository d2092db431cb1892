import numpy as np
import pytest

from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION, EVOLUTION_FROM_PARTONS
from n3fit.pdf.member import find_member
from n3fit.pdf.single import evolution_values
from n3fit.resources import MissingResource
from tests.pdf.layouts import write_set, x_nodes, xf
from tests.toy import Q0, toy_partons, write_pdf_set


@pytest.fixture
def make(tmp_path):
    def write(member=0, **settings):
        write_pdf_set(tmp_path / "set", members=member + 1, **settings)
        return find_member(tmp_path / "set", member)

    return write


def everywhere(function):
    return lambda x, member: np.tile(function(x)[:, None], 14)


def test_a_member_interpolates_the_function_it_was_made_from(make):
    x = np.geomspace(1e-9, 0.7, 40)
    expected = toy_partons(x, member=1) @ EVOLUTION_FROM_PARTONS.T
    np.testing.assert_allclose(evolution_values(make(1), x, Q0), expected, rtol=2e-3, atol=1e-3)


def test_any_object_with_lhapdfs_method_will_do():
    class Up:
        def xfxQ(self, pid, x, q):
            return x * q * (pid == 2)

    values = dict(zip(EVOLUTION, evolution_values(Up(), np.array([0.25]), 2.0)[0], strict=True))
    assert values == dict.fromkeys(EVOLUTION, 0.5) | {"g": 0, "photon": 0}


@pytest.mark.parametrize(("setting", "expected"), [(0, -1), (1, 0), (2, 1e-10)])
def test_force_positive(make, setting, expected):
    member = make(partons=everywhere(lambda x: -np.ones_like(x)), ForcePositive=setting)
    assert member.xfxQ(21, 0.3, Q0) == pytest.approx(expected, abs=1e-14)
    assert member.xfxQ(6, 0.3, Q0) == 0


@pytest.mark.parametrize("function", [lambda x: x**-0.2, np.log])
def test_small_x_is_continued_as_a_power_or_else_a_logarithm(make, function):
    member = make(partons=everywhere(function))
    assert member.xfxQ(21, 1e-11, Q0) == pytest.approx(function(1e-11))


def test_scales_end_at_the_edge_of_the_grid(make):
    member = make()
    assert member.xfxQ(21, 0.1, 1.3 - 1e-9) == pytest.approx(member.xfxQ(21, 0.1, 1.3 + 1e-9))
    with pytest.raises(InputError, match=r"covers Q from 1\.3 to 100"):
        member.xfxQ(21, 0.1, 1.0)


def test_a_threshold_belongs_to_the_upper_subgrid(make):
    member, text = make(), "Format: lhagrid1\n---\n"
    for scales, value in (("1.3 1.4 1.5 1.65", "1\n"), ("1.65 2 3 100", "2\n")):
        text += f"1e-9 1e-3 0.1 1\n{scales}\n21\n{value * 16}---\n"
    member.path.write_text(f"Flavors: [21]\n{text}")
    assert member.xfxQ(21, 0.01, 1.65) == pytest.approx(2)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[: len(text) // 2],
        lambda text: text[: len(text) // 2] + "\n---\n",
        lambda text: text.replace("1.3 1.65", "1.3 oops"),
        lambda text: "Format: lhagrid1\n---\n",
    ],
)
def test_a_damaged_member_gives_one_error_and_no_panic(make, capfd, damage):
    member = make()
    member.path.write_text(damage(member.path.read_text()))
    with pytest.raises(InputError, match=r"set_0000\.dat.*damaged"):
        member.xfxQ(21, 0.1, Q0)
    assert capfd.readouterr().err == ""


def test_values_must_be_finite(make):
    with pytest.raises(InputError, match="not finite"):
        evolution_values(make(partons=everywhere(lambda x: x * np.nan)), np.array([0.1]), Q0)


@pytest.mark.parametrize(
    "setting", [{"Interpolator": "quintic"}, {"ForcePositive": 3}, {"Flavors": [21]}]
)
def test_settings_that_lhapdf_refuses_are_refused_by_name(make, setting):
    with pytest.raises(InputError, match=rf"set\.info: {next(iter(setting))}"):
        make(**setting).xfxQ(21, 0.1, Q0)


def test_another_hadron_is_read_but_makes_no_predictions(make):
    pion = make(Particle=211)
    assert pion.xfxQ(21, 0.1, Q0) == pytest.approx(toy_partons(np.array([0.1]))[0, 6])
    with pytest.raises(InputError, match="Particle: 211"):
        evolution_values(pion, np.array([0.1]), Q0)


def test_a_gap_between_subgrids_is_an_interval_like_any_other(tmp_path):
    """Nodes even in ln Q give its midpoint the weights (−1, 9, 9, −1)/16."""
    folder = write_set(tmp_path / "set", 1, {"SetIndex": ""}, subgrids=[[1, 2, 4], [8, 16, 32]])
    values = [xf(21, 0.1, q, 0, subgrid=q > 4) for q in (2, 4, 8, 16)]
    expected = np.dot([-1, 9, 9, -1], values) / 16
    assert find_member(folder).xfxQ(21, 0.1, 32**0.5) == pytest.approx(expected, 1e-7)


def test_a_set_that_ends_just_below_1_is_zero_beyond_and_a_shorter_one_is_refused(tmp_path):
    nearly, short = (
        find_member(write_set(tmp_path / name, 1, {"XMax": end}, x=x_nodes(last=end)))
        for name, end in (("nearly", 0.99262), ("short", 0.6))
    )
    values = evolution_values(nearly, np.array([0.99262, 0.995, 1.0]), 10)
    assert values.any(axis=1).tolist() == [True, False, False]
    with pytest.raises(InputError, match=r"covers x from 1e-06 to 0\.6"):
        short.xfxQ(21, 0.7, 10)


def test_an_extrapolator_of_error_refuses_small_x(make):
    with pytest.raises(InputError, match="covers x from 1e-09"):
        make(Extrapolator="error").xfxQ(21, 1e-10, Q0)


def test_a_missing_member(make):
    with pytest.raises(MissingResource, match="from 0 to 1"):
        find_member(make(1).path.parent, 2)
