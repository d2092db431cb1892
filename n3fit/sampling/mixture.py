"""A sum of Gaussians, which follows the peaks and ridges that do not factorise.

It is fitted to weighted points by expectation–maximisation, as in Cappé et al., arXiv:0710.4242.
The logarithm of a Gaussian and its moments are both linear in the products zᵢzⱼ, with z₀ = 1. So
one matrix product gives either, for all the Gaussians.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from n3fit.arrays import Floats

#: The share of a Gaussian that goes to its wider twin.
TAIL = 0.2


def products(z: Floats) -> Floats:
    """Return zᵢzⱼ for i ≤ j, as ((dim + 1)(dim + 2)/2, n)."""
    dim, count = z.shape
    result = np.empty(((dim + 1) * (dim + 2) // 2, count), z.dtype)
    result[0], result[1 : dim + 1], start = 1, z, dim + 1
    for axis in range(dim):
        np.multiply(z[axis], z[axis:], out=result[start : start + dim - axis])
        start += dim - axis
    return result


@dataclass(frozen=True)
class Mixture:
    """K Gaussians, with `shares` (K,), `means` (K, dim) and `covariances` (K, dim, dim)."""

    shares: Floats
    means: Floats
    covariances: Floats

    @cached_property
    def roots(self) -> Floats:
        """The Cholesky factors of the covariances."""
        return np.linalg.cholesky(self.covariances)

    @cached_property
    def _coefficients(self) -> Floats:
        """What multiplies the `products` in the logarithm of each term, (K, products)."""
        dim, inverses = self.means.shape[1], np.linalg.inv(self.roots)
        whiten = np.concatenate([-inverses @ self.means[..., None], inverses], axis=2)
        form = -whiten.mT @ whiten * (1 - np.eye(dim + 1) / 2)
        widths = self.roots.diagonal(axis1=1, axis2=2)
        form[:, 0, 0] += np.log(self.shares) - np.log(widths).sum(axis=1)
        return np.ascontiguousarray(form[:, *np.triu_indices(dim + 1)])

    def terms(self, products: Floats) -> Floats:
        """Return each Gaussian's part (K, n) of the density, in the precision of `products`.

        The factor (2π)^(−dim/2) is left out, here and in the volumes that divide it.
        """
        logs = self._coefficients.astype(products.dtype) @ products
        if logs.dtype == np.float32:  # Products of subnormal numbers are slow.
            np.maximum(logs, -70, out=logs)
        return np.exp(logs, out=logs)

    def marginals(self, z: Floats) -> Floats:
        """Return the density (dim, n) of each coordinate at the values z (n,)."""
        variances = self.covariances.diagonal(axis1=1, axis2=2)[..., None]
        exponents = np.maximum(-((z - self.means[..., None]) ** 2) / (2 * variances), -50)
        return np.tensordot(self.shares, np.exp(exponents) / np.sqrt(2 * np.pi * variances), 1)

    def moved(self, sums: Floats, effective: float, rate: float) -> "Mixture":
        """Go the fraction `rate` of the way to some moments, or less if few points gave them.

        Args:
            sums: The `products` summed over each Gaussian's part of the points, (K, products).
            effective: The effective number of all the points.
            rate: At most 1.
        """
        dim = self.means.shape[1]
        moments, (rows, columns) = np.empty((len(sums), dim + 1, dim + 1)), np.triu_indices(dim + 1)
        moments[:, rows, columns] = moments[:, columns, rows] = sums / sums[:, 0].sum()
        centres = np.insert(self.means, 0, 1, axis=1)
        old = centres[:, :, None] * centres[:, None]
        old[:, 1:, 1:] += self.covariances
        kept = (1 - rate) * self.shares + 2 * dim / effective
        moments = rate * moments + kept[:, None, None] * old
        shares = moments[:, 0, 0]
        means = moments[:, 0, 1:] / shares[:, None]
        covariances = moments[:, 1:, 1:] / shares[:, None, None] - means[:, None] * means[..., None]
        return Mixture(shares / shares.sum(), means, covariances + 1e-5 * np.eye(dim))

    def extended(self, z: Floats) -> "Mixture":
        """Add a Gaussian at each point z (dim, n), a smaller copy of the one that rules there."""
        parents = self.terms(products(z)).argmax(axis=0)
        share = 0.5 / (len(self.shares) + len(parents))
        shares = np.append(self.shares, np.full(len(parents), share))
        means = np.vstack([self.means, 0.7 * z.T + 0.3 * self.means[parents]])
        covariances = np.vstack([self.covariances, 0.6 * self.covariances[parents]])
        return Mixture(shares / shares.sum(), means, covariances)

    def with_tails(self) -> "Mixture":
        """Give each Gaussian a wider twin, since a fit leaves holes where it has seen no point."""
        if len(self.shares) == 1:
            return self
        wider = self.covariances * (1 + 2 / np.sqrt(self.means.shape[1]))
        shares = np.outer([1 - TAIL, TAIL], self.shares).ravel()
        return Mixture(shares, np.tile(self.means, (2, 1)), np.vstack([self.covariances, wider]))
