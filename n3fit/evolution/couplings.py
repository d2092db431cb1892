"""Evolution at another α_s than that of a theory's card, for replicas that have their own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.evolution.dglap import Evolver, HoppetEvolver, evolver
from n3fit.evolution.settings import Scale, beyond_hoppet
from n3fit.theory import interpolated_theories, polynomial_through, read_card


def evolvers_by_alphas(
    central: Evolver, theory_ids: Sequence[int], cores: int
) -> Callable[[float], Evolver]:
    """Return a function that gives the evolver at any α_s, with the scales of the `central` one.

    If HOPPET cannot evolve the theory, this needs the operators of the varied theories, which are
    `theory_ids` or else the installed ones.
    """
    theory, x = central.theory, central.x
    if beyond_hoppet(theory) is None:
        return cache(lambda value: HoppetEvolver(replace(theory, alphas=value), x, central.scales))
    theories = interpolated_theories(theory.id, "alphas", theory_ids)
    cards = {a: replace(read_card(n), polarised=theory.polarised) for a, n in theories.items()}
    varied = {value: evolver(card, x, cores=cores) for value, card in cards.items()}
    return partial(InterpolatedEvolver, varied)


class InterpolatedEvolver(Evolver):
    """Interpolates between the evolvers of several α_s, for theories that need eko's operators."""

    def __init__(self, evolvers: Mapping[float, Evolver], alphas: float) -> None:
        first, *others = self._evolvers = list(evolvers.values())
        super().__init__(replace(first.theory, alphas=alphas), first.x, first.scales)
        for other in others:
            if other.scales != first.scales:
                raise InputError(
                    f"The evolution operators of the theories {first.theory.id} and "
                    f"{other.theory.id} have different scales. Install a matching set."
                )
        self._weights = polynomial_through([value - alphas for value in evolvers])[0]
        self.alphas = self._weights @ [each.alphas for each in self._evolvers]
        self.method = f"{first.method}, interpolated in α_s"

    def _solve(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        pairs = zip(self._weights, self._evolvers, strict=True)
        return np.asarray(sum(weight * each._solve(partons, scales) for weight, each in pairs))
