"""The keys that say what is fitted: datasets, cuts, theory and constraints."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field

from n3fit.runcard.block import (
    Flag,
    Name,
    Names,
    NonNegative,
    Positive,
    RuncardBlock,
    Seed,
    Share,
    Text,
    Whole,
)
from n3fit.runcard.theory_parameters import EftOrder


class DatasetInput(RuncardBlock):
    """One dataset to fit."""

    dataset: Name
    """Its name in `nnpdf-data` or in a folder of your own. Old names are translated."""
    folder: Name | None = None
    """A commondata folder that is searched first, as `add_measurement` writes. Not an NNPDF key."""
    frac: Share = 1.0
    """Share of its points used for training. No effect in the diagonal basis."""
    variant: Names = ()
    """A variant of the dataset, or several, applied in order."""
    cfac: Names = ()
    """C-factors that multiply its predictions."""
    weight: Positive = 1.0
    """Factor on its χ²."""
    custom_group: Text = "unset"
    """Its group under `metadata_group: custom_group`."""
    sys: Text | None = None
    """Obsolete choice of systematics for an old name. Excludes `variant`."""
    simu_fac: EftOrder | None = None
    """The factors with which `simu_parameters` act on it. A SIMUnet key, as are the next two."""
    contamination: EftOrder | None = None
    """The factors with which `contamination_parameters` act on its fake data."""
    use_fixed_predictions: Flag = False
    """It needs no PDF: its predictions are `SM_fixed` in its file of factors."""

    @property
    def has_simu_factors(self) -> bool:
        return bool(self.simu_fac or self.contamination or self.use_fixed_predictions)


class CutConstants(RuncardBlock):
    """The constants that cut rules can use."""

    q2min: NonNegative = 3.49
    """DIS points need Q² above this, in GeV²."""
    w2min: NonNegative = 12.5
    """DIS points need W² = Q²(1−x)/x above this, in GeV²."""
    maxTau: NonNegative = 0.08
    """Fixed-target Drell-Yan points need M²/s at most this."""


class CutTheory(RuncardBlock):
    """A theory under whose cuts a point must pass."""

    theoryid: Whole | None = None
    """The theory's number. If unset, the fit's."""
    pdf: Name | None = None
    """For `fromsimilarpredictions`: the LHAPDF set whose central member makes the predictions."""
    dataset_inputs: tuple[DatasetInput, ...] = ()
    """For `fromsimilarpredictions`: each dataset's `cfac` and `variant`. If unset, the fit's."""


class DataCuts(CutConstants):
    """Cuts, and the PDF set for the t0 covariance."""

    t0pdfset: Name | None = None
    """The LHAPDF set or earlier fit that scales multiplicative uncertainties. If unset, short
    fits find one."""
    use_cuts: Literal["internal", "fromintersection", "fromsimilarpredictions"] = "internal"
    """Cut under the fit's own theory, or under all of `cuts_intersection_spec`, or also where the
    two theories of that list predict too differently."""
    cuts_intersection_spec: tuple[CutTheory, ...] = ()
    """The theories for `fromintersection`, or the two for `fromsimilarpredictions`."""
    cut_similarity_threshold: Positive | None = None
    """A point is kept if the two predictions differ by less than this times its uncertainty."""
    do_not_require_similarity_for: Names = ()
    """Datasets that `fromsimilarpredictions` cuts only under the fit's own theory."""
    pdf: Name | None = None
    """The `pdf` of `cuts_intersection_spec` and `theorycovmatconfig`, where these name none."""
    unpolarized_bc: Name | None = None
    """In a polarised fit, the LHAPDF set or the fit that the unpolarised legs of tables take."""

    @property
    def specs(self) -> tuple[CutTheory, ...]:
        """The entries of `cuts_intersection_spec`, if the cuts use them."""
        return () if self.use_cuts == "internal" else self.cuts_intersection_spec

    @property
    def similarity_specs(self) -> tuple[CutTheory, ...]:
        """The same, if the cuts compare their predictions."""
        return self.specs if self.use_cuts == "fromsimilarpredictions" else ()


def _order_condition(condition: str) -> str:
    if not re.fullmatch(r"(N*|N[0-9])LO[-+!]?", condition):
        raise ValueError(f"{condition!r} is not an order such as NLO, N2LO, NNLO+, NNLO- or NLO!.")
    return condition


def _zero_or_one_as_flag(value: Any) -> Any:
    """Theory cards write IC as 0 or 1, so rules may too."""
    return bool(value) if value in (0, 1) else value


class FilterRule(RuncardBlock):
    """A cut. A point is kept if every rule that applies to it holds."""

    rule: Name
    """An expression in the point's kinematics, such as `x > 0.1`."""
    dataset: Name | None = None
    """The rule applies to this dataset."""
    process_type: Name | None = None
    """The rule applies to this process type. `DIS_ALL` means every DIS type."""
    local_variables: dict[Name, Text] = Field(default_factory=dict)
    """Expressions that the rule can use by name, evaluated in order."""
    PTO: Annotated[Name, AfterValidator(_order_condition)] | None = None
    """Only at this order (`NNLO`), from it up (`NNLO+`), below it (`NNLO-`) or off it (`NNLO!`)."""
    FNS: Name | None = None
    """Only in this flavour-number scheme, such as `FONLL-C`."""
    IC: Annotated[Flag, BeforeValidator(_zero_or_one_as_flag)] | None = None
    """Only with (true) or without (false) fitted charm."""
    reason: Text | None = None
    """A remark for readers."""


class TheoryChoice(RuncardBlock):
    """The FK tables that turn PDFs into predictions."""

    theoryid: Whole
    """The theory's number: its tables are in `theories/theory_<id>`."""
    t0theoryid: Whole | None = None
    """The theory for t0 predictions, if it is not `theoryid`."""


class ConstraintSet(RuncardBlock):
    """Pseudo-observables that a Lagrange multiplier λ constrains."""

    dataset: Name
    """The set's name. Old names are translated."""
    maxlambda: Positive = Field(validation_alias=AliasChoices("maxlambda", "poslambda"))
    """The λ that the last epoch reaches. Also spelled `poslambda`."""


class PositivitySets(RuncardBlock):
    """Predictions that must not be negative."""

    posdatasets: tuple[ConstraintSet, ...] = ()
    """The positivity sets. Without any, positivity is not imposed."""


class PositivityBound(RuncardBlock):
    """The bound |Δf| ≤ f + `n_std` σ of a polarised fit."""

    unpolarized_bc: Name | None = None
    """The set that gives f and σ. It is the one of `datacuts`, so one of the two keys is enough."""
    n_std: NonNegative = 0.0
    """By how many standard deviations of f the bound is loosened."""


class Photon(RuncardBlock):
    """The photon of a QED fit, from the LUXqed formula."""

    luxset: Name
    """The set of replicas, or the earlier fit, whose member k gives the photon of replica k."""
    additional_errors: Flag = False
    """Also vary the formula's other inputs, by members 101 to 107 of the set
    `LUXqed17_plus_PDF4LHC15_nnlo_100`."""
    luxseed: Seed = 0
    """Seed of those variations."""
    eps_base: Any = None
    """Accepted, with no effect: the integrals have a fixed grid."""
    compute_in_setupfit: Any = None
    """Accepted, with no effect: the photons are computed once, and kept in the cache."""


class IntegrabilitySets(RuncardBlock):
    """Predictions that must vanish at small x."""

    integdatasets: tuple[ConstraintSet, ...] = ()
    """The integrability sets."""
