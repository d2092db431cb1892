"""What the fits of one variant of a closure study show: the estimators, applied to them."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from n3fit.analysis.comparison import Comparison
from n3fit.analysis.fit import Fit
from n3fit.arrays import Floats, Mask
from n3fit.closure import estimators
from n3fit.closure.estimators import ExperimentFit, Faithfulness, Sums
from n3fit.closure.parameters import ParameterFindings, parameter_findings
from n3fit.closure.variants import Variant, level
from n3fit.cluster import available_cores
from n3fit.flavours import PARTONS_FROM_EVOLUTION, combine_all
from n3fit.metrics import Estimate
from n3fit.pdf.single import CUSTOM_PDFS, evolution_values
from n3fit.plots.coverage import leading_order
from n3fit.problem.fake_data import with_fake_data
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.masked_chi2 import MaskedChi2
from n3fit.problem.predictions import true_pdf
from n3fit.problem.problem import real_problem
from n3fit.problem.replica import fitted_share, make_replica
from n3fit.problem.subset import DatasetSubset
from n3fit.replicas.selection import ARC_LENGTH_X, arc_lengths

#: Where the bands are compared with the true PDF.
COVERAGE_X = np.array([1e-4, 1e-3, 0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7])
#: The fits that are compared with their data at a time. Each may need its own covariance.
MOST_THREADS = 4


def is_usable(fit: Fit) -> bool:
    """Tell whether a fit has a spread, which takes two replicas that pass."""
    return len(fit) >= 2


def fitted_partons(fit: Fit, x: Floats) -> Floats:
    """Return xf (replicas, x, `FITTED_PARTONS`) at Q0."""
    return combine_all(fit.partons(x, fit.q0))


class Findings:
    """The estimators of one variant. docs/closure.md defines them. They need a `usable` fit."""

    def __init__(self, variant: Variant, fits: Sequence[Fit]) -> None:
        #: The variant, the `Fit` of each fake experiment, and those of them that have a spread.
        self.variant, self.fits, self.usable = variant, fits, list(filter(is_usable, fits))
        #: Whether the χ² of `goodness` and `unseen` has weights.
        self.is_weighted = variant.card.has_weights
        self._experiments: list[ExperimentFit] = []
        #: Each fit's predictions minus the truth's (n, N), whitened.
        self._whitened: list[Floats] = []
        #: For each fit, χ²/N of its mean and of the truth on data that it did not see.
        self._unseen: list[tuple[Floats, Floats]] = []
        #: Which of the points (N,) belong to each process.
        self._processes: dict[str, Mask] = {}
        #: For each parameter of the theory that is fitted, how it compares with its true value.
        self.parameters: dict[str, ParameterFindings] = {}
        if self.usable:
            self._compare_with_data()

    def __repr__(self) -> str:
        return f"<Findings of {self.variant.label or 'the study'}: {len(self.usable)} usable fits>"

    @cached_property
    def goodness(self) -> dict[str, Estimate]:
        """χ²/N, Δχ², ⟨E⟩, φ and p/N, by the keys of `estimators.goodness`."""
        return estimators.goodness(self._experiments)

    @property
    def unseen(self) -> list[Estimate]:
        """χ²/N of the fit and of the truth on data that were not fitted, if there are any."""
        return [estimators.estimate(values) for values in zip(*self._unseen, strict=True)]

    @cached_property
    def sums(self) -> Sums:
        """Bias and variance in units of the fit's covariance, theory included, without weights."""
        return estimators.sums(self._whitened)

    @cached_property
    def faithfulness(self) -> Faithfulness:
        """The bias-variance ratio and ξ(1σ), on all points, those outside `fitted_share` too."""
        return self._faithfulness(slice(None))

    @cached_property
    def by_process(self) -> dict[str, Faithfulness]:
        """The same, on the data of each process."""
        return {name: self._faithfulness(points) for name, points in self._processes.items()}

    @cached_property
    def covered(self) -> Floats:
        """Whether the band holds the true PDF, as (fits, `COVERAGE_X`, `FITTED_PARTONS`)."""
        values = [fitted_partons(fit, COVERAGE_X) for fit in self.usable]
        return estimators.covered(values, self.truth(COVERAGE_X))

    @property
    def coverage(self) -> Estimate:
        """The share of bands that hold the true PDF, over all of `COVERAGE_X`."""
        return estimators.share_covered(self.covered)

    @property
    def data_coverage(self) -> Estimate:
        """The same, over the x in `data_region`."""
        return estimators.share_covered(self.covered[:, self.has_data])

    @property
    def ideal_coverage(self) -> float:
        """The coverage of faithful Gaussian bands of this many replicas."""
        return estimators.ideal_coverage(list(map(len, self.usable)))

    @cached_property
    def data_region(self) -> tuple[float, float]:
        """The least and the greatest x of the fitted data, by leading-order kinematics."""
        inputs = self.usable[0].inputs
        points = [leading_order(d.info.name, inputs.kinematics(d.info)) for d in inputs.datasets]
        x = [float(value) for xs, _ in filter(None, points) for value in xs]
        return min(x, default=math.nan), max(x, default=math.nan)

    @property
    def has_data(self) -> Mask:
        """Which of `COVERAGE_X` lie in `data_region`."""
        low, high = self.data_region
        return (low <= COVERAGE_X) & (high >= COVERAGE_X)

    @property
    def arc_lengths(self) -> list[Floats]:
        """Each fit's arc-lengths (n, 5), in units of the truth's."""
        truth = arc_lengths(self._true_xf(ARC_LENGTH_X))
        lengths = ([r.summary["arc_lengths"] for r in fit.replicas] for fit in self.usable)
        return [np.array(rows) / truth for rows in lengths]

    def truth(self, x: Floats) -> Floats:
        """Return the true xf (x, `FITTED_PARTONS`) at Q0."""
        return combine_all(self._true_xf(x) @ PARTONS_FROM_EVOLUTION.T)

    def as_json(self) -> dict[str, Any]:
        """Return the estimators by the names of their attributes, as plain dicts and numbers."""
        sizes = list(map(len, self.fits))
        found = {"label": self.variant.label, "level": level(self.variant.card), "replicas": sizes}
        if not self.usable:
            return found
        return found | {
            "is_weighted": self.is_weighted,
            "goodness": _plain(self.goodness),
            "unseen": _plain(dict(zip(("fit", "truth"), self.unseen, strict=False))),
            "sums": _plain(vars(self.sums)),
            "faithfulness": _plain(vars(self.faithfulness)),
            "coverage": self.coverage._asdict(),
            "data_coverage": self.data_coverage._asdict(),
            "ideal_coverage": self.ideal_coverage,
            "data_region": self.data_region,
            "parameters": {
                name: _plain(vars(each))
                | {"values": each.values.tolist(), "errors": each.errors.tolist()}
                for name, each in self.parameters.items()
            },
        }

    def _true_xf(self, x: Floats) -> Floats:
        inputs = self.usable[0].inputs
        return evolution_values(true_pdf(inputs), x, inputs.theory.q0)

    def _faithfulness(self, points: Mask | slice) -> Faithfulness:
        predictions = [experiment.predictions[:, points] for experiment in self._experiments]
        return estimators.faithfulness(predictions, self._experiments[0].truth[points])

    def _compare_with_data(self) -> None:
        """Make each fit's fake data again. All share the real data, which are loaded once."""
        inputs, left_out = self.usable[0].inputs, ~self.variant.is_fitted
        real = real_problem(inputs)
        self.parameters = parameter_findings(self.usable, real.response)
        if left_out.any():
            all_inputs = resolve_inputs(self.variant.card, inputs.t0)
            all_real = real_problem(all_inputs)

        def compare(fit: Fit) -> tuple[ExperimentFit, Floats, Floats | None]:
            problem = with_fake_data(real, inputs, fit.runcard)
            comparison = Comparison(fit, inputs, problem)
            mask = fitted_share(fit.runcard, len(problem.data))
            experiment = _experiment(fit, comparison, mask)
            residuals = experiment.predictions - experiment.truth
            whitened = problem.unweighted_covariance.whiten(residuals)

            # Unseen are the rest of `fitted_share`, and the datasets that are left out.
            totals, points = [], 0
            if not mask.all():
                rest = MaskedChi2(problem, ~mask)
                totals.append(rest(problem.data - self._means_and_truth(comparison)))
                points += rest.size
            if left_out.any():
                card = all_inputs.card.model_copy(update={"closuretest": fit.runcard.closuretest})
                whole = Comparison(fit, all_inputs, with_fake_data(all_real, all_inputs, card))
                new = DatasetSubset(whole.problem, left_out).fitting
                totals.append(new.chi2(self._means_and_truth(whole)) * new.size)
                points += new.size
            return experiment, whitened, np.sum(totals, axis=0) / points if points else None

        # A user's true PDF may call a library that serves one thread at a time.
        closure = inputs.card.closure
        most = 1 if closure and closure.fakepdf in CUSTOM_PDFS else MOST_THREADS
        with ThreadPoolExecutor(min(available_cores(inputs.card.maxcores), most)) as pool:
            for experiment, whitened, chi2 in pool.map(compare, self.usable):
                self._experiments.append(experiment)
                self._whitened.append(whitened)
                if chi2 is not None:
                    self._unseen.append((chi2[:-1], np.full(len(chi2) - 1, chi2[-1])))
        processes = real.by_point([entry.info.process for entry in inputs.datasets])
        self._processes = {name: processes == name for name in dict.fromkeys(processes.tolist())}

    def _means_and_truth(self, comparison: Comparison) -> Floats:
        """Return the mean prediction for each row of `replica_weights`, and last the true one."""
        assert comparison.problem.true_predictions is not None
        weights = estimators.replica_weights(len(comparison.pdf), len(self.usable))
        means = weights @ comparison.predictions.members
        return np.vstack([means, comparison.problem.true_predictions])


def _experiment(fit: Fit, comparison: Comparison, mask: Mask) -> ExperimentFit:
    """Gather what the estimators need of a fit, whose χ² runs over what `mask` selects."""
    problem, predictions = comparison.problem, comparison.predictions.members
    data, truth, fitted = problem.data, problem.true_predictions, MaskedChi2(problem, mask)
    assert truth is not None

    def chi2(residuals: Floats) -> Floats:
        return fitted(residuals) / fitted.size

    pseudodata = np.array([make_replica(problem, fit.runcard, n).data for n in fit.labels])
    errors, fluctuation = chi2(pseudodata - predictions), float(chi2(pseudodata - data).mean())
    return ExperimentFit(predictions, data, truth, chi2, errors, fluctuation, mask.mean())


def _plain(numbers: dict[str, Any]) -> dict[str, Any]:
    """Turn estimates into dicts, and leave arrays out."""
    return {
        key: value._asdict() if isinstance(value, Estimate) else value
        for key, value in numbers.items()
        if not isinstance(value, np.ndarray)
    }
