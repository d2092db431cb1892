"""Evolution as matrices. It is linear, so one operator serves every replica.

In the evolution basis QCD mixes flavours only within a few sectors. Keeping one matrix for each
takes a quarter of the room of eko's tensor over all partons.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.evolution.interface import Evolver, interpolation
from n3fit.evolution.scales import Scale
from n3fit.flavours import EVOLUTION, EVOLUTION_FROM_PARTONS, PARTON_IDS, PARTONS_FROM_EVOLUTION
from n3fit.theory import TheoryCard

SECTORS = tuple(
    [EVOLUTION.index(name) for name in names.split()]
    for names in ("sng g t15 t24 t35", "v v15 v24 v35", "t3", "t8", "v3", "v8")
)
_EKO_PARTONS = (22, -6, -5, -4, -3, -2, -1, 21, 1, 2, 3, 4, 5, 6)


@dataclass(frozen=True)
class Step:
    """From one scale to another."""

    #: For each of `SECTORS`, a square matrix that acts on xf flattened from (flavour, x).
    matrices: tuple[Floats, ...]

    @classmethod
    def from_eko(cls, tensor: Floats, x: Floats) -> "Step":
        """Convert eko's tensor (parton, x, parton, x), which acts on f and not xf."""
        order = [PARTON_IDS.index(pid) for pid in _EKO_PARTONS]
        out, into = EVOLUTION_FROM_PARTONS[:, order], PARTONS_FROM_EVOLUTION[order]
        rotated = np.einsum("pa,aibj,bq->piqj", out, tensor, into, optimize=True)
        rotated *= (x[:, None] / x)[:, None]
        return cls(
            tuple(rotated[each][:, :, each].reshape(len(each) * len(x), -1) for each in SECTORS)
        )

    def apply(self, xf: Floats) -> Floats:
        """Evolve xf (M, 14, x) in the evolution basis."""
        evolved = np.zeros(xf.shape)
        for sector, matrix in zip(SECTORS, self.matrices, strict=True):
            before = xf[:, sector]
            evolved[:, sector] = (before.reshape(-1, len(matrix)) @ matrix.T).reshape(before.shape)
        return evolved


@dataclass(frozen=True)
class Operator:
    x: Floats
    #: The (Q, nf) of each scale, ascending, with α_s there and the steps that lead to it from Q0.
    scales: tuple[tuple[float, int], ...]
    alphas: Floats
    paths: tuple[tuple[Step, ...], ...]
    method: str


class OperatorEvolver(Evolver):
    def __init__(self, theory: TheoryCard, x: Floats, operator: Operator) -> None:
        super().__init__(theory, x, [Scale(*scale) for scale in operator.scales])
        if not np.isclose(operator.x[0], x[0], rtol=1e-6, atol=0):
            raise InputError(
                f"The evolution operator starts at x = {operator.x[0]:g} and the replicas at "
                f"{x[0]:g}. Use an operator for the replicas' range."
            )
        self.alphas, self.method, self._operator = operator.alphas, operator.method, operator
        self._into, self._back = interpolation(x, operator.x), interpolation(operator.x, x)

    def _solve(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        initial = (self._into @ partons @ EVOLUTION_FROM_PARTONS.T).swapaxes(1, 2)
        values = np.empty((len(partons), len(scales), len(self.x), 14))
        for index, scale in enumerate(scales):
            xf: Floats = initial
            for step in self._operator.paths[self.scales.index(scale)]:
                xf = step.apply(xf)
            values[:, index] = self._back @ xf.swapaxes(1, 2) @ PARTONS_FROM_EVOLUTION.T
        return values
