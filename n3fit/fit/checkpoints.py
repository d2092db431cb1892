"""Replicas that are under way: `checkpoints/replica_r.npz` in the fit folder.

A checkpoint holds any solver's state. Each leaf of the state is stored under its path, such as
`loop/weights/0`: arrays in the file itself, and plain numbers and text in its JSON `record`.
"""

import io
import json
import logging
import time
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.lib.format import read_array

from n3fit.files import DAMAGE, check_version, staged

if TYPE_CHECKING:
    from n3fit.fit.folder import FitFolder
    from n3fit.problem.replica import ReplicaData

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 2
#: Seconds between saves: the most work that a SIGKILL costs.
INTERVAL = 30.0
#: `zipfile` raises `RuntimeError` if a changed byte makes an entry seem encrypted or compressed.
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, *DAMAGE)


class Checkpoints:
    """Keeps the latest states, and saves them now and then and when its `with` block is left."""

    def __init__(self) -> None:
        #: The numbers of the replicas that `load` has found a state for.
        self.resumed: list[int] = []
        self._places: dict[ReplicaData, tuple[FitFolder, Any]] = {}
        self._unsaved: dict[ReplicaData, tuple[Any, int]] = {}
        self._finished: dict[FitFolder, list[int]] = {}
        self._due = time.monotonic() + INTERVAL

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._save()
        for folder, numbers in self._finished.items():
            folder.tidy(numbers)

    def add(self, replica: "ReplicaData", folder: "FitFolder", origin: Any) -> None:
        """`origin` tells, as JSON data, what the replica is made from."""
        self._places[replica] = folder, origin

    def load(self, replica: "ReplicaData", initial: Any) -> Any:
        """Return the stored state. If there is none of use, `initial` leads to the same end."""
        folder, origin = self._places[replica]
        path = folder.checkpoint(replica.number)
        if not path.exists():
            return initial
        try:
            leaves = _read(path)
            record = json.loads(leaves["record"].item())
            check_version(path, record["format_version"], CHECKPOINT_FORMAT)
            if record["origin"] != origin:
                log.info("%s is from other inputs, so its replica starts again.", path)
                return initial
            leaves |= (
                _from_format_1(record, leaves) if record["format_version"] == 1 else record["plain"]
            )
            state = _map_leaves(lambda name, _: leaves[name], initial)
        except _UNREADABLE:
            log.info("%s is damaged, so its replica starts again.", path)
            return initial
        self.resumed.append(replica.number)
        return state

    def keep(self, replica: "ReplicaData", state: Any, steps: int) -> None:
        self._unsaved[replica] = state, steps
        if time.monotonic() >= self._due:
            self._save()

    def discard(self, replica: "ReplicaData") -> None:
        folder, _ = self._places[replica]
        self._finished.setdefault(folder, []).append(replica.number)
        self._unsaved.pop(replica, None)
        folder.checkpoint(replica.number).unlink(missing_ok=True)

    def _save(self) -> None:
        for replica, (state, steps) in self._unsaved.items():
            folder, origin = self._places[replica]
            # Another job removes the folder when it finds it empty, at the cost of this one save.
            with suppress(FileNotFoundError):
                _write(folder.checkpoint(replica.number), state, steps, origin)
        self._unsaved.clear()
        self._due = time.monotonic() + INTERVAL


def describe_checkpoint(path: Path) -> str | None:
    """Say how far a checkpoint has come, or return None if it has gone meanwhile."""
    try:
        return f"at step {int(_read(path)['steps'])}"
    except FileNotFoundError:
        return None
    except _UNREADABLE:
        return "the checkpoint is damaged"


def _map_leaves(function: Callable[[str, Any], Any], nest: Any, path: str = "state") -> Any:
    """Return the nest with `function(path, leaf)` in the place of each leaf."""
    if isinstance(nest, dict):
        return {key: _map_leaves(function, item, f"{path}/{key}") for key, item in nest.items()}
    if hasattr(nest, "_asdict"):
        return type(nest)(**_map_leaves(function, nest._asdict(), path))
    if isinstance(nest, list | tuple):
        return type(nest)(_map_leaves(function, dict(enumerate(nest)), path).values())
    return function(path, nest)


def _write(path: Path, state: Any, steps: int, origin: Any) -> None:
    leaves: dict[str, Any] = {}
    _map_leaves(leaves.setdefault, state)
    arrays = {name: leaf for name, leaf in leaves.items() if hasattr(leaf, "dtype")}
    plain = {name: leaf for name, leaf in leaves.items() if name not in arrays}
    record = {"format_version": CHECKPOINT_FORMAT, "origin": origin, "plain": plain}
    path.parent.mkdir(exist_ok=True)
    with staged(path) as draft:
        np.savez(draft, record=json.dumps(record).encode(), steps=steps, **arrays)


def _read(path: Path) -> dict[str, Any]:
    # `np.load` would parse an array's header before the archive has checked its checksum.
    with zipfile.ZipFile(path) as archive:
        files = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
    return {name: read_array(io.BytesIO(content))[()] for name, content in files.items()}


def _from_format_1(record: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """Return the leaves of a checkpoint of version 1, which could only be one of look-back."""

    def numbered(name: str) -> list[Any]:
        count = sum(key.startswith(f"{name}_") for key in arrays)
        return [arrays[f"{name}_{n}"] for n in range(count)]

    best = dict(zip(("epoch", "loss", "validation_chi2", "since"), record["best"], strict=True))
    keys = {
        "name": "tables",
        "digest": "layout",
        "failures": "strikes",
        "chi2": "chi2",
        "ceiling": "ceiling",
    }
    curve = [
        [
            point["steps"],
            point["training_loss"],
            point["validation_loss"],
            *point["validation_chi2s"].values(),
        ]
        for point in record["curve"]
    ]
    state = {
        "loop": {
            "weights": numbered("weights"),
            "slots": list(map(list, numbered("slots"))),
            "steps": arrays["steps"],
            "best": best | {"weights": numbered("best")},
        },
        "fixed_weights": numbered("fixed"),
        "tables": {new: record[old] for new, old in keys.items()}
        | {"constants": arrays["constants"]},
        "curve": np.array(curve, float),
        "fast_error": record["fast_error"],
        "diverged_by": 0,
    }
    leaves: dict[str, Any] = {}
    _map_leaves(leaves.setdefault, state)
    return leaves
