"""Writing LHAPDF6 files in the `lhagrid1` format (arXiv:1412.7420), and reading such grids back."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.flavours import PARTON_IDS

#: The columns of a file.
FILE_IDS = (22, -6, -5, -4, -3, -2, -1, 21, 1, 2, 3, 4, 5, 6)
_ROW = " ".join(["%.8e"] * len(FILE_IDS)) + "\n"


@dataclass(frozen=True)
class Nodes:
    x: tuple[float, ...]
    #: Q in GeV for each subgrid, which is a range with a fixed number of flavours.
    q: tuple[tuple[float, ...], ...]

    @classmethod
    def from_scales(cls, x: Floats, scales: Sequence[tuple[float, int]]) -> "Nodes":
        """Return the nodes for ascending (Q, nf)."""
        subgrids = groupby(scales, key=lambda scale: scale[1])
        return cls(tuple(x.tolist()), tuple(tuple(q for q, _ in each) for _, each in subgrids))


def member_text(nodes: Nodes, xf: Floats, replica: int | None) -> str:
    """Return a `.dat` file from xf (Q, x, 14) in the order of `PARTON_IDS`; None is the mean."""
    kind = "central" if replica is None else f"replica\nFromMCReplica: {replica}"
    parts = [f"PdfType: {kind}\nFormat: lhagrid1\n---\n"]
    columns = xf[..., [PARTON_IDS.index(pid) for pid in FILE_IDS]]
    starts = np.cumsum([len(q) for q in nodes.q])[:-1]
    for q, block in zip(nodes.q, np.split(columns, starts), strict=True):
        parts += [" ".join(f"{node:.6e}" for node in line) + "\n" for line in (nodes.x, q)]
        parts.append(" ".join(map(str, FILE_IDS)) + "\n")
        parts.append(_ROW * (len(q) * len(nodes.x)) % tuple(block.swapaxes(0, 1).ravel().tolist()))
        parts.append("---\n")
    return "".join(parts)


def read_member(path: Path) -> tuple[Nodes, Floats]:
    """Return the arguments from which `member_text` gives this file."""
    try:
        _, *blocks, rest = path.read_text(encoding="utf-8").split("---\n")
        all_x, all_q, values = set(), [], []
        for block in blocks:
            *head, rows = block.split("\n", 3)
            x, q, ids = (tuple(map(float, line.split())) for line in head)
            table = np.loadtxt(io.StringIO(rows)).reshape(len(x), len(q), len(ids))
            values.append(table[..., [ids.index(pid) for pid in PARTON_IDS]].swapaxes(0, 1))
            all_x.add(x)
            all_q.append(q)
        xf = np.concatenate(values)
        if rest.strip() or len(all_x) != 1 or not np.isfinite(xf).all():
            raise ValueError
    except ValueError:
        raise InputError(f"{path.name} is truncated or malformed") from None
    return Nodes(all_x.pop(), tuple(all_q)), xf


def info_text(keys: Mapping[str, Any]) -> str:
    """Return an `.info` file. Each key has one line, since some readers go line by line."""
    return yaml.safe_dump(dict(keys), default_flow_style=None, sort_keys=False, width=2**30)
