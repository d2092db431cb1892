"""What a fit says of the theory's parameters: their values, errors, correlations and pulls."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from n3fit.analysis.flexible_pdfs import Estimates, FlexibleEstimates, flexible_estimates, place_of
from n3fit.arrays import Floats
from n3fit.data import split_by_dataset
from n3fit.errors import InputError
from n3fit.flavours import FITTED_PARTONS, combine_all
from n3fit.pdf.uncertainty import Uncertain
from n3fit.problem.predictions import nuisances
from n3fit.training.solver import Status

if TYPE_CHECKING:
    import pandas as pd

    from n3fit.analysis.fit import Fit

#: Where `as_json` gives the correlations with the PDFs.
CORRELATION_X = (1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7)
#: If more than this share of the replicas left the range of the theories, the rest are biased.
MOST_OUT_OF_RANGE = 0.02


class FittedParameters:
    """The parameters of the theory that a fit has, as `Fit.parameters` gives them.

    `parameters["alphas"]` is an `Uncertain`, with `.central`, `.error`, each replica's value in
    `.members`, and `.correlation` with any other quantity of the fit, such as `fit.xf("g", x, Q)`.
    """

    def __init__(self, fit: "Fit") -> None:
        tried = fit.stored.replicas
        beyond = [each for each in tried if each.summary.get("status") == Status.OUT_OF_RANGE]
        if len(beyond) > MOST_OUT_OF_RANGE * len(tried):
            raise InputError(
                f"{len(beyond)} of the {len(tried)} replicas of {fit.name} left the range of the "
                f"theories, so the others are biased. For one, {beyond[0].summary['reason']}. Add "
                "theories beyond that range, or a `prior`, and fit again into another folder."
            )
        fit.require_replicas()
        self._fit = fit
        #: Their names, and each replica's values (replicas, K).
        self.names = list(fit.replicas[0].parameters)
        self.members = np.array([[r.parameters[name] for name in self.names] for r in fit.replicas])

    def __getitem__(self, name: str) -> Uncertain:
        place = place_of(name, self.names, self._fit.name)
        return Uncertain(self.members[:, place], self._fit.rule)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        lines = (f"{name} = {with_error(*pair)}" for name, *pair in self.table().itertuples())
        return "\n".join(lines) or f"{self._fit.name} has no parameters of the theory."

    @property
    def estimates(self) -> Estimates:
        # Relative to the first replica, a value that was held has no spread from rounding.
        deviations = self._fit.rule.deviations(self.members - self.members[0])
        return Estimates(self.names, self.members.mean(axis=0), deviations.T @ deviations)

    @property
    def fitted(self) -> list[str]:
        """The names of those that differ between the replicas, unlike any that were held."""
        return [name for name, e in zip(self.names, self.estimates.errors, strict=True) if e > 0]

    def table(self) -> "pd.DataFrame":
        """Return each parameter's `value` and `error`: the replicas' mean and spread."""
        import pandas as pd

        found = self.estimates
        return pd.DataFrame({"value": found.values, "error": found.errors}, self.names)

    def with_flexible_pdfs(self, flexibility: float = 1.0) -> FlexibleEstimates:
        """Return the fitted parameters without the pull of the network's smoothness and positivity.

        Their errors are as a rule larger. See docs/parameters.md.

        Args:
            flexibility: A factor on how far the PDFs may change.

        Returns:
            Their `names`, `values`, `errors` and `covariance`, and the `parts` of the errors.
        """
        if not self.is_joint:
            raise InputError(f"{self._fit.name} has fitted no parameter together with its PDFs.")
        return flexible_estimates(self._fit, flexibility)

    @property
    def is_joint(self) -> bool:
        return bool(self.fitted) and not self._fit.runcard.fixed_pdf_fit

    def correlations(self) -> "pd.DataFrame":
        """Return the correlations between the parameters that were fitted."""
        import pandas as pd

        return pd.DataFrame(self._fitted().correlation(), self.fitted, self.fitted)

    def pdf_correlations(self, x: Sequence[float] | Floats = CORRELATION_X) -> Floats:
        """Return each `fitted` parameter's correlations (K, x, flavours) with the PDFs at Q0.

        The flavours are `n3fit.flavours.FITTED_PARTONS`.
        """
        return self._fitted().correlation(self._fit.compute(combine_all, x, self._fit.q0))

    def pulls(self) -> "pd.DataFrame":
        """Return how each dataset pulls each fitted parameter, in units of its error.

        If a dataset's points were moved onto the fit's mean prediction, the parameter would move by
        minus that pull. With V the covariance of the parameter and the predictions, the pulls are
        the parts of V C⁻¹ (D − T). They add up to the opposite of any prior's, within Monte Carlo
        errors, which are about √(1/replicas) times the root of a dataset's effective parameters.
        """
        import pandas as pd

        comparison, rule = self._fit.compare(), self._fit.rule
        problem, predictions, own = comparison.problem, comparison.predictions, self._fitted()
        in_errors = rule.deviations(own.members) / own.error
        moves = in_errors.T @ rule.deviations(predictions.members)  # (K, N)
        if not self.is_joint:  # Fixed PDFs vary between the replicas, but do not follow the data.
            slopes = problem.response.slopes(problem.x, comparison.xf.mean(axis=0))
            moves = in_errors.T @ rule.deviations(self.members) @ slopes
        terms = moves * problem.covariance.solve(problem.data - predictions.central)
        pulls = [part.sum(axis=1) for part in split_by_dataset(problem.datasets, terms)]
        return pd.DataFrame(pulls, [dataset.name for dataset in problem.datasets], self.fitted)

    def as_json(self) -> dict[str, Any]:
        """Return all of the above by the parameters' names, as plain dicts and lists."""
        found: dict[str, dict[str, Any]] = {
            name: {"value": value, "error": error}
            | {"replicas": dict(zip(self._fit.labels, self[name].members.tolist(), strict=True))}
            for name, value, error in self.table().itertuples()
        }
        correlations, pulls = self.correlations(), self.pulls()
        for name, with_pdfs in zip(self.fitted, self.pdf_correlations(), strict=True):
            by_flavour = dict(zip(FITTED_PARTONS, with_pdfs.T.tolist(), strict=True))
            found[name] |= {
                "correlations": correlations[name].to_dict(),
                "pdf_correlations": {"Q": self._fit.q0, "x": CORRELATION_X, **by_flavour},
                "pulls": pulls[name].to_dict(),
            }
        if self.is_joint:
            free = self.with_flexible_pdfs()
            for name in free.names:
                found[name]["with_flexible_pdfs"] = free[name]._asdict()
        return found

    def _fitted(self) -> Uncertain:
        return Uncertain(self.members[:, np.isin(self.names, self.fitted)], self._fit.rule)


def covariance_estimates(fit: "Fit") -> Estimates:
    """Find α_s and the power corrections from a fit that has their theory covariance.

    This is NNPDF's method (Ball and Pearson, arXiv:2105.05114). A parameter has the prior θ₀ ± δ,
    and a change of δ moves the predictions by Δ. With M the inverse of the fit's covariance::

        θ = θ₀ + δ ΔᵀM (D − T̄),        σ² = δ² (1 − ΔᵀMΔ + ΔᵀM X MΔ).

    T̄ and X are the mean and the covariance of the replicas' predictions. D are the data, where
    NNPDF has the mean of the pseudodata, which only adds a Monte Carlo error of δ/√replicas.

    Args:
        fit: A fit with the prescription `alphas …` or `power corrections`.

    Returns:
        The `names` of the parameters, with their `values`, `errors` and `covariance`.
    """
    card, comparison = fit.runcard, fit.compare()
    config, problem = card.theorycovmatconfig, comparison.problem
    is_whole = config and config.use_thcovmat_in_fitting and config.use_thcovmat_in_sampling
    if not is_whole or card.resample_negative_pseudodata:
        raise InputError(
            f"The parameters of a theory covariance need it in both the χ² and the pseudodata of "
            f"{fit.name}, and `resample_negative_pseudodata: false`. Fit again with those."
        )
    names, centres, widths, shifts, _ = nuisances(fit.inputs, problem.datasets)
    whitened, predictions = problem.covariance.whiten(shifts), comparison.predictions
    pulls = whitened @ problem.covariance.whiten(problem.data - predictions.central)
    spread = whitened @ problem.covariance.whiten(fit.rule.deviations(predictions.members)).T
    scaled = np.eye(len(names)) - whitened @ whitened.T + spread @ spread.T
    return Estimates(names, centres + widths * pulls, np.outer(widths, widths) * scaled)


def with_error(value: float, error: float) -> str:
    """Write a value to the second digit of its error.

    >>> with_error(0.118314, 0.00092), with_error(2.5e-7, 1.1e-7), with_error(0.117, 0.0)
    ('0.11831 ± 0.00092', '(2.5 ± 1.1)e-07', '0.117')
    """
    if not error > 0:
        return f"{value:.6g}"
    power = int(np.floor(np.log10(error)))
    if -5 <= power <= 3:
        digits = max(1 - power, 0)
        return f"{value:z.{digits}f} ± {error:.{digits}f}"
    return f"({value / 10**power:z.1f} ± {error / 10**power:.1f})e{power:+03d}"
