"""Template fits beside `rabbit-fit`, and CLs beside pyhf's own command, each timed as a whole.

    python -m benchmarks.likelihoods templates WORK RABBIT_ENV [TOYS]
    python -m benchmarks.likelihoods cls WORK FOLDER_OF_1LBB

RABBIT_ENV is an environment with `rabbit-fit` and `tf-keras`. Run it on an otherwise idle machine.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.speed import timed
from benchmarks.template_models import SIZES, with_pseudodata
from n3fit.likelihood import analyse, read_model, template_model, write_model

N3FIT = [sys.executable, "-m", "n3fit", "likelihood"]
POINT = "C1N2_Wh_hbb_700_50"


def templates(work, environment, toys="0"):
    peer = [f"{environment}/bin/python", str(Path(__file__).with_name("likelihoods_peer.py"))]
    for name, size in SIZES.items():
        if not (work / f"{name}.h5").exists():
            write_model(template_model(**with_pseudodata(size)), work / f"{name}.h5")
            subprocess.run([*peer, "write", name], cwd=work, check=True)
        ours = timed([*N3FIT, "fit", f"{name}.h5", "--force"], work)
        fit = json.loads((work / f"{name}_fit/result.json").read_bytes())
        print(f"{name}: n3fit {ours.seconds:.1f} s, {ours.gigabytes:.2f} GB", flush=True)
        options = "-t 0 --unblind --noBinByBinStat --allowNegativePOI --noChi2 --doImpacts"
        command = [f"{environment}/bin/rabbit_fit", f"{name}.rabbit.hdf5", *options.split()]
        theirs = timed([*command, "-o", ".", "--outname", f"{name}.result.hdf5"], work)
        answer = subprocess.check_output([*peer, "read", name], cwd=work, text=True)
        values, errors = np.transpose([json.loads(answer)[each] for each in fit["names"]])
        print(
            f"  rabbit {theirs.seconds:.1f} s, {theirs.gigabytes:.2f} GB: "
            f"{theirs.seconds / ours.seconds:.1f} times as long. Values differ by up to "
            f"{abs((values - fit['values']) / errors).max():.1e} σ, and errors by "
            f"{abs(errors / fit['errors'] - 1).max():.1e}",
            flush=True,
        )
        if int(toys):
            model = read_model(work / f"{name}.h5")
            pulls = analyse(model, asimov=True, toys=int(toys)).toy_pulls
            for kind, own in (("strengths", ~model.constrained), ("nuisances", model.constrained)):
                widths = np.mean(pulls[:, own] ** 2, axis=1)
                error = widths.std(ddof=1) / np.sqrt(len(widths)) / 2
                print(
                    f"  toy pulls of {kind}: width {widths.mean() ** 0.5:.3f} ± {error:.3f}",
                    flush=True,
                )


def cls(work, folder):
    folder, pyhf = Path(folder).absolute(), str(Path(sys.executable).with_name("pyhf"))
    workspace, patchset = str(folder / "BkgOnly.json"), str(folder / "patchset.json.gz")
    ours = timed([*N3FIT, "cls", workspace, "--patchset", patchset, "--name", POINT], work)
    # pyhf gets the patch unpacked and extracted, which is not counted.
    patches = json.loads(subprocess.check_output(["gzip", "-dc", patchset]))["patches"]
    patch = next(each["patch"] for each in patches if each["metadata"]["name"] == POINT)
    (work / "patch.json").write_text(json.dumps(patch))
    runs = {"n3fit": ours}
    for backend in ("numpy", "jax"):
        runs[backend] = timed(
            [pyhf, "cls", workspace, "-p", "patch.json", "--backend", backend], work
        )
    for name, run in runs.items():
        observed = next(line.strip() for _, line in run.lines if "CLs_obs" in line)
        print(
            f"{name}: {run.seconds:.1f} s, {run.seconds / ours.seconds:.1f} times ours; {observed}"
        )


if __name__ == "__main__":
    (place := Path(sys.argv[2]).absolute()).mkdir(exist_ok=True)
    {"templates": templates, "cls": cls}[sys.argv[1]](place, *sys.argv[3:])
