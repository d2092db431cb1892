"""The second-order solver, against the closed form of a linear fit and on the toy world."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import n3fit
from n3fit.arrays import Weights
from n3fit.compression.tables import FAST, compress_tables
from n3fit.fit.job import FitJob
from n3fit.model.parameters import split_weights
from n3fit.problem.replica import make_replica, replica_chi2s
from n3fit.report.data import effective_parameters
from n3fit.report.shown import ShownPdfs
from n3fit.runcard.methodology import NNPDF40_BASIS
from n3fit.scan.space import SearchSpace
from n3fit.training.gauss_newton.loss import evaluate
from n3fit.training.gauss_newton.network import Prior
from n3fit.training.gauss_newton.solver import GaussNewton
from n3fit.training.gauss_newton.steps import _solve
from n3fit.training.gauss_newton.tables import WhitenedTables
from n3fit.training.objective import Objective, PdfEvaluator
from n3fit.training.solver import Progress, Status

GAIN = 0.5


@pytest.fixture
def card(toy_card, tmp_path, monkeypatch):
    """A function that returns the toy's runcard for this solver."""
    monkeypatch.chdir(tmp_path)
    return lambda parameters=None, **keys: toy_card(parameters, solver="gauss-newton", **keys)


@pytest.mark.slow
def test_a_linear_fit_has_the_exact_posterior(card):
    """One linear layer with fixed exponents predicts DIS data as A w. Two shifts add S θ."""
    shifts = 0.03 * np.random.default_rng(5).normal(size=(2, 36)) + [[0.1], [0.05]]
    parameters = [
        {"name": "free", "shifts": {"TOYDIS_NC_F2": shifts[0].tolist()}},
        {"name": "known", "shifts": {"TOYDIS_NC_F2": shifts[1].tolist()}},
    ]
    parameters[1]["prior"] = {"centre": 0.3, "width": 0.1}
    basis = [
        {"fl": each.fl, "smallx": [each.smallx[0]] * 2, "largex": [3, 3]} for each in NNPDF40_BASIS
    ]
    layers = {"nodes_per_layer": [8], "activation_per_layer": ["linear"]}
    linear = card(
        layers | {"prior_gain": GAIN, "threshold_chi2": 1e6},
        dataset_inputs=[{"dataset": "TOYDIS_NC_F2"}, {"dataset": "TOYDIS_CC_SIGMA"}],
        fitting={"basis": basis, "sum_rules": False, "savepseudodata": False},
        positivity={"posdatasets": []},
        integrability={"integdatasets": []},
        theory_parameters=parameters,
    )
    results = n3fit.fit_replicas(linear, range(1, 65), "linear", cores=1)
    assert all(result.passed for result in results)

    job = FitJob.open(linear, "linear")
    problem, replicas = job.problem, [result.member for result in results]
    objective = Objective(job.card, problem, replicas, 1)
    prior = Prior(objective.architecture, job.card.parameters, GAIN)
    fixed = results[0].weights.fixed
    units = [Weights(prior.variables(row), fixed) for row in np.eye(24, dtype="float32")]
    whiten = problem.covariance.whiten
    xf = PdfEvaluator(objective.architecture, problem.x, 24).padded(units)
    kept = np.pad(shifts[:, problem.datasets[0].kept], [(0, 0), (0, len(problem.datasets[1].kept))])
    a = whiten(np.vstack([problem.predict(xf), kept])).T
    # Glorot's width for 2 inputs and 8 outputs, which the biases share.
    width = GAIN * np.sqrt(2 / 10)
    assert prior.widths == pytest.approx(width, rel=0.05)
    precisions = np.append(prior.widths**-2, [0, 0.1**-2])
    posterior = np.linalg.inv(a.T @ a + np.diag(precisions))

    # Each replica is at its own minimum, and together they have the posterior's moments.
    values = [[*map(np.ravel, r.weights.trainable), [*r.parameters.values()]] for r in results]
    found = np.array(list(map(np.concatenate, values)))
    for replica, weights in zip(replicas, found, strict=True):
        initial, _ = split_weights(objective.first_weights(replica), problem.response)
        first = np.append(prior.draw(initial, replica.seed), replica.centres)
        miss = weights - posterior @ (a.T @ whiten(replica.data) + first * precisions)
        assert miss @ np.linalg.solve(posterior, miss) < 0.05
    mean = posterior @ (a.T @ whiten(problem.data) + np.append(np.zeros(25), 0.3) * precisions)
    pulls = np.linalg.solve(np.linalg.cholesky(posterior), (found - mean).T)
    assert abs(pulls.mean(axis=1)).max() < 3.5 / np.sqrt(64)
    assert abs(np.cov(pulls) - np.eye(26)).max() < 4.5 / np.sqrt(64)
    assert np.mean(pulls**2) == pytest.approx(1, abs=3 * np.sqrt(2 / pulls.size))

    lenient = n3fit.Thresholds(chi2=1e9, arclength=1e9, integrability=1e9)
    fit = n3fit.run(linear, 64, "linear", thresholds=lenient, export=False, report=False)
    table, errors = fit.parameters.table(), np.sqrt(posterior.diagonal()[24:])
    assert (table["value"] - mean[24:]).abs().div(errors).max() < 3 / np.sqrt(64)
    assert table["error"].tolist() == pytest.approx(errors, rel=3 / np.sqrt(128))
    correlation = posterior[24, 25] / errors.prod()
    assert correlation < -0.3
    assert fit.parameters.correlations()["free"]["known"] == pytest.approx(correlation, abs=0.3)
    text, table = effective_parameters(ShownPdfs(fit, []))
    spread = a @ posterior @ a.T
    assert table.rows[-1][-1] == pytest.approx(np.trace(spread), rel=0.2)
    # A Gaussian's squared length has the variance 2 tr(V²).
    error = float(text.split("± ")[1].split()[0])
    assert error == pytest.approx(np.sqrt(2 * np.sum(spread**2) / 64), rel=0.4)


class Stop(Exception):
    pass


def test_replicas_converge_and_depend_on_neither_their_batch_nor_an_interruption(card, monkeypatch):
    monkeypatch.setattr("n3fit.training.gauss_newton.solver.CHECK_INTERVAL", 8)
    toy = card({"threshold_chi2": 3.5})
    together = n3fit.fit_replicas(toy, [1, 2, 3], "together", batch=4)
    for result in together:
        assert result.passed
        assert result.chi2 < 1.5
        assert abs(result.fast_error) <= 2
        assert len(result.curve) == result.stop_epoch < 100

    def stop(event):
        if isinstance(event, Progress):
            raise Stop

    with pytest.raises(Stop):
        n3fit.fit_replicas(toy, [2], "alone", watch=stop, batch=1)
    assert Path("alone/checkpoints/replica_2.npz").exists()
    (alone,) = n3fit.fit_replicas(toy, [2], "alone", batch=1)
    assert np.array_equal(alone.xf, together[1].xf)


IN_PROCESSES = """
import pathlib, sys, n3fit, n3fit.fit.processes
from n3fit.training.solver import Progress

def stop(event):
    if isinstance(event, Progress):
        raise KeyboardInterrupt

n3fit.fit.processes.FEWEST_REPLICAS = 1
try:
    n3fit.fit_replicas("toy.yml", [1, 2, 3], "forks", cores=2, watch=stop)
except KeyboardInterrupt:
    assert list(pathlib.Path("forks/checkpoints").iterdir())
    n3fit.fit_replicas("toy.yml", [1, 2, 3], "forks", cores=2)
    print("keras" in sys.modules)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks")
def test_processes_give_the_replicas_of_threads_even_if_interrupted(card):
    Path("toy.yml").write_text(yaml.safe_dump(card({"prior_gain": 4})))  # It takes over 16 steps.
    script = subprocess.run([sys.executable, "-c", IN_PROCESSES], capture_output=True, text=True)
    assert script.stdout == "False\n", script.stderr
    n3fit.fit_replicas("toy.yml", [1, 2, 3], "threads")
    for number in (1, 2, 3):
        ours, theirs = (
            Path(f"{f}/nnfit/replica_{number}/{f}.exportgrid") for f in ("forks", "threads")
        )
        assert ours.read_bytes() == theirs.read_bytes()


def test_a_replica_that_runs_out_of_steps_says_so(card, monkeypatch):
    monkeypatch.setattr("n3fit.training.hyperparameters.MOST_STEPS", 20)
    monkeypatch.setattr("n3fit.training.gauss_newton.solver.TOLERANCE", -1)
    (result,) = n3fit.fit_replicas(card({"threshold_chi2": 1e3}), [1], "short")
    assert (result.status, result.reason) == (
        Status.NOT_CONVERGED,
        "it did not converge in 20 steps",
    )
    summary = json.loads(Path("short/nnfit/replica_1/short.json").read_text())
    assert summary["pos_state"] == "POS_VETO"
    (result,) = n3fit.fit_replicas(card({"threshold_chi2": 0.1}), [1], "bad")
    assert result.status is Status.NOT_CONVERGED
    assert result.reason.startswith("it did not converge in 20 steps, and its validation χ²/N")


def test_replicas_that_overflow_are_vetoed_and_do_not_end_the_job(card):
    results = n3fit.fit_replicas(card({"prior_gain": 1e12}), [1, 2, 3, 4], "wide")
    assert [result.passed for result in results] == [False] * 4


def test_a_replica_whose_tables_stay_wrong_goes_on_with_better_ones(card, monkeypatch):
    monkeypatch.setattr("n3fit.training.gauss_newton.solver.ALLOWED_ERROR", -1)
    monkeypatch.setattr("n3fit.training.accuracy.FAILURES", 1)
    monkeypatch.setattr("n3fit.training.accuracy.TIGHTER", {"fast": "tight"})
    monkeypatch.setattr("n3fit.training.hyperparameters.MOST_STEPS", 40)
    (result,) = n3fit.fit_replicas(card(), [1], "tight")
    assert (result.tables, result.chi2 < 1.5) == ("tight", True)


def test_the_tables_give_the_exact_chi2_and_its_slopes(card):
    job = FitJob.open(card(), "unused")
    problem, replica = job.problem, make_replica(job.problem, job.card, 1)
    tables = compress_tables(problem, job.card.fitting, FAST)
    chi2, _ = replica_chi2s(problem, replica)
    residuals = WhitenedTables(problem, tables, chi2)
    ((target, rest),) = residuals.targets(replica.data[None])

    def at(f, is_linear=False):
        columns = f[:, None], np.zeros((0, 1)), tables.constants[:, None]
        z, expansion = residuals.predict(*columns, np.r_[is_linear])
        return z[:, 0], expansion.of_replica(0), residuals.whitening @ z[:, 0] - target

    z0, at_t0, r = at(tables.centre)
    assert r @ r + rest == pytest.approx(chi2(replica.data - problem.t0_predictions[None])[0])
    move, other = (
        0.05 * tables.centre * np.random.default_rng(1).normal(size=(2, len(tables.centre)))
    )
    z, expansion, r = at(tables.centre + move)
    above, below = (at(tables.centre + move + h * other)[0] for h in (0.01, -0.01))
    entries, in_z = np.arange(len(z)), (above - below) / 0.02
    assert residuals.slopes(expansion, entries) @ other == pytest.approx(in_z, rel=0.01, abs=1e-3)
    change = residuals.whitening @ in_z
    leading = residuals.leading_slopes(expansion) @ other
    assert leading == pytest.approx(residuals.leading @ change, abs=1e-3 * abs(leading).max())
    assert residuals.slopes_of_chi2(expansion, r) @ other == pytest.approx(r @ change, rel=1e-3)
    linear = residuals.slopes(at_t0, entries) @ move
    assert at(tables.centre + move, True)[0] - z0 == pytest.approx(linear, rel=1e-3, abs=1e-5)


def test_its_tables_agree_with_those_of_the_keras_model(card):
    """With sum rules off, since only look-back's model rescales the flavours."""
    job = FitJob.open(card(fitting={"sum_rules": False}), "unused")
    replica = make_replica(job.problem, job.card, 1)
    objective = Objective(job.card, job.problem, [replica], 1)
    solver = GaussNewton(objective)
    state = solver.init(replica, objective.first_weights(replica))
    _, tables = solver.prepared(replica, state)
    state = state._replace(tables=state.tables.on(tables.compressed))
    (point,) = evaluate(
        [(solver.loss(replica, state, *tables.targets(replica.data[None])), state.u)]
    )
    (expected,) = objective.residuals(replica, [solver._weights(state)]).training
    assert point.chi2 == pytest.approx(expected @ expected, rel=1e-3)  # Both are float32.


@given(st.integers(0, 10**6), st.integers(0, 4))
def test_a_step_minimises_its_problem_with_one_sided_terms(seed, bounds):
    rng = np.random.default_rng(seed)
    rows, wanted = rng.normal(size=(3 + bounds, 6)), rng.normal(size=3 + bounds)

    def loss(u):
        misses = wanted - rows @ u
        return u @ u + np.sum(misses[:3] ** 2) + np.sum(misses[3:].clip(0) ** 2)

    factor = np.linalg.cholesky(rows @ rows.T + np.eye(len(rows))).T
    forces, least = _solve(factor, wanted, bounds)
    best = optimize.minimize(loss, np.zeros(6)).fun
    assert (least, loss(forces @ rows)) == pytest.approx((best, best), abs=1e-6)


@pytest.mark.parametrize(
    ("parameters", "keys", "message"),
    [
        ({"dropout": 0.1}, {}, "parameters.dropout"),
        ({}, {"load": "weights.h5"}, "load"),
        ({}, {"validation": "split"}, "trains on all the data"),
        ({"prior_gain": 2}, {"solver": "look-back"}, "has a prior"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(card, parameters, keys, message):
    with pytest.raises(n3fit.InputError, match=message):
        n3fit.parse_runcard(card(parameters) | keys)


@pytest.mark.parametrize("key", ["epochs", "stopping_delta"])
def test_a_scan_of_what_it_lacks_is_refused(card, key):
    scanned = n3fit.parse_runcard(card(hyperscan_config={"parameters": {key: [100, 200]}}))
    with pytest.raises(n3fit.InputError, match=f"`{key}`, which gauss-newton lacks"):
        SearchSpace(scanned)


def test_it_trains_on_all_the_data_whatever_asks_for_a_split(card):
    assert n3fit.parse_runcard(card(diagonal_frac=0.5)).validation == "mirrored"
    job = FitJob.open(card(genrep=False), "unused")
    assert make_replica(job.problem, job.card, 1).split.training.all()
