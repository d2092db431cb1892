"""Activations by name. They act on tensors (..., units, x)."""

from collections.abc import Callable
from typing import TypeAlias

import keras
import numpy as np
from keras import ops

from n3fit.model.layer import Tensor
from n3fit.runcard import CUSTOM_ACTIVATIONS

Activation: TypeAlias = Callable[[Tensor], Tensor]

_OURS: dict[str, Activation] = {
    "square": ops.square,
    "leaky_relu": lambda h: ops.maximum(h, 0.2 * h),
    "modified_tanh": lambda h: ops.abs(h) * ops.tanh(h),
    "square_singlet": lambda h: ops.where(np.arange(h.shape[-2])[:, None] < 2, h * h, h),
}


def activation(name: str) -> Activation:
    function: Activation = (CUSTOM_ACTIVATIONS | _OURS).get(name) or keras.activations.get(name)
    return function
