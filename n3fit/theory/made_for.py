"""What a table of `n3fit theory build` was made for, so that a fit notices a later edit.

The table records the physics of its theory's card, and the kinematics of its points. Tables from
other programs have no such record.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import DatasetInfo, read_kinematics
from n3fit.errors import InputError, listed
from n3fit.files import DAMAGE
from n3fit.theory.card import parse_card, whole_card

#: The keys of a card that the cross sections read, beside those of a `TheoryCard`.
_CROSS_SECTION_KEYS = ("TMC", "MP", "MZ", "MW", "GF", "SIN2TW", "CKM")


def made_for(card_text: str, path: Path, kinematics: Mapping[str, Floats]) -> str:
    """Return the record of a table, from its theory's card and each variable's values (bins,)."""
    points = {name: values.tolist() for name, values in kinematics.items()}
    return json.dumps({"card": card_physics(whole_card(path, card_text), path), "points": points})


def check_made_for(record: str, table: Path, info: DatasetInfo, points: Ints, kept: Ints) -> None:
    """Refuse a table, whose bins predict `points`, if its card or a `kept` point has changed."""
    card, is_used = table.parents[1] / "theory.yaml", np.isin(points, kept)
    try:
        content = json.loads(record)
        before = dict(content["card"])
        places = {name: np.array(values)[is_used] for name, values in content["points"].items()}
    except DAMAGE:
        raise InputError(f"{table} is damaged. Remove it, and build the theory again.") from None
    now = card_physics(whole_card(card), card) if card.is_file() else before
    if edited := [key for key, value in before.items() if now.get(key) != value]:
        raise InputError(
            f"{card} has another {listed(edited)} than {table.name} was built with. Undo the edit, "
            "or build the new card under another ID."
        )
    kinematics = read_kinematics(replace(info, variables=tuple(places))) if places else {}
    for name, values in places.items():
        if not np.allclose(kinematics[name][points[is_used]], values, rtol=1e-9, atol=0):
            raise InputError(
                f"{table} was built for other values of {name} than {info.kinematics_file} has. "
                "Remove the table, and build the theory again."
            )


def card_physics(keys: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Return the settings as JSON would. `CKM` may be a list, or numbers in one text."""
    numbers = {
        key: list(map(float, re.findall(r"[\d.]+(?:[eE][-+]?\d+)?", str(keys.get(key)))))
        for key in _CROSS_SECTION_KEYS
    }
    settings = parse_card(keys, path).recorded() | numbers
    del settings["id"]
    return dict(json.loads(json.dumps(settings)))
