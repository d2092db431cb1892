import errno
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import simpson

from n3fit.analysis.fit import open_fit, open_whole_set
from n3fit.cluster import forking
from n3fit.errors import InputError
from n3fit.fit.evolve import FitEvolution
from n3fit.fit.export import TooFewReplicas, export
from n3fit.fit.set_folder import exported_set
from n3fit.flavours import PARTON_IDS
from n3fit.pdf.lhagrid import read_info
from n3fit.pdf.member import find_member
from n3fit.xgrids import EXPORT_X
from n3fit.yaml_files import read_mapping
from tests.toy import Q0, read_partons, toy_partons
from tests.toy_fit import write_fit, write_replica, write_theory

DESCRIPTION = '<script>alert("x")</script>\n=cmd(): # é'

_ASK_LHAPDF = """
import json, sys, lhapdf
lhapdf.setVerbosity(0)
ids, x, scales = json.load(sys.stdin)
members = lhapdf.mkPDFs("toy")
xf = [[[each.xfxQ(ids, node, q) for node in x] for q in scales] for each in members]
print(json.dumps([xf, members[1].alphasQ(91.2), lhapdf.getPDFSet("toy").description]))
"""


@pytest.fixture
def fit(tmp_path, monkeypatch):
    write_theory(tmp_path)
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))
    return write_fit(tmp_path / "toy", (1, 2, 10), description=DESCRIPTION)


def contents(folder):
    return {path: path.stat().st_ino for path in folder.rglob("*") if path.suffix != ".lock"}


def test_the_set_is_self_contained_with_the_mean_as_member_0(fit, tmp_path):
    assert exported_set(fit) is None
    folder = export(fit, 2)
    assert folder == exported_set(fit) == fit / "postfit/toy"
    assert (fit / "postfit/replica_2").readlink() == Path("../nnfit/replica_10")
    assert json.loads((fit / "postfit/veto_count.json").read_text())["Total"] == [True] * 3

    (tmp_path / "elsewhere").mkdir()
    moved = folder.rename(tmp_path / "elsewhere/toy")
    mean, first, second = (read_partons(moved / f"toy_000{i}.dat")[1] for i in range(3))
    np.testing.assert_allclose(mean, (first + second) / 2, rtol=2e-8, atol=1e-12)
    assert "FromMCReplica: 10\n" in (moved / "toy_0002.dat").read_text()
    gluon = toy_partons(np.array([0.02]), 10)[0, PARTON_IDS.index(21)]
    assert find_member(moved, 2).xfxQ(21, 0.02, Q0) == pytest.approx(gluon, rel=1e-4)
    info = read_mapping(moved / "toy.info")
    assert (info["NumMembers"], info["N3fitDatasets"]) == (3, ["TOYDIS_NC_F2"])
    assert info["AlphaS_Qs"].count(4.92) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="Only there do we fork.")
def test_the_set_is_the_same_on_any_number_of_cores(fit, monkeypatch):
    for number in range(3, 8):
        write_replica(fit, number, toy_partons(EXPORT_X, member=number))
    forks, fork, sets = [], os.fork, []
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    monkeypatch.setattr(forking, "can_fork", lambda: True)
    for cores in (1, 2):
        monkeypatch.setattr(forking, "available_cores", lambda _, cores=cores: cores)
        sets.append({file: file.read_bytes() for file in export(fit, 8, force=True).iterdir()})
    assert forks
    assert len(sets[0]) == 10
    assert [file.name for file in sets[0] if sets[0][file] != sets[1][file]] == []


def test_a_fit_reads_from_its_set_only_what_it_would_evolve(fit, monkeypatch):
    def evolved_replicas():
        evolved.clear()
        np.testing.assert_allclose(open_fit(fit).partons(x, 50.0), expected, rtol=1e-6)
        return evolved

    x, evolved, evolve = [1e-3, 0.3], [], FitEvolution.evolve
    expected = open_fit(fit).partons(x, 50.0)
    folder = export(fit, 3)

    def watched(self, replicas, **options):
        evolved.extend(replica.number for replica in replicas)
        return evolve(self, replicas, **options)

    monkeypatch.setattr(FitEvolution, "evolve", watched)
    assert evolved_replicas() == []
    first, second = folder / "toy_0001.dat", folder / "toy_0002.dat"
    second.write_bytes(first.read_bytes())
    assert evolved_replicas() == [10]
    first.write_bytes(first.read_bytes().replace(b"e-01", b"e-02"))
    assert evolved_replicas() == [1, 10]
    first.write_bytes(re.sub(rb"N3fitChecksum.*\n", b"", first.read_bytes()))
    assert evolved_replicas() == [1, 10]

    write_theory(fit.parent, alphas=0.12)
    assert not np.allclose(open_fit(fit).partons(x, 50.0)[2], expected[2], rtol=1e-4)


def test_points_at_many_scales_have_the_values_of_each_alone(fit):
    rng, opened = np.random.default_rng(0), open_fit(fit)
    x, q = 10 ** rng.uniform(-6, 0, 80), np.append(10 ** rng.uniform(0.3, 4, 78), [Q0, 4.92])
    alone = np.stack([opened.partons(*point) for point in zip(x, q, strict=True)], axis=1)
    np.testing.assert_allclose(opened.partons(x, q), alone, rtol=1e-6, atol=1e-7)
    with pytest.raises(InputError, match="Evolution covers Q"):
        opened.partons(x, 1e3 * q)


def test_maxcores_binds_the_export(fit, monkeypatch):
    limits = set()
    monkeypatch.setattr(forking, "available_cores", lambda most: limits.add(most) or 1)
    with (fit / "filter.yml").open("a") as card:
        card.write("maxcores: 3\n")
    open_fit(fit).export(3)
    assert limits == {3}


def test_real_lhapdf_finds_the_input_the_coupling_and_the_sum_rules(fit, lhapdf_python):
    x = np.concatenate([np.geomspace(1.001e-9, 0.1, 400), np.linspace(0.1, 1, 200)[1:]])
    folder = export(fit, 3)
    answer = subprocess.run(
        [lhapdf_python, "-c", _ASK_LHAPDF],
        input=json.dumps([PARTON_IDS, x.tolist(), [Q0, 100.0]]),
        env=os.environ | {"LHAPDF_DATA_PATH": str(folder.parent)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    xf, alphas, description = json.loads(answer.stdout.splitlines()[0])
    at_q0, at_100 = np.swapaxes(xf, 0, 1)

    data_region = (x > 1e-5) & (x < 0.7)
    for member, number in enumerate((1, 10, 2), start=1):
        expected = toy_partons(x[data_region], number)
        np.testing.assert_allclose(at_q0[member, data_region], expected, rtol=1e-4, atol=1e-7)
    assert alphas == pytest.approx(0.118, rel=1e-5)
    assert "</script> =cmd(): # é" in description
    np.testing.assert_allclose(simpson(x * at_100.sum(axis=2), x=np.log(x)), 1, atol=1e-3)
    for quark, count in {1: 1, 2: 2, 3: 0, 4: 0, 5: 0}.items():
        valence = at_100[0, :, PARTON_IDS.index(quark)] - at_100[0, :, PARTON_IDS.index(-quark)]
        assert simpson(valence, x=np.log(x)) == pytest.approx(count, abs=1e-3)


def test_only_force_replaces_a_set_but_the_same_one_may_be_asked_for_again(fit):
    export(fit, 1)
    before = contents(fit)
    export(fit, 1)
    with pytest.raises(InputError, match="force=True"):
        export(fit, 2)
    assert contents(fit) == before

    write_replica(fit, 1, toy_partons(EXPORT_X, member=5))
    with pytest.raises(InputError, match="force=True"):
        export(fit, 1)
    assert len(list(export(fit, 1, at_least=True, force=True).glob("*.dat"))) == 4


def test_a_lost_member_is_written_again_and_what_the_user_keeps_there_stays(fit):
    folder = export(fit, 2)
    kept = [fit / "postfit/note.txt", fit / "postfit/mine/mine.info", folder / "plots/gluon.txt"]
    for path in kept:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    info = folder / "toy.info"
    info.write_text(info.read_text().replace("SetIndex: 0", "SetIndex: 123"))
    member = (folder / "toy_0001.dat").read_bytes()
    (folder / "toy_0001.dat").unlink()
    assert exported_set(fit) is None
    assert export(fit, 2) == exported_set(fit)
    assert (folder / "toy_0001.dat").read_bytes() == member
    assert read_mapping(info)["SetIndex"] == 123
    (fit / "postfit/replica_best").symlink_to("../nnfit/replica_2")
    assert read_mapping(export(fit, 2, force=True) / "toy.info")["SetIndex"] == 123
    (fit / "postfit/replica_best").unlink()

    export(fit, 1, force=True)
    assert [path.read_text() for path in kept] == ["mine"] * 3
    assert [path.name for path in fit.glob("postfit/replica_*")] == ["replica_1"]
    assert len(list(folder.glob("*.dat"))) == 2


def test_credits_can_be_given_at_once_or_later(fit):
    member = export(fit, 1, authors="A. Müller,\n B: #2") / "toy_0001.dat"
    before, path = member.stat().st_ino, member.with_name("toy.info")
    path.write_text(f"# My remark\n{path.read_text()}")
    info = read_info(export(fit, 1, reference="arXiv:0912.2276") / "toy.info")
    assert (info["Authors"], info["Reference"]) == ("A. Müller, B: #2", "arXiv:0912.2276")
    assert member.stat().st_ino == before
    assert path.read_text().startswith("# My remark")


def test_the_draft_of_a_killed_export_is_cleared_even_from_another_node(fit):
    export(fit, 1)
    for name in (".n3fit-0123456789ab-1-01234567.postfit", ".0123456789ab.postfit"):
        (fit / name / "toy").mkdir(parents=True)
    export(fit, 1)
    assert not list(fit.glob(".*.postfit"))


def test_a_set_is_no_longer_the_fits_once_a_replica_is_fitted_again(fit, caplog):
    export(fit, 1)
    write_replica(fit, 1, toy_partons(EXPORT_X, member=5))
    assert len(open_fit(fit)) == 3
    assert "Replica 1 was fitted again" in caplog.text
    with pytest.raises(InputError, match="export the fit with `force"):
        open_whole_set(fit)


def test_too_few_names_the_vetoes_and_the_next_replicas(fit):
    write_replica(fit, 2, pos_state="POS_VETO")
    write_replica(fit, 3, integrability=[0, 0.6, 0, 0, 0])
    words = "2 of 4 .* 1 by convergence or positivity, 1 by integrability of T3.* 11 -r 14 "
    with pytest.raises(TooFewReplicas, match=words) as caught:
        export(fit, 4)
    assert caught.value.next_replicas == range(11, 15)
    assert not (fit / "postfit").exists()


def test_a_damaged_replica_is_named_and_left_out(fit, caplog):
    (fit / "nnfit/replica_1/toy.exportgrid").write_text("pdfgrid:\n- [0.1, ")
    assert read_mapping(export(fit, 1) / "toy.info")["N3fitReplicas"] == [10]
    for text in caplog.text, (fit / "postfit/postfit.log").read_text():
        assert "1 is left out: toy.exportgrid is damaged" in text
    assert f"n3fit {fit}/filter.yml 1 -o {fit} --refit" in caplog.text


def test_a_full_disk_leaves_the_old_set_and_nothing_else(fit):
    export(fit, 1)
    before = contents(fit)
    # A limit on the size of files makes a write fail halfway, as a full disk does.
    script = (
        "import resource, sys; from n3fit.cli.main import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)); sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "export", str(fit), "-n", "2", "--force"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    assert answer.returncode == 1
    (line,) = answer.stderr.splitlines()
    assert line.startswith(f"n3fit: Cannot write {fit}/postfit/toy: {os.strerror(errno.EFBIG)}.")
    assert contents(fit) == before


def test_even_a_fit_without_provenance_must_start_at_the_theorys_scale(fit, tmp_path):
    write_theory(tmp_path, Q0=2.0)
    with pytest.raises(InputError, match=r"at Q0 = 1\.65 GeV"):
        export(fit, 1)


@pytest.mark.parametrize("n", [0, -1, 10_000])
def test_impossible_sizes(fit, n):
    with pytest.raises(InputError, match="from 1 to 9999"):
        export(fit, n)
