"""Turning a tree of dataclasses and arrays into JSON and files of bytes, and back.

A file is named by its checksum. So equal files are stored once, and damage is easy to see. Each
large array is a file of its own, which entries can share. All the small ones make up one more.
"""

import dataclasses
import json
import mmap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

#: The pieces of a file, to be put end to end.
Pieces: TypeAlias = list[NDArray[np.uint8]]

#: The bytes from which an array counts as large.
LARGE = 2**20
#: A mapped file stays open, and macOS allows a process only 256 of them.
MOST_FILES = 48
_ALIGNMENT = 64


class Packed(NamedTuple):
    """An entry, ready to be unpacked. In the JSON, an array is a place in one of the files."""

    text: bytes
    files: Sequence[mmap.mmap | bytes]


def pack(value: Any) -> tuple[bytes, dict[str, Pieces]]:
    """Return the JSON of a value, and its files by their checksums."""
    leaves: list[tuple[NDArray[np.uint8], list[Any]]] = []
    tree = _encode(value, leaves)
    names = [checksum([content]) for content, _ in leaves]
    contents = {name: content for name, (content, _) in zip(names, leaves, strict=True)}
    by_size = sorted(contents, key=lambda name: -len(contents[name]))
    large = [name for name in by_size[:MOST_FILES] if len(contents[name]) >= LARGE]
    places = {name: (index, 0) for index, name in enumerate(large, start=1)}
    small, offset = [np.zeros(_ALIGNMENT, np.uint8)], _ALIGNMENT  # An empty file cannot be mapped.
    for name in by_size[len(large) :]:
        places[name] = 0, offset
        small += [contents[name], np.zeros(-len(contents[name]) % _ALIGNMENT, np.uint8)]
        offset += len(small[-2]) + len(small[-1])
    for name, (_, layout) in zip(names, leaves, strict=True):
        layout[:0] = places[name]
    files = {checksum(small): small} | {name: [contents[name]] for name in large}
    return json.dumps(tree).encode(), files


def unpack(packed: Packed, classes: Iterable[type]) -> Any:
    """Return the value, with read-only arrays. Only the `classes` are ever constructed."""
    known = {each.__name__: each for each in classes}
    return _decode(json.loads(packed.text), packed, known)


def checksum(pieces: Iterable[Any]) -> str:
    """Return the hexadecimal XXH3 hash of some buffers, which is about as quick as reading them."""
    hashed = xxh3_128()
    for piece in pieces:
        hashed.update(piece)
    return hashed.hexdigest()


def in_memory(pieces: Pieces) -> mmap.mmap:
    """Return a stand-in for a mapped file. It is aligned alike, so that sums are rounded alike."""
    buffer = mmap.mmap(-1, sum(map(len, pieces)))
    for piece in pieces:
        buffer.write(piece.data)
    return buffer


def _encode(item: Any, leaves: list[tuple[NDArray[np.uint8], list[Any]]]) -> Any:
    """Return a tree for JSON. `leaves` gets each array's bytes, and its list in the tree."""
    if isinstance(item, np.ndarray):
        layout = [item.dtype.str, item.shape]
        leaves.append((np.ascontiguousarray(item).reshape(-1).view(np.uint8), layout))
        return {"array": layout}
    if dataclasses.is_dataclass(item):
        fields = {f.name: _encode(getattr(item, f.name), leaves) for f in dataclasses.fields(item)}
        return {"class": type(item).__name__, "fields": fields}
    if isinstance(item, tuple):
        return [_encode(part, leaves) for part in item]
    return item.item() if isinstance(item, np.generic) else item


def _decode(item: Any, packed: Packed, known: dict[str, type]) -> Any:
    match item:
        case {"array": [*file, offset, dtype, shape]}:
            # Up to version 0.6 there was only one file, which was not named.
            array = np.ndarray(shape, np.dtype(dtype), packed.files[file[0] if file else 0], offset)
            array.flags.writeable = False
            return array
        case {"class": name, "fields": fields}:
            return known[name](
                **{key: _decode(part, packed, known) for key, part in fields.items()}
            )
        case list():
            return tuple(_decode(part, packed, known) for part in item)
    return item
