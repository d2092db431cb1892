"""A DIS series in a_s(Q) and f(Q), expanded again in a_s(μR) and f(μF) to the same order."""

import functools

import numpy as np
from eko import basis_rotation, beta
from scipy.integrate import solve_ivp
from yadism.coefficient_functions import splitting_functions

from n3fit.arrays import Floats
from n3fit.building.kernels import as_matrix, distribution
from n3fit.flavours import PARTON_IDS


def summed(rows: Floats, order: int, nf: int, a_s: float, xir: float, xif: float) -> Floats:
    """Return Σ a_s(μR)^k rows[k] (14, FINE) up to `order`, with the logarithms of the scales."""
    series = rows.copy()
    if xif != 1:
        projectors, matrices = _evolution_terms(nf)
        for (target, power, source), matrix in matrices.items():
            term = (projectors.swapaxes(1, 2) @ rows[source] @ matrix).sum(axis=0)
            series[target] += np.log(xif**-2) ** power * term
    series[2] += beta.beta_qcd_as2(nf) * np.log((xir / xif) ** 2) * series[1]
    return np.tensordot(a_s ** np.arange(order + 1), series[: order + 1], axes=1)


def run_coupling(a_s: float, ratio: float, nf: int, order: int) -> float:
    """Return a_s at `ratio` times its scale, with the same flavours. It is NaN past a pole."""
    if ratio == 1:
        return a_s
    betas = [0, 0, *(-beta.beta_qcd((loops + 2, 0), nf) for loops in range(order + 1))]
    slope = np.polynomial.Polynomial(betas)
    solution = solve_ivp(lambda _, a: slope(a), (0, np.log(ratio**2)), [a_s], rtol=1e-8, atol=0)
    return float(solution.y[0, -1]) if solution.success else np.nan


@functools.cache
def _evolution_terms(nf: int) -> tuple[Floats, dict[tuple[int, int, int], Floats]]:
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
    ours = [basis_rotation.flavor_basis_pids.index(pid) for pid in PARTON_IDS]
    return basis_rotation.ad_projectors(nf, False)[:, ours][:, :, ours], matrices
