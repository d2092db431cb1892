"""Computing something once for all the jobs that need it, however many start together.

An entry is a small file of three lines: a checksum, the names of its files of arrays, and its
JSON. The arrays are memory-mapped, so that all the jobs on a node share one copy of them.
"""

import fcntl
import hashlib
import logging
import mmap
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits
from xxhash import xxh3_128

from n3fit.cache.packing import Packed, Pieces, checksum, in_memory, pack, unpack
from n3fit.cache.space import make_room, size_limit, store_folder, took_hours, writing
from n3fit.files import DAMAGE, staged, write_file
from n3fit.resources import cache_folder

T = TypeVar("T")
log = logging.getLogger(__name__)

#: The files that this process has checked, for as long as it uses any of their arrays.
_mapped: WeakValueDictionary[tuple[Any, ...], mmap.mmap] = WeakValueDictionary()
_mapping = threading.Lock()
#: The entries that could not be written: the latest few, and all that took hours.
_unwritten: dict[Path, Packed] = {}
_MOST_UNWRITTEN = 6
_warned_of: set[Path] = set()


def cached(what: str, key: str, build: Callable[[], T], classes: Iterable[type]) -> T:
    """Return the entry `key`, with read-only arrays. One process builds it while the others wait.

    `what` names the entry for users. Only the dataclasses in `classes` are ever constructed. A
    damaged entry is built again, and one that cannot be written is kept in memory.
    """
    size_limit()  # A wrong setting is refused before the work, not after.
    path = _path(what, key)
    packed = _read(path)
    if packed is None:
        with _turn_to_build(path):
            packed = _read(path)
            if packed is None:
                value = _from_old_layout(path, classes)
                if value is None:
                    log.info("Preparing the %s; later runs will find this in the cache.", what)
                    # With more threads, rounding would depend on which job came first.
                    with threadpool_limits(1, "blas"):
                        value = build()
                text, files = pack(value)
                packed = _write(path, text, files) or _keep_in_memory(path, text, files)
    return cast(T, unpack(packed, classes))


def is_cached(what: str, key: str) -> bool:
    """Tell whether `cached` would find a sound entry."""
    path = _path(what, key)
    return _read(path) is not None or (cache_folder() / path.stem).is_dir()


def find(what: str, key: str, classes: Iterable[type] = ()) -> Any:
    """Return what `keep` stored, or None if it is absent or damaged."""
    packed = _read(_path(what, key))
    return packed and unpack(packed, classes)


def keep(what: str, key: str, value: Any) -> None:
    """Store arrays, or tuples or dataclasses of them, if there is room. Nobody waits for them."""
    _write(_path(what, key), *pack(value))


def _path(what: str, key: str) -> Path:
    return store_folder() / f"{what.replace(' ', '-')}-{key}.entry"


@contextmanager
def _turn_to_build(path: Path) -> Iterator[None]:
    """Hold the lock of an entry, or else wait until the job that holds it has finished."""
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(path.with_suffix(".lock"))
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout:
                # If that job cannot write the entry, the others need not build it one by one.
                with lock:
                    pass
        yield


def _read(path: Path) -> Packed | None:
    """Return an entry, or None if any part of it is absent or damaged."""
    try:
        expected, content = path.read_bytes().split(b"\n", 1)
        if expected.decode() != checksum([path.name.encode(), content]):
            raise ValueError
        names, text = content.split(b"\n", 1)
        packed = Packed(text, [_map(path.with_name(name)) for name in names.decode().split()])
    except (OSError, ValueError):
        return _unwritten.get(path)
    with suppress(OSError):
        os.utime(path)  # This is the time of its last use.
    return packed


def _map(path: Path) -> mmap.mmap:
    """Check a file of arrays against its name, and map it. Raise an `OSError` if it is unsound."""
    with _mapping, path.open("rb") as stream:
        status = os.fstat(stream.fileno())
        identity = path, status.st_ino, status.st_size, status.st_mtime_ns
        buffer = _mapped.get(identity)
        if buffer is None:
            # On NFS, a job crashes if another node deletes a file that it has mapped. This lock
            # lasts as long as the mapping, and says that the file must not be evicted.
            with suppress(OSError):
                fcntl.flock(stream, fcntl.LOCK_SH)
            found = hashlib.file_digest(stream, cast(Any, xxh3_128)).hexdigest()
            if found != path.stem or not os.path.samestat(status, path.stat()):
                raise OSError(f"{path} is damaged, or was evicted just now")
            buffer = _mapped[identity] = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        return buffer


def _write(path: Path, text: bytes, files: dict[str, Pieces]) -> Packed | None:
    """Write an entry, with those of its files that are not there yet. Return None on failure."""
    pieces = {path.with_name(f"{name}.arrays"): parts for name, parts in files.items()}
    content = " ".join(file.name for file in pieces).encode() + b"\n" + text
    try:
        with writing(), ExitStack() as undo:
            buffers = {}
            for file in pieces:
                with suppress(OSError):
                    buffers[file] = _map(file)
            missing = [file for file in pieces if file not in buffers]
            make_room([len(content), *(sum(map(len, pieces[file])) for file in missing)])
            for file in missing:
                with staged(file) as draft, draft.open("wb") as stream:
                    stream.writelines(piece.data for piece in pieces[file])
                # Half an entry must not take the last space from a fit's results.
                undo.callback(file.unlink)
                buffers[file] = _map(file)
            write_file(path, checksum([path.name.encode(), content]).encode() + b"\n" + content)
            undo.pop_all()
    except OSError as error:
        _warn_once(error)
        return None
    return Packed(text, [buffers[file] for file in pieces])


def _warn_once(error: OSError) -> None:
    folder = cache_folder()
    if folder not in _warned_of:
        _warned_of.add(folder)
        log.warning(
            "Cannot write the cache %s: %s. The results will be the same, but later runs will "
            "start slowly. Set N3FIT_CACHE to a writable folder with free space.",
            folder,
            error.strerror or error,
        )


def _keep_in_memory(path: Path, text: bytes, files: dict[str, Pieces]) -> Packed:
    packed = _unwritten[path] = Packed(text, [in_memory(pieces) for pieces in files.values()])
    for old in [each for each in list(_unwritten) if not took_hours(each)][:-_MOST_UNWRITTEN]:
        _unwritten.pop(old, None)
    return packed


def _from_old_layout(path: Path, classes: Iterable[type]) -> Any:
    """Return an entry that versions up to 0.6 left under the same key, or None."""
    folder = cache_folder() / path.stem
    with suppress(OSError, *DAMAGE):
        text, arrays = ((folder / name).read_bytes() for name in ("tree.json", "arrays.bin"))
        return unpack(Packed(text, [arrays]), classes)
    return None
