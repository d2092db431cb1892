"""Template models from named arrays, which are checked, and read a block at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError, suggestion
from n3fit.likelihood.base import PDF_PREFIX, Origin, data_fingerprint, pdf_names
from n3fit.likelihood.templates import BLOCK, Matrix, Templates

FORMAT_VERSION = 1
#: Bins × processes; parameters; and the numbers in an array of variations.
MAX_CELLS, MAX_PARAMETERS, MAX_NUMBERS = 10**8, 10**4, 2 * 10**9
KEYS = (
    "data", "nominal", "processes", "signals", "nuisances", "groups", "unconstrained", "log_up",
    "log_down", "entries", "datasets", "pdf_set", "pdf_fingerprint", "format_version",
)  # fmt: skip


def template_model(**arrays: Any) -> Templates:
    """Return the model of the arrays that docs/likelihoods.md lists."""
    for key in sorted(arrays.keys() - set(KEYS)):
        raise InputError(f"{key} is not one of {', '.join(KEYS)}.{suggestion(key, KEYS)}")
    if _numbers(arrays, "format_version", (), FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"format_version is not {FORMAT_VERSION}. Upgrade n3fit.")
    processes, signals, nuisances, groups, unconstrained, datasets = (
        _words(arrays, key)
        for key in ("processes", "signals", "nuisances", "groups", "unconstrained", "datasets")
    )
    _check_names(processes, signals, nuisances, groups, unconstrained)
    bins = int(np.prod(np.shape(arrays.get("data", ()))))
    if bins * len(processes) > MAX_CELLS:
        raise InputError(f"Bins times processes are more than {MAX_CELLS:,}, the limit.")
    data = _numbers(arrays, "data", (bins,))
    nominal = _numbers(arrays, "nominal", (bins, len(processes)))
    total = nominal.sum(axis=1)
    for n in np.flatnonzero((data < 0) | (total < 0) | ((data > 0) & (total == 0)))[:1]:
        raise InputError(
            f"Bin {n} has {data[n]:g} in data and {total[n]:g} in nominal. Neither may be "
            "negative, and events need a process that can give them."
        )
    cells = np.nonzero(nominal)
    if not len(cells[0]):
        raise InputError("nominal is zero everywhere. Give the expected counts.")
    slope, bend = _variations(arrays, nominal, len(nuisances))
    pdf = ("".join(_words(arrays, key)) for key in ("pdf_set", "pdf_fingerprint"))
    return Templates(
        data=data,
        processes=processes,
        signals=np.array([processes.index(name) for name in signals], dtype=int),
        nuisances=nuisances,
        groups=groups or nuisances,
        unconstrained=frozenset(unconstrained),
        cell_bins=cells[0],
        cell_processes=cells[1],
        nominal=nominal[cells],
        slope=slope,
        bend=bend,
        origin=Origin(datasets, (data_fingerprint(data),), *pdf),
    )


def _variations(
    arrays: Mapping[str, Any], nominal: Floats, count: int
) -> tuple[Matrix, Matrix | None]:
    """Return `Templates.slope` and `bend`."""
    if not count and "log_up" not in arrays:
        return np.zeros((np.count_nonzero(nominal), 0)), None
    keys = ["log_up", "log_down"] if "log_down" in arrays else ["log_up"]
    shape = (*nominal.shape, count)
    if np.prod(np.shape(arrays["entries"]) if "entries" in arrays else shape) > MAX_NUMBERS:
        raise InputError(f"The variations have more than {MAX_NUMBERS:,} numbers, the limit.")
    if "entries" in arrays:
        places = _entries(arrays, shape)
        rows = np.flatnonzero(nominal)
        up, *down = (
            sparse.csr_array(
                (_numbers(arrays, key, places[0].shape), places), (nominal.size, count)
            )
            for key in keys
        )
        if down:
            return sparse.csr_array((up - down[0]) / 2)[rows], sparse.csr_array((up + down[0]) / 2)[
                rows
            ]
        return up[rows], None
    slope, *bend = (_dense_cells(arrays, key, nominal, shape) for key in keys)
    if not bend:
        return slope, None
    # From (up, down) to their half difference and half sum, without a third such array.
    bend[0] += slope
    bend[0] /= 2
    slope -= bend[0]
    return slope, bend[0]


def _entries(arrays: Mapping[str, Any], shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """Return the flat cell and the nuisance of each entry."""
    entries = _numbers(arrays, "entries", (*np.shape(arrays["entries"])[:1], 3))
    if ((entries < 0) | (entries >= shape) | (entries % 1 != 0)).any():
        raise InputError(f"entries must hold (bin, process, nuisance), from 0 and below {shape}.")
    flat = np.ravel_multi_index(tuple(entries.astype(int).T), shape)
    if not np.diff(np.sort(flat)).all():
        raise InputError("entries has the same bin, process and nuisance twice. Keep one.")
    return flat // shape[2], flat % shape[2]


def _dense_cells(
    arrays: Mapping[str, Any], key: str, nominal: Floats, shape: tuple[int, ...]
) -> Floats:
    _check_shape(arrays, key, shape)
    values, end = np.empty((np.count_nonzero(nominal), shape[2])), 0
    for start in range(0, shape[0], step := bins_per_block(shape)):
        bins = slice(start, start + step)
        block = _as_floats(arrays[key][bins], key)[nominal[bins] != 0]
        if not np.isfinite(block).all():
            raise InputError(f"{key} is not finite everywhere. A variation cannot empty a bin.")
        values[end : (end := end + len(block))] = block
    return values


def bins_per_block(shape: tuple[int, ...]) -> int:
    return max(BLOCK // max(shape[1] * shape[2], 1), 1)


def _check_shape(arrays: Mapping[str, Any], key: str, shape: tuple[int, ...]) -> None:
    if key not in arrays:
        raise InputError(f"The array {key} is missing. Add it.")
    if (found := np.shape(arrays[key])) != shape:
        raise InputError(
            f"{key} has the shape {found}, but the model's bins, processes and nuisances need "
            f"{shape}. Mend one of them."
        )


def _as_floats(values: Any, key: str) -> Floats:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{key} must hold numbers.") from None


def _numbers(
    arrays: Mapping[str, Any], key: str, shape: tuple[int, ...], default: float | None = None
) -> Floats:
    if default is not None and key not in arrays:
        return np.array(default)
    _check_shape(arrays, key, shape)
    if not np.isfinite(values := _as_floats(arrays[key], key)).all():
        raise InputError(f"{key} has a value that is not finite. Mend it.")
    return values


def _words(arrays: Mapping[str, Any], key: str) -> tuple[str, ...]:
    if np.prod(np.shape(arrays.get(key, ()))) > MAX_PARAMETERS:
        raise InputError(f"{key} has more than {MAX_PARAMETERS:,} names, the limit.")
    words = np.ravel(arrays.get(key, ())).tolist()
    return tuple(w.decode(errors="replace") if isinstance(w, bytes) else str(w) for w in words)


def _check_names(
    processes: Sequence[str],
    signals: Sequence[str],
    nuisances: Sequence[str],
    groups: Sequence[str],
    unconstrained: Sequence[str],
) -> None:
    if not processes:
        raise InputError("processes is missing. Name each column of nominal.")
    for names in (processes, [*signals, *nuisances]):
        for name in (name for name, count in Counter(names).items() if count > 1):
            raise InputError(f"The name {name} is used twice. Rename one.")
    for key, names, known in (
        ("signals", signals, processes),
        ("unconstrained", unconstrained, nuisances),
    ):
        for name in sorted(set(names) - set(known)):
            raise InputError(f"{key} names {name}, which the model lacks.{suggestion(name, known)}")
    if groups and len(groups) != len(nuisances):
        raise InputError("groups must name the group of each nuisance, in their order.")
    pdf = {name for name in [*signals, *nuisances] if name.removeprefix(PDF_PREFIX).isdecimal()}
    pdf = {name for name in pdf if name.startswith(PDF_PREFIX)}
    if pdf != set(pdf_names(len(pdf))) or pdf & {*signals, *unconstrained}:
        raise InputError("The PDF's nuisances must be constrained, and count pdf_1, pdf_2, ….")
