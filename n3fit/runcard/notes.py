"""Remarks on valid settings that may not do what their author expects."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from n3fit.runcard.card import Runcard

SPLIT_EFFECT = (
    "Each replica trains on its own share of them, which makes the error bands too wide: by a "
    "third in a global fit, and by more with fewer data."
)
_SAME_SPLIT_EFFECT = (
    "All replicas train on the same share of the data, so the PDF is less precise than the data "
    "allow."
)


def all_notes(card: "Runcard") -> list[str]:
    """Return every remark, those on the error bands first."""
    return [*band_notes(card), *_split_notes(card), *_unused_key_notes(card), *_scan_notes(card)]


def split_settings(card: "Runcard") -> list[str]:
    """Return the settings with which a runcard asks for a split, `validation` apart."""
    settings = []
    if "diagonal_frac" in card.model_fields_set:
        settings.append("`diagonal_frac`")
    if not card.diagonal_basis:
        settings.append("`diagonal_basis: false`")
    if card.same_trvl_per_replica:
        settings.append("`same_trvl_per_replica: true`")
    if not card.genrep:
        settings.append("`genrep: false`")
    return settings


def needs_theory_noise(card: "Runcard") -> bool:
    """Tell whether the fake data have noise, and the pseudodata a theory uncertainty."""
    config = card.theorycovmatconfig if card.has_theory_covariance else None
    return bool(
        card.closure and card.closure.fakenoise and config and config.use_thcovmat_in_sampling
    )


def band_notes(card: "Runcard") -> Iterator[str]:
    """Yield what the settings do to the error bands, where these are not faithful."""
    if not card.genrep:
        yield (
            "With `genrep: false` all replicas fit the same data, so their spread is no "
            "uncertainty: it shows only the splits and the first weights."
        )
        return
    if card.validation == "split" and not _trains_on_all(card):
        is_named = "validation" in card.model_fields_set
        cause = "" if is_named else f", because of {' and '.join(split_settings(card))}"
        effect = _SAME_SPLIT_EFFECT if card.same_trvl_per_replica else SPLIT_EFFECT
        yield (
            f"The data are split for validation{cause}. {effect} For faithful bands from "
            "all the data, set `validation: mirrored` and fit into a new folder."
        )
    config = card.theorycovmatconfig
    if config and card.has_theory_covariance and not config.use_thcovmat_in_sampling:
        yield "With `use_thcovmat_in_sampling: false` the bands lack the theory uncertainty."


def _scan_notes(card: "Runcard") -> Iterator[str]:
    for scoring in filter(None, (card.kfold, card.scan)):
        if scoring.loss_type == "phi2" and scoring.penalties_in_loss and scoring.penalties:
            yield (
                "With `loss_type: phi2` the penalties are inverted along with φ, so they reward a "
                "trial. Set `penalties_in_loss: false`."
            )


def _trains_on_all(card: "Runcard") -> bool:
    if card.parameters.fixed_length or card.solver == "gauss-newton":
        return True
    if card.diagonal_basis:
        return card.diagonal_frac == 1
    return all(entry.frac == 1 for entry in card.dataset_inputs)


def _split_notes(card: "Runcard") -> Iterator[str]:
    """Yield remarks on the settings of a split that have no effect."""
    fracs = [entry.frac for entry in card.dataset_inputs if "frac" in entry.model_fields_set]
    other_fracs = sum(frac != card.diagonal_frac for frac in fracs)
    if card.validation == "mirrored":
        unused = [setting for setting in split_settings(card) if "diagonal_basis" not in setting]
        if other_fracs:
            unused.append("`frac`")
        for key in unused:
            yield f"{key} has no effect with `validation: mirrored`, which trains on all the data."
        return
    if card.solver == "gauss-newton":
        return
    if card.diagonal_basis and other_fracs:
        yield (
            "`frac` has no effect in the diagonal basis, where `diagonal_frac` = "
            f"{card.diagonal_frac} is trained on; it differs for {other_fracs} of the "
            "datasets."
        )
    default_frac = type(card).model_fields["diagonal_frac"].default
    if not card.diagonal_basis and card.diagonal_frac != default_frac:
        yield "`diagonal_frac` has no effect with `diagonal_basis: false`, where each `frac` acts."
    if _trains_on_all(card) and not card.parameters.fixed_length:
        yield "All data are trained on, so stopping follows the training loss."


def _unused_key_notes(card: "Runcard") -> Iterator[str]:
    """Yield remarks on other keys that are missing, overridden or without effect."""
    parameters, cuts, closure = card.parameters, card.datacuts, card.closure
    if not card.positivity.posdatasets:
        yield "No `positivity` sets are given, so positivity is not imposed."
    elif "positivity" not in parameters.model_fields_set and card.solver == "look-back":
        yield (
            "`parameters` has all of NNPDF's required keys and no `positivity`, so λ starts at 1 "
            "as it does there, not at NNPDF4.0's 184.8."
        )
    remarks = [
        f"The old `{key}` is read as `positivity.{key.removeprefix('pos_')}`."
        for key in card.origin.old_keys
    ]
    if card.origin.dead_keys:
        keys = ", ".join(card.origin.dead_keys)
        remarks.append(f"These keys have no effect, here or in NNPDF, and can be deleted: {keys}.")
    if remarks:
        yield " ".join(remarks)
    needs = {
        "cuts_intersection_spec": cuts.specs,
        "cut_similarity_threshold": cuts.similarity_specs,
        "do_not_require_similarity_for": cuts.similarity_specs,
    }
    if idle := [f"`{key}`" for key, specs in needs.items() if getattr(cuts, key) and not specs]:
        yield f"{', '.join(idle)}: no effect with `use_cuts: {cuts.use_cuts}`."
    if card.filter_defaults:
        constants = f"q2min = {cuts.q2min}, w2min = {cuts.w2min}, maxTau = {cuts.maxTau}"
        yield f"`filter_defaults` overrides `datacuts`: {constants}."
    if parameters.dropout and len(parameters.nodes_per_layer) < 3:
        yield "`dropout` has no effect with fewer than two hidden layers."
    if parameters.regularizer != "l1_l2" and any(parameters.regularizer_args.model_dump().values()):
        yield "`regularizer_args` has no effect without `regularizer: l1_l2`."
    if card.study:
        yield "A fit does not read `study`: use `n3fit closure` or `n3fit future`."
    if card.closuretest and card.closuretest.fakepdf and not closure:
        yield "`closuretest` has no effect without `fakedata: true`: the real data are fitted."
    if needs_theory_noise(card) and closure and not closure.theory_noise:
        yield (
            "With `theory_noise: false` the fake data lack the theory uncertainty that the "
            "pseudodata have, so the bands will seem too wide."
        )
    config = card.theorycovmatconfig
    if config and config.mult_factor != 1 and not config.user_covmat_path:
        yield "`mult_factor` has no effect without `user_covmat_path`."
    if any(entry.simu_fac for entry in card.dataset_inputs) and not card.simu_parameters:
        yield "Without `simu_parameters`, `simu_fac` changes no prediction."
    if card.hyperscan_config or card.kfold or card.scan:
        yield "`hyperscan_config`, `kfold` and `scan` are for scans: a fit uses `parameters`."
