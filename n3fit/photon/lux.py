"""The photons of many PDFs at Q0, from one constant and one matrix for their theory.

Let f be the quarks and the gluon at Q0, and γ the photon there. At 100 GeV the photon is given
both by the LUXqed formula and by QED evolution, and both are linear::

    c + L f + L' γ = E f + E' γ,     so     γ = (c + (L − E) f) / (E' − L').

The constant c is the measured part. L' counts the photons from quarks that the photon itself has
made, and E' has nearly the same term. What is left is a number, the chance that a photon does not
turn into a pair. So nothing is evolved backwards, and no matrix is inverted.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from n3fit.arrays import Floats
from n3fit.cache import cache_key, cached
from n3fit.errors import InputError, require_packages
from n3fit.evolution import Evolver, check_settings, evolver, interpolation, require_eko, scale_at
from n3fit.flavours import COMBINATIONS
from n3fit.photon.coefficients import SOURCES, coefficients
from n3fit.photon.formula import (
    EVERY,
    LEAST_Q,
    LUX_SCALE,
    NODES,
    msbar_term,
    perturbative_terms,
)
from n3fit.photon.measured import FIATLUX, measured_part
from n3fit.resources import operator_stamp
from n3fit.theory import TheoryCard
from n3fit.xgrids import EXPORT_X


@dataclass(frozen=True)
class PhotonMap:
    """The terms of the formula above, on `NODES` without the last."""

    #: c (x,).
    measured: Floats
    #: L − E (x, x', 14), which is zero for the photon.
    from_partons: Floats
    #: E' − L'.
    survival: float


def lux_photons(theory: TheoryCard, partons: Floats, changes: Floats | None = None) -> Floats:
    """Return the LUXqed photons of M PDFs, at the theory's Q0.

    Together with its quarks and gluon, each evolves into the photon that the LUXqed formula gives
    at 100 GeV. The first call for a theory takes some seconds, and later ones use the cache.

    Args:
        theory: The card of a theory with QED, from `n3fit.theory.read_card`.
        partons: xf (M, len(EXPORT_X), 14) at Q0, in the order of `n3fit.flavours.PARTONS`. A
            photon among them is ignored.
        changes: What to add to each xγ at 100 GeV, (M, len(EXPORT_X)), such as the uncertainties
            of the formula's measured inputs.

    Returns:
        xγ (M, len(EXPORT_X)).

    Example:
        Even with no partons there is a photon, from elastic scattering and from low Q²:

        >>> from n3fit.theory import read_card
        >>> photons = lux_photons(read_card(40000100), np.zeros((1, len(EXPORT_X), 14)))
        >>> print(f"{np.interp(0.01, EXPORT_X, photons[0]):.2f}")
        0.02
    """
    check_photon(theory)
    shape = len(partons), len(EXPORT_X)
    changes = np.zeros(shape) if changes is None else changes
    for name, values, expected in (("partons", partons, (*shape, 14)), ("changes", changes, shape)):
        if values.shape != expected or not np.isfinite(values).all():
            raise InputError(f"The photon needs finite `{name}` of the shape {expected}.")
    terms = _cached_map(theory)
    missing = np.tensordot(partons[:, :-1:EVERY], terms.from_partons, axes=((1, 2), (1, 2)))
    on_grid = (missing + terms.measured) @ interpolation(NODES, EXPORT_X)[:, :-1].T
    return np.asarray((on_grid + changes) / terms.survival * (EXPORT_X < 1))


def check_photon(theory: TheoryCard) -> None:
    """Raise an `InputError` if `lux_photons` cannot work for this theory. It computes nothing."""
    if not theory.QED or theory.polarised:
        raise InputError(
            f"The LUXqed photon needs an unpolarised theory with QED, and theory {theory.id} "
            f"{'is polarised' if theory.polarised else 'has QED: 0'}. Choose another theory."
        )
    if theory.q0 > LEAST_Q:
        raise InputError(
            f"The LUXqed photon needs the PDFs from {LEAST_Q:g} GeV upwards, and theory "
            f"{theory.id} has Q0: {theory.q0}. Choose a theory with a lower Q0."
        )
    check_settings(theory)
    require_eko(theory)
    require_packages("The LUXqed photon", FIATLUX)


def _cached_map(theory: TheoryCard) -> PhotonMap:
    key = cache_key(theory.recorded(), operator_stamp(theory.id))
    return cached("matrix of the photon", key, partial(_photon_map, theory), [PhotonMap])


def _photon_map(theory: TheoryCard) -> PhotonMap:
    """Evolve each node of each kind of parton, and see what L − E makes of it."""
    evolution, size = evolver(theory, NODES), len(NODES) - 1
    excess = _formula_minus_photon(evolution)

    def response(shapes: Floats, kind: Floats) -> Floats:
        evolved = evolution.evolve(shapes[..., None] * kind / kind.sum())[:, :, :-1]
        return np.tensordot(excess, evolved, axes=((1, 2, 3), (1, 2, 3)))

    units = np.eye(size, size + 1)
    matrix = np.sum([response(units, kind)[..., None] * kind for kind in _kinds(theory)], axis=0)
    # Any smooth photon will do: for x above 1e-4 the result varies by 0.1%.
    trial = (1 - NODES) ** 4
    survival = -response(trial[None], COMBINATIONS["photon"])[:, 0] / trial[:-1]
    return PhotonMap(measured_part(theory), matrix, float(np.median(survival)))


def _kinds(theory: TheoryCard) -> list[Floats]:
    """Return the sums (14,) of the partons at Q0 that add alike to F2, FL and the photon."""
    quarks = "duscbt"[: scale_at(theory, theory.q0).nf]
    active = sum(COMBINATIONS[f"{quark}plus"] for quark in quarks) + COMBINATIONS["g"]
    intrinsic = [COMBINATIONS["cplus"]] if theory.IC and "c" not in quarks else []
    return [*(SOURCES * active), *intrinsic]


def _formula_minus_photon(evolution: Evolver) -> Floats:
    """Return the tensor (x, scales, x', 14) that takes evolved partons to (L − E) f."""
    theory, size = evolution.theory, len(NODES) - 1
    tensor = np.zeros((size, len(evolution.scales), size, 14))

    def add(q: float, matrix: Floats) -> None:
        near, weights = evolution.weights_at(q)
        tensor[:, near] += weights[:, None, None] * matrix[:, None]

    for q, kernels in perturbative_terms(theory):
        near, weights = evolution.weights_at(q)
        powers = (weights @ evolution.alphas[near]) ** np.arange(theory.PTO + 1)
        at_q = np.tensordot(powers, coefficients(theory.PTO, scale_at(theory, q).nf), axes=1)
        add(q, np.tensordot(kernels, at_q, axes=((0, 2), (0, 1))) @ SOURCES)
    f2_lo = coefficients(theory.PTO, scale_at(theory, LUX_SCALE).nf)[0, 0]
    add(LUX_SCALE, np.tensordot(msbar_term(theory), f2_lo, axes=1) @ SOURCES)
    add(LUX_SCALE, -np.eye(size)[..., None] * COMBINATIONS["photon"])
    return tensor
