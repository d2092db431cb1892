"""Replicas that are far from the others in one dataset."""

import json

import numpy as np
import pytest
from scipy.stats import norm

from n3fit import parse_runcard, predict
from n3fit.cli.main import main
from n3fit.flavours import PARTON_IDS
from n3fit.report import page
from n3fit.report.outliers import distances_and_limit
from tests.report.fits import variation
from tests.toy import toy_partons

REPLICAS, DATASETS = 100, 60


def outliers_of(whitened):
    distances, limit = distances_and_limit(whitened, DATASETS)
    return np.flatnonzero(distances > limit).tolist()


def test_a_lone_point_has_the_limit_of_a_normal_deviate():
    whitened = 0.1 * np.random.default_rng(0).normal(size=(REPLICAS, 1))
    sigmas = norm.isf(0.01 / REPLICAS / DATASETS / 2) * np.sqrt(1 + np.pi / 2 / REPLICAS)
    assert distances_and_limit(whitened, DATASETS)[1] == pytest.approx(sigmas**2)


def test_sound_fits_raise_few_false_alarms():
    """Each dataset fixes some directions fully, which is the worst case; a split widens them."""
    rng, alarms = np.random.default_rng(0), 0
    for width in [1, 1.67] * 25:
        sizes = rng.choice([1, 2, 5, 20], DATASETS)
        alarms += any(outliers_of(np.sqrt(width) * rng.normal(size=(REPLICAS, n))) for n in sizes)
    assert alarms <= 1


@pytest.mark.parametrize("bad", [1, 30])
def test_outliers_do_not_hide_each_other(bad):
    """They add 100 to the χ² of 400 points, of which a fit fixes five combinations."""
    whitened = np.zeros((REPLICAS, 400))
    whitened[:, :5] = np.random.default_rng(0).normal(size=(REPLICAS, 5))
    whitened[:bad, 5] = 10
    assert outliers_of(whitened) == list(range(bad))


def strayed(x, parameter):
    """In replica 4, d quarks turn into u quarks of the same charge-weighted sum near x = 0.2."""
    xf = toy_partons(x, parameter)
    if parameter == variation(4):
        bump = 0.5 * np.exp(-2 * np.log(x / 0.2) ** 2) * xf[:, PARTON_IDS.index(1)]
        xf[:, PARTON_IDS.index(1)] -= bump
        xf[:, PARTON_IDS.index(2)] += bump / 4
    return xf


def test_the_verdict_the_page_the_json_and_the_summary_name_an_outlier(
    make_fit, world_card, monkeypatch, capsys
):
    class Strayed:
        def xfxQ(self, pid, x, q):
            return strayed(np.array([x]), variation(4))[0, PARTON_IDS.index(pid)]

    title = "Replicas in each dataset"
    monkeypatch.setattr(page, "SECTIONS", {title: page.SECTIONS[title]})
    fit = make_fit(partons=strayed)
    assert main(["report", str(fit)]) == 0
    found = json.loads((fit / "report/report.json").read_text())
    assert {each["replica"] for each in found["outliers"]} == {4}
    # The proton's F2 does not notice.
    assert "TOYDIS_NC_F2" not in [each["dataset"] for each in found["outliers"]]
    worst = found["outliers"][0]
    alone = predict(parse_runcard(world_card), Strayed()).datasets[worst["dataset"]]
    assert worst["chi2"] == pytest.approx(alone.chi2_exp / len(alone.kept), rel=0.01)
    assert worst["mean_chi2_without"] < worst["mean_chi2"]

    words = f"replica 4 in {worst['dataset']} (χ²/N = {worst['chi2']:.2f}"
    (check,) = (each for each in found["checks"] if each["check"] == "Outliers")
    assert check["grade"] == "warn"
    for text in (check["finding"], capsys.readouterr().out):
        assert words in text
    assert "tables/outliers.csv" in (fit / "report/index.html").read_text()


@pytest.mark.usefixtures("no_plots")
def test_a_poor_mean_is_named_in_the_summary_and_the_json(make_fit, capsys):
    fit = make_fit(count=2, partons=lambda x, p: 1.2 * toy_partons(x, p))
    assert main(["report", str(fit)]) == 0
    found = json.loads((fit / "report/report.json").read_text())
    poor = [each["name"] for each in found["datasets"] if each["poorly_described"]]
    # A common factor cancels in the ratio and in the asymmetry.
    assert poor == ["TOYDIS_NC_F2", "TOYDIS_CC_SIGMA", "TOYLHC_Z_Y"]
    assert "The mean describes 3 of 5 datasets poorly: TOY" in capsys.readouterr().out
    assert found["outliers"] is None
