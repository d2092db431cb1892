"""Reading a dataset's central values and kinematics, before cuts."""

from pathlib import Path
from typing import Any

from n3fit.arrays import Floats
from n3fit.data.catalogue import DatasetInfo
from n3fit.data.documents import numbers, read_document
from n3fit.errors import InputError


def read_central(info: DatasetInfo) -> Floats:
    """Return the measured values, (ndata,)."""
    path = info.central_file
    if path is None:
        raise InputError(
            f"Dataset {info.name} has no measured values (`data_central` in {info.metadata_file}). "
            "If it is a constraint, list it under `positivity` or `integrability`."
        )
    values = per_point(read_document(path), "data_central", path, info)
    return numbers(values, f"{path}: data_central")


def read_kinematics(info: DatasetInfo) -> dict[str, Floats]:
    """Return the middle of each bin, (ndata,), for each of the dataset's variables."""
    path = info.kinematics_file
    bins = per_point(read_document(path), "bins", path, info)
    return {
        variable: _middles(bins, variable, f"{path}: bins: {variable}")
        for variable in info.variables
    }


def per_point(document: dict[str, Any], key: str, path: Path, info: DatasetInfo) -> list[Any]:
    """Return the list under `key`, which must have one entry for each data point."""
    entries = document.get(key)
    if not isinstance(entries, list):
        raise InputError(f"{path}: `{key}` should be a list with one entry for each data point.")
    if len(entries) != info.ndata:
        raise InputError(
            f"{path}: `{key}` has {len(entries)} entries, but {info.metadata_file} gives "
            f"`ndata: {info.ndata}`. Make them agree."
        )
    return entries


def _middles(bins: list[Any], variable: str, where: str) -> Floats:
    ends = []
    for index, entry in enumerate(bins):
        span = entry.get(variable) if isinstance(entry, dict) else None
        if not isinstance(span, dict):
            raise InputError(f"{where}: point {index} needs `mid`, or `min` and `max`.")
        middle = span.get("mid")
        ends += [span.get("min"), span.get("max")] if middle is None else [middle, middle]
    middles: Floats = numbers(ends, where).reshape(-1, 2).mean(axis=1)
    return middles
