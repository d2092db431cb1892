"""The terms of the loss, for each replica. None is divided by the number of points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from n3fit.model.layer import Layer, Tensor, quadratic_terms

#: The slope that positivity keeps where it is met.
ELU_SLOPE = 1e-7


class Terms(NamedTuple):
    #: (replicas,)
    training_chi2: Tensor
    validation_chi2: Tensor
    #: Positivity and integrability at the present multipliers.
    constraints: Tensor
    #: (replicas, sets): positivity at the first multipliers.
    positivity: Tensor


class Loss(Layer):
    """χ² = zᵀGz, with Σ elu(−λy) over positivity points and Σ (λy)² over integrability points."""

    def __init__(self, positivity: Sequence[int], integrability: Sequence[int], dtype: str) -> None:
        """Take the number of points in each set of the two kinds."""
        super().__init__("loss", dtype)
        sets = np.repeat(
            np.arange(len(positivity) + len(integrability)), [*positivity, *integrability]
        )
        self.is_positivity = sets < len(positivity)
        self.membership = np.equal.outer(sets, np.arange(len(positivity)))

    def call(self, features: Tensor, grams: list[Tensor], first: Tensor, present: Tensor) -> Terms:
        """Evaluate features (replicas, n).

        `grams` are the diagonal blocks (replicas, m, 2m) of G for training and validation side by
        side. `first` and `present` hold the λ of each constraint point.
        """
        *panels, values = ops.split(
            features, np.cumsum([g.shape[1] for g in grams]).tolist(), axis=1
        )
        products = [
            ops.reshape(ops.matmul(panel[:, None], gram), (panel.shape[0], 2, -1))
            for panel, gram in zip(panels, grams, strict=True)
        ]
        data = ops.concatenate(panels, axis=1)[:, None]
        chi2 = ops.sum(quadratic_terms(data, ops.concatenate(products, axis=2)), axis=2)
        scaled = present * values
        penalties = ops.where(self.is_positivity, _elu(-scaled), ops.square(scaled))
        positivity = ops.matmul(_elu(-first * values), self.constant(self.membership))
        return Terms(chi2[:, 0], chi2[:, 1], ops.sum(penalties, axis=1), positivity)


def _elu(z: Tensor) -> Tensor:
    return ops.where(z > 0, z, ELU_SLOPE * (ops.exp(ops.minimum(z, 0.0)) - 1))
