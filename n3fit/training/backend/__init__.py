"""The little that `keras.ops` cannot say: precision, devices, compilation and gradients."""

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol, cast

import keras

from n3fit.errors import InputError


class Backend(Protocol):
    def set_precision(self, dtype: str) -> None:
        """Make arithmetic in `dtype` as precise as its name says; call it before any model."""

    def has_gpu(self) -> bool:
        """Tell whether programs run on a GPU."""

    def prepare_lanes(self, count: int) -> None:
        """Get ready for this many threads that run programs side by side."""

    def lane(self, index: int) -> AbstractContextManager[Any]:
        """Return the context in which one of those threads runs its programs."""

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile `function` by XLA once for each set of shapes, from any thread."""

    def gradient(self, function: Callable[[Any], tuple[Any, Any]], weights: Any) -> tuple[Any, Any]:
        """For function(weights) = (scalar, extra), return the scalar's gradient and the extra."""


def _load() -> Backend:
    name = keras.backend.backend()
    if name not in ("tensorflow", "jax"):
        raise InputError(f"Keras is set to run on {name}. Set KERAS_BACKEND to tensorflow or jax.")
    return cast(Backend, importlib.import_module(f"{__name__}.{name}"))


backend = _load()
