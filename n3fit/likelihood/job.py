"""A template fit from its model to its results."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from typing import Any

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.likelihood import analysis
from n3fit.likelihood.analysis import Scan
from n3fit.likelihood.minimum import Fit, Objective
from n3fit.likelihood.templates import Templates

FORMAT, FORMAT_VERSION = "n3fit-template-fit", 1


@dataclass(frozen=True)
class Analysis:
    """All but the model and the fit is empty unless the fit has converged."""

    model: Templates
    fit: Fit
    asimov: bool
    frozen: tuple[str, ...]
    #: By group, each (P,).
    impacts: dict[str, Floats] = field(default_factory=dict)
    #: (P,): the error from the frozen nuisances, which `fit.errors` leaves out.
    external: Floats | None = None
    scans: dict[str, Scan] = field(default_factory=dict)
    #: (toys, P)
    toy_pulls: Floats | None = None

    def as_json(self) -> dict[str, Any]:
        fit, chosen = self.fit, self.model.of_interest
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "n3fit_version": version("n3fit"),
            "converged": fit.converged,
            "failure": fit.failure,
            "distance_to_minimum": fit.distance,
            "deviance": 2 * fit.cost,
            "asimov": self.asimov,
            "frozen": list(self.frozen),
            "origin": asdict(self.model.origin),
            "names": list(fit.names),
            "constrained": self.model.constrained.tolist(),
            "values": fit.values.tolist(),
            "errors": fit.errors.tolist(),
            "external_errors": None if self.external is None else self.external.tolist(),
            "covariance": fit.covariance.tolist(),
            "impacts": {
                fit.names[place]: {group: float(own[place]) for group, own in self.impacts.items()}
                for place in chosen
            },
            "scans": {
                name: {"values": s.values.tolist(), "rise": s.rise.tolist(), "interval": s.interval}
                for name, s in self.scans.items()
            },
            "toy_pulls": None if self.toy_pulls is None else self.toy_pulls.tolist(),
        }


def analyse(
    model: Templates,
    *,
    asimov: bool = False,
    values: Mapping[str, float] | None = None,
    freeze: Sequence[str] = (),
    scans: Sequence[str] = (),
    toys: int = 0,
    seed: int = 1,
) -> Analysis:
    """Fit a model's data or, with `asimov`, its expectation.

    `values` replace the nominal ones in Asimov and toy data, at the start of the fit, and for the
    parameters in `freeze`. That and `scans` hold names, groups or patterns.
    """
    if toys < 0 or seed < 0:
        raise InputError("--toys and --seed cannot be negative.")
    truth = analysis.point_with(model, values or {})
    frozen = {place: float(truth[place]) for place in analysis.places(model, freeze)}
    scanned = analysis.places(model, scans)
    if asimov:
        model = model.with_data(model.expected(truth))
    objective = Objective(model, centres=truth if asimov else 0.0)
    fit = objective.minimise(frozen, truth)
    emptied = model.expected(fit.values) < 1e-6 * model.expected(model.start)
    if not fit.converged and emptied.any():
        why = f"the best fit leaves bin {emptied.argmax()} with no events, and so has no errors"
        fit = replace(fit, failure=why)
    result = Analysis(model, fit, asimov, tuple(model.names[place] for place in frozen))
    if not fit.converged:
        return result
    return replace(
        result,
        impacts=analysis.impacts(model, fit),
        external=analysis.external_errors(model, fit),
        scans={fit.names[place]: analysis.scan(objective, fit, place, frozen) for place in scanned},
        toy_pulls=analysis.toy_pulls(model, truth, toys, frozen, seed) if toys else None,
    )
