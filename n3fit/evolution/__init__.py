"""DGLAP evolution from a theory's Q0, with its own settings. See docs/export.md."""

from n3fit.evolution.choice import evolver
from n3fit.evolution.interface import Evolver
from n3fit.evolution.scales import Scale

__all__ = ["Evolver", "Scale", "evolver"]
