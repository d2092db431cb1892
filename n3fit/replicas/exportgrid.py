"""The `.exportgrid` file: a replica's partons at Q0, from which it is evolved."""

import numpy as np
import yaml
from scipy.special import lambertw

from n3fit.arrays import Floats
from n3fit.flavours import PARTON_IDS, PARTONS_FROM_EVOLUTION
from n3fit.theory import TheoryCard

LABELS = "TBAR BBAR CBAR SBAR UBAR DBAR GLUON D U S C B T PHT".split()  # noqa: SIM905


def _export_x() -> Floats:
    """Return 196 points from 1e-9 to 1, evenly spaced in y = −ln x + 30 (1 − x)."""
    y = np.linspace(-np.log(1e-9) + 30 * (1 - 1e-9), 0, 196)
    x = np.asarray(lambertw(30 * np.exp(30 - y))).real / 30
    return np.concatenate([[1e-9], x[1:-1], [1.0]])


EXPORT_X = _export_x()


def exportgrid(xf: Floats, replica: int, theory: TheoryCard) -> str:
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
