"""Scale variations: which theories a prescription needs, and the covariance of their shifts.

The prescriptions are NNPDF's: μF varies together for all processes, and μR for each on its own.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from n3fit.arrays import Floats
from n3fit.data import package_folder
from n3fit.errors import InputError
from n3fit.resources import MissingResource, installed_theories, read_mapping
from n3fit.theory.card import find_card, read_card

#: (XIF, XIR)
Scales: TypeAlias = tuple[float, float]

CENTRAL: Scales = (1, 1)
_SIGNS = {"+": 2.0, "0": 1.0, "-": 0.5}
#: Between processes, S = Σ weight vvᵀ, where v sums the shifts named. Within one, S = n Σ of each
#: shift's own square, and n is given first.
_PRESCRIPTIONS = {
    "3 point": (1 / 2, {"++ --": 1 / 4}),
    "7 point": (1 / 3, {"+0": 1 / 3, "-0": 1 / 3, "0+ 0-": 1 / 6, "++ --": 1 / 6}),
    "9 point": (1 / 4, {"+0 ++ +-": 1 / 12, "-0 -- -+": 1 / 12, "0+ 0-": 1 / 8}),
}
#: A varied theory's card may differ from the central one's in these.
_FREE_KEYS = {"ID", "id", "Comments", "XIF", "XIR", "ModSV"}


def needed_scales(prescriptions: Iterable[str]) -> list[Scales]:
    terms = (term for name in prescriptions for term in _PRESCRIPTIONS[name][1])
    return list(dict.fromkeys(itertools.chain.from_iterable(map(_scales, terms))))


def scale_covariance(
    prescription: str, shifts: Mapping[Scales, Floats], processes: Sequence[str]
) -> Floats:
    """Return S (N, N) from each variation's shifts (N,) and each point's process."""
    norm, terms = _PRESCRIPTIONS[prescription]
    singles = np.array([shifts[each] for each in needed_scales([prescription])])
    sums = np.array([w**0.5 * sum(shifts[s] for s in _scales(term)) for term, w in terms.items()])
    codes = np.unique(processes, return_inverse=True)[1]
    is_within = codes[:, None] == codes
    return np.asarray(np.where(is_within, norm * singles.T @ singles, sums.T @ sums))


def find_variations(
    theory_id: int, needed: Sequence[Scales], listed: Sequence[int]
) -> dict[Scales, int]:
    """Return the theory of each variation, and of `CENTRAL`, from which the shifts are taken.

    They are those `listed`, or else the family that has them all among the known cards.
    """
    central, installed = read_card(theory_id), installed_theories()
    families: list[dict[Scales, list[int]]] = []
    for numbers in [list(dict.fromkeys(listed))] if listed else _families(theory_id):
        families.append({})
        for card in map(read_card, numbers):
            scales = card.XIF / central.XIF, card.XIR / central.XIR
            families[-1].setdefault(scales, []).append(card.id)
    if not (whole := [each for each in families if each.keys() >= set(needed)]):
        xif, xir = next(each for each in needed if each not in families[0])
        raise MissingResource(
            f"theorycovmatconfig: no {'listed ' * bool(listed)}theory is {theory_id} with XIF = "
            f"{xif:g} and XIR = {xir:g}. Build it with `n3fit theory build --scale-variations`, "
            "or list the varied theories in `theoryids`."
        )
    whole = whole[:1] if whole[0] is families[0] else whole
    found = {}
    for scales in [*needed, CENTRAL]:
        own = [number for family in whole for number in family.get(scales, [])] or [theory_id]
        own = [theory_id] if theory_id in own else own
        if len(own := [each for each in own if each in installed and not listed] or own) > 1:
            raise InputError(
                f"theorycovmatconfig: the theories {', '.join(map(str, own))} all have XIF = "
                f"{scales[0]:g} and XIR = {scales[1]:g}. List one of each kind in `theoryids`."
            )
        found[scales] = own[0]
    return found


def _scales(term: str) -> list[Scales]:
    return [
        (_SIGNS[factorisation], _SIGNS[renormalisation])
        for factorisation, renormalisation in map(tuple, term.split())
    ]


def _families(theory_id: int) -> list[list[int]]:
    """Return groups of cards that differ only in the scales: first the theory's own.

    The others spell out more or fewer keys, and contradict it in none.
    """

    def physics(number: int) -> dict[str, Any]:
        keys = read_mapping(find_card(number)) | vars(read_card(number))
        return {
            key: value for key, value in keys.items() if key not in _FREE_KEYS and value is not None
        }

    ours = physics(theory_id)
    families: list[tuple[dict[str, Any], list[int]]] = [(ours, [])]
    packaged = (path.stem for path in (package_folder() / "theory_cards").glob("*.yaml"))
    for number in sorted({*installed_theories(), *map(int, filter(str.isdecimal, packaged))}):
        with suppress(InputError):  # Another theory's fault is not this fit's.
            theirs = physics(number)
            if all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys()):
                if not any(keys == theirs for keys, _ in families):
                    families.append((theirs, []))
                next(numbers for keys, numbers in families if keys == theirs).append(number)
    return [numbers for _, numbers in families]
