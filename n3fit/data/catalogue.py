"""Finding a dataset by its name, old or new, from its metadata alone.

Datasets are looked for in the user's commondata folders, and then in the package `nnpdf-data`. A
name splits at its last underscore into a folder and an observable.
"""

import functools
import importlib.util
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from n3fit.data.commondata import DatasetInfo, FolderMetadata, ObservableMetadata
from n3fit.errors import InputError, suggestion
from n3fit.resources import data_roots
from n3fit.runcard import DatasetInput, Runcard, dataset_roots, locate
from n3fit.yaml_files import read_document

Metadata = TypeVar("Metadata", bound=BaseModel)


class UnknownDataset(InputError):
    """No commondata folder has a dataset of this name."""


def find_dataset(
    name: str,
    variants: Sequence[str] = (),
    sys: int | str | None = None,
    roots: Sequence[Path] = (),
) -> DatasetInfo:
    """Look a dataset up, without reading its numbers.

    Args:
        name: The dataset's present name, or an old one such as "NMCPD".
        variants: The variants to apply, in order.
        sys: The obsolete choice of systematics that goes with some old names.
        roots: Commondata folders to search before `nnpdf-data`.

    Returns:
        The dataset's description, with the paths of its files.

    Raises:
        UnknownDataset: If no folder has a dataset of this name.
        InputError: If the dataset lacks a variant, or has invalid metadata.

    Example:
        >>> info = find_dataset("NMCPD")
        >>> info.name, info.variants, info.ndata
        ('NMC_NC_NOTFIXED_EM-F2', ('legacy',), 260)
    """
    name, variants = _translate(name, tuple(variants), sys)
    name, path, folder, observable = _locate(name, roots)
    experiment, known = folder.experiment, observable.variants or {}
    for variant in variants:
        if variant not in known:
            choices = f"Its variants are: {', '.join(known)}." if known else "Remove `variant`."
            raise InputError(f"Dataset {name} has no variant {variant!r}. {choices}")
        changes = {key: value for key, value in known[variant] if value is not None}
        experiment = changes.pop("experiment", experiment)
        observable = observable.model_copy(update=changes)

    if observable.data_central and not observable.data_uncertainties:
        remedy = (
            f"Set `variant` to one of: {', '.join(known)}." if known else f"Add some to {path}."
        )
        raise InputError(f"Dataset {name} has no `data_uncertainties`. {remedy}")
    if experiment is None or folder.process is None:
        raise InputError(f"Dataset {name} needs an `experiment` and a `nnpdf31_process` in {path}.")

    kinematics = path.parent / observable.kinematics_file
    central = path.parent / observable.data_central if observable.data_central else None
    uncertainties = tuple(path.parent / file for file in observable.data_uncertainties)
    return DatasetInfo(
        name=name,
        variants=variants,
        old_names=_old_names(name, variants),
        experiment=experiment,
        process=folder.process,
        process_type=observable.process_type,
        ndata=observable.ndata,
        theory=observable.theory.spec() if observable.theory else None,
        variables=tuple(observable.kinematic_coverage),
        metadata_file=path,
        kinematics_file=kinematics,
        central_file=central,
        uncertainty_files=uncertainties,
        files=tuple(filter(None, [_renamings_file(), path, kinematics, central, *uncertainties])),
        is_polarised=observable.is_polarised,
    )


def find_entry(card: Runcard, entry: DatasetInput) -> DatasetInfo:
    """Look up one of a runcard's datasets.

    One that names its `folder` is there or among the user's own data. A public dataset of the same
    name never takes its place.
    """
    own = [Path(locate(card, entry.folder)).expanduser()] if entry.folder else []
    info = find_dataset(entry.dataset, entry.variant, entry.sys, [*own, *dataset_roots(card)])
    found = info.metadata_file.parent
    if own and found.parent not in [*own, *data_roots()]:
        raise UnknownDataset(
            f"{info.name} is not in {own[0] / found.name}. Fix its `folder`, which names the "
            f"folder that holds {found.name}/, or remove that key to use the one in {found.parent}."
        )
    return info


def is_dataset(name: str) -> bool:
    """Say whether `nnpdf-data` or one of the user's commondata folders has a dataset of this name.

    Args:
        name: A present name or an old one.

    Returns:
        True also for a dataset that cannot be fitted as it is, for example without a variant.

    Example:
        >>> is_dataset("NMCPD")
        True
    """
    try:
        current_name(name, data_roots())
    except InputError as error:
        return not isinstance(error, UnknownDataset)
    return True


def current_name(name: str, roots: Sequence[Path] = ()) -> str:
    """Return today's spelling of a dataset's name, or raise `UnknownDataset`."""
    name, _ = _translate(name, (), None)
    return _locate(name, roots)[0]


def all_datasets(roots: Sequence[Path] = ()) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the raw metadata of every dataset."""
    for root in _search_path(roots):
        for path in sorted(root.glob("*/metadata.yaml")):
            folder = _checked(FolderMetadata, read_document(path), str(path))
            for entry in folder.implemented_observables:
                yield f"{path.parent.name}_{entry.get('observable_name')}", entry


@functools.cache
def package_folder() -> Path:
    """Return the folder of `nnpdf_data`, without importing it (which would load pandas)."""
    spec = importlib.util.find_spec("nnpdf_data")
    if spec is None or spec.origin is None:
        raise InputError("The package nnpdf-data is missing: `pip install nnpdf-data`.")
    return Path(spec.origin).parent


def _search_path(roots: Sequence[Path]) -> list[Path]:
    return [*roots, package_folder() / "commondata"]


def _locate(
    name: str, roots: Sequence[Path]
) -> tuple[str, Path, FolderMetadata, ObservableMetadata]:
    """Return a dataset's name as its files spell it, its `metadata.yaml`, and what that says."""
    folder_name, _, wanted = name.rpartition("_")
    for root in _search_path(roots):
        path = root / folder_name / "metadata.yaml"
        if not path.is_file():
            continue
        folder = _checked(FolderMetadata, read_document(path), str(path))
        for entry in folder.implemented_observables:
            if str(entry.get("observable_name")).casefold() == wanted.casefold():
                observable = _checked(ObservableMetadata, entry, f"{path}: observable {wanted}")
                return f"{path.parent.name}_{observable.observable_name}", path, folder, observable
    known = [*_renamings(), *(other for other, _ in all_datasets(roots))]
    searched = ", ".join([*map(str, roots), "nnpdf-data"])
    hint = suggestion(name, known)
    raise UnknownDataset(f"Unknown dataset {name!r} (searched {searched}).{hint}")


def _checked(model: type[Metadata], content: dict[str, Any], where: str) -> Metadata:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(f"{where}: {'; '.join(faults)}.") from None


def _renamings_file() -> Path:
    return package_folder() / "commondata" / "dataset_names.yml"


@functools.cache
def _renamings() -> dict[str, tuple[str, tuple[str, ...]]]:
    """Map each old name to today's name, and to the variants that it implies: none or one."""
    renamings: dict[str, tuple[str, tuple[str, ...]]] = {}
    for old, new in read_document(_renamings_file()).items():
        entry = {"dataset": new} if isinstance(new, str) else new
        renamings[old] = entry["dataset"], (entry["variant"],) if "variant" in entry else ()
    return renamings


def _translate(
    name: str, variants: tuple[str, ...], sys: int | str | None
) -> tuple[str, tuple[str, ...]]:
    """Return today's name and variants for what a runcard asks, whether its name is old or new."""
    dataset, implied = _renamings().get(name, (name, ()))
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


def _old_names(name: str, variants: tuple[str, ...]) -> tuple[str, ...]:
    """Return a dataset's old names, those that meant the same variants first."""
    implied = {old: meant for old, (new, meant) in _renamings().items() if new == name}
    return tuple(sorted(implied, key=lambda old: implied[old] != variants))
