"""Letting all the trials of a scan share a few compiled programs.

Compiling takes seconds, which is much of a short trial. So hidden layers are padded to a common
width, and the program has every activation and optimiser of the search, chosen by its inputs. A
padded trial computes what a plain fit of its settings would, up to rounding.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from keras import ops

from n3fit.arrays import Floats, Tensor
from n3fit.model.network import DenseNetwork, Perceptron, activation
from n3fit.runcard import CUSTOM_ACTIVATIONS, Parameters
from n3fit.training.epochs import LoopOptions
from n3fit.training.hyperparameters import DEFAULT_RATES, Hyperparameters
from n3fit.training.look_back import LookBack
from n3fit.training.objective import Objective
from n3fit.training.optimisers import OPTIMISERS, Optimiser, Slots

#: The widths to which layers are padded. Finer steps would save less than their programs cost.
WIDTHS = (32, *(48 * 2**n for n in range(20)))
#: The kind of a unit that is only padding.
ABSENT = -1


def padded_solver(
    objective: Objective, space: Sequence[Parameters], job: str, tighten: bool
) -> LookBack:
    """Pad the objective's network to serve all the settings in `space`, and return its solver.

    With `tighten`, its replicas may move to more accurate tables.
    """
    parameters, architecture = objective.card.parameters, objective.architecture
    space = [*space, parameters]
    *hidden, outputs = parameters.nodes_per_layer
    if hidden:
        widest = max(width for trial in space for width in trial.nodes_per_layer[:-1])
        choices = tuple(sorted({name for p in space for name in p.activation_per_layer[:-1]}))
        network = PaddedPerceptron(
            (*[_padded_width(max(hidden), widest)] * len(hidden), outputs),
            (*[""] * len(hidden), parameters.activation_per_layer[-1]),
            parameters.layer_type != "dense",
            choices,
        )
        is_custom = CUSTOM_ACTIVATIONS.keys() & {*choices, *network.activations}
        job_key = job if is_custom else None  # Another job may mean other code by the same name.
        objective.architecture = replace(architecture, network=network, job=job_key)

    names = tuple(sorted({trial.optimizer.optimizer_name for trial in space}))
    optimiser = OPTIMISERS[parameters.optimizer.optimizer_name]
    if len(names) > 1:
        spare = max(len(OPTIMISERS[name].slots) for name in names) - len(optimiser.slots)
        optimiser = AnyOptimiser(optimiser.rule, (*optimiser.slots, *[0] * spare), names)
    options = LoopOptions(
        optimiser,
        has_dropout=len(hidden) > 1 and any(trial.dropout for trial in space),
        has_regulariser=any(trial.regularizer for trial in space),
    )
    return LookBack(objective, options, tighten=tighten)


def _padded_width(width: int, widest: int) -> int:
    """Round up to one of few sizes, in whole vector registers."""
    return min(8 * math.ceil(widest / 8), *(size for size in WIDTHS if size >= width))


@dataclass(frozen=True)
class PaddedPerceptron(Perceptron):
    #: The activations that a hidden unit can have.
    choices: tuple[str, ...]

    def build(self, inputs: int, replicas: int, dtype: str) -> "PaddedNetwork":
        return PaddedNetwork(self, inputs, replicas, dtype)


class PaddedNetwork(DenseNetwork):
    """A fixed weight gives each hidden unit's kind: the place of its activation, or `ABSENT`.

    An absent unit gives zero, and its weights stay zero.
    """

    def __init__(self, shape: PaddedPerceptron, inputs: int, replicas: int, dtype: str) -> None:
        super().__init__(shape, inputs, replicas, dtype)
        self.choices = shape.choices
        self.kinds = [
            self.add_weight((replicas, 1, width, 1), "zeros", trainable=False, name=f"kinds_{n}")
            for n, width in enumerate(shape.widths[:-1])
        ]

    def activate(self, layer: int, hidden: Tensor) -> Tensor:
        if layer == len(self.kinds):
            return super().activate(layer, hidden)
        result = zeros = ops.zeros_like(hidden)
        for kind, name in enumerate(self.choices):
            chosen = ops.equal(self.kinds[layer], kind)
            # An activation that overflows would spoil the gradient even where it is not chosen.
            result = ops.where(chosen, activation(name)(ops.where(chosen, hidden, zeros)), result)
        return result

    def draw(self, rng: np.random.Generator, parameters: Parameters) -> dict[int, Floats]:
        draws = super().draw(rng, parameters)
        for kernel in self.kernels:
            margins = np.subtract(kernel.shape[1:], draws[id(kernel)].shape)
            draws[id(kernel)] = np.pad(draws[id(kernel)], [(0, margin) for margin in margins])
        for n, kinds in enumerate(self.kinds):
            kind = self.choices.index(parameters.activation_per_layer[n])
            draws[id(kinds)] = np.full(kinds.shape[1:], ABSENT)
            draws[id(kinds)][:, : parameters.nodes_per_layer[n]] = kind
        return draws


@dataclass(frozen=True)
class AnyOptimiser(Optimiser):
    """One of `names`, chosen as the program runs. Only they tell two programs apart."""

    rule: Any = field(compare=False)
    slots: tuple[float, ...] = field(compare=False)
    names: tuple[str, ...]

    def update(
        self,
        weights: list[Tensor],
        gradients: list[Tensor],
        slots: list[Slots],
        t: Tensor,
        settings: Hyperparameters,
    ) -> tuple[list[Tensor], list[Slots]]:
        def update_with(name: str) -> tuple[list[Tensor], list[Slots]]:
            used = len(OPTIMISERS[name].slots)
            moved, changed = OPTIMISERS[name].update(
                weights, gradients, [slot[:used] for slot in slots], t, settings
            )
            return moved, [[*new, *old[used:]] for new, old in zip(changed, slots, strict=True)]

        places = [self.names.index(name) if name in self.names else 0 for name in DEFAULT_RATES]
        place = ops.take(ops.array(places, "int32"), settings.optimiser, axis=0)
        moved, changed = ops.switch(place, [partial(update_with, name) for name in self.names])
        return moved, changed
