"""Fast neural-network fits of the proton's parton distributions.

Start with `run`, `open_fit`, `open_pdf` and `plot`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from n3fit.analysis.citations import cite as cite
    from n3fit.analysis.compare_many import chi2_table as chi2_table
    from n3fit.analysis.dataset_list import datasets as datasets
    from n3fit.analysis.fit import Fit as Fit
    from n3fit.analysis.fit import open_fit as open_fit
    from n3fit.analysis.fit import open_pdf as open_pdf
    from n3fit.analysis.pdf_set import PDFSet as PDFSet
    from n3fit.analysis.predict import predict as predict
    from n3fit.cluster import ClusterConfig as ClusterConfig
    from n3fit.cluster import JobRequest as JobRequest
    from n3fit.driver import run as run
    from n3fit.errors import InputError as InputError
    from n3fit.fit.job import fit_replicas as fit_replicas
    from n3fit.pdf.single import register_pdf as register_pdf
    from n3fit.pdf.uncertainty import Uncertain as Uncertain
    from n3fit.plots.correlation import plot_correlation as plot_correlation
    from n3fit.plots.coverage import plot_coverage as plot_coverage
    from n3fit.plots.data import plot_data as plot_data
    from n3fit.plots.luminosities import plot_luminosity as plot_luminosity
    from n3fit.plots.luminosities import plot_luminosity_map as plot_luminosity_map
    from n3fit.plots.parameters import plot_power_corrections as plot_power_corrections
    from n3fit.plots.pdfs import plot as plot
    from n3fit.plots.pdfs import plot_flavours as plot_flavours
    from n3fit.plots.saving import save as save
    from n3fit.plots.systematics import plot_systematics as plot_systematics
    from n3fit.problem.check import check as check
    from n3fit.replicas.selection import Thresholds as Thresholds
    from n3fit.runcard import Runcard as Runcard
    from n3fit.runcard import load_runcard as load_runcard
    from n3fit.runcard import parse_runcard as parse_runcard
    from n3fit.runcard import register_activation as register_activation
    from n3fit.studies.coupling.job import alphas as alphas
    from n3fit.studies.impact import impact as impact
    from n3fit.studies.tension.job import tensions as tensions

# Each name is imported on first use, so that `n3fit --help` starts at once.
_MODULES = {
    "ClusterConfig": "cluster",
    "Fit": "analysis.fit",
    "InputError": "errors",
    "JobRequest": "cluster",
    "PDFSet": "analysis.pdf_set",
    "Runcard": "runcard",
    "Thresholds": "replicas.selection",
    "Uncertain": "pdf.uncertainty",
    "alphas": "studies.coupling.job",
    "check": "problem.check",
    "chi2_table": "analysis.compare_many",
    "cite": "analysis.citations",
    "datasets": "analysis.dataset_list",
    "fit_replicas": "fit.job",
    "impact": "studies.impact",
    "load_runcard": "runcard",
    "open_fit": "analysis.fit",
    "open_pdf": "analysis.fit",
    "parse_runcard": "runcard",
    "plot": "plots.pdfs",
    "plot_correlation": "plots.correlation",
    "plot_coverage": "plots.coverage",
    "plot_data": "plots.data",
    "plot_flavours": "plots.pdfs",
    "plot_luminosity": "plots.luminosities",
    "plot_luminosity_map": "plots.luminosities",
    "plot_power_corrections": "plots.parameters",
    "plot_systematics": "plots.systematics",
    "predict": "analysis.predict",
    "register_activation": "runcard",
    "register_pdf": "pdf.single",
    "run": "driver",
    "save": "plots.saving",
    "tensions": "studies.tension.job",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "sampling":
        return importlib.import_module("n3fit.sampling")
    if name not in _MODULES:
        raise AttributeError(f"module 'n3fit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"n3fit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
