"""The strengths of the self-consistent weight penalty. The fit folder keeps them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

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


def settle_penalty(
    card: Runcard, problem: Problem, folder: Path, watch: Callable[[Any], None] = lambda event: None
) -> Runcard:
    """Return the card with the strengths spelt out, first iterating them if the folder has none."""
    if card.parameters.regularizer != "self_consistent":
        return card
    path = folder / "penalty.json"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".penalty.lock"):
        try:
            stored = json.loads(path.read_bytes()) if path.exists() else None
            # Until the folder has its runcard, this may be left from a card that failed to start.
            if stored and (stored["card"] == card_hash(card) or (folder / "filter.yml").exists()):
                return with_strengths(card, [float(each) for each in stored["rounds"][-1]])
        except (ValueError, KeyError, TypeError, IndexError):
            raise InputError(f"{path} is damaged. Restore it, or fit into a new folder.") from None
        start_keras(available_cores(card.maxcores))
        from n3fit.fit.penalty_iteration import iterate_penalty

        rounds = iterate_penalty(card, problem, watch)
        content = {"format_version": FORMAT_VERSION, "card": card_hash(card), "rounds": rounds}
        write_text(path, json.dumps(content))
    return with_strengths(card, rounds[-1])


def with_strengths(card: Runcard, strengths: list[float]) -> Runcard:
    arguments = {"l1": 0.0, "l2": 0.0, "l2_per_layer": strengths}
    changes = {"parameters": {"regularizer": "l1_l2", "regularizer_args": arguments}}
    return changed(card, changes, "The weight penalty")
