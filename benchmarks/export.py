"""Time the export of a fit beside NNPDF's `evolven3fit` and `postfit`, in one run.

    python benchmarks/export.py FIT --peer-activate DIR/activate --work FOLDER

NNPDF needs an operator, which takes hours to compute. It is given the identity, at the scales of
our sets. A real one has the same shape, and a larger file to unpack. This needs n3fit[eko].
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np
from eko.io.items import Operator
from eko.io.struct import EKO
from speed import peer_command, timed

from n3fit import Fit, open_fit
from n3fit.evolution.computed import operator_card, theory_card
from n3fit.evolution.settings import standard_scales
from n3fit.xgrids import EXPORT_X


def write_identity(path: Path, fit: Fit) -> None:
    scales, size = standard_scales(fit.theory), len(EXPORT_X)
    cards = theory_card(fit.theory), operator_card(fit.theory, EXPORT_X, scales)
    identity = Operator(np.eye(14 * size).reshape(14, size, 14, size))
    with EKO.create(path) as builder:
        eko = builder.load_cards(*cards).build()
        for q, nf in scales:
            eko[q**2, nf] = identity


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("fit", type=open_fit)
    parser.add_argument("--peer-activate", type=Path, required=True, help="puts NNPDF on PATH")
    parser.add_argument("--work", type=Path, required=True, help="a new scratch folder")
    arguments = parser.parse_args()
    fit, work = arguments.fit, arguments.work.resolve()
    work.mkdir(parents=True)  # In the fit's own parent, the copy would replace the fit.
    write_identity(work / "eko.tar", fit)

    name, count, peer = fit.name, str(len(fit)), arguments.peer_activate.resolve()
    programs = {
        "n3fit": [[sys.executable, "-m", "n3fit", "export", name, "-n", count]],
        "NNPDF": [
            peer_command(peer, "evolven3fit", "--no-net", "evolve", name, "-l", "eko.tar"),
            peer_command(peer, "postfit", count, name),
        ],
    }
    exported = shutil.ignore_patterns("postfit", "report", "*.dat", "*.info", "evolven3fit.log")
    for program, commands in programs.items():
        shutil.rmtree(work / name, ignore_errors=True)
        shutil.copytree(fit.path, work / name, ignore=exported)
        for command in commands:
            seconds, gigabytes, _ = timed(command, work)
            print(f"{program:8}{count} replicas{seconds:8.1f} s{gigabytes:6.2f} GB", flush=True)


if __name__ == "__main__":
    main()
