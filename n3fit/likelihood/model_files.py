"""Template models from named arrays, in memory, in HDF5 or in a NumPy archive.

The arrays are checked, and the large ones are read and written a block of bins at a time.
"""

import re
import tokenize
import zipfile
import zlib
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from n3fit.arrays import Floats, Mask
from n3fit.errors import InputError, naming, suggestion
from n3fit.files import DAMAGE, check_target, check_version, staged
from n3fit.likelihood.barlow_beeston import GROUP
from n3fit.likelihood.base import Origin, data_fingerprint, pdf_names
from n3fit.likelihood.templates import BLOCK, Templates, Variations, dense

FORMAT_VERSION = 1
MODEL_SUFFIXES = (".h5", ".hdf5", ".npz")
#: Bins × processes; parameters; and the numbers in an array of variations.
MAX_CELLS, MAX_PARAMETERS, MAX_NUMBERS = 10**8, 10**4, 2 * 10**9
_NAME_KEYS = ("processes", "signals", "nuisances", "groups", "unconstrained", "datasets")
_PDF_KEYS = ("pdf_set", "pdf_fingerprint")
KEYS = ("data", "nominal", "variances", *_NAME_KEYS, "log_up", "log_down", "entries", *_PDF_KEYS)
#: What h5py, NumPy and zipfile raise for a damaged file.
_UNREADABLE = (OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


def template_model(**arrays: Any) -> Templates:
    """Make a model of B bins, P processes and K nuisances.

    Args:
        data: The observed counts (B,).
        nominal: The expected counts (B, P) of each process.
        variances: Their statistical variances (B, P), which are the sums of the squared weights
            of the simulated events. By default the templates are exact.
        processes: The names (P,) of the processes.
        signals: The processes that have a free strength.
        nuisances: The names (K,) of the nuisances.
        groups: The group (K,) of each nuisance; by default, itself.
        unconstrained: The nuisances that have no prior, such as a mass.
        log_up: The logarithm (B, P, K) of the factor on each count, with a nuisance at +1.
        log_down: The same at −1; by default, the negative of `log_up`.
        entries: For a sparse model, the bin, process and nuisance (n, 3) of each variation.
            `log_up` and `log_down` then have the shape (n,).
        datasets: What these data are called in a PDF set that they constrain.

    Returns:
        The model, for `analyse`.

    Example:
        >>> template_model(
        ...     data=[150], nominal=[[40, 100]], processes=["W", "top"], signals=["W"],
        ...     nuisances=["top_norm"], log_up=[[[0], [0.1]]],
        ... )
        <Templates: 1 bins, 2 processes, 1 nuisances>
    """
    if "format_version" in arrays:
        check_version("The model", _numbers(arrays, "format_version", ()), FORMAT_VERSION)
    for key in arrays:
        if key not in (*KEYS, "format_version"):
            raise InputError(f"{key} is not one of {', '.join(KEYS)}.{suggestion(key, KEYS)}")
    names = {key: _words(arrays, key) for key in _NAME_KEYS}
    _check_names(names)
    processes, bins = names["processes"], int(np.prod(np.shape(arrays.get("data", ()))))
    if bins * len(processes) > MAX_CELLS:
        raise InputError(f"Bins times processes are more than {MAX_CELLS:,}, the limit.")
    data = _numbers(arrays, "data", (bins,))
    nominal = _numbers(arrays, "nominal", (bins, len(processes)))
    total = nominal.sum(axis=1)
    impossible = (data < 0) | (total < 0) | ((data > 0) & (total == 0))
    if impossible.any():
        n = impossible.argmax()
        raise InputError(
            f"Bin {n} has {data[n]:g} in data and {total[n]:g} in nominal. Neither may be "
            "negative, and events need a process that can give them."
        )
    if not nominal.any():
        raise InputError("nominal is zero everywhere. Give the expected counts.")
    has_variances = "variances" in arrays and arrays["variances"] is not None
    variances = _variances(arrays, nominal.shape, names) if has_variances else None
    kept = (nominal != 0) | (False if variances is None else variances > 0)
    cells = np.nonzero(kept)
    slope, bend = _variations(arrays, nominal, kept, len(names["nuisances"]))
    pdf = ("".join(_words(arrays, key)) for key in _PDF_KEYS)
    return Templates(
        data=data,
        processes=processes,
        signals=np.array([processes.index(name) for name in names["signals"]], dtype=int),
        nuisances=names["nuisances"],
        groups=names["groups"] or names["nuisances"],
        unconstrained=frozenset(names["unconstrained"]),
        cell_bins=cells[0],
        cell_processes=cells[1],
        nominal=nominal[cells],
        slope=slope,
        bend=bend,
        origin=Origin(names["datasets"], (data_fingerprint(data),), *pdf),
        variances=None if variances is None else variances[cells],
    )


def read_model(path: Path | str) -> Templates:
    """Read a template model from a file.

    Args:
        path: An HDF5 file or a NumPy `.npz` archive, with the arrays that `template_model` takes.
            `datasets` defaults to its name.

    Returns:
        The model.

    Example:
        >>> np.savez("counts.npz", data=[100], nominal=[[50]], processes=["W"])
        >>> read_model("counts.npz").origin.datasets
        ('counts',)
    """
    path = Path(path)
    path.stat()
    with ExitStack() as stack, naming(path):
        try:
            if h5py.is_hdf5(path):
                arrays = stack.enter_context(h5py.File(path))
            elif zipfile.is_zipfile(path):
                arrays = np.load(stack.enter_context(path.open("rb")), allow_pickle=False)
                if sum(entry.file_size for entry in arrays.zip.infolist()) > 16 * MAX_NUMBERS:
                    raise ValueError(f"it unpacks to over {16 * MAX_NUMBERS:,} bytes, the limit")
                # A wrong length in the archive's index would hide the arrays that follow.
                is_cut = any(b"PK\1\2" in e.comment + e.extra for e in arrays.zip.infolist())
                if is_cut or arrays.zip.testzip():
                    raise ValueError("it is damaged")
            else:
                raise ValueError("it is neither HDF5 nor a NumPy archive")
            return template_model(**{"datasets": [path.stem], **arrays})
        except (*_UNREADABLE, *DAMAGE) as error:
            raise InputError(f"Cannot be read: {error}. Write the model again.") from None


def write_model(model: Templates, path: Path | str, *, force: bool = False) -> None:
    """Write a template model as HDF5, which is sparse if the model is.

    The file has HDF5's own checksums, so reading it fails if it has been damaged.

    Args:
        model: The model.
        path: The file to write.
        force: Replace an earlier model in that file.

    Example:
        >>> write_model(template_model(data=[100], nominal=[[50]], processes=["W"]), "counts.h5")
        >>> read_model("counts.h5").data
        array([100.])
    """
    path = Path(path)
    if path.is_file() and not (path.suffix.lower() in MODEL_SUFFIXES or h5py.is_hdf5(path)):
        raise InputError(f"{path} exists, and is no model. Choose another name.")
    check_target(path, "The model", force)
    words = {
        "processes": model.processes,
        "signals": model.names[: len(model.signals)],
        "nuisances": model.nuisances,
        "groups": model.groups,
        "unconstrained": sorted(model.unconstrained),
        "datasets": model.origin.datasets or [path.stem],
        "pdf_set": [model.origin.pdf_set],
        "pdf_fingerprint": [model.origin.pdf_fingerprint],
    }
    nominal = model.by_bin_and_process(model.nominal)
    # Older layouts of HDF5 have no checksums for a file's structure.
    with staged(path) as draft, h5py.File(draft, "w", libver=("v110", "v110")) as file:
        # A scalar cannot have a checksum, but any other number here is harmless or refused.
        file["format_version"] = FORMAT_VERSION
        _store(file, "data", model.data)
        _store(file, "nominal", nominal)
        if model.variances is not None:
            _store(file, "variances", model.by_bin_and_process(model.variances))
        for key, names in words.items():
            # Nor can strings of varying length have one.
            text = np.array([name.encode() for name in names], dtype=bytes)
            _store(file, key, text.astype(h5py.string_dtype(length=text.itemsize)))
        if model.nuisances:
            _write_variations(model, file)


def _store(file: Any, key: str, values: Any) -> None:
    file.create_dataset(key, data=values, fletcher32=values.size > 0)


def _write_variations(model: Templates, file: Any) -> None:
    signs = {"log_up": 1} if model.bend is None else {"log_up": 1, "log_down": -1}
    if sparse.issparse(model.slope):
        varied = [model.log_factors(sign, slice(None)) for sign in signs.values()]
        cells, columns = (abs(varied[0]) + abs(varied[-1])).nonzero()
        entries = model.cell_bins[cells], model.cell_processes[cells], columns
        _store(file, "entries", np.stack(entries, axis=1))
        for key, matrix in zip(signs, varied, strict=True):
            _store(file, key, dense(matrix[cells, columns]) if len(cells) else np.zeros(0))
        return
    shape = len(model.data), len(model.processes), len(model.nuisances)
    step = min(_bins_per_block(shape), shape[0])
    for key, sign in signs.items():
        stored = file.create_dataset(key, shape, float, chunks=(step, *shape[1:]), fletcher32=True)
        for start in range(0, shape[0], step):
            cells = slice(*np.searchsorted(model.cell_bins, [start, start + step]))
            block = np.zeros((min(step, shape[0] - start), *shape[1:]))
            rows = model.cell_bins[cells] - start
            block[rows, model.cell_processes[cells]] = model.log_factors(sign, cells)
            stored[start : start + step] = block


def _variances(
    arrays: Any, shape: tuple[int, ...], names: dict[str, tuple[str, ...]]
) -> Floats | None:
    """Return the checked variances (B, P), or None if all are zero."""
    variances = _numbers(arrays, "variances", shape)
    if (variances < 0).any():
        n, p = np.argwhere(variances < 0)[0]
        raise InputError(
            f"variances has {variances[n, p]:g} for {names['processes'][p]} in bin {n}. Give the "
            "sum of the squared weights, or 0 for an exact template."
        )
    if GROUP in (*names["signals"], *names["nuisances"], *names["groups"]):
        raise InputError(f"With variances, the name {GROUP} stands for them. Rename yours.")
    return variances if variances.any() else None


def _variations(
    arrays: Any, nominal: Floats, kept: Mask, count: int
) -> tuple[Variations, Variations | None]:
    """Return `Templates.slope` and `bend`: half the difference and half the sum of the logs.

    They have a row for each `kept` cell (B, P), which is zero where `nominal` is.
    """
    if not count and "log_up" not in arrays:
        return np.zeros((np.count_nonzero(kept), 0)), None
    shape = (*nominal.shape, count)
    if np.prod(np.shape(arrays["entries"]) if "entries" in arrays else shape) > MAX_NUMBERS:
        raise InputError(f"The variations have more than {MAX_NUMBERS:,} numbers, the limit.")
    keys = ["log_up", "log_down"] if "log_down" in arrays else ["log_up"]
    if "entries" in arrays:
        up, *down = _sparse_cells(arrays, keys, nominal, kept, shape)
        return ((up - down[0]) / 2, (up + down[0]) / 2) if down else (up, None)
    slope = _dense_cells(arrays, "log_up", nominal, kept, shape)
    if "log_down" not in arrays:
        return slope, None
    # This is done in place, since each array may take gigabytes.
    bend = _dense_cells(arrays, "log_down", nominal, kept, shape)
    bend += slope
    bend /= 2
    slope -= bend
    return slope, bend


def _sparse_cells(
    arrays: Any, keys: list[str], nominal: Floats, kept: Mask, shape: tuple[int, ...]
) -> Any:
    """Yield the sparse matrix (C, K) of each key."""
    entries = _numbers(arrays, "entries", (*np.shape(arrays["entries"])[:1], 3))
    if ((entries < 0) | (entries >= shape) | (entries % 1 != 0)).any():
        raise InputError(f"entries must hold (bin, process, nuisance), from 0 and below {shape}.")
    flat = np.ravel_multi_index(tuple(entries.astype(int).T), shape)
    del entries  # They take three times the memory of the variations.
    if not np.diff(np.sort(flat)).all():
        raise InputError("entries has the same bin, process and nuisance twice. Keep one.")
    cells, columns = np.divmod(flat, shape[2])
    for key in keys:
        content = (
            _numbers(arrays, key, flat.shape) * (nominal != 0).ravel()[cells],
            (cells, columns),
        )
        yield sparse.csr_array(content, (nominal.size, shape[2]))[np.flatnonzero(kept)]


def _dense_cells(
    arrays: Any, key: str, nominal: Floats, kept: Mask, shape: tuple[int, ...]
) -> Floats:
    """Return the same as an array, for one key."""
    _check_shape(arrays, key, shape)
    values, filled = np.empty((np.count_nonzero(kept), shape[2])), 0
    step = _bins_per_block(shape)
    for start in range(0, shape[0], step):
        bins = slice(start, start + step)
        block = _as_floats(arrays[key][bins], key)[kept[bins]]
        block[nominal[bins][kept[bins]] == 0] = 0
        if not np.isfinite(block).all():
            raise InputError(f"{key} is not finite everywhere. A variation cannot empty a bin.")
        values[filled : filled + len(block)] = block
        filled += len(block)
    return values


def _bins_per_block(shape: tuple[int, ...]) -> int:
    return max(BLOCK // max(shape[1] * shape[2], 1), 1)


def _check_shape(arrays: Any, key: str, shape: tuple[int, ...]) -> None:
    if key not in arrays:
        raise InputError(f"The array {key} is missing. Add it.")
    try:
        found = np.shape(arrays[key])
    except ValueError:
        raise InputError(f"{key} has uneven rows. Give it the shape {shape}.") from None
    if found != shape:
        raise InputError(
            f"{key} has the shape {found}, but the model's bins, processes and "
            f"nuisances need {shape}. Fix one of them."
        )


def _as_floats(values: Any, key: str) -> Floats:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{key} must hold numbers.") from None


def _numbers(arrays: Any, key: str, shape: tuple[int, ...]) -> Floats:
    _check_shape(arrays, key, shape)
    values = _as_floats(arrays[key], key)
    if not np.isfinite(values).all():
        raise InputError(f"{key} has a value that is not finite. Fix it.")
    return values


def _words(arrays: Any, key: str) -> tuple[str, ...]:
    if np.prod(np.shape(arrays.get(key, ()))) > MAX_PARAMETERS:
        raise InputError(f"{key} has more than {MAX_PARAMETERS:,} names, the limit.")
    words = np.ravel(arrays.get(key, ())).tolist()
    return tuple(w.decode(errors="replace") if isinstance(w, bytes) else str(w) for w in words)


def _check_names(names: dict[str, tuple[str, ...]]) -> None:
    if not names["processes"]:
        raise InputError("processes is missing. Name each column of nominal.")
    parameters = names["signals"] + names["nuisances"]
    for name, count in (Counter(names["processes"]) | Counter(parameters)).items():
        if count > 1:
            raise InputError(f"The name {name} is used twice. Rename one.")
    for key, among in (("signals", "processes"), ("unconstrained", "nuisances")):
        unknown = sorted(set(names[key]) - set(names[among]))
        if unknown:
            hint = suggestion(unknown[0], names[among])
            raise InputError(f"{key} names {unknown[0]}, which the model lacks.{hint}")
    if names["groups"] and len(names["groups"]) != len(names["nuisances"]):
        raise InputError("groups must name the group of each nuisance, in their order.")
    pdf = {name for name in parameters if re.fullmatch(r"pdf_\d+", name)}
    if pdf != set(pdf_names(len(pdf))) or pdf & {*names["signals"], *names["unconstrained"]}:
        raise InputError("The PDF's nuisances must be constrained, and count pdf_1, pdf_2, ….")
