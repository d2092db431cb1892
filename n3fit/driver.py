"""The whole job: runcard → inputs → problem → solver → fit → PDF set → report."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from n3fit.analysis.fit import Fit
from n3fit.cluster import ClusterConfig
from n3fit.fit.export import check_export
from n3fit.fit.job import FitJob
from n3fit.fit.progress import ProgressDisplay
from n3fit.fit.rounds import fit_enough
from n3fit.replicas.selection import DEFAULT_THRESHOLDS, Thresholds
from n3fit.runcard import RuncardLike
from n3fit.training.solver import SolverFactory

if TYPE_CHECKING:
    from n3fit.model.network import NetworkBuilder

log = logging.getLogger(__name__)


def run(
    runcard: RuncardLike,
    replicas: int = 100,
    output: Path | str | None = None,
    *,
    network: "NetworkBuilder | None" = None,
    solver: SolverFactory | None = None,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    at_least: bool = False,
    cluster: ClusterConfig | None = None,
    export: bool = True,
    report: bool = True,
    force: bool = False,
    progress: bool = True,
) -> Fit:
    """Fit replicas until enough of them pass the vetoes, then write the LHAPDF set and the report.

    What the folder already has is kept, so the same call goes on after an interruption.

    Args:
        runcard: A runcard's name or path, a mapping with its keys, or a `Runcard`.
        replicas: How many replicas must pass, and enter the set.
        output: The fit folder. By default it has the runcard's name, in the working folder.
        network: A function that builds a Keras model, in place of the runcard's perceptron.
        solver: A class that follows `n3fit.training.solver.Solver`, in place of look-back.
        thresholds: The limits of the vetoes.
        at_least: Put all the replicas that pass into the set.
        cluster: Where to fit; by default, in this process.
        export: Write the LHAPDF set. Without one, the fit has all the replicas that pass, which
            may be a few more than were asked for.
        report: Write the HTML report.
        force: Replace a set of other replicas or settings, and a report that was edited.
        progress: Print how far the fit has come.

    Returns:
        The fit.

    Example:
        >>> import n3fit
        >>> n3fit.run("quickstart", replicas=10, output="base", report=False, progress=False)
        <Fit base: 10 replicas>
    """
    job = FitJob.open(runcard, output, network=network, solver=solver)
    if export:
        size = None if force or at_least else replicas
        check_export(job.folder.path, job.card, size)
    with ProgressDisplay() as display:
        watch = display.show if progress else lambda event: None
        fit = Fit(fit_enough(job, replicas, thresholds, cluster, watch), job, thresholds)
    if job.card.has_theory_parameters:
        log.info("%s", repr(fit.parameters))
    if export:
        folder = fit.export(replicas, thresholds=thresholds, at_least=at_least, force=force)
        log.info("The set is in %s. To use it, add %s to LHAPDF_DATA_PATH.", folder, folder.parent)
    if report:
        log.info("The report is %s.", fit.report(force=force))
    return fit
