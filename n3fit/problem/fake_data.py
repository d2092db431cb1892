"""The problem of a closure test, whose data are made from a known PDF."""

from dataclasses import replace
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from n3fit.arrays import Floats
from n3fit.cache import cache_key, cached
from n3fit.data import eigenmodes, fake_datasets, known_errors
from n3fit.problem.covariances import both_covariances, weights_in_sampling
from n3fit.problem.given import true_charges
from n3fit.problem.inputs import Inputs
from n3fit.problem.named_pdfs import pdf_digest
from n3fit.problem.predictions import true_pdf, true_predictions
from n3fit.runcard import Runcard

if TYPE_CHECKING:
    from n3fit.problem.problem import Problem


def with_fake_data(real: "Problem", inputs: Inputs, card: Runcard) -> "Problem":
    """Replace the data by those of the closure test in `card`.

    With t0 the covariance does not depend on the data, so all fake experiments share the tables.
    """
    closure = card.closure
    assert closure is not None
    assert inputs.truth is not None
    hashes = (*real.hashes, ("fakepdf", pdf_digest(inputs.truth, inputs.theory.q0)))
    key = cache_key(real.key, hashes[-1], closure.model_dump(mode="json", exclude={"filterseed"}))

    def predict() -> Floats:
        inputs.check_pdfs()
        return true_predictions(inputs, card, real.observables, real.response)

    truth = cached("true predictions", key, predict, [])
    noise = real.sampling_theory if real.fitting_theory is None else real.fitting_theory
    datasets = fake_datasets(real.datasets, truth, closure, noise if closure.theory_noise else None)
    problem = replace(real, hashes=hashes, datasets=datasets, true_predictions=truth)
    if card.is_polarised:
        problem = replace(problem, charges=true_charges(true_pdf(inputs), inputs.theory.q0, card))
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
    weighted = weights_in_sampling(card)
    with threadpool_limits(1, "blas"):
        _, sampling = both_covariances(card, weighted, datasets, real.t0_predictions, *theory)
        if changes:
            # Errors relative to the real data give every fake experiment the very same matrix.
            known = known_errors(real.datasets, closure)
            fitting, _ = both_covariances(card, weighted, known, real.t0_predictions, *theory)
            key, modes = cache_key(real.key, changes), eigenmodes(fitting) if real.modes else None
            problem = replace(problem, key=key, covariance=fitting, modes=modes)
    return replace(problem, sampling_covariance=sampling)
