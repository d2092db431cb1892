"""Scale variations: which theories a prescription needs, and the covariance of their shifts.

The prescriptions are NNPDF's (arXiv:1906.10698): μF varies together for all processes, and μR for
each on its own. Let Δ(ab) be the shift of the predictions when μF and μR are scaled by 2 (+), 1 (0)
or ½ (−). The covariance of points i and j is then::

    S_ij = n Σ Δ_i(ab) Δ_j(ab)     within one process, summed over the variations;
    S_ij = Σ w v_i v_j             between two, where each v is a sum of a few shifts.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from n3fit.arrays import Floats
from n3fit.data import package_folder
from n3fit.errors import InputError
from n3fit.resources import MissingResource, installed_theories, parent_theories
from n3fit.runcard import Runcard
from n3fit.theory.card import read_card
from n3fit.theory.families import packaged_theories, same_but_for

#: (XIF, XIR), the factors of μF and μR.
Scales: TypeAlias = tuple[float, float]

CENTRAL: Scales = (1, 1)
_SIGNS = {"+": 2.0, "0": 1.0, "-": 0.5}
#: Each prescription's n, and then the weight w of each sum v.
_PRESCRIPTIONS = {
    "3 point": (1 / 2, {"++ --": 1 / 4}),
    "3f point": (1 / 2, {"+0": 1 / 2, "-0": 1 / 2}),
    "3r point": (1 / 2, {"0+ 0-": 1 / 4}),
    "5 point": (1 / 2, {"+0": 1 / 2, "-0": 1 / 2, "0+ 0-": 1 / 4}),
    "5bar point": (1 / 2, {"++ +-": 1 / 4, "-+ --": 1 / 4}),
    "7 point": (1 / 3, {"+0": 1 / 3, "-0": 1 / 3, "0+ 0-": 1 / 6, "++ --": 1 / 6}),
    "9 point": (1 / 4, {"+0 ++ +-": 1 / 12, "-0 -- -+": 1 / 12, "0+ 0-": 1 / 8}),
}
#: NNPDF 4.1.5's families: the members, whose cards give their scales, and the theories that use
#: them. Most of these differ from the central member in α_s, `ModEv` or `QED`.
FAMILIES = {
    tuple(range(704, 713)): (
        702, 708, 807, 808, 809, 40_000_000, 40_000_100,
        *range(40_003_001, 40_003_012), *range(40_008_001, 40_008_013),
    ),
    tuple(range(713, 722)): (717, 834, 835),
    (722, *range(784, 792)): (
        722, 824, *range(40_002_001, 40_002_013), *range(40_004_001, 40_004_012),
        *range(40_007_001, 40_007_013),
    ),
    (1000, *range(1015, 1023)): (1000,),
    (40_005_000, *range(40_005_019, 40_005_027)): (40_005_000,),
    (40_005_027, *range(40_005_046, 40_005_054)): (40_005_027,),
    (41_000_000, *range(41_000_010, 41_000_016)): (41_000_000,),
    **{tuple(range(n, n + 9)): (n,) for n in (41_100_000, 41_100_010, 41_100_020)},
}  # fmt: skip


def needed_scales(prescriptions: Iterable[str]) -> list[Scales]:
    """Return the variations that the prescriptions use, each once."""
    terms = (term for name in prescriptions for term in _PRESCRIPTIONS[name][1])
    return list(dict.fromkeys(scales for term in terms for scales in _scales(term)))


def scale_covariance(
    prescription: str, shifts: Mapping[Scales, Floats], processes: Sequence[str]
) -> Floats:
    """Return S (N, N) from each variation's shifts (N,) and each point's process."""
    norm, terms = _PRESCRIPTIONS[prescription]
    singles = np.array([shifts[scales] for scales in needed_scales([prescription])])
    sums = np.array([w**0.5 * sum(shifts[s] for s in _scales(term)) for term, w in terms.items()])
    codes = np.unique(processes, return_inverse=True)[1]
    is_within = codes[:, None] == codes
    return np.asarray(np.where(is_within, norm * singles.T @ singles, sums.T @ sums))


def varied_theories(card: Runcard) -> dict[Scales, int]:
    """Return the theory of each variation that a runcard needs, the central one included."""
    config, theory = card.theorycovmatconfig, card.theory
    if not (config and config.scale_prescriptions):
        return {}
    listed = config.theoryids or shared_family(card)
    return find_variations(theory.theoryid, needed_scales(config.scale_prescriptions), listed)


def nnpdf_family(theory_id: int | None) -> tuple[int, ...]:
    """Return the theories from which NNPDF takes this one's scale variations, if it has any."""
    return next((members for members, users in FAMILIES.items() if theory_id in users), ())


def shared_family(card: Runcard) -> tuple[int, ...]:
    """Return the family of `t0theoryid`, with which NNPDF lets fits at several α_s share one."""
    is_nnpdfs = (package_folder() / "theory_cards" / f"{card.theory.theoryid}.yaml").is_file()
    return nnpdf_family(card.theory.t0theoryid) if is_nnpdfs else ()


def find_variations(
    theory_id: int, needed: Sequence[Scales], listed: Sequence[int]
) -> dict[Scales, int]:
    """Return the theory of each variation, from those `listed`, NNPDF's family or all cards."""
    central, listed = read_card(theory_id), listed or nnpdf_family(theory_id)
    if not listed and (parents := parent_theories(theory_id)):
        # Without variations of its own, the shifts are the parent's, from the parent's centre.
        built = installed_theories().intersection(varied_id(theory_id, n) for n in range(1, 9))
        listed = [n for n in sorted(built) if parent_theories(n) and _scales_of(n) != CENTRAL]
        if not listed:
            return find_variations(parents[0], needed, ())
    candidates: dict[Scales, list[int]] = {}
    for number in dict.fromkeys(listed) or _same_but_for_scales(theory_id):
        card = read_card(number)
        candidates.setdefault((card.XIF / central.XIF, card.XIR / central.XIR), []).append(number)
    # The list may have a central theory of its own, from which the shifts are then taken.
    found = {CENTRAL: candidates.get(CENTRAL, [theory_id])[0] if listed else theory_id}
    # If none is listed, installed theories come first, and of those the ones built from this one.
    installed = set() if listed else installed_theories()
    own = installed.intersection(varied_id(theory_id, n) for n in range(1, 9))
    for scales in needed:
        factors = "XIF = {:g} and XIR = {:g}".format(*scales)
        if scales not in candidates:
            among = f" among {', '.join(map(str, listed))}" if listed else ""
            raise MissingResource(
                f"theorycovmatconfig: no theory{among} is {theory_id} "
                f"with {factors}. Build it with `n3fit theory build --scale-variations`, or list "
                "the varied theories in `theoryids`."
            )
        numbers = candidates[scales]
        for preferred in (installed, own):
            numbers = [n for n in numbers if n in preferred] or numbers
        if len(numbers) > 1:
            raise InputError(
                f"theorycovmatconfig: the theories {', '.join(map(str, numbers))} all have "
                f"{factors}. List one for each variation in `theoryids`."
            )
        found[scales] = numbers[0]
    return found


def varied_id(theory_id: int, variation: int) -> int:
    """Return the ID that `n3fit theory build` gives to a variation, counted from 1."""
    return 10 * theory_id + variation


def _scales_of(theory_id: int) -> Scales:
    card = read_card(theory_id)
    return card.XIF, card.XIR


def _scales(term: str) -> list[Scales]:
    """Turn a term such as "+0 -0" into [(2, 1), (0.5, 1)]."""
    return [(_SIGNS[signs[0]], _SIGNS[signs[1]]) for signs in term.split()]


def _same_but_for_scales(theory_id: int) -> Iterator[int]:
    """Yield the theories that have cards of their own, which differ only in the scales."""
    known = sorted({*installed_theories(), *packaged_theories()})
    return (n for n in same_but_for(theory_id, {"XIF", "XIR"}, known) if not parent_theories(n))
