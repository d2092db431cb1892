"""The further fits of a study of α_s. Replica k has the same noise and first weights in all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from n3fit.analysis.fit import Fit
from n3fit.cluster import ClusterConfig, available_cores, open_executor
from n3fit.errors import InputError
from n3fit.fit.job import FitJob, train_jobs
from n3fit.fit.round_file import Round
from n3fit.fit.rounds import fit_on_cluster
from n3fit.fit.t0 import inputs_with_t0, stored_t0
from n3fit.replicas.stored import read_fit
from n3fit.runcard import Runcard, as_mapping, changed
from n3fit.training.solver import batch_size

#: The folder within the main fit's that holds them.
FOLDER = "alphas_fits"


def alphas_name(fit: Fit, value: float) -> str:
    """Name a fit at one α_s as LHAPDF's sets are named, such as `dis_as_01180`."""
    return f"{fit.name}_as_{round(10_000 * value):05d}"


def with_alphas(card: Runcard, keys: Mapping[str, Any] | None, **changes: Any) -> Runcard:
    """Add keys to the entry `alphas` of `theory_parameters`, or with None remove that entry."""
    entries = as_mapping(card).get("theory_parameters", [])
    if all(entry["name"] != "alphas" for entry in entries):
        entries = [{"name": "alphas"}, *entries]
    new = [e | (keys or {}) if e["name"] == "alphas" else e for e in entries]
    new = [entry for entry in new if keys is not None or entry["name"] != "alphas"]
    return changed(card, {"theory_parameters": new or None, **changes}, "The runcard with α_s")


def refit_job(fit: Fit, name: str, card: Runcard) -> FitJob:
    """Open the job of a further fit, which has the main fit's t0 PDF."""
    job = FitJob.open(card, fit.path / FOLDER / name, quiet=True)
    if not job.folder.has_begun and (t0 := stored_t0(fit.runcard, fit.path)):
        inputs_with_t0(card, job.folder.path, has_begun=False, t0=t0)
    return job


def refit_all(
    fit: Fit, cards: Mapping[str, tuple[Runcard, int]], cluster: ClusterConfig | None
) -> dict[str, Fit]:
    """Fit each runcard's replicas from 1 to its number, in shared batches, and open the fits."""
    jobs = {name: refit_job(fit, name, card) for name, (card, _) in cards.items()}
    work = [
        (job, [n for n in range(1, cards[name][1] + 1) if not job.folder.is_finished(n)])
        for name, job in jobs.items()
    ]
    work = [(job, numbers) for job, numbers in work if numbers]
    cores, total = available_cores(fit.max_cores), sum(count for _, count in cards.values())
    if work and cluster:
        needs, logs = {path for job, _ in work for path in job.input_files()}, fit.path / "logs"
        with open_executor(cluster, logs, needs=needs, max_cores=fit.max_cores) as executor:
            for job, numbers in work:
                batch = batch_size(len(numbers), executor.workers * executor.cores)
                fit_on_cluster(executor, job, Round(tuple(numbers), batch), lambda event: None)
    elif work:
        train_jobs(work, batch_size(total, cores), cores, lambda event: None)
    return {name: _opened(job, cards[name][1]) for name, job in jobs.items()}


def _opened(job: FitJob, count: int) -> Fit:
    stored = read_fit(job.folder.path)
    counted = tuple(replica for replica in stored.replicas if replica.number <= count)
    fit = Fit(replace(stored, replicas=counted), job, ignore_export=True)
    if len(fit) < 2:
        raise InputError(f"Too few replicas of {fit.path} pass: {fit.selection.describe()}")
    return fit
