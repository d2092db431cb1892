"""A fit's t0 PDF. Unless it is an LHAPDF set, it is kept in the fit's folder so that it stays put.

If the runcard names none, it is iterated (arXiv:0912.2276): short fits are made, whose mean is each
time the next t0, until that no longer moves.
"""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from n3fit.arrays import Weights
from n3fit.cache import cache_key
from n3fit.cluster import available_cores
from n3fit.errors import ANOTHER_FOLDER, InputError
from n3fit.files import read_record, record_text, write_file
from n3fit.flavours import PARTONS_FROM_EVOLUTION
from n3fit.folder_formats import restore_remedy
from n3fit.pdf.single import GridPdf
from n3fit.problem.inputs import Inputs, resolve_inputs
from n3fit.problem.named_pdfs import first_guess
from n3fit.problem.problem import Problem, load_problem
from n3fit.problem.replica import ReplicaData, make_replica
from n3fit.replicas.folders import require_not_lost
from n3fit.runcard import KEYS_WITHOUT_EFFECT, Runcard
from n3fit.theory import Response
from n3fit.training.runtime import start_keras
from n3fit.training.solver import Result
from n3fit.xgrids import EXPORT_X

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
NETWORKS, EPOCHS, ROUNDS = 6, 3000, 6
#: Fixed, so that t0 does not depend on the cores of the job that finds it.
BATCH = 2
#: Networks whose χ² is within this factor of the lowest make the mean.
GOOD = 1.1
#: t0 is stable when a round moves its predictions by less than this χ² per point.
STABLE = 0.05


def stored_t0(card: Runcard, folder: Path, origin: str | None = None) -> GridPdf | None:
    """Return the t0 PDF that `folder` keeps for this card, if it has one and of any `origin`."""
    path = folder / "t0.json"
    require_not_lost(path)
    if not path.is_file():
        return None
    with read_record(path, FORMAT_VERSION, restore_remedy(path)) as record:
        if origin not in (None, record.get("origin")):
            return None
        if record["t0pdfset"] != card.datacuts.t0pdfset:
            return None
        x, partons = (np.array(record[key], float) for key in ("x", "partons"))
        return GridPdf(str(path), float(record["q0"]), x, partons.reshape(len(x), 14))


def inputs_with_t0(
    card: Runcard, folder: Path, *, has_begun: bool, t0: GridPdf | None = None
) -> Inputs:
    """Find a card's inputs for the job in `folder`, first storing its t0 PDF if need be.

    Until the job `has_begun`, a t0 PDF in the folder may be left from other settings or data.
    `t0` is another fit's, and is then stored in place of the one that the card would give.
    """
    stored = stored_t0(card, folder) if has_begun else None
    inputs = resolve_inputs(card, stored or t0, first_guess(card), folder if has_begun else None)
    if stored or not isinstance(inputs.t0, GridPdf):
        return inputs
    problem = load_problem(inputs)
    settings = card.model_dump_json(exclude={*KEYS_WITHOUT_EFFECT, "scan"})
    # A fit that serves as t0 may gain replicas between the starts of two jobs.
    files = [pair for pair in problem.hashes if pair[0] != "t0"]
    origin = hashlib.sha256(f"{settings}{files}".encode()).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".t0.lock"):
        if stored_t0(card, folder, origin) is None:
            if has_begun and (folder / "t0.json").exists():
                raise InputError(f"{folder} keeps another t0 PDF. {ANOTHER_FOLDER}")
            t0 = inputs.t0 if t0 or card.datacuts.t0pdfset else iterate_t0(inputs, problem)
            record = {
                "format_version": FORMAT_VERSION,
                "origin": origin,
                "t0pdfset": card.datacuts.t0pdfset,
                "q0": t0.q0,
                "x": t0.x.tolist(),
                "partons": t0.partons.tolist(),
            }
            write_file(folder / "t0.json", record_text(record))
    inputs.t0 = stored_t0(card, folder) or inputs.t0
    return inputs


def iterate_t0(inputs: Inputs, problem: Problem) -> GridPdf:
    """Start from the t0 of `problem`, and return the PDF at which it stays."""
    # Look-back can go on from the weights of the round before.
    card = inputs.card.model_copy(update={"solver": "look-back", "fixed_pdf_fit": False})
    if problem.response.parameters:  # t0 must not move with them.
        problem = replace(problem, key=cache_key(problem.key, "t0"), response=Response())
    cores = available_cores(card.maxcores)
    start_keras(cores)
    from n3fit.training.objective import Objective, PdfEvaluator
    from n3fit.training.train import train

    log.info("The runcard names no t0pdfset, so short fits will find one.")
    earlier: dict[int, Weights] = {}
    for count in range(1, ROUNDS + 1):
        replicas = _replicas(problem, card)
        objective = Objective(card, problem, replicas, BATCH)
        epochs = min(objective.hyperparameters.epochs, EPOCHS)
        objective.hyperparameters = objective.hyperparameters._replace(
            epochs=epochs, warm_up=epochs
        )
        # Going on from the last weights lets slow learners converge, and shows if they still move.
        weights = {replica: earlier[replica.number] for replica in replicas if earlier}
        events = train(objective, weights=weights, cores=cores)
        results = sorted(
            (e for e in events if isinstance(e, Result)), key=lambda r: r.member.number
        )
        earlier = {result.member.number: result.weights for result in results}

        lowest = min((r.chi2 for r in results if np.isfinite(r.chi2)), default=np.nan)
        pdf = PdfEvaluator(objective.architecture, np.append(EXPORT_X, problem.x))
        good = [pdf(result.weights) for result in results if result.chi2 <= GOOD * lowest]
        if not good:
            break
        on_export, mean = np.split(np.mean(good, axis=0), [len(EXPORT_X)])
        before, after = problem.predict(np.array([problem.t0_pdf, mean]))
        shift = problem.unweighted_covariance.chi2(after - before) / len(after)
        log.info("t0 round %d: chi2/N %.3f, and it moved by %.3g per point.", count, lowest, shift)
        if shift < STABLE and lowest < card.parameters.threshold_chi2:
            partons = on_export @ PARTONS_FROM_EVOLUTION.T
            return GridPdf("the iterated t0", inputs.theory.q0, EXPORT_X, partons)
        problem = problem.with_t0(mean)
    raise InputError(
        "Short fits did not settle on a t0 PDF below threshold_chi2. Name a set or an earlier "
        "fit as datacuts.t0pdfset, or check that `parameters` can fit these data."
    )


def _replicas(problem: Problem, card: Runcard) -> list[ReplicaData]:
    numbers, problem = range(1, NETWORKS + 1), replace(problem, pairing=None)
    if card.validation == "split":
        return [replace(make_replica(problem, card, n), data=problem.data) for n in numbers]
    # Mirrored validation needs fluctuations. Every round has the same deviates, at its own t0.
    problem = replace(problem, sampling_covariance=problem.unweighted_covariance)
    card = card.model_copy(update={"separate_multiplicative": False})
    return [make_replica(problem, card, n) for n in numbers]
