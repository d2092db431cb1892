import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from n3fit.cli.main import main
from n3fit.flavours import EVOLUTION_FROM_PARTONS
from n3fit.runcard import load_runcard
from n3fit.xgrids import spline_in_log_x
from tests.toy import problem_of
from tests.toy_fit import write_fit


def read(fit, replica, suffix):
    return yaml.safe_load(Path(f"{fit}/nnfit/replica_{replica}/{fit}.{suffix}").read_text())


def snapshot(folder):
    return {
        path: path.stat().st_mtime_ns for path in Path(folder).rglob("*.*") if path.name != ".lock"
    }


@pytest.mark.parametrize(("validation", "sizes"), [("split", (76, 26)), ("mirrored", (102, 102))])
def test_a_fit_leaves_the_folder_that_nnpdf_would(validation, sizes, write_card, capsys):
    card = write_card(validation=validation)
    assert main([card, "2", "-r", "3"]) == 0
    assert "2 of 2 replicas passed" in capsys.readouterr().out
    assert Path("toy/filter.yml").read_bytes() == Path(card).read_bytes()
    assert sorted(path.name for path in Path("toy/nnfit").iterdir()) == ["replica_2", "replica_3"]

    summary, grid = (
        json.loads(Path("toy/nnfit/replica_2/toy.json").read_text()),
        read("toy", 2, "exportgrid"),
    )
    assert (summary["pos_state"], summary["stop_epoch"]) == ("POS_PASS", 500)
    # The second draw from trvlseed 1, as NNPDF makes it.
    assert summary["provenance"]["seeds"]["trvlseed"] == 2135392491
    assert sorted(grid) == ["labels", "pdfgrid", "q20", "replica", "xgrid"]
    assert (grid["replica"], grid["q20"]) == (2, 2.7224999999999997)
    partons = np.array(grid["pdfgrid"])
    assert not partons[:, [0, 1, 11, 12, 13]].any()

    # The files alone give the χ² values again.
    problem = problem_of(load_runcard(card))
    xf = spline_in_log_x(np.array(grid["xgrid"]), partons @ EVOLUTION_FROM_PARTONS.T)(problem.x)
    predictions = problem.predict(xf[None])[0]
    assert problem.chi2(predictions) / 102 == pytest.approx(summary["chi2"], rel=1e-3)
    for name, key, size in zip(
        ("training", "validation"), ("erf_tr", "erf_vl"), sizes, strict=True
    ):
        text = Path(
            f"toy/nnfit/replica_2/datacuts_theory_fitting_{name}_pseudodata.csv"
        ).read_text()
        header, *rows = csv.reader(text.splitlines(), delimiter="\t")
        assert (header, len(rows)) == (["", "replica 2"], size)
        modes = [int(label.removeprefix("eigenmode ")) for label, _ in rows]
        residuals = [float(value) for _, value in rows] - problem.modes.rotate(predictions)[modes]
        assert np.mean(residuals**2 / problem.modes.values[modes]) == pytest.approx(
            summary[key], rel=1e-3
        )

    curve = json.loads(Path("toy/nnfit/replica_2/chi2exps.log").read_text())
    assert list(curve) == ["100", "200", "300", "400", "500"]
    assert list(curve["100"]["validation_chi2s"]) == ["ALL", "total"]


def test_the_data_basis_reports_each_experiment(write_card, toy_card):
    datasets = [each | {"frac": 0.5} for each in toy_card()["dataset_inputs"]]
    assert main([write_card(diagonal_basis=False, dataset_inputs=datasets), "1"]) == 0
    folder = Path("toy/nnfit/replica_1")
    text = (folder / "datacuts_theory_fitting_validation_pseudodata.csv").read_text()
    groups = [row["group"] for row in csv.DictReader(text.splitlines(), delimiter="\t")]
    chi2s = json.loads((folder / "chi2exps.log").read_text())["500"]["validation_chi2s"]
    assert len(set(groups)) == 2
    assert np.mean([chi2s[group] for group in groups]) == pytest.approx(chi2s["total"], rel=1e-3)


def test_finished_work_is_never_lost_unasked(write_card, toy_world, tmp_path, monkeypatch, capsys):
    world = shutil.copytree(toy_world[0], tmp_path / "world")
    monkeypatch.setenv("N3FIT_PATH", str(world))
    card = write_card()
    assert main([card, "1"]) == 0
    before, grid = snapshot("toy"), read("toy", 1, "exportgrid")

    assert main([card, "1"]) == 0
    assert "--refit" in capsys.readouterr().out
    assert main([write_card("other", nnseed=5), "2", "-o", "toy"]) == 1
    assert "different runcard" in capsys.readouterr().err
    assert snapshot("toy") == before

    assert main([card, "1", "--refit"]) == 0
    assert snapshot("toy") != before
    assert read("toy", 1, "exportgrid") == grid

    (cfactor,) = world.rglob("CF_QCD_Z.dat")
    cfactor.write_text(cfactor.read_text().replace("1.1 ", "1.2 "))
    assert main([card, "2"]) == 1
    assert "CF_QCD_Z.dat" in capsys.readouterr().err


def test_weights_are_saved_and_loaded(write_card, capsys):
    assert main([write_card(save="w.h5"), "1", "-r", "2"]) == 0
    still = {"epochs": 1, "optimizer": {"optimizer_name": "SGD", "learning_rate": 1e-20}}
    assert (
        main([write_card("each", still, load_weights_from_fit="toy", nnseed=7), "1", "-r", "2"])
        == 0
    )
    assert main([write_card("one", still, load="toy/nnfit/replica_2/w.weights.h5"), "1"]) == 0
    for fit, replica, source in (("each", 1, 1), ("each", 2, 2), ("one", 1, 2)):
        assert (
            read(fit, replica, "exportgrid")["pdfgrid"]
            == read("toy", source, "exportgrid")["pdfgrid"]
        )

    capsys.readouterr()
    assert main(["each.yml", "3"]) == 1
    assert "Replica k starts from that fit's replica k" in capsys.readouterr().err
    narrow = write_card("narrow", {"nodes_per_layer": [5, 20, 8]}, load_weights_from_fit="toy")
    assert main([narrow, "1"]) == 1
    assert "another network" in capsys.readouterr().err
    assert main([write_card("wrong", load="toy.yml"), "1"]) == 1
    assert "toy.yml is damaged" in capsys.readouterr().err
    assert not Path("narrow").exists()


def test_a_replica_that_diverges_is_written_as_valid_json(write_card, capsys):
    wild = {"optimizer": {"optimizer_name": "SGD", "learning_rate": 1e30, "clipnorm": 1e30}}
    assert main([write_card(parameters=wild), "1"]) == 0
    assert "vetoed: the loss became NaN" in capsys.readouterr().out
    for name in ("toy.json", "chi2exps.log"):
        json.loads(Path("toy/nnfit/replica_1", name).read_text(), parse_constant=pytest.fail)
    assert read("toy", 1, "json")["status"] == "not finite"


@pytest.mark.slow
@pytest.mark.one_backend
def test_array_jobs_can_start_together_on_a_cold_cache(write_card, tmp_path, monkeypatch):
    monkeypatch.setenv("N3FIT_CACHE", str(tmp_path / "cold"))
    command = [sys.executable, "-m", "n3fit", write_card(parameters={"epochs": 100})]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    jobs = [subprocess.Popen([*command, replica], **pipes) for replica in "122"]
    outputs, errors = zip(*(job.communicate() for job in jobs), strict=True)
    assert ([job.returncode for job in jobs], "".join(errors)) == ([0, 0, 0], "")
    assert "".join(outputs).count("Preparing the data") == 1
    assert sorted(path.name for path in Path("toy/nnfit").iterdir()) == ["replica_1", "replica_2"]


@pytest.mark.parametrize(
    ("keys", "arguments", "message"),
    [
        ({}, ["0"], "numbered from 1"),
        ({}, ["5", "-r", "2"], "2 is below 5"),
        ({}, ["1", "-o", "a b"], "cannot name a fit"),
        ({}, ["1", "--hyperopt", "3"], "nothing to scan"),
        ({"datacuts": {"t0pdfset": "nowhere"}}, ["1"], "nowhere was not found"),
        ({"datacuts": {"t0pdfset": "toy", "q2min": 1e6}}, ["1"], "cuts leave none"),
        ({"dataset_inputs": [{"dataset": "TOYDIS_NC_F3"}]}, ["1"], "TOYDIS_NC_F2"),
        ({"threshold": 1e3}, ["1"], "nothing to train on"),
    ],
)
def test_a_fit_that_cannot_start_says_why_and_leaves_nothing(
    write_card, capsys, keys, arguments, message
):
    assert main([write_card(**keys), *arguments]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["toy.yml"]


def test_a_renamed_fit_is_refused_not_overwritten(write_card, capsys):
    write_fit(Path("toy"))
    Path("toy").rename("moved")
    before = snapshot("moved")
    for words in (
        [write_card(), "1", "-o", "moved", "--skip-md5-check"],
        ["export", "moved", "-n", "1"],
    ):
        assert main(words) == 1
        assert "holds a fit named toy" in capsys.readouterr().err
    assert snapshot("moved") == before


def test_check_sees_that_nothing_is_left_to_train_on(write_card, capsys):
    assert main(["check", write_card(threshold=1e3)]) == 1
    assert "nothing to train on" in capsys.readouterr().out
