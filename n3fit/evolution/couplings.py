"""Evolution at another α_s than that of a theory's card, for replicas that have their own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.evolution.dglap import Evolver
from n3fit.evolution.settings import Scale
from n3fit.theory import polynomial_through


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
