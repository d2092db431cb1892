"""Activations and flavour bases."""

import pytest

from n3fit.runcard import CUSTOM_ACTIVATIONS, FIT_BASES, fits_charm, register_activation
from tests.runcard.cards import card, problems


def test_a_registered_activation_becomes_valid():
    parameters = {"activation_per_layer": ["cube", "tanh", "linear"]}
    assert set(problems(parameters=parameters)) == {"parameters.activation_per_layer[0]"}
    register_activation("cube", lambda x: x**3)
    try:
        assert card(parameters=parameters).parameters.activation_per_layer[0] == "cube"
    finally:
        del CUSTOM_ACTIVATIONS["cube"]


def test_built_in_names_keep_their_meaning():
    with pytest.raises(ValueError, match="built-in"):
        register_activation("tanh", abs)


def test_only_the_perturbative_charm_bases_lack_charm():
    without = {name for name in FIT_BASES if not fits_charm(name)}
    assert without == {"NN31PC", "PDF4LHC20", "FLAVOURPC", "POLARIZED_EVOL", "POLARIZED_EVOL_CMP"}
