"""Whether the fitted parameters of the theory, and their errors, are faithful to the true ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from n3fit.analysis.fit import Fit
from n3fit.arrays import Floats
from n3fit.metrics import Estimate, resamplings
from n3fit.problem.parameters import true_values
from n3fit.theory import Response


@dataclass(frozen=True)
class ParameterFindings:
    """One parameter in all the fits of a study. Errors are by bootstrap over the fits."""

    truth: float
    #: With a prior, the errors are faithful only to truths that are drawn from it.
    has_prior: bool
    #: The root mean square of the errors that the fits quote.
    error: float
    #: The fits' mean minus the truth, and their standard deviation, in units of that error. The
    #: latter is without the Monte Carlo noise of each fit's mean, so that it should be 1.
    bias: Estimate
    scatter: Estimate
    #: The share of the fits that are within their own error of the truth.
    coverage: Estimate
    #: (fits,)
    values: Floats
    errors: Floats


def parameter_findings(fits: Sequence[Fit], response: Response) -> dict[str, ParameterFindings]:
    """Compare each parameter that the fits have fitted with its true value."""
    if not response.parameters:
        return {}
    truths, weights = true_values(response, fits[0].runcard), resamplings(len(fits))
    estimates, sizes = [fit.parameters.estimates for fit in fits], np.array(list(map(len, fits)))
    found = {}
    for index, (parameter, truth) in enumerate(zip(response.parameters, truths, strict=True)):
        values, errors = np.transpose(
            [(each.values[index], each.errors[index]) for each in estimates]
        )
        if errors.all():
            misses, quoted = values - truth, np.sqrt(weights @ errors**2)
            variance = (
                (weights @ misses**2 - (weights @ misses) ** 2) * len(fits) / max(len(fits) - 1, 1)
            )
            scatter = np.sqrt((variance - weights @ (errors**2 / sizes)).clip(0))
            found[parameter.name] = ParameterFindings(
                truth=float(truth),
                has_prior=bool(np.isfinite(parameter.width)),
                error=float(quoted[0]),
                bias=Estimate.of(weights @ misses / quoted),
                scatter=Estimate.of(scatter / quoted),
                coverage=Estimate.of(weights @ (abs(misses) < errors)),
                values=values,
                errors=errors,
            )
    return found
