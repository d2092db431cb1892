"""What a GPU would be asked for. These tests only pretend that there is one."""

import logging
import os
from types import SimpleNamespace

import keras
import numpy as np
import pytest

from n3fit import fit_replicas
from n3fit.scan import scan
from n3fit.training.backend import backend, xla
from n3fit.training.runtime import start_keras
from tests.scan.stub import SETTINGS, SPACE

MEMORY = "XLA_PYTHON_CLIENT_PREALLOCATE", "TF_FORCE_GPU_ALLOW_GROWTH"


@pytest.mark.parametrize("own", [(), ("true", "false")])
def test_memory_is_not_preallocated_unless_the_user_says_so(monkeypatch, own):
    for name in MEMORY:
        monkeypatch.delenv(name, raising=False)
    for name, value in zip(MEMORY, own, strict=False):
        monkeypatch.setenv(name, value)
    seen = []
    monkeypatch.setattr(backend, "prepare_threads", lambda _: seen.extend(map(os.getenv, MEMORY)))
    start_keras(1)
    assert tuple(seen) == (own or ("false", "true"))
    assert tuple(map(os.getenv, MEMORY)) == (own or (None, None))


@pytest.mark.parametrize(
    ("gpu", "flags", "expected"),
    [(True, "", True), (False, "", False), (True, "--xla_gpu_deterministic_ops=false", False)],
)
def test_operations_are_deterministic_on_a_gpu(monkeypatch, gpu, flags, expected):
    asked = []
    monkeypatch.setattr(backend, "has_gpu", lambda: gpu)
    # XLA itself reads the real variable once, and would keep it for the other tests.
    monkeypatch.setattr(xla, "os", SimpleNamespace(environ={"XLA_FLAGS": flags}))
    if keras.backend.backend() == "jax":
        jit = backend.jax.jit

        def spy(function, compiler_options):
            asked.extend(key for key, value in (compiler_options or {}).items() if value)
            return jit(function, compiler_options=compiler_options)

        monkeypatch.setattr(backend.jax, "jit", spy)
        # XLA refuses an option that it does not know, on a CPU too.
        assert backend.compile(lambda x: x + 1)(np.float32(1)) == 2
        assert asked == ["xla_gpu_deterministic_ops"] * expected
    else:
        experimental = backend.tf.config.experimental
        monkeypatch.setattr(experimental, "enable_op_determinism", lambda: asked.append(True))
        start_keras(1)
        assert bool(asked) == expected


@pytest.mark.parametrize(("gpu", "batch"), [(True, 256), (False, 2)])
def test_fits_and_scans_have_the_batch_of_their_device(write_card, monkeypatch, caplog, gpu, batch):
    class Stop(OSError):
        pass

    def objective(card, problem, replicas, size, *_):
        raise Stop(size)

    fit, search = write_card("fit"), write_card("search", hyperscan_config=SPACE, scan=SETTINGS)
    name = backend.device_name()
    assert name.lower() == f"the cpu, with {keras.backend.backend()}" or backend.has_gpu()
    monkeypatch.setattr("n3fit.training.train.backend", SimpleNamespace(has_gpu=lambda: gpu))
    for module in ("scan.trials", "training.objective"):
        monkeypatch.setattr(f"n3fit.{module}.Objective", objective)
    for job in (lambda: fit_replicas(fit, [1, 2], cores=1), lambda: scan(search, 1, parallel=1)):
        caplog.clear()
        with caplog.at_level(logging.INFO, "n3fit"), pytest.raises(Stop, match=f"^{batch}$"):
            job()
        assert f"Training on {name}." in caplog.messages
