"""The tutorials' code, run in order in one folder, as a reader would."""

import os
from unittest import mock

import pytest

from docs.make_figures import run_tutorial
from n3fit.runcard import CUSTOM_ACTIVATIONS

pytestmark = pytest.mark.slow
#: As many as in the examples of the docstrings, so that they share a compiled program.
REPLICAS = 10


@pytest.fixture(scope="module")
def first_fit(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("tutorials"))
        yield run_tutorial("first_fit", REPLICAS)


@pytest.fixture(autouse=True)
def _in_the_same_folder(first_fit, monkeypatch):
    monkeypatch.chdir(first_fit["fit"].path.parent)
    with mock.patch.dict(os.environ), mock.patch.dict(CUSTOM_ACTIVATIONS):
        yield


def test_a_first_fit(first_fit):
    assert first_fit["table"]["points"].sum() == 2227
    assert first_fit["gluon"].central == pytest.approx(8, rel=0.05)
    wide, narrow = (first_fit[name].xf("g", 1e-4, 10).error for name in ("cut", "fit"))
    assert wide > narrow


def test_adding_your_own_data():
    pytest.importorskip("yadism")
    found = run_tutorial("own_data", REPLICAS)
    assert found["after"] < found["before"]
    wide, narrow = (found[name].predict(found["table"]).error for name in ("fit", "new"))
    assert (wide > narrow).all()


def test_changing_the_model():
    found = run_tutorial("own_model")
    names = "fit", "wide", "snake", "skip"
    base, *others = (found[n].chi2(by="total")["chi2"].item() for n in names)
    assert others == pytest.approx([base] * 3, rel=0.1)
