"""A density on the unit cube that learns to follow a function."""

import functools
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Console
from rich.progress import track
from scipy.special import softmax

from n3fit.arrays import Floats
from n3fit.cluster import available_cores
from n3fit.errors import InputError
from n3fit.training.runtime import start_keras

if TYPE_CHECKING:
    from n3fit.sampling.flow import CompiledFlow

#: The points of a training step, and of every call of the compiled flow.
BATCH = 1024
LEARNING_RATE = 0.007
MAX_DIM = 64
#: Training gives up if this many points all have no weight.
PATIENCE = 2**18
#: The share of points that stay uniform. It bounds the weights, and finds what the flow has missed.
UNIFORM = 0.05
#: The target is raised to the first of these powers at which the weights are worth enough points.
POWERS = (*0.8 ** np.arange(80), 0.0)
#: Points keep this far from the faces, where integrands blow up. Single precision would not.
EDGE = 2.0**-25


@dataclass(frozen=True)
class Sampler:
    """A trained density on the unit cube: q(x) = 0.05 + 0.95 q_flow(x).

    Attributes:
        dim: The dimension of the cube.
        weights: All the flow's weights, in one vector.

    Example:
        >>> rng = np.random.default_rng(1)
        >>> sampler = Sampler.train(lambda x: np.log(x[:, 0]), 1, 2**13, rng)
        >>> points, log_density = sampler.map(rng.random((1000, 1)))
        >>> points.shape, log_density.shape
        ((1000, 1), (1000,))
    """

    dim: int
    weights: Floats

    @classmethod
    def train(
        cls,
        log_target: Callable[[Floats], Floats],
        dim: int,
        calls: int,
        rng: np.random.Generator,
        *,
        progress: bool = True,
    ) -> "Sampler":
        """Learn a density.

        Args:
            log_target: Maps points (n, dim) to the logarithm (n,) of any multiple of the density.
                It may be −inf.
            dim: The dimension of the cube, at most 64.
            calls: The most points at which `log_target` is called, 1,024 at a time.
            rng: The source of all random numbers.
            progress: Whether to show a progress bar in a terminal or a notebook.

        Returns:
            The trained sampler.
        """
        if not 1 <= dim <= MAX_DIM:
            raise InputError(f"dim must be from 1 to {MAX_DIM}, not {dim}.")
        flow, steps = _compiled_flow(dim), calls // BATCH
        weights = flow.initial_weights(rng)
        state, updates = [weights, 0 * weights, 0 * weights], 0
        for step in with_progress(range(steps), "Training", progress):
            points, log_density = cls(dim, state[0]).map(rng.random((BATCH, dim)))
            log_values = log_target(points)
            if np.isneginf(log_values).all():
                if not updates and step * BATCH >= PATIENCE:
                    raise all_zero_error(PATIENCE)
                continue
            updates, fraction = updates + 1, step / steps
            # A warm-up of 20 steps, and a cosine decay.
            rate = LEARNING_RATE * min(updates / 20, 1) * (1 + np.cos(np.pi * fraction)) / 2
            inputs = points, _gradient_factors(log_values, log_density, fraction), updates, rate
            state = flow.step(state, *(np.asarray(value, "float32") for value in inputs))
        return cls(dim, np.asarray(state[0]))

    def map(self, uniform: Floats) -> tuple[Floats, Floats]:
        """Turn uniform points into points that follow this density.

        Args:
            uniform: Random or quasi-random points in the unit cube, (n, dim).

        Returns:
            The new points (n, dim), and ln q at each (n,).
        """
        # The first coordinate picks the part of the mixture, and is then stretched to [0, 1] again.
        flow, first = _compiled_flow(self.dim), uniform[:, 0]
        stays, points, log_flow = first < UNIFORM, uniform.copy(), np.empty(len(uniform))
        points[:, 0] = np.where(stays, first / UNIFORM, (first - UNIFORM) / (1 - UNIFORM))
        points[~stays], log_flow[~stays] = self._run(flow.draw, points[~stays], BATCH)
        log_flow[stays] = self._run(flow.density, points[stays], BATCH // 8)[1]
        log_density = np.logaddexp(np.log(UNIFORM), np.log1p(-UNIFORM) + log_flow)
        return np.clip(points, EDGE, 1 - EDGE), log_density

    def _run(self, function: Callable[..., Any], points: Floats, size: int) -> list[Floats]:
        """Give a function batches of one size, so that it is compiled once."""
        padded = np.full((max(math.ceil(len(points) / size), 1), size, self.dim), 0.5, "float32")
        padded.reshape(-1, self.dim)[: len(points)] = points
        outputs = zip(*(function(self.weights, batch) for batch in padded), strict=True)
        return [np.concatenate(batches, dtype=float)[: len(points)] for batches in outputs]


def all_zero_error(calls: int) -> InputError:
    return InputError(
        f"The integrand is zero at all {calls:,} points tried. Loosen its cuts, or map the region "
        "where it lives onto the unit cube."
    )


def with_progress(steps: range, label: str, progress: bool) -> Iterable[int]:
    """Add a progress bar, if it is wanted and there is a terminal or a notebook to show it."""
    console = Console(stderr=True)
    if progress and (sys.stderr.isatty() or console.is_jupyter):
        return track(steps, label, console=console, transient=True)
    return steps


@functools.lru_cache(4)
def _compiled_flow(dim: int) -> "CompiledFlow":
    start_keras(available_cores())
    from n3fit.sampling.flow import CompiledFlow

    return CompiledFlow(dim)


def _gradient_factors(log_target: Floats, log_density: Floats, fraction: float) -> Floats:
    """Return what each point's ln density counts in the gradient, after a `fraction` of training.

    With w = f/q, factors ∝ w minimise the Kullback–Leibler divergence, which learns quickly, and
    factors ∝ w² the variance, which cuts the largest weights. If a few points dominated, the flow
    would forget other peaks, so f is raised to a power below 1 until it can be followed.
    """
    passed = np.isfinite(log_target)
    log_ratio = np.where(passed, log_target - log_target.max(), 0)
    needed = passed.sum() * 0.5 * 0.1**fraction
    best, best_size = np.zeros(len(passed)), 0.0
    for power, exponent in [(1.0, min(1 + 2 * fraction, 2)), *((power, 1) for power in POWERS)]:
        factors = softmax(np.where(passed, exponent * (power * log_ratio - log_density), -np.inf))
        effective_size = 1 / (factors @ factors)
        if effective_size > best_size:
            best, best_size = factors, effective_size
        if effective_size >= needed or effective_size < best_size / 2:
            break
    # The flow's mean of ∇ ln density is zero, so a baseline only removes noise: all of it, for a
    # perfect flow. A poor flow gets little, since it would dig holes where it has been.
    baseline = (1 - UNIFORM * np.exp(-log_density)) / (1 - UNIFORM) / len(passed)
    return np.asarray(best - min(best_size / (1 - UNIFORM) / len(passed), 1) ** 4 * baseline)
