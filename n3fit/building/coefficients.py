"""A structure function's coefficient functions at one Q², from yadism (arXiv:2401.15187).

In FONLL (arXiv:1001.2312) the massless result gains, for charm and for bottom, the massive one
minus its limit for Q ≫ m, which the massless one already holds::

    F = F_massless + Σ (F_massive − F_massive for Q ≫ m).

That difference begins at O(a_s) with the gluon, where the logarithms that relate the two schemes'
a_s and gluon cancel, so through O(a_s²) it takes the ordinary PDFs. Fitted charm gains massive
terms through O(a_s) (arXiv:1510.00009). Those, and the difference at O(a_s³), need `matching.py`.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
from yadism.coefficient_functions import asy, heavy, intrinsic, kernels, light
from yadism.coefficient_functions.coupling_constants import CouplingConstants
from yadism.coefficient_functions.heavy.partonic_channel import NeutralCurrentBase
from yadism.observable_name import ObservableName

from n3fit.arrays import Floats
from n3fit.building.card import BuildCard
from n3fit.building.definitions import Scattering
from n3fit.building.matching import match_fitted_charm, match_third_order
from n3fit.building.quadrature import FINE, TABLE_X_MIN, Z, distribution, regular
from n3fit.flavours import PARTON_IDS

CHARM, BOTTOM = 4, 5
#: The heavy quarks whose production each flavour of an observable includes.
_HEAVY_QUARKS = {"total": (CHARM, BOTTOM), "light": (), "charm": (CHARM,), "bottom": (BOTTOM,)}
#: The weights of massless coefficient functions, which do not depend on Q².
_MASSLESS: dict[tuple[type, int, int], dict[float, Floats]] = {}


class CoefficientSum:
    """The sum over all indices of a_s^order weights[shift][order, parton, k] F(x shift/z_k).

    Here a_s = α_s/4π, and the powers from 0 are `orders` in number.
    """

    def __init__(self, lowest_x: float, orders: int) -> None:
        self._lowest_x, self._orders = lowest_x, orders
        self._weights: dict[float, Floats] = defaultdict(lambda: np.zeros((orders, 14, len(Z))))
        self._known: dict[tuple[type, int, int], dict[float, Floats]] = {}

    def add(self, channels: Iterable[Any], highest: int, sign: int = 1) -> None:
        """Add yadism's channels, each a coefficient function with its partons' couplings."""
        for channel in channels:
            couplings = sign * np.array([channel.partons.get(pid, 0.0) for pid in PARTON_IDS])
            for order in range(highest + 1) if couplings.any() else ():
                for shift, weights in self._tabulated(channel.coeff, order).items():
                    self._weights[shift][order] += np.outer(couplings, weights)

    def rows(self, x: Floats, factors: Floats) -> Floats:
        """Return Σ_m factors[m] F(x[m]) as rows (orders, 14, FINE) on the partons' xf."""
        rows = np.zeros((self._orders, 14, len(FINE.x)))
        for shift, weights in self._weights.items():
            used = np.flatnonzero(weights.any(axis=(0, 1)) & (shift * x.min() < Z))
            rows += weights[..., used] @ FINE.sums(np.outer(shift / Z[used], x), factors)
        return rows

    def _tabulated(self, function: Any, order: int) -> dict[float, Floats]:
        is_massless = ".light." in type(function).__module__
        known, lowest = (_MASSLESS, 0.0) if is_massless else (self._known, self._lowest_x)
        key = type(function), order, function.nf
        if key not in known:
            known[key] = _tabulate(function, order, lowest)
        return known[key]


def _tabulate(function: Any, order: int, lowest: float) -> dict[float, Floats]:
    """Return the weights of one coefficient function, by their shift of x."""
    parts = function[order]()
    if parts is None:
        return {}
    if order == 3 and not len(parts.args["loc"]):
        # For charged-current FL, yadism does not hand nf to the local part, which reads it.
        parts.args["loc"] = parts.args["reg"]
    if isinstance(function, NeutralCurrentBase):
        # The nodes end on the threshold of pair production. A virtual term has none.
        top = 1 / (1 + 4 * function.m2hq / function.ESF.Q2)
        real = top * regular(lambda u: parts.reg(top * u, parts.args["reg"]), lowest / top)
        # yadism gives FL one too, which has no Born term to correct and spoils the massless limit.
        if parts.loc and function.ESF.info.obs_name.kind == "F2":
            return {1 / top: real, 1.0: (Z == 1) * parts.loc(0.0, parts.args["loc"])}
        return {1 / top: real}
    return {function.convolution_point() / function.ESF.x: distribution(parts, lowest)}


class StructureFunction:
    """F2, FL, xF3 or 2x g1 (`kind`) at one Q² with `nf` active flavours, from `lowest_x` on."""

    def __init__(
        self, card: BuildCard, dis: Scattering, kind: str, q2: float, nf: int, lowest_x: float
    ) -> None:
        self._card, self._q2, self._nf = card, q2, nf
        empty = functools.partial(CoefficientSum, lowest_x, card.massive_order + 1)
        self._massless, self._fitted, both = empty(), empty(), empty()
        # One sum for both quarks is quicker, and serves unless each has its own matching.
        self._is_matched = card.massive_order == 3 and dis.current != "CC"
        self._massive = {CHARM: both, BOTTOM: empty() if self._is_matched else both}
        point = _point(card, dis, kind, q2)
        if dis.flavour in ("total", "light"):
            self._massless.add(light.kernels.generate(point, nf), card.PTO)
        for quark in range(CHARM, nf + 1):
            channels = _single_flavour(point, nf, quark)
            if dis.flavour == "light":
                self._massless.add(channels, card.PTO, -1)
            elif _HEAVY_QUARKS[dis.flavour] == (quark,):
                self._massless.add(channels, card.PTO)
        if card.FNS != "ZM-VFNS":
            for quark in (CHARM, BOTTOM):
                # For xF3 yadism's loops do not reach their limit. It matters only where Q ≫ m.
                if dis.flavour in ("total", "light") and kind != "F3":
                    self._add_loops(point, quark)
                if quark in _HEAVY_QUARKS[dis.flavour]:
                    self._add_production(point, quark)

    def parts(self, x: Floats, factors: Floats) -> list[tuple[Floats, int]]:
        """Return the rows of the massless and the massive part, each with its highest order."""
        card, fitted = self._card, self._fitted.rows(x, factors)
        logs = {CHARM: np.log(self._q2 / card.mc**2), BOTTOM: np.log(self._q2 / card.mb**2)}
        if card.PTO and self._nf >= CHARM and fitted.any():
            match_fitted_charm(fitted, logs[CHARM])
        parts: list[tuple[Floats, int]] = [(self._massless.rows(x, factors) + fitted, card.PTO)]
        for quark in (CHARM, BOTTOM) if self._is_matched else (CHARM,):
            massive = self._massive[quark].rows(x, factors)
            for active in range(quark, min(self._nf, BOTTOM) + 1) if self._is_matched else ():
                match_third_order(massive, logs[active], active)
            parts.append((massive, card.massive_order))
        return parts

    def _add_production(self, point: Any, quark: int) -> None:
        """Add the mass terms of the diagrams in which the boson couples to the heavy quark."""
        card, lighter, massive = self._card, quark - 1, self._massive[quark]
        channels = heavy.kernels.generate(point, lighter, quark)
        named = {type(channel.coeff).__name__: channel.coeff for channel in channels}
        if "SingletAA" in named:
            # At N3LO yadism has this term's limit but not the term. The vector one has that limit.
            named["SingletAA"][3] = named["SingletVV"][3]
        massive.add(channels, card.massive_order)
        if quark <= self._nf:
            limit = asy.kernels.generate_heavy_asy(point, lighter, card.PTO, quark)
            massive.add(limit, card.massive_order, -1)
        if quark == CHARM and card.IC:
            self._fitted.add(intrinsic.kernels.generate(point, quark), min(card.PTO, 1))
            if quark <= self._nf:
                limit = asy.kernels.generate_intrinsic_asy(point, lighter, card.PTO, quark)
                self._fitted.add(limit, min(card.PTO, 1), -1)

    def _add_loops(self, point: Any, quark: int) -> None:
        """Add the heavy pairs that a struck light quark radiates."""
        card, lighter, massive = self._card, quark - 1, self._massive[quark]
        for channel in heavy.kernels.generate_missing(point, lighter, quark):
            massive.add([channel], card.massive_order)
            if quark <= self._nf:
                # yadism's own couplings for this limit leave out the heaviest of the light quarks.
                limit = asy.kernels.generate_missing_asy(point, lighter, quark, card.PTO)
                channels = [kernels.Kernel(channel.partons, term.coeff) for term in limit]
                massive.add(channels, card.massive_order, -1)


def _single_flavour(point: Any, nf: int, quark: int) -> Any:
    """Return the massless channels in which the boson couples to `quark`."""
    channels = kernels.generate_single_flavor_light(point, nf, quark)
    for channel in channels:
        # At N3LO xF3 has a term in Σ(q − q̄), which yadism's charged currents take as Σ(q + q̄).
        if type(channel.coeff).__name__ == "Valence" and point.process == "CC":
            channel.partons = {pid: np.sign(pid) * abs(w) for pid, w in channel.partons.items()}
    return channels


def _point(card: BuildCard, dis: Scattering, kind: str, q2: float) -> Any:
    """Return what yadism's coefficient functions read of a point. Its x is below all thresholds."""
    beam = {
        "prDIS": dis.current,
        "ProjectileDIS": dis.beam,
        "NCPositivityCharge": dis.charge,
        "PolarizationDIS": 0.0,
        "PropagatorCorrection": 0.0,
    }
    electroweak = {"CKM": list(card.CKM), "MZ": card.MZ, "MW": card.MW, "SIN2TW": card.SIN2TW}
    info = SimpleNamespace(
        obs_name=ObservableName(f"{kind}_{dis.flavour}"),
        coupling_constants=CouplingConstants.from_dict(electroweak, beam),
        m2hq=(card.mc**2, card.mb**2),
        theory={"pto": card.PTO, "n3lo_cf_variation": (card.n3lo_cf_variation,) * 4},
    )
    return SimpleNamespace(x=TABLE_X_MIN, Q2=q2, process=dis.current, info=info)
