"""Choosing the replicas that enter a PDF set.

A replica must have converged and be integrable, and neither its χ² nor any of its arc-lengths may
lie far above the mean. Means and standard deviations are taken again from the survivors until
their number stays the same.
This is the selection of NNPDF's `postfit`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from n3fit.arrays import Floats, Mask
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION
from n3fit.replicas.stored import DIAGNOSTICS, StoredReplica

_SEGMENTS = np.linspace([1e-6, 1e-4, 1e-2], [1e-4, 1e-2, 1], 199, endpoint=False, axis=1)
ARC_LENGTH_X = _SEGMENTS.ravel()
INTEGRABILITY_X = np.array([1e-9, 1e-8, 1e-7])

CONVERGENCE, CHI2 = "Convergence check", "ChiSquared"
INTEGRABILITY = {f"IntegNumber_{i}": name for i, name in enumerate(("V", "T3", "V3", "T8", "V8"))}
ARC_LENGTHS = {f"ArcLength_{i}": name for i, name in enumerate(("Sigma", "g", "V", "V3", "V8"))}

#: Each veto's name in `veto_count.json`, and in words.
VETO_WORDS = {
    CONVERGENCE: "convergence or positivity",
    **{key: f"integrability of {name}" for key, name in INTEGRABILITY.items()},
    CHI2: "chi2",
    **{key: f"arc-length of {name}" for key, name in ARC_LENGTHS.items()},
}
#: Our replicas say why they did not converge. NNPDF's do not.
_STATUS_WORDS: dict[object, str] = {
    "threshold_chi2": "threshold_chi2",
    "positivity": "positivity",
    "not finite": "a loss that is not finite",
    "unconfirmed": "the exact tables",
    "not converged": "convergence",
}


def arc_lengths(xf: Floats) -> list[float]:
    """Return the lengths of x·xf for Σ, g, V, V3 and V8. A replica that wiggles is long.

    `xf` (x, 14) is in the evolution basis, at `ARC_LENGTH_X`.
    """
    from scipy.integrate import simpson

    flavours = [EVOLUTION.index(name) for name in ("sng", "g", "v", "v3", "v8")]
    curves = (ARC_LENGTH_X * xf.T[flavours]).reshape(-1, *_SEGMENTS.shape)
    steps = np.diff(_SEGMENTS)[:, 0]
    heights = np.hypot(1, np.diff(curves) / steps[:, None])
    return [float(length) for length in simpson(heights) @ steps]


def integrability(xf: Floats) -> list[float]:
    """Return the sum of the absolute xf at `INTEGRABILITY_X`, for V, T3, V3, T8 and V8."""
    flavours = [EVOLUTION.index(name.lower()) for name in INTEGRABILITY.values()]
    return [float(total) for total in np.abs(xf.T[flavours]).sum(axis=1)]


@dataclass(frozen=True)
class Thresholds:
    """The limits beyond which a replica is vetoed.

    Example:
        >>> Thresholds(chi2=3)
        Thresholds(chi2=3, arclength=4.0, integrability=0.5)
    """

    #: Standard deviations of χ² above the mean.
    chi2: float = 4.0
    #: The same for each arc-length.
    arclength: float = 4.0
    #: The largest integrability number.
    integrability: float = 0.5

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < value < np.inf:
                raise InputError(f"The {name} threshold must be a positive number, not {value}.")


@dataclass(frozen=True, eq=False)
class Selection:
    #: All that were considered, in NNPDF's order, that of their numbers as text: 1, 10, 100, 11...
    replicas: tuple[StoredReplica, ...]
    #: For each key of `VETO_WORDS`, which of `replicas` pass it, as in `veto_count.json`.
    passes: dict[str, Mask]
    thresholds: Thresholds

    @property
    def total(self) -> Mask:
        """Which of `replicas` pass every veto."""
        return np.array(np.all(list(self.passes.values()), axis=0))

    @property
    def passed(self) -> tuple[StoredReplica, ...]:
        return tuple(each for each, ok in zip(self.replicas, self.total, strict=True) if ok)

    def reasons(self) -> dict[int, list[str]]:
        """Return why each vetoed replica fell, in words, by its number.

        For one that did not converge that is the only reason given, as the others follow from it.
        """
        reasons = {}
        for index, replica in enumerate(self.replicas):
            failed = [VETO_WORDS[name] for name, mask in self.passes.items() if not mask[index]]
            if not replica.converged:
                failed = [_STATUS_WORDS.get(replica.summary.get("status"), VETO_WORDS[CONVERGENCE])]
            if failed:
                reasons[replica.number] = failed
        return reasons

    def counts(self) -> dict[str, int]:
        """Return how many fell for each reason. One may fall for several."""
        counts = Counter(words for reasons in self.reasons().values() for words in reasons)
        order = (*_STATUS_WORDS.values(), *VETO_WORDS.values())
        return {words: counts[words] for words in order if words in counts}

    def describe(self) -> str:
        vetoed = ", ".join(f"{count} by {words}" for words, count in self.counts().items())
        outcome = f"{len(self.passed)} of {len(self.replicas)} replicas pass."
        return f"{outcome} Vetoed: {vetoed}." if vetoed else outcome

    def record(self) -> dict[str, Any]:
        """Return the content of `veto_count.json`."""
        return {
            **{f"{name}_threshold": value for name, value in asdict(self.thresholds).items()},
            **{name: mask.tolist() for name, mask in self.passes.items()},
            "Total": self.total.tolist(),
        }


DEFAULT_THRESHOLDS = Thresholds()


def select(
    replicas: Iterable[StoredReplica], thresholds: Thresholds = DEFAULT_THRESHOLDS
) -> Selection:
    """Apply the vetoes."""
    ordered = tuple(sorted(replicas, key=lambda replica: str(replica.number)))
    chi2 = _comparable_chi2(ordered)
    arcs, small_x = (
        np.array([each.summary[key] for each in ordered], dtype=float).reshape(-1, DIAGNOSTICS).T
        for key in ("arc_lengths", "integrability")
    )
    passes = {CONVERGENCE: np.array([each.converged for each in ordered], dtype=bool)}
    # A replica that diverged has no numbers, and falls to convergence alone.
    passes |= zip(INTEGRABILITY, ~(small_x > thresholds.integrability), strict=True)

    survivors = passes[CONVERGENCE]
    # Survivors can alternate between two sets for ever, hence the limit.
    for _ in range(len(ordered) + 1):
        passes[CHI2] = _is_typical(chi2, survivors, thresholds.chi2)
        for name, values in zip(ARC_LENGTHS, arcs, strict=True):
            passes[name] = _is_typical(values, survivors, thresholds.arclength)
        before, survivors = survivors, Selection(ordered, passes, thresholds).total
        if survivors.sum() == before.sum():
            break
    return Selection(ordered, passes, thresholds)


def _comparable_chi2(replicas: Sequence[StoredReplica]) -> Floats:
    """Return the unweighted χ², unless some replicas are so old that their `chi2` is weighted."""
    if all("weighted_chi2" in replica.summary for replica in replicas):
        return np.array([replica.summary["chi2"] for replica in replicas], dtype=float)
    return np.array([replica.weighted_chi2 for replica in replicas], dtype=float)


def _is_typical(values: Floats, sample: Mask, sigmas: float) -> Mask:
    """Return which values lie at most `sigmas` above the sample's mean."""
    if not sample.any():
        return np.ones_like(sample)
    # Subtracting one of the values keeps rounding from vetoing a sample of equal ones.
    shifted = values - values[sample][0]
    typical: Mask = ~(shifted - shifted[sample].mean() > sigmas * shifted[sample].std())
    return typical
