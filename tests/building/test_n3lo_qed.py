"""Tables at N3LO, and tables with a photon."""

import logging
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from n3fit.building import evolution_kernel
from n3fit.building.card import read_theory
from n3fit.building.matching import gluon_matching, match_third_order
from n3fit.building.plan import check_table, plan_tables
from n3fit.building.quadrature import FINE
from n3fit.errors import InputError
from n3fit.evolution import Scale, evolver
from n3fit.flavours import EVOLUTION_FROM_PARTONS, PARTON_IDS
from tests.building.test_dis import by_n3fit, by_yadism
from tests.building.test_grids import LO, write_grid
from tests.toy import toy_partons

pytestmark = pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")

N3LO = {"PTO": 3, "FNS": "FONLL-E", "TMC": 0}
QED = {"QED": 2, "alphaqed": 0.0077553}


@pytest.mark.parametrize(
    ("what", "scheme"),
    [
        ({"observable": "F2_total"}, "ZM-VFNS"),
        ({"observable": "F3_total", "current": "CC"}, "ZM-VFNS"),
        ({"observable": "FL_bottom", "current": "EM"}, "FFNS"),
    ],
)
def test_the_third_order_is_yadisms(theory, what, scheme):
    point, keys = (0.05, 20.0, 0.0), N3LO | {"n3lo_cf_variation": 1}
    expected = by_yadism(theory, what, point, **keys | {"FNS": scheme})
    ours = keys | {"FNS": scheme.replace("FFNS", "FONLL-E")}
    assert by_n3fit(theory, what, point, 4, **ours) == pytest.approx(expected, rel=1e-3)


def test_the_third_order_of_charged_currents_is_hoppets(theory):
    """HOPPET 2.3.1's StrFctN3LO for W⁺, with four flavours, doubled to yadism's convention."""
    keys = {"FNS": "ZM-VFNS", "TMC": 0, "CKM": (1, 0, 0, 0, 1, 0, 0, 0, 1)}
    for kind, expected in (("F2", -6.49025e-3), ("FL", 2.12682e-4), ("F3", -1.19193e-3)):
        what = {"observable": kind, "current": "CC", "beam": "neutrino"}
        second, third = (by_n3fit(theory, what, (0.05, 100, 0), 4, PTO=n, **keys) for n in (2, 3))
        assert third - second == pytest.approx(2 * expected, rel=2e-3)


@pytest.mark.parametrize("observable", ["F2_total", "FL_total"])
def test_the_third_order_forgets_the_masses(theory, observable):
    arguments = theory, {"observable": observable}, (0.3, 3e4, 0.0), 5, None, 0.11
    massless = by_n3fit(*arguments, **N3LO | {"FNS": "ZM-VFNS"})
    assert by_n3fit(*arguments, **N3LO) == pytest.approx(massless, rel=2e-3)


def test_the_renormalisation_scale_is_of_the_fourth_order(theory):
    """Halving α_s must cut the shift by 2⁴; one wrong logarithm would leave 2³ at best."""
    keys, shifts = N3LO | {"FNS": "ZM-VFNS"}, []
    for alphas in (0.002, 0.001):
        arguments = theory, {"observable": "F2_total"}, (0.01, 400.0, 0.0), 5, None, alphas
        shifts.append(by_n3fit(*arguments, XIR=2, **keys) - by_n3fit(*arguments, **keys))
    assert shifts[0] / shifts[1] == pytest.approx(16, rel=0.05)


def test_the_gluons_matching_has_ekos_moments():
    from ekore.harmonics import cache
    from ekore.operator_matrix_elements.unpolarized.space_like import as2

    def moment(xf, n):
        return CubicSpline(FINE.x, FINE.x ** (n - 2) * xf).integrate(0, 1)

    xg = FINE.x * (1 - FINE.x) ** 5
    for n, log in ((3, 0.0), (4, 1.0), (5, -2.0)):
        ours = np.tensordot(log ** np.arange(3), gluon_matching(), axes=1) @ xg
        gg, gq = (part(complex(n), cache.reset(), log).real for part in (as2.A_gg, as2.A_gq))
        found = [moment(xf, n) / moment(xg, n) for xf in ours]
        assert found == pytest.approx([gg - 4 / 9 * log**2, gq], rel=1e-4)


def test_the_matching_joins_two_evolutions(theory):
    """a_s g + a_s² Σ with three flavours, from the PDFs with four, at a small coupling."""
    partons, values = toy_partons(FINE.x) * (np.abs(PARTON_IDS) != 4), []
    rows = np.zeros((4, 14, len(FINE.x)))
    rows[1, PARTON_IDS.index(21)] = rows[2, np.abs(PARTON_IDS) < 4] = FINE.matrix(np.array([0.05]))
    matched = rows.copy()
    match_third_order(matched, np.log(4.0**2 / theory.card.mc**2), 4)
    for nf, series in ((3, [rows]), (4, [rows, matched])):
        card = replace(theory.evolution, IC=0, q0=1.2, Qref=1.2, alphas=0.004, MaxNfPdf=nf)
        solver = evolver(card, FINE.x, scales=[Scale(4.0, nf)])
        powers = (solver.alphas[0] / (4 * np.pi)) ** np.arange(4)
        xf = solver.evolve(partons[None])[0, 0]
        values += [np.einsum("o,opx,xp", powers, each, xf) for each in series]
    wanted, unmatched, found = values
    assert abs(found - wanted) < 0.04 * abs(unmatched - wanted)  # The rest is of order a_s⁴.


def test_charms_xf3_does_not_see_equal_up_quarks_and_antiquarks(theory):
    xf = toy_partons(FINE.x)[:, [PARTON_IDS.index(2)]] * (np.abs(PARTON_IDS) == 2)
    what = {"observable": "F3_charm", "current": "CC"}
    found = by_n3fit(theory, what, (0.05, 20.0, 0.0), 4, xf, **N3LO | {"FNS": "ZM-VFNS"})
    assert found == pytest.approx(0, abs=1e-12)


def test_variations_that_are_refused(write_theory):
    with pytest.raises(InputError, match="at N3LO, μF is varied only in the evolution"):
        read_theory(write_theory(**N3LO)).scale_variations(3)
    with pytest.raises(InputError, match="with QED, μF is varied only in the cross sections"):
        read_theory(write_theory(**QED)).scale_variations(3, expanded=True)
    with pytest.raises(InputError, match="n3lo_cf_variation"):
        read_theory(write_theory(**N3LO, n3lo_cf_variation=2))


def test_the_kernel_has_all_the_mixing_of_qed(theory, monkeypatch):
    """One shape in x stands for the basis of polynomials, to save time."""
    shape = FINE.x**0.2 * (1 - FINE.x) ** 4
    basis = SimpleNamespace(matrix=lambda _: np.column_stack([shape, 0 * shape]))
    monkeypatch.setattr(evolution_kernel, "DENSE", basis)
    card = replace(theory.evolution, **QED)
    kernel = evolution_kernel._evolve(card, 1)
    partons = np.random.default_rng(1).uniform(size=14) * ~np.isin(np.abs(PARTON_IDS), (5, 6))
    expected = evolver(card, FINE.x).at(np.outer(shape, partons)[None], 100.0)[0]
    inputs = (EVOLUTION_FROM_PARTONS @ partons)[kernel.flavours]
    found = kernel.at(100.0, FINE.x)[..., 0] @ inputs
    np.testing.assert_allclose(found.T, expected, rtol=1e-6, atol=1e-9)


def test_a_grids_photon_is_never_left_out_silently(write_theory, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    orders = LO, (0, 3, 0, 0, 0)
    path = write_grid(tmp_path / "A.pineappl.lz4", [80.0], orders=orders, first=22)
    for keys in ({}, QED):
        caplog.clear()
        theory = read_theory(write_theory(**keys))
        check_table(*plan_tables(theory, [], [path]), [theory])
        assert ("channels with a photon" in caplog.text) == (not keys)
        assert "electroweak corrections, which are left out" in caplog.text
