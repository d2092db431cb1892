"""The three kinds of resource: their names, their places and what their folders must hold."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from n3fit import resources
from n3fit.errors import InputError
from n3fit.fetch.archive import check_archive, unpack
from n3fit.fetch.faults import BadArchive, require_room

Kind: TypeAlias = Literal["theory", "operator", "pdf"]


@dataclass(frozen=True)
class Item:
    """A resource. `key` is a theory's ID, or the name of a PDF set."""

    kind: Kind
    key: int | str

    def __str__(self) -> str:
        titles = {"theory": "Theory", "operator": "The operator of theory", "pdf": "The PDF set"}
        return f"{titles[self.kind]} {self.key}"

    @property
    def stem(self) -> str:
        """The archive's name without its ending. It is safe in a path and in an address."""
        stem = {"theory": "theory_", "operator": "eko_", "pdf": ""}[self.kind] + str(self.key)
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,199}", stem):
            raise InputError(
                f"{self.key!r} is not installed, and is no name to download. Mend the path, or "
                "give a name of letters, digits and _ . + - such as NNPDF40_nnlo_as_01180."
            )
        return stem

    def place(self, root: Path) -> Path:
        """Return where it belongs in a folder of `N3FIT_PATH`."""
        if self.kind == "operator":
            return root / "ekos" / f"{self.stem}.tar"
        return root / ("theories" if self.kind == "theory" else "pdfs") / self.stem

    def find(self, root: Path) -> Path | None:
        """Return where it is installed: wherever a fit would find it, or else in `root`."""
        with suppress(resources.MissingResource):
            if self.kind == "theory":
                return resources.find_theory(int(self.key))
            if self.kind == "operator" and (file := resources.find_operator(int(self.key))):
                return file
            # Given a path, `find_pdf` accepts any folder.
            if self.kind == "pdf":
                folder = resources.find_pdf(str(self.key))
                if any(folder.glob("*.info")):
                    return folder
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
        if not (folder / "fastkernel").is_dir():
            raise BadArchive("the archive has no folder fastkernel/")
        return folder


def _pdf_set(folder: Path, name: str, spare: Path) -> Path:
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
