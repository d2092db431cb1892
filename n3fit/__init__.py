"""Fast neural-network fits of the proton's parton distributions. See docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from n3fit.errors import InputError
    from n3fit.fit.job import fit_replicas
    from n3fit.pdf.functions import register_pdf
    from n3fit.problem.check import check
    from n3fit.problem.predict import predict
    from n3fit.runcard import load_runcard, parse_runcard, register_activation

__all__ = [
    "InputError",
    "check",
    "fit_replicas",
    "load_runcard",
    "parse_runcard",
    "predict",
    "register_activation",
    "register_pdf",
]

# Imported on first use, so that `n3fit --help` starts at once.
_MODULES = {
    "InputError": "errors",
    "check": "problem.check",
    "fit_replicas": "fit.job",
    "load_runcard": "runcard",
    "parse_runcard": "runcard",
    "predict": "problem.predict",
    "register_activation": "runcard",
    "register_pdf": "pdf.functions",
}


def __getattr__(name: str) -> Any:
    if name == "sampling":
        return importlib.import_module("n3fit.sampling")
    if name not in _MODULES:
        raise AttributeError(f"module 'n3fit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"n3fit.{_MODULES[name]}"), name)
