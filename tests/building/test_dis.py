"""Our DIS sums against yadism's own integration, and against the limits that QCD demands."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

from n3fit.building.definitions import Scattering
from n3fit.building.quadrature import FINE, USUAL
from n3fit.evolution import evolver
from n3fit.evolution.settings import Scale
from n3fit.flavours import PARTON_IDS
from tests.toy import toy_partons

yadism = pytest.importorskip("yadism")
from n3fit.building.dis import dis_series, summed  # noqa: E402

# yadism asks more of SciPy's integrator than it gets.
pytestmark = pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")

ALPHAS = 0.25
LEAD = {"current": "CC", "target": "lead"}


class Toy:
    def hasFlavor(self, pid):
        return True

    def xfxQ2(self, pid, x, q2):
        return toy_partons(np.array([x]))[0, PARTON_IDS.index(pid)]


def by_n3fit(theory, what, point, nf, xf=None, alphas=ALPHAS, **changes):
    card = theory.card.model_copy(update=changes)
    dis = Scattering(**what)
    series = dis_series(card, dis, np.array([point]), nf)
    rows = summed(series, card, nf, alphas, polarised=dis.polarised)
    return np.sum(rows[0].T * (toy_partons(FINE.x) if xf is None else xf))


def by_yadism(theory, what, point, **changes):
    keys = yaml.safe_load(theory.text) | dict.fromkeys(["kcThr", "kbThr", "ktThr"], 1.0)
    keys |= {"NfFF": 4, "nf0": 4, "n3lo_cf_variation": 0, "RenScaleVar": False}
    x, q2, y = point
    observables = {
        "interpolation_xgrid": USUAL.x[28:].tolist(), "interpolation_is_log": True,
        "interpolation_polynomial_degree": 6,
        "prDIS": what.get("current", "NC"), "ProjectileDIS": what.get("beam", "electron"),
        "TargetDIS": what.get("target", "proton"), "NCPositivityCharge": what.get("charge"),
        "PolarizationDIS": 0.0, "PropagatorCorrection": 0.0,
        "observables": {what["observable"]: [{"x": x, "Q2": q2, "y": y}]},
    }  # fmt: skip
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(yadism.log, "setup", lambda console: None)
        result = yadism.run_yadism(keys | {"FactScaleVar": False} | changes, observables)
    values = result.apply_pdf_alphas_alphaqed_xir_xif(Toy(), lambda _: ALPHAS, lambda _: 0, 1, 1)
    return values[what["observable"]][0]["result"]


@pytest.mark.parametrize(
    ("what", "point", "nf"),
    [
        ({"observable": "XSHERANC_total", "beam": "positron"}, (0.2, 2e4, 0.8), 5),
        ({"observable": "F2_total", "target": "isoscalar"}, (0.5, 8.0, 0.0), 4),
        ({"observable": "FL_charm", "current": "EM"}, (0.1, 50.0, 0.0), 5),
        ({"observable": "F2_total", "current": "EM", "charge": "down"}, (0.1, 5.0, 0.0), 4),
        ({"observable": "XSCHORUSCC_total", "beam": "neutrino", **LEAD}, (0.4, 6.0, 0.6), 4),
        ({"observable": "XSNUTEVCC_charm", "beam": "antineutrino", **LEAD}, (0.1, 9.0, 0.5), 4),
    ],
)
def test_massless_observables_are_yadisms(theory, what, point, nf):
    settings = {"FNS": "ZM-VFNS", "TMC": 2}
    expected = by_yadism(theory, what, point, **settings)
    assert by_n3fit(theory, what, point, nf, **settings) == pytest.approx(expected, rel=3e-4)


@pytest.mark.parametrize("observable", ["F2_bottom", "FL_bottom"])
@pytest.mark.slow
def test_below_its_threshold_a_quark_is_yadisms_massive_one(theory, observable):
    what, point = {"observable": observable}, (0.05, 20.0, 0.0)
    expected = by_yadism(theory, what, point, FNS="FFNS", TMC=0)
    assert by_n3fit(theory, what, point, 4, TMC=0) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("current", ["NC", "CC"])
@pytest.mark.parametrize("observable", ["F2_total", "FL_total", "F3_total"])
def test_masses_are_forgotten_at_high_scales(theory, observable, current):
    what, point = {"observable": observable, "current": current}, (0.3, 3e4, 0.0)
    massless = by_n3fit(theory, what, point, 5, alphas=0.11, FNS="ZM-VFNS")
    assert by_n3fit(theory, what, point, 5, alphas=0.11) == pytest.approx(massless, rel=2e-3)


@pytest.mark.parametrize(("xif", "xir"), [(2, 1), (1, 0.5), (0.5, 2)])
def test_scale_variations_are_of_the_next_order(theory, xif, xir):
    """Halving α_s must cut the shift by 2³; one wrong logarithm would leave 2² at best."""
    what, point, shifts = {"observable": "F2_total"}, (0.01, 400.0, 0.0), []
    for alphas in (0.12, 0.06):
        scales = [Scale(20.0 * factor, 5) for factor in (0.5, 1, 2)]
        solver = evolver(replace(theory.evolution, alphas=alphas), FINE.x, scales=scales)
        evolved = solver.evolve(toy_partons(FINE.x)[None])[0]
        at = dict(zip((0.5, 1, 2), zip(evolved, solver.alphas, strict=True), strict=True))
        varied = by_n3fit(theory, what, point, 5, *at[xif], XIF=xif, XIR=xir)
        shifts.append(varied - by_n3fit(theory, what, point, 5, *at[1]))
    assert shifts[0] / shifts[1] > 7
    assert abs(shifts[0]) > 1e-5
