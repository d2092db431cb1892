"""The loss that gradient descent minimises for each replica::

    loss = χ² + Σ elu(−λy) over the positivity points + Σ (λy)² over the integrability points

y is a constraint's predicted value and λ its Lagrange multiplier. Nothing is divided by N. The
constraints are those of NNPDF4.0 (arXiv:2109.02653, Sections 3.1.3 and 3.1.4).
"""

from itertools import compress

import numpy as np
from keras import ops

from n3fit.arrays import Mask, Tensor
from n3fit.compression.whitening import AnyTargets, FoldTargets, SplitTargets, Targets
from n3fit.model.predictions import FitModel, ModelShape, SharedInputs, whiten

#: The slope that the positivity penalty keeps where positivity is met.
ELU_SLOPE = 1e-7


def chi2_and_constraints(
    model: FitModel,
    shape: ModelShape,
    z: Tensor,
    shared: SharedInputs,
    targets: AnyTargets,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the training and validation χ² (replicas,), and the constraints (replicas, n)."""
    if isinstance(targets, Targets):
        *residuals, constraints = model.residuals(z, shared, targets)
        training, validation = (_total(ops.square(side)) for side in residuals)
    elif isinstance(targets, FoldTargets):
        training, validation, constraints = _fold_chi2(z, shared.fold_grams, targets)
    else:
        training, validation, constraints = _split_chi2(
            z, shared, targets, np.array(shape.is_shared)
        )
    return training, validation, ops.transpose(constraints)


def constraint_penalty(shape: ModelShape, values: Tensor, multipliers: Tensor) -> Tensor:
    """Return the positivity and integrability terms (replicas,), from values (replicas, n)."""
    is_positivity = np.arange(values.shape[1]) < sum(shape.positivity)
    scaled = multipliers * values
    return ops.sum(ops.where(is_positivity, _elu(-scaled), ops.square(scaled)), axis=1)


def positivity_by_set(shape: ModelShape, values: Tensor, multipliers: Tensor) -> Tensor:
    """Return the penalty of each positivity set (replicas, sets)."""
    sizes = shape.positivity + shape.integrability
    sets = np.repeat(np.arange(len(sizes)), sizes)
    membership = np.equal.outer(sets, np.arange(len(shape.positivity)))
    membership = ops.convert_to_tensor(membership.astype(shape.architecture.dtype))
    return ops.matmul(_elu(-multipliers * values), membership)


def regulariser(kernel: Tensor, l1: Tensor, l2: Tensor) -> Tensor:
    """Return l1 Σ|w| + l2 Σw² (replicas,) over one kernel."""
    # On some backends `abs` has a slope at zero, which would move the weights that a scan keeps
    # at zero to imitate a smaller network.
    sign = ops.stop_gradient(ops.sign(kernel))
    penalty = (l1 * sign + l2 * kernel) * kernel
    return ops.sum(ops.reshape(penalty, (kernel.shape[0], -1)), axis=1)


def _split_chi2(
    z: Tensor, shared: SharedInputs, targets: SplitTargets, is_shared: Mask
) -> tuple[Tensor, Tensor, Tensor]:
    """A faster way to the same χ² when each replica has its own split. Skip it on a first reading.

    It sums the squares without forming most residuals, as `SplitTargets` describes.
    """
    widths = np.zeros(len(is_shared), int)
    widths[is_shared] = [matrix.columns for matrix in shared.whitenings]
    widths[~is_shared] = [gram.shape[1] for gram in targets.grams]
    *groups, constraints = ops.split(z, np.cumsum(widths).tolist())
    parts = list(map(_from_gram, compress(groups, ~is_shared), targets.grams))
    if shared.whitenings:
        whitened = whiten(list(compress(groups, is_shared)), shared.whitenings)
        squares = ops.square(whitened - targets.values)
        parts.append((_total(targets.training * squares), _total(targets.validation * squares)))
    training, validation = (sum(terms[1:], terms[0]) for terms in zip(*parts, strict=True))
    return training, validation, constraints


def _from_gram(z: Tensor, gram: Tensor) -> tuple[Tensor, Tensor]:
    """Return zᵀGz for both sets. Its gradient, 2Gz, needs no backward pass through G."""
    fixed = ops.stop_gradient(z)
    products = ops.matmul(ops.transpose(fixed)[:, None], gram)[:, 0]
    training, validation = ops.split(ops.transpose(products), 2)
    return _total(training * (2 * z - fixed)), _total(validation * fixed)


def _fold_chi2(
    z: Tensor, grams: list[Tensor], targets: FoldTargets
) -> tuple[Tensor, Tensor, Tensor]:
    """Another faster way, for a scan. Each replica picks its Gz from those of all the folds."""
    ends = np.cumsum([gram.shape[1] for gram in grams]).tolist()
    data, constraints = ops.split(z, ends[-1:])
    fixed, groups = ops.stop_gradient(data), ops.split(ops.stop_gradient(z), ends)[:-1]
    products = []
    for gram, group in zip(grams, groups, strict=True):
        by_fold = ops.split(
            ops.matmul(ops.reshape(gram, (-1, gram.shape[1])), group), gram.shape[0]
        )
        first, *others = (each * targets.fold[n] for n, each in enumerate(by_fold))
        products.append(sum(others, first))
    gz = ops.concatenate(products)
    training = _total(gz * (2 * data - fixed) + targets.training * data)
    return training, _total((gz + targets.validation) * fixed), constraints


def _total(terms: Tensor) -> Tensor:
    """Sum (n, replicas) over n. XLA does that ten times faster as a product of matrices."""
    return ops.matmul(ops.ones((2, terms.shape[0]), ops.dtype(terms)), terms)[0]


def _elu(z: Tensor) -> Tensor:
    return ops.where(z > 0, z, ELU_SLOPE * (ops.exp(ops.minimum(z, 0.0)) - 1))
