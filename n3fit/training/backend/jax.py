"""The `Backend` functions for JAX."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import keras
import numpy as np
from jax._src import compilation_cache

from n3fit.cache import cache_key, find, keep
from n3fit.cache.keys import processor
from n3fit.training.backend.xla import DETERMINISTIC, needs_determinism


class _ProgramCache:
    """Stands in for JAX's folder of compiled programs, which it neither checks nor repairs."""

    def get(self, key: str) -> bytes | None:
        program = find("program", cache_key(processor(), key))
        return None if program is None else bytes(program)

    def put(self, key: str, program: bytes) -> None:
        keep("program", cache_key(processor(), key), np.frombuffer(program, np.uint8))


if not jax.config.values["jax_compilation_cache_dir"]:
    compilation_cache._cache = _ProgramCache()  # type: ignore[assignment]


def set_precision(dtype: str) -> None:
    if dtype == "float64" and keras.config.x64_mode() == "off":
        keras.config.set_x64_mode("explicit_x64")
        # Without this, the gradients of some operations fall back to float32.
        jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]


def has_gpu() -> bool:
    return jax.default_backend() != "cpu"


def device_name() -> str:
    device = f"the GPU {jax.devices()[0].device_kind}" if has_gpu() else "the CPU"
    return f"{device}, with JAX"


def prepare_threads(count: int) -> None:
    """Threads share JAX's one device well."""
    # This makes the device, which reads the environment.
    jax.devices()


def thread_device(index: int) -> AbstractContextManager[Any]:
    return nullcontext()


def compile(function: Callable[..., Any], key: str | None = None) -> Callable[..., Any]:
    def precise(*arguments: Any) -> Any:
        # TF32 keeps ten bits of each factor, too few for a χ² of thousands.
        with jax.default_matmul_precision("highest"):
            return function(*arguments)

    # An option holds for this program alone, and XLA_FLAGS is read only once for the process.
    options = {DETERMINISTIC: True} if needs_determinism(has_gpu()) else None
    return jax.jit(precise, compiler_options=options)


def gradient(function: Callable[[Any], tuple[Any, Any]], weights: Any) -> tuple[Any, Any]:
    result: tuple[Any, Any] = jax.grad(function, has_aux=True)(weights)
    return result
