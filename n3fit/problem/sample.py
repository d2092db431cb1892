"""Judging an ensemble's predictions on some of a problem's datasets."""

import math
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Floats, Mask
from n3fit.data import Covariance, covariance
from n3fit.problem.problem import Problem

#: This many replicas stand in for the truth, in turn.
STAND_INS = 20


@dataclass(frozen=True)
class Sample:
    """Some of a problem's points. Its methods take predictions for all of them, (replicas, N)."""

    points: Mask
    data: Floats
    fitting: Covariance
    experimental: Covariance

    @classmethod
    def of(cls, problem: Problem, datasets: Mask, *, weighted: bool = True) -> "Sample":
        """`weighted` says whether `fitting` has the datasets' weights; `experimental` never has."""
        points = problem.points(datasets)
        plain = covariance([problem.datasets[n] for n in np.flatnonzero(datasets)], weighted=False)
        fitting = problem.covariance if weighted else problem.unweighted_covariance
        return cls(points, problem.data[points], fitting.select(points), plain)

    def chi2(self, predictions: Floats, experimental: bool = False) -> Floats:
        """Return χ²/N of each row."""
        matrix = self.experimental if experimental else self.fitting
        return matrix.chi2(self.data - predictions[..., self.points]) / len(self.data)

    def phi(self, predictions: Floats) -> float:
        """Return √(⟨χ²⟩ − χ² of the mean), per point."""
        deviations = (predictions - predictions.mean(axis=0))[:, self.points]
        return math.sqrt(self.experimental.chi2(deviations).mean() / len(self.data))

    def with_pdf_covariance(
        self, predictions: Floats, experimental: bool = True
    ) -> tuple[float, float]:
        """Return χ²/N and −ln L/N of the mean, with the replicas' covariance added."""
        own, size = predictions[:, self.points], len(self.data)
        mean, matrix = own.mean(axis=0), self.experimental if experimental else self.fitting
        # The replicas' covariance has a low rank, so only a matrix of their number is factorised.
        residual = matrix.whiten(self.data - mean)
        spread = matrix.whiten(own - mean) / math.sqrt(max(len(own) - 1, 1))
        inner, overlap = np.eye(len(own)) + spread @ spread.T, spread @ residual
        chi2 = float(residual @ residual - overlap @ np.linalg.solve(inner, overlap))
        # A datum of zero cannot be the unit, and any other only shifts the loss by a constant.
        units = np.where(self.data == 0, 1, np.abs(self.data))
        log_determinant = float(np.linalg.slogdet(inner)[1] - 2 * np.log(units).sum())
        log_determinant += matrix.log_determinant()
        return chi2 / size, (math.log(2 * math.pi) + (log_determinant + chi2) / size) / 2

    def faithful_chi2(self, predictions: Floats) -> tuple[float, float]:
        """Return the mean and the scatter of χ²/N with the PDF covariance, for a faithful fit.

        The mean is above 1, since few replicas span only a part of the PDF uncertainty. Each of
        some replicas stands in for the truth, at d from the mean of the rest, whose covariance is
        Σ. Data with noise of the fitting covariance C then have, on average,

            χ² = tr[(C + Σ)⁻¹ C] + dᵀ (C + Σ)⁻¹ d.
        """
        own, size = self.fitting.whiten(predictions[:, self.points]), len(self.data)
        values = []
        for place, truth in enumerate(own[:STAND_INS]):
            rest = np.delete(own, place, 0)
            spread = (rest - rest.mean(axis=0)) / math.sqrt(max(len(rest) - 1, 1))
            inverse = np.linalg.inv(np.eye(len(rest)) + spread @ spread.T)
            overlap = spread @ (miss := truth - rest.mean(axis=0))
            noise = size - len(rest) + np.trace(inverse)
            values.append((noise + miss @ miss - overlap @ inverse @ overlap) / size)
        mean = float(np.mean(values))
        # A χ² with the non-centrality λ = N (mean − 1) has the variance 2N + 4λ.
        return mean, math.sqrt(np.var(values) + (2 + 4 * max(mean - 1, 0)) / size)
