"""Paired replicas: a fit with other datasets takes its random draws from those of a first fit.

A random stream is named after all the datasets that draw from it. So without pairing, one dataset
more or less changes the noise of all the others, and two fits differ by their full Monte Carlo
errors. The key `paired_with` lists the first fit's datasets, from which its replicas follow.

On the shared points s, replica k takes the noise ε_s of the first fit's replica k. A part of a
Gaussian draw is a draw from that part of the covariance C, so this is a correct replica. Added
points a take their noise from an independent draw ε′ of all points, conditioned on ε_s::

    ε_a = ε′_a + C_as C_ss⁻¹ (ε_s − ε′_s)

A split is copied in the same way, by point or by eigenmode. The first weights depend only on
`nnseed`, and need nothing here.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import ModeBlock, Split
from n3fit.data.blocks import Block
from n3fit.errors import InputError
from n3fit.runcard import Runcard

if TYPE_CHECKING:
    from n3fit.problem.problem import Problem
    from n3fit.problem.replica import ReplicaData

#: Flips bits of the runcard's seeds, for draws that are independent of the first fit's.
_OTHER_SEED = 0x5A5A5A5A


def partner_card(card: Runcard) -> Runcard:
    """Return the first fit's runcard. A shared dataset is as in `card`, so its errors agree."""
    own = {entry.dataset: entry for entry in card.dataset_inputs}
    entries = tuple(own.get(entry.dataset, entry) for entry in card.paired_with)
    return card.model_copy(update={"dataset_inputs": entries, "paired_with": ()})


class Pairing:
    """The link from a problem of N points to the first fit's, which is loaded only to draw."""

    def __init__(self, own: "Problem", card: Runcard, load: Callable[[], "Problem"]) -> None:
        self._own, self._card, self._load = own, card, load

    def sides(self, card: Runcard) -> list[tuple["Problem", Runcard]]:
        """Return the problem and the runcard of the independent draw, and of the first fit's."""
        # With a stream for each dataset, an added one keeps its noise when others come or go.
        own = replace(self._own, groups=tuple(dataset.name for dataset in self._own.datasets))
        seeds = {key: getattr(card, key) ^ _OTHER_SEED for key in ("mcseed", "trvlseed")}
        return [(own, card.model_copy(update=seeds)), (self._other, partner_card(card))]

    def joined(self, ours: "ReplicaData", theirs: "ReplicaData") -> "ReplicaData":
        """Give the independent draw the first fit's noise and split, where the data are shared."""
        replica = replace(ours, data=self._with_their_noise(ours.data, theirs.data))
        if ours.mirror is not None and theirs.mirror is not None:
            return replace(replica, mirror=self._with_their_noise(ours.mirror, theirs.mirror))
        if not ours.has_validation:
            return replica
        places = self._modes if self._own.modes else self._points
        is_copied = (places >= 0) & (theirs.split.training | theirs.split.validation)[places]
        training = np.where(is_copied, theirs.split.training[places], ours.split.training)
        usable = ours.split.training | ours.split.validation
        split = Split(usable & training, usable & ~training)
        return replace(replica, split=split) if split.training.any() else replica

    @cached_property
    def _other(self) -> "Problem":
        try:
            return self._load()
        except InputError as error:
            raise InputError(f"paired_with: {error}") from None

    @cached_property
    def _points(self) -> Ints:
        """(N,): each point's place among the first fit's, or −1 if it is added."""
        names = self._other.by_point([entry.dataset for entry in self._card.paired_with])
        theirs = {name: np.flatnonzero(names == name) for name in np.unique(names)}
        ours = zip(self._card.dataset_inputs, self._own.datasets, strict=True)
        return np.concatenate(
            [theirs.get(entry.dataset, np.full(len(data.central), -1)) for entry, data in ours]
        )

    @cached_property
    def _mixed_blocks(self) -> list[tuple[Block, Block]]:
        """The blocks that have both shared and added points, each with its shared part C_ss."""
        is_shared, card = self._points >= 0, self._card

        def mixed(blocks: tuple[Block, ...]) -> list[Block]:
            return [block for block in blocks if len(set(is_shared[block.points])) == 2]

        blocks = mixed(self._own.sampling_covariance.blocks)
        is_gaussian = not (card.separate_multiplicative or card.resample_negative_pseudodata)
        if not is_gaussian and (blocks or mixed(self._own.covariance.blocks)):
            raise InputError(
                "paired_with: added data that are correlated with the others need Gaussian "
                "pseudodata. Turn off `separate_multiplicative` and "
                "`resample_negative_pseudodata`, or delete `paired_with`."
            )
        return [(block, block.select(is_shared[block.points])) for block in blocks]

    def _with_their_noise(self, ours: Floats, theirs: Floats) -> Floats:
        """Apply the formula above to pseudodata (N,), given those of the first fit."""
        copied = self._own.data + (theirs - self._other.data)[self._points]
        result = ours.copy()
        for block, shared in self._mixed_blocks:
            solved = np.zeros_like(ours)
            solved[shared.points] = shared.solve((copied - ours)[shared.points])
            result[block.points] += block.matrix @ solved[block.points]
        return np.where(self._points >= 0, copied, result)

    @cached_property
    def _modes(self) -> Ints:
        """(N,): for each eigenmode, the first fit's most like it, or −1. None serves twice."""
        assert self._own.modes is not None
        assert self._other.modes is not None
        places, sigma = np.full(len(self._points), -1), np.sqrt(self._own.covariance.diagonal())
        for ours in self._own.modes.blocks:
            points = self._points[ours.points]
            theirs = max(self._other.modes.blocks, key=lambda b: np.isin(points, b.points).sum())
            is_free = ~np.isin(theirs.modes, places)
            rows, columns = _similar_modes(ours, points, sigma[ours.points], theirs)
            places[ours.modes[rows]] = np.where(is_free[columns], theirs.modes[columns], -1)
        return places


def _similar_modes(
    ours: ModeBlock, points: Ints, sigma: Floats, theirs: ModeBlock
) -> tuple[Ints, Ints]:
    """Match the modes of two blocks by their overlap. `points` are ours, as they number them."""
    from scipy.optimize import linear_sum_assignment

    _, here, there = np.intersect1d(points, theirs.points, return_indices=True)
    left, right = ours.rotation, theirs.rotation
    if not len(here) or np.array_equal(points, theirs.points):
        return here, there
    if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
        return here, there  # The modes of a large block are its whitened points.
    overlap = (left[:, here] * sigma[here] ** 2) @ right[:, there].T
    rows, columns = linear_sum_assignment(overlap**2, maximize=True)
    return rows, columns
