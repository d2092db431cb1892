"""One member between blocks of epochs: checking it on the exact tables, and correcting its own.

After each block the member's row constants are shifted so that the fast tables are exact at its
present weights. What is left is the error that builds up within a block, and that is measured.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from n3fit.model.layer import Weights
from n3fit.problem.fast_tables import EXACT, FAST, TIGHT, Accuracy, FastTables
from n3fit.problem.members import Member
from n3fit.problem.panels import Targets, make_targets
from n3fit.problem.problem import Problem
from n3fit.problem.subset import Subset
from n3fit.training.curve import curve_points
from n3fit.training.exact import Exact
from n3fit.training.loop import FIRST_BEST_LOSS, Best, Given, Reading, State, is_running
from n3fit.training.programs import Programs
from n3fit.training.result import Result, Snapshot, Status
from n3fit.training.schedule import Schedule

TIGHTER = {FAST: TIGHT, TIGHT: EXACT}
#: A block's error in the undivided validation χ² may be this, plus that share of the χ²'s change.
ALLOWED_ERROR, ALLOWED_SHARE = 2.0, 0.1
#: The same accuracy for each point. Mirrored validation sums over four times as many as the usual
#: split, and their errors add in quadrature.
MIRRORED_ERROR = 2 * ALLOWED_ERROR
#: A bad block adds a strike and a good one takes one away. This many tighten the tables.
STRIKES = 3
#: Optimisers make brief excursions far from the data. If the fast and the exact χ² both grew by
#: more than this factor per block, a correction made there would be wrong after the return.
EXCURSION = 1.2


@dataclass(frozen=True)
class Setting:
    """What all the members of one training share."""

    problem: Problem
    schedule: Schedule
    programs: Programs
    first_accuracy: Accuracy
    #: Whether a member whose tables are too rough moves to tighter ones.
    tighten: bool = True


class Run:
    """What takes memory is made when it is first needed, so that thousands can wait their turn."""

    def __init__(self, member: Member, start: Weights | Snapshot, setting: Setting) -> None:
        self.member, self._setting = member, setting
        self._has_validation = bool(member.split.validation.any())
        self._allowed_error = ALLOWED_ERROR if member.mirror is None else MIRRORED_ERROR
        self._diverged_by: int | None = None
        if isinstance(start, Weights):
            values = setting.programs.slots
            slots = [[np.full_like(w, value) for value in values] for w in start.trainable]
            best = Best(start.trainable, -1, FIRST_BEST_LOSS, 0.0, -1)
            state, name = State(start.trainable, slots, 0, best), setting.first_accuracy.name
            start = Snapshot(state, start.fixed, name, np.zeros(0), "", 0, np.inf, np.inf, None, ())
        #: Between blocks, its best epoch is one that the exact tables have confirmed.
        self.state, self._fixed, self._curve = start.state, start.fixed, start.curve
        self.accuracy = next(each for each in (FAST, TIGHT, EXACT) if each.name == start.tables)
        self._strikes = start.strikes
        self._constants, self._layout = start.constants, start.layout
        #: The exact validation χ² after the last block, and the one above which it is an excursion.
        self._chi2, self._ceiling = start.chi2, start.ceiling
        self._fast_error = start.fast_error
        self._targets: Targets | None = None

    @property
    def given(self) -> Given:
        setting, tables = self._setting, self._tables
        if self._layout != tables.layout:
            self._constants, self._layout = tables.constants, tables.layout
        if self._targets is None:
            panels, sets = (
                setting.programs.panels(self.accuracy),
                (self._training, self._validation),
            )
            self._targets = make_targets(setting.problem, tables, panels, self.member, sets)
        # The loop knows only the weighted χ², so with weights the threshold is left to `_confirm`.
        threshold = np.inf if setting.problem.has_weights else self._threshold
        return Given(
            self._fixed,
            self._constants,
            self._targets,
            self._has_validation,
            threshold,
            self.member.seed,
        )

    @property
    def running(self) -> bool:
        return self._diverged_by is None and bool(is_running(self.state, self._setting.schedule))

    @property
    def validation_chi2(self) -> float:
        """Per point, at the end of the last block."""
        return self._chi2 / self._validation.size

    @property
    def weights(self) -> Weights:
        """Those of the best epoch, or the last sound ones while there is none."""
        best = self.state.best
        return Weights(best.weights if best.epoch >= 0 else self.state.weights, self._fixed)

    def to_check(self, state: State) -> list[Weights]:
        """Return the weights that `review` needs judged: the last, then any new best."""
        is_new = state.best.epoch != self.state.best.epoch
        wanted = [state.weights, state.best.weights] if is_new else [state.weights]
        return [Weights(each, self._fixed) for each in wanted]

    def review(self, state: State, readings: Sequence[Reading], exact: Sequence[Exact]) -> None:
        """Take in a block's outcome, given the exact verdicts on `to_check(state)`."""
        last, before = readings[-1], self.state
        predictions = np.array([each.predictions for each in exact])
        chi2 = self._validation.chi2(self.member.validation_data - predictions)
        self._curve += curve_points(
            readings,
            before.steps,
            self._setting.problem,
            self._tables,
            self._validation,
            self.member,
        )
        if not np.isfinite([last.training_loss, chi2[0]]).all():
            self._diverged_by = int(state.steps)
            return

        self.state = state._replace(best=before.best)
        refuted = len(exact) > 1 and self._confirm(state.best, exact[1], chi2[1])
        change, self._chi2 = abs(self._chi2 - chi2[0]), float(chi2[0])
        self._wait_for_positivity()
        on_excursion = min(self._chi2, last.validation_chi2) > self._ceiling
        self._ceiling = EXCURSION * min(self._chi2, self._ceiling)
        if not on_excursion:
            rows = self._tables.exact_rows(exact[0].xf[None], exact[0].rows[None])[0]
            self._constants = self._constants + (rows - last.rows)
            error = abs(last.validation_chi2 - self._chi2)
            is_bad = refuted or error > self._allowed_error + ALLOWED_SHARE * change
            self._control(is_bad, self._unweighted(self._chi2, exact[0]))

    def result(self, exact: Exact) -> Result:
        """Sum up a member that no longer runs, given the exact verdict on its `weights`."""
        problem, best, steps = self._setting.problem, self.state.best, int(self.state.steps)
        training = self._training
        predictions = exact.predictions[None]
        validation_chi2 = float(self._validation.chi2(self.member.validation_data - predictions)[0])
        status, reason = self._verdict(exact, self._unweighted(validation_chi2, exact))
        return Result(
            member=self.member,
            weights=self.weights,
            status=status,
            reason=reason,
            best_epoch=int(best.epoch) if best.epoch >= 0 else steps - 1,
            stop_epoch=self._diverged_by or steps,
            xf=exact.xf,
            predictions=exact.predictions,
            chi2=float(problem.chi2(exact.predictions)) / len(problem.data),
            training_chi2=float(training.chi2(self.member.data - predictions)[0]) / training.size,
            validation_chi2=validation_chi2 / self._validation.size,
            tables=self.accuracy.name,
            fast_error=self._fast_error,
            curve=self._curve,
        )

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.state, self._fixed, self.accuracy.name, self._constants, self._layout,
            self._strikes, self._chi2, self._ceiling, self._fast_error, self._curve,
        )  # fmt: skip

    @property
    def _tables(self) -> FastTables:
        return self._setting.programs.tables(self.accuracy)

    @property
    def _training(self) -> Subset:
        return Subset(self._setting.problem, self.member.split.training, self.member.modes)

    @cached_property
    def _validation(self) -> Subset:
        if not self._has_validation:
            return self._training
        return Subset(self._setting.problem, self.member.split.validation, self.member.modes)

    @property
    def _threshold(self) -> float:
        return float(self._setting.schedule.threshold_chi2 * self._validation.size)

    def _unweighted(self, chi2: float, exact: Exact) -> float:
        """Return the validation χ² that `threshold_chi2` judges, given the weighted one."""
        problem = self._setting.problem
        if not problem.has_weights:
            return chi2
        residuals = (self.member.validation_data - exact.predictions) / np.sqrt(problem.weights)
        return float(self._validation.chi2(residuals[None])[0])

    def _confirm(self, best: Best, exact: Exact, chi2: float) -> bool:
        """Keep a new best epoch if it is one on the exact tables; tell if they contradict it."""
        previous, error = self.state.best, float(best.validation_chi2 - chi2)
        loss = float(best.loss) - error
        misled, gain = not abs(error) <= self._allowed_error, previous.loss - loss
        # A look-back that was misled chooses again, unless that could lose much or time is up.
        worth_keeping = self.state.steps >= self._setting.schedule.epochs or (
            previous.epoch >= 0 and ALLOWED_SHARE * gain > abs(error)
        )
        is_close = previous.epoch >= 0 or self._unweighted(chi2, exact) < self._threshold
        if exact.negative or (misled and not worth_keeping):
            self.state = self.state._replace(best=previous._replace(since=best.epoch))
        elif gain > 0 and is_close:
            self.state = self.state._replace(best=best._replace(loss=loss, validation_chi2=chi2))
            self._fast_error = error
        return misled or bool(exact.negative)

    def _wait_for_positivity(self) -> None:
        """Renew the patience of a replica that now describes the data far better than its best.

        A barely trained network is often positive by chance, and then not again until λ has grown.
        A split keeps NNPDF's rule, which stops such a replica and returns that network.
        """
        best, delta = self.state.best, self._setting.schedule.stopping_delta
        margin = np.sqrt(2 * self._validation.size) + delta
        is_far_better = best.epoch >= 0 and self._chi2 < best.validation_chi2 - margin
        if is_far_better and self.member.mirror is not None:
            self.state = self.state._replace(best=best._replace(since=self.state.steps - 1))

    def _control(self, bad_block: bool, unweighted_chi2: float) -> None:
        """Move to tighter tables if these are wrong too often."""
        # Far from the data all errors are large, and the exact tables would only cost time.
        if unweighted_chi2 > self._threshold and (
            self.accuracy != FAST or self.state.steps <= self._setting.schedule.warm_up
        ):
            return
        self._strikes = self._strikes + 1 if bad_block else max(self._strikes - 1, 0)
        can_move = self._setting.tighten and self.accuracy in TIGHTER and self.running
        if self._strikes >= STRIKES and can_move:
            self.accuracy, self._strikes, self._targets = TIGHTER[self.accuracy], 0, None

    def _verdict(self, exact: Exact, chi2: float) -> tuple[Status, str]:
        if self._diverged_by is not None:
            return (
                Status.NOT_FINITE,
                f"the loss became NaN or infinite by epoch {self._diverged_by}",
            )
        if self.state.best.epoch >= 0:
            return Status.PASSED, ""
        if not chi2 < self._threshold:
            return Status.THRESHOLD_CHI2, (
                f"its validation χ²/N is {chi2 / self._validation.size:.3g}, and threshold_chi2 "
                f"is {self._setting.schedule.threshold_chi2:g}"
            )
        if exact.negative:
            return Status.POSITIVITY, f"it is negative in {', '.join(exact.negative)}"
        return Status.UNCONFIRMED, "the exact tables confirmed none of its best epochs"
