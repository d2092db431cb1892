"""An interrupted fit ends with the bytes of an uninterrupted one."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import yaml

from n3fit import fit_replicas
from n3fit.errors import InputError
from n3fit.fit.checkpoints import Checkpoints
from n3fit.fit.folder import FitFolder
from n3fit.training.solver import Progress
from tests.toy import write_toy

#: The command, saving after every block so that kills often strike during a save.
EAGER = """
import sys
from n3fit.training.runtime import start_keras
start_keras(2)
from n3fit.fit import checkpoints
from n3fit.cli.main import main
checkpoints.INTERVAL = 0
sys.exit(main())
"""
PARAMETERS = {"epochs": 6000, "stopping_patience": 0.5, "dropout": 0.01, "threshold_chi2": 1e3}


class Stop(Exception):
    pass


def stop_after(steps):
    def watch(event):
        if isinstance(event, Progress) and event.steps >= steps:
            raise Stop

    return watch


def contents(folder):
    """Return every file's bytes, but for the timing."""
    files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    for name in [name for name in files if name.endswith("toy.json")]:
        files[name] = json.loads(files[name]) | {"timing": None, "checksum": None}
    return files


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """A runcard, and the files of its first six replicas when nothing disturbs them."""
    root = tmp_path_factory.mktemp("resume")
    keys = write_toy(root) | {"parameters": PARAMETERS, "save": "weights"}
    (card := root / "toy.yml").write_text(yaml.safe_dump(keys))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("N3FIT_PATH", str(root))
        fit_replicas(card, range(1, 7), root / "toy")
        yield card, contents(root / "toy")


@pytest.mark.slow
def test_kills_at_random_moments(fit, tmp_path, caplog):
    card, expected = fit
    command, rng = [sys.executable, "-c", EAGER, card, "1", "-r", "6"], random.Random(5)
    statuses = {signal.SIGKILL: -9, signal.SIGTERM: 143, signal.SIGINT: 130}
    for number, status in statuses.items():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=tmp_path, preexec_fn=default_sigint, **pipes) as process:
            assert any("done, step" in line for line in process.stdout)
            time.sleep(rng.uniform(0, 0.15))
            process.send_signal(number)
            _, errors = process.communicate()
        assert process.returncode == status
        assert "Traceback" not in errors
    caplog.set_level("INFO", "n3fit")
    fit_replicas(card, range(1, 7), tmp_path / "toy")
    assert "go on from their checkpoints" in caplog.text
    assert contents(tmp_path / "toy") == expected


def default_sigint():
    """A shell makes background jobs ignore Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.slow
def test_checkpoints_that_cannot_serve(fit, tmp_path, caplog):
    card, folder = fit[0], tmp_path / "toy"
    (expected,) = fit_replicas(card, [1], tmp_path / "whole")
    with pytest.raises(Stop):
        fit_replicas(card, [1], folder, watch=stop_after(1000))
    path = folder / "checkpoints" / "replica_1.npz"
    with np.load(path) as file:
        arrays = dict(file)
    assert arrays["steps"] == 1000

    record = json.loads(arrays["record"].item()) | {"format_version": 3}
    np.savez(path, **arrays | {"record": json.dumps(record).encode()})
    with pytest.raises(InputError, match="written by a later n3fit"):
        fit_replicas(card, [1], folder)

    os.truncate(path, 1000)
    caplog.set_level("INFO", "n3fit")
    (result,) = fit_replicas(card, [1], folder)
    assert "is damaged, so its replica starts again" in caplog.text
    assert result.chi2 == expected.chi2
    assert not path.parent.exists()


@pytest.mark.slow
def test_a_checkpoint_of_format_1_goes_on_with_tables_of_another_layout(fit, tmp_path):
    """The stored file holds 500 epochs of a network with one hidden layer of four nodes."""
    from tests.training.rig import Rig

    keys = yaml.safe_load(fit[0].read_text())
    rig = Rig(
        keys | {"parameters": {"nodes_per_layer": [4, 8], "epochs": 1000, "stopping_patience": 1}}
    )
    stored, folder, checkpoints = (
        Path(__file__).with_name("checkpoint_1.npz"),
        FitFolder(tmp_path),
        Checkpoints(),
    )
    folder.checkpoint(1).parent.mkdir()
    shutil.copy(stored, folder.checkpoint(1))
    with np.load(stored) as file:
        curve = json.loads(file["record"].item())["curve"]
    (member,) = rig.members(1)
    checkpoints.add(member, folder, "a test")
    (result,) = rig.train([member], checkpoints=checkpoints)
    assert len(checkpoints.resumed) == 1
    assert list(map(asdict, result.curve[:5])) == curve
    assert [point.steps for point in result.curve] == list(range(100, 1001, 100))
    assert result.curve[5].training_loss < curve[0]["training_loss"]
