"""What follows from fits at fixed values of α_s, and from a fit without positivity."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from n3fit.analysis.fit import Fit
from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError
from n3fit.metrics import Estimate
from n3fit.problem.replica import make_replica

#: The fixed values lie at these multiples of the fit's error from its result.
STEPS = np.array([-4, -2, 0, 2, 4])


def fixed_values(value: float, error: float, low: float, high: float) -> list[float]:
    """Return five values of α_s about a result, to four decimals, within the theories' range."""
    error = min(max(error, 1e-4), (high - low) / np.ptp(STEPS))
    values = np.clip(value + error * STEPS, low, high)
    return sorted({round(each, 4) for each in values.tolist()})


def common_replicas(fits: Sequence[Fit]) -> list[Ints]:
    """Return, for each fit, the places of the replicas that pass the vetoes in all of them."""
    numbers = reduce(np.intersect1d, (np.array(fit.labels) for fit in fits))
    if len(numbers) < 2:
        raise InputError(f"Too few replicas pass in all of {', '.join(f.name for f in fits)}.")
    return [np.flatnonzero(np.isin(fit.labels, numbers)) for fit in fits]


def paired_shifts(first: Fit, second: Fit) -> tuple[Estimate, Estimate]:
    """Return the first fit's α_s minus the second's: with flexible PDFs, and the replicas' own."""
    values = []
    for fit, places in zip((first, second), common_replicas([first, second]), strict=True):
        free, own = fit.parameters.with_flexible_pdfs(), fit.parameters["alphas"].members
        values.append([free.members[places, free.names.index("alphas")], own[places]])
    shifts = np.subtract(values[0], values[1])
    errors = shifts.std(axis=1, ddof=1) / np.sqrt(shifts.shape[1])
    with_flexible_pdfs, of_replicas = map(Estimate, shifts.mean(axis=1).tolist(), errors.tolist())
    return with_flexible_pdfs, of_replicas


def profiles(main: Fit, fits: Mapping[float, Fit]) -> dict[str, Floats]:
    """Return the undivided χ² of each process, and of the "Total", at each fixed α_s.

    The few replicas of these fits tell how the mean prediction changes with α_s. Its value at the
    result is taken from the main fit, which removes most of their Monte Carlo noise.
    """
    comparison, alphas = main.compare(), np.array(list(fits))
    pairs = zip(fits.values(), common_replicas(list(fits.values())), strict=True)
    means = np.array([fit.compare().predictions.members[n].mean(axis=0) for fit, n in pairs])
    at_result = np.polynomial.polynomial.polyfit(
        alphas - main.parameters["alphas"].central, means, 2
    )[0]
    predictions = comparison.predictions.central + means - at_result
    subsets = comparison.subsets("process") | comparison.subsets("total")
    return {name: s.fitting.chi2(predictions) * s.fitting.size for name, s in subsets.items()}


def correlated_replicas(main: Fit, fits: Mapping[float, Fit]) -> Floats:
    """Return each replica's α_s as the minimum of a parabola through its χ² (arXiv:1802.03398)."""
    places = common_replicas(list(fits.values()))
    columns = [_minimised(main, fit, own) for fit, own in zip(fits.values(), places, strict=True)]
    middle = np.mean(list(fits))
    _, slope, curvature = np.polynomial.polynomial.polyfit(
        np.array(list(fits)) - middle, columns, 2
    )
    return np.asarray(middle - slope[curvature > 0] / (2 * curvature[curvature > 0]))


def _minimised(main: Fit, fit: Fit, places: Ints) -> Floats:
    """Return the χ² of some replicas to their own pseudodata, plus that of all their priors."""
    if main.runcard.solver == "gauss-newton":  # Its loss also has the prior of the network.
        curves = (fit.replicas[place].curve() for place in places)
        return np.array([curve[max(curve)]["training_loss"] for curve in curves])
    problem = main.load_problem()
    drawn = [make_replica(problem, main.runcard, fit.labels[place]) for place in places]
    data, centres = np.array([r.data for r in drawn]), np.array([r.centres for r in drawn])
    priors = (fit.parameters.members[places] - centres) / problem.response.column("width")
    chi2 = problem.covariance.chi2(data - fit.compare().predictions.members[places])
    return np.asarray(chi2 + np.square(priors).sum(axis=1))
