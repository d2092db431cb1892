"""A scan from start to end: search, refit the best trials, and write the winner and the report."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, cast

from threadpoolctl import threadpool_limits

from n3fit.cluster import ClusterConfig, Executor, Lost, available_cores, open_executor
from n3fit.errors import InputError, naming
from n3fit.fit.folder import FitFolder
from n3fit.fit.job import read_job
from n3fit.fit.t0 import inputs_with_t0
from n3fit.fit.user_code import code_hashes
from n3fit.pdf.single import GridPdf
from n3fit.problem.fingerprints import fingerprints
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.named_pdfs import first_guess
from n3fit.problem.problem import load_problem
from n3fit.problem.subset import with_datasets
from n3fit.replicas.provenance import Provenance
from n3fit.replicas.tries import FINISHED, FORMAT_VERSION, Trial, best_first
from n3fit.report.document import check_replaceable
from n3fit.runcard import Parameters, RuncardLike, keep_paths, runcard_name
from n3fit.scan.folder import SCAN_KEYS, ScanFolder
from n3fit.scan.holdout import choose_holdout
from n3fit.scan.losses import check_loss, with_all_losses
from n3fit.scan.report import write_report
from n3fit.scan.result import BASELINE, Candidate, ScanResult, rank
from n3fit.scan.space import SearchSpace
from n3fit.scan.tasks import ScanSetup, TrialTask, failure, pruning_limits, run_task

log = logging.getLogger(__name__)

MAX_TRIALS, MAX_REPLICAS = 100_000, 1000
#: A trial that was running during this many crashes is retried in a subprocess.
CRASHES = 2


def scan(
    runcard: RuncardLike,
    trials: int,
    output: Path | str | None = None,
    *,
    replicas: int | None = None,
    parallel: int | None = None,
    cluster: ClusterConfig | None = None,
    force: bool = False,
) -> ScanResult:
    """Search the ranges of a runcard's `hyperscan_config` for the settings with the lowest loss.

    The best trials are then refitted with fresh seeds, and the winner is written as a runcard. What
    the folder already has is kept, so the same call goes on after an interruption.

    Args:
        runcard: A runcard's name or path, a mapping with its keys, or a `Runcard`.
        trials: How many trials the scan is to have, with those that the folder has already.
        output: The scan's folder. By default it has the runcard's name, in the working folder.
        replicas: The replicas that a trial fits to each fold, in place of `scan.replicas`.
        parallel: How many trials this process runs at a time; by default, one on each core. With
            1, the scan is reproducible.
        cluster: Where to run the trials; by default, in this process.
        force: Replace an earlier report even if it has been edited.

    Returns:
        The result, with the winner's runcard as `best` and the trials as the DataFrame `table`.

    Raises:
        InputError: If no trial succeeds or no candidate is stable. The report then says why.

    Example:
        >>> from n3fit.runcard import changed, load_runcard
        >>> keys = {
        ...     "hyperscan_config.architecture": {"min_units": 10, "max_units": 30},
        ...     "parameters.epochs": 2000,
        ...     "scan": {"finalists": 1, "refits": 2},
        ... }
        >>> result = scan(changed(load_runcard("quickstart"), keys, "keys"), 2, "widths")
        >>> result
        <ScanResult widths: 2 trials, ... wins>
        >>> list(result.table)
        ['loss', 'validation', 'held_out', 'units in layer 1', 'units in layer 2', 'reason']
    """
    card, text, path = read_job(runcard, output)
    folder = ScanFolder(FitFolder(path).path)  # A scan's name follows the rules for a fit's.
    replicas = card.scan_settings.replicas if replicas is None else replicas
    threads = available_cores(card.maxcores) if parallel is None else parallel
    if not (1 <= trials <= MAX_TRIALS and 1 <= replicas <= MAX_REPLICAS and threads >= 1):
        raise InputError(
            f"A scan takes 1 to {MAX_TRIALS} trials of 1 to {MAX_REPLICAS} replicas, and runs at "
            "least one at a time."
        )
    folder.check(card)
    check_replaceable(path / "report", force)
    with naming(runcard_name(runcard)):
        if card.has_theory_parameters:
            raise InputError(
                "A scan fits no parameters of the theory. Scan a runcard without them."
            )
        space = SearchSpace(card)
        inputs = resolve_inputs(card, fallback=first_guess(card))
        problem = load_problem(inputs)
        holdout = choose_holdout(inputs, problem)
        check_loss(card, problem, holdout, replicas)
    for note in card.model_copy(update=dict.fromkeys(SCAN_KEYS)).notes():
        log.info("Note: %s", note)
    if cluster and not cluster.address and not cluster.request.cores:
        # One core is all that a trial uses.
        cluster = replace(cluster, request=replace(cluster.request, cores=1))

    with folder.locked(), threadpool_limits(1, "blas"):
        folder.check(card)  # Another scan may have come first.
        t0, recorded = None, folder.provenance()
        if isinstance(inputs.t0, GridPdf):
            # An iterated t0 must not know the held-out data, as that of `vp-setupfit` does.
            fitted = with_datasets(card, holdout.ever_fitted(problem))
            found = inputs_with_t0(fitted, path / "t0", has_begun=recorded is not None)
            inputs.t0 = t0 = cast(GridPdf, found.t0)
            problem = load_problem(inputs)
        activations = {name for each in space.extremes for name in each.activation_per_layer}
        code = code_hashes(recorded.inputs if recorded else {}, sorted(activations))
        hashes, depends_on = dict(problem.hashes) | code, fingerprints(problem, inputs)
        now = Provenance.of(path, card, text, hashes, depends_on)
        holdout = folder.set_up(text, now, holdout, replicas)
        keep_paths(card, path)
        held_out = list(holdout.describe(problem))
        for line in held_out:
            log.info("%s", line)

        setup = ScanSetup(card, t0, now, holdout, space.extremes, 1 if cluster else threads)
        needs, logs = inputs.files.values(), path / "logs"
        with open_executor(
            cluster, logs, needs=needs, max_cores=card.maxcores, threads=threads
        ) as executor:
            stages = ScanStages(setup, folder, executor, replicas)
            finished = stages.search(space, trials)
            ranking = stages.refit(finished) if best_first(finished) else []
            result = ScanResult(path, finished, ranking, stages.compare(ranking))
        folder.write_best(result.winner)
        write_report(result, card, held_out, force)
    if not result.winner:
        fault = "No candidate was stable" if ranking else "No trial succeeded"
        raise InputError(
            f"{fault}, so there is no winner. {result.report} gives the reasons. Run more trials, "
            "or scan other ranges into another folder."
        )
    return result


class ScanStages:
    """The three stages of a scan. Each runs only the tasks that the folder lacks."""

    def __init__(
        self, setup: ScanSetup, folder: ScanFolder, executor: Executor, replicas: int
    ) -> None:
        self._setup, self._folder, self._executor = setup, folder, executor
        self._settings, self._replicas = setup.card.scan_settings, replicas
        self._baseline = Candidate(BASELINE, setup.card.parameters)

    def search(self, space: SearchSpace, total: int) -> list[Trial]:
        """Bring the scan up to `total` trials, and return all of them."""
        trials = self._folder.trials()
        numbers = sorted(set(range(total)) - {trial.number for trial in trials})
        if trials:
            log.info("%d trials are already in %s.", len(trials), self._folder.path)
        begun: list[dict[str, Any]] = []

        def tasks() -> Iterator[TrialTask]:
            """Propose a trial only when a worker is free, so that it knows all earlier ones."""
            for number in numbers:
                misc = space.propose(number, trials, self._settings.seed)
                changes = space.changes(misc)
                try:
                    parameters, refusal = space.parameters(changes), ""
                except InputError as error:  # Each setting is valid, but not this combination.
                    parameters, refusal = self._baseline.parameters, str(error)
                begun.append(_record(number, misc, changes, parameters))
                limits = pruning_limits(trials) if self._settings.cut_short else ()
                task = TrialTask(self._setup, parameters, self._seeds(0), "trial", limits, refusal)
                yield replace(task, is_suspect=self._folder.count_start(number) > CRASHES)

        with closing(self._executor.stream(run_task, tasks(), len(numbers))) as outcomes:
            for index, outcome in outcomes:
                result = failure(str(outcome)) if isinstance(outcome, Lost) else outcome
                ending = {"result": with_all_losses(result), "refresh_time": _now()}
                trials.append(Trial.of(begun[index] | ending))
                self._folder.store_trials(trials)
                log.info("[%d/%d] %s", len(trials), max(total, len(trials)), _latest(trials))
        return sorted(trials, key=lambda trial: trial.number)

    def refit(self, trials: list[Trial]) -> list[Candidate]:
        """Refit the best trials and the runcard's settings with fresh seeds, and rank them."""
        baseline = self._baseline
        ranked = (
            Candidate(f"trial {trial.number}", Parameters(**trial.parameters), trial.loss)
            for trial in best_first(trials)
        )
        new = (c for c in ranked if c.parameters.as_written() != baseline.parameters.as_written())
        candidates = [baseline, *islice(new, self._settings.finalists)]
        rounds = range(1, self._settings.refits + 1)
        tasks = {
            f"{c.name}, refit {n}": TrialTask(self._setup, c.parameters, self._seeds(n), "refit")
            for c in candidates
            for n in rounds
        }
        log.info("Refitting the %d best trials and the runcard's settings.", len(candidates) - 1)
        results = iter(self._complete(tasks))
        return rank([replace(c, refits=list(islice(results, len(rounds)))) for c in candidates])

    def compare(self, ranking: list[Candidate]) -> dict[str, dict[str, Any]]:
        """Judge the best stable trial and the runcard's settings on the datasets set aside."""
        stable = [c for c in ranking if not c.unstable and c.name != BASELINE]
        if not stable or not self._setup.holdout.set_aside:
            return {}
        first = self._seeds(self._settings.refits + 1)[0]
        numbers = range(first, first + self._settings.comparison_replicas)
        which = f"replicas {first} to {numbers[-1]}"
        tasks = {
            f"{c.name}, {which}": TrialTask(self._setup, c.parameters, numbers, "comparison")
            for c in (stable[0], self._baseline)
        }
        log.info("Comparing %s with the runcard on the datasets set aside.", stable[0].name)
        return dict(zip([stable[0].name, BASELINE], self._complete(tasks), strict=True))

    def _seeds(self, round: int) -> range:
        """Return the replicas' numbers. All trials have round 0's, to differ only in settings."""
        return range(round * self._replicas + 1, (round + 1) * self._replicas + 1)

    def _complete(self, tasks: Mapping[str, TrialTask]) -> list[dict[str, Any]]:
        """Return the tasks' results in order. Each is stored under its name as soon as it ends."""
        results = self._folder.refits()
        used = {name: task.parameters.as_written() for name, task in tasks.items()}
        names = [
            name
            for name in tasks
            # A crash may pass, and must not drop a candidate for good.
            if results.get(name, {}).get("parameters") != used[name] or "crashed" in results[name]
        ]
        work = [tasks[name] for name in names]
        with closing(self._executor.stream(run_task, work, len(work))) as outcomes:
            for count, (index, outcome) in enumerate(outcomes, start=1):
                if isinstance(outcome, Lost):
                    raise outcome
                results[names[index]] = outcome | {"parameters": used[names[index]]}
                self._folder.store_refits(results)
                log.info("Done: %s (%d of %d).", names[index], count, len(work))
        return [results[name] for name in tasks]


def _record(
    number: int, misc: dict[str, Any], changes: dict[str, Any], parameters: Parameters
) -> dict[str, Any]:
    """Return hyperopt's record of a trial, as NNPDF's readers expect it, but for its result."""
    values = parameters.as_written()
    if isinstance(changes.get("activation_per_layer"), str):
        values["activation_per_layer"] = changes["activation_per_layer"]
    return {
        "tid": number, "state": FINISHED, "n3fit_format_version": FORMAT_VERSION,
        "misc": {**misc, "space_vals": values, "scanned": list(changes)},
        "spec": None, "exp_key": None, "owner": None, "version": 0, "book_time": _now(),
    }  # fmt: skip


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")


def _latest(trials: list[Trial]) -> str:
    """Say how the last trial has ended."""
    last = trials[-1]
    if last.loss is None:
        verb = "was" if last.result.get("cut_short") else "failed:"
        return f"Trial {last.number} {verb} {last.result['reason']}."
    best = best_first(trials)[0]
    leader = f"The best is trial {best.number}, with {best.loss:.4f}."
    return f"Trial {last.number}: loss {last.loss:.4f}. {leader}"
