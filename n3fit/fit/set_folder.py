"""The folder `postfit/` of a fit, with its LHAPDF set. Whatever else a user keeps there stays."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

from filelock import FileLock

from n3fit.errors import InputError
from n3fit.files import (
    DAMAGE,
    checksum,
    digest,
    keep_other_files,
    move_into_place,
    remove_drafts,
    scratch,
    write_file,
)
from n3fit.pdf.keys import keys_text, parse_keys
from n3fit.pdf.lhagrid import (
    check_member,
    info_path,
    info_text,
    member_path,
    member_pattern,
    read_header,
    read_info,
)
from n3fit.replicas.selection import Selection, Thresholds
from n3fit.replicas.stored import StoredFit, StoredReplica
from n3fit.resources import find_fit, find_operator
from n3fit.theory import TheoryCard

#: The `.info` key with a hash of all that the set was made from.
SOURCE_KEY = "N3fitSource"
#: These tie a set to the replicas of its fit, so a set that is derived from it has none of them.
EXPORT_KEYS = (SOURCE_KEY, "N3fitReplicas", "N3fitGrids", "N3fitThresholds")
_AGAIN = "To write it again, export the fit with `force=True`."


def set_folder(fit_path: Path) -> Path:
    return fit_path / "postfit" / fit_path.name


def set_keys(fit_path: Path) -> dict[str, Any]:
    """Return the keys of the `.info` file of a fit's set, or none if it has no set."""
    path = info_path(set_folder(fit_path))
    try:
        return read_info(path) if path.exists() else {}
    except InputError:
        raise InputError(f"{path} is damaged, edited, or of a later n3fit. {_AGAIN}") from None


def set_info_keys(fit_path: Path, keys: Mapping[str, Any]) -> None:
    """Change keys of a fit's set that have no checksum. Its other lines stay as they are."""
    path = info_path(set_folder(fit_path))
    text = path.read_bytes()
    for key in keys:
        text = re.sub(rf"^{key}:.*\n([ \t].*\n)*".encode(), b"", text.rstrip() + b"\n", flags=re.M)
    write_file(path, text + keys_text(keys).encode())


def exported_set(fit_path: Path | str) -> Path | None:
    """Return the folder of a fit's LHAPDF set, if it has one with all its members."""
    path = find_fit(fit_path)
    folder, count = set_folder(path), set_keys(path).get("NumMembers")
    if not isinstance(count, int) or count < 1:
        return None
    return folder if all(member_path(folder, n).is_file() for n in range(count)) else None


@dataclass(frozen=True)
class Export:
    """How a fit was exported."""

    #: The replica behind each member from 1. It is empty if there is no set, or it does not say.
    replicas: tuple[int, ...]
    thresholds: Thresholds | None


def read_export(fit: StoredFit) -> Export:
    """Return how a fit was exported. Refuse a set whose replicas were fitted again."""
    keys, folder = set_keys(fit.path), set_folder(fit.path)
    if "N3fitGrids" not in keys:  # NNPDF's code wrote it, or ours up to version 0.6.
        files = sorted(folder.glob(member_pattern(folder)))
        numbers = tuple(_origin(file) for file in files if not file.stem.endswith("_0000"))
        return Export(numbers if any(numbers) else (), _thresholds(fit.path))
    now = {replica.number: _grid_checksum(replica) for replica in fit.replicas}
    for number, before in zip(keys["N3fitReplicas"], keys["N3fitGrids"], strict=True):
        if now.get(number, before) != before:
            raise InputError(f"Replica {number} was fitted again after {folder} was made. {_AGAIN}")
    return Export(tuple(keys["N3fitReplicas"]), Thresholds(*keys["N3fitThresholds"]))


def set_source(chosen: Sequence[StoredReplica], theory: TheoryCard, operator: Path | None) -> str:
    """Hash what decides the set's numbers. `operator` replaces the theory's own."""
    operator = operator or find_operator(theory.id)
    if operator and not operator.is_file():
        raise InputError(f"The evolution operator {operator} is no file. Give its .tar's path.")
    # Sets from an operator had a gap at each threshold until their keys were at version 2.
    settings = theory, operator and f"{digest(operator)} 2", [replica.number for replica in chosen]
    grids = b"".join(replica.partons.tobytes() for replica in chosen)
    return f"sha256-{hashlib.sha256(repr(settings).encode() + grids).hexdigest()}"


def evolved_files(fit: StoredFit, theory: TheoryCard, operator: Path | None) -> dict[int, Path]:
    """Return the set's files by replica, if an export would write these very numbers again."""
    with suppress(InputError, KeyError):
        keys, by_number = set_keys(fit.path), {replica.number: replica for replica in fit.replicas}
        numbers, folder = keys["N3fitReplicas"], set_folder(fit.path)
        if keys[SOURCE_KEY] == set_source([by_number[n] for n in numbers], theory, operator):
            return {n: member_path(folder, member) for member, n in enumerate(numbers, 1)}
    return {}


def is_up_to_date(fit: StoredFit, source: str, *, force: bool) -> bool:
    """Tell whether the whole set from `source` is there. Raise if another is in its way."""
    folder = set_folder(fit.path)
    files = list(folder.glob(member_pattern(folder)))
    if force or not (files or info_path(folder).exists()):
        return False
    if set_keys(fit.path).get(SOURCE_KEY) != source:
        raise InputError(
            f"{folder.parent} holds a set made from other replicas or settings. "
            "Add `force=True` to replace it."
        )
    for file in filter(Path.exists, files):
        try:
            check_member(file)
        except InputError:
            raise InputError(f"{file} is damaged or edited. {_AGAIN}") from None
    return exported_set(fit.path) is not None


@contextmanager
def writing(fit: StoredFit, what: Path) -> Iterator[None]:
    """Wait for other exports of this fit, and say what could not be written if that fails."""
    try:
        with FileLock(fit.path / ".export.lock"):
            fit.check_current()
            remove_drafts(fit.path / "postfit")
            yield
    except OSError as error:
        raise InputError(
            f"Cannot write {what}: {error.strerror or error}. No half-written file is left. "
            "Free some space or fix the permissions, and run again."
        ) from None


@contextmanager
def new_set(
    fit: StoredFit,
    selection: Selection,
    chosen: Sequence[StoredReplica],
    info: Mapping[str, Any],
    source: str,
    *,
    force: bool,
) -> Iterator[Path]:
    """Yield a folder to fill with members, which then becomes the set all at once.

    Without `force`, any set that is there must be from `source`, and only gains what it lacks.
    """
    numbers = [replica.number for replica in chosen]
    lines = [
        *(f"Replica {number} is left out: {why}." for number, why in fit.damaged.items()),
        selection.describe(),
        *(f"Member {member} is replica {number}." for member, number in enumerate(numbers, 1)),
    ]
    keys = {
        **info,
        **_credits(fit.path, source),
        "NumMembers": len(numbers) + 1,
        "N3fitReplicas": numbers,
        "N3fitGrids": list(map(_grid_checksum, chosen)),
        "N3fitThresholds": list(map(float, astuple(selection.thresholds))),
        SOURCE_KEY: source,
    }
    texts = {
        f"{fit.name}/{fit.name}.info": info_text(keys),
        "postfit.log": "\n".join(lines) + "\n",
        "veto_count.json": json.dumps(selection.record()) + "\n",
    }
    target = set_folder(fit.path)
    with scratch(target.parent) as draft:
        folder = draft / fit.name
        folder.mkdir(parents=True)
        for name, text in texts.items():
            (draft / name).write_text(text, encoding="utf-8")
        for member, number in enumerate(numbers, 1):
            (draft / f"replica_{member}").symlink_to(f"../nnfit/replica_{number}")
        yield folder

        if not force and info_path(target).exists():
            for file in folder.iterdir():
                if not (target / file.name).exists():
                    file.replace(target / file.name)
            return
        keep_other_files(target, folder, member_pattern(folder))
        target.parent.mkdir(exist_ok=True)
        move_into_place(folder, target)
        for link in target.parent.glob("replica_*"):
            if link.is_symlink() and link.name.removeprefix("replica_").isdecimal():
                link.unlink()
        for path in draft.iterdir():
            path.replace(target.parent / path.name)


def _credits(fit_path: Path, source: str) -> dict[str, Any]:
    """Return what users may have entered in the set from `source`, if that is written again."""
    path = info_path(set_folder(fit_path))
    with suppress(OSError, InputError):
        keys = parse_keys(path, path.read_bytes())
        if keys.get(SOURCE_KEY) == source:
            return {key: keys[key] for key in ("SetIndex", "Authors", "Reference") if key in keys}
    return {}


def _grid_checksum(replica: StoredReplica) -> int:
    return int(checksum(replica.partons.astype("<f8").tobytes()), 16)


def _origin(member: Path) -> int:
    """Return the number of the replica behind a member of a set, or 0 if it does not say."""
    with suppress(OSError, InputError, ValueError, TypeError):
        return int(read_header(member).get("FromMCReplica", 0))
    return 0


def _thresholds(fit_path: Path) -> Thresholds | None:
    with suppress(OSError, *DAMAGE):
        record = json.loads((fit_path / "postfit" / "veto_count.json").read_bytes())
        return Thresholds(*(record[f"{each.name}_threshold"] for each in fields(Thresholds)))
    return None
