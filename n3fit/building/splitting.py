"""The first two orders of the splitting functions, which make up for a change of μF."""

import functools

import numpy as np
from eko import basis_rotation
from yadism.coefficient_functions import splitting_functions

from n3fit.arrays import Floats
from n3fit.building.quadrature import as_matrix, distribution, rotated
from n3fit.flavours import PARTON_IDS


@functools.cache
def evolution_terms(nf: int) -> tuple[Floats, dict[tuple[int, int, int], Floats]]:
    """Return projectors on the sectors of evolution, and each sector's splitting functions.

    These are keyed by the order that they add to, their power of ln Q²/μF², and the order of the
    coefficient function that they multiply.
    """
    singles = {
        (label, nf): as_matrix(distribution(function(nf)))
        for labels in splitting_functions.raw_labels
        for label, function in labels.items()
    }
    matrices = {
        key: np.array([sectors[name] for name in basis_rotation.anomalous_dimensions_basis])
        for key, sectors in splitting_functions.sector_mapping(2, singles, nf).items()
    }
    order = [basis_rotation.flavor_basis_pids.index(pid) for pid in PARTON_IDS]
    return basis_rotation.ad_projectors(nf, False)[:, order][:, :, order], matrices


def back_to_q(xf: Floats, nf: int, alphas: float, xif: float, order: int) -> Floats:
    """Turn the partons' xf (runs, 14, FINE, n) at μF = `xif` Q into those at Q, to a fixed `order`.

    `alphas` is taken at μF. The result differs from the exact evolution at the next order.
    """
    projectors, matrices = evolution_terms(nf)
    by_sector = sum(
        (alphas / (4 * np.pi)) ** target * np.log(xif**-2) ** power * matrix
        for (target, power, source), matrix in matrices.items()
        if source == 0 and target <= order
    ) + np.zeros_like(matrices[1, 1, 0])
    pairs = zip(projectors, by_sector, strict=True)
    return np.asarray(xf + sum(rotated(projector, matrix @ xf) for projector, matrix in pairs))
