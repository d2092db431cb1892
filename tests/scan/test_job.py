"""Storing, resuming and killing scans, with a stand-in for training."""

import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import pytest
import yaml

from n3fit.cli.main import main
from n3fit.cluster.config import ClusterConfig
from n3fit.errors import InputError
from n3fit.problem.trial_specs import trial_cards
from n3fit.replicas.tries import TRIES, read_tries
from n3fit.runcard import CUSTOM_ACTIVATIONS, load_runcard
from n3fit.scan import scan
from n3fit.scan.tasks import run_task
from tests.damage import ROUNDS, damaged
from tests.scan import stub

ROOT = str(Path(__file__).parents[2])
STUBBED = """
import sys
from n3fit.cli.main import main
from n3fit.scan import job
from tests.scan import stub
job.run_task = stub.run_task
sys.exit(main())
"""


@pytest.fixture
def card(write_card, monkeypatch):
    monkeypatch.setattr("n3fit.scan.job.run_task", stub.run_task)
    monkeypatch.setattr("n3fit.scan.job.write_report", lambda *_: None)
    monkeypatch.setenv("PYTHONPATH", ROOT)
    return write_card(hyperscan_config=stub.SPACE, scan=stub.SETTINGS)


def settings(folder):
    return [(each.number, each.parameters, each.loss) for each in read_tries(Path(folder))]


def starts():
    return [line.split() for line in Path("starts.txt").read_text().splitlines()]


@pytest.mark.slow
def test_a_killed_serial_scan_loses_and_repeats_nothing(card):
    whole = scan(card, 40, "whole", parallel=1)
    best = load_runcard(whole.best)
    assert best.parameters.optimizer.learning_rate == pytest.approx(0.01, rel=0.5)
    assert (best.scan, best.hyperscan_config, len(best.dataset_inputs)) == (None, None, 5)

    command = [sys.executable, "-c", STUBBED, "scan", card, "--trials", "40", "--parallel", "1"]
    rng, finished = random.Random(3), []
    for goal, number in ((10, signal.SIGKILL), (24, signal.SIGTERM), (30, signal.SIGKILL)):
        Path("starts.txt").unlink()
        environment = os.environ | {"STUB_SECONDS": "0.02"}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as run:
            assert any(line.startswith(f"[{goal}/") for line in run.stdout)
            time.sleep(rng.uniform(0, 0.05))
            run.send_signal(number)
        rates = {str(parameters["optimizer"]["learning_rate"]) for _, parameters, _ in finished}
        assert not rates & {start[2] for start in starts()}
        finished = settings("toy")
        assert len(finished) >= goal
    scan(card, 40, parallel=1)
    assert settings("toy") == settings("whole")
    assert Path("toy/best.yml").read_bytes() == whole.best.read_bytes()


@pytest.mark.slow
def test_a_killed_worker_costs_only_its_unfinished_trial(card, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setenv("STUB_SECONDS", "0.3")

    def kill():
        while not Path("starts.txt").exists() or len(starts()) < 4:
            time.sleep(0.01)
        os.kill(int(starts()[-1][0]), signal.SIGKILL)

    (killer := threading.Thread(target=kill, daemon=True)).start()
    outcome = scan(card, 8, cluster=ClusterConfig("local", workers=2))
    killer.join()
    assert [each.number for each in outcome.trials] == list(range(8))
    rates = [rate for _, kind, rate, _ in starts() if kind == "trial"]
    assert (len(set(rates)), len(rates)) == (8, 9)


def test_a_folder_takes_only_its_own_scan(card, write_card, capsys):
    assert main([card, "1", "--hyperopt", "3"]) == 0
    before = Path("toy", TRIES).read_bytes()
    assert main([card, "1"]) == main(["run", card, "-n", "2"]) == 1
    assert capsys.readouterr().err.count("holds a scan") == 2
    with pytest.raises(InputError, match="have 2 replicas, not 3"):
        scan(card, 4, replicas=3)
    wider = stub.SPACE | {"architecture": stub.SPACE["architecture"] | {"max_units": 9}}
    with pytest.raises(InputError, match=r"another hyperscan_config\.architecture\.max_units"):
        scan(write_card("wider", hyperscan_config=wider, scan=stub.SETTINGS), 4, "toy")
    assert Path("toy", TRIES).read_bytes() == before

    Path("toy/best.yml").write_text(edited := Path("toy/best.yml").read_text() + "mcseed: 7\n")
    more = stub.SETTINGS | {"finalists": 3}
    assert len(scan(write_card(hyperscan_config=stub.SPACE, scan=more), 4).trials) == 4
    assert [path.read_text() for path in Path("toy").glob("best_edited_*")] == [edited]

    Path("toy", TRIES).write_bytes(before[:-9])
    with pytest.raises(InputError, match="is damaged"):
        scan(card, 5)


def test_trial_specs_takes_the_best_of_nnpdfs_trials(write_card):
    def record(number, loss, status="ok"):
        values = {
            "nodes_per_layer": [5 + number, 8], "activation_per_layer": "sigmoid", "epochs": 300,
            "optimizer": {"optimizer_name": "Adam"}, "stopping_patience": 0.2, "threshold_chi2": 1,
            "positivity": {"initial": 7.0, "multiplier": 2.0},
        }  # fmt: skip
        result = {"status": status, "loss": loss}
        return {"tid": number, "state": 2, "result": result, "misc": {"space_vals": values}}

    records = [record(0, 0.1), record(1, "3.5"), record(2, 0.2, "fail"), record(3, 2), record(4, 9)]
    Path("old", TRIES).parent.mkdir(parents=True)
    Path("old", TRIES).write_text(json.dumps([*records, {"tid": 5, "state": 0}]))
    specs = {
        "hyperscan": "old",
        "thermalization": 1,
        "number_of_trials": 2,
        "override": {"epochs": 9},
    }
    content = yaml.safe_load(Path(write_card(trial_specs=specs)).read_text())
    Path("toy.yml").write_text(yaml.safe_dump(content | {"parameters": {"threshold_chi2": 4}}))
    best, second = (each.parameters for each in trial_cards(load_runcard("toy.yml")))
    assert (best.nodes_per_layer, second.nodes_per_layer) == ((8, 8), (6, 8))
    assert (best.activation_per_layer, best.epochs, best.threshold_chi2) == (
        ("sigmoid", "linear"),
        9,
        4,
    )
    assert (best.positivity.initial, best.positivity.multiplier) == (7, None)
    assert (best.optimizer.learning_rate, best.optimizer.clipnorm) == (None, 1)


def test_a_trial_that_kills_the_process_fails_in_the_end(card, monkeypatch):
    scan(card, 2)
    Path("toy/.trial_2").write_text("..")  # as two deaths leave it
    monkeypatch.setattr("n3fit.scan.tasks.run_task", stub.die)
    monkeypatch.setattr(
        "n3fit.scan.job.run_task",
        lambda task, context: (run_task if task.is_suspect else stub.run_task)(task, context),
    )
    trials = scan(card, 4, parallel=1).trials
    assert [each.result["status"] for each in trials[2:]] == ["fail", "ok"]
    assert "ended with the status -9" in trials[2].result["reason"]
    assert not list(Path("toy").glob(".trial_*"))


def test_the_result_shows_itself_and_its_trials(card):
    result = scan(card, 12, parallel=1)
    assert repr(result) == f"<ScanResult toy: 12 trials, {result.ranking[0].name} wins>"
    table = result.table
    assert list(table.index) == list(range(12))
    for trial in result.trials:
        row = table.loc[trial.number]
        assert row["learning_rate"] == trial.parameters["optimizer"]["learning_rate"]
        assert row["loss"] == trial.loss or (math.isnan(row["loss"]) and row["reason"])


def test_a_mapping_serves_as_the_runcard(card):
    keys = yaml.safe_load(Path(card).read_text())
    scan(keys, 2, "mapping", parallel=1)
    assert len(scan(keys, 3, "mapping", parallel=1).trials) == 3
    assert settings("mapping") == settings(scan(card, 3, parallel=1).folder)


def test_finalists_are_distinct_and_refits_belong_to_their_settings(card, write_card):
    rates = {"parameters": {"optimizer.learning_rate": [0.011, 0.02, 0.1]}}
    first = scan(write_card(hyperscan_config=rates, scan=stub.SETTINGS), 9, parallel=1)
    found = [each.parameters.optimizer.learning_rate for each in first.ranking]
    assert found[:2] == [0.011, 0.02]

    Path("toy", TRIES).unlink()
    rates = {"parameters": {"optimizer.learning_rate": [0.11, 0.2, 0.3]}}
    second = scan(write_card(hyperscan_config=rates, scan=stub.SETTINGS), 9, parallel=1)
    assert [each.loss[0] > 3 for each in second.ranking] == [False, True, True]


def test_a_scan_goes_on_only_with_the_same_code_for_an_activation(card, write_card):
    layers = {"nodes_per_layer": [4, 8], "activation_per_layer": ["mine", "linear"]}
    card = write_card(parameters=layers, hyperscan_config=stub.SPACE, scan=stub.SETTINGS)
    with mock.patch.dict(CUSTOM_ACTIVATIONS, mine=lambda h: h**2):
        scan(card, 2, parallel=1)
        assert len(scan(card, 3, parallel=1).trials) == 3
        CUSTOM_ACTIVATIONS["mine"] = lambda h: h**3
        with pytest.raises(InputError, match="your code"):
            scan(card, 4, parallel=1)


def test_a_scan_that_starts_afresh_takes_no_refit_of_other_cuts(card, write_card):
    scan(card, 3, "toy", parallel=1)
    shutil.rmtree("toy/nnfit")
    Path("starts.txt").unlink()
    cuts = {"t0pdfset": "toy", "q2min": 1, "w2min": 0}
    write_card(hyperscan_config=stub.SPACE, scan=stub.SETTINGS, datacuts=cuts)
    scan(card, 3, "toy", parallel=1)
    assert sum(kind == "refit" for _, kind, *_ in starts()) == 3 * 2
    assert len(list(Path("toy").glob("refits_earlier_*.json"))) == 1


def test_an_edit_of_the_scans_own_runcard_is_refused_but_not_a_comment(card):
    scan(card, 2, "toy", parallel=1)
    copy = Path("toy/filter.yml")
    copy.write_text(f"# A comment\n{copy.read_text()}")
    assert len(scan(copy, 3, "toy", parallel=1).trials) == 3
    copy.write_text(copy.read_text().replace("mcseed: 3", "mcseed: 4"))
    with pytest.raises(InputError, match=r"filter\.yml has another mcseed"):
        scan(copy, 4, "toy", parallel=1)


def test_damage_anywhere_gives_the_right_result_or_names_the_file(card, caplog):
    def results():
        found = scan(card, 3, "toy", parallel=1)
        ranking = [(each.name, each.loss) for each in found.ranking]
        return settings("toy"), ranking, found.best.read_text()

    rng, expected = random.Random(2), results()
    paths = sorted(path for path in Path("toy").rglob("*") if path.suffix in (".json", ".yml"))
    assert len(paths) == 7
    for path in paths * 2 * ROUNDS:
        caplog.clear()
        with damaged(path, rng) as how:
            try:
                is_right, said = results() == expected, caplog.text
            except InputError as error:
                is_right, said = False, str(error)
        assert is_right or path.name in said, how


def test_a_worker_that_starts_late_refuses_data_that_have_changed(card, monkeypatch, tmp_path):
    def edit_and_run(task, context):
        name = "commondata/TOYDIS_NC"
        folder = shutil.copytree(Path(os.environ["N3FIT_PATH"], name), tmp_path / name)
        data = yaml.safe_load((folder / "data.yaml").read_text())["data_central"]
        (folder / "data.yaml").write_text(f"data_central: {[1.02 * value for value in data]}")
        monkeypatch.setenv("N3FIT_PATH", f"{tmp_path}:{os.environ['N3FIT_PATH']}")
        return run_task(task, context)

    monkeypatch.setattr("n3fit.scan.job.run_task", edit_and_run)
    with pytest.raises(InputError, match="the data of TOYDIS_NC_F2"):
        scan(card, 1, "toy", parallel=1)
    assert not Path("toy", TRIES).exists()
