"""The default solver: gradient descent with look-back stopping (NNPDF4.0, arXiv:2109.02653).

A replica trains until its validation loss has not fallen for a while. It then looks back, and keeps
the weights of the epoch with the lowest validation loss among those that satisfy positivity.

Training runs on the compressed tables. Every 500 epochs the exact tables check the present weights,
and any new best epoch, which counts only if they confirm it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats, Mask, Weights
from n3fit.compression.tables import FAST, CompressedTables
from n3fit.compression.whitening import AnyTargets
from n3fit.problem.masked_chi2 import MaskedChi2
from n3fit.problem.replica import ReplicaData, replica_chi2s
from n3fit.training.accuracy import ACCURACIES, ALLOWED_SHARE, TableState, allowed_error
from n3fit.training.backend import stack, to_tensors, unstack
from n3fit.training.epochs import (
    FIRST_BEST_LOSS,
    BestEpoch,
    EpochLoop,
    LoopOptions,
    LoopState,
    Metrics,
    ReplicaInputs,
    is_running,
)
from n3fit.training.first_values import FirstValues
from n3fit.training.hyperparameters import LOG_INTERVAL
from n3fit.training.objective import PROGRAMS, CompressedModel, ExactEvaluation, Objective
from n3fit.training.solver import CurvePoint, Progress, Result, Status

#: Epochs between checks on the exact tables.
CHECK_INTERVAL = 5 * LOG_INTERVAL
#: Few replicas move to tighter tables, so their batches are this many times smaller.
TIGHTER_BATCH_DIVISOR = 4


class ReplicaState(NamedTuple):
    """All that a replica needs to go on. Its best epoch is one that the exact tables confirmed."""

    loop: LoopState
    fixed_weights: list[Floats]
    tables: TableState
    #: A row for each `CurvePoint`, with its numbers in order.
    curve: Floats = np.zeros(0)
    #: The compressed validation χ² of the best epoch, minus the exact one.
    fast_error: float | None = None
    #: The epoch by which the loss became NaN or infinite, or else 0.
    diverged_by: int = 0


@dataclass
class _Derived:
    """What follows from a replica's data and state, and is kept while it trains to save time."""

    validation: MaskedChi2
    #: `threshold_chi2`, undivided.
    threshold: float
    targets: AnyTargets | None = None
    #: Of the weights that the replica would end with.
    exact: ExactEvaluation | None = None


class LookBack:
    """A `Solver`. With `tighten=False`, replicas stay on their first tables however rough."""

    def __init__(
        self, objective: Objective, options: LoopOptions | None = None, *, tighten: bool = True
    ) -> None:
        self._objective, self._settings = objective, objective.hyperparameters
        self._options = options or LoopOptions.of(objective.card.parameters)
        self._tighten = tighten
        self._tensors = to_tensors(self._settings, objective.architecture.dtype)
        self._derived: dict[ReplicaData, _Derived] = {}
        self._first_values = FirstValues(objective.problem, objective.card.fitting)

    def init(self, replica: ReplicaData, weights: Weights) -> ReplicaState:
        weights = self._first_values(replica, weights)
        first_slots = self._options.optimiser.slots
        slots = [[np.full_like(w, value) for value in first_slots] for w in weights.trainable]
        best = BestEpoch(weights.trainable, -1, FIRST_BEST_LOSS, 0.0, -1)
        tables = TableState(self._objective.accuracy.name)
        return ReplicaState(LoopState(weights.trainable, slots, 0, best), weights.fixed, tables)

    def batch(self, state: ReplicaState) -> int:
        if state.tables.name == self._objective.accuracy.name:
            return self._objective.batch
        return max(self._objective.batch // TIGHTER_BATCH_DIVISOR, 1)

    def step(
        self, replicas: Sequence[ReplicaData], states: Sequence[ReplicaState]
    ) -> list[ReplicaState]:
        """Train until the next check. Replicas on different tables take turns."""
        found: dict[ReplicaData, ReplicaState] = {}
        for name in dict.fromkeys(state.tables.name for state in states):
            pairs = zip(replicas, states, strict=True)
            found |= self._step({r: state for r, state in pairs if state.tables.name == name})
        return [found[replica] for replica in replicas]

    def done(self, state: ReplicaState) -> bool:
        return bool(state.diverged_by or not is_running(state.loop, self._settings))

    def progress(self, replica: ReplicaData, state: ReplicaState) -> Progress:
        chi2 = state.tables.chi2 / self._derived[replica].validation.size
        return Progress(replica.number, int(state.loop.steps), chi2, state.tables.name)

    def result(self, replica: ReplicaData, state: ReplicaState) -> Result:
        """Return the best epoch, or the last sound weights if there is none."""
        best, derived = state.loop.best, self._derived.pop(replica)
        weights = Weights(
            best.weights if best.epoch >= 0 else state.loop.weights, state.fixed_weights
        )
        exact = derived.exact or self._objective.evaluate([weights], self.batch(state))[0]
        result = self._objective.result(replica, weights, int(state.loop.steps), exact)

        if state.diverged_by:
            reason = f"the loss became NaN or infinite by epoch {state.diverged_by}"
            result = replace(
                result, status=Status.NOT_FINITE, reason=reason, stop_epoch=state.diverged_by
            )
        elif best.epoch >= 0:
            result = replace(result, status=Status.PASSED, reason="")
        elif result.passed:
            reason = "the exact tables confirmed none of its best epochs"
            result = replace(result, status=Status.UNCONFIRMED, reason=reason)
        names = [*self._group_masks(derived.validation), "total"]
        curve = tuple(
            CurvePoint(int(steps), training, validation, dict(zip(names, chi2s, strict=True)))
            for steps, training, validation, *chi2s in state.curve.tolist()
        )
        return replace(
            result,
            best_epoch=int(best.epoch) if best.epoch >= 0 else result.best_epoch,
            tables=state.tables.name,
            fast_error=state.fast_error,
            curve=curve,
        )

    def _step(self, batch: dict[ReplicaData, ReplicaState]) -> dict[ReplicaData, ReplicaState]:
        first = next(iter(batch.values()))
        size = self.batch(first)
        model = self._objective.compressed(ACCURACIES[first.tables.name], size)
        batch = {
            r: state._replace(tables=state.tables.on(model.tables)) for r, state in batch.items()
        }
        outcomes = self.train_epochs(model, batch, CHECK_INTERVAL)

        # The exact tables see each replica's last weights, and those of a new best epoch.
        wanted = []
        for state, (loop, _) in zip(batch.values(), outcomes, strict=True):
            is_new = loop.best.epoch != state.loop.best.epoch
            candidates = [loop.weights, loop.best.weights] if is_new else [loop.weights]
            wanted.append([Weights(each, state.fixed_weights) for each in candidates])
        exact = iter(self._objective.evaluate(list(chain.from_iterable(wanted)), size))
        return {
            replica: self.review(
                model.tables, replica, state, *outcome, list(islice(exact, len(asked)))
            )
            for (replica, state), outcome, asked in zip(
                batch.items(), outcomes, wanted, strict=True
            )
        }

    def train_epochs(
        self, model: CompressedModel, batch: dict[ReplicaData, ReplicaState], epochs: int
    ) -> list[tuple[LoopState, list[Metrics]]]:
        """Run the compiled loop. Return each replica's state, and its metrics along the way."""
        key = model.shape, self._options
        program = PROGRAMS.get(key, lambda: EpochLoop(*key))
        replicas = [(state.loop, self.inputs(model, r, state)) for r, state in batch.items()]
        loop, inputs = to_tensors(
            stack(replicas, model.shape.replicas), model.shape.architecture.dtype
        )
        history = []
        for _ in range(epochs // LOG_INTERVAL):
            loop, metrics = program.run(loop, inputs, model.shared, self._tensors)
            history.append(metrics)
        return unstack((loop, history), len(batch))

    def review(
        self,
        tables: CompressedTables,
        replica: ReplicaData,
        before: ReplicaState,
        loop: LoopState,
        history: Sequence[Metrics],
        exact: Sequence[ExactEvaluation],
    ) -> ReplicaState:
        """Return the state after a check. `exact` is of the last weights, and of any new best."""
        derived, last = self._derive(replica), history[-1]
        chi2s = derived.validation(
            replica.validation_data - np.array([e.predictions for e in exact])
        )
        points = self._curve_points(tables, replica, history, before.loop.steps)
        state = before._replace(curve=np.array([*before.curve, *points]))
        if not np.isfinite([last.training_loss, chi2s[0]]).all():
            return state._replace(diverged_by=int(loop.steps))

        # First the best epoch. A new one counts only if the exact tables confirm it.
        state, is_contradicted = state._replace(loop=loop._replace(best=before.loop.best)), False
        if len(exact) > 1:
            state, is_contradicted = self._confirm(
                replica, state, loop.best, exact[1], float(chi2s[1])
            )
        if state.loop.best.epoch < 0:
            derived.exact = exact[0]
        chi2 = float(chi2s[0])
        state = self._wait_for_positivity(replica, state, chi2)

        # Then the compressed tables, which `accuracy.py` corrects and, if need be, replaces.
        checked, error = state.tables.checked(tables, last, exact[0], chi2)
        # Far from the data all errors are large, and tighter tables would only cost time.
        unweighted = self._objective.unweighted_chi2(replica, derived.validation, exact[0], chi2)
        is_warming_up = loop.steps <= self._settings.warm_up
        keeps_tables = unweighted > derived.threshold and (
            is_warming_up or checked.name != FAST.name
        )
        if error is not None and not keeps_tables:
            has_failed = is_contradicted or error > allowed_error(replica)
            checked = checked.counted(has_failed, self._tighten and not self.done(state))
        if checked.name != state.tables.name:
            derived.targets = derived.exact = None
        return state._replace(tables=checked)

    def _confirm(
        self,
        replica: ReplicaData,
        state: ReplicaState,
        new: BestEpoch,
        exact: ExactEvaluation,
        chi2: float,
    ) -> tuple[ReplicaState, bool]:
        """Keep a new best epoch if it is one on the exact tables; tell if they contradict it."""
        derived, best = self._derive(replica), state.loop.best
        error = float(new.validation_chi2) - chi2
        loss = float(new.loss) - error
        gain = best.loss - loss
        tables_agree = abs(error) <= allowed_error(replica)
        # If they do not agree, the epoch may have won only through their error. It is accepted even
        # so if it gains far more than that error, or if no epochs are left to find another.
        gains_much = best.epoch >= 0 and ALLOWED_SHARE * gain > abs(error)
        is_trusted = tables_agree or gains_much or state.loop.steps >= self._settings.epochs
        meets_threshold = best.epoch >= 0 or (
            self._objective.unweighted_chi2(replica, derived.validation, exact, chi2)
            < derived.threshold
        )
        if exact.negative or not is_trusted:
            # The last best epoch stays, and the patience starts again.
            best = best._replace(since=new.epoch)
        elif gain > 0 and meets_threshold:
            best, derived.exact = new._replace(loss=loss, validation_chi2=chi2), exact
            state = state._replace(fast_error=error)
        is_contradicted = bool(exact.negative) or not tables_agree
        return state._replace(loop=state.loop._replace(best=best)), is_contradicted

    def _wait_for_positivity(
        self, replica: ReplicaData, state: ReplicaState, chi2: float
    ) -> ReplicaState:
        """Renew the patience of a replica that now describes the data far better than its best.

        A barely trained network is often positive by chance, and then not again until λ has grown.
        A split keeps NNPDF's rule, which stops such a replica and returns that network.
        """
        best = state.loop.best
        margin = np.sqrt(2 * self._derive(replica).validation.size) + self._settings.stopping_delta
        if replica.mirror is not None and best.epoch >= 0 and chi2 < best.validation_chi2 - margin:
            best = best._replace(since=state.loop.steps - 1)
        return state._replace(loop=state.loop._replace(best=best))

    def _derive(self, replica: ReplicaData) -> _Derived:
        if replica not in self._derived:
            _, validation = replica_chi2s(self._objective.problem, replica)
            threshold = float(self._settings.threshold_chi2 * validation.size)
            self._derived[replica] = _Derived(validation, threshold)
        return self._derived[replica]

    def inputs(
        self, model: CompressedModel, replica: ReplicaData, state: ReplicaState
    ) -> ReplicaInputs:
        """Return what the compiled loop reads of one replica."""
        derived = self._derive(replica)
        if derived.targets is None:
            derived.targets = model.whitening.fastest_targets(replica)
        return ReplicaInputs(
            state.fixed_weights,
            state.tables.constants,
            derived.targets,
            replica.has_validation,
            # The loop knows only the weighted χ², so with weights `_confirm` applies the threshold.
            np.inf if self._objective.problem.has_weights else derived.threshold,
            replica.seed,
        )

    def _group_masks(self, validation: MaskedChi2) -> dict[str, Mask]:
        """Return the validation points of each group of datasets that has any."""
        problem = self._objective.problem
        if len(set(problem.groups)) == 1:
            return {problem.groups[0]: validation.mask}
        groups = problem.by_point(problem.groups)
        masks = {group: (groups == group) & validation.mask for group in problem.groups}
        return {group: mask for group, mask in masks.items() if mask.any()}

    def _curve_points(
        self, tables: CompressedTables, replica: ReplicaData, history: Sequence[Metrics], start: int
    ) -> list[list[float]]:
        """Return the rows of the curve for each whole interval since epoch `start`."""
        validation = self._derive(replica).validation
        masks = self._group_masks(validation).values()
        logged = {
            int(m.steps): m for m in history if m.steps > start and m.steps % LOG_INTERVAL == 0
        }
        rows = []
        for steps, metrics in logged.items():
            total = metrics.validation_chi2 / validation.size
            by_group = [total]
            if len(set(self._objective.problem.groups)) > 1:
                (terms,) = validation.terms(
                    replica.validation_data - tables.predict(metrics.z[None])
                )
                by_group = [terms[mask].mean() for mask in masks]
            numbers = steps, metrics.training_loss, metrics.validation_loss, *by_group, total
            rows.append([float(number) for number in numbers])
        return rows
