import subprocess
import sys

import numpy as np
import pytest
import yaml

from n3fit.cli.main import main
from tests.toy import write_dataset, write_toy
from tests.toy_fit import write_theory


@pytest.fixture
def card(tmp_path, monkeypatch):
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))
    return write_toy(tmp_path)


@pytest.fixture
def run(tmp_path, capfd):
    def output(card, status):
        (path := tmp_path / "card.yml").write_text(yaml.safe_dump(card))
        assert main(["check", str(path)]) == status
        out, err = capfd.readouterr()
        assert not err
        return " ".join(out.split())

    return output


def test_a_good_card(card, run):
    out = run(card, 0)
    assert "TOYDIS_NC_F2 33 36" in out
    assert "Total of 5 102 108" in out
    assert out.endswith("is valid, and the fit can start.")


def test_points_are_counted_without_the_tables(card, run):
    card["dataset_inputs"].append({"dataset": "[red]NO_SUCH[/red]"})
    out = run(card | {"theory": {"theoryid": 40_000_000}}, 1)
    assert "Total of 5 102 108" in out
    assert "Theory 40000000 was not found" in out
    assert "[red]NO_SUCH[/red]" in out
    assert "is valid, but" in out


def test_an_unknown_theory_leaves_the_cuts_unknown(card, run):
    out = run(card | {"theory": {"theoryid": 7}}, 1)
    assert "Total of 5 - 108" in out
    assert out.count("Theory 7 was not found") == 1


def test_damage_is_reported_beside_what_is_missing(card, run, tmp_path):
    table = next(tmp_path.rglob("POSDY.pineappl.lz4"))
    table.write_bytes(table.read_bytes()[:500])
    card["datacuts"]["t0pdfset"] = "absent"
    out = run(card, 1)
    assert "POSDY.pineappl.lz4: it is truncated" in out
    assert "PDF set absent" in out


@pytest.mark.parametrize("key", ["load", "load_weights_from_fit"])
def test_weights_to_load_must_exist(card, run, key):
    assert "absent.weights.h5" in run(card | {key: "absent.weights.h5"}, 1)


def test_a_missing_eko_is_reported_before_the_fit(card, run, tmp_path, monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "eko", None)
    monkeypatch.chdir(tmp_path)
    assert "the fit can start" in run(card, 0)
    assert "ModEv: TRN, needs eko" in run(card | {"theory": {"theoryid": 40_000_000}}, 1)
    write_theory(tmp_path, ModEv="TRN")
    assert "needs eko. Run: pip install" in run(card, 1)
    assert main(["run", "card.yml", "-n", "1"]) == 1
    assert "needs eko" in capfd.readouterr().err
    assert not (tmp_path / "card").exists()


def test_a_singular_covariance(card, run, tmp_path):
    ones = np.ones(16)
    kinematics = {"x": 0.1 * ones, "Q2": 10 * ones, "y": ones}
    errors = {"only": ("ADD", "CORR", ones)}
    root, theory = tmp_path / "commondata", {"FK_tables": [["CC"]]}
    write_dataset(root, "FLAT_CC_SIGMA", "DIS_CC", kinematics, theory, ones, errors)
    card["dataset_inputs"].append({"dataset": "FLAT_CC_SIGMA"})
    assert "singular" in run(card, 1)


def test_keras_is_not_imported():
    code = (
        "import sys, n3fit.problem.check, n3fit.analysis.predict; sys.exit('keras' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
