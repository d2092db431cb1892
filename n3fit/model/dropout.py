"""Dropout whose draws depend on a replica's seed and epoch, never on its batch or back end."""

from typing import NamedTuple

import numpy as np
from keras import ops

from n3fit.model.layer import Tensor


class Noise(NamedTuple):
    """What one epoch's dropout is drawn from."""

    #: int32 (replicas,)
    seeds: Tensor
    steps: Tensor
    #: The share of units that is dropped.
    rate: Tensor


def dropout(hidden: Tensor, noise: Noise, points: int) -> Tensor:
    """Drop units of `hidden` (replicas, parts, units, x) at the first `points` values of x.

    The others are quadrature nodes: too few for noise to average out of the sum rules.
    """
    counters = np.arange(np.prod(hidden.shape[1:]), dtype=np.int32).reshape(hidden.shape[1:])
    keys = _hash(_hash(noise.seeds) + noise.steps)
    draws = ops.bitwise_and(_hash(keys[:, None, None, None] + _hash(counters)), 2**24 - 1)
    kept = draws >= ops.cast(ops.round(noise.rate * 2**24), "int32")
    dropped = ops.where(kept, hidden / (1 - noise.rate), ops.zeros_like(hidden))
    return ops.where(np.arange(hidden.shape[-1]) < points, dropped, hidden)


def _hash(value: Tensor) -> Tensor:
    """Scramble int32 values by the public-domain finaliser of MurmurHash3."""
    for shift, factor in ((16, 0x85EBCA6B - 2**32), (13, 0xC2B2AE35 - 2**32), (16, 1)):
        high_bits = ops.bitwise_and(ops.right_shift(value, shift), 2 ** (32 - shift) - 1)
        value = ops.bitwise_xor(value, high_bits) * factor
    return value
