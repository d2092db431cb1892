"""Whether a closure study's uncertainties are faithful, by criteria that the page states."""

import math
from collections.abc import Iterator, Mapping, Sequence

from scipy.special import stdtrit

from n3fit.analysis.fit import Fit
from n3fit.closure.estimators import FEWEST_FITS, Faithfulness, Sums
from n3fit.closure.findings import Findings, is_usable
from n3fit.closure.parameters import ParameterFindings
from n3fit.closure.variants import level
from n3fit.metrics import Estimate
from n3fit.report import Check, Grade
from n3fit.report.verdict import LEAST_PASSING_SHARE, PASSING_SHARE

PERFECT_FIT = 0.01
#: The 95% margin of a normal distribution, in standard deviations.
Z_95 = 1.96
#: How far an estimate may lie from its ideal: for Δχ² as a share of p/N, and for ⟨E⟩ of itself.
DELTA_AIM, E_AIM = 0.5, 0.1
RATIO_AIM, XI_AIM, COVERAGE_AIM = 0.05, 0.02, 0.05
#: The same for a parameter's bias and scatter, in units of its error.
BIAS_AIM, SCATTER_AIM = 0.3, 0.2
RATIO, SUMMED_RATIO = "Bias-variance ratio", "Summed bias and variance"


def judge(
    findings: Sequence[Findings], lower_levels: Sequence[Findings]
) -> tuple[str, list[Check]]:
    """Return the headline and the checks behind it, which are about the first variant."""
    first, fits, faithfulness = findings[0], len(findings[0].usable), None
    chi2_name = "weighted χ²/N" if first.is_weighted else "χ²/N"
    checks = [selection_check(first.fits)]
    if lower_levels and lower_levels[0].usable:
        checks.append(level_0_check(lower_levels[0].goodness["fit"], chi2_name))
    if fits:
        checks += goodness_checks(level(first.variant.card), first.goodness, fits, chi2_name)
    if fits and level(first.variant.card) == 2:
        faithfulness = first.faithfulness
        checks += faithfulness_checks(faithfulness)
        checks.append(sums_check(first.sums, fits))
        checks.append(coverage_check(first.data_coverage, first.ideal_coverage, fits))
        for name, found in first.parameters.items():
            checks += [] if found.has_prior else [parameter_check(name, found)]
    empty = [found.variant.label for found in findings[1:] if not found.usable]
    if empty:
        text = f"No fit has two replicas that pass with {'; '.join(empty)}."
        checks.append(Check("Variants", Grade.FAIL, text, "Each has a result."))
    return first.variant.qualify(headline(checks, faithfulness)), checks


def headline(checks: list[Check], found: Faithfulness | None) -> str:
    """Name the checks that fail, and say whether the uncertainties are faithful."""
    failed = [check.name for check in checks if check.grade is Grade.FAIL]
    start = f"Fails: {', '.join(failed)}. " if failed else ""
    grade = next((check.grade for check in checks if check.name == RATIO), Grade.UNCHECKED)
    if found is None or grade is Grade.UNCHECKED:
        return f"{start}The uncertainties are not judged: that takes more fits, at level 2."
    factor = found.ratio.value / found.ideal_ratio
    error = found.miss_ratio.error / found.ideal_ratio
    if grade is Grade.PASS:
        margin = abs(factor - 1) + _margin(len(found.pulls)) * error
        return f"{start}The uncertainties of the predictions are faithful, to within {margin:.0%}."
    verb, fault = "are" if grade is Grade.FAIL else "seem", "small" if factor > 1 else "large"
    return (
        f"{start}The uncertainties of the predictions {verb} too {fault}: the truth lies "
        f"{Estimate(factor, error):.2f} times as far as they say."
    )


def selection_check(fits: Sequence[Fit]) -> Check:
    """Judge how many of the fits' replicas pass the vetoes."""
    passed, tried = sum(map(len, fits)), sum(len(fit.selection.replicas) for fit in fits)
    unusable = sum(not is_usable(fit) for fit in fits)
    text = f"{passed} of {tried} replicas pass."
    if unusable:
        text += f" {unusable} fits have fewer than two, and are left out."
    grade = Grade.of(
        warn=unusable or passed < PASSING_SHARE * tried, fail=passed < LEAST_PASSING_SHARE * tried
    )
    return Check("Selection", grade, text, "Warns below 80%, and fails below half.")


def level_0_check(chi2: Estimate, chi2_name: str = "χ²/N") -> Check:
    """Judge a fit of data without noise, which the network should be able to match exactly."""
    excess, grade = chi2.value - PERFECT_FIT, Grade.PASS
    if not excess < 0:
        grade = Grade.WARN if excess < Z_95 * chi2.error else Grade.FAIL
    text = f"Data without noise are fitted to {chi2_name} = {chi2:.4f}."
    criterion = f"Passes below {PERFECT_FIT}; fails if above that by more than its 95% margin."
    return Check("Level 0", grade, text, criterion)


def goodness_checks(
    level: int, numbers: Mapping[str, Estimate], fits: int = 1, chi2_name: str = "χ²/N"
) -> Iterator[Check]:
    """Judge what `estimators.goodness` found for this many fits."""
    fit, truth = numbers["fit"], numbers["truth"]
    if level == 0:
        yield level_0_check(fit, chi2_name)
        return
    followed, ideal = numbers["followed"].value, numbers["ideal_delta"].value
    # For few fits these errors come from a formula, and are not themselves uncertain.
    margin = _margin(fits) if fits >= FEWEST_FITS else Z_95
    text = (
        f"The {chi2_name} is {fit.value:.3f} for the fit and {truth.value:.3f} for the truth: "
        f"Δχ² = {numbers['delta']:.4f}. With p/N = {followed:.4f} and this many replicas, it "
        f"should be {ideal:.4f}."
    )
    grade = _grade(numbers["miss_delta"], DELTA_AIM * abs(followed), margin)
    yield Check("χ²", grade, text.replace("-", "−"), _criterion(f"{DELTA_AIM} p/N"))
    if level == 2:
        ideal = numbers["ideal_E"].value
        yield Check(
            "⟨E⟩",
            min(_grade(numbers["miss_E"], E_AIM * ideal, margin), Grade.WARN),
            f"Replicas have {chi2_name} = {numbers['E']:.3f} to their own pseudodata. With that "
            f"p/N, it should be {ideal:.3f}.",
            f"Passes within {E_AIM:.0%} of that, or within its 95% margin.",
        )


def faithfulness_checks(found: Faithfulness) -> Iterator[Check]:
    """Judge the bias-variance ratio and ξ(1σ), against faithful fits of the same size."""
    fits = len(found.pulls)
    for name, estimate, ideal, miss, aim in (
        (RATIO, found.ratio, found.ideal_ratio, found.miss_ratio, RATIO_AIM),
        ("ξ(1σ)", found.xi, found.ideal_xi, found.miss_xi, XI_AIM),
    ):
        grade, text = _grade(miss, aim, _margin(fits)), f"{estimate:.3f}"
        if not math.isnan(ideal):
            text += f", where faithful fits with this many replicas give {ideal:.3f}"
        if fits < FEWEST_FITS or math.isnan(ideal):
            grade = Grade.UNCHECKED
            text += f". Judging takes {FEWEST_FITS} fits, most of them with 3 replicas that pass"
        yield Check(name, grade, f"{text}.", _criterion(aim))


def sums_check(found: Sums, fits: int) -> Check:
    """Judge whether the bias and the variance, summed over the data, are equal."""
    miss = Estimate(found.ratio.value - 1, found.ratio.error)
    return Check(
        SUMMED_RATIO,
        _grade(miss, RATIO_AIM, _margin(fits)) if fits >= FEWEST_FITS else Grade.UNCHECKED,
        f"The bias is {found.bias:.1f} and the variance {found.variance:.1f}, so √(bias/variance) "
        f"= {found.ratio:.3f}, where faithful fits give 1.",
        _criterion(RATIO_AIM),
    )


def coverage_check(coverage: Estimate, ideal: float, fits: int) -> Check:
    """Judge the coverage. One truth may suit the network better than another, so it only warns."""
    name, criterion = "Coverage of the PDFs", f"Within {COVERAGE_AIM} plus its 95% margin of that."
    if math.isnan(coverage.value):
        return Check(name, Grade.UNCHECKED, "No x of the table lies among the data.", criterion)
    miss = abs(coverage.value - ideal) - _margin(fits) * coverage.error
    grade = Grade.PASS if miss < COVERAGE_AIM else Grade.WARN
    text = (
        f"Where there are data, the bands hold the true PDF in {coverage:.3f} of the cases. "
        f"Faithful bands of this many replicas give {ideal:.3f}."
    )
    return Check(name, grade if fits >= FEWEST_FITS else Grade.UNCHECKED, text, criterion)


def parameter_check(name: str, found: ParameterFindings) -> Check:
    """Judge the bias and the scatter of a parameter of the theory, or else their sum."""
    fits, bias, scatter = len(found.values), found.bias, found.scatter
    text = f"Its bias is {bias:+.2f} and its scatter {scatter:.2f}, in errors of {found.error:.2g}."
    if found.has_pdf_prior:
        excess = Estimate(max(found.miss.value - 1, 0), found.miss.error)
        grade, aim = _grade(excess, SCATTER_AIM, _margin(fits)), f"{SCATTER_AIM}"
        text += f" Together they give {found.miss:.2f}, which should not be above 1."
    else:
        excess, aim = Estimate(scatter.value - 1, scatter.error), f"{BIAS_AIM} and {SCATTER_AIM}"
        grade = max(
            _grade(bias, BIAS_AIM, _margin(fits)), _grade(excess, SCATTER_AIM, _margin(fits))
        )
        text += " Faithful fits give 0 and 1."
    grade = grade if fits >= FEWEST_FITS else Grade.UNCHECKED
    return Check(f"Parameter {name}", grade, text, _criterion(aim))


def _grade(miss: Estimate, aim: float, margin: float) -> Grade:
    """An estimate may miss its ideal by the aim, or by `margin` times its error."""
    size, noise = abs(miss.value), margin * miss.error
    return Grade.of(warn=size > max(aim, noise), fail=size > aim + noise)


def _criterion(aim: float | str) -> str:
    return f"Passes within {aim} of that, or within its 95% margin; fails beyond their sum."


def _margin(fits: int) -> float:
    """Return the 95% margin in bootstrap errors, which for few fits are low and uncertain."""
    fits = max(fits, 2)
    return float(stdtrit(fits - 1, 0.975)) * math.sqrt(fits / (fits - 1))
