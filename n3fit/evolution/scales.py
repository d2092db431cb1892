"""The scales at which a set is tabulated, and the flavours that are active there."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from n3fit.theory import TheoryCard

Q_MAX = 1e5
#: Nodes from Q0 to `Q_MAX`, and the fewest between two thresholds that cubic interpolation needs.
NODES, FEWEST_NODES = 50, 4
_LAMBDA2 = 0.0625


class Scale(NamedTuple):
    """Q in GeV, not Q². On a threshold, `nf` tells which side is meant."""

    q: float
    nf: int


def thresholds(theory: TheoryCard) -> tuple[float, ...]:
    """Return where charm, bottom and top become active, which is never above `MaxNfPdf`."""
    return tuple(
        q if quark <= theory.MaxNfPdf else math.inf
        for quark, q in enumerate(theory.thresholds, start=4)
    )


def scale_at(theory: TheoryCard, q: float) -> Scale:
    """Return `q` with its number of flavours: on a threshold, the higher."""
    return Scale(q, 3 + sum(threshold <= q for threshold in thresholds(theory)))


def standard_scales(theory: TheoryCard) -> tuple[Scale, ...]:
    """Return nodes evenly spaced in t = ln ln(Q²/Λ²), with each threshold once for each side."""
    edges = [theory.q0, *(q for q in thresholds(theory) if theory.q0 < q < Q_MAX), Q_MAX]
    t = np.log(np.log(np.square(edges) / _LAMBDA2))
    counts, _ = np.histogram(np.linspace(t[0], t[-1], NODES), bins=t)
    scales = []
    for (low, high), (t_low, t_high), count in zip(
        pairwise(edges), pairwise(t), counts, strict=True
    ):
        steps = np.linspace(t_low, t_high, max(count, FEWEST_NODES))
        # Rounded as in the files, so that a node is exactly where a reader takes it to be.
        inner = [float(f"{q:.6e}") for q in np.sqrt(_LAMBDA2 * np.exp(np.exp(steps[1:-1])))]
        scales += [Scale(q, scale_at(theory, low).nf) for q in (low, *inner, high)]
    return tuple(scales)
