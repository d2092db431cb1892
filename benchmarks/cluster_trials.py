"""What the trials on Slurm and on HTCondor share. They fit the tests' toy world.

A trial takes the `node`: the module `slurm_node` or `htcondor_node`, which drives its system.
"""

import argparse
import io
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path

import psutil
import yaml

from n3fit.cli.main import main as n3fit_here
from n3fit.cluster import ClusterConfig, JobRequest, open_executor
from n3fit.replicas.tries import read_tries
from n3fit.runcard.methodology import NNPDF40_BASIS, NNPDF40_PARAMETERS
from tests.toy import write_toy

N3FIT = sys.executable, "-m", "n3fit"
RUN = *N3FIT, "run", "toy.yml", "-n", "3", "--integrability-threshold", "1e3"
#: Enough for a fit to be interrupted.
EPOCHS = 10_000


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def wait_for(condition, timeout=600, interval=0.3):
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(interval)


def listening(processes):
    """Return the addresses on which these processes listen."""
    sockets = (found for process in processes for found in process.net_connections())
    return {found.laddr.ip for found in sockets if found.status == "LISTEN"}


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def check_loopback(processes):
    assert all(ipaddress.ip_address(address).is_loopback for address in listening(processes))


@contextmanager
def daemon(folder, *command):
    """Run a server, with its output in `folder`."""
    with (folder / f"{command[0]}.log").open("w") as log:
        process = psutil.Popen(command, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def array(node):
    """Fit through `n3fit jobs`, with one job requeued in mid-fit."""
    options = "-n", "4", f"--{node.KIND}", "--per-job", "2", "--cores", "1"
    output(*N3FIT, "jobs", "toy.yml", *options)
    job = node.submit_array(Path("toy"))
    log = Path(f"toy/logs/{job}_1.log")
    wait_for(lambda: log.exists() and "epoch " in log.read_text())
    node.requeue(job, 1)
    wait_for(lambda: not node.queued())
    print(log.read_text())
    assert "go on from their checkpoints" in log.read_text()
    check_against_one_process()


def dask(node):
    """Fit through `n3fit run`, with one worker killed in mid-fit."""
    command = start_fit(node)
    jobs = node.queued()
    check_loopback([command, *(process for job in jobs for process in node.processes(job))])
    for process in node.processes(jobs[0]):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert command.wait() == 0
    print(Path("run.log").read_text())
    assert "Lost worker" in Path("run.log").read_text()
    assert "Traceback" not in Path("run.log").read_text()
    wait_for(lambda: not node.queued(), 60)
    check_against_one_process()


def signals(node):
    """End `n3fit run` in three ways, and then let it finish."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        command = start_fit(node)
        command.send_signal(number)
        sent = time.monotonic()
        status = command.wait()
        wait_for(lambda: not node.queued(), 120)
        print(f"{number.name}: status {status}, no jobs after {time.monotonic() - sent:.0f} s")
        assert status != 0
        assert "Traceback" not in Path("run.log").read_text()
    output(*RUN, *on_workers(node, 2))
    check_against_one_process()


def cancel(node):
    """Cancel a worker's job while it is queued."""
    from n3fit.cluster import pool

    def square():
        request = JobRequest(1, directives=(node.KEEP_QUEUED,))
        cluster = ClusterConfig(node.KIND, workers=1, request=request, interface="lo", wait=2)
        with open_executor(cluster, Path("logs")) as executor:
            return executor.map(lambda x, _: x * x, [3])

    pool.QUEUE_INTERVAL, usual = 1, pool.QUEUE_INTERVAL
    with ThreadPoolExecutor() as thread:
        result = thread.submit(square)
        wait_for(node.queued, 60)
        (first,) = node.queued()
        time.sleep(3)
        assert node.queued() == [first], "a job that waits must be left alone"
        node.cancel(first)
        wait_for(lambda: set(node.queued()) - {first}, 60)
        (second,) = set(node.queued()) - {first}
        node.let_start(second)
        assert result.result() == [9]
    pool.QUEUE_INTERVAL = usual
    print(f"Job {first} was cancelled, and job {second} did its task.")


def scan(node):
    """Run a scan of two trials, which is reproducible on a single worker."""
    space = {"architecture": {"min_units": 4, "max_units": 8}}
    settings = {"test_datasets": ["TOYDIS_CC_SIGMA"], "replicas": 2, "finalists": 1, "refits": 2}
    write_card(500, hyperscan_config=space, scan=settings)
    command = "scan", "toy.yml", "--trials", "2"
    print(output(*N3FIT, *command, *on_workers(node, 1)))
    run_here(*command, "--parallel", "1", "-o", "here/toy")
    there, here = (
        [(t.parameters, t.loss) for t in read_tries(Path(f))] for f in ("toy", "here/toy")
    )
    assert there == here
    assert all(loss for _, loss in there)
    assert Path("toy/report/index.html").exists()
    print("The trials and their losses are those of one process.")


def closure(node):
    """Run a closure study of two fits, with three replicas each."""
    truth = {"fakedata": True, "fakepdf": "toy", "fakenoise": True, "filterseed": 4}
    # The toy has no data that would make its replicas integrable.
    basis = [each.model_dump(mode="json") for each in NNPDF40_BASIS]
    for each in basis:
        if each["fl"] in ("v", "v3", "v8", "t3", "t8"):
            each["smallx"] = [0.2, 0.4]
    write_card(3000, closuretest=truth, fitting={"basis": basis})
    command = "closure", "toy.yml", "--fits", "2", "-n", "3", "--no-levels"
    print(output(*N3FIT, *command, *on_workers(node, 2)))
    run_here(*command, "-o", "here/toy")
    assert len(grids("toy")) == 6
    assert grids("toy") == grids("here/toy")
    assert Path("toy/report/index.html").exists()
    print("The replicas are those of one process, byte for byte.")


TRIALS = {
    "array": array,
    "dask": dask,
    "signal": signals,
    "cancel": cancel,
    "scan": scan,
    "closure": closure,
}


def on_workers(node, count):
    return f"--{node.KIND}", "--workers", str(count), "--cores", "1", "--interface", "lo"


def start_fit(node):
    """Return the command, once its workers train."""
    with Path("run.log").open("w") as log:
        command = psutil.Popen([*RUN, *on_workers(node, 2)], stdout=log, stderr=log)
    wait_for(lambda: "epoch " in Path("run.log").read_text() or command.poll() is not None)
    assert command.poll() is None, Path("run.log").read_text()
    return command


def run_here(*words):
    """Run a command in this process, which then imports Keras only once."""
    with redirect_stdout(io.StringIO()):
        assert n3fit_here(list(words)) == 0


def grids(folder):
    paths = Path(folder).rglob("nnfit/*/*.exportgrid")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def check_against_one_process():
    """Compare with replicas 1 to 4, fitted without interruption on two cores."""
    reference = "../reference/toy"
    run_here("toy.yml", "1", "-r", "4", "-o", reference)
    assert grids("toy") == grids(reference)
    assert not Path("toy/checkpoints").exists()
    assert not list(Path("toy").glob(".running-*"))
    print("The replicas are those of one uninterrupted process, byte for byte.")


def write_card(epochs, **keys):
    parameters = NNPDF40_PARAMETERS.model_dump(mode="json", exclude_none=True)
    parameters |= {"epochs": epochs, "threshold_chi2": 1e3, "stopping_patience": 1}
    card = json.loads(Path("../world/card.json").read_text())
    Path("toy.yml").write_text(
        yaml.safe_dump(card | keys | {"parameters": parameters, "maxcores": 2})
    )


def main(description, node, trials):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("trials", nargs="*", help=f"some of {', '.join(trials)} (default: all)")
    arguments = parser.parse_args()
    chosen = {name: trials[name] for name in arguments.trials or trials}
    (root := arguments.folder.absolute()).mkdir()
    card = write_toy(root / "world")
    (root / "world/card.json").write_text(json.dumps(card))
    os.environ.update(N3FIT_PATH=str(root / "world"), N3FIT_CACHE=str(root / "cache"))
    with node.running(root / node.KIND):
        for name, trial in chosen.items():
            # The name tries our quoting.
            (here := root / f'{name}\'s "100%" $(run), #1').mkdir()
            os.chdir(here)
            write_card(EPOCHS)
            print(f"\n== {name}: {trial.__doc__}", flush=True)
            start = time.monotonic()
            trial(node)
            print(f"Passed, in {time.monotonic() - start:.0f} s.", flush=True)
