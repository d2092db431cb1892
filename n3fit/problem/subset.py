"""Some of a problem's datasets: to fit only those, or to judge a fit on them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from n3fit.arrays import Floats, Mask
from n3fit.cache import cache_key
from n3fit.data import (
    AnyMatrix,
    Covariance,
    Eigenmodes,
    ModeBlock,
    Split,
    StructuredMatrix,
    covariance,
    eigenmodes,
)
from n3fit.metrics import DataMetrics
from n3fit.problem.problem import Problem
from n3fit.problem.replica import ReplicaData, make_replica
from n3fit.runcard import Runcard

_BY_POINT = ("t0_predictions", "true_predictions", "fitting_theory", "sampling_theory")


class DatasetSubset:
    """The datasets of `whole` that the mask `kept` selects, with their part of the covariance."""

    def __init__(self, whole: Problem, kept: Sequence[bool] | Mask) -> None:
        self.whole, self.kept = whole, np.asarray(kept)
        #: (N,): their points among all.
        self.points: Mask = whole.by_point(kept)
        self.datasets = tuple(compress(whole.datasets, kept))

    @cached_property
    def fitting(self) -> DataMetrics:
        """The metrics with the covariance that a fit minimises: t0, theory and weights."""
        return self._metrics(self.whole.covariance.select(self.points))

    @cached_property
    def unweighted(self) -> DataMetrics:
        """The metrics with t0 and any theory covariance, but no weights."""
        return self._metrics(self.whole.unweighted_covariance.select(self.points))

    @cached_property
    def experimental(self) -> DataMetrics:
        """The metrics with the experimental covariance alone."""
        return self._metrics(covariance(self.datasets, weighted=False))

    @cached_property
    def with_theory(self) -> DataMetrics:
        """The metrics with the experimental covariance plus any theory covariance."""
        theory = self._select(self.whole.fitting_theory)
        return self._metrics(self.experimental.covariance.plus(theory))

    @cached_property
    def problem(self) -> Problem:
        """The problem of a runcard that has only these datasets."""
        whole = self.whole
        if self.kept.all():
            return whole
        return replace(
            whole,
            key=cache_key(whole.key, self.kept.tolist()),
            datasets=self.datasets,
            pairing=None,
            groups=tuple(compress(whole.groups, self.kept)),
            observables=tuple(compress(whole.observables, self.kept)),
            covariance=self.fitting.covariance,
            sampling_covariance=whole.sampling_covariance.select(self.points),
            modes=eigenmodes(self.fitting.covariance) if whole.modes else None,
            **{key: self._select(getattr(whole, key)) for key in _BY_POINT},
        )

    def replicas(self, card: Runcard, numbers: Iterable[int]) -> list[ReplicaData]:
        """Return replicas of these datasets, in the shapes of the whole problem and its `card`.

        So the replicas of several subsets can share a batch. The points left out are zero, and are
        in neither the training nor the validation set.
        """
        card = with_datasets(card, self.kept)
        replicas = [make_replica(self.problem, card, number) for number in numbers]
        if self.problem is self.whole:
            return replicas
        modes = self._padded_modes() if self.problem.modes else None
        return [
            replace(
                replica,
                data=self._padded(replica.data),
                split=replica.split if modes else self._padded_split(replica.split),
                modes=modes,
                fold=tuple(self.kept.tolist()),
                mirror=None if replica.mirror is None else self._padded(replica.mirror),
            )
            for replica in replicas
        ]

    def _metrics(self, matrix: Covariance) -> DataMetrics:
        return DataMetrics(self.points, self.whole.data[self.points], matrix)

    def _select(self, array: AnyMatrix | None) -> Any:
        return None if array is None else array[np.ix_(*[self.points] * len(array.shape))]

    def _padded(self, values: Floats | Mask) -> Floats:
        padded = np.zeros(len(self.points))
        padded[self.points] = values
        return padded

    def _padded_split(self, split: Split) -> Split:
        return Split(self._padded(split.training) > 0, self._padded(split.validation) > 0)

    def _padded_modes(self) -> Eigenmodes:
        assert self.problem.modes is not None
        remaining, blocks = iter(self.problem.modes.blocks), []
        for block in self.whole.covariance.blocks:
            kept = self.points[block.points]
            if kept.any():
                inner = next(remaining)
                blocks.append(ModeBlock(block.points, inner.modes, _widened(inner.rotation, kept)))
            else:
                blocks.append(ModeBlock(block.points, np.zeros(0, int), np.zeros((0, len(kept)))))
        return Eigenmodes(self.problem.modes.values, tuple(blocks))


def _widened(rotation: AnyMatrix, kept: Mask) -> AnyMatrix:
    """Give a rotation columns of zeros for the points that are not kept."""
    if isinstance(rotation, StructuredMatrix):
        return rotation @ StructuredMatrix.of(sparse.eye_array(len(kept), format="csr")[kept])
    widened = np.zeros((len(rotation), len(kept)))
    widened[:, kept] = rotation
    return widened


def with_datasets(card: Runcard, kept: Sequence[bool] | Mask) -> Runcard:
    """Return the runcard with only the datasets that the mask selects."""
    return card.model_copy(update={"dataset_inputs": tuple(compress(card.dataset_inputs, kept))})
