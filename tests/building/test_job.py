"""The command: what it builds, what it refuses, and how it goes on after a kill."""

import hashlib
import json
import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from n3fit import resources
from n3fit.analysis.predict import predict
from n3fit.building import grids
from n3fit.building.card import read_theory
from n3fit.building.grids import write_grid
from n3fit.building.job import build_theory
from n3fit.building.plan import plan_tables
from n3fit.building.tables import INPUTS_KEY
from n3fit.cli.main import main
from n3fit.errors import InputError
from n3fit.evolution import evolver, interpolation
from n3fit.flavours import PARTON_IDS
from n3fit.pdf.member import find_member
from n3fit.runcard import load_runcard
from n3fit.theory import read_card, read_grid, read_table, with_parent_folders
from n3fit.xgrids import EXPORT_X
from tests.building import test_grids
from tests.toy import Q0, toy_partons, write_dataset, write_pdf_set

CHARGES = {2: 4 / 9, 1: 1 / 9, 3: 1 / 9, 4: 4 / 9}
X = np.array([1e-3, 0.05, 0.3, 0.6])


def write_own(tmp_path, stems=("MINE",), q2=(20.0, 20.0, 20.0, 20.0), **keys):
    errors = {"stat": ("ADD", "UNCORR", 0.01 + 0 * X)}
    kinematics, spec = {"x": X, "Q2": q2}, {"FK_tables": [list(stems)]}
    write_dataset(tmp_path / "commondata", "MY_F2", "DIS_NC", kinematics, spec, 0.3 + X, errors)
    write_pdf_set(tmp_path / "pdfs" / "toy")
    card = {"dataset_inputs": [{"dataset": "MY_F2"}], "theory": {"theoryid": 7654321}}
    Path("fit.yml").write_text(yaml.safe_dump(card | {"datacuts": {"q2min": 0, "w2min": 0}} | keys))


def build(card, *options):
    return main(["theory", "build", str(card), "--cores", "1", *options])


@pytest.mark.slow
def test_a_users_dataset_at_leading_order_is_the_parton_model(write_theory, tmp_path):
    pytest.importorskip("yadism")
    write_own(tmp_path, ["LOW", "HIGH"], [Q0**2] * 4)
    photon = {"observable": "F2_total", "current": "EM"}
    tables = {"LOW": photon | {"bins": 3}, "HIGH": photon}
    assert build(write_theory(PTO=0, FNS="ZM-VFNS", TMC=0, tables=tables), "--for", "fit.yml") == 0
    pdf = find_member("toy")
    expected = [
        sum(e2 * (pdf.xfxQ(q, x, Q0) + pdf.xfxQ(-q, x, Q0)) for q, e2 in CHARGES.items()) for x in X
    ]
    (dataset,) = predict(load_runcard("fit.yml"), pdf).datasets.values()
    assert dataset.prediction == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_variations_of_a_built_theory(write_theory, tmp_path):
    """At leading order, F2 is that of the PDFs at μF, evolved with the theory's α_s."""
    pytest.importorskip("yadism")
    write_own(tmp_path, q2=[3.5, 3.5, 16, 16])
    tables = {"MINE": {"observable": "F2_total", "current": "EM"}}
    assert build(write_theory(PTO=0, FNS="ZM-VFNS", TMC=0, tables=tables), "--for", "fit.yml") == 0
    options = "--for", "fit.yml", "--alphas", "0.11", "--scale-variations", "3", "--expanded"
    assert build("7654321", *options) == 0

    def f2(number):
        (found,) = predict(load_runcard("fit.yml", [f"theoryid={number}"]), "toy").datasets.values()
        return found.prediction

    def expected(alphas, q):
        solver = evolver(replace(read_card(7654321), alphas=alphas), EXPORT_X)
        xf = interpolation(EXPORT_X, X) @ solver.at(toy_partons(EXPORT_X)[None], q)[0]
        return xf @ [CHARGES.get(abs(pid), 0) for pid in PARTON_IDS]

    assert f2(76543211100)[2:] == pytest.approx(expected(0.11, 4)[2:], rel=1e-3)
    assert f2(76543211)[:2] == pytest.approx(expected(0.118, 2 * 3.5**0.5)[:2], rel=1e-3)
    halved = f2(76543212)
    assert halved[2:] == pytest.approx(expected(0.118, 2)[2:], rel=1e-3)
    assert halved[0] < f2(7654321)[0]  # This μF is below Q0, and yet the point is there.


def test_a_point_that_was_not_computed_cannot_be_fitted(write_theory, tmp_path, capsys):
    write_own(tmp_path, q2=[1.0, 20.0, 20.0, 20.0])
    assert build(write_theory(tables={"MINE": {"parton": "g"}}), "--for", "fit.yml") == 0
    assert main(["predict", "fit.yml", "--pdf", "toy"]) == 1
    assert "(from point 0) pass the cuts but were not computed" in capsys.readouterr().err


def test_tables_are_added_but_never_replaced(write_theory, tmp_path, capsys):
    write_own(tmp_path)
    options = "--for", "fit.yml", "--into", str(tmp_path)
    assert build(write_theory(tables={"MINE": {"parton": "g"}}), *options) == 0
    table = tmp_path / "theories/theory_7654321/fastkernel/MINE.pineappl.lz4"
    before = table.stat().st_mtime_ns

    assert build(write_theory(tables={"MINE": {"parton": "u"}}), *options) == 1
    assert "MINE.pineappl.lz4 was made from other inputs" in capsys.readouterr().err
    assert build(write_theory(tables={"MINE": {"parton": "g"}}, alphas=0.117), *options) == 1
    assert "holds a theory with another card" in capsys.readouterr().err

    more = {"integdatasets": [{"dataset": "NNPDF_INTEG_3GEV_XT8", "maxlambda": 1.0}]}
    Path("fit.yml").write_text(Path("fit.yml").read_text() + f"integrability: {more}")
    assert build(write_theory(tables={"MINE": {"parton": "g"}}, Comments="new"), *options) == 0
    assert "new" not in (table.parents[1] / "theory.yaml").read_text()
    assert table.with_name("INTEGXT8.pineappl.lz4").exists()
    assert table.stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "nothing to make the tables of MY_F2 (MINE) from"),
        ({"ID": 40_000_000}, "one of NNPDF's theories"),
        ({"ID": 90_000_001}, "is already in"),
        ({"FNS": "FONLL-A"}, "FNS must be ZM-VFNS or FONLL-C"),
        ({"DAMP": 1}, "DAMP"),
        ({"xif": 2}, "write XIF for xif"),
        ({"XIF": 2, "ModSV": "exponentiated"}, "ModSV must be expanded or unvaried"),
        ({"MW": None}, "MW: Field required"),
        ({"HQ": "MSBAR"}, "HQ: MSBAR"),
        ({"tables": {"MINE": {"observable": "F4"}}}, "tables.MINE: `observable` must be one of"),
        ({"tables": {"MINE": {"observable": "XSHERACC"}}}, "needs `current: CC`"),
        ({"tables": {"MINE": {"observable": "F2", "target": "tin"}}}, "tables.MINE.target: give"),
        ({"tables": {"MINE": {"observable": "XSHERANC"}}}, "bins: y: point 0 needs"),
        ({"tables": {"MINE": {"parton": "g", "bins": 9}}}, "has only 4 points"),
    ],
)
def test_refusals(write_theory, tmp_path, capsys, keys, message):
    write_own(tmp_path)
    card = write_theory(**({"tables": {"MINE": {"parton": "g"}}} if keys else {}) | keys)
    assert build(card, "--for", "fit.yml") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "home").exists()


def test_a_few_tables_cannot_hide_an_installed_theory(write_theory, tmp_path):
    write_own(tmp_path)
    card = write_theory(ID=90_000_001, tables={"MINE": {"parton": "g"}})
    for into in (None, resources.user_folder(), ".", "not_yet_searched"):
        with pytest.raises(InputError, match="would hide it"):
            build_theory(card, "fit.yml", into=into)
    assert resources.find_theory(90_000_001).is_relative_to(resources.embedded_folder())
    # Nor may another card take the ID of a theory of one's own.
    build_theory(write_theory(tables={"MINE": {"parton": "g"}}), "fit.yml")
    with pytest.raises(InputError, match="would hide it"):
        build_theory(write_theory(tables={"MINE": {"parton": "g"}}, TMC=0), "fit.yml", into=".")


def test_a_users_grid_is_not_replaced(write_theory, tmp_path):
    write_own(tmp_path)
    (folder,) = build_theory(write_theory(tables={"MINE": {"parton": "g"}}), "fit.yml")
    (folder / "grids").mkdir()
    (folder / "grids/Z.pineappl.lz4").write_text("mine")
    table = {"process": "Z", "sqrts": 7000, "binning": {"mass": [60, 120]}}
    with pytest.raises(InputError, match=r"grids/Z\.pineappl\.lz4 was made from other inputs"):
        build_theory(write_theory(tables={"Z": table}))


def test_a_fit_notices_what_was_edited_after_the_build(write_theory, tmp_path):
    write_own(tmp_path)
    (folder,) = build_theory(write_theory(tables={"MINE": {"parton": "g"}}), "fit.yml")
    card, kinematics = folder / "theory.yaml", tmp_path / "commondata/MY/kinematics.yaml"
    for path, old, new, message in (
        (card, "alphas: 0.118", "alphas: 0.122", "another alphas than MINE"),
        (card, "TMC: .", "TMC: 0", "another TMC"),
        (kinematics, "0.05", "0.06", "other values of x"),
    ):
        text = path.read_text()
        path.write_text(re.sub(old, new, text))
        with pytest.raises(InputError, match=message):
            predict("fit.yml", "toy")
        path.write_text(f"# A remark\n{text}")
    assert predict("fit.yml", "toy").total.points == 4


@pytest.mark.slow
def test_integrability_follows_q0(write_theory, tmp_path):
    write_own(tmp_path, integrability={"integdatasets": [{"dataset": "INTEGXT3", "maxlambda": 1}]})
    card = write_theory(tables={"MINE": {"parton": "g"}}, Q0=1.0, IC=0)
    assert build(card, "--for", "fit.yml", "--into", ".") == 0
    table = read_table(tmp_path / "theories/theory_7654321/fastkernel/INTEGXT3.pineappl.lz4", 1.0)
    assert table.x.tolist() == [1e-9]
    assert table.values.ravel() == pytest.approx([1])


def test_a_card_saved_on_windows(write_theory, tmp_path):
    write_own(tmp_path)
    card = write_theory(tables={"MINE": {"parton": "g"}})
    card.write_bytes(b"\xef\xbb\xbf" + card.read_bytes().replace(b"\n", b"\r\n"))
    assert build(card, "--for", "fit.yml") == 0
    assert main(["predict", "fit.yml", "--pdf", "toy"]) == 0


@pytest.mark.usefixtures("kernel")
def test_a_killed_build_installs_nothing_and_goes_on(shared, write_theory, tmp_path, capsys):
    names = "ATLAS_WM_7TEV", "ATLAS_WP_7TEV", "LHCB_DY_8TEV", "NNPDF_POS_DYU_40"
    paths = [str(shared / "grids" / f"{name}.pineappl.lz4") for name in names]
    words = ["theory", "build", str(write_theory()), "--into", ".", "--grids", *paths]
    command = [sys.executable, "-m", "n3fit", *words, "--cores", "2"]
    partial = tmp_path / "theories" / ".theory_7654321.partial"
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while not list(partial.glob("fastkernel/[A-Z]*.lz4")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
        # The pipe closes only when the workers have ended too.
        process.communicate(timeout=30)
    assert [path.name for path in partial.parent.iterdir()] == [partial.name]

    done = len(list(partial.glob("fastkernel/[A-Z]*.lz4")))
    assert main([*words, "--cores", "1"]) == 0
    assert f"{4 - done} of 4 tables to make" in capsys.readouterr().out
    assert [path.name for path in partial.parent.iterdir()] == ["theory_7654321"]
    assert len(list((tmp_path / "theories/theory_7654321/fastkernel").iterdir())) == 4


def test_runcards_may_be_paths_or_objects(write_theory, tmp_path):
    write_own(tmp_path)
    card = write_theory(tables={"MINE": {"parton": "g"}})
    for n, runcards in enumerate(["fit.yml", [Path("fit.yml")], [load_runcard("fit.yml")]]):
        (folder,) = build_theory(card, runcards, into=f"built_{n}")
        assert (folder / "fastkernel/MINE.pineappl.lz4").is_file()


def test_messages_name_the_options_of_the_command(write_theory, capsys):
    assert build(write_theory(tables={"MINE": {"parton": "g"}})) == 1
    assert "`tables` needs --for," in capsys.readouterr().err


def test_a_table_records_the_content_of_its_operator(write_theory, tmp_path):
    write_own(tmp_path)
    card = write_theory(tables={"MINE": {"parton": "g"}})
    (folder,) = build_theory(card, "fit.yml", into=".")
    theory = read_theory(card)
    (table,) = plan_tables(theory, [load_runcard("fit.yml")], [])
    path = folder / table.files[0]

    def record(input_hash):
        write_grid(path, read_grid(path), {INPUTS_KEY: input_hash})

    (tmp_path / "ekos").mkdir()
    (tmp_path / "ekos/eko_7654321.tar").write_text("one")
    record(table.input_hash(theory))
    assert build_theory(card, "fit.yml", into=".") == [folder]
    (tmp_path / "ekos/eko_7654321.tar").write_text("two")
    with pytest.raises(InputError, match="made from other inputs"):
        build_theory(card, "fit.yml", into=".")

    # What version 0.4.0 recorded.
    inputs = [1, theory.physics, table.source.model_dump(), table.points.tolist()]
    text = json.dumps([*inputs, ["eko_7654321.tar", 3]], sort_keys=True)
    record(hashlib.sha256(text.encode()).hexdigest())
    assert build_theory(card, "fit.yml", into=".") == [folder]


def test_a_grid_is_checked_once_for_all_variations(write_theory, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(grids, "read_grid", lambda path: opened.append(path) or read_grid(path))
    path = test_grids.write_grid(tmp_path / "W.pineappl.lz4", [80.0])
    for _ in range(2):
        build_theory(write_theory(), grids=[path], into=".", scale_variations=3)
        assert len(opened) == 1 + 3

    test_grids.write_grid(path, [80.0], orders=(test_grids.LO, test_grids.NLO))
    with pytest.raises(InputError, match="no logarithms"):
        build_theory(write_theory(), grids=[path], into="other", scale_variations=3)
    assert not Path("other").exists()


def test_an_extension_builds_only_what_its_parent_lacks(write_theory, tmp_path, capsys):
    write_own(tmp_path, integrability={"integdatasets": [{"dataset": "INTEGXT3", "maxlambda": 1}]})
    tables = {"MINE": {"parton": "g"}}
    (whole,) = build_theory(write_theory(tables=tables), "fit.yml", cores=1)
    (own,) = build_theory({"ID": 77777, "extends": 90_000_001, "tables": tables}, "fit.yml")
    assert (len(list(whole.glob("*/*"))), len(list(own.glob("*/*")))) == (2, 1)
    assert predict(load_runcard("fit.yml", ["theoryid=77777"]), "toy").total == (
        predict("fit.yml", "toy").total
    )

    assert build("88_888", "--extends", "77777", "--for", "fit.yml") == 0
    assert "0 of 0 tables to make" in capsys.readouterr().out
    for number, parent, message in (
        ("88888", "7654321", "holds a theory with another card"),
        ("77777", "88888", "cycle of theories: 77777 extends 88888 extends 77777"),
        ("99999", "40000000", "n3fit fetch --theory 40000000"),
        ("mine.yaml", "77777", "give the new theory's ID"),
    ):
        assert build(number, "--extends", parent) == 1
        assert message in capsys.readouterr().err


def test_an_extensions_variations_extend_those_of_its_parent(write_theory, tmp_path):
    first, second = (test_grids.write_grid(tmp_path / f"{n}.pineappl.lz4", [80.0]) for n in "AB")
    keys = {"ID": 77777, "extends": 7654321}
    build_theory(write_theory(), grids=[first], cores=1)
    with pytest.raises(InputError, match="no theory is 7654321 with XIF = 2"):
        build_theory(keys, grids=[second], scale_variations=3)
    parents = build_theory(write_theory(), grids=[first], scale_variations=3, cores=1)
    folders = build_theory(keys, grids=[second], scale_variations=3, cores=1)
    for parent, own in zip(parents, folders, strict=True):
        assert with_parent_folders(own) == [own, parent]
        expected, table = (read_table(next(f.glob("*/*.lz4")), Q0) for f in (parent, own))
        assert np.array_equal(table.values, expected.values)
