"""The runcard of a fit's next iteration: that fit as t0, and preprocessing ranges from its shape.

The effective exponents of a flavour are α(x) = 1 − ln|xf| / ln x and β(x) = ln|xf| / ln(1 − x).
A new range is the envelope, over a few x, of twice the replicas' 68% interval about their median.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION_FROM_PARTONS, evolution_from_fitted
from n3fit.replicas.selection import select
from n3fit.replicas.stored import read_fit, replica_partons
from n3fit.runcard import as_mapping, load_runcard, parse_runcard, with_recorded_paths
from n3fit.yaml_files import as_yaml

SMALL_X, LARGE_X = np.array([1e-6, 1e-3]), np.array([0.65, 0.95])
#: These must have a finite number integral, so α ≤ 1. The rest need finite momentum: α ≤ 2.
INTEGRABLE = ("v", "v3", "v8", "v15", "t3", "t8")
FEWEST_REPLICAS = 10


def next_runcard(fit_path: Path | str, settings: Sequence[str] = ()) -> str:
    """Write the runcard of a fit's next iteration.

    Args:
        fit_path: The folder of a fit with at least ten replicas that pass.
        settings: Further changes, each as "key=value".

    Returns:
        The text of a runcard with that fit as t0 and as any `luxset`, and new ranges
        for the exponents.

    Example:
        >>> "smallx" in next_runcard("base")
        True
    """
    fit = read_fit(fit_path)
    card, selection = load_runcard(fit.path / "filter.yml"), select(fit.replicas)
    if len(selection.passed) < FEWEST_REPLICAS:
        raise InputError(
            f"{fit.path}: {selection.describe()} Ranges need at least {FEWEST_REPLICAS}: fit more."
        )
    to_fitted = (
        np.linalg.pinv(evolution_from_fitted(card.fitting.flavours)) @ EVOLUTION_FROM_PARTONS
    )
    small, large = (
        np.log(np.abs(replica_partons(selection.passed, x) @ to_fitted.T) + 1e-30).T
        for x in (SMALL_X, LARGE_X)
    )
    basis = []
    for entry, at_small, at_large in zip(card.fitting.basis, small, large, strict=True):
        alpha = 1 - at_small / np.log(SMALL_X)[:, None]
        # The gluon and the singlet are still far from their asymptotic growth at 1e-3.
        alpha = alpha[:1] if entry.fl in ("g", "sng") else alpha
        is_integrable = card.is_polarised or entry.fl in INTEGRABLE
        ranges = {"smallx": _envelope(alpha, -np.inf, 1 if is_integrable else 2)}
        if not card.parameters.feature_scaling_points:
            ranges["largex"] = _envelope(at_large / np.log1p(-LARGE_X)[:, None], 0, np.inf)
        basis.append({"fl": entry.fl, "trainable": entry.trainable, **ranges})

    content = with_recorded_paths(fit.runcard(), fit.path)
    content["datacuts"] = (content.get("datacuts") or {}) | {"t0pdfset": str(fit.path)}
    content["fitting"] = (content.get("fitting") or {}) | {"basis": basis}
    if card.fiatlux:
        content["fiatlux"] |= {"luxset": str(fit.path)}
    if settings:
        content = as_mapping(parse_runcard(content, "The next runcard", settings))
    return as_yaml(content)


def _envelope(exponents: Floats, least: float, most: float) -> list[float]:
    """Take exponents (x, replicas)."""
    low, median, high = np.percentile(exponents, [16, 50, 84], axis=1)
    ends = np.clip([np.min(2 * low - median), np.max(2 * high - median)], least, most)
    return [round(float(end), 4) for end in ends]
