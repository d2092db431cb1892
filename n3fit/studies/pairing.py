"""Refits whose replicas are paired with those of a first fit, so that differences are precise."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.analysis.fit import Fit
from n3fit.closure.variants import Variant
from n3fit.data.patterns import choose_datasets
from n3fit.driver import run
from n3fit.errors import InputError
from n3fit.fit.folder import FitFolder
from n3fit.fit.t0 import inputs_with_t0, stored_t0
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.named_pdfs import first_guess
from n3fit.replicas.folders import require_kind
from n3fit.runcard import Runcard, RuncardLike, as_runcard, changed


def paired_refit(
    fit: Fit, output: Path | str, card: RuncardLike, replicas: int | None = None, **options: Any
) -> Fit:
    """Fit other datasets or weights, with replicas that are paired with those of `fit`.

    Replica k of both fits has the same first weights, the same t0 PDF and, on the datasets that
    they share, the same noise and split. The new folder is a fit like any other. What it already
    has is kept, so the same call goes on after an interruption.

    Args:
        fit: The first fit, which stays as it is.
        output: The new fit's folder.
        card: Its runcard: that of `fit`, with other `dataset_inputs`.
        replicas: How many must pass; by default, as many as `fit` has.
        options: Any other keywords of `n3fit.run`. Here `export` and `report` are off by default,
            and the `thresholds` are those of `fit`.

    Returns:
        The new fit. The vetoes may drop other replicas than in `fit`, so match their `labels`.

    Example:
        >>> card = without_datasets(fit.runcard, "NMC")
        >>> refit = paired_refit(fit, "base_without_NMC", card, progress=False)
        >>> len(refit.runcard.dataset_inputs), len(refit.runcard.paired_with)
        (10, 11)
    """
    card, folder = paired_card(fit.runcard, as_runcard(card)), FitFolder(Path(output))
    options = {"export": False, "report": False, **fit.with_own_code(options)}
    options.setdefault("thresholds", fit.selection.thresholds)
    fit.load_problem()  # It refuses a fit whose data or tables have changed since.
    require_kind(folder.path, "fit")
    if not folder.has_begun and (t0 := stored_t0(fit.runcard, fit.path)):
        inputs_with_t0(card, folder.path, has_begun=False, t0=t0)
    return run(card, len(fit) if replicas is None else replicas, output, **options)


def paired_card(first: Runcard, card: Runcard) -> Runcard:
    """Return `card` with the `paired_with` that pairs it with `first`, if it needs one."""
    names, closure = [entry.dataset for entry in card.dataset_inputs], first.closure
    has_same_data = [entry.dataset for entry in first.dataset_inputs] == names
    if closure and (closure.theory_noise or closure.fitted_share < 1) and not has_same_data:
        raise InputError(
            "With `theory_noise` or `fitted_share`, a closure test draws for all datasets at once. "
            "A fit of other datasets would then differ on those that they share. Set "
            "`closuretest.theory_noise: false`, and delete any `fitted_share`."
        )
    entries = first.paired_with or first.dataset_inputs
    if [entry.dataset for entry in entries] == names:
        entries = ()  # The same datasets have the same random streams.
    written = [entry.model_dump(mode="json", exclude_unset=True) for entry in entries]
    return changed(card, {"paired_with": written or None}, "The refit's runcard")


def without_datasets(card: Runcard, patterns: str | Sequence[str]) -> Runcard:
    """Return the runcard without the datasets that any of the patterns means."""
    infos = [entry.info for entry in resolve_inputs(card, first_guess(card)).datasets]
    is_kept = ~np.isin([info.name for info in infos], choose_datasets(infos, patterns))
    if not is_kept.any():
        raise InputError(f"{patterns!r} matches every dataset, which leaves nothing to fit.")
    return Variant("", "", card, is_kept).fitted_card()
