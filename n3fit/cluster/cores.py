"""How many cores this job was given. A cluster's node, or a container's host, has more."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

#: Where Linux describes this process.
PROCESS = Path("/proc/self")


def available_cores(limit: int | None = None) -> int:
    """Return the fewest that the affinity, the cgroups, the batch system and `limit` allow."""
    ours = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts = [ours, limit, *_granted(), *map(_quota, _cgroups())]
    return min((count for count in counts if count), default=1)


def _granted() -> list[int]:
    names = ["OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"]
    if "PBS_JOBID" in os.environ:
        names += ["NCPUS", "PBS_NUM_PPN"]  # PBS Pro's, and Torque's
    texts = [os.environ.get(name, "") for name in names]
    if slot := os.environ.get("_CONDOR_MACHINE_AD"):
        texts += re.findall(r"(?im)^Cpus *= *(\d+)", _read(Path(slot)))
    return [int(text) for text in texts if text.isdecimal()]


def _cgroups() -> Iterator[Path]:
    """Yield the folders of this process's CPU cgroups and their ancestors, whose quotas bind it."""
    groups = {}
    for controllers, group in re.findall(r"(?m)^\d+:([^:]*):(.*)$", _read(PROCESS / "cgroup")):
        # Version 2 has one hierarchy for all controllers, and names none.
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(group)
    mounts = r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .*- (cgroup2?) \S+ (\S+)$"
    for root, mount, kind, options in re.findall(mounts, _read(PROCESS / "mountinfo")):
        if kind in groups and (kind == "cgroup2" or "cpu" in options.split(",")):
            # A container sees only its own branch, `root`, of the hierarchy.
            inside = groups[kind].is_relative_to(root) and ".." not in groups[kind].parts
            below = groups[kind].relative_to(root) if inside else Path()
            yield from (mount / each for each in (below, *below.parents))


def _quota(group: Path) -> int | None:
    """Return a cgroup's CPU time per period, rounded up. Without a limit it reads max or -1."""
    files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    match " ".join(_read(group / name) for name in files).split():
        case [quota, period] if quota.isdecimal() and period.isdecimal() and int(period):
            return math.ceil(int(quota) / int(period))
    return None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
