"""A HistFactory workspace as a likelihood. pyhf checks it, and defines its parameters."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError, suggestion
from n3fit.likelihood.base import Likelihood, Origin, data_fingerprint
from n3fit.likelihood.minimum import Minimum, Posterior
from n3fit.likelihood.modifiers import Modifiers
from n3fit.likelihood.workspace_files import using_pyhf, validate

#: A workspace has no place for metadata, so a spare measurement's name records the PDF set.
PDF_MARK = "n3fit PDF nuisances"


class _CLsPair(NamedTuple):
    CLs_obs: float
    #: At −2, −1, 0, 1 and 2 standard deviations.
    CLs_exp: list[float]


class CLsValues(_CLsPair):
    """The pair `CLs_obs` and `CLs_exp`: the observed and expected CLs of one signal strength."""

    #: Why pyhf gives another `CLs_obs`, if it does.
    note = ""

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | ({"note": self.note} if self.note else {})


class Workspace(Likelihood):
    """The model of one measurement of a HistFactory workspace. It needs pyhf.

    Args:
        spec: The workspace's JSON content, with any patches applied.
        source: What error messages call it.
        measurement: The measurement's name; by default, the first.

    Example:
        >>> from n3fit.likelihood import template_model
        >>> from n3fit.likelihood.workspace_edits import export
        >>> model = template_model(
        ...     data=[100], nominal=[[20, 100]], processes=["signal", "top"], signals=["signal"]
        ... )
        >>> spec, _ = export(model)
        >>> round(Workspace(spec).cls(mu=1).CLs_obs, 2)
        0.06
    """

    bounds: Floats

    def __init__(
        self, spec: dict[str, Any], source: str = "workspace", measurement: str | None = None
    ) -> None:
        self.spec, self.source = spec, source
        validate(spec, source)
        self.model, self.poi = _pyhf_model(spec, source, measurement)
        config = self.model.config
        observed = {entry["name"]: entry["data"] for entry in spec["observations"]}
        for channel, bins in config.channel_nbins.items():
            if (count := len(observed.get(channel, []))) != bins:
                raise InputError(f"{source}: {channel} has {bins} bins, but {count} observations.")
        counts = [count for channel in config.channels for count in observed[channel]]
        self._observed: Floats = np.array([*counts, *config.auxdata], float)
        self.names, self.start = tuple(config.par_names), np.array(config.suggested_init(), float)
        self.bounds = np.array(config.suggested_bounds(), float)
        fixed = np.array(config.suggested_fixed(), bool)
        self.bounds[fixed] = self.start[fixed, None]
        # pyhf has all the priors. Those of the PDF are taken out, so that a tolerance can act.
        self.constrained = np.isin(np.arange(len(self.names)), self.pdf)
        self.data = self._observed[: config.nmaindata]
        if not (self.data >= 0).all():
            raise InputError(f"{source} has a negative number among its observations. Fix it.")
        self.sigma = np.sqrt(np.maximum(self.data, 1))
        marks = (m["name"] for m in spec["measurements"] if m["name"].startswith(PDF_MARK))
        fingerprint, _, name = next(marks, "").removeprefix(f"{PDF_MARK} ").partition(" ")
        self.origin = Origin((), (data_fingerprint(self.data),), name, fingerprint)
        self._scales = np.zeros(len(self.names))
        self._last: tuple[bytes, float, Floats] = (b"", 0.0, self.start)
        with np.errstate(all="ignore"):
            self._modifiers = Modifiers(self.model)
            self._compare_with_pyhf()

    def cost(self, points: Floats) -> Floats:
        costs = np.array([self._evaluate(point)[0] for point in points])
        return np.where(np.isfinite(costs), costs, np.inf)

    def gradient(self, point: Floats, free: Ints) -> Floats:
        return self._evaluate(point)[1][free]

    def hessian(self, point: Floats, free: Ints) -> Floats:
        """Return it from differences of exact gradients."""
        hessian = derivatives(lambda at: self.gradient(at, free), point, free, 1e-6)
        return np.reshape((hessian + hessian.T) / 2, (len(free), len(free)))

    def expected(self, point: Floats) -> Floats:
        return np.asarray(self.model.expected_actualdata(point))

    @property
    def of_interest(self) -> list[int]:
        return [] if self.model.config.poi_index is None else [self.strength]

    @property
    def strength(self) -> int:
        """The index of the parameter of interest."""
        if self.model.config.poi_index is None:
            raise InputError(
                f"No sample of {self.source} has its parameter of interest, {self.poi!r}. Add a "
                "signal with `patch=`, or with `patchset=` and `patch_name=`."
            )
        return int(self.model.config.poi_index)

    def cls(self, mu: float = 1.0) -> CLsValues:
        """Test a signal strength with the asymptotic formulae of Cowan et al. (arXiv:1007.1727).

        The test statistic is q̃ of their eq. (16), and q_A is its value for the Asimov data of the
        background. With Φ the normal distribution function::

            CLs = Φ(−z) / Φ(√q_A − z),   z = √q̃ if q̃ ≤ q_A, and else (q̃ + q_A) / (2 √q_A)

        A best fit below zero is replaced by zero, as q̃ demands. pyhf leaves that to the bounds of
        the strength, so its CLs differs if they allow a negative one and the data prefer it.

        Args:
            mu: The signal strength, which must be positive and within its bounds.

        Returns:
            `CLs_obs`, and `CLs_exp` at −2, −1, 0, 1 and 2 standard deviations. Its `note` says if
            pyhf's result differs.
        """
        low, high = self.bounds[self.strength]
        if not low <= 0 < mu <= high:
            raise InputError(
                f"{self.source} allows {self.poi} from {low:g} to {high:g}, and the test needs 0 "
                f"and {mu:g}, which must be positive. Change the bounds, or `mu=`."
            )
        background, best = self._fit(0.0), self._fit(None)
        fitted = best.values[self.strength]
        tested = best.cost if fitted > mu else self._fit(mu).cost
        asimov = copy.copy(self)
        asimov._observed = np.asarray(self.model.expected_data(background.values))
        asimov._last = b"", 0.0, self.start
        # The best fit to the Asimov data is the point at which they were made.
        least = Posterior(asimov).at(background.values)
        root = np.sqrt(max(2 * (asimov._fit(mu).cost - least), 1e-300))
        reference = background if fitted < 0 else best
        result = _asymptotic(2 * (tested - reference.cost), root)
        theirs = _asymptotic(2 * (tested - best.cost), root).CLs_obs
        if abs(theirs - result.CLs_obs) > 1e-3 * result.CLs_obs:
            result.note = (
                f"The best fit has {self.poi} = {fitted:.3g}, which the bounds allow. The test "
                "statistic q-tilde takes 0 in its place, as its asymptotic formula assumes. pyhf "
                f"keeps it, and so gives about {theirs:.3g}. With a lower bound of 0, pyhf agrees."
            )
        return result

    def _fit(self, strength: float | None) -> Minimum:
        """Fit with the signal strength fixed, or free if it is None."""
        posterior = Posterior(self)
        posterior.scales = self._scales
        fixed = {} if strength is None else {self.strength: strength}
        fit = posterior.minimise(fixed, errors=False)
        if not fit.converged:
            raise InputError(
                f"A fit of {self.source} has not converged ({fit.failure}). "
                "Look for bins whose expectation can be zero or negative."
            )
        return fit

    def _evaluate(self, point: Floats) -> tuple[float, Floats]:
        """Return the cost and its gradient, which minimisers ask for one after the other."""
        if point.tobytes() != self._last[0]:
            cost, gradient = self._modifiers(point, self._observed)
            priors = point * self.constrained
            self._last = point.tobytes(), cost - float(priors @ priors) / 2, gradient - priors
        return self._last[1:]

    def _compare_with_pyhf(self) -> None:
        """pyhf defines the likelihood. Refuse a workspace for which our form of it is another."""
        moved = self.start + np.random.default_rng(0).normal(0, 0.01, len(self.start))
        points = self.start, np.clip(moved, *self.bounds.T)
        first, second = (float(self.model.logpdf(point, self._observed)[0]) for point in points)
        before, after = (self._modifiers(point, self._observed)[0] for point in points)
        if abs((after - before) - (first - second)) > 1e-5 + 1e-4 * abs(after - before):
            raise InputError(
                f"{self.source} shares a modifier in a way that n3fit reads otherwise than pyhf. "
                "Give modifiers of different kinds or channels different names."
            )


def _asymptotic(q: float, root: float) -> CLsValues:
    """Return the CLs for q̃ and √q_A."""
    observed = np.sqrt(max(q, 0)) if q <= root**2 else (q + root**2) / (2 * root)
    z = np.array([observed, *(root + np.arange(2, -3, -1))])
    values = np.exp(special.log_ndtr(-z) - special.log_ndtr(root - z))
    return CLsValues(float(values[0]), values[1:].tolist())


def derivatives(function: Callable[..., Floats], point: Floats, free: Ints, step: float) -> Floats:
    """Return central differences of a function of one point, with a row for each of `free`."""
    steps = step * np.eye(len(point))[free]
    return np.array([function(point + h) - function(point - h) for h in steps]) / (2 * step)


def _pyhf_model(spec: dict[str, Any], source: str, measurement: str | None) -> tuple[Any, str]:
    """Return pyhf's model and the parameter of interest, which a background alone lacks."""
    configs = {entry["name"]: entry["config"] for entry in spec["measurements"]}
    if measurement and measurement not in configs:
        hint = suggestion(measurement, configs)
        raise InputError(f"{source} has no measurement {measurement}.{hint}")
    config = configs[measurement or next(iter(configs))]
    modifiers = [m for c in spec["channels"] for s in c["samples"] for m in s["modifiers"]]
    names, kinds = ({modifier[key] for modifier in modifiers} for key in ("name", "type"))
    lumi = next((set(entry) for entry in config["parameters"] if entry["name"] == "lumi"), set())
    if "lumi" in kinds and not lumi >= {"auxdata", "bounds", "inits", "sigmas"}:
        raise InputError(
            f"{source}: the measurement's `parameters` need `lumi`, with auxdata, bounds, inits "
            "and sigmas. Add it."
        )
    content = {"channels": spec["channels"], "parameters": config["parameters"]}
    with using_pyhf(source) as pyhf:
        poi = config["poi"] if config["poi"] in names else None
        return pyhf.Model(content, poi_name=poi, validate=False), config["poi"]
