import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from n3fit.cli.fitting import ranges
from n3fit.cli.main import main
from n3fit.fit.heartbeat import heartbeat
from n3fit.fit.round_file import Round
from tests.toy_fit import write_fit, write_replica


def test_every_state_is_shown_without_keras(tmp_path):
    fit = write_fit(tmp_path / "fit", [1, 2, 3, 5, 8])
    write_replica(fit, 4, pos_state="POS_VETO", status="positivity")
    write_replica(fit, 6, pos_state="POS_VETO")
    write_replica(fit, 7, integrability=[0, 9, 0, 0, 0])
    (fit / "nnfit/replica_8/fit.json").write_text("{")
    (fit / "checkpoints").mkdir()
    for number, steps in {1: 900, 10: 500, 12: 1500, 13: 1500}.items():
        np.savez(fit / f"checkpoints/replica_{number}.npz", steps=np.array(steps))
    (fit / "checkpoints/replica_14.npz").write_bytes(b"PK\3\4")
    script = (
        "import sys; from n3fit.cli.main import main; main(sys.argv[1:]);"
        "assert not {'keras', 'tensorflow', 'jax', 'distributed'} & set(sys.modules)"
    )
    with heartbeat(fit, [5, 10, 11]):
        command = [sys.executable, "-c", script, "status", fit, "-n", "20"]
        assert subprocess.check_output(command, text=True).splitlines() == [
            "done            4  1-3,5",
            "running         2  10-11",
            "interrupted     2  12-13  (at step 1500)",
            "interrupted     1  14  (the checkpoint is damaged)",
            "vetoed          1  4  (positivity)",
            "vetoed          1  6  (convergence or positivity)",
            "vetoed          1  7  (integrability of T3)",
            "damaged         1  8  (fit.json is damaged or edited)",
            "missing         7  9,15-20",
        ]


def test_a_fit_whose_jobs_still_queue_has_a_status(tmp_path, capsys):
    (tmp_path / "logs").mkdir()
    assert main(["status", str(tmp_path)]) == 0
    assert "No replica" in capsys.readouterr().out
    Round((1, 2, 3), 2).write(tmp_path)
    assert main(["status", str(tmp_path)]) == 0
    assert capsys.readouterr().out.split() == ["missing", "3", "1-3"]


@pytest.mark.parametrize(
    ("words", "message"),
    [(["absent"], "not found"), (["."], "not a fit folder"), ([".", "-n", "0"], "-n must be")],
)
def test_bad_input_gets_one_message(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    assert main(["status", *words]) == 1
    assert message in capsys.readouterr().err


@given(st.sets(st.integers(1, 40), min_size=1))
def test_ranges_are_exact_and_as_few_as_possible(numbers):
    spans = [[*map(int, part.split("-"))] for part in ranges(numbers).split(",")]
    assert [n for span in spans for n in range(span[0], span[-1] + 1)] == sorted(numbers)
    assert len(spans) == sum(n - 1 not in numbers for n in numbers)
