"""Sending the members of several PDFs through a runcard's FK tables, which are read only once.

This does not build a `Problem`, whose further covariances and eigenmodes only a fit needs.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from n3fit.analysis.card_predictions import DatasetPrediction, Prediction, Predictions, TotalChi2
from n3fit.analysis.compare_many import compare_many
from n3fit.analysis.fit import Fit
from n3fit.analysis.grids import NO_PHOTON
from n3fit.analysis.pdf_set import PDFSet, SinglePdf
from n3fit.arrays import Floats
from n3fit.data import Dataset, covariance, dataset_of_point, load_dataset
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION_FROM_PARTONS
from n3fit.pdf.single import require_polarisation
from n3fit.pdf.uncertainty import Uncertain
from n3fit.problem.inputs import Inputs
from n3fit.problem.observables import load_observables
from n3fit.problem.predictions import batch_predictions, pdf_predictions, predict_data
from n3fit.runcard import Runcard
from n3fit.theory import Observable, common_grid

log = logging.getLogger(__name__)

#: So many are predicted within a second or two, and need no announcement.
_QUICK_DATASETS = 10


class Chosen(NamedTuple):
    """A fit or a set, and the `members` that are wanted: all of them, or the one `number`."""

    whole: PDFSet
    members: PDFSet
    number: int


class _Predicted(NamedTuple):
    #: The chosen member's predictions for each dataset, and then for each constraint.
    parts: list[Floats]
    #: Those (N,) of all members.
    values: Uncertain
    notes: list[str]


def predict_card(
    card: Runcard, pdfs: Sequence[Chosen], *, weighted: bool, own_theories: bool
) -> list[Predictions]:
    """Return what `predict` describes. With `own_theories`, a fit has its own FK tables."""
    first, notes = pdfs[0].whole, []
    if not card.datacuts.t0pdfset:
        stand_in = "the given PDF" if isinstance(first, SinglePdf) else f"member 0 of {first.name}"
        notes.append(f"The card has no `datacuts.t0pdfset`, so {stand_in} is used for t0.")
    if card.closure or card.has_theory_covariance:
        notes.append("These are the real data, with their experimental uncertainties alone.")
        card = card.model_copy(update={"closuretest": None, "theorycovmatconfig": None})
    if card.has_weights and not weighted:
        notes.append("These χ² leave out the card's weights. `weighted=True` includes them.")
    inputs = Inputs(card, fallback=first.member(0)).complete()

    count, entries = len(inputs.datasets), inputs.all_entries
    if count > _QUICK_DATASETS:
        log.info("Predicting %d datasets.", count)
    kept = [inputs.kept(entry.info) for entry in entries]
    observables = list(load_observables(inputs, entries))
    predicted = [_predict(pdf, inputs, observables, own_theories) for pdf in pdfs]
    datasets = [
        load_dataset(entry.info, points, entry.weight if weighted else 1.0)
        for entry, points in zip(inputs.datasets, kept, strict=False)
    ]
    inputs.check_pdfs()
    t0 = predict_data(inputs, inputs.t0, inputs.t0_theory_id, observables[:count])
    del observables  # The tables and the covariances need not fill the memory together.

    # Each PDF has a row for its chosen member, and then one for each of its members.
    rows = [np.vstack([np.hstack(each.parts[:count]), each.values.members]) for each in predicted]
    chi2_exp, chi2_t0 = (_chi2(datasets, rows, scaling) for scaling in (None, t0))
    errors = [np.sqrt(covariance([dataset]).diagonal()) for dataset in datasets]
    names = [entry.dataset for entry in card.dataset_inputs]
    constraints = [
        c.dataset for c in card.positivity.posdatasets + card.integrability.integdatasets
    ]
    results = []
    for pdf, each, exp, scaled in zip(pdfs, predicted, chi2_exp, chi2_t0, strict=True):
        scores, data = (exp[0].tolist(), scaled[0].tolist()), (d.central for d in datasets)
        compared = map(DatasetPrediction, kept, each.parts, data, errors, *scores)
        constrained = map(Prediction, kept[count:], each.parts[count:])
        results.append(
            Predictions(
                pdf=pdf.whole.name,
                member=pdf.number,
                source=pdf.members,
                values=each.values,
                notes=(*notes, *each.notes),
                datasets=dict(zip(names, compared, strict=True)),
                constraints=dict(zip(constraints, constrained, strict=False)),
                total=TotalChi2(len(t0), scores[0][-1], scores[1][-1]),
                members_chi2_exp=exp[1:],
                members_chi2_t0=scaled[1:],
                weighted=weighted and card.has_weights,
            )
        )
    return results


def _predict(
    pdf: Chosen, inputs: Inputs, observables: list[Observable], own_theory: bool
) -> _Predicted:
    count, theory, notes = len(inputs.datasets), inputs.theory, []
    if isinstance(fit := pdf.whole, Fit):
        if own_theory and not _has_same_tables(fit, inputs.card):
            found = compare_many([fit], inputs.card)
            theory, notes = found.first.theory, found.notes
            # Another theory need not have the card's constraints, nor its Q0.
            constraints = observables[count:] if theory.id == inputs.theory_id else []
            observables = [*found.first.observables, *constraints]
        if fit.stored.theory_id != theory.id and not notes:
            notes = [
                f"{fit.name} was fitted with theory {fit.stored.theory_id}, and is put through "
                f"the card's, {theory.id}. Beside other PDFs it would have its own."
            ]
        elif theory.id != inputs.theory_id:
            notes.append(f"{fit.name} is judged with its own theory, {theory.id}.")
    polarised = inputs.card.is_polarised
    require_polarisation(pdf.members.member(0), theory.q0, polarised=polarised, user="The runcard")
    if theory.QED and not pdf.whole.has_photon:
        notes = [*notes, NO_PHOTON.format(pdf.whole.name)]
    parts = pdf_predictions(pdf.members.member(0), observables, theory.q0)
    changes = pdf.whole.own_changes(inputs, theory.id)
    own = changes[pdf.number - 1] if pdf.number and changes.any() else changes.mean(axis=0)
    ends = np.cumsum([len(part) for part in parts[: count - 1]], dtype=int)
    parts[:count] = np.split(np.hstack(parts[:count]) + own, ends)
    if len(pdf.members) == 1:
        return _Predicted(parts, Uncertain(np.hstack(parts[:count])[None], pdf.members.rule), notes)

    x = common_grid(observables[:count])
    with np.errstate(divide="ignore", invalid="ignore"):
        values = pdf.members.compute(
            lambda xf: batch_predictions(observables[:count], x, xf @ EVOLUTION_FROM_PARTONS.T),
            np.minimum(x, 1),
            theory.q0,
        )
    values = replace(values, members=values.members + changes)
    if not np.isfinite(values.members).all():
        raise InputError(f"Some predictions of {pdf.whole.name} are not finite.")
    return _Predicted(parts, values, notes)


def _has_same_tables(fit: Fit, card: Runcard) -> bool:
    """Tell whether a fit is sure to have the card's theory, and its C-factors for each dataset."""
    with suppress(InputError):
        own = {entry.dataset: entry.cfac for entry in fit.runcard.dataset_inputs}
        is_same = all(own.get(entry.dataset) == entry.cfac for entry in card.dataset_inputs)
        return is_same and fit.stored.theory_id == card.theory.theoryid
    return False


def _chi2(datasets: Sequence[Dataset], rows: list[Floats], t0: Floats | None) -> list[Floats]:
    """Turn each PDF's predictions (M, N) into χ² (M, datasets + 1), with the total last."""
    residuals = np.concatenate([dataset.central for dataset in datasets]) - np.vstack(rows)
    owners = dataset_of_point(datasets)
    groups = [([dataset], owners == n) for n, dataset in enumerate(datasets)]
    columns = [
        covariance(group, None if t0 is None else t0[points]).chi2(residuals[:, points])
        for group, points in [*groups, (list(datasets), owners >= 0)]
    ]
    return np.split(np.column_stack(columns), np.cumsum(list(map(len, rows)))[:-1])
