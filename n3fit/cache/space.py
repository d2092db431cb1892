"""The cache's folder: which files in it are ours, how much room they take, and evicting them.

The folder may hold the user's files too, so only files whose names we know are ever counted or
removed. Whoever adds or removes a file holds the lock of `writing`. A reader needs no turn, but
holds a shared lock on each file that it has mapped.
"""

import fcntl
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import TypeVar

from filelock import FileLock
from pydantic import ByteSize, TypeAdapter

from n3fit.errors import InputError
from n3fit.files import scratch
from n3fit.resources import cache_folder

T = TypeVar("T")

DEFAULT_LIMIT = "5GB"
#: The folder of the present layout. Earlier versions may use the same cache beside it.
_STORE = "n3fit-2"
_HEX = "[0-9a-f]"
_OLD_KINDS = ("data", "*-tables", "evolution", "evolution-operator", "evolution-step")
#: Patterns for all the files that n3fit makes, with the drafts of killed processes.
_OURS = (
    f"{_STORE}/*-*.entry",
    f"{_STORE}/*{_HEX * 32}.arrays",
    f"{_STORE}/*-{_HEX * 32}.lock",
    f"{_STORE}/.*workspace*/**/*",
    # What follows is from versions up to 0.6.
    *(f"{kind}-{_HEX * 32}.lock" for kind in _OLD_KINDS),
    *(
        f"{draft}{kind}-{_HEX * 32}/{file}"
        for draft in ("", f".{_HEX * 12}.")
        for kind in _OLD_KINDS
        for file in ("arrays.bin", "tree.json")
    ),
    f"programs/{_HEX * 16}/tensorflow*/xla_compile_cache__*",
    f"programs/{_HEX * 16}/jax/*-{_HEX * 64}-cache",
)
#: The room that even an empty file takes, about.
_BLOCK = 4096
_BYTES = TypeAdapter(ByteSize)


@dataclass(frozen=True)
class CacheUsage:
    """Where the cache is, and how large. Sizes are in bytes."""

    folder: Path
    size: int
    #: The part of `size` that holds evolution computed by eko, which is never evicted.
    evolution: int
    limit: int

    def __str__(self) -> str:
        size, evolution, limit = (
            ByteSize(each).human_readable(decimal=True, separator=" ")
            for each in (self.size, self.evolution, self.limit)
        )
        kept = f" Evolution that eko computed takes {evolution} of that." if self.evolution else ""
        return f"The cache {self.folder} holds {size}, and its limit is {limit}.{kept}"


def cache_usage() -> CacheUsage:
    """Return where the cache is, how much it holds, and its limit.

    Example:
        >>> print(cache_usage())
        The cache ... holds ..., and its limit is ...
    """
    files = _our_files()
    evolution = {
        part for path in files if took_hours(path) for part in (path, *_arrays_of(path, files))
    }
    return CacheUsage(cache_folder(), _size(files), _size(files, evolution), size_limit())


def clear_cache(force: bool = False) -> CacheUsage:
    """Empty the cache, except for what running jobs use. Other files in its folder are kept.

    Args:
        force: Also remove the evolution that eko computed, which can take hours to compute again.

    Returns:
        What is left.

    Example:
        >>> clear_cache().size  # doctest: +SKIP
        0
    """
    if _our_files():
        with writing():
            _evict(0, force)
    return cache_usage()


def size_limit() -> int:
    """Return the bytes that the cache may hold."""
    text = os.environ.get("N3FIT_CACHE_SIZE", "").strip() or DEFAULT_LIMIT
    # A bare number might be meant as bytes or as gigabytes.
    if re.fullmatch(r"0|[\d.]+ *[A-Za-z]+", text):
        with suppress(ValueError):
            return int(_BYTES.validate_python(text))
    raise InputError(f"N3FIT_CACHE_SIZE is {text!r}. Give a size with its unit, such as 20GB.")


def store_folder() -> Path:
    return cache_folder() / _STORE


def took_hours(path: Path) -> bool:
    """Tell whether a file is an entry, of any layout, that only `force` removes."""
    name = path.name if path.suffix == ".entry" else path.parent.name
    return re.fullmatch(r"evolution-step-\w+(\.entry)?", name) is not None


@contextmanager
def writing() -> Iterator[None]:
    """Wait until no other job changes the cache. Any draft that is then found is a leftover."""
    store_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(store_folder() / "writing.lock"):
        yield


def in_workspace(work: Callable[[Path | None], T]) -> T:
    """Call `work` with a folder for large temporary files, or with None if the cache has no room.

    The cache is tried first, since /tmp often holds less than a few gigabytes.
    """
    with suppress(OSError), writing(), scratch(store_folder() / "workspace") as folder:
        folder.mkdir()
        return work(folder)
    return work(None)


def make_room(sizes: Iterable[int]) -> None:
    """Evict until files of these sizes fit within the limit. Call it while `writing`."""
    _evict(size_limit() - sum(size + _BLOCK for size in sizes))


def _evict(limit: int, force: bool = False) -> None:
    """Remove leftovers, and then what has not been used for longest, until `limit` is met."""
    files = _our_files()
    excess = _size(files) - limit
    if excess <= 0:
        return
    arrays = {path: _arrays_of(path, files) for path in files}
    users = Counter(file for each in arrays.values() for file in each)

    def last_use(path: Path) -> float:
        is_draft = any(part[0] == "." for part in path.relative_to(cache_folder()).parts)
        return 0 if is_draft or path.suffix == ".arrays" else files[path].st_mtime

    for path in sorted(files.keys() - users.keys(), key=last_use):
        if excess <= 0:
            return
        is_running = arrays[path] and all(map(_is_in_use, arrays[path]))
        if is_running or (took_hours(path) and not force) or not _remove(path):
            continue
        users.subtract(arrays[path])
        removed = [file for file in arrays[path] if not users[file] and _remove(file)]
        excess -= _size(files, [path, *removed])


def _our_files() -> dict[Path, os.stat_result]:
    files = {}
    for pattern in _OURS:
        with suppress(OSError):
            for path in cache_folder().glob(pattern):
                with suppress(OSError):
                    files[path] = path.lstat()
    return {path: status for path, status in files.items() if S_ISREG(status.st_mode)}


def _size(files: dict[Path, os.stat_result], among: Iterable[Path] | None = None) -> int:
    return sum(max(files[path].st_size, _BLOCK) for path in (files if among is None else among))


def _arrays_of(path: Path, files: dict[Path, os.stat_result]) -> set[Path]:
    """Return those of the `files` that an entry names on its second line."""
    if path.suffix == ".entry" and not path.name.startswith("."):
        with suppress(OSError), path.open(encoding="ascii", errors="replace") as stream:
            names = re.findall(r"\w+\.arrays", stream.readline() + stream.readline())
            return {file for file in map(path.with_name, names) if file in files}
    return set()


@contextmanager
def _alone_with(path: Path) -> Iterator[None]:
    """Keep readers from a file. Raise an `OSError` if any job has it mapped or locked."""
    # NFS grants an exclusive lock only on a file that is open for writing.
    with path.open("r+b") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            pass  # The file system has no locks.
        yield


def _is_in_use(path: Path) -> bool:
    with suppress(OSError), _alone_with(path):
        return False
    return True


def _remove(path: Path) -> bool:
    """Remove a file that is not in use, and the folders that this leaves empty."""
    try:
        with _alone_with(path):
            path.unlink()
    except OSError:
        return False
    with suppress(OSError):
        for folder in path.relative_to(cache_folder()).parents[:-1]:
            (cache_folder() / folder).rmdir()
    return True
