"""A minimal card, and short ways to vary it."""

import pytest

from n3fit.runcard import RuncardError, parse_runcard

MINIMAL = {"dataset_inputs": [{"dataset": "A_B"}], "theory": {"theoryid": 7}}
MINIMAL_TEXT = "dataset_inputs:\n- {dataset: A_B}\ntheory: {theoryid: 7}\n"
#: A `parameters` block with all that NNPDF requires, and no more.
WHOLE = {
    "nodes_per_layer": [25, 20, 8], "activation_per_layer": ["tanh", "tanh", "linear"],
    "initializer": "glorot_normal", "layer_type": "dense", "dropout": 0.0, "epochs": 17000,
    "stopping_patience": 0.1, "optimizer": {"optimizer_name": "Nadam"},
}  # fmt: skip


def card(**keys):
    return parse_runcard(MINIMAL | keys)


def problems(**keys):
    """Return the refused card's messages by key."""
    with pytest.raises(RuncardError) as caught:
        card(**keys)
    return {problem.key: problem.message for problem in caught.value.problems}


def basis(flavours, **keys):
    return [{"fl": fl, "smallx": [0, 1], "largex": [1, 3]} | keys for fl in flavours.split()]
