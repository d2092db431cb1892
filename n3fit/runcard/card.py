"""The whole runcard."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from n3fit.runcard.block import Block
from n3fit.runcard.inputs import (
    CutConstants,
    DataCuts,
    DatasetInput,
    FilterRule,
    IntegrabilitySets,
    PositivitySets,
    TheoryChoice,
)
from n3fit.runcard.methodology import NNPDF40_PARAMETERS, NNPDF_REQUIRED, Fitting, Parameters
from n3fit.runcard.scans import HyperscanConfig, KFold, Scan, TrialSpecs
from n3fit.runcard.studies import ClosureTest, Study, TheoryCovmatConfig
from n3fit.runcard.values import Count, Flag, NameOrFalse, Names, NonNegative, Positive, Seed, Text

SPLIT_EFFECT = (
    "Each replica trains on its own share of them, which makes the error bands too wide: by a "
    "third in a global fit, and by more with fewer data."
)


def _weights_file_name(name: str | None) -> str | None:
    if name is None:
        return None
    if not re.fullmatch(r"\w[\w.+ -]{0,99}", name):
        raise ValueError(
            f"{name!r} is not a plain file name such as weights.h5."
            " The file goes into each replica's folder."
        )
    return name if name.endswith(".weights.h5") else f"{PurePosixPath(name).stem}.weights.h5"


class Runcard(Block):
    """Everything that defines a fit. Make one with `load_runcard` or `parse_runcard`."""

    description: Text = ""
    """A remark for readers."""
    dataset_inputs: Annotated[tuple[DatasetInput, ...], Field(min_length=1)]
    theory: TheoryChoice
    datacuts: DataCuts = DataCuts()
    added_filter_rules: tuple[FilterRule, ...] = ()
    """Cuts on top of the default ones."""
    filter_rules: tuple[FilterRule, ...] | None = None
    """Cuts that replace all the default ones."""
    drop_internal_rules: Names = ()
    """Datasets whose own default cuts are dropped."""
    filter_defaults: CutConstants | None = None
    """Constants that replace those of `datacuts`."""
    positivity: PositivitySets = PositivitySets()
    integrability: IntegrabilitySets = IntegrabilitySets()
    parameters: Parameters = NNPDF40_PARAMETERS
    fitting: Fitting = Fitting()

    validation: Literal["mirrored", "split"] = "mirrored"
    """What a replica looks back on: all the data with the opposite fluctuation, or a share that it
    does not train on. If unset, it is `split` with `diagonal_frac`, `diagonal_basis: false`,
    `same_trvl_per_replica: true` or `genrep: false`. Not an NNPDF key."""
    trvlseed: Seed = 1
    """Seed of the split into training and validation."""
    nnseed: Seed = 2
    """Seed of the first weights and exponents."""
    mcseed: Seed = 3
    """Seed of the pseudodata."""
    genrep: Flag = True
    """Fit pseudodata. If false, every replica fits the central data."""
    same_trvl_per_replica: Flag = False
    """Give every replica the same split."""

    diagonal_basis: Flag = True
    """Split the eigenmodes of the correlation matrix. If false, split each dataset's points."""
    diagonal_frac: Annotated[Positive, Field(le=1)] = 0.75
    """Share of the eigenmodes that a split trains on."""
    threshold: NonNegative = 0.0
    """Eigenmodes with an eigenvalue below this are left out."""
    metadata_group: Literal["experiment", "nnpdf31_process", "custom_group", "ALL"] = "experiment"
    """How datasets are grouped outside the diagonal basis."""

    use_t0_sampling: Flag = True
    """Draw pseudodata from the t0 covariance, not the experimental one."""
    separate_multiplicative: Flag = False
    """Draw multiplicative uncertainties as factors on the data."""
    resample_negative_pseudodata: Flag = False
    """Draw again until no point is negative, asymmetries apart."""

    save: Annotated[NameOrFalse, AfterValidator(_weights_file_name)] = None
    """File name for each replica's weights. Its ending becomes `.weights.h5`."""
    load: NameOrFalse = None
    """A weights file from which every replica starts."""
    load_weights_from_fit: NameOrFalse = None
    """A fit from whose saved weights the replicas start, each from its namesake."""

    exact_tables: Flag = False
    """Train on the exact FK tables throughout, not the compressed ones. Not an NNPDF key."""
    parallel_models: Flag = True
    """Accepted, with no effect: a range of replicas always trains together."""
    double_precision: Flag = False
    """Train in 64-bit floats."""
    maxcores: Count | None = None
    """Largest number of cores to use."""
    debug: Flag = False
    """Accepted, with no effect: the three seeds always fix every draw."""
    tensorboard: Any = None
    """Accepted, with no effect."""
    lhagrid: Any = None
    """Accepted, with no effect."""

    hyperscan_config: HyperscanConfig | None = None
    kfold: KFold | None = None
    scan: Scan | None = None
    trial_specs: TrialSpecs | None = None
    closuretest: ClosureTest | None = None
    study: Study | None = None
    theorycovmatconfig: TheoryCovmatConfig | None = None

    @property
    def closure(self) -> ClosureTest | None:
        """`closuretest`, if it acts."""
        return self.closuretest if self.closuretest and self.closuretest.fakedata else None

    @property
    def scan_settings(self) -> Scan:
        return self.scan or Scan()

    @property
    def has_weights(self) -> bool:
        return any(entry.weight != 1 for entry in self.dataset_inputs)

    @property
    def has_theory_covariance(self) -> bool:
        config = self.theorycovmatconfig
        return bool(config and (config.point_prescriptions or config.user_covmat_path))

    def with_whole_parameters(self) -> "Runcard":
        """Return it with the keys that NNPDF requires in `parameters` spelt out.

        What a later change leaves unset then stays unset, and does not become NNPDF4.0's.
        """
        values = {key: getattr(self.parameters, key) for key in (*NNPDF_REQUIRED, "threshold_chi2")}
        return self.model_copy(update={"parameters": self.parameters.model_copy(update=values)})

    def split_keys(self) -> list[str]:
        """Return the settings with which this card asks for a split, `validation` apart."""
        asks = {
            "`diagonal_frac`": "diagonal_frac" in self.model_fields_set,
            "`diagonal_basis: false`": not self.diagonal_basis,
            "`same_trvl_per_replica: true`": self.same_trvl_per_replica,
            "`genrep: false`": not self.genrep,
        }
        return [key for key, is_given in asks.items() if is_given]

    def notes(self) -> list[str]:
        """Return remarks on valid settings that may not do what their author expects."""
        return [*self.band_notes(), *self._idle_split_notes(), *self._other_notes()]

    def band_notes(self) -> list[str]:
        """Return what the settings do to the error bands, where these are not faithful."""
        config = self.theorycovmatconfig
        if not self.genrep:
            return [
                "With `genrep: false` all replicas fit the same data, so their spread is no "
                "uncertainty: it shows only the splits and the first weights."
            ]
        notes = []
        if self.validation == "split" and not self._trains_on_all():
            is_named = "validation" in self.model_fields_set
            cause = "" if is_named else f", because of {' and '.join(self.split_keys())}"
            effect = (
                "All replicas train on the same share of the data, so the PDF is less precise than "
                "the data allow."
                if self.same_trvl_per_replica
                else SPLIT_EFFECT
            )
            notes.append(
                f"The data are split for validation{cause}. {effect} For faithful bands from "
                "all the data, set `validation: mirrored` and fit into a new folder."
            )
        if config and self.has_theory_covariance and not config.use_thcovmat_in_sampling:
            notes.append(
                "With `use_thcovmat_in_sampling: false` the bands lack the theory uncertainty."
            )
        return notes

    def _trains_on_all(self) -> bool:
        if self.parameters.fixed_length:
            return True
        if self.diagonal_basis:
            return self.diagonal_frac == 1
        return all(each.frac == 1 for each in self.dataset_inputs)

    def _idle_split_notes(self) -> list[str]:
        diagonal = self.diagonal_basis
        fracs = [each.frac for each in self.dataset_inputs if "frac" in each.model_fields_set]
        unused_fracs = [frac for frac in fracs if frac != self.diagonal_frac]
        if self.validation == "mirrored":
            idle = [key for key in self.split_keys() if "diagonal_basis" not in key]
            if unused_fracs:
                idle.append("`frac`")
            return [
                f"{key} has no effect with `validation: mirrored`, which trains on all the data."
                for key in idle
            ]
        remarks = {
            f"`frac` has no effect in the diagonal basis, where `diagonal_frac` = "
            f"{self.diagonal_frac} is trained on; it differs for {len(unused_fracs)} of the "
            "datasets. Set `diagonal_basis: false` to use `frac`.": diagonal and unused_fracs,
            "`diagonal_frac` has no effect with `diagonal_basis: false`: set each `frac`.": (
                not diagonal and self.diagonal_frac != Runcard.model_fields["diagonal_frac"].default
            ),
            "All data are trained on, so stopping follows the training loss.": (
                self._trains_on_all() and not self.parameters.fixed_length
            ),
        }
        return [remark for remark, applies in remarks.items() if applies]

    def _other_notes(self) -> list[str]:
        parameters, cuts = self.parameters, self.datacuts
        remarks = {
            "No `positivity` sets are given, so positivity is not imposed.": (
                not self.positivity.posdatasets
            ),
            "`parameters` has all of NNPDF's required keys and no `positivity`, so λ starts at 1 "
            "as it does there, not at NNPDF4.0's 184.8.": (
                self.positivity.posdatasets and "positivity" not in parameters.model_fields_set
            ),
            "`cuts_intersection_spec` has no effect without `use_cuts: fromintersection`.": (
                cuts.cuts_intersection_spec and cuts.use_cuts != "fromintersection"
            ),
            f"`filter_defaults` overrides `datacuts`: q2min = {cuts.q2min}, w2min = {cuts.w2min}, "
            f"maxTau = {cuts.maxTau}.": self.filter_defaults,
            "`dropout` has no effect with fewer than two hidden layers.": (
                parameters.dropout and len(parameters.nodes_per_layer) < 3
            ),
            "`regularizer_args` has no effect without `regularizer: l1_l2`.": (
                parameters.regularizer != "l1_l2"
                and any(parameters.regularizer_args.model_dump().values())
            ),
            "A fit does not read `study`: use `n3fit closure` or `n3fit future`.": self.study,
            "`closuretest` has no effect without `fakedata: true`: the real data are fitted.": (
                self.closuretest and self.closuretest.fakepdf and not self.closure
            ),
            "The fake data lack the theory uncertainty that the pseudodata have, so the bands will "
            "seem too wide. Set `closuretest.theory_noise: true`.": (
                self.has_theory_covariance
                and self.closure
                and self.closure.fakenoise
                and not self.closure.theory_noise
            ),
            "`mult_factor` has no effect without `user_covmat_path`.": (
                (config := self.theorycovmatconfig)
                and config.mult_factor != 1
                and not config.user_covmat_path
            ),
            "`hyperscan_config`, `kfold` and `scan` are for scans: a fit uses `parameters`.": (
                self.hyperscan_config or self.kfold or self.scan
            ),
        }
        return [remark for remark, applies in remarks.items() if applies]
