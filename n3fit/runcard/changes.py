"""A runcard with some keys changed, which is then checked like any other."""

from collections.abc import Iterator, Mapping
from typing import Any

from n3fit.runcard.card import Runcard
from n3fit.runcard.loading import parse_runcard


def merged(content: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `changes` over `content`, block by block. A key may be a path, as `parameters.epochs`.

    >>> merged({"a": {"b": 1, "c": 2}}, {"a.b": 3, "d": 4})
    {'a': {'b': 3, 'c': 2}, 'd': 4}
    """
    result = dict(content)
    for path, value in changes.items():
        key, _, rest = str(path).partition(".")
        change = {rest: value} if rest else value
        if isinstance(change, Mapping):
            change = merged(old if isinstance(old := result.get(key), Mapping) else {}, change)
        result[key] = change
    return result


def changed(card: Runcard, changes: Mapping[str, Any], source: str) -> Runcard:
    """Return `card` with `changes`. `source` names them in errors."""
    content = card.model_dump(mode="json", exclude_unset=True)
    # An absent `parameters` or `optimizer` has other defaults than one that is there in part.
    content["parameters"] = card.parameters.model_dump(mode="json")
    return parse_runcard(merged(content, changes), source)


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    """Yield the paths of the keys whose values differ."""
    for key in {**before, **now}:
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from (f"{key}.{inner}" for inner in differences(old, new))
        elif old != new:
            yield key
