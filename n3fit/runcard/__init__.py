"""Runcards: the schema, and loading with every mistake reported at once."""

from n3fit.runcard.activations import CUSTOM_ACTIVATIONS, register_activation
from n3fit.runcard.bases import FIT_BASES, fits_charm
from n3fit.runcard.card import Runcard
from n3fit.runcard.inputs import ConstraintSet, DataCuts, DatasetInput, FilterRule, TheoryChoice
from n3fit.runcard.loading import load_runcard, parse_runcard
from n3fit.runcard.methodology import BasisEntry, Fitting, OptimizerSettings, Parameters
from n3fit.runcard.mistakes import Mistake, RuncardError

__all__ = [
    "CUSTOM_ACTIVATIONS",
    "FIT_BASES",
    "BasisEntry",
    "ConstraintSet",
    "DataCuts",
    "DatasetInput",
    "FilterRule",
    "Fitting",
    "Mistake",
    "OptimizerSettings",
    "Parameters",
    "Runcard",
    "RuncardError",
    "TheoryChoice",
    "fits_charm",
    "load_runcard",
    "parse_runcard",
    "register_activation",
]
