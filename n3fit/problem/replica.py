"""Monte Carlo replicas: the data that each one trains on, and those that it is validated on.

The data are y = t + η, with the truth t and the noise η. A replica trains on y + ε, where ε is a
random draw with the covariance of η. The spread of the fitted replicas is the PDF uncertainty.

Since η + ε and η − ε are independent, *mirrored* validation can look back on y − ε, with all the
points. A *split*, as in NNPDF4.0 (arXiv:2109.02653), looks back on a share of y + ε that the
replica does not train on.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from n3fit.arrays import Floats, Mask
from n3fit.data import (
    Covariance,
    Eigenmodes,
    LargeBlock,
    Split,
    named_stream,
    replica_seed,
    split_modes,
    split_points,
)
from n3fit.data.blocks import dense_memory, part_sizes
from n3fit.data.pseudodata import mirrored_pair
from n3fit.errors import InputError
from n3fit.problem.given import draw_charges
from n3fit.problem.masked_chi2 import MaskedChi2
from n3fit.problem.parameters import draw_centres, require_constrained
from n3fit.problem.problem import Problem
from n3fit.runcard import Runcard


@dataclass(frozen=True, eq=False)
class ReplicaData:
    """All that differs between the replicas of a fit, before they are trained."""

    number: int
    #: (N,): the pseudodata.
    data: Floats
    #: Masks over the eigenmodes in the diagonal basis, and over the points otherwise.
    split: Split
    #: Seeds the first weights and dropout.
    seed: int
    #: The eigenmodes of `split`, if they are not the problem's, as in a fold of a scan.
    modes: Eigenmodes | None = None
    #: In a fold of a scan that leaves datasets out: whether each dataset is fitted.
    fold: tuple[bool, ...] = ()
    #: (N,): under mirrored validation, the data with the opposite fluctuation.
    mirror: Floats | None = None
    #: (K,): each parameter's held value, prior's centre or θ₀, and whether it is fitted.
    centres: Floats = field(default_factory=lambda: np.zeros(0))
    is_free: Mask = field(default_factory=lambda: np.zeros(0, bool))
    #: Its axial charges (2,) in a polarised fit, and its xγ (EXPORT_X,) in a QED fit.
    charges: Floats | None = None
    photon: Floats | None = None

    @property
    def validation_data(self) -> Floats:
        return self.data if self.mirror is None else self.mirror

    @property
    def has_validation(self) -> bool:
        return bool(self.split.validation.any())


def replica_seeds(card: Runcard, number: int) -> dict[str, int]:
    """Return the three seeds of a replica, counted from 1."""
    return {
        "mcseed": replica_seed(card.mcseed, number),
        "trvlseed": replica_seed(card.trvlseed, 1 if card.same_trvl_per_replica else number),
        "nnseed": replica_seed(card.nnseed, number),
    }


def make_replica(problem: Problem, card: Runcard, number: int) -> ReplicaData:
    """Draw the pseudodata of one replica, and what it is validated on."""
    require_constrained(problem.response, card)
    if problem.pairing:
        sides = problem.pairing.sides(card)
        replica = problem.pairing.joined(*(_draw_data(*side, number) for side in sides))
    else:
        replica = _draw_data(problem, card, number)
    centres, is_free = draw_centres(problem.response, card, number)
    charges = None if problem.charges is None else draw_charges(problem.charges, card, number)
    photon = problem.photons[(number - 1) % len(problem.photons)] if problem.has_photon else None
    return replace(replica, centres=centres, is_free=is_free, charges=charges, photon=photon)


def _draw_data(problem: Problem, card: Runcard, number: int) -> ReplicaData:
    seeds = replica_seeds(card, number)
    data, mirror = problem.data, None
    if card.genrep or card.validation == "mirrored":
        drawn, image = mirrored_pair(
            problem.datasets,
            problem.sampling_covariance,
            seeds["mcseed"],
            problem.groups,
            card.separate_multiplicative,
            card.resample_negative_pseudodata,
        )
        data = drawn if card.genrep else data
        mirror = image if card.validation == "mirrored" else None
    if problem.modes:
        check_threshold(card, problem.covariance)
        split = diagonal_split(card, problem.modes.values, number)
    elif card.validation == "mirrored":
        split = Split(np.ones(len(data), bool), np.ones(len(data), bool))
    else:
        fractions = [entry.frac for entry in card.dataset_inputs]
        split = split_points(problem.datasets, fractions, problem.groups, seeds["trvlseed"])
        _require_training(split, number, "Raise `frac`.")
    finds_minimum = card.solver == "gauss-newton" or card.fixed_pdf_fit
    if card.parameters.fixed_length or (finds_minimum and mirror is None):
        split = Split(split.training | split.validation, np.zeros_like(split.validation))
        mirror = None
    fitted = fitted_share(card, len(data))
    split = Split(split.training & fitted, split.validation & fitted)
    _require_training(split, number, "Raise `fitted_share`.")
    return ReplicaData(number, data, split, seeds["nnseed"], mirror=mirror)


def fitted_share(card: Runcard, size: int) -> Mask:
    """Return the modes, or the points, that `closuretest.fitted_share` leaves to all replicas."""
    if not card.closure or card.closure.fitted_share == 1:
        return np.ones(size, bool)
    places = named_stream(card.closure.filterseed, "fitted_share").permutation(size)
    return places < round(card.closure.fitted_share * size)


def check_threshold(card: Runcard, covariance: Covariance) -> None:
    """Refuse a `threshold` on eigenvalues that are not computed: those of a large block."""
    for block in covariance.blocks if card.threshold else ():
        if isinstance(block, LargeBlock) and (
            block.matrix.left.any() or part_sizes(block.matrix).max() > 1
        ):
            size = len(block.points)
            raise InputError(
                f"`threshold` needs the eigenmodes of {size:,} correlated points. They would take "
                f"{dense_memory(size)}, and are not computed for large datasets. Delete the key."
            )


def diagonal_split(card: Runcard, eigenvalues: Floats, number: int) -> Split:
    """Return the eigenmodes that a replica trains on, and those that it looks back on."""
    if card.validation == "mirrored":
        usable = eigenvalues >= card.threshold
        split, remedy = Split(usable, usable), "Lower `threshold`."
    else:
        seed = replica_seeds(card, number)["trvlseed"]
        split = split_modes(eigenvalues, card.diagonal_frac, card.threshold, seed)
        remedy = "Raise `diagonal_frac` or lower `threshold`."
    _require_training(split, number, remedy)
    return split


def _require_training(split: Split, number: int, remedy: str) -> None:
    if not split.training.any():
        raise InputError(f"Replica {number} has nothing to train on. {remedy}")


def replica_chi2s(problem: Problem, replica: ReplicaData) -> tuple[MaskedChi2, MaskedChi2]:
    """Return a replica's training and validation χ². Without validation data, they are the same."""
    training = MaskedChi2(problem, replica.split.training, replica.modes)
    if not replica.has_validation:
        return training, training
    return training, MaskedChi2(problem, replica.split.validation, replica.modes)
