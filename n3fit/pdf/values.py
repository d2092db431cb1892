"""Evaluating any PDF that has LHAPDF's interface."""

from typing import Protocol

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION_FROM_PARTONS, PARTON_IDS


class PDF(Protocol):
    """One PDF: our `Member`, an `lhapdf.PDF`, or a user's own object."""

    def xfxQ(self, pid: int, x: float, q: float, /) -> float:
        """Return xf for a PDG id at the scale Q in GeV; zero for a parton that is absent."""


def evolution_values(pdf: PDF, x: Floats, q: float) -> Floats:
    """Return xf (len(x), 14) in the evolution basis at the scale `q`."""
    # Rounding can put a grid's last node just above 1, which LHAPDF refuses.
    nodes = np.minimum(x, 1.0).tolist()
    partons = np.array([[pdf.xfxQ(pid, node, q) for pid in PARTON_IDS] for node in nodes])
    for node, parton in np.argwhere(~np.isfinite(partons))[:1]:
        raise InputError(
            f"The PDF {pdf} is not finite for parton {PARTON_IDS[parton]} at x = {x[node]:g}, "
            f"Q = {q:g} GeV."
        )
    values: Floats = partons @ EVOLUTION_FROM_PARTONS.T
    return values
