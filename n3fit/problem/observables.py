"""Loading the FK tables of a fit's theory. Large ones are read on all cores, and cached.

Each dataset is cached by itself, so a runcard that differs in a few datasets reads only those.
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial

from n3fit.cache import cache_key, find, is_cached, keep
from n3fit.cluster.forking import run_all
from n3fit.errors import InputError
from n3fit.files import digest
from n3fit.problem.inputs import DatasetFiles, Inputs
from n3fit.progress import Progress
from n3fit.theory import FKTable, Observable, load_observable

#: Files of fewer bytes are read about as quickly as the cache is.
LARGE_TABLES = 250_000


def load_observables(inputs: Inputs, entries: Sequence[DatasetFiles]) -> tuple[Observable, ...]:
    """Return the observables of these datasets or constraints, after cuts."""
    cache_observables(inputs, entries)
    return tuple(own_observable(inputs, entry) for entry in entries)


def cache_observables(inputs: Inputs, entries: Sequence[DatasetFiles]) -> None:
    """Put the large tables into the cache. Any faults are left for `own_observable` to raise."""

    def read(entry: DatasetFiles) -> None:
        with suppress(InputError):
            own_observable(inputs, entry)

    def is_missing(entry: DatasetFiles) -> bool:
        key = _key(inputs, entry)
        return key is not None and not is_cached("tables", key)

    if not (missing := list(filter(is_missing, entries))):
        return
    read(missing[0])
    if not is_missing(missing[0]):  # If the cache takes nothing, all would be read twice.
        tasks = [partial(read, entry) for entry in missing[1:]]
        run_all(tasks, inputs.card.maxcores, Progress("Read", len(tasks), "large FK tables"))


def own_observable(inputs: Inputs, entry: DatasetFiles) -> Observable:
    """Return one observable in the fit's own theory, after cuts."""
    key = _key(inputs, entry)
    found: Observable | None = find("tables", key, [Observable, FKTable]) if key else None
    if found:
        return deepcopy(found)  # Or each dataset would keep its files open.
    observable = load_observable(entry.tables[inputs.theory_id], inputs.kept(entry.info))
    if key:
        keep("tables", key, observable)
    return observable


def _key(inputs: Inputs, entry: DatasetFiles) -> str | None:
    """Name an observable after all that it is read from, or return None if it is not cached."""
    spec = entry.tables[inputs.theory_id]
    if spec.unpolarised or sum(file.path.stat().st_size for file in spec.files) < LARGE_TABLES:
        return None
    tables = (path for file in spec.files for path in (file.path, *file.cfactors))
    # Tables that n3fit built are checked against the theory's card and the dataset's kinematics.
    files = [*tables, *inputs.theory_cards, entry.info.kinematics_file]
    return cache_key(repr(spec), inputs.kept(entry.info).tolist(), list(map(digest, files)))
