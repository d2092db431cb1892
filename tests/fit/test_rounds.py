"""The rounds of `run`, with a stand-in for training whose output shows its batch size."""

import json
from contextlib import suppress
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import n3fit
from n3fit.cluster import ClusterConfig, JobRequest
from n3fit.errors import InputError
from n3fit.fit import rounds
from n3fit.fit.job import FitJob
from n3fit.fit.round_file import Round
from n3fit.replicas.selection import Thresholds
from n3fit.replicas.stored import read_fit
from n3fit.training.solver import batch_size
from tests.toy_fit import write_replica


class Trainer:
    """Every third replica is vetoed. It is interrupted after each count in `stops`."""

    def __init__(self):
        self.stops = []

    def __call__(self, work, batch, *_):
        ((job, numbers),) = work
        (folder := job.folder.path).joinpath("filter.yml").write_bytes(job.text)
        for number in reversed(numbers):
            write_replica(
                folder, number, pos_state="POS_PASS" if number % 3 else "POS_VETO", batch=batch
            )
            (folder / f"checkpoints/replica_{number}.npz").touch()
            if self.stops:
                self.stops[0] -= 1
                if not self.stops[0]:
                    del self.stops[0]
                    raise KeyboardInterrupt


@pytest.fixture
def trainer(monkeypatch):
    monkeypatch.setattr(rounds, "train_jobs", trainer := Trainer())
    monkeypatch.setattr(rounds, "available_cores", lambda limit: 2)
    return trainer


@pytest.fixture
def card(toy_card, tmp_path):
    (tmp_path / "toy.yml").write_text(yaml.safe_dump(toy_card()))
    return tmp_path / "toy.yml"


def fit_until(card, replicas, folder):
    return n3fit.run(card, replicas, folder, export=False, report=False).path


def batches(fit):
    summaries = fit.glob("nnfit/*/*.json")
    return {int(p.parent.name[8:]): json.loads(p.read_text())["batch"] for p in summaries}


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(1, 4), max_size=3))
def test_interruptions_change_neither_the_replicas_nor_their_batches(
    trainer, card, tmp_path_factory, stops
):
    fit, trainer.stops = tmp_path_factory.mktemp("run") / "toy", stops.copy()
    for _ in range(len(stops) + 1):
        with suppress(KeyboardInterrupt):
            fit_until(card, 5, fit)
    assert batches(fit) == dict.fromkeys(range(1, 7), batch_size(6, 2)) | {7: 1, 8: 1}
    assert not (fit / "checkpoints").exists()


def test_the_plan_of_a_card_that_never_began_is_ignored(trainer, card, tmp_path):
    Round(tuple(range(1, 100)), 16).write(tmp_path / "toy")
    assert batches(fit_until(card, 1, tmp_path / "toy")) == {1: 1, 2: 1}


@pytest.mark.parametrize("wanted", [100, None])
def test_the_plan_for_a_larger_fit_does_not_hold_up_a_finished_one(trainer, card, tmp_path, wanted):
    finished = batches(fit_until(card, 2, tmp_path / "toy"))
    Round(tuple(range(4, 101)), 16, wanted).write(tmp_path / "toy")
    assert batches(fit_until(card, 2, tmp_path / "toy")) == finished


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "damaged"),
        ('{"format_version": 1, "replicas": [0], "batch": 1}', "damaged"),
        ('{"format_version": 3}', "later n3fit"),
    ],
)
def test_a_plan_that_cannot_be_read_is_named(trainer, card, tmp_path, text, message):
    trainer.stops = [1]
    with pytest.raises(KeyboardInterrupt):
        fit_until(card, 2, tmp_path / "toy")
    plan = tmp_path / "toy/checkpoints/round.json"
    assert Round.read(tmp_path / "toy") == Round((1, 2, 3), batch=2, wanted=2)
    plan.write_text(text)
    with pytest.raises(InputError, match=f"round.json .*{message}"):
        fit_until(card, 2, tmp_path / "toy")


@given(st.lists(st.integers(1, 99), unique=True), st.integers(1, 16), st.integers(1, 4))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_tasks_are_whole_batches_and_cover_the_round(card, numbers, batch, cores):
    parts = []
    executor = SimpleNamespace(cores=cores, map=lambda _, tasks, watch: parts.extend(tasks))
    rounds.fit_on_cluster(
        executor, FitJob.open(card, card.parent / "toy"), Round(tuple(numbers), batch), print
    )
    assert [number for part in parts for number in part] == numbers
    assert all(len(part) == batch * cores for part in parts[:-1])


@pytest.mark.slow
def test_workers_fill_the_folder_and_look_like_one_job(write_card, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(rounds, "batch_size", lambda replicas, cores: 1)
    events, cluster = [], ClusterConfig("local", workers=1, request=JobRequest(cores=1))
    job = FitJob.open(write_card(), None)
    fit = rounds.fit_enough(job, 1, Thresholds(integrability=1e3), cluster, events.append)

    kinds = [type(event).__name__ for event in events]
    assert (kinds.count("Started"), kinds.count("Result"), events[0].numbers) == (1, 2, (1, 2))
    assert not (fit.path / "checkpoints").exists()
    assert [each.number for each in read_fit(fit.path).replicas] == [1, 2]
    assert "problem" not in vars(job)
