"""The `Problem`: everything that a runcard says about data and theory, as plain arrays.

A fit minimises χ² = (D − T)ᵀ C⁻¹ (D − T), where D are the data, T the predictions of the FK tables
and C the t0 covariance. Predictions here are exact, and in double precision.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from n3fit.arrays import Floats, Mask
from n3fit.cache import cache_key, cached
from n3fit.data import (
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
)
from n3fit.files import digest
from n3fit.flavours import EVOLUTION
from n3fit.pdf.member import Member
from n3fit.pdf.single import evolution_values
from n3fit.problem.covariances import both_covariances, sampling_groups, weights_in_sampling
from n3fit.problem.fake_data import with_fake_data
from n3fit.problem.given import MEASURED, replica_photons
from n3fit.problem.inputs import DATA, INTEGRABILITY, POSITIVITY, Inputs
from n3fit.problem.named_pdfs import pdf_digest
from n3fit.problem.observables import load_observables
from n3fit.problem.pairing import Pairing, partner_card
from n3fit.problem.parameters import fitted_dataset, load_response, with_units
from n3fit.problem.predictions import (
    batch_predictions,
    predict_data,
    theory_matrices,
    total_matrix,
)
from n3fit.resources import operator_stamp
from n3fit.runcard import KEYS_WITHOUT_EFFECT
from n3fit.theory import (
    FKTable,
    Observable,
    Parameter,
    Response,
    Term,
    common_grid,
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
    #: In a polarised fit, the measured `AXIAL_CHARGES` (2,).
    charges: Floats | None = None
    #: In a QED fit, xγ (members, EXPORT_X) at Q0. The replicas take them in turn.
    photons: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def has_photon(self) -> bool:
        return len(self.photons) > 0

    @property
    def pdf_size(self) -> Floats:
        """The singlet's xf on `x`, by which small changes of any flavour are measured."""
        if self.charges is None:
            return self.t0_pdf[:, EVOLUTION.index("sng")]
        # The polarised one has a zero, and Δg is known only to about its own size.
        return np.asarray(15 * np.sqrt(self.x) * (1 - self.x).clip(0) ** 3)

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
            hashes += ((role, pdf_digest(pdf, inputs.theory.q0)),)
    hashes += tuple((s.key, s.digest) for s in (inputs.unpolarised_set, inputs.luxset) if s)
    names = [(entry.info.name, entry.info.seed_name) for entry in inputs.all_entries]
    later: Any = dict.fromkeys(LATER_KEYS, True) | {"theory_parameters": {"__all__": {"value"}}}
    settings = inputs.card.model_dump(mode="json", exclude=later)
    weighted = weights_in_sampling(inputs.card)
    operator = inputs.luxset and operator_stamp(inputs.theory_id)  # It evolves the photons.
    key = cache_key(settings, inputs.card.is_polarised, weighted, hashes, names, operator)
    return cached("data", key, lambda: _build(inputs, weighted, key, hashes), _CLASSES)


def _build(
    inputs: Inputs, weighted: bool, key: str, hashes: tuple[tuple[str, str], ...]
) -> Problem:
    card, theory = inputs.card, inputs.theory
    inputs.check_pdfs()
    datasets = tuple(fitted_dataset(inputs, entry) for entry in inputs.datasets)
    observables, positivity, integrability = (
        load_observables(inputs, inputs.entries[name]) for name in (DATA, POSITIVITY, INTEGRABILITY)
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
    t0 = predict_data(inputs, inputs.t0, inputs.t0_theory_id, observables)
    fitting, sampling = both_covariances(
        card, weighted, datasets, t0, fitting_theory, sampling_theory
    )
    return Problem(
        key=key,
        hashes=hashes,
        datasets=datasets,
        groups=sampling_groups(inputs),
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
        charges=MEASURED if inputs.is_polarised else None,
        photons=replica_photons(inputs),
    )


_CLASSES = (
    Problem, Observable, FKTable, Response, Parameter, Term, Dataset, Covariance, CovarianceBlock,
    Eigenmodes, ModeBlock, LargeBlock, StructuredMatrix,
)  # fmt: skip
