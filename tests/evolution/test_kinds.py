"""Polarised, N3LO and QED evolution with HOPPET."""

from dataclasses import replace

import numpy as np
import pytest
import yaml
from scipy.integrate import simpson

from n3fit.errors import InputError
from n3fit.evolution import Scale, evolver, interpolation
from n3fit.evolution.couplings import evolvers_by_alphas
from n3fit.evolution.expanded import ExpandedEvolver
from n3fit.flavours import EVOLUTION, EVOLUTION_FROM_PARTONS, PARTON_IDS
from n3fit.xgrids import EXPORT_X
from tests.evolution import les_houches as lh

NNLO = replace(lh.VARIABLE, q0=1.65, IC=1, mc=1.51, mb=4.92, alphas=0.118, Qref=91.2, MaxNfPdf=5)
N3LO, POLARISED = replace(NNLO, PTO=3), replace(lh.VARIABLE, PTO=1, polarised=True)
QED = replace(NNLO, QED=2, alphaqed=0.00757)
X = np.array([1e-5, 1e-3, 0.1, 0.5])
#: xf at `X` and 100 GeV from eko's anomalous dimensions, by benchmarks/compare_mellin_evolution.py,
#: with a tolerance. With QED, eko has terms of order α² that HOPPET lacks.
MELLIN = {
    "N3LO": (N3LO, {
        "sng": ([7.14342e01, 1.25606e01, 1.43737e00, 1.64173e-01], 1e-4),
        "g": ([1.96378e02, 2.84892e01, 8.88077e-01, 8.52774e-03], 1e-4),
        "v3": ([1.14704e-03, 2.42739e-02, 2.81164e-01, 9.40336e-02], 1e-4),
    }),
    "N3LO, varied": (replace(N3LO, n3lo_ad_variation=(2,) * 7), {
        "sng": ([7.16573e01, 1.25563e01, 1.43737e00, 1.64173e-01], 1e-4),
        "v3": ([1.13569e-03, 2.42885e-02, 2.81164e-01, 9.40336e-02], 1e-4),
    }),
    "QED": (replace(QED, MaxNfPdf=4), {
        "photon": ([4.49731e-01, 8.43754e-02, 1.17340e-02, 7.73895e-04], 8e-3),
        "sng": ([7.30679e01, 1.25289e01, 1.36409e00, 1.44564e-01], 5e-4),
    }),
}  # fmt: skip


def helicities(x):
    """Return xΔf (len(x), 14) at Q0 of hep-ph/0511119, equation (4.57)."""
    sea = -(x**0.3) * (1 - x) ** 7
    partons = {
        2: 1.3 * x**0.7 * (1 - x) ** 3 * (1 + 3 * x) + 0.045 * sea,
        1: -0.5 * x**0.7 * (1 - x) ** 4 * (1 + 4 * x) + 0.055 * sea,
        21: 1.5 * x**0.5 * (1 - x) ** 5,
        -1: 0.055 * sea, -2: 0.045 * sea, 3: 0.025 * sea, -3: 0.025 * sea,
    }  # fmt: skip
    return np.stack([partons.get(pid, 0 * x) for pid in PARTON_IDS], axis=1)


def initial(theory):
    partons = (helicities if theory.polarised else lh.initial)(EXPORT_X)
    partons[:, -1] = 0.01 * (1 - EXPORT_X) ** 4 if theory.QED else 0
    return partons


def evolved(theory):
    """Return xf (x, 14) at 100 GeV."""
    return evolver(theory, EXPORT_X).at(initial(theory)[None], 100.0)[0]


def by_name(xf):
    return dict(zip(EVOLUTION, EVOLUTION_FROM_PARTONS @ xf.T, strict=True))


def sums(xf):
    """Return the momentum, and the number of up less that of down quarks."""
    fine = np.geomspace(1e-9, 1, 4001)
    f = by_name(interpolation(EXPORT_X, fine) @ xf)
    return simpson([fine * (f["sng"] + f["g"] + f["photon"]), f["v3"]], x=np.log(fine))


def test_the_polarised_gluon_of_les_houches():
    # hep-ph/0511119, table 18
    found = by_name(interpolation(EXPORT_X, X) @ evolved(POLARISED))["g"]
    np.testing.assert_allclose(found, [1.3809e-1, 4.1601e-1, 1.9143e-1, 4.4207e-3], rtol=1e-4)


@pytest.mark.parametrize(
    ("table", "part", "order", "flavours"),
    [(16, 2, 0, 4), (16, 3, 0, 6), (17, 1, 1, 4), (18, 1, 1, 6)],
)
def test_the_polarised_les_houches_tables(shared, table, part, order, flavours):
    tables = yaml.safe_load((shared / "physics/polarised/LHA_polarized.yaml").read_text())
    x = np.array([1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.3, 0.5, 0.7])
    theory = replace(POLARISED, PTO=order, MaxNfPdf=flavours)
    found = lh.columns(interpolation(EXPORT_X, x) @ evolved(theory))
    for name, expected in tables[f"table{table}"][f"part{part}"].items():
        expected = np.array(expected, float)[:-1]
        if (table, part, name) == (16, 2, "L_m"):
            expected[5] *= -1  # This sign is misprinted.
        np.testing.assert_allclose(found[name], expected, rtol=1e-4, err_msg=name)


def test_polarised_evolution_keeps_the_axial_charge_of_the_bjorken_sum_rule():
    def charge(xf):
        fine = np.geomspace(1e-9, 1, 4001)
        return simpson(by_name(interpolation(EXPORT_X, fine) @ xf)["t3"], x=np.log(fine))

    assert charge(evolved(POLARISED)) == pytest.approx(charge(initial(POLARISED)), rel=1e-3)


@pytest.mark.parametrize(("theory", "expected"), MELLIN.values(), ids=MELLIN)
def test_the_solution_in_mellin_space_and_the_sum_rules(theory, expected):
    xf = evolved(theory)
    found = by_name(interpolation(EXPORT_X, X) @ xf)
    for name, (values, tolerance) in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=tolerance, err_msg=name)
    np.testing.assert_allclose(sums(xf), sums(initial(theory)), atol=3e-4)


def test_the_photon_evolves_down_to_where_it_came_from():
    down = evolver(replace(QED, q0=100.0), EXPORT_X, scales=[Scale(QED.q0, 4)])
    found, inside = down.evolve(evolved(QED)[None])[0, 0], (EXPORT_X > 1e-4) & (EXPORT_X < 0.7)
    # The leptons, which are left behind at 100 GeV, have radiated a little of it.
    np.testing.assert_allclose(found[inside, -1], initial(QED)[inside, -1], rtol=2e-2)


def test_a_coupling_that_diverges_at_four_loops_is_refused():
    with pytest.raises(InputError, match="not perturbative"):
        evolver(replace(N3LO, q0=0.9, IC=0, alphas=0.1317), EXPORT_X)


def test_a_photon_is_not_dropped():
    with pytest.raises(InputError, match="have a photon"):
        evolver(NNLO, EXPORT_X).evolve(initial(QED)[None])


def test_the_kinds_take_turns_in_one_process(capfd):
    theories = [replace(QED, PTO=1), POLARISED, replace(POLARISED, polarised=False)]
    solvers = [evolver(theory, EXPORT_X, scales=[Scale(100.0, 5)]) for theory in theories]
    first = [solver.evolve(initial(solver.theory)[None]) for solver in solvers]
    for solver, expected in reversed(list(zip(solvers, first, strict=True))):
        np.testing.assert_array_equal(solver.evolve(initial(solver.theory)[None]), expected)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("theory", [QED, POLARISED], ids=["QED", "polarised"])
def test_a_replica_with_its_own_coupling_keeps_the_kind(theory):
    other = replace(theory, alphas=0.98 * theory.alphas)
    own = evolvers_by_alphas(evolver(theory, EXPORT_X), (), 1)(other.alphas)
    np.testing.assert_array_equal(own.at(initial(theory)[None], 100.0)[0], evolved(other))


@pytest.mark.parametrize("theory", [POLARISED, N3LO], ids=["polarised", "N3LO"])
def test_the_expanded_evolution_undoes_the_exact_one_up_to_the_next_order(theory):
    theory, is_near = replace(theory, XIF=2.0), EXPORT_X > 1e-3
    x, xf = EXPORT_X[is_near], initial(theory)[is_near]
    used = np.ix_(x < 0.5, [PARTON_IDS.index(n) for n in (21, 2, -1)])
    solvers = (ExpandedEvolver(theory, x, [20.0], 5, alphas) for alphas in (0.04, 0.02))
    large, small = (np.linalg.norm((s.evolve(xf[None])[0, 0] - xf)[used], axis=0) for s in solvers)
    assert large / small == pytest.approx(2 ** (theory.PTO + 1), rel=0.1)


def test_the_expanded_evolution_refuses_qed():
    with pytest.raises(InputError, match=r"QED: 2, .* ModSV: unvaried"):
        ExpandedEvolver(replace(QED, XIF=2.0), EXPORT_X, [20.0], 5, 0.1)
