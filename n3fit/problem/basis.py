"""From the fitted flavours to the 14 of the evolution basis, and what the sum rules do to them."""

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.flavours import EVOLUTION, EVOLUTION_FROM_PARTONS, PARTON_IDS
from n3fit.runcard import Fitting

_PARTONS = {"u": 2, "ubar": -2, "d": 1, "dbar": -1, "s": 3, "sbar": -3, "c": 4, "cbar": -4, "g": 21}
_FIXED_BY = {
    "t15": "sng",
    "t24": "sng",
    "t35": "sng",
    "v8": "v",
    "v15": "v",
    "v24": "v",
    "v35": "v",
}


def rotation(fitting: Fitting) -> Floats:
    """Return the matrix (14, fitted) from the flavours of `basis`, in its order, to evolution."""
    names = [entry.fl for entry in fitting.basis]
    unit = dict(zip(names, np.eye(len(names)), strict=True))
    if "u" in unit:
        if "c" in unit:
            unit.setdefault("cbar", unit["c"])
        partons = np.zeros((14, len(names)))
        for name, row in unit.items():
            partons[PARTON_IDS.index(_PARTONS[name])] = row
        return np.asarray(EVOLUTION_FROM_PARTONS @ partons)
    if "cp" in unit:
        unit["t15"] = unit["sng"] - 4 * unit["cp"]
    unit["photon"] = np.zeros(len(names))
    return np.array([unit[name if name in unit else _FIXED_BY[name]] for name in EVOLUTION])


def sum_rule_coefficients(rules: str) -> tuple[Floats, Floats, Floats]:
    """Return (a, B, mask): where mask is 1, flavour k is scaled by (a + B I)_k / I_k.

    I holds the 14 integrals, which are ∫xf for the flavours before V and ∫f from V on.
    """
    at = EVOLUTION.index
    constants, linear = np.zeros(14), np.zeros((14, 14))
    if rules in ("MSR", "ALL", "ALLBUTCSR"):
        constants[at("g")] = 1
        linear[at("g"), [at("sng"), at("photon")]] = -1
    if rules in ("VSR", "ALL", "ALLBUTCSR"):
        constants[[at(name) for name in ("v", "v8", "v15", "v24", "v35")]] = 3
        constants[at("v3")] = 1
    if rules == "ALLBUTCSR":
        totals = [at("v"), at("v24"), at("v35")]
        constants[totals], constants[at("v15")] = 4, 0
        linear[totals, at("v15")] = -1 / 3
    return constants, linear, (constants != 0).astype(float)


def merged_flavours(fitting: Fitting) -> tuple[Ints, Ints]:
    """Find the evolution flavours that are always equal, so that tables need each only once.

    Returns the indices of the distinct flavours, and for each of the 14 its position among
    them, or −1 if it is always zero.
    """
    rows = rotation(fitting)
    traits = np.column_stack([rows, *sum_rule_coefficients(fitting.sum_rules)])
    first = np.array([np.flatnonzero((traits == own).all(axis=1))[0] for own in traits])
    present = rows.any(axis=1)
    distinct = np.unique(first[present])
    return distinct, np.where(present, np.searchsorted(distinct, first), -1)
