"""Compiled programs with NumPy on the outside, each built when it is first needed."""

from collections.abc import Callable, Sequence

from n3fit.model.architecture import Architecture
from n3fit.model.convolution import Tables
from n3fit.model.fit_model import FitModel
from n3fit.model.grid import make_grid
from n3fit.model.layer import Matrix, Weights
from n3fit.problem.fast_tables import Accuracy, FastTables
from n3fit.problem.panels import Panel, Sharing, make_panels
from n3fit.problem.problem import Problem
from n3fit.problem.simplify import fast_tables
from n3fit.training.backend import backend
from n3fit.training.evaluator import PdfEvaluator
from n3fit.training.exact import Exact, Oracle
from n3fit.training.loop import Given, Reading, Shared, State, compile_stride
from n3fit.training.once import Once
from n3fit.training.optimisers import first_slots
from n3fit.training.schedule import Schedule, constraint_sizes
from n3fit.training.trees import pick, stack, to_tensors

#: Few members move to tighter tables, and they would seldom fill a whole batch.
FALLBACK_SHARE = 4
#: The exact tables are on the CPU, which gains nothing from a GPU's batches.
ORACLE_BATCH = 16

#: Tracing and compiling take seconds, so all trainers share the loops.
_loops = Once()


class Programs:
    """The training loop and its oracle for each accuracy. Threads share them."""

    def __init__(
        self,
        problem: Problem,
        architecture: Architecture,
        schedule: Schedule,
        first_accuracy: Accuracy,
        batch: int,
        sharing: Sharing,
    ) -> None:
        backend.set_precision(architecture.dtype)
        self._problem, self._architecture, self._schedule = problem, architecture, schedule
        self._first_accuracy, self._batch, self._sharing = first_accuracy, batch, sharing
        self.draw = PdfEvaluator(architecture, problem.x).draw
        #: The value at which each of the optimiser's slots starts.
        self.slots = first_slots(
            architecture.parameters.optimizer.optimizer_name, architecture.structure.optimisers
        )
        self._once = Once()

    def size(self, accuracy: Accuracy) -> int:
        """Return the number of members that this accuracy's programs take."""
        is_first = accuracy == self._first_accuracy
        return self._batch if is_first else max(self._batch // FALLBACK_SHARE, 1)

    def tables(self, accuracy: Accuracy) -> FastTables:
        fitting = self._architecture.fitting
        return self._once(accuracy, lambda: fast_tables(self._problem, fitting, accuracy))

    def panels(self, accuracy: Accuracy) -> list[Panel]:
        arguments = self._problem, self.tables(accuracy), self._sharing, self.size(accuracy)
        return self._once((accuracy, "panels"), lambda: make_panels(*arguments))

    def stride(self, accuracy: Accuracy) -> tuple[Callable[..., tuple[State, Reading]], Shared]:
        """Return the compiled loop, and its input that all members share."""
        return self._once((accuracy, "stride"), lambda: self._compile(accuracy))

    def advance(
        self, members: Sequence[tuple[State, Given]], accuracy: Accuracy, strides: int
    ) -> list[tuple[State, list[Reading]]]:
        """Train up to `size` members; return each one's state, and its reading by stride."""
        stride, shared = self.stride(accuracy)
        batch = stack(members, self.size(accuracy))
        state, given = to_tensors(batch, self._architecture.dtype)
        readings = []
        for _ in range(strides):
            state, reading = stride(state, given, shared)
            readings.append(reading)
        return pick((state, readings), len(members))

    def judge(self, weights: Sequence[Weights], accuracy: Accuracy) -> list[Exact]:
        """Return the exact tables' verdicts for members that train at this accuracy."""
        size = min(self.size(accuracy), ORACLE_BATCH)
        arguments = self._problem, self._architecture, self._schedule, size
        return self._once((size, "oracle"), lambda: Oracle(*arguments))(weights)

    def _compile(self, accuracy: Accuracy) -> tuple[Callable[..., tuple[State, Reading]], Shared]:
        tables, panels = self.tables(accuracy), self.panels(accuracy)
        form = (
            self._architecture.structure,
            self.size(accuracy),
            tuple(tables.flavours.tolist()),
            tuple(panel.whitening is not None for panel in panels),
            constraint_sizes(self._problem),
        )
        stride = _loops(form, lambda: compile_stride(FitModel(*form)))
        shared = Shared(
            make_grid(self._problem.x, accuracy.pieces, self._architecture.scaling),
            Tables.of(tables),
            [Matrix.of(panel.whitening) for panel in panels if panel.whitening is not None],
            self._schedule,
        )
        return stride, to_tensors(shared, self._architecture.dtype)
