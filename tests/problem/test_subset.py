import numpy as np
import pytest

from n3fit.problem.masked_chi2 import MaskedChi2
from n3fit.problem.replica import make_replica
from n3fit.problem.subset import DatasetSubset
from n3fit.runcard import parse_runcard
from tests.toy import problem_of


@pytest.mark.parametrize("validation", ["mirrored", "split"])
@pytest.mark.parametrize("diagonal", [True, False])
def test_a_subsets_replica_is_that_of_a_runcard_without_the_datasets(
    toy_card, diagonal, validation
):
    content = toy_card(diagonal_basis=diagonal, validation=validation)
    for dataset in content["dataset_inputs"]:
        dataset["frac"] = 0.7
    card = parse_runcard(content)
    view = DatasetSubset(whole := problem_of(card), np.array([False, True, True, True, False]))
    fewer = parse_runcard(content | {"dataset_inputs": content["dataset_inputs"][1:4]})
    (ours,), theirs = view.replicas(card, range(2, 3)), make_replica(problem_of(fewer), fewer, 2)
    assert ours.data[view.points] == pytest.approx(theirs.data)
    assert ours.validation_data[view.points] == pytest.approx(theirs.validation_data)

    residuals = np.random.default_rng(0).normal(size=(1, 102))
    for side in ("training", "validation"):
        found = MaskedChi2(whole, getattr(ours.split, side), ours.modes)(residuals)
        expected = MaskedChi2(problem_of(fewer), getattr(theirs.split, side))
        assert found == pytest.approx(expected(residuals[:, view.points]))
