"""Whether a runcard's fit could start on this machine, and all the reasons if not."""

from dataclasses import dataclass, replace

import numpy as np

from n3fit.arrays import Ints
from n3fit.data import covariance, eigenmodes, known_errors
from n3fit.errors import InputError
from n3fit.evolution import check_settings, require_eko
from n3fit.pdf.single import evolution_values
from n3fit.problem.inputs import Inputs
from n3fit.problem.named_pdfs import find_start_weights, first_guess
from n3fit.problem.observables import load_observables
from n3fit.problem.parameters import (
    check_operators,
    fitted_dataset,
    load_response,
    require_constrained,
    with_units,
)
from n3fit.problem.predictions import predict_data, theory_matrices, true_predictions
from n3fit.problem.replica import check_threshold, diagonal_split
from n3fit.problem.trial_specs import trial_cards
from n3fit.runcard import SELF_CONSISTENT_IS_GONE, RuncardLike, as_runcard
from n3fit.theory import TheoryCard


@dataclass(frozen=True)
class PointCount:
    """The size of a dataset or constraint."""

    #: The runcard's key that lists it.
    key: str
    name: str
    variants: tuple[str, ...]
    #: The number of points before cuts.
    ndata: int
    #: The number of points that pass the cuts; None if the cuts could not be applied.
    points: int | None


@dataclass(frozen=True)
class Readiness:
    """What `check` found."""

    #: Remarks on valid settings that may not do what their author expects.
    notes: tuple[str, ...]
    counts: tuple[PointCount, ...]
    #: Resources that are not on this machine.
    missing: tuple[str, ...]
    #: Settings that contradict the theory or the data, and files that cannot be used.
    faults: tuple[str, ...]

    @property
    def can_start(self) -> bool:
        """Whether nothing is missing and nothing is wrong."""
        return not (self.missing or self.faults)


def check(card: RuncardLike) -> Readiness:
    """Find and read all that a fit needs, going on after each failure.

    Args:
        card: A runcard's name or path, a mapping with its keys, or a `Runcard`.

    Returns:
        The number of points in each dataset, and all that would stop the fit.

    Example:
        >>> import n3fit
        >>> found = n3fit.check("quickstart")
        >>> found.can_start, found.counts[0].name, found.counts[0].points
        (True, 'HERA_NC_318GEV_EP-SIGMARED', 377)
    """
    card = as_runcard(card)
    notes = card.notes()
    if card.datacuts.t0pdfset is None:
        notes.append("There is no `t0pdfset`, so the fit will first find t0 by short fits.")
    inputs = Inputs(card, fallback=first_guess(card))
    inputs.check_basis()
    notes += inputs.luxset.photon_notes if inputs.luxset else []

    counts, kept = [], {}
    for key, infos in inputs.infos.items():
        for info in infos:
            if inputs.cuts:
                with inputs.attempt():
                    kept[info.name] = inputs.kept(info)
            points = len(kept[info.name]) if info.name in kept else None
            counts.append(PointCount(key, info.name, info.variants, info.ndata, points))
    _read_everything(inputs, kept)
    with inputs.attempt():
        find_start_weights(card, replicas=[])
    with inputs.attempt():
        trial_cards(card)
        if card.parameters.regularizer == "self_consistent":
            raise InputError(SELF_CONSISTENT_IS_GONE)
    if inputs.theory_id in inputs.theories:
        _check_evolution(replace(inputs.theory, polarised=card.is_polarised), notes, inputs.missing)
        if card.fiatlux and inputs.theory.QED:
            from n3fit.photon import check_photon

            with inputs.attempt():
                check_photon(inputs.theory)
            if inputs.luxset:
                with inputs.attempt():  # It must be unpolarised, and reach Q0.
                    inputs.luxset.partons(np.array([0.1]), inputs.theory.q0, central=True)
    return Readiness(tuple(notes), tuple(counts), tuple(inputs.missing), tuple(inputs.faults))


def _check_evolution(theory: TheoryCard, notes: list[str], missing: list[str]) -> None:
    """Add what would stop the export, which comes only after the whole fit."""
    try:
        check_settings(theory)
    except InputError as error:
        notes.append(f"Replicas can be fitted, but not exported. {error}")
        return
    try:
        require_eko(theory)
    except InputError as error:
        missing.append(str(error))


def _read_everything(inputs: Inputs, kept: dict[str, Ints]) -> None:
    """Load all that was found and, if nothing is wrong, factorise the t0 covariance."""
    card, datasets = inputs.card, []
    entries = [entry for entry in inputs.all_entries if entry.info.name in kept]
    loaded = load_observables(inputs, entries, inputs.attempt)
    for entry in (entry for entry in inputs.datasets if entry.info.name in kept):
        with inputs.attempt():
            datasets.append(fitted_dataset(inputs, entry))
    if inputs.faults or inputs.missing:
        return
    observables = loaded[: len(datasets)]  # The constraints follow the data.
    with inputs.attempt():
        inputs.check_pdfs()
        check_operators(inputs)
        t0 = predict_data(inputs, inputs.t0, inputs.t0_theory_id, observables)
        matrix = covariance(known_errors(datasets, card.closure) if card.closure else datasets, t0)
        for part in theory_matrices(inputs, datasets).values():
            matrix = matrix.plus(part)
        if (response := load_response(inputs, observables)).parameters:
            t0_pdf = evolution_values(inputs.t0, response.x, inputs.theory.q0)
            require_constrained(with_units(response, response.x, t0_pdf, matrix), card)
        if card.closure and (response.parameters or card.closure.contamination_parameters):
            true_predictions(inputs, card, observables, response)
        if card.diagonal_basis:
            check_threshold(card, matrix)
            values = eigenmodes(matrix).values if card.threshold else np.ones(matrix.size)
            diagonal_split(card, values, number=1)
