"""From a runcard to the shape of its model, and to the points at which the network runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.interpolate import PchipInterpolator

from n3fit.arrays import Floats, Tensor
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION, evolution_from_fitted
from n3fit.model.network import NetworkBuilder, Perceptron, UserNetworkSpec
from n3fit.problem.problem import Problem
from n3fit.runcard import CUSTOM_ACTIVATIONS, Fitting, Runcard
from n3fit.theory import Observable, grid_indices, merge_grids
from n3fit.xgrids import EXPORT_X, X_MIN, spline_in_log_x

#: A map from x to the network's one input under feature scaling.
Scaling: TypeAlias = Callable[[Floats], Floats]


class InputGrid(NamedTuple):
    """The n points that were asked for, then q nodes for the sum rules, then x = 1."""

    #: (inputs, n + q + 1): x and ln x, or the scaled x.
    features: Tensor
    #: (2, n + q + 1): ln x and ln(1 − x).
    logs: Tensor
    #: (14, q): the weights that turn xf into each flavour's sum-rule integral.
    weights: Tensor
    #: (EXPORT_X, n + q + 1): the weights that interpolate the photon. Without one it has no rows.
    photon: Tensor


@dataclass(frozen=True)
class Architecture:
    """All that is compiled into a model. Fits with equal architectures share their programs."""

    fitting: Fitting
    network: Perceptron | UserNetworkSpec
    dtype: str = "float32"
    #: The network takes x and ln x, or one input under feature scaling.
    inputs: int = 2
    scaling: Scaling | None = field(default=None, compare=False, repr=False)
    #: Whether x and ln x are mapped to 4x − 1 and 1 + (ln x)/4, which are of order 1 on the data.
    is_centred: bool = False
    #: A user's function may read anything, so a program with one serves only the job named here.
    job: object = None
    has_photon: bool = False

    @classmethod
    def of(cls, card: Runcard, problem: Problem, builder: NetworkBuilder | None = None) -> Self:
        """Return a runcard's architecture. `builder` replaces its perceptron."""
        parameters = card.parameters
        if builder and parameters.dropout:
            raise InputError("parameters.dropout acts only on the built-in network. Set it to 0.")
        names = parameters.activation_per_layer
        network: Perceptron | UserNetworkSpec = (
            UserNetworkSpec(builder, len(card.fitting.basis))
            if builder
            else Perceptron(parameters.nodes_per_layer, names, parameters.layer_type != "dense")
        )
        scaling = None
        if parameters.feature_scaling_points:
            scaling = feature_scaling(pooled_nodes(problem), parameters.feature_scaling_points)
        return cls(
            fitting=card.fitting,
            network=network,
            dtype="float64" if card.double_precision else "float32",
            inputs=1 if scaling else 2,
            scaling=scaling,
            is_centred=card.solver == "gauss-newton" and not scaling,
            job=object() if builder or CUSTOM_ACTIVATIONS.keys() & set(names) else None,
            has_photon=problem.has_photon,
        )

    @property
    def rotation(self) -> Floats:
        """The matrix (14, flavours) from the fitted ones and any photon to the evolution basis."""
        return evolution_from_fitted(self.fitting.all_flavours(self.has_photon))

    def key(self, *program: object) -> str | None:
        """Name a program of this model for the cache. One with a user's code has no name."""
        return None if self.job else repr((self, *program))

    def grid(self, x: Floats, subintervals: int) -> InputGrid:
        """Return the model's input for the points `x`, and 45 × `subintervals` quadrature nodes."""
        nodes, weights = quadrature(subintervals)
        points = np.concatenate([x, nodes, [1.0]])
        # A finite stand-in for ln 0 keeps (1 − x)^β and its gradient right at x = 1, for any β.
        log_rest = np.log1p(-points, where=points < 1, out=np.full(len(points), -1e30))
        is_number = np.arange(14)[:, None] >= EVOLUTION.index("v")
        features = [self.scaling(points)] if self.scaling else [points, np.log(points)]
        if self.is_centred:
            features = [4 * points - 1, 1 + np.log(points) / 4]
        return InputGrid(
            features=np.array(features),
            logs=np.array([np.log(points), log_rest]),
            weights=np.where(is_number, weights / nodes, weights),
            photon=_from_export_grid(points) if self.has_photon else np.zeros((0, len(points))),
        )


def _from_export_grid(x: Floats) -> Floats:
    return spline_in_log_x(EXPORT_X, np.eye(len(EXPORT_X)))(x.clip(X_MIN, 1)).T


def quadrature(subintervals: int) -> tuple[Floats, Floats]:
    """Return Gauss-Legendre nodes and weights on [1e-9, 1]: in ln x below 0.1, and in x above."""
    logs, log_weights = _gauss_legendre(np.log(X_MIN), np.log(0.1), 27, subintervals)
    nodes, weights = _gauss_legendre(0.1, 1, 18, subintervals)
    return np.append(np.exp(logs), nodes), np.append(log_weights * np.exp(logs), weights)


def _gauss_legendre(
    start: float, stop: float, order: int, subintervals: int
) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    width = (stop - start) / subintervals
    all_nodes = start + width * np.add.outer(np.arange(subintervals), (nodes + 1) / 2).ravel()
    return all_nodes, np.tile(weights * width / 2, subintervals)


def pooled_nodes(problem: Problem) -> Floats:
    """Return the x-nodes of all the tables, counting a grid once where a whole group shares it."""
    groups: dict[str, list[Observable]] = {}
    for name, observable in zip(problem.groups, problem.observables, strict=True):
        groups.setdefault(name, []).append(observable)
    constraints = [[observable] for observable in problem.positivity + problem.integrability]
    grids = []
    for group in [*groups.values(), *constraints]:
        by_dataset = [_once_if_equal(observable.operand_grids) for observable in group]
        grids += _once_if_equal([grid for operands in by_dataset for grid in operands])
    distinct = merge_grids(grids)
    return distinct[grid_indices(distinct, np.concatenate(grids))]


def feature_scaling(nodes: Floats, points: int) -> Scaling:
    """Interpolate the empirical distribution of `nodes` in ln x, through `points` of its steps.

    This feature scaling (arXiv:2111.02954) spreads the tables' nodes evenly over [−1, 1].
    """
    x, counts = np.unique(nodes, return_counts=True)
    starts_low = x[0] <= X_MIN
    steps = np.linspace(0 if starts_low else 1 / len(nodes), 1, len(nodes), endpoint=x[-1] == 1)
    heights = steps[np.cumsum(counts) - counts[0]]
    if not starts_low:
        x, heights = np.append(X_MIN, x), np.append(0, heights)
    chosen = np.round(np.arange(1, points) * len(x) / (points - 1) - 1).astype(int)
    kept = np.union1d([0, 1], chosen[chosen >= 0])
    curve = PchipInterpolator(np.log(x[kept]), heights[kept])
    return lambda at: 2 * curve(np.log(at)) - 1


def _once_if_equal(grids: Sequence[Floats]) -> list[Floats]:
    common = len(merge_grids(grids))
    return list(grids[:1] if all(len(grid) == common for grid in grids) else grids)
