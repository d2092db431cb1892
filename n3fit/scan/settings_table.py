"""The trials' settings as columns, and how much each one matters."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from n3fit.replicas.tries import Trial

#: A numeric setting is cut into this many bins of equal population.
BINS = 5


def varied_settings(trials: Sequence[Trial]) -> dict[str, list[Any]]:
    """Return each setting that differs between trials, with None where a trial lacks it."""
    rows = [dict(_flat(each.parameters)) for each in trials]
    columns = {key: [row.get(key) for row in rows] for row in rows for key in row}
    return {key: values for key, values in columns.items() if len(set(values)) > 1}


def is_numeric(values: Sequence[Any]) -> bool:
    known = [each for each in values if each is not None]
    return all(type(each) in (int, float) for each in known) and len(set(known)) > BINS + 1


def importance(values: Sequence[Any], losses: Sequence[float | None]) -> float:
    """Return the share of the variance of the trials' ranks that a setting explains by itself.

    Trials without a loss rank last. This is Kelley's ε², which is 0 on average for pure chance.
    """
    pairs = [(v, np.inf if x is None else x) for v, x in zip(values, losses, strict=True)]
    known = [pair for pair in pairs if pair[0] is not None]
    ranks, groups = rankdata([loss for _, loss in known]), np.array([str(v) for v, _ in known])
    if is_numeric(values):
        groups = BINS * (rankdata([v for v, _ in known], "min") - 1) // len(known)
    parts = [ranks[groups == each] for each in np.unique(groups)]
    if len(ranks) <= len(parts) or not ranks.var():
        return 0.0
    within = sum(len(part) * part.var() for part in parts) / (len(ranks) - len(parts))
    return max(0.0, float(1 - within / ranks.var(ddof=1)))


def _flat(parameters: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in parameters.items():
        if key == "nodes_per_layer":
            yield "hidden layers", len(value) - 1
            yield from ((f"units in layer {n + 1}", each) for n, each in enumerate(value[:-1]))
        elif key == "activation_per_layer":
            yield "activation", " ".join(dict.fromkeys(value[:-1]))
        elif isinstance(value, dict):
            prefix = "" if key == "optimizer" else f"{key}."
            yield from ((prefix + inner, each) for inner, each in _flat(value))
        else:
            yield key, str(value) if isinstance(value, list) else value
