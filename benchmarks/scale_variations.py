"""Show how the theory errors from scale variations shrink from NLO to NNLO, for the data of `dis`.

    python benchmarks/scale_variations.py WORK

Both orders are built with `ModSV: expanded`, and take the embedded PDF set at Q0.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import yaml

import n3fit
from n3fit.building.job import build_theory
from n3fit.data import split_by_dataset
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.problem import load_problem
from n3fit.theory import find_card

ORDERS = {"NLO": {"ID": 1111, "PTO": 1, "FNS": "FONLL-B"}, "NNLO": {"ID": 2222}}


def relative_errors(keys: dict, work: Path) -> dict[str, float]:
    """Return the median theory error of each dataset and of all, relative to the predictions."""
    card = yaml.safe_load(find_card(90_000_001).read_bytes()) | keys
    build_theory(card, "dis", into=work, scale_variations=7, expanded=True)
    runcard = {
        "extends": "dis",
        "theory": {"theoryid": keys["ID"]},
        "theorycovmatconfig": {"point_prescriptions": ["7 point"]},
    }
    problem = load_problem(resolve_inputs(n3fit.parse_runcard(runcard)))
    errors = np.sqrt(problem.fitting_theory.diagonal()) / abs(problem.t0_predictions)
    parts = zip(problem.datasets, split_by_dataset(problem.datasets, errors), strict=True)
    return {dataset.name: np.median(part) for dataset, part in parts} | {"All": np.median(errors)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the theories")
    work = parser.parse_args().work.absolute()
    os.environ["N3FIT_PATH"] = str(work)
    found = [relative_errors(keys, work) for keys in ORDERS.values()]
    print(f"{'':40}", *(f"{order:>7}" for order in ORDERS))
    for name in found[0]:
        print(f"{name:40}", *(f"{errors[name]:7.2%}" for errors in found))
