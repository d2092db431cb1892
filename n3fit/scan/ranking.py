"""The final ranking, from refits with fresh seeds: the lowest loss of a search is partly luck."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from n3fit.arrays import Floats
from n3fit.runcard import Parameters

BASELINE = "the runcard"
#: A stable candidate has at least this share of its replicas pass,
PASSING_SHARE = 0.75
#: and its losses scatter by at most this many times the candidates' median.
SCATTER = 3.0


@dataclass(frozen=True)
class Candidate:
    #: `BASELINE`, or such as "trial 7".
    name: str
    parameters: Parameters
    search_loss: float | None = None


@dataclass(frozen=True)
class Standing:
    candidate: Candidate
    #: Of each refit; NaN if it failed.
    losses: Floats
    passed: float
    #: Why it is dropped; empty if it is stable.
    unstable: str

    @property
    def loss(self) -> tuple[float, float]:
        return _mean_and_error(self.losses)

    def minus(self, other: "Standing") -> tuple[float, float]:
        """All candidates have the same seeds, so most of their scatter cancels in a difference."""
        return _mean_and_error(self.losses - other.losses)


def rank(refits: Sequence[tuple[Candidate, Sequence[Mapping[str, Any]]]]) -> list[Standing]:
    """Return the stable candidates by their mean loss, and then the others."""
    standings = [_standing(*each) for each in refits]
    scatters = [each.losses.std() for each in standings if not each.unstable]
    limit = SCATTER * float(np.median(scatters)) if scatters else math.inf
    standings = [
        replace(each, unstable="its loss scatters")
        if not each.unstable and each.losses.std() > limit
        else each
        for each in standings
    ]
    return sorted(standings, key=lambda s: (bool(s.unstable), np.nan_to_num(s.loss[0], nan=np.inf)))


def _standing(candidate: Candidate, results: Sequence[Mapping[str, Any]]) -> Standing:
    losses = np.array([each["loss"] if each["status"] == "ok" else math.nan for each in results])
    passed = float(np.mean([each.get("passed", 0) for each in results]))
    unstable = next((f"a refit failed: {r['reason']}" for r in results if r["status"] != "ok"), "")
    if not unstable and passed < PASSING_SHARE:
        unstable = "too many replicas are vetoed"
    return Standing(candidate, losses, passed, unstable)


def _mean_and_error(values: Floats) -> tuple[float, float]:
    if len(known := values[np.isfinite(values)]) < 2:
        return math.nan, math.nan
    return float(known.mean()), float(known.std(ddof=1) / math.sqrt(len(known)))
