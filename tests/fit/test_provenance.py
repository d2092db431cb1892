"""A fit never mixes with inputs that did not make it, and damage to its files is noticed."""

import dataclasses
import json
import logging
import random
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import n3fit
from n3fit.cli.main import main, main_evolven3fit, main_vp_setupfit
from n3fit.errors import InputError
from n3fit.files import record_text
from n3fit.fit.export import export
from n3fit.fit.job import FitJob
from n3fit.fit.set_folder import set_folder
from n3fit.fit.t0 import inputs_with_t0
from n3fit.problem.fingerprints import fingerprint, fingerprints
from n3fit.replicas.provenance import TOLERANCE, ChangedInputs
from n3fit.replicas.stored import check_replica_file
from n3fit.report.document import Grade
from n3fit.report.shown import ShownPdfs
from n3fit.report.verdict import checks
from n3fit.runcard import changed
from tests.damage import ROUNDS, damaged
from tests.toy import THEORY_ID, toy_partons, write_pdf_set, write_toy

THEORY, DATA = f"theories/theory_{THEORY_ID}", "commondata/TOYDIS_NC"
PARAMETERS = {"epochs": 300, "threshold_chi2": 1e3, "stopping_patience": 1}
LENIENT = ["-n", "2", "--integrability-threshold", "1e9"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A toy world with the exported fit `toy`, which starts from the weights of the fit `first`."""
    root = tmp_path_factory.mktemp("provenance")
    card = write_toy(root) | {"parameters": PARAMETERS, "save": "weights"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("N3FIT_PATH", str(root))
        patch.chdir(root)
        n3fit.fit_replicas(card, [1, 2], "first", batch=4, cores=1)
        shutil.copy("first/nnfit/replica_1/weights.weights.h5", "start.weights.h5")
        Path("toy.yml").write_text(yaml.safe_dump(card | {"load": "start.weights.h5"}))
        n3fit.fit_replicas("toy.yml", [1, 2], batch=4, cores=1)
        assert main(["export", "toy", *LENIENT]) == 0
    return root


@pytest.fixture(autouse=True)
def _work_in_a_copy(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "copy", symlinks=True))
    monkeypatch.setenv("N3FIT_PATH", str(Path.cwd()))
    monkeypatch.setattr("n3fit.report.page._write_page", lambda shown, _: shown.comparison)


def edit(path, change):
    content = yaml.safe_load(Path(path).read_text())
    change(content)
    Path(path).write_text(yaml.safe_dump(content, sort_keys=False))


def replace(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def scale(container, key, factor):
    container[key] *= factor


def another_t0():
    shutil.rmtree("pdfs/toy")
    write_pdf_set(Path("pdfs/toy"), partons=lambda x, member: toy_partons(x, 1))


def table(old, new):
    shutil.copy(*(f"{THEORY}/fastkernel/{name}.pineappl.lz4" for name in (new, old)))


def stored():
    files = (path for path in Path("toy").rglob("*") if path.is_file() and path.stat().st_size)
    return {path: path.read_bytes() for path in files}


FITTING = {
    "run": lambda: main(["run", "toy.yml", *LENIENT]),
    "run more": lambda: main(["run", "toy.yml", *LENIENT, "-n", "9", "--force"]),
    "add": lambda: main(["toy.yml", "3"]),
    "refit": lambda: main(["toy.yml", "1", "--refit"]),
    "jobs": lambda: main(["jobs", "toy.yml", "-n", "9", "--slurm"]),
    "setup": lambda: main_vp_setupfit(["toy.yml"]),
}
WITH_COPY = {"add with the copy": lambda: main(["toy/filter.yml", "3", "-o", "toy"])}
COMPARING = {"report": lambda: main(["report", "toy"])}
EVOLVING = {
    "export": lambda: main(["export", "toy", *LENIENT, "--force"]),
    "evolve": lambda: main_evolven3fit(["evolve", "toy"]),
}
READING = {"iterate": lambda: main(["iterate", "toy"]), "status": lambda: main(["status", "toy"])}
WITH_DATA = FITTING | WITH_COPY | COMPARING

#: Each change, the words that must name it, and the commands whose results would depend on it.
CHANGES = {
    "one datum": (
        lambda: edit(f"{DATA}/data.yaml", lambda c: scale(c["data_central"], 7, 1.0001)),
        "the data of TOYDIS_NC_F2.*data.yaml",
        WITH_DATA,
    ),
    "an error": (
        lambda: edit(f"{DATA}/uncertainties.yaml", lambda c: scale(c["bins"][3], "stat", 1.02)),
        "uncertainties of TOYDIS_NC_F2.*uncertainties.yaml",
        WITH_DATA,
    ),
    "a correlation": (
        lambda: replace(f"{DATA}/uncertainties.yaml", "TOYLUMI", "CORR"),
        "the correlations of TOYDIS_NC_F2",
        WITH_DATA,
    ),
    "a point that now is cut": (
        lambda: replace(f"{DATA}/kinematics.yaml", "mid: 100.0", "mid: 2.0"),
        "the cuts on TOYDIS_NC_F2.*kinematics.yaml",
        WITH_DATA,
    ),
    "a table": (lambda: table("F2D", "F2P"), "tables of TOYDIS_DP_RATIO.*F2D", WITH_DATA),
    "a C-factor": (
        lambda: replace(f"{THEORY}/cfactor/CF_QCD_Z.dat", "1.1 ", "1.11 "),
        "tables of TOYLHC_Z_Y.*CF_QCD_Z.dat",
        WITH_DATA,
    ),
    "positivity": (
        lambda: edit(
            "commondata/NNPDF_POS_TOYDIS/metadata.yaml",
            lambda c: c["implemented_observables"][0]["theory"].update(conversion_factor=2),
        ),
        "tables of NNPDF_POS_TOYDIS_XGL",
        WITH_DATA,
    ),
    "t0": (another_t0, "t0 uncertainties.*toy_0000.dat", WITH_DATA),
    "the coupling": (
        lambda: replace(f"{THEORY}/theory.yaml", "alphas: 0.118", "alphas: 0.122"),
        r"alphas in the theory card \(it was 0.118\)",
        WITH_DATA | EVOLVING,
    ),
    "the first weights": (
        lambda: shutil.copy("first/nnfit/replica_2/weights.weights.h5", "start.weights.h5"),
        "start.weights.h5 changed",
        FITTING | WITH_COPY,
    ),
    "the runcard": (
        lambda: replace("toy.yml", "mcseed: 3", "mcseed: 4"), "another mcseed", FITTING
    ),
    "its copy": (
        lambda: replace("toy/filter.yml", "epochs: 300", "epochs: 400"),
        "filter.yml has another parameters.epochs",
        WITH_DATA | EVOLVING | READING,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CHANGES)
def test_each_command_refuses_a_change_that_it_depends_on(name, capsys):
    change, words, commands = CHANGES[name]
    change()
    before = stored()
    for label, command in commands.items():
        assert command() == 1, label
        (line,) = capsys.readouterr().err.splitlines()
        assert re.search(words, line), label
    assert stored() == before
    if "report" in commands:
        with pytest.raises(ChangedInputs):
            n3fit.open_fit("toy").chi2()
    if "export" not in commands:
        assert main(["export", "toy", *LENIENT]) == 0
        assert stored() == before


def test_another_network_is_refused():
    with pytest.raises(ChangedInputs, match="network"):
        n3fit.fit_replicas("toy.yml", [3], network=lambda *shapes: None)


def test_what_cannot_matter_closes_no_fit(capsys):
    chi2 = n3fit.open_fit("toy").chi2(by="total")
    inputs = [*Path().glob("commondata/*/*.yaml"), f"{THEORY}/theory.yaml", "pdfs/toy/toy.info"]
    for path in map(Path, [*inputs, "toy.yml", "toy/filter.yml"]):
        path.write_text(f"# A comment\n{path.read_text()}")
    replace("toy.yml", "description: A toy fit", "description: Another\nmaxcores: 1\nq2min: 3.49")
    replace(f"{THEORY}/theory.yaml", "PTO:", "Comments: checked, PTO:")
    edit(f"{DATA}/data.yaml", lambda content: scale(content["data_central"], 5, 2))  # It is cut.
    for command in (FITTING["run"], FITTING["setup"], COMPARING["report"], EVOLVING["export"]):
        assert command() == 0, capsys.readouterr().err
    assert n3fit.open_fit("toy").chi2(by="total").equals(chi2)
    n3fit.fit_replicas("toy.yml", [3], batch=4)
    assert len(n3fit.open_fit("toy").stored.replicas) == 3


def test_force_gives_a_report_without_the_changed_data():
    CHANGES["a point that now is cut"][0]()
    shown = ShownPdfs(n3fit.open_fit("toy"))
    assert {check.name: check.grade for check in checks(shown)}["Consistency"] is Grade.UNCHECKED
    with pytest.raises(InputError, match="changed since"):
        _ = shown.kinematics


def test_a_t0_from_before_the_fit_began_is_not_kept_for_other_inputs():
    card = changed(n3fit.load_runcard("toy.yml"), {"datacuts.t0pdfset": "./first"}, "card")
    for path in Path("first").glob("nnfit/*/first.json"):
        path.write_text(record_text(json.loads(path.read_text()) | {"integrability": [0] * 5}))
    mean = inputs_with_t0(card, Path("new"), has_begun=False).t0.partons
    shutil.rmtree("first/nnfit/replica_2")
    # A second job of an array takes what the first has stored.
    assert (inputs_with_t0(card, Path("new"), has_begun=False).t0.partons == mean).all()
    CHANGES["one datum"][0]()
    assert (inputs_with_t0(card, Path("new"), has_begun=True).t0.partons == mean).all()
    assert (inputs_with_t0(card, Path("new"), has_begun=False).t0.partons != mean).any()


def test_a_replica_of_another_fit_is_left_out_unless_it_was_let_in(caplog):
    shutil.copytree("first/nnfit/replica_1", "toy/nnfit/replica_7")
    for path in Path("toy/nnfit/replica_7").glob("first.*"):
        path.rename(path.with_stem("toy"))
    replace("toy.yml", "mcseed: 3", "mcseed: 4")
    n3fit.fit_replicas("toy.yml", [3], check_folder=False, batch=4)
    fit = n3fit.open_fit("toy")
    assert [replica.number for replica in fit.stored.replicas] == [1, 2, 3]
    assert "replica_7 is left out: it is from a fit with another runcard" in caplog.text
    assert "mixes in replica 3" in caplog.text
    assert {c.name: c.grade for c in checks(ShownPdfs(fit))}["Consistency"] is Grade.WARN


@pytest.mark.parametrize("name", ["provenance.json", "filter.yml"])
@pytest.mark.parametrize("mishap", [Path.unlink, lambda path: path.write_text("{")])
def test_the_remedy_for_a_lost_or_damaged_record_works(name, mishap):
    before = stored()
    mishap(Path("toy", name))
    with pytest.raises(InputError, match=name) as caught:
        n3fit.open_fit("toy")
    command, source, target = shlex.split(str(caught.value).rpartition("with: ")[2])
    assert command == "cp"
    shutil.copy(source, target)
    assert stored() == before


def test_an_open_fit_notices_that_its_folder_has_become_another():
    fit = n3fit.open_fit("toy")
    shutil.rmtree("toy")
    replace("toy.yml", "mcseed: 3", "mcseed: 4")
    FitJob.open("toy.yml", None).set_up()
    for use in (fit.chi2, fit.export, fit.report):
        with pytest.raises(ChangedInputs, match="since it was opened"):
            use()


def test_a_file_may_be_named_by_another_path():
    Path("pdfs/toy").rename("toy_set")
    for path in Path("toy_set").iterdir():
        path.rename(path.with_name(path.name.replace("toy", "toy_set")))
    replace("toy.yml", "t0pdfset: toy", "t0pdfset: ./toy_set")
    FitJob.open("toy.yml", None).check_inputs()


def test_a_covariance_that_only_the_pseudodata_have_counts_too():
    job = FitJob.open("toy.yml", None)
    problem, sigma = job.problem, np.sqrt(job.problem.covariance.diagonal())
    independent, correlated = (
        fingerprints(
            dataclasses.replace(problem, sampling_covariance=problem.covariance.plus(matrix)),
            job.inputs,
        )
        for matrix in (np.diag(sigma**2), np.outer(sigma, sigma))
    )
    moved = {name for name in independent if independent[name] != correlated[name]}
    assert "the correlations of TOYLHC_W_ASY" in moved


@given(st.lists(st.floats(1e-2, 1e2) | st.floats(-1e2, -1e-2), min_size=1), st.randoms())
def test_a_fingerprint_tells_a_change_from_rounding(values, rng):
    values = np.array([*values, 1e3, 0.0])
    rounded = values * (1 + 1e-11 * np.cos(np.arange(len(values)))) + 1e-13
    assert abs(fingerprint(rounded) - fingerprint(values)) < TOLERANCE
    changed = values.copy()
    changed[rng.randrange(len(values) - 2)] *= 1.00001
    assert abs(fingerprint(changed) - fingerprint(values)) > TOLERANCE


def results(with_set):
    """Return all that is taken from the files of the fit."""
    fit = n3fit.open_fit("toy")
    FitJob.open("toy.yml", None).check_inputs()
    found = [fit.runcard, fit.which, fit.selection.record(), fit.compare().xf.tolist()]
    for replica in fit.stored.replicas:
        found += [replica.curve(), {key: replica.summary[key] for key in ("timing", "erf_vl")}]
        weights = replica.folder / "weights.weights.h5"
        check_replica_file(weights)
        found.append(weights.read_bytes())
    if with_set:
        export(fit.stored, 2, thresholds=fit.selection.thresholds)
        exported = n3fit.open_pdf(set_folder(fit.path))
        found += [exported.xf("g", [0.01, 0.5], 10).members.tolist(), exported.rule]
    return found


def test_damage_anywhere_gives_the_right_result_or_names_the_file(caplog):
    rng, expected = random.Random(1), {with_set: results(with_set) for with_set in (False, True)}
    paths = sorted(path for path in stored() if "replica_2" not in path.parts)
    for path in paths * ROUNDS:
        caplog.clear()
        with_set = "postfit" in path.parts
        with damaged(path, rng) as how:
            try:
                is_right = results(with_set) == expected[with_set]
            except InputError as error:
                is_right = False
                logging.getLogger("n3fit").error("%s", error)
        assert is_right or path.name in caplog.text, how
