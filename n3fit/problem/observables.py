"""Loading a runcard's FK tables. Large ones of its own theory are read on all cores, and cached.

Each dataset is cached by itself, so a runcard that differs in a few datasets reads only those.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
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


def observables_in_theory(inputs: Inputs, theory_id: int) -> tuple[Observable, ...]:
    """Return the datasets' observables in one of the theories. Only the fit's own are cached."""
    if theory_id == inputs.theory_id:
        return load_observables(inputs, inputs.datasets)
    return tuple(_read(inputs, entry, theory_id) for entry in inputs.datasets)


def load_observables(
    inputs: Inputs,
    entries: Sequence[DatasetFiles],
    attempt: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> tuple[Observable, ...]:
    """Return the observables of these datasets or constraints in the fit's theory, after cuts.

    With `inputs.attempt`, those with faulty tables are recorded and left out.
    """
    keys = [_key(inputs, entry) for entry in entries]
    looked_up = list(zip(entries, keys, map(_from_cache, keys), strict=True))
    _fill_cache(inputs, [(entry, key) for entry, key, found in looked_up if key and not found])
    observables = []
    for entry, key, found in looked_up:
        with attempt():
            observables.append(found or _from_cache(key) or _read(inputs, entry, inputs.theory_id))
    return tuple(observables)


def _read(inputs: Inputs, entry: DatasetFiles, theory_id: int) -> Observable:
    return load_observable(entry.tables[theory_id], inputs.kept(entry.info))


def _from_cache(key: str | None) -> Observable | None:
    found: Observable | None = find("tables", key, [Observable, FKTable]) if key else None
    return deepcopy(found)  # Or each dataset would keep its files open.


def _fill_cache(inputs: Inputs, missing: Sequence[tuple[DatasetFiles, str]]) -> None:
    """Read these tables into the cache. Any faults are left for `load_observables` to find."""

    def store(entry: DatasetFiles, key: str) -> bool:
        with suppress(InputError):
            keep("tables", key, _read(inputs, entry, inputs.theory_id))
            return True
        return False

    # The first sound table tests the cache. If that takes nothing, all would be read twice.
    waiting = iter(missing)
    first = next((key for entry, key in waiting if store(entry, key)), None)
    if first and is_cached("tables", first):
        tasks = [partial(store, *each) for each in waiting]
        run_all(tasks, inputs.card.maxcores, Progress("Read", len(tasks), "large FK tables"))


def _key(inputs: Inputs, entry: DatasetFiles) -> str | None:
    """Name an observable after all that it is read from, or return None if it is not cached."""
    spec = entry.tables[inputs.theory_id]
    if spec.unpolarised or sum(file.path.stat().st_size for file in spec.files) < LARGE_TABLES:
        return None
    tables = (path for file in spec.files for path in (file.path, *file.cfactors))
    # Tables that n3fit built are checked against the theory's card and the dataset's kinematics.
    files = [*tables, *inputs.theory_cards, entry.info.kinematics_file]
    return cache_key(repr(spec), inputs.kept(entry.info).tolist(), list(map(digest, files)))
