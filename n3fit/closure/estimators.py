"""The estimators of a closure study, with bootstrap errors. They know nothing of PDFs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats

BOOTSTRAPS = 500
#: The principal components that are kept explain this share of the variance.
EXPLAINED = 0.95
#: This many replicas of each fit stand in for the truth, in turn.
STAND_INS = 10


class Estimate(NamedTuple):
    value: float
    error: float

    @classmethod
    def of(cls, samples: Floats) -> "Estimate":
        """Take what `resamplings` led to."""
        return cls(
            float(samples[0]), float(samples[1:].std(ddof=1)) if len(samples) > 2 else math.nan
        )

    def __format__(self, style: str) -> str:
        error = "" if math.isnan(self.error) else f" ± {self.error:{style.lstrip('+')}}"
        return f"{self.value:{style}}{error}".replace("-", "−")


def resamplings(size: int) -> Floats:
    """Return weights (1 + bootstraps, size) that each sum to 1. The first are the sample's own."""
    even = np.full(size, 1 / size)
    counts = np.random.default_rng(0).multinomial(size, even, BOOTSTRAPS * (size > 1))
    return np.vstack([even, counts / size])


def mean_over_fits(values: Floats) -> Estimate:
    return Estimate.of(resamplings(len(values)) @ values)


@dataclass(frozen=True)
class Fit:
    """n replicas that were fitted to one fake experiment of N points."""

    #: (n, N)
    predictions: Floats
    #: (N,)
    data: Floats
    truth: Floats
    #: From residuals (M, N) to χ²/N (M,).
    chi2: Callable[[Floats], Floats]
    #: (n,): each replica's χ²/N to the data that it was fitted to.
    errors: Floats


def goodness(fits: Sequence[Fit]) -> dict[str, Estimate]:
    """Return the means over the fits of `fit`, `truth`, `delta`, `E` and `phi`.

    The bootstrap is over the fits, which are independent; for a lone one, over its replicas.
    """
    rows = []
    for fit in fits:
        weights = resamplings(len(fit.errors))[: None if len(fits) == 1 else 1]
        mean = fit.chi2(fit.data - weights @ fit.predictions)
        truth = fit.chi2((fit.data - fit.truth)[None]) + 0 * mean
        spread = weights @ fit.chi2(fit.data - fit.predictions) - mean
        rows.append([mean, truth, mean - truth, weights @ fit.errors, np.sqrt(spread.clip(0))])
    table = np.array(rows)
    samples = table[0] if len(fits) == 1 else (resamplings(len(fits)) @ table[..., 0]).T
    return dict(zip(("fit", "truth", "delta", "E", "phi"), map(Estimate.of, samples), strict=True))


@dataclass(frozen=True)
class Faithfulness:
    ratio: Estimate
    xi: Estimate
    #: (fits, components)
    pulls: Floats
    #: What faithful fits would give with so few replicas, whose mean and covariance are noisy.
    ideal_ratio: float
    ideal_xi: float


def faithfulness(predictions: Sequence[Floats], truth: Floats) -> Faithfulness:
    """Take each fit's predictions (n, N), and the true ones (N,)."""
    sigma = np.sqrt(np.mean([each.var(axis=0) for each in predictions], axis=0))
    scale = 1 / np.where(sigma > 0, sigma, np.inf)
    errors = [(each - truth) * scale for each in predictions]
    biases, own_variances, _ = _components(errors)
    weights = resamplings(len(errors))
    variances = weights @ own_variances
    ratios = np.sqrt(np.mean(weights @ biases**2 / variances, axis=1))
    inside = np.array([(biases**2 < each).mean(axis=1) for each in variances])
    xi = Estimate.of((weights * inside).sum(axis=1))
    return Faithfulness(
        Estimate.of(ratios), xi, biases / np.sqrt(variances[0]), *_ideals(errors, ratios[0])
    )


def _components(errors: Sequence[Floats]) -> tuple[Floats, Floats, Floats]:
    """Return each fit's bias and variance along the mean covariance's leading axes, and those."""
    deviations = [(each - each.mean(axis=0)) / math.sqrt(len(each)) for each in errors]
    stacked = np.vstack(deviations)
    is_wide = len(stacked) < stacked.shape[1]
    values, vectors = np.linalg.eigh(stacked @ stacked.T if is_wide else stacked.T @ stacked)
    explained = np.cumsum(values[::-1])
    axes = vectors[:, ::-1][:, : np.searchsorted(explained, EXPLAINED * explained[-1]) + 1]
    axes = stacked.T @ axes if is_wide else axes
    biases = np.array([each.mean(axis=0) for each in errors]) @ axes
    return biases, np.array([np.square(each @ axes).sum(axis=0) for each in deviations]), axes


def _ideals(errors: Sequence[Floats], ratio: float) -> tuple[float, float]:
    """To a faithful fit the truth is like one more replica, so let replicas take its place."""
    if (size := min(map(len, errors))) < 3:
        return math.nan, math.nan
    of_truth, of_replicas = [], []
    for place in range(min(size, STAND_INS)):
        biases, variances, axes = _components([np.delete(each, place, 0) for each in errors])
        stand_ins = np.array([each[place] for each in errors]) @ axes
        of_truth.append((biases**2 / variances.mean(axis=0)).ravel())
        of_replicas.append(((biases - stand_ins) ** 2 / variances.mean(axis=0)).ravel())
    # These fits are one replica short, and the truth's own pulls show what that changes.
    squares = np.concatenate(of_replicas) * ratio**2 / np.concatenate(of_truth).mean()
    return math.sqrt(squares.mean()), float(np.mean(squares < 1))


def covered(values: Sequence[Floats], truth: Floats) -> Floats:
    """Tell, for each fit's replicas (n, ...), where the truth is within a standard deviation.

    It is NaN where the replicas do not differ, as for a flavour that is not fitted.
    """
    sigma = np.array([each.std(axis=0, ddof=1) for each in values])
    bias = np.array([each.mean(axis=0) for each in values]) - truth
    return np.where(sigma > 0, np.abs(bias) < sigma, np.nan)
