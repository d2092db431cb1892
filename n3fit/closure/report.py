"""A closure study's report. The verdict and the details are those of its first variant."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from n3fit.closure import plots, verdict
from n3fit.closure.estimators import Estimate, mean_over_fits
from n3fit.closure.findings import FLAVOURS, Findings, Replicas, shift
from n3fit.closure.variants import level
from n3fit.report.content import Cell, Check, Gap, Item, Table
from n3fit.report.distances import distance
from n3fit.report.document import write_document
from n3fit.report.folder import publish

_GOODNESS = {
    "fit": "χ²/N of the fit", "truth": "χ²/N of the truth", "delta": "Δχ²", "E": "⟨E⟩", "phi": "φ",
}  # fmt: skip
_UNSEEN = ("χ²/N of the fit, on data not fitted", "χ²/N of the truth, on data not fitted")
_DATA_REGION = plots.X[(plots.X >= 1e-4) & (plots.X <= 0.6)]


def judge(first: Findings, lower_levels: Sequence[Findings]) -> tuple[str, list[Check]]:
    """Return the headline, and the checks behind it."""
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
    label = f"With {first.variant.label}: " * bool(first.variant.label)
    return label + verdict.headline(checks, found), checks


def write_report(
    folder: Path, findings: Sequence[Findings], lower_levels: Sequence[Findings], force: bool
) -> Path:
    first = findings[0]
    sections: dict[str, Iterator[Item] | list[Item]] = {}
    if findings[1:]:
        sections["Variants"] = _variants(findings)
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
        *judge(first, lower_levels),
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
    rows: list[list[Cell]] = [[_GOODNESS[key], *each] for key, each in first.goodness.items()]
    rows += [[name, *each] for name, each in zip(_UNSEEN, first.unseen, strict=False)]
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


def _variants(findings: Sequence[Findings]) -> Iterator[Item]:
    yield from (
        Gap(f"With {f.variant.label}, no fit has two replicas that pass.")
        for f in findings
        if not f.usable
    )
    if not (usable := [each for each in findings if each.usable]):
        return
    labels, nothing = [each.variant.label for each in usable], Estimate(math.nan, math.nan)
    columns = {name: [each.goodness[key] for each in usable] for key, name in _GOODNESS.items()}
    if any(each.unseen for each in usable):
        for place, name in enumerate(_UNSEEN):
            columns[name] = [each.unseen[place] if each.unseen else nothing for each in usable]
    columns[verdict.RATIO] = [each.faithfulness.ratio for each in usable]
    columns["ξ(1σ)"] = [each.faithfulness.xi for each in usable]
    columns["Coverage of the PDFs"] = [each.coverage for each in usable]
    passed = [sum(len(fit.selection.passed) for fit in each.fits) for each in usable]
    rows: list[list[Cell]] = [
        ["Replicas that pass", *(x for count in passed for x in (count, None))]
    ]
    rows += [[name, *(x for each in own for x in each)] for name, own in columns.items()]
    header = ["Estimator", *(text for label in labels for text in (label, "Error"))]
    yield Table("variants", "The sections below explain the estimators.", header, rows, ".4f")
    curves = {
        "Δχ²": (columns["Δχ²"], 0.0),
        "φ": (columns["φ"], None),
        "ratio": (columns[verdict.RATIO], 1.0),
    }
    yield plots.trends(labels, curves)
    yield from compare_pdfs({each.variant.label: each.usable[0] for each in usable})


def compare_pdfs(fits: Mapping[str, Replicas]) -> Iterator[Item]:
    """Set one fit of each variant against the others."""
    values = {label: fit.flavours(_DATA_REGION) for label, fit in fits.items()}
    base = next(iter(values.values()))
    rows: list[list[Cell]] = [
        [label, shift(base, own), math.sqrt(np.nanmean(own.var(axis=0, ddof=1) / _variance(base))),
         *(math.sqrt(np.nanmean(distance(own, other) ** 2)) for other in values.values())]
        for label, own in values.items()
    ]  # fmt: skip
    caption = (
        "Root mean squares over the flavours and 0.0001 ≤ x ≤ 0.6, for each variant's first "
        "fit. The shift of the mean and the width are in units of the first variant's band. "
        "Distances are in Monte Carlo errors: about 1 for equivalent fits, less with shared seeds."
    )
    yield Table(
        "distances",
        caption,
        ["Variant", "Shift", "Width", *(f"Distance from {n}" for n in fits)],
        rows,
        ".2f",
    )
    shown = {plots.short(label): fit.flavours(plots.X) for label, fit in list(fits.items())[:4]}
    caption = "The first fit of each of the first variants, in units of the first's band."
    yield plots.bands(
        "variant_pdfs", caption, shown, next(iter(shown.values())).mean(axis=0), "first"
    )


def _variance(values: np.ndarray) -> np.ndarray:
    variance = values.var(axis=0, ddof=1)
    return np.where(variance > 0, variance, np.nan)
