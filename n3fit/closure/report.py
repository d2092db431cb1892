"""A closure study's report. The verdict and the details are those of its first variant."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from n3fit.closure import plots, verdict
from n3fit.closure.comparison import GOODNESS, UNSEEN, compare_variants
from n3fit.closure.estimators import mean_over_fits
from n3fit.closure.findings import FLAVOURS, Findings
from n3fit.closure.variants import level
from n3fit.report.content import Cell, Check, Gap, Grade, Item, Table
from n3fit.report.document import write_document
from n3fit.report.folder import publish


def judge(
    findings: Sequence[Findings], lower_levels: Sequence[Findings]
) -> tuple[str, list[Check]]:
    """Return the headline, and the checks behind it."""
    first = findings[0]
    selections = [fit.selection for fit in first.fits]
    passed, tried = (
        sum(len(getattr(s, key)) for s in selections) for key in ("passed", "replicas")
    )
    checks, found = (
        [verdict.selection_check(passed, tried, len(first.fits) - len(first.usable))],
        None,
    )
    checks += [verdict.level_0_check(f.goodness["fit"]) for f in lower_levels[:1] if f.usable]
    if first.usable:
        checks += verdict.goodness_checks(level(first.variant.card), first.goodness)
        if level(first.variant.card) == 2:
            checks += verdict.faithfulness_checks(found := first.faithfulness)
            checks.append(verdict.coverage_check(first.coverage, found))
    if empty := [each.variant.label for each in findings[1:] if not each.usable]:
        text = f"No fit has two replicas that pass with {'; '.join(empty)}."
        checks.append(Check("Variants", Grade.FAIL, text, "Each has a result."))
    label = f"With {first.variant.label}: " * bool(first.variant.label)
    return label + verdict.headline(checks, found), checks


def write_report(
    folder: Path, findings: Sequence[Findings], lower_levels: Sequence[Findings], force: bool
) -> Path:
    first = findings[0]
    sections: dict[str, Iterator[Item] | list[Item]] = {}
    if findings[1:]:
        sections["Variants"] = compare_variants(findings)
    if first.usable:
        sections |= {
            "Fit quality": _quality(first, lower_levels),
            "Bias and variance": _bias_and_variance(first),
            "Coverage of the PDFs": _coverage(first),
            "Arc-lengths": _arc_lengths(first),
            "Functional and data uncertainty": _levels(first, lower_levels),
        }
    else:
        sections["Vetoes"] = [Gap(f"{f.folder.name}: {f.selection.describe()}") for f in first.fits]
    about = (
        folder.absolute().name,
        "closure",
        first.variant.card.description,
        *judge(findings, lower_levels),
    )
    return publish(folder / "report", lambda draft: write_document(draft, *about, sections), force)


def _quality(first: Findings, lower_levels: Sequence[Findings]) -> Iterator[Item]:
    card, closure = first.variant.card, first.variant.card.closure
    assert closure is not None
    yield (
        f"{len(first.usable)} fits at level {level(card)}. The truth is member "
        f"{closure.fakemember} of {closure.fakepdf}{', with a ripple' * bool(closure.ripple)}. "
        f"Errors are by bootstrap over the {'fits' if first.usable[1:] else 'replicas'}."
    )
    rows: list[list[Cell]] = [[GOODNESS[key], *each] for key, each in first.goodness.items()]
    rows += [[name, *each] for name, each in zip(UNSEEN, first.unseen, strict=False)]
    for lower, each in enumerate(lower_levels):
        if each.usable:
            rows.append([f"χ²/N of the fit at level {lower}", *each.goodness["fit"]])
    caption = (
        "The fit is the replicas' mean prediction, and Δχ² its χ²/N minus the truth's. ⟨E⟩ is each "
        "replica's χ²/N to its own pseudodata, and φ their spread in units of the data's errors."
    )
    yield Table("quality", caption, ["Estimator", "Mean", "Error"], rows, ".4f")


def _bias_and_variance(first: Findings) -> Iterator[Item]:
    if level(first.variant.card) < 2:
        yield Gap(
            "Below level 2 the bands lack the uncertainty of the data, so this is not judged."
        )
    found = {"All data": first.faithfulness} | (
        first.by_process if len(first.by_process) > 1 else {}
    )
    rows: list[list[Cell]] = [[n, e.pulls.shape[1], *e.ratio, *e.xi] for n, e in found.items()]
    caption = (
        "The ratio is the rms pull, and ξ the share of pulls within ±1. With this many replicas, "
        f"faithful fits give {first.faithfulness.ideal_ratio:.3f} and "
        f"{first.faithfulness.ideal_xi:.3f}."
    )
    yield Table(
        "bias_variance", caption, ["Data", "Components", "Ratio", "Error", "ξ(1σ)", "Error"], rows
    )
    yield plots.pulls(found)


def _coverage(first: Findings) -> Iterator[Item]:
    yield plots.coverage(first.covered.mean(axis=0))
    rows: list[list[Cell]] = [
        [name, *mean_over_fits(first.covered[..., column].mean(axis=1))]
        for column, name in enumerate(FLAVOURS)
    ]
    caption = f"Means over those x, at Q = {first.q0:g} GeV. Faithful Gaussian bands give 0.68."
    yield Table(
        "coverage", caption, ["Flavour", "Coverage", "Error"], [*rows, ["all", *first.coverage]]
    )


def _arc_lengths(first: Findings) -> Iterator[Item]:
    lengths = first.arc_lengths
    means = np.array([each.mean(axis=0) for each in lengths]).T
    spreads = np.mean([each.std(axis=0, ddof=1) for each in lengths], axis=0)
    rows: list[list[Cell]] = [
        [name, *mean_over_fits(own), float(spread)]
        for name, own, spread in zip(("Σ", "g", "V", "V3", "V8"), means, spreads, strict=True)
    ]
    caption = "The length of x·xf over the truth's. A wiggly fit has more than 1."
    header = ["Flavour", "Mean", "Error", "Spread of the replicas"]
    yield Table("arc_lengths", caption, header, rows, ".5f")


def _levels(first: Findings, lower_levels: Sequence[Findings]) -> Iterator[Item]:
    fits = {level(first.variant.card): first.usable[0]}
    fits |= {lower: lower_levels[lower].fits[0] for lower in reversed(range(len(lower_levels)))}
    yield from (
        Gap(f"Level {n}: {f.selection.describe()}") for n, f in fits.items() if not f.is_usable
    )
    caption = (
        f"One fit's bands at Q = {first.q0:g} GeV, about the truth and in units of the first. "
        "Level 0 shows what the data leave open however exact they are, level 1 adds the many ways "
        "to fit noisy data, and level 2 the uncertainty of the data."
    )
    ensembles = {f"level {n}": fit.flavours(plots.X) for n, fit in fits.items() if fit.is_usable}
    yield plots.bands("levels", caption, ensembles, first.truth(plots.X), "truth")
