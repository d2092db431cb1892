"""An impact study: the fits with and without some data, and what differs between them."""

import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.analysis.fit import Fit, open_fit, open_pdf
from n3fit.analysis.grids import Grids
from n3fit.constrain import Measurement, add_measurement, reweight
from n3fit.constrain.new_dataset import NewDataset
from n3fit.errors import ANOTHER_FOLDER, InputError, listed
from n3fit.evolution import Q_MAX
from n3fit.fit.folder import FitFolder
from n3fit.fit.rounds import USUAL_PASS_RATE
from n3fit.replicas.folders import require_kind
from n3fit.replicas.stored import is_fit
from n3fit.report.document import Grade, check_replaceable
from n3fit.runcard import Runcard, RuncardLike
from n3fit.studies.differences import Pairs
from n3fit.studies.first_fit import FirstFit
from n3fit.studies.impact_page import write_page
from n3fit.studies.impact_result import PAGE, Impact
from n3fit.studies.pairing import paired_card, paired_refit, without_datasets
from n3fit.theory import read_card

log = logging.getLogger(__name__)

#: The folder of a measurement's dataset and tables, within the study's.
MEASUREMENT = "measurement"
#: If a smaller share of a fit's replicas is in the pairs, the summary says so.
MOST_PAIRED = 0.8


def impact(
    fit: Fit | RuncardLike,
    *,
    without: str | Sequence[str] = (),
    adding: Measurement | RuncardLike | None = None,
    observe: Path | str | Sequence[Path | str] = (),
    replicas: int | None = None,
    output: Path | str | None = None,
    Q: float | None = None,
    force: bool = False,
    **options: Any,
) -> Impact:
    """Find what some data do to a fit, from two fits with paired replicas.

    Whatever is fitted already is kept, so the same call goes on after an interruption.

    Args:
        fit: A fit or its folder, which stays as it is. Or a runcard, whose fit is in the folder
            that `n3fit.run` would choose, and is made there if need be.
        without: Some of the fit's datasets: names, experiments, processes or patterns like "CMS*".
        adding: Or new data: a `Measurement`, or only its `path`. One that is tied to the members
            of the fit's exported set, such as a template fit, is added by reweighting.
        observe: PineAPPL grids, whose predictions are compared too.
        replicas: How many each fit needs; by default, as many as the first has, or else 100.
        output: The folder of the second fit, and of the page. By default it is in the working
            folder, with a name such as `dis_without_HERA`.
        Q: The scale in GeV at which the PDFs are compared; by default Q0, which needs no evolution.
        force: Replace a page that was edited, or a set that an earlier study wrote.
        options: Keywords of `n3fit.run` for the fits, such as `cluster`. Here `export` and
            `report` are off by default.

    Returns:
        The study, with its `summary` in words, its tables and its `plot`.

    Example:
        >>> import n3fit
        >>> study = n3fit.impact(fit, without="NMC", progress=False)
        >>> study.report.parts[-3:]
        ('base_without_NMC', 'impact', 'index.html')
        >>> int(study.chi2.query("studied")["points"].sum())
        121
    """
    if bool(without) == (adding is not None):
        raise InputError("Give either `without=`, for the fit's data, or `adding=`, for new data.")
    first = FirstFit(fit, replicas)
    Q = _checked_scale(Q, first.card)
    paths = dict.fromkeys(map(Path, [observe] if isinstance(observe, str | Path) else observe))
    grids = Grids(list(paths)) if paths else None

    if adding is None:
        card = without_datasets(first.card, without)
        words = [without] if isinstance(without, str) else map(str, without)
        folder = _study_folder(first, "_".join(["without", *words]), output, force)
        after, before = _both_fits(first, folder, card, grids, options, force)
        study = _paired(folder, before, after, Q, grids)
    else:
        measurement = adding if isinstance(adding, Measurement) else Measurement(adding)
        folder = _study_folder(first, f"with_{measurement.label}", output, force)
        if measurement.can_be_fitted:
            card = _with_measurement(first, measurement, folder, options)
            before, after = _both_fits(first, folder, card, grids, options, force)
            study = _paired(folder, before, after, Q, grids)
        else:
            study = _reweighted(first, measurement, folder, Q, grids, force)
    write_page(study, force)
    return study


def _checked_scale(Q: float | None, card: Runcard) -> float:
    q0 = read_card(card.theory.theoryid).q0
    if Q is not None and not q0 <= Q <= Q_MAX:
        raise InputError(f"`Q=` must be from the theory's Q0 = {q0:g} to {Q_MAX:g} GeV, not {Q}.")
    return float(q0 if Q is None else Q)


def _study_folder(first: FirstFit, label: str, output: Path | str | None, force: bool) -> Path:
    if not (output or first.name):
        raise InputError("This runcard has no file to name its folder. Give one with `output=`.")
    name = re.sub(r"[^A-Za-z0-9-]+", "_", f"{first.name}_{label}")[:100].strip("_")
    folder = FitFolder(Path(output or name)).path
    if first.folder(folder).resolve() == folder.resolve():
        raise InputError(f"{folder} is the folder of the first fit. {ANOTHER_FOLDER}")
    if folder.is_file():
        raise InputError(f"{folder} is a file. {ANOTHER_FOLDER}")
    require_kind(folder, "fit")
    check_replaceable(folder / PAGE, force)
    return folder


def _with_measurement(
    first: FirstFit, measurement: Measurement, folder: Path, options: dict[str, Any]
) -> Runcard:
    """Return the second runcard. Planned data lie on the first fit, so that they do not pull."""
    kind, pdf = measurement.kind()[0], None
    # Without a t0 set, only the first fit can scale the errors of a table, and check its unit.
    if kind == "grid" or (kind != "runcard" and first.card.datacuts.t0pdfset is None):
        NewDataset(measurement)  # A fault shows before the first fit, and not after it.
        pdf = first.fitted(folder, options)
    return add_measurement(first.card, measurement, folder / MEASUREMENT, pdf)


def _both_fits(
    first: FirstFit,
    folder: Path,
    card: Runcard,
    grids: Grids | None,
    options: dict[str, Any],
    force: bool,
) -> tuple[Fit, Fit]:
    """Return the first fit and the paired one of `card`. Each fault shows as early as it can."""
    FitFolder(folder).check_runcard(paired_card(first.card, card), b"")
    fit = first.fitted(folder, options)
    if grids:
        grids.predict(fit.member(0))  # It refuses a grid outside the fit's range.
    log.info("The second fit is in %s.", folder)
    # A fit begins with a few spare replicas, which would have no partners beyond the first's.
    matching = math.floor(USUAL_PASS_RATE * len(fit.stored.replicas))
    wanted = first.replicas or max(min(len(fit), matching), 2)
    second = paired_refit(fit, folder, card, wanted, force=force, **options)
    return fit, second.with_at_least(wanted)


def _paired(folder: Path, before: Fit, after: Fit, Q: float, grids: Grids | None) -> Impact:
    """Match the replicas by their numbers, since the vetoes may drop others in each fit."""
    numbers, left, right = np.intersect1d(before.labels, after.labels, return_indices=True)
    if len(numbers) < 2:
        raise InputError(
            f"{before.name} has the replicas {listed(sorted(before.labels), 5)}, and {after.name} "
            f"has {listed(sorted(after.labels), 5)}. A study needs at least two numbers that "
            "pass in both. Ask for more with `replicas=`."
        )
    notes = [f"Mind the errors of both fits. {note}" for note in before.runcard.band_notes()]
    if len(numbers) < MOST_PAIRED * min(len(before), len(after)):
        notes.append(
            f"The two fits keep different replicas, and only {len(numbers)} pairs are left. These "
            "may not stand for either fit."
        )
    if before.runcard.closure:
        notes.append("This is a closure test, so fake data replace the values of these data too.")
    held = {entry.info.name for entry in before.inputs.datasets}
    data = [entry.info.name for entry in after.inputs.datasets if entry.info.name not in held]
    pairs = Pairs(left, right, np.ones(len(numbers)))
    return Impact(folder, data, before, after, pairs, Q, grids, notes)


def _reweighted(
    first: FirstFit,
    measurement: Measurement,
    folder: Path,
    Q: float,
    grids: Grids | None,
    force: bool,
) -> Impact:
    """The two sides are then the same replicas, without and with their weights."""
    why = f"{measurement.predictions or measurement.file} is tied to the members of one PDF set"
    if first.replicas or not is_fit(first.folder(folder)):
        raise InputError(
            f"{why}, so it can only reweight them. Give the exported fit that it was made with, "
            "and no `replicas=`."
        )
    fit = first.fit or open_fit(first.folder(folder))
    new = reweight(fit, measurement, folder, force=force)
    assert new.constraint is not None
    weights, rows = np.array(new.constraint.weights), np.arange(len(fit))
    notes = [f"This is reweighting, and no refit, because {why}."]
    notes += [
        f"{check.name}: {check.finding}"
        for check in new.checks
        if check is new.checks[0] or check.grade > Grade.PASS
    ]
    pairs = Pairs(rows, rows, weights / weights.mean())
    data = new.constraint.datasets
    return Impact(folder, data, fit, open_pdf(new.folder), pairs, Q, grids, notes)
