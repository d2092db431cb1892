"""Moving each key to its one place in the schema.

NNPDF reads the top level and four blocks as one namespace, in which later ones override earlier
ones. So ``q2min`` may stand at the top level, and ``added_filter_rules`` under ``datacuts``.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from n3fit.runcard.block import Block
from n3fit.runcard.card import Runcard
from n3fit.runcard.inputs import DataCuts, TheoryChoice
from n3fit.runcard.methodology import Fitting
from n3fit.runcard.mistakes import KeyPath, Mistake
from n3fit.runcard.studies import ClosureTest

#: In rising order of precedence, all above the top level.
SCOPES: dict[str, type[Block]] = {
    "datacuts": DataCuts,
    "theory": TheoryChoice,
    "closuretest": ClosureTest,
    "fitting": Fitting,
}
#: Every key that the scopes share, and the block where the schema has it.
HOMES: dict[str, tuple[str, ...]] = {
    **{key: () for key in Runcard.model_fields if key not in SCOPES},
    **{key: (scope,) for scope, block in SCOPES.items() for key in block.model_fields},
}
_MOVED_OUT_OF_FITTING = ("trvlseed", "nnseed", "mcseed", "genrep", "save", "load", "parameters")


@dataclass
class ScopedCard:
    """A card's content with every known key at home, and where each one was written."""

    content: dict[str, Any] = field(default_factory=dict)
    origins: dict[KeyPath, KeyPath] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)

    def as_written(self, path: KeyPath) -> KeyPath:
        """Translate a path in the schema to the path in the user's file."""
        for length in (2, 1):
            if path[:length] in self.origins:
                return (*self.origins[path[:length]], *path[length:])
        return path


def apply_scopes(written: Mapping[str, Any]) -> ScopedCard:
    """Resolve the scopes. Unknown keys stay where they are, for the schema to refuse."""
    card = ScopedCard()
    blocks = {scope: written[scope] for scope in SCOPES if isinstance(written.get(scope), Mapping)}
    card.content = {scope: {} for scope in blocks}
    entries: list[tuple[tuple[str, ...], str, Any]] = [
        *(((), key, value) for key, value in written.items() if key not in blocks),
        *(((scope,), key, value) for scope in blocks for key, value in blocks[scope].items()),
    ]
    for place, key, value in entries:
        if value is None and (key in HOMES or key in SCOPES):
            continue
        if place == ("fitting",) and key in _MOVED_OUT_OF_FITTING:
            message = f"`{key}` has moved out of `fitting`. Put it at the top level."
            card.mistakes.append(Mistake((*place, key), message))
        home = HOMES.get(key, place)
        block = card.content.setdefault(home[0], {}) if home else card.content
        if isinstance(block, dict):  # otherwise the schema reports the malformed block
            block[key] = value
            card.origins[*home, key] = (*place, key)
    return card
