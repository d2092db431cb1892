"""FK tables for deep-inelastic scattering.

An observable is a sum of the structure functions F2, FL and xF3, or it is g1. Each is first written
as *rows*: the weights (14, FINE) with which the partons' xf at μF, on the `FINE` nodes, add up to
it. The evolution from Q0 then turns the rows into an FK table. If μF or μR differs from Q, the
series in a_s(Q) and f(Q) is expanded again in a_s(μR) and f(μF), to the same order. Here
a_s = α_s/4π. For g1, f stands for the helicity distribution Δf.
"""

import functools
from collections.abc import Sequence

import numpy as np
from eko import basis_rotation, beta
from yadism.coefficient_functions import splitting_functions
from yadism.esf.exs import xs_coeffs_unpolarized

from n3fit.arrays import Floats
from n3fit.building.card import BuildCard
from n3fit.building.coefficients import StructureFunction
from n3fit.building.definitions import BEAMS, ISOSPIN_PARTNERS, STRUCTURE_FUNCTIONS, Scattering
from n3fit.building.evolution_kernel import INPUT_X, EvolutionKernel, run_coupling
from n3fit.building.quadrature import (
    FINE,
    TABLE_X_MIN,
    as_matrix,
    distribution,
    g1_target_mass_terms,
    regular,
    target_mass_terms,
)
from n3fit.flavours import PARTON_IDS
from n3fit.theory import FKTable


def dis_tables(
    dis: Scattering, points: Floats, theories: Sequence[tuple[BuildCard, EvolutionKernel]]
) -> list[FKTable]:
    """Return each theory's table for points (x, Q², y). Those out of its reach hold NaN.

    The theories may differ only in α_s and the scales, so they share their coefficient functions.
    """
    first, kernel = theories[0]
    tables = np.full((len(theories), len(points), len(kernel.flavours), len(INPUT_X)), np.nan)
    for q2 in np.unique(points[:, 1]):
        bins = (points[:, 1] == q2) & (points[:, 0] >= TABLE_X_MIN)
        series = functools.cache(functools.partial(dis_series, first, dis, points[bins]))
        for table, (card, kernel) in zip(tables, theories, strict=True):
            if kernel.covers(scale := card.XIF * np.sqrt(q2)) and bins.any():
                nf = kernel.active(scale)
                rows = summed(series(nf), card, nf, kernel.alphas(scale), polarised=dis.polarised)
                table[bins] = kernel.to_q0(rows, scale)
    return [kernel.fk_table(table) for table in tables]


def dis_series(card: BuildCard, dis: Scattering, points: Floats, nf: int) -> dict[int, Floats]:
    """Return rows (orders, points, 14, FINE) on the proton's xf, for points at one Q².

    The massless and the massive terms may end at different orders, which are the keys.
    """
    q2 = float(points[0, 1])
    terms = [_terms(card, dis, x, q2, y) for x, _, y in points]
    lowest = min(u.min() for u, _ in terms)
    function = functools.cache(lambda kind: StructureFunction(card, dis, kind, q2, nf, lowest))
    orders: tuple[int, int] = card.PTO, card.massive_order
    shape = card.massive_order + 1, len(points), 14, len(FINE.x)
    series = {order: np.zeros(shape) for order in orders}
    for index, (u, factors) in enumerate(terms):
        for kind in factors:
            used = factors[kind] != 0
            if used.any():
                for part, order in function(kind).parts(u[used], factors[kind][used]):
                    series[order][:, index] += part
    return {order: _nucleon(dis.target) @ rows for order, rows in series.items()}


def summed(
    series: dict[int, Floats], card: BuildCard, nf: int, alphas: float, *, polarised: bool = False
) -> Floats:
    """Return the rows (points, 14, FINE) on the proton's xf at μF, given `nf` and α_s there."""
    a_s = run_coupling(alphas, card.XIR / card.XIF, nf, card.PTO) / (4 * np.pi)
    parts = (_sum_orders(rows[: n + 1], card, nf, a_s, polarised) for n, rows in series.items())
    return np.asarray(sum(parts))


def _terms(
    card: BuildCard, dis: Scattering, x: float, q2: float, y: float
) -> tuple[Floats, dict[str, Floats]]:
    """Return points u, and the factors there of yadism's structure functions in the observable."""
    method = card.TMC if dis.target_mass else 0
    mu = card.MP**2 / q2 if method else 0.0
    if dis.polarised:
        u, factors = g1_target_mass_terms(x, mu, method)
        return u, {"g1": (1 - 1.5 * dis.d_wave) * factors}
    if dis.kind == "F1":  # 2x F1 = (1 + 4x²M²/Q²) F2 − FL
        return target_mass_terms(np.array([1 + 4 * mu * x * x, -1, 0]) / (2 * x), x, mu, method)
    return target_mass_terms(_mixture(card, dis, x, q2, y), x, mu, method)


def _mixture(card: BuildCard, dis: Scattering, x: float, q2: float, y: float) -> Floats:
    """Return how much of F2, FL and xF3 the observable holds."""
    if dis.kind in STRUCTURE_FUNCTIONS:
        return np.array([float(kind == dis.kind) for kind in STRUCTURE_FUNCTIONS])
    constants = {
        "projectilePID": BEAMS[dis.beam],
        "M2target": card.MP**2,
        "M2W": card.MW**2,
        "GF": card.GF,
    }
    return np.asarray(xs_coeffs_unpolarized(dis.kind, y, x, q2, constants))


def _nucleon(proton_share: float) -> Floats:
    """Return the matrix (14, 14) from the proton's partons to those of the average nucleon."""
    swapped = [ISOSPIN_PARTNERS.get(pid, pid) for pid in PARTON_IDS]
    neutron: Floats = np.equal.outer(swapped, PARTON_IDS).astype(float)
    return np.asarray(proton_share * np.eye(14) + (1 - proton_share) * neutron)


def _sum_orders(rows: Floats, card: BuildCard, nf: int, a_s: float, polarised: bool) -> Floats:
    """Return Σ a_s(μR)^k rows[k] (points, 14, FINE), with the scales' logarithms."""
    series, order = rows.copy(), len(rows) - 1
    if card.XIF != 1:
        projectors, matrices = _evolution_terms(nf, order, polarised)
        for (target, power, source), matrix in matrices.items():
            term = (projectors.swapaxes(1, 2)[:, None] @ rows[source] @ matrix[:, None]).sum(axis=0)
            series[target] += np.log(card.XIF**-2) ** power * term
    # With L = ln μR²/μF², a_s(μF) = a_s (1 + β₀L a_s + (β₁L + β₀²L²) a_s²) at μR.
    log = np.log((card.XIR / card.XIF) ** 2)
    first, second = beta.beta_qcd_as2(nf) * log, beta.beta_qcd_as3(nf) * log
    if order >= 3:
        series[3] += 2 * first * series[2] + (second + first**2) * series[1]
    if order >= 2:
        series[2] += first * series[1]
    return np.tensordot(a_s ** np.arange(order + 1), series, axes=1)


@functools.cache
def _evolution_terms(
    nf: int, order: int, polarised: bool
) -> tuple[Floats, dict[tuple[int, int, int], Floats]]:
    """Return projectors on the sectors of evolution, and each sector's splitting functions.

    These are keyed by the order that they add to, their power of ln Q²/μF², and the order of the
    coefficient function that they multiply.
    """
    singles = {
        (label, nf): as_matrix(distribution(function(nf)))
        for labels in splitting_functions.raw_labels
        for label, function in labels.items()
    }
    if polarised:  # g1 ends at NLO, where only this one differs.
        singles["P_qg_0", nf] = as_matrix(regular(lambda z: 2 * nf * (2 * z - 1)))
    matrices = {
        key: np.array([sectors[name] for name in basis_rotation.anomalous_dimensions_basis])
        for key, sectors in splitting_functions.sector_mapping(order, singles, nf).items()
    }
    ours = [basis_rotation.flavor_basis_pids.index(pid) for pid in PARTON_IDS]
    return basis_rotation.ad_projectors(nf, False)[:, ours][:, :, ours], matrices
