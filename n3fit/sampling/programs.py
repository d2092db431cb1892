"""A flow's compiled programs. Weights are their input, so all samplers share them."""

import functools

import numpy as np
from keras import ops

from n3fit.arrays import Floats
from n3fit.model.layer import Tensor
from n3fit.sampling.flow import DTYPE, NODES, Flow
from n3fit.training.backend import backend
from n3fit.training.optimisers import OPTIMISERS, clip


class Programs:
    """All of a flow's weights are one vector here, which is quicker to pass and to update."""

    def __init__(self, dim: int) -> None:
        backend.set_precision(DTYPE)
        self._flow = Flow(dim)
        self._shapes = [tuple(each.shape) for each in self._flow.trainable_variables]
        self.draw = backend.compile(functools.partial(self._call, inverse=True))
        self.density = backend.compile(functools.partial(self._call, inverse=False))
        self.step = backend.compile(self._step)

    def first_weights(self, rng: np.random.Generator) -> Floats:
        """Return those of the identity: each network's last layer is zero."""
        parts = [
            rng.normal(size=shape) * np.sqrt(2 / shape[0]) * (shape[-1] == NODES)
            for shape in self._shapes
        ]
        return np.concatenate([part.ravel() for part in parts]).astype(DTYPE)

    def _call(self, weights: Tensor, points: Tensor, *, inverse: bool) -> tuple[Tensor, Tensor]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])[:-1].tolist()
        variables = list(map(ops.reshape, ops.split(weights, ends), self._shapes))
        outputs, _ = self._flow.stateless_call(variables, [], points, inverse=inverse)
        return outputs[0], outputs[1]

    def _step(
        self, state: list[Tensor], points: Tensor, factors: Tensor, count: Tensor, rate: Tensor
    ) -> list[Tensor]:
        """Raise Σ factors · ln density by Adam's step number `count`, on (weights, *slots)."""

        def loss(weights: Tensor) -> tuple[Tensor, None]:
            return -ops.sum(factors * self._call(weights, points, inverse=False)[1]), None

        gradient, _ = backend.gradient(loss, state[0])
        gradient = ops.where(ops.isfinite(gradient), gradient, 0)
        gradient = clip(gradient[None, None], ops.ones((), DTYPE))[0, 0]
        step, slots = OPTIMISERS["Adam"].rule(gradient, state[1:], count, None)  # type: ignore[arg-type]
        return [state[0] - rate * step, *slots]


programs = functools.cache(Programs)
