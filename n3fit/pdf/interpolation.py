"""A replica between the nodes of its exportgrid."""

import numpy as np
from scipy.interpolate import make_interp_spline

from n3fit.arrays import Floats


def interpolate(nodes: Floats, values: Floats, x: Floats) -> Floats:
    """Return (..., len(x), 14) from xf (..., len(nodes), 14), by a cubic spline in ln x.

    Outside the nodes the result is NaN.
    """
    spline = make_interp_spline(np.log(nodes), values, axis=values.ndim - 2, check_finite=False)
    inside = (x >= nodes[0] * (1 - 1e-9)) & (x <= nodes[-1])
    return np.where(inside[:, None], spline(np.log(x)), np.nan)
