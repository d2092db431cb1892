"""Fetching resources. Each is installed whole or not at all, and none is ever replaced."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from n3fit.errors import InputError
from n3fit.fetch.needs import needed_by
from n3fit.fetch.resource import Resource
from n3fit.fetch.servers import NotOffered, Server, choose_servers, obtain
from n3fit.fetch.transfer import Downloader, DownloadProgress
from n3fit.resources import user_folder
from n3fit.runcard import RuncardLike, as_runcard

log = logging.getLogger(__name__)


def fetch(
    card: RuncardLike | None = None,
    *,
    theories: Iterable[int] = (),
    operators: Iterable[int] = (),
    pdfs: Iterable[str] = (),
    into: Path | str | None = None,
    mirrors: Sequence[str] = (),
    timeout: float = 30.0,
    progress: DownloadProgress = lambda done, total: None,
) -> list[Path]:
    """Download what a runcard needs and what is named, unless it is already installed.

    Whatever can be installed is installed, before one `InputError` lists the rest.

    Args:
        card: A runcard's name or path, a mapping with its keys, or a `Runcard`.
        theories: The IDs of theories whose FK tables to fetch.
        operators: The IDs of theories whose evolution operators to fetch.
        pdfs: The names of LHAPDF sets, or of published fits.
        into: The folder to install in, by default the user's data folder.
        mirrors: Addresses of folders on the web, which replace all the usual servers.
        timeout: How long to wait for a silent server, in seconds.
        progress: Is told how many bytes of a file have arrived, and its size if that is known.

    Returns:
        Where each resource is, whether it was downloaded or found.

    Example:
        These two come with n3fit, so no server is asked:

        >>> [path.name for path in fetch(theories=[90000001], pdfs=["n3fit_dis_t0"])]
        ['theory_90000001', 'n3fit_dis_t0']
    """
    if not 0 < timeout <= 86_400:
        raise InputError(f"`timeout=` is {timeout:g}, but must be above 0 and at most 86400 s.")
    card = None if card is None else as_runcard(card)
    root = user_folder() if into is None else Path(into).expanduser().absolute()
    servers, downloader = choose_servers(mirrors), Downloader(timeout, progress)
    named = [Resource("theory", number) for number in theories]
    named += [Resource("operator", number) for number in operators]
    named += [Resource("pdf", name) for name in pdfs]
    paths: list[Path] = []
    failures: list[str] = []
    done = set()
    for resource in chain(needed_by(card, failures) if card else (), named):
        if resource in done:
            continue
        done.add(resource)
        try:
            paths.append(_install(resource, root, servers[resource.kind], downloader))
        except InputError as error:
            is_optional = resource.kind == "operator" and resource not in named
            if is_optional and isinstance(error, NotOffered):
                note = "Note: %s is on no server that answered, so export computes it if it can."
                log.info(note, resource)
            else:
                failures.append(str(error))
        except OSError as error:
            failures.append(
                f"{resource} cannot be installed in {root}: {error.strerror or error}. "
                "Choose another folder with `into=`."
            )
    if len(failures) > 1:
        raise InputError("\n- ".join([f"{len(failures)} problems:", *failures]))
    if failures:
        raise InputError(failures[0])
    return paths


def _install(resource: Resource, root: Path, servers: list[Server], downloader: Downloader) -> Path:
    """Return where the resource is, having installed it in `root` unless it was found."""
    found = resource.find(root)
    if found is None:
        target = resource.place(root)
        with _locked_work_folder(target) as work:
            # Whoever held the lock may have installed it.
            found = resource.find(root)
            if found is None:
                _require_vacant(target)
                finished = obtain(resource, servers, downloader, work)
                _require_vacant(target)
                finished.rename(target)
                shutil.rmtree(work)
                log.info("%s is installed in %s.", resource, target)
                return target
    log.info("%s is already in %s.", resource, found)
    return found


@contextmanager
def _locked_work_folder(target: Path) -> Iterator[Path]:
    """Yield a folder for this fetch alone. It is beside `target`, so that renaming is atomic."""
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
        # An unfinished download stays, so that the next fetch resumes it.
        if not any(work.glob("*.part")):
            shutil.rmtree(work, ignore_errors=True)
        lock.release()


def _require_vacant(target: Path) -> None:
    if os.path.lexists(target):
        raise InputError(f"{target} is in the way, and is not replaced. Move or delete it.")
