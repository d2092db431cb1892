"""From the PDF to predictions, through the tables of `n3fit.problem.fast_tables`."""

from typing import NamedTuple

from keras import ops

from n3fit.arrays import Ints
from n3fit.model.layer import Layer, Tensor, quadratic_terms


class Tables(NamedTuple):
    """The fields of `FastTables` that an epoch reads. As inputs, they are not compiled in."""

    centre: Tensor
    jacobian: Tensor
    projections: Tensor
    forms: Tensor
    numerators: Tensor
    denominators: Tensor
    shifts: Tensor


class Convolution(Layer):
    def __init__(self, flavours: Ints, dtype: str) -> None:
        super().__init__("convolution", dtype)
        self.flavours = flavours

    def call(self, xf: Tensor, tables: Tables, constants: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows and the features of xf (replicas, 14, x).

        Each replica has its own `constants` (replicas, rows), which hold its correction towards
        the exact tables.
        """
        replicas = xf.shape[0]
        delta = ops.reshape(ops.take(xf, self.flavours, axis=1), (replicas, -1)) - tables.centre
        rows = constants + ops.einsum("rf,nf->rn", delta, tables.jacobian)
        groups, rank, _, size = tables.forms.shape
        if groups:
            projected = ops.einsum("rf,gkf->grk", delta, tables.projections)
            product = ops.matmul(projected, ops.reshape(tables.forms, (groups, rank, -1)))
            product = ops.reshape(product, (groups, replicas, rank, size))
            terms = ops.sum(quadratic_terms(projected[..., None], product), axis=2)
            terms = ops.reshape(ops.transpose(terms, (1, 0, 2)), (replicas, -1))
            rows += ops.pad(terms, [(0, 0), (0, rows.shape[1] - groups * size)])
        above, below = (ops.take(rows, at, axis=1) for at in (tables.numerators, tables.denominators))
        return rows, above / below - tables.shifts
