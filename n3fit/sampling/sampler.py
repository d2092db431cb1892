"""A density on the unit cube that learns to follow a function."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from rich.console import Console
from rich.progress import Progress

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.sampling.density import Density
from n3fit.sampling.points import CHUNK
from n3fit.sampling.training import improve

MAX_DIM = 64


@dataclass(frozen=True)
class Sampler:
    """A trained density q(x) on the unit cube.

    Example:
        >>> rng = np.random.default_rng(1)
        >>> sampler = Sampler.train(lambda x: np.log(x[:, 0]), 1, 2**13, rng)
        >>> points, log_density = sampler.map(rng.random((1000, 1)))
        >>> points.shape, log_density.shape
        ((1000, 1), (1000,))
    """

    dim: int
    density: Density

    @classmethod
    def train(
        cls,
        log_target: Callable[[Floats], Floats],
        dim: int,
        calls: int,
        rng: np.random.Generator,
        *,
        cost: float = 0.0,
        factorised: bool = False,
        progress: bool = True,
    ) -> "Sampler":
        """Learn a density.

        Args:
            log_target: Maps points (n, dim) to the logarithm (n,) of any multiple of the density.
                It may be −inf.
            dim: The dimension of the cube, at most 64.
            calls: The most points at which `log_target` is called.
            rng: The source of all random numbers.
            cost: Roughly the seconds that `log_target` takes for one point. Above a microsecond,
                it buys a larger mixture and a longer fit.
            factorised: Whether to map each axis by itself. Steps along the axes then stay so, as
                Sobol points like them.
            progress: Whether to show a progress bar in a terminal or a notebook.

        Returns:
            The trained sampler.
        """
        check_dimension(dim)
        density = Density.flat(dim)
        effort = 0 if factorised else float(np.clip(np.sqrt(cost / 1e-6), 1, 4))
        with progress_bar("Training", calls, progress) as show:
            for density, used in improve(log_target, dim, calls, effort, rng):  # noqa: B007
                show(used)
        return cls(dim, density)

    def map(self, uniform: Floats) -> tuple[Floats, Floats]:
        """Turn uniform points into points that follow this density.

        Args:
            uniform: Random or quasi-random points in the unit cube, (n, dim).

        Returns:
            The new points (n, dim), and ln q at each (n,).
        """
        points, inverse = np.empty(uniform.shape), np.empty(len(uniform))
        order = np.argsort(uniform[:, 0])
        for start in range(0, len(order), CHUNK):
            rows = order[start : start + CHUNK]
            chunk = uniform[rows].T.astype(float, order="C")
            points[rows], inverse[rows], _ = self.density.draw(chunk)
        return points, -np.log(inverse)


def check_dimension(dim: int) -> None:
    if not 1 <= dim <= MAX_DIM:
        raise InputError(f"dim must be from 1 to {MAX_DIM}, not {dim}.")


@contextmanager
def progress_bar(label: str, total: int, wanted: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that shows how much is done, if a terminal or a notebook can show it."""
    console = Console(stderr=True)
    if wanted and (sys.stderr.isatty() or console.is_jupyter):
        with Progress(console=console, transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda done: bar.update(task, completed=done)
    else:
        yield lambda _: None
