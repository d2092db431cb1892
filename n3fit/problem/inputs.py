"""From the names in a runcard to files: everything that a fit reads, found before any is loaded.

Only metadata is opened here, since this runs at every start to name the problem in the cache.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Self

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import (
    Cuts,
    DatasetInfo,
    UnknownDataset,
    find_dataset,
    find_entry,
    package_folder,
    read_kinematics,
)
from n3fit.errors import InputError
from n3fit.pdf.member import Member, find_member
from n3fit.pdf.single import PDF, require_polarisation
from n3fit.problem.named_pdfs import find_set_or_fit, find_truth, first_guess
from n3fit.problem.similarity import SimilarityCuts
from n3fit.problem.whole_sets import LUX_ERRORS, WholeSet
from n3fit.replicas.provenance import Provenance
from n3fit.resources import MissingResource, parent_theories
from n3fit.runcard import DatasetInput, Runcard, dataset_roots, find_file, fits_charm, locate_pdf
from n3fit.theory import (
    FKSpec,
    Scales,
    SimuFactors,
    TheoryCard,
    alphas_theories,
    card_value,
    find_card,
    find_fkspec,
    find_simu_factors,
    find_tables,
    interpolated_theories,
    read_card,
    varied_theories,
    with_parent_folders,
)
from n3fit.theory.ihou import ihou_theories
from n3fit.theory.polarised import Unpolarised

#: The runcard's three lists of datasets.
DATA = "dataset_inputs"
POSITIVITY = "positivity.posdatasets"
INTEGRABILITY = "integrability.integdatasets"


@dataclass(frozen=True)
class DatasetFiles:
    """One dataset or constraint of the runcard, with the FK tables that predict it."""

    info: DatasetInfo
    #: By theory: the fit's, and any for t0, for fake data and for variations.
    tables: dict[int, FKSpec]
    weight: float = 1.0
    #: Its SMEFT factors, if the runcard uses them.
    simu_file: Path | None = None

    @cached_property
    def simu(self) -> SimuFactors:
        assert self.simu_file is not None
        return SimuFactors(self.simu_file, self.info.ndata)


class Inputs:
    """What a runcard names. The search goes on after a failure, so that all are reported at once.

    `t0` takes the place of the card's `t0pdfset`, and `fallback` serves if the card names none.
    The fit in `folder` keeps the varied theories, and the other fits' replicas, of its start.
    """

    def __init__(
        self,
        card: Runcard,
        t0: PDF | None = None,
        fallback: PDF | None = None,
        folder: Path | None = None,
    ) -> None:
        self.card, self.is_polarised = card, card.is_polarised
        #: Resources that are not on this machine.
        self.missing: list[str] = []
        #: Contradictions, and files that cannot be used.
        self.faults: list[str] = []

        #: The closure test's `fakepdf`, and what `theorycovmatconfig` names.
        self.truth: PDF | None = None
        self.variations: dict[Scales, int] = {}
        self.ihou_theories: dict[str, list[int]] = {}
        #: The theories of the prescription `alphas …`: the central, upper and lower one.
        self.alphas_theories: list[int] = []
        self.variations_pdf: PDF | None = None
        self.user_matrix: Path | None = None
        if card.closure:
            with self.attempt():
                self.truth = find_truth(card)
        self._find_theory_covariance()
        #: For each parameter that is interpolated: the theories by its value, the fit's first.
        self.interpolated: dict[str, dict[float, int]] = {}
        self._find_interpolated_theories(folder)

        self.theory_id = card.theory.theoryid
        t0_theory = card.theory.t0theoryid
        self.t0_theory_id = self.theory_id if t0_theory is None else t0_theory
        self.theories: dict[int, TheoryCard] = {}
        #: The cuts under the fit's theory, and then under those of `cuts_intersection_spec`. There
        #: are none if something that the cuts need is missing.
        self.cuts: tuple[Cuts, ...] = ()
        self._similarity: SimilarityCuts | None = None
        self._folders: dict[int, Path] = {}
        self._roots = dataset_roots(card)
        self._find_theories()

        #: The other sets of a polarised fit, and of a QED fit.
        self.unpolarised_set: WholeSet | None = None
        self.luxset: WholeSet | None = None
        self.lux_errors: list[Member] = []
        self._find_whole_sets(folder)

        self.t0: PDF = t0 or fallback or first_guess(card)
        if t0 is None:
            self._find_t0(has_fallback=fallback is not None)

        #: For each of the three lists, the datasets that are known, and those whose tables are too.
        self.infos: dict[str, list[DatasetInfo]] = {DATA: [], POSITIVITY: [], INTEGRABILITY: []}
        self.entries: dict[str, list[DatasetFiles]] = {key: [] for key in self.infos}
        self._find_datasets()
        self._find_similarity_cuts()
        self._kept: dict[tuple[str, tuple[Path, ...]], Ints] = {}

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Record an `InputError` instead of raising it."""
        try:
            yield
        except InputError as error:
            is_missing = isinstance(error, MissingResource | UnknownDataset)
            messages = self.missing if is_missing else self.faults
            if str(error) not in messages:
                messages.append(str(error))

    def check_basis(self) -> None:
        """Record a fault unless the fit has charm, and a photon, exactly when the theory does."""
        basis, theory = self.card.fitting.fitbasis, self.theories.get(self.theory_id)
        if theory and bool(theory.QED) != bool(self.card.fiatlux):
            remedy = "Add `fiatlux: {luxset: SET}`" if theory.QED else "Delete `fiatlux`"
            self.faults.append(
                f"Theory {theory.id} has QED: {theory.QED}, and so {'a' if theory.QED else 'no'} "
                f"photon. {remedy}, or choose another theory."
            )
        if theory and fits_charm(basis) != bool(theory.IC):
            self.faults.append(
                f"fitting.fitbasis: {basis} {'has no' if theory.IC else 'fits'} charm, but theory "
                f"{theory.id} has {'fitted' if theory.IC else 'perturbative'} charm "
                f"(IC: {theory.IC}). Choose a basis such as {'EVOL' if theory.IC else 'NN31PC'}, "
                "or another theory."
            )

    def check_pdfs(self) -> None:
        """Refuse a set that is polarised if the fit is not, or the reverse. This reads them."""
        pdfs = {"t0pdfset": self.t0, "fakepdf": self.truth, "pdf": self.variations_pdf}
        for key, pdf in pdfs.items():
            if pdf is not None:
                polarised = self.is_polarised
                require_polarisation(pdf, self.theory.q0, polarised=polarised, user=f"`{key}`")

    def fkspec(self, info: DatasetInfo, cfac: Sequence[str], folder: Path, q0: float) -> FKSpec:
        """Locate a dataset's tables in a theory's folder, with any unpolarised set for them."""
        if self.unpolarised_set and q0 not in self._unpolarised:
            bound = self.card.positivity_bound
            self._unpolarised[q0] = self.unpolarised_set.unpolarised(
                q0, bound.n_std if bound else 0
            )
        return find_fkspec(info, cfac, folder, q0, self._unpolarised.get(q0))

    def complete(self) -> Self:
        """Return these inputs, or raise one error that lists all that is wrong with them."""
        messages = self.faults + self.missing
        if len(messages) > 1:
            raise InputError("\n- ".join([f"{len(messages)} problems:", *messages]))
        if messages:
            raise InputError(messages[0])
        return self

    @property
    def theory(self) -> TheoryCard:
        return self.theories[self.theory_id]

    @property
    def datasets(self) -> list[DatasetFiles]:
        return self.entries[DATA]

    @property
    def all_entries(self) -> list[DatasetFiles]:
        """The datasets, then the positivity sets, then the integrability sets."""
        return [entry for entries in self.entries.values() for entry in entries]

    @property
    def fk_files(self) -> list[Path]:
        """The FK tables of the fit's theory, each once."""
        specs = (entry.tables[self.theory_id] for entry in self.all_entries)
        return list(dict.fromkeys(file.path for spec in specs for file in spec.files))

    @cached_property
    def theory_cards(self) -> list[Path]:
        """The cards of all the theories, and of those that they extend."""
        return [find_card(n) for own in self.theories for n in (own, *parent_theories(own))]

    @property
    def files(self) -> dict[str, Path]:
        """Every file that the result depends on, under labels that are the same on any machine."""
        files = {f"theory/{p.parent.name}/{p.name}": p for p in self.theory_cards}
        for role, pdf in (("t0", self.t0), ("variations", self.variations_pdf)):
            if isinstance(pdf, Member):
                files |= {f"{role}/{path.name}": path for path in (pdf.info, pdf.path)}
        files |= {f"photon/{member.path.name}": member.path for member in self.lux_errors}
        if self.user_matrix:
            files["user_covmat_path"] = self.user_matrix
        for entry in self.all_entries:
            own = {f"data/{path.parent.name}/{path.name}": path for path in entry.info.files}
            if path := entry.simu_file:
                own[f"theory/{path.parents[1].name}/{path.name}"] = path
            for file in (file for spec in entry.tables.values() for file in spec.files):
                theory = file.path.parents[1].name
                own |= {f"theory/{theory}/{p.name}": p for p in (file.path, *file.cfactors)}
            for label, path in own.items():
                is_taken = files.get(label, path) != path  # by a dataset with another `folder`
                files[f"{label} of {entry.info.name}" if is_taken else label] = path
        return files | (self._similarity.files if self._similarity else {})

    def kept(self, info: DatasetInfo) -> Ints:
        """Return the indices of the points that pass the cuts, refusing a dataset with none."""
        if (key := (info.name, info.files)) not in self._kept:
            self._kept[key] = self._apply_cuts(info)
        return self._kept[key]

    def _apply_cuts(self, info: DatasetInfo) -> Ints:
        own, *others = self.cuts
        similarity = self._similarity
        if not others or _list_for(info) != DATA or (similarity and info.name in similarity.exempt):
            others, similarity = [own], None
        kept: Ints = reduce(np.intersect1d, (cuts.kept(info) for cuts in others))
        if similarity and len(kept):
            kept = similarity.kept(info.name, kept)
        if not len(kept):
            raise InputError(
                f"The cuts leave none of the {info.ndata} points of {info.name}. Loosen `datacuts` "
                "or the filter rules, or remove the dataset."
            )
        return kept

    def kinematics(self, info: DatasetInfo) -> dict[str, Floats]:
        """Return the middles of the bins that pass the cuts, for each kinematic variable."""
        kept = self.kept(info)
        return {variable: middles[kept] for variable, middles in read_kinematics(info).items()}

    def _find_theory_covariance(self) -> None:
        config = self.card.theorycovmatconfig
        if config and config.point_prescriptions:
            with self.attempt():
                self.variations = varied_theories(self.card)
            with self.attempt():
                self.ihou_theories = ihou_theories(self.card)
            if config.alphas_values:
                with self.attempt():
                    own = self.card.theory.theoryid
                    self.alphas_theories = alphas_theories(own, config.alphas_values)
            if config.pdf:
                with self.attempt():
                    self.variations_pdf = find_set_or_fit(
                        locate_pdf(self.card, config.pdf), 0, "pdf"
                    )
        if config and config.user_covmat_path:
            with self.attempt():
                self.user_matrix = find_file(self.card, config.user_covmat_path, "user_covmat_path")

    def _find_interpolated_theories(self, folder: Path | None) -> None:
        card, closure = self.card, self.card.closure
        for entry in (entry for entry in card.theory_parameters if entry.is_interpolated):
            with self.attempt():
                name, stored = entry.name, folder and Provenance.read(folder)
                theories = interpolated_theories(
                    card.theory.theoryid, name, entry.theoryids, stored.theories if stored else ()
                )
                asked = {"value": entry.value, "prior": entry.prior.centre if entry.prior else None}
                if closure:
                    asked["closuretest.true_parameters"] = closure.true_parameters.get(name)
                if closure and closure.faketheoryid:
                    asked["closuretest.faketheoryid"] = card_value(closure.faketheoryid, name)
                low, high = min(theories), max(theories)
                for key, value in asked.items():
                    if value is not None and not low <= value <= high:
                        raise InputError(
                            f"theory_parameters: `{key}` has {name} = {value:g}, but its theories "
                            f"cover only {low:g} to {high:g}. Change it, or add a theory beyond it."
                        )
                self.interpolated[name] = theories

    def _find_theories(self) -> None:
        closure = self.card.closure
        with_tables = [self.theory_id, self.t0_theory_id, *sorted(self.variations.values())]
        with_tables += self.alphas_theories
        with_tables += (n for theories in self.ihou_theories.values() for n in theories)
        with_tables += (n for theories in self.interpolated.values() for n in theories.values())
        if closure and closure.faketheoryid:
            with_tables.append(closure.faketheoryid)
        for_cuts = [self.theory_id, *self.card.cut_theories]
        for theory_id in dict.fromkeys(with_tables + for_cuts):
            with self.attempt():
                self.theories[theory_id] = read_card(theory_id)
                if theory_id in with_tables:
                    self._folders[theory_id] = find_tables(theory_id)
        if self.theories.keys() >= set(for_cuts):
            with self.attempt():
                theories = (asdict(self.theories[theory_id]) for theory_id in for_cuts)
                self.cuts = tuple(Cuts(self.card, theory, self._roots) for theory in theories)

    def _find_similarity_cuts(self) -> None:
        if self.card.datacuts.similarity_specs:
            self._similarity = SimilarityCuts(self.card, self.infos[DATA], self.attempt)
            if not self._similarity.is_complete:
                self.cuts = ()

    def _find_whole_sets(self, folder: Path | None) -> None:
        card = self.card

        def find(name: str, key: str) -> WholeSet:
            recorded = Provenance.read(folder) if folder else None
            return WholeSet(locate_pdf(card, name), key, recorded)

        self._unpolarised: dict[float, Unpolarised] = {}
        for name in card.unpolarised_sets:
            with self.attempt():
                self.unpolarised_set = find(name, "unpolarized_bc")
        if card.fiatlux:
            with self.attempt():
                self.luxset = find(card.fiatlux.luxset, "luxset")
                self.luxset.require_replicas()
        if card.fiatlux and card.fiatlux.additional_errors:
            with self.attempt():
                self.lux_errors = [find_member(LUX_ERRORS, n) for n in (0, *range(101, 108))]

    def _find_t0(self, has_fallback: bool) -> None:
        if self.card.datacuts.t0pdfset is not None:
            with self.attempt():
                self.t0 = find_set_or_fit(locate_pdf(self.card, self.card.datacuts.t0pdfset))
        elif not has_fallback:
            self.missing.append(
                "datacuts.t0pdfset is not set, and the covariance needs it. Name an installed "
                "PDF set there, such as NNPDF40_nnlo_as_01180 or an earlier fit's."
            )

    def _find_datasets(self) -> None:
        for item in self.card.dataset_inputs:
            with self.attempt():
                self._add(DATA, find_entry(self.card, item), item)
        for key, constraints in (
            (POSITIVITY, self.card.positivity.posdatasets),
            (INTEGRABILITY, self.card.integrability.integdatasets),
        ):
            for constraint in constraints:
                with self.attempt():
                    info = find_dataset(constraint.dataset, roots=self._roots)
                    self._add(key, info, DatasetInput(dataset=constraint.dataset))

    def _add(self, key: str, info: DatasetInfo, item: DatasetInput) -> None:
        if key != _list_for(info):
            raise InputError(
                f"{key}: {info.name} has the process type {info.process_type}, so it belongs in "
                f"{_list_for(info)}. Move it there, or remove it. The type of a positivity set "
                "starts with POS, and that of an integrability set with INTEG."
            )
        if any(other.name == info.name for other in self.infos[key]):
            raise InputError(f"{key}: {info.name} is listed twice, perhaps once by an old name.")
        # The metadata of a user's dataset may not tell that it is polarised, but its tables will.
        is_known = info.is_polarised or info.metadata_file.is_relative_to(package_folder())
        if is_known and info.is_polarised != self.is_polarised:
            kind = "polarised" if info.is_polarised else "unpolarised"
            raise InputError(
                f"{key}: {info.name} is {kind}, and the basis {self.card.fitting.fitbasis} is not. "
                "Remove the dataset, or change `fitting.fitbasis`."
            )
        self.infos[key].append(info)
        simu, own = None, self._folders.get(self.theory_id)
        if item.has_simu_factors and own:
            names = [item.dataset, info.name, *info.old_names]
            simu = find_simu_factors(names, with_parent_folders(own))
        tables = {
            theory_id: FKSpec(info.name, info.ndata, 0, "NULL", (), fixed_predictions=simu)
            if item.use_fixed_predictions
            else self.fkspec(info, item.cfac, folder, self.theories[theory_id].q0)
            for theory_id, folder in self._folders.items()
            if key == DATA or theory_id == self.theory_id
        }
        if self.theory_id in tables:
            self.entries[key].append(DatasetFiles(info, tables, item.weight, simu))


def _list_for(info: DatasetInfo) -> str:
    if info.process_type.startswith("POS"):
        return POSITIVITY
    return INTEGRABILITY if info.process_type.startswith("INTEG") else DATA


def resolve_inputs(
    card: Runcard, t0: PDF | None = None, fallback: PDF | None = None, folder: Path | None = None
) -> Inputs:
    """Find all that a fit of `card` reads, or raise one error that lists all that is wrong."""
    inputs = Inputs(card, t0, fallback, folder)
    inputs.check_basis()
    return inputs.complete()
