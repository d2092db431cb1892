"""From a fit's replicas to an LHAPDF set in its folder `postfit/`: select, evolve, write."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from n3fit.errors import InputError
from n3fit.evolution import check_settings, require_eko
from n3fit.fit.evolve import FitEvolution
from n3fit.fit.set_folder import (
    is_up_to_date,
    new_set,
    set_folder,
    set_info_keys,
    set_keys,
    set_source,
    writing,
)
from n3fit.fit.set_info import set_info
from n3fit.pdf.lhagrid import MAX_MEMBER, member_path
from n3fit.replicas.selection import DEFAULT_THRESHOLDS, Selection, Thresholds, select
from n3fit.replicas.stored import StoredFit, StoredReplica, read_fit
from n3fit.resources import MissingResource
from n3fit.runcard import Runcard
from n3fit.theory import read_card

log = logging.getLogger(__name__)


def export(
    fit: StoredFit | Path | str,
    n: int,
    *,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    at_least: bool = False,
    operator_file: Path | None = None,
    force: bool = False,
    evolution: FitEvolution | None = None,
    authors: str | None = None,
    reference: str | None = None,
    description: str | None = None,
) -> Path:
    """Write the first `n` replicas that pass the vetoes, and their mean, as an LHAPDF set.

    Args:
        fit: The fit's folder, or what `read_fit` made of it.
        n: The number of replicas in the set.
        thresholds: The limits of the vetoes.
        at_least: Take all that pass.
        operator_file: A precomputed eko operator.
        force: Replace a set that was made from other replicas or settings.
        evolution: Takes the place of `operator_file`, so that a caller can keep what is evolved.
        authors: The set's `Authors`. This and the next two can be added to a written set.
        reference: Its `Reference`, such as an arXiv number.
        description: Its `SetDesc`; by default, the runcard's `description`.

    Returns:
        The set's folder.

    Raises:
        TooFewReplicas: If fewer than `n` pass.

    Example:
        >>> export("base", 10).name
        'base'
    """
    fit = fit if isinstance(fit, StoredFit) else read_fit(fit)
    selection, chosen = choose(fit, n, thresholds, at_least=at_least)
    evolution, target = evolution or FitEvolution(fit, operator_file), set_folder(fit.path)
    source = set_source(chosen, evolution.theory, evolution.operator_file)
    given = {"Authors": authors, "Reference": reference, "SetDesc": description}
    credits = {key: " ".join(text.split()) for key, text in given.items() if text is not None}
    with writing(fit, target):
        if is_up_to_date(fit, source, force=force):
            log.info("The set of these %d replicas is already written.", len(chosen))
        else:
            info = set_info(fit, evolution.own_evolver(chosen))
            with new_set(fit, selection, chosen, info, source, force=force) as folder:
                _write_members(folder, evolution, chosen)
        if credits:
            set_info_keys(fit.path, credits)
    return target


def _write_members(folder: Path, evolution: FitEvolution, chosen: Sequence[StoredReplica]) -> None:
    log.info("Evolving %d replicas (%s).", len(chosen), evolution.evolver().method)
    files = {replica: member_path(folder, n) for n, replica in enumerate(chosen, start=1)}
    mean = evolution.write(files, Path.write_bytes)
    member_path(folder, 0).write_bytes(evolution.member_file(mean, None))


class TooFewReplicas(InputError):
    """Fewer replicas pass than were asked for."""

    def __init__(self, fit: StoredFit, selection: Selection, wanted: int) -> None:
        self.selection = selection
        passed, fitted = len(selection.passed), len(selection.replicas)
        first = max([0, *fit.damaged, *(replica.number for replica in fit.replicas)]) + 1
        count = math.ceil((wanted - passed) * (fitted / passed if passed else 1))
        #: The replicas to fit next, enough if they pass as often as the others did.
        self.next_replicas = range(first, first + count)
        last = self.next_replicas[-1]
        command = f"n3fit {fit.path / 'filter.yml'} {first} -r {last} -o {fit.path}"
        remedy = f"Fit replicas {first} to {last}: {command}"
        if fitted and not passed:
            remedy = f"Find out why none passes first; the next to fit are {first} to {last}."
        damaged = f" Left out: {', '.join(map(str, fit.damaged))}." if fit.damaged else ""
        super().__init__(
            f"Too few replicas for a set of {wanted}: {selection.describe()}{damaged} {remedy}"
        )


def choose(
    fit: StoredFit, n: int, thresholds: Thresholds, *, at_least: bool
) -> tuple[Selection, tuple[StoredReplica, ...]]:
    """Return the selection and the first `n` replicas that pass it, or with `at_least` all."""
    if not 1 <= n <= MAX_MEMBER:
        raise InputError(f"A set holds from 1 to {MAX_MEMBER} replicas, not {n}.")
    selection = select(fit.replicas, thresholds)
    if len(selection.passed) < n:
        raise TooFewReplicas(fit, selection, n)
    log.info("%s", selection.describe())
    return selection, selection.passed[: MAX_MEMBER if at_least else n]


def check_export(fit_path: Path, card: Runcard, size: int | None) -> None:
    """Before a fit, refuse a theory that cannot be evolved, and an old set of another `size`."""
    with suppress(MissingResource):  # The fit reports that, with all else that is missing.
        theory = replace(read_card(card.theory.theoryid), polarised=card.is_polarised)
        check_settings(theory)
        require_eko(theory)
    members = set_keys(fit_path).get("NumMembers") if size else None
    if size and isinstance(members, int) and members != size + 1:
        raise InputError(
            f"{fit_path / 'postfit'} holds a set of {members - 1} replicas. Add `force=True` to "
            f"replace it with one of {size}."
        )
