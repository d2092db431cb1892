"""Reading a table of numbers such as `-1.23456789e-05`, or only a part of it.

Programs write all the numbers of a table in one format. Each digit then has a known place beside
the letter e, so a matrix product reads them all. The results are exactly those of `float`: a whole
number is divided by a power of ten that a double holds exactly (Clinger, PLDI 1990).
"""

import functools
import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from n3fit.arrays import Floats, Ints

_NUMBER = re.compile(rb"[ +-]*\d\.(\d{1,13})([eE])[-+](\d{2,3})")
#: So many numbers at a time stay in the processor's cache, and BLAS starts no threads for them.
_BATCH = 4096


def read_table(
    text: bytes, start: int, shape: tuple[int, int], rows: Ints, columns: Ints
) -> tuple[Floats, int]:
    """Return some rows and columns of the table that begins at `start`, and where it ends.

    A `ValueError` says that its numbers are not evenly written. The others are not checked.

    >>> text = b"title\\n 1.50e+00 -2.00e-01\\n 3.00e+02  4.25e+00\\n"
    >>> read_table(text, 6, (2, 2), np.array([0, 1]), np.array([1]))
    (array([[-0.2 ],
           [ 4.25]]), 44)
    """
    first = _NUMBER.match(text, start)
    if not first:
        raise ValueError
    form = _format(len(first[1]), first[2], len(first[3]))
    characters = np.frombuffer(text, np.uint8)
    try:
        letters, end = form.letters(text, start, shape, rows, columns)
        # One item for each place in the text, which has all the characters of a number from there.
        windows = sliding_window_view(characters, form.width).view(f"V{form.width}")[:, 0]
        places = letters.ravel() - form.letter_place
        values = np.empty(len(places))
        for n in range(0, len(places), _BATCH):
            cells = windows[places[n : n + _BATCH]].view(np.uint8)
            values[n : n + _BATCH] = form.values(cells)
    except IndexError:
        raise ValueError from None
    # These are too small or too large for an exact power of ten, or have a stray character.
    hard = np.flatnonzero(np.isnan(values))
    values[hard] = windows[places[hard]].view(f"S{form.width}").astype(float)
    return values.reshape(letters.shape), end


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
        self._letter, self.letter_place, self.width = letter[0], decimals + 3, len(least)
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
        self._weights = np.zeros((3, self.width), np.float32)
        for n, place in enumerate([*range(decimals + 2, 2, -1), 1]):
            self._weights[n // 7, place] = 10 ** (n % 7)
        self._weights[2, 0] = powers.size
        self._weights[2, self.letter_place + 1 : -1] = 10 ** np.arange(exponent_digits, -1, -1)

    def letters(
        self, text: bytes, start: int, shape: tuple[int, int], rows: Ints, columns: Ints
    ) -> tuple[Ints, int]:
        """Return where the e of each wanted number stands, and where the table ends."""
        characters, count = np.frombuffer(text, np.uint8), shape[0] * shape[1]
        line = text[start : text.index(b"\n", start) + 1]
        end = start + shape[0] * len(line)
        first_row = start + np.flatnonzero(np.frombuffer(line, np.uint8) == self._letter)
        if not len(first_row) == len(line.split()) == shape[1]:
            raise ValueError
        if text[start + len(line) - 1 : end : len(line)] == b"\n" * shape[0]:
            return len(line) * rows[:, None] + first_row[columns], end

        # The lines differ in length, as when a positive number has no blank for a sign.
        found = np.flatnonzero(characters[start : start + count * self.width] == self._letter)
        letters, gaps = found[:count].reshape(shape), np.diff(found[:count])
        ends = start + letters[:, -1] + self.width - self.letter_place
        is_close = self.width - 1 <= gaps.min() and gaps.max() <= self.width
        if not (is_close and (characters[ends - 1] == ord("\n")).all()):
            raise ValueError
        return start + letters.take(columns, axis=1).take(rows, axis=0), int(ends[-1])

    def values(self, cells: NDArray[np.uint8]) -> Floats:
        """Read the characters of up to `_BATCH` numbers. It is NaN for those that are hard."""
        digits = cells - self._least[: len(cells)]
        if (digits > self._ranges[: len(cells)]).any():
            raise ValueError
        low, high, place = self._weights @ digits.reshape(-1, self.width).astype(np.float32).T
        return np.asarray((high * np.float64(1e7) + low) / self._divisors.take(place.astype(int)))


_format = functools.lru_cache(8)(_Format)
