"""The χ² of the fast tables' features z, in panels that each hold a few blocks of the covariance.

Under mirrored validation all members have all the points, so one triangular matrix R whitens a
panel's features for them all: χ² = |Rz − v|², and only v is a member's own.

Otherwise a panel takes the cheaper of two forms. It may be whitened for all members in the diagonal
basis, where a member masks the modes. Or each member has its own Gram matrices, χ² = zᵀGz, whose
size does not depend on the number of points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy import linalg

from n3fit.arrays import Floats
from n3fit.problem.fast_tables import FastTables
from n3fit.problem.members import Member
from n3fit.problem.problem import Problem
from n3fit.problem.subset import Subset

#: Small blocks of the covariance share a panel of up to this many features, to save operations.
PANEL_SIZE = 64
#: A product for a whole batch is up to this many times cheaper, per entry, than a member's own.
SHARING_GAIN = 6


class Sharing(Enum):
    """What the members of a batch have in common."""

    #: They train and validate on all the points.
    COVARIANCE = auto()
    #: They split the problem's eigenmodes or points.
    MODES = auto()
    NOTHING = auto()

    @classmethod
    def of(cls, members: Sequence[Member]) -> "Sharing":
        if any(each.modes for each in members):
            return cls.NOTHING
        if all(each.mirror is None for each in members):
            return cls.MODES
        is_whole = all(each.mirror is not None and each.split.training.all() for each in members)
        return cls.COVARIANCE if is_whole else cls.NOTHING


@dataclass(frozen=True)
class Panel:
    #: Consecutive blocks of the covariance.
    blocks: range
    #: (modes, features) if all members share it.
    whitening: Floats | None
    #: With `Sharing.COVARIANCE`: for each block, the Q of its whitened design QR.
    bases: tuple[Floats, ...] = ()


class MirroredTargets(NamedTuple):
    """The v (features,) of one member's data, and of their mirror image."""

    training: Floats
    validation: Floats


class SplitTargets(NamedTuple):
    """One member's data and split, as the panels take them."""

    #: (features, 2 features) for each panel that is not shared: training beside validation.
    grams: list[Floats]
    #: (modes,) of the shared panels: the whitened data, and 1 for the modes of each subset.
    values: Floats
    training: Floats
    validation: Floats


Targets = MirroredTargets | SplitTargets


def make_panels(problem: Problem, tables: FastTables, sharing: Sharing, batch: int) -> list[Panel]:
    """Group the blocks, for programs that train `batch` members at a time."""
    gain = min(batch, SHARING_GAIN) if sharing is Sharing.MODES and problem.modes else 0
    groups: list[tuple[list[int], bool]] = []
    width = 0
    for index, design in enumerate(tables.designs):
        points, features = design.shape
        shared = sharing is Sharing.COVARIANCE or points <= gain * features
        if not groups or groups[-1][1] != shared or width + features + 1 > PANEL_SIZE:
            groups.append(([], shared))
            width = 0
        groups[-1][0].append(index)
        width += features + 1
    everything = Subset(problem, np.ones(len(problem.data), bool))

    def panel(blocks: list[int], shared: bool) -> Panel:
        span = range(blocks[0], blocks[-1] + 1)
        if not shared:
            return Panel(span, None)
        matrices = [everything.whiten(index, tables.designs[index]) for index in blocks]
        bases: list[Floats] = []
        if sharing is Sharing.COVARIANCE:
            factors = list(map(np.linalg.qr, matrices))
            bases = [each.Q for each in factors]
            # A row of zeros takes the part of the data that no feature can describe.
            matrices = [np.pad(each.R, [(0, 1), (0, 0)]) for each in factors]
        # A block's last feature is the constant 1, which only Gram matrices need.
        padded = (np.pad(each, [(0, 0), (0, 1)]) for each in matrices)
        return Panel(span, linalg.block_diag(*padded), tuple(bases))

    return [panel(*group) for group in groups]


def make_targets(
    problem: Problem,
    tables: FastTables,
    panels: list[Panel],
    member: Member,
    subsets: tuple[Subset, Subset],
) -> Targets:
    """Take a member, and its training and validation sets."""
    blocks = problem.covariance.blocks
    residuals = member.data - tables.predictions, member.validation_data - tables.predictions

    if bases := [basis for panel in panels for basis in panel.bases]:
        both, parts = np.column_stack(residuals), []
        for index, basis in enumerate(bases):
            whitened = subsets[0].whiten(index, both[blocks[index].points])
            inside = basis.T @ whitened
            parts += [inside, np.linalg.norm(whitened - basis @ inside, axis=0)]
        return MirroredTargets(*np.vstack(parts).T)

    def gram(side: int, index: int) -> Floats:
        own = residuals[side][blocks[index].points]
        whitened = subsets[side].whiten(index, np.column_stack([tables.designs[index], -own]))
        return whitened.T @ whitened

    grams: list[Floats] = [
        np.hstack([linalg.block_diag(*(gram(side, n) for n in panel.blocks)) for side in (0, 1)])
        for panel in panels
        if panel.whitening is None
    ]
    shared = [index for panel in panels if panel.whitening is not None for index in panel.blocks]
    if not shared:
        return SplitTargets(grams, *np.zeros((3, 0)))
    assert problem.modes is not None
    modes = np.concatenate([problem.modes.blocks[index].modes for index in shared])
    values = problem.modes.rotate(residuals[0]) / np.sqrt(problem.modes.values)
    return SplitTargets(grams, values[modes], *(each.mask[modes].astype(float) for each in subsets))
