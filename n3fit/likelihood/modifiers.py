"""The gradient of a pyhf model in closed form (CERN-OPEN-2012-016, with pyhf's interpolations).

pyhf takes differences, or has JAX compile it for longer than all the fits take.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse, special

from n3fit.arrays import Floats
from n3fit.likelihood.base import poisson_cost
from n3fit.likelihood.templates import smooth_abs

_POWERS = np.arange(1, 7)
#: From a polynomial's value − 1 and two derivatives, at 1 and then at −1, to its coefficients.
_SPLICE = np.linalg.inv(
    [special.perm(_POWERS, n) * at ** (_POWERS - n) for at in (1.0, -1.0) for n in range(3)]
)


@dataclass
class _Cells:
    """A cell is one sample in one bin. Its yield is (nominal + shifts) × factors."""

    bins: list[int] = field(default_factory=list)
    nominal: list[float] = field(default_factory=list)
    #: (cell, parameter, nominal, high, low) of `histosys`.
    shifts: list[tuple[float, ...]] = field(default_factory=list)
    #: (cell, parameter, high, low) of `normsys`.
    norms: list[tuple[float, ...]] = field(default_factory=list)
    #: (cell, parameter) of all others, whose parameter is the factor.
    scalings: list[tuple[int, int]] = field(default_factory=list)


def _collect(model: Any) -> _Cells:
    config, found = model.config, _Cells()
    # For a modifier with a parameter a bin: how many the earlier channels have taken.
    taken: Counter[str] = Counter()
    for channel in sorted(model.spec["channels"], key=lambda each: each["name"]):
        bins, binwise = range(config.nmaindata)[config.channel_slices[channel["name"]]], set()
        for sample in channel["samples"]:
            cells = range(len(found.bins), len(found.bins) + len(bins))
            found.bins += bins
            found.nominal += sample["data"]
            for modifier in sample["modifiers"]:
                name, kind, data = modifier["name"], modifier["type"], modifier["data"]
                first = config.par_slice(name).start
                if kind == "histosys":
                    rows = zip(cells, sample["data"], data["hi_data"], data["lo_data"], strict=True)
                    found.shifts += [(cell, first, *yields) for cell, *yields in rows]
                elif kind == "normsys":
                    found.norms += [(cell, first, data["hi"], data["lo"]) for cell in cells]
                elif kind in ("normfactor", "lumi"):
                    found.scalings += [(cell, first) for cell in cells]
                else:
                    found.scalings += [(c, first + taken[name] + n) for n, c in enumerate(cells)]
                    if kind != "shapefactor":  # Channels share that one's parameters.
                        binwise.add(name)
        taken.update(dict.fromkeys(binwise, len(bins)))
    return found


class Modifiers:
    def __init__(self, model: Any) -> None:
        config, found = model.config, _collect(model)
        self._size, shape = config.nmaindata, (len(found.bins), config.npars)
        self._bins, self._nominal = np.array(found.bins), np.array(found.nominal, float)

        cell, place, middle, high, low = np.reshape(found.shifts, (-1, 5)).T
        self._slope, self._bend = (
            sparse.csr_array((values, (cell.astype(int), place.astype(int))), shape)
            for values in ((high - low) / 2, (high + low) / 2 - middle)
        )
        norm, scaling = np.reshape(found.norms, (-1, 4)), np.reshape(found.scalings, (-1, 2))
        self._cells, self._places = np.vstack([norm[:, :2], scaling]).astype(int).T
        self._logs = np.log(norm[:, 2:].T) * [[1], [-1]]
        ends = [
            each * log**n - (n == 0)
            for each, log in zip(norm[:, 2:].T, self._logs, strict=True)
            for n in range(3)
        ]
        self._coefficients = _SPLICE @ ends

        # Each subsidiary measurement has a parameter, and either a width or a number of events.
        sets = [(config.par_slice(name), config.param_set(name)) for name in config.auxdata_order]
        self._measured = np.array([n for own, _ in sets for n in range(own.start, own.stop)], int)
        self._is_count = np.array(
            [s.pdf_type == "poisson" for _, s in sets for _ in s.auxdata], bool
        )
        sizes = (
            getattr(s, "factors", None) or getattr(s, "sigmas", [1] * len(s.auxdata))
            for _, s in sets
        )
        self._sizes = np.array([size for each in sizes for size in each], float)

    def __call__(self, point: Floats, observed: Floats) -> tuple[float, Floats]:
        """Return −ln L, from 0 for a perfect fit, and its gradient."""
        even, sign, _ = smooth_abs(point / 2)
        base = self._nominal + self._slope @ point + self._bend @ (2 * even)
        factors, slopes = self._factors(point)
        # So small a factor changes no yield, and dividing by it gives the product of the others.
        factors[factors == 0] = 1e-100
        product = np.ones(len(base))
        np.multiply.at(product, self._cells, factors)
        cost, excess = _poisson(
            observed[: self._size], np.bincount(self._bins, base * product, self._size)
        )
        weights = excess[self._bins] * product
        gradient = weights @ self._slope + weights @ self._bend * sign
        gradient += np.bincount(
            self._places, (weights * base)[self._cells] * slopes / factors, len(point)
        )

        values, data, counts = point[self._measured], observed[self._size :], self._is_count
        pulls = np.where(counts, 0, (values - data) / self._sizes)
        gradient[self._measured] += pulls / self._sizes
        counted, excess = _poisson(data[counts], (values * self._sizes)[counts])
        gradient[self._measured[counts]] += excess * self._sizes[counts]
        return cost + counted + float(pulls @ pulls) / 2, gradient

    def _factors(self, point: Floats) -> tuple[Floats, Floats]:
        """Return each factor and its derivative: the log-normal ones, then mere parameters."""
        alpha, plain = np.split(point[self._places], [self._logs.shape[1]])
        log = np.where(alpha > 0, *self._logs)
        power, inside = np.exp(alpha * log), abs(alpha) < 1
        spliced = np.polynomial.polynomial.polyval(alpha, self._coefficients, tensor=False)
        slope = np.polynomial.polynomial.polyval(
            alpha, _POWERS[:, None] * self._coefficients, tensor=False
        )
        return (
            np.concatenate([np.where(inside, 1 + alpha * spliced, power), plain]),
            np.concatenate([np.where(inside, slope, log * power), np.ones(len(plain))]),
        )


def _poisson(data: Floats, expected: Any) -> tuple[float, Floats]:
    """Return −ln L from its least, and its derivative in each expectation."""
    with np.errstate(all="ignore"):
        slopes = np.where(data > 0, (expected - data) / expected, 1)
    return float(poisson_cost(data, expected).sum()), slopes
