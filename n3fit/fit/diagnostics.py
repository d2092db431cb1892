"""The numbers by which replicas are later selected. PDFs are xf (x, 14) in the evolution basis."""

import numpy as np
from scipy.integrate import simpson

from n3fit.arrays import Floats
from n3fit.flavours import EVOLUTION

_SEGMENTS = np.linspace([1e-6, 1e-4, 1e-2], [1e-4, 1e-2, 1], 199, endpoint=False, axis=1)
ARC_LENGTH_X = _SEGMENTS.ravel()
INTEGRABILITY_X = np.array([1e-9, 1e-8, 1e-7])


def arc_lengths(xf: Floats) -> list[float]:
    """Return the lengths of x·xf on [1e-6, 1] for Σ, g, V, V3 and V8, from xf at `ARC_LENGTH_X`."""
    curves = (ARC_LENGTH_X * _pick(xf, "sng g v v3 v8")).reshape(-1, *_SEGMENTS.shape)
    steps = np.diff(_SEGMENTS)[:, 0]
    heights = np.hypot(1, np.diff(curves) / steps[:, None])
    return [float(length) for length in simpson(heights) @ steps]


def integrability(xf: Floats) -> list[float]:
    """Return Σ|xf| for V, T3, V3, T8 and V8, from xf at `INTEGRABILITY_X`."""
    return [float(total) for total in np.abs(_pick(xf, "v t3 v3 t8 v8")).sum(axis=1)]


def _pick(xf: Floats, names: str) -> Floats:
    return xf.T[[EVOLUTION.index(name) for name in names.split()]]
