"""Keras's optimisers as pure functions, since each replica of a batch counts its own steps.

Each rule takes the gradient g, its slots, the step t (from 1) and the settings, and returns the
step per unit of learning rate with the new slots.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from keras import ops

from n3fit.model.layer import Tensor

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7

Slots: TypeAlias = list[Tensor]
Step: TypeAlias = tuple[Tensor, Slots]


class Momentum(Protocol):
    """The settings that SGD reads."""

    @property
    def momentum(self) -> Tensor: ...
    @property
    def nesterov(self) -> Tensor: ...


def _average(old: Tensor, new: Tensor, decay: float) -> Tensor:
    return old + (new - old) * (1 - decay)


def _power(base: float, t: Tensor) -> Tensor:
    return ops.exp(float(np.log(base)) * t)


def _unbiased(decay: float, t: Tensor) -> Tensor:
    """Return 1 − decay^t."""
    return -ops.expm1(float(np.log(decay)) * t)


#: The products μ_1···μ_t of Nadam's momenta. After 400 steps they no longer change 1 − product.
_MOMENTUM_PRODUCTS = np.cumprod([1, *BETA_1 * (1 - 0.5 * 0.96 ** np.arange(1, 401))])


def _nadam(g: Tensor, slots: Slots, t: Tensor, _: Momentum) -> Step:
    m, v = _average(slots[0], g, BETA_1), _average(slots[1], g * g, BETA_2)
    mu, next_mu = (BETA_1 * (1 - 0.5 * _power(0.96, at)) for at in (t, t + 1))
    products = ops.convert_to_tensor(_MOMENTUM_PRODUCTS, ops.dtype(g))
    product = ops.take(products, ops.minimum(ops.cast(t, "int32"), 400), axis=0)
    direction = next_mu / (1 - product * next_mu) * m + (1 - mu) / (1 - product) * g
    return direction / (ops.sqrt(v / _unbiased(BETA_2, t)) + EPSILON), [m, v]


def _adam(g: Tensor, slots: Slots, t: Tensor, _: Momentum) -> Step:
    moments = [_average(slots[0], g, BETA_1), _average(slots[1], g * g, BETA_2)]
    if len(slots) == 3:  # Amsgrad
        moments.append(ops.maximum(slots[2], moments[1]))
    correction = ops.sqrt(_unbiased(BETA_2, t)) / _unbiased(BETA_1, t)
    return correction * moments[0] / (ops.sqrt(moments[-1]) + EPSILON), moments


def _adamax(g: Tensor, slots: Slots, t: Tensor, _: Momentum) -> Step:
    m, peak = _average(slots[0], g, BETA_1), ops.maximum(BETA_2 * slots[1], ops.abs(g))
    return m / (_unbiased(BETA_1, t) * (peak + EPSILON)), [m, peak]


def _rmsprop(g: Tensor, slots: Slots, t: Tensor, _: Momentum) -> Step:
    v = _average(slots[0], g * g, 0.9)
    return g / ops.sqrt(v + EPSILON), [v]


def _adadelta(g: Tensor, slots: Slots, t: Tensor, _: Momentum) -> Step:
    v = _average(slots[0], g * g, 0.95)
    step = g * ops.sqrt(slots[1] + EPSILON) / ops.sqrt(v + EPSILON)
    return step, [v, _average(slots[1], step * step, 0.95)]


def _adagrad(g: Tensor, slots: Slots, t: Tensor, _: Momentum) -> Step:
    total = slots[0] + g * g
    return g / ops.sqrt(total + EPSILON), [total]


def _sgd(g: Tensor, slots: Slots, t: Tensor, settings: Momentum) -> Step:
    velocity = settings.momentum * slots[0] + g
    return ops.where(settings.nesterov, settings.momentum * velocity + g, velocity), [velocity]


class Optimiser(NamedTuple):
    rule: Callable[[Tensor, Slots, Tensor, Momentum], Step]
    default_rate: float
    #: The value at which each slot starts.
    slots: tuple[float, ...]


OPTIMISERS = {
    "Nadam": Optimiser(_nadam, 0.001, (0, 0)),
    "Adam": Optimiser(_adam, 0.01, (0, 0)),
    "Amsgrad": Optimiser(_adam, 0.01, (0, 0, 0)),
    "Adamax": Optimiser(_adamax, 0.001, (0, 0)),
    "RMSprop": Optimiser(_rmsprop, 0.01, (0,)),
    "Adadelta": Optimiser(_adadelta, 1.0, (0, 0)),
    "Adagrad": Optimiser(_adagrad, 0.001, (0.1,)),
    "SGD": Optimiser(_sgd, 0.01, (0,)),
}


def first_slots(name: str, candidates: Iterable[str]) -> tuple[float, ...]:
    """Return an optimiser's slots, padded for a program that can run any of `candidates`."""
    own = OPTIMISERS[name].slots
    return own + (0,) * (max(len(OPTIMISERS[each].slots) for each in candidates) - len(own))


def clip(gradient: Tensor, limit: Tensor) -> Tensor:
    """Scale each part of a gradient (replicas, parts, ...) down to a norm of at most `limit`."""
    axes = tuple(range(2, len(gradient.shape)))
    squares = gradient * gradient
    norm = ops.sqrt(ops.sum(squares, axis=axes, keepdims=True) if axes else squares)
    return gradient * (limit / ops.maximum(norm, limit))
