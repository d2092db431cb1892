"""What a worker is asked to do. Keras is imported only when it begins."""

import functools
import resource
import sys
import threading
import time
import uuid
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from n3fit.cluster.isolation import isolated
from n3fit.cluster.task import Abandoned, Context, Lost
from n3fit.fit.registries import Registries
from n3fit.fit.runtime import start_keras
from n3fit.pdf.grid import GridPdf
from n3fit.runcard import Parameters, Runcard
from n3fit.runcard.room import Room
from n3fit.scan.holdout import Holdout

if TYPE_CHECKING:
    from n3fit.scan.bench import Bench

_setting_up = threading.Lock()


@dataclass(frozen=True)
class Campaign:
    """What all the tasks of a scan share. A worker knows it again by its token."""

    card: Runcard = field(compare=False)
    #: The folder's own t0, if it has one.
    t0: GridPdf | None = field(compare=False)
    holdout: Holdout = field(compare=False)
    room: Room = field(compare=False)
    #: How many tasks a process may run side by side.
    lanes: int = field(compare=False)
    registries: Registries = field(default_factory=Registries, compare=False)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class Task:
    campaign: Campaign
    parameters: Parameters
    replicas: range
    #: "trial", "refit" or "comparison".
    kind: str = "trial"
    #: As `n3fit.scan.pruning.limits` gives them.
    limits: tuple[float, ...] = ()
    #: Why the settings that were drawn cannot be used, if so.
    refusal: str = ""
    #: Whether it runs in a process of its own, since it may have taken this one down before.
    is_suspect: bool = False


def run_task(task: Task, context: Context) -> dict[str, Any]:
    """Return hyperopt's `result`. Whatever goes wrong in training makes it a failure."""
    if task.refusal:
        return failure(task.refusal)
    if task.is_suspect:
        try:
            return isolated(run_task, replace(task, is_suspect=False), context)
        except Lost as lost:
            return failure(f"crashed: {lost}")
    with _setting_up:
        bench = _bench(task.campaign)
    start = time.perf_counter()
    try:
        with threadpool_limits(1, "blas"):
            result = (
                bench.compare(task, context)
                if task.kind == "comparison"
                else bench.score(task, context)
            )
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


def failure(reason: str) -> dict[str, Any]:
    return {"status": "fail", "reason": reason}


@functools.lru_cache(1)
def _bench(campaign: Campaign) -> "Bench":
    campaign.registries.adopt()
    start_keras(campaign.lanes)
    from n3fit.scan.bench import Bench

    with threadpool_limits(1, "blas"):
        return Bench(campaign)
