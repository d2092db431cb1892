"""Where theories, PDF sets, fits and users' data are looked for. Nothing here downloads.

The folders on `N3FIT_PATH` come first, then those of NNPDF's profile or of LHAPDF, then the user's
data folder, and last what comes with n3fit.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import platformdirs
from pydantic import BaseModel, ValidationError

from n3fit.errors import InputError, suggestion
from n3fit.yaml_files import bad_keys, read_mapping

#: The longest chain of `extends`, of theories or of runcards.
MAX_PARENTS = 20


class MissingResource(InputError):
    """A theory, table, PDF set or fit that is not on this machine."""


class Profile(BaseModel):
    """The keys of NNPDF's `nnprofile.yaml` that name folders; `fetch` reads its servers."""

    nnpdf_share: str = "RELATIVE_TO_PYTHON"
    theories_path: str = "theories"
    ekos_path: str = "ekos"
    results_path: str = "results"
    hyperscan_path: str = "hyperscan"
    data_path: list[str] | str = []

    def folder(self, path: str) -> Path:
        """Return one of the profile's paths, which may be relative to `nnpdf_share`."""
        share = Path(self.nnpdf_share).expanduser()
        if self.nnpdf_share == "RELATIVE_TO_PYTHON":
            share = Path(sys.prefix, "share", "NNPDF")
        return share / Path(path).expanduser()


def find_profile() -> Path | None:
    """Return the file of the user's NNPDF profile, if there is one."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "NNPDF"
    chosen = os.environ.get("NNPDF_PROFILE_PATH")
    if not chosen:
        usual = config / "nnprofile.yaml", config / "nnprofile.yml"
        return next(filter(Path.exists, usual), None)
    if not Path(chosen).expanduser().is_file():
        raise InputError(f"NNPDF_PROFILE_PATH is {chosen}, which is no file. Fix or unset it.")
    return Path(chosen).expanduser()


def read_profile() -> Profile:
    """Return the user's NNPDF profile, or the default one if there is none."""
    path = find_profile()
    if path is None:
        return Profile()
    try:
        return Profile.model_validate(read_mapping(path))
    except ValidationError as error:
        raise bad_keys(path, error) from None


def installed_theories() -> set[int]:
    """Return the numbers of the theories on this machine."""
    paths = (path for folder in theory_folders() for path in folder.glob("theory_*/"))
    numbers = (path.name.removeprefix("theory_") for path in paths)
    return {int(number) for number in numbers if number.isdecimal()}


def theory_copies(theory_id: int) -> list[Path]:
    """Return all the folders that hold this theory. A fit takes the first."""
    paths = (folder / f"theory_{theory_id}" for folder in theory_folders())
    return [path for path in paths if path.exists()]


def find_theory(theory_id: int) -> Path:
    """Return the folder `theory_<id>`."""
    name = f"theory_{theory_id}"
    remedy = (
        f"Download it with `n3fit fetch --theory {theory_id}`, or add a folder that holds "
        f"theories/{name}/ to N3FIT_PATH."
    )
    return _first_existing(name, theory_folders(), f"Theory {theory_id}", remedy)


def parent_theories(theory_id: int) -> list[int]:
    """Return the theory that this one extends, the one that that extends, and so on."""
    card = _own_card(theory_id)
    return parents_in(read_mapping(card) | {"ID": theory_id}, card) if card else []


def parents_in(keys: Mapping[str, Any], card: Path) -> list[int]:
    """Do the same for the `keys` of a theory's `card`, which need not be installed."""
    chain = [keys.get("ID")]
    while (parent := keys.get("extends")) is not None:
        if type(parent) is not int or parent < 0:
            raise InputError(f"{card}: `extends` takes a theory's ID, such as 90000001.")
        if parent in chain:
            cycle = " extends ".join(map(str, [*chain[chain.index(parent) :], parent]))
            raise InputError(f"{card}: `extends` makes a cycle of theories: {cycle}. Change it.")
        if len(chain) > MAX_PARENTS:
            raise InputError(f"{card}: more than {MAX_PARENTS} theories extend one another.")
        chain.append(parent)
        found = _own_card(parent)
        keys, card = (read_mapping(found), found) if found else ({}, card)
    return cast(list[int], chain[1:])


def find_operator(theory_id: int) -> Path | None:
    """Return the precomputed evolution operator of a theory, or else of one that it extends."""
    profile = read_profile()
    folders = _search_path("ekos", profile.folder(profile.ekos_path))
    numbers = theory_id, *parent_theories(theory_id)
    paths = (folder / f"eko_{number}.tar" for number in numbers for folder in folders)
    return next((path for path in paths if path.is_file()), None)


def operator_stamp(theory_id: int) -> tuple[str, int, int] | None:
    """Return what tells the cache that a theory's operator was installed or has changed."""
    file = find_operator(theory_id)
    return (str(file), file.stat().st_size, file.stat().st_mtime_ns) if file else None


def find_pdf(name: str | Path) -> Path:
    """Return the folder of an LHAPDF set, given its name or its path."""
    lhapdf = [*_folders_in("LHAPDF_DATA_PATH"), Path(sys.prefix, "share", "LHAPDF")]
    folders = [*_search_path("pdfs", *lhapdf), embedded_folder() / "pdfs", Path.cwd()]
    if isinstance(name, Path) or os.sep in name or name.startswith("."):
        path = Path(os.path.normpath(Path(name).expanduser().absolute()))
        return _first_existing(path.name, [path.parent], f"The PDF set {name}", "Fix the path.")
    # A fit's folder has the name of its set, so a folder counts only if it has the .info file.
    remedy = (
        f"Download it with `n3fit fetch --pdf {name}`, or add its parent folder to "
        "LHAPDF_DATA_PATH."
    )
    try:
        return _first_existing(f"{name}/{name}.info", folders, f"The PDF set {name}", remedy).parent
    except MissingResource as error:
        others = {path.name for folder in folders[:-1] for path in folder.glob("*/")} - {name}
        raise MissingResource(f"{error}{suggestion(name, sorted(others))}") from None


def find_fit(name: str | Path) -> Path:
    """Return the folder of a fit, given its path or the name of one that is installed."""
    profile = read_profile()
    folders = [Path.cwd(), *_search_path("results", profile.folder(profile.results_path))]
    remedy = "Give the path of its folder."
    return _first_existing(Path(name).expanduser(), folders, f"The fit {name}", remedy)


def find_scan(name: str | Path) -> Path:
    """Return the folder of a scan, given its path or the name of one that is installed."""
    profile = read_profile()
    nnpdfs = map(profile.folder, (profile.hyperscan_path, profile.results_path))
    folders = [Path.cwd(), *_search_path("hyperscan", *nnpdfs)]
    remedy = "Give the path of its folder, or download it with `n3fit fetch CARD`."
    return _first_existing(Path(name).expanduser(), folders, f"The scan {name}", remedy)


def data_roots() -> tuple[Path, ...]:
    """Return the users' own commondata folders, which take precedence over `nnpdf-data`."""
    profile = read_profile()
    listed = [profile.data_path] if isinstance(profile.data_path, str) else profile.data_path
    folders = [root / "commondata" for root in _folders_in("N3FIT_PATH")]
    return tuple(folder for folder in [*folders, *map(profile.folder, listed)] if folder.is_dir())


def cache_folder() -> Path:
    """Return the folder for whatever can be computed again. It may not exist yet."""
    chosen = os.environ.get("N3FIT_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("n3fit")


def user_folder() -> Path:
    """Return the user's data folder, laid out like one of `N3FIT_PATH`. It may not exist yet."""
    return platformdirs.user_data_path("n3fit")


def embedded_folder() -> Path:
    """Return the theories and PDF sets that come with n3fit, laid out like `user_folder`."""
    return _shipped("theory_grids")


def runcards_folder() -> Path:
    """Return the folder of the runcards that come with n3fit.

    Example:
        >>> (runcards_folder() / "quickstart.yml").is_file()
        True
    """
    return _shipped("runcards")


def _shipped(name: str) -> Path:
    """A wheel has the folder inside the package, and a checkout beside it."""
    package = Path(__file__).parent
    return package / name if (package / name).exists() else package.parent / name


def _search_path(kind: str, *others: Path) -> list[Path]:
    """Return the folders called `kind` on `N3FIT_PATH`, then `others`, then the user's."""
    return [*(root / kind for root in _folders_in("N3FIT_PATH")), *others, user_folder() / kind]


def theory_folders() -> list[Path]:
    """Return the folders in which theories are looked for, in that order."""
    profile = read_profile()
    installed = _search_path("theories", profile.folder(profile.theories_path))
    return [*installed, embedded_folder() / "theories"]


def _own_card(theory_id: int) -> Path | None:
    cards = [folder / "theory.yaml" for folder in theory_copies(theory_id)[:1]]
    return next(filter(Path.is_file, cards), None)


def _folders_in(variable: str) -> list[Path]:
    """Return the folders that an environment variable lists."""
    parts = os.environ.get(variable, "").split(os.pathsep)
    return [Path(part).expanduser().absolute() for part in parts if part]


def _first_existing(name: str | Path, folders: Sequence[Path], what: str, remedy: str) -> Path:
    for folder in folders:
        if (folder / name).exists():
            return (folder / name).absolute()
    raise MissingResource(f"{what} was not found in {', '.join(map(str, folders))}. {remedy}")
