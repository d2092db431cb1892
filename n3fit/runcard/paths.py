"""Finding the files and folders that a runcard names by a relative path.

One may be in the working folder or beside the runcard, and one that it has from a runcard that it
extends is beside that. A fit keeps a copy of its runcard in its own folder, which is none of these.
So it also keeps a record of where each path led.
"""

import filecmp
import glob
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from n3fit.errors import InputError
from n3fit.files import read_record, record_text, write_file
from n3fit.resources import MissingResource, data_roots, find_pdf
from n3fit.runcard.card import Runcard

RECORD, FORMAT_VERSION = "runcard_paths.json", 1


def locate(card: Runcard, name: str) -> str:
    """Return the absolute path of a file, fit or scan that `card` names, or else the `name`."""
    folder, path = card.origin.folder, Path(name).expanduser()
    if path.is_absolute() and os.path.exists(path):  # noqa: PTH110
        return name
    inherited = card.origin.inherited.get(name, ())
    found: list[Path] = []
    for place in inherited or filter(None, [folder]):
        recorded = list(filter(_is_there, _recorded(place, name)))
        if recorded and not inherited:
            return str(recorded[0])
        found += recorded[:1] or filter(_is_there, [place / path])
    if not (found and inherited) and _is_there(Path.cwd() / path):
        found.insert(0, Path.cwd() / path)
    for other in found[:-1]:
        if not _are_equal(other, found[-1]):
            places = ("in the working folder", "the runcard")
            first, second = ("beside one runcard", "another") if inherited else places
            raise InputError(
                f"The runcard names {name}, which may be {other} {first} or {found[-1]} beside "
                f"{second}, and these differ. Give its full path."
            )
    return str(found[-1]) if found else name


def locate_pdf(card: Runcard, name: str) -> str:
    """Like `locate`, for a PDF set or a fit. A bare name stands first for an installed set."""
    if os.sep not in name and not name.startswith("."):
        with suppress(MissingResource):
            if find_pdf(name).parent != Path.cwd():
                return name
    return locate(card, name)


def find_file(card: Runcard, name: str, key: str) -> Path:
    """Return the file that `card` names under `key`."""
    path = Path(locate(card, name)).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113
        where = "" if path.is_absolute() else " in the working folder or beside the runcard"
        raise MissingResource(f"{key}: there is no file {name}{where}. Fix the path.")
    return path


def dataset_roots(card: Runcard) -> tuple[Path, ...]:
    """Return the commondata folders that the datasets of `card` name, and then the user's."""
    named = (Path(locate(card, name)).expanduser() for name in _dataset_folders(card))
    return (*named, *data_roots())


def keep_paths(card: Runcard, folder: Path) -> None:
    """Record where the relative paths of `card` lead, for the copies of it in `folder`."""
    cuts, covmat = card.datacuts, card.theorycovmatconfig
    pdfs = [cuts.t0pdfset, card.closure.fakepdf if card.closure else None]
    pdfs += [spec.pdf or cuts.pdf for spec in cuts.similarity_specs]
    pdfs += [*card.unpolarised_sets, card.fiatlux.luxset if card.fiatlux else None]
    others = [card.load, card.load_weights_from_fit]
    if covmat:
        pdfs.append(covmat.pdf if covmat.point_prescriptions else None)
        others.append(covmat.user_covmat_path)
    if card.trial_specs:
        others.append(card.trial_specs.hyperscan)
    others += (own := _dataset_folders(card))
    found = {name: locate_pdf(card, name) for name in pdfs if name}
    found |= {name: locate(card, name) for name in others if name}
    # The first of the two serves if the whole project is moved, and the second if only the fit is.
    paths = {
        name: [os.path.relpath(Path(place).resolve(), folder.resolve()), str(Path(place).resolve())]
        for name, place in found.items()
        if place != name or name in own
    }
    if paths:
        # The folder's own copy of the runcard may still name a dataset's earlier place.
        record = {"format_version": FORMAT_VERSION, "paths": _read_paths(folder) | paths}
        write_file(folder / RECORD, record_text(record, indent=2))


def _dataset_folders(card: Runcard) -> list[str]:
    entries = card.dataset_inputs + card.paired_with
    return list(dict.fromkeys(entry.folder for entry in entries if entry.folder))


def with_recorded_paths(value: Any, folder: Path) -> Any:
    """Return the keys of a fit's runcard with paths that hold outside its `folder` too."""
    if isinstance(value, dict):
        return {key: with_recorded_paths(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [with_recorded_paths(item, folder) for item in value]
    places = list(filter(_is_there, _recorded(folder, value))) if isinstance(value, str) else []
    return str(places[0]) if places and places[0] != Path(value).resolve() else value


def _recorded(folder: Path, name: str) -> list[Path]:
    return [(folder / place).resolve() for place in _read_paths(folder).get(name, ())]


def _read_paths(folder: Path) -> dict[str, list[str]]:
    if not (folder / RECORD).is_file():
        return {}
    remedy = "Remove it, and work in the folder from which the runcard's paths start."
    with read_record(folder / RECORD, FORMAT_VERSION, remedy) as record:
        return {name: list(map(os.fspath, places)) for name, places in record["paths"].items()}


def _is_there(path: Path) -> bool:
    """Tell whether this is a file, or the folder of a PDF set, a fit, a scan or datasets."""
    proofs = [path, path / f"{path.name}.info", path / "filter.yml"]
    proofs += map(Path, glob.glob(f"{glob.escape(str(path))}/*/metadata.yaml"))  # noqa: PTH207
    # Unlike `Path.is_file`, these survive a name that is too long.
    return any(map(os.path.isfile, proofs)) or os.path.isdir(path / "nnfit")  # noqa: PTH112


def _are_equal(first: Path, second: Path) -> bool:
    if first.samefile(second):
        return True
    if first.is_file() or second.is_file():
        return filecmp.cmp(first, second, shallow=False)
    names = {p.relative_to(top) for top in (first, second) for p in top.rglob("*") if p.is_file()}
    _, different, lacking = filecmp.cmpfiles(first, second, names, shallow=False)
    return not (different or lacking)
