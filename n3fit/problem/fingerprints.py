"""A few numbers that stand for the contents of a problem, by which a stored fit knows it again.

They are computed from the loaded arrays, not from files. So a comment, a reordered column or a
point that is cut changes none of them. Rounding differs between machines, and changes them by far
less than `replicas.provenance.TOLERANCE`.

Stored fits hold these numbers. A change to how they are computed needs a new format version.
"""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import split_by_dataset
from n3fit.problem.problem import Problem
from n3fit.theory import TheoryCard


def fingerprints(problem: Problem, theory: TheoryCard) -> dict[str, Any]:
    """Return what a fit of this problem depends on, under names that read well in a message."""
    # A made-up PDF (1, x, 14), in which every flavour and every node counts.
    flavour = np.arange(1, 15)
    probe = 2 + np.cos(flavour * (1 + np.log(problem.x[None, :, None]) / 4))
    found: dict[str, Any] = {"the theory card": asdict(theory)}
    for observable in problem.all_observables:
        predictions = observable.predict(problem.x, probe)[0]
        found[f"the FK tables of {observable.name}"] = fingerprint(predictions)

    variances = np.array([problem.covariance.diagonal(), problem.sampling_covariance.diagonal()])
    by_dataset = split_by_dataset(problem.datasets, np.sqrt(variances))
    for dataset, group, errors in zip(problem.datasets, problem.groups, by_dataset, strict=True):
        found[f"the cuts on {dataset.name}"] = fingerprint(dataset.kept + 1)
        found[f"the data of {dataset.name}"] = fingerprint(dataset.central)
        found[f"the t0 uncertainties of {dataset.name}"] = fingerprint(errors)
        found[f"the seed of {dataset.name}"] = f"{dataset.seed_name} in {group}"
    residuals = np.sqrt(variances[0]) * _weights(len(problem.data))
    return found | {"the correlations": math.log(problem.covariance.chi2(residuals))}


def fingerprint(values: Floats | Ints) -> float:
    """Return a number that moves by about δ if any one of the values changes by a share δ.

    It is a sum of their logarithms, with random weights. The logarithm is cut off smoothly, since
    a value far below the largest may be only what rounding has left of a zero.

    >>> before, after = fingerprint(np.array([1.0, 50.0])), fingerprint(np.array([1.01, 50.0]))
    >>> 0.009 < abs(after - before) < 0.02
    True
    """
    scale = 1e-6 * float(np.abs(values).max()) or 1.0
    return math.log(scale) + float(_weights(values.size) @ np.arcsinh(values.ravel() / scale))


def _weights(count: int) -> Floats:
    """Return numbers of either sign, between 1 and 2 in size. NumPy never changes this stream."""
    draws = np.random.RandomState(0).uniform(-1, 1, count)
    return np.asarray(draws + np.sign(draws))
