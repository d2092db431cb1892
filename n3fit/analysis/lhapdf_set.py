"""An LHAPDF set on disk, as a `PDFSet`."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from n3fit.analysis.pdf_set import PDFSet
from n3fit.arrays import Floats, reuse_freed_memory
from n3fit.cluster.forking import run_all, shared_array
from n3fit.errors import InputError
from n3fit.files import digest
from n3fit.flavours import PARTON_IDS
from n3fit.pdf.interpolation import Points
from n3fit.pdf.keys import OWN_ALPHAS_KEY, Settings
from n3fit.pdf.lhagrid import MAX_MEMBER, member_path, read_info
from n3fit.pdf.member import Member, find_member
from n3fit.pdf.uncertainty import FEWEST_REPLICAS, ErrorRule, ErrorType, error_rule
from n3fit.progress import Progress

_WHOLE = "whole-"


def for_each_member(task: Callable[[int], object], count: int, progress: Progress) -> None:
    """Call `task(n)` for all n below `count`, on all cores and by the rules of `run_all`."""
    with threadpool_limits(1, "blas"):  # Its idle threads would spin on the other cores.
        run_all([partial(task, n) for n in range(count)], progress=progress)


def is_whole_fingerprint(fingerprint: str) -> bool:
    """Those of n3fit 0.6 and before cover only the size of a set and three of its files."""
    return fingerprint.startswith(_WHOLE)


class LhapdfSet(PDFSet):
    """An LHAPDF set on disk. If its members give no uncertainty, it is member 0 alone."""

    #: A member takes about 1 MB, so those of a larger set are read again for each question.
    MOST_KEPT_OPEN = 300
    #: For the first few scales, only the nodes around them are read.
    _quick_scales = 3
    #: Of up to so many partons, only their own columns are read.
    _FEW_PARTONS = 4

    def __init__(self, name: str | Path) -> None:
        reuse_freed_memory()
        self._central = find_member(name)
        #: The set's folder, and the keys of its `.info` file.
        self.folder, self.info = self._central.info.parent, read_info(self._central.info)
        self.name, self.settings = self.folder.name, Settings(self._central.info, self.info)
        #: `NumMembers`, which counts member 0 and the `varied_members`.
        self.total = int(self.settings.number("NumMembers"))
        if not 0 < self.total <= MAX_MEMBER + 1:
            raise self.settings.fault("NumMembers", "the number of members")
        self.rule, self.shortfall = error_rule(self.settings, self.total)
        missing = sum(not member_path(self.folder, n).is_file() for n in range(self.total))
        if missing:
            self.shortfall = f"{missing} of its {self.total} members are missing"
        elif self.total > 1 and not self.shortfall and self._is_sample():
            self.shortfall = f"it has only {len(self)} replicas"
        if self.shortfall:
            self.caveat = f"{self.shortfall}, so member 0 is shown with no band"
            self.rule = ErrorRule(1)
        self.paths = [member_path(self.folder, number) for number in self.numbers]
        self._open: list[Member] = []
        #: By PDG ids, the members that were read for only those partons.
        self._partly_open: dict[tuple[int, ...], list[Member]] = {}
        self._fingerprints: dict[int, str] = {}

    def _is_sample(self) -> bool:
        """Tell whether it has a few replicas of a larger set, whose mean only member 0 knows."""
        if self.rule.errors is not ErrorType.REPLICAS or len(self) >= FEWEST_REPLICAS:
            return False
        points = Points(np.geomspace(0.01, 0.3, 5), self._central.scales[1])
        central, *replicas = (self.member(n).at(points) for n in range(len(self) + 1))
        return len(self) == 1 or not np.allclose(np.mean(replicas, axis=0), central, 1e-5, 1e-7)

    def __fspath__(self) -> str:
        return str(self.folder)

    def member(self, number: int) -> Member:
        return self._central if number == 0 else find_member(self.folder, number)

    def members(self) -> Iterator[Member]:
        if len(self) <= self.MOST_KEPT_OPEN and not self._open:
            self._open, self._partly_open = list(self.read_members()), {}
        return self.read_members()

    def read_members(self) -> Iterator[Member]:
        """Yield the members, without keeping any more of them open."""
        if self._open:
            return iter(self._open)
        return (Member(self._central.info, path) for path in self.paths)

    def tabulate(
        self, *functions: Callable[[Member], Floats], only_at: tuple[float, ...] = ()
    ) -> list[Floats]:
        """Return the values (M, ...) of each function, from one pass on all cores.

        No member is kept open. If they are read whole, their fingerprints are taken on the way.
        """

        def fingerprint(member: Member) -> Floats:
            return np.zeros(1) if only_at else np.array([*bytes.fromhex(member.fingerprint())])

        def values(n: int) -> list[Floats]:
            member = Member(self._central.info, self.paths[n], only_at)
            return [function(member) for function in (*functions, fingerprint)]

        def fill(n: int) -> None:
            for table, row in zip(tables, values(n) if n else first, strict=True):
                table[n] = row

        first = values(0)
        tables = [shared_array(len(self), *row.shape) for row in first]
        for_each_member(fill, len(self), Progress("Read", len(self), f"members of {self.name}"))
        *found, hashes = tables
        if not only_at:
            for number, row in zip(self.numbers, hashes, strict=True):
                self._fingerprints[number] = row.astype(np.uint8).tobytes().hex()
        # What is shared with forks would also be shared with a user's own.
        return [table.copy() for table in found]

    def varied_members(self) -> Iterator[Member]:
        return map(self.member, range(self.total - self.rule.varied_members, self.total))

    @cached_property
    def has_own_alphas(self) -> bool:
        return len(self) > 1 and bool(self.info.get(OWN_ALPHAS_KEY))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that results depend on: every member's numbers, and the rule for errors."""
        if not self._fingerprints:
            self.tabulate()
        known = self._fingerprints
        members = (known.get(n) or self.member(n).fingerprint() for n in range(self.total))
        rule = self.rule.errors.value, f"{self.rule.sigmas:.6f}", *self.rule.variations
        return _WHOLE + hashlib.sha256(" ".join([*rule, *members]).encode()).hexdigest()

    def has_fingerprint(self, stored: str) -> bool:
        """Tell whether this is the set whose `fingerprint` was stored, by any version of n3fit."""
        if is_whole_fingerprint(stored):
            return stored == self.fingerprint
        digests = map(digest, (self._central.path, self.paths[0], self.paths[-1]))
        return stored == hashlib.sha256(" ".join([str(len(self)), *digests]).encode()).hexdigest()

    def by_member(self, values: Floats, source: object) -> Floats:
        """Return the rows for `members` of `values`, which has one for each file of the set."""
        total = self.total
        # Members that vary α_s may be left out.
        if len(values) not in (total, self.numbers.stop):
            raise InputError(
                f"{source} has {len(values)} rows, but {self.name} has {total} members. Give one "
                "row for each, from member 0 on, and one column for each bin."
            )
        return values[self.numbers.start : self.numbers.stop]

    def _evaluate(self, x: Floats, q: Floats) -> Iterator[Floats]:
        points = Points(x, q)
        for member in self._members_at(q):
            yield member.at(points)

    def _evaluate_some(self, x: Floats, q: Floats, ids: tuple[int, ...]) -> Iterator[Floats]:
        points, places = Points(x, q), list(map(PARTON_IDS.index, ids))
        values = np.zeros((14, len(x))).T
        for member in self._members_at(q, ids):
            values[:, places] = member.at(points, ids)
            yield values

    def _members_at(self, q: Floats, ids: tuple[int, ...] = PARTON_IDS) -> Iterator[Member]:
        progress = Progress("Evaluated", len(self), f"members of {self.name}")
        for member in self._least_to_read(q, ids):
            yield member
            progress.advance()
        yield from self.varied_members()

    def _least_to_read(self, q: Floats, ids: tuple[int, ...]) -> Iterator[Member]:
        """The first questions read only what they need. For later ones, a set is kept open."""
        info, is_small = self._central.info, len(self) <= self.MOST_KEPT_OPEN
        if self._open:
            return iter(self._open)
        if len(ids) <= self._FEW_PARTONS:
            members = (Member(info, path, only_ids=ids) for path in self.paths)
            if is_small and ids not in self._partly_open and len(self._partly_open) < 8:
                self._partly_open[ids] = list(members)
            return iter(self._partly_open.get(ids, members))
        scales = tuple(np.unique(q).tolist())
        self._quick_scales -= len(scales)
        # A few dozen scales need all the nodes.
        if (self._quick_scales < 0 and is_small) or len(scales) > 30:
            return self.members()
        return (Member(info, path, scales) for path in self.paths)

    def _facts(self) -> dict[str, object]:
        return {
            "Description": self.info.get("SetDesc") or "",
            "Members": self.rule,
            "Folder": self.folder,
        }
