import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from n3fit.data.structured import StructuredMatrix, as_array, with_column


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 5), st.integers(0, 3))
def test_it_acts_as_the_array_that_it_stands_for(seed, m, n, rank):
    normal = np.random.default_rng(seed).normal

    def both(rows, columns):
        entries = normal(size=(rows, columns)).clip(0)
        left, right = normal(size=(rows, rank)), normal(size=(rank, columns))
        return StructuredMatrix.of(entries, left, right), entries + left @ right

    (a, dense_a), (b, dense_b) = both(m, n), both(n, m)
    rows, columns, stack = normal(size=m) > 0, normal(size=n) > 0, normal(size=(2, 3, m))
    column = normal(size=m)
    for operation in (
        lambda a, b: a @ b,
        lambda a, b: a @ dense_b,
        lambda a, b: stack @ a,
        lambda a, b: dense_a + a + 2.5 * b.T,
        lambda a, b: a / column[:, None],
        lambda a, b: a[rows],
        lambda a, b: a[np.ix_(rows, columns)],
        lambda a, b: (a @ b).diagonal(),
        lambda a, b: with_column(a, column),
    ):
        assert_allclose(as_array(operation(a, b)), operation(dense_a, dense_b), atol=1e-9)
