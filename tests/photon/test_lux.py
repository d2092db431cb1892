import importlib.util
import math
import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.integrate import quad

from n3fit.errors import InputError
from n3fit.evolution import evolver, interpolation
from n3fit.flavours import COMBINATIONS
from n3fit.pdf.member import Member
from n3fit.photon import lux_photons
from n3fit.photon.child import in_child
from n3fit.photon.coefficients import coefficients
from n3fit.photon.formula import NODES
from n3fit.theory import read_card
from n3fit.xgrids import EXPORT_X
from tests.evolution.les_houches import initial

pytestmark = pytest.mark.one_backend
needs_fiatlux = pytest.mark.skipif(not importlib.util.find_spec("fiatlux"), reason="no fiatlux")
#: The doctest has the same theory, and so shares its matrix.
THEORY = read_card(40000100)
TOY = initial(EXPORT_X)[None]
CHECKED = (EXPORT_X > 1e-4) & (EXPORT_X < 0.5)


def photons_at_100(partons, changes=None):
    whole = partons.copy()
    whole[..., 13] = lux_photons(THEORY, partons, changes)
    return evolver(THEORY, EXPORT_X).at(whole, 100.0)[..., 13]


@needs_fiatlux
def test_the_photon_is_that_of_the_published_set(shared, tmp_path):
    (info := tmp_path / "set.info").write_text("Format: lhagrid1\n")
    member = Member(info, shared / "physics/qed/NNPDF31_nnlo_as_0118_luxqed_0000.dat")
    found = photons_at_100(member.partons(EXPORT_X, THEORY.q0)[None])[0]
    # That set has a larger α at high scales, by 0.8%.
    expected = member.partons(EXPORT_X, 100.0)[:, 13]
    np.testing.assert_allclose(found[CHECKED], expected[CHECKED], rtol=0.015)


@needs_fiatlux
def test_a_change_at_100_gev_comes_back_after_evolution():
    change = 0.01 * EXPORT_X**-0.1 * (1 - EXPORT_X) ** 5
    plain, changed = photons_at_100(np.concatenate([TOY, TOY]), np.array([0 * change, change]))
    np.testing.assert_allclose((changed - plain)[CHECKED], change[CHECKED], rtol=2e-3)


@needs_fiatlux
def test_a_given_photon_is_ignored_and_nothing_is_printed(capfd):
    with_photon = TOY + COMBINATIONS["photon"]
    first, second = lux_photons(THEORY, np.concatenate([TOY, with_photon]))
    np.testing.assert_allclose(first, second, atol=1e-14)
    assert (first[CHECKED] > 0).all()
    assert first[-1] == 0
    assert capfd.readouterr() == ("", "")


def test_fl_at_first_order_is_that_of_altarelli_and_martinelli():
    def xf(x):
        return x**-0.1 * (1 - x) ** 5

    x = np.array([1e-3, 0.1, 0.4])
    found = interpolation(NODES, x)[:, :-1] @ (xf(NODES[:-1]) @ coefficients(2, 5)[1, 1])
    for at, row in zip(x, found, strict=True):
        quark, _ = quad(lambda z, at=at: 4 / 3 * z * xf(at / z) / math.pi, at, 1)
        gluon, _ = quad(lambda z, at=at: 2 * z * (1 - z) * xf(at / z) / math.pi, at, 1)
        np.testing.assert_allclose(row, [quark / 9, 4 * quark / 9, 11 * gluon / 9], rtol=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"QED": 0}, "has QED: 0"), ({"polarised": True}, "is polarised"), ({"q0": 5.0}, "Q0: 5.0")],
)
def test_a_theory_without_such_a_photon_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        lux_photons(replace(THEORY, **keys), TOY)


@needs_fiatlux
@pytest.mark.parametrize("arguments", [(TOY[0],), (TOY * np.nan,), (TOY, np.zeros(196))])
def test_wrong_arrays_are_refused(arguments):
    with pytest.raises(InputError, match="needs finite"):
        lux_photons(THEORY, *arguments)


def test_the_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "fiatlux")
    with pytest.raises(InputError, match="pip install 'fiatlux"):
        lux_photons(THEORY, TOY)


def test_a_library_that_ends_its_process_gives_an_error():
    with pytest.raises(InputError, match=r"fiatlux failed .*status 3"):
        in_child("fiatlux", partial(os._exit, 3))
