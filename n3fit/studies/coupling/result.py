"""The result of a study of α_s, and its file `alphas.json`."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from n3fit.analysis.fit import Fit
from n3fit.analysis.parameters import with_error
from n3fit.arrays import Floats
from n3fit.errors import listed
from n3fit.metrics import Estimate

FORMAT_VERSION = 1
TOGETHER = "fitted with the PDFs"
COVARIANCE, CORRELATED = "theory covariance", "correlated replicas"


@dataclass(frozen=True)
class AlphasResult:
    """What `n3fit.alphas` returns. All values are those of α_s at the theory's `Qref`."""

    #: The fit of α_s together with the PDFs, each of whose replicas has its own value.
    fit: Fit
    #: That fit's α_s with flexible PDFs, as in `FittedParameters.with_flexible_pdfs`.
    value: float
    #: The parts of `error`: "experimental", "network", and any "theory", "priors" and "positivity".
    errors: dict[str, float]
    #: The mean and the spread of the replicas' own values, and then any cross-checks of those.
    methods: dict[str, Estimate]
    #: The `value`, and its error without positivity, for other `flexibility` of the PDFs.
    by_flexibility: dict[float, Estimate]
    #: By how much positivity moves `value`, and the replicas' own values. None without positivity.
    positivity_shifts: tuple[Estimate, Estimate] | None
    #: Some fixed values, and the undivided χ² of each process and of the "Total" at those.
    profile_values: list[float]
    profiles: dict[str, Floats]
    #: The folders of the sets that were asked for.
    sets: list[Path] = field(default_factory=list)

    @property
    def error(self) -> float:
        """All the `errors`, added in quadrature."""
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
        return f"{text} ({parts})."

    @property
    def warning(self) -> str:
        """Says if the result depends on the PDFs' flexibility by more than chance explains.

        Of two such estimates, the one with more freedom has all the other's noise and some more. So
        their difference has a variance that is the difference of theirs.
        """
        value, error = self.by_flexibility[1]
        others = [*self.by_flexibility.values(), self.methods[TOGETHER]]
        far = [
            v for v, e in others if abs(v - value) > 2 * math.sqrt(abs(e**2 - error**2)) + error / 4
        ]
        if not far:
            return ""
        return (
            f"With more or less flexible PDFs, α_s is {listed([f'{v:.4f}' for v in far])}. That is "
            "further than chance explains, so the theory may not describe these data well enough "
            "for the stated error."
        )

    def as_json(self) -> dict[str, Any]:
        """Return the content of `alphas.json`."""
        parameters, shifts = self.fit.parameters.as_json(), self.positivity_shifts
        own = parameters.pop("alphas")
        return {
            "format_version": FORMAT_VERSION,
            "value": self.value,
            "error": self.error,
            "errors": self.errors,
            "Qref": self.fit.theory.Qref,
            "methods": {name: estimate._asdict() for name, estimate in self.methods.items()},
            "by_flexibility": {f"{k:g}": e._asdict() for k, e in self.by_flexibility.items()},
            "warning": self.warning,
            "positivity_shift": shifts and shifts[0]._asdict(),
            "positivity_shift_of_replicas": shifts and shifts[1]._asdict(),
            **{key: own[key] for key in ("replicas", "correlations", "pdf_correlations", "pulls")},
            "profile": {
                "alphas": self.profile_values,
                "chi2": {name: chi2.tolist() for name, chi2 in self.profiles.items()},
            },
            "other_parameters": parameters,
        }

    def __repr__(self) -> str:
        return f"<AlphasResult: {self.summary}>"
