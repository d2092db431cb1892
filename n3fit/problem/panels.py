"""The χ² in panels of features, each in whichever of two forms is cheaper.

A *shared* panel whitens its features with one matrix for all members, and a member only masks the
modes. That is a matrix product for the whole batch, but it needs the diagonal basis. Otherwise each
member has its own Gram matrices, χ² = zᵀGz, whose size does not depend on the number of points.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from n3fit.arrays import Floats
from n3fit.problem.fast_tables import FastTables
from n3fit.problem.problem import Problem
from n3fit.problem.subset import Subset

#: Small blocks of the covariance share a panel of up to this many features, to save operations.
PANEL_SIZE = 64
#: A product for a whole batch is up to this many times cheaper, per entry, than a member's own.
SHARING_GAIN = 6


@dataclass(frozen=True)
class Panel:
    #: Consecutive blocks of the covariance.
    blocks: range
    #: (modes, features) if the panel is shared.
    whitening: Floats | None


class Targets(NamedTuple):
    """One member's data and split, as the panels take them."""

    #: (features, 2 features) for each panel that is not shared: training beside validation.
    grams: list[Floats]
    #: (modes,) of the shared panels: the whitened data, and 1 for the modes of each subset.
    values: Floats
    training: Floats
    validation: Floats


def make_panels(problem: Problem, tables: FastTables, batch: int) -> list[Panel]:
    """Group the blocks, for programs in which `batch` members share the problem's modes."""
    groups: list[tuple[list[int], bool]] = []
    width = 0
    for index, design in enumerate(tables.designs):
        points, features = design.shape
        shared = problem.modes is not None and points <= min(batch, SHARING_GAIN) * features
        if not groups or groups[-1][1] != shared or width + features + 1 > PANEL_SIZE:
            groups.append(([], shared))
            width = 0
        groups[-1][0].append(index)
        width += features + 1
    everything = Subset(problem, np.ones(len(problem.data), bool)) if problem.modes else None

    def whitening(index: int) -> Floats:
        assert everything is not None
        # The block's last feature is the constant 1, which only Gram matrices need.
        return np.pad(everything.whiten(index, tables.designs[index]), [(0, 0), (0, 1)])

    return [
        Panel(
            range(own[0], own[-1] + 1), linalg.block_diag(*map(whitening, own)) if shared else None
        )
        for own, shared in groups
    ]


def make_targets(
    problem: Problem,
    tables: FastTables,
    panels: list[Panel],
    data: Floats,
    subsets: tuple[Subset, Subset],
) -> Targets:
    """Take a member's data, and its training and validation sets."""
    residuals = data - tables.predictions

    def gram(subset: Subset, index: int) -> Floats:
        own = residuals[problem.covariance.blocks[index].points]
        whitened = subset.whiten(index, np.column_stack([tables.designs[index], -own]))
        return whitened.T @ whitened

    grams: list[Floats] = [
        np.hstack([linalg.block_diag(*(gram(each, n) for n in panel.blocks)) for each in subsets])
        for panel in panels
        if panel.whitening is None
    ]
    shared = [index for panel in panels if panel.whitening is not None for index in panel.blocks]
    if not shared:
        return Targets(grams, *np.zeros((3, 0)))
    assert problem.modes is not None
    modes = np.concatenate([problem.modes.blocks[index].modes for index in shared])
    values = problem.modes.rotate(residuals) / np.sqrt(problem.modes.values)
    return Targets(grams, values[modes], *(each.mask[modes].astype(float) for each in subsets))
