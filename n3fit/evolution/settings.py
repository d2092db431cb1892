"""What a theory card means for evolution: its thresholds, its nodes in Q, and what is supported."""

import math
from itertools import pairwise
from operator import gt
from pathlib import Path
from typing import NamedTuple

import numpy as np

from n3fit.errors import InputError, require_packages
from n3fit.pdf.coupling import beta_coefficients
from n3fit.resources import find_operator
from n3fit.theory import TheoryCard

#: The highest scale of an exported set, in GeV.
Q_MAX = 1e5
#: Nodes from Q0 to `Q_MAX`, and the fewest between two thresholds that cubic interpolation needs.
NODES, FEWEST_NODES = 50, 4
#: Λ² in GeV², which only spaces the nodes.
_LAMBDA2 = 0.0625
_EKO = "eko>=0.15.8,<0.16"
_SCHEMES = ("ZM-VFNS", "FONLL-A", "FONLL-B", "FONLL-C", "FONLL-D", "FONLL-E")
#: The τ's mass in GeV. With QED, HOPPET needs it between those of charm and bottom.
_TAU = 1.77693


class Scale(NamedTuple):
    """A scale with its number of active flavours, which on a threshold tells the side.

    Example:
        >>> from n3fit.theory import read_card
        >>> scale_at(read_card(90000001), 100.0)
        Scale(q=100.0, nf=5)
    """

    #: Q in GeV, not Q².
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
    for n, (low, high) in enumerate(pairwise(edges)):
        steps = np.linspace(t[n], t[n + 1], max(counts[n], FEWEST_NODES))
        # Rounded as in the files, so that a node is exactly where a reader takes it to be.
        inner = [float(f"{q:.6e}") for q in np.sqrt(_LAMBDA2 * np.exp(np.exp(steps[1:-1])))]
        scales += [Scale(q, scale_at(theory, low).nf) for q in (low, *inner, high)]
    return tuple(scales)


def check_settings(theory: TheoryCard) -> None:
    """Raise unless the theory has an order that is known, pole masses and central scales."""
    allowed: dict[str, tuple[object, ...]] = {
        "PTO": (0, 1, 2) if theory.polarised else (0, 1, 2, 3),
        "ModEv": ("EXA",) if theory.QED else ("EXA", "TRN"),
        "FNS": _SCHEMES,
        "HQ": ("POLE",),
        "QED": (0,) if theory.polarised else (0, 1, 2),
        "XIF": (1.0,),
        "XIR": (1.0,),
        "SxRes": (0,),
        "PTO_matching": ((theory.PTO, 0), None),
        "MaxNfPdf": (3, 4, 5, 6),
        "MaxNfAs": (theory.MaxNfPdf, None),
        "nf0": (scale_at(theory, theory.q0).nf, None),
        "nfref": (scale_at(theory, theory.Qref).nf, None),
    }
    errors = [
        f"{key}: {getattr(theory, key)} (supported: "
        f"{', '.join(str(value) for value in values if value is not None)})"
        for key, values in allowed.items()
        if getattr(theory, key) not in values
    ]
    # HOPPET ends the whole process if the coupling blows up or the thresholds are out of order.
    charm, bottom, top = theory.thresholds
    if not 0.9 <= charm < bottom < top:
        errors.append("thresholds (mc kcThr, mb kbThr, mt ktThr must ascend from 0.9 GeV)")
    for key, q in (("Q0", theory.q0), ("Qref", theory.Qref)):
        if not 0.9 <= q < Q_MAX:
            errors.append(f"{key}: {q} (supported: 0.9 to {Q_MAX:g} GeV)")
    if not errors and not (0 < theory.alphas < _largest_coupling(theory.Qref) and _is_tame(theory)):
        errors.append(f"alphas: {theory.alphas} (not perturbative down to Q0)")
    if errors:
        what = "helicity distributions " if theory.polarised else ""
        raise InputError(
            f"Cannot evolve {what}with these settings of theory {theory.id}: {'; '.join(errors)}. "
            "Choose another theory, or evolve the replicas' exportgrids with another program."
        )


def _largest_coupling(q: float) -> float:
    """Return α_s(Q) as it runs at one loop from 1 at 1 GeV, with a slope that errs on safety."""
    return 1 / (1 + 1.46 * math.log(q))


def _is_tame(theory: TheoryCard) -> bool:
    """Return whether α_s stays below 1 down to Q0 at N3LO, where it can diverge above 1 GeV."""
    if theory.PTO < 3:
        return True
    inverse, steps = 1 / theory.alphas, np.geomspace(theory.Qref, theory.q0, 200)
    for high, low in pairwise(steps):
        betas = beta_coefficients(scale_at(theory, low).nf)[:4]
        inverse += 2 * math.log(low / high) * sum(b / inverse**n for n, b in enumerate(betas))
        if inverse < 1:
            return False
    return True


def require_eko(theory: TheoryCard, operator_file: Path | None = None) -> None:
    """Raise if this theory's evolution needs the optional package eko, or a missing operator."""
    if file := operator_file or find_operator(theory.id):
        require_packages(f"Reading {file}", _EKO)
    elif obstacle := beyond_hoppet(theory):
        # eko would silently take the central approximation in place of one that it lacks.
        most = (2,) * 7 if theory.use_fhmruvv else (19, 15, 15, 6, 0, 0, 0)
        is_unknown = theory.PTO == 3 and any(map(gt, theory.n3lo_ad_variation, most))
        if theory.QED or is_unknown:
            why = f"QED and {obstacle}" if theory.QED else f"an n3lo_ad_variation beyond {most}"
            raise InputError(
                f"Theory {theory.id} has {why}, so its evolution needs the operator "
                f"eko_{theory.id}.tar. `n3fit fetch CARD` downloads those of NNPDF's theories."
            )
        require_packages(f"Evolving with theory {theory.id}, which has {obstacle},", _EKO)


def beyond_hoppet(theory: TheoryCard) -> str | None:
    """Return the setting for which a theory needs eko, if it has one."""
    if theory.ModEv != "EXA":
        return f"ModEv: {theory.ModEv}"
    if theory.thresholds != (theory.mc, theory.mb, theory.mt):
        return "thresholds away from the quark masses"
    if theory.IC and (theory.q0 < theory.mc or theory.MaxNfPdf == 3):
        return "fitted charm below its threshold"
    if theory.polarised and theory.PTO > 1:
        return "polarised evolution beyond NLO"
    if theory.PTO == 3 and not theory.use_fhmruvv:
        return "use_fhmruvv: false"
    if theory.PTO == 3 and set(theory.n3lo_ad_variation) not in ({0}, {1}, {2}):
        return "an n3lo_ad_variation other than all 0, all 1 or all 2"
    if theory.QED and not thresholds(theory)[0] < _TAU < theory.mb:
        return "thresholds of charm and bottom that do not enclose the τ's mass"
    # HOPPET's own α is near this, and `HoppetEvolver` makes up for a small difference.
    inverse = 128 - 1.41 * math.log((theory.Qedref or theory.Qref) / 91.2)
    if theory.QED and abs((theory.alphaqed or 0) * inverse - 1) > 0.05:
        return f"an alphaqed more than 5% from the measured 1/{inverse:.0f}"
    return None
