"""Inject W and Y into noiseless closure data, and see what fits with and without them find.

    python benchmarks/smeft.py CARD CFACTORS WORK

CFACTORS has SIMUnet's files `CF_W1p0_<old name>.dat` and `CF_Y1p0_<old name>.dat`, with the
factors 1 + K for W = 1 and Y = 1. Those of the runcard's datasets that have such files take part.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import yaml
from scipy.stats import spearmanr

import n3fit
from n3fit.data.catalogue import find_entry
from n3fit.data.commondata import read_kinematics
from n3fit.theory.reader import read_cfactor

THEORY_ID = 99_000_777
#: About five times the errors of the joint fits.
INJECTED = {"W": 0.015, "Y": 0.025}


def write_theory(card: Path, cfactors: Path, work: Path) -> dict:
    """Extend the runcard's theory by the factors, and return the keys of a runcard that uses it."""
    keys, parsed = yaml.safe_load(card.read_bytes()), n3fit.load_runcard(card)
    folder = work / "theories" / f"theory_{THEORY_ID}"
    (folder / "simu_factors").mkdir(parents=True, exist_ok=True)
    (folder / "theory.yaml").write_text(f"ID: {THEORY_ID}\nextends: {parsed.theory.theoryid}\n")
    datasets = []
    for given, entry in zip(keys["dataset_inputs"], parsed.dataset_inputs, strict=True):
        info = find_entry(parsed, entry)
        old = next((n for n in info.old_names if (cfactors / f"CF_W1p0_{n}.dat").exists()), None)
        if old is None:
            datasets.append(given)
            continue
        terms = {name: read_cfactor(cfactors / f"CF_{name}1p0_{old}.dat") - 1 for name in INJECTED}
        print(f"{info.name:32}{info.ndata:4} points, {order_of_points(info, terms)}")
        order = {"SM": [1.0] * info.ndata} | {name: k.tolist() for name, k in terms.items()}
        (folder / f"simu_factors/SIMU_{old}.yaml").write_text(yaml.safe_dump({"EFT_LO": order}))
        datasets.append(given | {"simu_fac": "EFT_LO", "contamination": "EFT_LO"})
    return {"extends": str(card), "dataset_inputs": datasets, "theory": {"theoryid": THEORY_ID}}


def order_of_points(info, terms: dict) -> str:
    """|K| grows with Q² or the mass, so their ranks agree only if the points are in one order."""
    key, scale = next(item for item in read_kinematics(info).items() if item[0][0] in "QMm")
    ranks = (f"{name} {spearmanr(abs(k), scale)[0]:.3f}" for name, k in terms.items())
    return f"rank correlation with {key}: {', '.join(ranks)}"


def main(card: Path, cfactors: Path, work: Path, replicas: int) -> None:
    card, work = card.resolve(), work.resolve()
    os.environ["N3FIT_PATH"] = os.pathsep.join([str(work), os.environ.get("N3FIT_PATH", "")])
    common = write_theory(card, cfactors, work) | {"solver": "gauss-newton"}
    truth = {"fakedata": True, "fakepdf": n3fit.load_runcard(card).datacuts.t0pdfset}

    def fit(folder: str, injected: dict, **keys) -> n3fit.Fit:
        signal = [{"name": name, "value": value} for name, value in injected.items()]
        keys |= common | {"closuretest": truth | {"contamination_parameters": signal}}
        return n3fit.run(keys, replicas, work / folder, export=False, report=False, progress=False)

    clean = fit("clean", {}, save="weights")
    for name, value in INJECTED.items():
        signal, free = {name: value}, {"simu_parameters": [{"name": name}]}
        joint = fit(f"joint_{name}", signal, **free)
        left_out = fit(f"without_{name}", signal, save="weights")
        fits = {"joint fit": joint}
        for label, pdfs in (("clean", clean), ("contaminated", left_out)):
            fixed = free | {"fixed_pdf_fit": True, "load_weights_from_fit": str(pdfs.path)}
            fits[f"on {label} PDFs"] = fit(f"{name}_on_{label}", signal, **fixed)

        error = joint.load_problem().response.information.item() ** -0.5
        print(f"\n{name} = {value:g} is injected. Its error at a fixed PDF is {error:.2e}.")
        print(f"{'':22}{'replicas':>9}{'value':>11}{'error':>11}{'miss/error':>11}{'share':>8}")
        found = {label: each.parameters[name] for label, each in fits.items()}
        for label, each in found.items():
            mean, spread = each.central, each.error
            print(
                f"{label:22}{len(each.members):9}{mean:11.2e}{spread:11.2e}"
                f"{(mean - value) / spread:11.2f}{mean / value:8.1%}"
            )
        # Replicas of one number have the same fluctuations, which cancel in the difference.
        first, second = (
            dict(zip(fits[label].labels, found[label].members, strict=True))
            for label in ("on clean PDFs", "on contaminated PDFs")
        )
        lost = np.mean([first[n] - second[n] for n in first if n in second]) / value
        print(f"PDFs that are fitted without {name} absorb {lost:.1%} of it.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("card", type=Path, help="a whole runcard, whose t0 set is the truth")
    parser.add_argument("cfactors", type=Path, help="the folder of C-factors")
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--replicas", type=int, default=100)
    main(**vars(parser.parse_args()))
