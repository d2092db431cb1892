"""Reading the YAML files of the commondata format, quickly.

Uncertainty files run to tens of megabytes. Building lists and dicts straight from libyaml's events
is several times faster than PyYAML's loaders. Scalars stay text until their meaning is known,
which also avoids YAML 1.1's reading of `1e-3` as a string and of `NO` as false.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from n3fit.arrays import Floats
from n3fit.errors import InputError

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})


def read_document(path: Path) -> dict[str, Any]:
    """Return a file's top-level mapping, as nested dicts and lists of `str` and `None`."""
    try:
        document = _build(yaml.CBaseLoader(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: should hold a mapping of `key: value` lines.")
    return document


def numbers(values: Sequence[Any], where: str) -> Floats:
    """Convert scalars to finite floats. `where` names their file and key in the error."""
    try:
        result = np.array([float(value) for value in values])
    except (TypeError, ValueError):
        result = np.array([_number_or_nan(value) for value in values])
    for index in np.flatnonzero(~np.isfinite(result))[:1]:
        value = "an empty value" if values[index] is None else repr(values[index])
        raise InputError(f"{where}: expected a finite number, not {value}.")
    return result


def _number_or_nan(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def _build(parser: Any) -> Any:
    anchors: dict[str, Any] = {}
    items: list[Any] = []  # of the collection being read; a mapping's are key, value, key, ...
    parents: list[tuple[list[Any], str | None]] = []
    for event in iter(parser.get_event, None):
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value, anchor = event.value, event.anchor
            if value in _NULLS and not event.style:
                value = None
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            parents.append((items, event.anchor))
            items = []
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value = items if kind is yaml.SequenceEndEvent else _mapping(items, event)
            items, anchor = parents.pop()
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _malformed(f"unknown alias *{event.anchor}", event)
            value, anchor = anchors[event.anchor], None
        else:
            continue
        items.append(value)
        if anchor:
            anchors[anchor] = value
    return items[0] if len(items) == 1 else None


def _mapping(items: list[Any], end: Any) -> dict[Any, Any]:
    keys = items[::2]
    try:
        mapping = dict(zip(keys, items[1::2], strict=True))
        if len(mapping) < len(keys):
            repeated = next(key for key in mapping if keys.count(key) > 1)
            raise _malformed(f"the key {repeated!r} is repeated", end)
        merged = mapping.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            mapping = defaults | mapping
    except TypeError:
        raise _malformed("keys must be names, and `<<` takes mappings", end) from None
    return mapping


def _malformed(problem: str, event: Any) -> yaml.YAMLError:
    return yaml.YAMLError(f"{problem}, in the block that ends by line {event.start_mark.line + 1}")
