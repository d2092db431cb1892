import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import dblquad, quad

from n3fit.photon.formula import NODES, msbar_term, perturbative_terms, running_alpha
from n3fit.theory import read_card

THEORY = read_card(40000100)
X = NODES[:-1]


def test_alpha_runs_from_the_z_to_the_thomson_limit():
    alpha = running_alpha(replace(THEORY, alphaqed=1 / 127.95))  # the MS-bar value of the PDG
    assert alpha(THEORY.Qref) == pytest.approx(1 / 127.95)
    assert 1 / alpha(1e-9) == pytest.approx(137.036)
    # Three leptons and five quarks have Σ N_c e² = 20/3.
    assert 1 / alpha(10) - 1 / alpha(20) == pytest.approx(40 / (9 * math.pi) * math.log(2))


def test_alpha_is_that_of_nnpdf():
    # 1/α at these Q in GeV, as NNPDF 4.1.5 has it for this theory.
    expected = {1e-4: 137.073, 0.1: 135.952, 1.0: 134.985, 3.0: 133.745, 100.0: 128.814}
    alpha = running_alpha(THEORY)
    assert {q: 1 / alpha(q) for q in expected} == pytest.approx(expected, rel=5e-4)


@pytest.mark.parametrize("node", [12, 24, 33])
def test_the_matrices_do_the_integrals_of_the_formula(node):
    x, alpha, m2 = X[node], running_alpha(THEORY), 0.938272**2

    def f2(x, q):
        return x**-0.2 * (1 - x) ** 3 * np.log(q)

    def fl(x, q):
        return (1 - x) ** 4 / q**0.1

    def integrand(log_q2, log_z):
        z, q = math.exp(log_z), math.exp(log_q2 / 2)
        flux = 1 + (1 - z) ** 2 + 2 * x**2 * m2 / q**2
        return alpha(q) ** 2 * (flux * f2(x / z, q) - z**2 * fl(x / z, q))

    def low(log_z):
        z = math.exp(log_z)
        return math.log(max(9, (4 - m2) * x / (z - x), x**2 * m2 / (1 - z)))

    def high(log_z):
        return max(low(log_z), math.log(1e4 / -math.expm1(log_z)))

    main, _ = dblquad(integrand, math.log(x), 0, low, high, epsabs=0, epsrel=1e-4)
    last, _ = quad(lambda z: alpha(100) ** 2 * z * f2(x / z, 100), x, 1)
    found = msbar_term(THEORY) @ f2(X, 100) + sum(
        to_f2 @ f2(X, q) + to_fl @ fl(X, q) for q, (to_f2, to_fl) in perturbative_terms(THEORY)
    )
    assert found[node] == pytest.approx((main - last) / (2 * math.pi * alpha(100)), rel=2e-3)
