"""Replicas that lie far from the others in a single dataset, which the total χ² can hide.

A replica's distance in a dataset is the χ² between its predictions and the replicas' median. It is
a sum of squared normal deviates, Σ λ_i z_i², whose mean k = Σ λ_i the other replicas show. A fit
passes on at most the fluctuation of its pseudodata, so no λ_i is above 1, or above `WIDEST` with a
split. The tail of such a sum is longest when the λ_i are as large as they can be, and as few. So
the limit is a quantile of λ χ²(k/λ), which shares `FALSE_ALARMS` among all replicas and datasets.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import chdtri

from n3fit.analysis.comparison import Comparison
from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.plots import style
from n3fit.plots.series import bars
from n3fit.report.data import chi2_axis, dataset_panels
from n3fit.report.document import Cell, Item, Plot, Table
from n3fit.report.shown import ShownPdfs

#: The chance that is allowed for Gaussian fluctuations to give any outlier in a whole fit.
FALSE_ALARMS = 0.01
#: The most by which replicas vary along a direction, in units of the data's variance. Training on
#: a share f of the data gives (2 − f)/f, which is 1.67 for NNPDF's.
WIDEST = 2.0
#: Of fewer replicas, none can be called the odd one.
FEWEST = 5


class Outlier(NamedTuple):
    """A replica that is an outlier in one dataset. Each χ² is per point."""

    replica: int
    dataset: str
    chi2: float
    median_chi2: float
    distance: float
    limit: float
    #: Of the mean of all replicas, and of that without the dataset's outliers.
    mean_chi2: float
    mean_chi2_without: float


def distances_and_limit(whitened: Floats, datasets: int) -> tuple[Floats, float]:
    """Take the whitened predictions (n, N) for one of this many datasets.

    Medians keep several outliers from hiding each other.
    """
    distances = np.square(whitened - np.median(whitened, axis=0)).sum(axis=1)
    count, points = whitened.shape

    def limit(mean: float) -> float:
        # A λ of at least 1 keeps deviations within the data's errors from counting. If the
        # replicas as a whole vary by more than `WIDEST`, their own width takes its place.
        width = max(min(mean, WIDEST), 1, mean / points)
        quantile = chdtri(max(mean / width, 1), FALSE_ALARMS / count / datasets)
        return float(width * quantile * (1 + np.pi / 2 / count))  # the median has an error too

    is_typical = distances <= limit(float(np.median(distances)))
    return distances, limit(float(distances[is_typical].mean()))


class OutlierSearch:
    """How each of a fit's n replicas describes each of its D datasets."""

    def __init__(self, comparison: Comparison) -> None:
        #: The replicas' numbers (n,), and the score of their mean in each dataset.
        self.replicas, self.scores = np.array(comparison.pdf.labels), comparison.scores("dataset")
        if len(self.replicas) < FEWEST:
            raise InputError(f"It takes {FEWEST} replicas to tell an outlier.")
        #: (D, n): each replica's χ²/N, and its distance from the median.
        self.chi2, self.distances = np.empty((2, len(self.scores), len(self.replicas)))
        #: (D,): the limit on the distance, and χ²/N of the mean of the replicas within it.
        self.limits, self.chi2_without = np.empty((2, len(self.scores)))
        for row, subset in enumerate(comparison.subsets("dataset").values()):
            (dataset,), metrics = subset.datasets, subset.with_theory
            predictions = comparison.predictions.members[:, subset.points]
            pulls = metrics.covariance.whiten(predictions - dataset.central)
            # A weight below 1 lets the replicas stray from a dataset as if its errors were larger.
            scale = np.sqrt(min(dataset.weight, 1))
            distances, limit = distances_and_limit(scale * pulls, len(self.scores))
            self.distances[row], self.limits[row] = distances, limit
            self.chi2[row] = np.mean(pulls**2, axis=1)
            self.chi2_without[row] = np.mean(pulls[distances <= limit].mean(axis=0) ** 2)
        self.is_outlier = self.distances > self.limits[:, None]

    def outliers(self) -> list[Outlier]:
        """Return each replica with each dataset in which it is an outlier, the furthest first."""
        found = [
            Outlier(
                replica=int(self.replicas[column]),
                dataset=self.scores[row].name,
                chi2=float(self.chi2[row, column]),
                median_chi2=float(np.median(self.chi2[row])),
                distance=float(self.distances[row, column]),
                limit=float(self.limits[row]),
                mean_chi2=self.scores[row].chi2,
                mean_chi2_without=float(self.chi2_without[row]),
            )
            for row, column in np.argwhere(self.is_outlier)
        ]
        return sorted(found, key=lambda outlier: -outlier.distance / outlier.limit)


def outliers(shown: ShownPdfs) -> Iterator[Item]:
    """Show every replica in every dataset, and list the outliers."""
    search = OutlierSearch(shown.comparison)
    yield (
        "The vetoes judge a replica's total χ², in which one dataset counts for little. Here each "
        "dataset is judged alone. A replica's distance is the χ² between its predictions and the "
        "median of all replicas. It is an outlier beyond a limit that Gaussian fluctuations would "
        f"cross in at most about {FALSE_ALARMS:.0%} of fits, counting all replicas and datasets. "
        "Outliers stay in the bands."
    )
    found = search.outliers()
    if found:
        header = ["Replica", "Dataset", "χ²/N", "Median χ²/N", "Distance", "Limit"]
        header += ["χ²/N of the mean", "Without the outliers"]
        yield Table("outliers", "The outliers.", header, found, ".2f", marked=range(len(found)))
    caption = (
        f"Each of the {shown.fit.which}, in each dataset. Outliers carry their numbers. The names "
        "of datasets that the mean describes poorly are in bold."
    )
    yield Plot("replicas_by_dataset", caption, partial(_figure, search))
    rows: list[list[Cell]] = [
        [score.name, int(number), float(chi2), float(distance), float(search.limits[row])]
        for row, score in enumerate(search.scores)
        for number, chi2, distance in sorted(
            zip(search.replicas, search.chi2[row], search.distances[row], strict=True)
        )
    ]
    caption, folded = "Every replica in every dataset.", "The numbers for each replica and dataset"
    header = ["Dataset", "Replica", "χ²/N", "Distance", "Limit"]
    yield Table("replicas_by_dataset", caption, header, rows, folded=folded)


def _figure(search: OutlierSearch) -> Figure:
    figure, (left, right) = dataset_panels(search.scores)
    shares = (search.distances / search.limits[:, None]).clip(1e-3)
    rows, is_outlier = np.indices(shares.shape)[0], search.is_outlier
    for ax, values in ((left, search.chi2), (right, shares)):
        # One broken line for each replica is far quicker to draw than a marker for each value.
        heights = bars(rows[:, 0], rows[:, 0] - 0.24, rows[:, 0] + 0.24)[1]
        places = np.where(is_outlier, np.nan, values).T.repeat(3, axis=1)
        strokes = [np.column_stack([each, heights]) for each in places]
        ax.add_collection(LineCollection(strokes, color=style.colour(0), linewidth=1, alpha=0.6))
        ax.plot(values[is_outlier], rows[is_outlier], "o", color=style.colour(1), markersize=5)
    for row in np.flatnonzero(is_outlier.any(axis=1)).tolist():
        numbers = sorted(search.replicas[is_outlier[row]].tolist())
        label = ", ".join(map(str, numbers if len(numbers) <= 3 else [*numbers[:3], "…"]))
        place = shares[row].max(), row
        right.annotate(label, place, (5, 0), textcoords="offset points", va="center", fontsize=8)
    means = [score.chi2 for score in search.scores]
    left.plot(means, rows[:, 0], "D", color="black", markersize=3.5, fillstyle="none")
    chi2_axis(left)
    right.axvline(1, color=style.GREY, linewidth=0.8)
    # The outliers' numbers need room to the right of them.
    end = 20 * shares.max() if is_outlier.any() else 2
    right.set(xlim=(8e-4, end), xlabel="Distance / limit (at least 0.001)")
    style.logarithmic(right, "x")
    stroke = Line2D([], [], color=style.colour(0), marker="|", markersize=7, alpha=0.6, ls="")
    style.legend(figure, [stroke, *left.lines[:2]], ["Replica", "Outlier", "Mean prediction"])
    return figure
