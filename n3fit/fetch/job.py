"""Fetching all that is asked for. It goes on after a failure, to report all at once."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from n3fit.errors import InputError
from n3fit.fetch.faults import NotOffered
from n3fit.fetch.install import install
from n3fit.fetch.items import Item
from n3fit.fetch.needs import needed_by, wants_operator
from n3fit.fetch.servers import choose_servers
from n3fit.fetch.transfer import Client, Progress
from n3fit.resources import user_folder
from n3fit.runcard import Runcard

log = logging.getLogger(__name__)


def fetch(
    card: Runcard | None = None,
    *,
    theories: Iterable[int] = (),
    operators: Iterable[int] = (),
    pdfs: Iterable[str] = (),
    into: Path | str | None = None,
    mirrors: Sequence[str] = (),
    timeout: float = 30.0,
    progress: Progress = lambda done, total: None,
) -> list[Path]:
    """Install what `card` needs and what is named, unless it is there, and return where each is.

    `into` replaces the user's data folder, and `mirrors` replace all other servers. `timeout` is
    the longest silence of a server, in seconds. Whatever can be installed is, before one
    `InputError` lists the rest.
    """
    if not 0 < timeout <= 86_400:
        raise InputError(f"--timeout is {timeout:g}, but must be above 0 and at most 86400 s.")
    root = user_folder() if into is None else Path(into).expanduser().absolute()
    servers, client = choose_servers(mirrors), Client(timeout, progress)
    required = [
        *(needed_by(card) if card else ()),
        *(Item("theory", number) for number in theories),
        *(Item("operator", number) for number in operators),
        *(Item("pdf", name) for name in pdfs),
    ]
    paths, failures = [], []
    for item in _with_operator(required, card):
        try:
            paths.append(install(item, root, servers[item.kind], client))
        except InputError as error:
            if item not in required and isinstance(error, NotOffered):
                log.info("Note: %s is on no server that answered, so export computes it.", item)
            else:
                failures.append(str(error))
        except OSError as error:
            failures.append(
                f"{item} cannot be installed in {root}: {error.strerror or error}. "
                "Choose another folder with --into."
            )
    if len(failures) > 1:
        raise InputError("\n- ".join([f"{len(failures)} problems:", *failures]))
    if failures:
        raise InputError(failures[0])
    return paths


def _with_operator(required: Sequence[Item], card: Runcard | None) -> Iterator[Item]:
    yield from dict.fromkeys(required)
    # Decided last, because the theory's card may have only just arrived with its tables.
    if card:
        operator = Item("operator", card.theory.theoryid)
        if operator not in required and wants_operator(card.theory.theoryid):
            yield operator
