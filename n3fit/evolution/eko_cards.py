"""A theory in the terms of eko (arXiv:2202.02338)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from eko.io.runcards import OperatorCard
from eko.io.runcards import TheoryCard as EkoTheory
from eko.runner import commons

from n3fit.arrays import Floats
from n3fit.evolution.scales import Scale, scale_at
from n3fit.theory import TheoryCard

METHODS = {"EXA": "iterate-exact", "TRN": "truncated"}


def theory_card(theory: TheoryCard) -> Any:
    ratios = enumerate((theory.kcThr, theory.kbThr, theory.ktThr), start=4)
    return EkoTheory.from_dict(
        {
            "order": (theory.PTO + 1, 0),
            "couplings": {
                "alphas": theory.alphas,
                "ref": tuple(scale_at(theory, theory.Qref)),
                # Without QED this has no effect, but eko wants one.
                "alphaem": 1 / 137,
                "em_running": False,
            },
            "heavy": {
                "masses": [[mass, math.nan] for mass in (theory.mc, theory.mb, theory.mt)],
                "masses_scheme": "POLE",
                "matching_ratios": [k if nf <= theory.MaxNfPdf else math.inf for nf, k in ratios],
            },
            "xif": 1.0,
            "n3lo_ad_variation": (0,) * 7,
        }
    )


def operator_card(theory: TheoryCard, x: Floats, scales: Sequence[Scale], cores: int = 1) -> Any:
    return OperatorCard.from_dict(
        {
            "init": tuple(scale_at(theory, theory.q0)),
            "mugrid": [tuple(scale) for scale in scales],
            "xgrid": x.tolist(),
            "configs": {
                "evolution_method": METHODS[theory.ModEv],
                "ev_op_iterations": theory.IterEv or (60 if theory.ModEv == "EXA" else 1),
                "ev_op_max_order": (10, 0),
                "scvar_method": None,
                "inversion_method": "expanded",
                "interpolation_polynomial_degree": 4,
                "interpolation_is_log": True,
                "polarized": False,
                "time_like": False,
                "n_integration_cores": cores,
            },
            "debug": {},
        }
    )


def strong_coupling(eko_theory: Any, eko_operator: Any, scales: Sequence[Scale]) -> Floats:
    """Return α_s at `scales`, as eko runs it for this kind of solution."""
    couplings = commons.couplings(eko_theory, eko_operator)
    return np.array([4 * math.pi * couplings.a_s(q**2, nf) for q, nf in scales])
