"""A fit as an object, and opening fits and PDF sets."""

import functools
import logging
import reprlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.analysis.comparison import Comparison
from n3fit.analysis.lhapdf_set import LhapdfSet
from n3fit.analysis.own_values import own_changes
from n3fit.analysis.parameters import FittedParameters
from n3fit.analysis.pdf_set import PdfLike, PDFSet, SinglePdf
from n3fit.arrays import Floats
from n3fit.errors import InputError, OutOfRange, listed
from n3fit.fit.evolve import BATCH, FitEvolution
from n3fit.fit.export import export
from n3fit.fit.folder import has_recorded_chi2, recorded_inputs
from n3fit.fit.job import FitJob
from n3fit.fit.set_folder import exported_set, read_export, set_folder
from n3fit.fit.t0 import stored_t0
from n3fit.flavours import PARTON_IDS
from n3fit.pdf.lhagrid import info_path
from n3fit.pdf.single import PDF, GridPdf, VectorisedPdf
from n3fit.pdf.uncertainty import ErrorRule
from n3fit.problem.fingerprints import fingerprints
from n3fit.problem.inputs import Inputs, resolve_inputs
from n3fit.problem.problem import Problem, load_problem
from n3fit.progress import Progress
from n3fit.replicas.selection import DEFAULT_THRESHOLDS, Thresholds, select
from n3fit.replicas.stored import StoredFit, StoredReplica, is_fit, read_fit, replica_partons
from n3fit.resources import MissingResource, parent_theories
from n3fit.runcard import Runcard, RuncardLike, changed, find_runcard, runcard_for
from n3fit.theory import TheoryCard
from n3fit.xgrids import spline_in_log_x

log = logging.getLogger(__name__)

#: With more scales than this, and few points at each, it pays to go by the nodes in Q instead.
_MANY_SCALES = 50


class Fit(PDFSet):
    """A fit's folder, ours or NNPDF's, as `run` and `open_fit` return it.

    It is a `PDFSet` whose members are the replicas of its exported set. Before an export, they are
    all the replicas that pass the vetoes.
    """

    _comparison: Comparison | None

    def __init__(
        self,
        stored: StoredFit,
        job: FitJob | None = None,
        thresholds: Thresholds = DEFAULT_THRESHOLDS,
        *,
        ignore_export: bool = False,
    ) -> None:
        """`job` made the fit, and has loaded its inputs. `thresholds` hold until it is exported.

        With `ignore_export` they hold even then, and the members are all the replicas that pass.
        """
        if not stored.replicas:
            raise InputError(
                f"{stored.path} has no finished replica that can be read. Fit some first."
            )
        #: The fit's folder.
        self.path, self.name = stored.path, stored.name
        #: All the replicas that the folder has, vetoed ones too.
        self.stored = stored
        #: The scale in GeV at which the PDFs are parametrised.
        self.q0 = float(np.sqrt(stored.replicas[0].q20))
        if stored.damaged:
            self.caveat = f"replica {listed(list(stored.damaged))} left out as damaged"
        self._job, self._ignore_export = job, ignore_export
        most = job.card.maxcores if job else None
        self._evolution = FitEvolution(stored, keep=True, max_cores=most)
        self._choose_replicas(thresholds)

    def __fspath__(self) -> str:
        return str(self.path)

    @cached_property
    def runcard(self) -> Runcard:
        """The fit's runcard, with all its defaults filled in."""
        if self._job:
            return self._job.card
        self.stored.check_current()
        return runcard_for(self.path)

    @cached_property
    def inputs(self) -> Inputs:
        """The files that its runcard names, with the t0 PDF that its folder keeps."""
        if self._job:
            return self._job.inputs
        return resolve_inputs(self.runcard, stored_t0(self.runcard, self.path), folder=self.path)

    @property
    def theory(self) -> TheoryCard:
        """The card of the fit's theory."""
        return self._evolution.theory

    @property
    def max_cores(self) -> int | None:
        """The runcard's `maxcores`, which also binds the export and the report."""
        return self._evolution.max_cores

    @property
    def is_polarised(self) -> bool:
        return self.stored.is_polarised

    @property
    def has_photon(self) -> bool:
        return bool(self.stored.replicas[0].partons[:, PARTON_IDS.index(22)].any())

    @property
    def labels(self) -> Sequence[int]:
        return [replica.number for replica in self.replicas]

    @property
    def numbers(self) -> range:
        return range(1, len(self) + 1)

    def member(self, number: int) -> PDF:
        self.require_replicas()
        if not 0 <= number <= len(self):
            raise InputError(f"{self.name} has the members 0 to {len(self)}, and no {number}.")
        return _FitMember(self, self.replicas[number - 1 : number] if number else self.replicas)

    def compare(self, runcard: RuncardLike | None = None) -> Comparison:
        if runcard is not None:
            return super().compare(runcard)
        if self._comparison is None:
            self.require_replicas()
            self._comparison = Comparison(self, self.inputs, self.load_problem())
        return self._comparison

    @property
    def parameters(self) -> FittedParameters:
        """The parameters of the theory that were fitted with the PDFs, such as α_s.

        Example:
            >>> fit.parameters
            base has no parameters of the theory.
        """
        return FittedParameters(self)

    def own_changes(self, inputs: Inputs, theory_id: int, problem: Problem | None = None) -> Floats:
        # Another theory's tables are asked for only to see the PDFs in that theory.
        own = theory_id, *parent_theories(theory_id)
        if self.replicas[0].parameters and self.stored.theory_id in own:
            return own_changes(self.runcard, self.replicas, inputs, theory_id, problem)
        return np.zeros((len(self), 1))

    @property
    def has_own_alphas(self) -> bool:
        return len({replica.parameters.get("alphas") for replica in self.replicas}) > 1

    def load_problem(self) -> Problem:
        """Return the data and tables of the fit, or raise `ChangedInputs` if they have changed."""
        if self._job:
            return self._job.problem
        self.stored.check_current()
        problem, recorded = load_problem(self.inputs), self.stored.provenance
        if recorded:
            recorded.check_inputs(
                self.path,
                dict(problem.hashes) | recorded.method,
                fingerprints(problem, self.inputs),
                "`n3fit predict` compares a fit with any data.",
                lambda: has_recorded_chi2(self.stored, problem),
            )
        return problem

    def export(
        self,
        replicas: int | None = None,
        *,
        thresholds: Thresholds | None = None,
        at_least: bool = False,
        operator_file: Path | None = None,
        force: bool = False,
        authors: str | None = None,
        reference: str | None = None,
        description: str | None = None,
    ) -> Path:
        """Write the fit as an LHAPDF set, unless that very set is already there.

        Args:
            replicas: How many to take of those that pass; by default, as many as the fit has now.
            thresholds: The limits of the vetoes; by default, those of the last export.
            at_least: Take all that pass, provided that there are `replicas` of them.
            operator_file: Evolve with this precomputed eko operator.
            force: Replace a set that was made from other replicas or settings.
            authors: The set's `Authors`. This and the next two can be added to a written set.
            reference: Its `Reference`, such as an arXiv number.
            description: Its `SetDesc`; by default, the runcard's `description`.

        Returns:
            The set's folder. LHAPDF finds the set if its parent is in LHAPDF_DATA_PATH.

        Example:
            >>> fit.export().parts[-3:]
            ('base', 'postfit', 'base')
        """
        if operator_file:
            file, most = Path(operator_file), self.max_cores
            self._evolution = FitEvolution(self.stored, file, keep=True, max_cores=most)
        folder = export(
            self.stored,
            max(len(self), 1) if replicas is None else replicas,
            thresholds=thresholds or self.selection.thresholds,
            at_least=at_least,
            force=force,
            evolution=self._evolution,
            authors=authors,
            reference=reference,
            description=description,
        )
        self._choose_replicas(self.selection.thresholds)
        return folder

    def refit(
        self,
        output: Path | str,
        changes: Mapping[str, Any] | None = None,
        replicas: int | None = None,
        **options: Any,
    ) -> "Fit":
        """Fit again into another folder, with some keys of the runcard changed.

        Args:
            output: The new fit's folder.
            changes: New values, by paths such as "datacuts.q2min" or "parameters.epochs".
            replicas: How many must pass; by default, as many as this fit has.
            options: Any other keywords of `n3fit.run`.

        Returns:
            The new fit.

        Example:
            >>> cut = fit.refit("cut", {"datacuts.q2min": 15}, report=False, progress=False)
            >>> cut.runcard.datacuts.q2min, len(cut)
            (15.0, 10)
        """
        from n3fit.driver import run

        options = self.with_own_code(options)
        card = changed(self.runcard, changes or {}, "changes")
        return run(card, len(self) if replicas is None else replicas, output, **options)

    def with_at_least(self, replicas: int) -> "Fit":
        """Return the fit or, if its exported set has too few, all its replicas that pass."""
        if len(self) >= replicas:
            return self
        return Fit(self.stored, self._job, self.selection.thresholds, ignore_export=True)

    def with_own_code(self, options: dict[str, Any]) -> dict[str, Any]:
        """Add the fit's `network` and `solver` to keywords of `run`, or ask for them."""
        if self._job:
            options = {"network": self._job.network, "solver": self._job.solver} | options
        for key, name in recorded_inputs(self.path).items():
            if key in ("network", "solver") and key not in options:
                raise InputError(
                    f"{self.name} was fitted with your {key} {name}. Pass it as `{key}=`, or pass "
                    "None for the built-in one."
                )
        return options

    def require_replicas(self) -> None:
        if not self.replicas:
            raise InputError(
                f"No replica of {self.name} passes selection. {self.selection.describe()}"
            )

    def at_scale(
        self, replicas: Sequence[StoredReplica], q: float, x: Floats | None = None
    ) -> Floats:
        """Return xf (replicas, x, 14) at any Q; by default, on the nodes of the exportgrids."""
        if np.isclose(q, self.q0, rtol=5e-7, atol=0):
            return replica_partons(replicas, x)
        nodes = replicas[0].x
        try:
            xf = self._evolution.at(replicas, q)
        except InputError:
            # A set that was evolved elsewhere serves as well; it is only slower to read.
            with suppress(InputError):
                read_export(self.stored)  # It refuses a set that is no longer the fit's.
                if len(self._exported) == len(self):
                    rows = [self.replicas.index(replica) for replica in replicas]
                    return self._exported.partons(nodes if x is None else x, q)[rows]
            raise
        return xf if x is None else self._spline_weights(x) @ xf

    @cached_property
    def _spline_weights(self) -> Callable[[Floats], Floats]:
        """Gives the matrix (x, nodes) that interpolates every replica, at every scale."""
        nodes = self.stored.replicas[0].x
        return spline_in_log_x(nodes, np.eye(len(nodes)))

    @cached_property
    def _exported(self) -> LhapdfSet:
        return LhapdfSet(set_folder(self.path))

    def _evaluate(self, x: Floats, q: Floats) -> Iterator[Floats]:
        self.require_replicas()
        self._check_x(x)
        scales, in_q = np.unique(q).tolist(), None
        if len(scales) > max(_MANY_SCALES, len(q) / 6):
            with suppress(InputError):  # `at_scale` has another way, or else says what is wrong.
                evolver = self._evolution.own_evolver(self.replicas[:1], compute=False)
                in_q = evolver.weights_matrix(q)
        progress = Progress("Evaluated", len(self), f"replicas of {self.name}")
        for start in range(0, len(self), BATCH):
            replicas = self.replicas[start : start + BATCH]
            if in_q is None:
                values: Floats = np.empty((len(replicas), len(x), 14))
                for scale in scales:
                    values[:, q == scale] = self.at_scale(replicas, scale, x[q == scale])
            else:
                values = self._at_scattered_points(replicas, x, in_q)
            yield from values
            progress.advance(len(replicas))

    def _at_scattered_points(
        self, replicas: Sequence[StoredReplica], x: Floats, in_q: Floats
    ) -> Floats:
        """Return xf (replicas, points, 14), given each point's weights (points, Q) of the nodes."""
        tables, in_x = self._evolution.tables(replicas), self._spline_weights(x)
        values = np.zeros((len(x), len(replicas) * 14))
        for node, weights in enumerate(in_q.T):
            near = np.flatnonzero(weights)
            at_node = np.hstack([table[node] for table in tables], dtype=float)
            values[near] += weights[near, None] * in_x[near] @ at_node
        return values.reshape(len(x), -1, 14).swapaxes(0, 1)

    def _check_x(self, x: Floats) -> None:
        least = self.replicas[0].x[0]
        if np.any(x < least * (1 - 1e-9)):
            raise OutOfRange(f"{self.name} starts at x = {least:g}, but x = {x.min():g} is needed.")

    def _choose_replicas(self, thresholds: Thresholds) -> None:
        """Find the replicas that describe the fit, and forget what was computed from others."""
        origins: Sequence[int] = ()
        try:
            if not self._ignore_export:
                exported = read_export(self.stored)
                origins, thresholds = exported.replicas, exported.thresholds or thresholds
        except InputError as error:
            log.warning("%s Until then, the fit is all its replicas that pass.", error)
        #: The vetoes, with the limits of the last export.
        self.selection = select(self.stored.replicas, thresholds)
        #: The members as they are stored, and in words which replicas those are.
        self.replicas = self.selection.passed
        self.which = f"{len(self.replicas)} replicas that pass selection"
        if origins:
            sound = {
                replica.number: replica for replica in self.stored.replicas if replica.converged
            }
            self.replicas = tuple(sound[number] for number in origins if number in sound)
            self.which = f"{len(self.replicas)} replicas of its exported set"
            if len(self.replicas) < len(origins):
                self.which += (
                    f" (without {len(origins) - len(self.replicas)} since lost or damaged)"
                )
        self.rule = ErrorRule(len(self.replicas))
        self._comparison = None
        self._last_partons = self._last_luminosities = None
        vars(self).pop("_exported", None)

    def _facts(self) -> dict[str, object]:
        chi2 = [replica.summary["chi2"] for replica in self.replicas]
        return {
            "Description": self.stored.runcard().get("description", ""),
            "Members": f"The {self.which}",
            "Vetoes": self.selection.describe(),
            "Mean χ²/N of the replicas": f"{np.mean(chi2):.3f}" if chi2 else "",
            "Folder": self.path,
        }


class _FitMember(VectorisedPdf):
    """The mean of some of a fit's replicas, as a single PDF."""

    def __init__(self, fit: Fit, replicas: Sequence[StoredReplica]) -> None:
        def at(q: float) -> GridPdf:
            return GridPdf(fit.name, q, replicas[0].x, fit.at_scale(replicas, q).mean(axis=0))

        self._fit, self._replicas, self._at = fit, replicas, functools.lru_cache(1024)(at)
        self.q0 = fit.q0

    def __str__(self) -> str:
        return self._fit.name

    def xfxQ(self, pid: int, x: float, q: float, /) -> float:
        return self._at(q).xfxQ(pid, x, q) if pid in PARTON_IDS else 0.0

    def partons(self, x: Floats, q: float) -> Floats:
        self._fit._check_x(x)
        return spline_in_log_x(self._at(q).x, self._at(q).partons)(x)

    def alphasQ(self, q: float, /) -> float:
        return self._fit._evolution.alphas(self._replicas, q)


def open_fit(path: Fit | Path | str) -> Fit:
    """Open a fit that n3fit or NNPDF's code has made.

    Args:
        path: The fit's folder, or its name in the `results_path` of your NNPDF profile.

    Returns:
        The fit, which can do all that a PDF set can.

    Example:
        >>> import n3fit
        >>> n3fit.open_fit("base")
        <Fit base: 10 replicas>
    """
    return path if isinstance(path, Fit) else Fit(read_fit(path))


def fit_or_runcard(source: Fit | RuncardLike) -> Fit | RuncardLike:
    """Open the fit whose folder `source` names, and return anything else as it is.

    A name that is both a runcard's and a folder's, as after `n3fit run`, means the runcard.
    """
    if isinstance(source, str | Path) and not find_runcard(source).is_file() and is_fit(source):
        return open_fit(source)
    return source


def open_pdf(pdf: PdfLike) -> PDFSet:
    """Open a PDF set or a fit. Whatever this takes also serves wherever else a PDF is wanted.

    Args:
        pdf: The name or the path of an LHAPDF set or of a fit's folder, where a fit comes first;
            an `lhapdf.PDFSet`; or any single PDF with a method `xfxQ`, such as an `lhapdf.PDF`.

    Returns:
        The set, whose uncertainties follow its own `ErrorType`.

    Example:
        >>> import n3fit
        >>> n3fit.open_pdf("n3fit_dis_t0")
        <LhapdfSet n3fit_dis_t0: one member>
    """
    if isinstance(pdf, PDFSet):
        return pdf
    if hasattr(pdf, "xfxQ"):
        return SinglePdf(pdf)
    if hasattr(pdf, "mkPDFs"):
        folders = (Path(root, pdf.name) for root in sys.modules["lhapdf"].paths())
        return LhapdfSet(next((path for path in folders if info_path(path).is_file()), pdf.name))
    if not isinstance(pdf, str | Path):
        raise InputError(
            "A PDF is a name, a path, a fit, an lhapdf.PDFSet or an lhapdf.PDF, not "
            f"{reprlib.repr(pdf)}."
        )
    if is_fit(pdf):
        fit = open_fit(pdf)
        fit.require_replicas()
        return fit
    try:
        return LhapdfSet(pdf)
    except MissingResource as error:
        raise MissingResource(f"{pdf} is no fit folder and no PDF set. {error}") from None


def open_whole_set(pdf: PdfLike) -> LhapdfSet:
    """Open a PDF as LHAPDF files with an uncertainty, as it must be to make new sets from it."""
    found = open_pdf(pdf)
    if isinstance(found, Fit):
        read_export(found.stored)  # It refuses a set that is no longer the fit's.
        if not exported_set(found.path):
            raise InputError(f"The fit {found.name} has no LHAPDF set yet. Export it first.")
        found = LhapdfSet(set_folder(found.path))
    if not isinstance(found, LhapdfSet) or len(found) == 1:
        why = found.shortfall or "it is a single PDF"
        raise InputError(
            f"{found.name} gives no uncertainty, since {why}. Install the whole set, or choose a "
            "Hessian set or one with many replicas."
        )
    return found
