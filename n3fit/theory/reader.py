"""Reading and checking a theory's files: FK tables, grids and C-factors.

Tables and grids are in the format of PineAPPL (arXiv:2008.12789). A grid takes the PDFs at the
scales of its process. An FK table is a grid that has been evolved, and takes them at Q0.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pineappl.fk_table import FkTable
from pineappl.grid import Grid
from pineappl.pids import PidBasis

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.files import muted_stderr
from n3fit.flavours import EVOLUTION_IDS
from n3fit.resources import MissingResource
from n3fit.theory.fktable import FKTable

PROTON = 2212
#: The entry of a table's metadata in which `n3fit theory build` lists the bins that it left out.
UNCOMPUTED_KEY = "n3fit_uncomputed_bins"
#: The entry in which it records the card and the kinematics.
MADE_FOR_KEY = "n3fit_made_for"
#: The entry in which a grid of ours states its perturbative order, in words.
ORDER_KEY = "n3fit_order"
_FLAVOUR_INDEX = {pid: index for index, pid in enumerate(EVOLUTION_IDS.values())}


def read_table(path: Path, q0: float) -> FKTable:
    """Read one FK table, and check that a fit can use it.

    Args:
        path: The table's file.
        q0: The scale in GeV at which the table must take the PDF.

    Returns:
        The table, converted so that it multiplies xf in the evolution basis.

    Example:
        >>> from n3fit.theory import find_tables
        >>> path = find_tables(90000001) / "fastkernel" / "SLAC_NC_EM_P_F2.pineappl.lz4"
        >>> table = read_table(path, q0=1.65)
        >>> table.bins, len(table.x), table.hadronic
        (211, 49, False)
    """
    if not path.is_file():
        raise MissingResource(f"The FK table {path} is missing. Install the theory again.")
    with panic_means(
        f"Cannot read {path}: it is truncated, damaged, or not a PineAPPL FK table "
        "(a grid must be evolved first). Install the theory again."
    ):
        stored = FkTable.read(str(path))
        _check_conventions(stored, path, q0)
        if stored.pid_basis == PidBasis.Pdg:
            stored.rotate_pid_basis(PidBasis.Evol)
        unknown = {pid for channel in stored.channels() for pid in channel} - _FLAVOUR_INDEX.keys()
        if unknown:
            raise InputError(f"{path} has channels {sorted(unknown)} outside the evolution basis.")
        table = from_pineappl(stored, stored.bin_normalizations())
    if not np.isfinite(table.values).all():
        raise InputError(f"{path} holds numbers that are not finite. Compute the table again.")
    return table


def from_pineappl(table: Any, widths: Floats) -> FKTable:
    """Convert PineAPPL's FK table, which multiplies f and is integrated over bins of `widths`."""
    x, values = table.x_grid(), table.table()
    with np.errstate(all="ignore"):
        values /= np.multiply.outer(widths, np.outer(x, x) if values.ndim == 4 else x)[:, None]
    channels = np.array([[_FLAVOUR_INDEX[pid] for pid in channel] for channel in table.channels()])
    uncomputed = table.metadata.get(UNCOMPUTED_KEY, "").split()
    made_for = table.metadata.get(MADE_FOR_KEY, "")
    return FKTable(
        x, channels, values, tuple(map(int, uncomputed)), made_for, polarised_legs(table)
    )


def polarised_legs(grid: Any) -> tuple[bool, ...]:
    """Tell for each hadron of a grid or a table whether it takes polarised PDFs."""
    return tuple(hadron.convolution_types.polarized for hadron in grid.convolutions)


def read_grid(path: Path, *, polarised: bool = False) -> Any:
    """Read a PineAPPL grid that takes one or two protons or antiprotons.

    Args:
        path: The file of a grid, or of an FK table.
        polarised: Admit one that takes polarised PDFs.

    Returns:
        A `pineappl.grid.Grid`, as it is in the file.

    Example:
        >>> from n3fit.theory import find_tables
        >>> read_grid(find_tables(90000001) / "fastkernel" / "SLAC_NC_EM_P_F2.pineappl.lz4").bins()
        211
    """
    path.stat()  # A missing file is reported as missing, and not as damaged.
    with panic_means(f"Cannot read {path}: it is truncated, damaged or not a PineAPPL grid."):
        grid = Grid.read(str(path))
    check_hadrons(grid, path, polarised=polarised)
    return grid


def check_hadrons(grid: Any, path: Path, *, polarised: bool = False) -> None:
    """Refuse a grid unless it takes one or two protons or antiprotons, which may be `polarised`."""
    kinds = [hadron.convolution_types for hadron in grid.convolutions]
    if (
        len(kinds) not in (1, 2)
        or any((kind.polarized and not polarised) or kind.time_like for kind in kinds)
        or any(abs(hadron.pid) != PROTON for hadron in grid.convolutions)
    ):
        kind = "" if polarised else "unpolarised "
        raise InputError(f"{path} must take one or two {kind}proton or antiproton PDFs.")


def _check_conventions(table: Any, path: Path, q0: float) -> None:
    for hadron in table.convolutions:
        if hadron.convolution_types.time_like:
            raise InputError(f"{path} needs fragmentation functions, which are not supported.")
        if hadron.pid != PROTON:
            raise InputError(
                f"{path} is for the hadron {hadron.pid}. Tables must take proton PDFs ({PROTON}), "
                "with antiprotons and nuclei folded in."
            )
    if len(table.convolutions) not in (1, 2):
        raise InputError(f"{path} must take one or two PDFs, not {len(table.convolutions)}.")
    q2 = table.fac0()
    if q2 is None:
        raise InputError(f"{path} is empty. Compute the table again.")
    if not math.isclose(q2, q0**2, rel_tol=1e-6):
        raise InputError(
            f"{path} takes PDFs at Q0 = {math.sqrt(q2):g} GeV, but the theory's card "
            f"has Q0: {q0:g}. Is the table from another theory?"
        )


def read_cfactor(path: Path) -> Floats:
    """Return the factors, one per bin, that follow a header between two lines of stars."""
    try:
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
        header_end = [n for n, line in enumerate(lines) if line.lstrip().startswith("*")][1]
        rows = [line.partition("#")[0].split() for line in lines[header_end + 1 :]]
        factors = np.array([float(row[0]) for row in rows if row])
    except (OSError, IndexError, ValueError):
        raise InputError(
            f"Cannot read the C-factors in {path}. The file needs a header between two lines that "
            "start with *, and then `value uncertainty` for each bin."
        ) from None
    if not np.isfinite(factors).all():
        raise InputError(f"{path} holds C-factors that are not finite.")
    return factors


@contextmanager
def panic_means(message: str) -> Iterator[None]:
    """Raise `InputError(message)` in place of a Rust panic in PineAPPL, and hide the panic's text.

    Rust writes that text before Python hears of the panic, so the whole process's standard error
    is muted meanwhile: keep the block short.
    """
    try:
        with muted_stderr():
            yield
    except BaseException as error:
        # The class cannot be imported.
        if type(error).__name__ == "PanicException":
            raise InputError(message) from None
        raise
