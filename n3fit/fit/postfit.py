"""Export in NNPDF's two steps: evolve every replica in its own folder, and select afterwards."""

import hashlib
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from n3fit.errors import InputError
from n3fit.files import digest, write_file
from n3fit.fit.evolve import FitEvolution
from n3fit.fit.export import choose
from n3fit.fit.folder import copy_linked_members
from n3fit.fit.set_folder import is_up_to_date, new_set, set_folder, writing
from n3fit.fit.set_info import set_info
from n3fit.pdf.lhagrid import MemberFile, info_text, member_header, member_path, read_info
from n3fit.replicas.selection import DEFAULT_THRESHOLDS, Thresholds
from n3fit.replicas.stored import StoredFit, StoredReplica, read_fit

log = logging.getLogger(__name__)


def evolve_fit(
    fit_path: Path | str, operator_file: Path | None = None, *, force: bool = False
) -> None:
    """Write `nnfit/<fit>.info`, and a `.dat` file in the folder of each replica."""
    fit = read_fit(fit_path)
    record = fit.path / "evolven3fit.log"
    if record.exists() and not force:
        raise InputError(
            f"{fit.path} is already evolved, as {record.name} shows. Add `force=True`."
        )
    finite = [replica for replica in fit.replicas if np.isfinite(replica.partons).all()]
    if not finite:
        raise InputError(f"{fit.path} has no replica to evolve. Fit some first.")
    evolution = FitEvolution(fit, operator_file)
    evolver = evolution.own_evolver(finite)
    with writing(fit, fit.path / "nnfit"):
        copy_linked_members(fit.path)
        # These two come back last, so that `postfit` never takes a mix of two evolutions.
        record.unlink(missing_ok=True)
        _info_file(fit).unlink(missing_ok=True)
        evolution.write({replica: _dat_file(fit, replica) for replica in finite}, write_file)
        write_file(_info_file(fit), info_text(set_info(fit, evolver)))
        outcome = f"Evolved {len(finite)} replicas with theory {evolution.theory.id}"
        write_file(record, f"{outcome} ({evolver.method}).\n")
    log.info("%s (%s).", outcome, evolver.method)


def postfit(
    fit_path: Path | str,
    n: int,
    *,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    at_least: bool = False,
    force: bool = False,
) -> Path:
    """Select among the evolved replicas; return the folder of a set with copies of their files."""
    fit = read_fit(fit_path)
    if not _info_file(fit).is_file():
        raise InputError(f"{fit.path} is not evolved. Run: evolven3fit evolve {fit.path}")
    try:
        info = read_info(_info_file(fit))
    except InputError:
        raise InputError(f"{_info_file(fit)} is damaged. {_evolve_again(fit)}") from None
    fit = _evolved_part(fit, info.get("AlphaS_Qs"))
    selection, chosen = choose(fit, n, thresholds, at_least=at_least)
    files = [_dat_file(fit, replica) for replica in chosen]
    hashes = "".join(map(digest, [_info_file(fit), *files]))
    source = f"sha256-{hashlib.sha256(hashes.encode()).hexdigest()}"
    with writing(fit, set_folder(fit.path)):
        if is_up_to_date(fit, source, force=force):
            return set_folder(fit.path)
        first = MemberFile.read(files[0])
        total = first.values.copy()
        for file in files[1:]:
            other = MemberFile.read(file)
            if other.subgrids != first.subgrids:
                raise InputError(f"{file} has other nodes than {files[0]}. {_evolve_again(fit)}")
            total += other.values
        mean = MemberFile(member_header(None), first.subgrids, total / len(files))
        if "AlphaS_Vals" in first.header:  # The set's α_s is the mean of its own members'.
            own = FitEvolution(fit).own_evolver(chosen)
            info |= {"AlphaS_MZ": own.theory.alphas, "AlphaS_Vals": own.alphas.tolist()}
        with new_set(fit, selection, chosen, info, source, force=force) as folder:
            member_path(folder, 0).write_text(mean.text())
            for member, file in enumerate(files, start=1):
                shutil.copyfile(file, member_path(folder, member))
    return set_folder(fit.path)


def _evolved_part(fit: StoredFit, scales: object) -> StoredFit:
    """Leave out the replicas that could pass, but have no sound `.dat` file on these scales."""
    damaged = dict(fit.damaged)
    for replica in filter(lambda each: each.converged, fit.replicas):
        try:
            subgrids = MemberFile.read(_dat_file(fit, replica)).subgrids
            if isinstance(scales, list) and sum(len(each.q) for each in subgrids) != len(scales):
                damaged[replica.number] = f"{fit.name}.dat lacks some scales. {_evolve_again(fit)}"
        except FileNotFoundError:
            damaged[replica.number] = f"it is not evolved. {_evolve_again(fit)}"
        except InputError as error:
            damaged[replica.number] = f"{error} {_evolve_again(fit)}"
    for number in damaged.keys() - fit.damaged.keys():
        log.warning("Replica %d is left out: %s.", number, damaged[number])
    sound = tuple(replica for replica in fit.replicas if replica.number not in damaged)
    return replace(fit, replicas=sound, damaged=dict(sorted(damaged.items())))


def _evolve_again(fit: StoredFit) -> str:
    return f"Run `evolven3fit evolve {fit.path} --force`"


def _info_file(fit: StoredFit) -> Path:
    return fit.path / "nnfit" / f"{fit.name}.info"


def _dat_file(fit: StoredFit, replica: StoredReplica) -> Path:
    return replica.folder / f"{fit.name}.dat"
