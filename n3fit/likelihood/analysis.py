"""A template fit, with its impacts, profile scans and toys, and the file that records it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from n3fit.arrays import Floats, Ints, Mask
from n3fit.errors import InputError, suggestion
from n3fit.files import DAMAGE, check_record, check_version, with_checksum
from n3fit.likelihood.barlow_beeston import GROUP, excess
from n3fit.likelihood.base import Likelihood, Origin, pdf_names
from n3fit.likelihood.minimum import Minimum, Posterior
from n3fit.likelihood.templates import Templates
from n3fit.progress import Progress

FORMAT, FORMAT_VERSION = "n3fit-template-fit", 2
STATISTICAL = "(statistical)"
#: Where a scan fixes its parameter, in σ from the best value.
SCAN_STEPS = np.linspace(-3, 3, 13)


class ProfileScan(NamedTuple):
    """The profile likelihood of one parameter."""

    values: Floats
    #: −2 Δ ln L with the other parameters fitted; NaN where that failed.
    rise: Floats
    #: Where the rise is 1, or NaN if the scan ends before.
    interval: tuple[float, float]


class TemplateErrors(NamedTuple):
    """The statistics of the templates in each of B bins after a fit, in events."""

    #: The sum of the templates at the fitted parameters, and its statistical error.
    counts: Floats
    errors: Floats
    #: What the fit adds to that sum.
    shifts: Floats


@dataclass
class Analysis:
    """A template fit, as `analyse` returns it. Unless it has converged, only `fit` has numbers."""

    model: Templates
    #: The values, errors and covariance of the P parameters.
    fit: Minimum
    asimov: bool
    frozen: tuple[str, ...]
    scans: dict[str, ProfileScan] = field(default_factory=dict)
    #: (fitted − true)/error (toys, P), with NaN for a failed fit or a frozen parameter.
    toy_pulls: Floats | None = None
    #: The variances (B,) from the templates' statistics if frozen. `model` then lacks them.
    frozen_variances: Floats | None = None

    def __repr__(self) -> str:
        return f"<Analysis of {len(self.fit.names)} parameters: {self.fit.failure or 'converged'}>"

    @cached_property
    def template_errors(self) -> TemplateErrors | None:
        """How far the fit moves each bin's templates, if those have statistical errors."""
        if self.model.variances is None or not self.fit.converged:
            return None
        model, point = self.model, self.fit.values
        counts, variances = model.expected(point), model.expected_variances(point)
        shifts = -variances * excess(model.data, counts, variances)[0]
        return TemplateErrors(counts, np.sqrt(variances), shifts)

    @cached_property
    def pull_widths(self) -> Floats:
        """The widths (P,) that the pulls of toys should have, from V + V `slope_noise` V.

        They exceed 1 where the fit tells parameters apart by the noise of the templates.
        """
        fit, widths = self.fit, np.ones(len(self.fit.names))
        free = np.flatnonzero(fit.errors > 0)
        if self.template_errors is not None:
            links = fit.covariance[np.ix_(free, free)] / fit.errors[free]
            added = (links * (self.model.slope_noise(fit.values, free) @ links)).sum(axis=0)
            widths[free] = np.sqrt(1 + added)
        return widths

    @cached_property
    def impacts(self) -> dict[str, Floats]:
        """For each group, the error (P,) that fixing it would take away in quadrature.

        With V the covariance, that of the group g is `√diag(V_·g V_gg⁻¹ V_g·)`. The statistical
        errors of the templates are the group "template_stat". The key "(statistical)" has what
        would be left with all groups fixed.
        """
        if not self.fit.converged:
            return {}
        floating = self.model.constrained & (self.fit.errors > 0)
        groups = np.array(self.model.parameter_groups)
        covariance = self.fit.covariance

        def variance(covariance: Floats, chosen: Mask) -> Floats:
            links = covariance[chosen]
            return np.asarray((links * np.linalg.solve(links[:, chosen], links)).sum(axis=0))

        names = dict.fromkeys(groups[floating].tolist())
        variances = {name: variance(covariance, floating & (groups == name)) for name in names}
        if self.template_errors is not None:
            fixed = Posterior(self.model.with_fitted_templates(self.fit.values))
            covariance = fixed.covariance(self.fit.values, np.flatnonzero(self.fit.errors))
            variances[GROUP] = self.fit.errors**2 - covariance.diagonal()
        variances[STATISTICAL] = covariance.diagonal() - variance(covariance, floating)
        return {name: np.sqrt(np.maximum(values, 0)) for name, values in variances.items()}

    @cached_property
    def external(self) -> Floats | None:
        """The error (P,) from frozen nuisances within their priors, which `fit.errors` lacks."""
        fit, frozen = self.fit, self.model.constrained & (self.fit.errors == 0)
        if not fit.converged:
            return None
        variances, every = np.zeros(len(fit.values)), np.arange(len(fit.values))
        if frozen.any():
            hessian = self.model.hessian(fit.values, every)
            variances += np.square(fit.covariance @ hessian[:, frozen]).sum(axis=1)
        if self.frozen_variances is not None:
            counts = self.model.expected(fit.values)
            relative = np.divide(self.frozen_variances, counts**2, out=0 * counts, where=counts > 0)
            moves = self.model.jacobian(fit.values, every) @ fit.covariance
            variances += relative @ moves**2
        return np.sqrt(variances)

    def as_json(self) -> dict[str, Any]:
        """Return the content of `result.json`."""
        fit = self.fit
        content = {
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
                fit.names[n]: {group: float(errors[n]) for group, errors in self.impacts.items()}
                for n in self.model.of_interest
            },
            "scans": {
                name: {"values": s.values.tolist(), "rise": s.rise.tolist(), "interval": s.interval}
                for name, s in self.scans.items()
            },
            "toy_pulls": None if self.toy_pulls is None else self.toy_pulls.tolist(),
        }
        if self.template_errors is not None:
            content[GROUP] = {k: v.tolist() for k, v in self.template_errors._asdict().items()}
            content["pull_widths"] = self.pull_widths.tolist()
        return with_checksum(content)


def is_result(content: Any) -> bool:
    """Tell whether JSON is a `result.json`, even if one of its keys is damaged."""
    return isinstance(content, dict) and (content.get("format") == FORMAT or "toy_pulls" in content)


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
    """Fit a template model by maximum likelihood.

    Args:
        model: What `template_model` or `read_model` returned.
        asimov: Fit the model's expectation, and not its data.
        values: Values by name, in place of the nominal ones. They hold for Asimov and toy data,
            for frozen parameters, and at the start of the fit.
        freeze: The parameters to fix, by name, by group, or by a pattern such as "pdf_*". The
            group "template_stat" takes the templates as exact.
        scans: The parameters to profile, named in the same way.
        toys: How many pseudo-experiments to fit as well.
        seed: The seed of the toys.

    Returns:
        The result. Its `fit["name"]` is a parameter's value and error.

    Example:
        >>> from n3fit.likelihood import template_model
        >>> model = template_model(data=[100], nominal=[[50]], processes=["W"], signals=["W"])
        >>> result = analyse(model)
        >>> result
        <Analysis of 1 parameters: converged>
        >>> np.round(result.fit["W"], 3)
        array([2. , 0.2])
    """
    if toys < 0 or seed < 0:
        raise InputError("`toys=` and `seed=` cannot be negative.")
    truth = model.start.copy()
    for name, value in (values or {}).items():
        truth[_matching(model, [name])] = value
    if not (np.isfinite(truth).all() and (model.expected(truth) >= 0).all()):
        raise InputError("With these values some bin has no positive expectation. Choose others.")
    frozen = {n: float(truth[n]) for n in _matching(model, freeze, is_freezing=True)}
    scanned, given = _matching(model, scans), model
    frozen_names = tuple(model.names[n] for n in frozen)
    if any(_names_template_errors(model, pattern) for pattern in freeze):
        frozen_names, model = (*frozen_names, GROUP), replace(model, variances=None)
    if asimov:
        model = model.with_data(model.expected(truth))
    posterior = Posterior(model, centres=truth if asimov else 0.0)
    fit = posterior.minimise(frozen, truth)
    result = Analysis(model, fit, asimov, frozen_names)
    if given.variances is not None and model.variances is None:
        result.frozen_variances = given.expected_variances(fit.values)
    emptied = model.expected(fit.values) < 1e-6 * model.expected(model.start)
    if fit.converged:
        progress = Progress("Fitted", len(scanned) * len(SCAN_STEPS), "points of the scans")
        result.scans = {fit.names[n]: _scan(posterior, fit, n, frozen, progress) for n in scanned}
        result.toy_pulls = _toy_pulls(model, truth, toys, frozen, seed) if toys else None
    elif emptied.any():
        why = f"the best fit leaves bin {emptied.argmax()} with no events, and so has no errors"
        result.fit = replace(fit, failure=why)
    return result


def _names_template_errors(model: Templates, pattern: str) -> bool:
    return model.variances is not None and fnmatchcase(GROUP, pattern)


def _matching(model: Templates, patterns: Sequence[str], is_freezing: bool = False) -> list[int]:
    """Return the indices of the parameters whose name or group matches one of the patterns."""
    indices = []
    for pattern in patterns:
        found = [
            index
            for index, names in enumerate(zip(model.names, model.parameter_groups, strict=True))
            if any(name == pattern or fnmatchcase(name, pattern) for name in filter(None, names))
        ]
        if not found and not _names_template_errors(model, pattern):
            others = [] if model.variances is None else [GROUP]
            hint = suggestion(pattern, [*model.names, *model.groups, *others])
            raise InputError(f"The model has no parameter or group {pattern}.{hint}")
        if not found and not is_freezing:
            raise InputError(f"{GROUP} can be frozen, but has no parameter to set or to scan.")
        indices += found
    return list(dict.fromkeys(indices))


def _scan(
    posterior: Posterior, fit: Minimum, n: int, frozen: Mapping[int, float], progress: Progress
) -> ProfileScan:
    """Profile the parameter `n`."""
    if not fit.errors[n]:
        raise InputError(f"{fit.names[n]} is frozen, so it cannot be scanned.")
    steps = SCAN_STEPS
    values, rise = fit.values[n] + steps * fit.errors[n], np.empty(len(steps))
    for k, step in enumerate(steps):
        guess = fit.values + step * fit.covariance[n] / fit.errors[n]
        start = guess if np.isfinite(posterior.at(guess)) else fit.values
        other = posterior.minimise({**frozen, n: values[k]}, start)
        rise[k] = 2 * (other.cost - fit.cost) if other.converged else np.nan
        progress.advance()
    edges = []
    for side in (np.flatnonzero(steps <= 0)[::-1], np.flatnonzero(steps >= 0)):
        good = side[np.isfinite(rise[side])]
        # The root of the rise is nearly linear.
        roots = np.sqrt(np.maximum.accumulate(np.maximum(rise[good], 0)))
        edges.append(float(np.interp(1, roots, values[good], right=np.nan)))
    return ProfileScan(values, rise, (edges[0], edges[1]))


def _toy_pulls(
    model: Templates, truth: Floats, count: int, frozen: Mapping[int, float], seed: int
) -> Floats:
    """Each toy draws counts, templates, and the centres of the priors about the true values."""
    pulls = np.full((count, len(truth)), np.nan)
    progress = Progress("Fitted", count, "toys")
    for row, rng in zip(pulls, np.random.default_rng(seed).spawn(count), strict=True):
        toy = model.toy(truth, rng)
        fit = Posterior(toy, centres=truth + rng.normal(size=len(truth))).minimise(frozen, truth)
        if fit.converged:
            np.divide(fit.values - truth, fit.errors, out=row, where=fit.errors > 0)
        progress.advance()
    return pulls


class StoredAnalysis(Likelihood):
    """What a `result.json` says of the PDF's coordinates θ: their posterior over their prior::

        χ² = (θ − θ̂)ᵀ V⁻¹ (θ − θ̂) − θᵀθ

    θ̂ and V are the fit's values and covariance.
    """

    def __init__(self, result: dict[str, Any], path: Path) -> None:
        try:
            check_record(result)
            check_version(path, result["format_version"], FORMAT_VERSION)
            names, origin = list(result["names"]), result["origin"]
            self.names = tuple(name for name in pdf_names(len(names)) if name in names)
            priors = {name for name, has in zip(names, result["constrained"], strict=True) if has}
            # As a parameter's name it is in `priors` already, or else has no prior.
            priors |= {GROUP} - set(names)
            if not result["converged"] or priors & set(result["frozen"]):
                raise InputError(
                    f"The fit in {path} has not converged, or had nuisances frozen, which would "
                    "overstate what it says of the PDF. Fit again with them free."
                )
            datasets = [f"Asimov {n}" if result["asimov"] else str(n) for n in origin["datasets"]]
            fingerprints = () if result["asimov"] else tuple(map(str, origin["fingerprints"]))
            pdf = str(origin["pdf_set"]), str(origin["pdf_fingerprint"])
            self.origin = Origin(tuple(datasets), fingerprints, *pdf)
            indices = list(map(names.index, self.names))
            self._best = np.array(result["values"], float)[indices]
            covariance = np.array(result["covariance"], float)[np.ix_(indices, indices)]
            self._inverse = np.linalg.inv(np.asarray_chkfinite(covariance))
        except DAMAGE:
            raise InputError(f"{path} is damaged. Run `n3fit likelihood fit` again.") from None
        self.start, self.constrained = np.zeros(len(indices)), np.ones(len(indices), dtype=bool)
        self.data = self.sigma = np.zeros(0)

    def cost(self, points: Floats) -> Floats:
        shifts = points - self._best
        return np.asarray((shifts @ self._inverse * shifts - points**2).sum(axis=1) / 2)

    def gradient(self, point: Floats, free: Ints) -> Floats:
        return np.asarray(self._inverse @ (point - self._best) - point)[free]

    def hessian(self, point: Floats, free: Ints) -> Floats:
        return np.asarray(self._inverse[np.ix_(free, free)] - np.eye(len(free)))

    def expected(self, point: Floats) -> Floats:
        return self.data
