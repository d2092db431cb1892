"""The `.exportgrid` file: a replica's partons at Q0, from which it is evolved."""

import re
from typing import Any

import numpy as np
import yaml

from n3fit.arrays import Floats
from n3fit.flavours import PARTON_IDS, PARTONS_FROM_EVOLUTION
from n3fit.theory import TheoryCard
from n3fit.xgrids import EXPORT_X

LABELS = "TBAR BBAR CBAR SBAR UBAR DBAR GLUON D U S C B T PHT".split()  # noqa: SIM905


def exportgrid_text(xf: Floats, replica: int, theory: TheoryCard) -> str:
    """Return the file's text, from xf (196, 14) at `EXPORT_X` in the evolution basis."""
    partons = xf @ PARTONS_FROM_EVOLUTION.T
    for quark, threshold in enumerate(theory.thresholds, start=4):
        if threshold > theory.q0 and not (quark == 4 and theory.IC):
            partons[:, [PARTON_IDS.index(quark), PARTON_IDS.index(-quark)]] = 0
    content = {
        "replica": replica,
        "q20": theory.q0**2,
        "xgrid": EXPORT_X.tolist(),
        "labels": LABELS,
        "pdfgrid": partons.tolist(),
    }
    return yaml.dump(content, Dumper=yaml.CSafeDumper, default_flow_style=None)


def read_exportgrid(file: bytes) -> tuple[Floats, float, Floats]:
    """Return x, Q0² and the partons xf (len(x), 14). A malformed file raises one of `DAMAGE`."""
    text = file.decode().replace(".nan", "nan").replace(".inf", "inf")
    # YAML takes far longer over each number than NumPy does, so rows pass through it as text.
    quoted = re.sub(r"\[([^\[\]]*)\]", lambda row: f'"{row[1]}"', text)
    content = yaml.load(quoted, yaml.CBaseLoader)
    x = np.array(_items(content["xgrid"]), dtype=float)
    values = np.array([_items(row) for row in content["pdfgrid"]], dtype=float)
    labels = [str(label).strip(" '") for label in _items(content["labels"])]
    q20 = float(content["q20"])
    if x.ndim != 1 or len(x) < 4 or values.shape != (len(x), len(LABELS)):
        raise ValueError
    if not (q20 > 0 and x[0] > 0 and x[-1] == 1 and (np.diff(x) > 0).all()):
        raise ValueError
    return x, q20, values[:, [labels.index(label) for label in LABELS]]


def _items(row: Any) -> Any:
    return row.split(",") if isinstance(row, str) else row
