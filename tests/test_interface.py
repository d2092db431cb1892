import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import n3fit
from n3fit.cli.main import main

PUBLIC = """
    ClusterConfig Fit InputError JobRequest PDFSet Runcard Thresholds Uncertain alphas check
    chi2_table cite datasets fit_replicas impact load_runcard open_fit open_pdf parse_runcard plot
    plot_correlation plot_coverage plot_data plot_flavours plot_luminosity plot_luminosity_map
    plot_power_corrections plot_systematics predict register_activation register_pdf run save
    tensions
"""
#: What else the manual shows, and the release 0.4.0 did too.
DOCUMENTED = """
    building.job.build_theory closure.closure_study closure.future_test constrain.Measurement
    constrain.apply constrain.convert constrain.grid_predictions constrain.profile
    constrain.reweight data.Cuts data.covariance data.find_dataset data.load_dataset
    evolution.evolver fetch.fetch fit.array_jobs.write_array_jobs fit.export.export
    fit.next_runcard.next_runcard fit.status.fit_status likelihood.analyse likelihood.template_model
    likelihood.workspace.Workspace likelihood.write_model replicas.stored.read_fit report.report
    resources.runcards_folder runcard.load_runcard runcard.register_activation sampling.integrate
    scan.scan theory.read_card
"""


def test_the_public_names_are_pinned():
    assert sorted(n3fit.__all__) == PUBLIC.split()
    assert set(dir(n3fit)) >= set(n3fit.__all__)
    assert callable(n3fit.__getattr__("sampling").integrate)
    assert not hasattr(n3fit, "absent")
    methods = {name for name in vars(n3fit.PDFSet) | vars(n3fit.Fit) if name[0] != "_"}
    assert methods >= {
        "xf",
        "partons",
        "luminosity",
        "predict",
        "chi2",
        "export",
        "report",
        "refit",
    }


@pytest.mark.parametrize("name", PUBLIC.split() + DOCUMENTED.split())
def test_each_public_function_has_an_example(name):
    module, _, last = f"n3fit.{name}".rpartition(".")
    found = getattr(importlib.import_module(module), last)
    assert found.__doc__
    assert isinstance(found, type) or ">>>" in found.__doc__


FIT_IN_A_SESSION = """
import gc, logging, os, random, signal, sys
import matplotlib, numpy, threadpoolctl

def state():
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    loggers = [(each.level, each.handlers[:]) for each in map(logging.getLogger, ("", "n3fit"))]
    seeds = random.getstate(), numpy.random.get_state()[1].tolist()
    threads = threadpoolctl.threadpool_info()[0]["num_threads"]
    style = {key: value for key, value in dict.items(matplotlib.rcParams) if key != "backend"}
    process = dict(os.environ), os.getcwd(), gc.isenabled(), gc.get_freeze_count()
    return *process, handlers, loggers, seeds, threads, style, numpy.geterr()

def network(inputs, outputs):
    import keras
    layers = keras.layers.Dense(5, "tanh"), keras.layers.Dense(outputs)
    return keras.Sequential([keras.Input((inputs,)), *layers])

before = state()
import n3fit
assert "scipy" not in sys.modules
fit = n3fit.run("toy.yml", 1, network=network, thresholds=n3fit.Thresholds(integrability=1e9))
for old, new in zip(before, state()):
    assert old == new, (old, new)
assert None not in sys.modules.values()
"""


@pytest.mark.slow
def test_a_fit_leaves_the_interpreter_as_it_was(write_card):
    write_card(positivity={"posdatasets": []})
    subprocess.run([sys.executable, "-c", FIT_IN_A_SESSION], check=True)


def test_check_and_predict_do_without_keras(toy_card, tmp_path):
    (tmp_path / "toy.yml").write_text(yaml.safe_dump(toy_card()))
    script = (
        "import sys; from n3fit.cli.main import main;"
        "print(main(['check', 'toy.yml']), main(['predict', 'toy.yml', '--pdf', 'toy']),"
        "{'keras', 'tensorflow', 'jax'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.endswith("0 0 set()\n")


def test_a_misspelt_command_gets_a_suggestion(capsys):
    with pytest.raises(SystemExit):
        main(["chek", "card.yml"])
    assert "Did you mean 'check'?" in capsys.readouterr().err


def test_the_reading_list_names_real_files_and_stays_short():
    package = Path(n3fit.__file__).parent
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text(encoding="utf-8")
    assert [
        name for name in re.findall(r"`(\w+/\w+\.py)`", page) if not (package / name).exists()
    ] == []
    for folder, name in re.findall(r"^\| `(\w+)/`.*`(\w+\.py)` \|$", page, re.MULTILINE):
        assert (package / folder / name).exists()
    reading = re.findall(r"^\| `([\w/]+\.py)` \|", page, re.MULTILINE)
    assert len(reading) <= 22
    assert sum(len((package / name).read_text().splitlines()) for name in reading) < 4500
