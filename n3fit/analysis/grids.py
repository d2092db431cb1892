"""The predictions of one PDF from PineAPPL grids (arXiv:2008.12789)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from pineappl.convolutions import Conv
from pineappl.grid import Grid
from pineappl.pids import PidBasis

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.pdf.single import PDF
from n3fit.theory import ORDER_KEY, PROTON, UNCOMPUTED_KEY, check_hadrons, panic_means


class Grids:
    """Grids or FK tables, whose bins follow one another."""

    def __init__(self, paths: Sequence[Path | str]) -> None:
        self.paths = list(map(Path, paths))
        self._grids = list(map(_read, self.paths))
        limits = [each for grid in self._grids for each in grid.bin_limits()]
        self.bins = len(limits)
        #: The edges (bins, 2) in each variable. The bins of an FK table are only numbered.
        self.axes: list[Floats] = []
        if len(set(map(len, limits))) == 1 and not any(map(_is_numbered, self._grids)):
            self.axes = list(np.array(limits).swapaxes(0, 1))
        #: What each bin's cross section is divided by.
        self.widths: Floats = np.concatenate([grid.bin_normalizations() for grid in self._grids])

    def __str__(self) -> str:
        return ", ".join(map(str, self.paths))

    @property
    def notes(self) -> list[str]:
        """What the grids say of their own accuracy."""
        orders = (grid.metadata.get(ORDER_KEY) for grid in self._grids)
        return [f"The predictions are at {order}." for order in dict.fromkeys(orders) if order]

    def predict(self, pdf: PDF) -> Floats:
        return np.concatenate([_convolve(grid, pdf) for grid in self._grids])


def _read(path: Path) -> Any:
    path.stat()
    with panic_means(f"Cannot read {path}: it is truncated, damaged or not a PineAPPL grid."):
        grid = Grid.read(str(path))
    check_hadrons(grid, path)
    if grid.metadata.get(UNCOMPUTED_KEY):
        raise InputError(
            f"{path} has bins that were not computed. Use it through a runcard's cuts."
        )
    grid.rotate_pid_basis(PidBasis.Pdg)
    return grid


def _is_numbered(grid: Any) -> bool:
    return bool(grid.bin_limits() == [[(n, n + 1)] for n in range(grid.bins())])


def _convolve(grid: Any, pdf: PDF) -> Floats:
    # An exception in a callback would be a panic, so it waits until PineAPPL is done.
    faults: list[BaseException] = []

    def guarded(function: Any) -> Any:
        def call(*arguments: Any) -> float:
            try:
                return 0.0 if faults else float(function(*arguments))
            except BaseException as error:
                faults.append(error)
                return 0.0

        return call

    xf = guarded(lambda pid, x, q2: pdf.xfxQ(pid or 21, x, q2**0.5))
    has_coupling = any(order.as_tuple()[0] for order in grid.orders())
    if has_coupling and not hasattr(pdf, "alphasQ"):
        raise InputError(f"The grid needs α_s, and the PDF {pdf} has no method `alphasQ`.")
    alphas = guarded(lambda q2: cast(Any, pdf).alphasQ(q2**0.5) if has_coupling else 1)
    proton = Conv(grid.convolutions[0].convolution_types, PROTON)
    values = np.asarray(grid.convolve([proton], [xf], alphas))
    for fault in faults:
        raise fault
    return values
