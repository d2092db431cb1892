"""The section on the parameters of the theory, fitted or implied by a theory covariance."""

from collections.abc import Iterator
from functools import partial

from n3fit.analysis.fit import Fit
from n3fit.analysis.flexible_pdfs import Estimates
from n3fit.analysis.parameters import covariance_estimates
from n3fit.plots.parameters import (
    X,
    correlations_figure,
    power_corrections,
    power_corrections_figure,
)
from n3fit.report.document import Cell, Item, Plot, Table
from n3fit.report.shown import ShownPdfs

#: The most parameters whose correlations with the PDFs are drawn.
MOST_DRAWN = 6


def has_parameters(fit: Fit) -> bool:
    """Tell whether a fit has any, from what its folder holds as it is."""
    return bool(fit.stored.replicas[0].parameters) or _has_nuisances(fit)


def parameters(shown: ShownPdfs) -> Iterator[Item]:
    shown.require_replicas()
    yield from parameter_items(shown.fit)


def parameter_items(fit: Fit) -> Iterator[Item]:
    """Yield the tables and figures of a fit's parameters."""
    if len(found := fit.parameters):
        caption = "The mean and the standard deviation of the replicas, each of which has its own."
        if found.is_joint:
            caption += (
                " Flexible PDFs take out the pull of the network's smoothness and of positivity."
            )
        free = found.with_flexible_pdfs() if found.is_joint else None
        yield _values("parameters", caption, found.estimates, free)
    if _has_nuisances(fit):
        caption = "What the theory covariance stands for, found from the replicas' predictions."
        yield _values("covariance_parameters", caption, covariance_estimates(fit))
    if curves := power_corrections(fit):
        caption = "The power corrections. Where there are no data, the band is that of the prior."
        yield Plot("power_corrections", caption, partial(power_corrections_figure, curves))
    if len(found):
        rows: list[list[Cell]] = [
            [n, *v] for n, v in zip(fit.labels, found.members.tolist(), strict=True)
        ]
        header, folded = ["Replica", *found.names], "Each replica's values"
        yield Table("parameters_by_replica", "", header, rows, ".6g", folded=folded)
    if not (fitted := found.fitted):
        return
    is_many = len(fitted) > MOST_DRAWN
    if len(fitted) > 1:
        rows = [list(row) for row in found.correlations().itertuples()]
        folded = "Their correlations" if is_many else ""
        caption = (
            f"Their correlations, each with a Monte Carlo error of up to {len(fit) ** -0.5:.2f}."
        )
        yield Table("parameter_correlations", caption, ["", *fitted], rows, ".2f", folded=folded)
    # The nodes of a power correction come after `theory_parameters`, and have a figure above.
    drawn = [index for index, name in enumerate(fitted) if "(" not in name][:MOST_DRAWN]
    if drawn:
        figure = partial(
            correlations_figure, [fitted[n] for n in drawn], found.pdf_correlations(X)[drawn]
        )
        yield Plot(
            "parameter_pdf_correlations", f"Correlations with the PDFs at {fit.q0:g} GeV.", figure
        )
    caption = (
        "How each dataset pulls each parameter, in units of its error. If the dataset's points "
        "were moved onto the fit's predictions, the parameter would move by minus that much. "
        f"Each pull has a Monte Carlo error of roughly {2 * len(fit) ** -0.5:.1f}."
    )
    rows = [list(row) for row in found.pulls().itertuples()]
    folded = "Each dataset's pulls" if is_many else ""
    yield Table("parameter_pulls", caption, ["Dataset", *fitted], rows, ".2f", folded=folded)


def _has_nuisances(fit: Fit) -> bool:
    config = fit.stored.runcard().get("theorycovmatconfig")
    names = str(config.get("point_prescriptions")) if isinstance(config, dict) else ""
    return "alphas" in names or "power corrections" in names


def _values(name: str, caption: str, found: Estimates, free: Estimates | None = None) -> Table:
    header = ["Parameter", "Value", "Error"]
    rows: list[list[Cell]] = [[key, *found[key]] for key in found.names]
    if free:
        header += ["Value with flexible PDFs", "Error with flexible PDFs"]
        for key, row in zip(found.names, rows, strict=True):
            row += free[key] if key in free.names else [None, None]
    return Table(name, caption, header, rows, ".4g")
