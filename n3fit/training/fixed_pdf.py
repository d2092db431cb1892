"""The solver of `fixed_pdf_fit`: a replica keeps its PDF, and fits only the theory's parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from n3fit.arrays import Floats, Weights
from n3fit.model.parameters import split_weights
from n3fit.problem.replica import ReplicaData, replica_chi2s
from n3fit.training.objective import Objective
from n3fit.training.solver import Progress, Result

#: Slopes are finite differences over this share of a parameter's unit.
STEP = 1e-6


class State(NamedTuple):
    weights: Weights
    is_done: bool = False


class FixedPdf:
    """A `Solver`. It takes one step, which finds the minimum on the exact tables."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def init(self, replica: ReplicaData, weights: Weights) -> State:
        return State(weights)

    def batch(self, state: State) -> int:
        return 1

    def step(self, replicas: Sequence[ReplicaData], states: Sequence[State]) -> list[State]:
        return [State(self._minimum(replicas[0], states[0].weights), is_done=True)]

    def done(self, state: State) -> bool:
        return bool(state.is_done)

    def progress(self, replica: ReplicaData, state: State) -> Progress:
        return Progress(replica.number, 0, np.nan)

    def result(self, replica: ReplicaData, state: State) -> Result:
        return self._objective.result(replica, state.weights, 1)

    def _minimum(self, replica: ReplicaData, weights: Weights) -> Weights:
        problem, response = self._objective.problem, self._objective.problem.response
        (pdf, first), (chi2, _) = split_weights(weights, response), replica_chi2s(problem, replica)
        rows = response.theory_rows(problem.x, self._objective.evaluate([weights])[0].xf[None])

        def residuals(w: Floats) -> Floats:
            """Return (residuals, n) for n sets of weights (n, K)."""
            trials = first._replace(w=w)
            differences = (replica.data - response.predict(rows, trials.values(response))).T
            blocks = enumerate(problem.covariance.blocks)
            whitened = [chi2.whiten(index, differences[block.points]) for index, block in blocks]
            return np.vstack([*whitened, trials.prior_residuals.T])

        def slopes(w: Floats) -> Floats:
            around = residuals(np.vstack([w, w + STEP * np.eye(len(w))]))
            return (around[:, 1:] - around[:, :1]) / STEP

        def at(w: Floats) -> Floats:
            return residuals(w[None])[:, 0]

        found = optimize.least_squares(at, np.zeros(len(first.w)), slopes, method="lm")
        return first._replace(w=found.x).after(pdf)
