"""Writing files so that nobody ever sees half of one, and naming them by content."""

import glob
import hashlib
import json
import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from n3fit.errors import InputError


@contextmanager
def scratch(beside: Path) -> Iterator[Path]:
    """Yield an unused, hidden path in the folder of `beside`, and remove what is left there."""
    path = beside.with_name(f".{uuid.uuid4().hex[:12]}.{beside.name}")
    try:
        yield path
    finally:
        _remove(path)


def remove_drafts(target: Path) -> None:
    """Remove the `scratch` paths that killed processes left beside `target`."""
    for path in target.parent.glob(f".{'[0-9a-f]' * 12}.{glob.escape(target.name)}"):
        _remove(path)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to fill, as a file or a folder, and then rename it to `target`."""
    with scratch(target) as draft:
        yield draft
        draft.replace(target)


def check_target(path: Path, option: str, force: bool) -> None:
    """Refuse a file that cannot be written before the work is done, not after."""
    if path.exists() and not path.is_file():
        raise InputError(f"{option}: {path} is not a regular file. Give a file's name.")
    if path.exists() and not force:
        raise InputError(f"{option}: {path} exists. Choose another name, or add --force.")
    folder = path.resolve().parent
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{option}: the folder {folder} does not exist or is not writable.")


def write_text(target: Path, text: str) -> None:
    """Write `target` whole or not at all."""
    with staged(target) as draft:
        draft.write_text(text, encoding="utf-8")


def as_json(content: Any, indent: int | None = None) -> str:
    return json.dumps(_finite(content), indent=indent)


def digest(path: Path, algorithm: str = "sha256") -> str:
    """Return the hexadecimal hash of a file's bytes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest()


def as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def _finite(item: Any) -> Any:
    """Replace NaN and infinities, which JSON lacks, by None."""
    if isinstance(item, dict):
        return {key: _finite(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_finite(value) for value in item]
    return None if isinstance(item, float) and not math.isfinite(item) else item


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
