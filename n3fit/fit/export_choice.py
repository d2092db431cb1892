"""Taking N replicas for a set, or saying what to fit so that there are N."""

import logging
import math

from n3fit.errors import InputError
from n3fit.replicas.selection import Selection, Thresholds, select
from n3fit.replicas.stored import StoredFit, StoredReplica

log = logging.getLogger(__name__)

#: LHAPDF numbers members with four digits.
MAX_MEMBER = 9999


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
    name_damaged(fit)
    selection = select(fit.replicas, thresholds)
    if len(selection.passed) < n:
        raise TooFewReplicas(fit, selection, n)
    log.info("%s", selection.describe())
    return selection, selection.passed[: MAX_MEMBER if at_least else n]


def name_damaged(fit: StoredFit) -> None:
    for number, why in fit.damaged.items():
        log.warning("Replica %d is left out: %s.", number, why)
