"""The activation names that a runcard may use, known without importing Keras."""

from collections.abc import Callable
from typing import Any

#: Keras 3's element-wise activations that need no argument.
KERAS_ACTIVATIONS = (
    "celu", "elu", "exponential", "gelu", "hard_shrink", "hard_sigmoid", "hard_silu", "hard_swish",
    "hard_tanh", "linear", "log_sigmoid", "mish", "relu", "relu6", "selu", "sigmoid", "silu",
    "soft_shrink", "softplus", "softsign", "sparse_plus", "sparse_sigmoid", "squareplus", "swish",
    "tanh", "tanh_shrink",
)  # fmt: skip
NNPDF_ACTIVATIONS = ("leaky_relu", "modified_tanh", "square", "square_singlet")

CUSTOM_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {}


def register_activation(name: str, function: Callable[[Any], Any]) -> None:
    """Let runcards loaded from now on use `function`, written with `keras.ops`, as `name`."""
    if name in KERAS_ACTIVATIONS + NNPDF_ACTIVATIONS:
        raise ValueError(f"{name!r} is a built-in activation: choose another name")
    CUSTOM_ACTIVATIONS[name] = function


def activation_names() -> tuple[str, ...]:
    """Return every name that `activation_per_layer` accepts."""
    return tuple(sorted((*KERAS_ACTIVATIONS, *NNPDF_ACTIVATIONS, *CUSTOM_ACTIVATIONS)))
