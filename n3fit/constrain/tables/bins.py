"""Choosing bins by their numbers, and finding a table's bins in a grid or a matrix.

Users count bins from 1. Here a bin is its row, from 0.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from n3fit.arrays import Floats, Ints, Mask
from n3fit.errors import InputError

#: Numbers from 1, and ranges such as "3-7".
BinChoice: TypeAlias = str | int | Iterable[str | int]

#: Two edges agree within this share of their value, and within a tenth of the bin's width.
ROUNDING = 1e-3
_IN_ORDER = "If the bins are the same, but are described otherwise, add `in_order=True`."
_EDGE = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|\.?inf(?:inity|ty)?)"
_RANGES = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<low>(?P<high>{_EDGE}))",
        rf"[\[(]?(?P<low>{_EDGE})(?:-|to|[,;:])(?P<high>{_EDGE})[\])]?",
        rf"(?:>=?|≥|geq?|gt)(?P<low>{_EDGE})",
        rf"(?P<low>{_EDGE})[-+]",
        rf"(?:<=?|≤|leq?|lt)(?P<high>{_EDGE})",
    )
]


@dataclass(frozen=True)
class Bins:
    """What a file says of its bins."""

    count: int
    #: For each variable, the lower and upper edges (count, 2). They are equal at a point.
    axes: Sequence[Floats] = ()
    #: The text of each bin, if it has any.
    names: Sequence[str] = ()

    def __getitem__(self, rows: Ints) -> "Bins":
        names = [self.names[n] for n in rows] if self.names else ()
        return Bins(len(rows), [axis[rows] for axis in self.axes], names)

    @property
    def variables(self) -> list[Floats]:
        """The axes that tell the bins apart, without any that merely numbers them or is a cut."""
        return [axis for axis in self.axes if _is_variable(axis)]

    @property
    def numbers(self) -> Floats | None:
        """The one number that each bin has, if they are points in one variable."""
        is_point = len(self.axes) == 1 and (self.axes[0][:, 0] == self.axes[0][:, 1]).all()
        return self.axes[0][:, 0] if is_point else None


def edges_of(text: str) -> tuple[float, float]:
    """Return the edges of a bin that is given as text, or NaN if it is only a name.

    >>> [edges_of(text) for text in ("2.5", "-1.0 - -0.5", "1--2", "$>$ 500", "ee")]
    [(2.5, 2.5), (-1.0, -0.5), (1.0, 2.0), (500.0, inf), (nan, nan)]
    """
    text = re.sub(r"[\s$\\{}]", "", re.sub("[−–—]", "-", text.casefold())).replace("∞", "inf")
    for pattern in _RANGES:
        if found := pattern.fullmatch(text):
            edges = {"low": "-inf", "high": "inf"} | found.groupdict()
            low, high = (float(re.sub(r"\.?inf.*", "inf", edge)) for edge in edges.values())
            # In 1--2, TeX's dash is no minus sign.
            return (low, -high) if "--" in text and high < low else (low, high)
    return np.nan, np.nan


def chosen_rows(choice: BinChoice, count: int, option: str, source: object) -> Ints:
    """Return the rows that an option names, in its order; or all, if it names none.

    >>> chosen_rows(["1-3,5", 7], 9, "bins", "table.csv").tolist()
    [0, 1, 2, 4, 6]
    """
    is_list = isinstance(choice, Iterable) and not isinstance(choice, str)
    text = " ".join(map(str, cast(Iterable[object], choice))) if is_list else str(choice)
    rows: dict[int, None] = {}
    for item in re.findall(r"[^\s,]+", re.sub(r"\s*[-–]\s*", "-", text)):
        found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not (1 <= first <= count and 1 <= last <= count):
            raise InputError(
                f"`{option}=` has {item!r}, but {source} has the bins 1 to {count}. Give such "
                "numbers, or ranges such as 2-5."
            )
        step = 1 if first <= last else -1
        for row in range(first - 1, last - 1 + step, step):
            if row in rows:
                raise InputError(f"`{option}=` has bin {row + 1} twice. Keep one.")
            rows[row] = None
    return np.array(list(rows)) if rows else np.arange(count)


def spelled(rows: Ints) -> str:
    """Return rows as users would type them.

    >>> spelled(np.array([0, 1, 2, 4]))
    '1-3,5'
    """
    runs = np.split(rows + 1, np.flatnonzero(np.diff(rows) != 1) + 1)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


class OtherBins(NamedTuple):
    """The bins of a grid or a matrix."""

    #: What messages call it.
    name: object
    bins: Bins
    #: Those that may be taken, in their order.
    among: Ints
    #: What to do if the table's are not found.
    remedy: str


#: For some of the table's axes, the other file's axis that has the same variable.
Pairing: TypeAlias = dict[int, int]


@dataclass(frozen=True)
class BinFinder:
    """Finds a table's bins among those of another file."""

    bins: Bins
    #: The table, for messages.
    source: object
    #: The sets of rows, each rising, for which the other file may have one bin after another.
    layouts: Sequence[Ints]

    def find(self, rows: Ints, other: OtherBins) -> Ints:
        """Return the other's bin for each of `rows`: by its name, its edges, or else its place."""
        names = self.bins[rows].names
        if set(names) & set(other.bins.names) and len(set(names)) == len(names):
            theirs = np.array(other.bins.names)[other.among]
            return self._each_once(rows, other, (theirs == name for name in names), "name")
        in_order = self._in_order(rows, other.among)
        pairings = [
            [(self.bins.axes[n][rows], other.bins.axes[k]) for n, k in pairing.items()]
            for pairing in self._pairings(rows, other, has_same_count=in_order is not None)
        ]
        pairings = [[(_closed(a, b), b) for a, b in pairs] for pairs in pairings]
        # The order holds if nothing speaks against it, even where the same edges come twice.
        if in_order is not None:
            for pairs in pairings:
                if all(_agree(ours, theirs[in_order]).all() for ours, theirs in pairs):
                    return in_order
        if not any(pairings):
            chosen = f", of which {len(rows)} are used" if len(rows) < self.bins.count else ""
            raise InputError(
                f"{self.source} has {self.bins.count} bins{chosen}, but {other.name} has "
                f"{len(other.among)}. {other.remedy}"
            )

        def fits(n: int) -> Mask:
            each = [np.all([_agree(a[n], b[other.among]) for a, b in p], axis=0) for p in pairings]
            return np.asarray(np.any(each, axis=0))

        return self._each_once(rows, other, map(fits, range(len(rows))), "edges")

    def _in_order(self, rows: Ints, among: Ints) -> Ints | None:
        """Return where the rows are if the number of bins leaves no doubt about it."""
        fitting = [
            among[np.searchsorted(layout, rows)]
            for layout in self.layouts
            if len(layout) == len(among) and np.isin(rows, layout).all()
        ]
        return fitting[0] if len({each.tobytes() for each in fitting}) == 1 else None

    def _pairings(self, rows: Ints, other: OtherBins, has_same_count: bool) -> list[Pairing]:
        """Return the fullest ways to pair the axes. Only one file may have variables left over."""
        ours, theirs = self.bins.axes, other.bins.axes
        # A centre lies in bins of any width, so it counts only where there is nothing better.
        both_have_edges = all(any(map(_has_edges, b.variables)) for b in (self.bins, other.bins))
        by_centres = has_same_count and not both_have_edges
        partners = [
            [None, *(k for k, b in enumerate(theirs) if _is_same(a, rows, b, by_centres))]
            for a in ours
        ]
        every = [{n: k for n, k in enumerate(ks) if k is not None} for ks in product(*partners)]
        every = [pairing for pairing in every if len(set(pairing.values())) == len(pairing)]

        def left_over(pairing: Pairing) -> list[tuple[Floats, Floats]]:
            return [
                (a[rows], b)
                for (n, a), (k, b) in product(enumerate(ours), enumerate(theirs))
                if n not in pairing and k not in pairing.values() and _is_variable(a)
                if _is_variable(b) or (_has_edges(a) and _has_edges(b))
            ]

        whole = [pairing for pairing in every if not left_over(pairing)]
        if whole:
            return [pairing for pairing in whole if len(pairing) == max(map(len, whole))]
        pairs = left_over(max(every, key=len))
        if not has_same_count and all(_has_edges(a) != _has_edges(b) for a, b in pairs):
            # Centres could not be tried, so the fault is the number of bins.
            return []
        raise self._mismatch(rows, other, pairs)

    def _each_once(self, rows: Ints, other: OtherBins, fits: Iterable[Mask], what: str) -> Ints:
        """Take, for each row, which of the bins on offer fit it."""
        found: list[int] = []
        for row, fit in zip(rows, fits, strict=True):
            if fit.sum() != 1 or other.among[fit][0] in found:
                raise InputError(
                    f"Bin {row + 1} of {self.source} has no bin of its own in {other.name}: "
                    f"{fit.sum()} have its {what}. {other.remedy} {_IN_ORDER}"
                )
            found.append(int(other.among[fit][0]))
        return np.array(found)

    def _mismatch(
        self, rows: Ints, other: OtherBins, pairs: list[tuple[Floats, Floats]]
    ) -> InputError:
        """Name a bin that is lacking, in the two axes that are most alike."""
        ours, theirs = max(pairs, key=lambda p: (_has_edges(p[0]), _found(*p).sum()))
        n, offered = _found(ours, theirs).argmin(), theirs[other.among]
        nearest = offered[abs(offered[:, 0] - max(ours[n, 0], offered.min())).argmin()]
        ours_text, theirs_text = (np.unique(e.round(8)).tolist() for e in (ours[n], nearest))
        return InputError(
            f"Bin {rows[n] + 1} is {ours_text} in {self.source}, but the nearest in {other.name} "
            f"is {theirs_text}. {other.remedy} {_IN_ORDER}"
        )


def _has_edges(axis: Floats) -> bool:
    return bool((axis[:, 0] < axis[:, 1]).any())


def _is_numbering(axis: Floats) -> bool:
    return len(axis) > 1 and bool(
        (axis == axis[0, 0].round() + np.arange(len(axis))[:, None]).all()
    )


def _is_variable(axis: Floats) -> bool:
    varies = _has_edges(axis) if len(axis) == 1 else bool((axis != axis[0]).any())
    return varies and not _is_numbering(axis) and not np.isnan(axis).all()


def _is_same(ours: Floats, rows: Ints, theirs: Floats, by_centres: bool) -> bool:
    """Tell whether two axes can be the same variable, since `theirs` has all the `rows` of ours."""
    if _is_numbering(ours) or _is_numbering(theirs):
        return np.array_equal(np.sort(ours, axis=0), np.sort(theirs, axis=0))
    if _has_edges(ours) != _has_edges(theirs) and not (by_centres and _is_variable(ours)):
        return False
    return bool(_found(ours[rows[:1]], theirs)[0] and _found(ours[rows], theirs).all())


def _closed(axis: Floats, theirs: Floats) -> Floats:
    """An open-ended bin reaches as far as the other file's bins do."""
    return np.where(np.isinf(axis), [theirs.min(), theirs.max()], axis)


def _agree(ours: Floats, theirs: Floats) -> Mask:
    """Compare edges (..., 2). A point also agrees with a bin in which it lies."""
    with np.errstate(invalid="ignore"):
        width = ours[..., 1:] - ours[..., :1]
        slack = np.minimum(ROUNDING * abs(theirs) + 1e-9, np.where(width > 0, width / 10, np.inf))
        is_equal = ((ours == theirs) | (abs(ours - theirs) < slack)).all(axis=-1)
    is_point = (ours[..., 0] == ours[..., 1]) | (theirs[..., 0] == theirs[..., 1])
    overlap = (ours[..., 0] <= theirs[..., 1] + 1e-12) & (theirs[..., 0] <= ours[..., 1] + 1e-12)
    return np.asarray(is_equal | (is_point & overlap))


def _found(axis: Floats, theirs: Floats) -> Mask:
    """Tell which of an axis's bins the other has too."""
    axis, distinct = _closed(axis, theirs), np.unique(theirs, axis=0)
    exact = set(map(tuple, distinct))
    return np.array([tuple(edges) in exact or _agree(edges, distinct).any() for edges in axis])
