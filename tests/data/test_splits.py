import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from n3fit.data import split_modes, split_points
from tests.data.builders import dataset

seeds = st.integers(0, 2**31)


def flat(size):
    return dataset("A", [1] * size, ("ADD", "UNCORR", [1] * size))


@given(st.integers(1, 50), st.sampled_from([0.25, 0.75, 1]), seeds)
def test_modes_are_shared_out_and_small_ones_dropped(size, fraction, seed):
    values = np.linspace(0.1, 2, size)
    split = split_modes(values, fraction, 0, seed)
    assert split.training.sum() == size * fraction // 1
    assert (split.training != split.validation).all()
    floored = split_modes(values, fraction, 0.5, seed)
    assert (floored.training == split.training & (values >= 0.5)).all()
    assert (floored.validation == split.validation & (values >= 0.5)).all()


@given(seeds)
def test_each_dataset_has_its_own_fraction(seed):
    split = split_points([flat(10), flat(4), flat(7)], [0.75, 1, 0.5], ("X", "Y", "X"), seed)
    assert [part.sum() for part in np.split(split.training, [10, 14])] == [7, 4, 3]
    assert (split.training != split.validation).all()


def test_a_single_point_trains_with_probability_frac():
    trained = [split_points([flat(1)], [0.75], ("X",), seed).training[0] for seed in range(1000)]
    assert abs(np.mean(trained) - 0.75) < 0.05
