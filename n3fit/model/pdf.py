"""From weights to the PDF at the starting scale Q0, as in NNPDF4.0 (arXiv:2109.02653)::

    x f_k(x) = A_k x^(1 − α_k) (1 − x)^β_k NN_k(x)

The network NN has one output for each fitted flavour k. The preprocessing factor gives it the right
behaviour at both ends, and the sum rules fix the normalisations A.
"""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from n3fit.arrays import Floats, Tensor, Weights
from n3fit.flavours import sum_rule_coefficients
from n3fit.model.architecture import Architecture, InputGrid
from n3fit.model.layer import Layer
from n3fit.model.network import DropoutState
from n3fit.problem.replica import ReplicaData
from n3fit.runcard import BasisEntry, Fitting, Parameters
from n3fit.xgrids import EXPORT_X


class PdfModel(keras.Model):
    """The PDFs of a batch of replicas. Stored weights go by the names of its layers' classes."""

    def __init__(self, architecture: Architecture, replicas: int = 1) -> None:
        fitting, dtype = architecture.fitting, architecture.dtype
        super().__init__(name="pdf", dtype=dtype)
        self.feature_scaling = architecture.inputs == 1
        self.network = architecture.network.build(architecture.inputs, replicas, dtype)
        self.preprocessing = Preprocessing(fitting.basis, replicas, dtype)
        self.photon = Photon(replicas, dtype) if architecture.has_photon else None
        self.basis_rotation = BasisRotation(architecture.rotation, dtype)
        self.sum_rules = SumRules(fitting, replicas, dtype)
        self.built = True

    def call(
        self, grid: InputGrid, dropout: DropoutState | None = None, normalise: bool = True
    ) -> Tensor:
        """Return xf (replicas, 14, x) in the evolution basis, at the points that were asked for.

        Without `normalise`, return the fitted flavours with A = 1 and any photon, at all points.
        """
        # The grid has those points, then the nodes of the sum rules, and last x = 1.
        points = grid.logs.shape[-1] - grid.weights.shape[-1] - 1
        outputs = self.network(grid.features, dropout, points=points)
        if self.feature_scaling:
            # There is no (1 − x)^β, so NN(1) is subtracted. At x = 1 the result is exactly zero.
            outputs = ops.where(
                grid.logs[0] < 0, outputs - outputs[:, :, -1:], ops.zeros_like(outputs)
            )
        xf = self.preprocessing(outputs, grid.logs)
        if self.photon:
            xf = self.photon(xf, grid.photon)
        return self.sum_rules(self.basis_rotation(xf), grid.weights) if normalise else xf

    def draw(self, seed: int, parameters: Parameters) -> Weights:
        """Return the first weights of one replica."""
        rng = np.random.default_rng(seed)
        draws = self.preprocessing.draw(rng) | self.network.draw(rng, parameters)
        draws |= {id(v): np.zeros(v.shape[1:]) for v in self._given}
        return Weights(*([draws[id(v)].astype(v.dtype) for v in group] for group in self._groups))

    def given(self, weights: Weights, replica: ReplicaData) -> Weights:
        """Put in what a replica is given and does not fit: its photon, or its axial charges."""
        if not self._given:
            return weights
        values = replica.photon if self.photon else replica.charges
        return weights._replace(fixed=[*weights.fixed[:-1], np.asarray(values, self.dtype)])

    @property
    def _given(self) -> list[keras.Variable]:
        """The variable that holds that, if there is one. It is the last of the fixed ones."""
        return list((self.photon or self.sum_rules).weights)

    def read(self) -> Weights:
        """Return the weights of this model's first replica."""
        return Weights(*([variable.numpy()[0] for variable in group] for group in self._groups))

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


class Preprocessing(Layer):
    """The factor x^(1 − α) (1 − x)^β. Each replica draws α and β from the runcard's ranges."""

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
        """Return one replica's first values, by the `id` of the variable."""
        return {id(self.exponents): rng.uniform(self.low, self.high, self.low.shape)}

    def _clip(self, exponents: Tensor) -> Tensor:
        clipped = ops.clip(exponents, self.constant(self.low), self.constant(self.high))
        return ops.where(self.is_free, clipped, exponents)


class Photon(Layer):
    """Appends each replica's own photon, which is fixed, to the fitted flavours."""

    def __init__(self, replicas: int, dtype: str) -> None:
        super().__init__("photon", dtype)
        self.values = self.add_weight((replicas, len(EXPORT_X)), "zeros", trainable=False)

    def call(self, xf: Tensor, interpolation: Tensor) -> Tensor:
        photon = ops.matmul(ops.convert_to_tensor(self.values), interpolation)
        return ops.concatenate([xf, photon[:, None]], axis=1)


class BasisRotation(Layer):
    """From the fitted flavours (replicas, fitted, x) to the evolution basis (replicas, 14, x)."""

    def __init__(self, matrix: Floats, dtype: str) -> None:
        super().__init__("basis_rotation", dtype)
        self.matrix = matrix

    def call(self, xf: Tensor) -> Tensor:
        return ops.matmul(self.constant(self.matrix), xf)


class SumRules(Layer):
    """Scales the gluon and the valence flavours so that momentum and quark numbers add up::

    ∫ x (Σ + g + γ) dx = 1,    ∫ V dx = ∫ V8 dx = 3,    ∫ V3 dx = 1

    In a polarised fit it scales T3 and T8 instead, to each replica's own axial charges.
    """

    def __init__(self, fitting: Fitting, replicas: int, dtype: str) -> None:
        super().__init__("sum_rules", dtype)
        self.constants, self.linear = sum_rule_coefficients(fitting.sum_rules)
        self.scaled, self.charges = self.constants != 0, None
        if fitting.sum_rules == "TSR":
            self.charges = self.add_weight((replicas, 2), "zeros", trainable=False)

    def call(self, xf: Tensor, weights: Tensor) -> Tensor:
        """Normalise xf (replicas, 14, x) by its values at the quadrature nodes, and drop those."""
        points = xf.shape[-1] - weights.shape[-1] - 1
        integrals = ops.sum(xf[:, :, points:-1] * weights, axis=-1)
        targets = self.constant(self.constants) + ops.matmul(
            integrals, self.constant(self.linear.T)
        )
        if self.charges is not None:
            places = self.constant(np.eye(14)[self.scaled])
            targets = ops.matmul(ops.convert_to_tensor(self.charges), places)
        one = ops.ones_like(integrals)
        factors = ops.where(self.scaled, targets, one) / ops.where(self.scaled, integrals, one)
        return xf[:, :, :points] * factors[:, :, None]
