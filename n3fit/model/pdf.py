"""The PDF at the starting scale: network, preprocessing, basis rotation and sum rules."""

import keras
import numpy as np
from keras import ops

from n3fit.arrays import Floats
from n3fit.model.dropout import Noise
from n3fit.model.flavours import BasisRotation, SumRules
from n3fit.model.grid import Grid
from n3fit.model.layer import Tensor, Weights
from n3fit.model.network import CustomNetwork, DenseNetwork
from n3fit.model.preprocessing import Preprocessing
from n3fit.model.structure import Structure
from n3fit.runcard import Parameters


class PdfModel(keras.Model):
    def __init__(self, structure: Structure, replicas: int = 1) -> None:
        fitting, dtype, builder = structure.fitting, structure.dtype, structure.network
        super().__init__(name="pdf", dtype=dtype)
        self.feature_scaling = structure.has_scaling
        inputs = 1 if self.feature_scaling else 2
        self.network = (
            CustomNetwork(builder, inputs, len(fitting.basis), replicas, dtype)
            if builder
            else DenseNetwork(structure, inputs, replicas)
        )
        self.preprocessing = Preprocessing(fitting.basis, replicas, dtype)
        self.basis_rotation = BasisRotation(fitting, dtype)
        self.sum_rules = SumRules(fitting, dtype)
        self.built = True

    def call(self, grid: Grid, noise: Noise | None = None) -> Tensor:
        """Return xf (replicas, 14, x) in the evolution basis, at the points that were asked for."""
        points = grid.logs.shape[-1] - grid.weights.shape[-1] - 1
        outputs = self.network(grid.features, noise, points=points)
        if self.feature_scaling:
            # At x = 1 itself, rounding would leave the difference short of zero.
            outputs = ops.where(
                grid.logs[0] < 0, outputs - outputs[:, :, -1:], ops.zeros_like(outputs)
            )
        xf = self.basis_rotation(self.preprocessing(outputs, grid.logs))
        return self.sum_rules(xf, grid.weights)

    def draw(self, seed: int, parameters: Parameters) -> Weights:
        """Return the first weights of one replica, without the replica axis."""
        rng = np.random.default_rng(seed)
        draws = self.preprocessing.draw(rng) | self.network.draw(rng, parameters)
        return Weights(*([draws[id(v)].astype(v.dtype) for v in each] for each in self._groups))

    def read(self) -> Weights:
        """Return the weights of this model's first replica."""
        return Weights(*([v.numpy()[0] for v in each] for each in self._groups))

    def write(self, weights: Weights) -> None:
        """Give this model, built for one replica, that replica's weights."""
        for variables, values in zip(self._groups, weights, strict=True):
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value[None])

    def exponents(self, weights: Weights) -> Floats:
        """Pick α and β (2, flavours) out of one replica's weights."""
        variables = [id(variable) for group in self._groups for variable in group]
        values = [*weights.trainable, *weights.fixed]
        return np.reshape(values[variables.index(id(self.preprocessing.exponents))], (2, -1))

    @property
    def _groups(self) -> tuple[list[keras.Variable], list[keras.Variable]]:
        return self.trainable_variables, self.non_trainable_variables
