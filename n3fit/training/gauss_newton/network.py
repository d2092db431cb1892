"""The Keras model as a function of one vector of weights: its values, its slopes and its prior.

The solver leaves out the model's last layer, which rescales flavours to meet the sum rules. It
imposes them as very precise data instead, so that at the end that layer has nothing to do.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from n3fit.arrays import Floats, Ints, Tensor, Weights
from n3fit.cache import cache_key
from n3fit.flavours import sum_rule_coefficients
from n3fit.model.architecture import Architecture, InputGrid
from n3fit.model.pdf import PdfModel
from n3fit.runcard import Parameters
from n3fit.training.backend import backend, to_tensors
from n3fit.training.objective import PROGRAMS

#: The widths of the initialisers are measured from so many draws.
_DRAWS = 16
#: How many replicas are evaluated together. It never varies, so that all are rounded alike.
BATCH = 16


class Prior:
    """Independent normal distributions of the P weights, which follow the network's initialisers.

    Their widths are those of the initialisers, times the `gain`. A variable that always starts at
    the same value, as a bias does, takes the width of the one before it.
    """

    def __init__(self, architecture: Architecture, parameters: Parameters, gain: float) -> None:
        model = PROGRAMS.get(architecture, lambda: PdfModel(architecture))
        draws = [model.draw(seed, parameters).trainable for seed in range(_DRAWS)]
        self._shapes, self._gain = [each.shape for each in draws[0]], gain
        self._dtype = architecture.dtype
        widths, centres, width = [], [], 1.0
        for values in map(np.array, zip(*draws, strict=True)):
            is_drawn = (values != values[0]).any()
            width = float(np.sqrt(np.mean(values**2))) if is_drawn else width
            widths.append(np.full(values[0].size, gain * width))
            centres.append(np.full(values[0].size, np.nan) if is_drawn else values[0].ravel())
        self.widths, self._constants = np.concatenate(widths), np.concatenate(centres)

    def draw(self, initial: Weights, seed: int) -> Floats:
        """Turn a replica's weights, as the initialisers gave them, into a draw (P,)."""
        noise = np.random.default_rng([seed, 1]).standard_normal(len(self.widths))
        drawn = self._gain * np.concatenate([each.ravel() for each in initial.trainable])
        spread = self._constants + self.widths * noise
        return np.asarray(np.where(np.isnan(self._constants), drawn, spread))

    def weights(self, first: Floats, u: Floats) -> Floats:
        """Return w₀ + σu, in the model's precision."""
        return np.asarray(first + self.widths * u, self._dtype)

    def variables(self, vector: Floats) -> list[Floats]:
        """Cut a vector (P,) into the model's trainable variables."""
        parts = np.split(vector, np.cumsum([np.prod(shape) for shape in self._shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]


class Network:
    """The PDF f of the compressed tables, and the sum rules' defects, at the weights w₀ + σu."""

    def __init__(
        self, architecture: Architecture, prior: Prior, grid: InputGrid, flavours: Ints
    ) -> None:
        self._prior, self._dtype = prior, architecture.dtype
        self._targets, _ = _sum_rules(architecture)
        self._has_charges = architecture.fitting.sum_rules == "TSR"
        # The grid is compiled in, since each argument slows a call down.
        name = cache_key([each.tolist() for each in (*grid, flavours)])
        self._values, self._slopes = PROGRAMS.get(
            (architecture, name), lambda: _compile(architecture, grid, flavours, name)
        )

    def values(self, first: Floats, u: Floats, fixed: list[Floats]) -> tuple[Floats, Floats]:
        """Return f, and by how much each sum rule is missed, for a whole batch of replicas."""
        f, sums = self._values(self._prior.weights(first, u), fixed)
        targets = fixed[-1] if self._has_charges else self._targets
        return np.asarray(f), np.asarray(sums, float) - targets

    def slopes(
        self, first: Floats, u: Floats, fixed: list[Floats], in_f: Floats
    ) -> tuple[Floats, Floats]:
        """Turn one replica's slopes (n, f) into slopes in u. Also return the sum rules' slopes."""
        weights = self._prior.weights(first, u)
        inputs = np.array([weights, self._prior.widths], self._dtype), fixed
        in_u, of_rules = self._slopes(*inputs, in_f.astype(self._dtype, copy=False))
        return np.asarray(in_u), np.asarray(of_rules)


def _sum_rules(architecture: Architecture) -> tuple[Floats, Floats]:
    """Return a (rules,) and R (rules, 14), such that the 14 integrals I must have R I = a."""
    constants, linear = sum_rule_coefficients(architecture.fitting.sum_rules)
    rules = (np.eye(14) - linear)[constants != 0]
    # Without heavy valence quarks, V15 is V, and so is its rule.
    _, distinct = np.unique(rules @ architecture.rotation, axis=0, return_index=True)
    if architecture.fitting.sum_rules == "TSR":  # They keep the order of a replica's charges.
        distinct.sort()
    return constants[constants != 0][distinct], rules[distinct]


def _compile(
    architecture: Architecture, grid: InputGrid, flavours: Ints, name: str
) -> tuple[Callable[..., Any], ...]:
    dtype, nodes = architecture.dtype, grid.weights.shape[1]
    points = grid.logs.shape[1] - nodes - 1
    rotation = architecture.rotation
    to_f = rotation[flavours].astype(dtype)
    # (rules, fitted flavours, nodes)
    rules = np.einsum("re,eq,ek->rkq", _sum_rules(architecture)[1], grid.weights, rotation)
    rules = rules.astype(dtype)
    one, batch = PdfModel(architecture), PdfModel(architecture, BATCH)
    shapes = [variable.shape[1:] for variable in one.trainable_variables]
    ends = np.cumsum([np.prod(shape) for shape in shapes])[:-1].tolist()

    def xf(model: PdfModel, weights: Tensor, fixed: list[Tensor], start: int, stop: int) -> Tensor:
        """Return the fitted flavours (replicas, flavours, x) on a part of the grid."""
        parts = zip(ops.split(weights, ends, axis=1), shapes, strict=True)
        trainable = [ops.reshape(part, (-1, *shape)) for part, shape in parts]
        at = np.r_[start:stop, -1]  # Each grid ends with x = 1.
        own = InputGrid(grid.features[:, at], grid.logs[:, at], np.zeros(0), grid.photon[:, at])
        part = to_tensors(own, dtype)
        return model.stateless_call(trainable, fixed, part, normalise=False)[0][:, :, :-1]

    def values(weights: Tensor, fixed: list[Tensor]) -> tuple[Tensor, Tensor]:
        whole = xf(batch, weights, fixed, 0, points + nodes)
        f = ops.reshape(ops.matmul(to_f, whole[:, :, :points]), (BATCH, -1))
        return f, ops.einsum("rkq,mkq->mr", rules, whole[:, :, points:])

    def slopes(weights_and_widths: Tensor, fixed: list[Tensor], in_f: Tensor) -> Any:
        weights, widths = ops.split(weights_and_widths, 2)
        fixed = [each[None] for each in fixed]

        def backward(rows: Tensor, start: int, stop: int) -> Tensor:
            def gradient(row: Tensor) -> Tensor:
                def product(w: Tensor) -> tuple[Tensor, tuple[()]]:
                    return ops.sum(row * xf(one, w, fixed, start, stop)), ()

                return backend.gradient(product, weights)[0][0]

            return ops.vectorized_map(gradient, rows) * widths if rows.shape[0] else widths[:0]

        in_fitted = ops.matmul(to_f.T, ops.reshape(in_f, (-1, len(flavours), points)))
        of_rules = backward(ops.convert_to_tensor(rules), points, points + nodes)
        return backward(in_fitted, 0, points), of_rules

    return tuple(backend.compile(f, architecture.key(f.__name__, name)) for f in (values, slopes))
