"""A bijection of the unit cube: couplings of rational-quadratic splines (arXiv:1906.04032)."""

import itertools

import keras
import numpy as np
from keras import ops

from n3fit.model.layer import Layer, Tensor

DTYPE = "float32"
BINS, NODES = 12, 32
#: The least width, height and slope of a bin. They keep the density above zero everywhere.
LEAST = 1e-4


def spline(x: Tensor, settings: Tensor, *, inverse: bool) -> tuple[Tensor, Tensor]:
    """Map x (n, d) by the splines of `settings` (n, d, 3 BINS + 1), which are identities at zero.

    Also return ln dy/dx of the forward map.
    """
    widths, heights = (
        LEAST + (1 - BINS * LEAST) * ops.softmax(settings[..., start : start + BINS])
        for start in (0, BINS)
    )
    slopes = LEAST + (1 - LEAST) * ops.exp(ops.clip(settings[..., 2 * BINS :], -10, 10))
    ends = ops.matmul(heights if inverse else widths, np.triu(np.ones((BINS, BINS), DTYPE)))
    # Masks pick each point's bin. Their gradient is a product, where a gather's is a scatter.
    index = ops.sum(ops.cast(x[..., None] >= ends[..., :-1], DTYPE), axis=-1, keepdims=True)
    numbers = np.arange(BINS, dtype=DTYPE)
    own, earlier = ops.cast(ops.equal(index, numbers), DTYPE), ops.cast(index > numbers, DTYPE)
    left, bottom = (ops.sum(each * earlier, axis=-1) for each in (widths, heights))
    width, height, first, last = (
        ops.sum(each * own, axis=-1)
        for each in (widths, heights, slopes[..., :-1], slopes[..., 1:])
    )
    mean = height / width
    if inverse:
        # The root of the quadratic, in a form that subtracts no near numbers.
        share = ops.clip((x - bottom) / height, 0, 1)
        b = first * (1 - share) - last * share
        root = ops.sqrt(b * b + 4 * mean * mean * share * (1 - share))
        t = ops.where(b >= 0, 2 * mean * share, root - b)
        t = t / (t + ops.where(b >= 0, root + b, 2 * mean * (1 - share)))
    else:
        t = ops.clip((x - left) / width, 0, 1)
    low, both, high = (1 - t) * (1 - t), t * (1 - t), t * t
    denominator = mean * (low + high) + (first + last) * both
    slope = (mean / denominator) ** 2 * (last * high + 2 * mean * both + first * low)
    if inverse:
        return left + width * t, ops.log(slope)
    return bottom + height * (mean * high + first * both) / denominator, ops.log(slope)


class Coupling(Layer):
    """Splines on some coordinates, which a network sets from the others."""

    def __init__(self, changed: list[bool], name: str) -> None:
        super().__init__(name, DTYPE)
        self._mask = np.array(changed, DTYPE)
        self._chosen = np.eye(len(changed), dtype=DTYPE)[:, changed]
        sizes = len(changed), NODES, NODES, sum(changed) * (3 * BINS + 1)
        activations = "silu", "silu", None
        self.network = [
            keras.layers.Dense(*each, dtype=DTYPE)
            for each in zip(sizes[1:], activations, strict=True)
        ]
        for layer, size in zip(self.network, sizes, strict=False):
            layer.build((None, size))

    def call(self, points: Tensor, *, inverse: bool) -> tuple[Tensor, Tensor]:
        kept = 1 - self._mask
        settings = (4 * points - 2) * kept
        for layer in self.network:
            settings = layer(settings)
        settings = ops.reshape(settings, (-1, self._chosen.shape[1], 3 * BINS + 1))
        moved, log_slopes = spline(ops.matmul(points, self._chosen), settings, inverse=inverse)
        return points * kept + ops.matmul(moved, self._chosen.T), ops.sum(log_slopes, axis=1)


class Flow(Layer):
    """It maps sampled points to uniform ones, or back with `inverse`, and gives ln density."""

    def __init__(self, dim: int) -> None:
        super().__init__("flow", DTYPE)
        # Splitting by each binary digit lets any coordinate act on any other (arXiv:2001.05486).
        splits = [
            [(axis >> digit) % 2 == side for axis in range(dim)]
            for digit in range(max(dim - 1, 1).bit_length())
            for side in (0, 1)
        ]
        splits = [split for split in splits if any(split)]
        chosen = itertools.islice(itertools.cycle(splits), max(len(splits), min(2 * dim, 4)))
        self.couplings = [Coupling(split, f"coupling_{n}") for n, split in enumerate(chosen)]

    def call(self, points: Tensor, *, inverse: bool) -> tuple[Tensor, Tensor]:
        log_density = 0.0
        for coupling in reversed(self.couplings) if inverse else self.couplings:
            points, log_slope = coupling(points, inverse=inverse)
            log_density += log_slope
        return points, log_density
