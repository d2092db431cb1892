"""Sharing the replicas of Gauss–Newton among processes, as among the jobs of an array.

A quarter of its work is in Python, which runs one thread at a time. So two threads lose a quarter
of their speed, and more than four gain nothing. Look-back's compiled loop has no such limit.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from n3fit.cluster.forking import can_fork, messages_from_forks
from n3fit.problem.replica import ReplicaData
from n3fit.training.solver import Event, Result, Started

if TYPE_CHECKING:
    from n3fit.fit.job import ReplicaGroup, Watcher

#: Each process takes 0.5 GB, and must have enough replicas to fill its batches.
MOST_PROCESSES, FEWEST_REPLICAS = 4, 16
#: Lists of the groups that share their batches.
Work: TypeAlias = Sequence[Sequence["ReplicaGroup"]]


def share_out(
    train: Callable[[Work, int, "Watcher"], list[Result]], work: Work, cores: int, watch: "Watcher"
) -> list[Result]:
    """Return `train(work, cores, watch)`, which runs in several processes if that pays."""
    groups = [group for together in work for group in together]
    replicas = [replica for group in groups for replica in group.replicas]
    processes = min(cores, MOST_PROCESSES, len(replicas) // FEWEST_REPLICAS)
    pays = all(group.card.solver == "gauss-newton" and not group.job.solver for group in groups)
    # A backend that has started does not survive a fork.
    if not (pays and processes > 1 and "keras" not in sys.modules and can_fork()):
        return train(work, cores, watch)

    places = {replica: place for place, replica in enumerate(replicas)}

    def train_part(index: int, send: Callable[[Any], None]) -> None:
        def report(event: Event) -> None:
            if isinstance(event, Result):  # The parent has the replica's data, which are large.
                send((places[event.member], vars(event) | {"member": None}))
            else:
                send(event)

        parts = [_part(together, index, processes) for together in work]
        train(list(filter(None, parts)), (cores + index) // processes, report)

    results, has_started = [], False
    tasks = [partial(train_part, index) for index in range(processes)]
    with closing(messages_from_forks(tasks)) as messages:
        for event in messages:
            if isinstance(event, tuple):
                event = Result(**event[1] | {"member": replicas[event[0]]})
                results.append(event)
            elif isinstance(event, Started):
                if has_started:
                    continue
                has_started = True
                event = replace(event, numbers=tuple(replica.number for replica in replicas))
            watch(event)
    return results


def _part(groups: Sequence["ReplicaGroup"], index: int, count: int) -> list["ReplicaGroup"]:
    """Cut the groups' replicas into `count` runs of equal length, and return one."""
    replicas = [replica for group in groups for replica in group.replicas]
    size = len(replicas)
    ours: set[ReplicaData] = set(replicas[size * index // count : size * (index + 1) // count])
    cut = (group._replace(replicas=[r for r in group.replicas if r in ours]) for group in groups)
    return [group for group in cut if group.replicas]
