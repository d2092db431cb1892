"""Target-mass corrections (arXiv:0709.1775), as sums of uncorrected structure functions.

With μ = M²/Q², r = √(1 + 4μx²) and ξ = 2x/(1 + r), and with xF3 written F3:

    F2 = x²/(ξ²r³) F2(ξ) + 6μx³/r⁴ h2 + 12μ²x⁴/r⁵ g2      h = ∫_ξ du F(u)/u²
    FL = x²/(ξ²r)  FL(ξ) + 4μx³/r² h2 +  8μ²x⁴/r³ g2      g = ∫_ξ du (u − ξ) F(u)/u²
    F3 = x²/(ξ²r²) F3(ξ) + 2μx³/r³ h3
"""

import numpy as np

from n3fit.arrays import Floats

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


def corrected(
    coefficients: Floats, x: float, mu: float, method: int
) -> tuple[Floats, dict[str, Floats]]:
    """Expand a sum of the corrected F2, FL and F3 into points u, and factors there for each kind.

    `method` is a theory card's `TMC`: 0 for none, 1 without g2, 2 with both integrals estimated
    from F(ξ), and 3 in full.
    """
    mu = mu if method else 0.0
    r = np.sqrt(1 + 4 * mu * x * x)
    xi = 2 * x / (1 + r)
    if method in (1, 3):
        u = xi ** ((1 - _NODES) / 2)
        h2 = h3 = np.append(0, -np.log(xi) * _WEIGHTS / (2 * u))
        u = np.append(xi, u)
        g2 = (u - xi) * h2 * (method == 3)
    else:
        u = np.array([xi])
        h2, h3 = (1 - u) / u, -(1 - u) * np.log(u) / (2 * u)
        g2 = -np.log(u) - 1 + u
    shifted = np.eye(len(u))[0] * (x / xi) ** 2
    integrals = 2 * mu * x**3 / r**2 * h2 + 4 * mu**2 * x**4 / r**3 * g2
    # The usual estimate for F2 allows for its fall towards x = 1, and has no g2.
    in_two = 2 * mu * x**3 / r**2 * h2 * (1 - xi) if method == 2 else integrals
    two, longitudinal, three = coefficients
    return u, {
        "F2": two * (shifted / r**3 + 3 * in_two / r**2) + 2 * longitudinal * integrals,
        "FL": longitudinal * shifted / r,
        "F3": three * (shifted / r**2 + 2 * mu * x**3 / r**3 * h3),
    }
