"""What a Drell–Yan table computes, as a theory card's `tables` says it."""

import itertools
import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, field_validator, model_validator

from n3fit.building.nodes import X_MIN
from n3fit.building.targets import Share

Variable = Literal["mass", "rapidity", "abs_rapidity", "eta", "abs_eta", "pt"]
MAX_BINS = 2000


class DrellYan(BaseModel):
    """A proton beam along +z makes a lepton pair. All variables are in the centre-of-mass frame."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    #: `Z` is γ*/Z.
    process: Literal["Z", "photon", "W+", "W-"]
    #: In GeV, per nucleon.
    sqrts: Annotated[float, Field(gt=0, le=1e5)]
    target: Literal["antiproton"] | Share = 1.0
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
            raise ValueError(
                "give proton, antiproton, neutron, isoscalar, iron, lead or Z/A"
            ) from None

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
                raise ValueError(
                    "no event can pass the cuts and lie in a bin: check them and sqrts"
                )
        if self.least_x < X_MIN:
            raise ValueError(f"x would go below {X_MIN:g}: raise the least mass, or cut `rapidity`")
        return self

    @property
    def is_w(self) -> bool:
        return self.process.startswith("W")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.binning.values())

    @property
    def bins(self) -> int:
        return math.prod(self.shape)

    def cut(self, name: Variable) -> tuple[float, float]:
        low, high = self.cuts.get(name, (None, None))
        return -math.inf if low is None else low, math.inf if high is None else high

    def range(self, name: Variable) -> tuple[float, float]:
        """Return the values that pass the cut and lie in some bin."""
        (low, high), edges = self.cut(name), self.binning.get(name, (-math.inf, math.inf))
        return max(low, edges[0]), min(high, edges[-1])

    @property
    def masses(self) -> tuple[float, float]:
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
