"""The sections that show each dataset beside its predictions, and where the data lie."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from n3fit.errors import listed
from n3fit.pdf.uncertainty import Uncertain
from n3fit.plots import style
from n3fit.plots.coverage import draw_coverage, leading_order
from n3fit.plots.slices import SlicesFigure
from n3fit.report.data import is_poor
from n3fit.report.document import Cell, Gap, Item, Plot, Table
from n3fit.report.shown import ShownPdfs


def data_and_theory(shown: ShownPdfs) -> Iterator[Item]:
    """Show each dataset beside the predictions of every PDF."""
    labels = list(shown.comparison_labels.values())
    yield (
        "The data are not shifted by their correlated errors, and their bars are the whole "
        "experimental uncertainty σ. So a common offset may cost little χ². Predictions carry "
        "their 68% PDF uncertainty. Poorly described datasets are shown at once; click a line to "
        "see any other."
    )
    rows: list[list[Cell]] = []
    figure = SlicesFigure()
    subsets, scores = shown.comparison.subsets("dataset"), shown.comparison.scores("dataset")
    # Any fault in the kinematics ends the section here, and not while the figures are drawn.
    for score, (info, _) in zip(scores, shown.kinematics, strict=True):
        name, subset = score.name, subsets[score.name]
        predictions = {
            index: Uncertain(comparison.predictions.members[:, subset.points], comparison.pdf.rule)
            for index, comparison in shown.comparisons.items()
        }
        draw = partial(figure.draw, info, subset, predictions, labels)
        summary = f"{name}: N = {score.points}, χ²/N = {score.chi2:.2f}"
        yield Plot(f"data_{name}", f"{summary}.", draw, "" if is_poor(score) else summary)

        columns = [subset.experimental.data, np.sqrt(subset.experimental.covariance.diagonal())]
        for prediction in predictions.values():
            columns += [prediction.central, prediction.band.sigma]
        indices, numbers = subset.datasets[0].kept.tolist(), np.transpose(columns).tolist()
        rows += [[name, index, *row] for index, row in zip(indices, numbers, strict=True)]
    caption = "Every point. Its index counts from 0, before cuts."
    header = ["Dataset", "Index", "Data", "σ"]
    header += [f"{what} {label}" for label in labels for what in ("Theory", "PDF σ")]
    folded = "The numbers for every point"
    yield Table("data_and_theory", caption, header, rows, ".4g", folded=folded)


def coverage(shown: ShownPdfs) -> Iterator[Item]:
    """Show where the data lie in x and Q², by leading-order kinematics."""
    processes, unknown = defaultdict(list), []
    for info, kinematics in shown.kinematics:
        points = leading_order(info.name, kinematics)
        if points is None:
            unknown.append(info.name)
        else:
            processes[info.process].append(points)
    if unknown:
        yield Gap(f"The variables of {listed(unknown)} do not give x and Q², so they are left out.")
    if processes:
        figure, (ax,) = style.panels(1, 1, height=5)
        style.legend(figure, draw_coverage(ax, processes), list(processes))
        caption = (
            "The points that pass the cuts. A hadronic point appears at the momentum fractions of "
            "both its partons, estimated at leading order; if its rapidity is not measured, at "
            "zero rapidity."
        )
        yield Plot("kinematic_coverage", caption, figure)
