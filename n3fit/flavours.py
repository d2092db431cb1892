"""The two 14-flavour bases, and the rotation between them.

With q± = q ± q̄: Σ sums the q+, T3 = u+ − d+, T8 = u+ + d+ − 2s+, and T15, T24, T35 go on with
−3c+, −4b+, −5t+. The V's are the same combinations of q−.
"""

import numpy as np

from n3fit.arrays import Floats

#: The evolution basis in the order of every array here, with PineAPPL's ids.
EVOLUTION_IDS = {
    "photon": 22, "sng": 100, "g": 21,
    "v": 200, "v3": 203, "v8": 208, "v15": 215, "v24": 224, "v35": 235,
    "t3": 103, "t8": 108, "t15": 115, "t24": 124, "t35": 135,
}  # fmt: skip
EVOLUTION = tuple(EVOLUTION_IDS)

#: Partons by PDG id, in the order of an exportgrid's columns.
PARTON_IDS = (-6, -5, -4, -3, -2, -1, 21, 1, 2, 3, 4, 5, 6, 22)


def _evolution_from_partons() -> Floats:
    quarks = (2, 1, 3, 4, 5, 6)
    combinations = {"": [1] * 6} | {str(n * (n + 2)): [1] * n + [-n] for n in range(1, 6)}
    rotation = np.zeros((14, 14))
    rotation[EVOLUTION.index("photon"), PARTON_IDS.index(22)] = 1
    rotation[EVOLUTION.index("g"), PARTON_IDS.index(21)] = 1
    for suffix, coefficients in combinations.items():
        for name, sign in ((f"t{suffix}" if suffix else "sng", 1), (f"v{suffix}", -1)):
            for quark, coefficient in zip(quarks, coefficients, strict=False):
                rotation[EVOLUTION.index(name), PARTON_IDS.index(quark)] = coefficient
                rotation[EVOLUTION.index(name), PARTON_IDS.index(-quark)] = sign * coefficient
    return rotation


#: evolution = EVOLUTION_FROM_PARTONS @ partons
EVOLUTION_FROM_PARTONS = _evolution_from_partons()
PARTONS_FROM_EVOLUTION = np.linalg.inv(EVOLUTION_FROM_PARTONS)
