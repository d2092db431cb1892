"""Ranking the datasets of a fit by their tension, and refitting the suspects."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from n3fit.analysis.comparison import Comparison
from n3fit.analysis.fit import Fit, open_pdf
from n3fit.analysis.pdf_set import PdfLike
from n3fit.data.patterns import choose_datasets
from n3fit.errors import ANOTHER_FOLDER, InputError, listed
from n3fit.pdf.uncertainty import ErrorType
from n3fit.problem.inputs import DATA
from n3fit.replicas.folders import require_kind
from n3fit.report.document import check_replaceable
from n3fit.runcard import RuncardLike
from n3fit.studies.tension import refits
from n3fit.studies.tension.measures import measure, normalisation_pulls, pdf_directions
from n3fit.studies.tension.page import RECORD, write_page
from n3fit.studies.tension.percentages import with_scaled_percentages
from n3fit.studies.tension.result import Tensions

log = logging.getLogger(__name__)

#: With fewer replicas than this, the result says that the pulls on the PDFs are noisy.
ENOUGH_REPLICAS = 30


def tensions(
    pdf: PdfLike,
    runcard: RuncardLike | None = None,
    *,
    refit: bool | int | str | Sequence[str] = False,
    replicas: int | None = None,
    Q: float | None = None,
    output: Path | str | None = None,
    report: bool = True,
    force: bool = False,
    **options: Any,
) -> Tensions:
    """Rank the datasets of a fit by how badly they agree with it, and so with the other data.

    Each dataset takes four tests: of its χ², its systematics, its normalisation and its pull on
    the PDFs. The worst one ranks it. Consistent data raise an alarm in at most 1% of fits.

    Args:
        pdf: A fit or, with a `runcard`, any PDF set.
        runcard: The data, if they are not the fit's own. The tests then add the PDF uncertainty.
        refit: The datasets to refit, both with a large weight and without them: True for all that
            raise an alarm, a number for the first so many, or their names or patterns. Refits are
            kept, so the same call goes on after an interruption.
        replicas: The size of each refit; by default, that of the fit.
        Q: The scale in GeV of the pulls on the PDFs; by default, the theory's Q0.
        output: The folder for the report and the refits. By default it is `tensions` in the
            fit's folder or, with a `runcard`, NAME_tensions in the working folder.
        report: Write the page, and tensions.json beside it.
        force: Replace a page that was edited.
        options: Any other keywords of `n3fit.run` for the refits, such as `cluster`.

    Returns:
        The ranking, with its `table`, its `alarms`, a `summary` in words, and plots.

    Example:
        >>> import n3fit
        >>> result = n3fit.tensions(fit, report=False)
        >>> len(result.table), round(result.level, 1)
        (11, 3.3)
        >>> round(float(result.table.loc["BCDMS_NC_NOTFIXED_P_EM-F2", "Z"]), 2)
        4.46
    """
    pdf = open_pdf(pdf)
    fit = pdf if isinstance(pdf, Fit) and runcard is None else None
    if fit is None and runcard is None:
        raise InputError(f"{pdf.name} has no data of its own. Name a runcard with `runcard=`.")
    _check_refits(fit, refit, replicas)
    default = fit.path / "tensions" if fit else f"{pdf.name}_tensions"
    folder = Path(default if output is None else output)
    if report or refit:
        _check_folder(folder, force)

    comparison = pdf.compare(runcard)
    log.info("Ranking the %d datasets.", len(comparison.problem.datasets))
    result = rank(comparison, Q, fitted=fit is not None)
    if fit and refit:
        chosen = _chosen(result, refit)
        if not chosen:
            log.info("No dataset raises an alarm, so none is refitted. `refit=` takes names too.")
        for finding in (each for each in result.findings if each.name in chosen):
            result.refits[finding.name] = refits.refit(
                fit, finding, folder / "fits", replicas=replicas, **options
            )
    if report:
        log.info("Drawing the page.")
        result.report = write_page(result, folder / "report", force, fit.max_cores if fit else None)
    return result


def rank(comparison: Comparison, q: float | None = None, *, fitted: bool = True) -> Tensions:
    """Measure each dataset, and sort them by their significance. n_σ decides a tie."""
    comparison, rescaled = with_scaled_percentages(comparison)
    pdf, q = comparison.pdf, comparison.theory.q0 if q is None else q
    directions = pdf_directions(pdf, q)
    pulls = normalisation_pulls(comparison, fitted=fitted).tolist()
    findings = [
        measure(comparison, score, directions, pull, fitted=fitted)
        for score, pull in zip(comparison.scores("dataset"), pulls, strict=True)
    ]
    findings.sort(key=lambda each: (-each.significance, -each.score.sigmas))

    caveats = [f"{pdf.name}: {pdf.caveat}."] if pdf.caveat else []
    if rescaled:
        caveats.append(
            f"In {listed(rescaled, most=4)}, some additive systematics are a fixed percentage of "
            "the data, whose noise would pull them. The ranking scales them with t0, so its χ² "
            "with t0 is not that of a fit."
        )
    if len(pdf) == 1:
        caveats.append(f"{pdf.name} has no uncertainty, so the pulls on the PDFs are unknown.")
    elif pdf.rule.errors is ErrorType.REPLICAS and len(pdf) < ENOUGH_REPLICAS:
        caveats.append(
            f"With {len(pdf)} replicas, which PDFs a dataset pulls on is rough: correlations are "
            f"known to ±{1 / math.sqrt(len(pdf)):.1f}."
        )
    if not fitted and len(pdf) > 1:
        caveats.append(f"The tests allow for the uncertainty of {pdf.name}. χ²/N and n_σ do not.")
    if fitted and comparison.problem.has_weights:
        caveats.append("The fit has weights, which can raise alarms in consistent data.")
    return Tensions(pdf.name, findings, comparison.inputs.infos[DATA], float(q), fitted, caveats)


def _check_refits(fit: Fit | None, refit: object, replicas: int | None) -> None:
    if isinstance(refit, int) and refit < 0:
        raise InputError(f"`refit=` takes a positive number of datasets, or names, not {refit}.")
    if not refit:
        if replicas is not None:
            raise InputError("`replicas=` is the size of the refits. Ask for them with `refit=`.")
    elif fit is None:
        raise InputError("`refit=` needs a fit with its own data, and so no `runcard=`.")
    elif not refits.FEWEST <= (len(fit) if replicas is None else replicas) <= len(fit):
        raise InputError(
            f"The refits are paired with the {len(fit)} replicas of {fit.name}, and need at least "
            f"{refits.FEWEST}. Fit more, or choose `replicas=` between these numbers."
        )


def _check_folder(folder: Path, force: bool) -> None:
    """Refuse a folder in which the page would replace that of a fit or of another study."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. {ANOTHER_FOLDER}")
    require_kind(folder, "study")
    if (folder / "report/index.html").exists() and not (folder / "report" / RECORD).exists():
        raise InputError(f"{folder} holds the report of something else. {ANOTHER_FOLDER}")
    check_replaceable(folder / "report", force)


def _chosen(result: Tensions, refit: int | str | Sequence[str]) -> list[str]:
    if refit is True:
        return result.alarms
    if isinstance(refit, int):
        return [finding.name for finding in result.findings[:refit]]
    return choose_datasets(result.infos, refit)
