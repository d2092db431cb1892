"""Jobs that stay in the queue, so that no worker has to start."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from n3fit.cluster import ClusterConfig, JobRequest
from n3fit.errors import InputError
from n3fit.fit.array_jobs import write_array_jobs
from tests.cluster.tasks import check_no_page

psutil = pytest.importorskip("psutil")
pytest.importorskip("distributed")

LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
CONDOR_SUBMIT = shutil.which("condor_submit")
ODD = 'it\'s 100%, $(odd) "é" #1'
REQUEST = JobRequest(3, "1.5GB", None, "1-00:30:00", "qcd", ('+JobFlavour = "workday"',))

needs_htcondor = pytest.mark.skipif(not CONDOR_SUBMIT, reason="needs HTCondor's condor_submit")


@pytest.fixture
def waiting(queue, tmp_path, monkeypatch):
    """Open a pool, and yield a function that asks it for one worker and returns the jobs' ids."""
    from n3fit.cluster.pool import open_pool

    (queue / "hold").touch()
    monkeypatch.setattr("n3fit.cluster.pool.QUEUE_INTERVAL", 0)

    @contextmanager
    def opened(kind, request=None, logs=tmp_path):
        cluster = ClusterConfig(kind, request=request or JobRequest(), interface=LOOPBACK)
        with open_pool(cluster, 3, logs) as (_, pool):

            def look():
                pool.scale(1, set(), set())
                return {path.stem for path in queue.glob("*.job")}

            yield look

    return opened


def cancel(queue, job):
    subprocess.run([queue / "scancel", job], check=True)


@pytest.mark.parametrize("kind", ["slurm", "htcondor", "pbs"])
def test_a_job_that_is_cancelled_while_queued_is_replaced(waiting, queue, kind):
    with waiting(kind) as look:
        (first,) = look()
        assert look() == {first}
        cancel(queue, first)
        (queue / "down").touch()  # A system that does not answer has not lost the job.
        assert look() == {first}
        (queue / "down").unlink()
        (second,) = look() - {first}
        assert look() == {first, second}


def test_jobs_that_never_start_are_not_replaced_for_ever(waiting, queue):
    with waiting("slurm") as look:
        cancelled = set()
        for _ in range(3):
            (job,) = look() - cancelled
            cancel(queue, job)
            cancelled.add(job)
        with pytest.raises(InputError, match="3 jobs in a row were cancelled or held"):
            look()


def test_directives_can_choose_the_slurm_cluster_and_the_memory_per_core(waiting, queue):
    with waiting("slurm", JobRequest(directives=("-M far", "--mem-per-cpu=1G"))) as look:
        look()
        (job,) = look()
    assert "--clusters=far" in (queue / "listing").read_text()
    assert re.findall("--mem[=-].*", (queue / f"{job}.job").read_text()) == ["--mem-per-cpu=1G"]


def test_the_scheduler_has_one_port_which_serves_no_page(waiting):
    def ports():
        return {c.laddr.port for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    before = ports()
    with waiting("slurm"):
        (port,) = ports() - before
        check_no_page(port)


def dry_run(path):
    """Return the attributes that HTCondor gives to the first job of a submit file."""
    environment = {"CONDOR_CONFIG": "ONLY_ENV", "_CONDOR_ARCH": "X86_64", "_CONDOR_OPSYS": "LINUX"}
    environment |= {"_CONDOR_FILESYSTEM_DOMAIN": "login.invalid", "_CONDOR_COLLECTOR_HOST": ""}
    command = [CONDOR_SUBMIT, "-dry-run", "-", path]
    done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    pairs = reversed(re.findall(r"(?m)^(\w+)=(.*)$", done.stdout))
    return {
        key: text.removeprefix('"').removesuffix('"').replace('\\"', '"') for key, text in pairs
    }


def check_job(job, logs):
    # Without the second half, only nodes of the submitting host's domain would match.
    either = "(TARGET.FileSystemDomain == MY.FileSystemDomain) || (TARGET.HasFileTransfer)"
    assert either in job["Requirements"]
    assert job["Requirements"].count("TARGET.FileSystemDomain") == 1
    assert (job["TransferExecutable"], job["TransferOutput"]) == ("false", "")
    assert job["Out"] == job["Err"] == "/dev/null"  # HTCondor would empty these files.
    assert Path(job["Iwd"]) == Path(job["UserLog"]).parent == logs
    assert (job["MaxRuntime"], job["AcctGroup"], job["JobFlavour"]) == ("88200", "qcd", "workday")


@needs_htcondor
@pytest.mark.parametrize("folder", ["plain", ODD])
def test_htcondor_accepts_an_array(write_card, folder):
    script, _ = write_array_jobs(write_card(), 100, "htcondor", f"{folder}/toy", request=REQUEST)
    job, fit = dry_run(script.absolute()), script.parent.absolute()
    check_job(job, fit / "logs")
    assert (job["Cmd"], job["Args"]) == (str(fit / "array.sh"), "0 1_0.log")
    assert (job["RequestCpus"], job["RequestMemory"]) == ("3", "1536")


@needs_htcondor
def test_htcondor_accepts_a_worker(waiting, queue, tmp_path):
    (logs := tmp_path / ODD).mkdir()
    with waiting("htcondor", REQUEST, logs) as look:
        (number,) = look()
    job = dry_run(queue / f"{number}.job")
    check_job(job, logs)
    assert (job["DaskWorkerCores"], job["DaskWorkerMemory"]) == ("3", str(1536 * 2**20))
    # HTCondor writes each space between quotes.
    assert '$(odd) "é" #1/worker-' in job["Arguments"].replace("' '", " ")
