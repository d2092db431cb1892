"""Reading a fit folder, whether we wrote it or NNPDF's code did."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from n3fit.arrays import Floats
from n3fit.errors import InputError, listed
from n3fit.files import DAMAGE, check_record, checksum
from n3fit.folder_formats import validation_of
from n3fit.replicas.exportgrid import read_exportgrid
from n3fit.replicas.folders import require_not_lost
from n3fit.replicas.provenance import ChangedInputs, Provenance
from n3fit.resources import MissingResource, find_fit
from n3fit.runcard import read_unchecked

log = logging.getLogger(__name__)

#: How many arc-lengths, and how many integrability numbers, a summary holds.
DIAGNOSTICS = 5


@dataclass(frozen=True, eq=False)
class StoredReplica:
    number: int
    folder: Path
    #: The content of `<fit>.json`. In a vetoed replica, numbers may be None or NaN.
    summary: dict[str, Any]
    x: Floats
    #: Q0², in GeV².
    q20: float
    #: xf (len(x), 14) at Q0, in the order of `flavours.PARTON_IDS`. Finite unless vetoed.
    partons: Floats

    @property
    def converged(self) -> bool:
        return bool(self.summary["pos_state"] == "POS_PASS")

    @property
    def weighted_chi2(self) -> float | None:
        """Its χ²/N with the weights of the datasets. Before format 2, `chi2` had them."""
        chi2: float | None = self.summary.get("weighted_chi2", self.summary["chi2"])
        return chi2

    @property
    def parameters(self) -> dict[str, float]:
        """Its value of each parameter of the theory that was fitted or held."""
        return self.summary.get("theory_parameters") or {}

    @property
    def stamp(self) -> dict[str, Any]:
        """What it records of its origin. It is empty if NNPDF's code fitted it."""
        return self.summary.get("provenance") or {}

    @property
    def validation(self) -> str:
        """`mirrored` or `split`."""
        return validation_of(self.stamp)

    def curve(self) -> dict[int, dict[str, Any]]:
        """Return the losses recorded during training, by epoch."""
        path = self.folder / "chi2exps.log"
        try:
            curve = json.loads(_checked_bytes(path, self.summary))
            return {int(epoch): dict(at) for epoch, at in curve.items()}
        except DAMAGE:
            raise InputError(f"{path} is damaged. {_refit(self.folder)}") from None


@dataclass(frozen=True, eq=False)
class StoredFit:
    name: str
    path: Path
    #: By ascending number. They share their `x` and `q20`.
    replicas: tuple[StoredReplica, ...]
    #: What is wrong with each replica that was left out.
    damaged: dict[int, str]
    #: What the folder recorded when it was read. NNPDF's folders record nothing.
    provenance: Provenance | None = None

    def check_current(self) -> None:
        """Refuse to go on if the folder has become another fit since it was read."""
        if self.provenance:
            if Provenance.read(self.path) != self.provenance:
                raise ChangedInputs(f"{self.path} has changed since it was opened. Open it again.")
            self.provenance.check_copy(self.path)

    def warn(self) -> None:
        """Name the replicas that are left out, and those that are not from the folder's inputs."""
        for number, why in self.damaged.items():
            folder = self.path / "nnfit" / f"replica_{number}"
            log.warning("%s is left out: %s. %s", folder, why, _refit(folder))
        if others := self.of_other_inputs():
            text = "%s mixes in replica %s of other inputs. Fit each again, or move it away."
            log.warning(text, self.path, listed(others))
        if self.provenance:
            self.provenance.warn_of_description(self.path)

    def of_other_inputs(self) -> list[int]:
        """Return the replicas that were let in unchecked, though their inputs were others."""
        recorded, stamped = self.provenance, (each for each in self.replicas if each.stamp)
        return [r.number for r in stamped if recorded and not recorded.has_stamped(r.stamp)]

    def runcard(self) -> dict[str, Any]:
        """Return the content of `filter.yml`, unvalidated: it may be a card that we cannot fit."""
        self.check_current()
        return deepcopy(self._runcard)

    @cached_property
    def _runcard(self) -> dict[str, Any]:
        content = read_unchecked(self.path / "filter.yml").content
        if not isinstance(content, dict):
            raise InputError(f"{self.path / 'filter.yml'} is no runcard. Copy the fit's there.")
        return content

    @cached_property
    def is_polarised(self) -> bool:
        with suppress(InputError):  # A damaged runcard is reported where more of it is needed.
            keys = self.runcard()
            keys |= keys["fitting"] if isinstance(keys.get("fitting"), dict) else {}
            return str(keys.get("fitbasis")).startswith("POLARIZED")
        return False

    @property
    def max_cores(self) -> int | None:
        """The runcard's `maxcores`, if it can be read."""
        with suppress(InputError):
            most = self.runcard().get("maxcores")
            return most if isinstance(most, int) and most > 0 else None
        return None

    @property
    def theory_id(self) -> int:
        card = self.runcard()
        theory = card.get("theory")
        found = (theory if isinstance(theory, dict) else {}).get("theoryid", card.get("theoryid"))
        if not isinstance(found, int | float) or not float(found).is_integer():
            raise InputError(f"{self.path / 'filter.yml'} needs a number as `theory: theoryid`.")
        return int(found)


def replica_partons(replicas: Sequence[StoredReplica], x: Floats | None = None) -> Floats:
    """Return the xf (replicas, x, 14) of a fit's replicas at Q0; by default, on their own nodes."""
    from n3fit.xgrids import spline_in_log_x

    partons = np.array([replica.partons for replica in replicas])
    return partons if x is None else spline_in_log_x(replicas[0].x, partons)(x)


def is_fit(name: Path | str) -> bool:
    """Tell whether this is the name or the path of a fit's folder."""
    with suppress(MissingResource):
        return (find_fit(name) / "filter.yml").is_file()
    return False


def read_fit(
    path: Path | str, known: Iterable[StoredReplica] = (), *, quiet: bool = False
) -> StoredFit:
    """Read the files of all the replicas of a fit. To use the fit as a PDF, see `n3fit.open_fit`.

    Args:
        path: The fit's folder, or its name in the `results_path` of your NNPDF profile.
        known: Replicas from an earlier call, which are not read again.
        quiet: Do not warn of the replicas that are left out.

    Returns:
        The replicas that are sound, vetoed ones too, and what is wrong with the others.

    Example:
        >>> replica = read_fit("base").replicas[0]
        >>> replica.number, replica.partons.shape
        (1, (196, 14))
    """
    folder = find_fit(path)
    folder = folder.resolve() if folder.name == ".." else folder
    require_not_lost(folder / "filter.yml")
    if not (folder / "filter.yml").is_file():
        raise InputError(f"{folder} is not a fit folder: it has no filter.yml.")
    check_name(folder)
    recorded = Provenance.read(folder)
    if recorded:
        recorded.check_copy(folder)
    already, replicas, damaged = {replica.folder: replica for replica in known}, [], {}
    for entry in folder.glob("nnfit/replica_*"):
        if re.fullmatch(r"replica_[1-9][0-9]*", entry.name):
            number = int(entry.name.removeprefix("replica_"))
            try:
                replica = already.get(entry) or _read_replica(entry, folder.name, number)
                _check_belongs(replica, recorded)
                replicas.append(replica)
            except _Damage as damage:
                damaged[number] = str(damage)
    replicas.sort(key=lambda replica: replica.number)

    grids = {each.number: (f"{each.q20:.9g}", len(each.x)) for each in replicas}
    for usual, _ in Counter(grids.values()).most_common(1):
        x = np.median([each.x for each in replicas if grids[each.number] == usual], axis=0)
        for each in replicas:
            if grids[each.number] != usual or not np.allclose(each.x, x, rtol=1e-6, atol=0):
                damaged[each.number] = "its exportgrid has another q20 or xgrid than the rest"
    sound = tuple(each for each in replicas if each.number not in damaged)
    mirrored = [each.number for each in sound if each.validation == "mirrored"]
    split = [each.number for each in sound if each.validation != "mirrored"]
    if mirrored and split:
        raise InputError(
            f"{folder} mixes {len(mirrored)} replicas with mirrored validation, such as "
            f"{mirrored[0]}, and {len(split)} with a split, such as {split[0]}. Their spreads "
            "differ, so they cannot share a set. Move one kind out of nnfit/."
        )
    fit = StoredFit(folder.name, folder, sound, dict(sorted(damaged.items())), recorded)
    if not quiet:
        fit.warn()
    return fit


def check_replica_file(path: Path) -> None:
    """Refuse a file in a replica's folder, such as its weights, that is not as it was written."""
    folder = path.absolute().parent
    file = folder / f"{folder.parent.parent.name}.json"
    if file.is_file():
        try:
            summary = json.loads(file.read_bytes())
            check_record(summary)
            file = path
            _checked_bytes(path, summary)
        except DAMAGE:
            raise InputError(f"{file} is damaged. {_refit(folder)}") from None


def check_name(folder: Path) -> None:
    """Refuse a fit that was renamed: its files carry the old name, and would seem to be missing."""
    grid = next(folder.glob("nnfit/replica_*/*.exportgrid"), None)
    if grid and not grid.with_stem(folder.absolute().name).exists():
        raise InputError(
            f"{folder} holds a fit named {grid.stem}. Give the folder that name again."
        )


class _Damage(Exception):
    """Why a replica cannot be used."""


def _refit(folder: Path) -> str:
    fit, number = folder.parent.parent, folder.name.removeprefix("replica_")
    return f"Restore it, or fit it again with: n3fit {fit / 'filter.yml'} {number} -o {fit} --refit"


def _checked_bytes(path: Path, summary: dict[str, Any]) -> bytes:
    """Return a file's content, which must have the checksum that the summary has for it, if any."""
    content = path.read_bytes()
    if summary.get("checksums", {}).get(path.name) not in (None, checksum(content)):
        raise ValueError("wrong checksum")
    return content


def _check_belongs(replica: StoredReplica, recorded: Provenance | None) -> None:
    """From format 3, a replica of other inputs counts only if the user asked for no check."""
    if recorded is None or recorded.format_version < 3 or replica.stamp.get("unchecked"):
        return
    if not recorded.has_stamped(replica.stamp):
        raise _Damage("it is from a fit with another runcard or other inputs")


def _read_replica(folder: Path, name: str, number: int) -> StoredReplica:
    file = folder / f"{name}.json"
    try:
        summary = json.loads(file.read_bytes())
        check_record(summary)
        numbers = _vetoed_on(summary)
        file = folder / "chi2exps.log"
        file.stat()
        file = folder / f"{name}.exportgrid"
        x, q20, partons = read_exportgrid(_checked_bytes(file, summary))
    except OSError as error:
        raise _Damage(f"{file.name}: {error.strerror}") from None
    except (*DAMAGE, yaml.YAMLError):
        raise _Damage(f"{file.name} is damaged or edited") from None
    replica = StoredReplica(number, folder, summary, x, q20, partons)
    if replica.converged and not (np.isfinite(numbers).all() and np.isfinite(partons).all()):
        raise _Damage("it is marked POS_PASS, but holds numbers that are not finite")
    return replica


def _vetoed_on(summary: Any) -> Floats:
    """Return the numbers that selection reads, having checked that all are there."""
    lists = summary["arc_lengths"], summary["integrability"]
    numbers = [summary["chi2"], *lists[0], *lists[1]]
    if (
        summary["pos_state"] not in ("POS_PASS", "POS_VETO")
        or not isinstance((summary.get("provenance") or {}).get("format_version", 1), int)
        or any(len(each) != DIAGNOSTICS for each in lists)
        or not all(isinstance(each, int | float | None) for each in numbers)
    ):
        raise ValueError
    return np.array(numbers, dtype=float)
