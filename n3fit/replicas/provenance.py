"""What a fit or a scan was made from, and the checks that keep it from mixing with anything else.

A folder is judged by what its results depend on: by the meaning of its runcard, and by the
fingerprints of the data, tables and theory. The hashes of the files only help to name a change.
Folders that began before format 3 have nothing but those hashes.
"""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from n3fit.errors import ANOTHER_FOLDER, InputError, listed
from n3fit.files import digest, read_record
from n3fit.folder_formats import FOLDER_VERSION, folder_version, restore_remedy, validation_of
from n3fit.replicas.folders import require_not_lost
from n3fit.runcard import Runcard, as_mapping, parse_runcard, runcard_differences, runcard_for

if TYPE_CHECKING:
    from n3fit.theory import TheoryCard

log = logging.getLogger(__name__)

#: Fingerprints that are closer than this differ only by rounding.
TOLERANCE = 1e-6
#: The labels among the `inputs` that begin so are no files. They tell how replicas are trained.
_METHOD = ("network", "solver", "your code", "trial_specs")
#: This only translates old names of datasets, whose own files are recorded too.
_RENAMINGS = "data/commondata/dataset_names.yml"
#: These keys name a file or a set, whose contents the fingerprints cover.
_PATH_KEYS = (
    "datacuts.t0pdfset",
    "datacuts.unpolarized_bc",
    "positivity_bound.unpolarized_bc",
    "fiatlux.luxset",
    "closuretest.fakepdf",
    "theorycovmatconfig.pdf",
    "theorycovmatconfig.user_covmat_path",
)


class ChangedInputs(InputError):
    """Something that a stored result depends on is no longer what it was."""


@dataclass(frozen=True)
class Provenance:
    """The content of a fit's `provenance.json`, which a scan's `scan.json` has too."""

    format_version: int
    validation: str
    runcard_sha256: str
    inputs_sha256: str
    #: The SHA-256 of each input file, and what identifies a user's own code.
    inputs: dict[str, str]
    #: The runcard's keys, and the `fingerprints` of the problem. Both are None before format 3.
    runcard: dict[str, Any] | None
    depends_on: dict[str, Any] | None

    @classmethod
    def of(
        cls,
        folder: Path,
        card: Runcard,
        text: bytes,
        inputs: Mapping[str, str],
        depends_on: dict[str, Any],
    ) -> "Provenance":
        """Describe what a job would now put into `folder`. `text` is the runcard as written."""
        hashes = _sha256(text), _sha256(json.dumps(inputs, sort_keys=True).encode())
        version, keys = folder_version(folder), as_mapping(card)
        return cls(version, card.validation, *hashes, dict(inputs), keys, depends_on)

    @classmethod
    def read(cls, folder: Path, name: str = "provenance.json") -> "Provenance | None":
        """Return a folder's record, if it has one. NNPDF's folders have none."""
        path = folder / name
        require_not_lost(path)
        if not path.is_file():
            return None
        with read_record(path, FOLDER_VERSION, restore_remedy(path)) as record:
            return cls(
                record["format_version"],
                validation_of(record),
                record.get("runcard_sha256", ""),
                record.get("inputs_sha256", ""),
                dict(record["inputs"]),
                record.get("runcard"),
                record.get("depends_on"),
            )

    @property
    def stamp(self) -> dict[str, Any]:
        """What each replica and checkpoint records, to show which fit it belongs to."""
        keys = ["format_version", "runcard_sha256", "inputs_sha256", "validation"]
        return {key: getattr(self, key) for key in (keys if self.format_version > 1 else keys[:3])}

    def has_stamped(self, stamp: Mapping[str, Any]) -> bool:
        hashes = stamp.get("runcard_sha256"), stamp.get("inputs_sha256")
        return hashes == (self.runcard_sha256, self.inputs_sha256)

    def is_edited(self, folder: Path) -> bool:
        """Tell whether the folder's `filter.yml` has other bytes than it began with."""
        copy = folder / "filter.yml"
        return bool(self.runcard_sha256) and copy.is_file() and digest(copy) != self.runcard_sha256

    def check_copy(self, folder: Path) -> None:
        """Refuse a `filter.yml` that no longer means what the results were made from."""
        copy = folder / "filter.yml"
        if self.runcard is None or not self.is_edited(folder):
            return
        try:
            keys = changed_keys(folder, self, runcard_for(folder))
        except InputError:
            raise ChangedInputs(f"{copy} is damaged or edited. {restore_remedy(copy)}") from None
        if keys:
            raise ChangedInputs(
                f"{copy} has another {listed(keys, 4)} than the results beside it. To change a "
                f"key, use a new folder. {restore_remedy(copy)}"
            )

    def warn_of_description(self, folder: Path) -> None:
        """Results carry the `description` of `filter.yml`, whose change may be damage."""
        if self.runcard and self.is_edited(folder):
            copy, before = folder / "filter.yml", self.runcard.get("description", "")
            if runcard_for(folder).description != before:
                log.warning(
                    "%s has a new description. If by mistake: %s", copy, restore_remedy(copy)
                )

    def check_inputs(
        self,
        folder: Path | str,
        inputs: Mapping[str, str],
        depends_on: Mapping[str, Any],
        remedy: str = ANOTHER_FOLDER,
        has_same_chi2: Callable[[], bool] = lambda: False,
    ) -> None:
        """Refuse these hashes and fingerprints unless they are the recorded ones where it matters.

        Before format 3 there are only hashes. A changed file of data then passes if
        `has_same_chi2` tells that the stored replicas still have their χ².
        """
        labels = {label for label, _ in self.inputs.items() ^ inputs.items()} - {_RENAMINGS}
        files = sorted(label for label in labels if not label.startswith(_METHOD))
        changes, where = sorted(labels.difference(files)), ""
        if self.depends_on is None:
            changes += self._changed_files(Path(folder), files, has_same_chi2)
        else:
            changes += _changes(self.depends_on, depends_on)
            where = f" These files differ: {listed(files, 3)}." if files else ""
        if changes:
            raise ChangedInputs(
                f"{folder} holds results of other inputs: {listed(changes, 3)} changed since."
                f"{where} Undo that if it was not meant. {remedy}"
            )

    @property
    def method(self) -> dict[str, str]:
        """Those of the `inputs` that are no files, but tell how the replicas were trained."""
        return {label: text for label, text in self.inputs.items() if label.startswith(_METHOD)}

    @property
    def theories(self) -> set[int]:
        """The theories of which the `inputs` have any file."""
        return set(map(int, re.findall(r"theory/theory_(\d+)/", " ".join(self.inputs))))

    def check_theory(self, theory: "TheoryCard", folder: Path) -> None:
        """Refuse a theory card that is not the one of the fit. It needs no data and no tables."""
        from n3fit.theory import find_card

        path, name = find_card(theory.id), "the theory card"
        if self.depends_on is not None:
            changes = list(_changes({name: self.depends_on[name]}, {name: theory.recorded()}))
        else:
            recorded = self.inputs.get(f"theory/{path.parent.name}/{path.name}", digest(path))
            is_known = any(f"/theory_{theory.id}/" in label for label in self.inputs)
            changes = [] if is_known and recorded == digest(path) else [name]
        if changes:
            raise ChangedInputs(
                f"{folder} was fitted with another theory than {path}: {listed(changes, 3)} "
                "changed since. Undo that, or fit again into another folder."
            )

    def _changed_files(
        self, folder: Path, labels: list[str], has_same_chi2: Callable[[], bool]
    ) -> list[str]:
        """Return the changed files that matter. Users may delete the line of one that does not."""
        files = [label for label in labels if label in self.inputs]
        if self.is_edited(folder):
            files.append("filter.yml")
        shows_in_chi2 = all(label.startswith(("data/", "t0/", "filter.yml")) for label in files)
        return [] if files and shows_in_chi2 and has_same_chi2() else files


def changed_keys(folder: Path, recorded: Provenance | None, card: Runcard) -> list[str]:
    """Return the keys in which `card` differs from the runcard of a folder's results.

    Where fingerprints judge the contents of a file, it may be named by another path.
    """
    if not (recorded and recorded.runcard):
        return runcard_differences(runcard_for(folder), card)
    before = parse_runcard(recorded.runcard)
    keys = runcard_differences(before, card)
    paths = (key for key in keys if key in _PATH_KEYS)
    moved = [key for key in paths if all(map(attrgetter(key), (before, card)))]
    return [key for key in keys if key not in moved]


def _changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    """Name the fingerprints that differ. Only recorded ones count, as later versions add more."""
    for name, old in before.items():
        new = json.loads(json.dumps(now.get(name)))
        if isinstance(old, dict) and isinstance(new, dict):
            keys = [key for key in old if old[key] != new.get(key)]
            yield from (f"{key} in {name} (it was {old[key]})" for key in keys)
        elif isinstance(old, float) and isinstance(new, float):
            if abs(old - new) > TOLERANCE:
                yield name
        elif old != new:
            yield name


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
