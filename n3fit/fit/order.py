"""An order for replicas of one fit: all that is checked and loaded before Keras is."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from n3fit.fit.folder import FitFolder
from n3fit.fit.penalty import with_stored_penalty
from n3fit.fit.t0 import settle_inputs
from n3fit.problem.inputs import Inputs
from n3fit.problem.loading import load_problem
from n3fit.problem.members import Member, make_replica
from n3fit.problem.panels import Sharing
from n3fit.problem.problem import Problem
from n3fit.problem.starts import find_starts
from n3fit.problem.trial_specs import trial_cards, trial_hashes
from n3fit.runcard import Runcard

if TYPE_CHECKING:
    from n3fit.model.structure import NetworkBuilder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    folder: FitFolder
    #: The runcard as it was written, and the hashes of its inputs.
    text: bytes
    hashes: dict[str, str]
    inputs: Inputs
    problem: Problem
    #: With the `parameters` that these members train with.
    card: Runcard
    members: Sequence[Member]
    start_files: dict[int, Path]
    network: "NetworkBuilder | None"
    refit: bool
    check_folder: bool

    @property
    def training(self) -> tuple[object, ...]:
        """Orders that agree in this can share a trainer."""
        card = self.card
        precision = card.double_precision, card.exact_tables
        data = self.problem.key, Sharing.of(self.members)
        return data, card.parameters, card.fitting, precision, self.network


def place_orders(
    card: Runcard,
    text: bytes,
    folder: FitFolder,
    numbers: Sequence[int],
    *,
    network: "NetworkBuilder | None" = None,
    refit: bool = False,
    check_folder: bool = True,
) -> Iterator[Order]:
    """Order the replicas that the folder lacks. Only `trial_specs` takes several orders."""
    find_starts(card, [])  # A missing file is reported before the slow steps.
    methodologies = [with_stored_penalty(each, folder.path) for each in trial_cards(card)]
    inputs = settle_inputs(card, folder.path)
    problem = load_problem(inputs)
    hashes = dict(problem.hashes) | trial_hashes(card)
    if network:
        hashes["network"] = getattr(network, "__qualname__", type(network).__qualname__)
    if check_folder:
        folder.check(text, hashes)
    folder.check_validation(card.validation)
    wanted = [number for number in numbers if refit or not folder.is_finished(number)]
    if skipped := len(numbers) - len(wanted):
        log.info(
            "%d of these replicas are already in %s; --refit fits them again.", skipped, folder.path
        )
    if not refit:
        folder.tidy(numbers)
    for place, own_card in enumerate(methodologies):
        if own := [number for number in wanted if number % len(methodologies) == place]:
            files, members = find_starts(card, own), [make_replica(problem, card, n) for n in own]
            yield Order(
                folder, text, hashes, inputs, problem, own_card, members, files,
                network, refit, check_folder,
            )  # fmt: skip
