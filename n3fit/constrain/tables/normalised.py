"""Normalised distributions, of which only the shape is measured.

With w the bins' widths, the sum S = Σ w_i D_i of the values D has no error. So their covariance C
is singular, C w = 0, and N bins hold N − 1 numbers. A published C is rounded, which leaves S a
tiny variance of either sign. Propagating C through the division by S removes that exactly::

    C → P C Pᵀ,    P = 1 − D wᵀ / S

Predictions are scaled to the same S. One bin can then be left out, and χ² is the same for any.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from n3fit.arrays import Floats, Ints
from n3fit.constrain.tables.table import MeasuredTable, barns

#: The variance of S over that for independent bins. Rounding to two digits leaves up to the first.
#: Below the second, S is fixed even if it is not 1.
ROUNDED, EXACT = 0.05, 1e-3
#: How near S must be to 1, or to 100 per cent, to be taken for that.
UNITY = 0.01


@dataclass(frozen=True)
class Normalisation:
    """How the values (N,) of a normalised distribution sum up."""

    #: w (N,).
    weights: Floats
    #: Whether the values are known to be shares of the total, and not divided by the bins' widths.
    are_shares: bool = False

    def applied(self, predictions: Floats, values: Floats) -> Floats:
        """Scale each row of `predictions` (members, N) to the sum of the `values`."""
        return predictions * (self.weights @ values) / (predictions @ self.weights)[:, None]

    def propagated(self, covariance: Floats, values: Floats) -> Floats:
        """Return P C Pᵀ."""
        shares, pull = values / (self.weights @ values), covariance @ self.weights
        links = np.outer(shares, pull - shares * (self.weights @ pull) / 2)
        return covariance - links - links.T

    def all_but_one(self, covariance: Floats) -> Ints:
        """Return the bins without that which is best recovered from the others."""
        largest = (self.weights**2 * covariance.diagonal()).argmax()
        return np.delete(np.arange(len(covariance)), largest)


def find_normalisation(table: MeasuredTable, covariance: Floats) -> Normalisation | None:
    """Return the sum of the values that their covariance shows to have no error, if any."""
    sigma = np.sqrt(abs(covariance.diagonal()))
    if len(sigma) < 2 or not sigma.all() or not (covariance < 0).any(axis=1).all():
        return None

    def variance(found: Normalisation) -> float:
        w = found.weights
        return float(w @ covariance @ w / (w**2 @ sigma**2))

    for found in sorted(_candidates(table), key=lambda each: abs(variance(each))):
        if -ROUNDED < variance(found) < (ROUNDED if _sums_to_one(found, table) else EXACT):
            return found
    # The table may lack the widths, or have an open-ended bin.
    least, vector = linalg.eigh(covariance / np.outer(sigma, sigma), subset_by_index=[0, 0])
    is_sum = (vector > 0).all() or (vector < 0).all()
    if is_sum and -ROUNDED < least[0] < EXACT and (table.values >= 0).all() and table.values.any():
        return Normalisation(abs(vector[:, 0]) / sigma)
    return None


def unit_sum(table: MeasuredTable) -> Normalisation | None:
    """Return the sum of the values that is 1, if any."""
    return next((found for found in _candidates(table) if _sums_to_one(found, table)), None)


def looks_absolute(table: MeasuredTable) -> bool:
    """Tell whether the values have a cross section's unit, or a known sum that is not 1."""
    found = _candidates(table)
    # Values per TeV in bins of GeV sum to 1000, so any power of ten counts as 1.
    powers = np.log10([each.weights @ table.values for each in found])
    if (abs(10 ** (powers - powers.round()) - 1) < UNITY).any():
        return False
    return barns(table.unit) is not None or not all(each.are_shares for each in found)


def usual_normalisation(table: MeasuredTable) -> Normalisation:
    """For a table that does not show its sum. χ² hardly depends on which is taken."""
    return Normalisation(
        next(iter(_candidates(table)), Normalisation(1 + 0 * table.values)).weights
    )


def _candidates(table: MeasuredTable) -> list[Normalisation]:
    """The values are divided by the widths in all variables, in one, or in none."""
    widths = [axis[:, 1] - axis[:, 0] for axis in table.bins.axes]
    widths = [each for each in widths if (np.isfinite(each) & (each > 0)).all()]
    found = [Normalisation(each) for each in [np.prod(widths, axis=0)] * bool(widths) + widths]
    found.append(Normalisation(np.ones(len(table.values)), are_shares=True))
    return [each for each in found if each.weights @ table.values > 0]


def _sums_to_one(found: Normalisation, table: MeasuredTable) -> bool:
    return any(abs(found.weights @ table.values / one - 1) < UNITY for one in (1, 100))
