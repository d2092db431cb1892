"""A scan's folder. Each finished task is stored at once, and one process writes at a time."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from n3fit.errors import ANOTHER_FOLDER, InputError
from n3fit.files import read_record, record_text, remove_drafts, write_file
from n3fit.fit.heartbeat import running_replicas
from n3fit.folder_formats import FOLDER_VERSION, folder_version, restore_remedy
from n3fit.replicas.folders import back_up, require_kind
from n3fit.replicas.provenance import Provenance, changed_keys
from n3fit.replicas.tries import TRIES, Trial, read_tries
from n3fit.runcard import (
    SCOPES,
    Partition,
    Runcard,
    differences,
    read_unchecked,
    runcard_differences,
    runcard_for,
)
from n3fit.scan.holdout import Holdout
from n3fit.scan.result import Candidate
from n3fit.yaml_files import as_yaml

#: The keys of a runcard that only a scan reads.
SCAN_KEYS = ("hyperscan_config", "kfold", "scan")
#: These may change between the runs of a scan, since no trial depends on them.
_FREE_KEYS = ("scan.finalists", "scan.refits", "scan.comparison_replicas")
_STAMP = "# Written by `n3fit scan`, with the hash "


@dataclass(frozen=True)
class ScanFolder:
    """Reads and writes the files that docs/scan.md lists."""

    path: Path

    def check(self, card: Runcard) -> None:
        """Refuse a folder that holds anything but a scan of this runcard."""
        require_kind(self.path, "scan")
        if running_replicas(self.path):
            raise InputError(f"{self.path} holds a running fit. {ANOTHER_FOLDER}")
        copy = self.path / "filter.yml"
        recorded = self.provenance()
        if recorded:
            recorded.check_copy(self.path)
            recorded.warn_of_description(self.path)
        if recorded or (copy.is_file() and not (self.path / "scan.json").exists()):
            keys = changed_keys(self.path, recorded, card)
            if "scan" in keys:  # One of the two has no such block, and means its defaults.
                before = runcard_for(self.path).scan_settings.model_dump()
                keys.remove("scan")
                keys += differences({"scan": before}, {"scan": card.scan_settings.model_dump()})
            if recorded and not recorded.runcard:
                keys += self._differences_from_best(card)
            keys = [key for key in dict.fromkeys(keys) if key not in _FREE_KEYS]
            if keys:
                raise InputError(
                    f"{self.path} holds a scan with another {', '.join(keys[:4])}, so its trials "
                    f"cannot be compared with new ones. Its runcard is {copy}. {ANOTHER_FOLDER}"
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other scans out, and remove the drafts that a killed one has left."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".scan.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another scan is running in {self.path}. One command runs all trials: give it "
                "more cores or `workers=`."
            ) from None
        try:
            for name in (TRIES, "scan.json", "refits.json", "best.yml", "report"):
                remove_drafts(self.path / name)
            yield
        finally:
            # The tallies of `count_start` stay only if the process dies.
            for path in self.path.glob(".trial_*"):
                path.unlink()
            lock.release()

    def set_up(self, text: bytes, now: Provenance, holdout: Holdout, replicas: int) -> Holdout:
        """Record all that the trials depend on, or check it. Return the holdout of the record."""
        copy, record = self.path / "filter.yml", self.path / "scan.json"
        recorded = self.provenance()
        if recorded:
            recorded.check_inputs(self.path, now.inputs, now.depends_on or {})
        else:
            # The scan starts afresh, and no earlier refit may pick its winner.
            self._set_aside(self.path / "refits.json", "earlier")
            content = vars(holdout) | {"folds": [fold.model_dump() for fold in holdout.folds]}
            write_file(record, record_text(asdict(now) | content | {"replicas": replicas}, 1))
        if not (recorded and copy.exists()):
            write_file(copy, text)
        if not recorded:
            back_up(self.path)
            back_up(self.path / "t0")
        with read_record(record, FOLDER_VERSION, restore_remedy(record)) as stored:
            if stored["replicas"] != replicas:
                raise InputError(
                    f"The trials in {self.path} have {stored['replicas']} replicas, not "
                    f"{replicas}. Ask for as many, or choose another folder with `output=`."
                )
            folds = tuple(Partition(**fold) for fold in stored["folds"])
            return Holdout(folds, stored["is_test_set"], tuple(stored["set_aside"]))

    def provenance(self) -> Provenance | None:
        """Return what the trials so far were made from. Until there is one, all may change."""
        return Provenance.read(self.path, "scan.json") if (self.path / TRIES).exists() else None

    def count_start(self, number: int) -> int:
        """Return how often a trial has begun, with this time, since the last orderly end."""
        with (self.path / f".trial_{number}").open("ab") as tally:
            tally.write(b".")
            return tally.tell()

    def trials(self) -> list[Trial]:
        return read_tries(self.path) if (self.path / TRIES).exists() else []

    def store_trials(self, trials: list[Trial]) -> None:
        (self.path / TRIES).parent.mkdir(parents=True, exist_ok=True)
        lines = (record_text(t.record) for t in sorted(trials, key=lambda trial: trial.number))
        write_file(self.path / TRIES, "[\n" + ",\n".join(lines) + "\n]\n")

    def refits(self) -> dict[str, dict[str, Any]]:
        """Return the results of the refits and of the comparison, by name."""
        if not (self.path / "refits.json").exists():
            return {}
        remedy = "Remove it, and the refits are made again."
        with read_record(self.path / "refits.json", FOLDER_VERSION, remedy) as stored:
            return dict(stored["results"])

    def store_refits(self, results: Mapping[str, dict[str, Any]]) -> None:
        record = {"format_version": folder_version(self.path), "results": results}
        write_file(self.path / "refits.json", record_text(record, indent=1))

    def write_best(self, winner: Candidate | None) -> None:
        """Write `best.yml`. An earlier one is renamed if it was edited, or if nothing wins now."""
        path = self.path / "best.yml"
        if not winner or not _is_as_written(path):
            self._set_aside(path, "edited" if winner else "earlier")
        if winner:
            content = _without_scan(read_unchecked(self.path / "filter.yml").content)
            content["parameters"] = winner.parameters.as_written()
            body = f"# `parameters` are those of {winner.name}.\n"
            body += as_yaml(content)
            write_file(path, f"{_STAMP}{_hash(body.encode())}\n{body}")

    def _differences_from_best(self, card: Runcard) -> list[str]:
        """Before format 3, only `best.yml` can show that `filter.yml` was edited."""
        best = self.path / "best.yml"
        if not _is_as_written(best):
            return []
        keys = runcard_differences(runcard_for(self.path, best), card)
        return [
            key
            for key in keys
            if key.partition(".")[0] not in (*SCAN_KEYS, "parameters", "fitting")
        ]

    def _set_aside(self, path: Path, why: str) -> None:
        if path.exists():
            path.rename(path.with_stem(f"{path.stem}_{why}_{_hash(path.read_bytes())}"))


def _without_scan(content: dict[str, Any]) -> dict[str, Any]:
    """Remove the `SCAN_KEYS`, also from the blocks that may hold top-level keys."""
    return {
        key: _without_scan(value) if key in SCOPES and isinstance(value, dict) else value
        for key, value in content.items()
        if key not in SCAN_KEYS
    }


def _is_as_written(best: Path) -> bool:
    stamp, _, rest = (best.read_bytes() if best.is_file() else b"").partition(b"\n")
    return stamp == (_STAMP + _hash(rest)).encode()


def _hash(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:12]
