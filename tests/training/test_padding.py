"""What lets trials and folds share a program must not change what they compute."""

import numpy as np
import pytest

from n3fit.problem.subset import DatasetSubset
from n3fit.runcard import Parameters
from n3fit.scan.padding import padded_solver
from n3fit.training.solver import Result
from n3fit.training.train import train
from tests.training.rig import Rig

SHORT = {"epochs": 30, "nodes_per_layer": [5, 3, 8], "regularizer": "l1_l2"}
SPACE = [
    Parameters(nodes_per_layer=(8, 8, 8), activation_per_layer=("exponential", "tanh", "linear")),
    Parameters(nodes_per_layer=(2, 8), activation_per_layer=("sigmoid", "linear"), dropout=0.1),
    *(
        Parameters(nodes_per_layer=(2, 8), optimizer={"optimizer_name": n})
        for n in ("SGD", "Amsgrad")
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("validation", "width"), [("mirrored", 1), ("mirrored", 999), ("split", 64)]
)
def test_a_padded_fold_in_a_common_batch_trains_as_a_fit_without_those_data(
    toy_card, validation, width, monkeypatch
):
    # With the least width each block is a group, and with the greatest all are one.
    monkeypatch.setattr("n3fit.compression.whitening.GROUP_WIDTH", width)
    parameters = SHORT | {
        "activation_per_layer": ["sigmoid", "tanh", "linear"],
        "regularizer_args": {"l1": 0.3, "l2": 2},
    }
    card = toy_card(parameters, double_precision=True, exact_tables=True, validation=validation)
    whole = Rig(card)
    # The last is correlated with nothing, and the fourth with the fitted cross sections.
    views = [
        DatasetSubset(whole.problem, np.array(k, bool)) for k in ([1, 1, 1, 0, 0], [0, 1, 1, 1, 1])
    ]
    (ours,), (other,) = (
        views[0].replicas(whole.card, range(3, 4)),
        views[1].replicas(whole.card, range(4, 5)),
    )
    assert not ours.data[~views[0].points].any()
    objective = whole.objective([other, ours], batch=2)
    events = train(objective, lambda _: padded_solver(objective, SPACE, "a scan", tighten=True))
    (found,) = [e for e in events if isinstance(e, Result) and e.member is ours]

    alone = Rig(card | {"dataset_inputs": card["dataset_inputs"][:3]})
    (expected,) = alone.train(alone.members(3))
    assert found.validation_chi2 == pytest.approx(expected.validation_chi2, rel=1e-7)
    for padded, plain in zip(found.weights.trainable, expected.weights.trainable, strict=True):
        margins = [(0, a - b) for a, b in zip(padded.shape, plain.shape, strict=True)]
        np.testing.assert_allclose(padded, np.pad(plain, margins), atol=1e-8)


def test_trials_of_one_depth_have_one_structure(toy_card):
    def structure(**parameters):
        rig = Rig(toy_card(SHORT | parameters))
        objective = rig.objective(rig.members(1))
        solver = padded_solver(objective, SPACE, "a scan", tighten=True)
        return objective.architecture, solver._options

    others = {
        "nodes_per_layer": [8, 2, 8], "activation_per_layer": ["sigmoid", "tanh", "linear"],
        "dropout": 0.3, "optimizer": {"optimizer_name": "SGD", "momentum": 0.5}, "epochs": 7,
    }  # fmt: skip
    assert structure(**others) == structure()
    assert structure(layer_type="dense_per_flavour") != structure()
