"""Fixtures for all tests: a private cache and profile, and the reference material if present."""

import copy
import gc
import os
import signal
import sys
from functools import partial
from pathlib import Path

import pytest
import yaml
from hypothesis import settings

from n3fit.cluster import available_cores
from n3fit.runcard.methodology import NNPDF40_PARAMETERS
from n3fit.training.runtime import start_keras
from tests.toy import THEORY_ID, write_toy, write_varied_theory

REFERENCE_MATERIAL = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# Compiling eko and yadism takes longer than the tests spend in them.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
# There is a worker on each core. The workers inherit this before they import NumPy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """A container's host has more cores than we may use, and each worker takes gigabytes."""
    return available_cores(4)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Start with the files that have slow tests, so that the workers finish together."""
    long = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in long)


def pytest_collection_finish():
    """Spare the garbage collector from going through all the imported modules again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """Keep the developer's own resources out of the tests, and the tests out of their cache."""
    home = tmp_path_factory.mktemp("home")
    # Workers share their cache, so that each problem is prepared and each program compiled once.
    common = home.parents[1] if "PYTEST_XDIST_WORKER" in os.environ else home
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("N3FIT_CACHE", str(common / "cache"))
        for name in ("N3FIT_PATH", "N3FIT_CACHE_SIZE", "NNPDF_PROFILE_PATH", "LHAPDF_DATA_PATH"):
            patch.delenv(name, raising=False)
        for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
            patch.setenv(name, str(home / name.lower()))
        yield


@pytest.fixture(scope="session", autouse=True)
def _one_device(_private_environment):
    """TensorFlow compiles each program once per device. Commands in subprocesses have them all."""
    if keras := sys.modules.get("keras"):
        start_keras(1)
        keras.ops.zeros(1)  # The first computation fixes the devices.


@pytest.fixture(autouse=True)
def _no_open_figures():
    """Pyplot keeps every figure, and warns when it has twenty."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def _no_change_to_the_process():
    """Fail the test that leaves a change behind, and not whichever its worker runs next."""
    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
    folder = Path.cwd()
    yield
    left = {each: signal.signal(each, handler) for each, handler in handlers.items()}, Path.cwd()
    os.chdir(folder)
    assert left == (handlers, folder)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference theories and results beside the checkout."""
    if not REFERENCE_MATERIAL.is_dir():
        if os.environ.get("N3FIT_REQUIRE_SHARED"):
            pytest.fail("the reference material is not in ../shared")
        pytest.skip("needs the reference material in ../shared")
    return REFERENCE_MATERIAL


@pytest.fixture(scope="session")
def toy_world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    return folder, write_toy(folder)


@pytest.fixture
def toy_card(toy_world, monkeypatch):
    """A function that returns the toy world's runcard as a mapping, with some keys changed."""
    folder, card = toy_world
    monkeypatch.setenv("N3FIT_PATH", str(folder))

    def change(parameters=None, **keys):
        chosen = NNPDF40_PARAMETERS.model_dump(mode="json", exclude_none=True) | {"epochs": 1000}
        return copy.deepcopy(card) | {"parameters": chosen | (parameters or {})} | keys

    return change


@pytest.fixture(scope="session")
def alphas_world(tmp_path_factory):
    """The toy world, with theories 10 times its ID plus 0 to 3 at α_s = 0.108 to 0.128."""
    folder = tmp_path_factory.mktemp("alphas")
    write_toy(folder)
    for digit, alphas in enumerate((0.108, 0.113, 0.123, 0.128)):
        write_varied_theory(folder, 10 * THEORY_ID + digit, alphas)
    return folder


@pytest.fixture
def alphas_card(alphas_world, toy_card, tmp_path, monkeypatch):
    """As `toy_card`, but in that world and an empty folder, with Gauss–Newton and a free α_s."""
    monkeypatch.setenv("N3FIT_PATH", str(alphas_world))
    monkeypatch.chdir(tmp_path)
    return partial(toy_card, solver="gauss-newton", theory_parameters=[{"name": "alphas"}])


@pytest.fixture
def large_toy(monkeypatch, tmp_path):
    """Treat the toy's datasets as those of many thousands of points are, in a cache of its own."""
    monkeypatch.setattr("n3fit.data.blocks.WHOLE_DATASET", 5)
    monkeypatch.setattr("n3fit.compression.tables.WHOLE_DESIGN", 17)
    monkeypatch.setenv("N3FIT_CACHE", str(tmp_path / "large_cache"))


@pytest.fixture
def write_card(toy_card, tmp_path, monkeypatch):
    """A function that writes a short toy fit's runcard into an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name="toy", parameters=None, **keys):
        card = toy_card(
            {"epochs": 500, "threshold_chi2": 1e3, "stopping_patience": 1} | (parameters or {}),
            **keys,
        )
        Path(f"{name}.yml").write_text(yaml.safe_dump(card))
        return f"{name}.yml"

    return write


@pytest.fixture
def no_pages(tmp_path, monkeypatch):
    """Work in an empty folder, and give new sets no report, which takes most of their time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("n3fit.constrain.new_set.write_page", lambda *arguments: None)


@pytest.fixture(scope="session")
def lhapdf_python():
    if not (python := os.environ.get("N3FIT_LHAPDF_PYTHON")):
        pytest.skip("set N3FIT_LHAPDF_PYTHON to an interpreter that imports lhapdf")
    return python
