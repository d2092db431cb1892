"""The estimators of a closure study, with bootstrap errors. They know nothing of PDFs.

The truth predicts f for N points, and a fake experiment measures z = f + η, with noise η of the
covariance C. Each of the n replicas that are fitted to it predicts g, and their mean is ⟨g⟩.

Closure tests of PDF fits go back to NNPDF3.0 (arXiv:1410.8849). The estimators of faithfulness in
the space of the data follow NNPDF4.0 (arXiv:2109.02653) and arXiv:2111.05787. The ideals for a
finite number of replicas are derived here.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import ArpackError, eigsh
from scipy.special import stdtr

from n3fit.arrays import Floats
from n3fit.metrics import Estimate, phi, resamplings

#: The principal components that are kept explain this share of the variance.
EXPLAINED = 0.95
#: As a rule that takes fewer components than this: about 40 in a global fit.
LANCZOS_AXES = 64
#: This many replicas of each fit stand in for the truth, in turn.
STAND_INS = 10
#: A bootstrap over fewer fits says little.
FEWEST_FITS = 5


def mean_over_fits(values: Floats) -> Estimate:
    """Return the mean of one value for each fit, with its bootstrap error."""
    return Estimate.of(resamplings(len(values)) @ values)


def replica_weights(replicas: int, fits: int) -> Floats:
    """Return the weights (rows, n) of a fit's replicas, with their resamplings for a lone fit.

    Several fits are independent, so then the bootstrap is over the fits instead.
    """
    return resamplings(replicas) if fits == 1 else resamplings(replicas)[:1]


def estimate(values: Sequence[Floats]) -> Estimate:
    """Combine each fit's values of an estimator, one for each row of its `replica_weights`."""
    return Estimate.of(values[0]) if len(values) == 1 else mean_over_fits(np.concatenate(values))


@dataclass(frozen=True)
class ExperimentFit:
    """n replicas that were fitted to one fake experiment of N points."""

    #: (n, N)
    predictions: Floats
    #: (N,): z and f.
    data: Floats
    truth: Floats
    #: From residuals (M, N) to χ²/N (M,).
    chi2: Callable[[Floats], Floats]
    #: (n,): each replica's χ²/N to the data that it was fitted to.
    replica_chi2: Floats
    #: The mean χ²/N of the pseudodata to `data`: 1 if they are drawn with the χ²'s covariance.
    fluctuation: float = 1.0
    #: The share of the points that are fitted, and over which `chi2` runs.
    share: float = 1.0


def goodness(fits: Sequence[ExperimentFit]) -> dict[str, Estimate]:
    """Return the means over the fits of `fit`, `truth`, `delta`, `E`, `phi` and `followed`.

    `fit` is χ²[⟨g⟩], `truth` is χ²[f], and `delta` is their difference Δχ², each per point. `E` is
    the mean χ²/N of a replica to its own pseudodata.

    `followed` is p/N, the part of the noise η that the fit follows: (⟨g⟩ − f)ᵀ C⁻¹ η / N. In a
    linear fit p is the number of parameters. The best fit with p parameters has::

        Δχ² = −p/N + φ²/(n − 1),        ⟨E⟩ = (1 + χ²[f]) (1 − p/(N χ²[f])),

    where φ²/(n − 1) is the Monte Carlo noise of the mean. These are `ideal_delta` and `ideal_E`,
    and `miss_delta` and `miss_E` are the estimates minus them, with the errors of that difference.
    """
    rows = [_goodness(fit, replica_weights(len(fit.replica_chi2), len(fits))) for fit in fits]
    found = {key: estimate([row[key] for row in rows]) for key in rows[0]}
    if len(fits) < FEWEST_FITS:
        # So few fits do not show their own scatter, which is that of a χ² of p degrees of freedom.
        points = fits[0].share * len(fits[0].data)
        variance = 2 * abs(found["followed"].value) * found["truth"].value / points
        for key in ("miss_delta", "miss_E"):
            error = math.hypot(found[key].error, math.sqrt(variance / len(fits)))
            found[key] = Estimate(found[key].value, error)
    return found


def _goodness(fit: ExperimentFit, weights: Floats) -> dict[str, Floats]:
    """Return each estimator for each row of the replicas' `weights`."""
    means, error = weights @ fit.predictions, weights @ fit.replica_chi2
    chi2 = fit.chi2(fit.data - means)
    truth = np.full_like(chi2, fit.chi2((fit.data - fit.truth)[None])[0])
    spread = phi(fit.chi2, fit.predictions, points=1, weights=weights) ** 2
    followed = (fit.chi2(means - fit.truth) + truth - chi2) / 2
    ideal_delta = spread / (len(fit.replica_chi2) - 1) - followed
    share = followed / np.where(truth > 0, truth, np.inf)  # Level 0 has no noise.
    ideal_error = (fit.fluctuation + truth) * (1 - share)
    return {
        "fit": chi2,
        "truth": truth,
        "delta": chi2 - truth,
        "E": error,
        "phi": np.sqrt(spread),
        "followed": followed,
        "ideal_delta": ideal_delta,
        "miss_delta": chi2 - truth - ideal_delta,
        "ideal_E": ideal_error,
        "miss_E": error - ideal_error,
    }


@dataclass(frozen=True)
class Sums:
    """Bias and variance, summed over whitened data. For a faithful fit they are equal."""

    bias: Estimate
    variance: Estimate
    #: √(bias / variance), whose ideal is 1 for any number of replicas.
    ratio: Estimate


def sums(residuals: Sequence[Floats]) -> Sums:
    """Return the bias and the variance, from each fit's whitened g − f (n, N)::

        variance = Σ |g − ⟨g⟩|² / (n − 1),        bias = |⟨g⟩ − f|² − variance / n

    The last term removes the Monte Carlo noise of the mean.
    """
    variances = np.array([fit.var(axis=0, ddof=1).sum() for fit in residuals])
    squares = np.array([np.square(fit.mean(axis=0)).sum() for fit in residuals])
    weights = resamplings(len(residuals))
    bias = weights @ (squares - variances / [len(fit) for fit in residuals])
    variance = weights @ variances
    return Sums(*map(Estimate.of, (bias, variance, np.sqrt(bias.clip(0) / variance))))


@dataclass(frozen=True)
class Faithfulness:
    """How far the truth lies from the fits, along the principal components of their predictions."""

    #: The bias-variance ratio √⟨δ²⟩, and ξ(1σ), which is the share of pulls δ between −1 and 1.
    ratio: Estimate
    xi: Estimate
    #: (fits, components): δ = (⟨g⟩ − f) / σ, with the replicas' σ² averaged over the fits.
    pulls: Floats
    #: What faithful fits would give with so few replicas, whose mean and covariance are noisy.
    #: They are NaN, as are the misses, unless most fits have three replicas.
    ideal_ratio: float
    ideal_xi: float
    #: The estimates minus those ideals, with the errors of both.
    miss_ratio: Estimate
    miss_xi: Estimate

    def __repr__(self) -> str:
        return f"<Faithfulness: ratio {self.ratio:.3f}, ξ(1σ) {self.xi:.3f}>"


def faithfulness(predictions: Sequence[Floats], truth: Floats) -> Faithfulness:
    """Compare each fit's predictions (n, N) with the true ones (N,)."""
    residuals = [fit - truth for fit in predictions]
    biases, fit_variances, _ = _components(residuals)
    weights = resamplings(len(residuals))
    variances = weights @ fit_variances
    ratios = np.sqrt(np.mean(weights @ biases**2 / variances, axis=1))
    inside = np.array([(biases**2 < variance).mean(axis=1) for variance in variances])
    xis = (weights * inside).sum(axis=1)
    ideal_ratios, ideal_xis = _ideals(residuals, ratios)
    return Faithfulness(
        ratio=Estimate.of(ratios),
        xi=Estimate.of(xis),
        pulls=biases / np.sqrt(variances[0]),
        ideal_ratio=float(ideal_ratios[0]),
        ideal_xi=float(ideal_xis[0]),
        miss_ratio=Estimate.of(ratios - ideal_ratios),
        miss_xi=Estimate.of(xis - ideal_xis),
    )


def _components(
    residuals: Sequence[Floats], *, lanczos: bool = False
) -> tuple[Floats, Floats, Floats]:
    """Return each fit's bias and variance along the mean correlation's leading axes, and those."""
    deviations = [(fit - fit.mean(axis=0)) / math.sqrt(len(fit)) for fit in residuals]
    stacked = np.vstack(deviations)
    sigma = np.linalg.norm(stacked, axis=0)
    scale = 1 / np.where(sigma > 0, sigma, np.inf)
    stacked *= scale
    is_wide = len(stacked) < stacked.shape[1]
    axes = _leading_axes(stacked @ stacked.T if is_wide else stacked.T @ stacked, lanczos)
    axes = scale[:, None] * (stacked.T @ axes if is_wide else axes)
    biases = np.array([fit.mean(axis=0) for fit in residuals]) @ axes
    return biases, np.array([np.square(fit @ axes).sum(axis=0) for fit in deviations]), axes


def _leading_axes(matrix: Floats, lanczos: bool) -> Floats:
    """Return the eigenvectors (m, components) that make up the share `EXPLAINED` of the trace.

    Lanczos's method finds the first few of a large matrix much sooner, but with other signs.
    """
    wanted, values = EXPLAINED * np.trace(matrix), np.zeros(0)
    if lanczos and len(matrix) > 6 * LANCZOS_AXES:
        with suppress(ArpackError):
            start = np.random.default_rng(0).normal(size=len(matrix))
            values, vectors = eigsh(matrix, LANCZOS_AXES, v0=start)
    if not values.sum() > wanted:
        values, vectors = np.linalg.eigh(matrix)
    leading = np.argsort(values, kind="stable")[::-1]
    return vectors[:, leading[: np.searchsorted(np.cumsum(values[leading]), wanted) + 1]]


def _ideals(residuals: Sequence[Floats], ratios: Floats) -> tuple[Floats, Floats]:
    """Return the ratio and ξ of faithful fits, for each of the fits' `resamplings`.

    To a faithful fit the truth is like one more replica, so replicas take its place in turn.
    """
    sizes = [len(fit) for fit in residuals]
    if np.median(sizes) < 3:
        return np.full_like(ratios, np.nan), np.full_like(ratios, np.nan)
    truths, replicas = [], []
    for turn in range(min(max(sizes), STAND_INS)):
        others = [np.delete(fit, turn % len(fit), 0) for fit in residuals]
        biases, variances, axes = _components(others, lanczos=True)
        stand_ins = np.array([fit[turn % len(fit)] for fit in residuals]) @ axes
        truths.append(biases**2 / variances.mean(axis=0))
        replicas.append((biases - stand_ins) ** 2 / variances.mean(axis=0))
    weights, squares = resamplings(len(residuals)), np.hstack(replicas)
    # These fits are one replica short, and the truth's own pulls show what that changes.
    factors = ratios**2 / (weights @ np.hstack(truths).mean(axis=1))
    inside = np.array([(squares * factor < 1).mean(axis=1) for factor in factors])
    return np.sqrt(factors * (weights @ squares.mean(axis=1))), (weights * inside).sum(axis=1)


def covered(values: Sequence[Floats], truth: Floats) -> Floats:
    """Tell, for each fit's replicas (n, ...), where the truth is within a standard deviation.

    It is NaN where the replicas do not differ, as for a flavour that is not fitted.
    """
    sigma = np.array([fit.std(axis=0, ddof=1) for fit in values])
    bias = np.array([fit.mean(axis=0) for fit in values]) - truth
    return np.where(sigma > 0, np.abs(bias) < sigma, np.nan)


def share_covered(cases: Floats) -> Estimate:
    """Return the mean of a part of what `covered` gave (fits, ...), without its NaNs."""
    flat = cases.reshape(len(cases), -1)
    known = flat[:, ~np.isnan(flat).any(axis=0)]
    return mean_over_fits(known.mean(axis=1)) if known.size else Estimate(math.nan, math.nan)


def ideal_coverage(sizes: Sequence[int]) -> float:
    """Return how often faithful Gaussian bands of these numbers of replicas hold the truth.

    The pull of the mean of n replicas is √(1 + 1/n) times Student's t with n − 1 degrees of
    freedom, so that 0.683 is reached only with very many.

    >>> round(ideal_coverage([40]), 3)
    0.671
    """
    n = np.array(sizes)
    return float(np.mean(2 * stdtr(n - 1, np.sqrt(n / (n + 1))) - 1))
