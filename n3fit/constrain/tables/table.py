"""A measured table: its values, its sources of uncertainty, and the matrices that go with it.

A source's label often says what it is, as `stat`, `sys uncor` or `total (excl. lumi)` do. The
user's `ErrorOptions` say what the labels do not.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeAlias

import numpy as np

from n3fit.arrays import Floats, Ints, Mask
from n3fit.constrain.tables.bins import Bins
from n3fit.errors import InputError

MAX_BINS = 10_000
#: The label by which `multiplicative` and `additive` name a covariance or correlation matrix.
MATRIX = "matrix"
#: A cell that holds a number, perhaps with a decimal comma.
NUMBER = re.compile(r"[-+±]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)\s?%?", re.IGNORECASE)
_BARNS = {"m": 1e-3, "mu": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15, "a": 1e-18}
_SYSTEMATIC, _ERROR = "(?:sys|syst|systematic)", "(?:err|error|unc|uncert|uncertainty)"
_NORMALISATION = "lumi|luminosity|norm|normali[sz]ation"
_WITH, _WITHOUT = "with|incl?|including", "without|w o|non?|excl?|excluding"


def _wholly(kind: str) -> re.Pattern[str]:
    """Only labels that are wholly one of these say whether their uncertainty is correlated."""
    return re.compile(rf"({_SYSTEMATIC} )?({kind})( {_SYSTEMATIC})?( {_ERROR})?( ?\d+)?")


_STATISTICAL = re.compile(rf"(total |data )?(stat|statistical)( {_ERROR})?( ?\d+)?")
_UNCORRELATED, _CORRELATED, _NORMALISING = map(
    _wholly, ("uncorr?|uncorrelated", "corr?|correlated", _NORMALISATION)
)
_STAT_AND_SYS = rf"stat {_SYSTEMATIC}"
_TOTAL = re.compile(
    rf"(({_ERROR} )?(tot|total)( exp| experimental)?|{_STAT_AND_SYS}( lumi)?)( {_ERROR})?"
    rf"( ({_WITH}|{_WITHOUT}) .*)?"
)
#: As in "statistics-only correlations", "total uncertainties" or "statcorr".
_KIND = re.compile(
    r"\b(stat|sys|tot)(?:istic|tematic|t)?(?:s|al)? ?(?:only |bin to bin )?(?:cor|cov|unc|err)"
)
_SUM = re.compile(r"\b(tot|total|sum)\b")


@dataclass(frozen=True, eq=False)
class ErrorSource:
    """One column of uncertainties."""

    label: str
    #: (N,), in the unit of the values.
    shifts: Floats
    #: (N,): the bins in which the table gives it as a percentage.
    in_percent: Mask

    def is_among(self, patterns: Sequence[str]) -> bool:
        return matches(self.label, patterns)

    @property
    def is_statistical(self) -> bool:
        return bool(_STATISTICAL.fullmatch(words(self.label)))

    @property
    def is_normalisation(self) -> bool:
        """So is `ATLAS lumi 2016`, but not `background norm` or `sys without lumi`.

        Nor is the relative luminosity of two spin states, which shifts an asymmetry.
        """
        text = words(self.label)
        if re.search(rf"\b({_WITH}|{_WITHOUT}|and|stat|rel|relative)\b", text) or "+" in self.label:
            return False
        return bool(_NORMALISING.fullmatch(text) or re.search(r"lumi(nosity)?(\b|\d)", text))

    @property
    def is_correlated(self) -> bool | None:
        """Whether it is fully correlated between bins; None if the label does not say."""
        # Brackets usually hold a unit, but one such as `stat (correlated)` overrules the name.
        remark = re.search(r"[(\[]([^()\[\]]*corr[^()\[\]]*)[)\]]", self.label.casefold())
        text = words(remark[1] if remark else self.label)
        if _CORRELATED.fullmatch(text) or (self.is_normalisation and "cor" not in text):
            return True
        return False if _STATISTICAL.fullmatch(text) or _UNCORRELATED.fullmatch(text) else None

    @property
    def is_total(self) -> bool:
        return bool(_TOTAL.fullmatch(words(self.label)))

    @property
    def is_unnamed(self) -> bool:
        """A mere `error`, which is also what HEPData's errors without a label are called."""
        return bool(re.fullmatch(rf"{_ERROR}( \d+)?", words(self.label)))

    @property
    def summed(self) -> str | None:
        """What a subtotal adds up: `jes` for `total JES`, or nothing for `total sys`; else None."""
        text = words(self.label)
        if self.is_total or not _SUM.search(text):
            return None
        return " ".join(re.sub(rf"{_SUM.pattern}|\b({_SYSTEMATIC}|{_ERROR})\b", "", text).split())

    @property
    def includes_luminosity(self) -> bool | None:
        """What a label such as `total (excl. lumi)` says; None if nothing."""
        text = re.sub(r"[\W_]+", " ", self.label.casefold())
        if found := re.search(rf"\b(?:({_WITH})|{_WITHOUT}) (the )?lumi", text):
            return bool(found[1])
        return "lumi" in text if re.match(_STAT_AND_SYS, text) else None


Sources: TypeAlias = list[ErrorSource]


@dataclass(frozen=True, kw_only=True)
class ErrorOptions:
    """Patterns of labels, in pairs of opposites. `Measurement` describes them."""

    correlated: Sequence[str] = ()
    uncorrelated: Sequence[str] = ()
    included: Sequence[str] = ()
    excluded: Sequence[str] = ()
    multiplicative: Sequence[str] = ()
    additive: Sequence[str] = ()


@dataclass(frozen=True)
class BinMatrix:
    """A file's covariance or correlations between bins."""

    path: Path
    values: Floats
    bins: Bins
    unit: str = ""
    #: What a download says of it, in its header and its description.
    captions: Sequence[str] = ()

    @property
    def sigma(self) -> Floats:
        return np.sqrt(abs(self.values.diagonal()))

    @property
    def kind(self) -> str | None:
        """Whether a caption or the file's name says "stat", "sys" or "tot" of its errors."""
        for caption in (*self.captions, self.path.stem):
            text = re.sub(r"[\W_]+", " ", caption.casefold())
            if re.search(rf"\b({_WITH}|{_WITHOUT}|included|excluded|not|except)\b", text):
                continue
            if re.search(r"\bstat\w* (and |plus )?sys", text):
                return "tot"
            kinds = set(_KIND.findall(text))
            if len(kinds) == 1 and not ("stat" in text and "sys" in text):
                return str(kinds.pop())
        return None


@dataclass(frozen=True)
class MeasuredTable:
    """The values (N,) of a file, with their uncertainties. A missing value is NaN."""

    path: Path
    values: Floats
    errors: Sources
    bins: Bins
    unit: str = ""
    #: Phrases that say which part of the file this is.
    notes: Sequence[str] = ()
    #: Why some rows cannot be used.
    faults: Mapping[int, str] = field(default_factory=dict)
    #: The rows of the file, if these are only some.
    rows: Ints | None = None
    #: A sentence on what to do about a column that is wrongly taken for an uncertainty.
    advice: str = ""

    def __post_init__(self) -> None:
        if len(self.values) > MAX_BINS:
            raise InputError(f"{self.path} has more than {MAX_BINS:,} bins, the limit.")
        for source in self.errors:
            # A normalisation moves negative values down, even if it is written without a sign.
            if source.is_normalisation and (source.shifts >= 0).all():
                source.shifts[self.values < 0] *= -1

    def __getitem__(self, rows: Ints) -> "MeasuredTable":
        errors = [ErrorSource(s.label, s.shifts[rows], s.in_percent[rows]) for s in self.errors]
        return replace(
            self, values=self.values[rows], errors=errors, bins=self.bins[rows], rows=rows
        )

    @property
    def numbers(self) -> Ints:
        """What users call each bin."""
        return 1 + (np.arange(len(self.values)) if self.rows is None else self.rows)

    def measured(self, asked: Ints | None = None) -> Ints:
        """Return the rows that have a value, among all or among those that the user `asked` for."""
        rows = np.flatnonzero(np.isfinite(self.values))
        if asked is None:
            return rows
        if (np.diff(asked) < 0).any():
            raise InputError("`bins=` must be in rising order. Only `grid_bins=` may have another.")
        for row in np.intersect1d(asked, list(self.faults)):
            raise InputError(self.faults[row])
        if not np.isin(asked, rows).any():
            raise InputError(f"{self.path} has no value in any of these bins. Choose others.")
        return asked[np.isin(asked, rows)]

    def covariance(self, matrix: BinMatrix) -> BinMatrix:
        """Return a file's matrix in the values' unit, if it can be a covariance of these bins."""
        values, totals = _symmetric(matrix), [s for s in self.errors if s.is_total]
        diagonal, sigma = values.diagonal(), quadrature(totals or self.errors, len(values))
        is_unit = np.allclose(diagonal, 1) or (self.errors and np.allclose(diagonal, 100))
        if is_unit and np.triu(values, 1).any() and not np.allclose(diagonal, sigma**2):
            raise InputError(
                f"{matrix.path} has {diagonal[0]:g} all along its diagonal, like a correlation "
                f"matrix. Give it with `correlation=`, and the total errors in {self.path}."
            )
        if (ours := barns(self.unit)) and (theirs := barns(matrix.unit)):
            values = values * (theirs / ours) ** 2
        return replace(matrix, values=values)

    def correlation(self, matrix: BinMatrix) -> BinMatrix:
        """Return a file's correlations of these bins, with 1 along the diagonal."""
        values = _symmetric(matrix)
        if not any(np.allclose(values.diagonal(), unit) for unit in (1, 100)):
            raise InputError(f"{matrix.path} needs 1, or 100, all along its diagonal. Fix it.")
        return replace(matrix, values=values / values[0, 0])


def _symmetric(matrix: BinMatrix) -> Floats:
    values = matrix.values
    if np.isnan(values).any():
        raise InputError(f"{matrix.path} lacks some pairs of bins. Leave those out of `bins=`.")
    # The two triangles may be rounded differently.
    if (abs(values - values.T) > 0.011 * np.outer(matrix.sigma, matrix.sigma)).any():
        raise InputError(f"{matrix.path} is not symmetric. Fix it.")
    return (values + values.T) / 2


def barns(unit: str) -> float | None:
    """Return the size of the pb, fb, ... with which a unit begins."""
    found = re.match(r"[\W_]*(?:math\w\w\W|text\W)?(mu|[mnpfa])\W*b(?![a-z])", unit.casefold())
    return _BARNS[found[1]] if found else None


def is_missing(text: str) -> bool:
    return not text.strip(" $-–—−")


def is_no_value(text: str) -> bool:
    """Scripts and spreadsheets have their own words for a bin that was not measured."""
    return is_missing(text) or text.casefold() in ("nan", ".nan", "na", "n/a", "#n/a")


def number(text: str, where: str, whole: float | None = None) -> float:
    """Read a number. If it is the error of the value `whole`, it may be a percentage."""
    found, scale = repr(text[:40]) if text else "an empty cell", 1.0
    if whole is not None:
        scale = abs(whole) / 100 if text.endswith("%") else 1.0
        text = text.removesuffix("%").removeprefix("±")
    with suppress(ValueError):
        if np.isfinite(value := float(text.replace("−", "-")) * scale):
            return value
    raise InputError(f"{where}: expected a finite number, not {found}. Fix it.")


def two_sided(up: Floats, down: Floats) -> Floats:
    """Return the root mean square of an error's sides, with the sign of the gap between them.

    Sides that have the same sign in every bin are either sizes, or shift the bins together. Their
    gap then says nothing, and they keep their own sign.
    """
    is_one_way = ((up * down > 0) | ((up == 0) & (down == 0))).all()
    sign = np.where(is_one_way | (up == down), up, up - down)
    return np.copysign(np.where(up == -down, up, np.hypot(up, down) / np.sqrt(2)), sign)


def among(sources: Sources, patterns: Sequence[str]) -> Sources:
    """Return the sources whose labels match any of the patterns."""
    return [source for source in sources if source.is_among(patterns)]


def without(sources: Sources, others: Sources) -> Sources:
    return [source for source in sources if source not in others]


def quadrature(sources: Sources, bins: int) -> Floats:
    return np.sqrt(sum((source.shifts**2 for source in sources), np.zeros(bins)))


def labels(sources: Sources) -> list[str]:
    return list(dict.fromkeys(source.label for source in sources))


def matches(label: str, patterns: Sequence[str]) -> bool:
    """A label that comes twice in a bin is numbered, as in `sys_2`, and `sys` names both."""
    forms = label.casefold(), re.sub(r"_\d+$", "", label.casefold())
    return label in patterns or any(fnmatchcase(f, p.casefold()) for p in patterns for f in forms)


def words(label: str) -> str:
    """Return a label in lower case, without units or punctuation.

    >>> [words(label) for label in ("Sys,Lumi_2 [pb]", "LumiUncert", "(Stat.) [%]")]
    ['sys lumi 2', 'lumi uncert', 'stat']
    """
    text = re.sub(r"(?<=[A-Za-z]{2}[a-z])(?=[A-Z])", " ", label).casefold()
    bare = re.sub(r"\[.*\]|\(.*\)", "", text).strip() or re.split(r"[\])]", text)[0]
    return re.sub(r"[\W_]+", " ", bare).strip()
