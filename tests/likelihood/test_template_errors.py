"""The statistical errors of templates, against fits that have a parameter for each count."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, special

from n3fit.cli.main import main
from n3fit.constrain import profile
from n3fit.errors import InputError
from n3fit.likelihood import analyse, read_model, report, template_model, write_model
from n3fit.likelihood.analysis import STATISTICAL, StoredAnalysis
from n3fit.likelihood.barlow_beeston import GROUP
from n3fit.likelihood.minimum import Posterior
from n3fit.report import Grade
from tests.likelihood.test_templates import arrays, as_sparse
from tests.toy_sets import CENTRAL, DATA, SLOPES, closed_form, hessian_members, write_set


def with_errors(weights=(0.5, 1, 3), **changes):
    content = arrays(**changes)
    return content | {"variances": content["nominal"] * weights}


def counting(**changes):
    content = {"data": [150], "nominal": [[50, 100]], "variances": [[0, 400]]}
    return template_model(processes=["s", "b"], signals=["s"], **content | changes)


@pytest.mark.parametrize("data", [0, 3, 1000])
@pytest.mark.parametrize("variance", [0.5, 5, 50])
def test_the_cost_is_the_least_over_the_true_count(data, variance):
    true = np.linspace(1e-12, 400, 400_001)
    costs = true - data - special.xlogy(data, true / max(data, 1)) + (true - 5) ** 2 / variance / 2
    model = counting(data=[data], nominal=[[2, 3]], variances=[[variance, 0]])
    assert model.cost(model.start[None])[0] == pytest.approx(costs.min(), abs=1e-5)


@pytest.mark.parametrize("events", [30, 1e3])
def test_a_fit_with_explicit_nuisances_gives_the_same(events):
    content = with_errors((0.05, 0, 0.3), events=events, size=0.2)
    # A template that was clipped at zero keeps its variance.
    clipped = np.argmax(content["nominal"][:, 0] == 0), 0
    content["variances"][clipped], content["log_down"] = 2, -content["log_up"]
    nominal, data, widths = content["nominal"], content["data"], np.sqrt(content["variances"])
    logs, unit = content["log_up"] * (nominal > 0)[..., None], np.eye(66)

    def counts(x):
        """The last 60 parameters shift each template in each bin. Any axes may come before."""
        cells = nominal + widths * x[..., 6:].reshape(*x.shape[:-1], 20, 3)
        cells = cells * np.exp(np.einsum("bpk,...k->...bp", logs, x[..., 2:6]))
        return cells[..., 0] * x[..., 1:2] + cells[..., 1] * x[..., :1] + cells[..., 2]

    def cost(x):
        return (counts(x) - data * np.log(counts(x))).sum(axis=-1) + (x[..., 3:] ** 2).sum(-1) / 2

    def gradient(x):
        return cost(x + 1e-20j * unit).imag / 1e-20

    best = optimize.root(gradient, unit[0] + unit[1]).x
    hessian = np.array([gradient(best + h) - gradient(best - h) for h in 1e-6 * unit]) / 2e-6

    def variances(*fixed):
        kept = np.setdiff1d(np.arange(66), fixed)
        return np.linalg.inv(hessian[np.ix_(kept, kept)]).diagonal()[:6]

    assert analyse(template_model(**content)).fit.values == pytest.approx(best[:6], abs=1e-4)
    result = analyse(template_model(**as_sparse(content)), scans=["a"])
    fit, bins = result.fit, result.template_errors
    np.testing.assert_allclose((fit.values - best[:6]) / fit.errors, 0, atol=1e-3)
    np.testing.assert_allclose(fit.errors**2, variances(), rtol=1e-4)
    np.testing.assert_allclose(bins.counts + bins.shifts, counts(best), rtol=1e-4)
    for group, fixed in ((GROUP, range(6, 66)), ("second", (4, 5))):
        lost = variances()[:3] - variances(*fixed)[:3]
        np.testing.assert_allclose(result.impacts[group][:3], np.sqrt(lost), rtol=1e-3)
    left = np.sqrt(variances(*range(3, 66)))
    np.testing.assert_allclose(result.impacts[STATISTICAL][:3], left, rtol=1e-3)

    value, rise = result.scans["a"].values[8], result.scans["a"].rise[8]
    others = optimize.root(
        lambda x: np.delete(gradient(np.insert(x, 1, value)), 1), np.delete(best, 1)
    ).x
    assert rise == pytest.approx(2 * (cost(np.insert(others, 1, value)) - cost(best)), abs=1e-5)


def test_a_counting_experiment_has_the_textbook_errors_fitted_or_frozen():
    result = analyse(counting())
    assert result.fit["s"] == pytest.approx((1, np.sqrt(150 + 400) / 50))
    assert result.impacts[GROUP] == pytest.approx([20 / 50])
    assert result.impacts[STATISTICAL] == pytest.approx([np.sqrt(150) / 50])
    frozen = analyse(counting(), freeze=[GROUP])
    assert frozen.fit["s"] == pytest.approx((1, np.sqrt(150) / 50))
    assert frozen.external == pytest.approx([20 / 50])
    with pytest.raises(InputError, match="had nuisances frozen"):
        StoredAnalysis(frozen.as_json(), Path("result.json"))
    with pytest.raises(InputError, match="no parameter to set or to scan"):
        analyse(counting(), scans=[GROUP])


def test_each_template_keeps_its_own_error_when_the_fit_rescales_another():
    for strength in (0, 3):
        model = counting(data=[100 + 50 * strength], variances=[[25, 400]])
        variance = 100 + 50 * strength + 25 * strength**2 + 400
        assert analyse(model).fit["s"] == pytest.approx((strength, variance**0.5 / 50), abs=1e-4)


def test_a_bin_of_few_simulated_events_is_warned_of_and_may_be_fitted_to_zero():
    def grade(result):
        return next(c.grade for c in report.checks(result) if c.name == "Template errors")

    assert grade(analyse(counting())) == Grade.PASS
    result = analyse(
        counting(data=[150, 0], nominal=[[50, 100], [0, 2]], variances=[[0, 400], [0, 4]])
    )
    assert grade(result) == Grade.WARN
    assert result.template_errors.shifts == pytest.approx([0, -2], abs=1e-4)
    assert result.impacts[GROUP] == pytest.approx([20 / 50])


def test_the_errors_weaken_the_constraint_on_a_pdf(tmp_path, no_pages):
    members = hessian_members("symmhessian")
    folder = write_set(tmp_path / "set", members, ErrorType="symmhessian")
    nominal, data = np.full((3, 1), 1e6), 1e6 * (1 + 2e-3 * (DATA - CENTRAL))
    model = template_model(data=data, nominal=nominal, variances=3 * nominal, processes=["W"])
    yields = 1e6 * (1 + 2e-3 * members @ SLOPES)
    write_model(model.with_pdf(folder, yields[:, :, None]), tmp_path / "model.h5")
    found = profile(folder, tmp_path / "model.h5", tmp_path / "new", tolerance=1).constraint
    # Data and templates together have a variance of 4 × 10⁶, which is 1 in the units of DATA.
    values, covariance = closed_form(np.eye(3))
    np.testing.assert_allclose(found.values, values, atol=5e-3)
    np.testing.assert_allclose(found.covariance, covariance, atol=5e-3)


@pytest.mark.parametrize("weight", [0, 1e-300, 1e-12])
def test_vanishing_variances_and_empty_bins_leave_the_plain_fit(weight):
    content = arrays()
    content["nominal"][4] = content["data"][4] = 0
    plain = analyse(template_model(**content), toys=1)
    result = analyse(template_model(**content, variances=weight * content["nominal"]), toys=1)
    np.testing.assert_allclose(result.fit.values, plain.fit.values, atol=1e-8)
    np.testing.assert_allclose(result.fit.errors, plain.fit.errors, rtol=1e-8)
    assert result.fit.cost == pytest.approx(plain.fit.cost)
    assert np.isfinite(result.toy_pulls).all()
    assert GROUP not in plain.as_json()


def test_toys_fluctuate_each_template_and_have_unit_pulls():
    model, rng = template_model(**with_errors()), np.random.default_rng(1)
    drawn = [model.toy(model.start, rng).nominal for _ in range(300)]
    assert np.mean(np.var(drawn, axis=0) / model.variances) == pytest.approx(1, abs=0.05)
    pulls = analyse(model, toys=150).toy_pulls
    np.testing.assert_allclose(pulls.mean(axis=0), 0, atol=0.3)
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=0.2)


def test_many_bins_of_unequal_weights_leave_no_bias():
    """With each bin's relative error fixed at its nominal value, the bias here is about 20σ."""
    share = np.linspace(0.4, 0.6, 2000)[:, None]
    nominal = 400 * np.hstack([share, 1 - share])
    model = template_model(
        data=nominal.sum(axis=1), nominal=nominal, variances=nominal * [0.1, 4],
        processes=["s", "b"], signals=["s", "b"],
    )  # fmt: skip
    assert abs(analyse(model, toys=20).toy_pulls.mean(axis=0)).max() < 1


def test_noise_that_tells_two_templates_apart_widens_the_pulls_as_predicted():
    share = np.linspace(0.485, 0.515, 1000)[:, None]
    nominal = 2000 * np.hstack([share, 1 - share])
    model = template_model(
        data=nominal.sum(axis=1), nominal=nominal, variances=nominal,
        processes=["s", "b"], signals=["s", "b"],
    )  # fmt: skip
    result = analyse(model, toys=200)
    assert result.pull_widths.min() > 1.4
    assert result.toy_pulls.std(axis=0) == pytest.approx(result.pull_widths, rel=0.15)
    assert "template noise" in report.headline(result)


def test_scoring_alone_comes_near_the_minimum_from_far_away():
    """Otherwise the trust region creeps there, with a Hessian for each of many steps."""
    model, truth = template_model(**with_errors(events=1e8)), np.array([0.8, 1.3, 2, -2, 1, 0.3])
    posterior = Posterior(model.with_data(model.expected(truth)), centres=truth)
    assert posterior.at(posterior._scoring(model.start, posterior.free)) < 1e-3


def test_a_toy_leaves_out_a_bin_whose_simulation_is_empty():
    model = counting(data=[150, 5], nominal=[[50, 100], [0, 5]], variances=[[0, 400], [0, 25]])
    assert np.isfinite(analyse(model, toys=10).toy_pulls).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variances": [[0, -1]]}, "variances has -1 for b in bin 0"),
        ({"variances": [[0, np.nan]]}, "variances has a value that is not finite"),
        ({"variances": [[0, 1], [2]]}, "variances has uneven rows"),
        ({"variances": [400]}, r"variances has the shape \(1,\).*\(1, 2\)"),
        ({"nominal": [[0, 0]]}, "Bin 0 has 150 in data and 0 in nominal"),
        ({"nuisances": [GROUP], "log_up": [[[0], [0.1]]]}, "Rename yours"),
    ],
)
def test_faulty_variances_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        counting(**changes)


def test_the_errors_pass_through_the_file_the_command_and_its_result(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_model(counting(), "model.h5")
    assert read_model("model.h5").variances.tolist() == [0, 400]
    assert main(["likelihood", "fit", "model.h5"]) == 0
    assert "s = 1 ± 0.469, of which 0.4 from the templates" in capsys.readouterr().out
    result = json.loads(Path("model_fit/result.json").read_text())
    assert result["impacts"]["s"][GROUP] == pytest.approx(0.4)
    assert result[GROUP] == {"counts": [150], "errors": [20], "shifts": [0]}
    page = Path("model_fit/index.html").read_text()
    assert GROUP in page
    assert "Pulls of the sum of the templates" in page
