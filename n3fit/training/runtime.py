"""Starting Keras: its threads, its messages and its cache of compiled programs."""

import gc
import hashlib
import importlib.util
import json
import os
import platform
import sys
import threading
from contextlib import suppress
from pathlib import Path

from n3fit.errors import InputError
from n3fit.resources import cache_folder

#: The command line sets this, since it has its process to itself and may take short cuts.
owns_process = False
_starting = threading.Lock()


def start_keras(cores: int) -> None:
    """Import Keras, and start its backend for `cores` threads unless it runs already.

    The backends read their settings from environment variables, which are restored afterwards.
    """
    from n3fit.arrays import random_state_kept

    # Importing JAX draws a random number.
    with _starting, random_state_kept():
        before = dict(os.environ)
        os.environ.update(_variables(cores) | before)
        try:
            if owns_process and "keras" not in sys.modules:
                _import_keras_quickly()
            from n3fit.training.backend import backend

            backend.prepare_threads(cores)
        except ModuleNotFoundError as error:
            raise InputError(
                f"Keras needs {error.name}, which is not installed. Set KERAS_BACKEND to "
                "tensorflow, or to jax after `pip install jax`."
            ) from None
        finally:
            for name in os.environ.keys() - before.keys():
                del os.environ[name]


def _variables(cores: int) -> dict[str, str]:
    variables = {
        # Each core has a thread of its own. Operations this small only lose by being split further.
        "TF_OVERRIDE_GLOBAL_THREADPOOL": "1",
        "TF_NUM_INTRAOP_THREADS": "1",
        "PJRT_NPROC": str(cores),
        # Otherwise the first process takes most of a GPU's memory, and the next one fails.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        # oneDNN has no part in compiled programs, but announces itself.
        "TF_ENABLE_ONEDNN_OPTS": "0",
    }
    # Programs are machine code, and the nodes that share a cache need not have the same CPU.
    folder = cache_folder() / "programs" / _processor()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        variables["JAX_COMPILATION_CACHE_DIR"] = str(folder / "jax")
        programs = folder / _tensorflow_release()
        variables["TF_XLA_FLAGS"] = f'--tf_xla_persistent_cache_directory="{programs}"'
    return variables


def _import_keras_quickly() -> None:
    """Do it in two thirds of the usual time, which is most of a short job."""
    # Keras and TensorFlow import these if they can, for galleries, audio and converting models.
    unwanted = {"matplotlib", "scipy.signal"} | ({"jax"} if _runs_on_tensorflow() else set())
    hidden = unwanted - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        importlib.import_module("keras")
    finally:
        for name in hidden:
            del sys.modules[name]
        # The collector would go through all those modules' objects again and again.
        gc.freeze()
        gc.enable()


def _runs_on_tensorflow() -> bool:
    """Tell which backend Keras is going to choose."""
    home = Path(os.environ.get("KERAS_HOME") or "~/.keras").expanduser()
    with suppress(OSError, ValueError, KeyError):
        chosen = (
            os.environ.get("KERAS_BACKEND")
            or json.loads((home / "keras.json").read_bytes())["backend"]
        )
        return bool(chosen == "tensorflow")
    return True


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
