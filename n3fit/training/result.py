"""What the trainer reports."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from n3fit.arrays import Floats
from n3fit.model.layer import Weights
from n3fit.problem.members import Member
from n3fit.training.curve import CurvePoint
from n3fit.training.loop import State


class Status(StrEnum):
    PASSED = "passed"
    NOT_FINITE = "not finite"
    POSITIVITY = "positivity"
    THRESHOLD_CHI2 = "threshold_chi2"
    UNCONFIRMED = "unconfirmed"


@dataclass(frozen=True)
class Result:
    """A fitted member. Its χ² values are per point, and from the exact tables."""

    member: Member
    weights: Weights
    status: Status
    #: Why it did not pass, in words; empty if it did.
    reason: str
    #: The epoch of `weights`, counted from 0.
    best_epoch: int
    #: The number of steps taken.
    stop_epoch: int
    #: (len(x), 14), on the problem's x.
    xf: Floats
    predictions: Floats
    #: Against the central data, without any `weight`.
    chi2: float
    #: Against the member's own data, with each `weight`: the losses of training.
    training_chi2: float
    validation_chi2: float
    #: The name of the last tables that it trained on.
    tables: str
    #: The undivided validation χ² that the look-back saw at the best epoch, minus the exact one.
    fast_error: float | None
    curve: tuple[CurvePoint, ...]

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED


@dataclass(frozen=True)
class Started:
    """These members are about to train, for at most this many epochs."""

    numbers: tuple[int, ...]
    epochs: int


@dataclass(frozen=True)
class Snapshot:
    """All that a member needs to go on from the end of a block. `Run` explains the fields."""

    state: State
    fixed: list[Floats]
    tables: str
    #: The member's row constants, and the `FastTables.layout` to which they belong.
    constants: Floats
    layout: str
    strikes: int
    chi2: float
    ceiling: float
    fast_error: float | None
    curve: tuple[CurvePoint, ...]


@dataclass(frozen=True)
class Progress:
    """A member has finished a block of epochs, and goes on."""

    number: int
    steps: int
    #: Per point.
    validation_chi2: float
    snapshot: Snapshot | None = None


Event: TypeAlias = Started | Progress | Result
