"""The density on the unit cube: a mixture of Gaussians in z, which a grid carries to the cube."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from n3fit.arrays import Floats
from n3fit.sampling.grid import KNOTS, Grid
from n3fit.sampling.mixture import Mixture, products
from n3fit.sampling.points import divide, rounded

#: The share of points that stay uniform. It bounds the weights, and finds what has been missed.
UNIFORM = 1 / 128
#: Points keep this far from the faces, where integrands blow up.
EDGE = 2.0**-40


@dataclass(frozen=True)
class Density:
    """q(x) = u + (1 − u) m(z)/|∂x/∂z|, with u = `UNIFORM` and m the mixture with its tails."""

    grid: Grid
    mixture: Mixture

    @classmethod
    def flat(cls, dim: int) -> "Density":
        normal = Mixture(np.ones(1), np.zeros((1, dim)), np.eye(dim)[None])
        return cls(Grid(np.tile(KNOTS, (dim, 1))), normal)

    @cached_property
    def _parts(self) -> tuple[Floats, Mixture]:
        """The shares of the uniform part and of the Gaussians, and those that are drawn from."""
        mixture = self.mixture.with_tails()
        shares = rounded(np.append(UNIFORM, (1 - UNIFORM) * mixture.shares))
        return shares, replace(mixture, shares=shares[1:])

    def draw(self, uniform: Floats) -> tuple[Floats, Floats, Floats]:
        """Use up a chunk of ordered points (dim, n), and return x (n, dim), 1/q (n,) and z."""
        (shares, mixture), z = self._parts, uniform
        parts = list(divide(uniform, shares))
        ndtri(uniform.clip(EDGE, 1 - EDGE, out=z), out=z)
        for part, rows in parts:
            if part:
                z[:, rows] = mixture.roots[part - 1] @ z[:, rows] + mixture.means[part - 1, :, None]
            else:
                z[:, rows] = self.grid.inverse(z[:, rows])
        y, volume = volumes(self.grid, z)
        blocks = np.array_split(z, -(-z.shape[1] // 2048), axis=1)
        density = np.concatenate([mixture.terms(products(block)).sum(axis=0) for block in blocks])
        x = np.ascontiguousarray(ndtr(y, out=y).clip(EDGE, 1 - EDGE, out=y).T)
        return x, volume / (shares[0] * volume + density), z


def volumes(grid: Grid, z: Floats) -> tuple[Floats, Floats]:
    """Return y (dim, n), and (2π)^(dim/2) |∂x/∂z| (n,) for x = Φ(y)."""
    y, jacobian = grid(z)
    normal = np.exp(-0.5 * np.einsum("in,in->n", y, y))
    return y, np.maximum(jacobian * normal, 1e-250)
