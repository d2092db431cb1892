"""Integrands with known integrals."""

import numpy as np
from scipy.special import erf, spence

Y_CUT = 0.01


def camel(x):
    return sum(np.exp(-((x - c) ** 2).sum(axis=1) / 0.2**2) for c in (1 / 3, 2 / 3))


CAMEL = 2 * (0.1 * np.sqrt(np.pi) * (erf(5 / 3) + erf(10 / 3))) ** 4


def three_jets(y):
    """e⁺e⁻ → qq̄g in units of σ₀ C_F α_s/2π, over y_qg and y_q̄g."""
    a, b = y.T
    passed = (a > Y_CUT) & (b > Y_CUT) & (1 - a - b > Y_CUT)
    return np.where(passed, ((1 - a) ** 2 + (1 - b) ** 2) / (a * b), 0)


def _jade_rate(y):
    """The three-jet rate of the JADE algorithm at leading order. Li₂(z) is spence(1 − z)."""
    logs = 2 * np.log(y / (1 - y)) ** 2 + 3 * (1 - 2 * y) * np.log(y / (1 - 2 * y))
    return logs + 5 / 2 - 6 * y - 9 / 2 * y**2 + 4 * spence(1 - y / (1 - y)) - np.pi**2 / 3


THREE_JETS = _jade_rate(Y_CUT)


def gaussian(x):
    """It factorises, which is the case that vegas is made for."""
    return np.exp(-((x - 0.5) ** 2).sum(axis=1) / 0.1**2)


GAUSSIAN = (0.1**2 * np.pi) ** 2


def shell(x):
    """A spherical shell in three dimensions, of radius 0.3 and thickness 0.03."""
    return np.exp(-((np.sqrt(((x - 0.5) ** 2).sum(axis=1)) - 0.3) ** 2) / (2 * 0.03**2))


SHELL = 4 * np.pi * np.sqrt(2 * np.pi) * 0.03 * (0.3**2 + 0.03**2)
WIDTH = 0.02


def resonances(x):
    """Two Breit–Wigner ridges in six dimensions, of which neither follows an axis."""
    first, second = x[:, 0] + x[:, 1] - 1, x[:, 2] - x[:, 3]
    return (1 / (first**2 + WIDTH**2) + 1 / (second**2 + WIDTH**2)) * (1 + x[:, 4] * x[:, 5])


RESONANCES = 2.5 * (2 / WIDTH * np.arctan(1 / WIDTH) - np.log(1 + WIDTH**-2))


def corner(x):
    """Genz's corner peak in ten dimensions."""
    return (1 + x.sum(axis=1) / 2) ** -11


CORNER = 1 / np.prod(1 + np.arange(1, 11) / 2)
