"""A PDF set beside the data of a runcard: each member's predictions, and their χ² and φ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from n3fit.analysis.shifts import Shifts, best_shifts
from n3fit.data.patterns import choose_datasets
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION_FROM_PARTONS
from n3fit.pdf.single import require_polarisation
from n3fit.pdf.uncertainty import Uncertain
from n3fit.problem.inputs import DATA, Inputs
from n3fit.problem.problem import Problem
from n3fit.problem.subset import DatasetSubset
from n3fit.theory import Observable, TheoryCard, common_grid

if TYPE_CHECKING:
    import pandas as pd

    from n3fit.analysis.pdf_set import PDFSet

GROUPINGS = ("dataset", "experiment", "process", "total", "replica")


@dataclass(frozen=True)
class Score:
    """How a PDF's central prediction describes some of the data."""

    name: str
    points: int
    #: Per point, with the experimental and any theory covariance, and no weights.
    chi2: float
    #: NaN for a single member.
    phi: float

    @property
    def p_value(self) -> float:
        """The chance of this χ², or a higher one, if the predictions were the truth."""
        return float(chdtrc(self.points, self.chi2 * self.points))

    @property
    def sigmas(self) -> float:
        """How far χ²/N lies above 1, in units of √(2/N)."""
        return float((self.chi2 - 1) / np.sqrt(2 / self.points))


class Comparison:
    """The predictions of `pdf` for a problem's data, from the exact tables.

    They are the problem's tables, unless `theory` and `observables` give another theory's.
    """

    def __init__(
        self,
        pdf: "PDFSet",
        inputs: Inputs,
        problem: Problem,
        theory: TheoryCard | None = None,
        observables: Sequence[Observable] = (),
    ) -> None:
        self.pdf, self.inputs, self.problem = pdf, inputs, problem
        self.theory = theory or inputs.theory
        if pdf.is_polarised != (polarised := inputs.card.is_polarised):
            q0 = self.theory.q0
            require_polarisation(pdf.member(0), q0, polarised=polarised, user="The runcard")
        if observables:
            problem = replace(problem, observables=tuple(observables), x=common_grid(observables))
        #: The FK tables of each dataset, in `theory`.
        self.observables = problem.observables
        #: Each member's xf (M, x, 14) in the evolution basis, at the nodes of the tables.
        self.xf = pdf.partons(np.minimum(problem.x, 1), self.theory.q0) @ EVOLUTION_FROM_PARTONS.T
        with np.errstate(divide="ignore", invalid="ignore"):
            changes = pdf.own_changes(inputs, self.theory.id, self.problem)
            #: For all N points. A fit's replicas have their own values of any fitted parameters.
            self.predictions = Uncertain(problem.predict(self.xf) + changes, pdf.rule)
        if not np.isfinite(self.predictions.members).all():
            raise InputError(f"Some predictions of {pdf.name} are not finite.")
        self._subsets: dict[str, dict[str, DatasetSubset]] = {}
        self._scores: dict[str, list[Score]] = {}

    def beside(
        self,
        pdf: "PDFSet",
        theory: TheoryCard | None = None,
        observables: Sequence[Observable] = (),
    ) -> "Comparison":
        """Compare another PDF with the same data, without factorising their covariances again."""
        other = Comparison(pdf, self.inputs, self.problem, theory, observables)
        other._subsets = self._subsets
        return other

    def subsets(self, by: str) -> dict[str, DatasetSubset]:
        """Return the data of each dataset, experiment or process, or the "total", by name."""
        if by not in self._subsets:
            infos = self.inputs.infos[DATA]
            names = {
                "dataset": [info.name for info in infos],
                "experiment": [info.experiment for info in infos],
                "process": [info.process for info in infos],
                "total": ["Total"] * len(infos),
            }[by]
            self._subsets[by] = {
                name: DatasetSubset(self.problem, np.array(names) == name)
                for name in dict.fromkeys(names)
            }
        return self._subsets[by]

    def release(self, by: str) -> None:
        """Free the covariances of these `subsets`. Any `scores` that they gave are kept."""
        self._subsets.pop(by, None)

    def scores(self, by: str) -> list[Score]:
        """Score each of the `subsets`. Each keeps all the correlations among its own points."""
        if by not in self._scores:
            central, scores = self.predictions.central, []
            sample = self.pdf.rule.as_replicas(self.predictions.members)
            for name, subset in self.subsets(by).items():
                metrics = subset.with_theory
                phi = metrics.phi(sample) if len(self.pdf) > 1 else np.nan
                scores.append(Score(name, metrics.size, float(metrics.chi2(central)), phi))
            self._scores[by] = scores
        return list(self._scores[by])

    def shifts(self, dataset: str | Sequence[str], *, t0: bool = False) -> Shifts:
        """Return what `PDFSet.shifts` describes."""
        names = choose_datasets(self.inputs.infos[DATA], dataset)
        each = self.subsets("dataset")
        subset = each[names[0]]
        if len(names) > 1:
            subset = DatasetSubset(self.problem, [name in names for name in each])
        return best_shifts(subset, self.predictions.central, t0=t0)

    def table(self, by: str) -> "pd.DataFrame":
        """Return what `PDFSet.chi2` describes."""
        import pandas as pd

        if by not in GROUPINGS:
            raise InputError(f"`by` is one of {', '.join(GROUPINGS)}, not {by!r}.")
        if by == "replica":
            data, members = self.subsets("total")["Total"], self.predictions.members
            columns = {
                "chi2": data.with_theory.chi2(members),
                "chi2_t0": data.unweighted.chi2(members),
            }
            index = pd.Index(self.pdf.labels, name=by)
            return pd.DataFrame({"points": data.with_theory.size, **columns}, index).sort_index()
        table = pd.DataFrame(self.scores(by)).set_index("name").rename_axis(by)
        central = self.predictions.central
        t0 = [float(subset.unweighted.chi2(central)) for subset in self.subsets(by).values()]
        table.insert(2, "chi2_t0", np.array(t0))
        return table
