"""Several PDF sets beside the same data, where each fit has its own theory and C-factors.

A fit has absorbed the α_s, the masses and the corrections of its theory, so another theory's
tables would put it at a disadvantage. An LHAPDF set names no tables, and gets those of the data.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from n3fit.analysis.comparison import Comparison
from n3fit.analysis.fit import Fit, open_pdf
from n3fit.analysis.grids import NO_PHOTON
from n3fit.analysis.pdf_set import PdfLike, PDFSet
from n3fit.data import find_dataset
from n3fit.errors import InputError
from n3fit.pdf.single import require_proton
from n3fit.problem.inputs import Inputs
from n3fit.problem.problem import Problem, load_problem
from n3fit.replicas.provenance import ChangedInputs
from n3fit.resources import MissingResource, parent_theories
from n3fit.runcard import RuncardLike, as_runcard, dataset_roots
from n3fit.theory import Observable, TheoryCard, find_tables, load_observable

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

GROUPINGS = ("dataset", "experiment", "process", "total")


@dataclass
class Comparisons:
    """What `compare_many` returns. The PDFs go by their places in its list, from 0."""

    #: Each PDF beside the data. All share the data's `inputs`, `problem` and `subsets`.
    each: dict[int, Comparison] = field(default_factory=dict)
    #: Their names, made distinct. That of a fit which is not with its own theory says so.
    labels: dict[int, str] = field(default_factory=dict)
    #: Sentences on any PDF that is left out, or that could not have its own theory.
    notes: list[str] = field(default_factory=list)

    @property
    def first(self) -> Comparison:
        return next(iter(self.each.values()))

    def table(self, by: str, quantity: str = "chi2") -> "pd.DataFrame":
        """Return what `chi2_table` describes, for "chi2" or another attribute of a `Score`."""
        import pandas as pd

        groupings = dict.fromkeys([by, "total"])
        scores = {
            self.labels[place]: [score for each in groupings for score in comparison.scores(each)]
            for place, comparison in self.each.items()
        }
        rows = next(iter(scores.values()))
        table = pd.DataFrame(
            {label: [getattr(s, quantity) for s in column] for label, column in scores.items()},
            pd.Index([score.name for score in rows], name=by),
        )
        table.insert(0, "points", [score.points for score in rows], allow_duplicates=True)
        return table


def are_polarised(pdfs: Sequence[PDFSet]) -> bool:
    """Tell whether PDFs that are shown together are polarised. All must be of one kind."""
    first, *others = pdfs
    for other in others:
        if other.is_polarised != first.is_polarised:
            raise InputError(
                f"Only one of {first.name} and {other.name} is polarised. Compare PDFs of one kind."
            )
    return first.is_polarised


def distinct_names(pdfs: Sequence[PDFSet], labels: Sequence[str] | None = None) -> list[str]:
    """Return the PDFs' names, or their `labels`. One that repeats is followed by its place."""
    names: list[str] = []
    for place, name in enumerate(labels or [pdf.name for pdf in pdfs], start=1):
        while name in names:
            name = f"{name} ({place})"
        names.append(name)
    return names


def compare_many(
    pdfs: Sequence[PDFSet], runcard: RuncardLike | None = None, *, skip_failures: bool = False
) -> Comparisons:
    """Compare several PDFs with the same data, each fit through the tables of its own theory.

    Args:
        pdfs: Fits and sets, in any order.
        runcard: Gives the data, the cuts, and the theory for sets. By default, the first fit's.
        skip_failures: Leave out, with a note, a PDF that cannot predict the data, such as a set
            that starts above the theory's Q0. It is an error all the same if none can.
    """
    host = None if runcard is not None else next((p for p in pdfs if isinstance(p, Fit)), None)
    if host is not None:
        base = host.compare()
        inputs, problem = base.inputs, base.problem
    elif runcard is not None and pdfs:
        base, inputs = None, Inputs(as_runcard(runcard), fallback=pdfs[0].member(0)).complete()
        problem = load_problem(inputs)
    elif pdfs:
        raise InputError(
            "A PDF set has no data of its own. Name a runcard with `runcard=`, such as 'dis'."
        )
    else:
        raise InputError("Name at least one fit or PDF set.")

    found = Comparisons()
    for place, (name, pdf) in enumerate(zip(distinct_names(pdfs), pdfs, strict=True)):
        if base and pdf is host:
            found.each[place], found.labels[place] = host.compare(), name
            continue
        label, theory, tables = name, inputs.theory, tuple[Observable, ...]()
        notes: list[str] = []
        if isinstance(pdf, Fit):
            try:
                theory, tables = _own_theory(pdf, inputs, problem, name, notes)
            except InputError as error:
                label = f"{name} (not its own theory)"
                notes.append(
                    f"{name} is put through the tables of theory {theory.id}, which puts it at a "
                    f"disadvantage, because its own cannot be used for these data. {error}"
                )
        try:
            if not isinstance(pdf, Fit):
                require_proton(pdf.member(0))
            if base:
                found.each[place] = base.beside(pdf, theory, tables)
            else:
                found.each[place] = base = Comparison(pdf, inputs, problem, theory, tables)
            found.labels[place] = label
            if theory.QED and not pdf.has_photon:
                notes.append(NO_PHOTON.format(name))
        except InputError as error:
            if not skip_failures:
                raise
            notes = [f"{name} is not compared with the data. {error}"]
        found.notes.extend(notes)
    if not found.each:
        raise InputError("\n".join(found.notes))
    return found


def _own_theory(
    fit: Fit, inputs: Inputs, problem: Problem, name: str, notes: list[str]
) -> tuple[TheoryCard, tuple[Observable, ...]]:
    """Return a fit's theory, and its FK tables with its C-factors for the data of `problem`."""
    theory, cfactors = fit.theory, {}
    try:
        roots = dataset_roots(fit.runcard)
        for entry in fit.runcard.dataset_inputs:
            with suppress(InputError):  # A dataset that is not on this machine is not needed.
                info = find_dataset(entry.dataset, entry.variant, entry.sys, roots)
                cfactors[info.name] = entry.cfac
    except InputError as error:
        notes.append(f"{name} is given the C-factors of the data's runcard. {error}")
    _check_unchanged(fit)
    folder, observables = find_tables(theory.id), list(problem.observables)
    for place, files in enumerate(inputs.datasets):
        if inputs.card.dataset_inputs[place].use_fixed_predictions:
            continue
        cfac = cfactors.get(files.info.name, inputs.card.dataset_inputs[place].cfac)
        try:
            spec = inputs.fkspec(files.info, cfac, folder, theory.q0)
        except MissingResource:
            if theory.id in parent_theories(inputs.theory_id):
                continue  # The data's theory only adds this table to the fit's.
            raise
        if spec != files.tables[inputs.theory_id]:
            observables[place] = load_observable(spec, problem.datasets[place].kept)
    return theory, tuple(observables)


def _check_unchanged(fit: Fit) -> None:
    """Raise `ChangedInputs` if a fit's inputs are on this machine, and are no longer its own."""
    try:
        if fit.stored.provenance:
            fit.load_problem()
    except ChangedInputs:
        raise
    except InputError:
        pass


def chi2_table(
    pdfs: PdfLike | Sequence[PdfLike], runcard: RuncardLike | None = None, by: str = "dataset"
) -> "pd.DataFrame":
    """Tabulate χ²/N of several fits or sets side by side, on the same data.

    Each fit has its own theory and C-factors, and a set has those of the runcard. A fit whose
    theory cannot predict these data has the runcard's too, and its column says so.

    Args:
        pdfs: A list of anything that `open_pdf` takes.
        runcard: A runcard's name or path, a mapping or a `Runcard`; by default, the first fit's.
        by: "dataset", "experiment", "process" or "total".

    Returns:
        The number of `points`, and a column for each PDF with χ²/N of its central prediction. It
        has the experimental and any theory covariance, and no t0 or weights. The last row is the
        "Total", with all correlations between the rows.

    Example:
        >>> import n3fit
        >>> table = n3fit.chi2_table([fit, "n3fit_dis_t0"], by="experiment")
        >>> list(table.columns), int(table.loc["Total", "points"])
        (['points', 'base', 'n3fit_dis_t0'], 2227)
    """
    if by not in GROUPINGS:
        raise InputError(f"`by` is one of {', '.join(GROUPINGS)}, not {by!r}.")
    opened = [open_pdf(pdf) for pdf in (pdfs if isinstance(pdfs, list | tuple) else [pdfs])]
    found = compare_many(opened, runcard)
    for note in found.notes:
        log.warning("%s", note)
    return found.table(by)
