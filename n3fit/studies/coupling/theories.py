"""Finding the varied theories that a fit of α_s needs, or building them."""

import logging
from contextlib import suppress

from n3fit.building.card import VARIATIONS, built_scheme
from n3fit.building.job import build_theory, is_our_theory
from n3fit.problem.inputs import DATA, Inputs
from n3fit.problem.named_pdfs import first_guess
from n3fit.resources import MissingResource, installed_theories
from n3fit.runcard import Runcard
from n3fit.theory import alphas_id, needed_scales, read_card, varied_id, varied_theories

log = logging.getLogger(__name__)

#: The theories that are built lie this far from the central α_s.
OFFSETS = (-0.01, -0.005, 0.005, 0.01)


def build_what_is_missing(card: Runcard) -> None:
    """Build the variations of α_s and of the scales, if n3fit built the runcard's own theory."""
    inputs, own = Inputs(card, fallback=first_guess(card)), card.theory.theoryid
    is_found = own in inputs.theories and own in installed_theories()
    if not (is_found and is_our_theory(own)):
        return
    plain = card.model_copy(update={"theory_parameters": (), "theorycovmatconfig": None})
    Inputs(
        plain, fallback=first_guess(card)
    ).complete()  # Other faults come before minutes of work.

    config, central = card.theorycovmatconfig, read_card(own).alphas
    values = list(config.alphas_values) if config else []
    entry = next(entry for entry in card.theory_parameters if entry.name == "alphas")
    found = inputs.interpolated.get("alphas", {})
    if found:  # These may lack the tables of some datasets.
        values += [value for value, number in found.items() if number == alphas_id(own, value)]
    usual = [round(central + offset, 4) for offset in OFFSETS]
    is_narrow = not (
        entry.theoryids or (found and min(found) <= usual[0] and max(found) >= usual[-1])
    )
    # Tables from grids cannot be built here, so a fit of those makes do with the theories at hand.
    can_build = all(info.process_type.startswith("DIS") for info in inputs.infos[DATA])
    if not (inputs.missing or (is_narrow and can_build)):
        return
    values += usual * is_narrow
    points = _scale_points(card)
    if set(values) - {central} or points > 1:
        log.info("Theory %d lacks variations or their tables. Building them takes minutes.", own)
        build_theory(
            own,
            card,
            alphas=values,
            scale_variations=points,
            expanded=built_scheme(own) != "unvaried",
            cores=card.maxcores,
            progress=lambda done, total: log.info("  %d of %d tables", done, total),
        )


def _scale_points(card: Runcard) -> int:
    """Return the `scale_variations` of a build that gives what the runcard needs."""
    config, own = card.theorycovmatconfig, card.theory.theoryid
    if not (config and config.scale_prescriptions) or config.theoryids:
        return 1
    with suppress(MissingResource):
        ours = {own, *(varied_id(own, digit) for digit in range(1, 9))}
        if set(varied_theories(card).values()) - ours:
            return 1
    last = max(map(VARIATIONS.index, needed_scales(config.scale_prescriptions)))
    return next(count for count in (3, 7, 9) if count - 1 > last)
