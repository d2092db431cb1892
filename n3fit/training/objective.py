"""What a solver minimises: the model's residuals, and the exact χ² by which it is judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from n3fit.arrays import Floats, Tensor, Weights
from n3fit.cache import MemoryCache
from n3fit.compression.tables import (
    EXACT,
    Accuracy,
    CompressedTables,
    compress_tables,
    first_accuracy,
)
from n3fit.compression.whitening import Targets, Whitening
from n3fit.model.architecture import Architecture
from n3fit.model.layer import Matrix
from n3fit.model.loss import ELU_SLOPE
from n3fit.model.network import NetworkBuilder
from n3fit.model.parameters import ParameterWeights, split_weights
from n3fit.model.pdf import PdfModel
from n3fit.model.predictions import FitModel, ModelShape, SharedInputs, TableTensors
from n3fit.problem.masked_chi2 import MaskedChi2
from n3fit.problem.problem import Problem
from n3fit.problem.replica import ReplicaData, replica_chi2s
from n3fit.runcard import Runcard
from n3fit.theory import rows_of_points
from n3fit.training.backend import backend, stack, to_tensors
from n3fit.training.hyperparameters import Hyperparameters
from n3fit.training.solver import Result, Status

#: The exact tables are on the CPU, which gains nothing from a GPU's larger batches.
EXACT_BATCH = 16
#: Functions that the backend has compiled. That takes seconds, so a process's fits share them.
PROGRAMS = MemoryCache(64)


class PdfEvaluator:
    """The PDF of given weights, outside training, with the finest quadrature for the sum rules."""

    def __init__(self, architecture: Architecture, x: Floats, batch: int = 1) -> None:
        def compile_pdf() -> tuple[PdfModel, Callable[..., Tensor]]:
            model = PdfModel(architecture, batch)
            key = architecture.key("pdf")
            return model, backend.compile(lambda w, grid: model.stateless_call(*w, grid)[0], key)

        backend.set_precision(architecture.dtype)
        self.model, self._run = PROGRAMS.get(("pdf", architecture, batch), compile_pdf)
        self._batch = batch
        self._grid = to_tensors(architecture.grid(x, EXACT.subintervals), architecture.dtype)

    def __call__(self, weights: Weights) -> Floats:
        """Return xf (len(x), 14) in the evolution basis."""
        return np.asarray(self.padded([weights])[0])

    def padded(self, weights: Sequence[Weights]) -> Floats:
        """Return (batch, len(x), 14) for up to a batch of replicas, filled up with the first."""
        return np.array(self._run(stack(weights, self._batch), self._grid), float).swapaxes(1, 2)


@dataclass(frozen=True)
class ExactEvaluation:
    """One replica's weights, put through the uncompressed FK tables in double precision."""

    #: (len(x), 14)
    xf: Floats
    #: As `Problem.rows` gives them.
    rows: Floats
    predictions: Floats
    #: The names of the positivity sets that fail.
    negative: tuple[str, ...]
    #: (K,): the parameters of the theory, as `ParameterWeights.t`.
    t: Floats


class CompressedModel(NamedTuple):
    """The tables of one accuracy, and what it takes to run a `FitModel` on them."""

    tables: CompressedTables
    whitening: Whitening
    shape: ModelShape
    shared: SharedInputs


class Residuals(NamedTuple):
    """What the model gives for some sets of weights. Each array has one row for each set."""

    #: The sum of their squares is the χ² to the replica's pseudodata, and to any priors.
    training: Floats
    validation: Floats
    #: Predictions that must not be negative, and those that must vanish.
    positivity: Floats
    integrability: Floats


class Objective:
    """The replicas that are to be fitted to one problem, and the model that a solver fits.

    Args:
        card: The runcard, with the `parameters` that these replicas train with.
        batch: How many replicas train together.
        network: Replaces the runcard's perceptron.
    """

    def __init__(
        self,
        card: Runcard,
        problem: Problem,
        replicas: Sequence[ReplicaData],
        batch: int,
        network: NetworkBuilder | None = None,
    ) -> None:
        self.card, self.problem, self.replicas, self.batch = card, problem, replicas, batch
        self.architecture = Architecture.of(card, problem, network)
        self.hyperparameters = Hyperparameters.of(card, problem)
        #: That of the tables on which replicas start.
        self.accuracy = first_accuracy(card.parameters, card.exact_tables)
        self._made = MemoryCache(16)
        self._numerators, self._denominators = rows_of_points(problem.all_observables)
        backend.set_precision(self.architecture.dtype)

    def first_weights(self, replica: ReplicaData, pdf: Weights | None = None) -> Weights:
        """Return a replica's first weights: the `pdf`'s or a draw, then those of any parameters."""
        model = PROGRAMS.get(self.architecture, lambda: PdfModel(self.architecture))
        pdf = pdf or model.draw(replica.seed, self.card.parameters)
        if not self.card.fixed_pdf_fit:
            pdf = model.given(pdf, replica)
        return ParameterWeights.first(self.problem.response, replica).after(pdf)

    def compressed(self, accuracy: Accuracy, batch: int) -> CompressedModel:
        """Return the tables of this accuracy, ready for batches of this size."""

        def prepare() -> CompressedModel:
            problem, architecture = self.problem, self.architecture
            tables = compress_tables(problem, architecture.fitting, accuracy)
            whitening = Whitening(problem, tables, self.replicas, batch)
            matrices = [group.matrix for group in whitening.groups]
            is_shared = tuple(matrix is not None for matrix in matrices)
            flavours = tuple(tables.flavours.tolist())
            sizes = *problem.constraint_sizes, len(problem.response.parameters)
            shape = ModelShape(architecture, batch, flavours, is_shared, *sizes)
            shared = SharedInputs(
                architecture.grid(problem.x, accuracy.subintervals),
                TableTensors.of(tables),
                [Matrix.of(matrix) for matrix in matrices if matrix is not None],
                whitening.fold_grams(),
            )
            return CompressedModel(tables, whitening, shape, to_tensors(shared, architecture.dtype))

        return self._made.get((accuracy, batch), prepare)

    def residuals(self, replica: ReplicaData, weights: Sequence[Weights]) -> Residuals:
        """Return one replica's residuals for each set of weights, from the compressed tables.

        These are not corrected towards the exact tables, unless the runcard has `exact_tables`. So
        a solver should compare its results with those of `evaluate`.
        """
        tables, whitening, shape, shared = self.compressed(self.accuracy, len(weights))
        program = PROGRAMS.get(("residuals", shape), lambda: _compile_residuals(FitModel(shape)))
        fixed = tables.constants, False, whitening.targets(replica)
        inputs = stack([(each, *fixed) for each in weights], len(weights))
        outputs = program(shared, *to_tensors(inputs, self.architecture.dtype))
        training, validation, constraints = (np.array(each, float).T for each in outputs)
        priors = [split_weights(each, self.problem.response)[1].prior_residuals for each in weights]
        training = np.hstack([training, priors])
        return Residuals(training, validation, *np.hsplit(constraints, [sum(shape.positivity)]))

    def evaluate(self, weights: Sequence[Weights], batch: int = 1) -> list[ExactEvaluation]:
        """Put weights through the exact tables. A batch shares one reading of them.

        A short batch is filled up, since the rounding of a matrix product depends on its shape.
        """
        size, response = min(batch, EXACT_BATCH), self.problem.response
        pdf = self._made.get(size, lambda: PdfEvaluator(self.architecture, self.problem.x, size))
        evaluations: list[ExactEvaluation] = []
        for start in range(0, len(weights), size):
            part = [split_weights(each, response) for each in weights[start : start + size]]
            pdfs, parameters = zip(*part, *part[:1] * (size - len(part)), strict=True)
            xf, values = pdf.padded(pdfs), np.array([each.values(response) for each in parameters])
            rows = self.problem.rows(xf, values)
            evaluations += map(self._evaluation, xf[: len(part)], rows, parameters)
        return evaluations

    def result(
        self,
        replica: ReplicaData,
        weights: Weights,
        steps: int,
        exact: ExactEvaluation | None = None,
    ) -> Result:
        """Judge a replica's final weights by their `exact` evaluation, which is made if need be."""
        exact = exact or self.evaluate([weights])[0]
        training, validation = replica_chi2s(self.problem, replica)
        predictions, limit = exact.predictions[None], self.hyperparameters.threshold_chi2
        validation_chi2 = float(validation(replica.validation_data - predictions)[0])
        judged = self.unweighted_chi2(replica, validation, exact, validation_chi2) / validation.size
        status, reason = Status.PASSED, ""
        if not judged < limit:
            status = Status.THRESHOLD_CHI2
            reason = f"its validation χ²/N is {judged:.3g}, and threshold_chi2 is {limit:g}"
        elif exact.negative:
            status, reason = Status.POSITIVITY, f"it is negative in {', '.join(exact.negative)}"
        pdf, parameters = split_weights(weights, self.problem.response)
        values = parameters.values(self.problem.response).tolist()
        return Result(
            member=replica,
            weights=pdf,
            status=status,
            reason=reason,
            best_epoch=steps - 1,
            stop_epoch=steps,
            xf=exact.xf,
            predictions=exact.predictions,
            chi2=float(self.problem.chi2(exact.predictions)) / len(self.problem.data),
            training_chi2=float(training(replica.data - predictions)[0]) / training.size,
            validation_chi2=validation_chi2 / validation.size,
            tables=self.accuracy.name,
            parameters=dict(zip(self.problem.response.names, values, strict=True)),
        )

    def unweighted_chi2(
        self, replica: ReplicaData, validation: MaskedChi2, exact: ExactEvaluation, weighted: float
    ) -> float:
        """Return the undivided validation χ² without any `weight`, for `threshold_chi2`."""
        if not self.problem.has_weights:
            return weighted
        differences = (replica.validation_data - exact.predictions) / np.sqrt(self.problem.weights)
        return float(validation(differences[None])[0])

    def _evaluation(
        self, xf: Floats, rows: Floats, parameters: ParameterWeights
    ) -> ExactEvaluation:
        problem, settings = self.problem, self.hyperparameters
        points = rows[self._numerators] / np.append(rows, 1)[self._denominators]
        predictions, constraints = np.split(points, [len(problem.data)])
        scaled = -settings.first_multipliers * constraints
        penalties = np.where(scaled > 0, scaled, ELU_SLOPE * np.expm1(np.minimum(scaled, 0)))
        by_set = np.split(penalties, np.cumsum(problem.constraint_sizes[0], dtype=int))
        negative = tuple(
            observable.name
            for observable, penalty in zip(problem.positivity, by_set, strict=False)
            if not penalty.sum() < settings.positivity_threshold
        )
        return ExactEvaluation(xf, rows, predictions, negative, parameters.t)


def replicas_last(targets: Any) -> Any:
    """Transpose the vectors (replicas, n) among a batch's targets, as the model wants them."""
    return keras.tree.map_structure(
        lambda leaf: ops.transpose(leaf) if len(leaf.shape) == 2 else leaf, targets
    )


def _compile_residuals(model: FitModel) -> Callable[..., Any]:
    def residuals(
        shared: SharedInputs,
        weights: Weights,
        constants: Tensor,
        warming_up: Tensor,
        targets: Targets,
    ) -> Any:
        output, _ = model.stateless_call(*weights, shared, constants, warming_up)
        return model.residuals(output.z, shared, replicas_last(targets))

    return backend.compile(residuals)
