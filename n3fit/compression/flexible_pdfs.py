"""Least squares for the theory's parameters, with PDFs that may change by several times their size.

The predictions are taken to first order about the t0 PDF. Look-back starts from the solution, and
`analysis/flexible_pdfs.py` corrects a fit's result with it.
"""

import numpy as np
from scipy import linalg

from n3fit.arrays import Floats, Mask
from n3fit.cache import cache_key, cached
from n3fit.compression.low_rank import prior_covariance
from n3fit.compression.rows import VectorLayout
from n3fit.flavours import distinct_flavours
from n3fit.problem.problem import Problem
from n3fit.runcard import Fitting
from n3fit.theory import Response

#: The PDFs' freedom, in units of `prior_covariance`: three times a flavour, and 0.3 of the singlet.
FREEDOM = 30
#: Slopes are finite differences over this share of those units.
STEP = 1e-4


def flexible_slopes(problem: Problem, fitting: Fitting, is_fitted: Mask) -> Floats:
    """Return the predictions' slopes (K + P, N) in the fitted parameters, and then in the PDF.

    The parameters are in their units, and each of the PDF's P directions has a unit prior.
    """
    flavours, positions = distinct_flavours(fitting.flavours, fitting.sum_rules)

    def compute() -> Floats:
        t0, layout = problem.t0_pdf, VectorLayout(problem.x, positions)
        centre = t0.T[flavours]
        root = np.linalg.cholesky(prior_covariance(problem.x, centre, problem.pdf_size))
        pdfs = t0 + STEP * np.array([layout.unfold(f.reshape(centre.shape)) for f in root.T])
        in_pdfs = (problem.predict(pdfs) - problem.predict(t0[None])) * FREEDOM / STEP
        own = problem.response.column("unit")[:, None] * problem.response.slopes(problem.x, t0)
        return np.vstack([own[is_fitted], in_pdfs])

    key = cache_key(problem.key, is_fitted.tolist(), np.append(flavours, positions).tolist())
    return cached("slopes of the parameters", key, compute, [])


def inverse_curvature(whitened: Floats, response: Response, is_fitted: Mask) -> Floats:
    """Return the first K rows of (W Wᵀ + priors)⁻¹, for the whitened slopes W (K + P, n)."""
    stiffness = (response.column("unit") / response.column("width"))[is_fitted]
    priors = np.append(stiffness**2, np.ones(len(whitened) - len(stiffness)))
    factor = linalg.cho_factor(whitened @ whitened.T + np.diag(priors))
    return np.asarray(linalg.cho_solve(factor, np.eye(len(whitened), len(stiffness))).T)
