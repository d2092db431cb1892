import hashlib
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from n3fit import files
from n3fit.files import check_record, record_text, scratch, staged, write_file

PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
VALUES = st.recursive(PLAIN, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=8)


@given(VALUES)
def test_a_record_passes_however_it_is_laid_out_but_not_with_another_value(value):
    record = json.loads(record_text({"b": value, "a": 1}))
    check_record(json.loads(json.dumps(record, indent=4, sort_keys=True)))
    with pytest.raises(ValueError, match="checksum"):
        check_record(record | {"a": 2})


def test_the_draft_of_a_killed_process_goes_and_that_of_a_living_one_stays(tmp_path):
    script = (
        "import os, pathlib, sys; from n3fit.files import staged\n"
        "with staged(pathlib.Path(sys.argv[1])) as draft: draft.mkdir(); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "set"], check=False)
    (left,) = tmp_path.iterdir()
    (tmp_path / ".n3fit-notes").touch()
    with scratch(tmp_path / "set") as living:
        living.touch()
        write_file(tmp_path / "other", "")
        assert living.exists()
    assert not left.exists()
    assert {path.name for path in tmp_path.iterdir()} == {".n3fit-notes", "other"}


def test_a_draft_from_another_machine_is_given_time(tmp_path, monkeypatch):
    (draft := tmp_path / f".n3fit-0123456789ab-{os.getpid()}-01234567.set").mkdir()
    write_file(tmp_path / "other", "")
    assert draft.exists()
    monkeypatch.setattr(files, "_ABANDONED", -1)
    write_file(tmp_path / "other", "")
    assert not draft.exists()


def test_replacing_a_link_leaves_what_it_points_to(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/note").touch()
    (tmp_path / "link").symlink_to("mine")
    with staged(tmp_path / "link") as draft:
        draft.mkdir()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["link", "mine", "note"]


@pytest.mark.parametrize("settled", [-1, 60])
def test_a_file_that_is_written_again_gets_a_new_digest(tmp_path, monkeypatch, settled):
    monkeypatch.setattr(files, "_SETTLED", settled)
    path = tmp_path / "table"
    for second, content in enumerate([b"one", b"two"]):
        path.write_bytes(content)
        os.utime(path, (0, second if settled < 0 else 0))
        assert files.digest(path) == hashlib.sha256(content).hexdigest()
        assert files.digest(path, "md5") == hashlib.md5(content).hexdigest()
