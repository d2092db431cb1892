"""Convolutions as weighted sums. With F = xf, x (C ⊗ f)(x) = ∫ dz C(z) F(x/z) = Σ_k w_k F(x/z_k).

The nodes z_k do not depend on x, so a coefficient function is evaluated once for all the points
at one Q². That is what makes target-mass integrals affordable.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from n3fit.arrays import Floats
from n3fit.building.nodes import FINE

#: The trapezoidal rule in t, where −ln z = WIDTH ln(1 + e^t). Its nodes are even in ln z, and
#: crowd geometrically towards z = 1, where the distributions are singular.
STEP, WIDTH = 0.25, 0.3
_T = np.arange(-19.5, 56, STEP)

#: The first node is z = 1, for delta functions.
Z = np.append(1, np.exp(-WIDTH * np.logaddexp(0, _T)))
DZ = np.append(0, STEP * WIDTH * expit(_T) * Z[1:])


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
