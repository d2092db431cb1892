"""Skipping the zeros of a matrix. A measurement depends only on the PDF above its own x."""

from itertools import pairwise

import numpy as np

from n3fit.arrays import Floats

#: Bands begin at multiples of this many rows.
GRAIN = 12
#: One more product costs about as much as this many entries of the matrix.
OVERHEAD = 12_000


def split_bands(matrix: Floats) -> list[Floats]:
    """Split into bands of consecutive rows, each without its leading columns of zeros."""
    rows, columns = matrix.shape
    is_set = matrix != 0
    widths = np.where(is_set.any(axis=1), columns - is_set.argmax(axis=1), 1)
    edges = [*range(0, rows, GRAIN), rows]
    # The cheapest cover of the rows before each edge: its cost, and its own edges.
    covers: dict[int, tuple[int, list[int]]] = {0: (0, [0])}
    for end in edges[1:]:
        covers[end] = min(
            (cost + OVERHEAD + (end - start) * int(widths[start:end].max()), [*path, end])
            for start, (cost, path) in covers.items()
        )
    path = covers[rows][1]
    return [matrix[start:end, columns - widths[start:end].max() :] for start, end in pairwise(path)]
