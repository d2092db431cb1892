"""From the files of a measurement to its likelihood, for a given PDF set."""

import logging
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import Literal

import numpy as np

from n3fit.analysis.grids import Grids
from n3fit.arrays import Floats, Ints
from n3fit.constrain.parent_set import PLANNED, ParentSet
from n3fit.constrain.tables import hepdata, table_files
from n3fit.constrain.tables.bins import Bins, chosen_rows, spelled
from n3fit.constrain.tables.budget import ErrorBudget
from n3fit.constrain.tables.scaling import T0Scaling
from n3fit.constrain.tables.table_data import PredictedBins, TableData, TableOptions
from n3fit.constrain.tables.table_files import Documents
from n3fit.data import Covariance, matching
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION_FROM_PARTONS
from n3fit.likelihood.analysis import StoredAnalysis, is_result
from n3fit.likelihood.base import Gaussian, Likelihood, Origin, data_fingerprint
from n3fit.likelihood.model_files import MODEL_SUFFIXES, read_model
from n3fit.likelihood.workspace import Workspace
from n3fit.likelihood.workspace_files import read_json, read_workspace
from n3fit.pdf.single import require_polarisation
from n3fit.problem.inputs import Inputs
from n3fit.problem.problem import load_problem
from n3fit.report.document import Check
from n3fit.runcard import Runcard, RuncardLike, as_runcard, find_runcard, runcard_name

log = logging.getLogger(__name__)

#: The PDFs for which a runcard's data are predicted at a time.
BATCH = 256


class TableLikelihood(Gaussian):
    """The likelihood of a table or a grid, which remembers what was chosen and counted."""

    #: Phrases that say which part of the files is used.
    choices: Sequence[str] = ()
    #: How the errors were counted.
    check: Check | None = None
    #: The covariance with the errors as they are given, if any were scaled with the prediction.
    as_given: Covariance | None = None


@dataclass(frozen=True)
class Measurement(TableOptions):
    """New data for `reweight`, `profile` or `add_measurement`: a file, and what goes with it.

    The options from `correlated` on take a table's labels, or patterns such as "sys*".

    Args:
        path: A runcard, in any form that `n3fit.run` takes. Or a file with a table (CSV, or a
            download from HEPData), a PineAPPL grid, a template model, a template fit's
            `result.json` or a HistFactory workspace.
        name: What the new set calls these data; by default, the file's name.
        datasets: Patterns for the datasets of a runcard to use; by default, all.
        covariance: A file with the covariance (N, N) between a table's bins, or several to add.
        correlation: A file with the correlations (N, N) of a table's total errors, or of
            those that are `included`.
        column: Which of a HEPData table's dependent variables to use: its number from 1 on, its
            name, or a qualifier such as "SQRT(S)=7000".
        matrix_column: The same for a HEPData table with several matrices. Several are added.
        bins: The table's bins to use, from 1 on, such as "1-5,8" or `[1, 2]`; by default, all.
        grid_bins: The bins of the grids or predictions that belong to the table's. By default
            they are found by their edges, or else by their order.
        matrix_bins: The same for a matrix, such as "12-22" for a block of a larger one.
        in_order: Whether to match bins by their order alone, whatever their edges.
        per_bin: Whether the values are cross sections in each bin, not divided by its width. A
            grid's predictions are then multiplied by its widths.
        normalised: Whether only the shape is measured, so that each member's prediction is
            normalised too. By default a singular covariance shows this.
        grid: The PineAPPL grids that predict a table, whose bins follow one another.
        predictions: In place of grids, a file with predictions (members, N) from member 0 on.
        scale: A factor on the predictions, such as 1000 from pb to fb.
        precision: For a grid alone, the relative error in each bin of a planned measurement.
        patch: Files with JSON patches to a workspace.
        patchset: A published set of patches to a workspace.
        patch_name: Which of those to apply.
        correlated: The uncertainties that are fully correlated between bins.
        uncorrelated: Those that are independent between bins.
        included: Those that the matrix, or else the table's total, includes.
        excluded: Those that it leaves out, which are added.
        multiplicative: Those that scale with the prediction. "matrix" stands for the matrix.
        additive: Those that stay as they are given.

    Example:
        >>> Measurement("dis", datasets=["SLAC*"])
        Measurement('dis', datasets=['SLAC*'])
    """

    path: RuncardLike
    name: str | None = None
    datasets: Sequence[str] = ()
    covariance: Path | str | Sequence[Path | str] | None = None
    correlation: Path | str | None = None
    _: KW_ONLY
    column: int | str | None = None
    matrix_column: Sequence[int | str] = ()
    grid: Sequence[Path | str] = ()
    predictions: Path | str | None = None
    scale: float | None = None
    precision: float | None = None
    patch: Sequence[Path | str] = ()
    patchset: Path | str | None = None
    patch_name: str | None = None

    def __post_init__(self) -> None:
        """Take a single name or file as a list of one, and not as its letters."""
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default == () and isinstance(value, str | Path | int | np.integer):
                object.__setattr__(self, field.name, [value])
            elif field.default == () and not isinstance(value, list | tuple):
                object.__setattr__(self, field.name, list(() if value is None else value))

    def __repr__(self) -> str:
        options = "".join(f", {key}={getattr(self, key)!r}" for key in self._given)
        return f"Measurement({self.path!r}{options})"

    @property
    def file(self) -> Path:
        """The file that `path` stands for. A runcard in memory has only a name for messages."""
        return find_runcard(self.path) if isinstance(self.path, str | Path) else Path("The runcard")

    @property
    def can_be_fitted(self) -> bool:
        """Whether `add_measurement` takes it: not if it is tied to the members of one PDF set."""
        return self.kind()[0] != "model" and not self.predictions

    def kind(self) -> tuple[Literal["runcard", "table", "grid", "model"], Documents | None]:
        """Return what the file holds, and its YAML if that had to be read."""
        if not isinstance(self.path, str | Path):
            return "runcard", None
        file = self.file
        file.stat()
        content, endings = table_files.read_yaml(file), [s.lower() for s in file.suffixes[-2:]]
        if content is not None:
            return "table" if hepdata.is_hepdata(content) else "runcard", content
        if ".json" in endings or file.suffix.lower() in MODEL_SUFFIXES:
            return "model", None
        return "grid" if ".pineappl" in endings else "table", None

    def likelihood(self, parent: ParentSet) -> Likelihood:
        """Read the files, and predict the data for the members of a set that lacks them."""
        kind, content = self.kind()
        if kind == "table":
            return self._of_table(parent, content)
        if kind == "runcard":
            return self._of_runcard(parent)
        return self._of_grid(parent) if kind == "grid" else self._of_model(parent)

    def runcard(self) -> Runcard:
        """Return a runcard with the chosen datasets, and no constraints."""
        self._allow("a runcard", "datasets")
        return chosen_datasets(self.path, self.datasets)

    def planned_bins(self) -> tuple[Grids, Ints]:
        """Return the grid of a planned measurement, and its chosen bins."""
        option = "bins" if self.bins else "grid_bins"
        self._allow("a grid", "name", "precision", option)
        if self.precision is None or not 0 < self.precision < 1:
            raise InputError(
                f"{self.file} is a grid. For a planned measurement give each bin's relative error, "
                "such as 0.01, with `precision=`; for a real one give its table, and `grid=`."
            )
        grids = Grids([self.file])
        return grids, chosen_rows(self.bins or self.grid_bins, grids.bins, option, grids)

    def planned_errors(self, data: Floats) -> Floats:
        """Return the errors (N,) of a planned measurement, which are independent."""
        assert self.precision is not None
        if not data.any():
            raise InputError(f"{self.file} predicts zero in every bin. Check the grid.")
        # A bin that the cuts leave empty says nothing, whatever its error.
        return np.where(data != 0, self.precision * abs(data), 1)

    def table_scale(self, content: Documents | None) -> float:
        """Check that the options suit a table, and return the factor on its predictions."""
        options = ["name", "covariance", "correlation", "column", "matrix_column", "grid", "scale"]
        self._allow("a table", "predictions", *options, *(f.name for f in fields(TableOptions)))
        scale = 1.0 if self.scale is None else self.scale
        if not 0 < scale < np.inf:
            raise InputError(f"`scale=` must be a positive number, not {scale}.")
        if bool(self.grid) == bool(self.predictions):
            # A fault in the table is the first thing to know.
            table_files.read_table(self.file, self.column, content)
            raise InputError(f"{self.file} needs predictions. Give `grid=` or `predictions=`.")
        if self.predictions and self.per_bin:
            raise InputError("`per_bin=True` needs `grid=`. Give predictions per bin instead.")
        return scale

    def table_data(
        self, predictions: PredictedBins | None = None, content: Documents | None = None
    ) -> TableData:
        """Read a table and its matrices, and choose its bins. `content` is its YAML, if read."""
        table = table_files.read_table(self.file, self.column, content)
        if self.covariance and self.correlation:
            raise InputError("Give only one of `covariance=` and `correlation=`.")
        files = self.covariance or self.correlation or ()
        if self.matrix_bins and not files:
            raise InputError("`matrix_bins=` needs `covariance=` or `correlation=`. Give one.")
        paths = [Path(files)] if isinstance(files, str | Path) else dict.fromkeys(map(Path, files))
        matrices = [m for p in paths for m in table_files.read_bin_matrices(p, self.matrix_column)]
        if self.correlation and len(matrices) > 1:
            raise InputError("Correlations cannot be added. Give one with `matrix_column=`.")
        data = TableData(table, self, matrices, bool(self.correlation), predictions)
        data.choices += [f"matrix {choice}" for choice in self.matrix_column if matrices]
        return data

    def table_with_grids(self, content: Documents | None) -> tuple[Grids, TableData]:
        """Read the grids, and the table with its bins found among theirs."""
        grids = Grids(self.grid)
        bins = Bins(grids.bins, grids.axes)
        data = self.table_data(PredictedBins(grids, bins, grids.widths), content)
        if not (data.table.bins.variables and bins.variables):
            log.info("The bins have no edges to compare, so check that their order agrees.")
        return grids, data

    def budget(self) -> ErrorBudget:
        """Read a table, and find how its uncertainties count."""
        return replace(self, grid_bins=()).table_data().budget

    @property
    def _given(self) -> list[str]:
        options = [field.name for field in fields(self) if field.name != "path"]
        return [option for option in options if getattr(self, option) not in (None, (), [])]

    @property
    def label(self) -> str:
        """The `name`, or else the file's."""
        return self.name or self.file.name.partition(".")[0] or self.file.name

    def _allow(self, kind: str, *options: str) -> None:
        """Refuse any other option for this kind of file."""
        for option in self._given:
            if option not in options:
                raise InputError(
                    f"{self.file} is {kind}, which takes no `{option}=`. Leave it out."
                )

    def _of_runcard(self, parent: ParentSet) -> Gaussian:
        """Predictions are exact at any coordinates. t0 is the card's, or else member 0."""
        parent.pdf.require_one_alphas()
        inputs = Inputs(self.runcard(), fallback=parent.pdf.member(0)).complete()
        polarised = inputs.card.is_polarised
        require_polarisation(
            parent.pdf.member(0), inputs.theory.q0, polarised=polarised, user=str(self.file)
        )
        names = tuple(entry.info.name for entry in inputs.datasets)
        # The names are enough to refuse most repeats, before the slow part.
        parent.refuse_repeats(Origin(names), self.file)
        problem = load_problem(inputs)
        origin = Origin(names, tuple(data_fingerprint(d.central) for d in problem.datasets))
        parent.refuse_repeats(origin, self.file)
        x, q0 = np.minimum(problem.x, 1), inputs.theory.q0
        members = parent.evaluate(lambda member: member.partons(x, q0)) @ EVOLUTION_FROM_PARTONS.T
        expansion = parent.rule.expansion(members)

        def predict(points: Floats) -> Floats:
            batches = np.split(points, range(BATCH, len(points), BATCH))
            return np.vstack([problem.predict(expansion(batch)) for batch in batches])

        return Gaussian(problem.data, problem.covariance, predict, parent.rule.dimensions, origin)

    def _of_table(self, parent: ParentSet, content: Documents | None) -> TableLikelihood:
        scale = self.table_scale(content)
        if self.predictions:
            rows = table_files.read_matrix(Path(self.predictions))
            members = parent.pdf.by_member(rows, self.predictions)
            data = self.table_data(PredictedBins(self.predictions, Bins(members.shape[1])), content)
        else:
            grids, data = self.table_with_grids(content)
        table, budget, as_given = data.table, data.budget, data.budget.covariance()
        # All the table's values are recorded, since other bins share the errors of these.
        origin = Origin((self.label,), (data_fingerprint(table.values[table.measured()]),))
        parent.refuse_repeats(origin, self.file)
        if self.grid:
            members = _predict(grids, parent)
        members = data.predicted(scale * members)
        covariance, check = T0Scaling(budget, parent.rule.central(members)).covariance(as_given)
        expansion = parent.rule.expansion(members[:, budget.used])
        found = TableLikelihood(data.values, covariance, expansion, parent.rule.dimensions, origin)
        found.check, found.as_given = check, None if covariance is as_given else as_given
        found.choices = data.choices
        return found

    def _of_grid(self, parent: ParentSet) -> TableLikelihood:
        """A planned measurement lies on the central prediction, with independent errors."""
        grids, rows = self.planned_bins()
        origin = Origin((f"{PLANNED}{self.label}",))
        parent.refuse_repeats(origin, self.file)
        expansion = parent.rule.expansion(_predict(grids, parent)[:, rows])
        data = expansion.central
        covariance = Covariance.of(np.diag(self.planned_errors(data) ** 2))
        assert covariance is not None
        found = TableLikelihood(data, covariance, expansion, parent.rule.dimensions, origin)
        found.choices = [f"bins {spelled(rows)}"] if len(rows) < grids.bins else []
        return found

    def _of_model(self, parent: ParentSet) -> Likelihood:
        """These have the set's coordinates among their parameters already."""
        file, rule = self.file, parent.rule
        model: Likelihood
        if file.suffix.lower() in MODEL_SUFFIXES:
            self._allow("a template model", "name")
            model = read_model(file)
        elif is_result(content := read_json(file)):
            self._allow("a fit's result", "name")
            model = StoredAnalysis(content, file)
        else:
            self._allow("a workspace", "name", "patch", "patchset", "patch_name")
            spec = read_workspace(file, self.patch, self.patchset, self.patch_name, content)
            model = Workspace(spec, str(file))
        if self.name or not model.origin.datasets:
            model.origin = replace(model.origin, datasets=(self.label,))
        origin, count = model.origin, len(model.pdf)
        parent.refuse_repeats(origin, file)
        if not count:
            raise InputError(
                f"{file} has no PDF nuisances, named pdf_1, pdf_2, …. Add them with `with_pdf`, or "
                "to a workspace with `n3fit likelihood pdf`."
            )
        is_same = origin.pdf_set in ("", parent.name)
        if origin.pdf_fingerprint:
            is_same = parent.pdf.has_fingerprint(origin.pdf_fingerprint)
        if not is_same or count != rule.dimensions:
            raise InputError(
                f"{file} has the {count} nuisances of {origin.pdf_set or 'some set'}, and not the "
                f"{rule.dimensions} of {parent.pdf.folder}. Give the very set that they came from."
            )
        return model


def chosen_datasets(runcard: RuncardLike, patterns: Sequence[str]) -> Runcard:
    """Return the runcard with the datasets that match, or with all; and no constraints."""
    card = as_runcard(runcard)
    names = [entry.dataset for entry in card.dataset_inputs]
    chosen = matching(names, patterns or ["*"], runcard_name(runcard), "dataset")
    changes = {
        "dataset_inputs": tuple(entry for entry in card.dataset_inputs if entry.dataset in chosen),
        "positivity": card.positivity.model_copy(update={"posdatasets": ()}),
        "integrability": card.integrability.model_copy(update={"integdatasets": ()}),
    }
    return card.model_copy(update=changes)


def _predict(grids: Grids, parent: ParentSet) -> Floats:
    for note in grids.notes(parent.pdf):
        log.info("Note: %s", note)
    return parent.predict(grids)
