"""Incomplete higher orders: what is only approximate, or missing, in a theory at N3LO.

The prescriptions are NNPDF's (arXiv:2402.18635). With Δ the shifts from the central theory,
`ad ihou` and `fhmruvv ihou` average over the n approximations of each splitting function::

    S_ij = Σ_functions (1/n) Σ Δ_i Δ_j.

The others have two shifts, which enter as those of `3 point` do. `dis ihou` varies the massive
coefficient functions of DIS. `3pt missing` varies μR in the processes that lack the theory's order,
and `3pt hadronic` in all hadronic ones.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from n3fit.arrays import Floats
from n3fit.resources import MissingResource, installed_theories, parent_theories
from n3fit.runcard import Runcard
from n3fit.theory.card import read_card
from n3fit.theory.families import packaged_theories, same_but_for
from n3fit.theory.variations import nnpdf_family, shared_family

#: These vary the splitting functions. Each needs this value of `use_fhmruvv`.
SPLITTING_PRESCRIPTIONS = {"ad ihou": False, "fhmruvv ihou": True}
_FHMRUVV, _DIS, _HADRONIC = "fhmruvv ihou", "dis ihou", "3pt hadronic"
#: NNPDF 4.1.5's varied theories, by the central one. Some of their cards do not show what varies.
_NNPDFS: dict[int, dict[str, Sequence[int]]] = {
    722: {
        "ad ihou": range(723, 784), _DIS: (792, 793), "3pt missing": (794, 795),
        _HADRONIC: (796, 797),
    },
    **{
        n: {_FHMRUVV: range(n + 1, n + 15), _DIS: (k, k + 1), _HADRONIC: (k + 2, k + 3)}
        for n, k in ((1000, 1023), (40_005_000, 40_005_015), (40_005_027, 40_005_042))
    },
    41_100_000: {"3pt missing": (41_100_054, 41_100_055)},
}  # fmt: skip


def ihou_theories(card: Runcard) -> dict[str, list[int]]:
    """Return the theories of each such prescription in a runcard, with the central one first."""
    config, own = card.theorycovmatconfig, card.theory.theoryid
    names = config.ihou_prescriptions if config else ()
    return {name: _find(name, own, shared_family(card)) for name in names}


def splitting_sources(shifts: Floats, theories: Sequence[int]) -> Floats:
    """Return the rows (n, N) whose outer products sum to S, from these theories' shifts (n, N)."""
    functions = [int(np.argmax(read_card(number).n3lo_ad_variation)) for number in theories]
    counts = Counter(functions)
    return np.asarray(shifts / np.sqrt([[counts[function]] for function in functions]))


def _find(name: str, theory_id: int, family: Sequence[int]) -> list[int]:
    """Look in NNPDF's family, then at all cards, and then at those of the theories it extends."""
    for number in (theory_id, *parent_theories(theory_id)):
        for central in family or nnpdf_family(number):
            if name in _NNPDFS.get(central, ()):
                return [central, *_NNPDFS[central][name]]
        if varied := _by_cards(name, number):
            return [number, *varied]
    remedy = "Only some of NNPDF's theories have them. `3r point` varies μR in all processes."
    if name == _DIS:
        remedy = "It needs PTO: 3, and the same card with n3lo_cf_variation: 1 and with -1."
    elif name in SPLITTING_PRESCRIPTIONS:
        remedy = (
            f"It needs PTO: 3, use_fhmruvv: {str(SPLITTING_PRESCRIPTIONS[name]).lower()}, and the "
            "same card with each n3lo_ad_variation of a single splitting function."
        )
    raise MissingResource(
        f"theorycovmatconfig: theory {theory_id} lacks the variations of `{name}`. {remedy}"
    )


def _by_cards(name: str, theory_id: int) -> list[int]:
    """Return the theories whose cards have all the variations of a prescription, or else none."""
    central = read_card(theory_id)
    wanted: list[object]
    if central.PTO != 3:
        return []
    if name == _DIS:
        key, wanted = "n3lo_cf_variation", [1, -1]
    elif SPLITTING_PRESCRIPTIONS.get(name) == central.use_fhmruvv:
        counts = enumerate((2,) * 7 if central.use_fhmruvv else (19, 21, 15, 6))
        key = "n3lo_ad_variation"
        wanted = [(*[0] * k, v + 1, *[0] * (6 - k)) for k, count in counts for v in range(count)]
    else:
        return []
    # Of two theories with the same card, the later counts, and so an installed one.
    known = [*packaged_theories(), *sorted(installed_theories())]
    alike = (n for n in same_but_for(theory_id, {key}, known) if not parent_theories(n))
    found = {getattr(read_card(number), key): number for number in alike}
    return [found[value] for value in wanted] if found.keys() >= set(wanted) else []
