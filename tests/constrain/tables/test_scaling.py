"""A table's multiplicative errors scale with the prediction, which removes d'Agostini's bias."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import special

from n3fit.cli.main import main
from n3fit.constrain import Measurement, reweight
from n3fit.constrain.tables.scaling import T0Scaling
from n3fit.errors import InputError
from n3fit.report.document import Grade

pytestmark = pytest.mark.usefixtures("no_pages")
TRUTH = np.geomspace(100, 1, 200)
NOISE = np.random.default_rng(3).normal(size=200)
DATA = TRUTH * (1 + 0.03 * (NOISE - NOISE.mean()))
STAT = 0.03 * TRUTH


def matrix(stat, normalised):
    return np.diag(stat**2) + 0.025**2 * np.outer(normalised, normalised)


T0, BIASED = matrix(STAT, TRUTH), matrix(STAT, DATA)


def files(columns, values=DATA, **options):
    """Write a table, whose columns are arrays or one text for all bins."""
    rows = zip(values, *(np.broadcast_to(c, len(values)) for c in columns.values()), strict=True)
    lines = (";".join(map(str, row)) for row in [["value", *columns], *rows])
    Path("table.csv").write_text("\n".join(lines))
    for key in {"covariance", "correlation"} & options.keys():
        np.save("matrix.npy", options[key])
        options[key] = "matrix.npy"
    return Measurement("table.csv", **options)


def scaled(measurement, t0=TRUTH):
    budget = measurement.budget()
    covariance, check = T0Scaling(budget, t0).covariance(budget.covariance())
    return covariance.dense(), check


def correlation(covariance):
    return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))


def profiled(ninety, *options):
    """Return prediction/truth and its error. The set knows the normalisation to 10%."""
    np.save("members.npy", TRUTH * (1 + 0.1 * ninety[1][:, :1]))
    words = ["table.csv", "--predictions", "members.npy", "--tolerance", "1.645", "-o", "new", "-f"]
    assert main(["profile", str(ninety[0]), *words, *options]) == 0
    result = json.loads(Path("new/constraint.json").read_text())
    return 1 + 0.1 * result["values"][0], 0.1 * result["covariance"][0][0] ** 0.5


def test_a_luminosity_error_does_not_pull_the_profile_down(ninety):
    files({"stat": "3%", "lumi": "2.5%"})
    # The data's mean ratio is 1, and it is measured to 2.5% ⊕ 3%/√200.
    error = (1 / 0.1**2 + 1 / (0.025**2 + 0.03**2 / 200)) ** -0.5
    assert profiled(ninety) == pytest.approx((1, error), abs=1e-6)
    assert profiled(ninety, "--additive", "*")[0] < 0.92


def test_nor_the_weights_of_replicas(replicas):
    predictions = TRUTH * (1 + 0.03 * replicas[1][:, :1])
    np.save("members.npy", predictions)
    outcome = reweight(
        replicas[0], files({"stat": "3%", "lumi": "2.5%"}, predictions="members.npy")
    )
    residuals = predictions[1:] - DATA
    chi2 = (residuals * np.linalg.solve(T0, residuals.T).T).sum(axis=1)
    np.testing.assert_allclose(outcome.constraint.weights, special.softmax(-chi2 / 2), rtol=1e-6)


def test_scaled_errors_do_not_hide_a_wrong_unit(ninety, capsys):
    files({"stat": "3%", "lumi": "2.5%"}, DATA / 1000)
    np.save("members.npy", TRUTH * (1 + 0.01 * ninety[1][:, :1]))
    words = ["table.csv", "--predictions", "members.npy", "--tolerance", "1.645"]
    assert main(["profile", str(ninety[0]), *words]) == 1
    assert "Check the units" in capsys.readouterr().err


RELATIVE = matrix(0.03 * DATA, DATA)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"stat": "3%", "lumi": "2.5%"}, {}),
        ({"stat [%]": 3, "corr (pct)": 2.5}, {}),
        ({"stat": STAT, "Normalisation": 0.025 * DATA}, {}),
        ({"stat": STAT, "efficiency": 0.025 * DATA}, {"correlated": ["eff*"]}),
        ({"stat": STAT, "corr": 0.025 * TRUTH}, {}),
        ({"stat": 0.03 * DATA, "lumi": "2.5%"}, {"multiplicative": ["stat"]}),
        ({"stat": STAT, "lumi": "2.5%"}, {"covariance": BIASED}),
        ({"stat": STAT, "lumi": "2.5%"}, {"correlation": correlation(BIASED)}),
        ({"stat": STAT, "lumi": "2.5%"}, {"covariance": np.diag(STAT**2)}),
        ({"lumi": "2.5%"}, {"covariance": BIASED, "included": ["lumi"]}),
        ({"tot": "3%", "lumi": "2.5%"}, {"correlation": np.eye(200)}),
        ({"stat": "3%", "lumi": "2.5%"}, {"covariance": RELATIVE}),
        ({"stat": "3%", "sys": "2.5%"}, {"covariance": RELATIVE}),
        ({"total": f"{np.hypot(3, 2.5)}%"}, {"correlation": correlation(RELATIVE)}),
        ({}, {"covariance": RELATIVE, "multiplicative": ["matrix"]}),
        # A t0 covariance that the user has made is not scaled again.
        ({"stat": "3%", "lumi": "2.5%"}, {"covariance": T0}),
        ({"stat": STAT, "lumi": "2.5%"}, {"covariance": T0}),
        ({}, {"covariance": T0}),
    ],
)
def test_every_form_of_a_table_gives_the_t0_covariance(columns, options):
    found, check = scaled(files(columns, **options))
    np.testing.assert_allclose(found, T0, rtol=1e-8)
    assert check.grade == Grade.PASS


def test_hepdatas_percentages_scale_and_its_absolute_errors_do_not():
    stats = [{"symerror": "3%"}, {"symerror": 0.5}, {"asymerror": {"plus": "1%", "minus": "-7%"}}]
    entries = [{"value": 10, "errors": [{"label": "stat", **each}]} for each in stats]
    Path("table.yaml").write_text(yaml.safe_dump({"dependent_variables": [{"values": entries}]}))
    found, _ = scaled(Measurement("table.yaml"), np.full(3, 12.0))
    np.testing.assert_allclose(found, np.diag([0.36, 0.5, 0.6]) ** 2)


def test_a_normalisation_moves_negative_values_the_other_way_and_zeros_keep_their_errors():
    values, t0 = np.array([2.0, -1, 0.5, 0]), np.array([3.0, -2, -0.5, 1])
    found, _ = scaled(files({"stat": 1, "lumi": [0.2, 0.1, 0.05, 0.3]}, values), t0)
    shifts = np.array([0.3, -0.2, -0.05, 0.3])
    np.testing.assert_allclose(found, np.eye(4) + np.outer(shifts, shifts))


def test_the_fitted_normalisation_is_unbiased_over_many_experiments():
    rng, pulls = np.random.default_rng(1), []
    truth, stat, lumi = TRUTH[:40], 0.03, 0.1
    for _ in range(60):
        data = truth * (1 + stat * rng.normal(size=40)) * (1 + lumi * rng.normal())
        # The old set's prediction is not the truth.
        covariance, _ = scaled(files({"stat": "3%", "lumi": lumi * data}, data), 1.05 * truth)
        weights = np.linalg.solve(covariance, truth)
        pulls.append(weights @ (data - truth) / (weights @ truth) ** 0.5)
    # Without the scaling the mean is −3.
    assert abs(np.mean(pulls)) < 3 / 60**0.5
    assert np.std(pulls) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(
    ("columns", "options", "label"),
    [
        ({}, {"covariance": BIASED}, "matrix"),
        ({"stat": STAT, "corr": np.linspace(0.02, 0.03, 200) * DATA}, {}, "corr"),
    ],
)
def test_a_hidden_share_of_the_data_must_be_decided_on(columns, options, label):
    with pytest.raises(InputError, match=f"Name {label} with `multiplicative=`"):
        scaled(files(columns, **options))
    for remedy in ("multiplicative", "additive"):
        assert scaled(files(columns, **options, **{remedy: [label]}))[1].grade == Grade.PASS


def test_percentages_of_an_asymmetry_near_zero_are_not_scaled_unasked():
    values = np.array([0.2, 0.002])
    table = files({"stat": ["5%", "500%"]}, values)
    with pytest.raises(InputError, match=r"table\.csv: .* bin 2, .* stat with `additive=`"):
        scaled(table, np.array([0.2, 0.012]))
    found, _ = scaled(Measurement("table.csv", multiplicative=["stat"]), np.array([0.2, 0.012]))
    np.testing.assert_allclose(found, np.diag([0.01, 0.06]) ** 2)
    with pytest.raises(InputError, match=r"table\.csv: bin 2 .* stat with `additive=`"):
        scaled(table, np.array([0.2, -0.008]))
    found, _ = scaled(Measurement("table.csv", additive=["stat"]), np.array([0.2, -0.008]))
    np.testing.assert_allclose(found, 1e-4 * np.eye(2))
