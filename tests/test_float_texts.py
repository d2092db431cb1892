import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from n3fit.float_texts import float_texts


@given(st.lists(st.floats() | st.floats(-1e3, 1e3) | st.floats(width=32)))
def test_the_texts_are_those_of_python(values):
    assert float_texts(np.array(values)) == list(map(repr, values))
