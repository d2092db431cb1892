"""FK tables for deep-inelastic scattering."""

import functools

import numpy as np
from yadism.esf.exs import xs_coeffs_unpolarized

from n3fit.arrays import Floats
from n3fit.building.card import BuildCard
from n3fit.building.coefficients import StructureFunction
from n3fit.building.definitions import BEAMS, STRUCTURE_FUNCTIONS, Scattering
from n3fit.building.nodes import FINE, X_MIN
from n3fit.building.response import INPUT_X, Response
from n3fit.building.target_mass import corrected
from n3fit.building.variations import run_coupling, summed
from n3fit.flavours import PARTON_IDS
from n3fit.theory import FKTable


def dis_table(
    card: BuildCard,
    what: Scattering,
    points: Floats,
    response: Response,
) -> FKTable:
    """Return the table for points (x, Q², y). Those out of the theory's reach hold NaN."""
    table = np.full((len(points), len(response.flavours), len(INPUT_X)), np.nan)
    for q2 in np.unique(points[:, 1]):
        scale, here = card.XIF * np.sqrt(q2), points[:, 1] == q2
        if response.covers(scale) and (bins := here & (points[:, 0] >= X_MIN)).any():
            rows = dis_rows(
                card, what, points[bins], response.active(scale), response.alphas(scale)
            )
            table[bins] = response.pull_back(rows, scale)
    return response.table(table)


def dis_rows(card: BuildCard, what: Scattering, points: Floats, nf: int, alphas: float) -> Floats:
    """Return rows (points, 14, FINE) on the proton's xf at μF, for points at one Q².

    `nf` and `alphas` are those at μF.
    """
    q2 = float(points[0, 1])
    a_s = run_coupling(alphas / (4 * np.pi), card.XIR / card.XIF, nf, card.PTO)
    method = card.TMC if what.target_mass else 0
    expansions = [
        corrected(_mixture(card, what, x, q2, y), x, card.MP**2 / q2, method) for x, _, y in points
    ]
    lowest = min(u.min() for u, _ in expansions)
    function = functools.cache(lambda kind: StructureFunction(card, what, kind, q2, nf, lowest))
    rows = np.zeros((len(points), 14, len(FINE.x)))
    for row, (u, factors) in zip(rows, expansions, strict=True):
        for kind in STRUCTURE_FUNCTIONS:
            if (used := factors[kind] != 0).any():
                for part, order in function(kind).parts(u[used], factors[kind][used]):
                    row += summed(part, order, nf, a_s, card.XIR, card.XIF)
    return np.asarray(_nucleon(what.target) @ rows)


def _mixture(card: BuildCard, what: Scattering, x: float, q2: float, y: float) -> Floats:
    """Return how much of F2, FL and xF3 the observable holds."""
    if what.kind in STRUCTURE_FUNCTIONS:
        return np.array([float(kind == what.kind) for kind in STRUCTURE_FUNCTIONS])
    constants = {
        "projectilePID": BEAMS[what.beam],
        "M2target": card.MP**2,
        "M2W": card.MW**2,
        "GF": card.GF,
    }
    return np.asarray(xs_coeffs_unpolarized(what.kind, y, x, q2, constants))


def _nucleon(proton_share: float) -> Floats:
    """Return the average nucleon's partons from the proton's. A neutron has u and d swapped."""
    swapped = [{1: 2, 2: 1, -1: -2, -2: -1}.get(pid, pid) for pid in PARTON_IDS]
    neutron: Floats = np.equal.outer(swapped, PARTON_IDS).astype(float)
    return np.asarray(proton_share * np.eye(14) + (1 - proton_share) * neutron)
