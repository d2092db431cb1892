"""A user's networks, solvers, activations and PDFs: sending them along, and recognising them."""

import dis
import hashlib
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from n3fit.pdf.single import CUSTOM_PDFS, FunctionPdf
from n3fit.runcard import CUSTOM_ACTIVATIONS

#: Among a fit's input hashes. Bytecode can be compared only within one version of Python.
CODE_KEY = (
    f"your code and its variables in Python {sys.version_info.major}.{sys.version_info.minor}"
)

_CHANGING_METHODS = ("append", "extend", "insert", "update", "setdefault", "pop", "clear")


@dataclass(frozen=True)
class RegisteredFunctions:
    """The functions that a user has registered, which must travel to a cluster's workers."""

    activations: dict[str, Callable[[Any], Any]] = field(default_factory=CUSTOM_ACTIVATIONS.copy)
    pdfs: dict[str, FunctionPdf] = field(default_factory=CUSTOM_PDFS.copy)

    def adopt(self) -> None:
        CUSTOM_ACTIVATIONS.update(self.activations)
        CUSTOM_PDFS.update(self.pdfs)


def code_hashes(
    recorded: Mapping[str, str],
    activations: Iterable[str],
    network: object = None,
    solver: object = None,
) -> dict[str, str]:
    """Return the names of a fit's network and solver, and a hash of them and of its activations.

    The hash stops a folder from mixing the replicas of two functions with one name, as after an
    edit in a notebook. `recorded` are the input hashes that the folder has so far.
    """
    given = {key: code for key, code in (("network", network), ("solver", solver)) if code}
    hashes = {
        key: getattr(code, "__qualname__", type(code).__qualname__) for key, code in given.items()
    }
    functions = [*given.values(), *filter(None, map(CUSTOM_ACTIVATIONS.get, activations))]
    if recorded and CODE_KEY not in recorded:
        # Another Python or an earlier n3fit began the folder, so only the names can be compared.
        return hashes | {key: recorded[key] for key in recorded if key.startswith("your code")}
    if functions:
        hashes[CODE_KEY] = hashlib.sha256(repr(_contents(functions)).encode()).hexdigest()
    return hashes


def _contents(code: Any, outer: tuple[int, ...] = ()) -> object:
    """Return the instructions of a function or a class, and the plain values that it uses.

    The attributes of no object but a plain record are followed, since they may change as it runs.
    `outer` has the ids of what this is a part of, to end the descent into what holds itself.
    """
    if isinstance(code, bytes | str | int | float | None):
        return code
    if id(code) in outer:
        return None
    parts: Iterable[Any] = [type(code).__name__]
    if isinstance(code, tuple | list):
        parts = code
    elif isinstance(code, dict):
        parts = code.items()
    elif isinstance(code, np.ndarray | np.generic):
        parts = [code.tolist()]
    elif isinstance(code, FunctionType | type) and _is_library(code):
        parts = [code.__name__]
    elif isinstance(code, Namespace | SimpleNamespace):
        parts = vars(code).items()
    elif isinstance(code, MethodType):
        parts = code.__func__, code.__self__
    elif isinstance(code, partial):
        parts = code.func, code.args, code.keywords
    elif isinstance(code, CodeType):
        parts = [(step.opname, step.argval) for step in dis.get_instructions(code)]
    elif isinstance(code, FunctionType):
        held = [cell.cell_contents for cell in code.__closure__ or ()]
        parts = code.__code__, code.__defaults__, code.__kwdefaults__, held, _globals_read(code)
    elif isinstance(code, type):
        members = sorted(vars(code).items())
        parts = [
            item for item in members if item[0] in ("__init__", "__call__") or item[0][:2] != "__"
        ]
        parts += [base for base in code.__bases__ if base.__module__ == code.__module__]
    elif is_dataclass(code):
        parts = type(code), [getattr(code, member.name) for member in fields(code)]
    elif type(code).__module__.startswith("keras.src.initializers"):
        parts = type(code), code.get_config()
    return [_contents(part, (*outer, id(code))) for part in parts]


def _globals_read(function: FunctionType) -> dict[str, Any]:
    """Return the variables of its own module that a function reads and does not change."""
    read, changed, codes = {}, set(), [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        steps = list(dis.get_instructions(code))
        # In `table[key] = value`, the name and the assignment start at the same place.
        assigned = {_start(step) for step in steps if step.opname == "STORE_SUBSCR"}
        for step, following in pairwise(steps):
            if step.opname == "LOAD_GLOBAL" and step.argval in function.__globals__:
                read[step.argval] = function.__globals__[step.argval]
                if _start(step) in assigned or following.argval in _CHANGING_METHODS:
                    changed.add(step.argval)
            elif step.opname == "STORE_GLOBAL":
                changed.add(step.argval)
    return {name: value for name, value in read.items() if name not in changed}


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _is_library(code: FunctionType | type) -> bool:
    """Tell whether this is from Python, n3fit or an installed package, and so goes by its name."""
    if code.__module__ == "__main__":  # On a worker, that module itself is Dask's.
        return False
    file = getattr(sys.modules.get(code.__module__), "__file__", None) or ""
    package = str(code.__module__).partition(".")[0]
    return package in {"n3fit", *sys.stdlib_module_names} or "-packages" in file
