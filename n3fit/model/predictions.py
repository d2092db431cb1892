"""From the PDF to predictions and residuals, through the tables of `n3fit.compression`.

From here on replicas are the last axis, so that the large tables are the left factor of each
product, which is much the faster order. `n3fit/compression/tables.py` defines the symbols.
"""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from n3fit.arrays import Floats, Tensor
from n3fit.compression.low_rank import split_strips
from n3fit.compression.response import ResponseEntries
from n3fit.compression.tables import CompressedTables
from n3fit.compression.whitening import StructuredTarget, Targets
from n3fit.model.architecture import Architecture, InputGrid
from n3fit.model.layer import Matrix
from n3fit.model.network import DropoutState
from n3fit.model.parameters import ParameterLayer
from n3fit.model.pdf import PdfModel

#: During the warm-up, no denominator counts as less than this share of its t0 value.
DENOMINATOR_FLOOR = 0.25
#: Sums of up to this many terms are written out: XLA then fuses them, and is four times as fast.
UNROLLED = 64


class TableTensors(NamedTuple):
    """What an epoch reads of `CompressedTables`. As inputs, they are not compiled in."""

    #: Here f is (x, flavours) flattened, so that the zeros at small x come first.
    centre: Tensor
    constants: Tensor
    #: The Jacobian, with the projections P below it, cut into strips of rows. Each strip skips its
    #: leading columns of zeros, and so multiplies only the last entries of f.
    strips: list[Matrix]
    #: The quadratic forms k.
    forms: list[Tensor]
    numerators: Tensor
    denominators: Tensor
    shifts: Tensor
    #: The arrays of the `ResponseEntries`, if parameters of the theory are fitted.
    response: list[Tensor]

    @classmethod
    def of(cls, tables: CompressedTables) -> "TableTensors":
        def by_x(array: Floats) -> Floats:
            size = len(tables.centre)
            order = np.arange(size).reshape(len(tables.flavours), -1).T.ravel()
            return array[..., np.append(order, np.arange(size, array.shape[-1]))]

        projections = (group for stack in tables.projections for group in stack)
        stacked = by_x(np.vstack([tables.jacobian, *projections]))
        strips = [Matrix.of(strip) for strip in split_strips(stacked)]
        entries = tables.entries._replace(projection=by_x(tables.entries.projection))
        response = list(entries) if len(entries.powers) else []
        rest = tables.numerators, tables.denominators, tables.shifts, response
        return cls(by_x(tables.centre), tables.constants, strips, list(tables.forms), *rest)


class SharedInputs(NamedTuple):
    """The model's inputs that are the same for all replicas."""

    grid: InputGrid
    tables: TableTensors
    #: The matrices of those `BlockGroup`s that have one.
    whitenings: list[Matrix]
    #: What `Whitening.fold_grams` gives.
    fold_grams: list[Tensor]


class ModelShape(NamedTuple):
    """All that it takes to build a `FitModel`."""

    architecture: Architecture
    replicas: int
    #: The evolution flavours that the tables take.
    flavours: tuple[int, ...]
    #: For each `BlockGroup`, whether all replicas share its whitening.
    is_shared: tuple[bool, ...]
    #: The number of points in each positivity set, and in each integrability set.
    positivity: tuple[int, ...]
    integrability: tuple[int, ...]
    #: How many parameters of the theory are fitted.
    parameters: int = 0


class ModelOutput(NamedTuple):
    """The predictions of `CompressedTables`, each (n, replicas)."""

    rows: Tensor
    z: Tensor
    #: (replicas,): the χ² of the priors on the theory's parameters.
    prior: Tensor


class FitModel(keras.Model):
    """The whole model of a batch of replicas. Call it for predictions, then take `residuals`."""

    def __init__(self, shape: ModelShape) -> None:
        super().__init__(name="fit", dtype=shape.architecture.dtype)
        self.pdf = PdfModel(shape.architecture, shape.replicas)
        if shape.parameters:
            self.theory = ParameterLayer(shape.parameters, shape.replicas, shape.architecture.dtype)
        self.flavours = np.array(shape.flavours)
        self.constraints = sum(shape.positivity + shape.integrability)
        self.built = True

    def call(
        self,
        shared: SharedInputs,
        constants: Tensor,
        warming_up: Tensor,
        dropout: DropoutState | None = None,
    ) -> ModelOutput:
        """Return the compressed predictions.

        Each replica has its own `constants` (replicas, rows), which hold its correction towards
        the exact tables. Where `warming_up` (replicas,) is true, ratios have no poles: a random
        network often starts with a negative denominator, and could never cross its zero. The
        parameters of the theory then stay at their first values.
        """
        xf, tables = self.pdf(shared.grid, dropout), shared.tables
        f = ops.reshape(ops.transpose(ops.take(xf, self.flavours, axis=1)), (-1, xf.shape[0]))
        delta, prior = f - tables.centre[:, None], ops.zeros_like(f[0])
        if tables.response:
            t, prior = self.theory(warming_up)
            delta = ops.concatenate([delta, ResponseEntries(*tables.response).values(t, delta)])
        rows = ops.concatenate(
            [strip.times(delta[-strip.columns :], "jacobian") for strip in tables.strips]
        )
        if tables.forms:
            sizes = [constants.shape[1], *(k.shape[0] * k.shape[1] for k in tables.forms)]
            rows, *projected = ops.split(rows, np.cumsum(sizes)[:-1].tolist())
            terms = ops.concatenate(list(map(_quadratic, tables.forms, projected)))
            rows += ops.pad(terms, [(0, rows.shape[0] - terms.shape[0]), (0, 0)])
        rows += ops.transpose(constants)
        numerator = ops.take(rows, tables.numerators, 0)
        denominator = ops.take(rows, tables.denominators, 0)
        floor = DENOMINATOR_FLOOR * ops.take(tables.constants, tables.denominators, 0)[:, None]
        safe = ops.where(warming_up & (denominator / floor < 1), floor, denominator)
        return ModelOutput(rows, (numerator - tables.shifts[:, None] * denominator) / safe, prior)

    def residuals(
        self, z: Tensor, shared: SharedInputs, targets: Targets
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the training and validation residuals, and the values of the constraints.

        Each is (n, replicas), and a χ² is the sum of the squares of its residuals. Targets that are
        vectors come as (n, replicas) too, and matrices as (replicas, n, n).
        """
        if not isinstance(targets.training, StructuredTarget) and len(targets.training.shape) == 2:
            ends = np.cumsum([matrix.columns for matrix in shared.whitenings])
            *groups, constraints = ops.split(z, ends.tolist())
            whitened = whiten(groups, shared.whitenings)
            return whitened - targets.training, whitened - targets.validation, constraints
        data, constraints = ops.split(z, [z.shape[0] - self.constraints])
        training, validation = (_own_product(matrix, data) for matrix in targets)
        return training, validation, constraints


def whiten(groups: list[Tensor], whitenings: list[Matrix]) -> Tensor:
    """Multiply each group of z by its shared matrix."""
    pairs = zip(whitenings, groups, strict=True)
    return ops.concatenate([matrix.times(z, "whitening") for matrix, z in pairs])


def _own_product(matrix: Tensor | StructuredTarget, z: Tensor) -> Tensor:
    """Multiply each replica's column of z by that replica's matrix."""
    if not isinstance(matrix, StructuredTarget):
        return ops.einsum("rij,jr->ir", matrix, z)
    replicas, rows, _ = matrix.left.shape

    def flat(indices: Tensor) -> Tensor:
        return ops.ravel(indices * replicas + ops.arange(replicas, dtype="int32"))

    terms = ops.ravel(matrix.values) * ops.take(ops.ravel(z), flat(matrix.columns), 0)
    sums = ops.segment_sum(terms, flat(matrix.rows), rows * replicas)
    low_rank = _own_product(matrix.left, _own_product(matrix.right, z))
    return ops.reshape(sums, (rows, replicas)) + low_rank


def _quadratic(forms: Tensor, projected: Tensor) -> Tensor:
    """Return cᵀkc for each row of some groups. As k is symmetric, the gradient is just 2kc."""
    groups, rank, size, _ = forms.shape
    replicas = projected.shape[1]

    def terms(flat: Tensor) -> Tensor:
        c = ops.reshape(flat, (groups, rank, replicas))
        kc = ops.matmul(ops.reshape(forms, (groups, -1, rank)), c)
        kc = ops.reshape(kc, (groups, rank, size, replicas))

        def gradient(upstream: Tensor) -> Tensor:
            weights = ops.reshape(2 * upstream, (groups, 1, size, replicas))
            return ops.reshape(_dot(weights, kc, axis=2), flat.shape)

        return ops.reshape(_dot(c[:, :, None], kc, axis=1), (-1, replicas)), gradient

    with keras.name_scope("quadratic"):
        return ops.custom_gradient(terms)(projected)


def _dot(a: Tensor, b: Tensor, axis: int) -> Tensor:
    if a.shape[axis] > UNROLLED or a.shape[-1] == 1:
        return ops.sum(a * b, axis=axis)
    first, *others = (
        x * y for x, y in zip(ops.unstack(a, axis=axis), ops.unstack(b, axis=axis), strict=True)
    )
    return sum(others, first)
