"""A study's folder, and the training of all its fits in shared batches, here or on a cluster.

The folder holds `study.yml`, the report, and in `fits` an ordinary fit folder for each fit.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from n3fit.analysis.fit import Fit
from n3fit.closure.variants import Variant, fit_cards, make_variants
from n3fit.cluster import ClusterConfig, Context, Executor, open_executor
from n3fit.errors import ANOTHER_FOLDER, InputError, naming
from n3fit.files import write_file
from n3fit.fit.folder import FitFolder
from n3fit.fit.job import FitJob, read_job, train_jobs
from n3fit.fit.t0 import inputs_with_t0
from n3fit.fit.user_code import RegisteredFunctions
from n3fit.problem.fake_data import with_fake_data
from n3fit.problem.inputs import Inputs
from n3fit.problem.problem import Problem, load_problem, real_problem
from n3fit.problem.replica import make_replica
from n3fit.progress import Progress
from n3fit.replicas.folders import (
    require_kind,
    require_not_lost,
    with_stored_penalty,
)
from n3fit.replicas.provenance import Provenance
from n3fit.replicas.stored import read_fit
from n3fit.report import Check, check_replaceable, publish, write_document
from n3fit.runcard import (
    Runcard,
    RuncardError,
    RuncardLike,
    as_mapping,
    changed,
    keep_paths,
    runcard_differences,
    runcard_for,
    runcard_name,
)
from n3fit.training.solver import Event, Result, batch_size
from n3fit.yaml_files import as_yaml

log = logging.getLogger(__name__)

MAX_FITS, MAX_REPLICAS = 999, 10_000
#: A task holds the data of at most this many fits and, on a cluster, this many batches per core.
FITS_PER_TASK, BATCHES_PER_CORE = 50, 4


@dataclass(frozen=True)
class StudyResult:
    """What `closure_study` and `future_test` return."""

    #: The verdict in a sentence, and the checks behind it.
    headline: str
    checks: list[Check]
    #: For each variant, the `Findings` of a closure study, or a `FutureTestResult`.
    findings: Sequence[Any]
    #: The report's page.
    report: Path

    def __repr__(self) -> str:
        return f"<StudyResult: {self.headline}>"


class StudyJob:
    """A study's variants and its folder. Making one loads no data, and writes nothing."""

    def __init__(
        self,
        runcard: RuncardLike,
        output: Path | str | None,
        force: bool,
        left_out: Sequence[str] = (),
    ) -> None:
        card, _, self.path = read_job(runcard, output)
        self.name, self.source = FitFolder(self.path).name, runcard_name(runcard)
        if left_out:
            if card.study and "study.left_out" in card.study.vary:
                raise InputError(f"{self.source} varies `study.left_out`: drop `left_out=`.")
            patterns = [left_out] if isinstance(left_out, str) else list(left_out)
            card = changed(card, {"study.left_out": patterns}, "`left_out=`")
        self.card = card
        require_kind(self.path, "study")
        self._check_runcard(self.path / "study.yml", card)
        check_replaceable(self.path / "report", force)
        with naming(self.source):
            self.variants = make_variants(card)

    def run(
        self, fits: int, replicas: int, cluster: ClusterConfig | None, lower_levels: int = 0
    ) -> list[list[Fit]]:
        """Fit what the folder lacks, and return each variant's fits.

        Those of the first variant end with one more at each of its `lower_levels`.
        """
        if not (1 <= fits <= MAX_FITS and 2 <= replicas <= MAX_REPLICAS):
            raise InputError(f"A study takes 1 to {MAX_FITS} fits of 2 to {MAX_REPLICAS} replicas.")
        with naming(self.source):
            inputs = {variant.prefix: self._checked_inputs(variant) for variant in self.variants}
        for note in dict.fromkeys(note for v in self.variants for note in v.card.notes()):
            log.info("Note: %s", note)
        needs = {path for each in inputs.values() for path in each.files.values()}

        self._keep_runcard(self.path / "study.yml", self.card)
        variants: list[dict[FitFolder, Runcard]] = []
        logs, most = self.path / "logs", self.card.maxcores
        with open_executor(cluster, logs, needs=needs, max_cores=most) as executor:
            for prefix, each in inputs.items():
                named = fit_cards(each.card, fits, 0 if variants else lower_levels)
                cards = {self._add_fit(prefix, name, card): card for name, card in named.items()}
                _fit_missing(executor, list(cards), replicas, is_remote=cluster is not None)
                variants.append(cards)
        return [[_open_fit(*pair, replicas) for pair in cards.items()] for cards in variants]

    def write_report(self, *content: Any, force: bool) -> Path:
        """Write the `content` that `write_document` takes after a name, and return the page."""

        def fill(draft: Path) -> None:
            write_document(draft, self.name, *content, max_cores=self.card.maxcores)

        return publish(self.path / "report", fill, force)

    def _checked_inputs(self, variant: Variant) -> Inputs:
        """Return the inputs of the runcard that is fitted, after the checks that need its data."""
        card = with_stored_penalty(variant.fitted_card(), self.path / f"{variant.prefix}penalty")
        first = self._fit_path(variant.prefix)
        inputs = inputs_with_t0(card, first, has_begun=(first / "nnfit").exists())
        make_replica(load_problem(inputs), card, 1)
        # Fits of the same input files stand or fall together, so one of them tells.
        tested = set()
        for path in sorted(self.path.glob(f"fits/{variant.prefix}*/")):
            if recorded := Provenance.read(path):
                require_not_lost(path / "filter.yml")
                require_not_lost(path / "t0.json")
                recorded.check_copy(path)
                if recorded.inputs_sha256 not in tested:
                    _stored_job(FitFolder(path)).check_inputs()
                    tested.add(recorded.inputs_sha256)
        return inputs

    def _fit_path(self, prefix: str, name: str = "fit_001") -> Path:
        return self.path.absolute() / "fits" / f"{prefix}{name}"

    def _add_fit(self, prefix: str, name: str, card: Runcard) -> FitFolder:
        folder, t0 = FitFolder(self._fit_path(prefix, name)), self._fit_path(prefix) / "t0.json"
        is_new = not (folder.path / "nnfit").exists()
        if is_new:
            # Until a fit has begun, nothing records the version that wrote its runcard.
            (folder.path / "filter.yml").unlink(missing_ok=True)
        self._keep_runcard(folder.path / "filter.yml", card)
        # A fit that serves as t0 may have grown since, and all fits need the same.
        if is_new and t0.is_file():
            write_file(folder.path / "t0.json", t0.read_bytes())
        return folder

    def _keep_runcard(self, path: Path, card: Runcard) -> None:
        self._check_runcard(path, card)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_file(path, as_yaml(as_mapping(card), width=80))
        keep_paths(card, path.parent)

    def _check_runcard(self, path: Path, card: Runcard) -> None:
        if not path.exists():
            return
        try:
            keys = runcard_differences(runcard_for(path.parent, path), card)
        except RuncardError:
            raise InputError(f"{path} is damaged. Remove it, and it is written again.") from None
        if keys:
            raise InputError(
                f"{self.path} holds a study with another {', '.join(keys[:4])}, as {path} "
                f"records. {ANOTHER_FOLDER}"
            )


def _stored_job(folder: FitFolder) -> FitJob:
    return FitJob(runcard_for(folder.path), (folder.path / "filter.yml").read_bytes(), folder)


def _open_fit(folder: FitFolder, card: Runcard, replicas: int) -> Fit:
    """Open a fit with the replicas that the study asked for, even if the folder has more."""
    stored = read_fit(folder.path, quiet=True)
    if stored.damaged:
        number, fault = min(stored.damaged.items())
        raise InputError(f"{folder.replica(number)}: {fault}. Remove it, and it is fitted again.")
    counted = tuple(replica for replica in stored.replicas if replica.number <= replicas)
    fit = Fit(replace(stored, replicas=counted), ignore_export=True)
    fit.runcard = card  # `_add_fit` has seen to it that `filter.yml` means the same.
    return fit


def _fit_missing(
    executor: Executor, folders: Sequence[FitFolder], replicas: int, *, is_remote: bool
) -> None:
    """Give each folder, whose `filter.yml` is its runcard, the replicas from 1 that it lacks."""
    wanted = [(folder, number) for folder in folders for number in range(1, replicas + 1)]
    left = [(folder, number) for folder, number in wanted if not folder.is_finished(number)]
    if not left:
        return
    batch = batch_size(len(wanted), executor.workers * executor.cores)
    size = FITS_PER_TASK * replicas
    if is_remote:
        at_once = batch * executor.cores
        rounds = math.ceil(len(left) / at_once / executor.workers)
        size = min(size, at_once * min(BATCHES_PER_CORE, rounds))
    tasks = [left[start : start + size] for start in range(0, len(left), size)]
    log.info("Fitting %d replicas of %d fits.", len(left), len(folders))
    progress = Progress("Fitted", len(left), "replicas")

    def count(finished: int | None) -> None:
        progress.advance(finished or 0)

    train = partial(_train, RegisteredFunctions(), batch)
    if is_remote:
        executor.map(train, tasks, count)
        return
    for task in tasks:  # Not in the executor's thread, beside which no process could be forked.
        train(task, Context(executor.cores, count))


def _train(
    registered: RegisteredFunctions,
    batch: int,
    replicas: Sequence[tuple[FitFolder, int]],
    context: Context,
) -> None:
    """Train some replicas of one variant's fits. This is the task that a worker runs."""

    def jobs() -> Iterator[tuple[FitJob, list[int]]]:
        # Fake experiments start from the same files and real data, which are found and loaded
        # once. Of all that differs between them, only the validation can change that problem.
        real: dict[str, tuple[Inputs, Problem]] = {}
        for folder, pairs in groupby(replicas, lambda pair: pair[0]):
            context.keep_alive()
            job = _stored_job(folder)
            card = job.card
            if card.closure:
                if card.validation not in real:
                    real[card.validation] = job.inputs, real_problem(job.inputs)
                job.inputs, problem = real[card.validation]
                job.problem = with_fake_data(problem, job.inputs, card)
            yield job, [number for _, number in pairs]

    def watch(event: Event) -> None:
        if isinstance(event, Result):
            context.report(1)
        context.keep_alive()

    registered.adopt()
    train_jobs(jobs(), batch, context.cores, watch)
