"""Where look-back starts the parameters of the theory.

A change of α_s can nearly be made up for by the gluon. Gradient descent hardly moves along such a
valley, so replicas that all began at one value would stay near it, with far too small a spread.
Each therefore starts at the least squares of its own pseudodata, with flexible PDFs.
"""

from functools import cached_property

import numpy as np

from n3fit.arrays import Floats, Weights
from n3fit.cache import MemoryCache
from n3fit.compression.flexible_pdfs import flexible_slopes, inverse_curvature
from n3fit.model.parameters import split_weights
from n3fit.problem.problem import Problem
from n3fit.problem.replica import ReplicaData, replica_chi2s
from n3fit.runcard import Fitting


class FirstValues:
    def __init__(self, problem: Problem, fitting: Fitting) -> None:
        self._problem, self._fitting, self._gains = problem, fitting, MemoryCache(8)

    def __call__(self, replica: ReplicaData, weights: Weights) -> Weights:
        """Return the first `weights`, with the parameters moved. Only training data count."""
        problem, response, is_free = self._problem, self._problem.response, replica.is_free
        if not is_free.any():
            return weights
        chi2, _ = replica_chi2s(problem, replica)

        def gain() -> Floats:
            whitened = chi2.whitened(flexible_slopes(problem, self._fitting, is_free).T).T
            return inverse_curvature(whitened, response, is_free) @ whitened

        key = id(replica.modes), replica.split.training.tobytes(), is_free.tobytes()
        residuals = replica.data - response.predict(self._t0_rows, replica.centres[None])
        pdf, first = split_weights(weights, response)
        w = np.zeros_like(first.w)
        w[is_free] = self._gains.get(key, gain) @ chi2.whitened(residuals.T)[:, 0]
        limits = [response.column(end) - replica.centres for end in ("low", "high")]
        return first._replace(w=w.clip(*(limits / response.column("unit")))).after(pdf)

    @cached_property
    def _t0_rows(self) -> Floats:
        return self._problem.response.theory_rows(self._problem.x, self._problem.t0_pdf[None])
