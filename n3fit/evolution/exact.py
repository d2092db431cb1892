"""Exact evolution by HOPPET (arXiv:0804.3755, arXiv:2510.09310).

HOPPET prepares its operator in about a second, so it is shared in memory and not kept on disk.
"""

import functools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats
from n3fit.evolution.interface import Evolver, interpolation
from n3fit.evolution.scales import Q_MAX, Scale, scale_at, thresholds
from n3fit.theory import TheoryCard

# Fortran reads this as it loads. Without it the banner comes out at exit, past `_without_banner`.
os.environ.setdefault("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")
import hoppet

#: The spacing of HOPPET's grid in ln 1/x, and the order of its interpolation.
STEP, ORDER = 0.1, -6
#: HOPPET's partons are ours without the last, the photon.
PARTONS = 13


class HoppetEvolver(Evolver):
    method = f"HOPPET {hoppet.__version__}, exact"

    def __init__(self, theory: TheoryCard, x: Floats, scales: Sequence[Scale]) -> None:
        super().__init__(theory, x, scales)
        _start(theory, float(x[0]))
        self.alphas = np.array([hoppet.AlphaS(_on_its_side(theory, scale)) for scale in scales])

    def _solve(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        nodes = _start(self.theory, float(self.x[0]))
        to_nodes, x = interpolation(self.x, np.array(nodes)), self.x.tolist()
        values = np.zeros((len(partons), len(scales), len(x), 14))
        for initial, evolved in zip(partons, values, strict=True):
            table = dict(zip(nodes, (to_nodes @ initial[:, :PARTONS]).tolist(), strict=True))
            hoppet.CachedEvolve(lambda node, _, table=table: table[node])
            for scale, at_scale in zip(scales, evolved, strict=True):
                rows = map(hoppet.Eval, x, repeat(_on_its_side(self.theory, scale)))
                flat = np.fromiter(chain.from_iterable(rows), float)
                at_scale[:, :PARTONS] = flat.reshape(len(x), PARTONS)
        return values


def _on_its_side(theory: TheoryCard, scale: Scale) -> float:
    """Return Q, moved off a threshold, since HOPPET infers the flavours from it."""
    low, high = (0, *thresholds(theory), math.inf)[scale.nf - 3 : scale.nf - 1]
    return min(max(scale.q, low * (1 + 1e-9)), high * (1 - 1e-9))


@functools.lru_cache(maxsize=1)
def _start(theory: TheoryCard, x_min: float) -> list[float]:
    """Prepare HOPPET, which holds one set-up at a time; return the x at which it takes a PDF."""
    loops = theory.PTO + 1
    q0, q_ref = (_on_its_side(theory, scale_at(theory, q)) for q in (theory.q0, theory.Qref))
    never = (1e10, 1e11, 1e12)
    nodes: list[float] = []

    def record(x: float, _: float) -> list[float]:
        nodes.append(x)
        return [0.0] * PARTONS

    with _without_banner():
        hoppet.SetPoleMassVFN(*map(min, thresholds(theory), never))
        hoppet.StartExtended(
            math.ceil(-math.log(x_min)), STEP, q0, Q_MAX, STEP / 4, loops, ORDER,
            hoppet.factscheme_MSbar,
        )  # fmt: skip
    hoppet.PreEvolve(theory.alphas, q_ref, loops, 1.0, q0)
    hoppet.CachedEvolve(record)
    return nodes


@contextmanager
def _without_banner() -> Iterator[None]:
    """Hide what Fortran writes to standard error. The set's .info file credits HOPPET instead."""
    original = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
