"""What can be fetched: theories, operators, PDF sets, fits and scans, and where each belongs."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from n3fit.errors import InputError
from n3fit.fetch.archive import check_archive, unpack
from n3fit.fetch.transfer import BadArchive, require_room
from n3fit.resources import (
    MissingResource,
    find_fit,
    find_operator,
    find_pdf,
    find_scan,
    find_theory,
)

Kind: TypeAlias = Literal["theory", "operator", "pdf", "fit", "scan"]
#: What each kind is called, the start of its archive's name, and its folder on `N3FIT_PATH`.
_KINDS: dict[Kind, tuple[str, str, str]] = {
    "theory": ("Theory", "theory_", "theories"),
    "operator": ("The operator of theory", "eko_", "ekos"),
    "pdf": ("The PDF set", "", "pdfs"),
    "fit": ("The fit", "", "results"),
    "scan": ("The scan", "", "hyperscan"),
}


@dataclass(frozen=True)
class Resource:
    """Something to fetch. `key` is a theory's ID, or the name of a set, a fit or a scan."""

    kind: Kind
    key: int | str

    def __str__(self) -> str:
        return f"{_KINDS[self.kind][0]} {self.key}"

    @property
    def stem(self) -> str:
        """The archive's name without its ending. It is safe in a path and in an address."""
        stem = _KINDS[self.kind][1] + str(self.key)
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,199}", stem):
            raise InputError(
                f"{self.key!r} is not installed, and is no name to download. Fix the path, or "
                "give a name of letters, digits and _ . + - such as NNPDF40_nnlo_as_01180."
            )
        return stem

    def place(self, root: Path) -> Path:
        """Return where it belongs in a folder of `N3FIT_PATH`."""
        ending = ".tar" if self.kind == "operator" else ""
        return root / _KINDS[self.kind][2] / f"{self.stem}{ending}"

    def find(self, root: Path) -> Path | None:
        """Return where it is installed: wherever a fit would find it, or else in `root`."""
        with suppress(MissingResource):
            if self.kind == "theory":
                return find_theory(int(self.key))
            if self.kind == "operator" and (file := find_operator(int(self.key))):
                return file
            # Given a path, `find_pdf` accepts any folder.
            if self.kind == "pdf" and any((folder := find_pdf(str(self.key))).glob("*.info")):
                return folder
            if self.kind in ("fit", "scan"):
                return (find_fit if self.kind == "fit" else find_scan)(str(self.key))
        place = self.place(root)
        proof = place / f"{self.stem}.info" if self.kind == "pdf" else place
        return place if proof.exists() else None

    def prepare(self, archive: Path, scratch: Path) -> Path:
        """Return the finished file or folder, made from `archive` in the folder `scratch`."""
        if self.kind == "operator":
            check_archive(archive)
            return archive
        folder = unpack(archive, scratch)
        if self.kind == "pdf":
            return _pdf_set(folder, self.stem, scratch / "set")
        content = "fastkernel" if self.kind == "theory" else "nnfit"
        if not (folder / content).is_dir():
            raise BadArchive(f"the archive has no folder {content}/")
        return folder


def _pdf_set(folder: Path, name: str, spare: Path) -> Path:
    """Return the set in an unpacked archive. That of a fit is copied into `spare`."""
    if (folder / f"{name}.info").is_file():
        return folder
    inner = folder / "postfit" / name
    if not (inner / f"{name}.info").is_file():
        raise BadArchive(f"the archive has neither {name}.info nor postfit/{name}/{name}.info")
    # A fit's members are links to its replicas' folders, which are not kept.
    files = [path for path in inner.iterdir() if path.is_file()]
    require_room(folder, sum(path.stat().st_size for path in files), "Copying the fit's set")
    spare.mkdir()
    for path in files:
        shutil.copyfile(path, spare / path.name)
    return spare
