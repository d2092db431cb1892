"""Setting up a fit folder ahead of the fit, with the data after cuts and their covariance."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.compression.tables import compress_tables, first_accuracy
from n3fit.csv_files import write_csv
from n3fit.data import AnyMatrix, Dataset
from n3fit.data.blocks import WHOLE_FIT
from n3fit.data.structured import as_array
from n3fit.files import staged
from n3fit.fit.job import FitJob
from n3fit.problem.predictions import theory_matrices, total_matrix
from n3fit.problem.problem import Problem
from n3fit.runcard import RuncardLike
from n3fit.yaml_files import as_yaml

log = logging.getLogger(__name__)

#: How NNPDF's tables label a data point.
POINT_LABELS = ["group", "dataset", "id"]


def set_up_fit(runcard: RuncardLike, output: Path | str | None = None) -> Path:
    """Write the fit folder's own files and fill the cache of data and tables; return the folder.

    A fit does not need this, and never reads `filter/` or `tables/`: they are for other programs.
    What is already there is kept.
    """
    job = FitJob.open(runcard, output)
    job.check_inputs()
    job.set_up()
    card, folder, inputs, problem = job.card, job.folder, job.inputs, job.problem
    compress_tables(problem, card.fitting, first_accuracy(card.parameters, card.exact_tables))

    for name in ("filter", "tables"):
        (folder.path / name).mkdir(exist_ok=True)
    for dataset, entry in zip(problem.datasets, inputs.datasets, strict=True):
        target = folder.path / "filter" / dataset.name
        if not target.exists():
            with staged(target) as draft:
                _write_dataset(draft, dataset, entry.info.ndata if card.closure else None)
    if len(problem.data) > WHOLE_FIT:
        log.info(
            "tables/ stays empty, since a matrix is written for at most %d points. All the "
            "experimental uncertainties are in filter/.",
            WHOLE_FIT,
        )
        return folder.path
    parts = theory_matrices(inputs, problem.datasets)
    if len(parts) > 1:
        parts["total_theory_covmat"] = total_matrix(parts.values())
    processes = [entry.info.process for entry in inputs.datasets]
    tables = {name: _matrix_rows(problem, processes, matrix) for name, matrix in parts.items()}
    if problem.modes:
        tables["fitting_covmat_table"] = _mode_rows(problem)
    else:
        experiments = [dataset.experiment for dataset in problem.datasets]
        matrix = problem.covariance.dense()
        tables["fitting_covmat_table"] = _matrix_rows(problem, experiments, matrix)
    prefix = "datacuts_theory_theorycovmatconfig" if parts else "datacuts_theory"
    for name, rows in tables.items():
        target = folder.path / "tables" / f"{prefix}_{name}.csv"
        if not target.exists():
            write_csv(target, rows, tabs=True)
    return folder.path


def _write_dataset(folder: Path, dataset: Dataset, uncut: int | None) -> None:
    """`uncut` asks for this many points, with zeros for those that are cut."""
    folder.mkdir()
    if uncut:
        central, errors = np.zeros(uncut), np.zeros((uncut, len(dataset.types)))
        central[dataset.kept], errors[dataset.kept] = dataset.central, dataset.errors
        dataset = replace(dataset, central=central, errors=errors)
    names = [f"sys_{index}" for index in range(1, len(dataset.types) + 1)]
    sources = zip(names, dataset.multiplicative, dataset.types, strict=True)
    documents = {
        "data": {"data_central": dataset.central.tolist()},
        "uncertainties": {
            "definitions": {
                name: {"treatment": "MULT" if multiplicative else "ADD", "type": kind}
                for name, multiplicative, kind in sources
            },
            "bins": [dict(zip(names, row, strict=True)) for row in dataset.errors.tolist()],
        },
    }
    (folder / f"FKMASK_{dataset.name}.dat").write_text("".join(f"{i}\n" for i in dataset.kept))
    for kind, content in documents.items():
        text = as_yaml(content, width=80, fast=True)
        (folder / f"filtered_{kind}_{dataset.name}.yaml").write_text(text, encoding="utf-8")


def point_labels(problem: Problem, groups: Sequence[str]) -> list[tuple[str, str, int]]:
    """Return the `POINT_LABELS` of each point, given the group of each dataset."""
    pairs = zip(groups, problem.datasets, strict=True)
    return [(group, data.name, int(point)) for group, data in pairs for point in data.kept]


def _matrix_rows(problem: Problem, groups: list[str], matrix: AnyMatrix) -> Iterator[list[Any]]:
    """Yield it with (group, dataset, id) as three header rows and three first columns."""
    labels = point_labels(problem, groups)
    for level, values in zip(POINT_LABELS, zip(*labels, strict=True), strict=True):
        yield [level, "", "", *values]
    yield [*POINT_LABELS, *[""] * len(labels)]
    for label, row in zip(labels, as_array(matrix), strict=True):
        yield [*label, *row.tolist()]


def _mode_rows(problem: Problem) -> Iterator[list[Any]]:
    """Yield each mode's eigenvalue and its row of the rotation."""
    assert problem.modes is not None
    size = len(problem.data)
    rotation = np.zeros((size, size))
    for block in problem.modes.blocks:
        rotation[np.ix_(block.modes, block.points)] = as_array(block.rotation)
    yield ["", "eig_val", *range(size)]
    for mode, (value, row) in enumerate(zip(problem.modes.values.tolist(), rotation, strict=True)):
        yield [f"eigenmode {mode}", value, *row.tolist()]
