"""A closure study's report. The verdict and the details are those of its first variant."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from n3fit.closure import plots, verdict
from n3fit.closure.comparison import compare_variants, goodness_rows, sums_rows
from n3fit.closure.estimators import mean_over_fits, share_covered
from n3fit.closure.findings import COVERAGE_X, FLAVOURS, Findings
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
    checks += [
        verdict.level_0_check(each.goodness["fit"], each.is_weighted)
        for each in lower_levels[:1]
        if each.usable
    ]
    if fits := len(first.usable):
        top = level(first.variant.card)
        checks += verdict.goodness_checks(top, first.goodness, fits, first.is_weighted)
        if top == 2:
            checks += verdict.faithfulness_checks(found := first.faithfulness)
            checks.append(verdict.sums_check(first.sums, fits))
            checks.append(verdict.coverage_check(first.data_coverage, first.ideal_coverage, fits))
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
    numbers = {"variants": [each.as_json() for each in findings]}
    return publish(
        folder / "report", lambda draft: write_document(draft, *about, sections, numbers), force
    )


def _quality(first: Findings, lower_levels: Sequence[Findings]) -> Iterator[Item]:
    card, closure = first.variant.card, first.variant.card.closure
    assert closure is not None
    yield (
        f"{len(first.usable)} fits at level {level(card)}. The truth is member "
        f"{closure.fakemember} of {closure.fakepdf}{', with a ripple' * bool(closure.ripple)}. "
        f"Errors are by bootstrap over the {'fits' if first.usable[1:] else 'replicas'}."
    )
    rows: list[list[Cell]] = [[name, *each] for name, each in goodness_rows(first).items()]
    for lower, each in enumerate(lower_levels):
        if each.usable:
            name = f"χ²/N of the fit at level {lower}{' (weighted)' * each.is_weighted}"
            rows.append([name, *each.goodness["fit"]])
    caption = (
        "The fit is the replicas' mean prediction, and Δχ² its χ²/N minus the truth's. p/N is the "
        "part of the noise that it follows, so p counts its effective parameters. ⟨E⟩ is each "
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
    rows: list[list[Cell]] = [
        [name, each.pulls.shape[1], *each.ratio, *each.xi, each.ideal_ratio, each.ideal_xi]
        for name, each in found.items()
    ]
    caption = (
        "The ratio is the rms pull along the principal components, and ξ the share of pulls within "
        "±1. The ideals are what faithful fits give with this many replicas"
    )
    is_known = not math.isnan(first.faithfulness.ideal_ratio)
    caption += "." if is_known else ", and take three replicas in most fits."
    header = ["Data", "Components", "Ratio", "Error", "ξ(1σ)", "Error", "Ideal ratio", "Ideal ξ"]
    yield Table("bias_variance", caption, header, rows)
    yield plots.pulls(found)
    caption = (
        "Sums over the data, whitened with the fit's covariance: t0 and any theory covariance, but "
        "no weights. The Monte Carlo noise of the replicas' mean is removed from the bias, so "
        "faithful fits have a ratio of 1 with any number of replicas."
    )
    rows = [[name, *each] for name, each in sums_rows(first).items()]
    yield Table("sums", caption, ["Estimator", "Mean", "Error"], rows)


def _coverage(first: Findings) -> Iterator[Item]:
    yield (
        f"The PDFs are taken at Q = {first.q0:g} GeV. Faithful Gaussian bands of this many "
        f"replicas hold the truth in {first.ideal_coverage:.3f} of the cases."
    )
    low, high = first.data_region
    if math.isnan(low):
        yield Gap("The variables of the data do not give their x.")
    else:
        yield f"By leading-order kinematics, the data reach from x = {low:.2g} to {high:.2g}."
    yield plots.coverage(first.covered.mean(axis=0), first.ideal_coverage)
    cases, inside = first.covered, first.covered[:, first.has_data]
    rows: list[list[Cell]] = [
        [name, *share_covered(cases[..., column]), *share_covered(inside[..., column])]
        for column, name in enumerate(FLAVOURS)
    ]
    rows.append(["all", *first.coverage, *first.data_coverage])
    caption = "Means over all those x, and over the ones within the reach of the data."
    header = ["Flavour", "Coverage", "Error", "Where there are data", "Error"]
    yield Table("coverage", caption, header, rows)
    rows = [
        [f"{x:g}", "yes" if has_data else "no", *share_covered(cases[:, place])]
        for place, (x, has_data) in enumerate(zip(COVERAGE_X, first.has_data, strict=True))
    ]
    header = ["x", "Data", "Coverage", "Error"]
    yield Table("coverage_by_x", "Means over the flavours.", header, rows, folded="For each x")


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
