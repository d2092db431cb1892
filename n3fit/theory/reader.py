"""Reading and checking a theory's files: PineAPPL FK tables and C-factors."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from pineappl.fk_table import FkTable as PineapplTable
from pineappl.pids import PidBasis

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION_IDS
from n3fit.resources import MissingResource
from n3fit.theory.fktable import FKTable
from n3fit.theory.panics import panic_means

PROTON = 2212
#: The entry of a table's metadata in which `n3fit theory build` lists the bins that it left out.
UNCOMPUTED_KEY = "n3fit_uncomputed_bins"
FLAVOUR_INDEX = {pid: index for index, pid in enumerate(EVOLUTION_IDS.values())}


def read_table(path: Path, q0: float) -> FKTable:
    """Read one file, made for PDFs at the scale `q0`, as a table that multiplies xf."""
    if not path.is_file():
        raise MissingResource(f"The FK table {path} is missing. Install the theory again.")
    damaged = (
        f"Cannot read {path}: it is truncated, damaged, or not a PineAPPL FK table "
        "(a grid must be evolved first). Install the theory again."
    )
    with panic_means(damaged):
        table = PineapplTable.read(str(path))
        _check_conventions(table, path, q0)
        if table.pid_basis == PidBasis.Pdg:
            table.rotate_pid_basis(PidBasis.Evol)
        x, values, widths = table.x_grid(), table.table(), table.bin_normalizations()
        ids, uncomputed = table.channels(), table.metadata.get(UNCOMPUTED_KEY, "")

    if unknown := {pid for channel in ids for pid in channel} - FLAVOUR_INDEX.keys():
        raise InputError(f"{path} has channels {sorted(unknown)} outside the evolution basis.")
    # PineAPPL's tables multiply f, and are integrated over each bin.
    with np.errstate(all="ignore"):
        values /= np.multiply.outer(widths, np.outer(x, x) if values.ndim == 4 else x)[:, None]
    if not np.isfinite(values).all():
        raise InputError(f"{path} holds numbers that are not finite. Compute the table again.")
    channels = np.array([[FLAVOUR_INDEX[pid] for pid in channel] for channel in ids])
    return FKTable(x, channels, values, tuple(map(int, uncomputed.split())))


def _check_conventions(table: Any, path: Path, q0: float) -> None:
    for hadron in table.convolutions:
        if hadron.convolution_types.polarized or hadron.convolution_types.time_like:
            raise InputError(
                f"{path} needs polarised PDFs or fragmentation functions, which are not supported."
            )
        if hadron.pid != PROTON:
            raise InputError(
                f"{path} is for the hadron {hadron.pid}. Tables must take proton PDFs ({PROTON}), "
                "with antiprotons and nuclei folded in."
            )
    if len(table.convolutions) not in (1, 2):
        raise InputError(f"{path} must take one or two PDFs, not {len(table.convolutions)}.")
    if (q2 := table.fac0()) is None:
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
