"""The flavour bases in which a PDF can be parametrised."""

_LIGHT_EVOLUTION = ("sng", "g", "v", "v3", "v8", "t3", "t8")
_LIGHT_QUARKS = ("u", "ubar", "d", "dbar", "s", "sbar")

#: Each `fitbasis` with its `fl` names. A runcard may list them in any order.
FIT_BASES: dict[str, tuple[str, ...]] = {
    "EVOL": (*_LIGHT_EVOLUTION, "t15"),
    "CCBAR_ASYMM": (*_LIGHT_EVOLUTION, "t15", "v15"),
    "NN31IC": (*_LIGHT_EVOLUTION, "cp"),
    "NN31PC": _LIGHT_EVOLUTION,
    "PDF4LHC20": ("sng", "g", "v", "v3", "t3", "t8"),
    "FLAVOUR": (*_LIGHT_QUARKS, "c", "g"),
    "FLAVOURPC": (*_LIGHT_QUARKS, "g"),
    "CCBAR_ASYMM_FLAVOUR": (*_LIGHT_QUARKS, "c", "cbar", "g"),
}


def fits_charm(fitbasis: str) -> bool:
    """Whether the basis parametrises charm, as it must exactly when the theory has IC = 1."""
    return not {"t15", "cp", "c"}.isdisjoint(FIT_BASES[fitbasis])
