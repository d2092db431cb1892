"""Reading a table or a matrix from any of its formats: CSV, HEPData's downloads, and NumPy's."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from n3fit.arrays import Floats
from n3fit.constrain.tables import hepdata
from n3fit.constrain.tables.bins import Bins
from n3fit.constrain.tables.hepdata import Variable
from n3fit.constrain.tables.hepdata_csv import csv_variables, looks_like_hepdata
from n3fit.constrain.tables.plain_csv import plain_matrix, plain_table
from n3fit.constrain.tables.table import MAX_BINS, BinMatrix, MeasuredTable, is_missing, number
from n3fit.csv_files import csv_lines
from n3fit.errors import InputError
from n3fit.yaml_files import read_documents

MAX_BYTES = 2**28
Documents: TypeAlias = list[dict[str, Any]]


def read_yaml(path: Path) -> Documents | None:
    """Return a file's content if its name says that it is YAML."""
    return read_documents(_checked(path)) if path.suffix.lower() in (".yaml", ".yml") else None


def read_table(
    path: Path, column: int | str | None = None, documents: Documents | None = None
) -> MeasuredTable:
    """`column` chooses among HEPData's variables. `documents` are the file's YAML, if read."""
    if (documents := documents or read_yaml(path)) is not None:
        return hepdata.as_table(hepdata.yaml_variables(documents, path), column, path)
    with csv_lines(_checked(path)) as stream:
        lines = list(stream)
        if looks_like_hepdata(lines):
            return hepdata.as_table(csv_variables(lines, path), column, path)
        if column is not None:
            raise InputError(f"{path} is no download from HEPData, so it takes no `column=`.")
        return plain_table(lines, path)


def read_matrix(path: Path) -> Floats:
    """Return the numbers of a `.npy` file or a table, without titles, header and row labels."""
    if path.suffix.lower() == ".npy":
        with suppress(ValueError, TypeError, EOFError):
            values = np.asarray_chkfinite(np.load(_checked(path), "r", allow_pickle=False), float)
            return np.array(values.reshape(len(values), -1))
        raise InputError(f"{path} is no NumPy array of finite numbers. Save it again.")
    with csv_lines(_checked(path)) as lines:
        return plain_matrix(list(lines), path)


def read_bin_matrices(path: Path, columns: Sequence[int | str] = ()) -> list[BinMatrix]:
    """Read a matrix between bins; or, from a HEPData table with several, those of `columns`."""
    variables = []
    if (documents := read_yaml(path)) is not None:
        variables = hepdata.yaml_variables(documents, path)
    elif path.suffix.lower() != ".npy":
        with csv_lines(_checked(path)) as stream:
            if looks_like_hepdata(lines := list(stream)):
                variables = csv_variables(lines, path)
    if not variables:
        values = read_matrix(path)
        if len(values) != values.shape[1]:
            raise InputError(
                f"{path} has {len(values)} rows and {values.shape[1]} columns of numbers. Give a "
                "square matrix."
            )
        return [BinMatrix(path, values, Bins(len(values)))]
    if all(len(v.axes) < 2 and len(v.entries) == len(variables) for v in variables):
        values = np.array([_numbers(variable, path) for variable in variables])
        bins = hepdata.as_table(variables, 1, path).bins
        return [_published(variables[0], path, values, bins)]
    choices = [None] if len(variables) == 1 or not columns else list(columns)
    chosen = {hepdata.choose(variables, choice, path, "matrix_column") for choice in choices}
    return [_of_pairs(variables[n], path) for n in sorted(chosen)]


def _checked(path: Path) -> Path:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a table.")
    if re.search(r"\.(zip|tar|t?gz)$", path.name, re.IGNORECASE):
        raise InputError(f"{path} is an archive. Unpack it, and give one of its tables.")
    return path


def _numbers(variable: Variable, path: Path) -> list[float]:
    texts = (entry.value.removesuffix("%") for entry in variable.entries)
    return [np.nan if is_missing(text) else number(text, str(path)) for text in texts]


def _of_pairs(variable: Variable, path: Path) -> BinMatrix:
    """HEPData lists a matrix's elements one by one, each with the two bins that it links."""
    axes, half = variable.axes, len(variable.axes) // 2
    # With two variables, the columns may be x y x y, or x x y y.
    for sides in ((axes[:half], axes[half:]), (axes[::2], axes[1::2])):
        rows, columns = (list(zip(*side, strict=True)) for side in sides)
        keys = {each: hepdata.bin_name(each) for each in dict.fromkeys([*rows, *columns])}
        is_square = {keys[each] for each in rows} == {keys[each] for each in columns}
        if half and len(sides[0]) == len(sides[1]) and is_square:
            break
    else:
        raise InputError(
            f"{path} is no matrix between a table's bins: that has a pair of independent variables "
            "with the same bins. Check that it is the right table."
        )
    distinct = {key: each for each, key in keys.items()}
    if len(distinct) > MAX_BINS:
        raise InputError(f"{path} has more than {MAX_BINS:,} bins, the limit.")
    bins, index = hepdata.as_bins(list(distinct.values())), {k: n for n, k in enumerate(distinct)}
    at = tuple(np.array([index[keys[each]] for each in side]) for side in (rows, columns))
    elements, values = _numbers(variable, path), np.full((bins.count, bins.count), np.nan)
    values[at] = elements
    if not np.array_equal(values[at], elements, equal_nan=True):
        raise InputError(f"{path} has two values for one pair of bins. Keep one.")
    return _published(variable, path, values, bins)


def _published(variable: Variable, path: Path, values: Floats, bins: Bins) -> BinMatrix:
    """Return a download's matrix with its captions. Numbered bins are put in order."""
    values, numbers = _mirrored(values), np.arange(1.0, bins.count + 1)[:, None]
    # A histogram has bin 1 from 0.5 to 1.5.
    halves = np.array([-0.5, 0.5])
    if len(bins.axes) == 1 and (np.sort(bins.axes[0], axis=0) == numbers + halves).all():
        bins = Bins(bins.count, [bins.axes[0] - halves])
    if bins.numbers is not None:
        order = np.argsort(bins.numbers)
        values, bins = values[np.ix_(order, order)], bins[order]
    captions = variable.name, str(variable), variable.description or _description(path)
    return BinMatrix(path, values, bins, variable.unit, captions)


def _description(path: Path) -> str:
    """A record in YAML describes its tables in a file beside them."""
    record = path.with_name("submission.yaml")
    tables = read_documents(record) if record.is_file() else []
    return " ".join(str(t.get("description")) for t in tables if t.get("data_file") == path.name)


def _mirrored(values: Floats) -> Floats:
    """Fill in a triangle that is left out, or is all zero."""
    for triangle in (np.triu_indices(len(values), 1), np.tril_indices(len(values), -1)):
        if not np.nan_to_num(values[triangle]).any() and not np.isnan(values.T[triangle]).all():
            values[triangle] = values.T[triangle]
    return np.where(np.isnan(values), values.T, values)
