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
    #: With the network's prior, a part of the error is a bias that all the fits share.
    has_pdf_prior: bool
    #: The root mean square of the errors that the fits quote.
    error: float
    #: The fits' mean minus the truth, and their standard deviation, in units of that error. The
    #: latter is without the Monte Carlo noise of each fit's mean, so that it should be 1.
    bias: Estimate
    scatter: Estimate
    #: The two together: the root mean square of their distances from the truth, in those units.
    miss: Estimate
    #: The share of the fits that are within their own error of the truth.
    coverage: Estimate
    #: (fits,)
    values: Floats
    errors: Floats


def parameter_findings(fits: Sequence[Fit], response: Response) -> dict[str, ParameterFindings]:
    """Compare each parameter that the fits have fitted with its true value."""
    if not response.parameters:
        return {}
    truths, parameters = true_values(response, fits[0].runcard), [fit.parameters for fit in fits]
    # Each kind of estimate has a suffix to its name, and the Monte Carlo variances of its values.
    own = [each.estimates for each in parameters]
    kinds = [("", own, [each.errors**2 / len(fit) for each, fit in zip(own, fits, strict=True)])]
    if is_joint := parameters[0].is_joint:
        free = [each.with_flexible_pdfs() for each in parameters]
        noise = [each.parts["network"] ** 2 / len(each.members) for each in free]
        kinds.append((" with flexible PDFs", [*free], noise))
    found = {}
    for name in parameters[0].fitted:
        place = response.names.index(name)
        for suffix, estimates, variances in kinds:
            index = estimates[0].names.index(name)
            columns = [e.values for e in estimates], [e.errors for e in estimates], variances
            found[name + suffix] = _findings(
                *np.array(columns)[..., index],
                truth=float(truths[place]),
                has_prior=bool(np.isfinite(response.parameters[place].width)),
                has_pdf_prior=is_joint and not suffix,
            )
    return found


def _findings(
    values: Floats, errors: Floats, noise: Floats, *, truth: float, **priors: bool
) -> ParameterFindings:
    weights, misses = resamplings(len(values)), values - truth
    bias, quoted = weights @ misses, np.sqrt(weights @ errors**2)
    variance = (weights @ misses**2 - bias**2) * len(values) / max(len(values) - 1, 1)
    return ParameterFindings(
        truth=truth,
        **priors,
        error=float(quoted[0]),
        bias=Estimate.of(bias / quoted),
        scatter=Estimate.of(np.sqrt((variance - weights @ noise).clip(0)) / quoted),
        miss=Estimate.of(np.sqrt((weights @ (misses**2 - noise)).clip(0)) / quoted),
        coverage=Estimate.of(weights @ (abs(misses) < errors)),
        values=values,
        errors=errors,
    )
