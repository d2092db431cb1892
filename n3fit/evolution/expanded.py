"""The PDFs of `ModSV: expanded`, in which the factorisation scale is varied in the evolution.

The PDF "at Q" is evolved exactly to μF = XIF Q, with the flavours of Q. It is then taken back to Q
by the expansion of the evolution, which ends at the theory's order, with a at NLO and a² at NNLO::

    f + a L P₁f + a² (L P₂f + ½ L² (P₁P₁f − β₀ P₁f)),     a = α_s(μF)/2π,  L = ln Q²/μF²

At N3LO this Taylor series in L goes on to a³. So it differs from the PDF at Q only at the next
order. This is scheme B of arXiv:1906.10698, as NNPDF uses it (arXiv:2401.10319).
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.evolution.dglap import HoppetEvolver, on_nodes
from n3fit.evolution.hoppet_state import hoppet
from n3fit.evolution.settings import Scale, beyond_hoppet
from n3fit.pdf.coupling import beta_coefficients
from n3fit.theory import TheoryCard


class ExpandedEvolver(HoppetEvolver):
    """Evolves to the ascending `q`, which have `nf` flavours, from the first of them.

    The PDFs and `alphas` are given at that first Q. The attributes `scales` and `alphas` are at μF.
    """

    def __init__(
        self, theory: TheoryCard, x: Floats, q: Sequence[float], nf: int, alphas: float
    ) -> None:
        # HOPPET's QED evolution cannot keep the number of flavours fixed.
        if obstacle := f"QED: {theory.QED}" if theory.QED else beyond_hoppet(theory):
            raise InputError(
                f"Theory {theory.id} has {obstacle}, with which μF cannot be varied in the "
                "evolution. Use ModSV: unvaried."
            )
        massless = replace(theory, mc=0.0, mb=0.0, mt=0.0, MaxNfPdf=nf)
        fixed = replace(massless, q0=q[0], Qref=q[0], alphas=alphas)
        super().__init__(fixed, x, [Scale(theory.XIF * each, nf) for each in q])

    def evolve(self, partons: Floats) -> Floats:
        # Unlike elsewhere, a PDF at the first scale is not the one that was given.
        return self._solve(partons, self.scales)

    def _read(self, x: list[float], scale: Scale) -> Floats:
        a, log = hoppet.AlphaS(scale.q) / (2 * math.pi), -2 * math.log(self.theory.XIF)
        b0, b1 = ((2 * math.pi) ** n * beta_coefficients(scale.nf)[n - 1] for n in (1, 2))
        two, three = log**2 / 2, log**3 / 6
        # The terms of each power of a. HOPPET calls P₁ 1, P₂ 2, P₁P₂ 12, and so on.
        orders = (
            {1: log},
            {1: -b0 * two, 2: log, 11: two},
            {
                1: 2 * b0**2 * three - b1 * two, 2: -2 * b0 * two, 3: log,
                11: -3 * b0 * three, 12: two, 21: two, 111: three,
            },
        )[: self.theory.PTO]  # fmt: skip
        xf = super()._read(x, scale)
        for loops in orders[-1] if orders else ():
            factor = sum(a**n * terms.get(loops, 0) for n, terms in enumerate(orders, start=1))
            xf = xf + factor * on_nodes(hoppet.EvalSplit, x, scale.q, loops, scale.nf)
        return xf
