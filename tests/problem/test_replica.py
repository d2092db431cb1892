"""What a replica trains on and looks back on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from n3fit.data import covariance, pseudodata
from n3fit.problem.masked_chi2 import MaskedChi2
from n3fit.problem.replica import make_replica
from n3fit.runcard import parse_runcard
from tests.data.builders import dataset
from tests.toy import problem_of


def replica(content, number=1):
    card = parse_runcard(content)
    problem = problem_of(card)
    return problem, make_replica(problem, card, number)


@pytest.mark.parametrize("keys", [{}, {"use_t0_sampling": False}, {"diagonal_basis": False}])
def test_a_mirrored_replica_has_the_splits_pseudodata_and_their_opposite(toy_card, keys):
    problem, mirrored = replica(toy_card(validation="mirrored", **keys))
    _, split = replica(toy_card(validation="split", **keys))
    assert (mirrored.data == split.data).all()
    assert mirrored.mirror - problem.data == pytest.approx(problem.data - mirrored.data)
    assert mirrored.split.training.all()
    assert mirrored.split.validation.all()
    assert split.mirror is None


def test_what_is_trained_on_and_what_is_looked_back_on_are_independent(toy_card):
    """Over fake experiments, Cov(η + ε, η − ε) = 0, even for a dataset with a weight."""
    content = toy_card()
    content["dataset_inputs"][1]["weight"] = 83
    closure = {"fakedata": True, "fakepdf": "toy", "fakenoise": True}
    products, squares = [], []
    for seed in range(40):
        problem, member = replica(
            content | {"closuretest": closure | {"filterseed": seed}}, seed + 1
        )
        weighted = problem.weights > 1
        matrix = covariance(problem.datasets[1:2], problem.t0_predictions[weighted], weighted=False)
        ours, opposite = (
            matrix.whiten((each - problem.true_predictions)[weighted])
            for each in (member.data, member.mirror)
        )
        products += list(ours * opposite)
        squares += list(ours**2)
    # With fluctuations that the weight has shrunk, these would be 0.99 and 1.01.
    assert np.mean(products) == pytest.approx(0, abs=3 * 2 / np.sqrt(len(products)))
    assert np.mean(squares) == pytest.approx(2, abs=3 * np.sqrt(8 / len(squares)))


def test_a_weight_still_shrinks_the_fluctuations_of_a_split_as_in_nnpdf(toy_card):
    content = toy_card(validation="split")
    problem, plain = replica(content)
    content["dataset_inputs"][1]["weight"] = 4
    weighted_problem, weighted = replica(content)
    factor = np.where(weighted_problem.weights > 1, 0.5, 1)
    assert weighted.data - problem.data == pytest.approx(factor * (plain.data - problem.data))


@given(st.integers(0, 2**31))
def test_the_deviates_are_mirrored_not_the_finished_pseudodata(seed):
    """Two points with one factor 1 + 0.2 z, and next to no other error."""
    points = [dataset("A", [10, 30], ("ADD", "UNCORR", [4, 1e-9]), ("MULT", "CORR", [2, 6]))]
    matrix = covariance(points, multiplicative=False)
    options = {"groups": ["A"], "separate_multiplicative": True, "resample_negative": True}
    ours, opposite = (pseudodata(points, matrix, seed, mirror=m, **options) for m in (False, True))
    factor = ours[1] / 30
    shift = ours[0] / factor - 10
    assert (ours >= 0).all()
    assert opposite == pytest.approx(np.array([10 - shift, 30]) * (2 - factor))


def test_the_mirror_is_that_of_the_draw_which_was_accepted():
    points = [dataset("A", [0.1] * 4, ("ADD", "UNCORR", [1] * 4))]
    options = {"groups": ["A"], "resample_negative": True}
    ours, opposite = (
        pseudodata(points, covariance(points), 5, mirror=m, **options) for m in (False, True)
    )
    assert (pseudodata(points, covariance(points), 5, groups=["A"]) < 0).any()
    assert ours + opposite == pytest.approx([0.2] * 4)


@pytest.mark.parametrize("seed", range(3))
def test_the_data_basis_inverts_the_sub_block(toy_card, seed):
    problem = problem_of(parse_runcard(toy_card(diagonal_basis=False)))
    rng = np.random.default_rng(seed)
    mask, residuals = rng.random(102) < [0.05, 0.6, 1][seed], rng.normal(size=102)
    part = problem.covariance.dense()[np.ix_(mask, mask)]
    expected = residuals[mask] @ np.linalg.solve(part, residuals[mask])
    assert MaskedChi2(problem, mask)(residuals[None]) == pytest.approx([expected])


def test_in_the_diagonal_basis_training_and_validation_add_up_to_the_whole(toy_card):
    problem = problem_of(parse_runcard(toy_card()))
    rng = np.random.default_rng(0)
    mask, residuals = rng.random(102) < 0.75, rng.normal(size=(1, 102))
    parts = [MaskedChi2(problem, each)(residuals) for each in (mask, ~mask)]
    whole = residuals @ np.linalg.solve(problem.covariance.dense(), residuals[0])
    assert sum(parts) == pytest.approx(whole)
    assert min(parts) > 0
