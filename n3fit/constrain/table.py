"""A user's measured values, and their covariance."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats
from n3fit.data import Covariance
from n3fit.errors import InputError
from n3fit.report.content import listed

log = logging.getLogger(__name__)

MAX_BINS = 10_000
#: Only labels that are wholly one of these say whether their uncertainty is correlated.
_SYSTEMATIC, _ERROR = "(?:sys|syst|systematic)", "(?:err|error|unc|uncertainty)"
_UNCORRELATED, _CORRELATED = (
    re.compile(rf"({alone}|({_SYSTEMATIC} )?({kind})( {_SYSTEMATIC})?)( {_ERROR})?( ?\d+)?")
    for alone, kind in (
        ("stat|statistical", "uncorr?|uncorrelated"),
        ("luminosity", "corr?|correlated|lumi"),
    )
)
_TOTAL = re.compile(rf"(tot|total)( {_ERROR})?|{_ERROR}")


class Matrix(NamedTuple):
    path: Path
    values: Floats
    edges: Floats | None = None


@dataclass(frozen=True)
class Table:
    path: Path
    values: Floats
    #: The shifts (N,) of each source of uncertainty, with its label.
    errors: list[tuple[str, Floats]]
    #: (N, 2), if the table has them for one variable.
    edges: Floats | None = None

    def __post_init__(self) -> None:
        if len(self.values) > MAX_BINS:
            raise InputError(f"{self.path} has more than {MAX_BINS:,} bins, the limit.")

    def own_covariance(self, correlated: Sequence[str], uncorrelated: Sequence[str]) -> Covariance:
        """Add up the sources. The patterns name those whose labels do not say what they are."""
        if not self.errors:
            raise InputError(f"{self.path} has no uncertainties. Add them, or give --covariance.")
        for pattern in (*correlated, *uncorrelated):
            if not any(_matches(label, [pattern]) for label, _ in self.errors):
                raise InputError(f"No uncertainty of {self.path} is labelled {pattern!r}.")
        matrix, kinds = np.zeros((len(self.values),) * 2), {}
        for label, shifts in self.errors:
            if len(self.errors) > 1 and _TOTAL.fullmatch(words(label)):
                raise InputError(
                    f"{self.path}: {label!r} looks like the sum of the other uncertainties, which "
                    "would then count twice. Remove it, or rename it."
                )
            said = _matches(label, correlated), _matches(label, uncorrelated)
            if not any(said):
                alone = _UNCORRELATED.fullmatch(words(label)) or re.fullmatch(_ERROR, words(label))
                said = bool(_CORRELATED.fullmatch(words(label))), bool(alone)
            if said[0] == said[1]:
                raise InputError(
                    f"{self.path}: it is not clear whether the uncertainty {label!r} is correlated "
                    "between bins. Name it after one of --correlated and --uncorrelated, or give "
                    "the whole --covariance."
                )
            matrix += np.outer(shifts, shifts) if said[0] else np.diag(shifts**2)
            kinds[label] = said[0]
        for kind, flag in (("Correlated", True), ("Uncorrelated", False)):
            if labels := [label for label, own in kinds.items() if own == flag]:
                log.info("%s between bins: %s.", kind, listed(labels))
        return _positive(matrix, self.path)

    def with_covariance(self, matrix: Matrix) -> Covariance:
        values, variances = self._square(matrix), self._variances()
        diagonal = values.diagonal()
        is_unit = np.allclose(diagonal, 1) or (self.errors and np.allclose(diagonal, 100))
        if is_unit and np.triu(values, 1).any() and not np.allclose(diagonal, variances):
            raise InputError(
                f"{matrix.path} has {diagonal[0]:g} all along its diagonal, like a correlation "
                f"matrix. Give it with --correlation, and the total errors in {self.path}."
            )
        # Published errors often have one digit.
        if 0 < diagonal.sum() < 0.8 * variances.sum():
            raise InputError(
                f"{matrix.path} is smaller than the uncertainties in {self.path}, so it is only a "
                "part, or has other units. Give the total covariance."
            )
        return _positive(values, matrix.path)

    def with_correlation(self, matrix: Matrix) -> Covariance:
        values, variances = self._square(matrix), self._variances()
        if not any(np.allclose(values.diagonal(), unit) for unit in (1, 100)):
            raise InputError(f"{matrix.path} needs 1, or 100, all along its diagonal. Mend it.")
        if not self.errors:
            raise InputError(f"{self.path} has no uncertainties for the correlations. Add them.")
        values *= np.sqrt(np.outer(variances, variances)) / values[0, 0]
        return _positive(values, matrix.path)

    def check_edges(self, edges: Floats | None, source: object) -> bool:
        """Refuse other bins; tell whether both sides had edges to compare."""
        if self.edges is None or edges is None:
            return False
        for n in np.flatnonzero(~np.isclose(self.edges, edges, 1e-3, 1e-9).all(axis=1))[:1]:
            raise InputError(
                f"Bin {n + 1} is {self.edges[n].tolist()} in {self.path}, but "
                f"{edges[n].round(8).tolist()} in {source}. Give the same bins."
            )
        return True

    def _variances(self) -> Floats:
        totals = [each for each in self.errors if _TOTAL.fullmatch(words(each[0]))]
        return sum((shifts**2 for _, shifts in totals[:1] or self.errors), 0 * self.values)

    def _square(self, matrix: Matrix) -> Floats:
        path, values, edges = matrix
        if values.shape != (len(self.values),) * 2:
            raise InputError(
                f"{path} has {values.shape[0]} rows and {values.shape[1]} columns of numbers, but "
                f"{self.path} has {len(self.values)} bins. Give the matrix of the same bins."
            )
        self.check_edges(edges, path)
        sizes = np.sqrt(abs(values.diagonal()))
        if (abs(values - values.T) > 1e-3 * np.outer(sizes, sizes)).any():
            raise InputError(f"{path} is not symmetric. Mend it.")
        return (values + values.T) / 2


def words(label: str) -> str:
    """Return a label in lower case, without units or punctuation.

    >>> words("Sys,Lumi_2 [pb]")
    'sys lumi 2'
    """
    return re.sub(r"[\W_]+", " ", re.sub(r"\[.*\]|\(.*\)", "", label.casefold())).strip()


def _matches(label: str, patterns: Sequence[str]) -> bool:
    return any(label == each or fnmatchcase(label.casefold(), each.casefold()) for each in patterns)


def _positive(matrix: Floats, path: Path) -> Covariance:
    if (covariance := Covariance.of(matrix)) is None:
        raise InputError(
            f"The covariance from {path} is not positive definite: its least eigenvalue is "
            f"{np.linalg.eigvalsh(matrix)[0]:.3g}. Give it with more digits; give each bin an "
            "uncorrelated error; or drop a bin of a normalised distribution."
        )
    return covariance
