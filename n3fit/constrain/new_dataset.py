"""Making a dataset from a table with its grids, or from a planned measurement.

Its folder has the files of NNPDF's format, its FK tables in `theory_<id>/fastkernel/` for each
theory, and a record of what it was made from.
"""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.arrays import Floats
from n3fit.building.evolution_kernel import INPUT_X
from n3fit.building.grids import write_table
from n3fit.constrain import grid_tables
from n3fit.constrain.dataset_files import Points, dataset_files
from n3fit.constrain.measurement import Measurement
from n3fit.constrain.parent_set import PLANNED, dataset_name
from n3fit.constrain.tables.bins import Bins
from n3fit.constrain.tables.columns import Column, error_columns
from n3fit.constrain.tables.scaling import T0Scaling
from n3fit.constrain.tables.table_data import Recipe, TableData
from n3fit.errors import InputError
from n3fit.files import as_json, digest, read_record, record_text, staged
from n3fit.pdf.single import PDF, parton_values
from n3fit.problem.named_pdfs import first_guess
from n3fit.runcard import Runcard
from n3fit.theory import TheoryCard

log = logging.getLogger(__name__)

RECORD, FORMAT_VERSION = "made_from.json", 1
#: Most values are in another unit if they are off by this factor, and by so many σ.
FAR, FAR_SIGMAS = 3.0, 5.0


class NewDataset:
    """A table or a planned measurement, whose files and options have been read and checked.

    Attributes:
        name: The dataset's name.
        table: The measured table, or None for a planned measurement.
        rows: The bins (N,) of the table, or else of the grid, that are its points.
    """

    def __init__(self, measurement: Measurement) -> None:
        self._measurement, (kind, documents) = measurement, measurement.kind()
        self.table: TableData | None = None
        if kind == "grid":
            self._scale, (self._grids, self.rows) = 1.0, measurement.planned_bins()
        else:
            self._scale = measurement.table_scale(documents)
            self._grids, self.table = measurement.table_with_grids(documents)
            self.rows = self.table.budget.table.numbers[self.table.budget.used] - 1
        self.name = dataset_name(("" if self.table else PLANNED) + measurement.label)

    def write(
        self, folder: Path, card: Runcard, theories: Sequence[TheoryCard], pdf: PDF | None
    ) -> None:
        """Write the dataset into the commondata `folder`, unless it is there already.

        The first of the `theories` is the fit's. With it, `pdf` predicts planned data and t0.
        """
        target, own = folder / self.name.rpartition("_")[0], theories[0]
        if pdf is None and not self.table:
            raise _needs_pdf("A planned measurement lies on")
        inputs = _hash(
            [self.name, _options(self._measurement), [each.recorded() for each in theories]]
        )
        t0 = first_guess(card) if pdf is None else pdf
        # Rounding makes this the same on any machine.
        pdf_hash = _hash(parton_values(t0, INPUT_X, own.q0).round(6).tolist())
        if _is_written(folder, inputs, pdf_hash):
            return
        if target.exists() or folder.is_file():
            taken = target if target.exists() else folder
            raise InputError(f"{taken} exists, and holds something else. Choose another folder.")

        tables = [
            grid_tables.evolved(
                self._grids.paths, theory, polarised=card.is_polarised, with_notes=theory is own
            )
            for theory in theories
        ]
        predicted = self._scale * grid_tables.prediction(tables[0], t0, own.q0)
        recipe = self._recipe(predicted)
        for table, theory in zip(tables, theories, strict=True):
            grid_tables.require_computed(table, recipe.columns, self._grids, theory)
        points, needs_pdf = self._points(predicted, recipe)
        if pdf is None and needs_pdf:
            raise _needs_pdf(f"The errors in {self._measurement.file} scale with")

        stems = [self.name] if recipe.total is None else [self.name, f"{self.name}_TOTAL"]
        files = dataset_files(self.name, points, self._grids, stems)
        record = {"format_version": FORMAT_VERSION, "measurement": repr(self._measurement)}
        record |= {"inputs": inputs, "pdf": pdf_hash if needs_pdf else None}
        files[RECORD] = record_text(record, indent=2)
        folder.mkdir(parents=True, exist_ok=True)
        with staged(target) as draft:
            for table, theory in zip(tables, theories, strict=True):
                (place := draft / f"theory_{theory.id}" / "fastkernel").mkdir(parents=True)
                parts = grid_tables.operands(table, recipe, self._scale)
                for stem, part in zip(stems, parts, strict=True):
                    write_table(place / f"{stem}.pineappl.lz4", part, theory.q0, {})
            for file, text in files.items():
                (draft / file).write_text(text, encoding="utf-8")

    def _recipe(self, predicted: Floats) -> Recipe:
        if self.table:
            return self.table.recipe(predicted)
        return Recipe(self.rows, np.ones(len(self.rows)), np.arange(len(self.rows)))

    def _points(self, predicted: Floats, recipe: Recipe) -> tuple[Points, bool]:
        """Return the data, and whether they depend on what is `predicted` for the grids' bins."""
        rows, data = recipe.columns[recipe.compared], self.table
        if not data:
            errors = [Column("stat", self._measurement.planned_errors(predicted[rows]))]
            return Points(predicted[rows], errors, rows, Bins(len(rows))), True
        budget, t0 = data.budget, data.predicted(predicted[None])[0]
        scaling, as_given = T0Scaling(budget, t0), budget.covariance()
        covariance, check = scaling.covariance(as_given)
        self._refuse_other_unit(data.values, t0[budget.used], np.sqrt(as_given.diagonal()))
        chosen = f" ({'; '.join(data.choices)})" if data.choices else ""
        log.info("%s has %d points%s. %s", self.name, len(rows), chosen, check.finding)
        errors, is_fixed = error_columns(budget, scaling, covariance.dense())
        if needs_pdf := is_fixed and covariance is not as_given:
            log.info("Note: its errors were scaled now, and will not follow the t0 of a fit.")
        label = None if (recipe.factors == 1).all() else "Cross section in the bin"
        label = label if recipe.total is None else "Normalised distribution"
        unit = data.table.unit or ("" if label or self._scale != 1 else None)
        return Points(data.values, errors, rows, data.table.bins[self.rows], label, unit), needs_pdf

    def _refuse_other_unit(self, values: Floats, t0: Floats, sigma: Floats) -> None:
        """Reweighting would find this out from its χ², but a fit only after hours."""
        is_far = (abs(values) > FAR * abs(t0)) | (abs(t0) > FAR * abs(values))
        if np.mean(is_far & (abs(values - t0) > FAR_SIGMAS * sigma)) > 0.5:
            raise InputError(
                f"Most values in {self._measurement.file} are over a factor of {FAR:g} from their "
                f"prediction: the largest are {abs(values).max():.4g} and {abs(t0).max():.4g}. "
                "Check the units: `scale=`, `per_bin=True` or `normalised=True`. If they are "
                "right, give a PDF that is nearer to these data with `pdf=`."
            )


def _needs_pdf(what: str) -> InputError:
    return InputError(
        f"{what} a prediction, and the runcard has no `t0pdfset`. Set that, or give `pdf=`."
    )


def _hash(content: Any) -> str:
    return hashlib.sha256(as_json(content).encode()).hexdigest()


def _options(measurement: Measurement) -> dict[str, Any]:
    """Return what is given, with each file's hash in place of its path."""
    options = {}
    for key in (field.name for field in fields(measurement)):
        value = getattr(measurement, key)
        items = list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
        is_file = key in ("path", "grid", "covariance", "correlation")
        if items:
            options[key] = [digest(Path(item)) if is_file else str(item) for item in items]
    return options


def _is_written(folder: Path, inputs: str, pdf_hash: str) -> bool:
    """Tell whether the folder has the dataset of these inputs. Refuse it if it has another."""
    for path in folder.glob(f"[!.]*/{RECORD}"):
        remedy = "Choose another folder, or remove this one if no fit needs it."
        with read_record(path, FORMAT_VERSION, remedy) as record:
            if record["inputs"] != inputs:
                raise InputError(
                    f"{folder} was written for {record['measurement']}, with other files, options "
                    f"or theories than now. {remedy}"
                )
            if record["pdf"] not in (None, pdf_hash):
                raise InputError(f"The data in {folder} were made with another PDF. {remedy}")
        return True
    return False
