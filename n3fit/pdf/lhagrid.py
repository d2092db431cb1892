"""Reading and writing LHAPDF6 files, in the format `lhagrid1` (arXiv:1412.7420).

A set is a folder with one `.info` file, and a `.dat` file for each member. A member has a header
of keys and then its subgrids, each of which is a range of Q with a fixed number of flavours.

Every file that we write has a checksum among its keys. A file without one is read unchecked.
"""

import functools
import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from n3fit.arrays import Floats, Ints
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
from n3fit.pdf.number_table import read_table
from n3fit.pdf.number_text import rows_text

#: LHAPDF numbers the members with four digits.
MAX_MEMBER = 9999
_THREE_LINES = re.compile(rb"(.*\n){3}")
_SEPARATOR = re.compile(rb"[ \t]*---\s*?(\n|\Z)(\s*\Z)?")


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
    with _opened(path) as stream:
        keys = _info_keys(path, stream.read())
    return {key: copy(value) for key, value in keys.items()}


@functools.lru_cache(1)
def _info_keys(path: Path, content: bytes) -> dict[str, Any]:
    """Each member of a set asks for these."""
    keys = checked_keys(path, content)
    check_version(path, Settings(path, keys).number("N3fitFormatVersion"), FORMAT_VERSION)
    return keys


def read_header(path: Path) -> dict[str, Any]:
    """Return the keys with which a member's file begins. They are not checked."""
    with path.open("rb") as stream:
        return parse_keys(path, _header(stream))


def check_member(path: Path) -> None:
    """Raise an `InputError` if a member's file is damaged. It is quick: no number is parsed."""
    _header_and_body(path)


def _header(stream: BinaryIO) -> bytes:
    lines = takewhile(lambda line: line.strip() != b"---", stream)
    return b"".join(lines)


def _header_and_body(path: Path) -> tuple[dict[str, Any], bytes]:
    with _opened(path) as stream:
        header = _header(stream)
        # With a size, the megabytes are copied only once.
        body = stream.read(os.fstat(stream.fileno()).st_size - stream.tell())
    if not (body.endswith(b"---\n") or body.rstrip().endswith(b"---")):
        raise damaged(path, "its header and its subgrids must each end with a line ---")
    return checked_keys(path, header, body), body


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as stream:
            yield stream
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

    def to_partons(self) -> Floats:
        """Return the xf (Q, x, 14) of a member that `from_partons` made."""
        pairs = zip(self._blocks(), self.subgrids, strict=True)
        blocks = [block.reshape(len(x), len(q), -1).swapaxes(0, 1) for block, (x, q, _) in pairs]
        return np.concatenate(blocks)[..., list(map(PHOTON_FIRST_IDS.index, PARTON_IDS))]

    @classmethod
    def read(cls, path: Path) -> "MemberFile":
        """Read and check a file."""
        header, subgrids, blocks = read_subgrids(path)
        member = cls(header, subgrids, np.concatenate([block.ravel() for block in blocks]))
        if not np.isfinite(member.values).all():
            raise damaged(path, "some of its values are not finite")
        return member

    def text(self, node_style: str = ".6e") -> str:
        """Return the file, with its checksum. A `node_style` of "" keeps the nodes exact."""
        return self.content(node_style).decode()

    def content(self, node_style: str = ".6e") -> bytes:
        """Return the `text` as bytes."""
        parts = (
            (_nodes_text(subgrid, node_style), rows_text(rows), b"---\n")
            for subgrid, rows in zip(self.subgrids, self._blocks(), strict=True)
        )
        return _with_header(self.header, b"".join([each for part in parts for each in part]))

    def _blocks(self) -> list[Floats]:
        """Return the xf (x × Q, column) of each subgrid."""
        ends = np.cumsum([len(x) * len(q) * len(ids) for x, q, ids in self.subgrids])
        pairs = zip(np.split(self.values, ends[:-1]), self.subgrids, strict=True)
        return [block.reshape(-1, len(subgrid.ids)) for block, subgrid in pairs]


def copied_member(path: Path, header: Mapping[str, Any]) -> bytes | None:
    """Return a member's file with another header, or None unless it is as plain as ours."""
    body = _header_and_body(path)[1]
    try:
        subgrids = [subgrid for subgrid, _ in _subgrids(body, read_table, (), (21,))]
    except ValueError:
        return None
    is_plain = all(21 in subgrid.ids for subgrid in subgrids) and b"#" not in body
    return _with_header(header, body) if is_plain else None


def _with_header(header: Mapping[str, Any], body: bytes) -> bytes:
    keys = keys_text(header)
    return f"{keys}{checksum_line(keys, body)}---\n".encode() + body


def read_subgrids(
    path: Path, only_at: tuple[float, ...] = (), only_ids: tuple[int, ...] = ()
) -> tuple[dict[str, Any], tuple[Subgrid, ...], tuple[Floats, ...]]:
    """Return a member's header, its subgrids, and their xf (x, Q, column), which may be NaN.

    With `only_at`, the values that no interpolation at those scales needs are left as NaN. With
    `only_ids`, the columns are those of `kept_columns`.
    """
    path.stat()  # A missing file is not a damaged one.
    header, body = _header_and_body(path)
    try:
        try:
            found = list(_subgrids(body, read_table, only_at, only_ids))
        except ValueError:
            found = list(_subgrids(_tidied(body), _read_any_table, only_at, only_ids))
        subgrids, blocks = zip(*found, strict=True)
    except (ValueError, OverflowError):
        raise damaged(path, "a subgrid lacks a number for some node and parton") from None
    # Some files call the gluon 0.
    named = (each._replace(ids=tuple(pid or 21 for pid in each.ids)) for each in subgrids)
    return header, tuple(named), blocks


def kept_columns(ids: Sequence[int], only_ids: Sequence[int]) -> list[int]:
    """Return the columns of these partons, or with none those of all. There is always one."""
    return [n for n, pid in enumerate(ids) if not only_ids or (pid or 21) in only_ids] or [0]


def _subgrids(
    body: bytes,
    read: Callable[[bytes, int, tuple[int, int], Ints, Ints], tuple[Floats, int]],
    only_at: tuple[float, ...],
    only_ids: tuple[int, ...],
) -> Iterator[tuple[Subgrid, Floats]]:
    start = 0
    while start < len(body):
        if not (nodes := _THREE_LINES.match(body, start)):
            raise ValueError
        x, q, ids = subgrid = _parse_nodes(nodes[0])
        scales, columns = _needed_scales(q, only_at), np.array(kept_columns(ids, only_ids))
        rows = (len(q) * np.arange(len(x))[:, None] + scales).ravel()
        table, end = read(body, nodes.end(), (len(x) * len(q), len(ids)), rows, columns)
        values = table.reshape(len(x), len(scales), len(columns))
        if len(scales) < len(q):
            values, known = np.full((len(x), len(q), len(columns)), np.nan), values
            values[:, scales] = known
        if not (separator := _SEPARATOR.match(body, end)):
            raise ValueError
        start = separator.end()
        yield subgrid, values


@functools.lru_cache(64)
def _parse_nodes(lines: bytes) -> Subgrid:
    """The members of a set mostly have the same nodes."""
    words = (line.partition(b"#")[0].split() for line in lines.splitlines())
    x, q, ids = (tuple(map(float, each)) for each in words)
    if not (x and q and np.isfinite(ids).all()):
        raise ValueError
    return Subgrid(x, q, tuple(map(int, ids)))


@functools.lru_cache(64)
def _needed_scales(q: tuple[float, ...], only_at: tuple[float, ...]) -> Ints:
    """A cubic takes two nodes on each side, which may include the end of the next subgrid."""
    if not only_at:
        return np.arange(len(q))
    above = np.square(q).searchsorted(np.square(only_at), "right").clip(1, len(q) - 1)
    near = above[:, None] + np.arange(-2, 2)
    return np.union1d(near.clip(0, len(q) - 1), [0, len(q) - 1])


def _tidied(body: bytes) -> bytes:
    """Drop blank lines, lines of comment, the blanks around each line, and empty subgrids."""
    lines = (line for line in map(bytes.strip, body.split(b"\n")) if line and line[:1] != b"#")
    return re.sub(rb"\n(---\n)+", b"\n---\n", b"\n".join([b"\n---", *lines, b""]))[5:]


def _read_any_table(
    text: bytes, start: int, shape: tuple[int, int], rows: Ints, columns: Ints
) -> tuple[Floats, int]:
    """Do what `read_table` does, more slowly, for tidied lines with numbers in any format."""
    end = text.index(b"\n---\n", start - 1) + 1
    lines = text[start:end].decode("latin-1").split("\n")[:-1]
    if len(lines) != shape[0]:
        raise ValueError
    table = np.loadtxt([lines[n] for n in rows.tolist()]).reshape(len(rows), shape[1])
    return table[:, columns], end


def member_header(replica: int | None) -> dict[str, Any]:
    """Return the header of a fit's replica, or with None that of their mean."""
    if replica is None:
        return {"PdfType": "central", "Format": "lhagrid1"}
    return {"PdfType": "replica", "FromMCReplica": replica, "Format": "lhagrid1"}


@functools.lru_cache(64)
def _nodes_text(subgrid: Subgrid, style: str) -> bytes:
    """Return the three lines with which a subgrid begins."""
    x, q = (" ".join(format(node, style) for node in nodes) for nodes in (subgrid.x, subgrid.q))
    return f"{x}\n{q}\n{' '.join(map(str, subgrid.ids))}\n".encode()
