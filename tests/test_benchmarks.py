"""The benchmarks are too slow for the tests, but they must keep up with the package's names."""

import ast
import importlib
import importlib.util
import runpy
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"
NAMES = sorted(path.stem for path in FOLDER.glob("*.py"))
CLUSTER_HELPERS = ("cluster_trials", "htcondor_node", "slurm_node")
#: What some of them import beside n3fit's dependencies.
NEEDS = dict.fromkeys([*CLUSTER_HELPERS, "htcondor_trial", "slurm_trial"], "psutil")
NEEDS["sampling"] = "vegas"
#: These have no `--help`, and so are only imported.
WITHOUT_HELP = (*CLUSTER_HELPERS, "template_models")


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_imports_and_shows_its_help(name, monkeypatch, capsys):
    path = FOLDER / f"{name}.py"
    # Some imports are inside functions, since they must follow the start of Keras.
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("n3fit"):
            module = importlib.import_module(node.module)
            for alias in node.names:
                if not hasattr(module, alias.name):
                    importlib.import_module(f"{node.module}.{alias.name}")
    if name in NEEDS and not importlib.util.find_spec(NEEDS[name]):
        return

    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "argv", [str(path), "--help"])
    if name in WITHOUT_HELP:
        runpy.run_path(str(path))
        return
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out.startswith("usage:")
