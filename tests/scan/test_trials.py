"""Scans with real training, on the toy world."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from n3fit.cli.main import main
from n3fit.errors import InputError
from n3fit.replicas.tries import read_tries
from n3fit.scan import scan
from n3fit.scan.trials import TrialRunner
from tests.scan.stub import SETTINGS

SPACE = {
    "architecture": {"min_units": 4, "max_units": 8, "activations": ["tanh", "sigmoid"]},
    "optimizer": [{"optimizer_name": name, "learning_rate": 0.01} for name in ("Adam", "Nadam")],
}
PARAMETERS = {"nodes_per_layer": [6, 8], "activation_per_layer": ["tanh", "linear"]}


@pytest.fixture
def trained(monkeypatch):
    """The weights of all replicas that a scan trains, in turn."""
    weights, train = [], TrialRunner._train

    def spy(*arguments):
        architecture, results, pruner = train(*arguments)
        weights.extend(np.concatenate([w.ravel() for w in r.weights.trainable]) for r in results)
        return architecture, results, pruner

    monkeypatch.setattr(TrialRunner, "_train", spy)
    return weights


def test_held_out_values_change_no_weight(write_card, toy_world, trained, monkeypatch):
    # The test set shares its luminosity error with fitted data.
    card = write_card(parameters=PARAMETERS, hyperscan_config=SPACE, scan=SETTINGS)
    (first,) = scan(card, 1, "first", parallel=1).trials
    before, page = trained.copy(), Path("first/report/index.html").read_text()
    assert all(text in page for text in ("TOYDIS_CC_SIGMA", "the runcard", "overfitting.svg"))

    monkeypatch.setenv("N3FIT_PATH", str(shutil.copytree(toy_world[0], Path("other").absolute())))
    path = Path("other/commondata/TOYDIS_CC/data.yaml")
    values = yaml.safe_load(path.read_text())["data_central"]
    path.write_text(yaml.safe_dump({"data_central": [3 * each for each in values]}))
    trained.clear()
    monkeypatch.setattr("n3fit.scan.job.write_report", lambda *_: None)
    (second,) = scan(card, 1, "second", parallel=1).trials
    assert len(trained) == 10
    np.testing.assert_array_equal(trained, before)
    assert second.result["test_loss"] > 2 * first.result["test_loss"]
    with pytest.raises(InputError, match=r"data of TOYDIS_CC_SIGMA.*TOYDIS_CC/data\.yaml"):
        scan(card, 2, "first")


def test_nan_and_crashes_are_failed_trials(write_card, monkeypatch, capsys):
    space = SPACE | {"optimizer": [each | {"learning_rate": 1e30} for each in SPACE["optimizer"]]}
    card = write_card(parameters=PARAMETERS, hyperscan_config=space, scan=SETTINGS)
    assert main(["scan", card, "--trials", "1"]) == 1
    monkeypatch.setattr(TrialRunner, "_train", lambda *_: 1 / 0)
    assert main(["scan", card, "--trials", "2"]) == 1
    assert "No trial succeeded" in capsys.readouterr().err
    first, second = (each.result for each in read_tries(Path("toy")))
    assert (first["status"], second["status"]) == ("fail", "fail")
    assert "NaN" in first["reason"]
    assert "crashed with ZeroDivisionError" in second["reason"]
    assert "ZeroDivisionError" in Path("toy/report/index.html").read_text()


@pytest.mark.slow
def test_folds_and_then_an_ensemble_over_the_best_trials(write_card):
    settings = {
        "folds": 2, "penalties": ["saturation"], "smoothness_weight": 0.5, "time_weight": 2,
        "set_aside": ["TOYDIS_DP_RATIO"], "threshold": 1e4, "comparison_replicas": 10,
        "replicas": 5, "finalists": 1, "refits": 2,
    }  # fmt: skip
    rates = {"parameters": {"optimizer.learning_rate": {"min": 0.005, "max": 0.02}}}
    outcome = scan(write_card("folds", PARAMETERS, hyperscan_config=rates, scan=settings), 2)
    result = outcome.trials[0].result
    extra = 0.5 * result["arc_length"] + 2 * 500 / 1000
    assert result["loss"] == pytest.approx(np.mean(result["kfold_meta"]["hyper_losses"]) + extra)
    assert len(result["kfold_meta"]["penalties"]["saturation"]) == 2
    assert "TOYDIS_DP_RATIO,18," in Path("folds/report/tables/set_aside.csv").read_text()

    content = yaml.safe_load(outcome.best.read_text())
    specs = {"hyperscan": "folds", "number_of_trials": 2}
    content |= {"parameters": {"threshold_chi2": 1e3}, "trial_specs": specs}
    Path("mix.yml").write_text(yaml.safe_dump(content))
    assert main(["mix.yml", "1", "-r", "2"]) == 0
    best, second = sorted(outcome.trials, key=lambda each: each.loss)
    for number, trial in ((1, second), (2, best)):
        used = json.loads(Path(f"mix/nnfit/replica_{number}/mix.json").read_text())[
            "hyperparameters"
        ]
        assert used == trial.parameters | {"integrability": {"initial": 10}}
