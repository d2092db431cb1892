"""What must be settled before Keras is imported: cores, noise and the compilation cache."""

import hashlib
import importlib.util
import os
import platform
from contextlib import suppress
from pathlib import Path

from n3fit.cluster.cores import available_cores as available_cores
from n3fit.errors import InputError
from n3fit.resources import cache_folder


def start_keras(cores: int) -> None:
    """Import Keras, with its back end set up for this job."""
    _set_variables(cores)
    try:
        importlib.import_module("keras")
    except ModuleNotFoundError as error:
        raise InputError(
            f"Keras needs {error.name}, which is not installed. Set KERAS_BACKEND to tensorflow, "
            "or to jax after `pip install jax`."
        ) from None


def _set_variables(cores: int) -> None:
    """Set the back ends' variables, leaving alone those that the user has set."""
    for name in ("TF_NUM_INTRAOP_THREADS", "PJRT_NPROC"):
        os.environ.setdefault(name, str(cores))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN has no part in compiled programs, but announces itself.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

    # Programs are machine code, and the nodes that share a cache need not have the same CPU.
    folder = cache_folder() / "programs" / _processor()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder / "jax"))
        own = folder / _tensorflow_release()
        os.environ.setdefault("TF_XLA_FLAGS", f'--tf_xla_persistent_cache_directory="{own}"')


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().partition("\n\n")[0].splitlines() if info.exists() else []
    traits = [line for line in lines if line.startswith(("flags", "Features"))]
    text = repr([platform.system(), platform.machine(), traits or platform.node()])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _tensorflow_release() -> str:
    """Tell installations apart without importing them: the package has several names."""
    spec = importlib.util.find_spec("tensorflow")
    folders = (
        Path(spec.origin).parents[1].glob("tensorflow*.dist-info") if spec and spec.origin else []
    )
    return "+".join(sorted(folder.stem for folder in folders))
