"""Batch scripts: array jobs, and how a request or a path is written for each batch system."""

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from n3fit.cluster.config import CORES, MEMORY, JobRequest, mebibytes, seconds
from n3fit.errors import InputError

#: Besides all that begin with N3FIT_, these decide which inputs are found and which backend runs.
VARIABLES = (
    "KERAS_BACKEND",
    "LHAPDF_DATA_PATH",
    "NNPDF_PROFILE_PATH",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
)
#: A job needs these before Python or the backend starts. Only Slurm passes them on unasked.
START_VARIABLES = (
    "HOME",
    "PYTHONPATH",
    "TF_FORCE_GPU_ALLOW_GROWTH",
    "XLA_FLAGS",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
)
#: Jobs use the shared disk. "NO" would say so too, but ties them to nodes of the submitting host's
#: FileSystemDomain, which by default is that host alone. So transfers are allowed, of no files.
HTCONDOR_TRANSFERS = {
    "should_transfer_files": "IF_NEEDED",
    "transfer_executable": "False",
    "transfer_output_files": '""',
}


def array_scripts(
    system: Literal["slurm", "htcondor"],
    name: str,
    jobs: int,
    body: str,
    request: JobRequest,
    folder: Path,
) -> dict[Path, str]:
    """Compose the files of an array job, without writing them.

    Args:
        system: The batch system.
        name: The job's name, of letters, digits, "_" and "-".
        jobs: The number of jobs in the array.
        body: The Bash commands of one job, in which `$index` counts the jobs from 0. They run in
            the present working folder, with the present values of n3fit's environment variables.
        request: What each job asks for.
        folder: Where the files will be. The jobs write their output to its subfolder `logs`, which
            must exist before they start.

    Returns:
        The text of each file, by its absolute path. The first is the one to submit.

    Example:
        >>> files = array_scripts("htcondor", "demo", 3, "echo $index", JobRequest(), Path("demo"))
        >>> [path.name for path in files]
        ['array.sub', 'array.sh']
    """
    folder = folder.absolute()
    cores, memory = request.cores or CORES, mebibytes(request.memory or MEMORY)
    if system == "slurm":
        optional = {
            "partition": request.queue,
            "time": hours_minutes_seconds(request.walltime),
            "account": request.account,
        }
        options = [
            f"--job-name={name}",
            f"--array=0-{jobs - 1}",
            "--ntasks=1",
            f"--cpus-per-task={cores}",
            *([] if slurm_has_memory(request.directives) else [f"--mem={memory}M"]),
            *(f"--{key}={value}" for key, value in optional.items() if value),
            "--requeue",
            *slurm_log(folder / "logs", "%A_%a.log"),
            *request.directives,
        ]
        header = [f"#SBATCH {option}" for option in options]
        return {folder / "array.slurm": _bash_script(header, cores, "$SLURM_ARRAY_TASK_ID", body)}

    script, logs = folder / "array.sh", folder / "logs"
    settings = {
        "batch_name": name,
        "executable": htcondor_text(batch_path(script)),
        "arguments": "$(ProcId) $(ClusterId)_$(ProcId).log",
        "request_cpus": cores,
        "request_memory": f"{memory}MB",
    } | htcondor_settings(request, logs, "$(ClusterId).events")
    lines = [*(f"{key} = {value}" for key, value in settings.items()), f"queue {jobs}", ""]
    # HTCondor's own `output` replaces its file at each start, and may come only when the job ends.
    header = [f'[ -z "$2" ] || exec >> {shlex.quote(batch_path(logs))}/"$2" 2>&1']
    return {folder / "array.sub": "\n".join(lines), script: _bash_script(header, cores, "$1", body)}


def _bash_script(header: list[str], cores: int, index: str, body: str) -> str:
    lines = [
        "#!/bin/bash",
        *header,
        "set -e",
        f"cd {shlex.quote(batch_path(Path.cwd()))}",
        # A login shell's OMP_NUM_THREADS is not the job's.
        *exports(inherited_variables() | {"OMP_NUM_THREADS": str(cores)}),
        f"index={index}",
        body,
    ]
    return "\n".join(lines) + "\n"


def exports(variables: Mapping[str, str]) -> list[str]:
    """Return the shell commands that set these variables, and those with which a job starts."""
    kept = {name: os.environ[name] for name in START_VARIABLES if name in os.environ}
    return [f"export {name}={shlex.quote(value)}" for name, value in {**kept, **variables}.items()]


def inherited_variables() -> dict[str, str]:
    """Return the environment variables that are passed on to jobs."""
    names = (name for name in os.environ if name.startswith("N3FIT_") or name in VARIABLES)
    return {name: os.environ[name] for name in sorted(names) if name.isidentifier()}


def batch_path(path: Path) -> str:
    """Return a path as text for a batch script, or refuse one that no job header can hold."""
    text = str(path)
    if not text.isprintable() or "\\" in text:
        raise InputError(
            f"A batch job cannot be given the path {text!r}. Choose one without backslashes, "
            "tabs or line breaks."
        )
    return text


def hours_minutes_seconds(walltime: str | None) -> str | None:
    """Write a time limit as HH:MM:SS without days, which both Slurm and PBS read."""
    if walltime is None:
        return None
    total = seconds(walltime)
    return f"{total // 3600:02}:{total // 60 % 60:02}:{total % 60:02}"


def slurm_log(folder: Path, pattern: str) -> list[str]:
    """Return the options that append a job's output to `pattern`, in which Slurm expands %."""
    name = batch_path(folder).replace("%", "%%").replace('"', '\\"')
    return [f'--output="{name}/{pattern}"', "--open-mode=append"]


def slurm_has_memory(directives: Iterable[str]) -> bool:
    """Tell whether the user asks for memory by the core or the GPU, which excludes `--mem`."""
    return any("--mem-per-" in line for line in directives)


def htcondor_text(text: str) -> str:
    """Keep HTCondor from expanding macros."""
    if "$$" in text:  # Those that begin so are expanded again when the job is matched.
        raise InputError(f"HTCondor cannot be given {text!r}. Choose a path without $$.")
    return text.replace("$", "$(DOLLAR)")


def htcondor_settings(
    request: JobRequest, logs: Path, events: str, site: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Return the submit file's lines for all of a request but its cores and memory.

    HTCondor appends its record of the job to `events`, in the folder `logs`. The request overrides
    the settings of the `site`, and those override ours.
    """
    if request.queue:
        raise InputError("HTCondor has no queues. In place of `queue=`, use `directives=`.")
    # A node may have to enter `initialdir`, which by default is wherever the job is submitted.
    place = {"initialdir": htcondor_text(batch_path(logs)), "log": events}
    settings = {**place, **HTCONDOR_TRANSFERS, **(site or {})}
    if request.walltime:
        settings["+MaxRuntime"] = str(seconds(request.walltime))
    if request.account:
        settings["accounting_group"] = request.account
    for line in request.directives:
        key, _, value = map(str.strip, line.partition("="))
        if not key or not value:
            raise InputError(f"For HTCondor, `directives=` takes 'KEY = VALUE', not {line!r}.")
        settings[key] = value
    return settings
