"""What must be settled before Keras is imported: cores, noise and the compilation cache."""

import os


def available_cores(limit: int | None = None) -> int:
    """Count the cores that this job may use: a cluster node has more than it was given."""
    ours = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # HTCondor tells a job its share through OMP_NUM_THREADS.
    granted = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"))
    counts = [ours, limit, *(int(text) for text in granted if text.isdecimal())]
    return min((count for count in counts if count), default=1)


def prepare_environment() -> None:
    """Set the back ends' variables, leaving alone those that the user has set."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN has no part in compiled programs, but announces itself.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
