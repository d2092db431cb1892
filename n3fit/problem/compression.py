"""Low-rank forms of the tables, accurate for the changes δ = f − f0 that a fit is likely to make.

The prior on δ only decides what is kept. Errors are measured against the exact tables in training.
"""

import numpy as np
from scipy import linalg

from n3fit.arrays import Floats
from n3fit.problem.expansion import stretch

#: The prior's width: this share of each flavour plus that share of the singlet.
OWN_SHARE, SINGLET_SHARE = 0.1, 0.01
#: Its correlation length in `stretch(x)`: four steps of the usual 50-point grid.
CORRELATION_LENGTH = 1.7


def prior_covariance(x: Floats, centre: Floats, singlet: Floats) -> Floats:
    """Return the covariance of a smooth δ about `centre` (flavours, x), with a Matérn kernel."""
    distance = np.sqrt(5) * np.abs(np.subtract.outer(stretch(x), stretch(x))) / CORRELATION_LENGTH
    correlation = (1 + distance + distance**2 / 3) * np.exp(-distance) + 1e-6 * np.eye(len(x))
    # The floor leaves room where the t0 set vanishes and the fit need not.
    widths = OWN_SHARE * np.abs(centre) + SINGLET_SHARE * np.abs(singlet) + 1e-6
    return np.asarray(linalg.block_diag(*(np.outer(w, w) * correlation for w in widths)))


def compress_linear(
    jacobian: Floats, cholesky: Floats, prior: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Factor `jacobian` (points, f) as design (points, rank) @ coordinates (rank, f).

    `cholesky` is that of the points' covariance. Directions in which the prior moves the
    predictions by less than `tolerance` standard deviations are dropped.
    """
    whitened = linalg.solve_triangular(cholesky, jacobian, lower=True)
    left, spread, _ = np.linalg.svd(whitened @ np.linalg.cholesky(prior), full_matrices=False)
    kept = left[:, spread > tolerance]
    return cholesky @ kept, kept.T @ whitened


def compress_quadratic(
    forms: Floats, weights: Floats, prior: Floats, rank: int
) -> tuple[Floats, Floats]:
    """Return P (rank, n) and k (rows, rank, rank) such that δᵀK δ ≈ (Pδ)ᵀ k (Pδ) for all `forms`.

    With prior = LLᵀ, the directions kept are the leading eigenvectors of Σ (weight LᵀKL)².
    """
    root = np.linalg.cholesky(prior)
    size = len(root)
    # Single precision is enough to choose directions, and twice as fast.
    halves = (forms * weights[:, None, None]).astype(np.float32) @ root.astype(np.float32)
    stacked = (root.T.astype(np.float32) @ halves).reshape(-1, size)
    directions = np.linalg.eigh((stacked.T @ stacked).astype(float))[1][:, ::-1][:, :rank]
    basis = root @ directions
    projection = linalg.solve_triangular(root, directions, lower=True, trans="T").T
    return projection, basis.T @ (forms @ basis)
