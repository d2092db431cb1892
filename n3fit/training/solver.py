"""What a solver is, and what it reports. This module does without Keras.

A solver finds the weights of each replica. It is made from an `Objective`, which gives it first
weights, residuals and exact predictions. `n3fit.training.train` then runs it::

    state = solver.init(replica, weights)
    while not solver.done(state):
        (state,) = solver.step([replica], [state])      # for a whole batch at a time
    result = solver.result(replica, state)

A state is any nest of tuples, lists and dicts, with arrays, numbers, text or None inside, whose
nesting stays the same. Checkpoints store it without knowing what it means, so it must hold all that
the next step depends on. A replica's steps must not depend on the others in its batch.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from n3fit.arrays import Floats, Weights
from n3fit.problem.replica import ReplicaData

if TYPE_CHECKING:
    from n3fit.training.objective import Objective

State = TypeVar("State")

#: More replicas in a batch would no longer fit a core's cache.
LARGEST_BATCH = 16


def batch_size(replicas: int, cores: int) -> int:
    """Return how many replicas train together. A replica's rounding depends on this alone.

    Powers of two fill vector registers evenly, so a replica's place makes no difference.

    >>> batch_size(100, cores=2), batch_size(11, cores=2)
    (16, 4)
    """
    per_core = max(math.ceil(replicas / cores), 1)
    return min(LARGEST_BATCH, 2 ** int(math.log2(per_core)))


class Status(StrEnum):
    """Whether a replica converged, and if not, why."""

    PASSED = "passed"
    NOT_FINITE = "not finite"
    POSITIVITY = "positivity"
    THRESHOLD_CHI2 = "threshold_chi2"
    #: The exact tables confirmed none of the epochs that the compressed ones found best.
    UNCONFIRMED = "unconfirmed"
    #: Gauss–Newton ran out of steps.
    NOT_CONVERGED = "not converged"
    #: A parameter of the theory ended beyond the theories that it is interpolated between.
    OUT_OF_RANGE = "out of range"


@dataclass(frozen=True)
class CurvePoint:
    """One point of a training curve, as the compressed tables saw it."""

    steps: int
    training_loss: float
    validation_loss: float
    #: χ²/N of each group of datasets, and of the "total".
    validation_chi2s: dict[str, float]


@dataclass(frozen=True)
class Result:
    """A fitted replica. Its χ² values are per point, and from the exact tables."""

    #: This member of the ensemble: its `number`, its pseudodata and its split.
    member: ReplicaData
    weights: Weights
    status: Status
    #: Why it did not pass, in words; empty if it did.
    reason: str
    #: The step of `weights`, counted from 0, and the number of steps taken.
    best_epoch: int
    stop_epoch: int
    #: xf (len(x), 14) on the problem's x, and the predictions (N,).
    xf: Floats
    predictions: Floats
    #: Against the central data, without any `weight`.
    chi2: float
    #: Against the replica's own data, with each `weight`.
    training_chi2: float
    validation_chi2: float
    #: The name of the last tables that it trained on.
    tables: str
    #: The undivided validation χ² that those tables gave for `weights`, minus the exact one.
    fast_error: float | None = None
    curve: tuple[CurvePoint, ...] = ()
    #: The value of each parameter of the theory. `weights` are those of the PDF alone.
    parameters: dict[str, float] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED


@dataclass(frozen=True)
class Started:
    """These replicas are about to train, for at most this many steps."""

    numbers: tuple[int, ...]
    epochs: int


@dataclass(frozen=True)
class Progress:
    """How far a replica is that goes on."""

    number: int
    steps: int
    #: Per point.
    validation_chi2: float
    #: The name of the tables that it is on.
    tables: str = ""


Event: TypeAlias = Started | Progress | Result


class Solver(Protocol[State]):
    """A way to fit replicas. Several threads call one solver at a time, for different replicas."""

    def init(self, replica: ReplicaData, weights: Weights) -> State:
        """Return the state of a replica that starts from these weights."""

    def step(self, replicas: Sequence[ReplicaData], states: Sequence[State]) -> list[State]:
        """Advance a batch by a few seconds' work at most, and return the new states."""

    def done(self, state: State) -> bool:
        """Tell whether a replica has finished."""

    def result(self, replica: ReplicaData, state: State) -> Result:
        """Sum up a finished replica, as a rule through `Objective.result`."""

    def progress(self, replica: ReplicaData, state: State) -> Progress:
        """Tell how far a replica is."""

    def batch(self, state: State) -> int:
        """Return the most replicas that a step takes together with this one."""


#: As a rule, the solver's class.
SolverFactory: TypeAlias = Callable[["Objective"], Solver[Any]]
