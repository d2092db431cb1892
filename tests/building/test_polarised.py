"""Tables of g1, F1 and Δf, and grids with polarised hadrons."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from pineappl.convolutions import Conv, ConvType
from pineappl.grid import Grid
from scipy.integrate import quad
from scipy.interpolate import CubicSpline

from n3fit.building.card import read_theory
from n3fit.building.definitions import known_datasets
from n3fit.building.job import build_theory
from n3fit.building.plan import plan_tables
from n3fit.building.quadrature import FINE, g1_target_mass_terms
from n3fit.data import find_dataset
from n3fit.errors import InputError
from n3fit.evolution import Scale, evolver
from n3fit.flavours import EVOLUTION_FROM_PARTONS, PARTON_IDS
from n3fit.theory import read_table
from n3fit.theory.reader import read_cfactor
from tests.building.test_dis import by_n3fit, by_yadism
from tests.building.test_grids import LO, write_grid
from tests.building.test_job import X, write_own
from tests.toy import Q0, toy_partons

pytestmark = pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")

NLO = {"PTO": 1, "FNS": "FONLL-A"}
G1 = {"observable": "g1_total", "current": "EM"}
CHARGES = np.array([{1: 1, 2: 4, 3: 1, 4: 4, 5: 1}.get(abs(pid), 0) / 9 for pid in PARTON_IDS])


@pytest.mark.parametrize(
    ("what", "point", "nf", "scheme"),
    [
        ({"observable": "g1_total", "target": "neutron"}, (0.1, 10.0, 0.0), 4, "ZM-VFNS"),
        ({"observable": "g1_bottom"}, (0.05, 20.0, 0.0), 4, "FFNS"),
        ({"observable": "F1_total"}, (0.3, 5.0, 0.0), 4, "ZM-VFNS"),
    ],
)
def test_g1_and_f1_are_yadisms_without_its_2x(theory, what, point, nf, scheme):
    expected = by_yadism(theory, what, point, PTO=1, FNS=scheme, TMC=0) / (2 * point[0])
    ours = scheme.replace("FFNS", "FONLL-A")
    found = by_n3fit(theory, what, point, nf, PTO=1, FNS=ours, TMC=0)
    assert found == pytest.approx(expected, rel=3e-4)


def test_the_target_mass_corrections_of_g1_follow_from_their_generating_function():
    """g1 = x d/dx x d/dx [x/(rξ) ∫_ξ du/u ∫_u dv/v g1(v)], as in hep-ph/9812478."""
    mu, step = 0.5, 1e-3

    def bare(u):
        return u**0.3 * (1 - u) ** 3

    def generating(x):
        r = np.sqrt(1 + 4 * mu * x * x)
        xi = 2 * x / (1 + r)
        return x / (r * xi) * quad(lambda v: np.log(v / xi) * bare(v) / v, xi, 1, epsabs=0)[0]

    for x in (0.1, 0.4, 0.7):
        second = np.diff([generating(x * np.exp(n * step)) for n in (-1, 0, 1)], 2)[0] / step**2
        u, factors = g1_target_mass_terms(x, mu, 3)
        assert factors @ (2 * u * bare(u)) == pytest.approx(second, rel=1e-5)


def test_the_target_mass_corrections_of_f1_are_the_papers(theory):
    """The formula for F1 in arXiv:0709.1775, in the parton model."""
    x, q2 = 0.4, 2.0
    mu = theory.card.MP**2 / q2
    r = np.sqrt(1 + 4 * mu * x * x)
    xi = 2 * x / (1 + r)

    def f2(u):
        return toy_partons(np.array([u]))[0] @ CHARGES

    h, g = (quad(lambda u, n=n: (u - xi) ** n * f2(u) / u**2, xi, 1)[0] for n in (0, 1))
    expected = x / (xi * r) * f2(xi) / (2 * xi) + mu * x**2 / r**2 * h + 2 * mu**2 * x**3 / r**3 * g
    what = {"observable": "F1_total", "current": "EM"}
    found = by_n3fit(theory, what, (x, q2, 0.0), 4, PTO=0, FNS="ZM-VFNS")
    assert found == pytest.approx(expected, rel=1e-5)


def test_g1_forgets_the_masses_at_high_scales(theory):
    what, point = {"observable": "g1_charm"}, (0.05, 3e4, 0.0)
    massless = by_n3fit(theory, what, point, 5, PTO=1, FNS="ZM-VFNS")
    assert by_n3fit(theory, what, point, 5, **NLO) == pytest.approx(massless, rel=2e-3)


def test_the_factorisation_scale_of_g1_is_of_the_next_order(theory):
    """Halving α_s must cut the shift by 2²; the unpolarised logarithm would leave 2."""
    point, shifts = (0.01, 400.0, 0.0), []
    for alphas in (0.08, 0.04):
        card = replace(theory.evolution, **NLO, alphas=alphas, polarised=True)
        solver = evolver(card, FINE.x, scales=[Scale(20.0, 5), Scale(40.0, 5)])
        at = zip(solver.evolve(toy_partons(FINE.x)[None])[0], solver.alphas, (1, 2), strict=True)
        values = [by_n3fit(theory, G1, point, 5, xf, a, XIF=xif, **NLO) for xf, a, xif in at]
        shifts.append(values[1] - values[0])
    assert shifts[0] / shifts[1] > 3.5


def test_each_hadron_evolves_by_its_own_equations(write_theory, tmp_path):
    """At leading order, for the deuteron's g1 and F1 and for grids."""
    q, stems = 10.0, ["G", "F"]
    write_own(tmp_path, stems, [q**2] * 4)
    deuteron = {"target": "isoscalar"}
    tables = {"G": G1 | deuteron | {"d_wave": 0.05, "bins": 3}, "F": G1 | {"observable": "F1"}}
    card = write_theory(PTO=0, FNS="ZM-VFNS", TMC=0, tables=tables)
    legs = {"PU": (True, False), "UP": (False, True), "PP": (True, True)}
    grids = [
        write_grid(tmp_path / f"{stem}.pineappl.lz4", [q], orders=[LO], polarized=kinds)
        for stem, kinds in legs.items()
    ]
    (folder,) = build_theory(card, "fit.yml", grids, into=tmp_path, cores=1)

    @functools.cache
    def xf(polarised):
        solver = evolver(read_theory(card).central_evolution(polarised=polarised), FINE.x)
        return CubicSpline(FINE.x, solver.at(toy_partons(FINE.x)[None], q)[0])

    def predict(stem, kinds):
        table = read_table(folder / "fastkernel" / f"{stem}.pineappl.lz4", Q0)
        assert table.polarised == kinds
        return table.convolve(table.x, (toy_partons(table.x) @ EVOLUTION_FROM_PARTONS.T)[None])[0]

    averaged = np.where(np.isin(np.abs(PARTON_IDS), (1, 2)), 5 / 18, CHARGES)
    g1 = 0.925 * xf(True)(X[:3]) @ averaged / (2 * X[:3])
    assert predict("G", (True,)) == pytest.approx(g1, rel=1e-4)
    assert predict("F", (False,)) == pytest.approx(xf(False)(X[3]) @ CHARGES / (2 * X[3]), rel=1e-4)
    for path, (stem, kinds) in zip(grids, legs.items(), strict=True):
        protons = [Conv(ConvType(kind, False), 2212) for kind in kinds]
        pdfs = [lambda pid, x, _, k=k: xf(k)(x)[PARTON_IDS.index(pid)] for k in kinds]
        expected = Grid.read(str(path)).convolve(protons, pdfs, lambda _: 0.0)
        assert predict(stem, kinds) == pytest.approx(expected, rel=1e-4)

    # NNPDF's `cfac: [NRM]` changes nothing, and its own factors are not left beside a new table.
    factors = folder / "cfactor" / "CF_NRM_G.dat"
    assert read_cfactor(factors).tolist() == [1, 1, 1]
    (folder / "fastkernel" / "G.pineappl.lz4").unlink()
    factors.write_text("*\n*\n500 0\n10 0\n1.67 0\n")
    with pytest.raises(InputError, match=r"CF_NRM_G\.dat was made from other inputs"):
        build_theory(card, "fit.yml", into=tmp_path, cores=1)


def test_the_definitions_name_the_datasets_tables():
    for name, tables in known_datasets().items():
        if any(definition.polarised for definition in tables.values()):
            stems = [stem for operand in find_dataset(name).theory.operands for stem in operand]
            assert sorted(stems) == sorted(tables)


def test_what_is_refused(theory, write_theory, tmp_path):
    assert not any(any(table.legs) for table in plan_tables(theory, [], []))
    write_own(tmp_path)
    for keys, message in (
        ({}, "MINE is polarised.*PTO: 0 or 1"),
        ({"PTO": 1, "FNS": "FONLL-B"}, "ZM-VFNS or FONLL-A"),
        (NLO | {"QED": 1, "alphaqed": 1 / 128}, "helicity distributions.*QED"),
        ({"tables": {"MINE": G1 | {"current": "CC"}}}, "g1 is computed only"),
        ({"tables": {"MINE": G1 | {"d_wave": 0.05}}}, "deuteron"),
        ({"tables": {"MINE": {"parton": "photon"}}}, "needs QED"),
    ):
        with pytest.raises(InputError, match=message):
            build_theory(write_theory(**{"tables": {"MINE": G1}} | keys), "fit.yml", into=tmp_path)
    grid = write_grid(tmp_path / "E143_NC_NOTFIXED_EP_G1.pineappl.lz4", [3.0], (2212,), [LO], True)
    with pytest.raises(InputError, match="may hold 2x g1"):
        build_theory(write_theory(**NLO), grids=[grid], into=tmp_path)
