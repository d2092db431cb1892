"""The whole model, from the x-grid to each replica's loss."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from n3fit.model.convolution import Convolution, Tables
from n3fit.model.dropout import Noise
from n3fit.model.grid import Grid
from n3fit.model.layer import Matrix, Tensor
from n3fit.model.loss import Loss, Terms
from n3fit.model.pdf import PdfModel
from n3fit.model.structure import Structure
from n3fit.problem.panels import Targets


class FitInput(NamedTuple):
    """See `PdfModel`, `Convolution` and `Loss` for the meaning of each."""

    grid: Grid
    tables: Tables
    constants: Tensor
    guarded: Tensor
    whitenings: list[Matrix]
    targets: Targets
    first_multipliers: Tensor
    multipliers: Tensor
    #: The regulariser's strengths.
    l1: Tensor
    l2: Tensor


class FitOutput(NamedTuple):
    #: (replicas,): what the optimiser minimises.
    loss: Tensor
    terms: Terms
    #: (replicas, n) each.
    rows: Tensor
    features: Tensor


class FitModel(keras.Model):
    def __init__(
        self,
        structure: Structure,
        replicas: int,
        flavours: Sequence[int],
        is_shared: Sequence[bool],
        constraint_sizes: tuple[Sequence[int], Sequence[int]],
    ) -> None:
        super().__init__(name="fit", dtype=structure.dtype)
        self.pdf = PdfModel(structure, replicas)
        self.convolution = Convolution(np.array(flavours), structure.dtype)
        self.loss_terms = Loss(is_shared, *constraint_sizes, structure.dtype)
        self.structure = structure
        self.built = True

    def call(self, inputs: FitInput, noise: Noise | None = None) -> FitOutput:
        xf = self.pdf(inputs.grid, noise)
        rows, features = self.convolution(xf, inputs.tables, inputs.constants, inputs.guarded)
        terms = self.loss_terms(
            features,
            inputs.whitenings,
            inputs.targets,
            inputs.first_multipliers,
            inputs.multipliers,
        )
        loss = terms.training_chi2 + terms.constraints
        if self.structure.has_regulariser:
            for kernel in self.pdf.network.kernels:
                # Not `abs`, whose slope at zero would move absent units on some back ends.
                sign = ops.stop_gradient(ops.sign(kernel))
                penalty = (inputs.l1 * sign + inputs.l2 * kernel) * kernel
                loss += ops.sum(ops.reshape(penalty, (kernel.shape[0], -1)), axis=1)
        return FitOutput(loss, terms, ops.transpose(rows), ops.transpose(features))
