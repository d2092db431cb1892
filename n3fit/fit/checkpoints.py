"""Replicas that are under way: `checkpoints/replica_r.npz` in the fit folder."""

import json
import logging
import time
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np

from n3fit.errors import InputError
from n3fit.files import staged
from n3fit.fit.folder import FitFolder
from n3fit.training.curve import CurvePoint
from n3fit.training.loop import Best, State
from n3fit.training.result import Snapshot

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
#: Seconds between saves: the most work that a SIGKILL costs.
INTERVAL = 30.0
_SCALARS = ("tables", "layout", "strikes", "chi2", "ceiling", "fast_error")


class Checkpoints:
    """Keeps the latest snapshots, and saves them now and then and when its block is left."""

    def __init__(self, folder: FitFolder, origins: Mapping[int, Any]) -> None:
        """`origins` tells, as JSON data, what each of the job's replicas is made from."""
        self._folder, self._origins = folder, origins
        self._unsaved: dict[int, Snapshot] = {}
        self._finished: list[int] = []
        self._due = time.monotonic() + INTERVAL

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._save()
        self._folder.tidy(self._finished)

    def load(self) -> dict[int, Snapshot]:
        """Return the snapshots of those replicas that have one from this runcard and inputs."""
        snapshots = {}
        for number, origin in self._origins.items():
            path = self._folder.checkpoint(number)
            if path.exists() and (snapshot := _read(path, origin)):
                snapshots[number] = snapshot
        return snapshots

    def keep(self, number: int, snapshot: Snapshot) -> None:
        self._unsaved[number] = snapshot
        if time.monotonic() >= self._due:
            self._save()

    def discard(self, number: int) -> None:
        self._finished.append(number)
        self._unsaved.pop(number, None)
        self._folder.checkpoint(number).unlink(missing_ok=True)

    def _save(self) -> None:
        for number, snapshot in self._unsaved.items():
            # Another job removes the folder when it finds it empty, at the cost of this one save.
            with suppress(FileNotFoundError):
                _write(self._folder.checkpoint(number), snapshot, self._origins[number])
        self._unsaved.clear()
        self._due = time.monotonic() + INTERVAL


def _write(path: Path, snapshot: Snapshot, origin: Any) -> None:
    state = snapshot.state
    record = {
        "format_version": CHECKPOINT_FORMAT,
        "origin": origin,
        "best": [np.asarray(number).item() for number in state.best[1:]],
        "curve": list(map(asdict, snapshot.curve)),
        **{name: getattr(snapshot, name) for name in _SCALARS},
    }
    lists = {
        "weights": state.weights,
        "best": state.best.weights,
        "slots": list(map(np.stack, state.slots)),
        "fixed": snapshot.fixed,
    }
    arrays = {f"{name}_{n}": array for name, own in lists.items() for n, array in enumerate(own)}
    path.parent.mkdir(exist_ok=True)
    with staged(path) as draft:
        np.savez(
            draft,
            record=json.dumps(record).encode(),
            steps=state.steps,
            constants=snapshot.constants,
            **arrays,
        )


def _read(path: Path, origin: Any) -> Snapshot | None:
    """Return None if the file is of no use. Its replica then starts again, to the same end."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
            arrays = dict(file)
        record = json.loads(arrays["record"].item())
        if record["format_version"] > CHECKPOINT_FORMAT:
            raise InputError(f"{path} was written by a later n3fit. Upgrade, or remove it.")
        if record["origin"] != origin:
            log.info("%s is from other inputs, so its replica starts again.", path)
            return None

        def listed(name: str) -> list[Any]:
            count = sum(key.startswith(f"{name}_") for key in arrays)
            return [arrays[f"{name}_{n}"] for n in range(count)]

        best, slots = Best(listed("best"), *record["best"]), list(map(list, listed("slots")))
        return Snapshot(
            state=State(listed("weights"), slots, int(arrays["steps"]), best),
            fixed=listed("fixed"),
            constants=arrays["constants"],
            curve=tuple(CurvePoint(**point) for point in record["curve"]),
            **{name: record[name] for name in _SCALARS},
        )
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        log.info("%s is damaged, so its replica starts again.", path)
        return None
