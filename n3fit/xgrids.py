"""The grids in x that several parts of n3fit share."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import lambertw

from n3fit.arrays import Floats, Mask

#: The least x of a fit: its sum rules, its exportgrids and its LHAPDF set start here.
X_MIN = 1e-9
#: Data constrain most flavours between these x, so this is where PDFs are compared.
DATA_REGION = (1e-4, 0.6)


def lambert_grid(x_min: float, stretch: float, points: int) -> Floats:
    """Return nodes from `x_min` to 1 that are evenly spaced in y = −ln x + stretch (1 − x).

    They are logarithmic at small x and linear at large x.

    >>> lambert_grid(1e-3, 5, 4).round(3)
    array([0.001, 0.043, 0.393, 1.   ])
    """
    y = np.linspace(-np.log(x_min) + stretch * (1 - x_min), 0, points)
    x = np.asarray(lambertw(stretch * np.exp(stretch - np.asarray(y)))).real / stretch
    return np.concatenate([[x_min], x[1:-1], [1.0]])


#: The nodes of an exportgrid and of an exported set, which are NNPDF's.
EXPORT_X = lambert_grid(X_MIN, 30, 196)


def log_quadrature(x_min: float = X_MIN, x_max: float = 1.0) -> tuple[Floats, Floats]:
    """Return Gauss–Legendre nodes x and weights, whose product with xf is ∫ f dx.

    >>> x, weights = log_quadrature(0.5)
    >>> print(f"{weights @ x**2:.6f}")
    0.375000
    """
    nodes, weights = np.polynomial.legendre.leggauss(16)
    edges = np.log(np.unique(np.clip([0, 1e-7, 1e-5, 1e-3, 1e-2, 0.1, 0.3, 0.6, 1], x_min, x_max)))
    half_widths = np.diff(edges)[:, None] / 2
    return np.exp(edges[:-1, None] + half_widths * (1 + nodes)).ravel(), (
        half_widths * weights
    ).ravel()


def in_data_region(x: Floats) -> Mask:
    return (x >= DATA_REGION[0]) & (x <= DATA_REGION[1])


def spline_in_log_x(nodes: Floats, values: Floats) -> Callable[[Floats], Floats]:
    """Return the cubic spline through xf (..., len(nodes), 14). Outside the nodes it is NaN."""
    from scipy.interpolate import make_interp_spline  # It takes a tenth of a second.

    spline = make_interp_spline(np.log(nodes), values, axis=values.ndim - 2, check_finite=False)
    return partial(_within_nodes, spline, nodes)


def _within_nodes(spline: Callable[[Floats], Floats], nodes: Floats, x: Floats) -> Floats:
    inside = (x >= nodes[0] * (1 - 1e-9)) & (x <= nodes[-1])
    return np.where(inside[:, None], spline(np.log(x)), np.nan)
