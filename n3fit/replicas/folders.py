"""What kind of job a folder holds, and the copies that are kept of its records."""

from pathlib import Path
from typing import Literal

from n3fit.errors import ANOTHER_FOLDER, InputError
from n3fit.files import read_record, write_file
from n3fit.folder_formats import BACKUP, restore_remedy
from n3fit.replicas.tries import TRIES
from n3fit.runcard import (
    SELF_CONSISTENT_IS_GONE,
    Runcard,
    changed,
)

MAX_REPLICA = 100_000


def require_kind(folder: Path, kind: Literal["fit", "scan", "study"]) -> None:
    """Refuse a folder that holds another kind of job, whose results this one would replace."""
    require_not_lost(folder / "scan.json")
    if (folder / "study.yml").exists():
        found = "study"
    elif (folder / "scan.json").exists():
        found = "scan"
    elif (folder / TRIES).exists():
        found = "scan by NNPDF's code"
    elif kind != "fit" and (
        any(folder.glob("nnfit/replica_*/*"))
        or (kind == "study" and (folder / "filter.yml").exists())
    ):
        found = "fit"
    else:
        return
    if found != kind:
        raise InputError(f"{folder} holds a {found}. {ANOTHER_FOLDER}")


def back_up(folder: Path) -> None:
    """Copy the records of a job that has just begun, since they could not be made again."""
    for name in ("filter.yml", "provenance.json", "scan.json", "t0.json"):
        if (folder / name).is_file():
            (folder / BACKUP).mkdir(exist_ok=True)
            write_file(folder / BACKUP / name, (folder / name).read_bytes())
        else:
            (folder / BACKUP / name).unlink(missing_ok=True)  # It is from an earlier start.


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
