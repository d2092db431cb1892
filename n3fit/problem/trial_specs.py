"""The methodologies that `trial_specs` takes from a stored scan."""

import hashlib
import json
from typing import Any

from n3fit.errors import InputError
from n3fit.replicas.tries import Trial, best_first, read_tries
from n3fit.resources import find_scan
from n3fit.runcard import TRIAL_KEYS, Runcard, changed, locate, merged

_ALSO_TAKEN = ("initializer", "layer_type", "dropout", "positivity.initial")


def trial_cards(card: Runcard) -> list[Runcard]:
    """Return n runcards, of which replica r takes entry r mod n; without `trial_specs`, `card`."""
    specs = card.trial_specs
    if not specs:
        return [card]
    folder = find_scan(locate(card, specs.hyperscan))
    trials = best_first(read_tries(folder)[specs.thermalization :])
    if len(trials) < specs.number_of_trials:
        raise InputError(
            f"trial_specs: after the first {specs.thermalization}, {folder} has {len(trials)} "
            "successful trials. Lower `number_of_trials` or `thermalization`, or scan on."
        )
    # What a trial leaves to its optimiser's defaults is not to become NNPDF4.0's.
    card = card.with_whole_parameters()
    return [
        changed(
            card,
            {"trial_specs": None, "parameters": merged(_taken(trial), specs.override)},
            f"trial_specs, with trial {trial.number} of {folder}",
        )
        for trial in trials[: specs.number_of_trials]
    ]


def trial_hashes(card: Runcard) -> dict[str, str]:
    """Name the trials among a fit's inputs, since a scan that goes on finds other best ones."""
    if not card.trial_specs:
        return {}
    used = [each.parameters.model_dump(exclude_defaults=True) for each in trial_cards(card)]
    return {"trial_specs": hashlib.sha256(json.dumps(used, sort_keys=True).encode()).hexdigest()}


def _taken(trial: Trial) -> dict[str, Any]:
    """Return what NNPDF takes from a trial, and whatever else one of our scans varied."""
    # What the trial's optimiser leaves unset is not to come from the runcard's.
    taken: dict[str, Any] = {"optimizer": {"learning_rate": None, "clipnorm": None}}
    for path in (*TRIAL_KEYS, *_ALSO_TAKEN, *trial.record["misc"].get("scanned", ())):
        value: Any = trial.parameters
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None or path not in (*TRIAL_KEYS, *_ALSO_TAKEN):
            taken = merged(taken, {path: value})
    return taken
