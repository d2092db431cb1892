"""Interpolation and integrals in x, each written as a weighted sum of xf on a grid.

A table is linear in the PDF, so building one means finding these weights. With F = xf, the
convolution with a coefficient function C becomes::

    x (C ⊗ f)(x) = ∫ dz C(z) F(x/z) = Σ_k w_k F(x/z_k).

The nodes z_k do not depend on x, so C is evaluated once for all the points at one Q². That is what
makes the integrals of the target-mass corrections affordable.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from n3fit.arrays import Floats, Ints
from n3fit.xgrids import EXPORT_X, lambert_grid


@dataclass(frozen=True)
class LagrangeGrid:
    """Lagrange interpolation in y = ln x + stretch x, through the `stencil` nearest nodes."""

    #: Ascending, and ending at 1.
    x: Floats
    stretch: float
    stencil: int

    def matrix(self, points: Floats) -> Floats:
        """Return M (points, nodes), with F(points) = M F(nodes). F vanishes beyond x = 1."""
        return self.sums(points[:, None], np.ones(1))

    def sums(self, points: Floats, weights: Floats) -> Floats:
        """Return M (n, nodes), with Σ_m weights[m] F(points[n, m]) = (M F(nodes))[n]."""
        rows, columns = np.nonzero(points <= 1)
        indices, values = self._stencils(points[rows, columns])
        size = len(self.x)
        flat = np.bincount(
            (rows[:, None] * size + indices).ravel(),
            (values * weights[columns, None]).ravel(),
            len(points) * size,
        )
        return flat.reshape(len(points), size).astype(float)

    def _stencils(self, points: Floats) -> tuple[Ints, Floats]:
        y = np.log(points) + self.stretch * points
        first = np.searchsorted(self._y, y) - self.stencil // 2
        first = first.clip(0, len(self.x) - self.stencil)
        indices = first[:, None] + np.arange(self.stencil)
        return indices, _products_of_others(y[:, None] - self._y[indices]) / self._norms[first]

    @cached_property
    def _y(self) -> Floats:
        return np.asarray(np.log(self.x) + self.stretch * self.x)

    @cached_property
    def _norms(self) -> Floats:
        windows = np.lib.stride_tricks.sliding_window_view(self._y, self.stencil)
        gaps = windows[:, :, None] - windows[:, None] + np.eye(self.stencil)
        return np.asarray(gaps.prod(axis=2))


def _products_of_others(factors: Floats) -> Floats:
    """Return, for each column, the product of the others. Division would fail on a node."""
    products = np.ones_like(factors)
    products[:, 1:] = np.cumprod(factors[:, :-1], axis=1)
    products[:, :-1] *= np.cumprod(factors[:, :0:-1], axis=1)[:, ::-1]
    return products


#: The least x at which a table takes the PDF.
TABLE_X_MIN = 2e-7
#: PineAPPL's usual 49 intervals in x, each divided into six.
_SIXTHS = lambert_grid(TABLE_X_MIN, 5, 6 * 49 + 1)
#: Where DIS tables take the PDF at Q0. These are PineAPPL's usual nodes, as in official tables.
USUAL = LagrangeGrid(_SIXTHS[::6], stretch=5, stencil=8)
#: The same for tables from grids, with more nodes above x = 0.5, where antiquarks fall steeply.
DENSE = LagrangeGrid(_SIXTHS[np.r_[0:252:6, 252:276:3, 276:295:2]], stretch=5, stencil=8)
#: Where evolved PDFs meet coefficient functions and grids.
FINE = LagrangeGrid(EXPORT_X, stretch=30, stencil=6)


#: The trapezoidal rule in t, where −ln z = WIDTH ln(1 + e^t). Its nodes are even in ln z, and
#: crowd geometrically towards z = 1, where the distributions are singular.
STEP, WIDTH = 0.25, 0.3
_T = np.arange(-19.5, 56, STEP)

#: The first node is z = 1, for delta functions.
Z = np.append(1, np.exp(-WIDTH * np.logaddexp(0, _T)))
DZ = np.append(0, STEP * WIDTH * expit(_T) * Z[1:])
#: The rule for the target-mass integrals, in ln u.
_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(12)


def regular(function: Callable[[float], float], lowest: float = 0) -> Floats:
    """Return the weights of an ordinary function, leaving out z below `lowest`."""
    weights = np.zeros(len(Z))
    wanted = np.flatnonzero(lowest < Z)[1:]
    weights[wanted] = DZ[wanted] * [function(z) for z in Z[wanted].tolist()]
    return weights


def plus(function: Callable[[float], float]) -> Floats:
    """Return the weights of the distribution [function]₊."""
    weights = regular(function)
    weights[0] = -weights.sum()
    return weights


def distribution(parts: Any, lowest: float = 0) -> Floats:
    """Return the weights of one of yadism's triples of regular, singular and local parts."""
    weights = np.zeros(len(Z))
    if parts.reg:
        weights += regular(lambda z: parts.reg(z, parts.args["reg"]), lowest)
    if parts.sing:
        weights += plus(lambda z: parts.sing(z, parts.args["sing"]))
    if parts.loc:
        weights[0] += parts.loc(Z[-1], parts.args["loc"])
    return weights


def as_matrix(weights: Floats) -> Floats:
    """Return the matrix that convolves xf on the `FINE` nodes."""
    return FINE.sums(FINE.x[:, None] / Z, weights)


def target_mass_terms(
    coefficients: Floats, x: float, mu: float, method: int
) -> tuple[Floats, dict[str, Floats]]:
    """Write a sum of the corrected F2, FL and F3 as one of uncorrected values at points u.

    The corrections are those of arXiv:0709.1775. With μ = M²/Q², r = √(1 + 4μx²) and
    ξ = 2x/(1 + r), and with xF3 written F3::

        F2 = x²/(ξ²r³) F2(ξ) + 6μx³/r⁴ h2 + 12μ²x⁴/r⁵ g2      h = ∫_ξ du F(u)/u²
        FL = x²/(ξ²r)  FL(ξ) + 4μx³/r² h2 +  8μ²x⁴/r³ g2      g = ∫_ξ du (u − ξ) F(u)/u²
        F3 = x²/(ξ²r²) F3(ξ) + 2μx³/r³ h3

    This returns u, and the factors there of each structure function, given the three
    `coefficients` of the sum.

    `method` is a theory card's `TMC`: 0 for none, 1 without g2, 2 with both integrals estimated
    from F(ξ), and 3 in full.
    """
    mu = mu if method else 0.0
    r, xi, u, h2 = _target_mass_rule(x, mu, method)
    if method in (1, 3):
        h3, g2 = h2, (u - xi) * h2 * (method == 3)
    else:
        h3, g2 = -(1 - u) * np.log(u) / (2 * u), -np.log(u) - 1 + u
    shifted = np.eye(len(u))[0] * (x / xi) ** 2
    integrals = 2 * mu * x**3 / r**2 * h2 + 4 * mu**2 * x**4 / r**3 * g2
    # The usual estimate for F2 allows for its fall towards x = 1, and has no g2.
    in_f2 = 2 * mu * x**3 / r**2 * h2 * (1 - xi) if method == 2 else integrals
    of_f2, of_fl, of_f3 = coefficients
    return u, {
        "F2": of_f2 * (shifted / r**3 + 3 * in_f2 / r**2) + 2 * of_fl * integrals,
        "FL": of_fl * shifted / r,
        "F3": of_f3 * (shifted / r**2 + 2 * mu * x**3 / r**3 * h3),
    }


def g1_target_mass_terms(x: float, mu: float, method: int) -> tuple[Floats, Floats]:
    """Write the corrected g1 as a sum of the uncorrected G = 2u g1(u); return u and the factors.

    The corrections are those of hep-ph/9812478, in the notation of `target_mass_terms`::

        2 g1 = x/(ξ²r³) G(ξ) + 4μx²/r⁴ [(x + ξ)/ξ h − (3 − r²)/(2r) k]
        k = ∫_ξ du ln(u/ξ) G(u)/u²

    `method` 1 leaves out k, and 2 estimates both integrals from G(ξ).
    """
    mu = mu if method else 0.0
    r, xi, u, h = _target_mass_rule(x, mu, method)
    k = np.log(u / xi) * h * (method == 3) if method in (1, 3) else h + np.log(xi)
    integrals = 4 * mu * x**2 / r**4 * ((x + xi) / xi * h - (3 - r**2) / (2 * r) * k)
    return u, (np.eye(len(u))[0] * x / (xi**2 * r**3) + integrals) / 2


def _target_mass_rule(x: float, mu: float, method: int) -> tuple[float, float, Floats, Floats]:
    """Return r, ξ, the points u, of which ξ is the first, and their weights in ∫_ξ du F(u)/u²."""
    r = np.sqrt(1 + 4 * mu * x * x)
    xi = 2 * x / (1 + r)
    if method not in (1, 3):
        return r, xi, np.array([xi]), np.array([(1 - xi) / xi])
    u = xi ** ((1 - _GAUSS_NODES) / 2)
    return r, xi, np.append(xi, u), np.append(0, -np.log(xi) * _GAUSS_WEIGHTS / (2 * u))
