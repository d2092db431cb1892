"""Closing the gaps that a precomputed operator leaves at the thresholds.

NNPDF's operators have the bottom threshold with four flavours, and then the next node with five.
LHAPDF would interpolate between the two, across the jump that PDFs and α_s make there. On each side
of a threshold they are smooth, so that side's own nodes give their values on the threshold.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.evolution.dglap import Evolver, interpolation_in_q
from n3fit.evolution.settings import FEWEST_NODES, Scale

#: A node this near to a threshold, in ln Q, is that threshold with another rounding.
_ROUNDING = 1e-5
#: The widest gap that is closed, in ln Q. NNPDF's is 0.12.
_WIDEST = 0.3


def without_gaps(evolver: Evolver, file: Path) -> Evolver:
    """Return an evolver that has each threshold on both of its sides. `file` is the operator's."""
    scales = list(evolver.scales)
    for below, above in pairwise(evolver.scales):
        if below.nf == above.nf:
            continue
        threshold = evolver.theory.thresholds[below.nf - 3]
        for node in (below, above):
            gap = math.log(threshold / node.q) * (1 if node is below else -1)
            same_side = sum(scale.nf == node.nf for scale in evolver.scales)
            if abs(gap) <= _ROUNDING:
                scales.remove(node)
            elif not (0 < gap <= _WIDEST and same_side >= FEWEST_NODES):
                raise InputError(
                    f"{file} has too few scales with {node.nf} flavours near the threshold at "
                    f"{threshold:g} GeV, or some beyond it. Use an operator made for evolving fits."
                )
            scales.append(Scale(threshold, node.nf))
    scales.sort(key=lambda scale: (scale.nf, scale.q))
    return evolver if tuple(scales) == evolver.scales else _AtOtherScales(evolver, scales)


class _AtOtherScales(Evolver):
    """Interpolates another evolver's results in Q."""

    def __init__(self, inner: Evolver, scales: Sequence[Scale]) -> None:
        super().__init__(inner.theory, inner.x, scales)
        nodes, flavours = np.array(inner.scales).T
        #: (scales, the inner evolver's scales)
        self._weights = np.zeros((len(scales), len(nodes)))
        for row, scale in zip(self._weights, scales, strict=True):
            if scale in inner.scales:
                row[inner.scales.index(scale)] = 1
            else:
                near, weights = interpolation_in_q(nodes, flavours, scale)
                row[near] = weights
        self._inner, self.method, self.alphas = inner, inner.method, self._weights @ inner.alphas

    def _solve(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        weights = self._weights[[self.scales.index(scale) for scale in scales]]
        used = np.flatnonzero(weights.any(axis=0))
        values = self._inner._solve(partons, [self._inner.scales[n] for n in used])
        flat = weights[:, used] @ values.reshape(len(partons), len(used), -1)
        return flat.reshape(len(partons), len(scales), *values.shape[2:])
