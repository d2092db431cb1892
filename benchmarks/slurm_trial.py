"""Try both routes onto a cluster on a real one-node Slurm, with the tests' toy world.

    python -m benchmarks.slurm_trial NEW_FOLDER [array] [dask] [signal] [walltime] [crowd]

Run it as root from the checkout, after `apt-get install slurm-wlm munge`. All users must be able
to enter NEW_FOLDER's parent, or munge refuses. `crowd` stops at 14 GB, so set KERAS_BACKEND=jax.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from benchmarks.slurm_node import listening, output, queued, slurm, wait_for
from n3fit.cluster import ClusterConfig, JobRequest, open_executor
from n3fit.fit.status import ReplicaPhase, fit_status
from n3fit.runcard.methodology import NNPDF40_PARAMETERS
from tests.toy import write_toy

N3FIT = sys.executable, "-m", "n3fit"
RUN = *N3FIT, "run", "toy.yml", "-n", "3", "--integrability-threshold", "1e3"
ON_SLURM = "--slurm", "--workers", "2", "--cores", "1", "--interface", "lo"


def array():
    """Fit through `n3fit jobs`, with one job requeued in mid-fit."""
    output(*N3FIT, "jobs", "toy.yml", "-n", "4", "--slurm", "--per-job", "2", "--cores", "1")
    job = output("sbatch", "--parsable", "toy/array.slurm")
    log = Path(f"toy/logs/{job}_1.log")
    wait_for(lambda: log.exists() and "epoch " in log.read_text())
    print(output(*N3FIT, "status", "toy", "-n", "4"))
    output("scontrol", "requeue", f"{job}_1")
    wait_for(lambda: not queued())
    print(log.read_text())
    check_against_one_process()


def dask():
    """Fit through `n3fit run --slurm`, with one worker killed in mid-fit."""
    command = start_on_slurm()
    workers = [process for job in queued() for process in processes(job)]
    print("Listening on", listening([command, *workers]))
    for process in processes(queued()[0]):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert command.wait() == 0
    print(Path("run.log").read_text())
    assert "Lost worker" in Path("run.log").read_text()
    assert "Traceback" not in Path("run.log").read_text()
    wait_for(lambda: not queued(), 60)
    check_against_one_process()


def signals():
    """End `n3fit run --slurm` in three ways, and then let it finish."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        command = start_on_slurm()
        command.send_signal(number)
        sent = time.monotonic()
        status = command.wait()
        wait_for(lambda: not queued(), 120)
        print(f"{number.name}: status {status}, no jobs after {time.monotonic() - sent:.0f} s")
        print(output(*N3FIT, "status", "toy"))
        assert status != 0
        assert "Traceback" not in Path("run.log").read_text()
    output(*RUN, *ON_SLURM)
    check_against_one_process()


def walltime():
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


def crowd(jobs=32):
    """Start 32 array jobs together on an empty cache."""
    write_card(epochs=100)
    os.environ.update(N3FIT_CACHE=str(Path("cache").absolute()), MALLOC_ARENA_MAX="1")
    output(*N3FIT, "jobs", "toy.yml", "-n", str(jobs), "--slurm", "--per-job", "1")
    memory = together = 0
    output("sbatch", "toy/array.slurm")
    while queued():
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


def start_on_slurm():
    """Return the command, once its workers train."""
    with Path("run.log").open("w") as log:
        command = psutil.Popen([*RUN, *ON_SLURM], stdout=log, stderr=log)
    wait_for(lambda: "epoch " in Path("run.log").read_text() or command.poll() is not None)
    assert command.poll() is None, Path("run.log").read_text()
    return command


def processes(job):
    rows = output("scontrol", "listpids", job).splitlines()[1:]
    return [psutil.Process(pid) for row in rows if (pid := int(row.split()[0])) > 0]


def private_memory():
    """Return the bytes that the daemons' jobs hold, without the libraries that they share."""
    total = 0
    listed = subprocess.run(["scontrol", "listpids"], capture_output=True, text=True)
    for row in listed.stdout.splitlines()[1:]:
        with suppress(psutil.NoSuchProcess, ValueError):
            memory = psutil.Process(int(row.split()[0])).memory_info()
            total += memory.rss - memory.shared
    return total


def grids(fit):
    return {path.parent.name: path.read_bytes() for path in Path(fit).glob("nnfit/*/*.exportgrid")}


def check_against_one_process():
    """Compare with replicas 1 to 4, fitted without interruption in batches of two."""
    reference = Path("../reference/toy")
    if not reference.exists():
        script = f"n3fit.fit_replicas('toy.yml', range(1, 5), '{reference}', batch=2)"
        output(sys.executable, "-c", f"import n3fit; {script}")
    assert grids("toy") == grids(reference)
    assert not Path("toy/checkpoints").exists()
    assert not list(Path("toy").glob(".running-*"))
    print("The replicas are those of one uninterrupted process, byte for byte.")


def write_card(epochs):
    parameters = NNPDF40_PARAMETERS.model_dump(mode="json", exclude_none=True)
    parameters |= {"epochs": epochs, "threshold_chi2": 1e3, "stopping_patience": 1}
    card = json.loads(Path("../world/card.json").read_text()) | {"parameters": parameters}
    Path("toy.yml").write_text(yaml.safe_dump(card))


def main(folder, *chosen):
    trials = {"array": array, "dask": dask, "signal": signals, "walltime": walltime, "crowd": crowd}
    (root := Path(folder).absolute()).mkdir()
    card = write_toy(root / "world")
    (root / "world/card.json").write_text(json.dumps(card))
    os.environ.update(N3FIT_PATH=str(root / "world"), N3FIT_CACHE=str(root / "cache"))
    with slurm(root / "slurm"):
        print(output("sinfo", "--version"))
        for name in chosen or trials:
            # The name tries our quoting.
            (here := root / f'{name}\'s "100%" $(run) #1').mkdir()
            os.chdir(here)
            write_card(epochs=20000)
            print(f"\n== {name}: {trials[name].__doc__}", flush=True)
            start = time.monotonic()
            trials[name]()
            print(f"Passed, in {time.monotonic() - start:.0f} s.", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
