"""The files of one replica, in `nnfit/replica_r/`. They are those that NNPDF's code writes."""

import dataclasses
import functools
import platform
from importlib.metadata import version
from typing import Any

import keras
import numpy as np

from n3fit.files import as_json, checksum, digest, record_text
from n3fit.fit.job import ReplicaGroup, read_clocks
from n3fit.fit.pseudodata_tables import PseudodataTables
from n3fit.fit.weights import load_weights, save_weights
from n3fit.model.architecture import Architecture
from n3fit.problem.replica import replica_seeds
from n3fit.replicas.exportgrid import exportgrid_text
from n3fit.replicas.selection import ARC_LENGTH_X, INTEGRABILITY_X, arc_lengths, integrability
from n3fit.training.fixed_pdf import require_same_pdfs
from n3fit.training.objective import PdfEvaluator
from n3fit.training.solver import Result, Status
from n3fit.xgrids import EXPORT_X

_GRIDS = (EXPORT_X, ARC_LENGTH_X, INTEGRABILITY_X)


class ReplicaWriter:
    """Sets up a fit's folder, and then writes its replicas. `start` is from `read_clocks`."""

    def __init__(
        self, group: ReplicaGroup, architecture: Architecture, start: dict[str, float]
    ) -> None:
        self._job, self._card, _, files = group
        self._architecture = architecture
        # A file that does not suit the network is refused before anything is written.
        loaded = {path: load_weights(path, architecture) for path in set(files.values())}
        digests = {path: digest(path) for path in loaded}
        #: By replica's number, the weights that the runcard has it start from.
        self.start_weights = {number: loaded[path] for number, path in files.items()}
        if self._card.fixed_pdf_fit:
            q0 = self._job.inputs.theory.q0
            require_same_pdfs(self._card, architecture, q0, self.start_weights)
        self._start_digests = {number: digests[path] for number, path in files.items()}
        self._provenance = self._job.set_up()
        self._pdf = PdfEvaluator(architecture, np.concatenate(_GRIDS))
        saves_data = self._job.card.fitting.savepseudodata
        self._tables = PseudodataTables(self._job.problem) if saves_data else None
        self._start, self._ready = start, read_clocks()

    def origin(self, number: int) -> dict[str, Any]:
        """Return what a replica is made from. The shapes tell a user's networks apart."""
        shapes = [list(variable.shape) for variable in self._pdf.model.weights]
        origin = {**self._provenance, "start": self._start_digests.get(number), "shapes": shapes}
        if self._provenance["format_version"] >= 3:
            # These seed its pseudodata, and an update of `nnpdf-data` may change them.
            problem = self._job.problem
            origin["names"] = [*problem.groups, *(each.seed_name for each in problem.datasets)]
        return origin

    def write(self, result: Result, *, replace: bool) -> Result:
        """Write a replica's folder, and return its result with the χ² to this job's data."""
        job, number = self._job, result.member.number
        # The jobs of a closure study train together, each with its own central data.
        chi2 = float(job.problem.chi2(result.predictions)) / len(job.problem.data)
        result = dataclasses.replace(result, chi2=chi2)
        for each in job.problem.response.parameters:
            if (value := result.parameters[each.name]) < each.low or value > each.high:
                span = f"{each.low:g} to {each.high:g}"
                reason = f"{each.name} is {value:.4g}, and the theories cover {span}"
                result = dataclasses.replace(result, status=Status.OUT_OF_RANGE, reason=reason)
        ends = np.cumsum([len(grid) for grid in _GRIDS])
        on_export, on_arcs, at_small_x = np.split(self._pdf(result.weights), ends[:-1])
        with np.errstate(all="ignore"):
            summary = self._summary(result, arc_lengths(on_arcs), integrability(at_small_x))
            grid = exportgrid_text(on_export, number, job.inputs.theory)
        texts = {f"{job.folder.name}.exportgrid": grid, "chi2exps.log": _curve_text(result)}
        if self._tables:
            texts |= self._tables.texts(result.member)
        files = {name: text.encode(errors="replace") for name, text in texts.items()}
        with job.folder.new_replica(number, replace=replace) as folder:
            for name, content in files.items():
                (folder / name).write_bytes(content)
            if job.card.save:
                save_weights(folder / job.card.save, self._architecture, result.weights)
            summary["checksums"] = {
                path.name: checksum(files.get(path.name) or path.read_bytes())
                for path in sorted(folder.iterdir())
            }
            text = record_text(summary, indent=2) + "\n"
            (folder / f"{job.folder.name}.json").write_text(text, encoding="utf-8")
        return result

    def _summary(self, result: Result, arcs: list[float], small_x: list[float]) -> dict[str, Any]:
        card, problem, number = self._job.card, self._job.problem, result.member.number
        exponents = self._pdf.model.exponents(result.weights).T.tolist()
        weighted = {}
        if problem.has_weights:
            chi2 = problem.covariance.chi2(problem.data - result.predictions)
            weighted["weighted_chi2"] = float(chi2) / len(problem.data)
        return {
            "preprocessing": [
                {"fl": entry.fl, "smallx": alpha, "largex": beta, "trainable": entry.trainable}
                for entry, (alpha, beta) in zip(card.fitting.basis, exponents, strict=True)
            ],
            "stop_epoch": result.stop_epoch,
            "best_epoch": result.best_epoch,
            "erf_tr": result.training_chi2,
            "erf_vl": result.validation_chi2,
            "chi2": result.chi2,
            **weighted,
            **({"theory_parameters": result.parameters} if result.parameters else {}),
            "pos_state": "POS_PASS" if result.passed else "POS_VETO",
            "arc_lengths": arcs,
            "integrability": small_x,
            "timing": self._timing(),
            "hyperparameters": self._card.parameters.as_written()
            if card.trial_specs
            else "from runcard",
            "version": _versions(),
            "status": result.status,
            "reason": result.reason,
            "fast_path": {"tables": result.tables, "validation_chi2_error": result.fast_error},
            "provenance": {
                **self._provenance,
                "seeds": replica_seeds(card, number),
                "first_weights_sha256": self._start_digests.get(number),
            },
        }

    def _timing(self) -> dict[str, dict[str, float]]:
        """Return the seconds from the job's start until it was ready to train, and until now."""
        return {
            clock: {
                "Total": now - self._start[clock],
                "start": 0.0,
                "replica_set": self._ready[clock] - self._start[clock],
                "replica_fitted": now - self._start[clock],
                "replica_set_to_replica_fitted": now - self._ready[clock],
            }
            for clock, now in read_clocks().items()
        }


def _curve_text(result: Result) -> str:
    curve = {
        point.steps: {
            "training_loss": point.training_loss,
            "validation_loss": [point.validation_loss],
            "validation_chi2s": point.validation_chi2s,
        }
        for point in result.curve
    }
    return as_json(curve, indent=2) + "\n"


@functools.cache
def _versions() -> dict[str, str]:
    backend = keras.backend.backend()
    return {
        "python": platform.python_version(),
        "keras": f"{keras.__version__} backend={backend!r}",
        backend: __import__(backend).__version__,
        **{name: version(name) for name in ("n3fit", "numpy", "scipy", "pineappl", "nnpdf-data")},
    }
