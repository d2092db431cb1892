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
from scipy.linalg.blas import dgemm

from n3fit.analysis.lhapdf_set import for_each_member
from n3fit.arrays import Floats
from n3fit.cluster.forking import shared_array
from n3fit.errors import InputError
from n3fit.pdf.coupling import strong_coupling
from n3fit.pdf.interpolation import Points
from n3fit.pdf.keys import QUARKS, Settings
from n3fit.pdf.lhagrid import (
    MemberFile,
    Subgrid,
    copied_member,
    info_path,
    info_text,
    member_path,
    read_header,
    read_info,
    read_subgrids,
)
from n3fit.pdf.member import Member
from n3fit.progress import Progress

#: At most so many numbers of the old members, and of the new ones, are held at a time: 1.3 GB.
OLD_NUMBERS, NEW_NUMBERS = 2 * 10**7, 14 * 10**7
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
    keys = _OwnKeys(old, matrix.shape[1])
    headers = [
        keys.combined(matrix[number], model, described=bool(model or not number))
        | {"PdfType": kind, "Format": "lhagrid1"}
        for number, (model, kind) in enumerate(models)
    ]
    is_written = shared_array(len(matrix))
    progress = Progress("Wrote", len(matrix), f"members of {folder.name}")

    # Reweighting and compressing only choose replicas, whose text needs no change.
    copies = [
        (number, model)
        for number, (model, _) in enumerate(models)
        if matrix[number, model] == 1 and np.count_nonzero(matrix[number]) == 1
    ]

    def copy(n: int) -> None:
        number, model = copies[n]
        if content := copied_member(member_path(old, model), headers[number]):
            member_path(folder, number).write_bytes(content)
            is_written[number] = True

    def write(numbers: list[int], subgrids: tuple[Subgrid, ...], values: Floats, n: int) -> None:
        content = MemberFile(headers[numbers[n]], subgrids, values[n]).content(node_style="")
        member_path(folder, numbers[n]).write_bytes(content)

    for_each_member(copy, len(copies), progress)
    layout = functools.cache(lambda model: read_subgrids(member_path(old, model), (), (21,))[1])
    groups = defaultdict(list)
    for number in np.flatnonzero(is_written == 0).tolist():
        groups[layout(models[number][0])].append(number)
    for subgrids, group in groups.items():
        for numbers in _blocks(group, NEW_NUMBERS // _size(subgrids)):
            values = _combined(old, matrix[numbers], subgrids)
            task = functools.partial(write, numbers, subgrids, values)
            for_each_member(task, len(numbers), progress)
            del values, task  # Or the next block would be held beside it.
    text = info_text({**_with_gluon_21(old, info), "NumMembers": len(matrix)})
    info_path(folder).write_text(text, encoding="ascii")


def _combined(old: Path, rows: Floats, subgrids: tuple[Subgrid, ...]) -> Floats:
    """Return the values (rows, size) on these `subgrids`, for rows of weights on the old files."""
    used, size = np.flatnonzero(rows.any(axis=0)).tolist(), _size(subgrids)
    blocks = _blocks(used, OLD_NUMBERS // size)
    progress = Progress("Combined", len(used), f"members of {old.name}")
    new, held = np.zeros((len(rows), size)), shared_array(len(blocks[0]), size)

    def read(numbers: list[int], n: int) -> None:
        file = MemberFile.read(path := member_path(old, numbers[n]))
        if file.subgrids == subgrids:
            held[n] = file.values
        else:
            member = Member(info_path(old), path)
            held[n] = np.concatenate([_resampled(member, subgrid) for subgrid in subgrids])

    for numbers in blocks:
        for_each_member(functools.partial(read, numbers), len(numbers), progress)
        # This is new += rows @ held, without a second array of that size.
        dgemm(1.0, held[: len(numbers)].T, rows[:, numbers].T, 1.0, new.T, overwrite_c=True)
    return new


def _size(subgrids: Sequence[Subgrid]) -> int:
    return sum(len(x) * len(q) * len(ids) for x, q, ids in subgrids)


def _blocks(numbers: list[int], most: int) -> list[list[int]]:
    step = max(most, 1)
    return [numbers[n : n + step] for n in range(0, len(numbers), step)]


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
