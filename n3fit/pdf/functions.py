"""PDFs that are Python functions: a user's own, or another PDF with a ripple."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from n3fit.pdf.values import PDF

GLUON, QUARKS = 21, range(1, 7)


@dataclass(frozen=True)
class FunctionPdf:
    name: str
    function: Callable[[int, float, float], float]

    def __str__(self) -> str:
        return self.name

    def xfxQ(self, pid: int, x: float, q: float, /) -> float:
        return float(self.function(pid, x, q))


CUSTOM_PDFS: dict[str, FunctionPdf] = {}


def register_pdf(name: str, function: Callable[[int, float, float], float]) -> None:
    """Let `closuretest.fakepdf` name `function(pid, x, q)`, which returns xf for a PDG id."""
    CUSTOM_PDFS[name] = FunctionPdf(name, function)


class Rippled:
    """The sea, the gluon and the valence u and d times 1 + a sin(2π ln x / period).

    The last three are then scaled to keep the sum rules, without which no fit could follow.
    """

    def __init__(self, pdf: PDF, amplitude: float, period: float) -> None:
        self._pdf, self._amplitude, self._period = pdf, amplitude, period
        self._norms = functools.cache(self._find_norms)

    def __str__(self) -> str:
        return f"{self._pdf} with a ripple"

    def xfxQ(self, pid: int, x: float, q: float, /) -> float:
        return self._value(pid, x, q, self._norms(q))

    def _value(self, pid: int, x: float, q: float, norms: dict[int, float]) -> float:
        wave = 1 + self._amplitude * math.sin(2 * math.pi * math.log(x) / self._period)
        value = self._pdf.xfxQ(pid, x, q)
        if pid not in QUARKS:
            return value * wave * norms.get(pid, 1)
        sea = self._pdf.xfxQ(-pid, x, q)
        return sea * wave + (value - sea) * (wave * norms[pid] if pid in norms else 1)

    def _find_norms(self, q: float) -> dict[int, float]:
        nodes, weights = np.polynomial.legendre.leggauss(200)
        # In t = x^(1/8), the nodes are dense enough at both ends.
        t = (nodes + 1) / 2
        x, steps = np.maximum(t**8, 1e-9), 4 * t**7 * weights

        def values(pid: int, norms: dict[int, float] | None) -> np.ndarray:
            if norms is None:
                return np.array([self._pdf.xfxQ(pid, each, q) for each in x.tolist()])
            return np.array([self._value(pid, each, q, norms) for each in x.tolist()])

        def number(pid: int, norms: dict[int, float] | None) -> float:
            return float(steps / x @ (values(pid, norms) - values(-pid, norms)))

        norms = {pid: number(pid, None) / (number(pid, {pid: 1}) or 1) for pid in (1, 2)}
        gained = sum(steps @ (values(p, norms) - values(p, None)) for n in QUARKS for p in (n, -n))
        momentum = steps @ values(GLUON, None) - gained
        return norms | {GLUON: float(momentum / (steps @ values(GLUON, norms) or 1))}
