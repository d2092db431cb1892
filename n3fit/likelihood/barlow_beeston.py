"""Poisson bins whose expectation has a statistical error, since it comes from simulated events.

Each process in each bin has a true count of its own, which the simulation has measured (Barlow and
Beeston, Comput. Phys. Commun. 77 (1993) 219). With normal constraints, only the sum ν of a bin's
true counts matters. If the templates add up to n, with the variance S, and d events are observed::

    −ln L = ν − d − d ln(ν/d) + (ν − n)²/(2S)

This is least at ν = n − S t, where t = 1 − d/ν is the lesser root of S t² − (n + S) t + n − d. At
that minimum, the derivatives of −ln L are t with respect to n, and −t²/2 with respect to S.

S must follow the fit, as n does. Keeping each bin's relative error fixed, as the "lite" method
does, biases a precise fit of processes whose events have different weights.

The functions take d of the shape (B,), and n and S of the shape (..., B).
"""

import numpy as np

from n3fit.arrays import Floats
from n3fit.likelihood.base import poisson_cost

#: What the true counts are called together, among the groups of nuisances.
GROUP = "template_stat"


def excess(data: Floats, counts: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return t and ∂t/∂n, which are 1 and 0 in an empty bin. ∂t/∂S is −t ∂t/∂n."""
    with np.errstate(all="ignore"):
        root = np.sqrt((counts - variances) ** 2 + 4 * variances * data)
        # This form of the root loses no digits as S goes to 0.
        total = counts + variances + root
        t = np.where(total > 0, 2 * (counts - data) / total, 1)
        return t, np.where(root > 0, np.maximum(1 - t, 0) / root, 0)


def profiled_cost(data: Floats, counts: Floats, variances: Floats) -> Floats:
    """Return each bin's −ln L at its best ν."""
    if not variances.any():
        return poisson_cost(data, counts)
    t, _ = excess(data, counts, variances)
    with np.errstate(all="ignore"):
        return np.asarray(poisson_cost(data, counts - variances * t) + variances * t**2 / 2)


def simulated_again(nominal: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
    """Return the factors by which another simulation would change templates and their variances.

    Each count is taken as N²/σ² events of equal weight, whose number is drawn anew.
    """
    # Beyond this many, NumPy cannot draw them and it would make no difference.
    varies = (nominal**2 > 0) & (nominal**2 < 1e18 * variances)
    events, factors = nominal[varies] ** 2 / variances[varies], np.ones(nominal.shape)
    factors[varies] = rng.poisson(events) / events
    return factors
