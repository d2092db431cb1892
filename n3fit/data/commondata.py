"""The files of NNPDF's commondata format.

A folder's `metadata.yaml` describes its observables, and each observable is one dataset. It names
the files with the dataset's central values, kinematics and uncertainties. The functions here read
those files whole, before cuts. docs/data.md has an example of each.
"""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AliasPath, BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt

from n3fit.arrays import Floats
from n3fit.cache import cache_key, find, keep
from n3fit.errors import InputError
from n3fit.files import digest
from n3fit.yaml_files import read_document


@dataclass(frozen=True)
class TheorySpec:
    """How FK tables combine into a dataset's prediction."""

    operands: tuple[tuple[str, ...], ...]  #: per operand, the file stems whose bins are joined
    operation: str  #: NULL, ADD, RATIO, ...
    conversion_factor: float  #: multiplies every operand
    normalization: dict[str, float]  #: multiplies single files, by stem
    shifts: dict[str, int]  #: data indices to skip before a file, by stem


#: A file of uncertainties with more bytes is slow to parse, and its numbers are kept in the cache.
LARGE_FILE = 50_000


class TheoryMetadata(BaseModel, extra="forbid"):
    """An observable's `theory` block."""

    FK_tables: list[list[str]] = Field(min_length=1)
    operation: str | None = None
    conversion_factor: FiniteFloat = 1.0
    normalization: dict[str, FiniteFloat] | None = None
    shifts: dict[str, NonNegativeInt] | None = None

    def spec(self) -> TheorySpec:
        return TheorySpec(
            operands=tuple(map(tuple, self.FK_tables)),
            operation=(self.operation or "NULL").upper(),
            conversion_factor=self.conversion_factor,
            normalization=self.normalization or {},
            shifts=self.shifts or {},
        )


class VariantMetadata(BaseModel, extra="forbid"):
    """Fields that replace those of the observable, each as a whole."""

    data_central: str | None = None
    data_uncertainties: list[str] | None = None
    theory: TheoryMetadata | None = None
    experiment: str | None = None


class ObservableMetadata(BaseModel):
    """The keys of an observable that a fit uses. The others are for plots."""

    observable_name: str
    ndata: PositiveInt
    process_type: str
    kinematic_coverage: list[str]
    kinematics_file: str = Field(validation_alias=AliasPath("kinematics", "file"))
    data_central: str | None = None
    data_uncertainties: list[str] = []
    theory: TheoryMetadata | None = None
    variants: dict[str, VariantMetadata] | None = None

    @property
    def is_polarised(self) -> bool:
        # Some spin asymmetries have an ordinary process type, and only their tables tell.
        operands = self.theory.FK_tables if self.theory else []
        return (
            self.process_type.endswith("_POL")
            or self.process_type == "SHP_ASY"
            or self.observable_name.endswith("-POLARIZED")
            or any(stem.endswith("-POL") for operand in operands for stem in operand)
        )


class FolderMetadata(BaseModel):
    """A whole `metadata.yaml`."""

    #: Empty where only the variants name the experiment.
    experiment: str | None = Field(validation_alias=AliasPath("nnpdf_metadata", "experiment"))
    process: str | None = Field(validation_alias=AliasPath("nnpdf_metadata", "nnpdf31_process"))
    #: Left unchecked here, so that an error in one observable does not block the others.
    implemented_observables: list[dict[str, Any]]


@dataclass(frozen=True)
class DatasetInfo:
    """What is known of a dataset before its numbers are read. `find_dataset` makes one."""

    name: str
    variants: tuple[str, ...]
    old_names: tuple[str, ...]  #: those that meant the same variant come first
    experiment: str
    process: str  #: the broad class, such as "DY NC"
    process_type: str  #: the class that cuts refer to, such as "DY_Z_Y"
    ndata: int  #: before cuts
    theory: TheorySpec | None
    variables: tuple[str, ...]  #: the kinematic variables that cuts may use
    metadata_file: Path
    kinematics_file: Path
    central_file: Path | None  #: positivity and integrability sets have none
    uncertainty_files: tuple[Path, ...]
    files: tuple[Path, ...]  #: every file that the dataset is read from
    is_polarised: bool = False

    @property
    def seed_name(self) -> str:
        """The name that seeds the pseudodata. It is the old one, so that old fits reproduce."""
        return self.old_names[0] if self.old_names else self.name


def read_central(info: DatasetInfo) -> Floats:
    """Return the measured values, (ndata,)."""
    path = info.central_file
    if path is None:
        raise InputError(
            f"Dataset {info.name} has no measured values (`data_central` in {info.metadata_file}). "
            "If it is a constraint, list it under `positivity` or `integrability`."
        )
    values = _per_point(read_document(path), "data_central", path, info)
    return numbers(values, f"{path}: data_central")


def read_kinematics(info: DatasetInfo) -> dict[str, Floats]:
    """Read where a dataset's points lie.

    Args:
        info: The dataset, from `find_dataset`.

    Returns:
        For each kinematic variable, the middles of the bins before cuts, (ndata,). The units are
        those of the dataset's file, which as a rule are powers of GeV.

    Example:
        >>> from n3fit.data import find_dataset
        >>> kinematics = read_kinematics(find_dataset("HERA_CC_318GEV_EP-SIGMARED", ["legacy"]))
        >>> kinematics["Q2"][:4].tolist()
        [300.0, 300.0, 300.0, 300.0]
    """
    path = info.kinematics_file
    bins = _per_point(read_document(path), "bins", path, info)
    return {name: _bin_middles(bins, name, f"{path}: bins: {name}") for name in info.variables}


def read_bins(info: DatasetInfo) -> dict[str, Floats]:
    """Return each variable's lower edge, middle and upper edge (3, ndata), before cuts.

    Only figures need the edges, so both are the middle where the file gives no proper bin.
    """
    path, found = info.kinematics_file, {}
    bins = _per_point(read_document(path), "bins", path, info)
    for name in info.variables:
        middles = _bin_middles(bins, name, f"{path}: bins: {name}")
        found[name] = np.array([middles] * 3)
        with suppress(InputError):
            low, high = (numbers([e[name].get(end) for e in bins], "") for end in ("min", "max"))
            if (low < high).all():
                found[name] = np.array([low, middles.clip(low, high), high])
    return found


def read_uncertainties(path: Path, info: DatasetInfo) -> tuple[dict[str, Any], Floats]:
    """Return a file's definitions, and its values (ndata, definitions) in their order."""
    if not (path.is_file() and path.stat().st_size > LARGE_FILE):
        return _parse_uncertainties(path, info)
    key = cache_key(digest(path), info.ndata)
    if (found := find("uncertainties", key)) is None:
        definitions, values = _parse_uncertainties(path, info)
        keep("uncertainties", key, found := (json.dumps(definitions), values))
    return json.loads(found[0]), np.array(found[1])


def _parse_uncertainties(path: Path, info: DatasetInfo) -> tuple[dict[str, Any], Floats]:
    document = read_document(path)
    definitions = document.get("definitions")
    if not isinstance(definitions, dict):
        raise InputError(f"{path}: `definitions` should map each name to {{treatment, type}}.")
    rows = []
    for index, entry in enumerate(_per_point(document, "bins", path, info)):
        where = f"{path}: bins: point {index}"
        if not isinstance(entry, dict) or len(entry) != len(definitions):
            raise InputError(f"{where} needs one value for each of {len(definitions)} definitions.")
        # Published files both reorder names and respell them. So pair by name where that is
        # possible, and pair what is left over in order.
        respelt = (value for key, value in entry.items() if key not in definitions)
        row = [entry[key] if key in entry else next(respelt) for key in definitions]
        rows.append(numbers(row, where))
    return definitions, np.array(rows)


def numbers(values: Sequence[Any], where: str) -> Floats:
    """Convert text to finite floats. `where` names the file and the key in the error."""
    result = []
    for value in values:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            shown = "an empty value" if value is None else repr(value)
            raise InputError(f"{where}: expected a finite number, not {shown}.")
        result.append(number)
    return np.array(result)


def _per_point(document: dict[str, Any], key: str, path: Path, info: DatasetInfo) -> list[Any]:
    """Return the list under `key`, which must have one entry for each data point."""
    entries = document.get(key)
    if not isinstance(entries, list):
        raise InputError(f"{path}: `{key}` should be a list with one entry for each data point.")
    if len(entries) != info.ndata:
        raise InputError(
            f"{path}: `{key}` has {len(entries)} entries, but {info.metadata_file} gives "
            f"`ndata: {info.ndata}`. Make them agree."
        )
    return entries


def _bin_middles(bins: list[Any], variable: str, where: str) -> Floats:
    ends = []
    for index, entry in enumerate(bins):
        span = entry.get(variable) if isinstance(entry, dict) else None
        if not isinstance(span, dict):
            raise InputError(f"{where}: point {index} needs `mid`, or `min` and `max`.")
        middle = span.get("mid")
        ends += [span.get("min"), span.get("max")] if middle is None else [middle, middle]
    middles: Floats = numbers(ends, where).reshape(-1, 2).mean(axis=1)
    return middles
