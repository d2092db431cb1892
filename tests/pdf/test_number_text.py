"""Python's own formatting, which rounds correctly, is the reference."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from n3fit.pdf.number_text import rows_text


def check(rows):
    expected = [" ".join(f"{value:15.8e}" for value in row) + "\n" for row in rows.tolist()]
    assert rows_text(rows).decode().splitlines(keepends=True) == expected


@given(st.lists(st.floats() | st.floats(-1e3, 1e3), min_size=1, max_size=4))
def test_any_numbers_are_written_as_by_python(values):
    check(np.array([values]))


def test_ties_and_powers_of_ten_are_rounded_as_by_python():
    rng = np.random.default_rng(1)
    digits = [*map(str, rng.integers(10**8, 10**9, 20)), "999999999"]
    texts = [f"0.{each}5e{power}" for each in digits for power in range(-96, 98)]
    values = np.array([*texts, *(f"1e{power}" for power in range(-97, 98)), "0"], float)
    neighbours = [values * (1 + step) for step in (-1e-12, -2e-16, 0, 3e-16, 1e-12)]
    check(np.column_stack([*neighbours, -values]))


def test_single_precision_is_written_by_its_exact_value():
    check(np.random.default_rng(2).standard_cauchy((50, 14)).astype(np.float32))
