"""What a table computes: a DIS observable, a parton density, or a Drell–Yan cross section.

A theory card defines tables under `tables`, and `definitions.yaml` does so for the datasets that
n3fit knows. docs/building.md lists the keys.
"""

import functools
import itertools
import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PositiveFloat,
    PositiveInt,
    Tag,
    TypeAdapter,
    field_validator,
    model_validator,
)

from n3fit.building.quadrature import TABLE_X_MIN
from n3fit.flavours import EVOLUTION, PARTONS
from n3fit.yaml_files import read_mapping

BEAMS = {"electron": 11, "positron": -11, "neutrino": 12, "antineutrino": -12}
STRUCTURE_FUNCTIONS = ("F2", "FL", "F3")
#: These are computed as they are, while yadism's hold a factor 2x.
WITHOUT_2X = ("F1", "g1")
#: yadism's cross sections, with the currents for which each is defined.
CROSS_SECTIONS = {
    **dict.fromkeys(("XSHERANC", "XSHERANCAVG"), ("NC", "EM")),
    **dict.fromkeys(("XSHERACC", "XSCHORUSCC", "XSNUTEVCC", "XSNUTEVNU", "XSFPFCC"), ("CC",)),
}
FLAVOURS = ("total", "light", "charm", "bottom")
#: What a Drell–Yan table can be binned in, or cut on.
Variable = Literal["mass", "rapidity", "abs_rapidity", "eta", "abs_eta", "pt"]
MAX_BINS = 2000
#: A neutron has the partons of a proton, with u and d swapped.
ISOSPIN_PARTNERS = {1: 2, 2: 1, -1: -2, -2: -1}
#: Z/A of targets, which are mixtures of free nucleons. That of iron is NuTeV's average.
TARGETS = {
    "proton": 1.0, "neutron": 0.0, "isoscalar": 0.5, "iron": 23.403 / 49.618, "lead": 82 / 208,
}  # fmt: skip


def _share(target: Any) -> Any:
    if isinstance(target, str) and target not in TARGETS:
        raise ValueError(f"give Z/A or one of {', '.join(TARGETS)}")
    return TARGETS[target] if isinstance(target, str) else target


#: Z/A, which may be given as one of `TARGETS`.
ProtonShare = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)]


class _Definition(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    #: The number of points in this table, if its dataset is spread over several.
    bins: PositiveInt | None = None

    def recorded(self) -> dict[str, Any]:
        """Return the keys, less those of polarisation if they are idle, as older tables have it."""
        keys = self.model_dump()
        return {k: value for k, value in keys.items() if value or k not in ("d_wave", "polarised")}


class Scattering(_Definition):
    """A DIS observable, by its name in yadism, such as `F2_total` or `XSNUTEVCC_charm`."""

    observable: str
    current: Literal["NC", "EM", "CC"] = "NC"
    beam: Literal["electron", "positron", "neutrino", "antineutrino"] = "electron"
    target: ProtonShare = 1.0
    #: Only this quark couples to the photon, as in positivity observables.
    charge: Literal["up", "down", "strange", "charm"] | None = None
    #: False leaves out the target-mass corrections, whatever the theory says.
    target_mass: bool = True
    #: The kinematic variable that holds Bjorken x.
    x: str = "x"
    #: The probability ω_D of the deuteron's D wave, which multiplies g1 by 1 − 3ω_D/2.
    d_wave: Annotated[float, Field(ge=0, le=0.2)] = 0.0

    @model_validator(mode="after")
    def _known(self) -> Self:
        kinds = (*STRUCTURE_FUNCTIONS, *WITHOUT_2X, *CROSS_SECTIONS)
        if self.kind not in kinds or self.flavour not in FLAVOURS:
            raise ValueError(
                f"`observable` must be one of {', '.join(kinds)}, then _ and one of "
                f"{', '.join(FLAVOURS)}"
            )
        if self.kind in CROSS_SECTIONS and self.current not in CROSS_SECTIONS[self.kind]:
            raise ValueError(f"{self.kind} needs `current: {CROSS_SECTIONS[self.kind][0]}`")
        if self.charge and self.current == "CC":
            raise ValueError("`charge` is for neutral currents")
        if self.polarised and self.current == "CC":
            raise ValueError("g1 is computed only for `current: NC` or `EM`")
        if self.d_wave and not (self.polarised and self.target == TARGETS["isoscalar"]):
            raise ValueError("`d_wave` is for the deuteron's g1, with `target: isoscalar`")
        return self

    @property
    def polarised(self) -> bool:
        return self.kind == "g1"

    @property
    def kind(self) -> str:
        return self.observable.partition("_")[0]

    @property
    def flavour(self) -> str:
        return self.observable.partition("_")[2] or "total"

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.x, "Q2", "y") if self.kind in CROSS_SECTIONS else (self.x, "Q2")


class Density(_Definition):
    """xf itself, for a parton such as `ubar` or a combination such as `t8`."""

    variables: ClassVar[tuple[str, ...]] = ("x", "Q2")
    parton: str
    #: True gives xΔf.
    polarised: bool = False

    @field_validator("parton")
    @classmethod
    def _known(cls, name: str) -> str:
        names = dict.fromkeys([*PARTONS, *EVOLUTION])
        if name not in names:
            raise ValueError(f"must be one of {', '.join(names)}")
        return name


class DrellYan(BaseModel):
    """A proton beam along +z makes a lepton pair. All variables are in the centre-of-mass frame."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    #: `Z` is γ*/Z.
    process: Literal["Z", "photon", "W+", "W-"]
    #: In GeV, per nucleon.
    sqrts: Annotated[float, Field(gt=0, le=1e5)]
    target: Literal["antiproton"] | ProtonShare = 1.0
    #: The edges in each variable; the last one runs fastest.
    binning: Annotated[dict[Variable, tuple[float, ...]], Field(min_length=1)]
    #: The range of each variable, where None is open. `eta` and `pt` cut every charged lepton.
    cuts: dict[Variable, tuple[float | None, float | None]] = {}
    #: Whether to divide by the bins' widths.
    differential: bool = True
    #: A fixed μF in GeV, in place of the pair's mass.
    scale: PositiveFloat | None = None
    #: The photon's coupling, by default that of the G_μ scheme; and the widths in GeV.
    alpha: Annotated[float, Field(gt=0.005, lt=0.01)] | None = None
    width: PositiveFloat | None = None
    #: Moves the boson's pole, in GeV. The couplings and the sampled points stay.
    mass_shift: Annotated[float, Field(ge=-2, le=2)] = 0.0
    k_factors: PositiveFloat | tuple[PositiveFloat, ...] = 1.0
    #: The relative Monte Carlo error that every bin should reach.
    precision: Annotated[float, Field(gt=0, lt=1)] = 0.002
    #: False makes only the grid.
    fk_table: bool = True

    @field_validator("target", mode="wrap")
    @classmethod
    def _one_message(cls, target: Any, validate: Any) -> Any:
        try:
            return validate(target)
        except ValueError:
            raise ValueError(f"give antiproton, {', '.join(TARGETS)} or Z/A") from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, edges in self.binning.items():
            if len(edges) < 2 or any(a >= b for a, b in itertools.pairwise(edges)):
                raise ValueError(f"binning.{name} must list two or more rising edges")
            if edges[0] < 0 and name not in ("rapidity", "eta"):
                raise ValueError(f"binning.{name} cannot be negative")
        if self.bins > MAX_BINS:
            raise ValueError(f"there are {self.bins} bins, and the limit is {MAX_BINS}")
        if isinstance(self.k_factors, tuple) and len(self.k_factors) != self.bins:
            raise ValueError(f"k_factors must be one number, or one for each of {self.bins} bins")
        low, high = self.masses
        if low <= 0:
            raise ValueError("give a least `mass` or `pt` under `cuts`, since PDFs start at Q0")
        for name in {*self.cuts, *self.binning}:
            if self.range(name)[0] >= self.range(name)[1] or low >= high:
                raise ValueError("no event can pass the cuts and be in a bin: check them and sqrts")
        if self.least_x < TABLE_X_MIN:
            raise ValueError(f"x would go below {TABLE_X_MIN:g}: cut `mass` or `rapidity`")
        return self

    @property
    def is_w(self) -> bool:
        return self.process.startswith("W")

    @property
    def bins(self) -> int:
        return math.prod(len(edges) - 1 for edges in self.binning.values())

    def cut(self, name: Variable) -> tuple[float, float]:
        """Return the values that pass the cut."""
        low, high = self.cuts.get(name, (None, None))
        return -math.inf if low is None else low, math.inf if high is None else high

    def range(self, name: Variable) -> tuple[float, float]:
        """Return the values that pass the cut and lie in some bin."""
        (low, high), edges = self.cut(name), self.binning.get(name, (-math.inf, math.inf))
        return max(low, edges[0]), min(high, edges[-1])

    @property
    def masses(self) -> tuple[float, float]:
        """The range of the pair's mass. At leading order it is at least twice a lepton's pT."""
        low, high = self.range("mass")
        return max(low, 2 * self.range("pt")[0], 0), min(high, self.sqrts)

    @property
    def rapidities(self) -> tuple[float, float]:
        (low, high), most = self.range("rapidity"), self.range("abs_rapidity")[1]
        return max(low, -most), min(high, most)

    @property
    def least_x(self) -> float:
        root = self.masses[0] / self.sqrts
        return max(root**2, root * math.exp(-max(map(abs, self.rapidities))))

    @property
    def accuracy(self) -> str:
        return "leading order" + ("" if self.k_factors == 1 else ", times K-factors")


def _kind(entry: Any) -> str:
    """Tell from its keys what an entry of `tables` defines, so that errors concern that alone."""
    keys = entry if isinstance(entry, dict) else {}
    if "process" in keys:
        return "<drell-yan>"
    return "<density>" if "parton" in keys else "<scattering>"


Definition = Annotated[
    Annotated[Scattering, Tag("<scattering>")]
    | Annotated[Density, Tag("<density>")]
    | Annotated[DrellYan, Tag("<drell-yan>")],
    Discriminator(_kind),
]


@functools.cache
def known_datasets() -> dict[str, dict[str, Scattering | Density]]:
    """Return the definitions of the known datasets' tables, by dataset and then by table."""
    content = read_mapping(Path(__file__).with_name("definitions.yaml"))
    return TypeAdapter(dict[str, dict[str, Scattering | Density]]).validate_python(content)
