"""From the scheme in which a heavy quark is massive to the one in which it is a parton.

FONLL's mass terms are series in the a_s and the PDFs of the first scheme, and tables take those of
the second. The two are related by series in a_s = α_s/4π and L = ln Q²/m², with pole masses. Both
functions here change rows (orders, 14, FINE) in place, so that they take the second kind.
"""

import functools

import numpy as np

from n3fit.arrays import Floats
from n3fit.building.quadrature import FINE, as_matrix, plus, regular
from n3fit.flavours import PARTON_IDS

_CF, _CA, _TF = 4 / 3, 3, 1 / 2
_GLUON, _CHARMS = PARTON_IDS.index(21), [PARTON_IDS.index(-4), PARTON_IDS.index(4)]


def match_fitted_charm(rows: Floats, log: float) -> None:
    """Active charm is c + a_s (L G g + L C c + K c), as in arXiv:1510.00009."""
    from_gluon, from_charm, constant = _charm_matching()
    leading = rows[0, _CHARMS]
    rows[1, _GLUON] -= log * leading.sum(axis=0) @ from_gluon
    rows[1, _CHARMS] -= log * leading @ from_charm + leading @ constant


def match_third_order(rows: Floats, log: float, quark: int) -> None:
    """Match a series that begins with a_s g, which changes first at O(a_s³).

    When `quark` becomes active, a_s gains a factor 1 + ⅔ L a_s, which the gluon loses, and::

        a_s g → a_s g + a_s³ [(38/3 L + 14/3) g + A_gg ⊗ g + A_gq ⊗ Σ].
    """
    from_gluon, from_quarks = np.tensordot(log ** np.arange(3), gluon_matching(), axes=1)
    lighter, leading = np.abs(PARTON_IDS) < quark, rows[1, _GLUON]
    rows[3] -= 4 / 3 * log * rows[2]
    rows[3, _GLUON] += 2 / 3 * log * rows[2, _GLUON]
    rows[3, _GLUON] -= (38 / 3 * log + 14 / 3) * leading + leading @ from_gluon
    rows[3, lighter] -= leading @ from_quarks


@functools.cache
def _charm_matching() -> tuple[Floats, Floats, Floats]:
    def splitting(z: float) -> float:
        return 8 / 3 * (1 + z * z) / (1 - z)

    return (
        as_matrix(regular(lambda z: z * z + (1 - z) ** 2)),
        as_matrix(plus(splitting)),
        as_matrix(plus(lambda z: -splitting(z) * (2 * np.log1p(-z) + 1))),
    )


@functools.cache
def gluon_matching() -> Floats:
    """Return the two-loop A_gg and A_gq of hep-ph/9612398, as (powers of L, 2, FINE, FINE).

    The term in T_F² is left out, since it cancels against that of a_s.
    """
    pole, delta = as_matrix(plus(lambda z: 1 / (1 - z))), np.eye(len(FINE.x))
    singular = (
        _CA * 224 / 27 * pole + (_CA * 10 / 9 - 15 * _CF) * delta,
        -_CA * 80 / 9 * pole - (_CA * 16 / 3 + 4 * _CF) * delta,
        _CA * 8 / 3 * pole,
    )
    matrices = [
        [as_matrix(regular(functools.partial(part, n))) for part in (_from_gluon, _from_quark)]
        for n in range(3)
    ]
    whole = [(gg + end, gq) for (gg, gq), end in zip(matrices, singular, strict=True)]
    return np.asarray(_TF * np.array(whole))


def _from_gluon(power: int, z: float) -> float:
    ln = np.log(z)
    with_cf = (
        4 / 3 * (1 + z) * ln**3 + (6 + 10 * z) * ln**2 + (32 + 48 * z) * ln
        - 8 / z + 80 - 48 * z - 24 * z**2,
        -8 * (1 + z) * ln**2 - (24 + 40 * z) * ln + 16 / (3 * z) - 64 + 32 * z + 80 / 3 * z**2,
        8 * (1 + z) * ln + 16 / (3 * z) + 4 - 4 * z - 16 / 3 * z**2,
    )  # fmt: skip
    with_ca = (
        4 / 3 * (1 + z) * ln**2 - 4 / 3 * z * np.log1p(-z) + (52 + 88 * z) / 9 * ln
        + (556 / z - 628 + 548 * z - 700 * z**2) / 27,
        -16 / 3 * (1 + z) * ln - (184 / z - 232 + 152 * z - 184 * z**2) / 9,
        8 / 3 * (1 / z - 2 + z - z**2),
    )  # fmt: skip
    return float(_CF * with_cf[power] + _CA * with_ca[power])


def _from_quark(power: int, z: float) -> float:
    ln, one_loop, two_loops = np.log1p(-z), 2 / z - 2 + z, 10 / z - 10 + 8 * z
    terms = (
        4 / 3 * one_loop * ln**2 + 8 / 9 * two_loops * ln + (448 / z - 448 + 344 * z) / 27,
        -16 / 3 * one_loop * ln - 16 / 9 * two_loops,
        8 / 3 * one_loop,
    )
    return float(_CF * terms[power])
