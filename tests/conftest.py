"""Fixtures for all tests: a private cache and profile, and the reference material if present."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

REFERENCE_MATERIAL = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """Keep the developer's own resources out of the tests, and the tests out of their cache."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("N3FIT_PATH", "NNPDF_PROFILE_PATH", "LHAPDF_DATA_PATH"):
            patch.delenv(name, raising=False)
        for name in ("N3FIT_CACHE", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
            patch.setenv(name, str(home / name.lower()))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of reference theories and results beside the checkout."""
    if not REFERENCE_MATERIAL.is_dir():
        if os.environ.get("N3FIT_REQUIRE_SHARED"):
            pytest.fail("the reference material is not in ../shared")
        pytest.skip("needs the reference material in ../shared")
    return REFERENCE_MATERIAL
