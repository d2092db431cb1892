"""Whether the fit can be trusted, by checks whose criteria the page states."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from n3fit.errors import InputError, listed
from n3fit.flavours import AXIAL_CHARGES
from n3fit.report import data, pdfs
from n3fit.report.document import Check, Grade
from n3fit.report.outliers import FALSE_ALARMS, OutlierSearch
from n3fit.report.replicas import recorded
from n3fit.report.shown import ShownPdfs, look_up
from n3fit.runcard import SPLIT_EFFECT

PASSING_SHARE, LEAST_PASSING_SHARE = 0.8, 0.5
ENOUGH_REPLICAS = 50
GOOD_CHI2, BAD_CHI2 = 1.3, 1.5
OVERFITTING = 1.2
LATE_EPOCH, LATE_SHARE = 0.95, 0.5
SUM_RULE_TOLERANCE, CHARGE_PULL = 0.005, 3
CHI2_TOLERANCE = 0.005

#: Returns a grade, and what it found in words.
Grader: TypeAlias = Callable[[ShownPdfs], tuple[Grade, str]]
#: The name, the criterion and the function of each check, in the order of this file.
_CHECKS: list[tuple[str, str, Grader]] = []


def checks(shown: ShownPdfs) -> list[Check]:
    """Return every check. One that cannot be made says why, and does not count as passed."""
    results = []
    for name, criterion, grader in _CHECKS:
        try:
            grade, finding = grader(shown)
        except InputError as error:
            grade, finding = Grade.UNCHECKED, f"{str(error).partition('. ')[0].rstrip('.')}."
        results.append(Check(name, grade, finding, criterion))
    return results


def headline(results: list[Check]) -> str:
    """Sum the checks up in a line that names all those that did not pass."""
    passed = sum(check.grade is Grade.PASS for check in results)
    text = f"Passes {passed} of {len(results)} checks."
    words = {Grade.FAIL: "Fails", Grade.WARN: "Warnings", Grade.UNCHECKED: "Not checked"}
    for grade, word in words.items():
        names = [check.name.lower() for check in results if check.grade is grade]
        if names:
            text += f" {word}: {', '.join(names)}."
    return text


def _check(name: str, criterion: str) -> Callable[[Grader], None]:
    """Add the decorated function to the verdict."""
    return lambda grader: _CHECKS.append((name, criterion, grader))


@_check(
    "Selection",
    f"Warns if under {PASSING_SHARE:.0%} pass or any is damaged; fails under "
    f"{LEAST_PASSING_SHARE:.0%}.",
)
def _selection(shown: ShownPdfs) -> tuple[Grade, str]:
    selection, damaged = shown.fit.selection, list(shown.fit.stored.damaged)
    share = len(selection.passed) / (len(selection.replicas) + len(damaged))
    text = selection.describe()
    if damaged:
        text += f" Damaged and left out: replica {listed(damaged)}."
    return Grade.of(warn=share < PASSING_SHARE or damaged, fail=share < LEAST_PASSING_SHARE), text


@_check("Sample size", f"Warns under {ENOUGH_REPLICAS} replicas.")
def _sample_size(shown: ShownPdfs) -> tuple[Grade, str]:
    count = len(shown.require_replicas())
    if count == 1:
        return Grade.WARN, "One replica gives no uncertainty."
    text = f"{count} replicas fix the width of a band to about {(2 * count - 2) ** -0.5:.0%}."
    return Grade.of(warn=count < ENOUGH_REPLICAS), text


@_check(
    "Total χ²",
    f"Warns above {GOOD_CHI2} and fails above {BAD_CHI2}, unless within 3 standard deviations "
    "of 1. Warns if further than that below 1.",
)
def _total_chi2(shown: ShownPdfs) -> tuple[Grade, str]:
    (total,) = shown.comparison.scores("total")
    chi2, sigmas, kind = total.chi2, total.sigmas, data.covariance_name(shown.comparison.problem)
    text = (
        f"χ²/N = {chi2:.3f} for {total.points} points, with the {kind} covariance: "
        f"{abs(sigmas):.1f} standard deviations {'above' if sigmas > 0 else 'below'} 1."
    )
    if sigmas > 3:
        return Grade.of(warn=chi2 > GOOD_CHI2, fail=chi2 > BAD_CHI2), text
    return Grade.of(warn=sigmas < -3), text


@_check(
    "Datasets",
    f"Warns if a χ²/N is above {data.POOR_CHI2} and has a p-value below {data.POOR_PROBABILITY}.",
)
def _datasets(shown: ShownPdfs) -> tuple[Grade, str]:
    count, poor = len(shown.comparison.problem.datasets), data.poorly_described(shown.comparison)
    if not poor:
        return Grade.PASS, f"None of the {count} datasets is poorly described."
    worst = listed([f"{s.name} (χ²/N = {s.chi2:.2f}, N = {s.points})" for s in poor], most=4)
    return Grade.WARN, f"The mean describes {len(poor)} of {count} datasets poorly: {worst}."


@_check(
    "Outliers",
    "Warns if a replica is further from the others in a dataset than the pseudodata explain, "
    f"allowing for false alarms in {FALSE_ALARMS:.0%} of fits.",
)
def _outliers(shown: ShownPdfs) -> tuple[Grade, str]:
    outliers = OutlierSearch(shown.comparison).outliers()
    if not outliers:
        return Grade.PASS, "No replica lies far from the others in any dataset."
    cases = [
        f"replica {outlier.replica} in {outlier.dataset} (χ²/N = {outlier.chi2:.2f}, where the "
        f"median is {outlier.median_chi2:.2f})"
        for outlier in outliers
    ]
    count = len({outlier.replica for outlier in outliers})
    return Grade.WARN, (
        f"{count} of {len(shown.fit)} replicas {'lies' if count == 1 else 'lie'} far from the "
        f"others in a dataset: {listed(cases, most=3)}."
    )


@_check(
    "Error bands", "Warns of settings whose bands fail closure tests, such as a split of the data."
)
def _error_bands(shown: ShownPdfs) -> tuple[Grade, str]:
    try:
        notes = shown.fit.runcard.band_notes()
    except InputError:  # NNPDF's cards may have keys that we refuse.
        if shown.fit.stored.replicas[0].validation == "mirrored":
            raise
        notes = [f"The data are split for validation. {SPLIT_EFFECT}"]
    if notes:
        return Grade.WARN, " ".join(notes)
    return Grade.PASS, "Every replica was trained on all the data, with its own fluctuation."


@_check("Overfitting", f"Warns if validation is above {OVERFITTING} times training.")
def _overfitting(shown: ShownPdfs) -> tuple[Grade, str]:
    replicas = shown.require_replicas().replicas
    training, validation = (recorded(replicas, key).mean() for key in ("erf_tr", "erf_vl"))
    if not np.isfinite([training, validation]).all():
        return Grade.UNCHECKED, "Some replicas record no training or validation χ²."
    chi2 = "weighted χ²/N" if shown.has_weights else "χ²/N"
    text = f"Mean {chi2} is {training:.2f} in training and {validation:.2f} in validation."
    return Grade.of(warn=validation > OVERFITTING * training), text


@_check(
    "Training length",
    f"Warns if over {LATE_SHARE:.0%} look back to the last {1 - LATE_EPOCH:.0%} of the epochs.",
)
def _training_length(shown: ShownPdfs) -> tuple[Grade, str]:
    best = recorded(shown.require_replicas().replicas, "best_epoch")
    if shown.has_prior:
        return Grade.PASS, f"Every replica converged, in {best.max() + 1:g} steps at most."
    if look_up(shown.card, "parameters", "fixed_length"):
        return Grade.UNCHECKED, "The fit has a fixed length."
    epochs = look_up(shown.card, "parameters", "epochs")
    if not isinstance(epochs, int | float) or np.isnan(best).any():
        return Grade.UNCHECKED, "The number of epochs, or the look-back epoch, is not recorded."
    late = np.mean(best + 1 > LATE_EPOCH * epochs)
    text = f"{late:.0%} of the replicas were still improving at the limit of {epochs:g} epochs."
    return Grade.of(warn=late > LATE_SHARE), text


@_check("Positivity", f"Warns if any point is below −{pdfs.NEGATIVE:g}.")
def _positivity(shown: ShownPdfs) -> tuple[Grade, str]:
    observables = shown.positivity
    if not observables:
        return Grade.UNCHECKED, "The runcard imposes no positivity."
    negative = [name for name, values in observables.items() if pdfs.is_negative(values).any()]
    if negative:
        count = pdfs.is_negative(np.hstack(list(observables.values()))).sum()
        return Grade.WARN, f"{count} replicas are negative somewhere in {listed(negative, 4)}."
    return Grade.PASS, f"No replica is negative in any of {len(observables)} observables."


@_check(
    "Sum rules",
    f"Fails if a replica misses by over {SUM_RULE_TOLERANCE}; warns if not all were imposed. "
    f"Polarised PDFs warn if their mean is {CHARGE_PULL} errors from baryon decays.",
)
def _sum_rules(shown: ShownPdfs) -> tuple[Grade, str]:
    if shown.is_polarised:
        fit, parts, pulls = shown.require_replicas(), [], []
        for name, (measured, error) in AXIAL_CHARGES.items():
            moment = fit.moment(name, fit.q0)
            parts.append(f"Δ{name.upper()} is {moment.central:.4f} against {measured} ± {error}")
            pulls.append(abs(moment.central - measured) / error)
        return Grade.of(warn=max(pulls) > CHARGE_PULL), f"{', and '.join(parts)}."
    integrals = pdfs.sum_rule_integrals(shown.require_replicas(), shown.fit.q0)
    misses = abs(integrals - list(pdfs.SUM_RULES.values())).max(axis=0)
    text = f"The largest miss is {misses[0]:.1e} in momentum and {max(misses[1:]):.1e} in valence."
    is_missed = misses.max() > SUM_RULE_TOLERANCE
    imposed = look_up(shown.card, "fitting", "sum_rules")
    if imposed in (None, True, "ALL"):
        return Grade.of(fail=is_missed), text
    return Grade.of(warn=is_missed), f"{text} The runcard has sum_rules: {imposed}."


@_check(
    "Consistency",
    f"Warns if a replica's χ² is over {CHI2_TOLERANCE:.1%} from the one that it recorded, or if it "
    "had other inputs than its folder.",
)
def _consistency(shown: ShownPdfs) -> tuple[Grade, str]:
    again = data.weighted_chi2(shown.comparison.problem, shown.comparison.predictions.members)
    before = np.array([replica.weighted_chi2 for replica in shown.fit.replicas], dtype=float)
    change = np.max(abs(again - before) / np.maximum(before, 1))
    text = f"Computed again from the stored grids, χ² changes by at most {change:.0e} of itself."
    if change > CHI2_TOLERANCE:
        text += " The data, theory, t0 set or conventions here are not those of the fit."
    if others := shown.fit.stored.of_other_inputs():
        text += f" Replica {listed(others)} had another runcard or other inputs."
    return Grade.of(warn=change > CHI2_TOLERANCE or others), text
