"""The keys of closure tests, studies and theory covariances."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from n3fit.runcard.block import (
    AsList,
    Flag,
    Name,
    Names,
    NonNegative,
    Number,
    Positive,
    RuncardBlock,
    Seed,
    Whole,
)
from n3fit.runcard.theory_parameters import Contamination, PowerCorrections

SCALE_PRESCRIPTIONS = (
    "3 point", "3f point", "3r point", "5 point", "5bar point", "7 point", "9 point",
)  # fmt: skip
#: These estimate the incomplete higher orders.
IHOU_PRESCRIPTIONS = ("fhmruvv ihou", "ad ihou", "dis ihou", "3pt missing", "3pt hadronic")
POWER_PRESCRIPTION = "power corrections"
MAX_VARIANTS = 20


class Ripple(RuncardBlock):
    """A factor 1 + `amplitude` sin(2π ln x / `period`) on the truth. Not an NNPDF key."""

    amplitude: Annotated[NonNegative, Field(lt=1)] = 0.05
    """Its relative size."""
    period: Positive = 3.0
    """Its period in ln x."""


class OmittedSystematics(RuncardBlock):
    """Correlated errors that move the fake data, but that the fit lacks. Not an NNPDF key."""

    datasets: Annotated[Names, Field(min_length=1)]
    """Names, or patterns such as `BCDMS_*`."""
    types: Names = ()
    """`CORR`, or names of shared sources, or patterns. If unset, all correlated ones."""
    factor: Annotated[NonNegative, Field(le=1)] = 0.0
    """The share of their size that the fit keeps."""


class Distortion(RuncardBlock):
    """A change to some datasets' fake data, of which the fit is not told. Not an NNPDF key."""

    datasets: Annotated[Names, Field(min_length=1)]
    """Names, or patterns such as `BCDMS_*`."""
    factor: Positive = 1.0
    """A factor on their true values, as from a wrong normalisation."""
    noise: NonNegative = 1.0
    """A factor on their noise. At 2, their real errors are twice the stated ones."""


class ClosureTest(RuncardBlock):
    """Fitting data made from a known PDF. The keys after `faketheoryid` are not NNPDF's."""

    fakedata: Flag = False
    """Replace the data by the predictions of `fakepdf`. The other keys act only if true."""
    fakepdf: Name | None = None
    """The truth: an LHAPDF set, an earlier fit, or a name given to `n3fit.register_pdf`."""
    fakenoise: Flag = False
    """Add one draw of the experimental noise."""
    filterseed: Seed = 0
    """Seed of that noise."""
    faketheoryid: Whole | None = None
    """The theory that makes the data, if it is not `theoryid`."""
    fakemember: Whole = 0
    """The set's member, or the fit's replica. A fit's 0 is its mean."""
    theory_noise: Flag = False
    """With `fakenoise`, also add one draw from the covariance of `theorycovmatconfig`. If unset, it
    is true whenever the pseudodata have that covariance."""
    ripple: Ripple | None = None
    uncertainty_scale: Positive = 1.0
    """A factor on all the uncertainties that the fit is given. The noise stays as it is."""
    omitted_systematics: tuple[OmittedSystematics, ...] = ()
    distortions: tuple[Distortion, ...] = ()
    fitted_share: Annotated[Positive, Field(le=1)] = 1.0
    """Fit only this random share of the eigenmodes, or of the points in the data basis."""
    true_parameters: dict[Name, Number] = Field(default_factory=dict)
    """The true values of fitted parameters, by their names. Others are as in the theory that makes
    the data, or 0."""
    contamination_parameters: tuple[Contamination, ...] = ()
    """New physics in the datasets that have `contamination`, whether or not it is fitted."""


def _dotted(content: Any) -> Any:
    """Let `parameters: {epochs: [...]}` stand for `parameters.epochs: [...]`."""
    if not isinstance(content, dict):
        return content
    flat: dict[Any, Any] = {}
    for key, value in content.items():
        is_block = isinstance(value, dict) and value
        flat |= {f"{key}.{k}": v for k, v in _dotted(value).items()} if is_block else {key: value}
    return flat


Values = Annotated[tuple[Any, ...], Field(min_length=1, max_length=MAX_VARIANTS)]


class Study(RuncardBlock):
    """What `n3fit closure` and `n3fit future` compare. Not an NNPDF block."""

    left_out: Names = ()
    """Datasets that are predicted but not fitted: names, or patterns such as `LHCB_*`."""
    vary: Annotated[dict[Name, Values], BeforeValidator(_dotted)] = Field(default_factory=dict)
    """Lists of values for keys such as `parameters.epochs`. Variant n takes entry n of each."""


def _alphas_values(name: str) -> tuple[float, ...]:
    """Return the central, upper and lower α_s of a name such as `alphas 0118 0120 0116`."""
    is_alphas = re.fullmatch(r"alphas( 0\d{3,4}){3}", name)
    return tuple(float(f"0.{digits[1:]}") for digits in name.split()[1:]) if is_alphas else ()


def _known_prescription(name: str) -> str:
    if values := _alphas_values(name):
        central, up, down = values
        if up <= central or abs(up + down - 2 * central) > 1e-9:
            raise ValueError("Give the central α_s, one above it, and one as far below it.")
    elif name not in (known := (*SCALE_PRESCRIPTIONS, *IHOU_PRESCRIPTIONS, POWER_PRESCRIPTION)):
        raise ValueError(
            f"This version does not support the prescription {name!r}. Choose from "
            f"{', '.join(known)} and one such as alphas 0118 0120 0116, or give its matrix as "
            "`user_covmat_path`."
        )
    return name


Prescription = Annotated[Name, AfterValidator(_known_prescription)]


class TheoryCovmatConfig(PowerCorrections):
    """A theory covariance, which is added to the experimental one."""

    point_prescriptions: Annotated[tuple[Prescription, ...], AsList] = ()
    """The scale variations `3 point`, `3f point`, `3r point`, `5 point`, `5bar point`, `7 point` or
    `9 point`; the incomplete higher orders `fhmruvv ihou`, `ad ihou`, `dis ihou`, `3pt missing` or
    `3pt hadronic`; `power corrections`, which the keys `pc_…` define; or `alphas 0118 0120 0116`,
    with the central, upper and lower α_s."""
    pdf: Name | None = None
    """The set with which the variations are computed. If unset, the t0 set."""
    unpolarized_bc: Name | None = None
    """In a polarised fit, the unpolarised set that goes with `pdf`."""
    use_thcovmat_in_fitting: Flag = True
    """Add it to the covariance of the χ²."""
    use_thcovmat_in_sampling: Flag = True
    """Add it to the covariance of the pseudodata."""
    user_covmat_path: Name | None = None
    """A matrix of your own, as a table in NNPDF's layout. See [paths](#paths)."""
    mult_factor: NonNegative = 1.0
    """A factor on your own matrix."""
    theoryids: tuple[Whole, ...] = ()
    """The theories with varied scales. If unset, NNPDF's or those with the same card. Not an NNPDF
    key."""

    @property
    def scale_prescriptions(self) -> list[str]:
        return [name for name in self.point_prescriptions if name in SCALE_PRESCRIPTIONS]

    @property
    def ihou_prescriptions(self) -> list[str]:
        return [name for name in self.point_prescriptions if name in IHOU_PRESCRIPTIONS]

    @property
    def has_power_corrections(self) -> bool:
        return POWER_PRESCRIPTION in self.point_prescriptions

    @property
    def alphas_values(self) -> tuple[float, ...]:
        """The central, upper and lower α_s of the prescription `alphas …`, if there is one."""
        return max(map(_alphas_values, self.point_prescriptions), default=())
