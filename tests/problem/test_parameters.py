"""The response to the theory's parameters, and what a runcard may not ask of it."""

import shutil

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from n3fit.cli.main import main
from n3fit.problem.replica import make_replica
from n3fit.runcard import as_runcard
from n3fit.theory import polynomial_through
from tests.toy import THEORY_ID, alphas_factors, problem_of, write_varied_theory

F2, RATIO = "TOYDIS_NC_F2", "TOYDIS_DP_RATIO"


def predictions_at(problem, *values):
    rows = problem.response.theory_rows(problem.x, problem.t0_pdf[None])
    return problem.response.predict(rows, np.array([values]))[0]


@given(st.lists(st.integers(-20, 20), min_size=2, max_size=5, unique=True), st.randoms())
def test_the_polynomial_is_the_one_that_gave_the_values(nodes, random):
    coefficients = [random.uniform(-1, 1) * 100**power for power in range(len(nodes))]
    values = np.polynomial.polynomial.polyval(np.divide(nodes, 1000), coefficients)
    found = polynomial_through(np.divide(nodes, 1000)) @ values
    assert found == pytest.approx(coefficients, rel=1e-5, abs=1e-4)


@pytest.mark.parametrize("alphas", [0.108, 0.1157, 0.126])
def test_between_the_theories_the_response_is_not_linear(alphas_card, alphas):
    problem = problem_of(alphas_card())
    found, start = predictions_at(problem, alphas) / problem.t0_predictions, 0
    for dataset, bins in zip(problem.datasets[:4], (36, 20, 16, 18), strict=False):
        expected = alphas_factors(alphas, bins)[dataset.kept]
        assert found[start:][: len(expected)] == pytest.approx(expected, abs=1e-8)
        start += len(expected)


def test_factors_and_shifts_act_on_the_points_that_pass_the_cuts(toy_card):
    slope = np.linspace(0, 1, 20)
    parameters = [
        {"name": "k", "factors": {F2: 0.5, RATIO: slope.tolist()}},
        {"name": "s", "shifts": {RATIO: slope.tolist()}},
    ]
    problem, plain = problem_of(toy_card(theory_parameters=parameters)), problem_of(toy_card())
    first, kept = len(problem.datasets[0].kept), problem.datasets[1].kept
    expected, ratio = plain.t0_predictions.copy(), slice(first, first + len(kept))
    expected[:first] *= 1.1
    expected[ratio] = expected[ratio] * (1 + 0.2 * slope[kept]) - 0.3 * slope[kept]
    assert len(kept) < 20
    assert predictions_at(problem, 0.2, -0.3) == pytest.approx(expected, rel=1e-12)
    # Neither t0 nor the covariance knows of the parameters.
    assert np.array_equal(problem.covariance.diagonal(), plain.covariance.diagonal())


def test_each_replica_draws_its_own_centre_and_keeps_its_pseudodata(alphas_card):
    prior = {"centre": 0.117, "width": 0.002}
    card = alphas_card(theory_parameters=[{"name": "alphas", "prior": prior}])
    problem, runcard = problem_of(card), as_runcard(card)
    replicas = [make_replica(problem, runcard, number) for number in range(1, 201)]
    centres = np.array([replica.centres[0] for replica in replicas])
    assert centres.mean() == pytest.approx(0.117, abs=3 * 0.002 / np.sqrt(200))
    assert centres.std() == pytest.approx(0.002, rel=0.15)
    plain = alphas_card(theory_parameters=[])
    assert np.array_equal(
        make_replica(problem_of(plain), as_runcard(plain), 1).data, replicas[0].data
    )


CLOSURE = {"fakedata": True, "fakepdf": "toy", "fakenoise": False, "filterseed": 1}
TWINS = [{"name": name, "factors": {F2: size}} for name, size in (("a", 1), ("b", 2))]


@pytest.mark.parametrize(
    ("parameters", "keys", "message"),
    [
        ([{"name": "alphas", "value": 0.13}], {}, "alphas = 0.13, but its theories cover only"),
        (
            [{"name": "alphas", "prior": {"centre": 0.1, "width": 1}}],
            {},
            "`prior` has alphas",
        ),
        (
            [{"name": "alphas"}],
            {"closuretest": CLOSURE | {"true_parameters": {"alphas": 0.2}}},
            "`closuretest.true_parameters` has alphas = 0.2",
        ),
        (
            [{"name": "alphas"}],
            {"closuretest": CLOSURE | {"true_parameters": {"alfas": 0.12}}},
            "the runcard has no parameter alfas",
        ),
        ([{"name": "alphas", "theoryids": [10 * THEORY_ID]}], {}, "and there is one. Build them"),
        ([{"name": "alpha_s"}], {}, "has no number 'alpha_s'"),
        ([{"name": "mc"}], {}, "mc cannot be fitted"),
        ([{"name": "k", "factors": {F2: [1, 2]}}], {}, "one for each of its 36 points"),
        ([{"name": "k", "factors": {F2: 0}}], {}, "No data of this runcard depend on k"),
        ([{"name": "k", "factors": {"TOYDIS_NC_F3": 1}}], {}, "TOYDIS_NC_F3"),
        (TWINS, {}, "The data cannot tell a, b apart"),
        (
            [{"name": "alphas"}],
            {"theorycovmatconfig": {"point_prescriptions": ["alphas 0118 0123 0113"]}},
            "would count α_s twice",
        ),
        (
            [],
            {"theorycovmatconfig": {"point_prescriptions": ["alphas 0118 0120 0116"]}},
            f"`n3fit theory build {THEORY_ID} --alphas 0.12 0.116`",
        ),
    ],
)
@pytest.mark.parametrize("command", ["check card.yml", "card.yml 1"])
def test_refusals(alphas_card, tmp_path, capsys, command, parameters, keys, message):
    card = alphas_card(theory_parameters=parameters, **keys)
    (tmp_path / "card.yml").write_text(yaml.safe_dump(card))
    assert main(command.split()) == 1
    assert "".join(capsys.readouterr()).count(message) == 1
    assert not (tmp_path / "card").exists()


def test_variations_that_do_not_match_or_lack_a_table(
    alphas_card, alphas_world, monkeypatch, capsys
):
    shutil.copytree(alphas_world, "world")
    monkeypatch.setenv("N3FIT_PATH", "world")
    world = alphas_world.cwd() / "world"
    write_varied_theory(world, 7, 0.12, mb=4.5)

    def check(**keys):
        card = alphas_card(theory_parameters=[{"name": "alphas", **keys}])
        (world / "card.yml").write_text(yaml.safe_dump(card))
        return main(["check", "world/card.yml"]), "".join(capsys.readouterr())

    assert check()[0] == 0
    status, text = check(theoryids=[10 * THEORY_ID, 7])
    assert status == 1
    assert f"theory 7 differs from {THEORY_ID} in mb, and not only in alphas" in text
    (world / f"theories/theory_{10 * THEORY_ID}/fastkernel/CC.pineappl.lz4").unlink()
    status, text = check()
    assert status == 1
    assert f"theory_{10 * THEORY_ID}" in text
    assert "TOYDIS_CC_SIGMA" in text
