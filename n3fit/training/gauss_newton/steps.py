"""The Levenberg–Marquardt step that lowers the loss of `loss.py`.

A step minimises that loss with all its terms linear in u, plus μ (u − u_now)². The damping μ keeps
it to where that holds. Only the leading directions of the data, and the nearest positivity points,
enter the curvature; the other data enter by their gradient. That leaves about 120 rows M, and the
step is a combination of them, whose factors solve a system of the small matrix M Mᵀ.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import blas

from n3fit.arrays import Floats, Ints
from n3fit.training.gauss_newton.loss import Asking, Loss, Point

#: How many positivity points a step has: the nearest to zero, in units of their `reach`.
NEAREST = 40
#: The same slopes serve for this many values of the damping, and so many trials with each.
DAMPINGS, TRIALS = 3, 5
FIRST_DAMPING = 1e3


class LinearProblem(NamedTuple):
    """The slopes at the point `now`."""

    now: Point
    #: The positivity points that have rows.
    near: Ints
    #: M, M Mᵀ, and half the gradient of the rest of the χ².
    rows: Floats
    products: Floats
    gradient: Floats


def take_step(
    loss: Loss, now: Point, leading: Floats, damping: float, reach: Floats
) -> Asking[tuple[Point, float, Floats]]:
    """Return a point that is no worse, with the next `damping` and `reach`.

    Its loss is infinite if the slopes are. For each positivity point, `reach` is by how much trials
    have changed its `lack`. It is halved at each step.
    """
    # The 1 orders the points that no trial has moved yet.
    near, reach = np.argsort(-now.lack / (reach + 1))[:NEAREST], reach / 2
    rows, gradient = loss.slopes(now, leading, near)
    precise = rows.astype(float)  # M Mᵀ spans eight orders of magnitude.
    problem = LinearProblem(now, near, rows, precise @ precise.T, gradient)
    if not np.isfinite(problem.products.trace() + abs(gradient).max()):
        return now._replace(loss=np.inf), damping, reach
    for _ in range(DAMPINGS):
        trials = yield from _trials(loss, problem, damping)
        for trial in trials:
            reach = np.fmax(reach, abs(trial.lack - now.lack))
        best = min([now, *trials], key=lambda trial: trial.loss)
        if best is not now:
            # If the corrections added little, the linear problem holds for far longer steps.
            was_straight = now.loss - trials[0].loss > 0.8 * (now.loss - best.loss)
            return best, damping / (10 if was_straight else 3), reach
        damping *= 4
    return now, damping, reach


def _trials(loss: Loss, problem: LinearProblem, damping: float) -> Asking[list[Point]]:
    """Try the step for one damping. Then correct it for the curvature of the network.

    Each correction solves the linear problem again from the last trial, with the same slopes.
    """
    now, near, rows, products, gradient = problem
    stiffness = 1 + damping
    # With only the prior, the damping and the gradient, the minimum would be at `centre`.
    centre = (damping * now.u - gradient) / stiffness
    try:
        factor = np.linalg.cholesky(products / stiffness + np.eye(len(rows))).T
    except np.linalg.LinAlgError:
        return []  # The slopes are huge, and more damping is the remedy for that too.
    trials: list[Point] = []
    # `shift` is by how much the rows at `last` differ from those at the centre.
    last, shift = now, rows @ (now.u - centre).astype(rows.dtype)
    while len(trials) < TRIALS:
        lack, offset = last.lack[near], last.u - centre
        wanted = np.concatenate([-last.terms, lack]) + shift
        if not np.isfinite(wanted).all():
            break  # `nnls` would raise, and so end the fits of all replicas.
        forces, least = _solve(factor, wanted, len(near))
        present = last.terms @ last.terms + lack @ lack.clip(0) + stiffness * (offset @ offset)
        gained, promised = now.loss - last.loss, present - least
        # A correction must add a tenth to a gain, or else make up for a loss.
        if trials and promised < max(0.1 * gained, -gained):
            break
        trial = yield loss, centre + (forces / stiffness).astype(rows.dtype) @ rows
        trials.append(trial)
        if trial.loss == np.inf or (last is not now and trial.loss > last.loss):
            break
        last, shift = trial, products @ forces / stiffness
    return trials


def _solve(factor: Floats, wanted: Floats, bounds: int) -> tuple[Floats, float]:
    """Solve UᵀU λ = `wanted`, as well as is possible if the last `bounds` of λ cannot be negative.

    A positivity point can only push. U is upper triangular, so those λ have a problem of their own.
    Return λ, and |Uλ|², which is the minimum of the linear problem.
    """
    y = blas.dtrsv(factor, wanted, trans=1)
    if bounds:
        corner = factor[-bounds:, -bounds:]
        y[-bounds:] = corner @ optimize.nnls(corner, y[-bounds:], maxiter=100 * bounds)[0]
    return blas.dtrsv(factor, y), float(y @ y)
