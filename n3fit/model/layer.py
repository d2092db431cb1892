"""What all our layers share."""

from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np
from keras import ops

from n3fit.arrays import Floats

#: A tensor of whichever back end Keras runs on.
Tensor: TypeAlias = Any


class Weights(NamedTuple):
    """Values for a model's variables, in Keras's order.

    Each has the shape (replicas, parts, ...), where a part's gradient is clipped as a whole.
    """

    trainable: list[Tensor]
    fixed: list[Tensor]


class Layer(keras.Layer):
    """A layer whose weights are made on construction, since no shape depends on the input."""

    def __init__(self, name: str, dtype: str) -> None:
        super().__init__(name=name, dtype=dtype)
        self.built = True

    def draw(self, rng: np.random.Generator) -> dict[int, Floats]:
        """Return one replica's first values, without the replica axis, by `id` of the variable."""
        return {}

    def constant(self, values: Any) -> Tensor:
        return ops.convert_to_tensor(np.asarray(values, self.compute_dtype))


def quadratic_terms(vector: Tensor, product: Tensor) -> Tensor:
    """Return the terms v_i (Kv)_i of vᵀKv, given `product` = Kv with K symmetric.

    Their sum has the right gradient, 2Kv, without a backward pass through K. Second derivatives
    are wrong.
    """
    return ops.stop_gradient(product) * (2 * vector - ops.stop_gradient(vector))
