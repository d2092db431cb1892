"""Array jobs that start together, up to the point at which they would import Keras."""

import subprocess
import sys

import yaml

JOBS = 32
# Forked from one interpreter, so that they start at the same instant and import only once.
SCRIPT = f"""
import logging, multiprocessing, pathlib
from n3fit.fit.folder import FitFolder
from n3fit.fit.heartbeat import heartbeat
from n3fit.fit.t0 import settle_inputs
from n3fit.problem.loading import load_problem
from n3fit.runcard import load_runcard

def job(number):
    start.wait()
    card, folder = pathlib.Path("toy.yml"), FitFolder.of("toy.yml", None)
    with heartbeat(folder.path, [number]):
        inputs = settle_inputs(load_runcard(card), folder.path)
        problem = load_problem(inputs)
        hashes = dict(problem.hashes)
        folder.set_up(card.read_bytes(), hashes, "mirrored", inputs.fk_files, check=True)
        with folder.new_replica(number, replace=False) as draft:
            (draft / "toy.json").write_text(repr(problem.t0_pdf.sum()))

logging.basicConfig(level=logging.INFO, format="%(message)s")
context = multiprocessing.get_context("fork")
start = context.Barrier({JOBS})
jobs = [context.Process(target=job, args=[number + 1]) for number in range({JOBS})]
for each in jobs: each.start()
for each in jobs: each.join()
"""


def test_32_jobs_on_a_cold_cache_build_it_once_and_leave_a_whole_folder(
    toy_card, tmp_path, monkeypatch
):
    monkeypatch.setenv("N3FIT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "toy.yml").write_text(yaml.safe_dump(toy_card()))
    said = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, text=True, capture_output=True, check=True
    ).stderr
    assert "Traceback" not in said
    built = [line for line in said.splitlines() if line.startswith("Preparing")]
    assert len(built) == len(set(built)) > 0
    results = [path.read_text() for path in tmp_path.glob("toy/nnfit/*/toy.json")]
    assert (len(results), len(set(results))) == (JOBS, 1)
    assert (tmp_path / "toy/filter.yml").read_bytes() == (tmp_path / "toy.yml").read_bytes()
    assert not [path for path in tmp_path.rglob(".*") if not path.name.endswith(".lock")]
