"""The `Backend` functions for TensorFlow."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import keras
import tensorflow as tf

from n3fit.training.backend.tensorflow_program import Program, program_of
from n3fit.training.backend.xla import needs_determinism

_tracing = threading.Lock()


def set_precision(dtype: str) -> None:
    # TF32 keeps ten bits of each factor, too few for a χ² of thousands.
    if has_gpu():
        tf.config.experimental.enable_tensor_float_32_execution(False)


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def device_name() -> str:
    if not has_gpu():
        return "the CPU, with TensorFlow"
    gpu = tf.config.get_visible_devices("GPU")[0]
    name = tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
    return f"the GPU {name}, with TensorFlow"


def prepare_threads(count: int) -> None:
    """Split the CPU into devices: threads that share one lose a third in waiting for its pool."""
    parts = [tf.config.LogicalDeviceConfiguration()] * count
    with suppress(RuntimeError):  # TensorFlow has already run something, and keeps its devices.
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    # This makes the devices, which read the environment.
    tf.config.list_logical_devices()
    if needs_determinism(has_gpu()):
        tf.config.experimental.enable_op_determinism()  # This passes the flag on to XLA.


def thread_device(index: int) -> AbstractContextManager[Any]:
    devices = tf.config.list_logical_devices("CPU")
    return nullcontext() if has_gpu() else tf.device(devices[index % len(devices)].name)


def compile(function: Callable[..., Any], key: str | None = None) -> Callable[..., Any]:
    programs: dict[tuple[Any, ...], Program] = {}

    def call(*arguments: Any) -> Any:
        # Flat arguments spare TensorFlow from matching their structure at each call.
        flat = [tf.convert_to_tensor(leaf) for leaf in tf.nest.flatten(arguments)]
        shapes = tuple((*leaf.shape, leaf.dtype) for leaf in flat)
        if shapes not in programs:
            structure = tf.nest.map_structure(lambda _: 0, arguments)

            def flat_function(*leaves: Any) -> Any:
                return function(*tf.nest.pack_sequence_as(structure, leaves))

            whole_key = key and f"{key} {structure} {keras.config.floatx()}"
            with _tracing:
                if shapes not in programs:
                    programs[shapes] = program_of(flat_function, flat, whole_key)
        return programs[shapes](flat)

    return call


def gradient(function: Callable[[Any], tuple[Any, Any]], weights: Any) -> tuple[Any, Any]:
    with tf.GradientTape() as tape:
        tape.watch(weights)
        value, extra = function(weights)
    return tape.gradient(value, weights, unconnected_gradients="zero"), extra
