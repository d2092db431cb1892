"""Theories that differ in one key of their cards, such as `alphas`, and in nothing else."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from n3fit.data import package_folder
from n3fit.errors import InputError, listed, suggestion
from n3fit.resources import MissingResource, installed_theories
from n3fit.theory.card import OWN_KEYS, find_card, parse_card, read_card, whole_card
from n3fit.theory.made_for import card_physics

#: Of more theories than this, only so many are interpolated between, unless they are listed.
MOST_THEORIES = 5


def alphas_id(theory_id: int, alphas: float) -> int:
    """Return the ID that `n3fit theory build` gives to a theory with another α_s.

    >>> alphas_id(90000001, 0.113)
    900000011130
    """
    return 10_000 * theory_id + round(10_000 * alphas)


def card_value(theory_id: int, key: str) -> float:
    """Return the number that a theory's card has under `key`."""
    keys = whole_card(find_card(theory_id))
    numbers = [name for name, value in keys.items() if type(value) in (int, float)]
    if key not in numbers:
        raise InputError(
            f"theory_parameters: the card of theory {theory_id} has no number {key!r}."
            f"{suggestion(key, numbers)} Name one of its keys, or give `factors` or `shifts`."
        )
    return float(keys[key])


def interpolated_theories(
    theory_id: int, key: str, given: Sequence[int] = (), recorded: Collection[int] = ()
) -> dict[float, int]:
    """Return the theories between which `key` is interpolated, by their values, this one first.

    A stored fit keeps to its `recorded` theories, whatever has been installed since.
    """
    own = card_value(theory_id, key)
    card = read_card(theory_id)
    is_idle = key == "mt" and card.MaxNfPdf < 6
    if key in ("ID", "Q0", *card.recorded()) and key != "alphas" and not is_idle:
        raise InputError(
            f"theory_parameters: {key} cannot be fitted, since it changes the evolution, and a set "
            "has only one for its replicas, apart from α_s. Delete it."
        )
    found = _checked(theory_id, key, given) if given else family(theory_id, key)
    if len(kept := {value: n for value, n in found.items() if n in recorded}) >= 3 and not given:
        found = kept
    if len(found) < 3:
        build = f"`n3fit alphas CARD` or `n3fit theory build {theory_id} --alphas VALUE...`"
        raise MissingResource(
            f"theory_parameters: {key} needs at least two theories that are {theory_id} but for "
            f"that key, and there {'is one' if len(found) == 2 else 'are none'}. Build them with "
            f"{build if key == 'alphas' else '`n3fit theory build`'}, or list them in `theoryids`."
        )
    if given or len(found) <= MOST_THEORIES:
        return found
    # An even spread keeps the polynomial tame. The theory's own value takes the nearest place.
    values = np.array(list(found))
    places = np.linspace(values.min(), values.max(), MOST_THEORIES)
    inner = 1 + np.argmin(abs(places[1:-1] - own))
    others = (values[np.argmin(abs(values - place))] for place in np.delete(places, inner))
    return {value: found[value] for value in (own, *map(float, others))}


def alphas_theories(theory_id: int, values: Sequence[float]) -> list[int]:
    """Return the theories that are this one, but with these values of α_s."""
    found = family(theory_id, "alphas", wanted=values)
    if lacking := [f"{value:g}" for value in values if value not in found]:
        raise MissingResource(
            f"theorycovmatconfig: no theory is {theory_id} with alphas: {listed(lacking)}. Build "
            f"them with `n3fit theory build {theory_id} --alphas {' '.join(lacking)}`."
        )
    return [found[value] for value in values]


def family(theory_id: int, key: str, wanted: Sequence[float] = ()) -> dict[float, int]:
    """Return the installed theories that are this one but for `key`, by its value, this one first.

    If there are fewer than two others, or a `wanted` value is lacking, those that are known only by
    their cards count too.
    """
    found = {card_value(theory_id, key): theory_id}
    # Of two theories with the same card, the one that was built from this theory has its tables.
    installed = sorted(installed_theories(), key=lambda n: (n // 10_000 != theory_id, n))
    # NNPDF's old theories have the same cards as their newer versions, which have nearer IDs.
    for numbers in (installed, sorted(packaged_theories(), key=lambda n: abs(n - theory_id))):
        if len(found) < 3 or not found.keys() >= set(wanted):
            for number in same_but_for(theory_id, {key}, numbers):
                with suppress(InputError):
                    found.setdefault(card_value(number, key), number)
    return found


def packaged_theories() -> list[int]:
    """Return the theories whose cards come with `nnpdf-data`."""
    stems = (path.stem for path in (package_folder() / "theory_cards").glob("*.yaml"))
    return sorted(map(int, filter(str.isdecimal, stems)))


def same_but_for(theory_id: int, free: set[str], numbers: Iterable[int]) -> Iterator[int]:
    """Yield those of the theories whose cards differ from this one's in no other keys."""

    def physics(keys: Mapping[str, Any]) -> dict[str, Any]:
        ignored = {*OWN_KEYS, "ModSV", *free}
        return {key: value for key, value in keys.items() if key not in ignored}

    central = physics(whole_card(find_card(theory_id)))
    for number in numbers:
        # An error in another theory's card must not stop this fit.
        with suppress(InputError):
            path = find_card(number)
            keys = whole_card(path)
            if physics(keys) == central and parse_card(keys, path).id == number:
                yield number


def _checked(theory_id: int, key: str, given: Sequence[int]) -> dict[float, int]:
    """Refuse listed theories that differ in more than `key`, or not even in that."""

    def physics(number: int) -> dict[str, Any]:
        return card_physics(whole_card(find_card(number)), find_card(number))

    found, central = {card_value(theory_id, key): theory_id}, physics(theory_id)
    for number in given:
        others = [k for k, v in physics(number).items() if k != key and v != central.get(k)]
        if others:
            raise InputError(
                f"theory_parameters: theory {number} differs from {theory_id} in "
                f"{listed(others, 4)}, and not only in {key}. Remove it from `theoryids`."
            )
        value = card_value(number, key)
        if found.setdefault(value, number) != number:
            raise InputError(
                f"theory_parameters: the theories {found[value]} and {number} both have {key}: "
                f"{value:g}. Remove {number} from `theoryids`."
            )
    return found
