"""The compiled loop of gradient descent: 100 epochs for a batch, with the look-back inside.

Replicas never interact, and each counts its own epochs, so any of them can share a batch. In the
loop every array has the replica as its first axis.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import keras
from keras import ops

from n3fit.arrays import Tensor
from n3fit.compression.whitening import AnyTargets
from n3fit.model.loss import (
    chi2_and_constraints,
    constraint_penalty,
    positivity_by_set,
    regulariser,
)
from n3fit.model.network import DropoutState
from n3fit.model.predictions import FitModel, ModelShape, SharedInputs
from n3fit.runcard import Parameters
from n3fit.training.backend import backend
from n3fit.training.hyperparameters import LOG_INTERVAL, Hyperparameters
from n3fit.training.objective import replicas_last
from n3fit.training.optimisers import OPTIMISERS, Optimiser, per_replica

#: No epoch with a larger validation loss can be the best.
FIRST_BEST_LOSS = 1e9


class BestEpoch(NamedTuple):
    """The epoch with the lowest validation loss so far, among those that satisfy positivity."""

    weights: list[Tensor]
    #: Counted from 0; −1 while there is none.
    epoch: Tensor
    loss: Tensor
    validation_chi2: Tensor
    #: The epoch from which patience counts: this one, or a later one at which it was renewed.
    since: Tensor


class LoopState(NamedTuple):
    """What an epoch changes."""

    weights: list[Tensor]
    #: The optimiser's state for each weight, such as Adam's two running averages.
    slots: list[list[Tensor]]
    steps: Tensor
    best: BestEpoch


class ReplicaInputs(NamedTuple):
    """What a replica brings along, and the loop only reads."""

    fixed_weights: list[Tensor]
    #: The tables' constants, with this replica's correction.
    constants: Tensor
    targets: AnyTargets
    #: Without validation data, the "validation" χ² describes the training set.
    has_validation: Tensor
    #: The first best epoch needs an undivided validation χ² below this.
    threshold: Tensor
    seed: Tensor


class Metrics(NamedTuple):
    """The losses and the predictions at the weights of the `LoopState` that comes with them."""

    steps: Tensor
    training_loss: Tensor
    validation_loss: Tensor
    validation_chi2: Tensor
    rows: Tensor
    z: Tensor


@dataclass(frozen=True)
class LoopOptions:
    """What is compiled into the loop, beside the model."""

    optimiser: Optimiser
    has_dropout: bool
    has_regulariser: bool

    @classmethod
    def of(cls, parameters: Parameters) -> "LoopOptions":
        has_dropout = parameters.dropout > 0 and len(parameters.nodes_per_layer) > 2
        optimiser = OPTIMISERS[parameters.optimizer.optimizer_name]
        return cls(optimiser, has_dropout, parameters.regularizer is not None)


def is_running(state: LoopState, settings: Hyperparameters) -> Tensor:
    """Tell which replicas have both epochs and patience left. It works on NumPy values too."""
    waited = state.steps - 1 - state.best.since
    return (state.steps < settings.epochs) & (
        (state.best.epoch < 0) | (waited <= settings.patience)
    )


class EpochLoop:
    """`run` trains up to the next multiple of `LOG_INTERVAL` epochs, as one XLA program."""

    def __init__(self, shape: ModelShape, options: LoopOptions) -> None:
        self._model, self._shape, self._options = FitModel(shape), shape, options
        self.run = backend.compile(self._run)

    def _run(
        self,
        state: LoopState,
        inputs: ReplicaInputs,
        shared: SharedInputs,
        settings: Hyperparameters,
    ) -> tuple[LoopState, Metrics]:
        # Outside the loop, or XLA would transpose them anew in every epoch.
        inputs = inputs._replace(targets=replicas_last(inputs.targets))
        # A replica whose patience was renewed may have stopped within an interval.
        length = LOG_INTERVAL - state.steps % LOG_INTERVAL
        # Parameters of the theory move only after the warm-up, and need as long again to settle.
        earliest = 2 * settings.warm_up if self._shape.parameters else 0

        def epoch(count: Tensor, state: LoopState, _: Metrics) -> tuple[Tensor, LoopState, Metrics]:
            loss = partial(self._loss, state.steps, inputs, shared, settings)
            dropout = None
            if self._options.has_dropout:
                dropout = DropoutState(inputs.seed, state.steps, settings.dropout)
            gradients, (metrics, positivity) = backend.gradient(
                partial(loss, dropout), state.weights
            )
            if dropout is not None:
                _, (metrics, positivity) = loss(None, state.weights)
            state = _look_back(state, metrics, positivity, inputs, settings, earliest)
            # The last pass only reads, so that the metrics and the weights belong together.
            moves = is_running(state, settings) & (count < length)
            state = self._update(state, gradients, moves, settings)
            return ops.where(ops.any(moves), count + 1, LOG_INTERVAL + 1), state, metrics

        zeros = ops.zeros_like(state.best.loss)
        z = zeros[:, None] * shared.tables.shifts
        blank = Metrics(state.steps, zeros, zeros, zeros, inputs.constants, z)
        start = ops.zeros((), "int32"), state, blank
        _, state, metrics = ops.while_loop(lambda count, *_: count <= LOG_INTERVAL, epoch, start)
        return state, metrics

    def _loss(
        self,
        steps: Tensor,
        inputs: ReplicaInputs,
        shared: SharedInputs,
        settings: Hyperparameters,
        dropout: DropoutState | None,
        weights: list[Tensor],
    ) -> tuple[Tensor, tuple[Metrics, Tensor]]:
        """Return the sum of the replicas' losses, their metrics and their positivity penalties."""
        model, shape, first = self._model, self._shape, settings.first_multipliers
        growths = ops.cast(steps // LOG_INTERVAL, model.dtype)[:, None]
        multipliers = first * ops.exp(growths * settings.log_growth)
        (rows, z, prior), _ = model.stateless_call(
            weights,
            inputs.fixed_weights,
            shared,
            inputs.constants,
            steps < settings.warm_up,
            dropout,
        )
        training, validation, values = chi2_and_constraints(model, shape, z, shared, inputs.targets)
        loss = training + prior + constraint_penalty(shape, values, multipliers)
        if self._options.has_regulariser:
            kernels = set(map(id, model.pdf.network.kernels))
            for variable, weight in zip(model.trainable_variables, weights, strict=True):
                if id(variable) in kernels:
                    loss += regulariser(weight, settings.l1, settings.l2)
        # At the first λ, so that the validation loss does not grow with the multipliers.
        positivity = positivity_by_set(shape, values, first)
        stopping_loss = ops.where(
            inputs.has_validation, validation + ops.sum(positivity, axis=1), loss
        )
        metrics = Metrics(
            steps, loss, stopping_loss, validation, ops.transpose(rows), ops.transpose(z)
        )
        return ops.sum(loss), (metrics, positivity)

    def _update(
        self, state: LoopState, gradients: list[Tensor], moves: Tensor, settings: Hyperparameters
    ) -> LoopState:
        t = ops.cast(state.steps + 1, self._model.dtype)
        weights, slots = self._options.optimiser.update(
            state.weights, gradients, state.slots, t, settings
        )
        weights = [
            variable.constraint(weight) if variable.constraint else weight
            for variable, weight in zip(self._model.trainable_variables, weights, strict=True)
        ]
        new, old = (weights, slots, state.steps + 1), (state.weights, state.slots, state.steps)
        return LoopState._make([*_choose(moves, new, old), state.best])


def _look_back(
    state: LoopState,
    metrics: Metrics,
    positivity: Tensor,
    inputs: ReplicaInputs,
    settings: Hyperparameters,
    earliest: Tensor,
) -> LoopState:
    """Make the present weights the best ones, for each replica whose validation loss has fallen."""
    best, loss, chi2 = state.best, metrics.validation_loss, metrics.validation_chi2
    improved = (
        (state.steps > earliest)
        & ((best.epoch >= 0) | (chi2 < inputs.threshold))
        & (loss < best.loss - settings.stopping_delta)
        & ops.all(positivity < settings.positivity_threshold, axis=1)
    )
    present = BestEpoch(state.weights, state.steps - 1, loss, chi2, state.steps - 1)
    return state._replace(best=_choose(improved, present, best))


def _choose(replicas: Tensor, new: Any, old: Any) -> Any:
    """Take `new` for the replicas that the mask selects, and `old` for the others."""
    return keras.tree.map_structure(
        lambda a, b: ops.where(per_replica(replicas, a), a, b), new, old
    )
