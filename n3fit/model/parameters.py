"""The theory's parameters as weights of the model, which follow those of the PDF.

A replica has t = (θ − θ₀)/unit = start + free × w, where only w is trained. The start is the centre
of its prior, which adds (stiffness × w)² to the loss.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from n3fit.arrays import Floats, Tensor, Weights
from n3fit.model.layer import Layer
from n3fit.problem.replica import ReplicaData
from n3fit.theory import Response


class ParameterWeights(NamedTuple):
    """Those of one replica, or of a batch. They are NumPy's arrays or the backend's tensors."""

    #: (..., K)
    w: Tensor
    #: (..., 3, K): `start`, `free` and `stiffness`.
    settings: Tensor

    @classmethod
    def first(cls, response: Response, replica: ReplicaData) -> "ParameterWeights":
        reference, unit, width = map(response.column, ("reference", "unit", "width"))
        settings = [(replica.centres - reference) / unit, replica.is_free, unit / width]
        return cls(np.zeros(len(unit)), np.array(settings))

    @property
    def free(self) -> Tensor:
        """1, or 0 for a parameter that is held at a value."""
        return self.settings[..., 1, :]

    @property
    def stiffness(self) -> Tensor:
        """The unit divided by the prior's width, or 0 without a prior."""
        return self.settings[..., 2, :]

    @property
    def t(self) -> Tensor:
        return self.settings[..., 0, :] + self.free * self.w

    @property
    def prior_residuals(self) -> Tensor:
        return self.stiffness * self.w

    def values(self, response: Response) -> Floats:
        """Return θ (K,)."""
        values: Floats = response.column("reference") + response.column("unit") * self.t
        # A value that is held must come back as it was given, even at the end of the range.
        return np.where(self.free, values, np.round(values, 12))

    def after(self, pdf: Weights) -> Weights:
        """Return the weights of the whole model. Without parameters, they are those of the PDF."""
        if not self.w.size:
            return pdf
        return Weights([*pdf.trainable, self.w], [*pdf.fixed, self.settings])


def split_weights(weights: Weights, response: Response) -> tuple[Weights, ParameterWeights]:
    """Undo `ParameterWeights.after`."""
    if not response.parameters:
        return weights, ParameterWeights(np.zeros(0), np.zeros((3, 0)))
    (*trainable, w), (*fixed, settings) = weights
    return Weights(trainable, fixed), ParameterWeights(w, settings)


class ParameterLayer(Layer):
    """Holds the `ParameterWeights` of a batch of replicas in a Keras model."""

    def __init__(self, count: int, replicas: int, dtype: str) -> None:
        super().__init__("theory_parameters", dtype)
        self.w = self.add_weight((replicas, count), "zeros", name="w")
        self.settings = self.add_weight((replicas, 3, count), "zeros", trainable=False)

    def call(self, warming_up: Tensor) -> tuple[Tensor, Tensor]:
        """Return t (K, replicas) and the priors' χ². Where `warming_up`, w has no gradient."""
        w, settings = map(ops.convert_to_tensor, (self.w, self.settings))
        own = ParameterWeights(ops.where(warming_up[:, None], ops.stop_gradient(w), w), settings)
        return ops.transpose(own.t), ops.sum(ops.square(own.prior_residuals), axis=1)
