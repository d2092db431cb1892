"""Building a theory: its tables gather in a hidden folder, and are installed all at once."""

import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from n3fit.building.card import TheoryFile, read_theory
from n3fit.building.definitions import DrellYan, Scattering
from n3fit.building.drell_yan_grid import accuracy_note
from n3fit.building.plan import check_table, plan_tables
from n3fit.building.tables import INPUTS_KEY, PlannedTable, Targets, make_tables
from n3fit.cluster import available_cores
from n3fit.data import package_folder
from n3fit.errors import InputError, require_packages
from n3fit.files import write_file
from n3fit.resources import theory_copies, theory_folders, user_folder
from n3fit.runcard import Runcard, RuncardLike, as_runcard
from n3fit.theory import find_card, find_tables, read_grid, with_parent_folders

log = logging.getLogger(__name__)


def build_theory(
    card: Path | str | int | Mapping[str, Any],
    runcards: Sequence[RuncardLike] | RuncardLike = (),
    grids: Sequence[Path | str] = (),
    *,
    into: Path | str | None = None,
    scale_variations: int = 1,
    expanded: bool = False,
    alphas: Sequence[float] = (),
    cores: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Path]:
    """Compute a theory's FK tables, and install them.

    The theory gets the card's Drell–Yan tables, and those of `runcards` and `grids`. If there are
    none of these, it gets all the unpolarised DIS, positivity and integrability tables that n3fit
    knows. A theory whose card `extends` another gets only those that the other lacks.
    Processes are started, so a script must call this under `if __name__ == "__main__":`.

    Args:
        card: The file of the theory card, or a mapping with its keys. With the ID of a theory that
            n3fit has built, such as the embedded one, only its variations are built.
        runcards: One runcard or a list of them, whose tables to make.
        grids: PineAPPL grids to evolve, or folders of them.
        into: The folder in which to make `theories/`, by default the user's data folder.
        scale_variations: 3, 7 or 9 also builds the varied theories of that prescription.
        expanded: Vary μF in the evolution, as `ModSV: expanded` in the card does.
        alphas: Also build the theory at these values of α_s.
        cores: The most processes to use, by default one for each available core.
        progress: Is told how many of the tables are done, and how many there are.

    Returns:
        The folder of the theory, unless it was given by its ID, and then those of its variations.

    Example:
        The embedded theory has all the tables of this runcard, so none is computed or copied:

        >>> (folder,) = build_theory({"ID": 1234567, "extends": 90000001}, "dis", into="built")
        >>> folder.name, list(folder.glob("fastkernel/*"))
        ('theory_1234567', [])
    """
    if cores is not None and cores < 1:
        raise InputError(f"`cores=` must be at least 1, not {cores}.")
    file = find_card(card) if isinstance(card, int) else card
    theory = read_theory(file if isinstance(file, Mapping) else Path(file))
    theories = [] if isinstance(card, int) else [theory]
    theories += theory.scale_variations(scale_variations, expanded)
    theories += theory.alphas_variations(alphas)
    if not theories:
        raise InputError(f"Theory {card} is built. Ask for `alphas=` or `scale_variations=`.")
    if isinstance(runcards, Runcard | Mapping | Path | str):
        runcards = [runcards]
    loaded = list(map(as_runcard, runcards))
    tables = plan_tables(theory, loaded, list(map(Path, grids)))
    if isinstance(card, int) and not is_our_theory(card):
        raise InputError(
            f"n3fit did not build the tables of theory {card}, so ours would differ from them in "
            "more than the variation. Give its card another ID, and build that whole."
        )
    if any(isinstance(table.source, Scattering) for table in tables):
        require_packages("Building DIS tables", "yadism>=0.13.12,<0.14")

    # Whatever can be refused is refused now, before hours of computing.
    root = Path(into).expanduser().absolute() if into else user_folder()
    targets = [root / "theories" / f"theory_{theory.card.ID}" for theory in theories]
    lacking = {}
    for theory, target in zip(theories, targets, strict=True):
        _check_id(theory, tables, target)
        if theory.card.extends is not None:
            find_tables(theory.card.extends)
        lacking[target] = _missing(theory, tables, target)
    for table in tables:
        if any(table in missing for missing in lacking.values()):
            check_table(table, theories)

    _build(list(zip(theories, targets, strict=True)), lacking, len(tables), cores, progress)
    for target, table in product(targets, tables):
        if isinstance(table.source, DrellYan):
            log.info("%s: %s", table.stem, accuracy_note(target / table.files[-1], table.source))
    return targets


def is_our_theory(theory_id: int) -> bool:
    """Tell whether n3fit built an installed theory's tables, and those of any that it extends."""
    folders = with_parent_folders(find_tables(theory_id))
    examples = (next(folder.glob("fastkernel/*.lz4"), None) for folder in folders)
    grids = (read_grid(path, polarised=True) for path in filter(None, examples))
    return all(INPUTS_KEY in grid.metadata for grid in grids)


def _build(
    targets: Targets,
    lacking: Mapping[Path, list[PlannedTable]],
    total: int,
    cores: int | None,
    progress: Callable[[int, int], None],
) -> None:
    """Make and install the tables that each theory's folder lacks, of its `total`."""
    # If the build is cut short, these folders stay, and the next build goes on from them.
    work = {target: target.with_name(f".{target.name}.partial") for _, target in targets}
    missing, todo = {}, defaultdict[PlannedTable, list[tuple[TheoryFile, Path]]](list)
    with ExitStack() as locks:
        for theory, target in targets:
            work[target].mkdir(parents=True, exist_ok=True)
            try:
                locks.enter_context(FileLock(work[target] / "lock", timeout=0))
            except Timeout:
                message = f"Another process is building {target}. Wait until it ends."
                raise InputError(message) from None
            # Another build may have installed some of them before we took the lock.
            missing[target] = _missing(theory, lacking[target], target)
            own = [table for table in missing[target] if not table.is_made(theory, work[target])]
            log.info("Theory %d: %d of %d tables to make.", theory.card.ID, len(own), total)
            for table in own:
                todo[table].append((theory, work[target]))
        if todo:
            progress(total - len(todo), total)
        for done, _ in enumerate(make_tables(todo, available_cores(cores)), start=1):
            progress(total - len(todo) + done, total)
        for theory, target in targets:
            files = [file for table in missing[target] for file in table.files]
            _install(theory, files, work[target], target)
    for folder in work.values():
        shutil.rmtree(folder, ignore_errors=True)


def _install(theory: TheoryFile, files: Sequence[Path], work: Path, target: Path) -> None:
    """Make the theory appear whole, or add whole files to the one that is there.

    An existing theory keeps its card, whose hash its fits have recorded.
    """
    if target.exists():
        for file in files:
            (target / file).parent.mkdir(exist_ok=True)
            (work / file).replace(target / file)
        return
    draft = work / "theory"
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "fastkernel").mkdir(parents=True)
    for file in files:
        (draft / file).parent.mkdir(exist_ok=True)
        shutil.copyfile(work / file, draft / file)
    write_file(draft / "theory.yaml", theory.text)
    draft.rename(target)


def _check_id(theory: TheoryFile, tables: list[PlannedTable], target: Path) -> None:
    """Refuse an ID that stands for another theory, which `target` is or would hide."""
    number, remedy = theory.card.ID, f"Give {theory.path} another ID"
    if (package_folder() / "theory_cards" / f"{number}.yaml").is_file():
        raise InputError(f"{number} is the ID of one of NNPDF's theories. {remedy}.")
    if os.path.lexists(target) and not _has_card(target, theory):
        raise InputError(f"{target} holds a theory with another card. {remedy}, or remove that.")
    others = theory_copies(number)
    if target.exists():
        if target.parents[1] == user_folder() and others[0] != target:
            raise InputError(f"Theory {number} is already in {others[0]}. {remedy}.")
        return
    # A fit takes one folder for a theory, so a second must have all the tables of the first.
    is_searched = target.parent.resolve() in map(Path.resolve, theory_folders())
    planned = {file for table in tables for file in table.files}
    for other in others:
        present = {path.relative_to(other) for path in other.glob("fastkernel/*.lz4")}
        if present - planned or (is_searched and not _has_card(other, theory)):
            raise InputError(
                f"Theory {number} is already in {other}, and {target} would hide it from other "
                f"fits. {remedy}."
            )


def _has_card(folder: Path, theory: TheoryFile) -> bool:
    with suppress(InputError):
        other = read_theory(folder / "theory.yaml")
        return (other.physics, other.card.extends) == (theory.physics, theory.card.extends)
    return False


def _missing(theory: TheoryFile, tables: list[PlannedTable], target: Path) -> list[PlannedTable]:
    """Return the tables that `target` lacks. What it has of them must be what we would make."""
    missing = []
    for table in tables:
        first, last = (target / table.files[end] for end in (0, -1))
        if os.path.lexists(last):
            path, is_ours = last, table.is_made(theory, target)
        else:
            missing.append(table)
            path, is_ours = first, not os.path.lexists(first) or _is_its_own(table, theory, target)
        if not is_ours:
            raise InputError(f"{path} was made from other inputs. Remove it to make it again.")
    return missing


def _is_its_own(table: PlannedTable, theory: TheoryFile, target: Path) -> bool:
    """Tell whether a C-factor or a Drell–Yan grid, without an FK table, is what `table` makes."""
    if table.unit_factors:
        file = target / table.files[0]
        return file.is_file() and file.read_bytes() == table.unit_factors.encode()
    assert isinstance(table.source, DrellYan)
    alone = replace(table, source=table.source.model_copy(update={"fk_table": False}))
    return table.is_made(theory, target, table.files[0]) or alone.is_made(theory, target)
