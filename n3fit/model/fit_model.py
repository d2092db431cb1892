"""The whole model, from the x-grid to each replica's loss."""

from typing import NamedTuple

import keras
from keras import ops

from n3fit.arrays import Ints
from n3fit.model.architecture import Architecture
from n3fit.model.convolution import Convolution, Tables
from n3fit.model.dropout import Noise
from n3fit.model.grid import Grid
from n3fit.model.layer import Matrix, Tensor
from n3fit.model.loss import Loss, Terms
from n3fit.model.pdf import PdfModel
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
        architecture: Architecture,
        replicas: int,
        flavours: Ints,
        is_shared: list[bool],
        constraint_sizes: tuple[list[int], list[int]],
    ) -> None:
        super().__init__(name="fit", dtype=architecture.dtype)
        self.pdf = PdfModel(architecture, replicas)
        self.convolution = Convolution(flavours, architecture.dtype)
        self.loss_terms = Loss(is_shared, *constraint_sizes, architecture.dtype)
        self.parameters = architecture.parameters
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
        if self.parameters.regularizer:
            strengths = self.parameters.regularizer_args
            for kernel in self.pdf.network.kernels:
                penalty = strengths.l1 * ops.abs(kernel) + strengths.l2 * ops.square(kernel)
                loss += ops.sum(ops.reshape(penalty, (kernel.shape[0], -1)), axis=1)
        return FitOutput(loss, terms, ops.transpose(rows), ops.transpose(features))
