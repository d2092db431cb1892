import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from n3fit.theory import FKTable, grid_indices, merge_grids
from n3fit.theory.sums import add_tables

GRID = np.geomspace(1e-4, 1, 9)
seeds = st.integers(0, 2**32 - 1)


def random_table(rng, hadrons, bins=4):
    x = np.sort(rng.choice(GRID, rng.integers(1, 6), replace=False))
    channels = rng.integers(0, 4, (rng.integers(1, 7), hadrons))
    return FKTable(x, channels, rng.normal(size=(bins, len(channels), *[len(x)] * hadrons)))


def by_formula(table, xf):
    on_grid = xf[:, np.isin(GRID, table.x)]
    factors = [on_grid[:, :, ids] for ids in table.channels.T]
    return np.einsum(
        "ncij,mic,mjc->mn" if table.hadronic else "nci,mic->mn", table.values, *factors
    )


@given(seeds, st.sampled_from([1, 2]))
def test_convolution_follows_the_formula(seed, hadrons):
    rng = np.random.default_rng(seed)
    table, xf = random_table(rng, hadrons), rng.normal(size=(3, len(GRID), 14))
    np.testing.assert_allclose(table.convolve(GRID, xf), by_formula(table, xf), atol=1e-12)


@given(seeds, st.sampled_from([1, 2]))
def test_adding_tables_adds_their_predictions(seed, hadrons):
    rng = np.random.default_rng(seed)
    xf = rng.normal(size=(2, len(GRID), 14))
    parts = [
        (random_table(rng, hadrons), rng.permutation([-1, 0, 1, 2]), rng.normal(size=4))
        for _ in range(3)
    ]
    expected = sum((by_formula(t, xf) * f)[:, np.argsort(rows)[1:]] for t, rows, f in parts)
    total = add_tables(parts, 3)
    np.testing.assert_allclose(total.convolve(GRID, xf), expected, atol=1e-12)
    assert (total.channels[:, 0] <= total.channels[:, -1]).all()


def test_zero_channels_are_dropped():
    table = FKTable(GRID[:1], np.array([[1], [2]]), np.array([[[0.0], [1.0]], [[1.0], [1.0]]]))
    assert add_tables([(table, np.array([0, -1]), np.ones(2))], 1).channels.tolist() == [[2]]


def test_nodes_that_differ_by_rounding_are_one():
    x = merge_grids([GRID, GRID * (1 + 1e-13), np.array([2e-4])])
    assert len(x) == len(GRID) + 1
    assert grid_indices(x, GRID * (1 + 1e-13)).tolist() == [0, *range(2, 10)]
    with pytest.raises(ValueError, match="lacks nodes"):
        grid_indices(GRID, np.array([2e-4]))
