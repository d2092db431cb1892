"""The schema of a whole runcard.

The keys are NNPDF's, unless their description says otherwise. The blocks are defined beside this
file: what is fitted in inputs.py, and how in methodology.py; scans in scans.py; closure tests and
theory covariances in studies.py. The docstring of each key is also its entry in docs/runcard.md.

Stored fits hold the keys that their runcards set. So a default may change only with a new version
of their format, which `folder_formats.py` tells from the old.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from n3fit.runcard.block import (
    Count,
    Flag,
    NameOrFalse,
    Names,
    NonNegative,
    Positive,
    RuncardBlock,
    Seed,
    Text,
)
from n3fit.runcard.inputs import (
    CutConstants,
    DataCuts,
    DatasetInput,
    FilterRule,
    IntegrabilitySets,
    Photon,
    PositivityBound,
    PositivitySets,
    TheoryChoice,
)
from n3fit.runcard.methodology import NNPDF40_PARAMETERS, NNPDF_REQUIRED, Fitting, Parameters
from n3fit.runcard.notes import all_notes, band_notes
from n3fit.runcard.scans import HyperscanConfig, KFold, ScanConfig, TrialSpecs
from n3fit.runcard.studies import ClosureTest, Study, TheoryCovmatConfig
from n3fit.runcard.theory_parameters import (
    MAX_PARAMETERS,
    PowerCorrections,
    SimuParameter,
    TheoryParameter,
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


@dataclass(frozen=True)
class Origin:
    """What is known of a runcard beyond its keys. Two runcards that differ only in it are equal."""

    #: The folder of its file, in which relative paths may start.
    folder: Path | None = field(default=None, compare=False)
    #: The keys that were passed over.
    dead_keys: tuple[str, ...] = field(default=(), compare=False)
    #: The old keys that were read as their successors.
    old_keys: tuple[str, ...] = field(default=(), compare=False)
    #: For a text that it has from the runcards that it extends, their folders.
    inherited: dict[str, tuple[Path, ...]] = field(default_factory=dict, compare=False)
    #: True if its file alone is not the whole runcard, as NNPDF would read it.
    is_composed: bool = field(default=False, compare=False)
    #: The file that `--set` changed, which still names the runcard and its results.
    stands_for: Path | None = field(default=None, compare=False)


class Runcard(RuncardBlock):
    """Everything that defines a fit. Make one with `load_runcard` or `parse_runcard`.

    Each key of the runcard is an attribute, with its default filled in. A `Runcard` is immutable.

    Example:
        >>> from n3fit import load_runcard
        >>> card = load_runcard("quickstart")
        >>> card
        Runcard(datasets=11, theoryid=90000001)
        >>> card.parameters.nodes_per_layer, card.datacuts.q2min
        ((25, 20, 8), 3.49)
    """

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
    """Datasets for which the default cuts that name them are dropped."""
    filter_defaults: CutConstants | None = None
    """Constants that replace those of `datacuts`."""
    positivity: PositivitySets = PositivitySets()
    integrability: IntegrabilitySets = IntegrabilitySets()
    parameters: Parameters = NNPDF40_PARAMETERS
    fitting: Fitting = Fitting()
    positivity_bound: PositivityBound | None = None
    fiatlux: Photon | None = None

    solver: Literal["look-back", "gauss-newton"] = "look-back"
    """How the weights are found: by gradient descent with look-back stopping, or by minimising χ²
    plus a prior with Gauss–Newton steps. Not an NNPDF key."""
    validation: Literal["mirrored", "split"] = "mirrored"
    """The data that decide when a replica stops: all the data with the opposite fluctuation, or a
    share that it does not train on. If unset, it is `split` with `diagonal_frac`,
    `diagonal_basis: false`, `same_trvl_per_replica: true` or `genrep: false`. Not an NNPDF key."""
    trvlseed: Seed = 1
    """Seed of the split into training and validation."""
    nnseed: Seed = 2
    """Seed of the initial weights and exponents."""
    mcseed: Seed = 3
    """Seed of the pseudodata."""
    genrep: Flag = True
    """Fit pseudodata. If false, every replica fits the central data."""
    same_trvl_per_replica: Flag = False
    """Give every replica the same split."""
    paired_with: tuple[DatasetInput, ...] = ()
    """The `dataset_inputs` of another fit. Replica k then has the noise and the split of that fit's
    replica k, on the data that they share. `n3fit impact` sets it. Not an NNPDF key."""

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
    """An earlier fit with saved weights. Replica k starts from that fit's replica k."""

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
    scan: ScanConfig | None = None
    trial_specs: TrialSpecs | None = None
    closuretest: ClosureTest | None = None
    study: Study | None = None
    theorycovmatconfig: TheoryCovmatConfig | None = None

    theory_parameters: Annotated[tuple[TheoryParameter, ...], Field(max_length=MAX_PARAMETERS)] = ()
    power_corrections: PowerCorrections | None = None
    simu_parameters: Annotated[tuple[SimuParameter, ...], Field(max_length=MAX_PARAMETERS)] = ()
    use_th_covmat: Flag = True
    """Add the `theory_cov` of a dataset's SMEFT factors to its uncertainties. A SIMUnet key."""
    fixed_pdf_fit: Flag = False
    """Keep the PDFs of `load_weights_from_fit`, and fit only the parameters. A SIMUnet key."""

    _origin: Origin = Origin()

    @property
    def origin(self) -> Origin:
        """The folder of the runcard's file, and the keys in it that were passed over."""
        return self._origin

    def with_origin(self, origin: Origin) -> "Runcard":
        """Return the same runcard, as if it had been read from another file."""
        card = self.model_copy()
        card._origin = origin
        return card

    @property
    def closure(self) -> ClosureTest | None:
        """The `closuretest` block if it replaces the data, and otherwise None."""
        return self.closuretest if self.closuretest and self.closuretest.fakedata else None

    @property
    def scan_settings(self) -> ScanConfig:
        """The `scan` block, or its defaults."""
        return self.scan or ScanConfig()

    @property
    def cut_theories(self) -> list[int]:
        """The theory of each entry of `cuts_intersection_spec`, if the cuts use them."""
        own = self.theory.theoryid
        return [own if spec.theoryid is None else spec.theoryid for spec in self.datacuts.specs]

    @property
    def is_polarised(self) -> bool:
        """Whether the fit is of helicity distributions."""
        return self.fitting.fitbasis.startswith("POLARIZED")

    @property
    def unpolarised_sets(self) -> list[str]:
        """The distinct names under `unpolarized_bc`. A valid runcard has at most one."""
        blocks = self.datacuts, self.positivity_bound, self.theorycovmatconfig
        names = (getattr(block, "unpolarized_bc", None) for block in blocks)
        return list(dict.fromkeys(filter(None, names)))

    @property
    def has_weights(self) -> bool:
        """Whether any dataset's χ² has a weight other than 1."""
        return any(entry.weight != 1 for entry in self.dataset_inputs)

    @property
    def has_theory_covariance(self) -> bool:
        """Whether there is a prescription or a user's matrix."""
        config = self.theorycovmatconfig
        return bool(config and (config.point_prescriptions or config.user_covmat_path))

    @property
    def has_theory_parameters(self) -> bool:
        return bool(self.theory_parameters or self.power_corrections or self.simu_parameters)

    def with_whole_parameters(self) -> "Runcard":
        """Return the runcard with the keys that NNPDF requires in `parameters` spelt out.

        An incomplete block is filled up with NNPDF4.0's settings, and a complete one is not. So
        this keeps a later change to the runcard from bringing in those settings.
        """
        values = {key: getattr(self.parameters, key) for key in (*NNPDF_REQUIRED, "threshold_chi2")}
        return self.model_copy(update={"parameters": self.parameters.model_copy(update=values)})

    def notes(self) -> list[str]:
        """Return remarks on valid settings that may not do what their author expects."""
        return all_notes(self)

    def band_notes(self) -> list[str]:
        """Return the remarks on settings that make the error bands unfaithful."""
        return list(band_notes(self))

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Show a summary, because all the keys would fill pages."""
        return [("datasets", len(self.dataset_inputs)), ("theoryid", self.theory.theoryid)]


#: NNPDF reads the top level and these blocks as one namespace, so `q2min` may stand at the top
#: level, and `added_filter_rules` under `datacuts`. Later blocks override earlier ones.
SCOPES: dict[str, type[RuncardBlock]] = {
    "datacuts": DataCuts,
    "theory": TheoryChoice,
    "closuretest": ClosureTest,
    "fitting": Fitting,
}
#: Every key of that namespace, and the path of the block in which the schema has it.
BLOCK_OF_KEY: dict[str, tuple[str, ...]] = {
    **{key: () for key in Runcard.model_fields if key not in SCOPES},
    **{key: (scope,) for scope, block in SCOPES.items() for key in block.model_fields},
}
