"""The job that holds one Dask worker: a local process, or a job of a batch system.

dask-jobqueue writes, submits and cancels a batch job, but never asks what has become of it.
"""

import asyncio
import getpass
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dask.config

from n3fit.cluster import scripts
from n3fit.cluster.config import MEMORY, ClusterConfig, mebibytes
from n3fit.errors import InputError

# Importing dask-jobqueue makes Ctrl-C end the program silently, with status 0. This undoes that.
_on_interrupt = signal.getsignal(signal.SIGINT)
from dask_jobqueue import HTCondorCluster, PBSCluster, SLURMCluster  # noqa: E402

signal.signal(signal.SIGINT, _on_interrupt)

LOOPBACK = "127.0.0.1"
#: Seconds in which a batch system must list its queue.
LISTING_TIMEOUT = 20.0

_BATCH_SYSTEMS = {"slurm": SLURMCluster, "htcondor": HTCondorCluster, "pbs": PBSCluster}


def configured(cluster: ClusterConfig, key: str) -> Any:
    """Return a setting of the user's `jobqueue.yaml`, or else dask-jobqueue's default."""
    return dask.config.get(f"jobqueue.{cluster.kind}.{key}", None)


class WorkerSetup(NamedTuple):
    """What all the workers of a pool are started with."""

    cluster: ClusterConfig
    cores: int
    #: The scheduler's.
    address: str
    #: For the command `dask worker`.
    options: Sequence[str]
    #: A folder on the shared disk that only this user can read.
    private: Path


class LocalJob:
    """A worker in a process on this machine, which starts when this is made."""

    def __init__(self, setup: WorkerSetup, name: str, log_file: Path) -> None:
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", setup.address]
        command += [f"--name={name}", f"--nthreads={setup.cores}", f"--host={LOOPBACK}"]
        with log_file.open("ab") as stream:
            # In a new session Ctrl-C misses it, so that it can be told to save its work.
            self._process = subprocess.Popen(
                [*command, *setup.options, "--death-timeout=60"],
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def cancel(self) -> None:
        self._process.kill()
        self._process.wait()


class BatchJob:
    """A worker in a batch job, which is submitted when this is made."""

    def __init__(self, setup: WorkerSetup, name: str, log_file: Path) -> None:
        cluster, memory = setup.cluster, setup.cluster.request.memory
        # This file tells at once of a job that has started and then died.
        self._end_marker = setup.private / f"{name}.ended"
        mark_end = f"touch {shlex.quote(str(self._end_marker))} 2> /dev/null"
        prologue = [
            f"exec >> {shlex.quote(scripts.batch_path(log_file))} 2>&1",
            f"trap {shlex.quote(mark_end)} EXIT",
            *scripts.exports({}),
        ]
        # dask-jobqueue joins all these words without quoting them.
        words = [shlex.quote(word) for word in setup.options]
        if cluster.kind == "htcondor":
            prologue = [scripts.htcondor_text(line) for line in prologue]
            words = [scripts.htcondor_text(word) for word in words]
        default_memory = configured(cluster, "memory") or f"{mebibytes(MEMORY)}MiB"
        self._job = _BATCH_SYSTEMS[cluster.kind].job_cls(
            setup.address,
            name=name,
            job_name="n3fit",
            cores=setup.cores,
            processes=1,
            nanny=False,
            memory=f"{mebibytes(memory)}MiB" if memory else default_memory,
            interface=cluster.interface,
            python=f"{configured(cluster, 'python') or shlex.quote(sys.executable)} -P",
            job_script_prologue=[*prologue, *(configured(cluster, "job-script-prologue") or [])],
            worker_extra_args=[*(configured(cluster, "worker-extra-args") or []), *words],
            **_header_arguments(cluster, log_file),
        )
        self.listing = _listing(cluster)
        # A job for another of Slurm's clusters is known only there.
        if other := re.search(
            r"(?m)^#SBATCH +(?:-M *|--clusters?[= ])(\S+)", self._job.job_script()
        ):
            self.listing.append(f"--clusters={other[1]}")
            self._job.cancel_command += f" --clusters={other[1]}"
        command = self._job.submit_command.split()[0]
        if not shutil.which(command):
            raise InputError(f"{command} was not found. Run this where jobs can be submitted.")
        try:
            asyncio.run(self._job.start())
        except (RuntimeError, ValueError) as error:
            reason = " ".join(str(error).rpartition("stderr:")[2].split()) or "it gave no reason"
            raise InputError(f"{command} refused the worker's job: {reason}") from None
        self.id: str = self._job.job_id.partition(".")[0]

    def has_ended(self) -> bool:
        return self._end_marker.exists()

    def cancel(self) -> None:
        asyncio.run(self._job.close())


def queued_ids(listing: Sequence[str]) -> set[str] | None:
    """Return the numbers of the jobs that wait or run, or None if the batch system does not say."""
    # The user's own settings for squeue could hide jobs.
    environment = {name: text for name, text in os.environ.items() if name[:7] != "SQUEUE_"}
    try:
        answer = subprocess.run(
            listing, env=environment, capture_output=True, check=True, timeout=LISTING_TIMEOUT
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return set(re.findall(r"(?m)^\s*(\d+)", answer.stdout.decode(errors="replace")))


def _listing(cluster: ClusterConfig) -> list[str]:
    """Return the command that prints the numbers of this user's jobs that wait or run."""
    if cluster.kind == "slurm":
        return ["squeue", f"--user={os.getuid()}", "--all", "--noheader", "--format=%A"]
    if cluster.kind == "pbs":
        return ["qselect", "-u", getpass.getuser(), "-s", "HQRSTW"]
    # The states 3 to 5 are removed, completed and held. HTCondor holds a job that cannot start.
    alive = "-constraint", "JobStatus < 3 || JobStatus > 5"
    schedd = configured(cluster, "cancel-command-extra") or []
    return ["condor_q", *schedd, *alive, "-autoformat", "ClusterId"]


def _header_arguments(cluster: ClusterConfig, log_file: Path) -> dict[str, Any]:
    """Return the arguments that differ between batch systems. The user's directives come last."""
    request, site_directives = cluster.request, configured(cluster, "job-extra-directives")
    if cluster.kind == "htcondor":
        settings = scripts.htcondor_settings(
            request, log_file.parent, f"{log_file.stem}.events", site_directives
        )
        return {"disk": configured(cluster, "disk") or "1GB", "job_extra_directives": settings}
    # The pool replaces a worker that is lost, so the batch system must not start it again.
    if cluster.kind == "slurm":
        directives, output = ["--no-requeue"], scripts.slurm_log(log_file.parent, log_file.name)
    else:
        directives, output = ["-r n"], [f"-o {os.devnull}", f"-e {os.devnull}"]
    if not configured(cluster, "log-directory"):
        directives += output
    directives += [*(site_directives or []), *request.directives]
    skipped = ["--mem="] if scripts.slurm_has_memory(directives) else []
    return {
        "job_directives_skip": [*(configured(cluster, "job-directives-skip") or []), *skipped],
        "queue": request.queue,
        "account": request.account,
        "walltime": scripts.hours_minutes_seconds(request.walltime),
        "job_extra_directives": directives,
    }
