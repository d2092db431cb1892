"""`n3fit export`, and the three commands that NNPDF's cluster scripts call."""

import csv
import hashlib

import numpy as np
import pytest
import yaml

from n3fit.cli.main import main, main_evolven3fit, main_postfit, main_vp_setupfit
from n3fit.fit.folder import FitFolder
from n3fit.runcard import load_runcard
from n3fit.yaml_files import read_mapping
from tests.toy import problem_of, read_partons
from tests.toy_fit import write_fit, write_replica, write_theory


@pytest.fixture
def fit(tmp_path, monkeypatch):
    write_theory(tmp_path)
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return write_fit(tmp_path / "toy")


def test_the_two_steps_give_the_set_of_export(fit, capsys):
    assert main_postfit(["2", "toy"]) == 1
    assert "Run: evolven3fit evolve" in capsys.readouterr().err
    assert main_evolven3fit(["--no-net", "evolve", "toy"]) == 0
    assert read_mapping(fit / "nnfit/toy.info")["NumMembers"] == "REPLACE_NREP"
    assert main_evolven3fit(["evolve", "toy"]) == 1
    assert main_postfit(["2", "toy"]) == main_postfit(["2", "toy"]) == 0

    files = [fit / f"postfit/toy/toy_000{member}.dat" for member in range(3)]
    assert files[2].read_bytes() == (fit / "nnfit/replica_2/toy.dat").read_bytes()
    assert read_mapping(fit / "postfit/toy/toy.info")["NumMembers"] == 3
    selected = [read_partons(file)[1] for file in files]
    assert main(["export", "toy", "-n", "2", "--force"]) == 0
    np.testing.assert_allclose([read_partons(file)[1] for file in files], selected, 2e-8, 1e-12)


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_refit_keeps_the_set_and_the_users_notes(fit, is_linked):
    assert main_evolven3fit(["evolve", "toy"]) == main_postfit(["1", "toy"]) == 0
    member, replica = fit / "postfit/toy/toy_0001.dat", fit / "nnfit/replica_1"
    before = member.read_bytes()
    if is_linked:
        member.unlink()
        member.symlink_to("../../nnfit/replica_1/toy.dat")
    (replica / "note.txt").write_text("mine")
    with FitFolder(fit).new_replica(1, replace=True) as draft:
        (draft / "toy.json").write_text("new")
    assert member.read_bytes() == before
    assert [(replica / name).read_text() for name in ("note.txt", "toy.json")] == ["mine", "new"]
    assert not (replica / "toy.dat").exists()


def test_postfit_leaves_out_what_is_not_evolved_or_is_cut_short(fit, capsys):
    write_replica(fit, 4, np.full((196, 14), np.nan), pos_state="POS_VETO")
    write_replica(fit, 5)
    assert main_evolven3fit(["evolve", "toy", "-f"]) == 0
    write_replica(fit, 6)
    for number, cut in {
        1: lambda text: text[:-500],
        2: lambda t: t.rsplit("---\n", 2)[0] + "---\n",
    }.items():
        file = fit / f"nnfit/replica_{number}/toy.dat"
        file.write_text(cut(file.read_text()))
    assert main_postfit(["1", "toy", "--at-least-nrep"]) == 0
    assert read_mapping(fit / "postfit/toy/toy.info")["N3fitReplicas"] == [3, 5]
    said = capsys.readouterr().out
    assert all(f"Replica {number} is left out" in said for number in (1, 2, 6))


def test_thresholds_reach_the_selection(fit, capsys):
    assert main(["export", "toy", "-n", "3", "--integrability-threshold", "0.025"]) == 1
    assert "2 of 3 replicas pass" in capsys.readouterr().err


@pytest.mark.parametrize("diagonal", [True, False])
def test_setupfit_writes_the_cut_data_and_their_covariance(toy_card, tmp_path, diagonal):
    card, out = tmp_path / "card.yml", tmp_path / "out"
    card.write_text(yaml.safe_dump(toy_card(diagonal_basis=diagonal)))
    for _ in range(2):
        assert main_vp_setupfit([str(card), "-o", str(out), "--no-eko-download"]) == 0
    assert (out / "md5").read_text() == hashlib.md5(card.read_bytes()).hexdigest()
    folder = out / "filter/TOYDIS_NC_F2"
    kept = np.loadtxt(folder / "FKMASK_TOYDIS_NC_F2.dat").tolist()
    assert kept == [point for point in range(36) if point % 12 != 5]
    assert len(read_mapping(folder / "filtered_data_TOYDIS_NC_F2.yaml")["data_central"]) == 33
    errors = read_mapping(folder / "filtered_uncertainties_TOYDIS_NC_F2.yaml")
    assert {"treatment": "MULT", "type": "TOYLUMI"} in errors["definitions"].values()

    text = (out / "tables/datacuts_theory_fitting_covmat_table.csv").read_text()
    rows = list(csv.reader(text.splitlines(), delimiter="\t"))
    covariance = problem_of(load_runcard(card)).covariance.dense()
    if diagonal:
        table = np.array([row[1:] for row in rows[1:]], dtype=float)
        values, rotation = table[:, 0], table[:, 1:]
        np.testing.assert_allclose(rotation @ covariance @ rotation.T, np.diag(values), atol=1e-10)
    else:
        assert rows[4][:3] == ["TOYDIS", "TOYDIS_NC_F2", "0"]
        np.testing.assert_array_equal(np.array([row[3:] for row in rows[4:]], float), covariance)
