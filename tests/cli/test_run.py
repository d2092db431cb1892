import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from n3fit.cli.main import main
from n3fit.files import record_text
from n3fit.fit.t0 import stored_t0
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.problem import load_problem
from n3fit.runcard import load_runcard
from tests.toy import problem_of

LENIENT = ["--integrability-threshold", "1e3"]


def replicas():
    return {
        path.parent.name: path.stat().st_mtime_ns for path in Path().glob("toy/nnfit/*/toy.json")
    }


def test_one_command_goes_from_a_card_without_t0_to_a_set_and_its_report(
    write_card, toy_card, capsys
):
    with_t0 = problem_of(load_runcard(write_card("known")))
    card = write_card(parameters={"epochs": 1500}, datacuts={})
    assert main(["check", card]) == 0
    assert main([card, "2"]) == 0
    begun = replicas()
    assert main(["run", card, "-n", "5", *LENIENT]) == 0
    assert capsys.readouterr().out.count("t0 round 1:") == 1
    assert begun.items() < replicas().items()
    assert len(list(Path("toy/postfit/toy").glob("toy_*.dat"))) == 6
    assert "cannot be compared" not in Path("toy/report/index.html").read_text()

    # The iterated t0 predicts the data about as the PDF that made them does.
    card = load_runcard(card)
    found = load_problem(resolve_inputs(card, stored_t0(card, Path("toy"))))
    ours, truth = with_t0.predict(np.array([found.t0_pdf, with_t0.t0_pdf]))
    assert with_t0.covariance.chi2(ours - truth) / 102 < 0.5

    done = replicas()
    assert main(["run", "toy.yml", "-n", "5", *LENIENT]) == 0
    assert replicas() == done


def test_an_earlier_fit_serves_as_t0_and_stays_put(write_card):
    assert main([write_card(), "1", "-r", "2"]) == 0
    card = write_card("later", {"epochs": 100}, datacuts={"t0pdfset": "./toy"})
    for path in Path("toy").glob("nnfit/*/toy.json"):
        path.write_text(record_text(json.loads(path.read_text()) | {"integrability": [0] * 5}))
    assert main([card, "1"]) == 0
    grids = [yaml_grid(f"toy/nnfit/replica_{n}/toy.exportgrid") for n in (1, 2)]
    kept = stored_t0(load_runcard(card), Path("later"))
    assert kept.partons == pytest.approx(np.mean(grids, axis=0))

    Path("toy").rename("moved")
    assert main([card, "2"]) == 0


def yaml_grid(path):
    return yaml.safe_load(Path(path).read_text())["pdfgrid"]


@pytest.mark.slow
def test_a_hopeless_fit_is_given_up_with_a_diagnosis(write_card, capsys):
    card = write_card(parameters={"epochs": 100, "threshold_chi2": 1e-3})
    assert main(["run", card, "-n", "10"]) == 1
    error = capsys.readouterr().err
    assert "0 of 11 replicas pass" in error
    assert "11 never reached `threshold_chi2`" in error
    assert not Path("toy/postfit").exists()


@pytest.mark.slow
def test_networks_that_learn_nothing_do_not_make_a_t0(write_card, capsys, monkeypatch):
    monkeypatch.setattr("n3fit.fit.t0.ROUNDS", 2)
    idle = {"epochs": 10, "threshold_chi2": 3.5, "optimizer": {"learning_rate": 1e-9}}
    assert main([write_card(parameters=idle, datacuts={}), "1"]) == 1
    assert "did not settle" in capsys.readouterr().err
    assert not Path("toy/t0.json").exists()
