"""All that it takes to build a `PdfModel` and its input."""

from dataclasses import dataclass

from n3fit.errors import InputError
from n3fit.model.grid import Scaling
from n3fit.model.network import NetworkBuilder
from n3fit.model.scaling import feature_scaling, pooled_nodes
from n3fit.problem.problem import Problem
from n3fit.runcard import Fitting, Parameters, Runcard
from n3fit.theory import Observable


@dataclass(frozen=True)
class Architecture:
    parameters: Parameters
    fitting: Fitting
    dtype: str = "float32"
    scaling: Scaling | None = None
    #: Replaces the perceptron that `parameters` describes.
    network: NetworkBuilder | None = None


def make_architecture(
    card: Runcard, problem: Problem, network: NetworkBuilder | None = None
) -> Architecture:
    if network and card.parameters.dropout:
        raise InputError("parameters.dropout acts only on the built-in network. Set it to 0.")
    scaling = None
    if points := card.parameters.feature_scaling_points:
        groups: dict[str, list[Observable]] = {}
        for group, observable in zip(problem.groups, problem.observables, strict=True):
            groups.setdefault(group, []).append(observable)
        constraints = [[each] for each in problem.positivity + problem.integrability]
        scaling = feature_scaling(pooled_nodes([*groups.values(), *constraints]), points)
    dtype = "float64" if card.double_precision else "float32"
    return Architecture(card.parameters, card.fitting, dtype, scaling, network)
