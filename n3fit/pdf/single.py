"""A single PDF: what one must offer, and those that are not LHAPDF files.

A PDF is anything with LHAPDF's method `xfxQ`. A whole set, with its uncertainty, is a `PDFSet`.
"""

import functools
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION_FROM_PARTONS, PARTON_IDS
from n3fit.pdf.member import Member
from n3fit.xgrids import spline_in_log_x


class PDF(Protocol):
    """One PDF: our `Member`, an `lhapdf.PDF`, or a user's own object."""

    def xfxQ(self, pid: int, x: float, q: float, /) -> float:
        """Return xf for a PDG id at the scale Q in GeV; zero for a parton that is absent."""


class VectorisedPdf(ABC):
    """A PDF that, like a `Member`, can be evaluated at many x at once."""

    #: Its starting scale, in GeV.
    q0: float

    @abstractmethod
    def partons(self, x: Floats, q: float) -> Floats:
        """Return xf (len(x), 14) in the order of `PARTONS`."""


def require_proton(pdf: PDF) -> None:
    """Refuse the set of another hadron, for predictions whose tables expect the proton's."""
    if isinstance(pdf, Member) and pdf.particle != 2212:
        raise InputError(
            f"{pdf.info} has Particle: {pdf.particle}, but predictions need a proton's PDF (2212). "
            "Choose another set."
        )


def is_polarised(pdf: PDF, q: float) -> bool:
    """Tell a polarised PDF by its negative Δd + Δd̄ at x = 0.2. LHAPDF has no key for this."""
    # A PDF of the wrong kind may not reach `q`, and its kind is then the more useful message.
    if isinstance(pdf, Member):
        q = float(np.clip(q, *pdf.scales))
    elif isinstance(pdf, GridPdf | VectorisedPdf):
        q = pdf.q0 or q
    return bool(pdf.xfxQ(1, 0.2, q) + pdf.xfxQ(-1, 0.2, q) < 0)


def require_polarisation(pdf: PDF, q: float, *, polarised: bool, user: str) -> None:
    """Refuse a polarised PDF where `user` needs an unpolarised one, and the reverse."""
    if is_polarised(pdf, q) != polarised:
        needed, found = ("polarised", "unpolarised")[:: 1 if polarised else -1]
        raise InputError(
            f"{user} needs {needed} PDFs, but the sign of the down quark shows that {pdf} is "
            f"{found}. Choose another set."
        )


def parton_values(pdf: PDF, x: Floats, q: float) -> Floats:
    """Return xf (len(x), 14) in the order of `PARTONS`, at the scale `q`."""
    if isinstance(pdf, Member | VectorisedPdf):
        require_proton(pdf)
        return pdf.partons(np.minimum(x, 1.0), q)
    # Rounding can put a grid's last node just above 1, which LHAPDF refuses.
    nodes = np.minimum(x, 1.0).tolist()
    partons = np.array([[pdf.xfxQ(pid, node, q) for pid in PARTON_IDS] for node in nodes])
    if not np.isfinite(partons).all():
        node, parton = np.argwhere(~np.isfinite(partons))[0]
        raise InputError(
            f"The PDF {pdf} is not finite for parton {PARTON_IDS[parton]} at x = {x[node]:g}, "
            f"Q = {q:g} GeV."
        )
    return partons


def evolution_values(pdf: PDF, x: Floats, q: float) -> Floats:
    """Return xf (len(x), 14) in the evolution basis, at the scale `q`."""
    return np.asarray(parton_values(pdf, x, q) @ EVOLUTION_FROM_PARTONS.T)


@dataclass(frozen=True, eq=False)
class GridPdf:
    """A PDF that is known at one scale only, such as the mean of a fit that is not evolved."""

    name: str
    #: In GeV. None for a rough shape that may stand for any starting scale.
    q0: float | None
    x: Floats
    #: xf (len(x), 14) in the order of `PARTONS`.
    partons: Floats

    def __str__(self) -> str:
        return self.name

    def xfxQ(self, pid: int, x: float, q: float, /) -> float:
        if self.q0 and not math.isclose(q, self.q0, rel_tol=1e-7):
            remedy = "Export the fit, and name its LHAPDF set instead."
            raise InputError(
                f"{self.name} is known at Q = {self.q0:g} GeV only, and is needed at {q:g} GeV. "
                + (remedy if q > self.q0 else "Choose a PDF that reaches there.")
            )
        return float(self._spline(np.array([x]))[0, PARTON_IDS.index(pid)])

    def digest(self) -> str:
        return hashlib.sha256(self.x.tobytes() + self.partons.tobytes()).hexdigest()

    @cached_property
    def _spline(self) -> Callable[[Floats], Floats]:
        return spline_in_log_x(self.x, self.partons)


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
    """Let a closure test take a Python function as its truth.

    Args:
        name: What the runcard then gives as `closuretest.fakepdf`.
        function: Takes a PDG id, x and Q in GeV, and returns xf. It should obey the sum rules.

    Example:
        >>> import n3fit
        >>> n3fit.register_pdf("only_glue", lambda pid, x, Q: 6 * (1 - x) ** 5 if pid == 21 else 0)
    """
    CUSTOM_PDFS[name] = FunctionPdf(name, function)


GLUON, QUARKS = 21, range(1, 7)


class Rippled:
    """The sea, the gluon and the valence u and d times 1 + a sin(2π ln x / period).

    The last three are then scaled to keep the sum rules, without which no fit could follow.
    """

    def __init__(self, pdf: PDF, amplitude: float, period: float) -> None:
        require_proton(pdf)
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
