"""Time a scan's trials beside NNPDF's, in one run, on an otherwise idle machine.

    python benchmarks/scan.py CARD --peer-activate DIR/activate --work FOLDER [--trials 12]

A trial has 4 folds of 4 replicas and two hidden layers of 10 to 45 units, and every replica runs
all 20,000 epochs. Ours are timed as one process, from its launch on an empty cache. NNPDF is timed
in its first fold, and the faster of two hundreds of epochs is extrapolated. Its start-up, and each
fold's, are not counted.
"""

import argparse
import re
import shutil
import sys
from pathlib import Path

import yaml
from speed import peer_command, timed

from n3fit.runcard import read_unchecked

FOLDS, REPLICAS, EPOCHS = 4, 4, 20_000
SPACE = {
    "architecture": {
        "n_layers": [2], "min_units": 10, "max_units": 45, "activations": ["tanh", "sigmoid"],
        "initializers": ["glorot_normal", "glorot_uniform"],
    },
    "optimizer": [
        {
            "optimizer_name": name,
            "learning_rate": {"sampling": "log", "min": 1e-3, "max": 1e-2},
            "clipnorm": {"sampling": "log", "min": 1e-6, "max": 1e-4},
        }
        for name in ("Nadam", "Adam")
    ],
}  # fmt: skip
#: The command, saying how long each program's first call takes, and so its tracing and compiling.
WATCHED = """
import sys, time
from n3fit.cluster import available_cores
from n3fit.training.runtime import start_keras
start_keras(available_cores(None))
from n3fit.training.backend import backend
from n3fit.cli.main import main

def watched(function, key=None, compile=backend.compile):
    program, has_run = compile(function, key), []
    def call(*arguments):
        is_first, start = not has_run, time.perf_counter()
        result = program(*arguments)
        if is_first:
            has_run.append(True)
            print(f"Compiled for {time.perf_counter() - start} s")
        return result
    return call

backend.compile = watched
sys.exit(main())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("card", type=Path)
    parser.add_argument("--peer-activate", type=Path, help="a script that puts NNPDF on PATH")
    parser.add_argument("--work", type=Path, required=True, help="a new scratch folder")
    parser.add_argument("--trials", type=int, default=12)
    arguments = parser.parse_args()
    work, trials = arguments.work.resolve(), arguments.trials
    work.mkdir(parents=True)
    card = read_unchecked(arguments.card).content | {"hyperscan_config": SPACE}
    card["parameters"] |= {"epochs": EPOCHS, "stopping_patience": 1.0}
    settings = {"folds": FOLDS, "replicas": REPLICAS, "cut_short": False}
    (work / "ours.yml").write_text(yaml.safe_dump(card | {"scan": settings}))

    command = [sys.executable, "-c", WATCHED, "scan", "ours.yml", "--trials", str(trials)]
    run = timed(command, work, rf"\[{trials}/{trials}\]", N3FIT_CACHE=str(work / "cache"))
    shutil.rmtree(work / "cache")
    text = "".join(line for _, line in run.lines)
    # Threads that wait for the same program each count it.
    compiling = sum(map(float, re.findall(r"Compiled for (\S+) s", text)))
    seconds = run.seconds / trials
    print(f"n3fit: {3600 / seconds:.0f} trials an hour, in {run.gigabytes:.1f} GB.")
    print(
        f"Compiling took {compiling:.0f} core-seconds of a run of {run.seconds:.0f} s.", flush=True
    )
    if arguments.peer_activate:
        folds = [each.split(", ") for each in re.findall(r"Fold \d+, .* points: (.*)\.", text)]
        card["kfold"] = {"partitions": [{"datasets": fold} for fold in folds]}
        (work / "nnpdf.yml").write_text(yaml.safe_dump(card))
        activate = arguments.peer_activate.resolve()
        timed(peer_command(activate, "vp-setupfit", "nnpdf.yml", "--no-eko-download"), work)
        words = "n3fit", "nnpdf.yml", "1", "-r", str(REPLICAS), "--hyperopt", "1"
        peer = timed(peer_command(activate, *words), work, until="Epoch 300/")
        moments = [peer.when(f"Epoch {n}/") for n in (100, 200, 300)]
        epoch = min(moments[1] - moments[0], moments[2] - moments[1]) / 100
        peer_seconds = FOLDS * EPOCHS * epoch
        print(f"NNPDF: {epoch:.3f} s an epoch, so {peer_seconds / 3600:.1f} hours a trial.")
        print(f"The ratio is {peer_seconds / seconds:.0f}.")


if __name__ == "__main__":
    main()
