import runpy
from pathlib import Path
from types import SimpleNamespace


def test_pip_takes_an_older_wheel_before_the_newest_source(tmp_path, monkeypatch):
    commands = []

    def run(words, **options):
        commands.append(words)
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr("subprocess.run", run)
    install = runpy.run_path(Path(__file__).parents[1] / "quickstart.py")["install"]
    install("python", tmp_path, locked=False)
    assert {"install", "--prefer-binary", "--editable"} <= set(commands[-1])
