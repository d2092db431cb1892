"""LHAPDF sets and single PDFs, as `open_pdf` gives them."""

import tarfile
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from n3fit import InputError, open_pdf
from n3fit.flavours import combine
from n3fit.report.pdfs import sum_rule_integrals
from tests.pdf.layouts import random_set


@given(st.floats(10, 6000))
def test_luminosities_of_a_pdf_with_a_closed_form(mass):
    # With xf = a (1 − x), the integral over ln x is a_i a_j ((1 + τ) ln(1/τ) − 2 (1 − τ)).
    sizes = {21: 5, 2: 3, -2: 2, 1: 1, 22: 7}
    pdf = open_pdf(SimpleNamespace(xfxQ=lambda pid, x, q: sizes.get(pid, 0) * (1 - x)))
    tau = (mass / 13_600) ** 2
    integral = (-(1 + tau) * np.log(tau) - 2 * (1 - tau)) / mass**2
    found = [pdf.luminosity(name, 13_600, mass).central for name in ("gg", "gq", "qq", "qqbar")]
    np.testing.assert_allclose(found, np.array([25, 60, 36, 12]) * integral)


@given(st.floats(10, 6000))
def test_the_luminosity_in_rapidity_integrates_to_that_in_mass(mass):
    pdf = open_pdf(SimpleNamespace(xfxQ=lambda pid, x, q: (1 - x) ** (2 + pid % 4)))
    reach, (nodes, weights) = np.log(13_600 / mass), np.polynomial.legendre.leggauss(40)
    *inside, outside = pdf.luminosity("gq", 13_600, mass, reach * np.r_[nodes, 1.1]).central
    assert reach * weights @ inside == pytest.approx(pdf.luminosity("gq", 13_600, mass).central)
    assert outside == 0
    x1, x2 = mass / 13_600 * np.exp([0.5, -0.5])
    expected = ((1 - x1) * (1 - x2)) ** 3 / mass**2
    assert pdf.luminosity("gg", 13_600, mass, 0.5).central == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(7))
def test_reading_only_some_partons_changes_no_value(tmp_path, seed):
    random_set(tmp_path / "set", seed)
    pdf, whole, rng = *(open_pdf(tmp_path / "set") for _ in range(2)), np.random.default_rng(seed)
    central = whole.member(0)
    least = central.least_x / (1 if central._content.extrapolator == "error" else 3)
    x, q = np.geomspace(1.01 * least, 0.5, 1200).reshape(3, -1), rng.uniform(3, 30, 400)
    for flavour in (0, "photon", "(S + sbar) / 2e0 / ubar", "g", "Sigma", "uv"):
        found = pdf.xf(flavour, x, q)
        expected = whole.compute(partial(combine, flavour=flavour), x, q)
        np.testing.assert_allclose(found.members, expected.members, rtol=1e-12, atol=1e-14)
        np.testing.assert_allclose(found.high, expected.high, rtol=1e-10, atol=1e-14)


def test_an_unknown_name(world_card):
    with pytest.raises(InputError, match=r"no fit folder and no PDF set.*Did you mean 'toy'"):
        open_pdf("toyy")


def test_a_published_hessian_set(shared, tmp_path):
    with tarfile.open(shared / "pdfs" / "CT18NNLO.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    pdf = open_pdf(tmp_path / "CT18NNLO")
    assert (len(pdf), round(pdf.rule.sigmas, 3)) == (59, 1.645)
    np.testing.assert_allclose(sum_rule_integrals(pdf, 2.0), [[1, 2, 1, 0]] * 59, atol=2e-4)
