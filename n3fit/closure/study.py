"""A closure study from start to end, and the sections of its report.

The verdict, and all sections but the first, are about the study's first variant.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from n3fit.analysis.fit import Fit
from n3fit.closure.estimators import mean_over_fits, share_covered
from n3fit.closure.findings import COVERAGE_X, Findings, fitted_partons, is_usable
from n3fit.closure.job import StudyJob, StudyResult
from n3fit.closure.variants import Variant, level
from n3fit.closure.verdict import RATIO, judge
from n3fit.cluster import ClusterConfig
from n3fit.errors import InputError
from n3fit.flavours import FITTED_SYMBOLS
from n3fit.metrics import Estimate, distance, in_units
from n3fit.plots.closure import X, bands_figure, coverage_figure, pulls_figure, variants_figure
from n3fit.report import Cell, Gap, Item, Plot, Table
from n3fit.runcard import RuncardLike
from n3fit.xgrids import in_data_region

GOODNESS = {
    "fit": "χ²/N of the fit", "truth": "χ²/N of the truth", "delta": "Δχ²", "followed": "p/N",
    "E": "⟨E⟩", "phi": "φ",
}  # fmt: skip
UNSEEN = ("χ²/N of the fit, on data not fitted", "χ²/N of the truth, on data not fitted")


def closure_study(
    runcard: RuncardLike,
    fits: int,
    replicas: int,
    output: Path | str | None = None,
    *,
    lower_levels: bool = True,
    cluster: ClusterConfig | None = None,
    force: bool = False,
) -> StudyResult:
    """Fit fake experiments that are made from a known PDF, and judge the uncertainties.

    What the folder already has is kept, so the same call goes on after an interruption.

    Args:
        runcard: A runcard with `closuretest`, as a name, a path, a mapping or a `Runcard`.
        fits: The number of fake experiments, for each variant that `study.vary` lists.
        replicas: How many replicas each fit has, before the vetoes.
        output: The study's folder. By default it has the runcard's name, in the working folder.
        lower_levels: Add one fit at each level below the runcard's.
        cluster: Where to fit; by default, in this process.
        force: Replace an earlier report even if it has been edited.

    Returns:
        The verdict as `.headline` and `.checks`, the page as `.report`, and in `.findings` the
        estimators of each variant, such as `.findings[0].faithfulness.ratio`.

    Example:
        A real study takes at least five fits, and more replicas.

        >>> study = closure_study("closure_test", fits=1, replicas=4, lower_levels=False)
        >>> study
        <StudyResult: The uncertainties are not judged: that takes more fits, at level 2.>
        >>> round(study.findings[0].goodness["fit"].value, 1)
        1.0
    """
    job = StudyJob(runcard, output, force)
    cards = [variant.card for variant in job.variants]
    if not all(card.closure for card in cards):
        raise InputError(
            f"{job.source}: A closure study needs a truth. Add, for instance, `closuretest: "
            "{fakedata: true, fakepdf: SET, fakenoise: true, filterseed: 1}`."
        )
    if any(card.genrep and level(card) == 0 for card in cards):
        raise InputError(
            f"{job.source}: `genrep` without `fakenoise` is no level of a closure test. Set "
            "`fakenoise: true` for level 2, or `genrep: false` for level 0."
        )
    fitted = job.run(fits, replicas, cluster, level(cards[0]) if lower_levels else 0)
    with threadpool_limits(1, "blas"):  # Whole fits share the cores better than products do.
        findings = [Findings(v, each[:fits]) for v, each in zip(job.variants, fitted, strict=True)]
        lower = [Findings(job.variants[0], [fit]) for fit in fitted[0][fits:]]

        verdict, sections = judge(findings, lower), _sections(findings, lower)
        numbers = {"variants": [found.as_json() for found in findings]}
        content = "closure", cards[0].description, *verdict, sections, numbers
        page = job.write_report(*content, force=force)
    return StudyResult(*verdict, findings, page)


def _sections(
    findings: Sequence[Findings], lower_levels: Sequence[Findings]
) -> dict[str, Iterable[Item]]:
    """Return the sections, by their titles."""
    first = findings[0]
    sections: dict[str, Iterable[Item]] = {}
    if len(findings) > 1:
        sections["Variants"] = _variants(findings)
    if not first.usable:
        gaps = [Gap(f"{fit.name}: {fit.selection.describe()}") for fit in first.fits]
        return sections | {"Vetoes": gaps}
    if first.parameters:
        sections["Parameters of the theory"] = _parameters(first)
    return sections | {
        "Fit quality": _quality(first, lower_levels),
        "Bias and variance": _bias_and_variance(first),
        "Coverage of the PDFs": _coverage(first),
        "Arc-lengths": _arc_lengths(first),
        "Functional and data uncertainty": _levels(first, lower_levels),
    }


def goodness_rows(found: Findings) -> dict[str, Estimate]:
    """Return the χ² estimators, by their labels."""
    rows = {label: found.goodness[key] for key, label in GOODNESS.items()}
    rows |= dict(zip(UNSEEN, found.unseen, strict=False))
    return {label + _weight_mark(found): estimate for label, estimate in rows.items()}


def _sums_rows(found: Findings) -> dict[str, Estimate]:
    sums = found.sums
    return {"Bias": sums.bias, "Variance": sums.variance, "√(bias/variance)": sums.ratio}


def _weight_mark(*findings: Findings) -> str:
    return " (weighted)" if any(found.is_weighted for found in findings) else ""


def _estimates_table(name: str, caption: str, rows: Mapping[str, Estimate], style: str) -> Table:
    cells: list[list[Cell]] = [[label, *estimate] for label, estimate in rows.items()]
    return Table(name, caption, ["Estimator", "Mean", "Error"], cells, style)


def _quality(first: Findings, lower_levels: Sequence[Findings]) -> Iterator[Item]:
    card, fits = first.variant.card, len(first.usable)
    assert card.closure is not None
    ripple = ", with a ripple" if card.closure.ripple else ""
    yield (
        f"{fits} fits at level {level(card)}. The truth is member {card.closure.fakemember} of "
        f"{card.closure.fakepdf}{ripple}. Errors are by bootstrap over the "
        f"{'fits' if fits > 1 else 'replicas'}."
    )
    rows = goodness_rows(first)
    for lower, found in enumerate(lower_levels):
        if found.usable:
            rows[f"χ²/N of the fit at level {lower}{_weight_mark(found)}"] = found.goodness["fit"]
    caption = (
        "The fit is the replicas' mean prediction, and Δχ² its χ²/N minus the truth's. p/N is the "
        "part of the noise that it follows, so p counts its effective parameters. ⟨E⟩ is each "
        "replica's χ²/N to its own pseudodata, and φ their spread in units of the data's errors."
    )
    yield _estimates_table("quality", caption, rows, ".4f")


def _parameters(first: Findings) -> Iterator[Item]:
    rows: list[list[Cell]] = [
        [name, f"{each.truth:.6g}", f"{each.values.mean():.6g}", f"{each.error:.2g}",
         *each.bias, *each.scatter, *each.coverage]
        for name, each in first.parameters.items()
    ]  # fmt: skip
    caption = (
        "Bias and scatter are in units of the quoted error. With flexible PDFs they should be 0 "
        "and 1. The replicas' own values share the pull of the network, so that only the sum of "
        "the two squares should be 1. The coverage is the share of fits within their error of the "
        "truth. A parameter with a prior is not judged, since it is faithful only to truths from "
        "that prior."
    )
    header = ["Parameter", "Truth", "Mean", "Quoted error", "Bias", "Error", "Scatter", "Error"]
    yield Table("parameters", caption, [*header, "Coverage", "Error"], rows, ".2f")


def _bias_and_variance(first: Findings) -> Iterator[Item]:
    if level(first.variant.card) < 2:
        text = "Below level 2 the bands lack the uncertainty of the data, so this is not judged."
        yield Gap(text)
    parts = {"All data": first.faithfulness}
    if len(first.by_process) > 1:
        parts |= first.by_process
    rows: list[list[Cell]] = [
        [name, part.pulls.shape[1], *part.ratio, *part.xi, part.ideal_ratio, part.ideal_xi]
        for name, part in parts.items()
    ]
    caption = (
        "The ratio is the rms pull along the principal components, and ξ the share of pulls within "
        "±1. The ideals are what faithful fits give with this many replicas"
    )
    is_known = not math.isnan(first.faithfulness.ideal_ratio)
    caption += "." if is_known else ", and take three replicas in most fits."
    header = ["Data", "Components", "Ratio", "Error", "ξ(1σ)", "Error", "Ideal ratio", "Ideal ξ"]
    yield Table("bias_variance", caption, header, rows)
    caption = "Pulls of all fits, in units of the replicas' spread. The end bins hold the overflow."
    yield Plot("pulls", caption, pulls_figure({name: part.pulls for name, part in parts.items()}))
    caption = (
        "Sums over the data, whitened with the fit's covariance: t0 and any theory covariance, but "
        "no weights. The Monte Carlo noise of the replicas' mean is removed from the bias, so "
        "faithful fits have a ratio of 1 with any number of replicas."
    )
    yield _estimates_table("sums", caption, _sums_rows(first), ".3f")


def _coverage(first: Findings) -> Iterator[Item]:
    cases, ideal = first.covered, first.ideal_coverage
    yield (
        f"The PDFs are taken at Q = {first.usable[0].q0:g} GeV. Faithful Gaussian bands of this "
        f"many replicas hold the truth in {ideal:.3f} of the cases."
    )
    low, high = first.data_region
    if math.isnan(low):
        yield Gap("The variables of the data do not give their x.")
    else:
        yield f"By leading-order kinematics, the data reach from x = {low:.2g} to {high:.2g}."
    caption = (
        f"The share of fits whose band holds the true PDF. Red is below the {ideal:.0%} of "
        "faithful bands, and blue above."
    )
    yield Plot("coverage", caption, coverage_figure(COVERAGE_X, cases.mean(axis=0), ideal))
    rows: list[list[Cell]] = [
        [name, *share_covered(cases[..., column]), *share_covered(cases[:, first.has_data, column])]
        for column, name in enumerate(FITTED_SYMBOLS)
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
    means = np.array([fit.mean(axis=0) for fit in lengths]).T
    spreads = np.mean([fit.std(axis=0, ddof=1) for fit in lengths], axis=0)
    rows: list[list[Cell]] = [
        [name, *mean_over_fits(mean), float(spread)]
        for name, mean, spread in zip(("Σ", "g", "V", "V3", "V8"), means, spreads, strict=True)
    ]
    caption = "The length of x·xf over the truth's. A wiggly fit has more than 1."
    header = ["Flavour", "Mean", "Error", "Spread of the replicas"]
    yield Table("arc_lengths", caption, header, rows, ".5f")


def _levels(first: Findings, lower_levels: Sequence[Findings]) -> Iterator[Item]:
    bands = {f"level {level(first.variant.card)}": fitted_partons(first.usable[0], X)}
    for lower in reversed(range(len(lower_levels))):
        (fit,) = lower_levels[lower].fits
        if is_usable(fit):
            bands[f"level {lower}"] = fitted_partons(fit, X)
        else:
            yield Gap(f"Level {lower}: {fit.selection.describe()}")
    caption = (
        f"One fit's bands at Q = {first.usable[0].q0:g} GeV, about the truth and in units of the "
        "first. Level 0 shows what the data leave open however exact they are, level 1 adds the "
        "many ways to fit noisy data, and level 2 the uncertainty of the data."
    )
    yield Plot("levels", caption, bands_figure(bands, first.truth(X), "truth"))


def _variants(findings: Sequence[Findings]) -> Iterator[Item]:
    yield from explain_names(found.variant for found in findings)
    for found in findings:
        if not found.usable:
            yield Gap(f"With {found.variant.label}, {found.fits[0].selection.describe()}")
    usable = [found for found in findings if found.usable]
    if not usable:
        return
    # Figures with weights get rows of their own, since they do not compare with those without.
    estimates: dict[str, list[Estimate]] = {}
    for columns in (list(map(goodness_rows, usable)), list(map(_sums_rows, usable))):
        for label in chain(*columns):
            estimates[label] = [rows.get(label, Estimate(math.nan, math.nan)) for rows in columns]
    estimates[RATIO] = [found.faithfulness.ratio for found in usable]
    estimates["ξ(1σ)"] = [found.faithfulness.xi for found in usable]
    estimates["Coverage of the PDFs"] = [found.coverage for found in usable]
    estimates["Coverage where there are data"] = [found.data_coverage for found in usable]
    passed = [cell for found in usable for cell in (sum(map(len, found.fits)), None)]
    rows: list[list[Cell]] = [["Replicas that pass", *passed]]
    rows += [[label, *chain(*row)] for label, row in estimates.items()]
    names = [found.variant.name for found in usable]
    header = ["Estimator", *(text for name in names for text in (name, "Error"))]
    yield Table("variants", "The sections below explain the estimators.", header, rows, ".4f")

    curves = {
        f"Δχ²{_weight_mark(*usable)}": ([found.goodness["delta"] for found in usable], 0.0),
        f"φ{_weight_mark(*usable)}": ([found.goodness["phi"] for found in usable], None),
        "ratio": (estimates[RATIO], 1.0),
    }
    text = "Where Δχ² is negative, the fit follows the noise of the data more than the truth does."
    yield Plot("variants", text, variants_figure(names, curves))
    yield from compare_pdfs({found.variant.name: found.usable[0] for found in usable})


def explain_names(variants: Iterable[Variant]) -> Iterator[str]:
    """Spell out the settings of the variants that go by a number."""
    return (f"{v.name.capitalize()} has {v.label}." for v in variants if v.name != v.label)


def compare_pdfs(fits: Mapping[str, Fit]) -> Iterator[Item]:
    """Set one fit of each variant against the others."""
    values = {name: fitted_partons(fit, X[in_data_region(X)]) for name, fit in fits.items()}
    first = next(iter(values.values()))
    rows: list[list[Cell]] = []
    for name, xf in values.items():
        shift = in_units(xf.mean(axis=0) - first.mean(axis=0), first.std(axis=0, ddof=1))
        width = in_units(xf.std(axis=0, ddof=1), first.std(axis=0, ddof=1))
        measures = shift, width, *(distance(xf, other) for other in values.values())
        rows.append([name, *(math.sqrt(np.nanmean(measure**2)) for measure in measures)])
    caption = (
        "Root mean squares over the flavours and 0.0001 ≤ x ≤ 0.6, for each variant's first "
        "fit. The shift of the mean and the width are in units of the first variant's band. "
        "Distances are in Monte Carlo errors: about 1 for equivalent fits, less with shared seeds."
    )
    header = ["Variant", "Shift", "Width", *(f"Distance from {name}" for name in fits)]
    yield Table("distances", caption, header, rows, ".2f")
    bands = {name: fitted_partons(fit, X) for name, fit in list(fits.items())[:4]}
    figure = bands_figure(bands, next(iter(bands.values())).mean(axis=0), "first")
    caption = "The first fit of each of the first variants, in units of the first's band."
    yield Plot("variant_pdfs", caption, figure)
