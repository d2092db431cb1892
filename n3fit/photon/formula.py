"""The LUXqed formula, which gives the photon from the proton's structure functions.

With the proton's mass m (arXiv:1607.04266, arXiv:1708.01256)::

    xγ(x, μ) = 1/(2πα(μ)) ∫ dz/z { ∫ dQ²/Q² α²(Q) [ (1 + (1 − z)² + 2x²m²/Q²) F2(x/z, Q)
                                                     − z² FL(x/z, Q) ]
                                   − α²(μ) z² F2(x/z, μ) },

for z from x to 1, and Q² from x²m²/(1 − z) to μ²/(1 − z). The last term converts to the MS-bar
scheme, and takes F2 at leading order. The PDFs give F2 and FL only where Q² > 9 GeV² and
W² > 4 GeV². This file integrates over that region, and `measured.py` over the rest.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from n3fit.arrays import Floats
from n3fit.evolution import interpolation
from n3fit.theory import TheoryCard
from n3fit.xgrids import EXPORT_X

#: μ in GeV. It is high, so that the terms in m²/μ² that DGLAP evolution lacks do not matter.
LUX_SCALE = 100.0
#: The Q in GeV and the W² in GeV² above which the PDFs give the structure functions.
LEAST_Q, LEAST_W2 = 3.0, 4.0
PROTON_MASS = 0.938272
#: The matrices have every fifth node of an exportgrid, which is good to 0.1% up to x = 0.8, and
#: each node costs three evolutions. They leave out the last, x = 1, where every PDF vanishes.
EVERY = 5
NODES = EXPORT_X[::EVERY]
#: The masses of e, μ and τ, and 1/α in the Thomson limit.
_LEPTONS, _THOMSON = (0.000511, 0.10566, 1.777), 137.036


def running_alpha(theory: TheoryCard) -> Callable[[float], float]:
    """Return α(Q), which runs at one loop from the card's value, and is constant below m_e.

    Each fermion lighter than Q adds −(2/3π) N_c e² to the slope of 1/α in ln Q. The quarks u, d
    and s have the mass between 0.1 and 1 GeV that brings α(0) nearest to the Thomson limit.
    """
    assert theory.alphaqed, "a card with QED has it"
    q_ref, unit = theory.Qedref or theory.Qref, 2 / (3 * math.pi)
    heavy = zip(theory.thresholds, (4 / 3, 1 / 3, 4 / 3)[: theory.MaxNfPdf - 3], strict=False)
    fermions = [(mass, unit) for mass in _LEPTONS] + [(mass, unit * e2) for mass, e2 in heavy]

    def screening(q: float) -> float:
        return sum([slope * math.log(q / mass) for mass, slope in fermions if mass < q])

    missing = _THOMSON - 1 / theory.alphaqed - screening(q_ref)
    fermions.append((min(max(q_ref * math.exp(-missing / (2 * unit)), 0.1), 1), 2 * unit))
    at_zero = 1 / theory.alphaqed + screening(q_ref)
    return lambda q: 1 / (at_zero - screening(q))


def perturbative_terms(theory: TheoryCard) -> Iterator[tuple[float, Floats]]:
    """Yield nodes Q, each with the matrices (2, x, x') that take F2 and FL there to xγ(μ)."""
    alpha, x = running_alpha(theory), NODES[:-1, None]
    for q, weight in _nodes_in_q(theory):
        mass_term = (x * PROTON_MASS / q) ** 2
        above_resonances = x * (1 + (LEAST_W2 - PROTON_MASS**2) / q**2)
        z, dz = _nodes_in_z(np.maximum(above_resonances, 1 - (LUX_SCALE / q) ** 2), 1 - mass_term)
        factor = weight * alpha(q) ** 2 / (2 * math.pi * alpha(LUX_SCALE))
        yield (
            float(q),
            factor * _matrices(z, dz * np.array([1 + (1 - z) ** 2 + 2 * mass_term, -(z**2)])),
        )


def msbar_term(theory: TheoryCard) -> Floats:
    """Return the matrix (x, x') that takes the leading-order F2 at μ to xγ(μ)."""
    z, dz = _nodes_in_z(NODES[:-1, None], np.ones((len(NODES) - 1, 1)))
    return -running_alpha(theory)(LUX_SCALE) / (2 * math.pi) * _matrices(z, dz * z**2)


def _nodes_in_q(theory: TheoryCard) -> Iterator[tuple[float, float]]:
    """Yield Q and its weight in ∫ dQ²/Q², from `LEAST_Q` to infinity."""
    t, dt = _gauss(20)
    inner = (q for q in theory.thresholds if LEAST_Q < q < LUX_SCALE)
    for low, high in pairwise([LEAST_Q, *inner, LUX_SCALE]):
        yield from zip(low * (high / low) ** t, 2 * math.log(high / low) * dt, strict=True)
    # Above μ, only z > 1 − μ²/Q² counts. In t² = 1 − μ²/Q², that is smooth at both ends.
    yield from zip(LUX_SCALE / np.sqrt(1 - t**2), 2 * t * dt / (1 - t**2), strict=True)


def _nodes_in_z(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return z (x, nodes) and the weights of ∫ dz/z, given the limits (x, 1) for each x."""
    t, dt = _gauss(64)
    length = np.maximum(np.log(high / low), 0)
    return high * np.exp(-length * t), length * dt


def _matrices(z: Floats, weights: Floats) -> Floats:
    """Turn the weights (..., x, nodes) of F(x/z) into matrices that act on F at `NODES`."""
    points = np.minimum(NODES[:-1, None] / z, 1)
    splines = interpolation(NODES, points.ravel()).reshape(*z.shape, -1)[..., :-1]
    return np.asarray(np.einsum("...xz,xzj->...xj", weights, splines))


def _gauss(count: int) -> tuple[Floats, Floats]:
    """Return the nodes and weights of Gauss's rule from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2
