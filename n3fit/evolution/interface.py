"""What every way of evolving offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy.interpolate import make_interp_spline

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.evolution.scales import Scale, scale_at
from n3fit.flavours import PARTON_IDS
from n3fit.theory import TheoryCard


class Evolver(ABC):
    """Evolves M PDFs, given as xf (M, len(x), 14) at Q0 in the order of `PARTON_IDS`."""

    #: α_s at each of `scales`.
    alphas: Floats
    #: The program and the kind of solution, in words.
    method: str

    def __init__(self, theory: TheoryCard, x: Floats, scales: Sequence[Scale]) -> None:
        self.theory, self.x = theory, x
        #: Ascending. A threshold occurs twice.
        self.scales = tuple(scales)

    def evolve(self, partons: Floats) -> Floats:
        """Return xf (M, len(scales), len(x), 14)."""
        return self._tidy(partons, self.scales)

    def at(self, partons: Floats, q: float) -> Floats:
        """Return xf (M, len(x), 14) at any Q, interpolated from the nearest `scales`."""
        nf = scale_at(self.theory, q).nf
        same_side = [scale for scale in self.scales if scale.nf == nf]
        if not same_side or not same_side[0].q <= q <= same_side[-1].q:
            low, high = self.scales[0].q, self.scales[-1].q
            raise InputError(f"Evolution covers Q from {low:g} to {high:g} GeV, not {q:g} GeV.")
        nearest = sorted(sorted(same_side, key=lambda scale: abs(np.log(scale.q / q)))[:6])
        weights = interpolation(np.array([scale.q for scale in nearest]), np.array([q]))[0]
        values: Floats = np.tensordot(weights, self._tidy(partons, nearest), axes=(0, 1))
        return values

    @abstractmethod
    def _solve(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        """Return xf (M, len(scales), len(x), 14) at some of `self.scales`."""

    def _tidy(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        """Solve, and then put in what is known exactly, free of interpolation and rounding."""
        if partons.shape[1:] != (len(self.x), 14) or not np.isfinite(partons).all():
            raise InputError(f"Evolution needs finite values of shape (M, {len(self.x)}, 14).")
        values = self._solve(partons, scales)
        start = scale_at(self.theory, self.theory.q0)
        for index, scale in enumerate(scales):
            heaviest = max(scale.nf, 4 if self.theory.IC else 3)
            values[:, index, :, [pid != 21 and abs(pid) > heaviest for pid in PARTON_IDS]] = 0
            if scale.nf == start.nf and np.isclose(scale.q, start.q, rtol=1e-9, atol=0):
                values[:, index] = partons
        return values


def interpolation(nodes: Floats, points: Floats) -> Floats:
    """Return the matrix (points, nodes) of a quintic spline in the logarithm. It extrapolates."""
    spline = make_interp_spline(np.log(nodes), np.eye(len(nodes)), k=min(5, len(nodes) - 1))
    return spline(np.log(points))
