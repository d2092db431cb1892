"""A HistFactory workspace as a likelihood. pyhf checks it, and defines its parameters."""

import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError, suggestion
from n3fit.likelihood.base import Likelihood, Origin, data_fingerprint
from n3fit.likelihood.minimum import Objective
from n3fit.likelihood.modifiers import Modifiers
from n3fit.likelihood.workspace_files import using_pyhf, validate

#: A workspace has no place for metadata, so a spare measurement's name records the PDF set.
PDF_MARK = "n3fit PDF nuisances"


class Limits(NamedTuple):
    CLs_obs: float
    #: At −2, −1, 0, 1 and 2 standard deviations.
    CLs_exp: list[float]


class Workspace(Likelihood):
    """The model of one of the workspace's measurements, by default the first."""

    def __init__(
        self, spec: dict[str, Any], source: str = "workspace", measurement: str | None = None
    ) -> None:
        self.spec, self.source = spec, source
        validate(spec, source)
        self.model, self.poi = _model(spec, source, measurement)
        config = self.model.config
        observed = {each["name"]: each["data"] for each in spec["observations"]}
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
            raise InputError(f"{source} has a negative number among its observations. Mend it.")
        self.sigma = np.sqrt(np.maximum(self.data, 1))
        marks = (each["name"] for each in spec["measurements"] if each["name"].startswith(PDF_MARK))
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
        """It is from differences of exact gradients."""
        steps = 1e-6 * np.eye(len(point))[free]
        rows = [self.gradient(point + h, free) - self.gradient(point - h, free) for h in steps]
        hessian = np.reshape(rows, (len(free), len(free))) / 2e-6
        return np.asarray((hessian + hessian.T) / 2)

    def expected(self, point: Floats) -> Floats:
        return np.asarray(self.model.expected_actualdata(point))

    @property
    def of_interest(self) -> list[int]:
        return [] if self.model.config.poi_index is None else [self.strength]

    @property
    def strength(self) -> int:
        """The place of the parameter of interest."""
        if self.model.config.poi_index is None:
            raise InputError(
                f"No sample of {self.source} has its parameter of interest, {self.poi!r}. Add a "
                "signal with --patch, or with --patchset and --name."
            )
        return int(self.model.config.poi_index)

    def cls(self, mu: float = 1.0) -> Limits:
        """Test a signal strength with q̃ and the asymptotic formulae (arXiv:1007.1727, 3.7)."""
        assert self.bounds is not None
        low, high = self.bounds[self.strength]
        if not low <= 0 < mu <= high:
            raise InputError(
                f"{self.source} allows {self.poi} from {low:g} to {high:g}, and the test needs 0 "
                f"and {mu:g}, which must be positive. Change the bounds, or --mu."
            )
        background = self._minimum(0.0)
        asimov = copy.copy(self)
        asimov._observed = np.asarray(self.model.expected_data(background[0]))
        asimov._last = b"", 0.0, self.start
        best = self._minimum(None)
        best = background if best[0][self.strength] < 0 else best
        q = 0.0 if best[0][self.strength] > mu else max(2 * (self._minimum(mu)[1] - best[1]), 0)
        # The Asimov data's own best fit is the point that they were made at.
        least = Objective(asimov).at(background[0])
        reach = np.sqrt(max(2 * (asimov._minimum(mu)[1] - least), 1e-300))
        # Its distance from the signal's expectation, in standard deviations.
        observed = np.sqrt(q) if q <= reach**2 else (q + reach**2) / (2 * reach)
        distances = np.array([observed, *(reach + np.arange(2, -3, -1))])
        values = np.exp(special.log_ndtr(-distances) - special.log_ndtr(reach - distances))
        return Limits(float(values[0]), values[1:].tolist())

    def _minimum(self, strength: float | None) -> tuple[Floats, float]:
        objective = Objective(self, scales=self._scales)
        point, failure = objective.least({} if strength is None else {self.strength: strength})
        if failure:
            raise InputError(
                f"A fit of {self.source} has not converged ({failure}). "
                "Look for bins whose expectation can be zero or negative."
            )
        return point, objective.at(point)

    def _evaluate(self, point: Floats) -> tuple[float, Floats]:
        if point.tobytes() != self._last[0]:
            cost, gradient = self._modifiers(point, self._observed)
            priors = point * self.constrained
            self._last = point.tobytes(), cost - float(priors @ priors) / 2, gradient - priors
        return self._last[1:]

    def _compare_with_pyhf(self) -> None:
        """pyhf defines the likelihood. Refuse a workspace for which our form of it is another."""
        assert self.bounds is not None
        moved = self.start + np.random.default_rng(0).normal(0, 0.01, len(self.start))
        points = self.start, np.clip(moved, *self.bounds.T)
        with np.errstate(all="ignore"):
            first, second = (float(self.model.logpdf(each, self._observed)[0]) for each in points)
        before, after = (self._modifiers(each, self._observed)[0] for each in points)
        if abs((gap := after - before) - (first - second)) > 1e-5 + 1e-4 * abs(gap):
            raise InputError(
                f"{self.source} shares a modifier in a way that n3fit reads otherwise than pyhf. "
                "Give modifiers of different kinds or channels different names."
            )


def _model(spec: dict[str, Any], source: str, measurement: str | None) -> tuple[Any, str]:
    """Return pyhf's model and the parameter of interest, which a background alone lacks."""
    configs = {each["name"]: each["config"] for each in spec["measurements"]}
    if (config := configs.get(measurement or next(iter(configs)))) is None:
        hint = suggestion(str(measurement), configs)
        raise InputError(f"{source} has no measurement {measurement}.{hint}")
    modifiers = [m for c in spec["channels"] for s in c["samples"] for m in s["modifiers"]]
    names, kinds = ({modifier[key] for modifier in modifiers} for key in ("name", "type"))
    needed = {"inits", "bounds", "auxdata", "sigmas"}
    lumi: dict[str, Any] = next(
        (each for each in config["parameters"] if each["name"] == "lumi"), {}
    )
    if "lumi" in kinds and not needed <= lumi.keys():
        raise InputError(
            f"{source}: the measurement's `parameters` need `lumi`, with "
            f"{', '.join(sorted(needed))}. Add it."
        )
    content = {"channels": spec["channels"], "parameters": config["parameters"]}
    with using_pyhf(source) as pyhf:
        poi = config["poi"] if config["poi"] in names else None
        return pyhf.Model(content, poi_name=poi, validate=False), config["poi"]
