"""The keys of closure tests and theory covariances."""

from n3fit.runcard.block import Block
from n3fit.runcard.values import Flag, Name, Names, NonNegative, Seed, Whole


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
