"""Python's `float`, which rounds correctly, is the reference."""

import numpy as np
import pytest

from n3fit.pdf.number_table import read_table

RNG = np.random.default_rng(1)
VALUES = RNG.normal(size=(900, 5)) * 10.0 ** RNG.integers(-30, 30, size=(900, 5))
VALUES[1, :2] = 0.0, -0.0


def read(lines, rows=range(900), columns=range(5)):
    text = "".join(f"{line}\n" for line in ["1e0 2e0", *lines, "---", "1.0e+00"]).encode()
    values, end = read_table(text, 8, (900, 5), np.array(rows), np.array(columns))
    assert text[end:].startswith(b"---")
    return values


def written(style):
    return [" ".join(format(value, style) for value in row) for row in VALUES]


@pytest.mark.parametrize("style", [".8e", "15.8e", "17.6E", "+.13e", ".1e"])
def test_numbers_are_read_exactly(style):
    lines = written(style)
    expected = np.array([list(map(float, line.split())) for line in lines])
    assert read(lines).tobytes() == expected.tobytes()
    assert np.array_equal(read(lines, [3, 899], [0, 4]), expected[np.ix_([3, 899], [0, 4])])


def test_exponents_may_have_three_digits():
    lines = [line.replace("E+", "E+0").replace("E-", "E-0") for line in written("16.8E")]
    assert np.array_equal(read(lines), np.loadtxt(lines))


@pytest.mark.parametrize("style", [".8e", "15.8e"])
def test_no_wrong_character_gives_a_wrong_number(style):
    lines, refused = written(style), 0
    line = lines[7]
    for place in range(len(line)):
        for character in "5-,.e x":
            lines[7] = line[:place] + character + line[place + 1 :]
            try:
                found = read(lines, [7])
            except ValueError:
                refused += 1
            else:
                assert found[0].tolist() == list(map(float, lines[7].split()))
    assert refused > 300


@pytest.mark.parametrize("style", [".8e", "15.8e"])
@pytest.mark.parametrize("change", [lambda line: f"0 {line}", lambda line: line[:-16], str.upper])
def test_an_uneven_table_is_refused(style, change):
    lines = written(style)
    lines[500] = change(lines[500])
    with pytest.raises(ValueError):  # noqa: PT011
        read(lines)
