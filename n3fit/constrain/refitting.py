"""Putting a measurement among the datasets of a runcard, so that a refit has it."""

import logging
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from n3fit.analysis.fit import open_pdf
from n3fit.analysis.pdf_set import PdfLike
from n3fit.arrays import Floats, Ints
from n3fit.constrain.measurement import Measurement
from n3fit.constrain.new_dataset import NewDataset
from n3fit.constrain.tables.bins import spelled
from n3fit.data import DatasetInfo, find_dataset, read_kinematics
from n3fit.data.commondata import read_central
from n3fit.errors import InputError, listed
from n3fit.problem.inputs import DATA, Inputs
from n3fit.problem.named_pdfs import first_guess
from n3fit.runcard import Runcard, RuncardLike, as_runcard, changed, locate

log = logging.getLogger(__name__)

#: How many points one rule names, since an expression has a greatest length.
PER_RULE = 50


def add_measurement(
    runcard: RuncardLike,
    measurement: Measurement | RuncardLike,
    folder: Path | str,
    pdf: PdfLike | None = None,
) -> Runcard:
    """Return a runcard that also has a measurement, as its last datasets.

    A table or a planned measurement is written into `folder` as a dataset, with the covariance
    that `reweight` would use and with FK tables for the runcard's theory. No cut applies to it.
    The same call finds it there again, and any other is refused.

    Args:
        runcard: The runcard, in any form that `n3fit.run` takes.
        measurement: Another runcard, a table with its `grid`, or a grid with a `precision`.
        folder: Where to write the dataset. It is not used if the measurement is a runcard.
        pdf: The PDF whose central member gives the data of a planned measurement, and with which
            a table is checked. By default it is the runcard's `t0pdfset`.

    Returns:
        The runcard, in which the new dataset's entry names `folder`.

    Example:
        >>> card = add_measurement("quickstart", Measurement("dis", datasets=["SLAC*"]), "new")
        >>> [entry.dataset for entry in card.dataset_inputs[-2:]]
        ['SLAC_NC_NOTFIXED_P_EM-F2', 'SLAC_NC_NOTFIXED_D_EM-F2']
    """
    card = as_runcard(runcard)
    if not isinstance(measurement, Measurement):
        measurement = Measurement(measurement)
    if not measurement.can_be_fitted:
        raise InputError(
            f"{measurement.predictions or measurement.file} is tied to the members of one PDF set, "
            "and a fit needs predictions for any PDF. Give a table with `grid=`, or use "
            "`n3fit reweight` or `n3fit profile`."
        )
    if measurement.kind()[0] == "runcard":
        return _with_datasets(card, measurement.runcard(), measurement.file)

    central = None if pdf is None else open_pdf(pdf).member(0)
    inputs, new = Inputs(card, central, first_guess(card)).complete(), NewDataset(measurement)
    if card.datacuts.t0pdfset is not None:
        central = inputs.t0
    values = new.table.values if new.table else np.zeros(0)
    remedy = "Other data need another `name=`."
    _refuse_repeats(inputs.infos[DATA], {new.name: values}, measurement.file, remedy)
    folder = Path(folder).expanduser().resolve()
    new.write(folder, card, [inputs.theories[n] for n in inputs.datasets[0].tables], central)
    _warn_of_low_scales(find_dataset(new.name, roots=[folder]), new.rows, card)

    entry: dict[str, object] = {"dataset": new.name, "folder": str(folder)}
    if (frac := statistics.mode(each.frac for each in card.dataset_inputs)) < 1:
        entry["frac"] = frac
    if card.datacuts.similarity_specs:
        exempt = [*card.datacuts.do_not_require_similarity_for, new.name]
        card = changed(card, {"do_not_require_similarity_for": exempt}, "The runcard")
    return _appended(card, "dataset_inputs", [entry])


def _with_datasets(card: Runcard, other: Runcard, source: Path) -> Runcard:
    """Add the datasets of `other`. A point is kept if it passes the cuts of both runcards."""
    # The fit's theory predicts them, and decides which of the rules apply.
    unused = dict.fromkeys(("closuretest", "theorycovmatconfig"))
    theirs = _found(other.model_copy(update={"theory": card.theory, **unused}))
    infos = theirs.infos[DATA]
    values = {info.name: read_central(info) for info in infos}
    remedy = "Choose only new ones, with `datasets=`."
    _refuse_repeats(_found(card).infos[DATA], values, source, remedy)
    if other.theory.theoryid != card.theory.theoryid:
        log.info("Note: the fit's theory, %d, predicts the new data.", card.theory.theoryid)
    entries = [entry.model_dump(mode="json", exclude_unset=True) for entry in other.dataset_inputs]
    for entry in entries:
        if "folder" in entry:
            entry["folder"] = str(Path(locate(other, entry["folder"])).expanduser().resolve())
    card = _appended(card, "dataset_inputs", entries)

    ours, rules = _found(card), []
    for info in infos:
        wanted, kept = theirs.kept(info), ours.kept(info)
        if lost := len(np.setdiff1d(wanted, kept)):
            message = "%s: the fit's cuts drop %d of the %d points that its own runcard keeps."
            log.warning(message, info.name, lost, len(wanted))
        extra = np.setdiff1d(kept, wanted)
        for start in range(0, len(extra), PER_RULE):
            rule = " and ".join(f"idat != {n}" for n in extra[start : start + PER_RULE])
            rules.append({"dataset": info.name, "rule": rule, "reason": "Cut by its own runcard."})
    return _appended(card, "added_filter_rules", rules) if rules else card


def _found(card: Runcard) -> Inputs:
    """Return the datasets and the cuts of a runcard, for which t0 does not matter."""
    return Inputs(card, first_guess(card)).complete()


def _appended(card: Runcard, key: str, entries: Sequence[object]) -> Runcard:
    old = [entry.model_dump(mode="json", exclude_unset=True) for entry in getattr(card, key)]
    return changed(card, {key: [*old, *entries]}, "The runcard with the measurement")


def _refuse_repeats(
    held: Sequence[DatasetInfo], new: Mapping[str, Floats], source: Path, remedy: str
) -> None:
    """Refuse `new` data that the fit holds, by their name or by their values before cuts."""
    repeats = [
        old.name
        for old in held
        for name, values in new.items()
        if old.name.casefold() == name.casefold()
        or (old.ndata == len(values) > 1 and np.array_equal(read_central(old), values))
    ]
    if repeats:
        raise InputError(
            f"{source} has the data of {listed(repeats, 5)}, which are in the fit already and must "
            f"not count twice. {remedy}"
        )


def _warn_of_low_scales(info: DatasetInfo, rows: Ints, card: Runcard) -> None:
    """Warn of DIS points that a fit would cut from any other dataset. `rows` are their bins."""
    if {"x", "Q2"} <= set(info.variables):
        points, cuts = read_kinematics(info), card.datacuts
        x, q2 = points["x"], points["Q2"]
        low = rows[(q2 <= cuts.q2min) | (q2 * (1 - x) <= cuts.w2min * x)]
        if len(low):
            log.warning(
                "%s is fitted without cuts, though its bins %s fail `q2min` or `w2min`. To leave "
                "them out, use `bins=`.", info.name, spelled(low),
            )  # fmt: skip
