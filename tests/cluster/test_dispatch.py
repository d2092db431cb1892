import logging
import os
import signal
import socket
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from n3fit.cluster import ClusterConfig, JobRequest, open_executor
from n3fit.errors import InputError
from tests.cluster import tasks

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

ONE = ClusterConfig("local", workers=1, request=JobRequest(cores=1))
LOOPBACK = "lo" if sys.platform == "linux" else "lo0"


@pytest.fixture(scope="module", autouse=True)
def _importable_tasks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        yield


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with open_executor(replace(ONE, workers=2), tmp_path_factory.mktemp("logs")) as executor:
        yield executor


def test_results_come_in_order_with_all_events_and_each_log_line_once(local, caplog):
    events = []
    with caplog.at_level(logging.INFO, "n3fit"):
        assert local.map(tasks.square, range(5), events.append) == [0, 1, 4, 9, 16]
    assert sorted(events, key=lambda e: e[0]) == [(x, n) for x in range(5) for n in range(3)]
    assert caplog.messages.count("Said by all.") == 1
    assert local.map(tasks.square, []) == []


def test_a_local_cluster_listens_on_loopback_only_and_wants_its_key(local):
    (worker,) = local.map(tasks.process_id, [0])
    for pid in (os.getpid(), worker):
        sockets = [c for c in psutil.Process(pid).net_connections() if c.status == "LISTEN"]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert "--protocol=tls" in psutil.Process(worker).cmdline()


def test_a_worker_has_one_port_which_serves_no_page(local):
    worker = psutil.Process(*local.map(tasks.process_id, [0]))
    (port,) = (each.laddr.port for each in worker.net_connections() if each.status == "LISTEN")
    tasks.check_no_page(port)


def test_errors_arrive_as_themselves(local):
    with pytest.raises(InputError, match=r"^card\.yml: fix it\.$"):
        local.map(tasks.refuse, [0])
    with pytest.raises(OSError, match="No space"):
        local.map(tasks.fail, [OSError(28, "No space left on device")])
    for bug in (ZeroDivisionError, KeyError):
        with pytest.raises(bug):
            local.map(tasks.fail, [bug()])


def test_only_the_task_of_a_lost_worker_runs_again(local, tmp_path):
    deaths = [0, 2, 0]
    attempts = local.map(tasks.die, [(tmp_path / str(n), k) for n, k in enumerate(deaths)])
    assert attempts == [1, 3, 1]


def test_tasks_are_drawn_only_when_a_worker_is_free(local):
    results, unfinished = [], []

    def draw():
        for x in range(6):
            unfinished.append(x - len(results))
            yield x

    for _, result in local.stream(tasks.square, draw(), 6):
        results.append(result)
    assert sorted(results) == [0, 1, 4, 9, 16, 25]
    assert max(unfinished) < local.workers


def test_a_lost_task_does_not_queue_behind_a_running_one(tmp_path):
    """The first task ends only once the second, which kills its first worker, has run again."""
    cluster = ClusterConfig("local", workers=2, request=JobRequest(cores=2))
    with open_executor(cluster, tmp_path) as executor:
        assert executor.map(tasks.wait_or_die, [(tmp_path, True), (tmp_path, False)]) == [2, 2]


def test_a_task_that_kills_every_worker_is_given_up(local, tmp_path, monkeypatch):
    monkeypatch.setattr("n3fit.cluster.dispatch.ATTEMPTS", 2)
    with pytest.raises(InputError, match=r"lost 2 workers.*`memory=`"):
        local.map(tasks.die, [(tmp_path / "tally", 99)])


def test_a_worker_that_hangs_while_it_shuts_down_still_ends(local):
    worker = psutil.Process(*local.map(tasks.hang_on_exit, [0]))
    worker.terminate()
    tasks.wait_for(lambda: worker.status() == psutil.STATUS_ZOMBIE, timeout=10)


def test_an_interruption_lets_tasks_save_and_then_ends_the_workers(tmp_path, request):
    # A shell makes its background jobs ignore Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, before))
    workers = []

    def interrupt(pid):
        workers.append(pid)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt), open_executor(ONE, tmp_path) as executor:
        executor.map(tasks.work_until_stopped, [tmp_path / "saved"], interrupt)
    assert not psutil.pid_exists(workers[0])
    assert sorted(path.name[:6] for path in tmp_path.iterdir()) == ["saved", "worker"]


@pytest.mark.parametrize(
    ("kind", "request_", "lines"),
    [
        (
            "slurm",
            JobRequest(3, "2GB", "short", "1-02:00:00", None, ("--qos=long",)),
            ["-p short", "-A site", "--cpus-per-task=3", "--mem=2G", "-t 26:00:00", "--qos=long"],
        ),
        ("pbs", JobRequest(3, queue="short"), ["-q short", "-A site", "ncpus=3:mem=7168MB"]),
        (
            "htcondor",
            JobRequest(3, walltime="00:10:00", directives=('+JobFlavour = "espresso"',)),
            ["Cores = 3", "+MaxRuntime = 600", '+JobFlavour = "espresso"'],
        ),
    ],
)
def test_batch_jobs_carry_the_request_and_the_configuration(
    queue, tmp_path, monkeypatch, kind, request_, lines
):
    (odd := tmp_path / 'it\'s $(a) "folder"').mkdir()
    monkeypatch.chdir(odd)
    monkeypatch.setenv("N3FIT_PATH", "relative")
    site = {"account": "site", "memory": "7GiB", "job-script-prologue": ["unset N3FIT_PATH"]}
    cluster = ClusterConfig(kind, workers=5, request=request_, interface=LOOPBACK)
    with (
        dask.config.set({f"jobqueue.{kind}.{key}": value for key, value in site.items()}),
        open_executor(cluster, Path("logs")) as executor,
    ):
        assert executor.map(tasks.environment, [0]) == [(odd, "relative", 3)]
        assert next(odd.glob("logs/.keys-*")).stat().st_mode & 0o077 == 0
    (script,) = (path.read_text() for path in queue.glob("*.job"))
    assert all(
        line in script
        for line in [*lines, "unset N3FIT_PATH", "export PYTHONPATH=", "tls://127.0.0.1"]
    )


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("refuse", "sbatch refused the worker's job: error: invalid partition"),
        ("hold", "No worker came in 0.02 minutes"),
        ("python", "(?s)3 workers ended before they could connect.*/absent/python: No such file"),
        ("path", "sbatch was not found"),
        ("interface", "nowhere0"),
    ],
)
def test_workers_that_do_not_start_are_explained(queue, tmp_path, monkeypatch, mishap, message):
    (queue / mishap).touch()
    if mishap == "path":
        monkeypatch.setenv("PATH", str(tmp_path))
    interface = "nowhere0" if mishap == "interface" else LOOPBACK
    cluster = ClusterConfig("slurm", interface=interface, wait=0.02 if mishap == "hold" else 1)
    with (
        dask.config.set({"jobqueue.slurm.python": "/absent/python"}),
        pytest.raises(InputError, match=message),
        open_executor(cluster, tmp_path / "logs") as executor,
    ):
        executor.map(tasks.square, range(2))


def test_a_full_queue_only_slows_the_work_and_needless_jobs_are_withdrawn(queue, tmp_path):
    (queue / "two only").touch()  # The first job runs, the second queues, and others are refused.
    with open_executor(ClusterConfig("slurm", interface=LOOPBACK), tmp_path) as executor:
        assert executor.map(tasks.square, range(3)) == [0, 1, 4]
        assert [len(list(queue.glob(each))) for each in ("*.job", "*.cancelled")] == [2, 1]


def test_a_running_scheduler_is_used_if_its_workers_are_fit_and_left_running(tmp_path, monkeypatch):
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=3,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    ) as running:

        def run(**keys):
            cluster = ClusterConfig("scheduler", running.scheduler_address)
            with open_executor(cluster, tmp_path / "fit/logs", **keys) as executor:
                return executor.map(tasks.environment, [0])[0][2]

        assert run() == 3
        with pytest.raises(InputError, match=r"cannot read .*table\.lz4\. Workers need a shared"):
            run(needs=[tmp_path / "table.lz4"])
        with monkeypatch.context() as patch:
            patch.setattr(Path, "touch", lambda _: None)
            with pytest.raises(InputError, match="cannot write to our folder"):
                run()
        from n3fit.cluster.worker import CallerEnvironment

        older = partial(CallerEnvironment, versions={"n3fit": "0.0.1"})
        monkeypatch.setattr("n3fit.cluster.dispatch.CallerEnvironment", older)
        with pytest.raises(InputError, match=r"this command has 0\.0\.1"):
            run()
    assert not list(tmp_path.iterdir())


def test_an_address_without_a_scheduler_is_refused(tmp_path, monkeypatch):
    from distributed import Client

    monkeypatch.setattr("n3fit.cluster.dispatch.CONNECT", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{unused.getsockname()[1]}", "nonsense://", "tcp://:x"):
            with (
                pytest.raises(InputError, match="Cannot reach a Dask scheduler"),
                open_executor(ClusterConfig("scheduler", address), tmp_path),
            ):
                pass
            assert {each.status for each in Client._instances} <= {"closed", "running"}


def test_missing_packages_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_jobqueue", None)
    with pytest.raises(InputError, match="distributed dask-jobqueue"), open_executor(ONE, tmp_path):
        pass
