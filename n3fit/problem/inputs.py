"""From a runcard's names to files: everything that a fit reads, found before any is loaded.

Only metadata is opened by `resolve`, since it runs at every start to name the cached problem.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import Cuts, Dataset, DatasetInfo, UnknownDataset, find_dataset, load_dataset
from n3fit.errors import InputError
from n3fit.pdf import PDF, Member, evolution_values, find_member
from n3fit.resources import MissingResource, data_roots
from n3fit.runcard import Runcard
from n3fit.runcard.bases import fits_charm
from n3fit.theory import (
    Observable,
    Recipe,
    TheoryCard,
    common_grid,
    find_card,
    find_recipe,
    find_tables,
    load_observable,
    read_card,
)

DATA = "dataset_inputs"
POSITIVITY = "positivity.posdatasets"
INTEGRABILITY = "integrability.integdatasets"


@dataclass(frozen=True)
class Entry:
    """One dataset or constraint of the runcard, with the files that predict it."""

    info: DatasetInfo
    recipe: Recipe
    #: Equal to `recipe` unless the card names another theory for t0.
    t0_recipe: Recipe
    weight: float = 1.0


@dataclass(frozen=True)
class Inputs:
    """All that a runcard names, known to exist. Entries are in the runcard's order."""

    card: Runcard
    theory: TheoryCard
    datasets: tuple[Entry, ...]
    positivity: tuple[Entry, ...]
    integrability: tuple[Entry, ...]
    #: A point is kept if it passes all of these.
    cuts: tuple[Cuts, ...]
    t0: PDF
    theory_cards: tuple[Path, ...]

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self.datasets + self.positivity + self.integrability

    @property
    def fk_files(self) -> tuple[Path, ...]:
        """The FK tables of the fit's own theory, each once."""
        return tuple(dict.fromkeys(f.path for entry in self.entries for f in entry.recipe.files))

    @property
    def files(self) -> dict[str, Path]:
        """Every file that the result depends on, under labels that are the same on any machine."""
        files = {f"theory/{p.parent.name}/{p.name}": p for p in self.theory_cards}
        if isinstance(self.t0, Member):
            files |= {f"t0/{path.name}": path for path in (self.t0.info, self.t0.path)}
        for entry in self.entries:
            files |= {f"data/{path.parent.name}/{path.name}": path for path in entry.info.files}
            for file in entry.recipe.files + entry.t0_recipe.files:
                theory = file.path.parents[1].name
                files |= {f"theory/{theory}/{p.name}": p for p in (file.path, *file.cfactors)}
        return files

    def kept(self, entry: Entry) -> Ints:
        """Return the indices of the points that pass the cuts; there is at least one."""
        return kept_points(entry.info, self.cuts)

    def dataset(self, entry: Entry, kept: Ints) -> Dataset:
        """Load the measurements and their uncertainties."""
        return load_dataset(entry.info, kept, entry.weight)

    def observable(self, entry: Entry, kept: Ints) -> Observable:
        """Load the FK tables."""
        return load_observable(entry.recipe, kept)

    def t0_pdf(self, x: Floats) -> Floats:
        """Return the t0 set's xf (len(x), 14) in the evolution basis, at the fit's Q0."""
        return evolution_values(self.t0, x, self.theory.q0)

    def t0_predictions(
        self, kept: Sequence[Ints], observables: Sequence[Observable]
    ) -> list[Floats]:
        """Return the t0 prediction of each of `datasets`, given their points and observables."""
        observables = [
            loaded if entry.t0_recipe == entry.recipe else load_observable(entry.t0_recipe, points)
            for entry, points, loaded in zip(self.datasets, kept, observables, strict=True)
        ]
        return pdf_predictions(self.t0, observables, self.datasets[0].t0_recipe.q0)


def pdf_predictions(pdf: PDF, observables: Sequence[Observable], q0: float) -> list[Floats]:
    """Return one PDF's prediction for each observable."""
    x = common_grid(observables)
    xf = evolution_values(pdf, x, q0)[None]
    with np.errstate(divide="ignore", invalid="ignore"):
        predictions = [observable.predict(x, xf)[0] for observable in observables]
    for observable, prediction in zip(observables, predictions, strict=True):
        if not np.isfinite(prediction).all():
            raise InputError(f"The PDF {pdf} makes the denominator of {observable.name} zero.")
    return predictions


def kept_points(info: DatasetInfo, cuts: Sequence[Cuts]) -> Ints:
    """Return the points that pass all `cuts`, refusing a dataset that has none left."""
    kept: Ints = reduce(np.intersect1d, (one.kept(info) for one in cuts))
    if not len(kept):
        raise InputError(
            f"The cuts leave none of the {info.ndata} points of {info.name}. Loosen `datacuts` "
            "or the filter rules, or remove the dataset."
        )
    return kept


def resolve(card: Runcard) -> Inputs:
    """Find all that a fit of `card` reads, or raise one error that lists all that is amiss."""
    survey = Survey(card)
    survey.check_basis()
    return survey.inputs()


def listing(messages: Sequence[str]) -> InputError:
    """Return one error for several problems."""
    if len(messages) == 1:
        return InputError(messages[0])
    return InputError(f"{len(messages)} problems:\n" + "\n".join(f"- {m}" for m in messages))


class Survey:
    """The search behind `resolve`. It goes on after a failure, so that all are reported at once.

    `default_t0` stands in if the card has no `t0pdfset`.
    """

    def __init__(self, card: Runcard, default_t0: PDF | None = None) -> None:
        self.card = card
        #: What is not on this machine, and what is wrong on any machine.
        self.missing: list[str] = []
        self.faults: list[str] = []
        self.theories: dict[int, TheoryCard] = {}
        self.cuts: tuple[Cuts, ...] = ()
        self.infos: dict[str, list[DatasetInfo]] = {DATA: [], POSITIVITY: [], INTEGRABILITY: []}
        self.entries: dict[str, list[Entry]] = {key: [] for key in self.infos}
        self._folders: dict[int, Path] = {}
        self._id = card.theory.theoryid
        self._t0_id = self._id if card.theory.t0theoryid is None else card.theory.t0theoryid
        self._t0 = default_t0
        self._roots = data_roots()

        self._find_theories()
        self._find_t0()
        self._find_datasets()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Record an `InputError` instead of raising it."""
        try:
            yield
        except InputError as error:
            absent = isinstance(error, MissingResource | UnknownDataset)
            if str(error) not in (messages := self.missing if absent else self.faults):
                messages.append(str(error))

    def check_basis(self) -> None:
        """Record a fault unless the basis has charm exactly when the theory fits it."""
        basis, theory = self.card.fitting.fitbasis, self.theories.get(self._id)
        if theory and fits_charm(basis) != bool(theory.IC):
            self.faults.append(
                f"fitting.fitbasis: {basis} {'has no' if theory.IC else 'fits'} charm, but theory "
                f"{theory.id} has {'fitted' if theory.IC else 'perturbative'} charm "
                f"(IC: {theory.IC}). Choose a basis such as {'EVOL' if theory.IC else 'NN31PC'}, "
                "or another theory."
            )

    def inputs(self) -> Inputs:
        """Return what was found, or raise if anything was not."""
        if self.faults or self.missing or self._t0 is None:
            raise listing(self.faults + self.missing)
        data, positivity, integrability = map(tuple, self.entries.values())
        theory, cards = self.theories[self._id], tuple(map(find_card, self.theories))
        return Inputs(
            self.card, theory, data, positivity, integrability, self.cuts, self._t0, cards
        )

    def _find_theories(self) -> None:
        cut_ids = [self._id]
        if self.card.datacuts.use_cuts == "fromintersection":
            cut_ids = [spec.theoryid for spec in self.card.datacuts.cuts_intersection_spec]
        for theory_id in dict.fromkeys([self._id, self._t0_id, *cut_ids]):
            with self.attempt():
                self.theories[theory_id] = read_card(theory_id)
                if theory_id in (self._id, self._t0_id):
                    self._folders[theory_id] = find_tables(theory_id)
        if self.theories.keys() >= set(cut_ids):
            with self.attempt():
                theories = (asdict(self.theories[i]) for i in cut_ids)
                self.cuts = tuple(Cuts(self.card, theory, self._roots) for theory in theories)

    def _find_t0(self) -> None:
        if self.card.datacuts.t0pdfset is not None:
            with self.attempt():
                self._t0 = find_member(self.card.datacuts.t0pdfset)
        elif self._t0 is None:
            self.missing.append(
                "datacuts.t0pdfset is not set, and the covariance needs it. Name an installed "
                "PDF set there, such as NNPDF40_nnlo_as_01180 or an earlier fit's."
            )

    def _find_datasets(self) -> None:
        for item in self.card.dataset_inputs:
            with self.attempt():
                info = find_dataset(item.dataset, item.variant, item.sys, self._roots)
                self._add(DATA, info, item.cfac, item.weight)
        for key, constraints in (
            (POSITIVITY, self.card.positivity.posdatasets),
            (INTEGRABILITY, self.card.integrability.integdatasets),
        ):
            for constraint in constraints:
                with self.attempt():
                    self._add(key, find_dataset(constraint.dataset, roots=self._roots))

    def _add(
        self, key: str, info: DatasetInfo, cfac: Sequence[str] = (), weight: float = 1.0
    ) -> None:
        if key != (proper := _proper_key(info)):
            raise InputError(
                f"{key}: {info.name} has the process type {info.process_type}, so it belongs in "
                f"{proper}. Move it there, or remove it."
            )
        if any(other.name == info.name for other in self.infos[key]):
            raise InputError(f"{key}: {info.name} is listed twice, perhaps once by an old name.")
        self.infos[key].append(info)
        ids = (self._id, self._t0_id if key == DATA else self._id)
        recipes = {
            i: find_recipe(info, cfac, self._folders[i], self.theories[i].q0)
            for i in self._folders
            if i in ids
        }
        if recipes.keys() == set(ids):
            self.entries[key].append(Entry(info, recipes[ids[0]], recipes[ids[1]], weight))


def _proper_key(info: DatasetInfo) -> str:
    if info.process_type.startswith("POS"):
        return POSITIVITY
    return INTEGRABILITY if info.process_type.startswith("INTEG") else DATA
