"""The χ² of a training or validation set, in the diagonal basis or the data basis."""

import numpy as np
from scipy import linalg

from n3fit.arrays import Floats, Mask
from n3fit.data import Eigenmodes
from n3fit.problem.problem import Problem


class Subset:
    """The eigenmodes that `mask` selects or, in the data basis, its points with their sub-block."""

    def __init__(self, problem: Problem, mask: Mask, modes: Eigenmodes | None = None) -> None:
        """`modes` replace the problem's."""
        self.mask = mask
        self.size = int(mask.sum())
        self._blocks = problem.covariance.blocks
        self._modes = modes or problem.modes
        self._choleskys: list[Floats] = []
        if self._modes is None:
            for block in self._blocks:
                own = mask[block.points]
                part = np.ix_(own, own)
                self._choleskys.append(
                    block.cholesky if own.all() else np.linalg.cholesky(block.matrix[part])
                )

    def terms(self, residuals: Floats) -> Floats:
        """Split the χ² of residuals (M, N) into one term for each mode or point (M, N)."""
        terms = np.zeros_like(residuals)
        for index, block in enumerate(self._blocks):
            places = block.points if self._modes is None else self._modes.blocks[index].modes
            whitened = self.whiten(index, residuals.T[block.points])
            terms[:, places[self.mask[places]]] = whitened.T**2
        return terms

    def chi2(self, residuals: Floats) -> Floats:
        """Return the undivided χ² (M,) of residuals (M, N)."""
        return np.asarray(self.terms(residuals).sum(axis=1))

    def whiten(self, index: int, columns: Floats) -> Floats:
        """Turn columns over one block's points into the subset's independent unit normals."""
        if self._modes is None:
            own = columns[self.mask[self._blocks[index].points]]
            factor = self._choleskys[index]
            return linalg.solve_triangular(factor, own, lower=True, check_finite=False)
        block = self._modes.blocks[index]
        scaled = block.rotation @ columns / np.sqrt(self._modes.values[block.modes, None])
        return np.asarray(scaled[self.mask[block.modes]])
