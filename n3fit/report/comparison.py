"""Every ensemble's predictions for the fit's data, from the exact tables, and their χ² and φ.

φ² = (⟨χ²[T]⟩ − χ²[⟨T⟩]) / N = tr(C⁻¹ cov T) / N measures the PDF uncertainty of the predictions
in units of the experimental one. The second form holds for Hessian sets too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import covariance
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION_FROM_PARTONS
from n3fit.pdf.ensemble import Ensemble
from n3fit.problem.inputs import Inputs
from n3fit.problem.loading import load_problem


@dataclass(frozen=True)
class Score:
    """How the ensembles, by their numbers, describe some points. Each χ² is per point."""

    name: str
    points: int
    #: Of the central prediction, with the experimental and any theory covariance, and no weights.
    chi2: dict[int, float]
    phi: dict[int, float]


class Comparison:
    """Ensembles go by their numbers in the report; 0 is the fit, whose runcard gave `inputs`."""

    def __init__(self, inputs: Inputs, ensembles: dict[int, Ensemble]) -> None:
        self.inputs, self.problem = inputs, load_problem(inputs)
        self._ensembles = ensembles
        #: Each member's xf (M, len(problem.x), 14) in the evolution basis, and predictions (M, N).
        self.xf: dict[int, Floats] = {}
        self.predictions: dict[int, Floats] = {}
        #: Why some ensembles have none.
        self.gaps: list[str] = []
        for index, ensemble in ensembles.items():
            try:
                self.xf[index], self.predictions[index] = self._predict(ensemble)
            except InputError as error:
                if index == 0:
                    raise
                self.gaps.append(f"{ensemble.name} is not compared with the data. {error}")

        datasets = self.problem.datasets
        self._owners = np.repeat(np.arange(len(datasets)), [len(d.central) for d in datasets])
        self.datasets = [self._score(d.name, [index]) for index, d in enumerate(datasets)]
        self.experiments = [
            self._score(name, [i for i, d in enumerate(datasets) if d.experiment == name])
            for name in dict.fromkeys(d.experiment for d in datasets)
        ]
        self.total = self._score("Total", range(len(datasets)))

    @property
    def kind(self) -> str:
        """The covariance of the scores, in words."""
        return "experimental" + " and theory" * (self.problem.fitting_theory is not None)

    def points(self, datasets: Sequence[int]) -> Ints:
        """Return where the points of these datasets are among all N."""
        return np.flatnonzero(np.isin(self._owners, datasets))

    def fitting_chi2(self, predictions: Floats) -> Floats:
        """Return χ²/N with the fit's covariance, which has t0, but without weights."""
        return self.problem.chi2(predictions) / len(self.problem.data)

    def weighted_chi2(self, predictions: Floats) -> Floats:
        """Return χ²/N with the covariance that the fit minimised: t0 and weights."""
        return self.problem.covariance.chi2(self.problem.data - predictions) / self.total.points

    def _predict(self, ensemble: Ensemble) -> tuple[Floats, Floats]:
        partons = ensemble.partons(np.minimum(self.problem.x, 1), self.inputs.theory.q0)
        xf = partons @ EVOLUTION_FROM_PARTONS.T
        # In batches, since a hadronic table makes products of hundreds of kilobytes per member.
        batches = np.array_split(xf, -(-len(xf) // 128))
        with np.errstate(divide="ignore", invalid="ignore"):
            predictions = np.concatenate([self.problem.predict(batch) for batch in batches])
        if not np.isfinite(predictions).all():
            raise InputError(f"Some predictions of {ensemble.name} are not finite.")
        return xf, predictions

    def _score(self, name: str, datasets: Sequence[int]) -> Score:
        points = self.points(datasets)
        matrix = covariance([self.problem.datasets[index] for index in datasets], weighted=False)
        if (theory := self.problem.fitting_theory) is not None:
            matrix = matrix.plus(theory[np.ix_(points, points)])
        chi2, phi = {}, {}
        for index, predictions in self.predictions.items():
            ensemble, values = self._ensembles[index], predictions[:, points]
            residuals = self.problem.data[points] - ensemble.central(values)
            chi2[index] = float(matrix.chi2(residuals)) / len(points)
            phi[index] = np.nan
            if ensemble.size > 1:
                spread = matrix.chi2(ensemble.deviations(values)).sum()
                phi[index] = float(np.sqrt(spread / len(points)))
        return Score(name, len(points), chi2, phi)
