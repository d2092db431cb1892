"""A few numbers that stand for the contents of a problem, by which a stored fit knows it again.

They are computed from the loaded arrays, not from files. So a comment, a reordered column or a
point that is cut changes none of them. Rounding differs between machines, and changes them by far
less than `replicas.provenance.TOLERANCE`.

Stored fits hold these numbers. A change to how they are computed needs a new format version.
"""

import functools
import math
from typing import Any

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import Covariance, split_by_dataset
from n3fit.problem.inputs import Inputs
from n3fit.problem.problem import Problem
from n3fit.resources import find_operator


def fingerprints(problem: Problem, inputs: Inputs) -> dict[str, Any]:
    """Return what a fit of this problem depends on, under names that read well in a message.

    Datasets go by their names in the runcard, which stay if `nnpdf-data` renames them.
    """
    card = inputs.card
    constraints = card.positivity.posdatasets + card.integrability.integdatasets
    names = [entry.dataset for entry in card.dataset_inputs]
    names += [entry.dataset for entry in constraints]
    # A made-up PDF (1, x, 14), in which every flavour and every node counts.
    flavour = np.arange(1, 15)
    probe = 2 + np.cos(flavour * (1 + np.log(problem.x[None, :, None]) / 4))
    found: dict[str, Any] = {"the theory card": inputs.theory.recorded()}
    for name, observable in zip(names, problem.all_observables, strict=True):
        found[f"the FK tables of {name}"] = fingerprint(observable.predict(problem.x, probe)[0])
    if problem.has_photon:
        assert inputs.luxset is not None
        # The photons' last digits differ between machines, so this takes what they are made from.
        found["`luxset`"] = fingerprint(inputs.luxset.partons(np.array([0.1]), inputs.theory.q0))
        found["the photon's evolution"] = "eko" if find_operator(inputs.theory_id) else "HOPPET"
    for whole in filter(None, (inputs.unpolarised_set, inputs.luxset)):
        found |= whole.record
    response = problem.response
    if response.parameters:
        rows = response.theory_rows(problem.x, probe)
        for index, each in enumerate(response.parameters):
            # The far end of the theories' range, or 1 if the response is linear.
            value = max(each.low, each.high, key=lambda end: abs(end - each.reference))
            values = response.column("reference")
            values[index] = value if np.isfinite(value) else 1.0
            found[f"the response to {each.name}"] = fingerprint(response.rows(rows, values[None]))

    both = problem.covariance, problem.sampling_covariance
    errors = split_by_dataset(problem.datasets, np.sqrt([matrix.diagonal() for matrix in both]))
    sums = split_by_dataset(problem.datasets, np.array(list(map(_correlation_sums, both))))
    for index, dataset in enumerate(problem.datasets):
        found[f"the cuts on {names[index]}"] = fingerprint(dataset.kept + 1)
        found[f"the data of {names[index]}"] = fingerprint(dataset.central)
        found[f"the t0 uncertainties of {names[index]}"] = fingerprint(errors[index])
        # These sums all have one scale, and may be near zero, so no logarithm is taken.
        total = sums[index].ravel() @ _weights(sums[index].size)
        found[f"the correlations of {names[index]}"] = float(total)
    return found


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


def _correlation_sums(covariance: Covariance) -> Floats:
    """Return each point's sum (N,) of its correlations with all points, with random weights."""
    sigma, sums = np.sqrt(covariance.diagonal()), np.empty(covariance.size)
    scaled = _weights(covariance.size) / sigma
    for block in covariance.blocks:
        sums[block.points] = block.matrix @ scaled[block.points]
    return np.asarray(sums / sigma)


def _weights(count: int) -> Floats:
    """Return numbers of either sign, between 1 and 2 in size. NumPy never changes this stream."""
    return _first_weights(2 ** count.bit_length())[:count]


@functools.cache
def _first_weights(count: int) -> Floats:
    draws = np.random.RandomState(0).uniform(-1, 1, count)
    return np.asarray(draws + np.sign(draws))
