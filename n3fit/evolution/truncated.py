"""The truncated NNLO solution for the singlet, in place of eko's own.

With a = α_s/4π going from a0 to a1, the LO solution L and eko's matrices U, in Mellin space

    E = L + a1 U1 L − a0 L U1 + a1² U2 L − a1 a0 U1 L U1 + a0² L (U1² − U2).

eko 0.13 computes this. eko 0.15.8 adds the NLO terms to L in place before it forms the NNLO ones,
which moves the gluon at small x by some percent.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from eko import beta, evolution_operator, interpolation, mellin
from eko.basis_rotation import singlet_labels
from eko.evolution_operator.physical import PhysicalOperator
from eko.kernels import singlet
from eko.runner import parts
from ekore.anomalous_dimensions.unpolarized.space_like import gamma_singlet

from n3fit.arrays import Floats

_NNLO = (3, 0)


def truncated_nnlo(cards: Any, recipe: Any) -> Floats:
    """Return the tensor that `eko.runner.parts.evolve` should."""
    solver = _Solver(parts._evolve_configs(cards), parts._managers(cards), recipe.as_atlas)
    solver.compute()
    physical = PhysicalOperator.ad_to_evol_map(solver.op_members, solver.nf, solver.q2_to, False)
    return np.asarray(physical.to_flavor_basis_tensor(False)[0])


def singlet_solution(lo: Any, u1: Any, u2: Any, a1: float, a0: float) -> Any:
    """Return E."""
    first = a1 * u1 @ lo - a0 * lo @ u1
    second = a1**2 * u2 @ lo - a1 * a0 * u1 @ lo @ u1 + a0**2 * lo @ (u1 @ u1 - u2)
    return lo + first + second


class _Solver(evolution_operator.Operator):  # type: ignore[misc]
    def quad_ker(self, label: tuple[int, int], logx: float, areas: Any) -> Callable[[float], float]:
        """Return the integrand of one matrix element's inverse Mellin transform."""
        if label not in singlet_labels:
            return super().quad_ker(label, logx, areas)  # type: ignore[no-any-return]
        element = divmod(singlet_labels.index(label), 2)
        a0, a1 = self.as_list[0], self.as_list[-1]
        # Either way the basis function does not reach above x.
        if logx == 0 or areas[-1][1] <= logx:
            return lambda _: 0.0

        def integrand(t: float) -> float:
            n, kernel = _on_path(t, logx, a1, a0, self.nf)
            return float((kernel[element] * interpolation.evaluate_grid(n, True, logx, areas)).real)

        return integrand


# All the elements and basis functions of one x ask for much the same points.
@functools.lru_cache(maxsize=2**14)
def _on_path(t: float, logx: float, a1: float, a0: float, nf: int) -> tuple[complex, Any]:
    """Return the moment N at `t` along the inversion's contour, and E there times the measure."""
    path = mellin.Path(t, logx, True)
    gamma = gamma_singlet(_NNLO, path.n, nf, (0,) * 7, True)
    betas = np.array([beta.beta_qcd((2 + loop, 0), nf) for loop in range(3)])
    u = singlet.u_vec(singlet.r_vec(gamma, betas, _NNLO, _NNLO, False), _NNLO)
    solution = singlet_solution(singlet.lo_exact(gamma, a1, a0, betas), u[1], u[2], a1, a0)
    return path.n, solution * path.prefactor * path.jac
