"""Saving trees of dataclasses and arrays as JSON beside one file that is memory-mapped."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

_ALIGNMENT = 64


def save(value: Any, folder: Path) -> None:
    """Write `value` into the new `folder`. An array that occurs twice is stored once."""
    folder.mkdir()
    stored: dict[int, Any] = {}
    with (folder / "arrays.bin").open("wb") as stream:

        def encode(item: Any) -> Any:
            if isinstance(item, np.ndarray):
                if id(item) not in stored:
                    stream.write(bytes(-stream.tell() % _ALIGNMENT))
                    stored[id(item)] = {"array": [stream.tell(), item.dtype.str, item.shape]}
                    stream.write(item.tobytes())
                return stored[id(item)]
            if dataclasses.is_dataclass(item):
                fields = {f.name: encode(getattr(item, f.name)) for f in dataclasses.fields(item)}
                return {"class": type(item).__name__, "fields": fields}
            if isinstance(item, tuple):
                return [encode(part) for part in item]
            return item.item() if isinstance(item, np.generic) else item

        tree = encode(value)
    (folder / "tree.json").write_text(json.dumps(tree), encoding="utf-8")


def load(folder: Path, classes: Iterable[type]) -> Any:
    """Read what `save` wrote, with read-only arrays. Only `classes` are ever constructed."""
    known = {each.__name__: each for each in classes}
    buffer = np.memmap(folder / "arrays.bin", mode="r")

    def decode(item: Any) -> Any:
        match item:
            case {"array": [offset, dtype, shape]}:
                return np.ndarray(shape, np.dtype(dtype), buffer, offset)
            case {"class": name, "fields": fields}:
                return known[name](**{key: decode(part) for key, part in fields.items()})
            case list():
                return tuple(decode(part) for part in item)
        return item

    return decode(json.loads((folder / "tree.json").read_bytes()))
