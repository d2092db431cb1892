import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from n3fit.data import covariance
from n3fit.errors import InputError
from tests.data.builders import dataset, random_datasets


def by_definition(datasets, t0, weighted, multiplicative):
    """Sum one outer product for each independent source."""
    size, start, shifts = len(t0), 0, {}
    for each in datasets:
        for column, (kind, scales) in enumerate(zip(each.types, each.multiplicative, strict=True)):
            for i, error in enumerate(each.errors[:, column]):
                own = {"UNCORR": (each.name, column, i), "CORR": (each.name, column)}
                factor = multiplicative * t0[start + i] / each.central[i] if scales else 1
                shift = shifts.setdefault(own.get(kind, kind), np.zeros(size))
                shift[start + i] += error * factor / each.weight ** (weighted / 2)
        start += len(each.central)
    return sum(np.outer(shift, shift) for shift in shifts.values())


@given(random_datasets(), st.booleans(), st.booleans(), st.booleans())
def test_matches_the_definition(datasets, use_t0, weighted, multiplicative):
    central = np.concatenate([each.central for each in datasets])
    t0 = central + np.cos(central) if use_t0 else None
    expected = by_definition(datasets, t0 if use_t0 else central, weighted, multiplicative)
    result = covariance(datasets, t0, weighted=weighted, multiplicative=multiplicative)

    assert_allclose(result.dense(), expected, atol=1e-12)
    assert_allclose(result.diagonal(), expected.diagonal())
    assert sorted(np.concatenate([b.points for b in result.blocks])) == list(range(result.size))
    factor = np.linalg.cholesky(expected)
    for block in result.blocks:
        assert_allclose(block.cholesky, factor[np.ix_(block.points, block.points)], atol=1e-12)
    residuals = np.random.default_rng(0).normal(size=(2, 3, len(central)))
    chi2 = np.einsum("abi,ij,abj->ab", residuals, np.linalg.inv(expected), residuals)
    assert_allclose(result.chi2(residuals), chi2)
    assert_allclose(result.chi2(residuals[0, 0]), chi2[0, 0])


def test_blocks_follow_the_sources():
    stat = ("ADD", "UNCORR", [1, 1, 1])
    datasets = [
        dataset("A", [1, 1, 1], stat, ("MULT", "LUMI", [1, 0, 0])),
        dataset("B", [1, 1, 1], stat),
        dataset("C", [1, 1, 1], stat, ("ADD", "LUMI", [0, 1, 0]), ("ADD", "CORR", [0, 1, 1])),
    ]
    blocks = [block.points.tolist() for block in covariance(datasets).blocks]
    assert blocks == [[0, 7, 8], [1, 2], [3, 4, 5], [6]]


def test_one_nan_prediction_spoils_only_its_own_chi2():
    result = covariance([dataset("A", [1], ("ADD", "UNCORR", [2]))])
    assert_allclose(result.chi2(np.array([[np.nan], [4.0]])), [np.nan, 4])


@pytest.mark.parametrize(
    "sources",
    [
        [("ADD", "UNCORR", [1, 0, 1])],
        [("ADD", "CORR", [0.1, 0.7, 0.3]), ("ADD", "CORR", [0.3, -0.2, 0.9])],
        [("ADD", "CORR", [1, 1, 1]), ("ADD", "UNCORR", [3e-8] * 3)],  # Cholesky succeeds
        [("ADD", "LUMI", [1, 2, 3])],
    ],
)
def test_a_singular_covariance_names_only_the_culprit(sources):
    good = dataset("GOOD", [1, 1], ("ADD", "UNCORR", [1, 1]), ("MULT", "LUMI", [1, 1]))
    with pytest.raises(InputError, match="The covariance of BAD is singular"):
        covariance([good, dataset("BAD", [1, 1, 1], *sources)])


def test_very_different_units_are_not_singular():
    sizes = [1e-12, 1e12]
    result = covariance([dataset("A", sizes, ("ADD", "UNCORR", sizes), ("ADD", "CORR", sizes))])
    assert_allclose(result.chi2(np.array(sizes)), 2 / 3)


def test_only_multiplicative_errors_cannot_be_separated():
    with pytest.raises(InputError, match="separate_multiplicative"):
        covariance([dataset("A", [1], ("MULT", "UNCORR", [1]))], multiplicative=False)


def test_t0_must_be_finite():
    with pytest.raises(InputError, match="t0 prediction of A is not finite"):
        covariance([dataset("A", [1], ("MULT", "UNCORR", [1]))], np.array([np.nan]))
