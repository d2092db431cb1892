"""One member of an LHAPDF set, which gives the xf and the α_s that LHAPDF 6.5 gives."""

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError, OutOfRange
from n3fit.flavours import PARTON_IDS
from n3fit.pdf.coupling import strong_coupling
from n3fit.pdf.interpolation import INTERPOLATORS, Nodes, Points, shared_nodes
from n3fit.pdf.keys import PHYSICS_KEYS, Settings, damaged
from n3fit.pdf.lhagrid import info_path, kept_columns, member_path, read_info, read_subgrids
from n3fit.resources import MissingResource, find_pdf

#: The least value of xf for each setting of `ForcePositive`.
FLOORS = {0: -math.inf, 1: 0.0, 2: 1e-10}
#: Files round their nodes to about seven digits.
ROUNDING = 1e-6
#: Many sets end a little below x = 1. If one reaches this x, it is taken to vanish beyond its end.
NEARLY_ONE = 0.95


class _Content(NamedTuple):
    settings: Settings
    nodes: Nodes
    #: xf (x, Q, column), and the column of each PDG id.
    table: Floats
    columns: dict[int, int]
    #: The ids under `Flavors`. Any other parton is zero, even if it has a column.
    flavours: frozenset[int]
    floor: float
    extrapolator: str


@dataclass(frozen=True)
class Member:
    """A member's files, which are read and checked when it is first evaluated."""

    info: Path
    path: Path
    #: With any scales here, in GeV, it serves only at those, and is much quicker to read.
    only_at: tuple[float, ...] = ()
    #: Likewise, with any PDG ids here it serves only for those partons.
    only_ids: tuple[int, ...] = ()

    def __str__(self) -> str:
        return str(self.path)

    def xfxQ(self, pid: int, x: float, q: float, /) -> float:
        """Return xf at the scale Q, as `lhapdf.PDF.xfxQ` does."""
        _, nodes, table, columns, flavours, floor, _ = self._content
        pid, xs, q2s = pid or 21, nodes.x.nodes, nodes.q2.nodes
        if pid not in flavours:
            return 0.0
        if pid in columns and xs[0] <= x <= xs[-1] and q2s[0] <= q * q <= q2s[-1]:
            return max(nodes.value(table[..., columns[pid]], x, q * q), floor)
        return float(self.at(Points(np.array([x]), q), [pid])[0, 0])

    def partons(self, x: Floats, q: Floats | float) -> Floats:
        """Return xf (len(x), 14) in the order of `PARTON_IDS`: as `xfxQ`, but all at once."""
        return self.at(Points(x, q))

    def at(self, points: Points, ids: Sequence[int] = PARTON_IDS) -> Floats:
        """Return xf (points, ids). The same `points` serve the next member faster."""
        content, (low, high) = self._content, self.scales
        # LHAPDF would extrapolate in Q, but that is no solution of the evolution equations.
        least, most = low * (1 - ROUNDING), high * (1 + ROUNDING)
        if not (least <= points.q_range[0] and points.q_range[1] <= most):
            outside = ~((points.q >= least) & (points.q <= most))
            raise OutOfRange(
                f"{self} covers Q from {low:g} to {high:g} GeV, but it is needed at "
                f"{points.q[outside][0]:g} GeV. Choose a PDF set that reaches there."
            )
        values = self.tabulated(points, ids)
        if content.floor > -math.inf:
            np.maximum(values, content.floor, out=values)
        values[:, [pid not in content.flavours for pid in ids]] = 0
        if not np.isfinite(values).all():
            q = points.q[~np.isfinite(values).all(axis=1)][0]
            raise InputError(f"{self} is not finite at Q = {q:g} GeV. Install the PDF set again.")
        return values

    def tabulated(self, points: Points, ids: Sequence[int]) -> Floats:
        """Return xf (points, ids) from the grid alone, without `Flavors` and `ForcePositive`."""
        _, nodes, table, columns, _, _, extrapolator = self._content
        places = [columns.get(pid, 0) for pid in ids]
        # At many points it pays to drop the other columns first.
        if len(ids) < len(columns) and len(points.x) > 500:
            table, places = table.take(places, axis=2), list(range(len(ids)))
        values = points.interpolate(nodes, table)
        (least, most), xs = points.x_range, nodes.x.nodes
        if extrapolator != "nearest" and not (xs[0] <= least and most <= min(xs[-1], 1)):
            self._extrapolate(points, table, values)
        values = values.take(places, axis=1)
        values[:, [pid not in columns for pid in ids]] = 0
        return values

    def alphasQ(self, q: float) -> float:
        """Return the strong coupling at any Q, as `lhapdf.PDF.alphasQ` does."""
        value = self.coupling(q) if q > 0 else math.nan
        if not math.isfinite(value):
            raise OutOfRange(f"The α_s of {self} diverges at {q:g} GeV. Choose a higher scale.")
        return value

    @cached_property
    def coupling(self) -> Callable[[float], float]:
        """α_s(Q), which is infinite where it has diverged."""
        return strong_coupling(self._content.settings)

    @property
    def scales(self) -> tuple[float, float]:
        """The least and the greatest Q. As in LHAPDF, the nodes decide, and not `QMin`."""
        q2 = self._content.nodes.q2.nodes
        return math.sqrt(q2[0]), math.sqrt(q2[-1])

    @property
    def least_x(self) -> float:
        """The first node in x, below which it is extrapolated."""
        return self._content.nodes.x.nodes[0]

    @property
    def particle(self) -> int:
        """The PDG id of the hadron."""
        return int(self._content.settings.number("Particle")) or 2212

    def fingerprint(self) -> str:
        """Hash all that its xf and α_s depend on: the numbers, and not how they are written."""
        settings, nodes, table, columns, flavours, _, _ = self._content
        keys: dict[str, object] = {"Flavors": sorted(flavours)}
        for key in sorted(filter(PHYSICS_KEYS.fullmatch, settings.values.keys() - keys)):
            keys[key] = settings.word(key)
            with suppress(InputError):
                keys[key] = settings.numbers(key).tolist()
        ids = sorted(columns)
        numbers = table.take([columns[pid] for pid in ids], axis=2).astype("<f8", copy=False)
        numbers += 0.0  # This turns −0 into 0.
        hashed = hashlib.sha256(f"({keys!r}, {_nodes_repr(nodes)}, {ids!r})".encode())
        hashed.update(numbers.data)
        return hashed.hexdigest()

    def _extrapolate(self, points: Points, table: Floats, values: Floats) -> None:
        """Replace the `values` of the points beyond the nodes in x, which are those of the edge."""
        nodes, extrapolator = self._content.nodes, self._content.extrapolator
        first, second, last = (nodes.x.nodes[n] for n in (0, 1, -1))
        below, above = points.x < first * (1 - 1e-12), points.x > last * (1 + ROUNDING)
        refused = (below & (extrapolator == "error")) | (above & (last < NEARLY_ONE))
        refused |= ~((points.x > 0) & (points.x <= 1 + ROUNDING))
        if refused.any():
            raise OutOfRange(
                f"{self} covers x from {first:g} to {last:g}, but it is needed at "
                f"{points.x[refused][0]:g}. Choose a PDF set that reaches there."
            )
        values[above] = 0
        if below.any():
            # Go on straight in ln x, for ln xf if xf is not small.
            edge = values[below]
            inner = Points(np.array([second]), points.q[below]).interpolate(nodes, table)
            steps = np.log(points.x[below, None] / first) / math.log(second / first)
            is_large = np.minimum(edge, inner) > 1e-3
            ratio = np.divide(inner, edge, out=np.ones_like(edge), where=is_large)
            values[below] = np.where(is_large, edge * ratio**steps, edge + steps * (inner - edge))

    @cached_property
    def _content(self) -> _Content:
        info = read_info(self.info)
        header, subgrids, blocks = read_subgrids(self.path, self.only_at, self.only_ids)
        settings = Settings(self.info, info, header)
        settings.choice("Format", "lhagrid1")
        x, _, ids = subgrids[0]
        q = tuple(node for subgrid in subgrids for node in subgrid.q)
        if any((subgrid.x, subgrid.ids) != (x, ids) for subgrid in subgrids):
            raise damaged(self.path, "its subgrids must have the same nodes in x and partons")
        if not _are_nodes(x, q):
            raise damaged(self.path, "its nodes must be positive, and ascend")
        kept = [ids[n] for n in kept_columns(ids, self.only_ids)]
        flavours = settings.numbers("Flavors").tolist() if "Flavors" in settings else ids
        if len(flavours) != len(ids):
            raise settings.fault("Flavors", f"a list of the {len(ids)} partons of {self.path.name}")
        floor = FLOORS.get(int(settings.number("ForcePositive")))
        if floor is None:
            raise settings.fault("ForcePositive", "0, 1 or 2")
        return _Content(
            settings,
            shared_nodes(x, q, settings.choice("Interpolator", *INTERPOLATORS)),
            np.hstack(blocks),
            {pid: kept.index(pid) for pid in kept},
            frozenset(int(pid) or 21 for pid in flavours),
            floor,
            settings.choice("Extrapolator", "continuation", "nearest", "error"),
        )


@functools.lru_cache(16)
def _are_nodes(x: tuple[float, ...], q: tuple[float, ...]) -> bool:
    is_ascending = len(x) > 1 and (np.diff([0, *x]) > 0).all() and q[0] < q[-1]
    return bool(is_ascending and np.isfinite([*x, *q]).all() and min(q) > 0)


@functools.lru_cache(16)
def _nodes_repr(nodes: Nodes) -> str:
    return f"{nodes.x.nodes!r}, {nodes.q2.nodes!r}"


def find_member(name: str | Path, member: int = 0) -> Member:
    """Locate a member of the set with this name or path."""
    folder = find_pdf(name)
    info, path = info_path(folder), member_path(folder, member)
    if not info.is_file():
        raise MissingResource(f"{folder} is not an LHAPDF set: it has no {info.name}.")
    if not path.is_file():
        count = read_info(info).get("NumMembers")
        remedy = "Install the PDF set again."
        if isinstance(count, int) and not 0 <= member < count:
            remedy = f"Choose a member from 0 to {count - 1}."
        raise MissingResource(f"Member {member} of {folder.name} is not in {folder}. {remedy}")
    return Member(info, path)
