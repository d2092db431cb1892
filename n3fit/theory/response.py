"""How the predictions respond to the parameters θ of the theory, such as α_s.

A *row* is one bin of an observable's numerator or denominator. Each term of the response is a power
of one parameter, times rows that the FK tables give for the same PDF::

    rows(θ) = rows(θ₀) + Σ_m (θ_k − θ₀_k)^p  K_m  Σ_j W_mj rows_j

The term m has its own parameter k and power p. θ₀ are the values in the fit's theory, which is
j = 0, and the other j are varied theories. To interpolate between theories, K is 1 and W has the
coefficients of the polynomial through them all. A factor on the predictions has p = 1, and only
the fit's theory. A shift is a factor on the denominator, or on 1, that is added to the numerator.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.theory.fktable import Observable, common_grid


def observable_rows(observables: Iterable[Observable], x: Floats, xf: Floats) -> Floats:
    """Return (M, rows) for M PDFs: the numerator, then any denominator, of each observable."""
    sides = [side for each in observables for side in each.sides(x, xf)]
    return np.hstack([np.zeros((len(xf), 0)), *(side for side in sides if side is not None)])


def rows_of_points(observables: Iterable[Observable]) -> tuple[Ints, Ints]:
    """Return the row of each point's numerator, and that of its denominator.

    Where there is no denominator, its index is one past the last row: append a 1 there.
    """
    numerators, denominators, count = [], [], 0
    for observable in observables:
        above = observable.numerator[0].bins
        below = observable.denominator[0].bins if observable.denominator else 0
        numerators.append(count + np.arange(above))
        denominators.append(np.full(above, count + above + np.arange(below) if below else -1))
        count += above + below
    return np.concatenate(numerators), np.concatenate(denominators) % (count + 1)


@dataclass(frozen=True)
class Term:
    """One m of the formula."""

    #: k and p.
    parameter: int
    power: int
    #: W (theories,), and K (rows,).
    mixing: Floats
    factors: Floats
    #: (rows,): the row that each factor multiplies. It is the row itself, except for a shift.
    sources: Ints


@dataclass(frozen=True)
class Parameter:
    name: str
    #: θ₀
    reference: float = 0.0
    #: The prior. Its width is infinite if there is none.
    centre: float = 0.0
    width: float = np.inf
    #: The range of the theories, if it is interpolated.
    low: float = -np.inf
    high: float = np.inf
    #: Solvers count θ − θ₀ in this unit, in which a fit's result is at most of order 1.
    unit: float = 1.0


@dataclass(frozen=True)
class Response:
    """K parameters, and what they do to N data points. A fit without any has an empty one."""

    parameters: tuple[Parameter, ...] = ()
    terms: tuple[Term, ...] = ()
    #: The tables of each dataset in each theory. The first theory is the fit's own.
    theories: tuple[tuple[Observable, ...], ...] = ()
    #: (K, K): the inverse covariance that the data alone give the parameters, at the t0 PDF.
    information: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def x(self) -> Floats:
        """The nodes of all the `theories`."""
        return common_grid(chain.from_iterable(self.theories))

    def column(self, key: str) -> Floats:
        """Return one attribute (K,) of all the parameters."""
        return np.array([getattr(parameter, key) for parameter in self.parameters], float)

    def theory_rows(self, x: Floats, xf: Floats) -> Floats:
        """Return rows_j (theories, M, rows + 1) for M PDFs. The last row is the constant 1."""
        rows = np.array([observable_rows(theory, x, xf) for theory in self.theories])
        return np.pad(rows, [(0, 0), (0, 0), (0, 1)], constant_values=1)

    def term_rows(self, theory_rows: Floats) -> Iterator[tuple[Term, Floats]]:
        """Yield each term, with what multiplies its power of the parameter (M, rows)."""
        for term in self.terms:
            used = np.flatnonzero(term.mixing)
            mixed = np.tensordot(term.mixing[used], theory_rows[used], 1)
            yield term, term.factors * mixed[:, term.sources]

    def rows(self, theory_rows: Floats, values: Floats) -> Floats:
        """Return rows(θ) (M, rows) for `values` (M, K). Either argument may have M = 1."""
        changes, rows = values - self.column("reference"), theory_rows[0, :, :-1]
        for term, term_rows in self.term_rows(theory_rows):
            rows = rows + changes[:, term.parameter, None] ** term.power * term_rows
        return rows

    def predict(self, theory_rows: Floats, values: Floats) -> Floats:
        """Return the predictions (M, N)."""
        above, below = rows_of_points(self.theories[0])
        rows = np.pad(self.rows(theory_rows, values), [(0, 0), (0, 1)], constant_values=1)
        return np.asarray(rows[:, above] / rows[:, below])

    def changes(self, xf: Floats, values: Floats) -> Floats:
        """Return the predictions (M, N) at `values` minus those at θ₀, for PDFs on `x`."""
        rows = self.theory_rows(self.x, xf)
        return self.predict(rows, values) - self.predict(rows, self.column("reference")[None])

    def slopes(self, x: Floats, xf: Floats) -> Floats:
        """Return ∂T/∂θ (K, N) at θ₀, for one PDF xf (len(x), 14)."""
        theory_rows = self.theory_rows(x, xf[None])
        above, below = rows_of_points(self.theories[0])
        rows = theory_rows[0, 0]
        slopes = np.zeros((len(self.parameters), len(rows)))
        for term, term_rows in self.term_rows(theory_rows):
            slopes[term.parameter, :-1] += term_rows[0] * (term.power == 1)
        quotients = slopes[:, above] - rows[above] / rows[below] * slopes[:, below]
        return np.asarray(quotients / rows[below])


def polynomial_through(nodes: Sequence[float] | Floats) -> Floats:
    """Return W (powers from 0, nodes), such that Σ_pj d^p W_pj y_j passes through all (d_j, y_j).

    >>> polynomial_through([0, -1, 1]) @ [1, 0, 4]    # 1 + 2d + d²
    array([1., 2., 1.])
    """
    scale = np.ptp(nodes) or 1
    inverse = np.linalg.inv(np.vander(np.divide(nodes, scale), increasing=True))
    return np.asarray(inverse / scale ** np.arange(len(nodes))[:, None])
