"""Template fits beside `rabbit-fit`, and CLs beside pyhf's own command, each timed as a whole.

    python -m benchmarks.likelihoods templates WORK RABBIT_ENV [SIZE...]
    python -m benchmarks.likelihoods toys WORK COUNT [SIZE...]
    python -m benchmarks.likelihoods cls WORK FOLDER_OF_1LBB

RABBIT_ENV is an environment with `rabbit-fit` and `tf-keras`. Run it on an otherwise idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.speed import timed
from benchmarks.template_models import SIZES, with_pseudodata
from n3fit.likelihood import analyse, read_model, template_model, write_model

N3FIT = [sys.executable, "-m", "n3fit", "likelihood"]
POINT = "C1N2_Wh_hbb_700_50"
#: Seconds after which the peer is stopped.
LIMIT = int(os.environ.get("PEER_LIMIT", 3600))
#: This is the peer's default. Its other one is trust-exact.
MINIMISER = os.environ.get("PEER_MINIMISER", "trust-krylov")
SAME_CONSTRAINT = "--binByBinStatType normal-multiplicative --binByBinStatMode full"


def with_cpu_time(command, work):
    """Return the timing, and the CPU's seconds, which other programs disturb less."""
    before = sum(os.times()[2:4])
    return timed(command, work), sum(os.times()[2:4]) - before


def describe(timing, cpu):
    return f"{timing.seconds:.1f} s, {cpu:.1f} s of CPU, {timing.gigabytes:.2f} GB"


def templates(work, environment, *names):
    peer = [f"{environment}/bin/python", str(Path(__file__).with_name("likelihoods_peer.py"))]
    for name in names or SIZES:
        if not model_file(work, name).with_suffix(".rabbit.hdf5").exists():
            subprocess.run([*peer, "write", name], cwd=work, check=True)
        timing, ours = with_cpu_time([*N3FIT, "fit", f"{name}.h5", "--force"], work)
        fit = json.loads((work / f"{name}_fit/result.json").read_bytes())
        print(f"{name}: n3fit {describe(timing, ours)}", flush=True)
        (result := work / f"{name}.result.hdf5").unlink(missing_ok=True)
        options = "-t 0 --unblind --allowNegativePOI --noChi2 --doImpacts -o . "
        options += "--noBinByBinStat" if SIZES[name].exact else SAME_CONSTRAINT
        command = [f"{environment}/bin/rabbit_fit", f"{name}.rabbit.hdf5", *options.split()]
        command += ["--minimizerMethod", MINIMISER, "--outname", result.name]
        limited = ["sh", "-c", f'timeout {LIMIT} "$@" || test $? = 124', "sh"]
        rabbit, theirs = with_cpu_time([*limited, *command], work)
        print(f"  rabbit {describe(rabbit, theirs)}: {theirs / ours:.0f} times our CPU time")
        if rabbit.seconds >= LIMIT:
            print("  It was stopped before it converged.", flush=True)
            continue
        answer = subprocess.check_output([*peer, "read", name], cwd=work, text=True)
        values, errors = np.transpose([json.loads(answer)[each] for each in fit["names"]])
        shift, width = abs(values - fit["values"]) / errors, abs(errors / fit["errors"] - 1)
        print(f"  Values differ by {shift.max():.0e} σ, errors by {width.max():.0e}", flush=True)


def toys(work, count, *names):
    for name in names or SIZES:
        model = read_model(model_file(work, name))
        pulls = analyse(model, asimov=True, toys=int(count)).toy_pulls
        for kind, chosen in (("strengths", ~model.constrained), ("nuisances", model.constrained)):
            squares = np.mean(pulls[:, chosen] ** 2, axis=1)
            error = squares.std(ddof=1) / np.sqrt(len(squares)) / 2
            print(f"{name}, {kind}: width {squares.mean() ** 0.5:.3f} ± {error:.3f}", flush=True)


def model_file(work, name):
    if not (path := work / f"{name}.h5").exists():
        write_model(template_model(**with_pseudodata(SIZES[name])), path)
    return path


def cls(work, folder):
    folder, pyhf = Path(folder).absolute(), str(Path(sys.executable).with_name("pyhf"))
    workspace, patchset = str(folder / "BkgOnly.json"), str(folder / "patchset.json.gz")
    timing = timed([*N3FIT, "cls", workspace, "--patchset", patchset, "--name", POINT], work)
    # pyhf gets the patch unpacked and extracted, which is not counted.
    patches = json.loads(subprocess.check_output(["gzip", "-dc", patchset]))["patches"]
    patch = next(each["patch"] for each in patches if each["metadata"]["name"] == POINT)
    (work / "patch.json").write_text(json.dumps(patch))
    runs = {"n3fit": timing}
    for backend in ("numpy", "jax"):
        runs[backend] = timed(
            [pyhf, "cls", workspace, "-p", "patch.json", "--backend", backend], work
        )
    for name, run in runs.items():
        observed = next(line.strip() for _, line in run.lines if "CLs_obs" in line)
        print(
            f"{name}: {run.seconds:.1f} s, {run.seconds / timing.seconds:.1f} times ours;", observed
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=["templates", "toys", "cls"])
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument(
        "rest", nargs="+", help="RABBIT_ENV or COUNT, and any sizes; or FOLDER_OF_1LBB"
    )
    arguments = parser.parse_args()
    arguments.work.mkdir(exist_ok=True)
    study = {"templates": templates, "toys": toys, "cls": cls}[arguments.study]
    study(arguments.work.absolute(), *arguments.rest)
