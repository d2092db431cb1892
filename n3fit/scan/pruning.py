"""Cutting hopeless trials short, by comparing their progress with that of the best so far."""

import math
import statistics
from collections.abc import Sequence

from n3fit.replicas.tries import Trial, best_first

#: After this share of its epochs, a trial may lag behind the slowest leader by that factor.
STAGES = {0.25: 1.25, 0.5: 1.05}
#: The leaders are this many best trials; with fewer than half of them, no trial is cut.
LEADERS = 10


def limits(trials: list[Trial]) -> tuple[float, ...]:
    """Return the validation χ²/N above which a trial ends, at each stage."""
    leaders = [each.result["progress"] for each in best_first(trials)[:LEADERS]]
    if len(leaders) < LEADERS / 2:
        return ()
    return tuple(
        factor * max(math.inf if each[stage] is None else each[stage] for each in leaders)
        for stage, factor in enumerate(STAGES.values())
    )


class Pace:
    """A trial's progress: the median over its members of their lowest validation χ²/N so far."""

    def __init__(self, members: int, epochs: int, limits: Sequence[float]) -> None:
        self._lowest, self._steps = [math.inf] * members, [0.0] * members
        self._epochs, self._limits = epochs, limits
        #: At each stage that has been reached.
        self.progress: list[float] = []

    def update(self, member: int, steps: float, chi2: float) -> str:
        """Take a member's state, with infinite steps if it has ended. Return why to stop, if so."""
        self._steps[member], self._lowest[member] = steps, min(self._lowest[member], chi2)
        for stage, share in list(enumerate(STAGES))[len(self.progress) :]:
            if (done := min(self._steps)) < share * self._epochs:
                break
            self.progress.append(value := statistics.median(self._lowest))
            if self._limits and value > self._limits[stage] and done < math.inf:
                return (
                    f"cut short at epoch {done:.0f}: its validation χ²/N was {value:.3g}, and the "
                    f"limit {self._limits[stage]:.3g}"
                )
        return ""
