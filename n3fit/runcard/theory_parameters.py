"""The keys of the theory's parameters: any parameter, power corrections, and SMEFT coefficients."""

import re
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from n3fit.runcard.block import (
    AsList,
    Name,
    Names,
    NonNegative,
    Number,
    Positive,
    RuncardBlock,
    Whole,
)

#: The most parameters of one list, and the most nodes of one H.
MAX_PARAMETERS, MAX_NODES = 200, 30
#: Each function H of the power corrections, and the variable that it depends on.
POWER_CORRECTIONS = {
    "f2p": "x", "f2d": "x", "dis_cc": "x",
    "Hj": "y", "H2j_ystar": "ystar", "H2j_ymax": "ymax", "H2j_yb": "yb",
}  # fmt: skip


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,39}", name):
        raise ValueError(f"{name!r} is no plain name. Use up to 40 letters, digits and _.")
    return name


def _one_for_all(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _trimmed_keys(value: Any) -> Any:
    """SIMUnet's runcards have operators such as 'Olq1 '."""
    return {str(k).strip(): v for k, v in value.items()} if isinstance(value, dict) else value


ParameterName = Annotated[Name, AfterValidator(_plain_name)]
ByDataset = dict[Name, Annotated[tuple[Number, ...], BeforeValidator(_one_for_all)]]
Operators = Annotated[dict[Name, Number], BeforeValidator(_trimmed_keys)]
EftOrder = Literal["EFT_LO", "EFT_NLO"]


class GaussianPrior(RuncardBlock):
    """What is known of a parameter before the fit. Each replica draws its own centre."""

    width: Positive
    """Its standard deviation."""
    centre: Number | None = None
    """Its mean. If unset, the value in the fit's theory, or else 0."""


class TheoryParameter(RuncardBlock):
    """A parameter θ that is fitted together with the PDF. Not an NNPDF block."""

    name: ParameterName
    """Without `factors` and `shifts` it is a key of the theory card, such as `alphas`. The
    predictions are then interpolated between theories that differ only in that key."""
    prior: GaussianPrior | None = None
    value: Number | None = None
    """Hold it at this value, and do not fit it."""
    theoryids: tuple[Whole, ...] = ()
    """The theories to interpolate between. If unset, those that are installed."""
    factors: ByDataset = Field(default_factory=dict)
    """For each dataset K, such that its predictions become T (1 + θK). Give one number, or one for
    each point before cuts."""
    shifts: ByDataset = Field(default_factory=dict)
    """The same for S, such that they become T + θS."""

    @property
    def is_interpolated(self) -> bool:
        return not (self.factors or self.shifts)


class PowerCorrection(RuncardBlock):
    """A function H, which is linear between its nodes."""

    nodes: Annotated[tuple[Number, ...], Field(min_length=2, max_length=MAX_NODES)]
    """The ascending values of x, or of the rapidity."""
    yshift: tuple[NonNegative, ...]
    """The prior width of H at each node: in GeV² for DIS, and in GeV for jets. 0 fixes H at 0."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.yshift) != len(self.nodes):
            raise ValueError(f"Give one `yshift` for each of the {len(self.nodes)} `nodes`.")
        if any(low >= high for low, high in pairwise(self.nodes)):
            raise ValueError("The `nodes` must ascend.")
        return self


def _known_functions(functions: dict[str, PowerCorrection]) -> dict[str, PowerCorrection]:
    if unknown := functions.keys() - POWER_CORRECTIONS.keys():
        raise ValueError(f"{min(unknown)!r} is not one of {', '.join(POWER_CORRECTIONS)}.")
    return functions


class PowerCorrections(RuncardBlock):
    """Power corrections whose H are fitted, replica by replica. Not an NNPDF block."""

    pc_parameters: Annotated[dict[Name, PowerCorrection], AfterValidator(_known_functions)] = Field(
        default_factory=dict
    )
    """The functions H, by the names `f2p`, `f2d`, `dis_cc`, `Hj`, `H2j_ystar`, `H2j_ymax` and
    `H2j_yb`. With `H2j_yb`, all dijets share one H(y*, y_b): its nodes are the pairs of those of
    `H2j_ystar` and `H2j_yb`, and its widths are the products of theirs."""
    pc_included_procs: Annotated[
        tuple[Literal["DIS NC", "DIS CC", "JETS", "DIJET"], ...], AsList
    ] = ("DIS NC", "DIS CC", "JETS", "DIJET")
    """The processes that have power corrections. NNPDF has no default."""
    pc_excluded_datasets: Names = ()
    """Datasets of those processes that have none. NNPDF has no default."""


class WilsonCoefficient(RuncardBlock):
    """A coefficient of the SMEFT."""

    name: ParameterName
    """Its name, which is also that of its operator unless there is a `linear_combination`."""
    linear_combination: Operators = Field(default_factory=dict)
    """How much of each operator it stands for."""

    @property
    def operators(self) -> dict[str, float]:
        return self.linear_combination or {self.name: 1.0}


class SimuParameter(WilsonCoefficient):
    """A coefficient of the SMEFT that is fitted, as in SIMUnet. Predictions are linear in it."""

    prior: GaussianPrior | None = None
    """Not a SIMUnet key."""
    scale: Any = None
    """Accepted, with no effect: the steps follow from the data's sensitivity."""
    initialisation: Any = None
    """Accepted, with no effect: the solver chooses where a replica starts."""


class Contamination(WilsonCoefficient):
    """A coefficient of the SMEFT in the fake data, as in SIMUnet."""

    value: Number
    """Its true value."""
