"""The `Problem`: everything that a runcard says about data and theory, as plain arrays.

A fit minimises χ² = (D − T)ᵀ C⁻¹ (D − T), where D are the data, T the predictions of the FK tables
and C the t0 covariance. Predictions here are exact, and in double precision.
"""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from n3fit.arrays import Floats, Mask
from n3fit.cache import cache_key, cached
from n3fit.data import (
    ALL,
    AnyMatrix,
    Covariance,
    CovarianceBlock,
    Dataset,
    Eigenmodes,
    LargeBlock,
    ModeBlock,
    StructuredMatrix,
    covariance,
    dataset_of_point,
    eigenmodes,
    fake_datasets,
    known_errors,
)
from n3fit.files import digest
from n3fit.pdf.member import Member
from n3fit.pdf.single import PDF, GridPdf, evolution_values
from n3fit.problem.inputs import INTEGRABILITY, POSITIVITY, Inputs
from n3fit.problem.pairing import Pairing, partner_card
from n3fit.problem.parameters import fitted_dataset, load_response, with_units
from n3fit.problem.predictions import (
    batch_predictions,
    dataset_observables,
    predict_data,
    theory_matrices,
    total_matrix,
    true_predictions,
)
from n3fit.runcard import KEYS_WITHOUT_EFFECT, Runcard
from n3fit.theory import (
    FKTable,
    Observable,
    Parameter,
    Response,
    Term,
    common_grid,
    load_observable,
    observable_rows,
)

#: The runcard's keys that only later steps read. Every other key names the problem in the cache,
#: so one that is forgotten here costs time, and never gives stale tables.
LATER_KEYS = (
    "parameters", "fitting", "solver", "validation", "trvlseed", "nnseed", "mcseed", "genrep",
    "same_trvl_per_replica", "diagonal_frac", "threshold", "resample_negative_pseudodata",
    "save", "load", "load_weights_from_fit", "exact_tables", "double_precision",
    "hyperscan_config", "kfold", "scan", "trial_specs", "closuretest", "study", "paired_with",
    "positivity", "integrability", *KEYS_WITHOUT_EFFECT,
)  # fmt: skip


@dataclass(frozen=True)
class Problem:
    """N data points and the constraints. A PDF enters as xf (M, len(x), 14), for M PDFs at Q0."""

    #: Names the problem in the cache.
    key: str
    #: (label, SHA-256) of each input file.
    hashes: tuple[tuple[str, str], ...]
    datasets: tuple[Dataset, ...]
    #: Each dataset's group, which decides its random draws and labels it in the output.
    groups: tuple[str, ...]
    #: The FK tables of each dataset, of each positivity set and of each integrability set.
    observables: tuple[Observable, ...]
    positivity: tuple[Observable, ...]
    integrability: tuple[Observable, ...]
    #: The nodes of all those tables.
    x: Floats
    #: xf (len(x), 14) of the t0 PDF, in the evolution basis, and its predictions (N,).
    t0_pdf: Floats
    t0_predictions: Floats
    #: With t0 and weights: the one in the fit's χ².
    covariance: Covariance
    #: The one from which pseudodata are drawn.
    sampling_covariance: Covariance
    #: The eigenmodes of `covariance`, if the runcard has `diagonal_basis`.
    modes: Eigenmodes | None
    #: The theory covariances (N, N) within those two.
    fitting_theory: AnyMatrix | None = None
    sampling_theory: AnyMatrix | None = None
    #: (N,): what a closure test's truth predicts.
    true_predictions: Floats | None = None
    #: With `paired_with`: the link to the other fit's data.
    pairing: Pairing | None = None
    #: The parameters of the theory that are fitted too, and what they do to the predictions.
    response: Response = field(default_factory=Response)

    @cached_property
    def data(self) -> Floats:
        """The central values (N,)."""
        return np.concatenate([dataset.central for dataset in self.datasets])

    def by_point(self, values: Sequence[Any] | Mask) -> NDArray[Any]:
        """Turn one value for each dataset into one for each point (N,)."""
        return np.asarray(values)[dataset_of_point(self.datasets)]

    @cached_property
    def weights(self) -> Floats:
        """The `weight` of each point's dataset (N,)."""
        return self.by_point([dataset.weight for dataset in self.datasets])

    @property
    def has_weights(self) -> bool:
        return bool((self.weights != 1).any())

    @cached_property
    def unweighted_covariance(self) -> Covariance:
        """With t0 and the theory covariance: the one by which a fit's quality is judged."""
        if not self.has_weights:
            return self.covariance
        experimental = covariance(self.datasets, self.t0_predictions, weighted=False)
        return experimental.plus(self.fitting_theory)

    @property
    def all_observables(self) -> tuple[Observable, ...]:
        return self.observables + self.positivity + self.integrability

    @property
    def constraint_sizes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The number of points in each positivity set, and in each integrability set."""
        return (
            tuple(observable.numerator[0].bins for observable in self.positivity),
            tuple(observable.numerator[0].bins for observable in self.integrability),
        )

    def rows(self, xf: Floats, values: Floats | None = None) -> Floats:
        """Return (M, rows) of `all_observables`, at any `values` (M, K) of the parameters."""
        if values is None or not values.size:
            return observable_rows(self.all_observables, self.x, xf)
        rows = self.response.rows(self.response.theory_rows(self.x, xf), values)
        constraints = self.positivity + self.integrability
        return np.hstack([rows, observable_rows(constraints, self.x, xf)])

    def predict(self, xf: Floats) -> Floats:
        """Return the predictions (M, N) of the fit's theory, from xf in the evolution basis."""
        return batch_predictions(self.observables, self.x, xf)

    def chi2(self, predictions: Floats) -> Floats:
        """Return the undivided, unweighted χ² of predictions (..., N) against the central data."""
        return self.unweighted_covariance.chi2(self.data - predictions)

    def with_t0(self, xf: Floats) -> "Problem":
        """Return this problem with xf (len(x), 14) as t0 in the χ²; pseudodata do not change."""
        t0 = self.predict(xf[None])[0]
        fitting = covariance(self.datasets, t0).plus(self.fitting_theory)
        modes = eigenmodes(fitting) if self.modes else None
        key = cache_key(self.key, xf.tolist())
        return replace(self, key=key, t0_pdf=xf, t0_predictions=t0, covariance=fitting, modes=modes)


def load_problem(inputs: Inputs) -> Problem:
    """Return a runcard's problem, with the fake data of any closure test."""
    card, problem = inputs.card, real_problem(inputs)
    problem = with_fake_data(problem, inputs, card) if card.closure else problem
    if not card.paired_with:
        return problem
    other = partner_card(card)
    pairing = Pairing(problem, card, lambda: load_problem(Inputs(other, inputs.t0).complete()))
    return replace(problem, pairing=pairing)


def real_problem(inputs: Inputs) -> Problem:
    """Return the problem of the real data, from the cache unless the card or a file has changed."""
    files = inputs.files
    with ThreadPoolExecutor(4) as pool:
        hashes = tuple(sorted(zip(files, pool.map(digest, files.values()), strict=True)))
    for role, pdf in (("t0", inputs.t0), ("variations", inputs.variations_pdf)):
        if pdf is not None and not isinstance(pdf, Member):
            hashes += ((role, _pdf_digest(pdf, inputs.theory.q0)),)
    names = [(entry.info.name, entry.info.seed_name) for entry in inputs.all_entries]
    later: Any = dict.fromkeys(LATER_KEYS, True) | {"theory_parameters": {"__all__": {"value"}}}
    settings = inputs.card.model_dump(mode="json", exclude=later)
    weighted = _weights_in_sampling(inputs.card)
    key = cache_key(settings, weighted, hashes, names)
    return cached("data", key, lambda: _build(inputs, weighted, key, hashes), _CLASSES)


def _build(
    inputs: Inputs, weighted: bool, key: str, hashes: tuple[tuple[str, str], ...]
) -> Problem:
    card, theory = inputs.card, inputs.theory
    datasets = tuple(fitted_dataset(inputs, entry) for entry in inputs.datasets)
    observables = dataset_observables(inputs, datasets, theory.id)
    positivity, integrability = (
        tuple(
            load_observable(entry.tables[theory.id], inputs.kept(entry.info)) for entry in entries
        )
        for entries in (inputs.entries[POSITIVITY], inputs.entries[INTEGRABILITY])
    )
    response = load_response(inputs, observables)
    x = common_grid(sum(response.theories[1:], observables + positivity + integrability))
    t0_pdf = evolution_values(inputs.t0, x, theory.q0)

    config, parts = card.theorycovmatconfig, theory_matrices(inputs, datasets)
    fitting_theory = sampling_theory = None
    if config and parts:
        matrix = total_matrix(parts.values())
        fitting_theory = matrix if config.use_thcovmat_in_fitting else None
        sampling_theory = matrix if config.use_thcovmat_in_sampling else None
    t0 = predict_data(inputs, datasets, inputs.t0, inputs.t0_theory_id, observables)
    fitting, sampling = _covariances(card, weighted, datasets, t0, fitting_theory, sampling_theory)
    return Problem(
        key=key,
        hashes=hashes,
        datasets=datasets,
        groups=_groups(inputs),
        observables=observables,
        positivity=positivity,
        integrability=integrability,
        x=x,
        t0_pdf=t0_pdf,
        t0_predictions=t0,
        covariance=fitting,
        sampling_covariance=sampling,
        modes=eigenmodes(fitting) if card.diagonal_basis else None,
        fitting_theory=fitting_theory,
        sampling_theory=sampling_theory,
        response=with_units(response, x, t0_pdf, fitting),
    )


_CLASSES = (
    Problem, Observable, FKTable, Response, Parameter, Term, Dataset, Covariance, CovarianceBlock,
    Eigenmodes, ModeBlock, LargeBlock, StructuredMatrix,
)  # fmt: skip


def _covariances(
    card: Runcard,
    weighted: bool,
    datasets: Sequence[Dataset],
    t0: Floats,
    fitting_theory: AnyMatrix | None,
    sampling_theory: AnyMatrix | None,
) -> tuple[Covariance, Covariance]:
    """Return the covariances of the χ² and of the pseudodata, which may be `weighted`."""
    fitting = covariance(datasets, t0).plus(fitting_theory)
    if (
        card.use_t0_sampling
        and not card.separate_multiplicative
        and weighted == card.has_weights
        and (fitting_theory is None) == (sampling_theory is None)
    ):
        return fitting, fitting
    sampling = covariance(
        datasets,
        t0 if card.use_t0_sampling else None,
        weighted=weighted,
        multiplicative=not card.separate_multiplicative,
    )
    return fitting, sampling.plus(sampling_theory)


def _weights_in_sampling(card: Runcard) -> bool:
    """NNPDF's weights shrink the fluctuations too. A mirrored one needs the data's real errors."""
    return card.validation == "split" and card.has_weights


def _groups(inputs: Inputs) -> tuple[str, ...]:
    card = inputs.card
    groups = {
        "ALL": [ALL] * len(inputs.datasets),
        "experiment": [entry.info.experiment for entry in inputs.datasets],
        "nnpdf31_process": [entry.info.process for entry in inputs.datasets],
        "custom_group": [entry.custom_group for entry in card.dataset_inputs],
    }
    is_one = card.diagonal_basis or card.has_theory_covariance
    return tuple(groups["ALL" if is_one else card.metadata_group])


def with_fake_data(real: Problem, inputs: Inputs, card: Runcard) -> Problem:
    """Replace the data by those of the closure test in `card`.

    With t0 the covariance does not depend on the data, so all fake experiments share the tables.
    """
    closure = card.closure
    assert closure is not None
    assert inputs.truth is not None
    truth = true_predictions(inputs, card, real.datasets, real.observables, real.response)
    noise = real.sampling_theory if real.fitting_theory is None else real.fitting_theory
    datasets = fake_datasets(real.datasets, truth, closure, noise if closure.theory_noise else None)
    hashes = (*real.hashes, ("fakepdf", _pdf_digest(inputs.truth, inputs.theory.q0)))
    problem = replace(real, hashes=hashes, datasets=datasets, true_predictions=truth)
    changes = closure.model_dump(
        include={"uncertainty_scale", "omitted_systematics"}, exclude_defaults=True
    )
    if card.use_t0_sampling and not changes:
        return problem

    theory = [
        None if matrix is None else closure.uncertainty_scale**2 * matrix
        for matrix in (real.fitting_theory, real.sampling_theory)
    ]
    problem = replace(problem, fitting_theory=theory[0], sampling_theory=theory[1])
    weighted = _weights_in_sampling(card)
    with threadpool_limits(1, "blas"):
        _, sampling = _covariances(card, weighted, datasets, real.t0_predictions, *theory)
        if changes:
            # Errors relative to the real data give every fake experiment the very same matrix.
            known = known_errors(real.datasets, closure)
            fitting, _ = _covariances(card, weighted, known, real.t0_predictions, *theory)
            key, modes = cache_key(real.key, changes), eigenmodes(fitting) if real.modes else None
            problem = replace(problem, key=key, covariance=fitting, modes=modes)
    return replace(problem, sampling_covariance=sampling)


def _pdf_digest(pdf: PDF, q0: float) -> str:
    if isinstance(pdf, Member):
        return digest(pdf.path)
    if isinstance(pdf, GridPdf):
        return pdf.digest()
    # A function is known by some values, in digits that are the same on any machine.
    values = evolution_values(pdf, np.geomspace(1e-4, 0.7, 8), q0)
    return hashlib.sha256(np.round(values, 6).astype("<f4").tobytes()).hexdigest()
