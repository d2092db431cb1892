"""The weights files from which a runcard's replicas are to start."""

from collections.abc import Iterable
from pathlib import Path

import h5py

from n3fit.errors import InputError
from n3fit.resources import MissingResource, find_fit
from n3fit.runcard import Runcard


def find_starts(card: Runcard, replicas: Iterable[int]) -> dict[int, Path]:
    """Return each replica's file, or nothing if the card loads no weights."""
    if card.load:
        if not (path := Path(card.load).expanduser()).is_file():
            raise MissingResource(f"load: there is no weights file {card.load}. Mend the path.")
        if not h5py.is_hdf5(path):
            raise InputError(f"load: {path} is damaged, or is not a file that `save` wrote.")
        return dict.fromkeys(replicas, path)
    if card.load_weights_from_fit:
        fit = find_fit(card.load_weights_from_fit)
        if not any(fit.glob("nnfit/replica_*/*.h5")):
            raise MissingResource(
                f"load_weights_from_fit: {fit} holds no saved weights. Name a fit that was run "
                "with `save`."
            )
        return {number: _only_file(fit / "nnfit" / f"replica_{number}") for number in replicas}
    return {}


def _only_file(folder: Path) -> Path:
    files = list(folder.glob("*.h5"))
    if len(files) != 1:
        raise MissingResource(
            f"load_weights_from_fit: {folder} must hold one .h5 file, and has {len(files)}. Each "
            "replica starts from its namesake, so fit only numbers that the earlier fit has."
        )
    return files[0]
