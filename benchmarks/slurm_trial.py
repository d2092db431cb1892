"""Try both routes onto a cluster on a real one-node Slurm, with the tests' toy world.

Run `python -m benchmarks.slurm_trial NEW_FOLDER` as root from the checkout, after `apt-get install
slurm-wlm munge`. All users must be able to enter NEW_FOLDER's parent, or munge refuses. `crowd`
stops at 14 GB, so set KERAS_BACKEND=jax.
"""

import os
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import slurm_node
from benchmarks.cluster_trials import N3FIT, TRIALS, grids, main, output, write_card
from n3fit.cluster import ClusterConfig, JobRequest, open_executor
from n3fit.fit.status import ReplicaPhase, fit_status


def walltime(node):
    """Run a task that outlasts its worker's time limit."""

    def sleep_once(mark, context):
        if not mark.exists():
            mark.write_text(os.environ["SLURM_JOB_ID"])
            time.sleep(600)
        return mark.read_text(), os.environ["SLURM_JOB_ID"]

    cluster = ClusterConfig(
        "slurm", workers=1, request=JobRequest(1, walltime="00:01:00"), interface="lo"
    )
    with open_executor(cluster, Path("logs")) as executor:
        ((first, second),) = executor.map(sleep_once, [Path("mark")])
    assert "JobState=TIMEOUT" in output("scontrol", "show", "job", first)
    print(f"Job {first} ran out of time, and job {second} finished its task.")


def crowd(node, jobs=32):
    """Start 32 array jobs together on an empty cache."""
    write_card(epochs=100)
    os.environ.update(N3FIT_CACHE=str(Path("cache").absolute()), MALLOC_ARENA_MAX="1")
    output(*N3FIT, "jobs", "toy.yml", "-n", str(jobs), "--slurm", "--per-job", "1")
    memory = together = 0
    output("sbatch", "toy/array.slurm")
    while node.queued():
        together = max(together, len(output("squeue", "--noheader", "--states=R").splitlines()))
        memory = max(memory, private_memory())
        assert memory < 14e9
        time.sleep(1)
    print(f"{together} ran together, in {memory / 1e9:.1f} GB.")
    lines = [line for log in Path("toy/logs").iterdir() for line in log.read_text().splitlines()]
    built = Counter(line for line in lines if line.startswith("Preparing"))
    print(built, output(*N3FIT, "status", "toy"), sep="\n")
    assert together == jobs
    assert set(built.values()) == {1}
    assert not [line for line in lines if "Traceback" in line or "Warning" in line]
    states = [replica.state for replica in fit_status("toy").values()]
    assert len(states) == jobs
    assert set(states) <= {ReplicaPhase.DONE, ReplicaPhase.VETOED}
    assert not [path for path in Path().rglob(".*") if "lock" not in path.name]

    # The programs that all of them wrote at once must load, and give the same result.
    programs = {path: path.read_bytes() for path in Path("cache").glob("*/program-*.entry")}
    again = subprocess.run([*N3FIT, "toy.yml", "7", "-o", "again/toy"], capture_output=True)
    assert (again.returncode, again.stderr) == (0, b"")
    assert grids("again/toy").items() < grids("toy").items()
    assert programs
    assert all(path.read_bytes() == content for path, content in programs.items())
    print(f"{len(programs)} cached programs are sound.")


def private_memory():
    """Return the bytes that the daemons' jobs hold, without the libraries that they share."""
    total = 0
    listed = subprocess.run(["scontrol", "listpids"], capture_output=True, text=True)
    for row in listed.stdout.splitlines()[1:]:
        with suppress(psutil.NoSuchProcess, ValueError):
            memory = psutil.Process(int(row.split()[0])).memory_info()
            total += memory.rss - memory.shared
    return total


if __name__ == "__main__":
    main(__doc__, slurm_node, TRIALS | {"walltime": walltime, "crowd": crowd})
