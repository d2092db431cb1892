import math

import pytest

from n3fit.errors import InputError
from n3fit.pdf.member import find_member
from tests.pdf.layouts import alphas, table, write_set

SCALES = [1.5, 3, 10, 30, 100]


def test_a_members_own_table_overrides_the_sets(tmp_path):
    def own(member):
        return {"AlphaS_Vals": table(SCALES, 0.12)["AlphaS_Vals"]} if member else {}

    folder = write_set(tmp_path / "set", 2, table(SCALES), own)
    found = [find_member(folder, number).alphasQ(10) for number in (0, 1)]
    assert found == pytest.approx([alphas(10), alphas(10, 0.12)], abs=1e-7)


def test_a_table_goes_on_as_a_power_below_and_as_a_constant_above(tmp_path):
    info = {"AlphaS_Qs": [2, 4, 4, 9], "AlphaS_Vals": [0.3, 0.2, 0.21, 0.15]}
    member = find_member(write_set(tmp_path / "set", 1, info))
    found = [member.alphasQ(q) for q in (1, 4 - 1e-9, 4, 200, 1e7)]
    assert found == pytest.approx([0.45, 0.2, 0.21, 0.15, 0.15])


def test_the_formula_at_one_loop_takes_the_lambda_of_the_active_flavours(tmp_path):
    info = {"AlphaS_Type": None, "AlphaS_OrderQCD": 1, "AlphaS_Lambda4": 0.2, "AlphaS_Lambda5": 0.1}
    member = find_member(write_set(tmp_path / "set", 1, info))
    expected = [6 * math.pi / 25 / math.log(5), 6 * math.pi / 23 / math.log(1e4)]
    assert [member.alphasQ(1), member.alphasQ(1000)] == pytest.approx(expected)
    with pytest.raises(InputError, match="diverges"):
        member.alphasQ(0.1)


def test_the_equation_at_three_loops_gives_the_values_of_lhapdf_6_5_6(tmp_path):
    info = {"AlphaS_Type": "ode", "AlphaS_OrderQCD": 3, "AlphaS_MZ": 0.118, "AlphaS_Qs": None}
    member = find_member(write_set(tmp_path / "set", 1, info))
    expected = {0.95: 0.4950373, 1.3: 0.38099931, 3: 0.25416732, 10: 0.17814517, 1e4: 0.08088963}
    assert {q: member.alphasQ(q) for q in expected} == pytest.approx(expected, rel=2e-7)


@pytest.mark.parametrize(
    "info", [{"AlphaS_Qs": None}, {"AlphaS_Qs": [1, 2]}, {"AlphaS_Type": "analytic"}]
)
def test_a_set_without_a_coupling_names_the_key_but_still_has_its_partons(tmp_path, info):
    member = find_member(write_set(tmp_path / "set", 1, info))
    assert member.xfxQ(21, 0.1, 10) > 0
    with pytest.raises(InputError, match=rf"set\.info: {next(iter(info))}"):
        member.alphasQ(10)
