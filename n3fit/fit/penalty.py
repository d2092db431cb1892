"""The self-consistent weight penalty α Σ w², where α is 1/⟨w²⟩ of the ensemble before.

One α serves all kernels. With one for each layer or flavour, a part whose scale the next layer or a
sum rule can make up for shrinks without end. The fit folder keeps each round's α.
"""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from n3fit.cluster.cores import available_cores
from n3fit.errors import InputError
from n3fit.files import write_text
from n3fit.fit.t0 import card_hash
from n3fit.problem.problem import Problem
from n3fit.runcard import Runcard
from n3fit.runcard.changes import changed
from n3fit.training.runtime import start_keras

if TYPE_CHECKING:
    from n3fit.model.structure import NetworkBuilder

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
ROUNDS = 12
#: It is stable when a round changes it by less than this share.
STABLE = 0.05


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
        rounds = _stored_rounds(path, card)
        while not (rounds[1:] and abs(rounds[-2] / rounds[-1] - 1) < STABLE):
            if len(rounds) > ROUNDS:
                raise InputError(
                    f"The weight penalty did not settle in {ROUNDS} rounds; it reached "
                    f"{rounds[-1]:g}. The network may be too large for these data. Make it "
                    "smaller, or give `regularizer: l1_l2` with `l2`."
                )
            start_keras(available_cores(card.maxcores))
            from n3fit.fit.penalty_round import next_strength

            rounds.append(next_strength(with_strength(card, rounds[-1]), problem, network, watch))
            log.info("Weight penalty, round %d: the strength is %g.", len(rounds) - 1, rounds[-1])
            content = {"format_version": FORMAT_VERSION, "card": card_hash(card), "rounds": rounds}
            write_text(path, json.dumps(content))
    return with_strength(card, rounds[-1])


def _stored_rounds(path: Path, card: Runcard) -> list[float]:
    try:
        stored = json.loads(path.read_bytes()) if path.exists() else None
        # Until the folder has its runcard, this may be left from a card that failed to start.
        if stored and (stored["card"] == card_hash(card) or path.with_name("filter.yml").exists()):
            return [0.0, *map(float, stored["rounds"][1:])]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Restore it, or fit into a new folder.") from None
    return [0.0]


def with_strength(card: Runcard, strength: float) -> Runcard:
    parameters = {"regularizer": "l1_l2", "regularizer_args": {"l1": 0.0, "l2": strength}}
    return changed(card, {"parameters": parameters}, "The weight penalty")
