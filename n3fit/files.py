"""Writing files so that nobody ever sees half of one, and reading our own records back."""

import functools
import glob
import hashlib
import json
import math
import os
import platform
import re
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from n3fit.errors import InputError

#: What code raises when a record lacks a key or holds the wrong kind of value.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
#: A draft's name tells which machine and process it belongs to.
_DRAFT = re.compile(r"\.n3fit-([0-9a-f]{12})-([0-9]{1,9})-[0-9a-f]{8}\..+")
#: This also finds those of n3fit 0.6 and earlier, and gives the name of the file that is drafted.
_ANY_DRAFT = re.compile(r"\.(?:n3fit-[^.]*|[0-9a-f]{12})\.(.+)")
#: Seconds after which the draft of a process on another machine is taken for a killed one's.
_ABANDONED = 7 * 24 * 3600
#: Seconds after a file's last change, from which another would show in even a coarse time stamp.
_SETTLED = 60


@contextmanager
def scratch(beside: Path) -> Iterator[Path]:
    """Yield an unused, hidden path in the folder of `beside`, and remove what is left there.

    The drafts that killed processes have left in that folder are removed first.
    """
    for other in _hidden_files(beside.parent):
        owner = _DRAFT.fullmatch(other.name)
        with suppress(OSError):  # It may be another user's, or have gone meanwhile.
            if owner and (
                has_ended(owner[1], int(owner[2]))
                or time.time() - other.lstat().st_ctime > _ABANDONED
            ):
                _remove(other)
    tag = f"{this_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    path = beside.with_name(f".n3fit-{tag}.{beside.name}")
    try:
        yield path
    finally:
        _remove(path)


def remove_drafts(*targets: Path) -> None:
    """Remove the drafts of `targets`, from any machine. The caller knows that none is in use."""
    for folder in {target.parent for target in targets}:
        for path in _hidden_files(folder):
            if (draft := _ANY_DRAFT.fullmatch(path.name)) and folder / draft[1] in targets:
                _remove(path)


@functools.cache
def this_machine() -> str:
    """Name the place where our process id is valid. Each container is a place of its own."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return hashlib.sha256(f"{platform.node()} {os.getuid()} {namespace}".encode()).hexdigest()[:12]


def has_ended(machine: str, pid: int) -> bool:
    """Tell whether a process is known to have ended. That shows only on its own machine."""
    if machine == this_machine():
        try:
            os.kill(pid, 0)
        except (ProcessLookupError, PermissionError):
            return True
    return False


def move_into_place(draft: Path, target: Path) -> None:
    """Rename a file or a folder to `target`, replacing whatever of its kind is there."""
    if not (draft.is_dir() and target.is_dir()):
        draft.replace(target)
        return
    # One rename can replace a file, but not a folder that has content.
    with scratch(target) as old:
        target.rename(old)
        try:
            draft.rename(target)
        except BaseException:
            if not target.exists():
                old.rename(target)
            raise


def keep_other_files(old: Path, new: Path, *outdated: str) -> None:
    """Copy what a user has put in the folder `old` into `new`, which is about to replace it.

    That is all that `new` lacks, but for the names that match one of the patterns `outdated`.
    """
    ours = shutil.ignore_patterns(*outdated, *(glob.escape(path.name) for path in new.iterdir()))

    def skipped(folder: str, names: list[str]) -> set[str]:
        return ours(folder, names) if Path(folder) == old else set()

    if old.is_dir():
        shutil.copytree(old, new, symlinks=True, ignore=skipped, dirs_exist_ok=True)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to fill, as a file or a folder, which then replaces `target` all at once."""
    with scratch(target) as draft:
        yield draft
        move_into_place(draft, target)


def check_target(path: Path, option: str, force: bool) -> None:
    """Refuse a file that cannot be written before the work is done, not after."""
    if path.exists() and not path.is_file():
        raise InputError(f"{option}: {path} is not a regular file. Give a file's name.")
    if path.exists() and not force:
        raise InputError(f"{option}: {path} exists. Choose another name, or add `force=True`.")
    folder = path.resolve().parent
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{option}: the folder {folder} does not exist or is not writable.")


def write_file(target: Path, content: str | bytes) -> None:
    """Write `target` whole or not at all. Text is encoded as UTF-8."""
    with staged(target) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def as_json(content: Any, indent: int | None = None) -> str:
    """Return JSON text, with null for NaN and the infinities, which JSON lacks."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [finite(value) for value in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(content), indent=indent)


def checksum(content: bytes) -> str:
    """Return eight hexadecimal digits that show damage. To identify a file, use `digest`."""
    return f"{zlib.crc32(content):08x}"


def with_checksum(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return a record with a `checksum` of its values, for `check_record`."""
    return {**record, "checksum": _record_checksum(json.loads(as_json(dict(record))))}


def record_text(record: Mapping[str, Any], indent: int | None = None) -> str:
    """Return a record as JSON text, with its checksum."""
    return as_json(with_checksum(record), indent)


def check_record(record: Mapping[str, Any]) -> None:
    """Raise `ValueError` if a record's values are not those that were written.

    Records of earlier versions have no checksum, and pass.
    """
    if "checksum" in record and record["checksum"] != _record_checksum(record):
        raise ValueError("wrong checksum")


def check_version(source: object, found: Any, latest: int) -> None:
    """Refuse one of our own files if its format is newer than this code knows."""
    if found > latest:
        raise InputError(f"{source} was written by a later n3fit. Upgrade n3fit to read it.")


@contextmanager
def read_record(path: Path, latest: int, remedy: str) -> Iterator[dict[str, Any]]:
    """Yield the content of one of our JSON files, whose `format_version` is at most `latest`.

    The file is reported as damaged if its checksum is wrong, or if the block fails on a missing key
    or a wrong value.
    """
    try:
        record = json.loads(path.read_bytes())
        check_record(record)
        check_version(path, record["format_version"], latest)
        yield record
    except DAMAGE:
        raise InputError(f"{path} is damaged. {remedy}") from None


def digest(path: Path, algorithm: str = "sha256") -> str:
    """Return the hexadecimal hash of a file's bytes. An unchanged file is read only once."""
    status = path.stat()
    if time.time() - status.st_ctime < _SETTLED:
        return _digest.__wrapped__(path, algorithm)
    version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _digest(path, algorithm, *version)


@functools.lru_cache(8192)
def _digest(path: Path, algorithm: str, *version: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest()


@contextmanager
def muted_stderr() -> Iterator[None]:
    """Discard what Fortran or Rust write to standard error. It mutes the whole process."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _record_checksum(record: Mapping[str, Any]) -> str:
    values = {key: value for key, value in record.items() if key != "checksum"}
    return checksum(json.dumps(values, sort_keys=True).encode())


def _hidden_files(folder: Path) -> list[Path]:
    """Return what `glob(".*")` does, which is several times slower among a thousand replicas."""
    try:
        return [folder / name for name in os.listdir(folder) if name[0] == "."]  # noqa: PTH208
    except OSError:
        return []


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
