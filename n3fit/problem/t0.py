"""The PDF that `t0pdfset` names: an LHAPDF set, an earlier fit or, to begin with, a guess."""

from contextlib import suppress

import numpy as np

from n3fit.errors import InputError
from n3fit.flavours import PARTON_IDS
from n3fit.pdf import PDF, find_member
from n3fit.pdf.grid import GridPdf
from n3fit.replicas.selection import select
from n3fit.replicas.stored import read_fit
from n3fit.resources import MissingResource, find_fit


def find_set_or_fit(name: str, member: int = 0, key: str = "t0pdfset") -> PDF:
    """Return a member of the set `name`, or else a replica of that fit, whose 0 is its mean."""
    try:
        return find_member(name, member)
    except InputError:
        with suppress(MissingResource):
            if (find_fit(name) / "filter.yml").is_file():
                return _from_fit(name, member, key)
        raise


def _from_fit(name: str, member: int, key: str) -> GridPdf:
    selection = select(read_fit(name).replicas)
    if not (chosen := [each for each in selection.passed if member in (0, each.number)]):
        which = f" Replica {member} is not among them." if member else ""
        raise InputError(f"{key}: in the fit {name}, {selection.describe()}{which} Name another.")
    mean = np.mean([replica.partons for replica in chosen], axis=0)
    return GridPdf(f"the fit {name}", chosen[0].q20 ** 0.5, chosen[0].x, mean)


def first_guess() -> GridPdf:
    """Return a rough proton, from which t0 is iterated. It is the Les Houches toy with charm."""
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
    return GridPdf(
        "the first guess", None, x, np.array([partons.get(p, 0 * x) for p in PARTON_IDS]).T
    )
