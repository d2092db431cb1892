"""What has become of each replica of a fit, read from its folder while jobs may be writing it."""

import re
import zipfile
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from n3fit.errors import InputError
from n3fit.fit.heartbeat import running_replicas
from n3fit.fit.job import MAX_REPLICA
from n3fit.fit.plan import read_plan
from n3fit.replicas.selection import Selection, select
from n3fit.replicas.stored import read_fit
from n3fit.resources import find_fit

#: A folder with any of these is that of a fit which has yet to begin.
_EARLY_SIGNS = ("logs", "checkpoints", "t0.json", ".t0.lock", ".running-*")


class State(StrEnum):
    DONE = "done"
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    VETOED = "vetoed"
    DAMAGED = "damaged"
    MISSING = "missing"


@dataclass(frozen=True)
class Standing:
    state: State
    #: The veto, the damage, or the epoch of the checkpoint.
    detail: str = ""


def fit_status(fit: Path | str, n: int | None = None) -> dict[int, Standing]:
    """Return the standing of all replicas up to `n`, or up to the last that is known if later."""
    if n is not None and not 1 <= n <= MAX_REPLICA:
        raise InputError(f"-n must be from 1 to {MAX_REPLICA}, not {n}.")
    folder = find_fit(fit)
    # In the order of a replica's life, so that one that moves on meanwhile is not missed.
    running, saved = running_replicas(folder), _checkpoints(folder)
    found = {number: Standing(State.INTERRUPTED, at) for number, at in saved.items()}
    found |= {number: Standing(State.RUNNING) for number in running}
    is_early = any(any(folder.glob(sign)) for sign in _EARLY_SIGNS)
    if (folder / "filter.yml").exists() or not is_early:
        stored = read_fit(folder)
        for number, damage in stored.damaged.items():
            if number not in running:
                found[number] = Standing(State.DAMAGED, damage)
        found |= _verdicts(select(stored.replicas))
    planned = plan.numbers if (plan := read_plan(folder)) else ()
    numbers = range(1, min(max([n or 0, *found, *planned]), MAX_REPLICA) + 1)
    return dict.fromkeys(numbers, Standing(State.MISSING)) | found


def _checkpoints(folder: Path) -> dict[int, str]:
    found = {}
    for path in folder.glob("checkpoints/replica_*.npz"):
        if match := re.fullmatch(r"replica_([1-9][0-9]*)", path.stem):
            try:
                with path.open("rb") as stream, np.load(stream) as arrays:
                    found[int(match[1])] = f"at epoch {int(arrays['steps'].max())}"
            except FileNotFoundError:
                continue
            except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
                found[int(match[1])] = "the checkpoint is damaged"
    return found


def _verdicts(selection: Selection) -> dict[int, Standing]:
    verdicts = {each.number: Standing(State.DONE, "") for each in selection.replicas}
    for number, reasons in selection.reasons().items():
        verdicts[number] = Standing(State.VETOED, ", ".join(reasons))
    return verdicts
