"""Write the tests' toy data, one large dataset and their runcard, to measure a fit's memory.

    PYTHONPATH=. python benchmarks/large_dataset.py 30000 --work FOLDER
    N3FIT_PATH=FOLDER /usr/bin/time -v n3fit check FOLDER/large.yml

The large dataset has uncorrelated errors, a systematic of its own and the toy's luminosity error.
"""

import argparse
from pathlib import Path

import numpy as np

from n3fit.yaml_files import as_yaml
from tests import toy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("points", type=int)
    parser.add_argument("--work", type=Path, required=True)
    args = parser.parse_args()

    card, x = toy.write_toy(args.work), np.geomspace(3e-4, 0.6, args.points)
    table = args.work / f"theories/theory_{toy.THEORY_ID}/fastkernel/LARGE.pineappl.lz4"
    charges = dict.fromkeys((2, -2, 4, -4), 4 / 9) | dict.fromkeys((1, -1, 3, -3), 1 / 9)
    truth = toy._write_smooth_table(table, toy.DIS_GRID, [x], [charges])
    data = truth * np.random.default_rng(1).normal(1, 0.1, len(x))
    errors = {
        "stat": ("ADD", "UNCORR", 0.1 * truth),
        "lumi": ("MULT", "TOYLUMI", 0.015 * data),
        "shape": ("ADD", "CORR", 0.02 * truth * np.linspace(-1, 1, len(x))),
    }
    kinematics, theory = {"x": x, "Q2": 100 + 0 * x, "y": 0.5 + 0 * x}, {"FK_tables": [["LARGE"]]}
    folder = args.work / "commondata"
    toy.write_dataset(folder, "LARGE_NC_F2", "DIS_NC", kinematics, theory, data, errors)
    card["dataset_inputs"].append({"dataset": "LARGE_NC_F2"})
    (args.work / "large.yml").write_text(as_yaml(card | {"parameters": {"epochs": 1000}}))


if __name__ == "__main__":
    main()
