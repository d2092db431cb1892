"""The strength of the self-consistent weight penalty. The fit folder keeps it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from n3fit.cluster.cores import available_cores
from n3fit.errors import InputError
from n3fit.files import write_text
from n3fit.fit.folder import FORMAT_VERSION
from n3fit.fit.runtime import start_keras
from n3fit.fit.t0 import card_hash
from n3fit.problem.problem import Problem
from n3fit.runcard import Runcard
from n3fit.runcard.changes import changed

if TYPE_CHECKING:
    from n3fit.model.structure import NetworkBuilder


def settle_penalty(
    card: Runcard,
    problem: Problem,
    folder: Path,
    network: "NetworkBuilder | None" = None,
    watch: Callable[[Any], None] = lambda event: None,
) -> Runcard:
    """Return the card with the strength spelt out, first iterating it if the folder has none."""
    if card.parameters.regularizer != "self_consistent":
        return card
    path = folder / "penalty.json"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".penalty.lock"):
        try:
            stored = json.loads(path.read_bytes()) if path.exists() else None
            # Until the folder has its runcard, this may be left from a card that failed to start.
            if stored and (stored["card"] == card_hash(card) or (folder / "filter.yml").exists()):
                return with_strength(card, float(stored["rounds"][-1]))
        except (ValueError, KeyError, TypeError, IndexError):
            raise InputError(f"{path} is damaged. Restore it, or fit into a new folder.") from None
        start_keras(available_cores(card.maxcores))
        from n3fit.fit.penalty_iteration import iterate_penalty

        rounds = iterate_penalty(card, problem, network, watch)
        content = {"format_version": FORMAT_VERSION, "card": card_hash(card), "rounds": rounds}
        write_text(path, json.dumps(content))
    return with_strength(card, rounds[-1])


def with_strength(card: Runcard, strength: float) -> Runcard:
    parameters = {"regularizer": "l1_l2", "regularizer_args": {"l1": 0.0, "l2": strength}}
    return changed(card, {"parameters": parameters}, "The weight penalty")
