"""Large blocks against dense linear algebra, and the memory that they take."""

import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from n3fit.data import LargeBlock, StructuredMatrix, covariance, eigenmodes, pseudodata
from n3fit.data.fake import theory_noise
from n3fit.errors import InputError
from tests.data.builders import dataset
from tests.data.test_covariance import by_definition


def big(size, parts=0, wide=0, *, name="BIG", seed=0):
    """Each of the `parts` has a source of its own, and their points are interleaved."""
    random = np.random.default_rng(seed)
    part = random.integers(parts + 1, size=size)
    sources = [("ADD", "UNCORR", random.uniform(0.1, 1, size))]
    sources += [("ADD", "CORR", random.normal(size=size) * (part == n)) for n in range(parts)]
    sources += [("MULT", kind, random.normal(size=size)) for kind in ["LUMI", "CORR"][:wide]]
    return dataset(name, random.uniform(5, 9, size), *sources)


#: Its points have no uncorrelated error, and it shares a source.
SMALL = dataset(
    "SMALL", [1, 2], ("ADD", "CORR", [1, 2]), ("ADD", "CORR", [1, -1]), ("MULT", "LUMI", [1, 1])
)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([0, 3, 20]), st.integers(0, 2), st.booleans())
def test_a_large_block_agrees_with_dense_linear_algebra(seed, parts, wide, has_theory):
    random, datasets = np.random.default_rng(seed), [big(60, parts, wide, seed=seed), SMALL]
    central = np.concatenate([each.central for each in datasets])
    expected, theory = by_definition(datasets, central, True, True), None
    if has_theory:
        shifts, users = random.normal(size=(62, 2)), np.zeros((62, 62))
        users[np.ix_([3, 7, 61], [3, 7, 61])] = 1
        theory, expected = StructuredMatrix.of_shifts(shifts) + users, expected + users
        expected += shifts @ shifts.T
    with patch.multiple("n3fit.data.blocks", WHOLE_DATASET=10, _STEP=7):
        whole = covariance(datasets).plus(theory)
        assert isinstance(whole.blocks[0], LargeBlock)
        replica = pseudodata(datasets, whole, seed, groups=["ALL"] * 2)
    assert_allclose(replica, pseudodata(datasets, whole.of(expected), seed, groups=["ALL"] * 2))

    kept = random.random(62) < 0.6
    for found, matrix in ((whole, expected), (whole.select(kept), expected[np.ix_(kept, kept)])):
        residuals, modes = random.normal(size=len(matrix)), eigenmodes(found)
        assert_allclose(found.dense(), matrix, atol=1e-12)
        assert_allclose(found.diagonal(), matrix.diagonal())
        assert_allclose(found.chi2(residuals), residuals @ np.linalg.solve(matrix, residuals))
        assert_allclose(found.log_determinant(), np.linalg.slogdet(matrix)[1])
        assert_allclose(modes.rotate(modes.rotate(matrix).T), np.diag(modes.values), atol=1e-9)
        block = found.blocks[0]
        columns = matrix[block.points]
        assert_allclose(block.unwhiten(block.whiten(columns)), columns, atol=1e-9)


@pytest.mark.parametrize(("parts", "wide"), [(0, 0), (0, 2), (10, 1)])
def test_30000_points_take_megabytes(parts, wide):
    datasets = [big(30_000, parts, wide), SMALL]
    tracemalloc.start()
    try:
        matrix = covariance(datasets).plus(StructuredMatrix.of_shifts(np.ones((30_002, wide))))
        replica = pseudodata(datasets, matrix, 1, groups=["ALL"] * 2)
        noise = replica - np.concatenate([each.central for each in datasets])
        modes, odd = eigenmodes(matrix), np.arange(30_002) % 2 == 1
        chi2s = [
            matrix.chi2(noise),
            np.sum(modes.rotate(noise) ** 2 / modes.values),
            2 * matrix.select(odd).chi2(noise[odd]),
        ]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert chi2s == pytest.approx([30_002] * 3, abs=4 * np.sqrt(4 * 30_002))
    assert peak < 100e6  # One dense matrix would take 7.2e9 bytes.


def test_many_small_datasets_that_share_a_source():
    datasets = [big(100, wide=2, name=f"D{n}", seed=n) for n in range(70)]
    (block,) = covariance(datasets).blocks
    assert block.matrix.left.shape == (7_000, 1)
    assert block.matrix.sparse_part.nnz == 70 * 100**2


def test_points_without_an_error_of_their_own():
    def with_one(size):
        stat = np.arange(size) > 0
        return dataset("BIG", np.ones(size), ("ADD", "UNCORR", stat), ("ADD", "CORR", [1] * size))

    # The first point fixes the systematic, which explains the others.
    with patch("n3fit.data.blocks.WHOLE_DATASET", 10):
        assert covariance([with_one(50)]).chi2(np.full(50, 3.0)) == pytest.approx(9)
    with pytest.raises(InputError, match="Some points of BIG, or combinations of them, have no"):
        covariance([SMALL, with_one(7_000)])


def test_a_large_matrix_without_structure_is_refused():
    neighbours = [("ADD", "CORR", np.eye(40)[n] + np.eye(40)[n + 1]) for n in range(39)]
    chain = dataset("CHAIN", np.ones(40), ("ADD", "UNCORR", np.ones(40)), *neighbours)
    with (
        patch.multiple("n3fit.data.blocks", WHOLE_DATASET=10, MAX_DENSE=30),
        pytest.raises(InputError, match=r"of CHAIN ties 40 points .* GB\. The limit is 30 points"),
    ):
        covariance([chain])


def test_theory_noise_of_shifts_and_a_users_matrix():
    shifts, users = np.array([[1.0], [2.0], [0.0]]), np.array([[0, 0, 0], [0, 1, 1], [0, 1, 2.0]])
    matrix = StructuredMatrix.of_shifts(shifts) + users
    draws = np.array([theory_noise(matrix, seed) for seed in range(500)])
    assert_allclose(np.cov(draws.T), shifts @ shifts.T + users, rtol=0.2, atol=0.2)
