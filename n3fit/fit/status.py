"""What has become of each replica of a fit, read from its folder while jobs may be writing it."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from n3fit.errors import InputError
from n3fit.fit.checkpoints import describe_checkpoint
from n3fit.fit.heartbeat import running_replicas
from n3fit.fit.round_file import Round
from n3fit.replicas.folders import MAX_REPLICA
from n3fit.replicas.selection import Selection, select
from n3fit.replicas.stored import read_fit
from n3fit.resources import find_fit

#: A folder with any of these is that of a fit which has yet to begin.
_EARLY_SIGNS = ("logs", "checkpoints", "t0.json", ".t0.lock", ".running-*")


class ReplicaPhase(StrEnum):
    DONE = "done"
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    VETOED = "vetoed"
    DAMAGED = "damaged"
    MISSING = "missing"


@dataclass(frozen=True)
class ReplicaStatus:
    state: ReplicaPhase
    #: The veto, the damage, or the step of the checkpoint.
    detail: str = ""


def fit_status(fit: Path | str, n: int | None = None) -> dict[int, ReplicaStatus]:
    """Tell what has become of each replica of a fit, even while jobs are writing its folder.

    Args:
        fit: The fit's folder.
        n: Expect the replicas up to this number, beside those that the folder knows of.

    Returns:
        By number, each replica's `state`, such as "done" or "running", and any `detail`.

    Example:
        >>> fit_status("base")[1]
        ReplicaStatus(state=<ReplicaPhase.DONE: 'done'>, detail='')
    """
    if n is not None and not 1 <= n <= MAX_REPLICA:
        raise InputError(f"`n=` must be from 1 to {MAX_REPLICA}, not {n}.")
    folder = find_fit(fit)
    # In the order of a replica's life, so that one that moves on meanwhile is not missed.
    running, saved = running_replicas(folder), _checkpoints(folder)
    found = {number: ReplicaStatus(ReplicaPhase.INTERRUPTED, at) for number, at in saved.items()}
    found |= {number: ReplicaStatus(ReplicaPhase.RUNNING) for number in running}
    is_early = any(any(folder.glob(sign)) for sign in _EARLY_SIGNS)
    if (folder / "filter.yml").exists() or not is_early:
        stored = read_fit(folder, quiet=True)
        for number, damage in stored.damaged.items():
            if number not in running:
                found[number] = ReplicaStatus(ReplicaPhase.DAMAGED, damage)
        found |= _verdicts(select(stored.replicas))
    current = Round.read(folder)
    planned = current.numbers if current else ()
    numbers = range(1, min(max([n or 0, *found, *planned]), MAX_REPLICA) + 1)
    return dict.fromkeys(numbers, ReplicaStatus(ReplicaPhase.MISSING)) | found


def _checkpoints(folder: Path) -> dict[int, str]:
    found = {}
    for path in folder.glob("checkpoints/replica_*.npz"):
        number, detail = path.stem.removeprefix("replica_"), describe_checkpoint(path)
        if detail and re.fullmatch(r"[1-9][0-9]*", number):
            found[int(number)] = detail
    return found


def _verdicts(selection: Selection) -> dict[int, ReplicaStatus]:
    verdicts = {each.number: ReplicaStatus(ReplicaPhase.DONE, "") for each in selection.replicas}
    for number, reasons in selection.reasons().items():
        verdicts[number] = ReplicaStatus(ReplicaPhase.VETOED, ", ".join(reasons))
    return verdicts
