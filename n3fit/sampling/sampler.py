"""A density on the unit cube that learns to follow a function."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from rich.console import Console
from rich.progress import track

from n3fit.arrays import Floats
from n3fit.cluster.cores import available_cores
from n3fit.errors import InputError
from n3fit.training.runtime import start_keras

if TYPE_CHECKING:
    from n3fit.sampling.programs import Programs

#: The points of a training step, and of every call of the compiled flow.
BATCH = 1024
RATE = 0.01
MAX_DIM = 64
#: Training gives up if this many points all have no weight.
PATIENCE = 2**18
#: Weights are flattened for training until they are worth this share of the non-zero ones.
LEAST_SHARE = 0.1
#: Single precision's step below 1. Points keep this far from the faces, where integrands blow up.
EDGE = 2.0**-24


@dataclass(frozen=True)
class Sampler:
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
        """Learn a density from ln of a multiple of it, which may be −inf, in so many calls."""
        if not 1 <= dim <= MAX_DIM:
            raise InputError(f"dim must be from 1 to {MAX_DIM}, not {dim}.")
        programs, steps = _programs(dim), calls // BATCH
        weights = programs.first_weights(rng)
        state, done = [weights, 0 * weights, 0 * weights], 0
        for step in counted(steps, "Training", progress):
            points, log_density = cls(dim, state[0]).map(rng.random((BATCH, dim)))
            log_weights = log_target(points) - log_density
            if np.isneginf(log_weights).all():
                if not done and step * BATCH >= PATIENCE:
                    raise all_zero(PATIENCE)
                continue
            done, share = done + 1, step / steps
            rate = RATE * min(done / 20, 1) * (1 + np.cos(np.pi * share)) / 2
            factors = _factors(log_weights, power=min(1 + 2 * share, 2))
            inputs = (np.asarray(each, "float32") for each in (points, factors, done, rate))
            state = programs.step(state, *inputs)
        return cls(dim, np.asarray(state[0]))

    def map(self, uniform: Floats) -> tuple[Floats, Floats]:
        """Turn uniform points (n, dim) into the sampler's, and also return their ln density."""
        draw, count = _programs(self.dim).draw, len(uniform)
        padded = np.full((-(-count // BATCH), BATCH, self.dim), 0.5, "float32")
        padded.reshape(-1, self.dim)[:count] = uniform
        results = [draw(self.weights, batch) for batch in padded]
        points, log_density = (
            np.concatenate(each, dtype=float)[:count] for each in zip(*results, strict=True)
        )
        return np.clip(points, EDGE / 2, 1 - EDGE / 2), log_density


def all_zero(calls: int) -> InputError:
    return InputError(
        f"The integrand is zero at all {calls:,} points tried. Loosen its cuts, or map the region "
        "where it lives onto the unit cube."
    )


def counted(count: int, what: str, progress: bool) -> Iterator[int]:
    """Count, with a bar if there is a terminal or a notebook to show it."""
    console = Console(stderr=True)
    if progress and (sys.stderr.isatty() or console.is_jupyter):
        yield from track(range(count), what, console=console, transient=True)
    else:
        yield from range(count)


def _programs(dim: int) -> "Programs":
    if "n3fit.sampling.programs" not in sys.modules:
        start_keras(available_cores())
    from n3fit.sampling.programs import programs

    return programs(dim)


def _factors(log_weights: Floats, power: float) -> Floats:
    """Return what each point's ln density counts in the gradient.

    Power 1 minimises the Kullback–Leibler divergence, which learns quickly, and power 2 the
    variance, which cuts the largest weights. A few points that dominate would make the flow forget
    other peaks, so the power is then lowered.
    """
    logs = log_weights - log_weights.max()
    while True:
        factors = np.exp(power * logs)
        if factors.sum() ** 2 >= LEAST_SHARE * np.isfinite(logs).sum() * (factors @ factors):
            # The mean of ∇ ln density is zero, so this only removes noise: all, for a perfect flow.
            return np.asarray(factors / factors.sum() - 1 / len(factors))
        power *= 0.8
