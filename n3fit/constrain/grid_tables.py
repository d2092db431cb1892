"""From the grids of a measurement to the FK tables of its dataset."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.building.card import read_theory
from n3fit.building.evolution_kernel import load_kernel
from n3fit.building.grids import evolve_grid, grid_notes, highest_order, is_fk_table, prepare_grid
from n3fit.cluster import available_cores
from n3fit.constrain.tables.bins import spelled
from n3fit.constrain.tables.table_data import Recipe
from n3fit.errors import InputError, naming
from n3fit.pdf.single import PDF, evolution_values
from n3fit.theory import FKTable, TheoryCard, find_card, read_grid, read_table
from n3fit.theory.reader import polarised_legs
from n3fit.theory.sums import add_tables

log = logging.getLogger(__name__)


def evolved(
    paths: Sequence[Path], theory: TheoryCard, *, polarised: bool, with_notes: bool
) -> FKTable:
    """Return one FK table for the bins of all the grids. Those out of the theory's reach hold NaN.

    A file that is an FK table already is taken as it is.
    """
    terms: list[tuple[FKTable, Ints, Floats]] = []
    start = 0
    for path in paths:
        table, notes = _evolved(path, theory, polarised)
        for note in notes if with_notes else ():
            log.info("Note: %s %s", path.name, note)
        if terms and table.hadronic != terms[0][0].hadronic:
            raise InputError(
                f"Only one of {paths[0]} and {path} is for DIS, and a dataset cannot have both "
                "kinds. Add them as two measurements, with `bins=`."
            )
        terms.append((table, start + np.arange(table.bins), np.ones(table.bins)))
        start += table.bins
    return replace(add_tables(terms, start), polarised=table.polarised)


def _evolved(path: Path, theory: TheoryCard, polarised: bool) -> tuple[FKTable, list[str]]:
    whole = read_grid(path, polarised=True)
    if set(polarised_legs(whole)) != {polarised}:
        kind = "polarised" if polarised else "unpolarised"
        raise InputError(f"The fit is {kind}, and {path} is not. Choose another grid or runcard.")
    if is_fk_table(whole):
        return read_table(path, theory.q0), [
            f"is an FK table, and is taken for theory {theory.id}'s."
        ]
    with naming(f"{path.name} cannot be evolved with theory {theory.id}"):
        file = read_theory(find_card(theory.id))
    # Electroweak corrections stay, as they do when the grid is convolved with a PDF.
    grid = prepare_grid(path, file.card, electroweak=True, polarised=polarised)
    notes = list(grid_notes(grid, theory))
    powers = [sum(order.as_tuple()[:2]) for order in whole.orders()]
    if max(powers) - min(powers) > highest_order(whole, file.card):
        notes.append(f"has orders beyond those of theory {theory.id}, which are left out.")
    kernel = load_kernel(file, available_cores(), polarised=polarised)
    return evolve_grid(grid, file.card, theory.q0, kernel), notes


def prediction(table: FKTable, pdf: PDF, q0: float) -> Floats:
    """Return a PDF's prediction (bins,)."""
    return np.asarray(table.convolve(table.x, evolution_values(pdf, table.x, q0)[None])[0])


def require_computed(table: FKTable, columns: Ints, grids: object, theory: TheoryCard) -> None:
    """Refuse bins that evolution does not reach."""
    lacking = [n for n in columns if not np.isfinite(table.values[n]).all()]
    if lacking:
        raise InputError(
            f"{grids}: the scale of bin {spelled(np.array(lacking))} is below Q0 = {theory.q0:g} "
            f"GeV of theory {theory.id}, so a fit cannot predict it. Leave it out of `bins=`."
        )


def operands(table: FKTable, recipe: Recipe, scale: float) -> list[FKTable]:
    """Return the table of the compared bins and, for a shape, that of the sum that divides them."""
    values = scale * np.einsum("n,n...->n...", recipe.factors, table.values[recipe.columns])
    parts = [values[recipe.compared]]
    if recipe.total is not None:
        parts.append(np.tensordot(recipe.total, values, 1)[None])
    return [replace(table, values=part) for part in parts]
