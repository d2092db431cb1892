"""The parameters of a fit, with its own PDFs and with free ones."""

import numpy as np
import pytest

import n3fit
from n3fit.analysis.parameters import covariance_estimates
from n3fit.closure import closure_study

F2 = "TOYDIS_NC_F2"
QUIET = {"export": False, "report": False, "progress": False}
#: No PDF can mimic the first factors, and any can mimic the second.
ZIGZAG = (-1.0) ** np.arange(36)
PARAMETERS = [
    {"name": "zigzag", "factors": {F2: ZIGZAG.tolist()}},
    {"name": "size", "factors": {F2: 1}, "prior": {"width": 0.05}},
]


@pytest.fixture
def card(toy_card, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    closure = {"fakedata": True, "fakepdf": "toy", "true_parameters": {"zigzag": 0.02}}
    return toy_card(solver="gauss-newton", theory_parameters=PARAMETERS, closuretest=closure)


def test_flexible_pdfs_cost_precision_only_where_they_can_mimic_a_parameter(card):
    fit = n3fit.run(card, 4, "fit", **QUIET)
    free, problem = fit.parameters.with_flexible_pdfs(), fit.load_problem()
    kept = problem.datasets[0].kept
    slope = np.zeros(len(problem.data))
    slope[: len(kept)] = ZIGZAG[kept] * problem.t0_predictions[: len(kept)]
    at_fixed_pdfs = np.linalg.norm(problem.covariance.whiten(slope)) ** -1
    value, error = free["zigzag"]
    assert at_fixed_pdfs < error < 1.2 * at_fixed_pdfs
    # The data have no noise, and that of the four replicas, half an error, drops out.
    assert value == pytest.approx(0.02, abs=0.2 * error)
    assert free["size"].error == pytest.approx(0.05, rel=0.1)
    assert free.parts["priors"][1] > 2 * free.parts["experimental"][1]
    with pytest.raises(n3fit.InputError, match=r"no parameter zigzg. Did you mean"):
        free["zigzg"]


def test_a_weight_does_not_make_the_data_more_precise(card):
    errors = []
    for weight in (1, 4):
        card["dataset_inputs"][0]["weight"] = weight
        fit = n3fit.run(card, 4, f"fit{weight}", **QUIET)
        errors.append(fit.parameters.with_flexible_pdfs().parts["experimental"][0])
    assert errors[1] == pytest.approx(errors[0], rel=0.1)


def test_a_parameter_keeps_its_prior_when_its_data_are_left_out(card):
    rest = {"dataset_inputs": card["dataset_inputs"][1:], "closuretest": None}
    assert n3fit.check(card | rest | {"theory_parameters": PARAMETERS[1:]}).can_start
    assert "depend on zigzag" in n3fit.check(card | rest).faults[0]


@pytest.mark.slow
def test_a_closure_study_judges_the_parameters_that_have_no_prior(card):
    card["closuretest"]["fakenoise"] = True
    study = closure_study(card, 12, 4, "study", lower_levels=False)
    found = study.findings[0].parameters["zigzag with flexible PDFs"]
    assert found.truth == 0.02
    assert found.bias.value == pytest.approx((found.values.mean() - 0.02) / found.error)
    assert abs(found.bias.value) < 3 / np.sqrt(12)
    assert found.scatter.value == pytest.approx(1, abs=3 / np.sqrt(22))
    names = [check.name for check in study.checks if check.name.startswith("Parameter")]
    assert names == ["Parameter zigzag", "Parameter zigzag with flexible PDFs"]


@pytest.mark.slow
def test_fitted_power_corrections_are_those_of_the_prescription(tmp_path, monkeypatch):
    """With flexible PDFs both solve the same linear problem, and the plot shows what was found."""
    monkeypatch.chdir(tmp_path)
    function = {"nodes": [0, 0.1, 0.3, 1], "yshift": [0, 0, 1, 0]}
    corrections = {"pc_parameters": {"f2p": function}, "pc_included_procs": ["DIS NC"]}
    names = ["SLAC_NC_NOTFIXED_P_EM-F2", "BCDMS_NC_NOTFIXED_P_EM-F2"]
    card = {
        "dataset_inputs": [{"dataset": name, "variant": "legacy_dw"} for name in names],
        "theory": {"theoryid": 90_000_001},
        "datacuts": {"t0pdfset": "n3fit_dis_t0"},
        "solver": "gauss-newton",
        "resample_negative_pseudodata": False,
    }
    fit = n3fit.run(card | {"power_corrections": corrections}, 24, "fitted", **QUIET)
    config = {"point_prescriptions": ["power corrections"], **corrections}
    prescribed = n3fit.run(card | {"theorycovmatconfig": config}, 24, "prescribed", **QUIET)
    own, implied = fit.parameters["f2p(0.3)"], covariance_estimates(prescribed)["f2p(0.3)"]
    assert implied.error < 0.5
    assert own.central == pytest.approx(implied.value, abs=3 * implied.error / np.sqrt(24))
    assert own.error == pytest.approx(implied.error, rel=0.4)

    assert np.isfinite(fit.chi2("quickstart")["chi2"]).all()  # It has data that need other H.

    ax = n3fit.plot_power_corrections([fit, prescribed])
    x, curve = ax.lines[0].get_data()
    assert curve == pytest.approx(np.interp(x, function["nodes"], [0, 0, own.central, 0]))
    with pytest.raises(n3fit.InputError, match=r"has no power correction f2d. It has: f2p"):
        n3fit.plot_power_corrections(fit, "f2d")
