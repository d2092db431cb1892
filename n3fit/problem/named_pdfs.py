"""The PDFs that a runcard names: for t0, as the truth of a closure test, or to start from."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from n3fit.errors import InputError
from n3fit.files import digest
from n3fit.flavours import PARTON_IDS
from n3fit.pdf.member import Member, find_member
from n3fit.pdf.single import CUSTOM_PDFS, PDF, GridPdf, evolution_values
from n3fit.replicas.selection import select
from n3fit.replicas.stored import is_fit, read_fit, replica_partons
from n3fit.resources import MissingResource, find_fit
from n3fit.runcard import Runcard, find_file, locate, locate_pdf


def find_set_or_fit(name: str, member: int = 0, key: str = "t0pdfset") -> PDF:
    """Return a member of the set `name`, or else a replica of that fit, whose 0 is its mean."""
    try:
        return find_member(name, member)
    except InputError:
        if not is_fit(name):
            raise
    selection = select(read_fit(name).replicas)
    chosen = [replica for replica in selection.passed if member in (0, replica.number)]
    if not chosen:
        which = f" Replica {member} is not among them." if member else ""
        raise InputError(f"{key}: in the fit {name}, {selection.describe()}{which} Name another.")
    mean = replica_partons(chosen).mean(axis=0)
    return GridPdf(f"the fit {name}", chosen[0].q20 ** 0.5, chosen[0].x, mean)


def find_truth(card: Runcard) -> PDF:
    """Return `fakepdf`, as yet without its ripple."""
    closure = card.closure
    assert closure is not None
    assert closure.fakepdf is not None
    if closure.fakepdf not in CUSTOM_PDFS:
        return find_set_or_fit(locate_pdf(card, closure.fakepdf), closure.fakemember, "fakepdf")
    if closure.fakemember:
        raise InputError(f"fakemember: the function {closure.fakepdf} has no members. Delete it.")
    return CUSTOM_PDFS[closure.fakepdf]


def first_guess(card: Runcard | None = None) -> GridPdf:
    """Return a rough proton, from which t0 is iterated. It is polarised if the `card` is.

    It is the toy PDF of the Les Houches benchmark (hep-ph/0204316, Section 1.3), with charm added,
    or the polarised one (hep-ph/0511119, Section 4.4).
    """
    x = np.append(np.geomspace(1e-9, 0.1, 80, endpoint=False), np.linspace(0.1, 1, 60))
    dbar = 0.1939875 * x**-0.1 * (1 - x) ** 6
    ubar = (1 - x) * dbar
    partons = {
        21: 1.7 * x**-0.1 * (1 - x) ** 5,
        2: 5.1072 * x**0.8 * (1 - x) ** 3 + ubar,
        1: 3.06432 * x**0.8 * (1 - x) ** 4 + dbar,
        -1: dbar,
        -2: ubar,
        **dict.fromkeys((3, -3), 0.2 * (ubar + dbar)),
        **dict.fromkeys((4, -4), 0.05 * (ubar + dbar)),
    }
    if card and card.is_polarised:
        sea = -0.045 * x**0.3 * (1 - x) ** 7
        partons = {
            21: 1.5 * x**0.5 * (1 - x) ** 5,
            2: 1.3 * x**0.7 * (1 - x) ** 3 * (1 + 3 * x) + sea,
            1: -0.5 * x**0.7 * (1 - x) ** 4 * (1 + 4 * x) + sea,
            **dict.fromkeys((-1, -2), sea),
            **dict.fromkeys((3, -3), sea / 2),
        }
    return GridPdf(
        "the first guess", None, x, np.array([partons.get(p, 0 * x) for p in PARTON_IDS]).T
    )


def find_start_weights(card: Runcard, replicas: Iterable[int]) -> dict[int, Path]:
    """Return each replica's file, or nothing if the card loads no weights."""
    if card.load:
        path = find_file(card, card.load, "load")
        import h5py  # Few runcards need it, and it takes 12 MB.

        if not h5py.is_hdf5(path):
            raise InputError(f"load: {path} is damaged, or is not a file that `save` wrote.")
        return dict.fromkeys(replicas, path)
    if card.load_weights_from_fit:
        fit = find_fit(locate(card, card.load_weights_from_fit))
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
            f"load_weights_from_fit: {folder} must hold one .h5 file, and has {len(files)}. "
            "Replica k starts from that fit's replica k, so fit only numbers that it has."
        )
    return files[0]


def pdf_digest(pdf: PDF, q0: float) -> str:
    """Return a hash by which the cache and a fit's record know a PDF."""
    if isinstance(pdf, Member):
        return digest(pdf.path)
    if isinstance(pdf, GridPdf):
        return pdf.digest()
    # A function is known by some values, in digits that are the same on any machine.
    values = evolution_values(pdf, np.geomspace(1e-4, 0.7, 8), q0)
    return hashlib.sha256(np.round(values, 6).astype("<f4").tobytes()).hexdigest()
