"""The Les Houches benchmark of DGLAP evolution: its input, and part of its results.

The values are xf at Q = 100 GeV from Giele et al., hep-ph/0204316 (tables 2 and 4) and Dittmar
et al., hep-ph/0511119 (tables 14 and 15), as transcribed in the eko package.
"""

import math
from dataclasses import replace

import numpy as np

from n3fit.flavours import PARTON_IDS
from n3fit.theory import TheoryCard

X = np.array([1e-7, 1e-5, 1e-3, 0.1, 0.5, 0.7])

# The input has three flavours, at a scale just below the charm mass.
_Q0 = math.sqrt(2) * (1 - 1e-8)
VARIABLE = TheoryCard(
    id=1, q0=_Q0, PTO=2, FNS="ZM-VFNS", IC=0, mc=math.sqrt(2), mb=4.5, mt=175.0,
    alphas=0.35, Qref=_Q0, ModEv="EXA", MaxNfPdf=6,
)  # fmt: skip
FOUR_FLAVOURS = replace(VARIABLE, q0=math.sqrt(2), Qref=math.sqrt(2), MaxNfPdf=4)


def initial(x):
    """Return xf (len(x), 14) at Q0."""
    dbar = 0.1939875 * x**-0.1 * (1 - x) ** 6
    ubar = (1 - x) * dbar
    strange = 0.2 * (ubar + dbar)
    partons = {
        2: 5.1072 * x**0.8 * (1 - x) ** 3 + ubar,
        1: 3.06432 * x**0.8 * (1 - x) ** 4 + dbar,
        21: 1.7 * x**-0.1 * (1 - x) ** 5,
        -1: dbar, -2: ubar, 3: strange, -3: strange,
    }  # fmt: skip
    return np.stack([partons.get(pid, 0 * x) for pid in PARTON_IDS], axis=1)


def columns(xf):
    """Return the tables' combinations of xf (x, 14)."""
    f = dict(zip(PARTON_IDS, xf.T, strict=True))
    return {
        "u_v": f[2] - f[-2], "d_v": f[1] - f[-1], "L_m": f[-1] - f[-2], "L_p": 2 * (f[-1] + f[-2]),
        "s_p": f[3] + f[-3], "c_p": f[4] + f[-4], "b_p": f[5] + f[-5], "g": f[21],
    }  # fmt: skip


#: By name: the theory, and each column at `X`.
TABLES = {
    "LO": (replace(VARIABLE, PTO=0), {
        "u_v": [5.8771e-05, 1.9006e-03, 5.0893e-02, 5.7166e-01, 1.3284e-01, 2.2643e-02],
        "d_v": [3.4963e-05, 1.1229e-03, 2.9576e-02, 2.8334e-01, 3.4802e-02, 3.5134e-03],
        "L_m": [7.8233e-07, 3.2249e-05, 1.0730e-03, 1.0428e-02, 4.2031e-04, 1.5468e-05],
        "L_p": [1.0181e+02, 2.4693e+01, 5.0424e+00, 4.0496e-01, 2.8066e-03, 6.7201e-05],
        "s_p": [4.9815e+01, 1.1659e+01, 2.0973e+00, 1.1596e-01, 7.1707e-04, 1.7278e-05],
        "c_p": [4.9088e+01, 1.1201e+01, 1.8147e+00, 5.8288e-02, 2.5958e-04, 6.3958e-06],
        "b_p": [4.6070e+01, 1.0037e+01, 1.4582e+00, 3.5056e-02, 1.3522e-04, 3.3996e-06],
        "g": [1.3272e+03, 2.5282e+02, 3.1333e+01, 8.4358e-01, 7.4719e-03, 3.5241e-04],
    }),
    "NLO": (replace(VARIABLE, PTO=1), {
        "u_v": [1.0927e-04, 2.7419e-03, 5.8507e-02, 5.5324e-01, 1.2130e-01, 2.0101e-02],
        "d_v": [6.4125e-05, 1.5989e-03, 3.3652e-02, 2.7252e-01, 3.1564e-02, 3.0932e-03],
        "L_m": [4.3925e-06, 8.5701e-05, 1.4329e-03, 9.9709e-03, 3.7719e-04, 1.3440e-05],
        "L_p": [1.3787e+02, 3.2996e+01, 6.1772e+00, 3.9099e-01, 2.3775e-03, 5.2605e-05],
        "s_p": [6.7857e+01, 1.5819e+01, 2.6726e+00, 1.1425e-01, 5.7606e-04, 1.2166e-05],
        "c_p": [6.7139e+01, 1.5367e+01, 2.3949e+00, 6.0071e-02, 1.6761e-04, 2.7408e-06],
        "b_p": [6.0071e+01, 1.2892e+01, 1.7801e+00, 3.5441e-02, 1.0021e-04, 2.0095e-06],
        "g": [1.1167e+03, 2.2753e+02, 3.0245e+01, 8.5586e-01, 7.7265e-03, 3.7574e-04],
    }),
    "NNLO": (VARIABLE, {
        "u_v": [1.5978e-04, 3.1907e-03, 6.0019e-02, 5.4993e-01, 1.1868e-01, 1.9486e-02],
        "d_v": [1.0699e-04, 1.9532e-03, 3.4519e-02, 2.7035e-01, 3.0811e-02, 2.9901e-03],
        "L_m": [6.0090e-06, 1.1116e-04, 1.6296e-03, 9.9596e-03, 3.6760e-04, 1.2957e-05],
        "L_p": [1.3916e+02, 3.4732e+01, 6.4173e+00, 3.8526e-01, 2.3198e-03, 5.2352e-05],
        "s_p": [6.8509e+01, 1.6690e+01, 2.7954e+00, 1.1230e-01, 5.6309e-04, 1.2504e-05],
        "c_p": [6.6929e+01, 1.5875e+01, 2.4494e+00, 6.4466e-02, 2.3752e-04, 5.6038e-06],
        "b_p": [5.7438e+01, 1.2896e+01, 1.8139e+00, 3.7280e-02, 1.2004e-04, 2.8888e-06],
        "g": [9.9694e+02, 2.2012e+02, 3.0404e+01, 8.5266e-01, 7.6398e-03, 3.7080e-04],
    }),
    "NNLO, four flavours": (FOUR_FLAVOURS, {
        "u_v": [1.5287e-04, 3.0981e-03, 5.9160e-02, 5.5177e-01, 1.2117e-01, 2.0077e-02],
        "d_v": [1.0244e-04, 1.8974e-03, 3.4050e-02, 2.7165e-01, 3.1528e-02, 3.0886e-03],
        "L_m": [5.7018e-06, 1.0719e-04, 1.6008e-03, 1.0023e-02, 3.7742e-04, 1.3434e-05],
        "L_p": [1.3190e+02, 3.3471e+01, 6.3230e+00, 3.9019e-01, 2.3867e-03, 5.4244e-05],
        "s_p": [6.4877e+01, 1.6059e+01, 2.7474e+00, 1.1386e-01, 5.7965e-04, 1.2936e-05],
        "c_p": [6.4161e+01, 1.5607e+01, 2.4704e+00, 5.9773e-02, 1.7170e-04, 3.5304e-06],
        "g": [9.9763e+02, 2.2297e+02, 3.1349e+01, 9.0563e-01, 8.1126e-03, 3.8948e-04],
    }),
}  # fmt: skip
