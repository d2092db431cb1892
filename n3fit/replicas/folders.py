"""What a folder holds, and in which format, which decides what its runcard means.

Version 1 splits the data and gives NNPDF's defaults to whatever `parameters` leaves out, as NNPDF's
own folders do. Version 2 records its `validation`. Version 3 records what its results depend on,
and has checksums. Only from then do fake data have `theory_noise` by default. A folder keeps the
version that it began with.
"""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from n3fit.errors import InputError
from n3fit.files import DAMAGE, check_record, read_record, write_file
from n3fit.replicas.tries import TRIES
from n3fit.runcard import (
    SELF_CONSISTENT_IS_GONE,
    Runcard,
    changed,
    load_earlier_runcard,
    load_runcard,
)

FOLDER_VERSION = 3
BACKUP = "backup"
ANOTHER_FOLDER = "Choose another folder with `output=`."


def require_kind(folder: Path, kind: Literal["fit", "scan", "study"]) -> None:
    """Refuse a folder that holds another kind of job, whose results this one would replace."""
    require_not_lost(folder / "scan.json")
    if (folder / "study.yml").exists():
        found = "study"
    elif (folder / "scan.json").exists():
        found = "scan"
    elif (folder / TRIES).exists():
        found = "scan by NNPDF's code"
    elif any(folder.glob("nnfit/replica_*/*")) or (
        kind == "study" and (folder / "filter.yml").exists()
    ):
        found = "fit"
    else:
        return
    if found != kind:
        raise InputError(f"{folder} holds a {found}. {ANOTHER_FOLDER}")


def runcard_for(folder: Path, runcard: Path | str | None = None) -> Runcard:
    """Read a runcard, by default the folder's own, with the meaning that it has in `folder`."""
    version = folder_version(folder)
    load = load_earlier_runcard if version == 1 else load_runcard
    card = load(runcard or folder / "filter.yml")
    closure = card.closure
    if version < 3 and closure and "theory_noise" not in closure.model_fields_set:
        closure = closure.model_copy(update={"theory_noise": False})
        card = card.model_copy(update={"closuretest": closure})
    return card


def folder_version(folder: Path) -> int:
    """Return the version of what `folder` holds, or the present one if it holds nothing yet."""
    return min((version for version, _ in _records(folder)), default=FOLDER_VERSION)


def stored_validation(folder: Path) -> str | None:
    """Return the kind of validation of the fit in `folder`, if it has begun."""
    return next((validation for _, validation in _records(folder)), None)


def validation_of(provenance: Mapping[str, Any]) -> str:
    """Return the kind of validation that a folder's or a replica's provenance records."""
    return str(provenance.get("validation", "split"))


def replica_stamps(folder: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each replica's number and `provenance`, which is empty if NNPDF's code fitted it."""
    for path in folder.glob(f"nnfit/replica_*/{folder.absolute().name}.json"):
        with suppress(OSError, *DAMAGE):
            summary = json.loads(path.read_bytes())
            check_record(summary)
            number = int(path.parent.name.removeprefix("replica_"))
            yield number, dict(summary.get("provenance", {}))


def any_replica_stamp(folder: Path) -> dict[str, Any] | None:
    """Return the stamp of a replica that was checked against its folder, if there is one."""
    return next((stamp for _, stamp in replica_stamps(folder) if not stamp.get("unchecked")), None)


def back_up(folder: Path) -> None:
    """Copy the records of a job that has just begun, since they could not be made again."""
    for name in ("filter.yml", "provenance.json", "scan.json", "t0.json"):
        if (folder / name).is_file():
            (folder / BACKUP).mkdir(exist_ok=True)
            write_file(folder / BACKUP / name, (folder / name).read_bytes())
        else:
            (folder / BACKUP / name).unlink(missing_ok=True)  # It is from an earlier start.


def restore_remedy(path: Path) -> str:
    """Say what to do if one of the files of `back_up` is damaged or lost."""
    backup = path.parent / BACKUP / path.name
    if backup.is_file():
        return f"Restore it with: {shlex.join(['cp', str(backup), str(path)])}"
    return "Restore it from a copy, or begin again in another folder."


def require_not_lost(path: Path) -> None:
    """Refuse a folder that has results, and has lost this one of its records."""
    had_it = (path.parent / BACKUP / path.name).is_file()
    if had_it and not path.is_file() and any(path.parent.glob("nnfit/replica_*/*")):
        raise InputError(f"{path} is lost. {restore_remedy(path)}")


def with_stored_penalty(card: Runcard, folder: Path) -> Runcard:
    """Spell out `regularizer: self_consistent` with the strength that the fit in `folder` found.

    Only folders of version 1 have one. New fits cannot, because it biases them.
    """
    if card.parameters.regularizer != "self_consistent":
        return card
    path = folder / "penalty.json"
    if not path.is_file():
        raise InputError(SELF_CONSISTENT_IS_GONE)
    with read_record(path, 1, "Restore it, or fit into a new folder.") as record:
        before, strength = map(float, record["rounds"][-2:])
    # The strength had converged when a round changed it by less than 5%.
    if not abs(before - strength) < 0.05 * strength:
        raise InputError(SELF_CONSISTENT_IS_GONE)
    parameters = {"regularizer": "l1_l2", "regularizer_args": {"l1": 0.0, "l2": strength}}
    return changed(card, {"parameters": parameters}, str(path))


def _records(folder: Path) -> list[tuple[int, str]]:
    """Return the version and the validation of a fit or scan, or of each fit of a study."""
    found = []
    studied = folder.glob("fits/*/provenance.json")
    for path in (folder / "provenance.json", folder / "scan.json", *studied):
        with suppress(OSError), read_record(path, FOLDER_VERSION, restore_remedy(path)) as record:
            found.append((int(record["format_version"]), validation_of(record)))
    # NNPDF writes no provenance, and ours may have been removed. Then any replica tells.
    stamp = None if found else any_replica_stamp(folder)
    return found if stamp is None else [(stamp.get("format_version", 1), validation_of(stamp))]
