"""The little that `keras.ops` cannot say: precision, devices, compilation and gradients."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar, cast

import keras
import numpy as np
from keras import ops

from n3fit.errors import InputError


class Backend(Protocol):
    def set_precision(self, dtype: str) -> None:
        """Make arithmetic in `dtype` as precise as its name says; call it before any model."""

    def has_gpu(self) -> bool:
        """Tell whether programs run on a GPU."""

    def device_name(self) -> str:
        """Say where programs run, as in "the CPU, with JAX"."""

    def prepare_threads(self, count: int) -> None:
        """Start the backend, for this many threads that run programs side by side."""

    def thread_device(self, index: int) -> AbstractContextManager[Any]:
        """Return the context in which one of those threads runs its programs."""

    def compile(self, function: Callable[..., Any], key: str | None = None) -> Callable[..., Any]:
        """Compile `function` by XLA once for each set of shapes, from any thread.

        With a `key`, later runs on TensorFlow need not even trace it, and each call is quicker.
        The key must tell it from any other function, given n3fit's source and the shapes. So a
        function with a user's code can have none. It must return a tensor or a plain tuple, and
        cannot be called within another program or a gradient.
        """

    def gradient(self, function: Callable[[Any], tuple[Any, Any]], weights: Any) -> tuple[Any, Any]:
        """For function(weights) = (scalar, extra), return the scalar's gradient and the extra."""


def _load() -> Backend:
    name = keras.backend.backend()
    if name not in ("tensorflow", "jax"):
        raise InputError(f"Keras is set to run on {name}. Set KERAS_BACKEND to tensorflow or jax.")
    return cast(Backend, importlib.import_module(f"{__name__}.{name}"))


backend = _load()


T = TypeVar("T")


def to_tensors(tree: T, dtype: str) -> T:
    """Convert a tree of numbers and arrays: floats to `dtype`, and integers to int32."""

    def convert(leaf: Any) -> Any:
        kind = {"f": dtype, "i": "int32", "b": "bool"}[np.asarray(leaf).dtype.kind]
        return ops.convert_to_tensor(np.asarray(leaf, kind, order="C"))

    converted: T = keras.tree.map_structure(convert, tree)
    return converted


def stack(trees: Sequence[T], size: int) -> T:
    """Join replicas' trees along a new first axis, repeating the first to make up `size`."""
    padded = [*trees, *[trees[0]] * (size - len(trees))]
    stacked: T = keras.tree.map_structure(lambda *leaves: np.stack(leaves), *padded)
    return stacked


def unstack(tree: Any, count: int) -> list[Any]:
    """Undo `stack` for the first `count` replicas."""
    arrays = keras.tree.map_structure(np.asarray, tree)
    return [keras.tree.map_structure(lambda a, n=n: a[n].copy(), arrays) for n in range(count)]
