"""What a scan's workers are asked to do, and when they give up on a hopeless trial.

This module does without Keras, which is imported only when a worker's first task begins.
"""

import math
import resource
import statistics
import sys
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from threadpoolctl import threadpool_limits

from n3fit.cache import MemoryCache
from n3fit.cluster import Abandoned, Context, Lost, isolated
from n3fit.fit.user_code import RegisteredFunctions
from n3fit.pdf.single import GridPdf
from n3fit.replicas.provenance import Provenance
from n3fit.replicas.tries import Trial, best_first
from n3fit.runcard import Parameters, Runcard
from n3fit.scan.holdout import Holdout
from n3fit.training.runtime import start_keras

if TYPE_CHECKING:
    from n3fit.scan.trials import TrialRunner

#: After this share of its epochs, a trial may lag behind the slowest leader by that factor.
ALLOWED_LAG = {0.25: 1.25, 0.5: 1.05}
#: The leaders are this many best trials; with fewer than half of them, no trial is cut short.
LEADERS = 10
#: A worker loads the data once for all the tasks of a scan.
_RUNNERS = MemoryCache(1)


@dataclass(frozen=True)
class ScanSetup:
    """What all the tasks of a scan share. A worker knows it again by its token."""

    card: Runcard
    #: The folder's iterated t0, if it has one.
    t0: GridPdf | None
    #: The inputs as they were at the start. A worker may load its own much later.
    provenance: Provenance
    holdout: Holdout
    #: The settings at the ends of the search space, all of which a compiled program must serve.
    extremes: Sequence[Parameters]
    #: How many tasks a process may run side by side.
    threads: int
    registered: RegisteredFunctions = field(default_factory=RegisteredFunctions)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class TrialTask:
    """Fit some replicas with one methodology, and score them."""

    scan: ScanSetup
    parameters: Parameters
    replicas: range
    kind: Literal["trial", "refit", "comparison"] = "trial"
    #: As `pruning_limits` gives them.
    limits: tuple[float, ...] = ()
    #: Why the settings that were drawn cannot be used, if so.
    refusal: str = ""
    #: Whether it runs in a subprocess, since it was running during earlier crashes.
    is_suspect: bool = False


def failure(reason: str) -> dict[str, Any]:
    return {"status": "fail", "reason": reason}


def run_task(task: TrialTask, context: Context) -> dict[str, Any]:
    """Return hyperopt's `result`. Whatever goes wrong in training makes it a failure."""
    if task.refusal:
        return failure(task.refusal)
    if task.is_suspect:
        try:
            return isolated(run_task, replace(task, is_suspect=False), context)
        except Lost as lost:
            return failure(f"crashed: {lost}")
    runner = _RUNNERS.get(task.scan.token, lambda: _make_runner(task.scan))
    start, work = time.perf_counter(), runner.compare if task.kind == "comparison" else runner.score
    try:
        with threadpool_limits(1, "blas"):
            result = work(task, context)
    except (Abandoned, OSError):
        raise
    except Exception as error:
        result = failure(f"crashed with {type(error).__name__}: {str(error)[:300]}")
        result["crashed"] = True
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result | {
        "seconds": round(time.perf_counter() - start, 2),
        "peak_memory_mb": round(peak / (2**20 if sys.platform == "darwin" else 2**10)),
    }


def _make_runner(scan: ScanSetup) -> "TrialRunner":
    scan.registered.adopt()
    start_keras(scan.threads)
    from n3fit.scan.trials import TrialRunner

    with threadpool_limits(1, "blas"):
        return TrialRunner(scan)


def pruning_limits(trials: list[Trial]) -> tuple[float, ...]:
    """Return the validation χ²/N above which a trial ends, at each share in `ALLOWED_LAG`."""
    leaders = [trial.result["progress"] for trial in best_first(trials)[:LEADERS]]
    if len(leaders) < LEADERS / 2:
        return ()
    return tuple(
        factor * max(math.inf if chi2s[stage] is None else chi2s[stage] for chi2s in leaders)
        for stage, factor in enumerate(ALLOWED_LAG.values())
    )


class Pruner:
    """Follows a trial's progress: the median of its replicas' lowest validation χ²/N so far."""

    def __init__(self, replicas: int, epochs: int, limits: Sequence[float]) -> None:
        self._lowest, self._steps = [math.inf] * replicas, [0.0] * replicas
        self._epochs, self._limits = epochs, limits
        #: At each share in `ALLOWED_LAG` that has been reached.
        self.progress: list[float] = []
        #: Why the trial is to stop; empty while it may go on.
        self.reason = ""

    def update(self, index: int, steps: float, chi2: float) -> None:
        """Take a replica's state, with infinite steps if it has ended."""
        self._steps[index], self._lowest[index] = steps, min(self._lowest[index], chi2)
        done, median = min(self._steps), statistics.median(self._lowest)
        for stage, share in list(enumerate(ALLOWED_LAG))[len(self.progress) :]:
            if done < share * self._epochs or self.reason:
                break
            self.progress.append(median)
            if self._limits and median > self._limits[stage] and done < math.inf:
                self.reason = (
                    f"cut short at epoch {done:.0f}: its validation χ²/N was {median:.3g}, and the "
                    f"limit {self._limits[stage]:.3g}"
                )
