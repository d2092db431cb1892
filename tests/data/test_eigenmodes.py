import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose

from n3fit.data import covariance, eigenmodes
from tests.data.builders import dataset, random_datasets


@given(random_datasets())
def test_modes_are_uncorrelated_with_variance_lambda(datasets):
    result = covariance(datasets)
    modes, matrix = eigenmodes(result), result.dense()
    sigma = np.sqrt(matrix.diagonal())
    assert_allclose(modes.values, np.linalg.eigvalsh(matrix / np.outer(sigma, sigma)))
    assert_allclose(modes.rotate(modes.rotate(matrix).T), np.diag(modes.values), atol=1e-12)


def test_two_points_by_hand():
    pair = dataset("A", [1, 1], ("ADD", "UNCORR", [1, 1]), ("ADD", "CORR", [1, 1]))
    modes = eigenmodes(covariance([pair]))
    assert_allclose(modes.values, [0.5, 1.5])
    assert_allclose(modes.blocks[0].rotation, [[0.5, -0.5], [0.5, 0.5]])
