"""The functions that a user has registered, which must travel to a cluster's workers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from n3fit.pdf.functions import CUSTOM_PDFS, FunctionPdf
from n3fit.runcard import CUSTOM_ACTIVATIONS


@dataclass(frozen=True)
class Registries:
    activations: dict[str, Callable[[Any], Any]] = field(default_factory=CUSTOM_ACTIVATIONS.copy)
    pdfs: dict[str, FunctionPdf] = field(default_factory=CUSTOM_PDFS.copy)

    def adopt(self) -> None:
        CUSTOM_ACTIVATIONS.update(self.activations)
        CUSTOM_PDFS.update(self.pdfs)
