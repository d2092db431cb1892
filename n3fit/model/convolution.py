"""From the PDF to predictions, through the tables of `n3fit.problem.fast_tables`."""

from typing import NamedTuple

import numpy as np
from keras import ops

from n3fit.arrays import Ints
from n3fit.model.layer import Layer, Tensor, quadratic_terms
from n3fit.problem.fast_tables import FastTables

#: While a replica is guarded, no denominator counts as less than this share of its t0 value.
DENOMINATOR_FLOOR = 0.25


class Tables(NamedTuple):
    """What an epoch reads of `FastTables`. As inputs, they are not compiled in."""

    centre: Tensor
    constants: Tensor
    #: (n, f): the Jacobian above the projections; and its transpose.
    linear: Tensor
    transposed: Tensor
    forms: Tensor
    numerators: Tensor
    denominators: Tensor
    shifts: Tensor

    @classmethod
    def of(cls, fast: FastTables) -> "Tables":
        stacked = np.vstack([fast.jacobian, *fast.projections])
        rest = fast.forms, fast.numerators, fast.denominators, fast.shifts
        return cls(fast.centre, fast.constants, stacked, stacked.T, *rest)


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
        # Here replicas are the last axis, so that the tables are the left factor of each product.
        replicas = xf.shape[0]
        f = ops.reshape(
            ops.transpose(ops.take(xf, self.flavours, axis=1), (1, 2, 0)), (-1, replicas)
        )
        linear = _product(tables.linear, tables.transposed, f - tables.centre[:, None])
        rows, projected = ops.split(linear, [constants.shape[1]])
        rows += ops.transpose(constants)
        groups, rank, size, _ = tables.forms.shape
        if groups:
            projected = ops.reshape(projected, (groups, rank, replicas))
            product = ops.matmul(ops.reshape(tables.forms, (groups, -1, rank)), projected)
            product = ops.reshape(product, (groups, rank, size, replicas))
            terms = ops.sum(quadratic_terms(projected[:, :, None], product), axis=1)
            terms = ops.reshape(terms, (-1, replicas))
            rows += ops.pad(terms, [(0, rows.shape[0] - groups * size), (0, 0)])
        above, below = (ops.take(rows, at, 0) for at in (tables.numerators, tables.denominators))
        floor = DENOMINATOR_FLOOR * ops.take(tables.constants, tables.denominators, 0)[:, None]
        safe = ops.where(guarded & (below / floor < 1), floor, below)
        return ops.transpose(rows), ops.transpose((above - tables.shifts[:, None] * below) / safe)


def _product(matrix: Tensor, transposed: Tensor, columns: Tensor) -> Tensor:
    """Return matrix @ columns, with `transposed` @ upstream as its gradient.

    XLA repacks a product's right factor at every call, so the large one must always be on the left.
    """

    def product(columns: Tensor) -> Tensor:
        return ops.matmul(matrix, columns), lambda upstream: ops.matmul(transposed, upstream)

    return ops.custom_gradient(product)(columns)
