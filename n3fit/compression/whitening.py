"""From the compressed predictions z to residuals, whose squares sum to the χ².

To *whiten* is to multiply by L⁻¹, where C = LLᵀ, which turns correlated errors into independent
unit normals. A block's whitened design matrix has the form QR, so its residuals are Rz − v, and
there are only as many as z has entries. If all replicas have all the points, as under mirrored
validation, they share R, and only v is a replica's own.

Replicas with a split each need a whitening of their own, and so does each fold of a scan. So do all
replicas if a block has thousands of hadronic points or ratios, since its R would not fit in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from n3fit.arrays import Floats, Ints
from n3fit.compression.tables import CompressedTables
from n3fit.data import AnyMatrix, StructuredMatrix
from n3fit.data.blocks import WHOLE_FIT, part_sizes
from n3fit.data.structured import with_column
from n3fit.problem.masked_chi2 import MaskedChi2
from n3fit.problem.problem import Problem
from n3fit.problem.replica import ReplicaData, replica_chi2s

#: Small blocks of the covariance are joined up to this many entries of z, to save operations.
GROUP_WIDTH = 64
#: A product for a whole batch is up to this many times cheaper, per entry, than one per replica.
SHARING_GAIN = 6
#: Up to this many folds, it is cheaper to give every replica the χ² of each than one of its own.
MOST_FOLDS = 12


class Sharing(Enum):
    """What the replicas of a batch have in common."""

    #: They train and validate on all the points.
    COVARIANCE = auto()
    #: They split the problem's eigenmodes or points.
    MODES = auto()
    NOTHING = auto()

    @classmethod
    def of(cls, replicas: Sequence[ReplicaData]) -> "Sharing":
        if any(replica.modes for replica in replicas):
            return cls.NOTHING
        if all(replica.mirror is None for replica in replicas):
            return cls.MODES
        is_whole = all(each.mirror is not None and each.split.training.all() for each in replicas)
        return cls.COVARIANCE if is_whole else cls.NOTHING


@dataclass(frozen=True)
class BlockGroup:
    """Consecutive blocks of the covariance, which are whitened by one product."""

    blocks: range
    #: (residuals, entries of z), if all replicas share it.
    matrix: Floats | None
    #: With `Sharing.COVARIANCE`: the Q of each block.
    bases: tuple[Floats, ...] = ()


class StructuredTarget(NamedTuple):
    """A `StructuredMatrix` W, filled up with zeros to shapes that are the same for all replicas."""

    #: The entries of its sparse part.
    rows: Ints
    columns: Ints
    values: Floats
    left: Floats
    right: Floats


class Targets(NamedTuple):
    """One replica's training and validation data, as the model takes them to give residuals.

    Each is the vector v if the covariance is shared, and otherwise a matrix W with residuals Wz.
    """

    training: Floats | StructuredTarget
    validation: Floats | StructuredTarget


class SplitTargets(NamedTuple):
    """One replica's data and split, in the forms that give their two χ² most cheaply.

    A group with a shared matrix has residuals for all modes, which the replica then masks. For any
    other, χ² = zᵀGz with the replica's own G = WᵀW, whose size does not grow with the points.
    """

    #: (n, 2n) for each group that is not shared: G of the training beside G of the validation set.
    grams: list[Floats]
    #: (modes,) of the shared groups: the whitened data, and 1 for the modes of each set.
    values: Floats
    training: Floats
    validation: Floats


class FoldTargets(NamedTuple):
    """One replica's data in a scan with mirrored validation, where χ² = zᵀGz + bᵀz.

    G is the same for all the replicas of a fold, and for both sets: see `Whitening.fold_grams`.
    """

    #: (folds,): 1 for the replica's fold, and otherwise 0.
    fold: Floats
    #: (n,): the b of each set.
    training: Floats
    validation: Floats


AnyTargets: TypeAlias = Targets | SplitTargets | FoldTargets


class Whitening:
    """The whitening of one problem's compressed tables, for `batch` of these replicas at a time."""

    def __init__(
        self,
        problem: Problem,
        tables: CompressedTables,
        replicas: Sequence[ReplicaData],
        batch: int,
    ) -> None:
        self._problem, self._tables = problem, tables
        self._is_structured = any(isinstance(d, StructuredMatrix) for d in tables.design_matrices)
        self.sharing = sharing = Sharing.NOTHING if self._is_structured else Sharing.of(replicas)
        gain = min(batch, SHARING_GAIN) if sharing is Sharing.MODES and problem.modes else 0
        groups: list[tuple[list[int], bool]] = []
        width = 0
        for index, design in enumerate(tables.design_matrices):
            points, entries = design.shape
            is_shared = sharing is Sharing.COVARIANCE or points <= gain * entries
            if not groups or groups[-1][1] != is_shared or width + entries + 1 > GROUP_WIDTH:
                groups.append(([], is_shared))
                width = 0
            groups[-1][0].append(index)
            width += entries + 1
        self._everything = MaskedChi2(problem, np.ones(len(problem.data), bool))
        self.groups = [self._group(*group) for group in groups]

        is_mirrored = all(replica.mirror is not None for replica in replicas)
        has_folds = is_mirrored and any(each.fold for each in replicas) and not self._is_structured
        folds = {replica.fold: replica for replica in replicas} if has_folds else {}
        #: One replica of each fold, if the replicas are to share their folds' G.
        self._folds = folds if len(folds) <= MOST_FOLDS else {}

    def fold_grams(self) -> list[Floats]:
        """Return the G (folds, n, n) of each group, if the fastest targets are `FoldTargets`."""
        if not self._folds:
            return []
        # The last column of a block's W holds the data, which go into b.
        folds = [
            [np.pad(w[:, :-1].T @ w[:, :-1], (0, 1)) for w in self._whitened(replica)[0]]
            for replica in self._folds.values()
        ]
        return [
            np.array([linalg.block_diag(*(fold[n] for n in group.blocks)) for fold in folds])
            for group in self.groups
        ]

    def fastest_targets(self, replica: ReplicaData) -> AnyTargets:
        """Return the form that gives the two χ² most cheaply, with or without residuals."""
        if self.sharing is Sharing.COVARIANCE or self._is_structured:
            return self.targets(replica)
        return self._fold_targets(replica) if self._folds else self.split_targets(replica)

    def targets(self, replica: ReplicaData) -> Targets:
        if self.sharing is not Sharing.COVARIANCE:
            sides = self._whitened(replica)
            if self._is_structured or len(self._tables.numerators) > WHOLE_FIT:
                return Targets(*map(self._structured_target, sides))
            return Targets(*(linalg.block_diag(*map(_square_factor, side)) for side in sides))
        both, parts = np.column_stack(self._differences(replica)), []
        for index, basis in enumerate(basis for group in self.groups for basis in group.bases):
            points = self._problem.covariance.blocks[index].points
            whitened = self._everything.whiten(index, both[points])
            inside = basis.T @ whitened
            parts += [inside, np.linalg.norm(whitened - basis @ inside, axis=0)]
        return Targets(*np.vstack(parts).T)

    def split_targets(self, replica: ReplicaData) -> SplitTargets:
        sides = self._whitened(replica)
        grams: list[Floats] = [
            np.hstack(
                [linalg.block_diag(*(side[n].T @ side[n] for n in group.blocks)) for side in sides]
            )
            for group in self.groups
            if group.matrix is None
        ]
        shared = [n for group in self.groups if group.matrix is not None for n in group.blocks]
        if not shared:
            return SplitTargets(grams, *np.zeros((3, 0)))
        modes = self._problem.modes
        assert modes is not None
        places = np.concatenate([modes.blocks[index].modes for index in shared])
        values = modes.rotate(self._differences(replica)[0]) / np.sqrt(modes.values)
        masks = (chi2.mask[places].astype(float) for chi2 in replica_chi2s(self._problem, replica))
        return SplitTargets(grams, values[places], *masks)

    def _fold_targets(self, replica: ReplicaData) -> FoldTargets:
        training, validation = (
            np.hstack([np.append(2 * w[:, -1] @ w[:, :-1], w[:, -1] @ w[:, -1]) for w in side])
            for side in self._whitened(replica)
        )
        fold = np.array([each == replica.fold for each in self._folds], float)
        return FoldTargets(fold, training, validation)

    def _group(self, blocks: list[int], is_shared: bool) -> BlockGroup:
        span = range(blocks[0], blocks[-1] + 1)
        if not is_shared:
            return BlockGroup(span, None)
        matrices = [
            self._everything.whiten(index, self._tables.design_matrices[index]) for index in blocks
        ]
        bases: list[Floats] = []
        if self.sharing is Sharing.COVARIANCE:
            factors = list(map(np.linalg.qr, matrices))
            bases = [factor.Q for factor in factors]
            # A row of zeros takes the part of the data that no entry of z can describe.
            matrices = [np.pad(factor.R, [(0, 1), (0, 0)]) for factor in factors]
        # A block's last entry is the constant 1, which a shared matrix does not need.
        padded = (np.pad(matrix, [(0, 0), (0, 1)]) for matrix in matrices)
        return BlockGroup(span, linalg.block_diag(*padded), tuple(bases))

    def _differences(self, replica: ReplicaData) -> tuple[Floats, Floats]:
        """Return the training and the validation data (N,), minus the predictions at z = 0."""
        centre = self._tables.predictions
        return replica.data - centre, replica.validation_data - centre

    def _whitened(self, replica: ReplicaData) -> list[list[Any]]:
        """Return, for the training and the validation set, each block's W."""
        blocks = list(
            enumerate(
                zip(self._problem.covariance.blocks, self._tables.design_matrices, strict=True)
            )
        )
        sides = zip(replica_chi2s(self._problem, replica), self._differences(replica), strict=True)
        return [
            [
                chi2.whiten(n, with_column(design, -data[block.points]))
                for n, (block, design) in blocks
            ]
            for chi2, data in sides
        ]

    def _structured_target(self, side: list[Any]) -> StructuredTarget:
        """Join the W of all blocks. The sizes leave room for a replica that has all the points."""
        matrices: list[AnyMatrix] = []
        rows = entries = rank = 0
        blocks = self._problem.covariance.blocks
        for block, design, matrix in zip(blocks, self._tables.design_matrices, side, strict=True):
            if isinstance(design, StructuredMatrix):
                assert isinstance(block.matrix, StructuredMatrix)
                matrices.append(matrix)
                rows += len(block.points)
                entries += part_sizes(block.matrix)[design.sparse_part.nonzero()[0]].sum()
                rank += design.left.shape[1] + 1 + block.matrix.left.shape[1]
            else:
                matrices.append(_square_factor(matrix))
                rows += matrix.shape[1]
                entries += matrix.shape[1] * (matrix.shape[1] + 1) // 2
        whole = StructuredMatrix.block_diagonal(matrices)
        part = whole.sparse_part.tocoo()
        return StructuredTarget(
            _filled(part.row, entries),
            _filled(part.col, entries),
            _filled(part.data, entries),
            _filled(whole.left, rows, rank),
            _filled(whole.right, rank, whole.shape[1]),
        )


def _filled(array: Any, *shape: int) -> Any:
    """Append zeros to reach a shape."""
    return np.pad(array, [(0, margin) for margin in np.subtract(shape, array.shape)])


def _square_factor(matrix: Floats) -> Floats:
    """Return a square R with the same |Rz| as `matrix` has."""
    return np.asarray(np.linalg.qr(np.pad(matrix, [(0, matrix.shape[1]), (0, 0)]), mode="r"))
