"""The PDFs that a report shows, their labels, and why some are left out of a section."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from n3fit.analysis.compare_many import Comparisons, are_polarised, compare_many, distinct_names
from n3fit.analysis.comparison import Comparison
from n3fit.analysis.fit import Fit, open_pdf
from n3fit.analysis.lhapdf_set import LhapdfSet
from n3fit.analysis.pdf_set import PdfLike, PDFSet
from n3fit.arrays import Floats
from n3fit.data import DatasetInfo, read_kinematics
from n3fit.errors import InputError
from n3fit.problem.inputs import DATA, Inputs
from n3fit.replicas.provenance import ChangedInputs
from n3fit.report.document import Gap
from n3fit.runcard import Runcard, RuncardLike, as_runcard, file_of

#: The lowest scale in GeV at which sets are compared if there is no fit. It is NNPDF4.0's Q0.
LOW_SCALE = 1.65


class ShownPdfs:
    """The fits and PDF sets of a report, and their data. Every section of the page receives this.

    The PDFs go by numbers, which decide their colours. The others are compared with number 0.
    """

    def __init__(
        self, first: PDFSet, others: Sequence[PdfLike] = (), runcard: RuncardLike | None = None
    ) -> None:
        given = [first, *map(open_pdf, others)]
        #: The PDFs' names, with a number after any that is repeated.
        self.labels = dict(enumerate(distinct_names(given)))
        self.pdfs = dict(enumerate(given))
        self.fits = {index: pdf for index, pdf in self.pdfs.items() if isinstance(pdf, Fit)}
        self.other_fits = dict(list(self.fits.items())[1:])
        #: Gives the data in place of the first fit's runcard.
        self.runcard = None if runcard is None else as_runcard(runcard)
        #: Whose data all PDFs are compared with, in words. It is empty if there are none.
        self.data_source = self.fit_label if self.fits else ""
        if runcard is not None:
            self.data_source = _in_words(runcard)
        #: Whether the page judges a fit, with a verdict and its training, or only compares PDFs.
        self.is_of_fit = 0 in self.fits and runcard is None
        if self.is_of_fit and not self.fit.replicas:
            del self.pdfs[0]

    @property
    def fit(self) -> Fit:
        """The first fit. A section that asks for it ends there if all the PDFs are sets."""
        if not self.fits:
            raise InputError("None of the PDFs is a fit. To compare with data, give `runcard=`.")
        return next(iter(self.fits.values()))

    @property
    def fit_label(self) -> str:
        return self.labels[min(self.fits)]

    @cached_property
    def card(self) -> dict[str, Any]:
        """The fit's runcard as written. One of NNPDF's may have keys that `fit.runcard` refuses."""
        return self.fit.stored.runcard()

    @cached_property
    def q0(self) -> float:
        """The lower scale of the figures, in GeV: a fit's own Q0, or one that all PDFs reach."""
        if self.is_of_fit:
            return self.fit.q0
        sets = (pdf for pdf in self.pdfs.values() if isinstance(pdf, LhapdfSet))
        starts = [fit.q0 for fit in self.fits.values()] or [LOW_SCALE]
        return max(starts + [pdf.member(0).scales[0] for pdf in sets])

    def labels_of(self, indices: Iterable[int]) -> dict[int, str]:
        return {index: self.labels[index] for index in indices}

    def require_replicas(self) -> Fit:
        """Return the fit, or end the section or the check if the fit has no members."""
        if not self.fit.replicas:
            raise InputError("No replica passes selection.")
        return self.fit

    def usable_pdfs(
        self, evaluate: Callable[[PDFSet], object], where: str = ""
    ) -> tuple[dict[int, PDFSet], list[Gap]]:
        """Return the PDFs for which `evaluate` works, and why it does not for the rest.

        A PDF keeps its values at the last points that it was asked for, so this costs nothing.
        """
        if self.is_of_fit:
            self.require_replicas()
        pdfs, gaps = {}, []
        for index, pdf in self.pdfs.items():
            try:
                evaluate(pdf)
                pdfs[index] = pdf
            except InputError as error:
                gaps.append(Gap(f"{self.labels[index]} is not shown{where}. {error}"))
        return pdfs, gaps

    @cached_property
    def is_polarised(self) -> bool:
        """Whether the first PDF is. The others must be of its kind."""
        return are_polarised([pdf for _, pdf in sorted((self.fits | self.pdfs).items())])

    @property
    def has_prior(self) -> bool:
        """Whether the fit's replicas were minimised to the end, and not stopped by look-back."""
        return self.is_of_fit and self.card.get("solver") == "gauss-newton"

    @property
    def has_weights(self) -> bool:
        entries = self.card.get(DATA)
        return isinstance(entries, list) and any(
            isinstance(entry, dict) and entry.get("weight", 1) != 1 for entry in entries
        )

    @property
    def comparison(self) -> Comparison:
        """The page's fit beside its data, or else the first PDF that can be compared with them."""
        return self._own_comparison if self.is_of_fit else self.compared.first

    @property
    def changed_inputs(self) -> ChangedInputs | None:
        """How the data, tables or theory have changed, if they are those of a fit and have."""
        if self.runcard is None and self.fits and isinstance(self._comparison, ChangedInputs):
            return self._comparison
        return None

    @cached_property
    def compared(self) -> Comparisons:
        """Each PDF beside the data. Fits have their own theory and C-factors."""
        if self.runcard is None:
            _ = self._own_comparison
        compared = compare_many(list(self.pdfs.values()), self.runcard, skip_failures=True)
        # These covariances are large, and only their scores are needed.
        for by in ("total", "experiment"):
            for comparison in compared.each.values():
                comparison.scores(by)
            compared.first.release(by)
        return compared

    @property
    def comparisons(self) -> dict[int, Comparison]:
        return self.compared.each

    @property
    def comparison_labels(self) -> dict[int, str]:
        """The labels of the `comparisons`, which tell if a fit is not with its own theory."""
        return self.compared.labels

    @property
    def comparison_gaps(self) -> list[Gap]:
        """Why some PDFs are not among the `comparisons`, or are there without their own theory."""
        return [Gap(note) for note in self.compared.notes]

    @cached_property
    def positivity(self) -> dict[str, Floats]:
        """The values (replicas, points) of each positivity observable."""
        problem, xf = self.comparison.problem, self.comparison.xf
        return {each.name: each.predict(problem.x, xf) for each in problem.positivity}

    @cached_property
    def kinematics(self) -> list[tuple[DatasetInfo, dict[str, Floats]]]:
        """Each dataset, with the middles of the bins that pass the cuts. It needs no FK table."""
        try:
            infos, datasets = self.comparison.inputs.infos[DATA], self.comparison.problem.datasets
        except InputError:
            if self.changed_inputs:
                raise
        else:
            return [
                (info, {name: values[data.kept] for name, values in read_kinematics(info).items()})
                for info, data in zip(infos, datasets, strict=True)
            ]
        inputs = Inputs(self.fit.runcard)
        if not inputs.cuts or len(inputs.infos[DATA]) < len(inputs.card.dataset_inputs):
            inputs.complete()
        return [(info, inputs.kinematics(info)) for info in inputs.infos[DATA]]

    @property
    def _own_comparison(self) -> Comparison:
        if isinstance(self._comparison, InputError):
            raise InputError(f"The fit cannot be compared with its data. {self._comparison}")
        return self._comparison

    @cached_property
    def _comparison(self) -> Comparison | InputError:
        """The fit's comparison, or why there is none, so that a failure too is found only once."""
        try:
            return self.require_replicas().compare()
        except InputError as error:
            return error


def _in_words(runcard: RuncardLike) -> str:
    file = file_of(runcard)
    if file is None:
        return "the runcard"
    return f"{file.name} as changed" if isinstance(runcard, Runcard) else file.name


def look_up(content: Any, *keys: str) -> Any:
    """Return what nested mappings hold under these keys, or None."""
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content
