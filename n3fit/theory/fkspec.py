"""From a dataset's metadata to its `Observable`.

`find_fkspec` finds the files that predict a dataset, without opening them. `load_observable` reads
them, and applies in this order the C-factors, the shifts, the cuts and the operation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import DatasetInfo, package_folder
from n3fit.errors import InputError, listed
from n3fit.resources import MissingResource, find_theory, parent_theories, parents_in, theory_copies
from n3fit.theory.fktable import FKTable, Observable, merge_grids
from n3fit.theory.made_for import check_made_for
from n3fit.theory.polarised import BOUNDS, Unpolarised, polarised_observable
from n3fit.theory.reader import read_cfactor, read_table
from n3fit.theory.simu_factors import SimuFactors
from n3fit.theory.sums import TableTerm, signed_sum
from n3fit.yaml_files import read_mapping

#: Each operation is a sum of its operands over another. These are the operands' coefficients.
OPERATIONS: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "NULL": ((1,), ()),
    "ADD": ((1, 1), ()),
    "SMT": ((1,) * 10, ()),
    "RATIO": ((1, 0), (0, 1)),
    "ASY": ((1, -1), (1, 1)),
    "SMN": ((1, 1, 0, 0), (0, 0, 1, 1)),
    "COM": ((1,) * 10 + (0,) * 10, (0,) * 10 + (1,) * 10),
    **BOUNDS,
}


@dataclass(frozen=True)
class TableFile:
    """One file of an operand."""

    path: Path
    cfactors: tuple[Path, ...] = ()
    #: The dataset's conversion factor times this file's normalisation.
    factor: float = 1.0
    #: The number of data points without a prediction just before this file's.
    shift: int = 0


@dataclass(frozen=True)
class FKSpec:
    """How one theory predicts one dataset. An operand's files follow each other in the bins."""

    name: str
    #: The number of points before cuts.
    ndata: int
    q0: float
    #: One of `OPERATIONS`.
    operation: str
    operands: tuple[tuple[TableFile, ...], ...]
    #: The dataset, against which the tables that n3fit built are checked.
    info: DatasetInfo | None = None
    #: For a dataset that needs no PDF and has no operands: its file of SMEFT factors.
    fixed_predictions: Path | None = None
    #: In a polarised fit: the set that any unpolarised legs take.
    unpolarised: Unpolarised | None = None

    @property
    def files(self) -> tuple[TableFile, ...]:
        """The files of all the operands."""
        return tuple(file for operand in self.operands for file in operand)


def find_tables(theory_id: int) -> Path:
    """Return the folder of a theory, making sure that it is of the kind that we read."""
    folder = find_theory(theory_id)
    if (folder / "compound").is_dir():
        raise InputError(
            f"Theory {theory_id} in {folder} has a compound/ folder, so its FK tables are in the "
            "legacy text format, which is not supported. Choose a theory with PineAPPL tables."
        )
    if parents := parent_theories(theory_id):
        find_tables(parents[0])
    elif not (folder / "fastkernel").is_dir():
        raise MissingResource(f"{folder} has no fastkernel/ folder. Install the theory again.")
    return folder


def with_parent_folders(folder: Path) -> list[Path]:
    """Return a theory's folder, and then those of the theories that it extends."""
    card = folder / "theory.yaml"
    parents = parents_in(read_mapping(card), card) if card.is_file() else []
    return [folder, *map(find_theory, parents)]


def find_table(info: DatasetInfo, stem: str, folders: Sequence[Path]) -> Path:
    """Return the first file of one of a dataset's tables, or else its place in the first folder.

    A dataset may bring its tables, in a folder of the theory's name beside its metadata.
    """
    file = Path("fastkernel", f"{stem}.pineappl.lz4")
    places = (place for top in folders for place in (info.metadata_file.with_name(top.name), top))
    return next((place / file for place in places if (place / file).is_file()), folders[0] / file)


def find_fkspec(
    info: DatasetInfo,
    cfac: Sequence[str],
    folder: Path,
    q0: float,
    unpolarised: Unpolarised | None = None,
) -> FKSpec:
    """Locate a dataset's tables, and the C-factors named in `cfac`, in a theory's `folder`.

    What that lacks is taken from the theories that it extends.
    """
    metadata = info.theory
    if metadata is None or not metadata.operands or not all(metadata.operands):
        raise InputError(
            f"{info.name} lists no FK tables in its metadata, so it cannot be predicted. "
            "Choose a variant that does, or remove the dataset."
        )
    if metadata.operation not in OPERATIONS:
        raise InputError(
            f"{info.name} uses the operation {metadata.operation}, which is not supported. "
            f"The supported ones are {', '.join(OPERATIONS)}."
        )
    needed = len(OPERATIONS[metadata.operation][0])
    if len(metadata.operands) != needed:
        raise InputError(
            f"{info.name}: the operation {metadata.operation} takes {needed} lists in FK_tables, "
            f"but its metadata has {len(metadata.operands)}."
        )

    folders = with_parent_folders(folder)

    def locate(stem: str) -> TableFile:
        return TableFile(
            path=find_table(info, stem, folders),
            cfactors=tuple(_cfactor_path(f"CF_{name}_{stem}.dat", folders) for name in cfac),
            factor=metadata.conversion_factor * metadata.normalization.get(stem, 1.0),
            shift=metadata.shifts.get(stem, 0),
        )

    operands = tuple(tuple(map(locate, stems)) for stems in metadata.operands)
    spec = FKSpec(info.name, info.ndata, q0, metadata.operation, operands, info, None, unpolarised)
    _require_files(spec, folders)
    if info.is_polarised and "NRM" not in cfac:
        for stem in (stem for stems in metadata.operands for stem in stems):
            path = _cfactor_path(f"CF_NRM_{stem}.dat", folders)
            if needed == 1 and path.is_file() and (read_cfactor(path) != 1).any():
                raise InputError(f"{info.name}: its table needs {path}. Add `cfac: [NRM]`.")
    return spec


def _cfactor_path(name: str, folders: Sequence[Path]) -> Path:
    in_theories = (folder / "cfactor" / name for folder in folders)
    return next(filter(Path.is_file, in_theories), package_folder() / "cfactors" / name)


def _require_files(spec: FKSpec, folders: Sequence[Path]) -> None:
    folder, *parents = folders
    others = f" (also searched: {listed(parents)})" if parents else ""
    tables = [file.path.name for file in spec.files if not file.path.is_file()]
    cfactors = [path.name for file in spec.files for path in file.cfactors if not path.is_file()]
    own = sorted(spec.info.metadata_file.parent.glob("theory_*/")) if tables and spec.info else []
    errors = []
    if own:
        errors.append(
            f"{own[0].parent} has its own tables, but only in {listed([p.name for p in own])}, and "
            f"lacks {folder.name}/fastkernel/{tables[0]}. Add the measurement to this runcard anew."
        )
    elif tables:
        errors.append(
            f"{folder / 'fastkernel'} lacks the FK table {listed(tables, 1)}{others}. Install it, "
            "choose a variant whose tables this theory has, or remove the dataset."
        )
        number = folder.name.removeprefix("theory_")
        hidden = theory_copies(int(number))[1:] if number.isdecimal() else []
        errors += [f"This folder hides {other}: remove it to use that one." for other in hidden[:1]]
    if cfactors:
        errors.append(
            f"The C-factor {listed(cfactors, 1)} is neither in {folder / 'cfactor'} nor in "
            f"nnpdf-data{others}. Install it, or fix `cfac`."
        )
    if errors:
        raise MissingResource(f"{spec.name}: {' '.join(errors)}")


def load_observable(spec: FKSpec, kept: Ints) -> Observable:
    """Read a dataset's tables, and reduce them to one sum or one ratio.

    Args:
        spec: The dataset's files, from `find_fkspec`.
        kept: The indices (N,) of the points that pass the cuts, counted from 0.

    Returns:
        The observable, which predicts these N points.

    Example:
        >>> from n3fit.data import find_dataset
        >>> dataset = find_dataset("NMC_NC_NOTFIXED_EM-F2", ["legacy"])
        >>> spec = find_fkspec(dataset, [], find_tables(90000001), q0=1.65)
        >>> observable = load_observable(spec, np.array([200, 201]))
        >>> spec.operation, observable.numerator[0].bins, observable.denominator[0].bins
        ('RATIO', 2, 2)
    """
    if spec.fixed_predictions:
        zero = FKTable(np.ones(1), np.array([[1]]), np.zeros((len(kept), 1, 1)))
        constant = SimuFactors(spec.fixed_predictions, spec.ndata).fixed_predictions[kept]
        return Observable(spec.name, (zero,), operand_grids=(zero.x,), constant=constant)
    operands = [_load_operand(spec, index, kept) for index in range(len(spec.operands))]
    grids = tuple(merge_grids(term.table.x for term in operand) for operand in operands)
    signs, is_bound = OPERATIONS[spec.operation], spec.operation in BOUNDS
    if spec.unpolarised:
        found = polarised_observable(
            spec.name, operands, signs, spec.unpolarised, kept, is_bound=is_bound
        )
        return replace(found, operand_grids=grids)
    if is_bound or any(any(term.table.polarised) for operand in operands for term in operand):
        raise InputError(
            f"{spec.name} needs polarised PDFs, and `fitting.fitbasis` is unpolarised. Remove the "
            "dataset, or choose a basis such as POLARIZED_EVOL."
        )
    numerator, denominator = (signed_sum(operands, side) for side in signs)
    predicted = sum(table.values.reshape(table.bins, -1).any(axis=1) for table in denominator)
    if denominator and not np.all(predicted):
        raise InputError(
            f"{spec.name}: the denominator's FK tables are zero for point "
            f"{kept[np.argmin(predicted)]}. Cut the point, or compute the tables again."
        )
    return Observable(spec.name, numerator, denominator, grids)


def _load_operand(spec: FKSpec, index: int, kept: Ints) -> list[TableTerm]:
    files = spec.operands[index]
    tables = [read_table(file.path, spec.q0) for file in files]

    # A total cross section is one bin, sometimes padded with zeros. It divides every point.
    may_be_total = spec.operation == "RATIO" and (index == 1 or spec.ndata == 1)
    if may_be_total and len(tables) == 1 and not tables[0].values[1:].any():
        total = replace(tables[0], values=tables[0].values[:1])
        return [TableTerm(total, np.array([0]), _factors(files[0], 1, tables[0].bins)[:1])]

    # For each file, the data points that its bins predict.
    points, uncomputed, end = [], [], 0
    for file, table in zip(files, tables, strict=True):
        end += file.shift + table.bins
        points.append(np.arange(end - table.bins, end))
        uncomputed += [points[-1][n] for n in table.uncomputed]
    names = ", ".join(str(file.path) for file in files)
    if end > spec.ndata:
        raise InputError(
            f"{spec.name} has {spec.ndata} points, but there are {end} bins in {names}. "
            "Were the tables made for another version of the dataset?"
        )
    if len(unpredicted := np.setdiff1d(kept, np.concatenate(points))):
        raise InputError(
            f"{spec.name} has {spec.ndata} points, of which {len(unpredicted)} (from point "
            f"{unpredicted[0]}) pass the cuts but have no bin in {names}. Cut them, or use tables "
            "made for this version of the dataset."
        )
    if len(unpredicted := np.intersect1d(kept, uncomputed)):
        raise InputError(
            f"{spec.name}: {len(unpredicted)} points (from point {unpredicted[0]}) pass the cuts "
            f"but were not computed in {names}, since their scale is below Q0 = {spec.q0:g} GeV "
            "or their x below the grid. Raise `q2min`, or cut them by a rule."
        )
    for file, table, covered in zip(files, tables, points, strict=True):
        if table.made_for and spec.info:
            check_made_for(table.made_for, file.path, spec.info, covered, kept)
    rows = np.full(spec.ndata, -1)
    rows[kept] = np.arange(len(kept))
    return [
        TableTerm(table, rows[covered], _factors(file, table.bins))
        for file, table, covered in zip(files, tables, points, strict=True)
    ]


def _factors(file: TableFile, *allowed_bins: int) -> Floats:
    """Return each bin's factor. The last of `allowed_bins` is the number of bins in the file."""
    factors = np.full(allowed_bins[-1], file.factor)
    for path in file.cfactors:
        cfactor = read_cfactor(path)
        if len(cfactor) not in allowed_bins:
            raise InputError(
                f"{path} has {len(cfactor)} C-factors, but {file.path.name} has "
                f"{allowed_bins[-1]} bins. It needs one for each bin, before cuts."
            )
        factors *= cfactor
    return factors
