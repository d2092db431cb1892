"""Whether a closure study's uncertainties are faithful, by criteria that the page states."""

import math
from collections.abc import Iterator, Mapping

from scipy.stats import t as student

from n3fit.closure.estimators import Estimate, Faithfulness
from n3fit.report.content import Check, Grade

PERFECT_FIT, NEAR_TRUTH, NEAR_TWO = 0.01, 0.03, 0.1
RATIO_AIM, XI_AIM, COVERAGE_AIM = 0.05, 0.02, 0.05
ONE_SIGMA = 0.683
#: A bootstrap over fewer fits says little.
FEWEST_FITS = 5
RATIO = "Bias-variance ratio"


def selection_check(passed: int, tried: int, unusable: int) -> Check:
    text = f"{passed} of {tried} replicas pass."
    if unusable:
        text += f" {unusable} fits have fewer than two, and are left out."
    grade = Grade.FAIL if passed < tried / 2 else Grade.PASS
    if grade is Grade.PASS and (unusable or passed < 0.8 * tried):
        grade = Grade.WARN
    return Check("Selection", grade, text, "Warns below 80%, and fails below half.")


def level_0_check(chi2: Estimate) -> Check:
    grade = Grade.PASS if chi2.value < PERFECT_FIT else Grade.FAIL
    text = f"Data without noise are fitted to χ²/N = {chi2:.4f}."
    return Check("Level 0", grade, text, f"Below {PERFECT_FIT}.")


def goodness_checks(level: int, numbers: Mapping[str, Estimate]) -> Iterator[Check]:
    fit, truth = numbers["fit"], numbers["truth"]
    if level == 0:
        yield level_0_check(fit)
        return
    yield Check(
        "χ²",
        Grade.PASS if abs(numbers["delta"].value) < NEAR_TRUTH * truth.value else Grade.FAIL,
        f"χ²/N is {fit.value:.3f} for the fit and {truth.value:.3f} for the truth: Δχ² = "
        f"{numbers['delta']:.4f}.",
        f"Within {NEAR_TRUTH:.0%} of the truth's, on the same data.",
    )
    if level == 2:
        expected = 1 + truth.value
        yield Check(
            "⟨E⟩",
            Grade.PASS if abs(numbers["E"].value / expected - 1) < NEAR_TWO else Grade.WARN,
            f"Replicas have χ²/N = {numbers['E']:.3f} to their own pseudodata.",
            f"Within {NEAR_TWO:.0%} of 1 plus the truth's χ²/N, which is near 2.",
        )


def faithfulness_checks(found: Faithfulness) -> Iterator[Check]:
    """Each estimate may miss its ideal by the aim, or by its 95% margin."""
    for name, estimate, ideal, aim in (
        (RATIO, found.ratio, found.ideal_ratio, RATIO_AIM),
        ("ξ(1σ)", found.xi, found.ideal_xi, XI_AIM),
    ):
        text = f"{estimate:.3f}, where faithful fits with this many replicas give {ideal:.3f}."
        miss, noise = abs(estimate.value - ideal), _margin(found) * estimate.error
        grade = (
            Grade.FAIL
            if miss > aim + noise
            else Grade.WARN
            if miss > max(aim, noise)
            else Grade.PASS
        )
        if len(found.pulls) < FEWEST_FITS or math.isnan(ideal):
            grade, text = Grade.UNCHECKED, f"{text} Judging takes {FEWEST_FITS} fits of 3 replicas."
        criterion = (
            f"Passes within {aim} of that, or within its 95% margin; fails beyond their sum."
        )
        yield Check(name, grade, text, criterion)


def coverage_check(coverage: Estimate, found: Faithfulness) -> Check:
    """A single truth lies off the network's habits by a fixed amount, so this can only warn."""
    miss = abs(coverage.value - ONE_SIGMA) - _margin(found) * coverage.error
    grade = Grade.PASS if miss < COVERAGE_AIM else Grade.WARN
    return Check(
        "Coverage of the PDFs",
        grade if len(found.pulls) >= FEWEST_FITS else Grade.UNCHECKED,
        f"The bands hold the true PDF in {coverage:.3f} of the cases.",
        f"Within {COVERAGE_AIM} and its 95% margin of {ONE_SIGMA}.",
    )


def _margin(found: Faithfulness) -> float:
    """Return the 95% margin in bootstrap errors, which for few fits are low and uncertain."""
    fits = max(len(found.pulls), 2)
    return float(student.ppf(0.975, fits - 1)) * math.sqrt(fits / (fits - 1))


def headline(checks: list[Check], found: Faithfulness | None) -> str:
    failed = [check.name for check in checks if check.grade is Grade.FAIL]
    start = f"Fails: {', '.join(failed)}. " if failed else ""
    grade = next((check.grade for check in checks if check.name == RATIO), Grade.UNCHECKED)
    if found is None or grade is Grade.UNCHECKED:
        return f"{start}The uncertainties are not judged: that takes more fits, at level 2."
    factor, error = found.ratio.value / found.ideal_ratio, found.ratio.error / found.ideal_ratio
    if grade is Grade.PASS:
        margin = abs(factor - 1) + _margin(found) * error
        return f"{start}The uncertainties of the predictions are faithful, to within {margin:.0%}."
    verb, fault = "are" if grade is Grade.FAIL else "seem", "small" if factor > 1 else "large"
    return (
        f"{start}The uncertainties of the predictions {verb} too {fault}: the truth lies "
        f"{Estimate(factor, error):.2f} times as far as they say."
    )
