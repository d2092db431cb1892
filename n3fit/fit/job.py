"""The array job: from a runcard to fitted replicas in a fit folder."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from n3fit.cluster.cores import available_cores
from n3fit.errors import InputError
from n3fit.fit.batching import GPU_BATCH, batch_size
from n3fit.fit.folder import FitFolder, fingerprint
from n3fit.fit.heartbeat import heartbeat
from n3fit.fit.runtime import start_keras
from n3fit.fit.t0 import settle_inputs
from n3fit.fit.timing import read_clocks
from n3fit.problem.members import make_replica
from n3fit.problem.problem import load_problem
from n3fit.problem.starts import find_starts
from n3fit.problem.trial_specs import trial_cards, trial_hashes
from n3fit.runcard import load_runcard

if TYPE_CHECKING:
    from n3fit.model.structure import NetworkBuilder
    from n3fit.training.result import Event, Result

log = logging.getLogger(__name__)

MAX_REPLICA = 100_000


def fit_replicas(
    runcard: Path | str,
    replicas: Iterable[int],
    output: Path | str | None = None,
    *,
    network: "NetworkBuilder | None" = None,
    refit: bool = False,
    check_folder: bool = True,
    cores: int | None = None,
    batch: int | None = None,
    watch: "Callable[[Event], None]" = lambda event: None,
) -> "list[Result]":
    """Fit those of `replicas`, counted from 1, that the fit folder lacks, and return their results.

    `output` defaults to the runcard's stem, in the working folder. `network` replaces the
    runcard's perceptron. `refit` fits finished replicas again, and `check_folder=False` allows a
    folder that another runcard made. `cores` and `batch`, the number of replicas that train
    together on a core, default to what suits the job. `watch` is told of all progress. Replicas
    that were interrupted go on from their checkpoints.
    """
    start = read_clocks()
    numbers = _numbers(replicas)
    if min(cores or 1, batch or 1) < 1:
        raise InputError("`cores` and `batch` must be at least 1.")
    card, text = load_runcard(runcard), Path(runcard).read_bytes()
    folder = FitFolder.of(runcard, output)
    folder.refuse_scan()
    if check_folder:
        folder.check(text)
    for note in card.notes():
        log.info("Note: %s", note)

    find_starts(card, [])  # A missing file is reported before the slow steps.
    methodologies = trial_cards(card)
    with threadpool_limits(1, "blas"):  # Otherwise rounding would depend on the cores.
        inputs = settle_inputs(card, folder.path)
    problem = load_problem(inputs)
    hashes = dict(problem.hashes) | trial_hashes(card)
    if network:
        hashes["network"] = getattr(network, "__qualname__", type(network).__qualname__)
    if check_folder:
        folder.check(text, hashes)
    wanted = [number for number in numbers if refit or not folder.is_finished(number)]
    if skipped := len(numbers) - len(wanted):
        log.info(
            "%d of these replicas are already in %s; --refit fits them again.", skipped, folder.path
        )
    if not refit:
        folder.tidy(numbers)
    if not wanted:
        return []
    start_files = find_starts(card, wanted)
    with threadpool_limits(1, "blas"):
        members = [make_replica(problem, card, number) for number in wanted]
    log.info("%d data points from %d datasets.", len(problem.data), len(problem.datasets))

    # Keras takes seconds to import, so it comes after all that can be refused without it.
    start_keras(cores := cores or available_cores(card.maxcores))
    from n3fit.fit.output import ReplicaWriter
    from n3fit.fit.recording import record_training
    from n3fit.fit.weights import load_weights
    from n3fit.model.architecture import make_architecture
    from n3fit.training.backend import backend
    from n3fit.training.schedule import make_schedule
    from n3fit.training.trainer import Trainer

    # Only `trial_specs` gives more than one methodology.
    batch = batch or batch_size(-(-len(numbers) // len(methodologies)), cores)
    origin, results = fingerprint(text, hashes), []
    for place, own_card in enumerate(methodologies):
        if not (own := [each for each in members if each.number % len(methodologies) == place]):
            continue
        architecture = make_architecture(own_card, problem, network)
        trainer = Trainer(
            problem,
            architecture,
            make_schedule(own_card, problem),
            batch=GPU_BATCH if backend.has_gpu() else batch,
            exact_tables=card.exact_tables,
            cores=cores,
        )
        files = {each.number: start_files[each.number] for each in own if start_files}
        loaded = {path: load_weights(path, architecture) for path in set(files.values())}
        folder.set_up(text, hashes, inputs.fk_files, check=check_folder)
        writer = ReplicaWriter(folder.name, inputs, problem, architecture, origin, files, start)
        starts = {number: loaded[path] for number, path in files.items()}
        with heartbeat(folder.path, [each.number for each in own]):
            results += record_training(trainer, own, starts, folder, writer, refit, watch)
    return sorted(results, key=lambda result: result.member.number)


def _numbers(replicas: Iterable[int]) -> list[int]:
    numbers: dict[int, None] = {}
    for number in replicas:
        if not 1 <= number <= MAX_REPLICA:
            raise InputError(f"Replicas are numbered from 1 to {MAX_REPLICA}; {number} is not.")
        numbers[int(number)] = None
    return list(numbers)
