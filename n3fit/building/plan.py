"""Which tables a build makes, and checking beforehand that they can be made."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats
from n3fit.building.card import TheoryFile
from n3fit.building.definitions import WITHOUT_2X, Density, DrellYan, Scattering, known_datasets
from n3fit.building.grids import check_logarithms, grid_notes, prepare_grid
from n3fit.building.tables import PlannedTable
from n3fit.data import DatasetInfo, find_dataset, find_entry, read_kinematics
from n3fit.errors import InputError, listed, naming, suggestion
from n3fit.evolution import Q_MAX, check_settings
from n3fit.resources import data_roots
from n3fit.runcard import Runcard
from n3fit.theory import find_table, find_tables, with_parent_folders

log = logging.getLogger(__name__)

_GRID_SUFFIXES = (".pineappl.lz4", ".pineappl")


def plan_tables(
    theory: TheoryFile, runcards: Sequence[Runcard], grids: Sequence[Path]
) -> list[PlannedTable]:
    """Return the card's Drell–Yan tables, and those of the grids and of the runcards' datasets.

    If there are none of these, return those of all the unpolarised datasets that n3fit knows. A
    theory that extends another takes from it the tables that its own card and grids do not define.
    """
    files, tables = _grid_files(grids), {}
    definitions = {stem: d for known in known_datasets().values() for stem, d in known.items()}
    for stem, definition in theory.card.tables.items():
        if isinstance(definition, DrellYan):
            if not re.fullmatch(r"\w[\w.+-]{0,199}", stem):
                raise InputError(f"{theory.path}: use only letters, digits and _ in tables.{stem}.")
            tables[stem] = PlannedTable(stem, definition)
        elif runcards or grids:
            definitions[stem] = definition
        else:
            raise InputError(f"{theory.path}: `tables` needs `runcards=`, with one that uses them.")
    for stem, path in files.items():
        if isinstance(known := definitions.get(stem), Scattering) and known.kind in WITHOUT_2X:
            raise InputError(
                f"{path} may hold 2x {known.kind}, as yadism's grids do, while the table {stem} "
                f"must hold {known.kind}. Leave the grid out, and n3fit computes the table."
            )
        tables[stem] = PlannedTable(stem, path, None, stem.startswith(("NNPDF_POS", "NNPDF_INTEG")))

    # These tables do not depend on a dataset's kinematics, and take precedence over a definition.
    from_grids = {stem for stem, table in tables.items() if table.has_fk_table}
    undefined = []
    parent = theory.card.extends
    folders = [] if parent is None else with_parent_folders(find_tables(parent))
    for info in _datasets(runcards, all_known=not (runcards or tables or folders)):
        for operand in info.theory.operands if info.theory else ():
            others = [stem for stem in operand if folders and stem not in theory.card.tables]
            given = from_grids | {s for s in others if find_table(info, s, folders).is_file()}
            lacking = [stem for stem in operand if stem not in {*given, *definitions}]
            if lacking:
                undefined.append((info.name, lacking[0]))
            elif not given >= set(operand):
                for table in _operand_tables(info, operand, definitions):
                    points = tables.setdefault(table.stem, table).points
                    if points is not None and not np.array_equal(points, np.asarray(table.points)):
                        raise InputError(
                            f"{info.name} and another dataset list the table {table.stem} for "
                            f"different points. Rename it in {info.metadata_file}."
                        )
    if undefined:
        names = listed([f"{dataset} ({stem})" for dataset, stem in undefined], 3)
        raise InputError(
            f"There is nothing to make the tables of {names} from. Give their PineAPPL grids with "
            f"`grids=`, or define them under `tables` in {theory.path}."
            + suggestion(undefined[0][1], [*files, *theory.card.tables])
        )
    for stem in sorted(theory.card.tables.keys() - tables.keys()):
        log.info("Note: no dataset here uses tables.%s.%s", stem, suggestion(stem, tables))
    return list(tables.values())


def check_table(table: PlannedTable, theories: Sequence[TheoryFile]) -> None:
    """Refuse a table that one of the theories cannot make. The first is the central one.

    A grid is read once for all the theories. It is not kept, as all the grids need not fit in
    memory together.
    """
    source = table.source
    if any(table.legs):
        _check_polarised(table, theories[0])
    if isinstance(source, Density) and source.parton == "photon" and not theories[0].card.QED:
        raise InputError(f"{theories[0].path}: tables.{table.stem} needs QED: 1 or 2.")
    if isinstance(source, Path) and not table.is_constraint:
        grid = prepare_grid(source, theories[0].card.in_cross_sections, polarised=True)
        for note in grid_notes(grid, theories[0].evolution):
            log.info("Note: %s %s", source.name, note)
        for theory in theories[1:]:
            check_logarithms(grid, source, theory.card.in_cross_sections)
    elif isinstance(source, DrellYan):
        for theory in theories:
            xif = theory.card.in_cross_sections.XIF
            low, high = (xif * (source.scale or mass) for mass in source.masses)
            if low <= theory.evolution.q0 or high >= Q_MAX:
                raise InputError(
                    f"{theory.path}: with XIF = {xif:g}, tables.{table.stem} needs the "
                    f"PDFs from {low:g} to {high:g} GeV, which is not above Q0 and below "
                    f"{Q_MAX:g}. Cut its `mass`."
                )


def _check_polarised(table: PlannedTable, theory: TheoryFile) -> None:
    with naming(f"{theory.path}: the table {table.stem} is polarised"):
        if theory.card.massive_order > 1:
            raise InputError("it needs PTO: 0 or 1, with FNS: ZM-VFNS or FONLL-A.")
        check_settings(theory.central_evolution(polarised=True))


def _datasets(runcards: Sequence[Runcard], *, all_known: bool) -> Iterator[DatasetInfo]:
    roots = data_roots()
    if all_known:
        for name, tables in known_datasets().items():
            if any(definition.polarised for definition in tables.values()):
                continue
            # Those that need a variant for their uncertainties all have this one.
            yield find_dataset(name, () if name.startswith("NNPDF") else ("legacy",), roots=roots)
    for card in runcards:
        for item in card.dataset_inputs:
            if not item.use_fixed_predictions:
                yield find_entry(card, item)
        for constraint in (*card.positivity.posdatasets, *card.integrability.integdatasets):
            yield find_dataset(constraint.dataset, roots=roots)


def _grid_files(paths: Sequence[Path]) -> dict[str, Path]:
    """Return the grids that are named, or that lie in the folders named, by their stems."""
    files: dict[str, Path] = {}
    for path in paths:
        candidates = sorted(path.iterdir()) if path.is_dir() else [path]
        found = [p for p in candidates if p.is_file() and p.name.endswith(_GRID_SUFFIXES)]
        if not found:
            raise InputError(f"{path} is no file named *.pineappl.lz4, and no folder with any.")
        for file in found:
            stem = file.name.removesuffix(".lz4").removesuffix(".pineappl")
            if not files.setdefault(stem, file).samefile(file):
                raise InputError(f"Both {files[stem]} and {file} would make {stem}. Give only one.")
    return files


def _operand_tables(
    info: DatasetInfo, stems: Sequence[str], definitions: Mapping[str, Scattering | Density]
) -> Iterator[PlannedTable]:
    """Share a dataset's points out among the files of one operand."""
    assert info.theory is not None
    start = 0
    for stem in stems:
        definition = definitions.get(stem)
        if definition is None or (definition.bins is None and stem != stems[-1]):
            raise InputError(
                f"{info.name} is spread over {len(stems)} tables, so `tables` must define {stem} "
                "with its number of `bins`."
            )
        start += info.theory.shifts.get(stem, 0)
        end = start + definition.bins if definition.bins else info.ndata
        if not start < end <= info.ndata:
            raise InputError(f"tables.{stem}.bins: {info.name} has only {info.ndata} points.")
        is_constraint = info.process_type.startswith(("POS", "INTEG"))
        is_at_q0 = info.process_type.startswith("INTEG")
        yield PlannedTable(
            stem, definition, _points(info, definition)[start:end], is_constraint, is_at_q0
        )
        start = end


def _points(info: DatasetInfo, definition: Scattering | Density) -> Floats:
    """Return (x, Q², y) of each point; y is 0 where it is not needed."""
    points = np.zeros((info.ndata, 3))
    columns = read_kinematics(replace(info, variables=definition.variables))
    points[:, : len(columns)] = np.transpose(list(columns.values()))
    x, q2, y = points.T
    is_valid = (x > 0) & (x < 1) & (q2 > 0) & (y >= 0) & (y < 1.1)
    if not is_valid.all():
        n = int(np.argmin(is_valid))
        raise InputError(
            f"{info.kinematics_file}: point {n} has x = {x[n]:g}, Q2 = {q2[n]:g} and y = {y[n]:g}. "
            "x and y must be between 0 and 1, and Q2 positive."
        )
    return points
