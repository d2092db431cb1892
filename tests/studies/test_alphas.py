"""`n3fit alphas`, and fits with their own α_s, on the toy world."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import n3fit
from n3fit.arrays import Weights
from n3fit.cli.main import main
from n3fit.constrain import reweight
from n3fit.metrics import Estimate
from n3fit.model.parameters import ParameterWeights, split_weights
from n3fit.pdf.lhagrid import MemberFile, read_info
from n3fit.problem.replica import make_replica
from n3fit.resources import find_theory
from n3fit.runcard import as_runcard
from n3fit.studies.coupling.result import CORRELATED, COVARIANCE, TOGETHER
from n3fit.training.first_values import FirstValues
from n3fit.training.solver import Status
from tests.toy import THEORY_ID, alphas_factors, problem_of

CLOSURE = {"fakedata": True, "fakepdf": "toy", "fakenoise": False, "filterseed": 1}
AT_0_123 = CLOSURE | {"faketheoryid": 10 * THEORY_ID + 2}
QUIET = {"export": False, "report": False, "progress": False}


@pytest.mark.slow
def test_the_three_methods_find_the_truth(alphas_card):
    card = alphas_card(
        closuretest=AT_0_123, theory_parameters=[], resample_negative_pseudodata=False
    )
    result = n3fit.alphas(card, 16, "fit", cross_checks=True, **QUIET)
    together, covariance, correlated = (
        result.methods[n] for n in (TOGETHER, COVARIANCE, CORRELATED)
    )
    assert together.value == pytest.approx(0.123, abs=0.75 * together.error)
    # These replicas have the same pseudodata, so they differ by much less than their spread.
    assert correlated.value == pytest.approx(together.value, abs=0.3 * together.error)
    assert correlated.error == pytest.approx(together.error, rel=0.3)
    assert covariance.value == pytest.approx(0.123, abs=together.error)
    assert covariance.error == pytest.approx(together.error, rel=0.5)

    # One error from the result, the total χ² has risen by about 1.
    parabola = np.polyfit(result.profile_values, result.profiles["Total"], 2)
    assert parabola[0] * covariance.error**2 == pytest.approx(1, abs=0.4)
    stored = json.loads(Path("fit/alphas.json").read_text())
    assert np.mean(list(stored["replicas"].values())) == pytest.approx(together.value)
    # The data have no noise, and with flexible PDFs that of the replicas drops out.
    assert stored["value"] == pytest.approx(0.123, abs=0.1 * stored["error"])
    assert stored["error"] == pytest.approx(covariance.error, rel=0.3)
    assert stored["errors"]["positivity"] == abs(stored["positivity_shift"]["value"]) > 0
    assert stored["pulls"].keys() == {entry["dataset"] for entry in card["dataset_inputs"]}
    assert "MSHT20" in result.report.read_text()
    assert not stored["warning"]
    moved = result.by_flexibility | {3: Estimate(result.value + 2 * result.error, result.error)}
    assert "further than chance explains" in replace(result, by_flexibility=moved).warning


@pytest.mark.slow
def test_the_command_exports_each_replicas_own_coupling_and_refitted_sets(alphas_card, capsys):
    Path("toy.yml").write_text(yaml.safe_dump(alphas_card(closuretest=AT_0_123)))
    command = ["alphas", "toy.yml", "-n", "3", "--sets", "0.117", "0.118", "0.119", "--pdfas"]
    assert main(command) == 0
    assert "α_s(91.2 GeV) = 0.12" in capsys.readouterr().out
    fit, written = n3fit.open_fit("toy"), n3fit.open_pdf("toy/postfit/toy")
    own = fit.parameters["alphas"].members
    for pdf in (fit, written):
        at_z = [pdf.member(number).alphasQ(91.2) for number in range(4)]
        assert at_z == pytest.approx([own.mean(), *own], abs=2e-6)
    assert written.xf("g", 0.01, 100).members == pytest.approx(fit.xf("g", 0.01, 100).members, 1e-4)

    comparison = fit.compare()
    plain, kept = comparison.problem.predict(comparison.xf), comparison.problem.datasets[0].kept
    ratios = (comparison.predictions.members / plain)[:, : len(kept)]
    assert ratios == pytest.approx(np.array([alphas_factors(a, 36)[kept] for a in own]), abs=1e-7)
    predicted = n3fit.predict(fit.runcard, "toy")
    assert predicted.values.members == pytest.approx(comparison.predictions.members)

    table = find_theory(THEORY_ID) / "fastkernel/F2.pineappl.lz4"
    for refused in (
        lambda: fit.predict(table),
        lambda: written.chi2(fit.runcard),
        lambda: reweight("toy", "toy.yml", "reweighted"),
    ):
        with pytest.raises(n3fit.InputError, match="has its own α_s, and an FK table has only one"):
            refused()

    sets = Path("toy/alphas_fits")
    joined, low = sets / "toy_as_01180_pdfas", sets / "toy_as_01170/postfit/toy_as_01170"
    info = read_info(joined)
    assert (info["ErrorType"], info["NumMembers"], info["AlphaS_MZ"]) == ("replicas+as", 6, 0.118)
    fourth = MemberFile.read(joined / "toy_as_01180_pdfas_0004.dat")
    assert fourth.header["AlphaS_MZ"] == read_info(low)["AlphaS_MZ"] == 0.117
    assert np.array_equal(fourth.values, MemberFile.read(low / "toy_as_01170_0000.dat").values)
    lower, central = (n3fit.open_fit(sets / f"toy_as_0{n}") for n in (1170, 1180))
    assert lower.parameters["alphas"].members.tolist() == [0.117] * 3
    assert not np.allclose(*(f.xf("g", 0.1, 1.65).central for f in (lower, central)), rtol=1e-6)

    before = {path: path.stat().st_mtime_ns for path in Path("toy").rglob("*.exportgrid")}
    assert main(command) == 0
    assert before == {path: path.stat().st_mtime_ns for path in Path("toy").rglob("*.exportgrid")}


@pytest.mark.slow
def test_look_back_finds_the_value_that_gauss_newton_finds(alphas_card):
    closure = CLOSURE | {"true_parameters": {"alphas": 0.1135}}
    values = []
    for solver in ("look-back", "gauss-newton"):
        card = alphas_card({"epochs": 3000}, solver=solver, closuretest=closure, genrep=False)
        (result,) = n3fit.fit_replicas(card, [1], solver)
        values.append(result.parameters["alphas"])
    assert values == pytest.approx([0.1135] * 2, abs=3e-4)  # Its error is 7e-4.


def test_look_back_starts_each_replica_at_its_own_least_squares(alphas_card):
    card = as_runcard(alphas_card(solver="look-back", closuretest=AT_0_123))
    problem, starts = problem_of(card), []
    first_values, response = FirstValues(problem, card.fitting), problem.response
    for replica in (make_replica(problem, card, number) for number in range(1, 101)):
        weights = ParameterWeights.first(response, replica).after(Weights([], []))
        starts.append(split_weights(first_values(replica, weights), response)[1].values(response))
    at_fixed_pdfs = response.information[0, 0] ** -0.5
    assert np.mean(starts) == pytest.approx(0.123, abs=0.4 * at_fixed_pdfs)
    assert 0.9 < np.std(starts) / at_fixed_pdfs < 1.5


def test_a_fit_keeps_its_theories_when_more_are_installed(alphas_card, alphas_world, monkeypatch):
    wide = [f"theory_{10 * THEORY_ID + n}" for n in (0, 3)]
    shutil.copytree(alphas_world, "world", ignore=shutil.ignore_patterns(*wide))
    monkeypatch.setenv("N3FIT_PATH", "world")
    card = alphas_card(save="weights")
    n3fit.fit_replicas(card, [1, 2], "fit")
    before = n3fit.open_fit("fit").chi2()
    shutil.copytree(alphas_world, "world", dirs_exist_ok=True)
    assert n3fit.open_fit("fit").chi2().equals(before)
    assert len(n3fit.fit_replicas(card, [3], "fit")) == 1

    factor = [{"name": "k", "factors": {"TOYDIS_NC_F2": 1}}]
    fixed = alphas_card(theory_parameters=factor, fixed_pdf_fit=True, load_weights_from_fit="fit")
    with pytest.raises(n3fit.InputError, match="belong to its own values of alphas"):
        n3fit.fit_replicas(fixed, [1], "fixed")


def test_replicas_beyond_the_theories_give_no_result(alphas_card):
    near = [{"name": "alphas", "theoryids": [10 * THEORY_ID + n for n in (1, 2)]}]
    card = alphas_card(closuretest=AT_0_123, theory_parameters=near)
    results = n3fit.fit_replicas(card, range(1, 7), "edge")
    for result in results:
        is_beyond = result.parameters["alphas"] > 0.123
        assert is_beyond == (read_status(result) == Status.OUT_OF_RANGE)
    with pytest.raises(
        n3fit.InputError, match=r"left the range .* cover 0.113 to 0.123. Add theor"
    ):
        _ = n3fit.open_fit("edge").parameters


def read_status(result):
    path = Path(f"edge/nnfit/replica_{result.member.number}/edge.json")
    return json.loads(path.read_text())["status"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sets": [0.14]}, "cover only 0.108 to 0.128"),
        ({"sets": [0.11811]}, "takes values such as 0.1165"),
        ({"sets": [0.118], "pdfas": True}, "needs three values"),
        ({"replicas": 1}, "at least two replicas"),
    ],
)
def test_refusals_come_before_any_fit(alphas_card, options, message):
    with pytest.raises(n3fit.InputError, match=message):
        n3fit.alphas(alphas_card(), output="fit", **options)
    assert not Path("fit").exists()


def test_variations_of_anothers_theory_are_not_built(toy_card, tmp_path):
    with pytest.raises(n3fit.InputError, match=f"that are {THEORY_ID} but for that key, and there"):
        n3fit.alphas(toy_card(), output=tmp_path / "fit")
