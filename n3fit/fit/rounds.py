"""Fitting replicas in rounds, here or on a cluster, until enough of them pass the vetoes."""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

from n3fit.cluster import ClusterConfig, Context, Executor, available_cores, open_executor
from n3fit.errors import InputError
from n3fit.files import remove_drafts
from n3fit.fit.folder import FitFolder
from n3fit.fit.job import FitJob, Watcher, train_jobs
from n3fit.fit.round_file import Round, round_path
from n3fit.fit.t0 import stored_t0
from n3fit.fit.user_code import RegisteredFunctions
from n3fit.pdf.lhagrid import MAX_MEMBER
from n3fit.problem.named_pdfs import find_start_weights
from n3fit.replicas.selection import Selection, Thresholds, select
from n3fit.replicas.stored import StoredFit, read_fit
from n3fit.training.solver import Event, Started, batch_size

log = logging.getLogger(__name__)

#: The share of replicas that is expected to pass, until this fit's own is known.
USUAL_PASS_RATE = 0.95
#: A fit is given up if, of at least this many replicas, less than that share passes.
MIN_TRIED, MIN_PASS_RATE = 10, 0.2
#: The most replicas that are fitted before the vetoes are looked at: first, and later.
FIRST_ROUND, LATER_ROUND = 128, 1024


def fit_enough(
    job: FitJob, wanted: int, thresholds: Thresholds, cluster: ClusterConfig | None, watch: Watcher
) -> StoredFit:
    """Add replicas until `wanted` of them pass. An unfinished round for as many comes first."""
    if not 1 <= wanted <= MAX_MEMBER:
        raise InputError(f"`replicas=` must be from 1 to {MAX_MEMBER}, not {wanted}.")
    folder, cores = job.folder, available_cores(job.card.maxcores)
    job.check_inputs()
    # Until the folder has its runcard, a round may be that of a card which failed to start.
    current = Round.read(folder.path) if folder.has_begun else None
    if current and current.wanted not in (wanted, None):
        current = None
    fit, executor = StoredFit(folder.name, folder.path, (), {}), None
    with _tidy_if_refused(folder), ExitStack() as stack:
        for count in itertools.count():
            if current and current.wanted:
                numbers = current.numbers
            else:
                fit = read_fit(folder.path, fit.replicas, quiet=True) if folder.has_begun else fit
                numbers = _next_round(fit, wanted, thresholds, count > 0)
                numbers = current.numbers if current and numbers else numbers
            if not numbers:
                break
            if cluster and not executor:
                needs, most = job.input_files(), job.card.maxcores
                opening = open_executor(cluster, folder.path / "logs", needs=needs, max_cores=most)
                executor = stack.enter_context(opening)
                cores = executor.workers * executor.cores
            if current is None:
                current = Round(numbers, batch_size(len(numbers), cores), wanted)
                current.write(folder.path)
            left = tuple(number for number in numbers if not folder.is_finished(number))
            if left and executor:
                fit_on_cluster(executor, job, Round(left, current.batch), watch)
            elif left:
                train_jobs([(job, left)], current.batch, cores, watch)
            _remove_round(folder, numbers)
            current = None
    fit.warn()
    return fit


def _next_round(
    fit: StoredFit, wanted: int, thresholds: Thresholds, announce: bool
) -> tuple[int, ...]:
    """Return the replicas to fit next: none if enough pass."""
    selection = select(fit.replicas, thresholds)
    # A damaged replica is left as it is, for its owner to look at.
    damaged = set(filter(FitFolder(fit.path).is_finished, fit.damaged))
    taken = {replica.number for replica in fit.replicas} | damaged
    passed, tried = len(selection.passed), len(taken)
    if passed >= wanted:
        return ()
    if tried >= MIN_TRIED and passed < MIN_PASS_RATE * tried:
        raise InputError(_diagnosis(fit, selection, len(damaged)))
    if announce:
        log.info("%s Fitting more, to reach %d.", selection.describe(), wanted)
    rate = max(passed / tried, MIN_PASS_RATE) if tried else USUAL_PASS_RATE
    free = (number for number in itertools.count(1) if number not in taken)
    most = LATER_ROUND if tried >= MIN_TRIED else FIRST_ROUND
    return tuple(itertools.islice(free, min(math.ceil((wanted - passed) / rate), most)))


def fit_on_cluster(executor: Executor, job: FitJob, current: Round, watch: Watcher) -> None:
    """Give each worker a batch for each of its cores at a time. It writes to the fit folder."""
    find_start_weights(job.card, current.numbers)
    # A copy has none of the arrays that the job may have loaded here.
    remote = replace(job, folder=FitFolder(job.folder.path.absolute()))
    task = partial(_fit_part, remote, RegisteredFunctions(), current.batch)
    if job.card.datacuts.t0pdfset is None and stored_t0(job.card, job.folder.path) is None:
        # Iterating t0 is a fit of its own, for which all the other workers would only wait.
        executor.map(task, [()])

    has_started = False

    def relay(event: Event) -> None:
        """Make the tasks look like one job."""
        nonlocal has_started
        if not isinstance(event, Started):
            watch(event)
        elif not has_started:
            has_started = True
            watch(replace(event, numbers=current.numbers))

    numbers, size = current.numbers, executor.cores * current.batch
    executor.map(
        task, [numbers[start : start + size] for start in range(0, len(numbers), size)], relay
    )


def _fit_part(
    job: FitJob,
    registered: RegisteredFunctions,
    batch: int,
    numbers: Sequence[int],
    context: Context,
) -> None:
    registered.adopt()
    cores = min(context.cores, job.card.maxcores or context.cores)
    train_jobs([(job, numbers)], batch, cores, context.report)


def _remove_round(folder: FitFolder, numbers: Iterable[int] = ()) -> None:
    round_path(folder.path).unlink(missing_ok=True)
    remove_drafts(round_path(folder.path))
    folder.tidy(numbers)


@contextmanager
def _tidy_if_refused(folder: FitFolder) -> Iterator[None]:
    """Leave no round, and no new folder, for a fit that could not begin."""
    is_new = not folder.path.exists()
    try:
        yield
    except InputError:
        if not folder.has_begun:
            _remove_round(folder)
            if is_new:
                with suppress(OSError):
                    folder.path.rmdir()
        raise


_REMEDIES = {
    "threshold_chi2": "never reached `threshold_chi2`. See with `n3fit predict` whether a known "
    "PDF describes these data; if so, raise `epochs` or change the optimiser",
    "positivity": "never passed positivity. Raise `maxlambda` or `epochs`, or cut the points that "
    "fail",
    "not finite": "became NaN. Lower `learning_rate` or `clipnorm`",
    "unconfirmed": "failed on the exact tables. Set `exact_tables: true`",
    "out of range": "left the range of the theories. Add theories beyond it, or a `prior`",
    "passed": "converged but fell to a later veto. For integrability, add `integrability` sets "
    "or lower the `smallx` ranges",
}
_GAUSS_NEWTON_REMEDIES = _REMEDIES | {
    "threshold_chi2": "ended above `threshold_chi2`. A good fit has a validation χ²/N of 2 to 2.5, "
    "so raise a lower threshold. Else see with `n3fit predict` whether any PDF describes the data",
    "positivity": "ended negative. Cut the points that fail, or use `solver: look-back`",
    "not finite": "became NaN. Lower `prior_gain`, or use `solver: look-back`",
    "not converged": "did not converge. Lower `prior_gain`, or use `solver: look-back`",
}


def _diagnosis(fit: StoredFit, selection: Selection, damaged: int) -> str:
    vetoed = [replica.summary for replica in selection.replicas if replica not in selection.passed]
    is_second_order = fit.runcard().get("solver") == "gauss-newton"
    remedies = _GAUSS_NEWTON_REMEDIES if is_second_order else _REMEDIES
    lines = [f"Giving up on {fit.path}: {selection.describe()}"]
    for status, count in Counter(summary.get("status") for summary in vetoed).most_common():
        if status in remedies:
            example = next(each["reason"] for each in vetoed if each.get("status") == status)
            lines.append(
                f"{count} {remedies[status]}." + (f" For one, {example}." if example else "")
            )
    if damaged:
        lines.append(f"{damaged} are damaged. Remove their folders, and they are fitted again.")
    return "\n- ".join(lines)
