"""Compiled programs with NumPy on the outside, each built when it is first needed."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import keras
import numpy as np
from keras import ops

from n3fit.arrays import Floats
from n3fit.model.architecture import Architecture
from n3fit.model.convolution import Tables
from n3fit.model.fit_model import FitModel
from n3fit.model.grid import make_grid
from n3fit.model.layer import Weights
from n3fit.model.pdf import PdfModel
from n3fit.problem.fast_tables import EXACT, Accuracy, FastTables
from n3fit.problem.problem import Problem
from n3fit.problem.simplify import fast_tables
from n3fit.training.backend import backend
from n3fit.training.loop import Given, Reading, Shared, State, compile_stride
from n3fit.training.schedule import Schedule, constraint_sizes

T = TypeVar("T")


class PdfEvaluator:
    """xf (len(x), 14) of one replica's weights, normalised on the finest quadrature."""

    def __init__(self, architecture: Architecture, x: Floats) -> None:
        backend.set_precision(architecture.dtype)
        self.model = model = PdfModel(architecture)
        self._dtype = architecture.dtype
        self._grid = to_tensors(make_grid(x, EXACT.pieces, architecture.scaling), self._dtype)
        self._run = backend.compile(lambda weights, grid: model.stateless_call(*weights, grid)[0])

    def __call__(self, weights: Weights) -> Floats:
        xf = self._run(_stack([weights]), self._grid)
        return np.array(xf, float).squeeze(0).T


class Programs:
    """The training loop for each accuracy and batch size. Threads share them."""

    def __init__(self, problem: Problem, architecture: Architecture, schedule: Schedule) -> None:
        backend.set_precision(architecture.dtype)
        self._problem, self._architecture, self._schedule = problem, architecture, schedule
        self._made: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def tables(self, accuracy: Accuracy) -> FastTables:
        fitting = self._architecture.fitting
        return self._once(accuracy, lambda: fast_tables(self._problem, fitting, accuracy))

    def advance(
        self, members: Sequence[tuple[State, Given]], accuracy: Accuracy, size: int, strides: int
    ) -> list[tuple[State, list[Reading]]]:
        """Train up to `size` members; return each one's state, and its reading by stride."""
        stride = self._once((accuracy, size), lambda: self._compile(accuracy, size))
        shared = self._once((accuracy, "inputs"), lambda: self._shared(accuracy))
        padded = [*members, *[members[0]] * (size - len(members))]
        state, given = to_tensors(_stack(padded), self._architecture.dtype)
        readings = []
        for _ in range(strides):
            state, reading = stride(state, given, shared)
            readings.append(keras.tree.map_structure(np.asarray, reading))
        results = keras.tree.map_structure(np.asarray, state), readings
        return [_pick(results, index) for index in range(len(members))]

    def _compile(self, accuracy: Accuracy, size: int) -> Callable[..., tuple[State, Reading]]:
        flavours, sizes = self.tables(accuracy).flavours, constraint_sizes(self._problem)
        return compile_stride(FitModel(self._architecture, size, flavours, sizes))

    def _shared(self, accuracy: Accuracy) -> Shared:
        grid = make_grid(self._problem.x, accuracy.pieces, self._architecture.scaling)
        tables = Tables.of(self.tables(accuracy))
        return to_tensors(Shared(grid, tables, self._schedule), self._architecture.dtype)

    def _once(self, key: Any, make: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._made:
                self._made[key] = make()
            made: T = self._made[key]
        return made


def to_tensors(tree: T, dtype: str) -> T:
    """Convert a tree of numbers and arrays: floats to `dtype`, and integers to int32."""

    def convert(leaf: Any) -> Any:
        kind = {"f": dtype, "i": "int32", "b": "bool"}[np.asarray(leaf).dtype.kind]
        return ops.convert_to_tensor(np.asarray(leaf, kind))

    converted: T = keras.tree.map_structure(convert, tree)
    return converted


def _stack(trees: Sequence[T]) -> T:
    stacked: T = keras.tree.map_structure(lambda *leaves: np.stack(leaves), *trees)
    return stacked


def _pick(tree: Any, index: int) -> Any:
    return keras.tree.map_structure(lambda leaf: leaf[index].copy(), tree)
