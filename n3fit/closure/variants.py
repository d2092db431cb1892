"""From a study's runcard to those of its fits: its variants, fake experiments and levels."""

import fnmatch
import json
from dataclasses import dataclass

import numpy as np

from n3fit.arrays import Mask
from n3fit.data import matching
from n3fit.errors import InputError
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.named_pdfs import first_guess
from n3fit.problem.subset import with_datasets
from n3fit.runcard import Runcard, Study, changed


@dataclass(frozen=True)
class Variant:
    """One setting of all that `study.vary` lists."""

    #: The start of the names of its fits' folders, and its settings in words. Both are empty if
    #: nothing varies.
    prefix: str
    label: str
    #: The runcard with all its datasets, and which of them are fitted.
    card: Runcard
    is_fitted: Mask

    @property
    def name(self) -> str:
        """The label, or else its number where that would not fit a column or a legend."""
        return self.label if len(self.label) <= 24 else self.prefix.replace("_", " ").strip()

    def qualify(self, headline: str) -> str:
        """Say which variant a headline is about."""
        return f"With {self.label}: {headline}" if self.label else headline

    def fitted_card(self) -> Runcard:
        """Return the runcard without the datasets that are left out."""
        card = with_datasets(self.card, self.is_fitted)
        for key in () if self.is_fitted.all() else ("omitted_systematics", "distortions"):
            if not (entries := getattr(card.closure, key, ())):
                continue
            # A pattern that names only datasets left out would be refused as a misspelling.
            names, kept = _present_names(card), []
            for entry in entries:
                patterns = [pattern for pattern in entry.datasets if fnmatch.filter(names, pattern)]
                if patterns:
                    kept.append(entry.model_dump() | {"datasets": patterns})
            card = changed(card, {f"closuretest.{key}": kept}, "study")
        return card


def make_variants(study_card: Runcard) -> list[Variant]:
    """Return a variant for each entry of the lists in `study.vary`, or else a single one."""
    vary = (study_card.study or Study()).vary
    variants, meanings = [], []
    for index, values in enumerate(zip(*vary.values(), strict=True) if vary else [()]):
        changes = dict(zip(vary, values, strict=True))
        card = changed(study_card, changes, f"study.vary, entry [{index}]", replace=True)
        meanings.append(card.model_dump() | {"parameters": card.parameters.as_written()})
        first = meanings.index(meanings[-1])
        if first != index:
            raise InputError(
                f"study.vary: entries [{first}] and [{index}] give the same fit. Another key "
                "overrides this one, or must be set for it to act."
            )
        if card.datacuts.t0pdfset is None:
            raise InputError(
                "All fits of a study need the same t0. Name a set, or an earlier fit, as "
                "`datacuts.t0pdfset`."
            )
        is_fitted = _fitted_datasets(card)
        card = changed(card, {"study": None, "paired_with": None}, "study")
        if "savepseudodata" not in card.fitting.model_fields_set:
            card = changed(card, {"fitting.savepseudodata": False}, "study")
        label = ", ".join(f"{key.split('.')[-1]} {_as_text(changes[key])}" for key in changes)
        variants.append(Variant(f"variant_{index + 1}_" if vary else "", label, card, is_fitted))
    return variants


def level(card: Runcard) -> int:
    """Return 0 for fake data without noise, 1 with noise, and 2 if replicas fluctuate them too."""
    assert card.closure is not None
    if not card.closure.fakenoise:
        return 0
    return 2 if card.genrep else 1


def fit_cards(card: Runcard, experiments: int, lower_levels: int) -> dict[str, Runcard]:
    """Return the runcards of the experiments and then of the lower levels, by folder name."""
    cards = {f"fit_{n:03d}": _with_new_seeds(card, n) for n in range(1, experiments + 1)}
    for lower in range(lower_levels):
        changes = {"closuretest.fakenoise": lower > 0, "genrep": False, "validation": "split"}
        cards[f"level_{lower}"] = changed(card, changes, "study")
    return cards


def _with_new_seeds(card: Runcard, number: int) -> Runcard:
    """Return the card of a fake experiment, from 1. The first has the runcard's own seeds."""
    if number == 1 or not card.closure:
        return card
    seeds = {"closuretest.filterseed": card.closure.filterseed}
    seeds |= {key: getattr(card, key) for key in ("mcseed", "trvlseed", "nnseed")}
    fresh = {
        key: int(np.random.SeedSequence([seed, number, place]).generate_state(1)[0])
        for place, (key, seed) in enumerate(seeds.items())
    }
    return changed(card, fresh, "study")


def _fitted_datasets(card: Runcard) -> Mask:
    """Tell which datasets `study.left_out` spares. It may use their old or their present names."""
    written, present = [entry.dataset for entry in card.dataset_inputs], _present_names(card)
    names, patterns = list(dict.fromkeys(written + present)), (card.study or Study()).left_out
    left_out = matching(names, patterns, "study.left_out", "dataset of the runcard")
    is_fitted = ~(np.isin(written, left_out) | np.isin(present, left_out))
    if not is_fitted.any():
        raise InputError("study.left_out leaves nothing to fit. Leave out fewer datasets.")
    return is_fitted


def _present_names(card: Runcard) -> list[str]:
    return [entry.info.name for entry in resolve_inputs(card, first_guess(card)).datasets]


def _as_text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else json.dumps(value).replace('"', "")
