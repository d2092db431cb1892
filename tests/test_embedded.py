"""The theory, t0 set and runcards that ship with the package."""

import json
from pathlib import Path

import numpy as np
import pytest

from n3fit.analysis.predict import predict
from n3fit.building.card import read_theory
from n3fit.building.plan import plan_tables
from n3fit.building.tables import INPUTS_KEY, make_table
from n3fit.cli.common import runcard_path
from n3fit.cli.main import main
from n3fit.pdf.member import find_member
from n3fit.problem.check import check
from n3fit.problem.named_pdfs import find_set_or_fit
from n3fit.resources import embedded_folder, runcards_folder
from n3fit.runcard import load_runcard, parse_runcard
from n3fit.theory import read_grid, read_table

TABLES = embedded_folder() / "theories" / "theory_90000001" / "fastkernel"


@pytest.mark.slow
def test_it_is_what_its_card_builds(tmp_path):
    theory = read_theory(embedded_folder() / "theory.yaml")
    tables = {table.files[0].name: table for table in plan_tables(theory, [], [])}
    hashes = {path.name: read_grid(path).metadata[INPUTS_KEY] for path in TABLES.iterdir()}
    assert hashes == {name: table.input_hash(theory) for name, table in tables.items()}
    assert sum(path.stat().st_size for path in embedded_folder().rglob("*.*")) < 20e6

    pytest.importorskip("yadism")
    for stem in ("HERA_NC_318GEV_EAVG_SIGMARED_CHARM", "NUTEV_CC_NU_FE_SIGMARED", "INTEGXT8"):
        make_table(table := tables[f"{stem}.pineappl.lz4"], [(theory, tmp_path)])
        new, old = (
            read_table(folder / table.files[0], 1.65) for folder in (tmp_path, TABLES.parent)
        )
        np.testing.assert_allclose(new.values, old.values, atol=1e-5 * np.abs(old.values).max())


@pytest.mark.slow
def test_it_agrees_with_the_reference_theory(shared, monkeypatch):
    monkeypatch.setenv("N3FIT_PATH", str(shared))
    card = load_runcard(runcards_folder() / "dis.yml").model_dump(mode="json")
    card["datacuts"]["t0pdfset"] = "NNPDF40_nnlo_as_01180"
    ours = predict(parse_runcard(card), find_member("NNPDF40_nnlo_as_01180")).datasets
    reference = json.loads((shared / "reference" / "global_predictions.json").read_bytes())
    # These two differ by the reference's own bottom thresholds: see docs/theory.md.
    wider = {"HERA_NC_318GEV_EP-SIGMARED": 0.03, "HERA_NC_318GEV_EAVG_BOTTOM-SIGMARED": 0.15}
    for name, dataset in ours.items():
        if name.startswith("CHORUS"):
            assert dataset.chi2_exp / len(dataset.data) == pytest.approx(1, abs=0.15)
        else:
            expected = reference["datasets"][name]["prediction"]
            assert dataset.prediction == pytest.approx(expected, rel=wider.get(name, 0.01)), name


def test_a_users_copy_comes_before_the_shipped_runcard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runcard_path("dis") == runcards_folder() / "dis.yml"
    (tmp_path / "dis.yml").touch()
    assert runcard_path("dis").samefile(tmp_path / "dis.yml")


def test_the_runcards_are_these():
    names = {path.stem for path in runcards_folder().iterdir()}
    assert names == {
        "quickstart",
        "dis",
        "dis_alphas",
        "polarised",
        "closure_test",
        "nnpdf40",
        "w_mass",
    }


@pytest.mark.slow
def test_the_dis_card_fits_its_data(tmp_path, monkeypatch):
    """The manual's examples fit `quickstart` and `closure_test`."""
    monkeypatch.chdir(tmp_path)
    assert main(["dis", "6"]) == 0
    summary = json.loads(Path("dis/nnfit/replica_6/dis.json").read_bytes())
    assert summary["status"] == "passed"
    assert summary["chi2"] < 1.3
    # NNPDF4.0 has 1.96. A split leaves this replica at 17, by not training on the leading mode.
    datasets = predict(runcard_path("dis"), find_set_or_fit("dis", 6, "fakepdf")).datasets
    charm = datasets["HERA_NC_318GEV_EAVG_CHARM-SIGMARED"]
    assert charm.chi2_t0 / len(charm.data) < 2.8


def test_the_global_card_lacks_only_downloads():
    verdict = check(load_runcard(runcards_folder() / "nnpdf40.yml"))
    assert not verdict.faults
    assert len(verdict.missing) == 2
    assert all("n3fit fetch" in message for message in verdict.missing)
    # NNPDF4.0 has 4,618 points (arXiv:2109.02653); a few datasets have been revised since.
    points = sum(count.points for count in verdict.counts if count.key == "dataset_inputs")
    assert points == pytest.approx(4618, abs=20)
