"""A user's theory covariance: a table with (group, dataset, id) on both axes, as NNPDF's."""

import itertools
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from n3fit.arrays import Floats
from n3fit.csv_files import csv_lines, find_separator, split_cells
from n3fit.data.blocks import MAX_DENSE, is_large
from n3fit.data.catalogue import is_dataset
from n3fit.data.commondata import DatasetInfo
from n3fit.data.dataset import Dataset
from n3fit.data.structured import AnyMatrix, StructuredMatrix
from n3fit.errors import InputError, suggestion

log = logging.getLogger(__name__)

MAX_BYTES = 2 * 2**30
_LAYOUT = (
    "It needs three header rows and three first columns, of group, dataset and point, as in "
    "NNPDF's tables, with tabs, commas or semicolons between the cells."
)


def read_user_matrix(
    path: Path, datasets: Sequence[Dataset], infos: Sequence[DatasetInfo]
) -> AnyMatrix:
    """Return the fitted points' matrix (N, N), with zeros for datasets that the file lacks."""
    labels, values = _read_table(path)
    fitted = {old.casefold(): info.name for info in infos for old in (*info.old_names, info.name)}
    row_of = {(fitted.get(name.casefold()), point): n for n, (name, point) in enumerate(labels)}
    in_file = {name for name, _ in row_of}
    if not in_file - {None}:
        raise InputError(f"{path} has none of the runcard's datasets. Check its second column.")
    not_in_file = [dataset.name for dataset in datasets if dataset.name not in in_file]
    for name in dict.fromkeys(name for name, _ in labels if name.casefold() not in fitted):
        hint = suggestion(name, not_in_file)
        if hint and not is_dataset(name):
            raise InputError(f"{path} has {name}, which is no dataset.{hint}")
    if not_in_file:
        log.info("%s gives no uncertainty to %s.", path.name, ", ".join(not_in_file))

    points = [(dataset.name, int(point)) for dataset in datasets for point in dataset.kept]
    for name, point in points:
        if name in in_file and (name, point) not in row_of:
            raise InputError(
                f"{path} has {name}, but not its point {point}, which passes the cuts. Add it "
                "(points count from 0, before cuts), or cut it."
            )
    covered = [n for n, label in enumerate(points) if label in row_of]
    rows = [row_of[points[n]] for n in covered]
    part = values[np.ix_(rows, rows)]
    _check_covariance(part, path)
    if is_large(datasets):
        places = sparse.eye_array(len(points), format="csr")[covered]
        return StructuredMatrix.of(places.T @ sparse.csr_array((part + part.T) / 2) @ places)
    matrix = np.zeros((len(points), len(points)))
    matrix[np.ix_(covered, covered)] = (part + part.T) / 2
    return matrix


def _check_covariance(matrix: Floats, path: Path) -> None:
    """Refuse a matrix that is not symmetric and positive semi-definite, to about five digits."""
    scale = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
    # Beside a variance of zero, any entry is too large.
    correlation = np.divide(matrix, scale, out=9 * np.sign(matrix), where=scale > 0)
    if np.abs(correlation - correlation.T).max() > 1e-4:
        raise InputError(f"{path} is not symmetric, so it is no covariance. Fix it.")
    if np.linalg.eigvalsh(correlation)[0] < -1e-4 * np.sqrt(len(matrix)):
        raise InputError(f"{path} has a negative eigenvalue, so it is no covariance. Fix it.")


def _read_table(path: Path) -> tuple[list[tuple[str, int]], Floats]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 2**30} GiB, the limit for a matrix.")
    header: list[list[str]] = []
    labels: list[tuple[str, int]] = []
    rows: list[Floats] = []
    with csv_lines(path) as lines:
        # A title or a note may hold any of the separators, but not as often as the header does.
        first = list(itertools.islice(lines, 8))
        separator = find_separator("".join(first), more_than=8) or ","
        for number, line in enumerate(itertools.chain(first, lines), 1):
            cells = split_cells(line, separator)
            if len(cells) > MAX_DENSE + 3 or len(rows) > MAX_DENSE:
                raise InputError(f"{path} has more than {MAX_DENSE} points, which is the limit.")
            if len(cells) > 3 and (point := _point(cells[2])) is not None:
                labels.append((cells[1], point))
                rows.append(_numbers(cells[3:], f"{path}, line {number}"))
            elif len(cells) > 3:
                header.append(cells[3:])
    if not rows or len(header) < 2 or any(len(row) != len(rows) for row in rows):
        raise InputError(f"{path} is no square table. {_LAYOUT}")
    if list(zip(header[-2], map(_point, header[-1]), strict=False)) != labels:
        raise InputError(f"{path}: the columns are not labelled as the rows are. {_LAYOUT}")
    if len(set(labels)) < len(labels):
        raise InputError(f"{path} has a point twice. Keep one row and one column for each.")
    return labels, np.array(rows)


def _point(cell: str) -> int | None:
    found = re.fullmatch(r"(\d{1,9})(\.0*)?", cell)
    return int(found[1]) if found else None


def _numbers(cells: list[str], where: str) -> Floats:
    try:
        if np.isfinite(values := np.array(cells, float)).all():
            return values
    except ValueError:
        pass
    raise InputError(f"{where}: every entry must be a finite number, with a decimal point.")
