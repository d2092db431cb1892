"""The report of fits and PDF sets: the sections that it has, and the numbers of its report.json."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from n3fit.analysis.fit import open_fit, open_pdf
from n3fit.analysis.pdf_set import PdfLike
from n3fit.errors import InputError
from n3fit.plots import style
from n3fit.replicas.provenance import ChangedInputs
from n3fit.replicas.stored import is_fit
from n3fit.report import (
    data,
    datasets,
    outliers,
    parameters,
    pdfs,
    replicas,
    runcards,
    spin,
    summary,
    verdict,
)
from n3fit.report.document import Grade, Item, check_replaceable, publish, write_document
from n3fit.report.shown import ShownPdfs, look_up
from n3fit.runcard import RuncardLike

log = logging.getLogger(__name__)

#: The sections by their titles, each with what a page must have to show it. See `_sections`.
SECTIONS: dict[str, tuple[Callable[[ShownPdfs], Iterator[Item]], str]] = {
    "Summary": (summary.summary, "comparison"),
    "Runcards": (runcards.runcards, "runcards"),
    "Parameters of the theory": (parameters.parameters, "parameters"),
    "PDFs": (pdfs.flavours, "pdf"),
    "Spin": (spin.spin, "polarised"),
    "Luminosities": (pdfs.luminosities, "unpolarised"),
    "Distances": (pdfs.distances, "pdfs"),
    "χ² and φ": (data.chi2, "data"),
    "Effective parameters": (data.effective_parameters, "prior"),
    "Replicas in each dataset": (outliers.outliers, "fit"),
    "Data and theory": (datasets.data_and_theory, "data"),
    "Kinematic coverage": (datasets.coverage, "data"),
    "Training": (replicas.training, "fit"),
    "Positivity": (pdfs.positivity, "fit"),
    "Sum rules": (pdfs.sum_rules, "unpolarised"),
    "Arc-lengths": (replicas.arc_lengths, "fit"),
    "Vetoes": (replicas.vetoes, "fit"),
    "Timing": (replicas.timing, "fit"),
}


def report(
    fit: PdfLike | Sequence[PdfLike],
    others: PdfLike | Sequence[PdfLike] = (),
    output: str | Path | None = None,
    force: bool = False,
    *,
    runcard: RuncardLike | None = None,
) -> Path:
    """Write an HTML report of any fits and PDF sets, with its figures and tables.

    If the first is a fit and there is no `runcard`, the page judges that fit, and opens with a
    verdict. Otherwise it only compares the PDFs, and opens with a summary. An earlier report in the
    same folder is replaced. No other folder ever is, unless it is empty.

    Args:
        fit: The fit or set that the others are compared with: anything that `n3fit.open_pdf`
            takes. It may also be the list of all the PDFs.
        others: PDFs to show beside it: one, or a list.
        output: The report's folder. By default a fit's report is `report` in its folder, and a
            comparison is such as `report_A_vs_B` in the working folder.
        force: Replace an earlier report even if it has been edited. If the fit's data, tables or
            theory have changed since, write what needs none of them.
        runcard: Gives the data for χ², and the theory for sets: a name, a path, a mapping or a
            `Runcard`. By default it is that of the first fit, if there is one.

    Returns:
        The page, `index.html`. Beside it are `report.json`, `figures` and `tables`.

    Example:
        >>> report("n3fit_dis_t0").parts[-2:]
        ('report_n3fit_dis_t0', 'index.html')
    """
    given: list[PdfLike] = [
        pdf
        for some in (fit, others)
        for pdf in (some if isinstance(some, list | tuple) else [some])
    ]
    if not given:
        raise InputError("Name at least one fit or PDF set.")
    first, *rest = given
    # Unlike `open_pdf`, this admits a fit in which no replica passes, so that the page can say why.
    is_judged = runcard is None and isinstance(first, str | Path) and is_fit(first)
    shown = ShownPdfs(open_fit(first) if is_judged else open_pdf(first), rest, runcard)
    _ = shown.is_polarised  # A mix of the two kinds is refused before anything is compared.
    folder = (_default_folder(shown) if output is None else Path(output)).resolve()
    check_replaceable(folder, force)
    # The matrices are small, and threads of BLAS would spend longer waiting than they save.
    with threadpool_limits(1, "blas"):
        if shown.changed_inputs and not force:
            raise ChangedInputs(f"{shown.changed_inputs} `force=True` gives a report without them.")
        if runcard is not None:
            _ = shown.compared  # A page without the χ² that was asked for would only mislead.
        return publish(folder, lambda draft: _write_page(shown, draft), force)


def _default_folder(shown: ShownPdfs) -> Path:
    if shown.is_of_fit:
        return shown.fit.path / "report"
    names = "_vs_".join(pdf.name for pdf in shown.pdfs.values())
    return Path("report_" + re.sub(r"[^A-Za-z0-9_.+-]", "_", names)[:150])


def _sections(shown: ShownPdfs) -> dict[str, Iterator[Item]]:
    has = {
        "pdf": True,
        "polarised": shown.is_polarised,
        "unpolarised": not shown.is_polarised,
        "pdfs": len(shown.labels) > 1,
        "comparison": len(shown.labels) > 1 or not shown.is_of_fit,
        "runcards": len(shown.fits) + (shown.runcard is not None) > 1,
        "data": bool(shown.data_source),
        "fit": shown.is_of_fit,
        "prior": shown.has_prior,
        "parameters": shown.is_of_fit and parameters.has_parameters(shown.fit),
    }
    return {title: section(shown) for title, (section, needs) in SECTIONS.items() if has[needs]}


def _write_page(shown: ShownPdfs, folder: Path) -> None:
    introduction: dict[str, Any] = {
        "pdfs": [(style.colour(n), shown.labels[n], pdf) for n, pdf in shown.pdfs.items()]
    }
    if shown.is_of_fit:
        name, kind, description = shown.fit.name, "fit", shown.card.get("description")
        checks = verdict.checks(shown)
        headline = verdict.headline(checks)
        introduction |= {
            "theory": look_up(shown.card, "theory", "theoryid"),
            "which": shown.fit.which,
        }
        log.info("%s: %s", name, headline)
    else:
        name, kind, description = " vs ".join(shown.labels.values()), "comparison", None
        checks, headline = [], summary.headline(shown)
        log.info("%s", headline)
    for check in checks:
        if check.grade >= Grade.WARN:
            log.info("  %-6s%s: %s", check.grade.name.lower(), check.name, check.finding)
    for index in shown.other_fits:
        with suppress(InputError):  # The page says why a runcard cannot be read.
            log.info("%s", runcards.describe_differences(shown, index))
    heading = name, kind, description, headline, checks
    sections, most = _sections(shown), shown.fit.max_cores if shown.fits else None
    write_document(folder, *heading, sections, _numbers(shown), max_cores=most, **introduction)


def _numbers(shown: ShownPdfs) -> dict[str, Any]:
    """Return the numbers for scripts, as plain dicts and lists. What cannot be had is None."""
    numbers: dict[str, Any] = dict.fromkeys(["totals", "datasets", "outliers", "differences"])
    with suppress(InputError):
        numbers["differences"] = {
            shown.labels[index]: runcards.fit_differences(shown.fit, fit)
            for index, fit in shown.other_fits.items()
        }
    with suppress(InputError):
        numbers["totals"] = [
            {"name": shown.comparison_labels[index], "theory": comparison.theory.id}
            | {"points": total.points, "chi2": total.chi2, "phi": total.phi}
            for index, comparison in shown.comparisons.items()
            for total in comparison.scores("total")
        ]
        numbers["datasets"] = [
            {"name": score.name, "points": score.points, "chi2": score.chi2}
            | {"p_value": score.p_value, "poorly_described": data.is_poor(score)}
            for score in shown.comparison.scores("dataset")
        ]
        if shown.is_of_fit:
            found = outliers.OutlierSearch(shown.comparison).outliers()
            numbers["outliers"] = [outlier._asdict() for outlier in found]
        if shown.is_of_fit and len(shown.fit.parameters):
            numbers["theory_parameters"] = shown.fit.parameters.as_json()
    return numbers
