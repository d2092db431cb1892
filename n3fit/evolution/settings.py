"""The settings of a theory card that evolution cannot honour, refused by name."""

import math

from n3fit.errors import InputError
from n3fit.evolution.scales import Q_MAX, scale_at
from n3fit.theory import TheoryCard

_SCHEMES = ("ZM-VFNS", "FONLL-A", "FONLL-B", "FONLL-C", "FONLL-D", "FONLL-E")


def check_settings(theory: TheoryCard) -> None:
    """Raise unless the theory is LO to NNLO QCD, with pole masses and central scales."""
    allowed: dict[str, tuple[object, ...]] = {
        "PTO": (0, 1, 2),
        "ModEv": ("EXA", "TRN"),
        "FNS": _SCHEMES,
        "HQ": ("POLE",),
        "QED": (0,),
        "XIF": (1.0,),
        "XIR": (1.0,),
        "SxRes": (0,),
        "PTO_matching": ((theory.PTO, 0), None),
        "MaxNfPdf": (3, 4, 5, 6),
        "MaxNfAs": (theory.MaxNfPdf, None),
        "nf0": (scale_at(theory, theory.q0).nf, None),
        "nfref": (scale_at(theory, theory.Qref).nf, None),
    }
    faults = [
        f"{key}: {getattr(theory, key)} (supported: "
        f"{', '.join(str(value) for value in values if value is not None)})"
        for key, values in allowed.items()
        if getattr(theory, key) not in values
    ]
    # HOPPET ends the whole process if the coupling blows up or the thresholds are out of order.
    charm, bottom, top = theory.thresholds
    if not 0.9 <= charm < bottom < top:
        faults.append("thresholds (mc kcThr, mb kbThr, mt ktThr must ascend from 0.9 GeV)")
    for key, q in (("Q0", theory.q0), ("Qref", theory.Qref)):
        if not 0.9 <= q < Q_MAX:
            faults.append(f"{key}: {q} (supported: 0.9 to {Q_MAX:g} GeV)")
    if not faults and not 0 < theory.alphas < _largest_coupling(theory.Qref):
        faults.append(f"alphas: {theory.alphas} (not perturbative down to Q0)")
    if faults:
        raise InputError(
            f"Cannot evolve with these settings of theory {theory.id}: {'; '.join(faults)}. "
            "Choose another theory, or evolve the replicas' exportgrids with another program."
        )


def _largest_coupling(q: float) -> float:
    """Return α_s(Q) as it runs at one loop from 1 at 1 GeV, with a slope that errs on safety."""
    return 1 / (1 + 1.46 * math.log(q))
