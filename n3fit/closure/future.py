"""A future test (arXiv:2103.08606): how a fit describes real data that it was not given.

Let T be the replicas' mean prediction for those data D, and Σ their covariance. If the bands are
faithful, and the data agree with the fitted ones, then χ²/N is near 1 for::

    χ² = (D − T)ᵀ (C + Σ)⁻¹ (D − T)
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from pathlib import Path

import numpy as np

from n3fit.analysis.comparison import Comparison
from n3fit.analysis.fit import Fit
from n3fit.arrays import Floats
from n3fit.closure.findings import is_usable
from n3fit.closure.job import StudyJob, StudyResult
from n3fit.closure.study import compare_pdfs, explain_names
from n3fit.closure.variants import Variant
from n3fit.closure.verdict import selection_check
from n3fit.cluster import ClusterConfig
from n3fit.errors import InputError
from n3fit.metrics import DataMetrics, Estimate, resamplings
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.problem import load_problem
from n3fit.problem.subset import DatasetSubset
from n3fit.report import Cell, Check, Gap, Grade, Item, Table
from n3fit.runcard import RuncardLike

#: With the PDF covariance, new data may be described this much worse than the fitted ones.
TOLERANCE = 1.25
ALL_NEW, FITTED = "All left out", "Fitted"


def future_test(
    runcard: RuncardLike,
    replicas: int,
    output: Path | str | None = None,
    *,
    left_out: Sequence[str] = (),
    cluster: ClusterConfig | None = None,
    force: bool = False,
) -> StudyResult:
    """Fit a runcard's data without some of its datasets, and judge the predictions for those.

    Args:
        runcard: A runcard with all the datasets, as a name, a path, a mapping or a `Runcard`.
        replicas: How many to fit, before the vetoes. A sharp test takes 100 or more.
        output: The study's folder. By default it has the runcard's name, in the working folder.
        left_out: Names of datasets, or patterns such as "ATLAS_*", in place of `study.left_out`.
        cluster: Where to fit; by default, in this process.
        force: Replace an earlier report even if it has been edited.

    Returns:
        The verdict as `.headline` and `.checks`, the page as `.report`, and in `.findings` a
        `FutureTestResult` for each variant.

    Example:
        >>> test = future_test("quickstart", 4, "without_nmc", left_out=["NMC_*"])
        >>> test.findings[0].agreements["All left out"].points
        121
    """
    job = StudyJob(runcard, output, force, left_out)
    if all(variant.is_fitted.all() for variant in job.variants):
        raise InputError(
            f"{job.source}: Name the new datasets with `left_out=`, or in `study.left_out`."
        )
    if any(variant.card.closure for variant in job.variants):
        raise InputError(
            f"{job.source}: These data are fake. Use `n3fit closure`, or delete `closuretest`."
        )
    fitted = job.run(1, replicas, cluster)
    results = [FutureTestResult(v, fit) for v, (fit,) in zip(job.variants, fitted, strict=True)]
    tests = [result for result in results if not result.variant.is_fitted.all()]
    first = next((result for result in tests if is_usable(result.fit)), tests[0])

    verdict, sections = _judge(first), {"χ²": _tables(results)}
    if len(results) > 1:
        fits = {f.variant.name: f.fit for f in results if is_usable(f.fit)}
        sections["Variants"] = chain(explain_names(job.variants), compare_pdfs(fits))
    content = "future test", first.variant.card.description, *verdict, sections
    page = job.write_report(*content, force=force)
    return StudyResult(*verdict, results, page)


@dataclass(frozen=True)
class Agreement:
    """How a fit describes some data, with t0 and any theory covariance but without weights."""

    points: int
    #: χ²/N of the mean prediction, without and with the replicas' covariance.
    plain: Estimate
    with_pdf: Estimate
    #: What a faithful fit of this many replicas gives for `with_pdf`, and its scatter.
    ideal: Estimate


@dataclass(frozen=True)
class FutureTestResult:
    """One variant's fit, and how it describes the data."""

    variant: Variant
    fit: Fit

    def __repr__(self) -> str:
        return f"<FutureTestResult of {self.variant.label or 'the study'}: {self.fit.rule}>"

    @cached_property
    def agreements(self) -> dict[str, Agreement]:
        """For each dataset that was left out, and then for "All left out" and for "Fitted"."""
        if not is_usable(self.fit):
            raise InputError(f"{self.fit.path}: {self.fit.selection.describe()} Fit more.")
        inputs = resolve_inputs(self.variant.card, self.fit.inputs.t0)
        comparison = Comparison(self.fit, inputs, load_problem(inputs))
        is_new = ~self.variant.is_fitted
        subsets = dict(compress(comparison.subsets("dataset").items(), is_new))
        if subsets:
            subsets[ALL_NEW] = DatasetSubset(comparison.problem, is_new)
        subsets[FITTED] = DatasetSubset(comparison.problem, ~is_new)
        predictions = comparison.predictions.members
        return {name: _agreement(data.unweighted, predictions) for name, data in subsets.items()}


def _agreement(data: DataMetrics, predictions: Floats) -> Agreement:
    plain = Estimate.of(data.chi2(resamplings(len(predictions)) @ predictions))
    # A bootstrap repeats replicas, which lowers the rank of their covariance. A jackknife does not.
    parts = np.array_split(np.arange(len(predictions)), min(len(predictions), 20))
    without = [data.with_pdf_covariance(np.delete(predictions, part, 0))[0] for part in parts]
    error = math.sqrt(len(parts) - 1) * float(np.std(without))
    with_pdf = Estimate(data.with_pdf_covariance(predictions)[0], error)
    return Agreement(data.size, plain, with_pdf, data.faithful_chi2(predictions))


def _judge(result: FutureTestResult) -> tuple[str, list[Check]]:
    new, fitted = result.agreements[ALL_NEW], result.agreements[FITTED].plain.value
    limit = TOLERANCE * max(fitted, 1) + new.ideal.value - 1 + 3 * new.ideal.error
    text = (
        f"The {new.points} points left out have χ²/N = {new.plain.value:.2f}, and "
        f"{new.with_pdf.value:.2f} with the PDF covariance, where faithful fits of this many "
        f"replicas give {new.ideal:.2f}. The fitted ones have {fitted:.2f}."
    )
    criterion = (
        f"At most {TOLERANCE} times the fitted χ²/N, plus what faithful fits have above 1, plus "
        "three of their standard deviations."
    )
    is_covered = new.with_pdf.value <= limit
    check = Check("New data", Grade.of(fail=not is_covered), text, criterion)
    headline = f"The uncertainties {'cover' if is_covered else 'do not cover'} the new data."
    return result.variant.qualify(headline), [selection_check([result.fit]), check]


def _tables(results: Sequence[FutureTestResult]) -> Iterator[Item]:
    header = ["Data", "Points", "χ²/N", "Error", "With the PDF covariance", "Error"]
    for result in results:
        label, fit = result.variant.label, result.fit
        if not is_usable(fit):
            yield Gap(f"With {label}, {fit.selection.describe()}")
            continue
        rows: list[list[Cell]] = [
            [name, agreement.points, *agreement.plain, *agreement.with_pdf]
            for name, agreement in result.agreements.items()
        ]
        caption = result.variant.qualify(
            f"The mean of {len(fit)} replicas, under the covariance of a fit, without weights. "
            "Errors are those of the replicas' finite number."
        )
        yield Table(f"{result.variant.prefix}chi2", caption, header, rows)
