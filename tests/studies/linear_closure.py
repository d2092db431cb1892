"""Linear fits of eight parameters to the toy's data, with replicas and with no training."""

from dataclasses import replace

import numpy as np

from n3fit.analysis.comparison import Comparison
from n3fit.analysis.pdf_set import PDFSet
from n3fit.data import covariance, fake_datasets
from n3fit.flavours import PARTON_IDS
from n3fit.pdf.uncertainty import ErrorRule, Uncertain
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.problem import load_problem
from n3fit.runcard import ClosureTest, as_runcard
from tests.toy import toy_partons

#: Each of these groups of partons is scaled by 1 + a + b √x.
GROUPS = np.array([np.isin(PARTON_IDS, ids) for ids in ([2], [1], [21, 3, -3], [-1, -2])])
STEP = 1e-4


class ScaledToy(PDFSet):
    """The toy PDF, with a row of eight parameters for each member."""

    name, is_polarised = "linear", False

    def __init__(self, parameters, rule=None):
        self.parameters, self.rule = parameters, rule or ErrorRule(len(parameters))

    def member(self, number):
        raise NotImplementedError

    def _evaluate(self, x, q):
        shapes = np.column_stack([np.ones_like(x), np.sqrt(x)])
        return iter(toy_partons(x) * (1 + shapes @ self.parameters.reshape(-1, 2, 4) @ GROUPS))


class Experiment:
    """Fake data of the toy PDF. `measure` makes them, with the keywords of `closuretest`."""

    def __init__(self, card):
        self.inputs = resolve_inputs(as_runcard(card))
        self.real = load_problem(self.inputs)
        steps = ScaledToy(np.vstack([np.zeros(8), STEP * np.eye(8)]))
        self.truth, *moved = Comparison(steps, self.inputs, self.real).predictions.members
        self.slopes = (moved - self.truth) / STEP

    def measure(self, seed, **keys):
        closure = ClosureTest(fakedata=True, fakepdf="toy", fakenoise=True, filterseed=seed, **keys)
        datasets = fake_datasets(self.real.datasets, self.truth, closure)
        self.problem, self.seed = replace(self.real, datasets=datasets), seed
        return self

    def fit(self, weights=(1, 1, 1, 1, 1), replicas=20):
        """Fit the datasets whose weight is above 0, and compare the result with all of them."""
        problem, noise = self.problem, np.random.default_rng(self.seed).normal
        root = np.linalg.cholesky(problem.covariance.dense())
        data = problem.data + noise(size=(replicas, len(root))) @ root.T
        points = problem.by_point(weights) > 0
        weighted = [
            replace(d, weight=w) for d, w in zip(problem.datasets, weights, strict=True) if w
        ]
        whiten = covariance(weighted, problem.t0_predictions[points]).whiten
        targets = whiten((data - self.truth)[:, points])
        best = np.linalg.lstsq(whiten(self.slopes[:, points]).T, targets.T)[0]
        return self.compare(best.T)

    def compare(self, parameters):
        """Compare members with the data. Their predictions are made linear in the parameters."""
        comparison = Comparison(ScaledToy(parameters), self.inputs, self.problem)
        comparison.predictions = Uncertain(
            self.truth + parameters @ self.slopes, comparison.pdf.rule
        )
        return comparison
