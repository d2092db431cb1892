"""From the PDF to predictions, through the tables of `n3fit.problem.fast_tables`."""

from typing import NamedTuple

from keras import ops

from n3fit.arrays import Ints
from n3fit.model.layer import Layer, Tensor, quadratic_terms

#: While a replica is guarded, no denominator counts as less than this share of its t0 value.
DENOMINATOR_FLOOR = 0.25


class Tables(NamedTuple):
    """The fields of `FastTables` that an epoch reads. As inputs, they are not compiled in."""

    centre: Tensor
    constants: Tensor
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

    def call(
        self, xf: Tensor, tables: Tables, constants: Tensor, guarded: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the rows and the features of xf (replicas, 14, x).

        Each replica has its own `constants` (replicas, rows), which hold its correction towards
        the exact tables. Where `guarded` (replicas,) is true, ratios have no poles: a random
        network often starts with a negative denominator, and could never cross its zero.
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
        above, below = (
            ops.take(rows, at, axis=1) for at in (tables.numerators, tables.denominators)
        )
        floor = DENOMINATOR_FLOOR * ops.take(tables.constants, tables.denominators, axis=0)
        safe = ops.where(guarded[:, None] & (below / floor < 1), floor, below)
        return rows, (above - tables.shifts * below) / safe
