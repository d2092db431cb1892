"""Whole studies of the toy world. All have batches of four, so that they share one program."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import yaml

from n3fit import fit_replicas, open_fit
from n3fit.cli.main import main
from n3fit.closure import closure_study, future_test
from n3fit.closure.findings import Findings, fitted_partons
from n3fit.closure.future import FutureTestResult
from n3fit.closure.job import StudyJob, _stored_job
from n3fit.closure.study import goodness_rows
from n3fit.closure.variants import make_variants
from n3fit.closure.verdict import judge
from n3fit.cluster import ClusterConfig, JobRequest
from n3fit.errors import InputError
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.problem import load_problem
from n3fit.replicas.selection import Thresholds, select
from n3fit.runcard import CUSTOM_ACTIVATIONS, load_runcard
from n3fit.runcard.changes import changed
from tests.report.fits import write_fit

CLOSURE = {"fakedata": True, "fakepdf": "toy", "fakemember": 1, "fakenoise": True, "filterseed": 4}
TRAINING = {
    "epochs": 1500,
    "threshold_chi2": 3.5,
    "optimizer": {"learning_rate": 0.005, "clipnorm": 1e-3},
}


@pytest.fixture(autouse=True)
def _lenient(monkeypatch):
    """The toy has no data that would make its replicas integrable."""
    lenient = Thresholds(integrability=1e9)
    monkeypatch.setattr("n3fit.analysis.fit.select", lambda replicas, _: select(replicas, lenient))
    monkeypatch.setattr("n3fit.closure.job.batch_size", lambda *_: 4)


def table(path):
    return {row[0]: row[1:] for row in csv.reader(Path(path).read_text().splitlines())}


def grids(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*.exportgrid")}


def check_sums_and_coverage(findings, stored):
    biases, variances, inside = [], [], []
    x = np.array([1e-3, 0.01, 0.1, 0.2, 0.3, 0.4, 0.5])  # the toy's data span 3e-4 to 0.6
    for fit in findings.usable:
        problem, predictions = fit.compare().problem, fit.compare().predictions.members
        inverse = np.linalg.inv(problem.covariance.dense())
        error = predictions.mean(axis=0) - problem.true_predictions
        variances.append(np.trace(inverse @ np.cov(predictions.T)))
        biases.append(error @ inverse @ error - variances[-1] / len(predictions))
        xf = fitted_partons(fit, x)
        inside.append(abs(xf.mean(axis=0) - findings.truth(x)) < xf.std(axis=0, ddof=1))
    assert stored["sums"]["bias"]["value"] == pytest.approx(np.mean(biases))
    assert stored["sums"]["variance"]["value"] == pytest.approx(np.mean(variances))
    assert stored["data_region"] == pytest.approx([3e-4, 0.6])
    assert stored["data_coverage"]["value"] == pytest.approx(np.mean(inside))


@pytest.mark.slow
def test_a_study_closes_and_its_fits_are_ordinary_ones(write_card, capsys, monkeypatch):
    card = write_card(parameters=TRAINING, closuretest=CLOSURE)
    assert main(["closure", card, "--fits", "2", "-n", "4"]) == 0
    assert "not judged" in capsys.readouterr().out
    numbers = {key: row[0] for key, row in table("toy/report/tables/quality.csv").items()}
    assert float(numbers["χ²/N of the fit at level 0"]) < 0.1
    assert float(numbers["χ²/N of the truth"]) == pytest.approx(1, abs=0.3)
    assert float(numbers["Δχ²"]) == pytest.approx(-0.1, abs=0.2)
    assert float(numbers["⟨E⟩"]) == pytest.approx(1.8, abs=0.4)
    assert len(list(Path("toy/report/figures").iterdir())) == 3

    # The analysis can be repeated without a fit, and gives the same numbers.
    stored = json.loads(Path("toy/report/report.json").read_text())["variants"][0]
    with monkeypatch.context() as patch:
        patch.delattr("n3fit.closure.job._train")
        (again,) = closure_study(card, 2, 4).findings
    assert stored["sums"]["bias"] == again.sums.bias._asdict()
    check_sums_and_coverage(again, stored)
    assert repr(again) == "<Findings of the study: 2 usable fits>"
    # Only the replicas that are asked for count.
    (fewer,) = closure_study(card, 1, 3, lower_levels=False).findings
    assert [replica.number for replica in fewer.fits[0].selection.replicas] == [1, 2, 3]

    first, second = (load_runcard(f"toy/fits/fit_00{n}/filter.yml") for n in (1, 2))
    assert first.closure.filterseed == 4 != second.closure.filterseed
    assert first.mcseed == 3 != second.mcseed
    (alone,) = fit_replicas("toy/fits/fit_002/filter.yml", [3], "fit_002", batch=4)
    assert grids("fit_002").items() < grids("toy/fits/fit_002").items()
    summary = json.loads(Path("toy/fits/fit_002/nnfit/replica_3/fit_002.json").read_text())
    assert summary["chi2"] == alone.chi2

    # Only what is lacking is fitted again, on a worker too, and to the same bytes.
    pytest.importorskip("distributed")
    before = grids("toy")
    shutil.rmtree("toy/fits/fit_002/nnfit/replica_1")
    cluster = ClusterConfig("local", workers=1, request=JobRequest(cores=1))
    closure_study(card, 2, 4, cluster=cluster)
    assert grids("toy") == before
    assert main(["run", card, "-n", "2"]) == 1
    Path("toy/study.yml").unlink()
    with pytest.raises(InputError, match=r"another closuretest\.filterseed"):
        closure_study(
            write_card(parameters=TRAINING, closuretest=CLOSURE | {"filterseed": 5}), 2, 4
        )


@pytest.mark.slow
def test_variants_share_their_data(write_card):
    vary = {"uncertainty_scale": [1, 2, 1], "study": {"left_out": [[], [], ["*_Z_*"]]}}
    card = write_card(parameters=TRAINING, closuretest=CLOSURE, genrep=False, study={"vary": vary})
    plain, doubled, fewer = closure_study(card, 1, 4, lower_levels=False).findings
    truth = plain.goodness["truth"].value
    assert doubled.goodness["truth"].value == pytest.approx(truth / 4)
    assert doubled.goodness["fit"].value == pytest.approx(plain.goodness["fit"].value / 4, rel=0.1)
    assert not plain.unseen
    # The two parts' χ² add up to the whole, but for the luminosity that they share.
    parts = 84 * fewer.goodness["truth"].value + 18 * fewer.unseen[1].value
    assert parts == pytest.approx(102 * truth, abs=4)
    assert len(table("toy/report/tables/distances.csv")) == 4


@pytest.mark.slow
def test_weighted_figures_say_so(write_card, toy_card):
    entries = [entry | {"weight": 4} for entry in toy_card()["dataset_inputs"]]
    card = write_card(closuretest=CLOSURE, dataset_inputs=entries)
    truth = load_problem(resolve_inputs(load_runcard(write_card("plain", closuretest=CLOSURE))))
    fit = open_fit(write_fit(Path("fit"), yaml.safe_load(Path(card).read_text()), count=4))
    found = Findings(make_variants(load_runcard(card))[0], [fit])
    inverse = np.linalg.inv(truth.covariance.dense())
    noise = truth.data - truth.true_predictions
    rows = goodness_rows(found)
    assert rows["χ²/N of the truth (weighted)"].value == pytest.approx(
        4 * noise @ inverse @ noise / 102
    )
    assert "weighted χ²/N" in judge([found], [])[1][1].finding
    spread = np.cov(fit.compare().predictions.members.T)
    assert found.sums.variance.value == pytest.approx(np.trace(inverse @ spread))


@pytest.mark.slow
def test_a_variant_without_replicas_fails_the_verdict(write_card):
    study = {"vary": {"parameters.threshold_chi2": [3.5, 1e-3]}}
    card = write_card(parameters=TRAINING, closuretest=CLOSURE, study=study)
    assert "Variants" in closure_study(card, 1, 4, lower_levels=False).headline


@pytest.mark.slow
def test_the_pdf_covariance_explains_data_that_were_not_fitted(write_card):
    # Far more replicas than points, or their covariance would miss some directions by chance.
    outcome = future_test(write_card(parameters=TRAINING), 48, left_out=["*_Z_*"])
    found = outcome.findings[0].agreements
    new = found["TOYLHC_Z_Y"]
    assert (new.points, found["Fitted"].points) == (18, 84)
    assert new.with_pdf.value < min(new.plain.value, 2)
    assert "cover the new data" in outcome.report.read_text()
    assert repr(outcome) == f"<StudyResult: {outcome.headline}>"

    # The weight of a dataset that is left out changes neither the fit nor the judgement of it.
    forecast = outcome.findings[0]
    entries = [each.model_dump() for each in forecast.variant.card.dataset_inputs]
    entries[3]["weight"] = 83
    heavy = changed(forecast.variant.card, {"dataset_inputs": entries}, "test")
    again = FutureTestResult(replace(forecast.variant, card=heavy), forecast.fit).agreements[
        "TOYLHC_Z_Y"
    ]
    assert (*again.plain, *again.with_pdf) == pytest.approx((*new.plain, *new.with_pdf))


def test_the_self_consistent_penalty_is_refused_unless_the_folder_has_its_strength(write_card):
    parameters = {"fixed_length": True, "stopping_patience": 0.01, "regularizer": "self_consistent"}
    card = write_card(parameters=parameters)
    with pytest.raises(InputError, match="has been removed"):
        fit_replicas(card, [1])
    assert not Path("toy").exists()

    Path("toy").mkdir()
    record = {"format_version": 1, "rounds": [0.0, 40.0, 61.0, 62.0]}
    Path("toy/penalty.json").write_text(json.dumps(record))
    (stored,) = fit_replicas(card, [1])
    parameters |= {"regularizer": "l1_l2", "regularizer_args": {"l2": 62}}
    (expected,) = fit_replicas(write_card("explicit", parameters), [1])
    assert (stored.stop_epoch, stored.member.split.training.sum()) == (500, 102)
    assert stored.chi2 == expected.chi2


@pytest.mark.parametrize(
    ("command", "keys", "message"),
    [
        ("closure", {}, "needs a truth"),
        ("closure", {"closuretest": CLOSURE | {"fakenoise": False}}, "no level"),
        ("closure", {"closuretest": CLOSURE, "datacuts": {}}, "the same t0"),
        ("closure", {"closuretest": CLOSURE | {"fakemember": 7}}, "from 0 to 2"),
        ("closure", {"study": {"vary": {"parameters.epoch": [1]}}}, "Did you mean 'epochs'"),
        ("closure", {"study": {"vary": {"parameters.regularizer_args.l2": [0, 1]}}}, "same fit"),
        ("future", {}, "--leave-out"),
        ("future", {"study": {"left_out": "ATLAS*"}}, "ATLAS* matches no dataset"),
        ("future", {"study": {"left_out": "*"}}, "nothing to fit"),
    ],
)
def test_refusals_load_no_data_and_leave_nothing(
    write_card, capsys, monkeypatch, command, keys, message
):
    monkeypatch.delattr("n3fit.problem.problem.real_problem")
    fits = ["--fits", "1"] if command == "closure" else []
    assert main([command, write_card(**keys), "-n", "4", *fits]) == 1
    assert message in capsys.readouterr().err
    assert not Path("toy").exists()


@pytest.mark.slow
def test_a_study_goes_on_only_with_the_same_code_for_an_activation(write_card):
    layers = {"nodes_per_layer": [4, 8], "activation_per_layer": ["mine", "linear"], "epochs": 100}
    card = write_card(parameters=layers, closuretest=CLOSURE)
    with mock.patch.dict(CUSTOM_ACTIVATIONS, mine=lambda h: h / 2):
        for _ in range(2):
            assert len(StudyJob(card, None, False).run(1, 2, None)[0][0].stored.replicas) == 2
        CUSTOM_ACTIVATIONS["mine"] = lambda h: h / 3
        with pytest.raises(InputError, match="your code"):
            StudyJob(card, None, False).run(1, 2, None)


def test_all_fits_keep_the_t0_of_the_first_when_the_fit_behind_it_changes(write_card, monkeypatch):
    monkeypatch.setattr("n3fit.closure.job._open_fit", lambda *_: None)
    monkeypatch.setattr(
        "n3fit.closure.job._fit_missing",
        lambda executor, folders, *_, **__: [_stored_job(each).set_up() for each in folders],
    )
    write_fit(Path("earlier"), {}, count=3)
    card = write_card(closuretest=CLOSURE, datacuts={"t0pdfset": "./earlier"})
    StudyJob(card, None, False).run(1, 2, None)
    shutil.rmtree("earlier")
    StudyJob(card, None, False).run(2, 2, None)
    first, second = (path.read_bytes() for path in sorted(Path("toy").glob("fits/*/t0.json")))
    assert first == second

    fit = Path("toy/fits/fit_002")
    (fit / "nnfit/replica_1").mkdir(parents=True)
    (fit / "nnfit/replica_1/result").touch()
    (fit / "t0.json").unlink()
    with pytest.raises(InputError, match=r"fit_002/t0\.json is lost"):
        StudyJob(card, None, False).run(2, 2, None)

    (fit / "t0.json").write_bytes(second)
    (fit / "filter.yml").write_text("{")
    with pytest.raises(InputError, match=r"cp .*fit_002/backup/filter\.yml"):
        StudyJob(card, None, False).run(2, 2, None)
