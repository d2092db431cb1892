"""The coefficient functions of F2 and FL for photon exchange, as matrices, from HOPPET.

The quarks are massless (arXiv:2510.09310). With a sum over the orders n and the `SOURCES` s::

    F(x, Q) = Σ α_s(Q)ⁿ C_ns(x, x') xf_s(x', Q).
"""

from functools import partial

import numpy as np

from n3fit.arrays import Floats
from n3fit.cache import cache_key, cached
from n3fit.evolution import interpolation
from n3fit.evolution.hoppet_state import hoppet
from n3fit.flavours import COMBINATIONS, PARTON_IDS
from n3fit.photon.child import in_child
from n3fit.photon.formula import NODES

#: A photon sees only the charges: the down-type quarks, the up-type quarks and the gluon, (3, 14).
SOURCES = np.array([sum(COMBINATIONS[name] for name in names.split()) for names in (
    "dplus splus bplus", "uplus cplus tplus", "g"
)])  # fmt: skip
#: Any scale and coupling will do, since HOPPET gives each order apart.
_Q, _ALPHAS = 10.0, 0.2


def coefficients(order: int, nf: int) -> Floats:
    """Return C (order + 1, 2, x, x', 3) for F2 and FL, on `NODES` without the last."""
    # HOPPET holds one set-up at a time, and in this process that belongs to the evolution.
    build = partial(in_child, "HOPPET", partial(_from_hoppet, order, nf))
    return cached("coefficient functions of the photon", cache_key(order, nf), build, [])


def _from_hoppet(order: int, nf: int) -> Floats:
    hoppet.SetFFN(nf)
    y_max = np.ceil(-np.log(NODES[0]))
    hoppet.StartExtended(y_max, 0.1, _Q, 1.001 * _Q, 0.025, 1, -6, hoppet.factscheme_MSbar)
    hoppet.StartStrFctExtended(order + 1, nf, hoppet.scale_choice_Q, _Q, True, 80.4, 91.2)
    hoppet.SetCoupling(_ALPHAS, _Q, 1)
    asked: list[float] = []

    def record(x: float, _: float) -> list[float]:
        asked.append(x)
        return [0.0] * 13

    hoppet.Assign(record)
    points = np.unique(asked)
    splines = interpolation(NODES, points)[:, :-1]
    terms = hoppet.StrFctLO, hoppet.StrFctNLO, hoppet.StrFctNNLO, hoppet.StrFctN3LO
    x = NODES[:-1]
    matrices = np.zeros((order + 1, 2, len(x), len(x), len(SOURCES)))
    for source, pid in enumerate((1, 2, 21)):
        for node, spline in enumerate(splines.T):
            xf = np.outer(spline, np.equal(PARTON_IDS[:13], pid))
            by_point = dict(zip(points.tolist(), xf.tolist(), strict=True))
            hoppet.Assign(lambda point, _, by_point=by_point: by_point[point])
            hoppet.InitStrFct(order + 1, True, 1.0, 1.0)
            for n, term in enumerate(terms[: order + 1]):
                values = np.array([term(each, _Q, _Q, _Q) for each in x.tolist()]) / _ALPHAS**n
                f2, f1 = values[:, hoppet.iF2EM], values[:, hoppet.iF1EM]
                matrices[n, :, :, node, source] = f2, f2 - 2 * x * f1
    return matrices
