"""A user's measurement: values and their covariance, from CSV or from HEPData's YAML."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.arrays import Floats
from n3fit.constrain.sheets import check_size, is_number, number, read_matrix, read_rows
from n3fit.data import Covariance
from n3fit.data.documents import read_document
from n3fit.errors import InputError

log = logging.getLogger(__name__)

YAML = (".yaml", ".yml")
MAX_BINS = 10_000
_VALUE = re.compile(r"values?|data|central")
_UNCORRELATED = re.compile(r"\b(stat|uncor)|^(err|error|uncertainty)$")
_CORRELATED = re.compile(r"\b(cor|lumi)")


@dataclass(frozen=True)
class Table:
    path: Path
    values: Floats
    #: The shifts (N,) of each source of uncertainty, with its label.
    errors: list[tuple[str, Floats]]
    #: (N, 2), if the table has them for one variable.
    edges: Floats | None = None

    def covariance(
        self, file: Path | None, correlated: Sequence[str], uncorrelated: Sequence[str]
    ) -> Covariance:
        """Return the matrix in `file`, or else that of the table's own uncertainties."""
        if len(self.values) > MAX_BINS:
            raise InputError(f"{self.path} has more than {MAX_BINS:,} bins, the limit.")
        matrix = self._given(file) if file else self._own(correlated, uncorrelated)
        if (covariance := Covariance.of(matrix)) is None:
            raise InputError(
                f"The covariance from {file or self.path} is not positive definite: its least "
                f"eigenvalue is {np.linalg.eigvalsh(matrix)[0]:.3g}. Give it with more digits; "
                "give each bin an uncorrelated error; or drop a bin of a normalised distribution."
            )
        return covariance

    def _own(self, correlated: Sequence[str], uncorrelated: Sequence[str]) -> Floats:
        if not self.errors:
            raise InputError(f"{self.path} has no uncertainties. Add them, or give --covariance.")
        for pattern in (*correlated, *uncorrelated):
            if not any(_matches(label, [pattern]) for label, _ in self.errors):
                raise InputError(f"No uncertainty of {self.path} is labelled {pattern!r}.")
        matrix = np.zeros((len(self.values),) * 2)
        for label, shifts in self.errors:
            said = _matches(label, correlated), _matches(label, uncorrelated)
            if not any(said):
                alone = bool(_UNCORRELATED.search(_words(label)))
                said = not alone and bool(_CORRELATED.search(_words(label))), alone
            if said[0] == said[1]:
                raise InputError(
                    f"{self.path}: it is not clear whether the uncertainty {label!r} is correlated "
                    "between bins. Name it after one of --correlated and --uncorrelated, or give "
                    "the whole --covariance."
                )
            matrix += np.outer(shifts, shifts) if said[0] else np.diag(shifts**2)
        return matrix

    def _given(self, file: Path) -> Floats:
        matrix = _hepdata_matrix(file) if file.suffix.lower() in YAML else read_matrix(file)
        if matrix.shape != (len(self.values),) * 2:
            raise InputError(
                f"{file} has {matrix.shape[0]} rows and {matrix.shape[1]} columns of numbers, but "
                f"{self.path} has {len(self.values)} bins. Give the covariance of the same bins."
            )
        diagonal = matrix.diagonal()
        if (abs(matrix - matrix.T) > 1e-3 * np.sqrt(abs(np.outer(diagonal, diagonal)))).any():
            raise InputError(f"{file} is not symmetric, so it is no covariance. Mend it.")
        matrix = (matrix + matrix.T) / 2
        variances = sum((shifts**2 for _, shifts in self.errors), np.zeros(len(matrix)))
        if any(np.allclose(diagonal, unit) for unit in (1, 100)) and len(matrix) > 1:
            if not self.errors:
                raise InputError(
                    f"{file} has {diagonal[0]:g} all along its diagonal, like a correlation "
                    f"matrix. Add the total errors to {self.path}."
                )
            log.info("%s holds correlations, which are applied to the table's total errors.", file)
            return np.asarray(matrix / diagonal[0] * np.sqrt(np.outer(variances, variances)))
        # Published errors often have one digit.
        if self.errors and 0 < diagonal.sum() < 0.8 * variances.sum():
            raise InputError(
                f"{file} is smaller than the uncertainties in {self.path}, so it is only a part, "
                "or has other units. Give the total covariance."
            )
        return matrix


def read_table(path: Path, column: int | None = None) -> Table:
    """`column` chooses, from 1, among a HEPData table's dependent variables."""
    return _read_hepdata(path, column) if path.suffix.lower() in YAML else _read_csv(path)


def _words(label: str) -> str:
    return re.sub(r"[\W_]+", " ", label.casefold()).strip()


def _matches(label: str, patterns: Sequence[str]) -> bool:
    return any(label == each or fnmatchcase(label.casefold(), each.casefold()) for each in patterns)


def _read_csv(path: Path) -> Table:
    rows = read_rows(path)
    for place, header in enumerate(rows[:-1]):
        names = [_words(re.sub(r"\[.*\]", "", cell)) for cell in header.cells]
        if found := [n for n, name in enumerate(names) if _VALUE.fullmatch(name)]:
            body = rows[place + 1 :]
            # A title may have the word too.
            if any(map(is_number, body[0].cells)):
                break
    else:
        raise InputError(
            f"{path} needs a header with a column named `value`, and rows below it, all with the "
            "same separator. Check it; uncertainties follow that column."
        )
    if len(found) > 1:
        raise InputError(f"{path} has {len(found)} columns of values. Keep one.")
    for row in body:
        if len(row.cells) > len(names):
            raise InputError(
                f"{path}, line {row.line} has more cells than the header. Name every column; "
                "decimal commas need semicolons between the cells."
            )
    values = np.array([row.number(found[0]) for row in body])
    columns, errors = {}, []
    for n, (name, label) in enumerate(zip(names, header.cells, strict=True)):
        if edge := re.search(r"\b(low|high)$", name):
            if n > found[0]:
                raise InputError(f"{path}: bin edges such as {label!r} belong before the values.")
            columns[n] = edge[1]
        elif n > found[0] or _UNCORRELATED.search(name) or _CORRELATED.search(name):
            shifts = np.array([row.number(n, v) for row, v in zip(body, values, strict=True)])
            if "%" in label and not any("%" in row.cells[n] for row in body):
                shifts *= abs(values) / 100
            errors.append((label, shifts))
    if any(
        re.search(r"[-+±]$|\b(up|down|plus|minus)$", label.replace("_", " ")) for label, _ in errors
    ):
        raise InputError(f"{path} has asymmetric errors. Give one column for each source.")
    has_edges = list(columns.values()) == ["low", "high"]
    edges = np.array([[row.number(n) for n in columns] for row in body]) if has_edges else None
    return Table(path, values, errors, edges)


def is_hepdata(path: Path) -> bool:
    check_size(path)
    return "dependent_variables" in read_document(path)


def _not_hepdata(path: Path) -> InputError:
    return InputError(
        f"{path} is not one HEPData table, with `values` under `dependent_variables` and "
        "`independent_variables`. Download the table again, as YAML."
    )


def _read_hepdata(path: Path, column: int | None) -> Table:
    content = read_document(path)
    try:
        choices = content["dependent_variables"]
        if not 1 <= (column or int(len(choices) == 1)) <= len(choices):
            names = (f"{n} ({each['header']['name']})" for n, each in enumerate(choices, 1))
            raise InputError(f"{path}: choose with --column among {', '.join(names)}.")
        entries = choices[(column or 1) - 1]["values"]
        values = np.array(
            [number(e["value"], f"{path}, bin {n}") for n, e in enumerate(entries, 1)]
        )
        errors: dict[tuple[str, int], Floats] = {}
        for n, entry in enumerate(entries):
            labels = [str(each.get("label") or "error") for each in entry.get("errors") or []]
            for place, label in enumerate(labels):
                key = label, labels[:place].count(label)
                shift = _shift(entry["errors"][place], f"{path}, bin {n + 1}", values[n])
                errors.setdefault(key, np.zeros(len(values)))[n] = shift
        axes, edges = [each["values"] for each in content.get("independent_variables") or []], None
        if len(axes) == 1 and all("low" in each for each in axes[0]):
            edges = np.array([[float(each["low"]), float(each["high"])] for each in axes[0]])
    except (LookupError, TypeError, AttributeError, ValueError):
        raise _not_hepdata(path) from None
    if not len(values) or any(len(axis) != len(values) for axis in axes):
        raise _not_hepdata(path)
    return Table(path, values, [(label, shifts) for (label, _), shifts in errors.items()], edges)


def _shift(error: dict[str, Any], where: str, value: float) -> float:
    """An asymmetric error becomes the root mean square of its sides, with the sign of their gap."""
    if "symerror" in error:
        return number(error["symerror"], where, value)
    up, down = (number(error["asymerror"][side] or "0", where, value) for side in ("plus", "minus"))
    return float(np.copysign(np.hypot(up, down) / np.sqrt(2), up - down or up))


def _hepdata_matrix(path: Path) -> Floats:
    """Read a matrix, whole or as a triangle, whose two independent variables name its bins."""
    check_size(path)
    content = read_document(path)
    try:
        (entries,) = (each["values"] for each in content["dependent_variables"])
        first, second = (
            [repr(sorted(label.items())) for label in each["values"]]
            for each in content["independent_variables"]
        )
        places = {label: place for place, label in enumerate(dict.fromkeys(first))}
        if len(places) > MAX_BINS:
            raise InputError(f"{path} has more than {MAX_BINS:,} bins, the limit.")
        matrix = np.full((len(places), len(places)), np.nan)
        for row, column, entry in zip(first, second, entries, strict=True):
            matrix[places[row], places[column]] = number(entry["value"], str(path))
    except (LookupError, TypeError, AttributeError, ValueError):
        raise InputError(
            f"{path} is no HEPData matrix, with one dependent variable and two independent ones "
            "that name the same bins. Give it as CSV."
        ) from None
    if np.isnan(matrix := np.where(np.isnan(matrix), matrix.T, matrix)).any():
        raise InputError(f"{path} lacks some pairs of bins. Add them.")
    return matrix
