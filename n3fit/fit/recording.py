"""Training into a fit folder: checkpoints while a replica runs, and its files when it ends."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from n3fit.fit.checkpoints import Checkpoints
from n3fit.fit.folder import FitFolder
from n3fit.fit.output import ReplicaWriter
from n3fit.model.layer import Weights
from n3fit.problem.members import Member
from n3fit.training.result import Event, Progress, Result
from n3fit.training.trainer import Trainer

log = logging.getLogger(__name__)


def record_training(
    trainer: Trainer,
    members: Sequence[Member],
    starts: Mapping[int, Weights],
    folder: FitFolder,
    writer: ReplicaWriter,
    refit: bool,
    watch: Callable[[Event], None],
) -> list[Result]:
    """Return the members' results, by number. Each goes on from its checkpoint, if it has one."""
    origins = {each.number: writer.origin(each.number) for each in members}
    results = []
    with Checkpoints(folder, origins) as checkpoints:
        if snapshots := checkpoints.load():
            log.info("%d replicas go on from their checkpoints.", len(snapshots))
        with closing(trainer.train(members, {**starts, **snapshots})) as events:
            for event in events:
                if isinstance(event, Result):
                    with folder.new_replica(event.member.number, replace=refit) as draft:
                        writer.write(draft, event)
                    checkpoints.discard(event.member.number)
                    results.append(event)
                elif isinstance(event, Progress) and event.snapshot:
                    checkpoints.keep(event.number, event.snapshot)
                    # A watcher may be on another machine.
                    event = replace(event, snapshot=None)
                watch(event)
    return sorted(results, key=lambda result: result.member.number)
