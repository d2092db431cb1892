"""Whole fits whose replicas are given something: the axial charges, or a photon."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

import n3fit
from n3fit.constrain import Measurement, add_measurement
from n3fit.fit.next_runcard import next_runcard
from n3fit.flavours import PARTON_IDS
from n3fit.problem.replica import make_replica
from n3fit.xgrids import EXPORT_X
from tests.building.test_grids import LO, write_grid
from tests.toy import (
    THEORY_CARD,
    THEORY_ID,
    problem_of,
    toy_partons,
    write_fk_table,
    write_pdf_set,
    write_toy,
)

QUIET = {"report": False, "progress": False}
QED_KEYS = {"QED": 2, "alphaqed": 0.0077553, "MaxNfPdf": 5}


def in_lhapdf(python, folder, expression):
    """Evaluate an expression of `pdf`, which is member 1 as LHAPDF reads it."""
    code = (
        f"import lhapdf; lhapdf.setVerbosity(0); lhapdf.pathsPrepend({str(folder.parent)!r}); "
        f"pdf = lhapdf.mkPDF({folder.name!r}, 1); print({expression})"
    )
    return json.loads(subprocess.run([python, "-c", code], check=True, capture_output=True).stdout)


@pytest.fixture(scope="module")
def polarised(tmp_path_factory):
    return n3fit.run("polarised", 10, tmp_path_factory.mktemp("fits") / "spin", **QUIET)


@pytest.mark.slow
def test_the_polarised_fit_describes_its_data_within_the_bound(polarised):
    assert polarised.chi2(by="total")["chi2"].item() == pytest.approx(1, abs=0.2)
    problem = polarised.load_problem()
    given = [make_replica(problem, polarised.runcard, n).charges for n in polarised.labels]
    for flavour, charges in zip(("T3", "T8"), np.transpose(given), strict=True):
        assert polarised.moment(flavour, 1).members == pytest.approx(charges, abs=2e-4)
        # Evolution conserves them, but for what flows below the least x.
        assert polarised.moment(flavour, 1.5).members == pytest.approx(charges, abs=5e-3)
    # COMPASS (arXiv:1503.08935) finds ΔΣ between 0.26 and 0.36 at 3 GeV².
    assert polarised.moment("Sigma", 3**0.5, 1e-3).central == pytest.approx(0.31, abs=0.07)
    x, bound = np.geomspace(0.01, 0.8, 12), n3fit.open_pdf("n3fit_nlo_bound")
    assert (abs(polarised.xf("u", x, 1.5).members) < 1.1 * bound.xf("u", x, 1.5).high).all()
    assert n3fit.plot(polarised, "uplus").get_ylabel() == r"$x{\Delta}u^+$"
    ranges = yaml.safe_load(next_runcard(polarised.path))["fitting"]["basis"]
    assert max(entry["smallx"][1] for entry in ranges) <= 1


@pytest.mark.slow
def test_the_polarised_report_has_the_spin(polarised):
    folder = polarised.report().parent
    grades = {
        c["check"]: c["grade"] for c in json.loads((folder / "report.json").read_text())["checks"]
    }
    assert (grades["Sum rules"], grades["Positivity"], grades["Consistency"]) == ("pass",) * 3
    assert "ΔG" in (folder / "tables/moments.csv").read_text(encoding="utf-8")
    assert not (folder / "tables/luminosities.csv").exists()


@pytest.mark.slow
def test_lhapdf_reads_the_polarised_set(polarised, lhapdf_python):
    found = in_lhapdf(
        lhapdf_python, polarised.export(), "pdf.xfxQ(1, 0.2, 30) + pdf.xfxQ(-1, 0.2, 30)"
    )
    assert found == pytest.approx(polarised.xf("dplus", 0.2, 30).members[0], rel=1e-3)
    assert found < 0


@pytest.mark.slow
def test_a_planned_polarised_measurement_joins_the_fit(polarised, tmp_path):
    grid = write_grid(tmp_path / "RHIC.pineappl.lz4", [10.0], orders=[LO], polarized=(True, True))
    planned = Measurement(grid, precision=0.05)
    card = add_measurement("polarised", planned, tmp_path)
    # The new FK table takes the fit at Q0, and the grid takes it evolved.
    *_, new = n3fit.predict(card, polarised, member=1).datasets.values()
    assert new.prediction == pytest.approx(polarised.predict(grid).members[0], rel=3e-3)
    with pytest.raises(n3fit.InputError, match="The fit is unpolarised, and"):
        add_measurement("quickstart", planned, tmp_path / "other")
    with pytest.raises(n3fit.InputError, match="Only one of spin and n3fit_dis_t0 is polarised"):
        n3fit.plot([polarised, "n3fit_dis_t0"], "g")


def toy_photons(theory, partons, changes):
    """Stands for the LUXqed formula, which has tests of its own. It carries 2% of the momentum."""
    return 0.1 * partons[:, :, PARTON_IDS.index(2)] * (1 - EXPORT_X)


@pytest.fixture
def qed_card(toy_card, tmp_path, monkeypatch):
    """The toy world with QED, in which one dataset measures the photon too."""
    write_toy(world := tmp_path / "world")
    theory = world / f"theories/theory_{THEORY_ID}"
    (theory / "theory.yaml").write_text(yaml.safe_dump(THEORY_CARD | QED_KEYS))
    x = np.geomspace(3e-3, 0.6, 16)
    kernel = np.stack([np.diag(x), 0.5 * np.diag(x)], axis=1)
    write_fk_table(theory / "fastkernel/CC.pineappl.lz4", x, [[22], [100]], kernel)
    data = 0.1 * (1 - x) * toy_partons(x)[:, 8] + 0.5 * np.delete(toy_partons(x), 6, 1).sum(axis=1)
    (world / "commondata/TOYDIS_CC/data.yaml").write_text(json.dumps({"data_central": list(data)}))
    monkeypatch.setenv("N3FIT_PATH", str(world))
    monkeypatch.setenv("N3FIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("n3fit.photon.lux_photons", toy_photons)
    monkeypatch.chdir(tmp_path)
    return lambda **keys: toy_card(fiatlux={"luxset": "toy"}, **keys)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["look-back", "gauss-newton"])
def test_each_replica_keeps_its_photon_and_leaves_it_its_momentum(qed_card, solver):
    results = n3fit.fit_replicas(qed_card(solver=solver), [1, 2, 3], "qed", cores=1)
    fit, x = n3fit.open_fit("qed"), np.array([0.01, 0.3])
    assert fit.labels == [1, 2, 3]
    expected = [0.1 * (1 - x) * toy_partons(x, member)[:, 8] for member in (1, 2, 1)]
    assert fit.xf("photon", x, fit.q0).members == pytest.approx(np.array(expected), rel=1e-3)
    assert fit.moment("photon", fit.q0, n=2).central > 0.02
    for q, tolerance in ((fit.q0, 1e-4), (100, 1e-3)):
        assert fit.moment("Sigma + g + photon", q, n=2).members == pytest.approx(1, abs=tolerance)
    fitted = np.array([r.predictions for r in sorted(results, key=lambda r: r.member.number)])
    assert fit.compare().predictions.members == pytest.approx(fitted, rel=1e-3, abs=1e-4)
    assert fit.luminosity("gammagamma", 13_000, 100).central > 0


@pytest.mark.parametrize(
    ("name", "fault"),
    [("n3fit_polarised_t0", "`luxset` needs unpolarised"), ("n3fit_nlo_bound", "needed at 1.65")],
)
def test_check_refuses_a_luxset_that_the_fit_could_not_use(qed_card, name, fault):
    (found,) = n3fit.check(qed_card() | {"fiatlux": {"luxset": name}}).faults
    assert fault in found


@pytest.mark.slow
def test_a_qed_fit_beside_the_fit_that_it_comes_from(qed_card, toy_world, monkeypatch):
    card = qed_card(save="w.weights.h5")
    with monkeypatch.context() as patch:
        patch.setenv("N3FIT_PATH", str(toy_world[0]))
        n3fit.fit_replicas(card | {"fiatlux": None}, [1, 2], "base", cores=1)
    card |= {"fiatlux": {"luxset": "base"}}
    n3fit.fit_replicas(card | {"load_weights_from_fit": "base"}, [1, 2], "started", cores=1)
    assert (n3fit.open_fit("started").xf("photon", 0.1, 1.65).members > 0).all()
    n3fit.fit_replicas(card, [1, 2], "qed", cores=1)
    assert any("too few different photons (2)" in note for note in n3fit.check(card).notes)

    # The first fit grows, and the second goes on with the photons that it began with.
    with monkeypatch.context() as patch:
        patch.setenv("N3FIT_PATH", str(toy_world[0]))
        n3fit.fit_replicas(card | {"fiatlux": None}, [3], "base", cores=1)
    n3fit.fit_replicas(card, [3], "qed", cores=1)
    first, second, third = n3fit.open_fit("qed").xf("photon", 0.1, 1.65).members
    assert first == third != second

    for data in (card, Path(f"world/theories/theory_{THEORY_ID}/fastkernel/CC.pineappl.lz4")):
        assert any("toy has no photon" in note for note in n3fit.predict(data, "toy").notes)
        assert not any("photon" in note for note in n3fit.predict(data, "qed").notes)
    page = n3fit.open_pdf("toy").report("qed", output="both")
    assert "For the photon, the reference is qed." in page.read_text(encoding="utf-8")


def test_additional_errors_mix_seven_members_of_luxqed(qed_card, monkeypatch):
    def with_photon(x, member):
        return toy_partons(x) + np.eye(14)[13] * (1 + 0.01 * (member > 100) * (1 - x[:, None]))

    folder = Path("world/pdfs/LUXqed17_plus_PDF4LHC15_nnlo_100")
    write_pdf_set(folder, 108, with_photon, ids=[21, 22])
    write_pdf_set(Path("world/pdfs/many"), 61)
    monkeypatch.setattr("n3fit.photon.lux_photons", lambda theory, partons, changes: changes)
    card = qed_card() | {"fiatlux": {"luxset": "many", "additional_errors": True}}
    changes = (
        problem_of(card).photons[:, 100] / (1 - EXPORT_X[100]) / (1 + 0.1 * np.log(100 / 1.65))
    )
    assert changes.std() == pytest.approx(0.01 * np.sqrt(7), rel=0.25)
    assert abs(changes.mean()) < 0.01


def test_a_photon_and_a_qed_theory_go_together(qed_card, toy_world, monkeypatch):
    card = qed_card()
    (fault,) = n3fit.check(card | {"fiatlux": None}).faults
    assert "has QED: 2, and so a photon. Add `fiatlux" in fault
    monkeypatch.setenv("N3FIT_PATH", str(toy_world[0]))
    (fault,) = n3fit.check(card).faults
    assert "and so no photon. Delete `fiatlux`" in fault
    with pytest.raises(n3fit.InputError, match="toy has no photon"):
        n3fit.open_pdf("toy").luminosity("gammaq", 13_000, 100)


@pytest.mark.parametrize(
    "name",
    ["polarised/nnpdfpol20_dis_nlo", "polarised/nnpdfpol20_dis_nlo_mhou", "qed/Basic_runcard_qed"],
)
def test_nnpdfs_examples_lack_only_their_theories_and_sets(shared, name):
    found = n3fit.check(shared / f"physics/{name}.yml")
    assert not found.faults
    assert found.missing
    assert all(message.startswith(("Theory", "The PDF set")) for message in found.missing)
