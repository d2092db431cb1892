"""The terms of the loss, for each replica. None is divided by the number of points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from n3fit.model.layer import Layer, Matrix, Tensor
from n3fit.problem.panels import MirroredTargets, SplitTargets, Targets

#: The slope that positivity keeps where it is met.
ELU_SLOPE = 1e-7


class Terms(NamedTuple):
    #: (replicas,)
    training_chi2: Tensor
    validation_chi2: Tensor
    #: Positivity and integrability at the present multipliers.
    constraints: Tensor
    #: (replicas, sets): positivity at the first multipliers.
    positivity: Tensor


class Loss(Layer):
    """The χ², with Σ elu(−λy) over positivity points and Σ (λy)² over integrability points."""

    def __init__(
        self,
        is_shared: Sequence[bool],
        positivity: Sequence[int],
        integrability: Sequence[int],
        dtype: str,
    ) -> None:
        """Take the kind of each panel, and the number of points in each set of constraints."""
        super().__init__("loss", dtype)
        self.is_shared = np.array(is_shared)
        sets = np.repeat(
            np.arange(len(positivity) + len(integrability)), [*positivity, *integrability]
        )
        self.is_positivity = sets < len(positivity)
        self.membership = np.equal.outer(sets, np.arange(len(positivity)))

    def call(
        self,
        features: Tensor,
        whitenings: list[Matrix],
        targets: Targets,
        first: Tensor,
        present: Tensor,
    ) -> Terms:
        """Evaluate features (n, replicas), as `n3fit.problem.panels` describes.

        The modes of `targets` are (modes, replicas) too. `first` and `present` hold the λ of each
        constraint point.
        """
        widths = np.zeros(len(self.is_shared), int)
        widths[self.is_shared] = [each.columns for each in whitenings]
        if isinstance(targets, SplitTargets):
            widths[~self.is_shared] = [each.shape[1] for each in targets.grams]
        *panels, values = ops.split(features, np.cumsum(widths).tolist())
        if isinstance(targets, MirroredTargets):
            whitened = _whiten(panels, whitenings)
            training, validation = (_total(ops.square(whitened - each)) for each in targets)
        else:
            training, validation = self._split_chi2(panels, whitenings, targets)

        values = ops.transpose(values)
        scaled = present * values
        penalties = ops.where(self.is_positivity, _elu(-scaled), ops.square(scaled))
        positivity = ops.matmul(_elu(-first * values), self.constant(self.membership))
        return Terms(training, validation, ops.sum(penalties, axis=1), positivity)

    def _split_chi2(
        self, panels: list[Tensor], whitenings: list[Matrix], targets: SplitTargets
    ) -> list[Tensor]:
        """Return the χ² of the training set and of the validation set."""
        shared, own = (
            [panels[n] for n in np.flatnonzero(kind)] for kind in (self.is_shared, ~self.is_shared)
        )
        parts = [_from_gram(*pair) for pair in zip(own, targets.grams, strict=True)]
        if shared:
            squares = ops.square(_whiten(shared, whitenings) - targets.values)
            parts.append((_total(targets.training * squares), _total(targets.validation * squares)))
        return [sum(each[1:], each[0]) for each in zip(*parts, strict=True)]


def _whiten(panels: list[Tensor], whitenings: list[Matrix]) -> Tensor:
    return ops.concatenate(
        [each.times(z, "whitening") for each, z in zip(whitenings, panels, strict=True)]
    )


def _from_gram(z: Tensor, gram: Tensor) -> tuple[Tensor, Tensor]:
    """Return zᵀGz for both subsets. Its gradient, 2Gz, needs no backward pass through G."""
    fixed = ops.stop_gradient(z)
    products = ops.matmul(ops.transpose(fixed)[:, None], gram)[:, 0]
    training, validation = ops.split(ops.transpose(products), 2)
    return _total(training * (2 * z - fixed)), _total(validation * fixed)


def _total(terms: Tensor) -> Tensor:
    """Sum (n, replicas) over n. XLA does that ten times faster as a product of matrices."""
    return ops.matmul(ops.ones((2, terms.shape[0]), ops.dtype(terms)), terms)[0]


def _elu(z: Tensor) -> Tensor:
    return ops.where(z > 0, z, ELU_SLOPE * (ops.exp(ops.minimum(z, 0.0)) - 1))
