"""Training into fit folders: checkpoints while a replica runs, and its files when it ends."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from n3fit.fit.batching import GPU_BATCH
from n3fit.fit.checkpoints import Checkpoints
from n3fit.fit.heartbeat import heartbeat
from n3fit.fit.order import Order
from n3fit.fit.output import ReplicaWriter
from n3fit.fit.weights import load_weights
from n3fit.model.architecture import Architecture, make_architecture
from n3fit.model.layer import Weights
from n3fit.problem.members import Member
from n3fit.training.backend import backend
from n3fit.training.result import Event, Progress, Result, Snapshot
from n3fit.training.schedule import make_schedule
from n3fit.training.trainer import Trainer

log = logging.getLogger(__name__)


def train_orders(
    orders: Sequence[Order],
    batch: int,
    cores: int,
    start: dict[str, float],
    watch: Callable[[Event], None],
) -> Iterator[Result]:
    """Train orders that agree in `training` together. `start` is from `read_clocks`.

    In the events that `watch` gets, each order's numbers go on from those of the one before.
    """
    card, problem = orders[0].card, orders[0].problem
    architecture = make_architecture(card, problem, orders[0].network)
    trainer = Trainer(
        problem,
        architecture,
        make_schedule(card, problem),
        batch=GPU_BATCH if backend.has_gpu() else batch,
        exact_tables=card.exact_tables,
        cores=cores,
    )
    owners: dict[int, tuple[_Recording, Member]] = {}
    tables: dict[int, str] = {}
    with ExitStack() as stack:
        for order in orders:
            recording, offset = (
                _Recording(order, architecture, start, stack),
                max(owners, default=0),
            )
            owners |= {offset + each.number: (recording, each) for each in order.members}
        members = [replace(member, number=number) for number, (_, member) in owners.items()]
        starts = {n: r.starts[m.number] for n, (r, m) in owners.items() if m.number in r.starts}
        for event in stack.enter_context(closing(trainer.train(members, starts))):
            if isinstance(event, Result):
                recording, member = owners[event.member.number]
                result = recording.finish(replace(event, member=member))
                yield result
                event = replace(result, member=event.member)
            elif isinstance(event, Progress) and event.snapshot:
                recording, member = owners[event.number]
                recording.checkpoints.keep(member.number, event.snapshot)
                before, tables[event.number] = tables.get(event.number), event.snapshot.tables
                if len(orders) == 1 and before not in (None, event.snapshot.tables):
                    text = "Replica %d goes on with the %s tables from epoch %d."
                    log.info(text, member.number, event.snapshot.tables, event.steps)
                # A watcher may be on another machine.
                event = replace(event, snapshot=None)
            watch(event)


class _Recording:
    """One order's folder while its replicas train. `stack` closes it."""

    def __init__(
        self, order: Order, architecture: Architecture, start: dict[str, float], stack: ExitStack
    ) -> None:
        folder, files = order.folder, order.start_files
        loaded = {path: load_weights(path, architecture) for path in set(files.values())}
        identity = order.text, order.hashes, order.card.validation
        folder.set_up(*identity, order.inputs.fk_files, check=order.check_folder)
        origin = folder.fingerprint(*identity)
        self._order = order
        self._writer = ReplicaWriter(
            folder.name, order.inputs, order.problem, architecture, origin, files, start
        )
        origins = {each.number: self._writer.origin(each.number) for each in order.members}
        stack.enter_context(heartbeat(folder.path, origins))
        self.checkpoints = stack.enter_context(Checkpoints(folder, origins))
        if snapshots := self.checkpoints.load():
            log.info("%d replicas go on from their checkpoints.", len(snapshots))
        self.starts: dict[int, Weights | Snapshot] = {
            **{number: loaded[path] for number, path in files.items()},
            **snapshots,
        }

    def finish(self, result: Result) -> Result:
        # The trainer knows the central data of the first order only.
        problem, number = self._order.problem, result.member.number
        result = replace(result, chi2=float(problem.chi2(result.predictions)) / len(problem.data))
        with self._order.folder.new_replica(number, replace=self._order.refit) as draft:
            self._writer.write(draft, result)
        self.checkpoints.discard(number)
        return result
