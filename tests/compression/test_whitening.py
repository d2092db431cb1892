"""The model's residuals for large blocks, against the χ² of dense matrices."""

import numpy as np
import pytest

from n3fit.compression.tables import EXACT, compress_tables
from n3fit.compression.whitening import StructuredTarget, Whitening
from n3fit.data import LargeBlock
from n3fit.errors import InputError
from n3fit.model.predictions import _own_product
from n3fit.problem.check import check
from n3fit.problem.replica import make_replica
from n3fit.problem.subset import DatasetSubset
from n3fit.runcard import parse_runcard
from n3fit.training.backend import stack, to_tensors
from n3fit.training.objective import replicas_last
from tests.toy import problem_of

pytestmark = pytest.mark.usefixtures("large_toy")


@pytest.mark.parametrize("diagonal_basis", [True, False])
def test_each_replica_and_fold_gets_its_own_chi2(toy_card, diagonal_basis):
    mapping = toy_card(validation="split", diagonal_basis=diagonal_basis)
    for entry in mapping["dataset_inputs"]:
        entry["frac"] = 0.75
    card = parse_runcard(mapping)
    problem = problem_of(card)
    assert all(isinstance(block, LargeBlock) for block in problem.covariance.blocks)
    fold = DatasetSubset(problem, [True, False, False, True, True])
    replicas = [make_replica(problem, card, 1), *fold.replicas(card, [2])]
    tables = compress_tables(problem, card.fitting, EXACT)
    whitening = Whitening(problem, tables, replicas, batch=2)
    targets = stack([whitening.fastest_targets(replica) for replica in replicas], 2)
    assert isinstance(targets.training, StructuredTarget)

    ends = np.cumsum([design.shape[1] + 1 for design in tables.design_matrices])
    z = 0.01 * np.random.default_rng(0).normal(size=(ends[-1], 2))
    z[ends - 1] = 1
    tensors, on_device = to_tensors((targets, z), "float32")
    for side, target in replicas_last(tensors)._asdict().items():
        found = np.square(_own_product(target, on_device)).sum(axis=0)
        for chi2, replica, predictions in zip(found, replicas, tables.predict(z.T), strict=True):
            residuals, mask = replica.data - predictions, getattr(replica.split, side)
            rows = np.eye(len(residuals))
            if diagonal_basis:
                rows = (replica.modes or problem.modes).rotate(rows)[:, : len(mask)].T
            part, matrix = rows[mask] @ residuals, problem.covariance.dense()
            expected = part @ np.linalg.solve(rows[mask] @ matrix @ rows[mask].T, part)
            assert chi2 == pytest.approx(expected, rel=1e-4)


def test_a_threshold_on_eigenvalues_is_refused(toy_card):
    card = parse_runcard(toy_card(threshold=0.1))
    assert "`threshold` needs the eigenmodes of" in check(card).faults[0]
    with pytest.raises(InputError, match="not computed for large datasets"):
        make_replica(problem_of(card), card, 1)
