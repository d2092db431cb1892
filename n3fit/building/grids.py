"""PineAPPL's files (arXiv:2008.12789): checking a grid, evolving it to an FK table, and writing.

A grid takes the PDFs at the scales of its process. Multiplied by the evolution from Q0 to those
scales, it becomes an FK table.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pineappl import boc
from pineappl.convolutions import Conv, ConvType
from pineappl.evolution import OperatorSliceInfo
from pineappl.fk_table import FkTable
from pineappl.grid import Grid
from pineappl.interpolation import Interp
from pineappl.pids import PidBasis
from pineappl.subgrid import ImportSubgridV1

from n3fit.arrays import Floats
from n3fit.building.card import BuildCard
from n3fit.building.evolution_kernel import INPUT_X, EvolutionKernel
from n3fit.building.quadrature import TABLE_X_MIN
from n3fit.errors import InputError
from n3fit.files import staged
from n3fit.flavours import EVOLUTION, EVOLUTION_IDS, PARTON_IDS, PARTONS
from n3fit.theory import PROTON, UNCOMPUTED_KEY, FKTable, TheoryCard, from_pineappl, read_grid
from n3fit.theory.reader import polarised_legs

#: Entries below this share of their bin's largest are the ringing of splines, and are dropped.
NEGLIGIBLE = 1e-10
#: The entry of a prepared grid's metadata that tells which terms the theory cannot take.
_LEFT_OUT_KEY = "left_out"
_IDS = list(EVOLUTION_IDS.values())
_IS_VALENCE = np.array([name.startswith("v") for name in EVOLUTION])


def prepare_grid(
    path: Path, card: BuildCard, *, electroweak: bool = False, polarised: bool = False
) -> Any:
    """Return a grid without the orders that the theory leaves out, or refuse it."""
    grid = read_grid(path, polarised=polarised)
    if grid.pid_basis != PidBasis.Pdg:
        if is_fk_table(grid):
            raise InputError(f"{path} is already an FK table. Give the grid that it came from.")
        grid.rotate_pid_basis(PidBasis.Pdg)
    count = highest_order(grid, card) + 1
    grid.set_metadata(_LEFT_OUT_KEY, _left_out(grid, card, count, electroweak))
    wanted = boc.Order.create_mask(grid.orders(), count, count if electroweak else 0, True)
    grid.delete_orders(np.flatnonzero(~np.asarray(wanted)).tolist())
    grid.optimize()
    check_logarithms(grid, path, card)
    needs = grid.evolve_info([])
    # Old grids call the gluon 0, and PineAPPL would miscount one that has both names.
    ids = set(needs.pids1)
    if ids >= {0, 21} or not ids <= {0, *PARTON_IDS}:
        raise InputError(
            f"{path} has the partons {sorted(map(int, ids))}. Only quarks, photons and gluons "
            "(either 21 or 0) can be evolved: rewrite its channels."
        )
    lowest = min(needs.x1, default=0)
    if lowest < TABLE_X_MIN / 2:
        reason = f"reaches x = {lowest:g}, and tables start at {TABLE_X_MIN:g}"
        raise InputError(f"{path} {reason if lowest else 'is empty'}. Fill it again.")
    return grid


def _left_out(grid: Any, card: BuildCard, count: int, electroweak: bool) -> str:
    """Name the grid's terms of QED that its table will lack, if it keeps `count` orders."""
    terms = []
    if not card.QED and PARTONS["photon"] in grid.evolve_info([]).pids1:
        terms.append("channels with a photon (the theory has QED: 0)")
    qcd, whole = (boc.Order.create_mask(grid.orders(), count, n, True) for n in (0, count))
    if not electroweak and sum(whole) > sum(qcd):
        terms.append("electroweak corrections")
    return " and ".join(terms)


def is_fk_table(grid: Any) -> bool:
    """Tell whether a file, as `read_grid` gives it, has been evolved."""
    orders = [order.as_tuple() for order in grid.orders()]
    return bool(grid.pid_basis != PidBasis.Pdg and orders == [(0,) * 5])


def highest_order(grid: Any, card: BuildCard) -> int:
    """Return the last order to keep; 0 is LO. In DIS, FONLL-B has massive terms beyond its PTO."""
    return card.massive_order if len(grid.convolutions) == 1 else card.PTO


def check_logarithms(grid: Any, path: Path, card: BuildCard) -> None:
    """Refuse a variation if the grid lacks the terms that make up for the change of scale."""
    orders = np.array([order.as_tuple() for order in grid.orders()]).reshape(-1, 5)
    powers = orders[:, 0]
    needed = {
        "XIR": ((powers > 0) & (powers < powers.max(initial=0))).any(),
        "XIF": len(set(powers)) > 1,
    }
    for key, column in (("XIR", 2), ("XIF", 3)):
        if getattr(card, key) != 1 and needed[key] and not orders[:, column].any():
            raise InputError(
                f"{path} has no logarithms of the scale that {key} varies. Fill it with them, or "
                "leave it out of this theory."
            )


def grid_notes(grid: Any, theory: TheoryCard) -> Iterator[str]:
    """Tell how the grid falls short of the theory, as far as the grid records it."""
    powers = [order.as_tuple()[0] for order in grid.orders()]
    reached = max(powers) - min(powers)
    if reached < theory.PTO:
        yield f"stops at {('LO', 'NLO', 'NNLO')[reached]}; the higher orders need C-factors."
    if left_out := grid.metadata.get(_LEFT_OUT_KEY):
        yield f"has {left_out}, which are left out."
    with suppress(ValueError, TypeError, AttributeError):
        recorded = json.loads(grid.metadata.get("theory", "{}"))
        keys = [key for key in ("mc", "mb", "kcThr", "kbThr") if key in recorded]
        other = [f"{key}: {recorded[key]}" for key in keys if recorded[key] != getattr(theory, key)]
        if other:
            yield f"was computed with {', '.join(other)}, but is evolved with the card's values."


def evolve_grid(grid: Any, card: BuildCard, q0: float, *kernels: EvolutionKernel) -> FKTable:
    """Return a grid's FK table, with NaN in bins whose scale is below Q0. It alters the grid.

    There is a kernel for each hadron, polarised or not as it is, or else one that serves both.
    """
    kernel = kernels[0]
    # Evolution adds up bins with equal limits, such as one (x, Q²) at two beam energies.
    widths = grid.bin_normalizations()
    grid.set_bwfl(_numbered_bins(len(widths)))
    needs = grid.evolve_info([])
    x, pids = np.array(needs.x1), [int(pid) for pid in needs.pids1]
    partons = [PARTON_IDS.index(pid or 21) for pid in pids]
    inputs = [_IDS[flavour] for flavour in kernel.flavours]
    by_kind = dict(zip(polarised_legs(grid), kernels, strict=False))

    def slices(polarised: bool) -> Iterator[tuple[Any, Floats]]:
        """Yield the evolution to each μF, as PineAPPL takes it: acting on f, and not on xf."""
        kernel, kind = by_kind[polarised], ConvType(polarised, False)
        for q2 in card.XIF**2 * np.array(needs.fac1):
            operator = np.full((len(pids), len(x), len(inputs), len(INPUT_X)), np.nan)
            if kernel.covers(np.sqrt(q2)):
                operator = kernel.at(np.sqrt(q2), x)[partons] * (INPUT_X / x[:, None])[:, None]
            info = OperatorSliceInfo(q0**2, inputs, INPUT_X, q2, pids, x, PidBasis.Evol, kind)
            yield info, operator

    scales = card.XIR**2 * np.array(needs.ren1)
    alphas = [kernel.alphas(q) if q <= kernel.q[-1] else np.nan for q in np.sqrt(scales)]
    operators = list(map(slices, by_kind))
    evolved = grid.evolve(operators, [], (card.XIR, card.XIF, 1.0), scales.tolist(), alphas)
    table = from_pineappl(evolved, widths)
    # An antiproton is a proton whose valence distributions have the other sign.
    for side, hadron in enumerate(evolved.convolutions):
        if hadron.pid == -PROTON:
            table.values[:, _IS_VALENCE[table.channels[:, side]]] *= -1
    return table


def write_table(path: Path, table: FKTable, q0: float, metadata: Mapping[str, str]) -> None:
    """Write an FK table. Bins that hold NaN are recorded as not computed."""
    flat = table.values.reshape(table.bins, -1)
    computed = np.isfinite(flat).all(axis=1, keepdims=True)
    largest = np.abs(flat).max(axis=1, keepdims=True)
    values = np.where(computed & (np.abs(flat) > NEGLIGIBLE * largest), flat, 0)
    # PineAPPL's tables multiply f. Single precision is ample, and lets the file be compressed.
    to_f = np.outer(table.x, table.x) if table.hadronic else table.x
    mantissas, exponents = np.frexp(values.reshape(table.values.shape) * to_f)
    values = np.ldexp(mantissas.astype(np.float32).astype(float), exponents)

    hadrons = table.channels.shape[1]
    channels = [{tuple(_IDS[n] for n in channel): 1.0} for channel in table.channels]
    interpolations = [Interp(1, 1e4), *[Interp(1e-9, 1)] * hadrons]
    grid = empty_grid(PidBasis.Evol, channels, table.bins, interpolations, 0, table.polarised)
    nodes = [[q0**2], *[table.x.tolist()] * hadrons]
    for n, channel in np.ndindex(values.shape[:2]):
        if values[n, channel].any():
            grid.set_subgrid(0, n, channel, ImportSubgridV1(values[n, channel][None], nodes).into())
    uncomputed = " ".join(map(str, np.flatnonzero(~computed)))
    write_grid(path, FkTable(grid), {**metadata, UNCOMPUTED_KEY: uncomputed})


def write_grid(path: Path, grid: Any, metadata: Mapping[str, str]) -> None:
    """Add `metadata` to one of PineAPPL's grids or FK tables, and write it whole or not at all."""
    for key, text in metadata.items():
        grid.set_metadata(key, text)
    path.parent.mkdir(exist_ok=True)
    with staged(path) as draft:
        grid.write_lz4(str(draft))


def empty_grid(
    basis: Any,
    channels: Sequence[Any],
    bins: int,
    interpolations: list[Any],
    alpha_power: int,
    polarised: Sequence[bool] = (),
) -> Any:
    """Return a grid of protons with the one order α^alpha_power. An FK table has power 0.

    Each channel maps partons to their factor. `interpolations` are those in Q² and in each x.
    `polarised` tells which of the protons are, if any.
    """
    hadrons = len(interpolations) - 1
    scale, none = boc.ScaleFuncForm.Scale(0), boc.ScaleFuncForm.NoScale(0)
    return Grid(
        pid_basis=basis,
        channels=[boc.Channel([(list(ids), v) for ids, v in c.items()]) for c in channels],
        orders=[boc.Order(0, alpha_power, 0, 0, 0)],
        bins=_numbered_bins(bins),
        convolutions=[Conv(ConvType(leg, False), PROTON) for leg in polarised or [False] * hadrons],
        interpolations=interpolations,
        kinematics=[boc.Kinematics.Scale(0), *map(boc.Kinematics.X, range(hadrons))],
        scale_funcs=boc.Scales(ren=scale if alpha_power else none, fac=scale, frg=none),
    )


def _numbered_bins(count: int) -> Any:
    return boc.BinsWithFillLimits.from_fill_limits(np.arange(count + 1.0).tolist())
