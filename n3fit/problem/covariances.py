"""Which covariance a runcard gives to the χ², and which to the pseudodata."""

from collections.abc import Sequence

from n3fit.arrays import Floats
from n3fit.data import (
    ALL,
    AnyMatrix,
    Covariance,
    Dataset,
    covariance,
)
from n3fit.problem.inputs import Inputs
from n3fit.runcard import Runcard


def both_covariances(
    card: Runcard,
    weighted: bool,
    datasets: Sequence[Dataset],
    t0: Floats,
    fitting_theory: AnyMatrix | None,
    sampling_theory: AnyMatrix | None,
) -> tuple[Covariance, Covariance]:
    """Return the covariances of the χ² and of the pseudodata, which may be `weighted`."""
    fitting = covariance(datasets, t0).plus(fitting_theory)
    if (
        card.use_t0_sampling
        and not card.separate_multiplicative
        and weighted == card.has_weights
        and (fitting_theory is None) == (sampling_theory is None)
    ):
        return fitting, fitting
    sampling = covariance(
        datasets,
        t0 if card.use_t0_sampling else None,
        weighted=weighted,
        multiplicative=not card.separate_multiplicative,
    )
    return fitting, sampling.plus(sampling_theory)


def weights_in_sampling(card: Runcard) -> bool:
    """NNPDF's weights shrink the fluctuations too. A mirrored one needs the data's real errors."""
    return card.validation == "split" and card.has_weights


def sampling_groups(inputs: Inputs) -> tuple[str, ...]:
    card = inputs.card
    groups = {
        "ALL": [ALL] * len(inputs.datasets),
        "experiment": [entry.info.experiment for entry in inputs.datasets],
        "nnpdf31_process": [entry.info.process for entry in inputs.datasets],
        "custom_group": [entry.custom_group for entry in card.dataset_inputs],
    }
    is_one = card.diagonal_basis or card.has_theory_covariance
    return tuple(groups["ALL" if is_one else card.metadata_group])
