"""Writing a set whose members are linear combinations of another's.

Evolution and the sum rules are linear, so such members obey both, and need no theory. Each new
member is modelled on an old one, whose nodes and own keys it takes.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.pdf.coupling import strong_coupling
from n3fit.pdf.interpolation import Points
from n3fit.pdf.keys import QUARKS, Settings
from n3fit.pdf.lhagrid import (
    MemberFile,
    Subgrid,
    info_path,
    info_text,
    member_path,
    read_header,
    read_info,
)
from n3fit.pdf.member import Member

#: Members are combined in blocks of this many old ones by this many new ones, to bound the memory.
OLD_BLOCK, NEW_BLOCK = 64, 512
#: A member's own values of these keys are combined like its grid.
_PARAMETERS = re.compile(
    rf"AlphaS_(MZ|Vals|Reference|Lambda\d)|(AlphaS_)?(M|Threshold)({'|'.join(QUARKS)})"
)
#: These describe one member, so the many that are modelled on member 0 do not take them.
_DESCRIPTIONS = ("MemDesc", "PdfDesc", "MemType", "FromMCReplica")


def write_combinations(
    old: Path,
    matrix: Floats,
    models: Sequence[tuple[int, str]],
    info: Mapping[str, Any],
    folder: Path,
) -> None:
    """Fill `folder` with a set whose member i is Σ_j matrix[i, j] times member j of the set `old`.

    Each row sums to 1. `models` has the number of each new member's model, and its own `PdfType`.
    """
    read = functools.lru_cache(OLD_BLOCK)(lambda number: MemberFile.read(member_path(old, number)))
    keys = _OwnKeys(old, matrix.shape[1])
    layouts = {model: read(model).subgrids for model in {model for model, _ in models}}
    groups = defaultdict(list)
    for number, (model, _) in enumerate(models):
        groups[layouts[model]].append(number)

    def on(subgrids: tuple[Subgrid, ...], number: int) -> Floats:
        if read(number).subgrids == subgrids:
            return read(number).values
        member = Member(info_path(old), member_path(old, number))
        return np.concatenate([_resampled(member, subgrid) for subgrid in subgrids])

    for subgrids, numbers in groups.items():
        size = sum(len(x) * len(q) * len(ids) for x, q, ids in subgrids)
        for start in range(0, len(numbers), NEW_BLOCK):
            block = numbers[start : start + NEW_BLOCK]
            rows, members = matrix[block], np.zeros((len(block), size))
            used = np.flatnonzero(rows.any(axis=0))
            for columns in np.split(used, range(OLD_BLOCK, len(used), OLD_BLOCK)):
                members += rows[:, columns] @ np.array([on(subgrids, n) for n in columns.tolist()])
            for number, values in zip(block, members, strict=True):
                model, kind = models[number]
                header = keys.combined(matrix[number], model, described=bool(model or not number))
                header |= {"PdfType": kind, "Format": "lhagrid1"}
                text = MemberFile(header, subgrids, values).text(node_style="")
                member_path(folder, number).write_text(text, encoding="ascii")
    text = info_text({**_with_gluon_21(old, info), "NumMembers": len(matrix)})
    info_path(folder).write_text(text, encoding="ascii")


def _inside(scales: Sequence[float]) -> Floats:
    """Move the ends of each subgrid inwards, so that a threshold is taken on the right side."""
    repeats = np.diff(scales) == 0
    return np.asarray(scales * (1 + 1e-12 * (np.r_[1, repeats] - np.r_[repeats, 1])))


def _resampled(member: Member, subgrid: Subgrid) -> Floats:
    x, q = np.meshgrid(subgrid.x, _inside(subgrid.q), indexing="ij")
    return member.tabulated(Points(x.ravel(), q.ravel()), subgrid.ids).ravel()


def _with_gluon_21(old: Path, keys: Mapping[str, Any]) -> dict[str, Any]:
    """LHAPDF 6.5 finds no gluon in a file that calls it 0."""
    if "Flavors" not in keys:
        return dict(keys)
    ids = Settings(info_path(old), keys).numbers("Flavors")
    return {**keys, "Flavors": [int(pid) or 21 for pid in ids]}


class _OwnKeys:
    """The headers of the first `count` members of a set."""

    def __init__(self, folder: Path, count: int) -> None:
        self._folder, info = folder, read_info(folder)
        self._headers = [read_header(member_path(folder, number)) for number in range(count)]
        self._settings = [Settings(info_path(folder), info, header) for header in self._headers]
        own = dict.fromkeys(key for header in self._headers for key in header)
        self._parameters = list(filter(_PARAMETERS.fullmatch, own))
        self._values = functools.cache(self._find_values)

    def combined(self, weights: Floats, model: int, *, described: bool) -> dict[str, Any]:
        """Return the header of a combination, which has the model's keys."""
        header = _with_gluon_21(self._folder, self._headers[model])
        settings = self._settings[model]
        for key in filter(lambda key: settings.values.get(key) is not None, self._parameters):
            is_table = key == "AlphaS_Vals"
            if is_table and settings.word("AlphaS_Type") != "ipol":
                continue
            values = self._values(key, tuple(settings.numbers("AlphaS_Qs")) if is_table else ())
            if np.isnan(values[model]).any():
                continue
            # A member that lacks the key counts as the model.
            shifts = np.nan_to_num(values - values[model], posinf=0)
            numbers = [float(f"{value:.12g}") for value in values[model] + weights @ shifts]
            header[key] = numbers if is_table else numbers[0]
        return {key: header[key] for key in header if described or key not in _DESCRIPTIONS}

    def _find_values(self, key: str, scales: tuple[float, ...]) -> Floats:
        """Return each member's value (M, 1), or its α_s at these `scales` (M, scales)."""
        if scales:
            return np.array([_coupling_at(scales, each) for each in self._settings])
        values = [np.nan if s.values.get(key) is None else s.number(key) for s in self._settings]
        return np.array(values)[:, None]


def _coupling_at(scales: tuple[float, ...], settings: Settings) -> Floats:
    """Return a member's α_s, or NaN if its keys are faulty. LHAPDF gives its xf all the same."""
    try:
        coupling = strong_coupling(settings)
    except InputError:
        return np.full(len(scales), np.nan)
    if settings.word("AlphaS_Type") == "ipol" and tuple(settings.numbers("AlphaS_Qs")) == scales:
        return settings.numbers("AlphaS_Vals")
    return np.array(list(map(coupling, _inside(scales).tolist())))
