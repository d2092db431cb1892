"""Finding a dataset by name, from its metadata alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from n3fit.data import metadata
from n3fit.data.documents import read_document
from n3fit.data.names import old_names, package_folder, renamings, renamings_file, translate
from n3fit.errors import InputError, suggestion

Model = TypeVar("Model", bound=BaseModel)


class UnknownDataset(InputError):
    """No commondata folder has a dataset of this name."""


@dataclass(frozen=True)
class TheorySpec:
    """How FK tables combine into a dataset's prediction."""

    operands: tuple[tuple[str, ...], ...]  #: per operand, the file stems whose bins are joined
    operation: str  #: NULL, ADD, RATIO, ...
    conversion_factor: float  #: multiplies every operand
    normalization: dict[str, float]  #: multiplies single files, by stem
    shifts: dict[str, int]  #: data indices to skip before a file, by stem


@dataclass(frozen=True)
class DatasetInfo:
    """What is known of a dataset before its numbers are read."""

    name: str
    variants: tuple[str, ...]
    seed_name: str  #: the name that seeds pseudodata: the old one, so that old fits reproduce
    old_names: tuple[str, ...]
    experiment: str
    process: str  #: the broad class, such as "DY NC"
    process_type: str  #: the class that cuts refer to, such as "DY_Z_Y"
    ndata: int  #: before cuts
    theory: TheorySpec | None
    variables: tuple[str, ...]  #: the kinematic variables that cuts may use
    metadata_file: Path
    kinematics_file: Path
    central_file: Path | None  #: positivity and integrability sets have none
    uncertainty_files: tuple[Path, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that this dataset is read from."""
        central = (self.central_file,) if self.central_file else ()
        described = (renamings_file(), self.metadata_file, self.kinematics_file)
        return (*described, *central, *self.uncertainty_files)


def find_dataset(
    name: str,
    variants: Sequence[str] = (),
    sys: int | str | None = None,
    roots: Sequence[Path] = (),
) -> DatasetInfo:
    """Look a dataset up in the commondata folders `roots`, and then in `nnpdf-data`."""
    name, variants = translate(name, tuple(variants), sys)
    path, origin, observable = _locate(name, roots)
    name = f"{path.parent.name}_{observable.observable_name}"
    if _is_polarised(observable):
        raise InputError(f"Dataset {name} is polarised, and only unpolarised data can be fitted.")

    experiment, known = origin.experiment, observable.variants or {}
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
    if experiment is None or origin.nnpdf31_process is None:
        raise InputError(f"Dataset {name} needs an `experiment` and a `nnpdf31_process` in {path}.")

    former = old_names(name, variants)
    return DatasetInfo(
        name=name,
        variants=variants,
        seed_name=former[0] if former else name,
        old_names=former,
        experiment=experiment,
        process=origin.nnpdf31_process,
        process_type=observable.process_type,
        ndata=observable.ndata,
        theory=_theory_spec(observable.theory) if observable.theory else None,
        variables=tuple(observable.kinematic_coverage),
        metadata_file=path,
        kinematics_file=path.parent / observable.kinematics.file,
        central_file=path.parent / observable.data_central if observable.data_central else None,
        uncertainty_files=tuple(path.parent / file for file in observable.data_uncertainties),
    )


def current_name(name: str, roots: Sequence[Path] = ()) -> str:
    """Return today's spelling of a dataset's name, or raise `UnknownDataset`."""
    path, _, observable = _locate(translate(name, (), None)[0], roots)
    return f"{path.parent.name}_{observable.observable_name}"


def all_datasets(roots: Sequence[Path] = ()) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the raw metadata of every dataset, polarised ones too."""
    for root in _search_path(roots):
        for path in sorted(root.glob("*/metadata.yaml")):
            folder = _checked(metadata.Folder, read_document(path), str(path))
            for entry in folder.implemented_observables:
                yield f"{path.parent.name}_{entry.get('observable_name')}", entry


def _search_path(roots: Sequence[Path]) -> list[Path]:
    return [*roots, package_folder() / "commondata"]


def _locate(name: str, roots: Sequence[Path]) -> tuple[Path, metadata.Origin, metadata.Observable]:
    folder_name, _, wanted = name.rpartition("_")
    for root in _search_path(roots):
        path = root / folder_name / "metadata.yaml"
        if not path.is_file():
            continue
        folder = _checked(metadata.Folder, read_document(path), str(path))
        for entry in folder.implemented_observables:
            if str(entry.get("observable_name")).casefold() == wanted.casefold():
                observable = _checked(metadata.Observable, entry, f"{path}: observable {wanted}")
                return path, folder.nnpdf_metadata, observable
    known = [*renamings(), *(other for other, _ in all_datasets(roots))]
    searched = ", ".join([*map(str, roots), "nnpdf-data"])
    hint = suggestion(name, known)
    raise UnknownDataset(f"Unknown dataset {name!r} (searched {searched}).{hint}")


def _checked(model: type[Model], content: dict[str, Any], where: str) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(f"{where}: {'; '.join(faults)}.") from None


def _is_polarised(observable: metadata.Observable) -> bool:
    # Some spin asymmetries have an ordinary process type, and only their tables tell.
    operands = observable.theory.FK_tables if observable.theory else []
    return (
        observable.process_type.endswith("_POL")
        or observable.process_type == "SHP_ASY"
        or observable.observable_name.endswith("-POLARIZED")
        or any(stem.endswith("-POL") for operand in operands for stem in operand)
    )


def _theory_spec(theory: metadata.Theory) -> TheorySpec:
    return TheorySpec(
        operands=tuple(map(tuple, theory.FK_tables)),
        operation=(theory.operation or "NULL").upper(),
        conversion_factor=theory.conversion_factor,
        normalization=theory.normalization or {},
        shifts=theory.shifts or {},
    )
