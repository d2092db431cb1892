"""The PDFs of `ModSV: expanded`, in which the factorisation scale is varied in the evolution.

The PDF "at Q" is evolved exactly to μF = XIF Q, with the flavours of Q. It is then taken back to Q
by the expansion of the evolution, which ends at the theory's order, with a at NLO and a² at NNLO::

    f + a L P₁f + a² (L P₂f + ½ L² (P₁P₁f − β₀ P₁f)),     a = α_s(μF)/2π,  L = ln Q²/μF²

So it differs from the PDF at Q only at the next order. This is scheme B of arXiv:1906.10698, as
NNPDF uses it (arXiv:2401.10319).
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import hoppet

from n3fit.arrays import Floats
from n3fit.evolution.dglap import HoppetEvolver, on_nodes
from n3fit.evolution.settings import Scale
from n3fit.pdf.coupling import beta_coefficients
from n3fit.theory import TheoryCard


class ExpandedEvolver(HoppetEvolver):
    """Evolves to the ascending `q`, which have `nf` flavours, from the first of them.

    The PDFs and `alphas` are given at that first Q. The attributes `scales` and `alphas` are at μF.
    """

    def __init__(
        self, theory: TheoryCard, x: Floats, q: Sequence[float], nf: int, alphas: float
    ) -> None:
        massless = replace(theory, mc=0.0, mb=0.0, mt=0.0, MaxNfPdf=nf)
        fixed = replace(massless, q0=q[0], Qref=q[0], alphas=alphas)
        super().__init__(fixed, x, [Scale(theory.XIF * each, nf) for each in q])

    def evolve(self, partons: Floats) -> Floats:
        # Unlike elsewhere, a PDF at the first scale is not the one that was given.
        return self._solve(partons, self.scales)

    def _read(self, x: list[float], scale: Scale) -> Floats:
        a, log = hoppet.AlphaS(scale.q) / (2 * math.pi), -2 * math.log(self.theory.XIF)
        beta = 2 * math.pi * beta_coefficients(scale.nf)[0]
        # HOPPET calls P₁ 1, P₂ 2, and P₁P₁ 11.
        factors = {1: a * log} if self.theory.PTO else {}
        if self.theory.PTO == 2:
            second = (a * log) ** 2 / 2
            factors = {1: a * log - beta * second, 2: a**2 * log, 11: second}
        xf = super()._read(x, scale)
        for loops, factor in factors.items():
            xf = xf + factor * on_nodes(hoppet.EvalSplit, x, scale.q, loops, scale.nf)
        return xf
