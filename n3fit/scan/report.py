"""A scan's report: its checks and its tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from n3fit.metrics import Estimate
from n3fit.replicas.tries import Trial, best_first
from n3fit.report.document import Cell, Check, Gap, Grade, Item, Table, publish, write_document
from n3fit.runcard import Runcard
from n3fit.scan import plots
from n3fit.scan.result import BASELINE, STABLE_IF, ScanResult, trial_columns, varied_settings


def write_report(result: ScanResult, card: Runcard, held_out: Sequence[str], force: bool) -> None:
    """Write the report. `held_out` has a sentence for each group of held-out datasets."""
    headline = f"The winner is {result.winner.name}." if result.winner else "There is no winner."
    if result.winner and result.winner.name == BASELINE:
        headline = "No trial beats the runcard."
    checks = [_check_trials(result.trials), *_check_ranking(result), *_check_new_data(result)]
    sections = {
        "Stability": _stability(result),
        "Datasets set aside": _set_aside(result.comparison),
        "The search": _search(result.trials),
        "Held-out data": [*held_out] or ["None: the loss is the validation χ²."],
    }
    if not result.comparison:
        del sections["Datasets set aside"]
    content = result.folder.absolute().name, "scan", card.description, headline, checks, sections
    publish(
        result.report.parent,
        lambda draft: write_document(draft, *content, max_cores=card.maxcores),
        force,
    )


def _check_trials(trials: list[Trial]) -> Check:
    good = sum(trial.loss is not None for trial in trials)
    cut = sum("cut_short" in trial.result for trial in trials)
    grade = Grade.PASS if good >= 0.2 * len(trials) else Grade.WARN if good else Grade.FAIL
    failed = len(trials) - good - cut
    text = f"Of {len(trials)}, {good} succeeded, {cut} were cut short and {failed} failed."
    return Check("Trials", grade, text, "At least a fifth succeed.")


def _check_ranking(result: ScanResult) -> Iterator[Check]:
    ranking, winner = result.ranking, result.winner
    if not ranking:
        return
    text = f"{sum(not c.unstable for c in ranking)} of {len(ranking)} candidates are stable."
    yield Check("Stability", Grade.PASS if winner else Grade.FAIL, text, STABLE_IF)
    if winner and winner is not result.baseline and not math.isnan(result.baseline.loss.value):
        change = winner.minus(result.baseline)
        grade = Grade.PASS if change.value < -2 * change.error else Grade.WARN
        text = f"The winner's loss minus the runcard's is {change:+.4f}."
        yield Check("Gain", grade, text, "Lower by two standard errors, on fresh seeds.")


def _check_new_data(result: ScanResult) -> Iterator[Check]:
    if result.comparison and all(side["status"] == "ok" for side in result.comparison.values()):
        name, _ = result.comparison
        new, old = (side["chi2"]["all set aside"] for side in result.comparison.values())
        change = Estimate(new["chi2"] - old["chi2"], math.hypot(new["error"], old["error"]))
        grade = Grade.WARN if change.value > 2 * change.error else Grade.PASS
        text = f"On the datasets set aside, χ²/N of {name} minus the runcard's is {change:+.4f}."
        yield Check("New data", grade, text, "Not higher by two standard errors.")


def _stability(result: ScanResult) -> Iterator[Item]:
    if not result.ranking:
        yield Gap("No trial succeeded, so none was refitted.")
        return
    baseline = result.baseline
    header = ["Candidate", "In the search", "Refitted", "Error", "Minus the runcard", "Error"]
    rows: list[list[Cell]] = [
        [c.name, c.search_loss, *c.loss, *c.minus(baseline), f"{c.passed:.0%}",
         c.unstable or "stable"]
        for c in result.ranking
    ]  # fmt: skip
    caption = (
        f"The loss over {len(baseline.losses)} refits with fresh seeds. All candidates have the "
        "same seeds, so differences have smaller errors than the losses."
    )
    marked = [row for row, candidate in enumerate(result.ranking) if candidate.unstable]
    yield Table("stability", caption, [*header, "Replicas pass", "Verdict"], rows, ".4f", marked)
    yield plots.stability(result.ranking, baseline)


def _set_aside(comparison: Mapping[str, Mapping[str, Any]]) -> Iterator[Item]:
    failed = [f"{n}: {side['reason']}." for n, side in comparison.items() if side["status"] != "ok"]
    if failed:
        yield from map(Gap, failed)
        return
    sides = list(comparison.values())
    rows: list[list[Cell]] = [
        [name, data["points"], *(s["chi2"][name][key] for s in sides for key in ("chi2", "error"))]
        for name, data in sides[0]["chi2"].items()
    ]
    header = [label for name in comparison for label in (name.capitalize(), "Error")]
    caption = (
        f"χ²/N of the mean of {sides[0]['replicas']} and {sides[1]['replicas']} replicas that were "
        "fitted to all other datasets. Errors are by bootstrap over the replicas."
    )
    yield Table("set_aside", caption, ["Data", "Points", *header], rows, ".4f")


def _search(trials: list[Trial]) -> Iterator[Item]:
    settings, ranked = varied_settings(trials), best_first(trials)
    if ranked:
        yield plots.history(trials)
        if ranked[0].result["test_loss"] is not None:
            yield plots.overfitting(ranked)
    if ranked and settings:
        yield plots.by_setting(trials, settings)
        yield plots.importances(trials, settings)
    rows = list(zip(*trial_columns(trials).values(), strict=True))
    rows.sort(key=lambda row: math.inf if row[1] is None else row[1])
    header = ["Trial", "Loss", "Validation", "Held out", *settings, "Why it failed"]
    folded = "All trials" if ranked else ""
    yield Table("trials", "All trials, by loss.", header, rows, ".5g", folded=folded)
