"""The χ² of a part of the data, such as the one that a replica trains on."""

from typing import Any

import numpy as np

from n3fit.arrays import Floats, Mask
from n3fit.data import Eigenmodes
from n3fit.data.blocks import Block
from n3fit.problem.problem import Problem


class MaskedChi2:
    """The χ² of the eigenmodes that a mask selects or, in the data basis, of its points."""

    def __init__(self, problem: Problem, mask: Mask, modes: Eigenmodes | None = None) -> None:
        """`modes` replace the problem's."""
        self.mask = mask
        self.size = int(mask.sum())
        self._blocks = problem.covariance.blocks
        self._modes = modes or problem.modes
        #: In the data basis: each block with only the selected points.
        self._selected: list[Block] = []
        if self._modes is None:
            for block in self._blocks:
                kept = mask[block.points]
                self._selected.append(block if kept.all() else block.select(kept))

    def __call__(self, residuals: Floats) -> Floats:
        """Return the undivided χ² (M,) of the differences (M, N) between data and predictions."""
        return np.asarray(self.terms(residuals).sum(axis=1))

    def terms(self, residuals: Floats) -> Floats:
        """Split the χ² into one term for each mode or point (M, N)."""
        terms = np.zeros_like(residuals)
        for index, block in enumerate(self._blocks):
            places = block.points if self._modes is None else self._modes.blocks[index].modes
            whitened = self.whiten(index, residuals.T[block.points])
            terms[:, places[self.mask[places]]] = whitened.T**2
        return terms

    def whitened(self, columns: Floats) -> Floats:
        """Turn columns (N, n) over all the points into unit normals (size, n)."""
        return np.vstack([self.whiten(n, columns[b.points]) for n, b in enumerate(self._blocks)])

    def whiten(self, index: int, columns: Any) -> Any:
        """Turn columns over the points of one block of the covariance into unit normals.

        The columns are an array or, for a large block, may be a `StructuredMatrix`.
        """
        if self._modes is None:
            return self._selected[index].whiten(columns[self.mask[self._blocks[index].points]])
        block = self._modes.blocks[index]
        scaled = block.rotation @ columns / np.sqrt(self._modes.values[block.modes, None])
        return scaled[self.mask[block.modes]]
