"""The part of a report that sets a study's variants side by side."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from n3fit.arrays import Floats
from n3fit.closure import plots, verdict
from n3fit.closure.estimators import Estimate
from n3fit.closure.findings import Findings, Replicas, shift
from n3fit.closure.variants import Variant
from n3fit.report.content import Cell, Gap, Item, Table
from n3fit.report.distances import distance

GOODNESS = {
    "fit": "χ²/N of the fit", "truth": "χ²/N of the truth", "delta": "Δχ²", "E": "⟨E⟩", "phi": "φ",
}  # fmt: skip
UNSEEN = ("χ²/N of the fit, on data not fitted", "χ²/N of the truth, on data not fitted")
_DATA_REGION = plots.X[(plots.X >= 1e-4) & (plots.X <= 0.6)]


def explain_names(variants: Iterable[Variant]) -> Iterator[str]:
    return (f"{v.name.capitalize()} has {v.label}." for v in variants if v.name != v.label)


def compare_variants(findings: Sequence[Findings]) -> Iterator[Item]:
    yield from explain_names(each.variant for each in findings)
    yield from (
        Gap(f"With {f.variant.label}, {f.fits[0].selection.describe()}")
        for f in findings
        if not f.usable
    )
    if not (usable := [each for each in findings if each.usable]):
        return
    labels, nothing = [each.variant.name for each in usable], Estimate(math.nan, math.nan)
    columns = {name: [each.goodness[key] for each in usable] for key, name in GOODNESS.items()}
    if any(each.unseen for each in usable):
        for place, name in enumerate(UNSEEN):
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
    yield from compare_pdfs({each.variant.name: each.usable[0] for each in usable})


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
    shown = {label: fit.flavours(plots.X) for label, fit in list(fits.items())[:4]}
    caption = "The first fit of each of the first variants, in units of the first's band."
    yield plots.bands(
        "variant_pdfs", caption, shown, next(iter(shown.values())).mean(axis=0), "first"
    )


def _variance(values: Floats) -> Floats:
    variance = values.var(axis=0, ddof=1)
    return np.where(variance > 0, variance, np.nan)
