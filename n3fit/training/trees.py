"""Moving nested tuples and lists of arrays between members, batches and the back end."""

from collections.abc import Sequence
from typing import Any, TypeVar

import keras
import numpy as np
from keras import ops

T = TypeVar("T")


def to_tensors(tree: T, dtype: str) -> T:
    """Convert a tree of numbers and arrays: floats to `dtype`, and integers to int32."""

    def convert(leaf: Any) -> Any:
        kind = {"f": dtype, "i": "int32", "b": "bool"}[np.asarray(leaf).dtype.kind]
        return ops.convert_to_tensor(np.asarray(leaf, kind, order="C"))

    converted: T = keras.tree.map_structure(convert, tree)
    return converted


def stack(trees: Sequence[T], size: int) -> T:
    """Join members' trees along a new first axis, repeating the first to make up `size`."""
    padded = [*trees, *[trees[0]] * (size - len(trees))]
    stacked: T = keras.tree.map_structure(lambda *leaves: np.stack(leaves), *padded)
    return stacked


def pick(tree: Any, count: int) -> list[Any]:
    """Undo `stack` for the first `count` members."""
    arrays = keras.tree.map_structure(np.asarray, tree)
    return [keras.tree.map_structure(lambda a, n=n: a[n].copy(), arrays) for n in range(count)]
