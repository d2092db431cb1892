"""Making tables: what each is made from, and computing them on several cores."""

import hashlib
import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from itertools import product
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from n3fit.arrays import Floats
from n3fit.building.card import TheoryFile
from n3fit.building.definitions import WITHOUT_2X, Density, DrellYan, Scattering
from n3fit.building.drell_yan_grid import drell_yan_grid
from n3fit.building.evolution_kernel import INPUT_X, EvolutionKernel, load_kernel
from n3fit.building.grids import evolve_grid, highest_order, prepare_grid, write_grid, write_table
from n3fit.building.quadrature import FINE, TABLE_X_MIN
from n3fit.errors import InputError, naming
from n3fit.evolution import beyond_hoppet
from n3fit.files import digest, write_file
from n3fit.flavours import COMBINATIONS, PARTONS_FROM_EVOLUTION
from n3fit.resources import find_operator
from n3fit.theory import MADE_FOR_KEY, FKTable, merge_grids, read_grid
from n3fit.theory.made_for import made_for
from n3fit.theory.reader import polarised_legs

#: Raise this when the same inputs come to give another table.
BUILD_FORMAT = 1
#: The entry of a file's metadata that holds the hash of its inputs.
INPUTS_KEY = "n3fit_inputs"
#: The theories that are to have a table, each with the folder that it is written into.
Targets: TypeAlias = Sequence[tuple[TheoryFile, Path]]


@dataclass(frozen=True, eq=False)
class PlannedTable:
    """A table that a theory is to have. `stem` is the name of its file, without the ending."""

    stem: str
    #: A definition, or the file of a grid.
    source: Scattering | Density | DrellYan | Path
    #: (n, 3): x, Q² and y of each point, for a `Scattering` or a `Density`.
    points: Floats | None = None
    #: Positivity and integrability keep the central scales in a varied theory.
    is_constraint: bool = False
    #: Integrability concerns the parametrisation, and lies below the x that evolution covers.
    is_at_q0: bool = False

    @property
    def has_fk_table(self) -> bool:
        return not isinstance(self.source, DrellYan) or self.source.fk_table

    @cached_property
    def legs(self) -> tuple[bool, ...]:
        """For each hadron, whether the table takes its polarised PDFs."""
        if isinstance(self.source, Path):
            return polarised_legs(read_grid(self.source, polarised=True))
        return (False, False) if isinstance(self.source, DrellYan) else (self.source.polarised,)

    @property
    def unit_factors(self) -> str | None:
        """For g1 and F1, the text of the C-factor with which NNPDF's runcards would undo a 2x."""
        if not (isinstance(self.source, Scattering) and self.source.kind in WITHOUT_2X):
            return None
        assert self.points is not None
        header = f"***\nThe table holds {self.source.kind} itself, so these must stay 1.\n***\n"
        return header + "1 0\n" * len(self.points)

    @property
    def files(self) -> list[Path]:
        """Its files within the theory's folder, in the order in which they are written."""
        grid, table = (Path(kind, f"{self.stem}.pineappl.lz4") for kind in ("grids", "fastkernel"))
        if isinstance(self.source, DrellYan):
            return [grid, table] if self.has_fk_table else [grid]
        return [Path("cfactor", f"CF_NRM_{self.stem}.dat"), table] if self.unit_factors else [table]

    def is_made(self, theory: TheoryFile, folder: Path, file: Path | None = None) -> bool:
        """Return whether `folder` holds this table, or one `file` of it, from the same inputs."""
        try:
            grid = read_grid(folder / (file or self.files[-1]), polarised=True)
        except (InputError, OSError):
            return False
        accepted = [self.input_hash(theory)]
        # Up to version 0.4.0, a precomputed operator was recorded by its name and size.
        if operator := find_operator(theory.card.ID):
            accepted.append(self._hash(theory, [operator.name, operator.stat().st_size]))
        return grid.metadata.get(INPUTS_KEY) in accepted

    def input_hash(self, theory: TheoryFile) -> str:
        """Return a hash of all that the table depends on."""
        return self._hash(theory, theory.operator_digest)

    def _hash(self, theory: TheoryFile, operator: object) -> str:
        points = None if self.points is None else self.points.tolist()
        inputs = [BUILD_FORMAT, theory.physics, self._source_content, points]
        if isinstance(self.source, DrellYan):
            inputs.append(list(self.source.binning))  # Their order is that of the bins.
        # Earlier versions cut DIS grids off at PTO, so their FONLL-B tables must not pass.
        card = theory.card
        if isinstance(self.source, Path) and card.massive_order > card.PTO:
            grid = read_grid(self.source, polarised=True)
            inputs += ["massive order"] * (highest_order(grid, card) > card.PTO)
        if operator:
            inputs.append(operator)
        return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()

    @cached_property
    def _source_content(self) -> Any:
        if isinstance(self.source, Path):
            return digest(self.source)
        source = self.source
        return source.model_dump() if isinstance(source, DrellYan) else source.recorded()


def make_table(table: PlannedTable, targets: Targets) -> None:
    """Compute and write a table in several theories, which differ only in α_s and the scales."""
    theories, varied = [], not table.is_constraint
    for theory, _ in targets:
        card = theory.card.in_cross_sections
        if table.is_constraint:
            card = card.model_copy(update={"XIR": 1.0, "XIF": 1.0})
        kernels = [
            load_kernel(theory, varied=varied, polarised=n) for n in dict.fromkeys(table.legs)
        ]
        theories.append((card, kernels))
    if isinstance(table.source, Scattering):
        from n3fit.building.dis import dis_tables  # This imports yadism, which is optional.

        assert table.points is not None
        pairs = [(card, kernel) for card, (kernel,) in theories]
        scattering = iter(dis_tables(table.source, table.points, pairs))
    for (theory, folder), (card, kernels) in zip(targets, theories, strict=True):
        q0 = theory.evolution.q0
        metadata = {INPUTS_KEY: table.input_hash(theory), "n3fit_version": version("n3fit")}
        if isinstance(table.source, DrellYan):
            with naming(f"{theory.path}: tables.{table.stem}"):
                grid = drell_yan_grid(card, table.source)
            write_grid(folder / table.files[0], grid, metadata)
            if not table.has_fk_table:
                continue
            metadata |= {k: text for k, text in grid.metadata.items() if k.startswith("n3fit")}
            result = evolve_grid(grid, card, q0, *kernels)
        elif isinstance(table.source, Path):
            grid = prepare_grid(table.source, card, polarised=True)
            result = evolve_grid(grid, card, q0, *kernels)
        elif isinstance(table.source, Density):
            assert table.points is not None
            result = _density_table(table.source, table.points, kernels[0], table.is_at_q0)
        else:
            result, metadata["yadism_version"] = next(scattering), version("yadism")
        _write(table, theory, result, folder, metadata)


def _write(
    table: PlannedTable, theory: TheoryFile, result: FKTable, folder: Path, metadata: dict[str, str]
) -> None:
    q0 = theory.evolution.q0
    if not np.nan_to_num(result.values).any():
        raise InputError(
            f"No bin of {table.stem} can be computed: each is zero, or has x below {TABLE_X_MIN:g} "
            f"or XIF·Q below Q0 = {q0:g} GeV. Leave its dataset out."
        )
    kinematics = {}
    if isinstance(table.source, Scattering | Density) and table.points is not None:
        kinematics = dict(zip(table.source.variables, table.points.T, strict=False))
    metadata[MADE_FOR_KEY] = made_for(theory.text, theory.path, kinematics)
    if table.unit_factors:
        (folder / "cfactor").mkdir(exist_ok=True)
        write_file(folder / table.files[0], table.unit_factors)
    write_table(folder / table.files[-1], replace(result, polarised=table.legs), q0, metadata)


def _density_table(xf: Density, points: Floats, kernel: EvolutionKernel, at_q0: bool) -> FKTable:
    """Return the table of xf at points (x, Q², y). Those out of the theory's reach hold NaN."""
    x, q, partons = points[:, 0], np.sqrt(points[:, 1]), COMBINATIONS[xf.parton]
    if at_q0 or np.allclose(q, kernel.q[0], rtol=1e-6):
        # At Q0 the points themselves are the nodes, however small their x.
        nodes, weights = merge_grids([x]), partons @ PARTONS_FROM_EVOLUTION
        channels = np.flatnonzero(np.abs(weights) > 1e-12)
        values = weights[channels, None] * np.isclose(x[:, None, None], nodes, rtol=1e-9, atol=0)
        return FKTable(nodes, channels[:, None], values)
    values = np.full((len(x), len(kernel.flavours), len(INPUT_X)), np.nan)
    for n, row in enumerate(FINE.matrix(x)):
        if kernel.covers(q[n]) and x[n] >= TABLE_X_MIN:
            values[n] = kernel.to_q0(np.outer(partons, row)[None], q[n])[0]
    return kernel.fk_table(values)


def make_tables(tables: Mapping[PlannedTable, Targets], cores: int) -> Iterator[None]:
    """Make the tables, yielding as each is done. yadism is Python, so cores need processes."""
    workers = min(cores, len(tables))
    kernels = {
        (theory.card.ID, polarised): (theory, polarised)
        for table, targets in tables.items()
        for (theory, _), polarised in product(targets, table.legs)
    }
    # The kernels come first, and the tables then find them in the cache. eko uses all the cores.
    for theory, polarised in kernels.values():
        needs_eko = beyond_hoppet(theory.central_evolution(polarised=polarised))
        if workers <= 1 or len(kernels) == 1 or needs_eko:
            load_kernel(theory, cores, polarised=polarised)
    if workers <= 1:
        for table, targets in tables.items():
            make_table(table, targets)
            yield
        return
    longest_first = sorted(tables, key=lambda t: -(1e9 if t.points is None else len(t.points)))
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    # The pipe is closed first, so that after an error the pool need not wait for its workers.
    with ProcessPoolExecutor(workers, context, _start_worker, (reader,)) as pool, reader, writer:
        try:
            list(pool.map(_prepare_kernel, *zip(*kernels.values(), strict=True)))
            futures = [pool.submit(make_table, table, tables[table]) for table in longest_first]
            yield from (future.result() for future in as_completed(futures))
        except BrokenExecutor:
            raise InputError(
                "A worker was killed, perhaps for lack of memory. Build again to go on, if need be "
                "with fewer `cores=`."
            ) from None


def _prepare_kernel(theory: TheoryFile, polarised: bool) -> None:
    """Put it in the cache. It is too large to send back."""
    load_kernel(theory, polarised=polarised)


def _start_worker(pipe: Connection) -> None:
    """Set a worker up to end as soon as its parent closes the pipe, or is killed."""

    def watch() -> None:
        wait([pipe])
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threadpool_limits(1)
    threading.Thread(target=watch, daemon=True).start()
