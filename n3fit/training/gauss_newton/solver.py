"""The solver `gauss-newton`: each replica minimises its χ² plus a prior about its first weights.

In a linear model such a minimum is an exact draw from the posterior (randomised maximum likelihood;
Oliver, He and Reynolds, 1996). Nothing is stopped early, so there is no learning rate or patience.

The steps of `steps.py` run on the compressed tables. From time to time the exact tables correct
those, and a replica is finished only when they agree with them at its last weights.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats, Weights
from n3fit.cache import MemoryCache
from n3fit.compression.tables import CompressedTables, compress_tables
from n3fit.model.parameters import ParameterWeights, split_weights
from n3fit.problem.replica import ReplicaData, replica_chi2s
from n3fit.runcard import DEFAULT_PRIOR_GAIN
from n3fit.training.accuracy import ACCURACIES, TableState
from n3fit.training.gauss_newton.loss import Asking, Loss, Point, filled, side_by_side
from n3fit.training.gauss_newton.network import BATCH, Network, Prior
from n3fit.training.gauss_newton.steps import FIRST_DAMPING, take_step
from n3fit.training.gauss_newton.tables import Target, WhitenedTables
from n3fit.training.objective import ExactEvaluation, Objective
from n3fit.training.solver import CurvePoint, Progress, Result, Status

#: The first steps take the tables to first order about t0, where the loss has no wrong valleys.
LINEAR_STEPS = 6
#: Steps between new slopes of the leading directions, and between checks on the exact tables.
REFRESH, CHECK_INTERVAL = 5, 16
#: A replica has settled when its last few steps have together lowered the loss by less than this.
LAST_STEPS, TOLERANCE = 3, 2.0
#: Above this damping steps are short, as at the kinks of a ReLU, so it takes more of them.
STRONG_DAMPING, SHORT_STEPS = 10, 12
#: By how much the undivided χ² of the compressed tables may then differ from the exact one.
ALLOWED_ERROR = 2.0


class State(NamedTuple):
    """All that a replica needs to go on."""

    #: The PDF's first weights w₀ (P,), and the variables u (P + K,) of `loss.py`.
    first: Floats
    u: Floats
    fixed: list[Floats]
    #: Those of the `ParameterWeights`.
    settings: Floats
    tables: TableState
    #: What one step of `steps.py` hands on to the next.
    damping: float = FIRST_DAMPING
    reach: Floats = np.zeros(1)
    #: For each step: what it gained, the loss after it, and the χ² to the validation data.
    history: Floats = np.zeros((0, 3))
    #: At the last check: the χ² of the compressed tables minus the exact one. It is infinite if
    #: the replica has diverged.
    error: float = np.nan
    has_converged: bool = False


class GaussNewton:
    """A `Solver`."""

    def __init__(self, objective: Objective) -> None:
        self._objective, card = objective, objective.card
        gain = card.parameters.prior_gain or DEFAULT_PRIOR_GAIN
        self._prior = Prior(objective.architecture, card.parameters, gain)
        multipliers = [each.maxlambda for each in card.integrability.integdatasets]
        self._multipliers = np.repeat(multipliers, objective.problem.constraint_sizes[1])
        self._made = MemoryCache(32)
        #: Each replica's last exact evaluation, until its result is made.
        self._exact: dict[ReplicaData, ExactEvaluation] = {}

    def init(self, replica: ReplicaData, weights: Weights) -> State:
        pdf, (w, settings) = split_weights(weights, self._objective.problem.response)
        first = self._prior.draw(pdf, replica.seed)
        tables = TableState(self._objective.accuracy.name)
        return State(first, np.append(np.zeros_like(first), w), pdf.fixed, settings, tables)

    def batch(self, state: State) -> int:
        return min(self._objective.batch, BATCH)

    def step(self, replicas: Sequence[ReplicaData], states: Sequence[State]) -> list[State]:
        """Take steps until the next check on the exact tables, and make that check."""
        groups: dict[WhitenedTables, dict[ReplicaData, State]] = {}
        for replica, state in zip(replicas, states, strict=True):
            _, tables = self.prepared(replica, state)
            on_these = state._replace(tables=state.tables.on(tables.compressed))
            groups.setdefault(tables, {})[replica] = on_these
        checked: dict[ReplicaData, State] = {}
        for tables, group in groups.items():
            checked.update(zip(group, self._advance(tables, group), strict=True))
        return [checked[replica] for replica in replicas]

    def done(self, state: State) -> bool:
        is_late = len(state.history) >= self._objective.hyperparameters.epochs
        return bool(state.has_converged or is_late or np.isinf(state.error))

    def progress(self, replica: ReplicaData, state: State) -> Progress:
        chi2 = state.history[-1, 2] / replica.split.training.sum()
        return Progress(replica.number, len(state.history), chi2, state.tables.name)

    def result(self, replica: ReplicaData, state: State) -> Result:
        steps, points = len(state.history), replica.split.training.sum()
        exact = self._exact.pop(replica)
        result = self._objective.result(replica, self._weights(state), steps, exact)
        if np.isinf(state.error):
            result = replace(result, status=Status.NOT_FINITE, reason="its χ² is NaN or infinite")
        elif not state.has_converged:
            # This comes before a bad χ², which follows from it and has the opposite remedy.
            reason = f"it did not converge in {steps} steps"
            reason += f", and {result.reason}" if result.reason else ""
            result = replace(result, status=Status.NOT_CONVERGED, reason=reason)
        curve = tuple(
            CurvePoint(step, loss, chi2, {"total": chi2 / points})
            for step, (_, loss, chi2) in enumerate(state.history.tolist(), start=1)
        )
        return replace(result, tables=state.tables.name, fast_error=state.error, curve=curve)

    def loss(self, replica: ReplicaData, state: State, target: Target) -> Loss:
        """Return a replica's loss on its present tables, with its pseudodata as the `target`."""
        shared = *self.prepared(replica, state), self._multipliers
        return Loss(
            *shared, state.first, state.fixed, state.settings, target, state.tables.constants
        )

    def _advance(self, tables: WhitenedTables, group: dict[ReplicaData, State]) -> list[State]:
        """Do the work of `step` for replicas that have the same tables."""
        data = np.array(filled([replica.data for replica in group]))
        mirrors = np.array(filled([replica.validation_data for replica in group]))
        sides = zip(group.items(), tables.targets(data), tables.targets(mirrors), strict=False)
        limit = self._objective.hyperparameters.epochs
        outcomes = side_by_side([
            _descend(self.loss(replica, state, target), state, mirror, limit)
            for (replica, state), target, mirror in sides
        ])  # fmt: skip
        exact = self._objective.evaluate([self._weights(state) for state, _ in outcomes], BATCH)
        self._exact.update(zip(group, exact, strict=True))
        exact_chi2s = tables.chi2(data - filled([each.predictions for each in exact]))
        return [
            _checked(*outcome, tables.compressed, evaluation, chi2)
            for outcome, evaluation, chi2 in zip(outcomes, exact, exact_chi2s, strict=False)
        ]

    def prepared(self, replica: ReplicaData, state: State) -> tuple[Network, WhitenedTables]:
        """Return a replica's model and tables. Replicas of the same data share them."""
        problem, architecture = self._objective.problem, self._objective.architecture
        accuracy = ACCURACIES[state.tables.name]

        def prepare() -> tuple[Network, WhitenedTables]:
            tables = compress_tables(problem, architecture.fitting, accuracy)
            grid = architecture.grid(problem.x, accuracy.subintervals)
            network = Network(architecture, self._prior, grid, tables.flavours)
            return network, WhitenedTables(problem, tables, replica_chi2s(problem, replica)[0])

        key = accuracy, id(replica.modes), replica.split.training.tobytes()
        return self._made.get(key, prepare)

    def _weights(self, state: State) -> Weights:
        u, w = np.split(state.u, [len(state.first)])
        variables = self._prior.variables(self._prior.weights(state.first, u))
        return ParameterWeights(w, state.settings).after(Weights(variables, state.fixed))


def _descend(loss: Loss, state: State, mirror: Target, limit: int) -> Asking[tuple[State, Point]]:
    """Go on until the next check or the step `limit`, and also return the last point.

    The χ² to the `mirror` data is only recorded.
    """
    history, damping, reach, u = state.history.tolist(), state.damping, state.reach, state.u
    start = len(history)
    for step in range(start, min(start + CHECK_INTERVAL, limit)):
        if step in (start, LINEAR_STEPS):
            loss, age = loss._replace(is_linear=step < LINEAR_STEPS), 0
            now = yield loss, u
        if now.loss == np.inf:
            break
        if age == 0 or (age % REFRESH == 0 and not loss.is_linear):
            leading = loss.tables.leading_slopes(now.expansion)
        new, damping, reach = yield from take_step(loss, now, leading, damping, reach)
        validation = np.square(new.residuals + loss.target.v - mirror.v).sum() + mirror.rest
        history.append([now.loss - new.loss, new.loss, validation])
        now, u, age = new, new.u, age + 1
        if _has_settled(history, damping):
            break
    steps = np.reshape(history, (-1, 3))
    return state._replace(u=u.copy(), damping=damping, reach=reach, history=steps), now


def _checked(
    state: State, point: Point, tables: CompressedTables, exact: ExactEvaluation, chi2: float
) -> State:
    """Compare the last `point` with the exact tables and their `chi2`, and correct ours."""
    error = point.chi2 - float(chi2)
    if not np.isfinite(error + point.loss):
        return state._replace(error=np.inf)
    has_settled = _has_settled(state.history.tolist(), state.damping)
    # If both kinds of tables find it negative, better ones would not save it from the veto.
    tables_agree = abs(error) <= ALLOWED_ERROR and (point.is_negative or not exact.negative)
    if has_settled and tables_agree:
        return state._replace(error=error, has_converged=True)
    corrected = state.tables.corrected(tables, point.expansion.rows, exact)
    # At first a replica moves so far between checks that any tables would differ.
    if has_settled or (not tables_agree and len(state.history) > 3 * CHECK_INTERVAL):
        corrected = corrected.counted(has_failed=True, may_tighten=True)
    return state._replace(tables=corrected, error=error)


def _has_settled(history: list[list[float]], damping: float) -> bool:
    """Tell whether the last steps on the whole tables have gained almost nothing."""
    count = SHORT_STEPS if damping > STRONG_DAMPING else LAST_STEPS
    gains = [gain for gain, *_ in history[LINEAR_STEPS:][-count:]]
    return len(gains) == count and sum(gains) < TOLERANCE
