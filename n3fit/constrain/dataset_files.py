"""The four files of NNPDF's commondata format, for a measurement that grids predict."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from n3fit.analysis.grids import Grids
from n3fit.arrays import Floats, Ints
from n3fit.building.grids import is_fk_table
from n3fit.constrain.tables.bins import Bins
from n3fit.constrain.tables.columns import Column, by_key
from n3fit.data.plotting import TYPICAL_KINEMATICS
from n3fit.theory import read_grid
from n3fit.yaml_files import as_yaml

#: No default cut names these process types. Pseudodata of the second may always be negative.
POSITIVE, SIGNED = "TABLE", "TABLE_ASY"


class Points(NamedTuple):
    """The N points of a dataset."""

    values: Floats
    errors: list[Column]
    #: Their bins in the grids.
    rows: Ints
    #: How the table describes them.
    bins: Bins
    #: What the values are, and their unit. None stands for what the grid says.
    label: str | None = None
    unit: str | None = None


class _Variable(NamedTuple):
    label: str
    unit: str
    #: (N, 2).
    edges: Floats


def dataset_files(name: str, points: Points, grids: Grids, stems: Sequence[str]) -> dict[str, str]:
    """Return the text of each file. `stems` name one FK table, or the two of a ratio."""
    folder, _, observable = name.rpartition("_")
    labels = grids.files[0].grid.metadata
    variables = _variables(points, grids, labels)
    label = points.label or labels.get("y_label_tex") or labels.get("y_label") or folder
    unit = labels.get("y_unit", "") if points.unit is None else points.unit
    # The last variable of a grid is the one that runs fastest.
    *panels, plot_x = variables
    variables |= _typical_kinematics(points, grids)
    entry = {
        "observable_name": observable,
        "observable": {"description": folder, "label": label, "units": unit},
        "process_type": POSITIVE if (points.values > 0).all() else SIGNED,
        "ndata": len(points.values),
        "kinematic_coverage": list(variables),
        "kinematics": {
            "variables": {
                key: {"description": key, "label": variable.label, "units": variable.unit}
                for key, variable in variables.items()
            },
            "file": "kinematics.yaml",
        },
        "plotting": {"dataset_label": folder, "plot_x": plot_x, "figure_by": panels},
        "data_central": "data.yaml",
        "data_uncertainties": ["uncertainties.yaml"],
        "theory": {
            "FK_tables": [[stem] for stem in stems],
            "operation": "RATIO" if len(stems) == 2 else "NULL",
        },
    }
    bins = [
        {key: _span(*variable.edges[n].tolist()) for key, variable in variables.items()}
        for n in range(len(points.values))
    ]
    errors = by_key(points.errors)
    rows = np.transpose([column.values for column in errors.values()]).tolist()
    documents = {
        "metadata.yaml": {
            "setname": folder,
            "nnpdf_metadata": {"experiment": folder, "nnpdf31_process": folder},
            "implemented_observables": [entry],
        },
        "data.yaml": {"data_central": points.values.tolist()},
        "kinematics.yaml": {"bins": bins},
        "uncertainties.yaml": {
            "definitions": {key: column.definition for key, column in errors.items()},
            "bins": [dict(zip(errors, row, strict=True)) for row in rows],
        },
    }
    return {file: as_yaml(document, fast=True) for file, document in documents.items()}


def _span(low: float, high: float) -> dict[str, float]:
    return {"mid": low} if low == high else {"min": low, "mid": (low + high) / 2, "max": high}


def _variables(points: Points, grids: Grids, labels: Mapping[str, str]) -> dict[str, _Variable]:
    """Return the kinematics of the grids, or else of the table, or else the bins' numbers."""
    axes, known = [axis[points.rows] for axis in grids.axes], labels if grids.axes else {}
    found: dict[str, _Variable] = {}
    for n, edges in enumerate(axes or points.bins.variables, start=1):
        name = known.get(f"x{n}_label", "")
        key = name if name.isidentifier() and name not in found else f"k{n}"
        if np.isfinite(edges).all():
            label = known.get(f"x{n}_label_tex") or name or key
            found[key] = _Variable(label, known.get(f"x{n}_unit", ""), edges)
    return found or {"bin": _Variable("bin", "", np.column_stack([points.rows + 1.0] * 2))}


def _typical_kinematics(points: Points, grids: Grids) -> dict[str, _Variable]:
    """Return where hadronic points lie in x and Q², which a grid's bins need not tell."""
    stored = (read_grid(path, polarised=True) for path in grids.paths)
    if any(len(grid.convolutions) != 2 or is_fk_table(grid) for grid in stored):
        return {}
    values = np.hstack([file.typical_kinematics() for file in grids.files])[:, points.rows]
    if not np.isfinite(values).all():
        return {}
    columns = zip(TYPICAL_KINEMATICS, ("", "", "GeV$^2$"), values, strict=True)
    return {key: _Variable(key, unit, np.column_stack([row, row])) for key, unit, row in columns}
