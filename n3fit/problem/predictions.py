"""What the PDFs that a runcard names predict: for t0, for fake data and for a theory covariance."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats
from n3fit.data import AnyMatrix, Dataset, StructuredMatrix, dataset_of_point, read_user_matrix
from n3fit.data.blocks import is_large
from n3fit.errors import InputError
from n3fit.pdf.single import PDF, Rippled, evolution_values
from n3fit.problem.inputs import DATA, Inputs
from n3fit.problem.observables import observables_in_theory
from n3fit.problem.parameters import power_response, smeft_factors, true_values
from n3fit.runcard import Runcard
from n3fit.theory import (
    CENTRAL,
    Observable,
    Response,
    common_grid,
    needed_scales,
    scale_covariance,
)
from n3fit.theory.ihou import SPLITTING_PRESCRIPTIONS, splitting_sources
from n3fit.theory.variations import Scales

#: A hadronic table makes products of hundreds of kilobytes for each PDF, so they go in batches.
_BATCH = 128


def batch_predictions(observables: Sequence[Observable], x: Floats, xf: Floats) -> Floats:
    """Return the predictions (M, N) of M PDFs, from xf (M, len(x), 14) in the evolution basis."""
    batches = np.array_split(xf, math.ceil(len(xf) / _BATCH))
    return np.vstack([np.hstack([each.predict(x, xf) for each in observables]) for xf in batches])


def pdf_predictions(pdf: PDF, observables: Sequence[Observable], q0: float) -> list[Floats]:
    """Return one PDF's prediction for each observable."""
    x = common_grid(observables)
    xf = evolution_values(pdf, x, q0)[None]
    with np.errstate(divide="ignore", invalid="ignore"):
        predictions = [observable.predict(x, xf)[0] for observable in observables]
    for observable, prediction in zip(observables, predictions, strict=True):
        if not np.isfinite(prediction).all():
            raise InputError(f"The PDF {pdf} makes the denominator of {observable.name} zero.")
    return predictions


def predict_data(
    inputs: Inputs, pdf: PDF, theory_id: int, loaded: Sequence[Observable] = ()
) -> Floats:
    """Return one PDF's predictions (N,) with one theory. `loaded` are the fit's own tables."""
    if theory_id != inputs.theory_id or not loaded:
        loaded = observables_in_theory(inputs, theory_id)
    return np.concatenate(pdf_predictions(pdf, loaded, inputs.theories[theory_id].q0))


def true_pdf(inputs: Inputs) -> PDF:
    """Return the closure test's truth, with its ripple."""
    assert inputs.truth is not None
    assert inputs.card.closure is not None
    ripple = inputs.card.closure.ripple
    return Rippled(inputs.truth, ripple.amplitude, ripple.period) if ripple else inputs.truth


def true_predictions(
    inputs: Inputs, card: Runcard, observables: Sequence[Observable], response: Response
) -> Floats:
    """Return the true predictions (N,) of the closure test in `card`, given the fit's tables."""
    closure, pdf = card.closure, true_pdf(inputs)
    assert closure is not None
    truth = predict_data(inputs, pdf, closure.faketheoryid or inputs.theory_id, observables)
    orders, factors = [entry.contamination for entry in card.dataset_inputs], np.ones(len(truth))
    for each in closure.contamination_parameters:
        factors += each.value * smeft_factors(inputs, orders, each.operators)
    values = true_values(response, card)
    if not closure.true_parameters:
        return truth * factors
    # The other true values have acted above.
    is_given = np.isin(response.names, list(closure.true_parameters))
    values = np.where(is_given, values, response.column("reference"))
    return np.asarray(truth * factors + _changes(response, pdf, inputs.theory.q0, values[None])[0])


def _changes(response: Response, pdf: PDF, q0: float, values: Floats) -> Floats:
    return response.changes(evolution_values(pdf, response.x, q0)[None], values)


class Nuisances(NamedTuple):
    """The K parameters that the prescriptions `alphas …` and `power corrections` stand for."""

    names: list[str]
    #: (K,): their priors.
    centres: Floats
    widths: Floats
    #: (K, N): how the predictions move when each moves by its width.
    shifts: Floats
    #: (sources, N): the theory covariance is the sum of their outer products.
    sources: Floats


def nuisances(inputs: Inputs, datasets: Sequence[Dataset]) -> Nuisances:
    """Return those of the runcard's theory covariance."""
    config, pdf = inputs.card.theorycovmatconfig, inputs.variations_pdf or inputs.t0
    names, centres, widths, shifts, sources = [], [], [], [], []
    if config and config.alphas_values:
        central, up, down = (predict_data(inputs, pdf, n) for n in inputs.alphas_theories)
        names.append("alphas")
        centres.append(config.alphas_values[0])
        widths.append(config.alphas_values[1] - config.alphas_values[0])
        shifts.append((up - down) / 2)
        sources += [(up - central) / np.sqrt(2), (down - central) / np.sqrt(2)]
    if config and config.has_power_corrections:
        observables = observables_in_theory(inputs, inputs.theory_id)
        response = power_response(inputs, observables, config)
        if response.parameters:
            changes = _changes(response, pdf, inputs.theory.q0, np.diag(response.column("width")))
            names += response.names
            centres += [0.0] * len(changes)
            widths += response.column("width").tolist()
            shifts += list(changes)
            sources += list(changes)
    size = sum(len(dataset.central) for dataset in datasets)
    arrays = (np.reshape(each, (-1, size)) for each in (shifts, sources))
    return Nuisances(names, np.array(centres), np.array(widths), *arrays)


def theory_matrices(inputs: Inputs, datasets: Sequence[Dataset]) -> dict[str, AnyMatrix]:
    """Return the parts (N, N) of the theory covariance, by the names of NNPDF's tables."""
    config, infos = inputs.card.theorycovmatconfig, inputs.infos[DATA]
    parts: dict[str, AnyMatrix] = {}
    if config and config.point_prescriptions:
        pdf = inputs.variations_pdf or inputs.t0
        predicted = cache(partial(predict_data, inputs, pdf))
        processes = [infos[index].process for index in dataset_of_point(datasets)]
        is_whole = not is_large(datasets)

        def of_scales(name: str, theories: Mapping[Scales, int]) -> AnyMatrix:
            shifts = {at: predicted(n) - predicted(theories[CENTRAL]) for at, n in theories.items()}
            return (scale_covariance if is_whole else scale_sources)(name, shifts, processes)

        def of_sources(rows: Floats) -> AnyMatrix:
            return rows.T @ rows if is_whole else StructuredMatrix.of_shifts(rows.T)

        matrices = [of_scales(name, inputs.variations) for name in config.scale_prescriptions]
        for name, (central, *varied) in inputs.ihou_theories.items():
            if name in SPLITTING_PRESCRIPTIONS:
                shifts = np.array(list(map(predicted, varied))) - predicted(central)
                matrices.append(of_sources(splitting_sources(shifts, varied)))
            else:
                pair = dict(zip(needed_scales(["3 point"]), varied, strict=True))
                matrices.append(of_scales("3 point", {CENTRAL: central} | pair))
        if len(matrices) < len(config.point_prescriptions):
            matrices.append(of_sources(nuisances(inputs, datasets).sources))
        parts["theory_covmat_custom"] = total_matrix(matrices)
    if config and inputs.user_matrix:
        matrix = read_user_matrix(inputs.user_matrix, datasets, infos)
        parts["user_covmat"] = config.mult_factor * matrix
    return parts


def total_matrix(matrices: Iterable[AnyMatrix]) -> AnyMatrix:
    """Return the sum of some parts of the theory covariance."""
    return reduce(operator.add, matrices)


def scale_sources(
    prescription: str, shifts: Mapping[Scales, Floats], processes: Sequence[str]
) -> StructuredMatrix:
    """Return `scale_covariance` as a few independent sources, without forming the matrix.

    It is quadratic in the shifts, so unit shifts in two processes give all its coefficients. Those
    between processes make sources that move all points, and the rest those of a single process.
    """
    count = len(shifts)
    units = dict(zip(shifts, np.tile(np.eye(count), 2), strict=True))
    coefficients = scale_covariance(prescription, units, ["one"] * count + ["other"] * count)
    within, between = np.hsplit(coefficients[:count], 2)

    def sources(form: Floats) -> Floats:
        values, vectors = np.linalg.eigh(form)
        kept = values > 1e-12
        root: Floats = vectors[:, kept] * np.sqrt(values[kept])
        return np.column_stack(list(shifts.values())) @ root

    own, process_of_point = sources(within - between), np.array(processes)[:, None]
    by_process = (own * (process_of_point == name) for name in dict.fromkeys(processes))
    return StructuredMatrix.of_shifts(np.hstack([sources(between), *by_process]))
