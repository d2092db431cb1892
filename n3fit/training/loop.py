"""The compiled loop: a stride of epochs for a batch, with the optimiser and the look-back inside.

Members never interact, and each has its own step count, so any of them can share a batch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import keras
from keras import ops

from n3fit.model.convolution import Tables
from n3fit.model.dropout import Noise
from n3fit.model.fit_model import FitInput, FitModel, FitOutput
from n3fit.model.grid import Grid
from n3fit.model.layer import Matrix, Tensor
from n3fit.problem.panels import Targets
from n3fit.training.backend import backend
from n3fit.training.optimisers import OPTIMISERS, clip
from n3fit.training.schedule import STRIDE, Schedule

#: No epoch with a larger look-back loss can be the best.
FIRST_BEST_LOSS = 1e9


class Best(NamedTuple):
    weights: list[Tensor]
    #: Counted from 0; −1 while there is none.
    epoch: Tensor
    loss: Tensor
    validation_chi2: Tensor
    #: The epoch from which patience counts: this one, or a later one at which it was renewed.
    since: Tensor


class State(NamedTuple):
    """What training changes. In the loop, each array has the member as its first axis."""

    weights: list[Tensor]
    slots: list[list[Tensor]]
    steps: Tensor
    best: Best


class Given(NamedTuple):
    """What a member brings along, and the loop only reads."""

    fixed_weights: list[Tensor]
    constants: Tensor
    targets: Targets
    #: Without validation data, the "validation" χ² describes the training set.
    has_validation: Tensor
    #: The first best epoch needs an undivided validation χ² below this.
    threshold: Tensor
    seed: Tensor


class Reading(NamedTuple):
    """The model's output at the weights of the `State` that comes with it."""

    steps: Tensor
    training_loss: Tensor
    validation_loss: Tensor
    validation_chi2: Tensor
    rows: Tensor
    features: Tensor


class Shared(NamedTuple):
    grid: Grid
    tables: Tables
    whitenings: list[Matrix]
    schedule: Schedule


def is_running(state: State, schedule: Schedule) -> Tensor:
    """Tell who has both epochs and patience left. It works on NumPy arrays too."""
    waited = state.steps - 1 - state.best.since
    return (state.steps < schedule.epochs) & (
        (state.best.epoch < 0) | (waited <= schedule.patience)
    )


def compile_stride(model: FitModel) -> Callable[[State, Given, Shared], tuple[State, Reading]]:
    def stride(state: State, given: Given, shared: Shared) -> tuple[State, Reading]:
        # The loss wants the members of vectors last. XLA would transpose them anew in every epoch.
        targets = keras.tree.map_structure(
            lambda each: ops.transpose(each) if len(each.shape) == 2 else each, given.targets
        )
        given = given._replace(targets=targets)

        # A member whose patience was renewed may have stopped within a stride.
        length = STRIDE - state.steps % STRIDE

        def one_pass(count: Tensor, state: State, _: Reading) -> tuple[Tensor, State, Reading]:
            gradients, output = _evaluate(model, state, given, shared)
            state, reading = _look_back(state, output, given, shared.schedule)
            # The last pass only reads, so that the reading and the weights belong together.
            moves = is_running(state, shared.schedule) & (count < length)
            state = _update(model, state, gradients, moves, shared.schedule)
            return ops.where(ops.any(moves), count + 1, STRIDE + 1), state, reading

        zeros = ops.zeros_like(state.best.loss)
        features = zeros[:, None] * shared.tables.shifts
        start = (
            ops.zeros((), "int32"),
            state,
            Reading(state.steps, zeros, zeros, zeros, given.constants, features),
        )
        _, state, reading = ops.while_loop(lambda count, *_: count <= STRIDE, one_pass, start)
        return state, reading

    return backend.compile(stride)


def _evaluate(
    model: FitModel, state: State, given: Given, shared: Shared
) -> tuple[list[Tensor], FitOutput]:
    first, log_growth = shared.schedule.first_multipliers, shared.schedule.log_growth
    strides = ops.cast(state.steps // STRIDE, model.dtype)[:, None]
    multipliers = first * ops.exp(strides * log_growth)
    guarded = state.steps < shared.schedule.warm_up
    inputs = FitInput(
        shared.grid,
        shared.tables,
        given.constants,
        guarded,
        shared.whitenings,
        given.targets,
        first,
        multipliers,
        shared.schedule.l1,
        shared.schedule.l2,
    )

    def run(weights: list[Tensor], noise: Noise | None) -> tuple[Tensor, FitOutput]:
        output, _ = model.stateless_call(weights, given.fixed_weights, inputs, noise)
        return ops.sum(output.loss), output

    noise = None
    if model.structure.has_dropout:
        noise = Noise(given.seed, state.steps, shared.schedule.dropout)
    gradients, output = backend.gradient(lambda weights: run(weights, noise), state.weights)
    return gradients, output if noise is None else run(state.weights, None)[1]


def _look_back(
    state: State, output: FitOutput, given: Given, schedule: Schedule
) -> tuple[State, Reading]:
    best, chi2, positivity = state.best, output.terms.validation_chi2, output.terms.positivity
    loss = ops.where(given.has_validation, chi2 + ops.sum(positivity, axis=1), output.loss)
    improved = (
        (state.steps > 0)
        & ((best.epoch >= 0) | (chi2 < given.threshold))
        & (loss < best.loss - schedule.stopping_delta)
        & ops.all(positivity < schedule.positivity_threshold, axis=1)
    )
    best = _choose(
        improved, Best(state.weights, state.steps - 1, loss, chi2, state.steps - 1), best
    )
    return state._replace(best=best), Reading(
        state.steps, output.loss, loss, chi2, output.rows, output.features
    )


def _update(
    model: FitModel, state: State, gradients: list[Tensor], moves: Tensor, schedule: Schedule
) -> State:
    t, names = ops.cast(state.steps + 1, model.dtype), model.structure.optimisers

    def step_with(name: str) -> tuple[list[Tensor], list[list[Tensor]]]:
        rule, used = OPTIMISERS[name].rule, len(OPTIMISERS[name].slots)
        weights, slots = [], []
        for variable, weight, gradient, own in zip(
            model.trainable_variables, state.weights, gradients, state.slots, strict=True
        ):
            clipped = clip(gradient, schedule.clipnorm)
            step, changed = rule(clipped, own[:used], _per(weight, t), schedule)
            weight = weight - schedule.learning_rate * step
            weights.append(variable.constraint(weight) if variable.constraint else weight)
            slots.append([*changed, *own[used:]])
        return weights, slots

    if len(names) == 1:
        weights, slots = step_with(names[0])
    else:
        places = [names.index(name) if name in names else 0 for name in OPTIMISERS]
        place = ops.take(ops.array(places, "int32"), schedule.optimiser, axis=0)
        weights, slots = ops.switch(place, [partial(step_with, name) for name in names])
    moved = _choose(
        moves, (weights, slots, state.steps + 1), (state.weights, state.slots, state.steps)
    )
    return State._make([*moved, state.best])


def _choose(members: Tensor, new: Any, old: Any) -> Any:
    return keras.tree.map_structure(lambda a, b: ops.where(_per(a, members), a, b), new, old)


def _per(tensor: Tensor, values: Tensor) -> Tensor:
    """Shape one value per member so that it broadcasts against `tensor`."""
    return ops.reshape(values, (-1,) + (1,) * (len(tensor.shape) - 1))
