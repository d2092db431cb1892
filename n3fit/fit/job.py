"""A job: from a runcard to fitted replicas in a fit folder.

Keras takes seconds to import, so it comes only after all that can be refused without it.
"""

import logging
import math
import os
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from threadpoolctl import threadpool_limits

from n3fit.cluster import available_cores
from n3fit.compression.whitening import Sharing
from n3fit.errors import ANOTHER_FOLDER, InputError, listed
from n3fit.files import digest
from n3fit.fit.checkpoints import Checkpoints
from n3fit.fit.folder import FitFolder, recorded_inputs
from n3fit.fit.heartbeat import heartbeat
from n3fit.fit.processes import Work, share_out
from n3fit.fit.t0 import inputs_with_t0, stored_t0
from n3fit.fit.user_code import code_hashes
from n3fit.folder_formats import replica_stamps
from n3fit.problem.fingerprints import fingerprints
from n3fit.problem.inputs import Inputs, resolve_inputs
from n3fit.problem.named_pdfs import find_start_weights, first_guess
from n3fit.problem.parameters import check_operators
from n3fit.problem.problem import Problem, load_problem
from n3fit.problem.replica import ReplicaData, make_replica
from n3fit.problem.trial_specs import trial_cards, trial_hashes
from n3fit.replicas.folders import MAX_REPLICA, require_kind, with_stored_penalty
from n3fit.replicas.provenance import ChangedInputs, Provenance
from n3fit.resources import MissingResource
from n3fit.runcard import (
    Runcard,
    RuncardLike,
    as_mapping,
    as_runcard,
    file_of,
    keep_paths,
    runcard_for,
)
from n3fit.training.runtime import start_keras
from n3fit.training.solver import Event, Result, SolverFactory, Started, batch_size
from n3fit.yaml_files import as_yaml

if TYPE_CHECKING:
    from n3fit.model.network import NetworkBuilder

log = logging.getLogger(__name__)

#: Is told of all progress.
Watcher: TypeAlias = Callable[[Event], None]


def read_job(runcard: RuncardLike, output: Path | str | None) -> tuple[Runcard, bytes, Path]:
    """Return the runcard, the text that is kept of it, and the folder for its results.

    The text is the file's own if that is the whole runcard.
    """
    is_file = not isinstance(runcard, Runcard | Mapping)
    path = file_of(runcard)
    if not (name := output or (path and path.stem)):
        raise InputError("This runcard has no file to name its folder. Give one with `output=`.")
    card = runcard_for(Path(name), path) if is_file else as_runcard(runcard)
    if path and is_file and not card.origin.is_composed:
        return card, path.read_bytes(), Path(name)
    return card, as_yaml(as_mapping(card)).encode(), Path(name)


@dataclass
class FitJob:
    """One fit: its runcard and its folder, and the inputs and the problem that follow from them."""

    card: Runcard
    #: The runcard as it was written.
    text: bytes
    folder: FitFolder
    network: "NetworkBuilder | None" = None
    solver: SolverFactory | None = None
    #: If false, the folder may hold replicas of another runcard or of other inputs.
    check_folder: bool = True

    @classmethod
    def open(
        cls, runcard: RuncardLike, output: Path | str | None, *, quiet: bool = False, **options: Any
    ) -> "FitJob":
        """Read the runcard, and refuse a folder that belongs to another. Nothing is written."""
        card, text, path = read_job(runcard, output)
        job = cls(card, text, FitFolder(path), **options)
        require_kind(path, "fit")
        if job.check_folder:
            job.folder.check_runcard(card, text)
        job.folder.check_validation(card.validation)
        for note in () if quiet else card.notes():
            log.info("Note: %s", note)
        return job

    @cached_property
    def methodologies(self) -> list[Runcard]:
        """Replica r trains with entry r mod n. Only `trial_specs` gives more than one."""
        return [with_stored_penalty(card, self.folder.path) for card in trial_cards(self.card)]

    @cached_property
    def inputs(self) -> Inputs:
        """The files that the fit reads. If the runcard names no t0 PDF, short fits find one."""
        return inputs_with_t0(self.card, self.folder.path, has_begun=self.folder.has_begun)

    @cached_property
    def problem(self) -> Problem:
        check_operators(self.inputs)
        return load_problem(self.inputs)

    @cached_property
    def provenance(self) -> Provenance:
        """All that the job's replicas would depend on."""
        hashes = dict(self.problem.hashes) | trial_hashes(self.card)
        activations = self.card.parameters.activation_per_layer
        recorded = recorded_inputs(self.folder.path)
        hashes |= code_hashes(recorded, activations, self.network, self.solver)
        depends_on = fingerprints(self.problem, self.inputs)
        return Provenance.of(self.folder.path, self.card, self.text, hashes, depends_on)

    def check_inputs(self) -> None:
        """Refuse a folder that was fitted with other inputs. That loads the problem."""
        if self.check_folder and self.folder.has_begun:
            self._belongs()
            self._check_start_weights()

    def input_files(self) -> list[Path]:
        """Return the files that the fit reads, without loading any or iterating t0."""
        inputs = resolve_inputs(
            self.card, stored_t0(self.card, self.folder.path), first_guess(self.card)
        )
        weights = find_start_weights(self.card, [1] if self.card.load else [])
        return [*inputs.files.values(), *weights.values()]

    def set_up(self) -> dict[str, Any]:
        """Write the folder's own files, and return the stamp for the job's replicas."""
        stamp = self.folder.set_up(self.text, self.provenance, self.inputs.fk_files, self._belongs)
        if not stamp.get("unchecked"):
            keep_paths(self.card, self.folder.path)
        return stamp

    def _belongs(self) -> bool:
        """Tell whether the folder has the job's runcard and inputs. Unless allowed, it must."""
        self.folder.check_validation(self.card.validation)
        try:
            self.folder.check_runcard(self.card, self.text)
            self.folder.check_inputs(self.provenance, self.problem)
        except ChangedInputs:
            if self.check_folder:
                raise
            return False
        return True

    def _check_start_weights(self) -> None:
        """Refuse a folder whose replicas started from other weights than they would now."""
        if not (self.card.load or self.card.load_weights_from_fit):
            return
        for number, stamp in replica_stamps(self.folder.path):
            with suppress(MissingResource):  # Only replicas that are yet to be fitted need theirs.
                path = find_start_weights(self.card, [number])[number]
                if stamp.get("first_weights_sha256") not in (None, digest(path)):
                    raise ChangedInputs(
                        f"{self.folder.path} holds results of other inputs: {path} changed since "
                        f"replica {number} started from it. {ANOTHER_FOLDER}"
                    )


def fit_replicas(
    runcard: RuncardLike,
    replicas: Iterable[int],
    output: Path | str | None = None,
    *,
    network: "NetworkBuilder | None" = None,
    solver: SolverFactory | None = None,
    refit: bool = False,
    check_folder: bool = True,
    cores: int | None = None,
    batch: int | None = None,
    watch: Watcher = lambda event: None,
) -> list[Result]:
    """Fit some replicas into a fit folder, as one job of an array does.

    Replicas that the folder already has are skipped, and interrupted ones go on from their
    checkpoints. To fit until enough replicas pass, and to get a PDF, use `n3fit.run`.

    Args:
        runcard: A runcard's name or path, a mapping with its keys, or a `Runcard`.
        replicas: Their numbers, counted from 1.
        output: The fit folder. By default it has the runcard's name, in the working folder.
        network: A function that builds a Keras model, in place of the runcard's perceptron.
        solver: A class that follows `n3fit.training.solver.Solver`, in place of look-back.
        refit: Fit finished replicas again.
        check_folder: If false, allow a folder that another runcard or other inputs made.
        cores: How many to use; by default, all that the job has.
        batch: How many replicas train together on a core; by default, what suits the job.
        watch: Is called with each `Started`, `Progress` and `Result`.

    Returns:
        The result of each replica that was fitted, in order of their numbers.

    Example:
        >>> import n3fit
        >>> (result,) = n3fit.fit_replicas("quickstart", [7], "one_replica")
        >>> result.member.number, result.passed
        (7, True)
    """
    numbers: dict[int, None] = {}
    for number in replicas:
        if not 1 <= number <= MAX_REPLICA:
            raise InputError(f"Replicas are numbered from 1 to {MAX_REPLICA}; {number} is not.")
        numbers[int(number)] = None
    if any(count is not None and count < 1 for count in (cores, batch)):
        raise InputError("`cores` and `batch` must be at least 1.")
    job = FitJob.open(runcard, output, network=network, solver=solver, check_folder=check_folder)
    cores = cores or available_cores(job.card.maxcores)
    batch = batch or batch_size(math.ceil(len(numbers) / len(job.methodologies)), cores)
    return train_jobs([(job, list(numbers))], batch, cores, watch, refit=refit)


class ReplicaGroup(NamedTuple):
    """The replicas of one job that train with one methodology."""

    job: FitJob
    card: Runcard
    replicas: list[ReplicaData]
    #: By replica's number, the weights that the runcard has it start from.
    start_files: dict[int, Path]


def train_jobs(
    work: Iterable[tuple[FitJob, Sequence[int]]],
    batch: int,
    cores: int,
    watch: Watcher,
    *,
    refit: bool = False,
) -> list[Result]:
    """Fit those of each job's replicas that its folder lacks.

    Jobs that differ only in their data, as the fits of a closure study do, share their batches.
    """
    start, parent = read_clocks(), os.getpid()
    together: dict[Hashable, list[ReplicaGroup]] = {}

    def train(work: Work, cores: int, watch: Watcher) -> list[Result]:
        since = start if os.getpid() == parent else start | {"cputime": 0.0}  # As a fork counts.
        return [each for part in work for each in _train(part, batch, cores, watch, refit, since)]

    with threadpool_limits(1, "blas"):  # Otherwise rounding would depend on the cores.
        for job, numbers in work:
            for group in _replica_groups(job, numbers, refit):
                card = group.card
                data = job.problem.key, Sharing.of(group.replicas)
                method = card.parameters, card.fitting, card.double_precision, card.exact_tables
                code = job.network, job.solver or card.solver
                together.setdefault((data, method, code), []).append(group)
        results = share_out(train, list(together.values()), cores, watch)
    return sorted(results, key=lambda result: result.member.number)


def _replica_groups(job: FitJob, numbers: Sequence[int], refit: bool) -> Iterator[ReplicaGroup]:
    find_start_weights(job.card, [])  # A missing file is reported before the slow steps.
    folder, methodologies = job.folder, job.methodologies
    job.check_inputs()
    wanted = [number for number in numbers if refit or not folder.is_finished(number)]
    if len(wanted) < len(numbers):
        text = "%d of these replicas are already in %s; `refit=True` fits them again."
        log.info(text, len(numbers) - len(wanted), folder.path)
        folder.tidy(numbers)
    for place, card in enumerate(methodologies):
        chosen = [number for number in wanted if number % len(methodologies) == place]
        if chosen:
            replicas = [make_replica(job.problem, job.card, number) for number in chosen]
            yield ReplicaGroup(job, card, replicas, find_start_weights(job.card, chosen))


def _train(
    groups: Sequence[ReplicaGroup],
    batch: int,
    cores: int,
    watch: Watcher,
    refit: bool,
    start: dict[str, float],
) -> list[Result]:
    """Train replicas together, with checkpoints while each runs, and its files when it ends."""
    start_keras(cores)
    from n3fit.fit.output import ReplicaWriter
    from n3fit.training.backend import backend
    from n3fit.training.objective import Objective
    from n3fit.training.train import device_batch, train

    first, card, *_ = groups[0]
    problem = first.problem
    log.info("%d data points from %d datasets.", len(problem.data), len(problem.datasets))
    replicas = [replica for group in groups for replica in group.replicas]
    log.info("Training on %s.", backend.device_name())
    objective = Objective(card, problem, replicas, device_batch(batch), first.network)

    writers, weights, results = {}, {}, []
    with ExitStack() as stack:
        checkpoints = stack.enter_context(Checkpoints())
        for group in groups:
            folder = group.job.folder
            writer = ReplicaWriter(group, objective.architecture, start)
            stack.enter_context(heartbeat(folder.path, [r.number for r in group.replicas]))
            for replica in group.replicas:
                writers[replica] = writer
                checkpoints.add(replica, folder, writer.origin(replica.number))
                if replica.number in writer.start_weights:
                    weights[replica] = writer.start_weights[replica.number]

        solver = first.solver
        events = train(objective, solver, weights=weights, checkpoints=checkpoints, cores=cores)
        for event in stack.enter_context(closing(events)):
            if isinstance(event, Started) and (resumed := checkpoints.resumed):
                # Each process of a job names its own.
                text = "%d replicas go on from their checkpoints: %s."
                log.info(text, len(resumed), listed(resumed))
            if isinstance(event, Result):
                event = writers[event.member].write(event, replace=refit)
                checkpoints.discard(event.member)
                results.append(event)
            watch(event)
    return results


def read_clocks() -> dict[str, float]:
    return {"walltime": time.perf_counter(), "cputime": time.process_time()}
