"""The keys of hyperparameter scans, closure tests and theory covariances."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field

from n3fit.runcard.block import Block
from n3fit.runcard.methodology import Activation, Initializer, LayerType, OptimizerName
from n3fit.runcard.values import Count, Flag, Name, Names, NonNegative, Positive, Seed, Whole

Statistic: TypeAlias = Literal["average", "average_best", "best_worst", "std"]


class ScannedNumber(Block):
    """A range to draw from. A plain number stands for a range of one value."""

    min: Positive
    """The lower end."""
    max: Positive
    """The upper end."""
    sampling: Literal["uniform", "log"] = "uniform"
    """Draw evenly in the value or in its logarithm."""


def _number_as_range(value: Any) -> Any:
    return {"min": value, "max": value} if type(value) in (int, float) else value


Scanned = Annotated[ScannedNumber, BeforeValidator(_number_as_range)]


class StoppingScan(Block):
    """Ranges of `epochs` and `stopping_patience`."""

    min_epochs: Count | None = None
    max_epochs: Count | None = None
    min_patience: NonNegative = 0.0
    max_patience: NonNegative = 1.0


class MultiplierScan(Block):
    """Ranges of a Lagrange multiplier's `multiplier` and `initial`."""

    min_multiplier: Positive = 1.0
    max_multiplier: Positive | None = None
    min_initial: Positive | None = None
    max_initial: Positive | None = None


class OptimizerScan(Block):
    """One optimiser to choose from."""

    optimizer_name: OptimizerName
    learning_rate: Scanned | None = None
    clipnorm: Scanned | None = None


class ArchitectureScan(Block):
    """Choices of network."""

    n_layers: tuple[Count, ...] = ()
    """Numbers of hidden layers."""
    min_units: Count | None = None
    max_units: Count | None = None
    activations: tuple[Activation, ...] = ()
    """One is chosen for all hidden layers."""
    initializers: tuple[Initializer, ...] = ()
    layer_types: tuple[LayerType, ...] = ()
    max_drop: Annotated[NonNegative, Field(lt=1)] = 0.0
    """The largest dropout rate."""


class HyperscanConfig(Block):
    """What a hyperparameter scan varies. A plain fit does not read it."""

    stopping: StoppingScan | None = None
    positivity: MultiplierScan | None = None
    integrability: MultiplierScan | None = None
    optimizer: tuple[OptimizerScan, ...] = ()
    architecture: ArchitectureScan | None = None


class Partition(Block):
    """One fold."""

    datasets: Names = ()
    """The datasets held out."""
    overfit: Flag = False
    """Fit them all the same."""


class KFold(Block):
    """How a scan scores a trial. A plain fit does not read it."""

    partitions: Annotated[tuple[Partition, ...], Field(min_length=1)]
    loss_type: Literal["chi2", "chi2p", "logp", "phi2"] = "chi2"
    """The loss of one fold."""
    replica_statistic: Statistic = "average"
    """How a fold's replicas are combined."""
    fold_statistic: Statistic = "average"
    """How the folds are combined."""
    reduce_proportion: Annotated[Positive, Field(le=1)] = 0.85
    """Share of the replicas kept, by validation χ²."""
    threshold: Positive = 50.0
    """A trial fails when a fold's loss exceeds this."""
    penalties: tuple[Literal["saturation", "patience", "integrability"], ...] = ()
    """Penalties to record."""
    penalties_in_loss: Flag = False
    """Add them to the loss."""
    verbosity: Any = None
    """Accepted, with no effect."""


class TrialSpecs(Block):
    """Fitting with the settings of a stored scan. Refused: this version does not support it."""

    hyperscan: Name | None = None
    """The scan's name."""
    thermalization: Whole = 0
    """Number of first trials to skip."""
    number_of_trials: Count | None = None
    """Number of best trials to use."""
    override: Any = None
    """Settings that replace the trials'."""


class ClosureTest(Block):
    """Fitting data made from a known PDF. This version refuses `fakedata: true`."""

    fakedata: Flag = False
    """Replace the data by the predictions of `fakepdf`. The other keys act only if true."""
    fakepdf: Name | None = None
    """The set whose member 0 is the truth."""
    fakenoise: Flag = False
    """Add one draw of the experimental noise."""
    filterseed: Seed | None = None
    """Seed of that noise."""
    faketheoryid: Whole | None = None
    """The theory that makes the data, if it is not `theoryid`."""


class TheoryCovmatConfig(Block):
    """A theory covariance. This version refuses any prescription or matrix."""

    point_prescriptions: Names = ()
    """Scale variations, such as `7 point`."""
    pdf: Name | None = None
    """The set with which the variations are computed."""
    use_thcovmat_in_fitting: Flag = True
    """Add it to the covariance of the χ²."""
    use_thcovmat_in_sampling: Flag = True
    """Add it to the covariance of the pseudodata."""
    user_covmat_path: Name | None = None
    """A matrix of your own."""
    mult_factor: NonNegative = 1.0
    """A factor on the matrix."""
