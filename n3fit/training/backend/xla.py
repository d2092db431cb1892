"""What both backends ask of their compiler, XLA."""

import os

#: Without this, a GPU sums the gradient of a gather in any order, and picks kernels by timing them.
DETERMINISTIC = "xla_gpu_deterministic_ops"


def needs_determinism(has_gpu: bool) -> bool:
    """Tell whether to turn on `DETERMINISTIC`: on a GPU, unless the user has set it either way."""
    return has_gpu and DETERMINISTIC not in os.environ.get("XLA_FLAGS", "")
