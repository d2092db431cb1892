"""Many floats as text, in the fewest digits that give each one back exactly."""

from collections.abc import Callable

import numpy as np
from pydantic import TypeAdapter

from n3fit.arrays import Floats

_AS_JSON = TypeAdapter(list[float]).dump_json


def float_texts(values: Floats, spell: Callable[[float], str] = repr) -> list[str]:
    """Return the `repr` of each of the values (n,). Pydantic finds those digits ten times as fast.

    Formats differ in how they write an exponent, NaN and infinity, so `spell` writes these.

    >>> float_texts(np.array([0.1, -2.0, 3e-7]))
    ['0.1', '-2.0', '3e-07']
    """
    numbers, sizes = values.tolist(), np.abs(values, dtype=float)
    texts = _AS_JSON(numbers).decode()[1:-1].split(",") if numbers else []
    is_plain = (sizes == 0) | ((sizes >= 1e-4) & (sizes < 1e15))
    for place in np.flatnonzero(~is_plain).tolist():
        texts[place] = spell(numbers[place])
    return texts
