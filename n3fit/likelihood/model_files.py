"""Template models in HDF5, or in NumPy archives."""

import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from n3fit.errors import InputError, naming
from n3fit.files import staged
from n3fit.likelihood.arrays import FORMAT_VERSION, MAX_NUMBERS, bins_per_block, template_model
from n3fit.likelihood.templates import Templates, dense

SUFFIXES = (".h5", ".hdf5", ".npz")


def read_model(path: Path | str) -> Templates:
    """Read HDF5, a block at a time, or an `.npz` archive, whose name `datasets` defaults to."""
    path = Path(path)
    path.stat()
    with ExitStack() as stack, naming(path):
        try:
            if h5py.is_hdf5(path):
                arrays = stack.enter_context(h5py.File(path))
            elif zipfile.is_zipfile(path):
                arrays = stack.enter_context(np.load(path, allow_pickle=False))
                if sum(each.file_size for each in arrays.zip.infolist()) > 16 * MAX_NUMBERS:
                    raise ValueError(f"it unpacks to over {16 * MAX_NUMBERS:,} bytes, the limit")
            else:
                raise ValueError("it is neither HDF5 nor a NumPy archive")
            return template_model(**{"datasets": [path.stem], **arrays})
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot be read: {error}. Write the model again.") from None


def write_model(model: Templates, path: Path | str, *, force: bool = False) -> None:
    """Write chunked HDF5, which is sparse if the model is."""
    if Path(path).exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or pass force=True.")
    shape = len(model.data), len(model.processes)
    nominal = np.zeros(shape)
    nominal[model.cell_bins, model.cell_processes] = model.nominal
    words = {
        "processes": model.processes,
        "signals": model.names[: len(model.signals)],
        "nuisances": model.nuisances,
        "groups": model.groups,
        "unconstrained": sorted(model.unconstrained),
        "datasets": model.origin.datasets or [Path(path).stem],
        "pdf_set": [model.origin.pdf_set],
        "pdf_fingerprint": [model.origin.pdf_fingerprint],
    }
    with staged(Path(path)) as draft, h5py.File(draft, "w") as file:
        file.update({"format_version": FORMAT_VERSION, "data": model.data, "nominal": nominal})
        for key, names in words.items():
            file[key] = np.array(list(names), dtype=h5py.string_dtype())
        if model.nuisances:
            _write_variations(model, file)


def _write_variations(model: Templates, file: Any) -> None:
    signs = {"log_up": 1} if model.bend is None else {"log_up": 1, "log_down": -1}

    def logs(sign: int, cells: slice) -> Any:
        return sign * model.slope[cells] + (0 if model.bend is None else model.bend[cells])

    if sparse.issparse(model.slope):
        varied = [logs(sign, slice(None)) for sign in signs.values()]
        cells, columns = (abs(varied[0]) + abs(varied[-1])).nonzero()
        file["entries"] = np.stack(
            [model.cell_bins[cells], model.cell_processes[cells], columns], 1
        )
        for key, matrix in zip(signs, varied, strict=True):
            file[key] = dense(matrix[cells, columns]) if len(cells) else np.zeros(0)
        return
    shape = len(model.data), len(model.processes), len(model.nuisances)
    step = min(bins_per_block(shape), shape[0])
    for key, sign in signs.items():
        stored = file.create_dataset(key, shape, float, chunks=(step, *shape[1:]))
        for start in range(0, shape[0], step):
            own = slice(*np.searchsorted(model.cell_bins, [start, start + step]))
            block = np.zeros((min(step, shape[0] - start), *shape[1:]))
            block[model.cell_bins[own] - start, model.cell_processes[own]] = logs(sign, own)
            stored[start : start + step] = block
