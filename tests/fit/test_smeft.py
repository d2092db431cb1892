"""SMEFT fits of the toy data, against the closed forms of linear least squares."""

import json
import re

import numpy as np
import pytest
import yaml

import n3fit
from n3fit.cli.main import main
from n3fit.problem.parameters import true_values
from n3fit.runcard.methodology import NNPDF40_PARAMETERS
from tests.toy import THEORY_ID, problem_of, write_dataset, write_toy

SMEFT_THEORY = 99_000_901
#: The factors K of the operators Oa and Ob in TOYLHC_Z_Y. No smooth PDF can mimic those of Ob.
K_A, K_B = np.linspace(0, 1, 18) ** 2, (-1.0) ** np.arange(18)
#: A dataset that needs no PDF, on which only Oc acts.
SM, K_C = np.array([2.0, 4.0, 1.0]), np.array([1.0, -0.5, 2.0])
MEASURED, ERRORS = np.array([2.2, 3.9, 1.1]), np.array([0.1, 0.2, 0.1])
THEORY_COV = np.array([[0.02, 0.01, 0], [0.01, 0.03, 0], [0, 0, 0]])
DECAYS = {"dataset": "TOYLEP_DECAYS", "simu_fac": "EFT_LO", "use_fixed_predictions": True}
FAKE = {"fakedata": True, "fakepdf": "toy"}
PARAMETERS = NNPDF40_PARAMETERS.model_dump(mode="json", exclude_none=True)
SIGMOIDS = {"activation_per_layer": ["sigmoid", "sigmoid", "linear"]}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    root = tmp_path_factory.mktemp("smeft")
    keys, theory = write_toy(root), root / f"theories/theory_{SMEFT_THEORY}"
    (theory / "simu_factors").mkdir(parents=True)
    (theory / "theory.yaml").write_text(f"ID: {SMEFT_THEORY}\nextends: {THEORY_ID}\n")
    errors = {"stat": ("ADD", "UNCORR", ERRORS)}
    write_dataset(
        root / "commondata", "TOYLEP_DECAYS", "EWPO", {"k1": [1, 2, 3]}, None, MEASURED, errors
    )
    files = {
        "TOYLHC_Z_Y": {"EFT_LO": {"SM": [2] * 18, "Oa": list(2 * K_A), "Ob": list(2 * K_B)}},
        "TOYLEP_DECAYS": {
            "SM_fixed": SM,
            "theory_cov": THEORY_COV,
            "EFT_LO": {"SM": [1] * 3, "Oc": K_C},
        },
    }
    for name, content in files.items():
        text = json.dumps(content, default=np.ndarray.tolist)
        (theory / f"simu_factors/SIMU_{name}.yaml").write_text(text)
    keys["dataset_inputs"][3] |= {"simu_fac": "EFT_LO", "contamination": "EFT_LO"}
    return root, keys | {"theory": {"theoryid": SMEFT_THEORY}, "solver": "gauss-newton"}


@pytest.fixture
def card(world, monkeypatch, tmp_path):
    """A function that returns the runcard with some coefficients, and with other keys changed."""
    root, keys = world
    monkeypatch.setenv("N3FIT_PATH", str(root))
    monkeypatch.chdir(tmp_path)

    def change(*names, decays=False, **others):
        datasets = keys["dataset_inputs"] + [DECAYS] * decays
        coefficients = [{"name": name} for name in names]
        return keys | {"dataset_inputs": datasets, "simu_parameters": coefficients} | others

    return change


@pytest.fixture(scope="module")
def fixed(world):
    """The keys of a fixed-PDF fit, and the results of the fit whose two replicas it keeps."""
    root, keys = world
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("N3FIT_PATH", str(root))
        earlier = n3fit.fit_replicas(keys | {"save": "weights"}, [1, 2], root / "earlier")
    return {"fixed_pdf_fit": True, "load_weights_from_fit": str(root / "earlier")}, earlier


def least_squares(slopes, covariance, differences):
    """Return the c that minimises the χ² of differences − c · slopes."""
    weighted = np.linalg.solve(covariance, slopes.T).T
    return np.linalg.solve(weighted @ slopes.T, weighted @ differences)


def in_z(factors):
    """Spread the factors of TOYLHC_Z_Y over all the toy's points."""
    return np.pad(factors, (66, 18))


def contaminated(**values):
    injected = [{"name": name, "value": value} for name, value in values.items()]
    return FAKE | {"contamination_parameters": injected}


@pytest.mark.parametrize("split", [{}, {"genrep": False, "diagonal_frac": 0.5}])
def test_a_fixed_pdf_fit_is_linear_least_squares_on_all_the_data(card, fixed, split):
    keys, earlier = fixed
    keys = card("Oa", "Ob", **keys, **split)
    covariance = problem_of(keys).covariance.dense()
    for result, before in zip(n3fit.fit_replicas(keys, [1, 2], "fit"), earlier, strict=True):
        slopes = before.predictions * np.array([in_z(K_A), in_z(K_B)])
        expected = least_squares(slopes, covariance, result.member.data - before.predictions)
        assert list(result.parameters.values()) == pytest.approx(expected, abs=1e-5)
        assert result.xf == pytest.approx(before.xf, rel=1e-4, abs=1e-5)


def test_a_prior_is_one_more_measurement_in_a_fixed_pdf_fit(card, fixed):
    prior = [{"name": "Oc", "prior": {"centre": 0.2, "width": 0.05}}]
    keys = card(dataset_inputs=[DECAYS], simu_parameters=prior, use_th_covmat=False, **fixed[0])
    (result,) = n3fit.fit_replicas(keys, [1], "fit")
    differences = np.append(result.member.data - SM, result.member.centres)
    covariance = np.diag(np.append(ERRORS, 0.05) ** 2)
    (expected,) = least_squares(np.append(SM * K_C, 1)[None], covariance, differences)
    assert result.parameters["Oc"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("solver", "tolerance"),
    [("gauss-newton", 0.01), pytest.param("look-back", 0.3, marks=pytest.mark.slow)],
)
def test_an_observable_without_a_pdf_gives_its_own_least_squares(card, solver, tolerance):
    parameters = PARAMETERS | {"epochs": 1500, "fixed_length": solver == "look-back"}
    keys = card("Oc", decays=True, solver=solver, parameters=parameters)
    (result,) = n3fit.fit_replicas(keys, [1], "fit")
    covariance, slopes = np.diag(ERRORS**2) + THEORY_COV, SM * K_C
    (expected,) = least_squares(slopes[None], covariance, result.member.data[-3:] - SM)
    error = (slopes @ np.linalg.solve(covariance, slopes)) ** -0.5
    assert result.parameters["Oc"] == pytest.approx(expected, abs=tolerance * error)
    assert result.predictions[-3:] == pytest.approx(SM * (1 + result.parameters["Oc"] * K_C))


def test_contamination_is_a_factor_on_the_fake_data(card):
    mixed = {"name": "W", "value": 0.1, "linear_combination": {"Oa ": 2, "Ob": -1}}
    keys = card("Oa", "Ob", closuretest=FAKE | {"contamination_parameters": [mixed]})
    problem, clean = problem_of(keys), problem_of(card(closuretest=FAKE))
    assert problem.data == pytest.approx(clean.data * (1 + in_z(0.2 * K_A - 0.1 * K_B)))
    assert true_values(problem.response, n3fit.parse_runcard(keys)) == pytest.approx([0.2, -0.1])


def test_a_joint_fit_finds_what_was_injected(card):
    keys = card("Ob", closuretest=contaminated(Ob=0.05), genrep=False)
    (result,) = n3fit.fit_replicas(keys, [1], "fit")
    error = problem_of(keys).response.information.item() ** -0.5
    assert error < 0.01
    assert result.parameters["Ob"] == pytest.approx(0.05, abs=0.3 * error)


def test_pdfs_that_are_fitted_without_a_coefficient_absorb_part_of_it(card):
    signal = {"closuretest": contaminated(Oa=0.2), "genrep": False}
    found = []
    for name, closure in (("clean", FAKE), ("dirty", signal["closuretest"])):
        n3fit.fit_replicas(card(closuretest=closure, genrep=False, save="weights"), [1], name)
        keys = card("Oa", fixed_pdf_fit=True, load_weights_from_fit=name, **signal)
        found.append(n3fit.fit_replicas(keys, [1], f"on_{name}")[0].parameters["Oa"])
    assert found[0] == pytest.approx(0.2, rel=0.1)
    assert found[1] < 0.7 * found[0]


def test_a_replica_that_was_vetoed_stays_so(card):
    strict = card(save="weights", parameters=PARAMETERS | {"threshold_chi2": 0.01})
    n3fit.fit_replicas(strict, [1], "strict")
    keys = card("Oa", fixed_pdf_fit=True, load_weights_from_fit="strict")
    (result,) = n3fit.fit_replicas(keys, [1], "fit")
    assert (result.passed, result.reason) == (False, "its PDF was vetoed in the earlier fit")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"solver": "look-back"}, "Use the `solver` and the feature scaling of the fit"),
        ({"parameters": PARAMETERS | SIGMOIDS}, "other PDFs than its weights give.*Copy its"),
    ],
)
def test_weights_that_would_give_another_pdf_are_refused(card, fixed, changes, message, tmp_path):
    with pytest.raises(n3fit.InputError, match=message):
        n3fit.fit_replicas(card("Oa", **fixed[0], **changes), [1], "fit")
    assert not (tmp_path / "fit/filter.yml").exists()


TWINS = [{"name": "Oa"}, {"name": "twice", "linear_combination": {"Oa": 2}}]
Z = {"dataset": "TOYLHC_Z_Y"}
FAULTS = [
    ({"dataset_inputs": [{"dataset": "TOYDIS_NC_F2", "simu_fac": "EFT_LO"}]},
     "there is no .*SIMU_TOYDIS_NC_F2.yaml. Install it, or delete the dataset's `simu_fac`"),
    ({"dataset_inputs": [Z | {"simu_fac": "EFT_NLO"}]},
     "SIMU_TOYLHC_Z_Y.yaml has no block EFT_NLO.*ask for EFT_LO"),
    ({"dataset_inputs": [Z | {"simu_fac": "EFT_LO", "use_fixed_predictions": True}]},
     "SIMU_TOYLHC_Z_Y.yaml has no SM_fixed. Add it"),
    ({"simu_parameters": [{"name": "OA"}]},
     "simu_parameters: OA: .* not in .*SIMU_TOYLHC_Z_Y.yaml.* Did you mean 'Oa'"),
    ({"closuretest": contaminated(Oz=1)},
     "contamination_parameters: Oz: .* not in .*SIMU_TOYLHC_Z_Y.yaml.* Use one of Oa, Ob"),
    ({"dataset_inputs": [Z]}, "No data of this runcard depend on Oa.*`simu_fac`"),
    ({"simu_parameters": TWINS}, "cannot tell Oa, twice apart.*give it a `prior`"),
    ({"dataset_inputs": [Z], "closuretest": contaminated(Oa=1)}, "Acts on no dataset"),
    ({"fixed_pdf_fit": True}, "Add `load_weights_from_fit: FIT`"),
    ({"load_weights_from_fit": "earlier"}, "_from_fit: This is for `solver: look-back`"),
    ({"bsm_fac_data": [{"name": "Oa"}]}, "bsm_fac_data: This early key .* `simu_parameters`"),
    ({"dataset_inputs": [Z | {"bsm_order": "LO_QUAD"}]}, "Only terms that are linear"),
]  # fmt: skip


@pytest.mark.parametrize("command", [["check", "card.yml"], ["card.yml", "1"]])
@pytest.mark.parametrize(("changes", "message"), FAULTS)
def test_each_fault_gives_one_message(card, command, changes, message, tmp_path, capsys):
    (tmp_path / "card.yml").write_text(yaml.safe_dump(card("Oa", **changes)))
    assert main(command) == 1
    assert len(re.findall(message, "".join(capsys.readouterr()))) == 1
    assert not (tmp_path / "card").exists()


def test_an_operator_of_a_combination_that_no_file_has_is_named(card, caplog):
    mixed = [{"name": "W", "linear_combination": {"Oa": 1, "Oz": 1}}]
    assert n3fit.check(card(simu_parameters=mixed)).can_start
    assert "the operator Oz is not in" in caplog.text


def test_simunets_ways_to_start_are_accepted(card):
    coefficient = {"name": "Oa", "scale": 0.01, "initialisation": {"type": "analytic"}}
    keys = {"analytic_initialisation_pdf": "a", "analytic_check": True, "save": "weights.h5"}
    assert n3fit.check(card(simu_parameters=[coefficient], **keys)).can_start


@pytest.mark.parametrize("name", ["simunet_WY_example", "contamination_WY_example"])
def test_simunets_own_runcards_are_valid(shared, name):
    card = n3fit.load_runcard(shared / f"physics/smeft/{name}.yaml")
    coefficients = card.simu_parameters or card.closure.contamination_parameters
    assert coefficients[0].operators == {"Olq3": -15.94}
