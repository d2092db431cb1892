"""Starting Keras: its threads and its messages."""

import gc
import importlib
import json
import logging
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from n3fit.errors import InputError

log = logging.getLogger(__name__)

#: The command line sets this, since it has its process to itself and may take short cuts.
owns_process = False
_starting = threading.Lock()
#: Where TensorFlow looks for compiled programs and leaves new ones. The folder is in its memory.
PROGRAM_FOLDER = "ram://n3fit"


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
                log.info("Starting Keras.")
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
    return {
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
        "TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory={PROGRAM_FOLDER}",
    }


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
