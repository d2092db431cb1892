"""Where `nnpdf-data` is installed, and the names that its datasets had in older runcards."""

import functools
import importlib.util
from pathlib import Path
from typing import NamedTuple

from n3fit.data.documents import read_document
from n3fit.errors import InputError


class Renamed(NamedTuple):
    dataset: str
    variants: tuple[str, ...]  #: none or one


@functools.cache
def package_folder() -> Path:
    """Return the folder of `nnpdf_data`, without importing it (which would load pandas)."""
    spec = importlib.util.find_spec("nnpdf_data")
    if spec is None or spec.origin is None:
        raise InputError("The package nnpdf-data is missing: `pip install nnpdf-data`.")
    return Path(spec.origin).parent


def renamings_file() -> Path:
    return package_folder() / "commondata" / "dataset_names.yml"


@functools.cache
def renamings() -> dict[str, Renamed]:
    """Map each old name to today's dataset and variant."""
    return {
        old: Renamed(new, ())
        if isinstance(new, str)
        else Renamed(new["dataset"], (new["variant"],) if "variant" in new else ())
        for old, new in read_document(renamings_file()).items()
    }


def translate(
    name: str, variants: tuple[str, ...], sys: int | str | None
) -> tuple[str, tuple[str, ...]]:
    """Return today's name and variants for what a runcard asks, whether its name is old or new."""
    dataset, implied = renamings().get(name, Renamed(name, ()))
    if sys is not None:
        if variants or not implied:
            raise InputError(
                f"Dataset {name}: `sys` goes only with an old name that implies a variant, and "
                "without `variant`. Remove `sys`, and choose the uncertainties with `variant`."
            )
        return dataset, (f"{implied[0]}_{sys}",)
    # A name with DW in it promises the nuclear uncertainties, whatever else is asked.
    if implied == ("legacy_dw",) or not variants:
        return dataset, implied
    return dataset, variants


def old_names(name: str, variants: tuple[str, ...]) -> tuple[str, ...]:
    """Return a dataset's old names, those that meant the same variant first."""
    names = [old for old, new in renamings().items() if new.dataset == name]
    return tuple(sorted(names, key=lambda old: renamings()[old].variants != variants))
