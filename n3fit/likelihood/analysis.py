"""What is asked of a template fit: impacts, profile scans, and fits to Asimov and toy data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError, suggestion
from n3fit.likelihood.minimum import Fit, Objective
from n3fit.likelihood.templates import Templates

STATISTICAL = "(statistical)"


def places(model: Templates, patterns: Sequence[str]) -> list[int]:
    """Return the parameters whose name or group matches a pattern such as `pdf_*`."""
    groups = ("",) * len(model.signals) + model.groups
    found: dict[int, None] = {}
    for pattern in patterns:
        own = [
            place
            for place, names in enumerate(zip(model.names, groups, strict=True))
            if any(name == pattern or fnmatchcase(name, pattern) for name in filter(None, names))
        ]
        if not own:
            hint = suggestion(pattern, [*model.names, *model.groups])
            raise InputError(f"The model has no parameter or group {pattern}.{hint}")
        found |= dict.fromkeys(own)
    return list(found)


def point_with(model: Templates, values: Mapping[str, float]) -> Floats:
    """Return the nominal parameters, but for `values`."""
    point = model.start.copy()
    for name, value in values.items():
        point[places(model, [name])] = value
    if not (np.isfinite(point).all() and (model.expected(point) >= 0).all()):
        raise InputError("With these values some bin has no positive expectation. Choose others.")
    return point


def impacts(model: Templates, fit: Fit) -> dict[str, Floats]:
    """Return, for each group, the error (P,) that fixing it would take away in quadrature.

    `STATISTICAL` is what would be left with all the constrained nuisances fixed.
    """
    floating = model.constrained & (fit.errors > 0)
    groups = np.array(("",) * len(model.signals) + model.groups)

    def variance(own: Ints) -> Floats:
        links = fit.covariance[own]
        return np.asarray((links * np.linalg.solve(links[:, own], links)).sum(axis=0))

    variances = {
        group: variance(np.flatnonzero(floating & (groups == group)))
        for group in dict.fromkeys(groups[floating].tolist())
    }
    variances[STATISTICAL] = fit.errors**2 - variance(np.flatnonzero(floating))
    return {group: np.sqrt(np.maximum(each, 0)) for group, each in variances.items()}


def external_errors(model: Templates, fit: Fit) -> Floats:
    """Return how far the parameters (P,) move if the frozen nuisances vary within their priors."""
    frozen = model.constrained & (fit.errors == 0)
    if not frozen.any():
        return np.zeros(len(fit.values))
    hessian = model.hessian(fit.values, np.arange(len(fit.values)))
    return np.asarray(np.linalg.norm(fit.covariance @ hessian[:, frozen], axis=1))


@dataclass(frozen=True)
class Scan:
    values: Floats
    #: −2 Δ ln L with the other parameters fitted; NaN where that failed.
    rise: Floats

    @property
    def interval(self) -> tuple[float, float]:
        """Where the rise is 1, or NaN if the scan ends before."""
        middle = len(self.values) // 2
        edges = []
        for side in (slice(middle, None, -1), slice(middle, None)):
            good = np.isfinite(self.rise[side])
            # The root of the rise is nearly linear.
            roots = np.sqrt(np.maximum.accumulate(np.maximum(self.rise[side][good], 0)))
            edges.append(float(np.interp(1, roots, self.values[side][good], right=np.nan)))
        return edges[0], edges[1]


def scan(objective: Objective, fit: Fit, place: int, frozen: Mapping[int, float]) -> Scan:
    """Profile one parameter in half-σ steps, to 3σ either way."""
    rise = []
    if not fit.errors[place]:
        raise InputError(f"{fit.names[place]} is frozen, so it cannot be scanned.")
    steps = np.linspace(-3, 3, 13)
    values = fit.values[place] + steps * fit.errors[place]
    for step, value in zip(steps, values.tolist(), strict=True):
        guess = fit.values + step * fit.covariance[place] / fit.errors[place]
        start = guess if np.isfinite(objective.at(guess)) else fit.values
        other = objective.minimise({**frozen, place: value}, start)
        rise.append(2 * (other.cost - fit.cost) if other.converged else np.nan)
    return Scan(values, np.array(rise))


def toy_pulls(
    model: Templates, truth: Floats, count: int, frozen: Mapping[int, float], seed: int
) -> Floats:
    """Return (fitted − true)/error (count, P), with NaN for a failed fit or a frozen parameter.

    Each toy draws Poisson counts, and the centres of the priors about the true values.
    """
    expected, pulls = model.expected(truth), np.full((count, len(truth)), np.nan)
    for row, rng in zip(pulls, np.random.default_rng(seed).spawn(count), strict=True):
        toy = model.with_data(rng.poisson(expected).astype(float))
        centres = truth + rng.normal(size=len(truth))
        if (fit := Objective(toy, centres=centres).minimise(frozen, truth)).converged:
            np.divide(fit.values - truth, fit.errors, out=row, where=fit.errors > 0)
    return pulls
