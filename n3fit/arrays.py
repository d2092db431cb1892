"""Names for the array types used throughout, and care of the global random generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
#: A tensor of whichever backend Keras runs on, or a NumPy array on its way there.
Tensor: TypeAlias = Any


class Weights(NamedTuple):
    """The values of one replica's variables, in Keras's order.

    Each has the shape (parts, ...). The gradient of each part is clipped as a whole.
    """

    trainable: list[Tensor]
    fixed: list[Tensor]


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Restore the global generators of Python and NumPy, which are the user's, after the block."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


def reuse_freed_memory() -> None:
    """Speed up a loop that takes and frees a few megabytes in each turn, by up to a half.

    Once glibc has freed so large a block, it no longer hands smaller ones back to the system.
    """
    np.empty(2**24, np.uint8)
