import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from n3fit.data import find_dataset, read_kinematics
from n3fit.errors import InputError
from n3fit.runcard import POWER_CORRECTIONS, PowerCorrections
from n3fit.theory.power_corrections import node_priors, power_factors

SLAC, RATIO = "SLAC_NC_NOTFIXED_P_EM-F2", "NMC_NC_NOTFIXED_EM-F2"
ATLAS, CMS = "ATLAS_2JET_7TEV_R06_M12Y", "CMS_2JET_7TEV_M12-Y"
TRIPLE = "CMS_2JET_13TEV_M12-YSTAR-YB-R08"
WIDE = {"nodes": [0, 5], "yshift": [1, 1]}
LINES = {name: WIDE for name in POWER_CORRECTIONS if name != "H2j_yb"}
PLANE = {
    "H2j_ystar": {"nodes": [0, 1, 3], "yshift": [2, 3, 5]},
    "H2j_yb": {"nodes": [0, 2], "yshift": [7, 11]},
}


def info_of(name):
    is_nuclear = name.startswith(("BCDMS", "EMC", "NUTEV", "SLAC", RATIO))
    return find_dataset(name, ["legacy_dw"] if is_nuclear else [])


def factors_of(name, functions, **keys):
    """Return the factors of a dataset without cuts, and its kinematics."""
    info, config = info_of(name), PowerCorrections(pc_parameters=functions, **keys)
    return power_factors(config, [(info, np.arange(info.ndata))]), read_kinematics(info)


@pytest.mark.parametrize(
    ("name", "function", "variable", "scale"),
    [
        (SLAC, "f2p", "x", "Q2"),
        ("BCDMS_NC_NOTFIXED_D_EM-F2", "f2d", "x", "Q2"),
        ("HERA_NC_318GEV_EAVG_CHARM-SIGMARED", "f2p", "x", "Q2"),
        ("NUTEV_CC_NOTFIXED_FE_NU-SIGMARED", "dis_cc", "x", "Q2"),
        ("CMS_1JET_8TEV_PTY", "Hj", "y", "pT"),
        (ATLAS, "H2j_ystar", "ystar", "m_jj"),
        (CMS, "H2j_ymax", "ymax", "m_jj"),
    ],
)
def test_each_dataset_has_the_function_that_nnpdf_gives_it(name, function, variable, scale):
    factors, columns = factors_of(name, LINES)
    assert list(factors) == [function]
    above, below = factors[function]
    assert above[1] == pytest.approx(columns[variable] / 5 / columns[scale])
    assert not below.any()


def test_the_ratio_has_the_deuteron_above_and_the_proton_below():
    factors, columns = factors_of(RATIO, LINES)
    for function, side in (("f2d", 0), ("f2p", 1)):
        assert factors[function][side].sum(axis=0) == pytest.approx(1 / columns["Q2"])
        assert not factors[function][1 - side].any()


# SLAC has points at several of these x, which tests the first and the last node themselves.
@given(st.lists(st.integers(0, 100), min_size=2, max_size=8, unique=True))
def test_the_hats_sum_to_one_over_q2_from_the_first_node_to_the_last(hundredths):
    nodes = [n / 100 for n in sorted(hundredths)]
    factors, columns = factors_of(SLAC, {"f2p": {"nodes": nodes, "yshift": [1] * len(nodes)}})
    hats, x = factors["f2p"][0] * columns["Q2"], columns["x"]
    is_inside = (nodes[0] <= x) & (x <= nodes[-1])
    assert hats.min() >= 0
    assert hats.sum(axis=0) == pytest.approx(1.0 * is_inside)
    assert nodes @ hats == pytest.approx(x * is_inside)


@pytest.mark.parametrize(
    ("name", "point", "expected"),
    [
        (ATLAS, -1, [0, 0, 1.3125, 2.0625, 15.3125, 24.0625]),
        (CMS, 25, [1.26389, 1.68056, 4.01497, 1.76888, 0.1747, 0.01194]),
    ],
)
def test_dijets_that_resolve_only_one_rapidity(name, point, expected):
    """The expected numbers are NNPDF 4.1.5's relative shifts, times the mass."""
    factors, columns = factors_of(name, LINES | PLANE)
    widths = [width for _, width in node_priors(PowerCorrections(pc_parameters=PLANE), "H2j")]
    found = factors["H2j"][0, :, point] * widths * columns["m_jj"][point]
    assert found == pytest.approx(expected, abs=1e-5)


def test_dijets_that_resolve_both_rapidities():
    factors, columns = factors_of(TRIPLE, {"H2j_ystar": WIDE, "H2j_yb": WIDE})
    expected = (1 - columns["ystar"] / 5) * columns["yb"] / 5 / columns["m_jj"]
    assert factors["H2j"][0, 1] == pytest.approx(expected)


def test_names_and_widths_of_the_nodes():
    config = PowerCorrections(pc_parameters=PLANE)
    assert list(node_priors(config, "H2j_yb")) == [("H2j_yb(0)", 7), ("H2j_yb(2)", 11)]
    assert list(node_priors(config, "H2j"))[-2] == ("H2j_ystar(3)_H2j_yb(0)", 35)


def test_each_dataset_has_its_own_kept_points():
    slac, kept = info_of(SLAC), np.array([3, 7])
    datasets = [(info_of("CDF_Z0_1P96TEV_ZRAP"), np.arange(3)), (slac, kept)]
    found = power_factors(PowerCorrections(pc_parameters=LINES), datasets)["f2p"][0].sum(axis=0)
    assert found == pytest.approx([0, 0, 0, *(1 / read_kinematics(slac)["Q2"][kept])])


@pytest.mark.parametrize(
    "keys",
    [
        {"pc_included_procs": ["DIS CC"]},
        {"pc_excluded_datasets": [SLAC]},
        {"pc_excluded_datasets": ["SLACP_dwsh"]},
    ],
)
def test_a_dataset_can_be_left_out(keys):
    assert factors_of(SLAC, LINES, **keys)[0] == {}


@pytest.mark.parametrize(
    ("name", "functions", "message"),
    [
        (RATIO, {"f2d": WIDE}, "needs the power correction f2p. Add it to `pc_parameters`"),
        (TRIPLE, LINES, "needs the power correction H2j_yb"),
        (CMS, {"H2j_ymax": WIDE, "H2j_yb": WIDE}, "needs the power correction H2j_ystar"),
        ("CMS_2JET_8TEV_3D", PLANE, "lacks the variable m_jj"),
        ("EMC_NC_250GEV_EM-F2C", LINES, "No power correction is defined for EMC"),
    ],
)
def test_a_dataset_without_its_function_is_refused(name, functions, message):
    with pytest.raises(InputError, match=f"{message}.* `pc_excluded_datasets`"):
        factors_of(name, functions)


def test_an_unknown_excluded_dataset_is_refused():
    with pytest.raises(InputError, match=r"pc_excluded_datasets: .*NO_SUCH_DATA"):
        factors_of(SLAC, LINES, pc_excluded_datasets=["NO_SUCH_DATA"])


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"H2j": WIDE}, "'H2j' is not one of f2p"),
        ({"f2p": {"nodes": [0, 1], "yshift": [1]}}, "one `yshift` for each of the 2 `nodes`"),
        ({"f2p": {"nodes": [1, 0], "yshift": [1, 1]}}, "`nodes` must ascend"),
    ],
)
def test_a_bad_function_is_refused(functions, message):
    with pytest.raises(ValueError, match=message):
        PowerCorrections(pc_parameters=functions)
