"""From the PDF to predictions, through the tables of `n3fit.problem.fast_tables`.

From here on replicas are the last axis, so that the tables are the left factor of each product.
"""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from n3fit.arrays import Floats, Ints
from n3fit.model.layer import Layer, Matrix, Tensor
from n3fit.problem.bands import split_bands
from n3fit.problem.fast_tables import FastTables

#: While a replica is guarded, no denominator counts as less than this share of its t0 value.
DENOMINATOR_FLOOR = 0.25
#: Sums of up to this many terms are written out: XLA then fuses them, and is four times as fast.
UNROLLED = 64


class Tables(NamedTuple):
    """What an epoch reads of `FastTables`. As inputs, they are not compiled in."""

    #: Here f is (x, flavours) flattened, so that the zeros at small x come first.
    centre: Tensor
    constants: Tensor
    #: The Jacobian above the projections, in bands that each take the end of f.
    bands: list[Matrix]
    forms: list[Tensor]
    numerators: Tensor
    denominators: Tensor
    shifts: Tensor

    @classmethod
    def of(cls, fast: FastTables) -> "Tables":
        def by_x(array: Floats) -> Floats:
            parts = array.reshape(*array.shape[:-1], len(fast.flavours), -1)
            return parts.swapaxes(-1, -2).reshape(array.shape)

        stacked = np.vstack(
            [fast.jacobian, *(group for each in fast.projections for group in each)]
        )
        bands = [Matrix.of(band) for band in split_bands(by_x(stacked))]
        rest = fast.numerators, fast.denominators, fast.shifts
        return cls(by_x(fast.centre), fast.constants, bands, list(fast.forms), *rest)


class Convolution(Layer):
    def __init__(self, flavours: Ints, dtype: str) -> None:
        super().__init__("convolution", dtype)
        self.flavours = flavours

    def call(
        self, xf: Tensor, tables: Tables, constants: Tensor, guarded: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the rows and the features, each (n, replicas), of xf (replicas, 14, x).

        Each replica has its own `constants` (replicas, rows), which hold its correction towards
        the exact tables. Where `guarded` (replicas,) is true, ratios have no poles: a random
        network often starts with a negative denominator, and could never cross its zero.
        """
        f = ops.reshape(ops.transpose(ops.take(xf, self.flavours, axis=1)), (-1, xf.shape[0]))
        delta = f - tables.centre[:, None]
        linear = ops.concatenate(
            [band.times(delta[-band.columns :], "jacobian") for band in tables.bands]
        )
        sizes = [constants.shape[1], *(each.shape[0] * each.shape[1] for each in tables.forms)]
        rows = linear
        if tables.forms:
            rows, *projected = ops.split(linear, np.cumsum(sizes)[:-1].tolist())
            terms = ops.concatenate(list(map(_quadratic, tables.forms, projected)))
            rows += ops.pad(terms, [(0, rows.shape[0] - terms.shape[0]), (0, 0)])
        rows += ops.transpose(constants)
        above, below = (ops.take(rows, at, 0) for at in (tables.numerators, tables.denominators))
        floor = DENOMINATOR_FLOOR * ops.take(tables.constants, tables.denominators, 0)[:, None]
        safe = ops.where(guarded & (below / floor < 1), floor, below)
        return rows, (above - tables.shifts[:, None] * below) / safe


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
