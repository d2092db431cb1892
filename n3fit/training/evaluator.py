"""The PDF of given weights, outside the training loop."""

from collections.abc import Callable, Sequence

import numpy as np

from n3fit.arrays import Floats
from n3fit.model.architecture import Architecture
from n3fit.model.grid import make_grid
from n3fit.model.layer import Tensor, Weights
from n3fit.model.pdf import PdfModel
from n3fit.model.structure import Structure
from n3fit.problem.fast_tables import EXACT
from n3fit.training.backend import backend
from n3fit.training.once import Once
from n3fit.training.trees import stack, to_tensors

_programs = Once()


class PdfEvaluator:
    """xf (len(x), 14) of a replica's weights, normalised on the finest quadrature."""

    def __init__(self, architecture: Architecture, x: Floats, size: int = 1) -> None:
        backend.set_precision(architecture.dtype)
        form = architecture.structure, size
        self.model, self._run = _programs(form, lambda: _program(*form))
        self._size, self._parameters = size, architecture.parameters
        self._grid = to_tensors(
            make_grid(x, EXACT.pieces, architecture.scaling), architecture.dtype
        )

    def draw(self, seed: int) -> Weights:
        """Return a replica's first weights."""
        return self.model.draw(seed, self._parameters)

    def __call__(self, weights: Weights) -> Floats:
        return np.asarray(self.batch([weights])[0])

    def batch(self, weights: Sequence[Weights]) -> Floats:
        """Return (size, len(x), 14) for up to `size` replicas, padded with the first."""
        return np.array(self._run(stack(weights, self._size), self._grid), float).swapaxes(1, 2)


def _program(structure: Structure, size: int) -> tuple[PdfModel, Callable[..., Tensor]]:
    model = PdfModel(structure, size)
    return model, backend.compile(lambda weights, grid: model.stateless_call(*weights, grid)[0])
