"""The solver of `fixed_pdf_fit`: a replica keeps its PDF, and fits only the theory's parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from n3fit.arrays import Floats, Weights
from n3fit.errors import InputError, listed
from n3fit.flavours import PARTON_IDS, PARTONS_FROM_EVOLUTION
from n3fit.model.architecture import Architecture
from n3fit.model.parameters import split_weights
from n3fit.problem.replica import ReplicaData, replica_chi2s
from n3fit.replicas.stored import StoredFit, read_fit
from n3fit.runcard import Runcard, locate
from n3fit.training.objective import Objective, PdfEvaluator
from n3fit.training.solver import Progress, Result, Status

#: Slopes are finite differences over this share of a parameter's unit.
STEP = 1e-6
#: Loaded weights must give the light partons' xf to within this, at x > 0.01. It allows for the
#: coarser integrals in NNPDF's sum rules.
SAME_PDF = 0.01


def earlier_fit(card: Runcard) -> StoredFit:
    """Return the fit whose PDFs are kept."""
    assert card.load_weights_from_fit is not None
    return read_fit(locate(card, card.load_weights_from_fit), quiet=True)


def require_same_pdfs(
    card: Runcard, architecture: Architecture, q0: float, weights: Mapping[int, Weights]
) -> None:
    """Refuse replicas' weights that give another PDF here than they did in the earlier fit.

    Their file does not record the activations, the basis, the sum rules or the feature scaling.
    """
    fit = earlier_fit(card)
    where = f"load_weights_from_fit: {fit.path}"
    if lacking := weights.keys() - {replica.number for replica in fit.replicas}:
        raise InputError(f"{where} has no sound replica {min(lacking)}. Fit it there again.")
    first = next((r for r in fit.replicas if r.converged and r.number in weights), None)
    if first is None:
        return
    own = [e.name for e in card.theory_parameters] + [e.name for e in card.simu_parameters]
    if lost := [name for name in first.parameters if name == "alphas" or name not in own]:
        raise InputError(
            f"{where} has PDFs that belong to its own values of {listed(lost, 3)}, which this fit "
            "would not keep. Name a fit without those parameters."
        )
    if not np.isclose(first.q20, q0**2):
        raise InputError(
            f"{where} has its PDFs at Q0 = {first.q20**0.5:g} GeV, and this theory at {q0:g} GeV. "
            "Name a fit with the same Q0."
        )
    partons = PdfEvaluator(architecture, first.x)(weights[first.number]) @ PARTONS_FROM_EVOLUTION.T
    compared = np.ix_(first.x > 0.01, np.isin(PARTON_IDS, [21, 1, -1, 2, -2, 3, -3]))
    if not abs(partons - first.partons)[compared].max() < SAME_PDF:
        raise InputError(
            f"{where} has other PDFs than its weights give with this runcard. Copy its `fitting` "
            "and `parameters`. With feature scaling, the datasets must be the same too."
        )


class State(NamedTuple):
    weights: Weights
    is_done: bool = False


class FixedPdf:
    """A `Solver`. It takes one step, which finds the minimum on the exact tables."""

    def __init__(self, objective: Objective) -> None:
        self._objective, earlier = objective, earlier_fit(objective.card)
        #: The status of each replica whose PDF did not converge. NNPDF's fits record none.
        self._vetoed = {
            replica.number: Status(replica.summary.get("status", Status.POSITIVITY))
            for replica in earlier.replicas
            if not replica.converged
        }

    def init(self, replica: ReplicaData, weights: Weights) -> State:
        return State(weights)

    def batch(self, state: State) -> int:
        return 1

    def step(self, replicas: Sequence[ReplicaData], states: Sequence[State]) -> list[State]:
        (replica,), ((weights, _),) = replicas, states
        if replica.number not in self._vetoed:
            weights = self._minimum(replica, weights)
        return [State(weights, is_done=True)]

    def done(self, state: State) -> bool:
        return bool(state.is_done)

    def progress(self, replica: ReplicaData, state: State) -> Progress:
        return Progress(replica.number, 0, np.nan)

    def result(self, replica: ReplicaData, state: State) -> Result:
        result = self._objective.result(replica, state.weights, 1)
        if status := self._vetoed.get(replica.number):
            return replace(result, status=status, reason="its PDF was vetoed in the earlier fit")
        return result

    def _minimum(self, replica: ReplicaData, weights: Weights) -> Weights:
        problem, response = self._objective.problem, self._objective.problem.response
        (pdf, first), (chi2, _) = split_weights(weights, response), replica_chi2s(problem, replica)
        rows = response.theory_rows(problem.x, self._objective.evaluate([weights])[0].xf[None])

        def residuals(w: Floats) -> Floats:
            """Return (residuals, n) for n sets of weights (n, K)."""
            trials = first._replace(w=w)
            differences = (replica.data - response.predict(rows, trials.values(response))).T
            return np.vstack([chi2.whitened(differences), trials.prior_residuals.T])

        def slopes(w: Floats) -> Floats:
            around = residuals(np.vstack([w, w + STEP * np.eye(len(w))]))
            return (around[:, 1:] - around[:, :1]) / STEP

        def at(w: Floats) -> Floats:
            return residuals(w[None])[:, 0]

        found = optimize.least_squares(at, np.zeros(len(first.w)), slopes, method="lm")
        return first._replace(w=found.x).after(pdf)
