"""A runcard with some keys changed, which is then checked like any other."""

from collections.abc import Iterator, Mapping
from typing import Any

from n3fit.runcard.card import Runcard
from n3fit.runcard.loading import parse_runcard
from n3fit.runcard.methodology import layer_activations
from n3fit.runcard.scans import TRIAL_KEYS
from n3fit.runcard.scoping import HOMES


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


def as_mapping(card: Runcard) -> dict[str, Any]:
    """Return keys that load as `card`, without the defaults that follow from other keys."""
    content = card.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    parameters = content["parameters"]
    # An absent `optimizer` has other defaults than one that is there in part.
    parameters["optimizer"] = card.parameters.optimizer.model_dump(exclude_unset=True)
    names = card.parameters.activation_per_layer
    if names == layer_activations("tanh", len(names)):
        parameters.pop("activation_per_layer", None)
    if card.trial_specs:
        content["parameters"] = {
            key: parameters[key] for key in parameters if key not in TRIAL_KEYS
        }
    if card.parameters.feature_scaling_points:
        for entry in content["fitting"]["basis"]:
            del entry["largex"]
    return content


def changed(
    card: Runcard, changes: Mapping[str, Any], source: str, *, replace: bool = False
) -> Runcard:
    """Return `card` with `changes`, which `source` names in errors.

    With `replace`, a block among them takes the old one's place instead of being merged into it.
    """
    # A bare key such as `q2min` would lose to the one in its block.
    changes = {".".join([*HOMES.get(k.partition(".")[0], ()), k]): v for k, v in changes.items()}
    content = merged(as_mapping(card), dict.fromkeys(changes if replace else ()))
    return parse_runcard(merged(content, changes), source)


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    """Yield the paths of the keys whose values differ."""
    for key in {**before, **now}:
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from (f"{key}.{inner}" for inner in differences(old, new))
        elif old != new:
            yield key
