import os

import pytest

from tests.cluster import tasks


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """The folder of stand-in batch commands, which keep each job's script and fate there."""
    tasks.write_batch_commands(tmp_path / "bin")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    yield tmp_path / "bin"
    jobs, cancelled = ({p.stem for p in tmp_path.glob(f"bin/*.{e}")} for e in ("job", "cancelled"))
    assert jobs == cancelled
