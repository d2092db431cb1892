"""The list of all the datasets on this machine, and of the theories that can predict each.

It is kept in the cache. Reading it there imports neither SciPy nor pandas, so that the command
answers at once.
"""

import importlib.util
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from n3fit.cache import cache_key, cached
from n3fit.errors import InputError, suggestion
from n3fit.resources import data_roots, find_theory, installed_theories

if TYPE_CHECKING:
    import pandas as pd

    from n3fit.runcard import RuncardLike

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ListedDataset:
    name: str
    process: str
    #: Before cuts.
    points: int
    reference: str
    description: str
    variants: tuple[str, ...]
    #: Its old names, and the experiments of all its variants.
    aliases: tuple[str, ...]
    #: Each theory that has its FK tables, with a variant that this needs, or else "".
    theories: tuple[tuple[int, str], ...]

    def matches(self, pattern: str) -> bool:
        wanted = pattern.strip().upper()
        if any(character in wanted for character in "*?["):
            return fnmatchcase(self.name.upper(), wanted)
        words = self.name, self.process, self.reference, *self.aliases
        return any(wanted in word.upper() for word in words)


def datasets(
    pattern: str | Sequence[str] = (),
    *,
    theory: int | None = None,
    runcard: "RuncardLike | None" = None,
) -> "pd.DataFrame":
    """List the datasets that can be fitted: those of `nnpdf-data`, and your own.

    Args:
        pattern: Lists only the datasets with this text in their present or old name, experiment,
            process or reference, in any letter case. With `*` or `?` it must match the whole
            present name. A list of patterns gives the datasets that match any.
        theory: Says whether this theory has each dataset's FK tables.
        runcard: Says the same of this runcard's theory, and whether the runcard lists each.

    Returns:
        A row for each dataset, with its `process`, its `points` before cuts, its `reference`, its
        `variants` and a `description`. The column `theories` names the installed theories that have
        its FK tables. For one theory there are instead `in_theory`, and `with_variant`, which names
        a variant that works if the plain dataset does not. A runcard adds `in_runcard`.

    Example:
        >>> import n3fit
        >>> found = n3fit.datasets("HERA_CC", theory=90000001)
        >>> found["points"].to_dict()
        {'HERA_CC_318GEV_EM-SIGMARED': 42, 'HERA_CC_318GEV_EP-SIGMARED': 39}
        >>> bool(found["in_theory"].all())
        True
    """
    import pandas as pd

    return pd.DataFrame(dataset_rows(pattern, theory, runcard)).set_index("dataset")


def dataset_rows(
    pattern: str | Sequence[str], theory: int | None, runcard: "RuncardLike | None"
) -> list[dict[str, Any]]:
    """Return the rows of `datasets`, without pandas."""
    chosen, roots = None, data_roots()
    if runcard is not None:
        card_theory, chosen, roots = _read_runcard(runcard)
        theory = card_theory if theory is None else theory
    if theory is not None:
        theory = int(find_theory(theory).name.removeprefix("theory_"))
    rows = []
    for entry in _matching([pattern] if isinstance(pattern, str) else pattern, roots):
        row: dict[str, Any] = {"dataset": entry.name, "process": entry.process}
        row |= {"points": entry.points, "reference": entry.reference}
        theories = dict(entry.theories)
        if theory is None:
            row["theories"] = ", ".join(map(str, theories))
        else:
            row |= {"in_theory": theory in theories, "with_variant": theories.get(theory, "")}
        if chosen is not None:
            row["in_runcard"] = entry.name in chosen
        rows.append(row | {"variants": ", ".join(entry.variants), "description": entry.description})
    return rows


def _matching(patterns: Sequence[str], roots: Sequence[Path]) -> list[ListedDataset]:
    key = cache_key(list(_stamps(roots)))
    entries, faults = cached("list of datasets", key, lambda: _read_all(roots), [ListedDataset])
    for fault in faults:
        log.warning("Not listed: %s", fault)
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise InputError(f"A pattern is text, such as 'ATLAS*', and not {pattern!r}.")
        if not any(entry.matches(pattern) for entry in entries):
            words = (word for e in entries for word in (e.name, e.process, *e.aliases))
            hint = suggestion(pattern, words) or " Try a part of a name, such as CMS or TTBAR."
            raise InputError(f"{pattern!r} matches none of the {len(entries)} datasets.{hint}")
    return [entry for entry in entries if not patterns or any(map(entry.matches, patterns))]


def _read_runcard(runcard: "RuncardLike") -> tuple[int, set[str], tuple[Path, ...]]:
    """Return its theory, the present names of its datasets, and the folders that it searches."""
    from n3fit.data import current_name
    from n3fit.runcard import as_runcard, dataset_roots

    card = as_runcard(runcard)
    roots = dataset_roots(card)
    constraints = *card.positivity.posdatasets, *card.integrability.integdatasets
    names = [each.dataset for each in card.dataset_inputs] + [each.dataset for each in constraints]
    return card.theory.theoryid, {current_name(name, roots) for name in names}, roots


def _stamps(roots: Sequence[Path]) -> Iterator[tuple[str, int, int]]:
    """Yield the path, size and time of all that the list is read from."""
    package = importlib.util.find_spec("nnpdf_data")
    packaged = [Path(package.origin).parent / "commondata"] if package and package.origin else []
    paths = [p for root in (*roots, *packaged) for p in sorted(root.glob("*/metadata.yaml"))]
    paths += [p for root in roots for p in sorted(root.glob("*/theory_*/fastkernel/*"))]
    for folder in map(find_theory, sorted(installed_theories())):
        paths += [folder / "theory.yaml", *sorted(folder.glob("fastkernel/*"))]
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            yield os.fspath(path), status.st_size, status.st_mtime_ns


def _read_all(roots: Sequence[Path]) -> tuple[tuple[ListedDataset, ...], tuple[str, ...]]:
    """Return the datasets by name, and why any of the user's own cannot be used."""
    from n3fit.data.catalogue import all_datasets
    from n3fit.theory import find_tables

    folders = {}
    for number in sorted(installed_theories()):
        with suppress(InputError):
            folders[number] = find_tables(number)
    found: dict[str, ListedDataset] = {}
    faults: dict[str, str] = {}
    for name, metadata in all_datasets(roots):
        if name not in found and name not in faults:  # A user's dataset hides its namesakes.
            try:
                found[name] = _describe(name, metadata, roots, folders)
            except InputError as error:
                faults[name] = str(error)
    own = {path.name for root in roots for path in root.glob("*")}
    told = (fault for name, fault in faults.items() if name.rpartition("_")[0] in own)
    return tuple(found[name] for name in sorted(found)), tuple(told)


def _describe(
    name: str, metadata: dict[str, Any], roots: Sequence[Path], folders: dict[int, Path]
) -> ListedDataset:
    """Raise `InputError` if the dataset cannot be used with any variant."""
    from n3fit.data import find_dataset
    from n3fit.data.references import read_references
    from n3fit.theory import find_fkspec

    variants = metadata.get("variants")
    infos, errors = {}, []
    for variant in ("", *(variants if isinstance(variants, dict) else ())):
        try:
            infos[variant] = find_dataset(name, [variant] if variant else [], roots=roots)
        except InputError as error:
            errors.append(error)
    if not infos:
        raise errors[0]
    theories: dict[int, str] = {}
    for number, folder in folders.items():
        for variant, info in infos.items():
            with suppress(InputError):
                find_fkspec(info, [], folder, q0=0)
                theories.setdefault(number, variant)
    info, about = next(iter(infos.values())), metadata.get("observable")
    paper, _ = read_references(info.metadata_file)
    description = about.get("description") if isinstance(about, dict) else None
    return ListedDataset(
        name=name,
        process=info.process,
        points=info.ndata,
        reference=paper.short if paper else "",
        description=" ".join(str(description or "").split()),
        variants=tuple(filter(None, infos)),
        aliases=(*info.old_names, *dict.fromkeys(each.experiment for each in infos.values())),
        theories=tuple(theories.items()),
    )
