"""A HistFactory workspace as a likelihood. pyhf defines it, and JAX compiles its gradient."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError
from n3fit.likelihood.base import Likelihood, Origin, data_fingerprint
from n3fit.likelihood.minimum import Objective
from n3fit.likelihood.workspace_files import using_pyhf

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
        with using_pyhf(source) as pyhf:
            workspace = pyhf.Workspace(spec)
            measurement = measurement or workspace.measurement_names[0]
            settings = workspace.get_measurement(measurement)["config"]
            self.poi: str = settings["poi"]
            needed = {"inits", "bounds", "auxdata", "sigmas"}
            if ("lumi", "lumi") in workspace.modifiers and not any(
                each["name"] == "lumi" and needed <= each.keys() for each in settings["parameters"]
            ):
                raise InputError(
                    f"{source}: the measurement's `parameters` need `lumi`, with "
                    f"{', '.join(sorted(needed))}. Add it."
                )
            has_poi = any(name == self.poi for name, _ in workspace.modifiers)
            self.model = workspace.model(
                measurement_name=measurement, poi_name=self.poi if has_poi else None, validate=False
            )
            if lacking := set(workspace.channels) - set(workspace.observations):
                raise InputError(f"{source} has no observations of {min(lacking)}. Add them.")
            self._observed = np.array(workspace.data(self.model), float)
        config = self.model.config
        for channel, bins in config.channel_nbins.items():
            if len(workspace.observations[channel]) != bins:
                raise InputError(f"{source}: {channel} has {bins} bins, but other observations.")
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
        marks = (name for name in workspace.measurement_names if name.startswith(f"{PDF_MARK} "))
        fingerprint, _, name = next(marks, "").removeprefix(f"{PDF_MARK} ").partition(" ")
        self.origin = Origin((), (data_fingerprint(self.data),), name, fingerprint)
        saturated = special.xlogy(self.data, self.data) - self.data - special.gammaln(self.data + 1)
        self._offset = saturated.sum()
        if config.nauxdata:
            auxiliary = self._observed[config.nmaindata :]
            self._offset += float(self.model.constraint_logpdf(auxiliary, self.start))
        self._last: tuple[bytes, float, Floats] = (b"", 0.0, self.start)

    def cost(self, points: Floats) -> Floats:
        costs = np.array([self._evaluate(point)[0] for point in points])
        return np.where(np.isfinite(costs), costs, np.inf)

    def gradient(self, point: Floats, free: Ints) -> Floats:
        return self._evaluate(point)[1][free]

    def hessian(self, point: Floats, free: Ints) -> Floats:
        """It is from differences of exact gradients, which spares compiling it."""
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
        asimov._last, asimov._program = (b"", 0.0, self.start), self._program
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
        objective = Objective(self)
        point, failure = objective.least({} if strength is None else {self.strength: strength})
        if failure:
            raise InputError(
                f"A fit of {self.source} has not converged ({failure}). "
                "Look for bins whose expectation can be zero or negative."
            )
        return point, objective.at(point)

    def _evaluate(self, point: Floats) -> tuple[float, Floats]:
        if point.tobytes() != self._last[0]:
            value, gradient = map(np.asarray, self._program(point, self._observed))
            priors = point * self.constrained
            cost = self._offset - float(value) - priors @ priors / 2
            self._last = point.tobytes(), cost, -gradient - priors
        return self._last[1:]

    @cached_property
    def _program(self) -> Callable[[Floats, Floats], Any]:
        """ln L and its gradient: one program for all fits, where pyhf would compile several."""
        import jax
        import pyhf

        def log_likelihood(point: Any, data: Any) -> Any:
            # Switched while tracing, pyhf's tables become constants, and are not compiled singly.
            before = pyhf.get_backend()
            pyhf.set_backend("jax")
            try:
                return self.model.logpdf(point, data)[0]
            finally:
                pyhf.set_backend(*before)

        _ = pyhf.tensor.jax_backend  # Its import turns on double precision.
        return jax.jit(jax.value_and_grad(log_likelihood))
