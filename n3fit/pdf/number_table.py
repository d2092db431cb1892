"""Reading a table of numbers such as `-1.23456789e-05`, or only a part of it.

Programs write all the numbers of a table in one format. Each digit then has a known place beside
the letter e, so a matrix product reads them all. The results are exactly those of `float`: a whole
number is divided by a power of ten that a double holds exactly (Clinger, PLDI 1990).
"""

import functools
import re

import numpy as np
from numpy.typing import NDArray

from n3fit.arrays import Floats, Ints

_NUMBER = re.compile(rb"[ +-]*\d\.(\d{1,13})([eE])[-+](\d{2,3})")
#: So many numbers at a time stay in the processor's cache, and BLAS starts no threads for them.
_BATCH = 4096


def read_table(
    text: bytes, start: int, shape: tuple[int, int], rows: Ints, columns: Ints
) -> tuple[Floats, int]:
    """Return some rows and columns of the table that begins at `start`, and where it ends.

    The `rows` and the `columns` ascend. A `ValueError` says that the numbers are not evenly
    written. Those that are not wanted are not checked.

    >>> text = b"title\\n 1.50e+00 -2.00e-01\\n 3.00e+02  4.25e+00\\n"
    >>> read_table(text, 6, (2, 2), np.array([0, 1]), np.array([1]))
    (array([[-0.2 ],
           [ 4.25]]), 46)
    """
    first = _NUMBER.match(text, start)
    if not first:
        raise ValueError
    form = _format(len(first[1]), first[2], len(first[3]))
    try:
        cells, end = form.cells(text, start, shape, rows, columns)
    except IndexError:
        raise ValueError from None
    cells, values = cells.ravel(), np.empty(cells.size)
    for n in range(0, len(cells), _BATCH):
        values[n : n + _BATCH] = form.values(cells[n : n + _BATCH].view(np.uint8))
    # These are too small or too large for an exact power of ten, or have a stray character.
    hard = np.flatnonzero(np.isnan(values))
    values[hard] = cells[hard].view(f"S{cells.itemsize}").astype(float)
    return values.reshape(len(rows), len(columns)), end


class _Format:
    """Numbers of one form. Each is taken with a sign or a blank before it, and a blank after it."""

    def __init__(self, decimals: int, letter: bytes, exponent_digits: int) -> None:
        least, most = (
            np.frombuffer(b"%b%b.%b%b%b%b%b" % parts, np.uint8)
            for parts in (
                (b"\n", b"0", b"0" * decimals, letter, b"+", b"0" * exponent_digits, b"\n"),
                (b"-", b"9", b"9" * decimals, letter, b"-", b"9" * exponent_digits, b" "),
            )
        )
        self._letter, self._letter_place, self._width = letter[0], decimals + 3, len(least)
        self._least, self._ranges = np.tile(least, _BATCH), np.tile(most - least, _BATCH)

        # By the number's sign, the exponent's sign and the exponent: what divides the digits.
        signs = np.full(ord("-") - ord("\n") + 1, np.nan)
        signs[[ord(sign) - ord("\n") for sign in "\n +-"]] = 1, 1, 1, -1
        exponents = np.arange(10**exponent_digits)
        powers = np.full((3, len(exponents)), np.nan)
        for power in range(23):
            powers[0, exponents == decimals - power] = float(10**power)
            powers[2, exponents == power - decimals] = float(10**power)
        self._divisors = np.outer(signs, powers).ravel()

        # What each character adds to the last seven digits, to the others, and to the place among
        # the divisors. Single precision is exact for seven digits.
        self._weights = np.zeros((3, self._width), np.float32)
        for n, place in enumerate([*range(decimals + 2, 2, -1), 1]):
            self._weights[n // 7, place] = 10 ** (n % 7)
        self._weights[2, 0] = powers.size
        self._weights[2, self._letter_place + 1 : -1] = 10 ** np.arange(exponent_digits, -1, -1)

    def cells(
        self, text: bytes, start: int, shape: tuple[int, int], rows: Ints, columns: Ints
    ) -> tuple[NDArray[np.void], int]:
        """Return the characters of each wanted number as one item, and where the table ends."""
        line, item = text[start : text.index(b"\n", start) + 1], f"V{self._width}"
        places = np.flatnonzero(np.frombuffer(line, np.uint8) == self._letter) - self._letter_place
        if not len(places) == len(line.split()) == shape[1]:
            raise ValueError
        end, (step, *other_steps) = start + shape[0] * len(line), set(np.diff(places)) or {0}
        if not other_steps and text[start + len(line) - 1 : end : len(line)] == b"\n" * shape[0]:
            cells = np.ndarray(shape, item, text, start + places[0], (len(line), step))
            cells = cells if len(rows) == shape[0] else cells[rows]
            return cells if len(columns) == shape[1] else cells[:, columns], end

        # The numbers differ in length, as when a positive one has no blank for a sign.
        characters, count = np.frombuffer(text, np.uint8), shape[0] * shape[1]
        found = np.flatnonzero(characters[start : start + count * self._width] == self._letter)
        letters, gaps = found[:count].reshape(shape), np.diff(found[:count])
        offset = start - self._letter_place
        ends = offset + letters[:, -1] + self._width
        is_close = self._width - 1 <= gaps.min() and gaps.max() <= self._width
        if not (is_close and (characters[ends - 1] == ord("\n")).all()):
            raise ValueError
        cells = np.ndarray(len(text) - self._width + 1, item, text, strides=(1,))
        return cells[offset + letters.take(columns, axis=1).take(rows, axis=0)], int(ends[-1])

    def values(self, cells: NDArray[np.uint8]) -> Floats:
        """Read the characters of up to `_BATCH` numbers. It is NaN for those that are hard."""
        digits = cells - self._least[: len(cells)]
        if (digits > self._ranges[: len(cells)]).any():
            raise ValueError
        low, high, place = self._weights @ digits.reshape(-1, self._width).astype(np.float32).T
        return np.asarray((high * np.float64(1e7) + low) / self._divisors.take(place.astype(int)))


_format = functools.lru_cache(8)(_Format)
