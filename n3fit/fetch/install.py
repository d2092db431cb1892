"""Installing one resource, whole or not at all, from the first server that delivers it."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from requests.utils import urldefragauth

from n3fit.errors import InputError
from n3fit.fetch.faults import Absent, BadArchive, NotOffered, ServerFault, Unreachable
from n3fit.fetch.items import Item
from n3fit.fetch.servers import Server
from n3fit.fetch.transfer import Client

log = logging.getLogger(__name__)


def install(item: Item, root: Path, servers: Sequence[Server], client: Client) -> Path:
    """Return where the item is, having installed it in `root` unless it was found."""
    if (found := item.find(root)) is None:
        target = item.place(root)
        with _workshop(target) as work:
            # Whoever held the lock may have installed it.
            if (found := item.find(root)) is None:
                _require_vacant(target)
                finished = _obtain(item, servers, client, work)
                _require_vacant(target)
                finished.rename(target)
                shutil.rmtree(work)
                log.info("%s is installed in %s.", item, target)
                return target
    log.info("%s is already in %s.", item, found)
    return found


@contextmanager
def _workshop(target: Path) -> Iterator[Path]:
    """Yield a folder of our own. It is beside `target`, as renaming is atomic on one disk only."""
    work = target.parent / ".fetch" / target.name
    work.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work.with_name(f".{work.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another fetch of %s.", target.name)
        lock.acquire()
    try:
        work.mkdir(exist_ok=True)
        yield work
    finally:
        if not any(work.glob("*.part")):
            shutil.rmtree(work, ignore_errors=True)
        lock.release()


def _require_vacant(target: Path) -> None:
    if os.path.lexists(target):
        raise InputError(f"{target} is in the way, and is not replaced. Move or delete it.")


def _obtain(item: Item, servers: Sequence[Server], client: Client, work: Path) -> Path:
    faults: list[tuple[Server, ServerFault]] = []
    for server in servers:
        try:
            for url in server.addresses(item, client):
                try:
                    return _from_address(item, url, client, work)
                except Absent:
                    continue
            raise Absent("not found")
        except ServerFault as fault:
            faults.append((server, fault))
    kinds = {type(fault) for _, fault in faults}
    lines = "".join(f"\n    {urldefragauth(server.url)}: {fault}" for server, fault in faults)
    if not servers:
        raise NotOffered(f"{item} has no server in the profile. List one there, or use --mirror.")
    if Absent in kinds and kinds <= {Absent, Unreachable}:
        raise NotOffered(
            f"{item} is on no server that answered. Check its name, or use --mirror.{lines}"
        )
    raise InputError(f"{item} could not be fetched. Try again later, or use --mirror.{lines}")


def _from_address(item: Item, url: str, client: Client, work: Path) -> Path:
    # Each address has its own file: one mirror's bytes cannot continue another's.
    part = work / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.part"
    scratch = work / "unpacked"
    shutil.rmtree(scratch, ignore_errors=True)  # left by a fetch that was killed
    try:
        log.info("%s %s", "Resuming" if part.exists() else "Trying", urldefragauth(url))
        client.download(url, part)
        log.info("Checking the archive.")
        scratch.mkdir()
        return item.prepare(part, scratch)
    except BaseException as error:
        shutil.rmtree(scratch, ignore_errors=True)
        if isinstance(error, BadArchive):
            part.unlink(missing_ok=True)
        raise
