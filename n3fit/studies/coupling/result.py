"""The result of a study of α_s, and its file `alphas.json`."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from n3fit.analysis.fit import Fit
from n3fit.analysis.parameters import with_error
from n3fit.arrays import Floats
from n3fit.metrics import Estimate

FORMAT_VERSION = 1
TOGETHER, COVARIANCE, CORRELATED = (
    "fitted with the PDFs",
    "theory covariance",
    "correlated replicas",
)


@dataclass(frozen=True)
class AlphasResult:
    """What `n3fit.alphas` returns. All values are those of α_s at the theory's `Qref`."""

    #: The fit of α_s together with the PDFs, each of whose replicas has its own value.
    fit: Fit
    #: Each method's value and error, by its name. The errors have no part from positivity.
    methods: dict[str, Estimate]
    #: The value minus that without positivity, if the fit has positivity sets.
    positivity_shift: Estimate | None
    #: The value and error without the theory covariance, if the fit has one.
    without_theory: Estimate | None
    #: Some fixed values, and the undivided χ² of each process and of the "Total" at those.
    profile_values: list[float]
    profiles: dict[str, Floats]
    #: The folders of the sets that were asked for.
    sets: list[Path] = field(default_factory=list)

    @property
    def value(self) -> float:
        """The mean of the replicas."""
        return self.methods[TOGETHER].value

    @property
    def errors(self) -> dict[str, float]:
        """The parts of `error`: "experimental", and any "theory" and "positivity"."""
        spread = self.methods[TOGETHER].error
        # With few replicas, the fit without the theory covariance may be the wider by chance.
        parts = {
            "experimental": min(spread, self.without_theory.error)
            if self.without_theory
            else spread
        }
        if self.without_theory:
            parts["theory"] = math.sqrt(spread**2 - parts["experimental"] ** 2)
        if self.positivity_shift:
            parts["positivity"] = abs(self.positivity_shift.value)
        return parts

    @property
    def error(self) -> float:
        """The replicas' standard deviation and the shift from positivity, added in quadrature."""
        return math.hypot(*self.errors.values())

    @property
    def report(self) -> Path:
        """The page."""
        return self.fit.path / "alphas" / "index.html"

    @property
    def summary(self) -> str:
        """The result in a sentence."""
        text = f"α_s({self.fit.theory.Qref:g} GeV) = {with_error(self.value, self.error)}"
        parts = ", ".join(f"{name} {error:.5f}" for name, error in self.errors.items())
        return f"{text} ({parts})." if len(self.errors) > 1 else f"{text} (experimental)."

    def as_json(self) -> dict[str, Any]:
        """Return the content of `alphas.json`."""

        def plain(estimate: Estimate | None) -> dict[str, float] | None:
            return estimate._asdict() if estimate else None

        parameters = self.fit.parameters.as_json()
        return {
            "format_version": FORMAT_VERSION,
            **parameters.pop("alphas"),
            "error": self.error,
            "errors": self.errors,
            "Qref": self.fit.theory.Qref,
            "positivity_shift": plain(self.positivity_shift),
            "without_theory_covariance": plain(self.without_theory),
            "methods": {name: plain(estimate) for name, estimate in self.methods.items()},
            "profile": {
                "alphas": self.profile_values,
                "chi2": {name: chi2.tolist() for name, chi2 in self.profiles.items()},
            },
            "other_parameters": parameters,
        }

    def __repr__(self) -> str:
        return f"<AlphasResult: {self.summary}>"
