"""Writing the scripts with which a batch system fits replicas 1 to N."""

import math
import os
import shlex
import stat
import sys
from dataclasses import replace
from pathlib import Path
from typing import Literal

from n3fit.cluster import CORES, JobRequest, array_scripts, batch_path
from n3fit.errors import InputError
from n3fit.files import staged
from n3fit.fit.job import FitJob
from n3fit.replicas.folders import MAX_REPLICA
from n3fit.runcard import RuncardLike, find_runcard, keep_paths
from n3fit.training.solver import LARGEST_BATCH


def write_array_jobs(
    runcard: RuncardLike,
    n: int,
    system: Literal["slurm", "htcondor"],
    output: Path | str | None = None,
    *,
    per_job: int | None = None,
    request: JobRequest | None = None,
    force: bool = False,
) -> tuple[Path, int]:
    """Write the scripts of an array job into the fit folder.

    Args:
        runcard: A runcard's name or path, a mapping with its keys, or a `Runcard`. The jobs read
            its file or, if that is not the whole runcard, `array.yml` in the fit folder.
        n: The number of replicas.
        system: The batch system.
        output: The fit folder. By default it has the runcard's name.
        per_job: The replicas of each job; by default, a full batch for each core.
        request: What each job asks the batch system for.
        force: Replace scripts that differ.

    Returns:
        The script to submit, and the number of its jobs.

    Example:
        >>> write_array_jobs("quickstart", 100, "slurm", "on_slurm")
        (PosixPath('on_slurm/array.slurm'), 4)
    """
    if not 1 <= n <= MAX_REPLICA:
        raise InputError(f"`n=` must be from 1 to {MAX_REPLICA}, not {n}.")
    if per_job is not None and per_job < 1:
        raise InputError(f"`per_job=` must be positive, not {per_job}.")
    job = FitJob.open(runcard, output)
    card, folder = job.card, job.folder
    job.check_inputs()
    job.input_files()  # What is missing is reported before any job queues for it.

    request = request or JobRequest()
    cores = min(request.cores or CORES, card.maxcores or sys.maxsize, per_job or n, n)
    per_job = min(per_job or LARGEST_BATCH * cores, n)
    # A runcard that it extends may change while the jobs wait, so they read the whole of it.
    file = copy = folder.path.absolute() / "array.yml"
    if isinstance(runcard, Path | str) and not card.origin.is_composed:
        file = find_runcard(runcard)
    python, card_file, fit = (
        shlex.quote(batch_path(Path(path).absolute()))
        for path in (sys.executable, file, folder.path)
    )
    # With `exec`, the batch system's SIGTERM reaches the fit, which then saves its state.
    body = (
        f"first=$((index * {per_job} + 1))\n"
        f"last=$((first + {per_job - 1} < {n} ? first + {per_job - 1} : {n}))\n"
        f'exec {python} -P -m n3fit {card_file} "$first" -r "$last" -o {fit}'
    )
    jobs = math.ceil(n / per_job)
    request = replace(request, cores=cores)
    scripts = array_scripts(system, folder.name, jobs, body, request, folder.path.absolute())
    if file is copy:
        scripts[copy] = job.text.decode()
    for path, text in scripts.items():
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a script is to go. Move it away.")
        is_same = path.is_file() and path.read_bytes() == os.fsencode(text)
        if os.path.lexists(path) and not (is_same or force):
            raise InputError(f"{path} exists, with other content. `force=True` replaces it.")
    # A job whose log has no folder fails without a word.
    (folder.path / "logs").mkdir(parents=True, exist_ok=True)
    if file is copy:
        keep_paths(card, folder.path)
    for path, text in scripts.items():
        with staged(path) as draft:
            draft.write_bytes(os.fsencode(text))
            if text.startswith("#!"):
                draft.chmod(draft.stat().st_mode | stat.S_IXUSR)
    return folder.path / next(iter(scripts)).name, jobs
