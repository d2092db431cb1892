"""Computing something once for all the jobs that need it, however many start together."""

import functools
import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

from filelock import FileLock
from threadpoolctl import threadpool_limits

from n3fit.errors import InputError
from n3fit.files import staged
from n3fit.problem import storage
from n3fit.resources import cache_folder

T = TypeVar("T")
log = logging.getLogger(__name__)


def cache_key(*inputs: Any) -> str:
    """Hash JSON-like inputs together with our source, so no entry outlives the code behind it."""
    text = json.dumps([_source_hash(), *inputs], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def cached(what: str, key: str, build: Callable[[], T], classes: Iterable[type]) -> T:
    """Return the entry `key`, memory-mapped. One process builds it while the others wait."""
    folder = _folder(what, key)
    if (entry := _read(folder, classes)) is not None:
        return cast(T, entry)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if _read(folder, classes) is None:
                log.info("Preparing the %s; later runs will find this in the cache.", what)
                shutil.rmtree(folder, ignore_errors=True)
                # With more threads, rounding would depend on which job came first.
                with staged(folder) as draft, threadpool_limits(1, "blas"):
                    storage.save(build(), draft)
    except OSError as error:
        raise InputError(
            f"Cannot write the cache {folder.parent}: {error.strerror}. "
            "Set N3FIT_CACHE to a writable folder with free space."
        ) from None
    return cast(T, storage.load(folder, classes))


def is_cached(what: str, key: str) -> bool:
    return _folder(what, key).is_dir()


def _folder(what: str, key: str) -> Path:
    return cache_folder() / f"{what.replace(' ', '-')}-{key}"


def _read(folder: Path, classes: Iterable[type]) -> Any:
    """Return an entry, or None if it is absent or was damaged, say by a scratch-disk cleaner."""
    try:
        return storage.load(folder, classes)
    except (OSError, ValueError, TypeError):
        return None


@functools.cache
def _source_hash() -> str:
    package = Path(__file__).parents[1]
    files = [package / "flavours.py"]
    for part in ("data", "theory", "pdf", "problem"):
        files += sorted(path for path in (package / part).glob("*.*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
