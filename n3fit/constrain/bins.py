"""Choosing bins by their numbers, and finding a table's bins in a grid or a matrix.

Users count bins from 1. Here a bin is its row, from 0.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, cast

import numpy as np

from n3fit.arrays import Floats, Ints, Mask
from n3fit.errors import InputError

#: Numbers from 1, and ranges such as "3-7".
BinChoice: TypeAlias = str | int | Iterable[str | int]

#: Two edges agree within this share of their value, and within a tenth of the bin's width.
ROUNDING = 1e-3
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
    def ranges(self) -> list[Floats]:
        """The axes that have true edges, without any that is merely a cut on all bins."""
        return [axis for axis in self.axes if _is_range(axis)]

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


@dataclass(frozen=True)
class BinFinder:
    """Finds a table's bins among those of another file."""

    bins: Bins
    #: The table, for messages.
    source: object
    #: The sets of rows, each rising, for which the other file may have one bin after another.
    layouts: Sequence[Ints]

    def find(self, rows: Ints, other: Bins, among: Ints, name: object, remedy: str) -> Ints:
        """Return the other's bin for each of `rows`, from those that are `among`.

        Edges and names decide where both files have them, and otherwise the order does.
        """
        ours, in_order = self.bins[rows], self._in_order(rows, among)
        if ours.names and other.names and len(set(other.names)) == other.count:
            index = {other.names[n]: n for n in among}
            if set(self.bins.names if in_order is not None else ours.names) <= index.keys():
                return np.array([index[text] for text in ours.names])
        # Points are often mere numbers of bins, so a few that agree by chance prove nothing.
        shared = [
            (axis[rows], partners)
            for axis in self.bins.axes
            for is_sure in [in_order is None or _is_range(axis[rows])]
            if (partners := _partners(axis[rows] if is_sure else axis, other.axes))
        ]
        ranges = sum(_is_range(axis) for axis, _ in shared)
        if ranges < min(len(ours.ranges), len(other[among].ranges)):
            raise self._mismatch(rows, other, among, name, remedy)
        if in_order is not None and all(
            any(_agree(_closed(axis, each), each[in_order]).all() for each in partners)
            for axis, partners in shared
        ):
            return in_order
        if not shared:
            chosen = f", of which {len(rows)} are used" if len(rows) < self.bins.count else ""
            raise InputError(
                f"{self.source} has {self.bins.count} bins{chosen}, but {name} has {len(among)}. "
                f"{remedy}"
            )
        pairs: list[tuple[Floats, Floats]] = []
        for axis, partners in shared:
            unused = [each for each in partners if not any(each is used for _, used in pairs)]
            pairs += [(_closed(axis, each), each) for each in unused[:1]]
        found = []
        for n, row in enumerate(rows):
            fits = np.all([_agree(axis[n], theirs[among]) for axis, theirs in pairs], axis=0)
            if fits.sum() != 1 or among[fits][0] in found:
                raise InputError(
                    f"Bin {row + 1} of {self.source} has no bin of its own in {name}: "
                    f"{fits.sum()} have its edges. {remedy}"
                )
            found.append(int(among[fits][0]))
        return np.array(found)

    def _in_order(self, rows: Ints, among: Ints) -> Ints | None:
        """Return where the rows are if the number of bins leaves no doubt about it."""
        fitting = [
            among[np.searchsorted(layout, rows)]
            for layout in self.layouts
            if len(layout) == len(among) and np.isin(rows, layout).all()
        ]
        return fitting[0] if len({each.tobytes() for each in fitting}) == 1 else None

    def _mismatch(
        self, rows: Ints, other: Bins, among: Ints, name: object, remedy: str
    ) -> InputError:
        axis = next(each for each in self.bins[rows].ranges if not _partners(each, other.axes))
        found = [(_found(axis, each), each) for each in other.axes if _is_range(each[among])]
        is_there, theirs = max(found, key=lambda pair: int(pair[0].sum()))
        n, offered = is_there.argmin(), theirs[among]
        nearest = offered[abs(offered[:, 0] - max(axis[n, 0], offered.min())).argmin()]
        return InputError(
            f"Bin {rows[n] + 1} is {axis[n].tolist()} in {self.source}, but the nearest in {name} "
            f"is {nearest.round(8).tolist()}. {remedy}"
        )


def _is_range(axis: Floats) -> bool:
    return bool((axis[:, 0] < axis[:, 1]).all() and (len(axis) == 1 or (axis != axis[0]).any()))


def _closed(axis: Floats, theirs: Floats) -> Floats:
    """An open-ended bin reaches as far as the other file's bins do."""
    return np.where(np.isinf(axis), [theirs.min(), theirs.max()], axis)


def _agree(ours: Floats, theirs: Floats) -> Mask:
    """Compare edges (..., 2)."""
    with np.errstate(invalid="ignore"):
        width = ours[..., 1:] - ours[..., :1]
        slack = np.minimum(ROUNDING * abs(theirs) + 1e-9, np.where(width > 0, width / 10, np.inf))
        return np.asarray(((ours == theirs) | (abs(ours - theirs) < slack)).all(axis=-1))


def _found(axis: Floats, theirs: Floats) -> Mask:
    """Tell which of an axis's bins the other has too."""
    axis, distinct = _closed(axis, theirs), np.unique(theirs, axis=0)
    exact = set(map(tuple, distinct))
    return np.array([tuple(edges) in exact or _agree(edges, distinct).any() for edges in axis])


def _partners(axis: Floats, others: Sequence[Floats]) -> list[Floats]:
    """Return the axes that can be the same variable, since they have all its bins."""
    return [each for each in others if _found(axis[:1], each)[0] and _found(axis, each).all()]
