"""One replica's loss, and its slopes.

The variables are u = (w − w₀)/σ: how far the weights are from their first values, in units of the
prior's width. With the χ² to the replica's pseudodata::

    loss = χ² + u² + (λ × integrability)² + (sum rules' defects / δ)² + Σ max(lack, 0)²

A positivity point's `lack` is positive if it lies below a small margin above zero. If parameters of
the theory are fitted, u ends with their weights w of `model/parameters.py`, and with their priors.

A batch of losses costs little more than one. So code that needs a loss is a generator, which asks
with `point = yield loss, u`, and `side_by_side` answers the questions of many replicas at once.
"""

from collections.abc import Generator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.model.parameters import ParameterWeights
from n3fit.training.gauss_newton.network import BATCH, Network
from n3fit.training.gauss_newton.tables import Expansion, Target, WhitenedTables

#: δ, the precision to which the sum rules are given.
SUM_RULE_ERROR = 3e-4
#: Positivity aims this far above zero, and has this error. Both are in units of a point's `spread`.
MARGIN, SOFTNESS = 0.02, 0.01

T = TypeVar("T")


class Point(NamedTuple):
    """The loss and its terms at one u."""

    u: Floats
    expansion: Expansion
    residuals: Floats
    #: The leading directions of the residuals, then integrability, then the sum rules.
    terms: Floats
    lack: Floats
    chi2: float
    loss: float

    @property
    def is_negative(self) -> bool:
        """Whether the data push a positivity point below zero, in spite of its margin."""
        return bool((self.lack > MARGIN / SOFTNESS).any())


class Loss(NamedTuple):
    """All that the loss of one replica depends on, beside u."""

    network: Network
    tables: WhitenedTables
    #: λ for each integrability point.
    multipliers: Floats
    #: w₀ (P,), and the model's variables that are not trained.
    first: Floats
    fixed: list[Floats]
    #: Those of the `ParameterWeights`, (3, K).
    settings: Floats
    target: Target
    #: The constants of the tables' rows, corrected towards the exact tables.
    constants: Floats
    #: Whether the tables are taken to first order about t0. The parameters then stay as they are.
    is_linear: bool = False

    def slopes(self, now: Point, leading: Floats, near: Ints) -> tuple[Floats, Floats]:
        """Return the slopes M of the `terms` and of −lack[near], and half the rest's gradient.

        `leading` has the slopes in f of the leading directions, which may be a few steps old.
        """
        tables, at = self.tables, now.expansion
        rest = tables.slopes_of_chi2(at, now.residuals) - now.terms[: len(leading)] @ leading
        small_x, bounds = np.split(
            tables.slopes(at, np.append(tables.integrability, tables.positivity[near])),
            [len(self.multipliers)],
        )
        small_x *= self.multipliers[:, None]
        bounds /= SOFTNESS * tables.spread[near, None]
        in_f, in_t = tables.chain_rule(
            at, np.vstack([rest, leading, small_x, bounds], dtype=np.float32)
        )
        u, w = np.split(now.u, [len(self.first)])
        in_u, of_rules = self.network.slopes(self.first, u, self.fixed, in_f)
        if len(w):
            own = ParameterWeights(w, self.settings)
            in_w = in_t * own.free * (not self.is_linear)
            # A step takes every prior to be u². What a weaker one lacks is put in the gradient.
            in_w[0] += own.stiffness * own.prior_residuals - w
            in_u = np.hstack([in_u, in_w], dtype=in_u.dtype)
            of_rules = np.pad(of_rules, [(0, 0), (0, len(w))])
        end = len(in_u) - len(near)
        rows = np.vstack([in_u[1:end], of_rules / SUM_RULE_ERROR, in_u[end:]])
        return rows, in_u[0]


#: A generator that asks for losses, and in the end returns a T.
Asking: TypeAlias = Generator[tuple[Loss, Floats], Point, T]


def side_by_side(tasks: Sequence[Asking[T]]) -> list[T]:
    """Run up to a batch of tasks on the same tables, and return what each returns."""
    results: dict[int, T] = {}
    questions = dict(enumerate(map(next, tasks)))
    while questions:
        for index, point in zip(list(questions), evaluate(list(questions.values())), strict=True):
            try:
                questions[index] = tasks[index].send(point)
            except StopIteration as end:
                results[index] = end.value
                del questions[index]
    return [results[index] for index in range(len(tasks))]


def evaluate(questions: Sequence[tuple[Loss, Floats]]) -> list[Point]:
    """Return the point of each loss and u. The losses must share their network and tables."""
    losses, variables = zip(*filled(questions), strict=True)
    network, tables, multipliers, *_ = losses[0]
    *_, first, fixed, settings, targets, constants, is_linear = zip(*losses, strict=True)
    u, w = np.hsplit(np.array(variables), [len(first[0])])
    parameters = ParameterWeights(w, np.array(settings))
    f, defects = network.values(np.array(first), u, list(map(np.array, zip(*fixed, strict=True))))
    z, expansion = tables.predict(f.T, parameters.t.T, np.array(constants).T, np.array(is_linear))
    v, rests = zip(*targets, strict=True)
    r = tables.whitening @ z.astype(np.float32) - np.array(v).T
    chi2 = np.square(r, dtype=float).sum(axis=0) + rests
    others = np.vstack([multipliers[:, None] * z[tables.integrability], defects.T / SUM_RULE_ERROR])
    lack = (MARGIN - z[tables.positivity] / tables.spread[:, None]) / SOFTNESS
    priors = u.T, parameters.prior_residuals.T
    totals = chi2 + np.square(np.vstack([*priors, others, lack.clip(0)])).sum(axis=0)
    totals[np.isnan(totals)] = np.inf
    terms = np.vstack([tables.leading @ r, others])
    return [
        Point(at, expansion.of_replica(n), r[:, n], terms[:, n], lack[:, n], chi2[n], totals[n])
        for n, (_, at) in enumerate(questions)
    ]


def filled(items: Sequence[T]) -> list[T]:
    """Fill up a batch with its first item, since the rounding of a product depends on its shape."""
    return [*items, *[items[0]] * (BATCH - len(items))]
