"""The factor x^(1−α) (1−x)^β, which gives the network its behaviour at both ends."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from n3fit.arrays import Floats
from n3fit.model.layer import Layer, Tensor
from n3fit.runcard import BasisEntry


class Preprocessing(Layer):
    def __init__(self, basis: Sequence[BasisEntry], replicas: int, dtype: str) -> None:
        super().__init__("preprocessing", dtype)
        # All the α, then all the β. Each is a part of its own when gradients are clipped.
        ranges = [entry.smallx for entry in basis] + [entry.largex for entry in basis]
        self.low, self.high = np.array(ranges).T
        self.is_free = np.array([entry.trainable for entry in basis] * 2) & (self.low < self.high)
        self.exponents = self.add_weight(
            (replicas, len(ranges)),
            "zeros",
            trainable=bool(self.is_free.any()),
            constraint=self._clip,
            name="exponents",
        )

    def call(self, outputs: Tensor, logs: Tensor) -> Tensor:
        """Multiply `outputs` (replicas, flavours, x), given `logs` = (ln x, ln(1 − x))."""
        exponents = ops.convert_to_tensor(self.exponents)
        exponents = ops.where(self.is_free, exponents, ops.stop_gradient(exponents))
        alpha, beta = ops.split(exponents[:, :, None], 2, axis=1)
        return outputs * ops.exp((1 - alpha) * logs[0] + beta * logs[1])

    def draw(self, rng: np.random.Generator) -> dict[int, Floats]:
        """Return one replica's first values, without the replica axis, by `id` of the variable."""
        return {id(self.exponents): rng.uniform(self.low, self.high, self.low.shape)}

    def _clip(self, exponents: Tensor) -> Tensor:
        clipped = ops.clip(exponents, self.constant(self.low), self.constant(self.high))
        return ops.where(self.is_free, clipped, exponents)
