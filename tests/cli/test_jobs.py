import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from n3fit.cli.common import runcard_path
from n3fit.cli.main import main

ODD = 'it\'s 100% $(odd) "é" #1'


@pytest.fixture
def card(write_card, tmp_path, monkeypatch):
    """A card in an oddly named folder. Its jobs' Python only prints what it was given."""
    (tmp_path / ODD).mkdir()
    monkeypatch.chdir(tmp_path / ODD)
    python = Path("python").absolute()
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$PWD" "$N3FIT_CACHE" "$OMP_NUM_THREADS" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    return write_card()


@pytest.mark.parametrize(("system", "script"), [("slurm", "array.slurm"), ("htcondor", "array.sh")])
@pytest.mark.parametrize(("n", "per_job", "jobs"), [(7, 3, 3), (6, 3, 2), (2, 1, 2), (40, None, 2)])
def test_the_jobs_fit_each_replica_once_whatever_the_paths(card, system, script, n, per_job, jobs):
    options = ["--per-job", str(per_job)] if per_job else []
    assert main(["jobs", card, "-n", str(n), f"--{system}", *options]) == 0
    here, fitted = Path.cwd(), []
    for index in map(str, range(jobs)):
        output = subprocess.check_output(
            [here / "toy" / script, index], cwd="/", env={"SLURM_ARRAY_TASK_ID": index}, text=True
        )
        folder, cache, cores, *_, runcard, first, _, last, _, fit = output.splitlines()
        assert [folder, runcard, fit] == [str(here), str(here / card), str(here / "toy")]
        assert (cache, cores) == (os.environ["N3FIT_CACHE"], "1" if per_job == 1 else "2")
        fitted += range(int(first), int(last) + 1)
    assert fitted == list(range(1, n + 1))
    submitted = Path("toy/array.slurm" if system == "slurm" else "toy/array.sub").read_text()
    assert f"--array=0-{jobs - 1}\n" in submitted or submitted.endswith(f"queue {jobs}\n")


def test_the_request_goes_into_the_header(card, capsys):
    words = ["jobs", card, "-n", "9", "--cores", "4", "--memory", "1.5G", "--account", "qcd"]
    words += ["--walltime", "1-00:30:00"]
    assert main([*words, "--slurm", "--queue", "long", "--directive=--comment='a b'"]) == 0
    lines = Path("toy/array.slurm").read_text().splitlines()
    options = {shlex.split(line)[1] for line in lines if line.startswith("#SBATCH")}
    assert options > {
        *("--cpus-per-task=4", "--mem=1536M", "--time=24:30:00", "--account=qcd"),
        *("--partition=long", "--comment=a b", "--requeue", "--open-mode=append"),
        f"--output={str(Path.cwd()).replace('%', '%%')}/toy/logs/%A_%a.log",
    }
    assert Path("toy/logs").is_dir()
    advice = capsys.readouterr().out
    assert "sbatch toy/array.slurm\n" in advice
    assert "n3fit run toy.yml -n 9 -o toy\n" in advice

    assert main([*words, "--htcondor", "--directive", '+JobFlavour = "workday"']) == 0
    assert set(Path("toy/array.sub").read_text().splitlines()) > {
        *("request_cpus = 4", "request_memory = 1536MB", "accounting_group = qcd"),
        *("+MaxRuntime = 88200", '+JobFlavour = "workday"'),
        *("should_transfer_files = IF_NEEDED", "transfer_executable = False"),
        f"executable = {str(Path.cwd()).replace('$', '$(DOLLAR)')}/toy/array.sh",
    }


def test_a_script_is_not_replaced_unasked(card, capsys):
    words = ["jobs", card, "-n", "4", "--slurm"]
    assert main(words) == main(words) == 0
    Path("toy/array.slurm").write_text("mine")
    assert main(words) == 1
    assert "--force" in capsys.readouterr().err
    assert Path("toy/array.slurm").read_text() == "mine"
    assert main([*words, "--force"]) == 0
    assert Path("toy/array.slurm").read_text() != "mine"


def test_a_link_or_a_folder_in_the_place_of_a_script_is_kept(card, capsys):
    Path("toy/array.slurm").mkdir(parents=True)
    assert main(["jobs", card, "-n", "4", "--slurm", "--force"]) == 1
    assert "array.slurm is a folder" in capsys.readouterr().err
    Path("toy/array.sh").symlink_to("unmounted/mine.sh")
    assert main(["jobs", card, "-n", "4", "--htcondor"]) == 1
    assert Path("toy/array.sh").is_symlink()
    assert not Path("toy/array.sub").exists()


def test_an_htcondor_job_adds_to_its_log(card):
    assert main(["jobs", card, "-n", "4", "--htcondor"]) == 0
    (log := Path("toy/logs/7_0.log")).write_text("earlier\n")
    subprocess.run([Path("toy/array.sh").absolute(), "0", log.name], cwd="/", env={}, check=True)
    assert log.read_text().splitlines()[:2] == ["earlier", str(Path.cwd())]


def test_memory_per_core_takes_the_place_of_memory_per_job(card):
    assert main(["jobs", card, "-n", "4", "--slurm", "--directive=--mem-per-cpu=1G"]) == 0
    assert "--mem=" not in Path("toy/array.slurm").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("jobs --slurm --per-job 0", "--per-job must be positive"),
        ("jobs --slurm --memory 4", "like 4GB"),
        ("jobs --slurm --walltime 10:00", "HH:MM:SS"),
        ("jobs --slurm --queue 'a b'", "without spaces"),
        ("jobs --slurm --directive 'a\nb'", "one line"),
        ("jobs --slurm -o 'a\nb/fit'", "line breaks"),
        ("jobs --htcondor -o '$$(a)/fit'", "without $$"),
        ("jobs --htcondor --queue long", "no queues"),
        ("jobs --htcondor --directive long", "KEY = VALUE"),
        ("run --workers 2", "Add --local"),
        ("run --local --queue long", "for batch systems"),
        ("run --slurm --workers 0", "--workers must be positive"),
        ("run --scheduler ''", "takes an address"),
    ],
)
def test_bad_options_get_one_message_and_write_nothing(card, capsys, words, message):
    assert main([*shlex.split(words), card, "-n", "4"]) == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["python", card]


def test_a_missing_input_is_reported_before_anything_queues(write_card, capsys):
    card = write_card(datacuts={"t0pdfset": "absent"})
    for words in (["jobs", "--slurm"], ["run", "--slurm"], ["run"]):
        assert main([*words, card, "-n", "4"]) == 1
        assert "absent was not found" in capsys.readouterr().err
        assert not Path("toy").exists()


def test_a_bare_name_is_a_shipped_runcard_unless_there_is_such_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("n3fit.resources.runcards_folder", lambda: tmp_path / "shipped")
    for name in ("shipped", "first"):
        Path(name).mkdir()
    for name in ("shipped/first.yml", "shipped/second.yml", "second"):
        Path(name).touch()
    assert runcard_path("first") == tmp_path / "shipped/first.yml"
    for text in ("second", "./first", "first.yml", "third", "x" * 300):
        assert runcard_path(text) == Path(text)
