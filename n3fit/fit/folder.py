"""The fit folder. Any number of jobs may work on one at the same time."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from n3fit.errors import ANOTHER_FOLDER, InputError, listed
from n3fit.files import (
    digest,
    keep_other_files,
    move_into_place,
    record_text,
    remove_drafts,
    scratch,
    write_file,
)
from n3fit.flavours import EVOLUTION_FROM_PARTONS
from n3fit.folder_formats import any_replica_stamp, stored_validation
from n3fit.problem.problem import Problem
from n3fit.replicas.folders import back_up, require_kind
from n3fit.replicas.provenance import ChangedInputs, Provenance, changed_keys
from n3fit.replicas.stored import StoredFit, check_name, read_fit, replica_partons
from n3fit.runcard import Runcard

#: A fit reads none of these blocks of its runcard.
_OTHER_JOBS = ("hyperscan_config", "kfold", "scan", "study")
#: Computed again from a replica's exportgrid, its χ² agrees with the recorded one to this share.
_SAME_CHI2 = 5e-6


@dataclass(frozen=True)
class FitFolder:
    path: Path

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+", self.name):
            raise InputError(
                f"{self.name!r} cannot name a fit: use only letters, digits, _ and -. "
                "Rename the runcard, or choose a folder with `output=`."
            )
        check_name(self.path)

    @property
    def name(self) -> str:
        return self.path.absolute().name

    def replica(self, number: int) -> Path:
        return self.path / "nnfit" / f"replica_{number}"

    def checkpoint(self, number: int) -> Path:
        return self.path / "checkpoints" / f"replica_{number}.npz"

    def tidy(self, numbers: Iterable[int]) -> None:
        """Remove what killed jobs left of those replicas that are finished."""
        finished = list(filter(self.is_finished, numbers))
        for number in finished:
            self.checkpoint(number).unlink(missing_ok=True)
        remove_drafts(*map(self.checkpoint, finished))
        if finished:
            with self._lock():
                remove_drafts(*map(self.replica, finished))
        with suppress(OSError):
            self.checkpoint(0).parent.rmdir()

    def is_finished(self, number: int) -> bool:
        """Tell whether the replica has results. Even damaged ones are not replaced unasked."""
        return any(self.replica(number).glob(f"{self.name}.*"))

    @property
    def has_begun(self) -> bool:
        return any((self.path / name).is_file() for name in ("filter.yml", "provenance.json"))

    def check_runcard(self, card: Runcard, text: bytes) -> None:
        """Refuse to mix replicas of another runcard into this fit. Only its meaning counts."""
        copy, recorded = self.path / "filter.yml", Provenance.read(self.path)
        if recorded and recorded.runcard:
            recorded.check_copy(self.path)
        elif self._is_edited(recorded):
            raise ChangedInputs(
                f"{copy} was edited after the fit began. Undo that. {ANOTHER_FOLDER}"
            )
        if not self.has_begun or (copy.is_file() and copy.read_bytes() == text):
            return
        keys = changed_keys(self.path, recorded, card)
        keys = [key for key in keys if key.partition(".")[0] not in _OTHER_JOBS]
        if keys:
            raise ChangedInputs(
                f"{self.path} holds a fit of a different runcard, kept as {copy}: it has another "
                f"{listed(keys, 4)}. {ANOTHER_FOLDER}"
            )

    def check_inputs(self, now: Provenance, problem: Problem) -> None:
        """Refuse to mix replicas of other data, tables, theories or code into this fit."""
        recorded = Provenance.read(self.path)
        if recorded:
            recorded.check_inputs(
                self.path,
                now.inputs,
                now.depends_on or {},
                has_same_chi2=lambda: has_recorded_chi2(read_fit(self.path, quiet=True), problem),
            )
        elif (stamp := any_replica_stamp(self.path)) and not now.has_stamped(stamp):
            raise ChangedInputs(
                f"{self.path} has lost its provenance.json, and its replicas are from another "
                f"runcard or other input files. {ANOTHER_FOLDER}"
            )

    def check_validation(self, validation: str) -> None:
        """Refuse replicas of the other kind, even where the runcard need not be the same."""
        before = stored_validation(self.path)
        if before not in (None, validation):
            raise InputError(
                f"{self.path} holds a fit with `validation: {before}`, whose replicas cannot share "
                f"a set with {validation} ones. {ANOTHER_FOLDER}"
            )

    def set_up(
        self, text: bytes, now: Provenance, fk_files: Sequence[Path], belongs: Callable[[], bool]
    ) -> dict[str, Any]:
        """Write whichever of the folder's own files are not there yet; return the replicas' stamp.

        Whether the job `belongs` here is asked under the lock, since another may have come first.
        """
        contents: dict[str, Callable[[], str | bytes]] = {
            "filter.yml": lambda: text,
            "md5": lambda: digest(self.path / "filter.yml", "md5"),
            "md5fk": lambda: "".join(
                f"{file.name.removesuffix('.pineappl.lz4')} {digest(file, 'md5')}\n"
                for file in fk_files
            ),
            "provenance.json": lambda: record_text(asdict(now), indent=2),
        }
        (self.path / "nnfit").mkdir(parents=True, exist_ok=True)
        with self._lock():
            if not belongs():
                return now.stamp | {"unchecked": True}
            recorded = Provenance.read(self.path)
            for name, content in contents.items():
                if not (self.path / name).exists():
                    write_file(self.path / name, content())
            if not recorded:
                back_up(self.path)
            return (recorded or now).stamp

    @contextmanager
    def new_replica(self, number: int, *, replace: bool) -> Iterator[Path]:
        """Yield a folder to fill, which then becomes the replica's all at once.

        If another job finished the same replica meanwhile, its result stays unless `replace`.
        """
        target = self.replica(number)
        with scratch(target) as draft:
            draft.mkdir()
            try:
                yield draft
            except OSError:
                # That other job takes our draft for a killed job's, and removes it.
                if draft.exists() or not self.is_finished(number):
                    raise
            with self._lock():
                require_kind(self.path, "fit")
                if not self.is_finished(number) or (replace and draft.exists()):
                    if target.exists():
                        copy_linked_members(self.path)
                        keep_other_files(target, draft, f"{self.name}.dat")
                    move_into_place(draft, target)

    def _is_edited(self, recorded: Provenance | None) -> bool:
        """Tell whether `filter.yml` has changed. NNPDF's folders record only its MD5."""
        if recorded:
            return recorded.is_edited(self.path)
        with suppress(FileNotFoundError):
            md5 = (self.path / "md5").read_bytes().strip()
            return md5 != digest(self.path / "filter.yml", "md5").encode()
        return False

    def _lock(self) -> FileLock:
        return FileLock(self.path / ".lock")


def has_recorded_chi2(fit: StoredFit, problem: Problem) -> bool:
    """Tell whether a fit's first few replicas have, in `problem`, the χ² that they recorded."""
    replicas = [replica for replica in fit.replicas if replica.converged][:8]
    if not replicas:
        return False
    xf = replica_partons(replicas, np.minimum(problem.x, 1)) @ EVOLUTION_FROM_PARTONS.T
    chi2 = problem.covariance.chi2(problem.data - problem.predict(xf)) / len(problem.data)
    recorded = np.array([replica.weighted_chi2 for replica in replicas], dtype=float)
    return bool(np.allclose(chi2, recorded, rtol=_SAME_CHI2, atol=0))


def copy_linked_members(fit_path: Path) -> None:
    """Give a set its own files where they are links into `nnfit/`, which is about to change.

    NNPDF's `postfit` makes such links, and so did ours up to version 0.6.
    """
    for member in fit_path.glob("postfit/*/*.dat"):
        if member.is_symlink() and member.is_file():
            write_file(member, member.read_bytes())


def recorded_inputs(folder: Path) -> dict[str, str]:
    """Return the hashes of the inputs that a fit was made from. NNPDF's folders have none."""
    recorded = Provenance.read(folder)
    return recorded.inputs if recorded else {}
