"""Compare HOPPET's evolution at N3LO and with QED with a solution in Mellin space.

    NUMBA_DISABLE_JIT=1 python benchmarks/compare_mellin_evolution.py

That solution has eko's anomalous dimensions, matching conditions and α_s, and so shares no code
with HOPPET. The input is that of the Les Houches tables, at 1.65 GeV and with a photon for QED.
Each line has a PDF at 100 GeV from Mellin space, and then how far HOPPET's is from it, relatively.
"""

import argparse
from dataclasses import replace

import numpy as np
from eko.beta import beta_qcd
from ekore.anomalous_dimensions.unpolarized import space_like as gammas
from ekore.operator_matrix_elements.unpolarized import space_like as matchings
from scipy.integrate import solve_ivp
from scipy.special import loggamma

from n3fit.evolution import Scale, computed, evolver, interpolation
from n3fit.evolution.operator import strong_coupling
from n3fit.flavours import PARTON_IDS
from n3fit.theory import TheoryCard
from n3fit.xgrids import EXPORT_X

X = np.array([1e-5, 1e-3, 0.1, 0.5])
Q, TAU = 100.0, 1.77693
NNLO = TheoryCard(
    id=1, q0=1.65, PTO=2, FNS="ZM-VFNS", IC=1, mc=1.51, mb=4.92, mt=172.5, alphas=0.118,
    Qref=91.2, ModEv="EXA",
)  # fmt: skip
#: Each xf is a sum of terms A x^a (1 − x)^b.
DBAR, UBAR = (0.1939875, -0.1, 6), (0.1939875, -0.1, 7)
STRANGE = [(0.2 * size, a, b) for size, a, b in (DBAR, UBAR)]
INPUT = {
    2: [(5.1072, 0.8, 3), UBAR], 1: [(3.06432, 0.8, 4), DBAR], -1: [DBAR], -2: [UBAR],
    3: STRANGE, -3: STRANGE, 21: [(1.7, -0.1, 5)], 22: [(0.01, 0, 4)],
}  # fmt: skip
#: The inversion's contour is a ray into the left half-plane, with Gauss's rule on each stretch.
RAY, EDGES = np.exp(0.75j * np.pi), np.array([0, 0.5, 1, 2, 4, 8, 16, 32])
_points, _weights = np.polynomial.legendre.leggauss(8)
N = 1.7 + RAY * (EDGES[:-1, None] + np.outer(np.diff(EDGES), _points + 1) / 2).ravel()
MEASURE = RAY * np.outer(np.diff(EDGES), _weights / 2).ravel() / np.pi


def moment(pid):
    terms = INPUT.get(pid, ())
    logs = (
        (size, loggamma(N + a - 1) + loggamma(b + 1) - loggamma(N + a + b)) for size, a, b in terms
    )
    return sum((size * np.exp(log) for size, log in logs), 0 * N)


def combinations(f):
    up, down = (sum(f(pid) + f(-pid) for pid in pids) for pids in ((2, 4), (1, 3, 5)))
    v3 = f(2) - f(-2) - f(1) + f(-1)
    return {"g": f(21), "photon": f(22), "singlet": up + down, "up - down": up - down, "V3": v3}


def a_s(theory, q, nf):
    theory, scales = replace(theory, QED=0), [Scale(q, nf)]
    cards = computed.theory_card(theory), computed.operator_card(theory, EXPORT_X, scales)
    return strong_coupling(*cards, scales)[0] / (4 * np.pi)


def solve(theory, gamma, f, low, high, nf):
    """Evolve f (N, n), where gamma(a_s, Q) is (N, n, n)."""
    betas = [beta_qcd((2 + loop, 0), nf) for loop in range(theory.PTO + 1)]

    def slope(t, y):
        a, now = y[0].real, y[1:].reshape(f.shape)
        change = np.einsum("nab,nb->na", gamma(a, np.exp(t / 2)), now)
        return -np.append(sum(b * a**k for k, b in enumerate(betas, 2)), change)

    first, span = np.append(a_s(theory, low, nf), f), 2 * np.log([low, high])
    return solve_ivp(slope, span, first, rtol=1e-9, atol=1e-20).y[1:, -1].reshape(f.shape)


def series(terms, a):
    return sum(a ** (k + 1) * terms[:, k] for k in range(terms.shape[1]))


def with_qcd(theory):
    """Evolve with four flavours, match at the bottom mass, and go on with five."""
    first, order = combinations(moment), (theory.PTO + 1, 0)
    settings = theory.n3lo_ad_variation, True
    singlet, v3 = np.column_stack([first["singlet"], first["g"]]), first["V3"][:, None]
    for nf, low, high in ((4, theory.q0, theory.mb), (5, theory.mb, Q)):
        if nf == 5:
            a, lower = a_s(theory, low, 5), (theory.PTO, 0)
            # These act on the gluon, the light quarks and the heavy quark.
            jump = series(np.array([matchings.A_singlet(lower, n, 4, 0.0, False) for n in N]), a)
            g, light, heavy = np.einsum("nab,nb->an", jump[..., :2], singlet[:, ::-1])
            singlet = singlet + np.column_stack([light + heavy, g])
            jump = series(np.array([matchings.A_non_singlet(lower, n, 4, 0.0) for n in N]), a)
            v3 = v3 * (1 + jump[:, 0, :1])
        terms = np.array([gammas.gamma_singlet(order, n, nf, *settings) for n in N])
        singlet = solve(theory, lambda a, _, t=terms: series(t, a), singlet, low, high, nf)
        terms = np.array([gammas.gamma_ns(order, 10201, n, nf, *settings) for n in N])
        v3 = solve(theory, lambda a, _, t=terms: series(t, a)[:, None, None], v3, low, high, nf)
    return {"singlet": singlet[:, 0], "g": singlet[:, 1], "V3": v3[:, 0]}


def with_qed(theory):
    """Evolve with four flavours. eko has no leptons, so the photon's loss to them is added."""
    order, names = (theory.PTO + 1, theory.QED), ("g", "photon", "singlet", "up - down")
    terms = np.array([gammas.gamma_singlet_qed(order, n, 4, (0,) * 7) for n in N])

    def gamma(a, q):
        charges = (3 + 10 / 3) * np.log(theory.Qref / max(q, TAU))
        charges += (2 + 10 / 3) * np.log(TAU / min(q, TAU))
        a_qed = 1 / (1 / theory.alphaqed + 2 / (3 * np.pi) * charges) / (4 * np.pi)
        powers = np.outer(a ** np.arange(order[0] + 1), a_qed ** np.arange(order[1] + 1))
        total = np.einsum("ij,nijab->nab", powers, terms)
        total[:, 1, 1] += 4 / 3 * (2 + (q > TAU)) * a_qed
        return total

    first = np.column_stack([combinations(moment)[name] for name in names])
    return dict(zip(names, solve(theory, gamma, first, theory.q0, Q, 4).T, strict=True))


def with_hoppet(theory):
    partons = np.zeros((len(EXPORT_X), 14))
    for pid, terms in INPUT.items():
        if pid != 22 or theory.QED:
            xf = sum(size * EXPORT_X**a * (1 - EXPORT_X) ** b for size, a, b in terms)
            partons[:, PARTON_IDS.index(pid)] = xf
    xf = interpolation(EXPORT_X, X) @ evolver(theory, EXPORT_X).at(partons[None], Q)[0]
    return combinations(lambda pid: xf[:, PARTON_IDS.index(pid)])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    theories = {"NNLO": NNLO}
    for n in range(3):
        theories[f"N3LO, variation {n}"] = replace(NNLO, PTO=3, n3lo_ad_variation=(n,) * 7)
    for order, qed, alpha in ((2, 1, 0.00781), (2, 2, 0.00781), (2, 2, 0.00757), (3, 2, 0.00781)):
        theory = replace(NNLO, PTO=order, QED=qed, alphaqed=alpha, MaxNfPdf=4)
        theories[f"PTO {order}, QED {qed}, α {alpha}"] = theory
    print("x =", X)
    for label, theory in theories.items():
        found = with_hoppet(theory)
        for name, moments in (with_qed if theory.QED else with_qcd)(theory).items():
            expected = (X[:, None] ** (1 - N) @ (MEASURE * moments)).imag
            values = " ".join(f"{value:11.5e}" for value in expected)
            errors = " ".join(f"{error:8.1e}" for error in found[name] / expected - 1)
            print(f"{label:26}{name:10}{values}   {errors}", flush=True)


if __name__ == "__main__":
    main()
