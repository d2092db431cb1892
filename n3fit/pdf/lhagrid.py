"""Reading and writing LHAPDF6 files, in the format `lhagrid1` (arXiv:1412.7420).

A set is a folder with one `.info` file, and a `.dat` file for each member. A member has a header
of keys and then its subgrids, each of which is a range of Q with a fixed number of flavours.

Every file that we write has a checksum among its keys. A file without one is read unchecked.
"""

import functools
import glob
import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.files import check_version
from n3fit.flavours import PARTON_IDS, PHOTON_FIRST_IDS
from n3fit.pdf.keys import (
    FORMAT_VERSION,
    Settings,
    checked_keys,
    checksum_line,
    damaged,
    keys_text,
    parse_keys,
)
from n3fit.pdf.number_text import rows_text

#: LHAPDF numbers the members with four digits.
MAX_MEMBER = 9999
_SEPARATOR = re.compile(rb"^[ \t]*---[ \t\r]*$\n?", re.MULTILINE)


def info_path(folder: Path) -> Path:
    return folder / f"{folder.name}.info"


def member_path(folder: Path, member: int) -> Path:
    return folder / f"{folder.name}_{member:04d}.dat"


def member_pattern(folder: Path) -> str:
    """Return the pattern that the names of a set's members match."""
    return f"{glob.escape(folder.name)}_[0-9][0-9][0-9][0-9].dat"


def info_text(keys: Mapping[str, Any]) -> str:
    """Return an `.info` file, with a new checksum in place of any among the `keys`."""
    text = keys_text(keys)
    # The checksum comes first, so that a file that is cut short still has it.
    return checksum_line(text) + text


def read_info(folder_or_path: Path) -> dict[str, Any]:
    """Return the keys of a set's `.info` file, once they are checked. An empty one is None."""
    path = info_path(folder_or_path) if folder_or_path.is_dir() else folder_or_path
    keys = _info_keys(path, _content(path))
    return {key: copy(value) for key, value in keys.items()}


@functools.lru_cache(1)
def _info_keys(path: Path, content: bytes) -> dict[str, Any]:
    """Each member of a set asks for these."""
    keys = checked_keys(path, content)
    check_version(path, Settings(path, keys).number("N3fitFormatVersion"), FORMAT_VERSION)
    return keys


def read_header(path: Path) -> dict[str, Any]:
    """Return the keys with which a member's file begins. They are not checked."""
    with path.open("rb") as lines:
        header = list(takewhile(lambda line: line.strip() != b"---", lines))
    return parse_keys(path, b"".join(header))


def check_member(path: Path) -> None:
    """Raise an `InputError` if a member's file is damaged. It is quick: no number is parsed."""
    _header_and_body(path)


def _header_and_body(path: Path) -> tuple[dict[str, Any], bytes]:
    header, *body = _SEPARATOR.split(_content(path), maxsplit=1)
    if not body or not body[0].rstrip().endswith(b"---"):
        raise damaged(path, "its header and its subgrids must each end with a line ---")
    return checked_keys(path, header, body[0]), body[0]


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Write or install the set again."
        ) from None


class Subgrid(NamedTuple):
    x: tuple[float, ...]
    #: In GeV.
    q: tuple[float, ...]
    #: The PDG id of each column.
    ids: tuple[int, ...]


@dataclass(frozen=True)
class MemberFile:
    """The content of a `.dat` file."""

    header: dict[str, Any]
    subgrids: tuple[Subgrid, ...]
    #: All the xf in the file's order: by subgrid, then x, then Q, then parton.
    values: Floats

    @classmethod
    def from_partons(
        cls, x: Floats, scales: Sequence[tuple[float, int]], xf: Floats, replica: int | None
    ) -> "MemberFile":
        """Take ascending scales (Q, nf) and xf (Q, x, 14). A `replica` of None is the mean."""
        subgrids = tuple(
            Subgrid(tuple(x.tolist()), tuple(q for q, _ in same_nf), PHOTON_FIRST_IDS)
            for _, same_nf in groupby(scales, key=lambda scale: scale[1])
        )
        columns = xf[..., [PARTON_IDS.index(pid) for pid in PHOTON_FIRST_IDS]]
        blocks = np.split(columns, np.cumsum([len(subgrid.q) for subgrid in subgrids])[:-1])
        values = np.concatenate([block.swapaxes(0, 1).ravel() for block in blocks])
        return cls(member_header(replica), subgrids, values)

    @classmethod
    def read(
        cls, path: Path, *, finite: bool = True, only_at: Sequence[float] = ()
    ) -> "MemberFile":
        """Read and check a file. Without `finite`, NaN is allowed, as it is by LHAPDF.

        With `only_at`, the values that no interpolation at those scales needs are left as NaN.
        """
        path.stat()  # A missing file is not a damaged one.
        header, body = _header_and_body(path)
        stripped = map(str.strip, body.decode("latin-1").split("\n"))
        lines = [line for line in stripped if line and line[0] != "#"]
        ends = [-1, *(n for n, line in enumerate(lines) if line == "---")]
        try:
            blocks = [_block(lines[a + 1 : b], only_at) for a, b in pairwise(ends) if b > a + 1]
            subgrids, values = zip(*blocks, strict=True)
            if ends[-1] != len(lines) - 1:
                raise ValueError
        except (ValueError, OverflowError):
            raise damaged(path, "a subgrid lacks a number for some node and parton") from None
        member = cls(header, subgrids, np.concatenate(values))
        if finite and not np.isfinite(member.values).all():
            raise damaged(path, "some of its values are not finite")
        return member

    def table(self) -> Floats:
        """Return xf (x, Q, column) with the subgrids joined in Q. They must share x and ids."""
        x, _, ids = self.subgrids[0]
        return np.hstack([block.reshape(len(x), -1, len(ids)) for block in self._blocks()])

    def text(self, node_style: str = ".6e") -> str:
        """Return the file, with its checksum. A `node_style` of "" keeps the nodes exact."""
        header = keys_text(self.header)
        body = "".join(
            f"{_nodes_text(subgrid, node_style)}{rows_text(rows)}---\n"
            for subgrid, rows in zip(self.subgrids, self._blocks(), strict=True)
        )
        return f"{header}{checksum_line(header, body.encode())}---\n{body}"

    def _blocks(self) -> list[Floats]:
        """Return the xf (x × Q, column) of each subgrid."""
        ends = np.cumsum([len(x) * len(q) * len(ids) for x, q, ids in self.subgrids])
        pairs = zip(np.split(self.values, ends[:-1]), self.subgrids, strict=True)
        return [block.reshape(-1, len(subgrid.ids)) for block, subgrid in pairs]


def _block(lines: Sequence[str], only_at: Sequence[float]) -> tuple[Subgrid, Floats]:
    """Parse a subgrid. Some files call the gluon 0."""
    x, q, ids = (tuple(map(float, line.partition("#")[0].split())) for line in lines[:3])
    if len(lines) - 3 != len(x) * len(q):
        raise ValueError
    needed = np.arange(len(q))
    if only_at:
        # A cubic takes two nodes on each side, which may include the end of the next subgrid.
        above = np.square(q).searchsorted(np.square(only_at), "right").clip(1, len(q) - 1)
        near = above[:, None] + np.arange(-2, 2)
        needed = np.union1d(near.clip(0, len(q) - 1), [0, len(q) - 1])
    rows = (3 + len(q) * np.arange(len(x))[:, None] + needed).ravel().tolist()
    values = np.full((len(x), len(q), len(ids)), np.nan)
    values[:, needed] = np.loadtxt([lines[n] for n in rows]).reshape(len(x), len(needed), len(ids))
    return Subgrid(x, q, tuple(int(pid) or 21 for pid in ids)), values.ravel()


def member_header(replica: int | None) -> dict[str, Any]:
    """Return the header of a fit's replica, or with None that of their mean."""
    if replica is None:
        return {"PdfType": "central", "Format": "lhagrid1"}
    return {"PdfType": "replica", "FromMCReplica": replica, "Format": "lhagrid1"}


def _nodes_text(subgrid: Subgrid, style: str) -> str:
    """Return the three lines with which a subgrid begins."""
    x, q = (" ".join(format(node, style) for node in nodes) for nodes in (subgrid.x, subgrid.q))
    return f"{x}\n{q}\n{' '.join(map(str, subgrid.ids))}\n"
