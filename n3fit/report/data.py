"""The section on χ² and φ."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from n3fit.analysis.comparison import Comparison, Score
from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.plots import style
from n3fit.problem.problem import Problem
from n3fit.report.document import Cell, Item, Plot, Table
from n3fit.report.shown import ShownPdfs

#: A dataset is poorly described if its χ²/N is above the first, and less likely than the second.
POOR_CHI2, POOR_PROBABILITY = 1.5, 0.001
#: Fewer replicas give the number of effective parameters no error.
FEWEST_TO_COUNT = 3


def is_poor(score: Score) -> bool:
    return score.chi2 > POOR_CHI2 and score.p_value < POOR_PROBABILITY


def poorly_described(comparison: Comparison) -> list[Score]:
    """Return the datasets that the central prediction describes poorly, the worst first."""
    return sorted(filter(is_poor, comparison.scores("dataset")), key=lambda score: -score.sigmas)


def covariance_name(problem: Problem) -> str:
    """Say which covariance a `Score` has."""
    return "experimental" if problem.fitting_theory is None else "experimental and theory"


def weighted_chi2(problem: Problem, predictions: Floats) -> Floats:
    """Return χ²/N with the covariance that the fit minimised, which has t0 and weights."""
    return problem.covariance.chi2(problem.data - predictions) / len(problem.data)


def chi2(shown: ShownPdfs) -> Iterator[Item]:
    """Show χ² and φ of every PDF: in total, by experiment and by dataset."""
    labels, problem = shown.comparison_labels, shown.comparison.problem
    first, name = next(iter(labels.items()))
    yield (
        f"χ² is that of the central prediction, with the {covariance_name(problem)} covariance: "
        "no t0, no weights and no PDF uncertainty. Each row keeps all correlations among its own "
        "points, so rows do not add up to the total. φ is the PDF uncertainty of the predictions, "
        "in units of that one."
    )
    if len(shown.labels) > 1 or not shown.is_of_fit:
        yield _whose_theory(shown)
    yield from shown.comparison_gaps
    yield _totals(shown)

    rows: list[list[Cell]] = [
        [score.name, score.points, score.chi2, score.sigmas, f"{score.p_value:.0e}"]
        for score in poorly_described(shown.comparison)
    ]
    if rows:
        caption = (
            f"The datasets that {name} describes poorly. The p-value is the chance of "
            "so high a χ² if theory and data agreed."
        )
        header = ["Poorly described", "Points", "χ²/N", "Standard deviations above 1", "p-value"]
        yield Table("poorly_described", caption, header, rows, ".2f", marked=range(len(rows)))

    for by in ("experiment", "dataset"):
        scores = {index: comparison.scores(by) for index, comparison in shown.comparisons.items()}
        caption, figure = f"χ²/N and φ of each {by}.", partial(_score_figure, scores, labels)
        yield Plot(f"chi2_{by}s", f"{caption} {name} describes those in bold poorly.", figure)
        columns = [scores[index] + shown.comparisons[index].scores("total") for index in scores]
        rows = [
            [row[0].name, row[0].points, *(s.chi2 for s in row), *(s.phi for s in row)]
            for row in zip(*columns, strict=True)
        ]
        header = [f"{what} {label}" for what in ("χ²/N", "φ") for label in labels.values()]
        yield Table(
            f"chi2_{by}s",
            f"{caption} Marked rows are poorly described by {name}.",
            [by.capitalize(), "Points", *header],
            rows,
            marked=[row for row, score in enumerate(scores[first]) if is_poor(score)],
            folded="The numbers for each dataset" if by == "dataset" else "",
        )


def effective_parameters(shown: ShownPdfs) -> Iterator[Item]:
    """Count the parameters that the data determine, from the spread of the predictions."""
    shown.require_replicas()
    comparison = shown.comparison
    if (count := len(comparison.pdf)) < FEWEST_TO_COUNT:
        raise InputError(f"It takes {FEWEST_TO_COUNT} replicas to count the effective parameters.")
    deviations = comparison.pdf.rule.deviations(comparison.predictions.members)
    rows: list[list[Cell]] = []
    for name, subset in (comparison.subsets("dataset") | comparison.subsets("total")).items():
        terms = subset.unweighted.covariance.chi2(deviations[:, subset.points])  # (replicas,)
        rows.append([name, subset.unweighted.size, float(terms.sum())])
    # The last subset is the total, and its terms are nearly independent.
    error = np.sqrt(count) * terms.std(ddof=1)
    yield (
        f"The data determine {terms.sum():.1f} ± {error:.1f} combinations of the network's "
        "weights, and the prior fixes the rest. This number is tr(C⁻¹V), where C is the t0 "
        "covariance of the data and V that of the replicas' predictions. A combination counts as "
        "1 if the data fix it far better than the prior does, and as 0 if far worse. The error is "
        f"that of a sample of {count} replicas."
    )
    if comparison.problem.has_weights:
        yield "The datasets' weights change V and are not in C, so the count is only a rough one."
    caption = (
        "The same for each dataset, with its own covariance: its share of the parameters that all "
        "data determine together. Correlations between datasets keep these from adding up exactly."
    )
    header, folded = ["Dataset", "Points", "Effective parameters"], "The numbers for each dataset"
    yield Table("effective_parameters", caption, header, rows, ".2f", folded=folded)


def _whose_theory(shown: ShownPdfs) -> str:
    theory = shown.comparison.inputs.theory
    text = f"The data, their cuts and their covariance are those of {shown.data_source}."
    if shown.fits:
        text += " Each fit has its own theory and C-factors."
    if len(shown.fits) < len(shown.labels):
        text += (
            f" An LHAPDF set is taken at Q = {theory.q0:g} GeV and put through the tables of "
            f"theory {theory.id}, which puts it at a disadvantage if it was fitted with another "
            "theory, such as another α_s."
        )
    return text


def _totals(shown: ShownPdfs) -> Table:
    problem = shown.comparison.problem
    caption = "All points. The fitting covariance has t0."
    if shown.runcard and not shown.runcard.datacuts.t0pdfset:
        caption += f" The runcard names no t0 PDF, so that is {shown.labels[0]}."
    header = ["PDF", "Points", f"χ²/N, {covariance_name(problem)}", "χ²/N, fitting covariance"]
    if problem.has_weights:
        caption += " The weighted χ², which a fit minimises, also has the datasets' weights."
        header.append("Weighted χ²/N")
    rows: list[list[Cell]] = []
    for index, label in shown.comparison_labels.items():
        comparison = shown.comparisons[index]
        (total,), central = comparison.scores("total"), comparison.predictions.central
        chi2s = [total.chi2, float(problem.chi2(central) / total.points)]
        if problem.has_weights:
            chi2s.append(float(weighted_chi2(problem, central)))
        rows.append([label, total.points, *chi2s, total.phi, str(comparison.theory.id)])
    return Table("chi2_total", caption, [*header, "φ", "Theory"], rows)


def _score_figure(scores: dict[int, list[Score]], labels: dict[int, str]) -> Figure:
    figure, (left, right) = dataset_panels(next(iter(scores.values())))
    for index, column in scores.items():
        for ax, values in ((left, [s.chi2 for s in column]), (right, [s.phi for s in column])):
            ax.plot(
                values, range(len(column)), "osD^v"[index % 5], markersize=5,
                color=style.colour(index), fillstyle="none" if index else "full", zorder=20 - index,
            )  # fmt: skip
    style.legend(figure, list(left.lines), list(labels.values()))
    chi2_axis(left)
    right.set(xlim=(0, None), xlabel="φ")
    return figure


def dataset_panels(scores: Sequence[Score]) -> tuple[Figure, list[Axes]]:
    """Return two panels with a row for each score. The names of the poor ones are bold."""
    labels = [style.literal(score.name[:48]) for score in scores]
    left = 0.3 + 0.082 * max(map(len, labels))
    figure, panels = style.panels(2, 2, 0.4 + 0.2 * len(scores), left=left)
    rows = range(len(scores))
    for ax in panels:
        ax.set(ylim=(len(scores) - 0.3, -0.7), yticks=[])
        ax.hlines(rows, 0, 1, "#e4e4e4", transform=ax.get_yaxis_transform(), zorder=0)
    panels[0].set_yticks(rows, labels, fontsize=8)
    panels[0].tick_params(axis="y", length=0)
    for label, score in zip(panels[0].get_yticklabels(), scores, strict=True):
        label.set_fontweight("bold" if is_poor(score) else "normal")
    return figure, panels


def chi2_axis(ax: Axes) -> None:
    """Scale and label the x axis for the χ²/N that have been drawn."""
    ax.set(xlim=(0, None), xlabel="χ²/N")
    ax.axvline(1, color=style.GREY, linewidth=0.8)
    end = ax.get_xlim()[1]
    if end > 6:
        ax.set_xscale("symlog", linthresh=2, linscale=1.5)
        ticks = [tick for tick in (0, 1, 2, 5, 10, 100, 1000) if tick <= end]
        ax.set_xticks(ticks, map(str, ticks))
        ax.set(xlim=(0, 1.3 * end), xlabel="χ²/N (logarithmic above 2)")
