"""Writing many numbers as text: what `%15.8e` gives, in a twentieth of the time.

A set of 100 replicas has 14 million numbers. Each is put together from four pieces of four
characters, which are looked up in tables: `-1.2`, `3456`, `789e` and `-05 `. A positive number
has a blank for its sign, so that a reader can find any number without a search.
"""

import numpy as np

from n3fit.arrays import Floats

#: So many rows at a time stay in the processor's cache.
_ROWS = 1000
_EXPONENTS = range(-99, 100)
_PIECES = tuple(
    np.array(texts, "S4").view(np.uint32)
    for texts in (
        [f"{sign}{n // 10}.{n % 10}" for sign in " -" for n in range(100)],
        [f"{n:04d}" for n in range(10_000)],
        [f"{n:03d}e" for n in range(1000)],
        [f"{n:+03d} " for n in _EXPONENTS],
    )
)
#: By exponent, the factor that puts all nine digits before the point.
_SCALES = np.array([float(f"1e{8 - n}") for n in _EXPONENTS])


def rows_text(rows: Floats) -> bytes:
    """Return a line for each row of a table (rows, columns), with spaces between the numbers.

    >>> rows_text(np.array([[1 / 3, -250.0], [0.0, 6e-12]])).splitlines()
    [b' 3.33333333e-01 -2.50000000e+02', b' 0.00000000e+00  6.00000000e-12']
    """
    return b"".join([_text(rows[n : n + _ROWS]) for n in range(0, len(rows), _ROWS)])


def _text(rows: Floats) -> bytes:
    values = np.asarray(rows, float).ravel()
    sizes = np.abs(values)
    exponents = np.floor(np.log10(sizes + (sizes == 0)))
    if not np.abs(exponents).max() < _EXPONENTS[-1]:  # NaN, or longer than the pieces
        line = b" ".join([b"%15.8e"] * rows.shape[1]) + b"\n"
        return line * len(rows) % tuple(values.tolist())

    places = exponents.astype(int) - _EXPONENTS[0]
    scaled = sizes * _SCALES.take(places, mode="clip")
    rounded = np.rint(scaled)
    digits = rounded.astype(np.int32)
    first_six, first_two = digits // 1000, digits // 10**7
    indices = (
        first_two + np.int32(100) * np.signbit(values),
        first_six - 10_000 * first_two,
        digits - 1000 * first_six,
        places,
    )
    cells = np.empty((len(values), 4), np.uint32)
    for column, (pieces, index) in enumerate(zip(_PIECES, indices, strict=True)):
        cells[:, column] = pieces.take(index, mode="clip")

    # `scaled` is itself rounded, by up to 3e-7. Python writes the few for which that might matter.
    is_near_tie = np.abs(scaled - rounded) > 0.5 - 1e-5
    has_other_exponent = (digits >= 10**9) | ((scaled < 10**8) & (sizes > 0))
    for n in np.flatnonzero(is_near_tie | has_other_exponent):
        cells.view("S16")[n] = f"{values[n]:15.8e} "
    cells.view(np.uint8).reshape(len(rows), -1)[:, -1] = ord("\n")
    return cells.tobytes()
