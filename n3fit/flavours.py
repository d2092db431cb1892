"""Flavours: the bases in which a PDF is written, named combinations, and the sum rules.

With q± = q ± q̄, the evolution basis has the singlet Σ, which sums the q+, and T3 = u+ − d+,
T8 = u+ + d+ − 2s+, and T15, T24, T35, which go on with −3c+, −4b+, −5t+. The V's are the same
combinations of the q−. Every array of 14 flavours is in the order of `PARTONS` or of `EVOLUTION`.
"""

import re
import reprlib
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError, suggestion
from n3fit.expressions import BadExpression, Expression, parse_expression

#: The partons and their PDG ids, in the order of an exportgrid's columns.
PARTONS = {
    "tbar": -6, "bbar": -5, "cbar": -4, "sbar": -3, "ubar": -2, "dbar": -1, "g": 21,
    "d": 1, "u": 2, "s": 3, "c": 4, "b": 5, "t": 6, "photon": 22,
}  # fmt: skip
PARTON_IDS = tuple(PARTONS.values())
#: LHAPDF files and eko have the photon first.
PHOTON_FIRST_IDS = (22, *PARTON_IDS[:-1])

#: The evolution basis, with PineAPPL's ids.
EVOLUTION_IDS = {
    "photon": 22, "sng": 100, "g": 21,
    "v": 200, "v3": 203, "v8": 208, "v15": 215, "v24": 224, "v35": 235,
    "t3": 103, "t8": 108, "t15": 115, "t24": 124, "t35": 135,
}  # fmt: skip
EVOLUTION = tuple(EVOLUTION_IDS)

#: The partons that a fit determines, in the order in which figures and tables show them.
FITTED_PARTONS = ("g", "u", "d", "s", "ubar", "dbar", "sbar", "c")
#: The same, as plain text shows them.
FITTED_SYMBOLS = ("g", "u", "d", "s", "ū", "d̄", "s̄", "c")
#: The first moments of the polarised T3 and T8, with their errors, as baryon decays give them.
AXIAL_CHARGES = {"t3": (1.2756, 0.0013), "t8": (0.585, 0.025)}


def _named_combinations() -> dict[str, Floats]:
    named = dict(zip(PARTONS, np.eye(14), strict=True))
    for quark in "udscbt":
        named[f"{quark}p"] = named[quark] + named[f"{quark}bar"]
        named[f"{quark}v"] = named[quark] - named[f"{quark}bar"]
    for total, letter, kind in (("sng", "t", "p"), ("v", "v", "v")):
        quarks = np.array([named[quark + kind] for quark in "udscbt"])
        named[total] = quarks.sum(axis=0)
        for n in range(1, 6):
            named[f"{letter}{n * (n + 2)}"] = quarks[:n].sum(axis=0) - n * quarks[n]
    # `up` is left out, since a reader would take it for the up quark and not for u + ū.
    named = {re.sub("^(.)p$", r"\1plus", name): weights for name, weights in named.items()}
    return named | {"sigma": named["sng"], "gluon": named["g"]}


#: Each name's weights (14,) on the partons: `uv` is u − ū, and `uplus` is u + ū.
COMBINATIONS = _named_combinations()
#: evolution = EVOLUTION_FROM_PARTONS @ partons
EVOLUTION_FROM_PARTONS = np.array([COMBINATIONS[name] for name in EVOLUTION])
PARTONS_FROM_EVOLUTION = np.linalg.inv(EVOLUTION_FROM_PARTONS)
#: Partons with no relation between them, on which a formula can be tried.
_UNRELATED = np.exp(np.sqrt(np.arange(14)))


def flavour_text(flavour: str | int) -> str:
    """Return the name for a PDG id, where the gluon may be 0. A formula gets plain minus signs."""
    names = {str(pid): name for name, pid in PARTONS.items()} | {"0": "g"}
    return names.get(str(flavour), str(flavour).replace("−", "-"))


def _parse(flavour: str | int) -> Expression:
    """Check a PDG id, a name or a formula. It is parsed, and never run as Python."""
    text = flavour_text(flavour).lower()
    try:
        if sign := re.search(r"[^a-z0-9\s.()/*+-]", text):
            raise BadExpression(f"it has the sign {sign[0]!r}")
        formula = parse_expression(text, arithmetic=True)
        if not formula.variables:
            raise BadExpression("it names no parton")
    except BadExpression as reason:
        raise InputError(
            f"Cannot read the flavour {reprlib.repr(flavour)}: {reason}. Give a PDG id, a name "
            "such as 'ubar', or names and numbers joined by + - * / and brackets, such as "
            "'(s + sbar) / (ubar + dbar)'."
        ) from None
    if unknown := sorted(formula.variables - COMBINATIONS.keys()):
        raise InputError(
            f"{reprlib.repr(unknown[0])} is no flavour.{suggestion(unknown[0], COMBINATIONS)} "
            f"Choose from {', '.join(COMBINATIONS)}."
        )
    if not np.isfinite(_evaluate(formula, _UNRELATED)):
        raise InputError(f"The flavour {reprlib.repr(flavour)} divides by zero.")
    return formula


def combine(xf: Floats, flavour: str | int) -> Floats:
    """Return one flavour, or a formula of flavours, from the partons xf (..., 14).

    `flavour` is a PDG id, or has names from `COMBINATIONS` joined by + − * / and brackets.

    >>> combine(np.arange(14.0), "(u - ubar) / d")
    np.float64(0.5714285714285714)
    """
    return _evaluate(_parse(flavour), xf)


def _evaluate(formula: Expression, xf: Floats) -> Floats:
    """It is NaN where it divides by zero, as by a heavy quark below its threshold."""
    with np.errstate(all="ignore"):
        try:
            values = formula.evaluate({name: xf @ COMBINATIONS[name] for name in formula.variables})
        except ZeroDivisionError:
            values = np.nan
    return cast(Floats, np.where(np.isinf(values), np.nan, values)[()])


def combine_all(xf: Floats, flavours: Iterable[str] = FITTED_PARTONS) -> Floats:
    """Turn the partons xf (..., 14) into (..., flavours)."""
    return np.stack([combine(xf, flavour) for flavour in flavours], axis=-1)


def power_of_x(flavour: str | int) -> int | None:
    """Return n if a formula of the xf is xⁿ times that of the f, and None if there is no such n.

    >>> power_of_x("u - d"), power_of_x("d / u"), power_of_x("u + 1")
    (1, 0, None)
    """
    once, twice = combine(np.outer([1, 2], _UNRELATED), flavour)
    return next((n for n in (1, 0, 2, -1) if np.isclose(twice, 2.0**n * once, atol=0)), None)


def flavour_latex(flavour: str, polarised: bool = False) -> str:
    r"""Write a flavour or a formula for Matplotlib's mathematics mode.

    >>> print(flavour_latex("dbar - ubar"), flavour_latex("T3 / uv"))
    \bar{d}-\bar{u} T_{3}/u_V
    >>> print(flavour_latex("uplus / g", polarised=True))
    {\Delta}u^+/{\Delta}g
    """
    text = "".join(flavour.lower().split()).replace("gluon", "g")
    if polarised:
        text = re.sub(r"(?<![\w.{])(?=[a-z])", r"{\\Delta}", text)
    for pattern, latex in (
        (r"\b([vt])(\d+)\b", lambda name: f"{name[1].upper()}_{{{name[2]}}}"),
        (r"\bv\b", "V"),
        (r"\b(\w)bar\b", r"\\bar{\1}"),
        (r"\b(\w)v\b", r"\1_V"),
        (r"\b(\w)plus\b", r"\1^+"),
        (r"\b(sng|sigma)\b", r"\\Sigma"),
        ("photon", r"\\gamma"),
        (r"\*(?=[\d.+-])", r"\\times "),
        (r"\*", r"\\,"),
    ):
        text = re.sub(pattern, latex, text)
    return text


def evolution_from_fitted(fitted: Sequence[str]) -> Floats:
    """Return the matrix (14, fitted) from the flavours that are fitted to the evolution basis."""
    unit = dict(zip(fitted, np.eye(len(fitted)), strict=True))
    absent = np.zeros(len(fitted))
    if "u" in unit:
        unit.setdefault("cbar", unit.get("c", absent))
        partons = np.array([unit.get(name, absent) for name in PARTONS])
        return np.asarray(EVOLUTION_FROM_PARTONS @ partons)
    if "cp" in unit:
        unit["t15"] = unit["sng"] - 4 * unit["cp"]
    unit.setdefault("photon", absent)
    unit.setdefault("v", absent)  # Inclusive polarised DIS cannot tell quarks from antiquarks.
    # Without a quark's q+ or q−, the T or V that would hold it equals Σ or V.
    return np.array([unit.get(name, unit["v" if "v" in name else "sng"]) for name in EVOLUTION])


def sum_rule_coefficients(rules: str) -> tuple[Floats, Floats]:
    """Return a (14,) and B (14, 14). If a_k is not zero, flavour k is scaled by (a + BI)_k / I_k.

    `rules` is the runcard's `sum_rules`. I holds the 14 integrals, which are ∫xf dx for the
    flavours before V, and ∫f dx from V on. So the gluon takes the momentum that the others leave,
    and the valence flavours count two up quarks and one down quark. In a polarised fit, "TSR" gives
    T3 and T8 the `AXIAL_CHARGES`.
    """
    at = EVOLUTION.index
    constants, linear = np.zeros(14), np.zeros((14, 14))
    if rules in ("MSR", "ALL", "ALLBUTCSR"):
        constants[at("g")] = 1
        linear[at("g"), [at("sng"), at("photon")]] = -1
    if rules in ("VSR", "ALL", "ALLBUTCSR"):
        constants[[at(name) for name in ("v", "v8", "v15", "v24", "v35")]] = 3
        constants[at("v3")] = 1
    if rules == "TSR":
        for name, (charge, _) in AXIAL_CHARGES.items():
            constants[at(name)] = charge
    if rules == "ALLBUTCSR":
        totals = [at("v"), at("v24"), at("v35")]
        constants[totals], constants[at("v15")] = 4, 0
        linear[totals, at("v15")] = -1 / 3
    return constants, linear


def distinct_flavours(fitted: Sequence[str], rules: str) -> tuple[Ints, Ints]:
    """Find the evolution flavours that are always equal, so that tables need each only once.

    Returns the indices of the distinct flavours, and for each of the 14 its position among
    them, or −1 if it is always zero.
    """
    rows = evolution_from_fitted(fitted)
    traits = np.column_stack([rows, *sum_rule_coefficients(rules)])
    first = np.array([np.flatnonzero((traits == row).all(axis=1))[0] for row in traits])
    present = rows.any(axis=1)
    distinct = np.unique(first[present])
    return distinct, np.where(present, np.searchsorted(distinct, first), -1)
