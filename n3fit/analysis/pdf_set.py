"""A PDF with its uncertainty, and all that can be asked of one."""

import html
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from n3fit.analysis.comparison import Comparison
from n3fit.analysis.shifts import Shifts
from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.flavours import COMBINATIONS, PARTON_IDS, combine, flavour_text
from n3fit.pdf.member import Member
from n3fit.pdf.single import PDF, is_polarised, parton_values, require_proton
from n3fit.pdf.uncertainty import ErrorRule, ErrorType, Uncertain
from n3fit.problem.inputs import Inputs
from n3fit.problem.problem import Problem, load_problem
from n3fit.runcard import RuncardLike, as_runcard
from n3fit.xgrids import X_MIN, log_quadrature

if TYPE_CHECKING:
    import pandas as pd

    from n3fit.analysis.grids import Grids

#: What `open_pdf` takes: a name, a path, a `PDFSet`, or an object of the `lhapdf` module.
PdfLike: TypeAlias = Any
#: For each luminosity, whether it pairs the partons with these two PDG ids.
CHANNELS: dict[str, Callable[[int, int], bool]] = {
    "gg": lambda a, b: a == b == 21,
    "gq": lambda a, b: 21 in (a, b) and min(abs(a), abs(b)) <= 6,
    "qq": lambda a, b: max(abs(a), abs(b)) <= 6,
    "qqbar": lambda a, b: a == -b,
    "gammagamma": lambda a, b: a == b == 22,
    "gammaq": lambda a, b: 22 in (a, b) and min(abs(a), abs(b)) <= 6,
}
#: The same as an array (14, 14, channels).
_PAIRS = np.array(
    [[[has(a, b) for has in CHANNELS.values()] for b in PARTON_IDS] for a in PARTON_IDS]
)
#: At up to so many points `xf` evaluates all the partons, which the next question may ask for.
FEW_POINTS = 1000
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)


class PDFSet(ABC):
    """A fit or an LHAPDF set, as `open_pdf` returns it. Its `len` is its number of members.

    Those are the members that give its uncertainty, so the mean of replicas is not one of them.
    """

    #: The name of the set, or of the fit's folder.
    name: str
    #: How the members give a central value and an uncertainty.
    rule: ErrorRule
    #: What a reader should know before trusting the uncertainty; as a rule it is empty.
    caveat: str = ""
    #: Why a set that should have an uncertainty has none, if that is so.
    shortfall: str = ""
    _last_partons: tuple[bytes, Floats] | None = None
    _last_luminosities: tuple[bytes, Floats] | None = None

    @abstractmethod
    def member(self, number: int) -> PDF:
        """Return one PDF, with LHAPDF's method `xfxQ`. As in LHAPDF, 0 is the central one."""

    def members(self) -> Iterator[PDF]:
        """Yield the members that give the uncertainty, in the order of `Uncertain.members`."""
        return map(self.member, self.numbers)

    def varied_members(self) -> Iterator[PDF]:
        """Yield the members that vary a parameter such as α_s. Most sets have none."""
        return iter(())

    @property
    def numbers(self) -> range:
        """LHAPDF's numbers for `members`."""
        first = 1 if self.rule.errors is ErrorType.REPLICAS and len(self) > 1 else 0
        return range(first, first + len(self))

    @property
    def labels(self) -> Sequence[int]:
        """The numbers by which tables call the `members`. A fit has those of its replicas."""
        return self.numbers

    @property
    def is_polarised(self) -> bool:
        """Whether these are helicity distributions Δf."""
        return is_polarised(self.member(0), self._low_scale)

    @property
    def has_photon(self) -> bool:
        return bool(self.member(0).xfxQ(22, 0.2, self._low_scale))

    @property
    def _low_scale(self) -> float:
        """A scale in GeV at which the members are quickly known."""
        central = self.member(0)
        return central.scales[0] if isinstance(central, Member) else 10.0

    def partons(self, x: ArrayLike, Q: ArrayLike) -> Floats:
        """Return xf of all 14 partons, for each member.

        Args:
            x: Momentum fractions.
            Q: Scales in GeV. They are broadcast against `x`.

        Returns:
            An array (members, ..., 14), with the partons in the order of `flavours.PARTONS`.

        Example:
            >>> fit.partons([0.1, 0.3], Q=100).shape
            (10, 2, 14)
        """
        return self._all_partons(x, Q)[: len(self)].copy()

    def _all_partons(self, x: ArrayLike, Q: ArrayLike) -> Floats:
        """Return `partons`, followed by those of the `varied_members`."""
        points = _checked_points(x, Q)
        # A figure asks for the same points once for each flavour.
        if self._last_partons is None or self._last_partons[0] != points.tobytes():
            x, q = points.reshape(2, -1)
            self._last_partons = points.tobytes(), self._gather(self._evaluate(x, q), len(x), 14)
        values = self._last_partons[1]
        return values.reshape(len(values), *points.shape[1:], 14)

    def _gather(self, rows: Iterator[Floats], *shape: int) -> Floats:
        """Join a quantity's values for the `members` and the `varied_members`."""
        values = np.empty((len(self) + self.rule.varied_members, *shape))
        for number, row in enumerate(rows):
            values[number] = row.reshape(shape)
        return values

    def _uncertain(self, values: Floats) -> Uncertain:
        """Take a quantity's values for the `members`, and then for the `varied_members`."""
        varied = values[len(self) :] if self.rule.variations else None
        return Uncertain(values[: len(self)], self.rule, varied)

    def xf(self, flavour: str | int, x: ArrayLike, Q: ArrayLike) -> Uncertain:
        """Evaluate x f(x, Q).

        Args:
            flavour: A PDG id, a name such as "g", "ubar", "uv", "splus", "Sigma" or "T3", or a
                formula of names, such as "d/u". A formula is evaluated member by member.
            x: Momentum fractions.
            Q: Scales in GeV. They are broadcast against `x`.

        Returns:
            The values, with `.central`, `.error` and `.members`.

        Example:
            >>> gluon = fit.xf("g", x=0.01, Q=100)
            >>> round(float(gluon.central))
            8
            >>> fit.xf("d/u", x=[0.1, 0.3, 0.5], Q=10).error.shape
            (3,)
        """
        points = _checked_points(x, Q)
        if points[0].size <= FEW_POINTS:
            return self.compute(lambda partons: combine(partons, flavour), x, Q)
        x, q = points.reshape(2, -1)
        partons = self._evaluate_some(x, q, _ids_in(flavour))
        weights = COMBINATIONS.get(flavour_text(flavour).lower())  # A plain name needs no parsing.
        members = (combine(xf, flavour) if weights is None else xf @ weights for xf in partons)
        return self._uncertain(self._gather(members, *points.shape[1:]))

    def moment(
        self, flavour: str | int, Q: float, x_min: float = X_MIN, x_max: float = 1.0, n: int = 1
    ) -> Uncertain:
        """Integrate x^(n − 1) f(x, Q) over x.

        The first moment is a number of quarks or, for polarised PDFs, a helicity such as ΔΣ or ΔG.
        The second is the share of the proton's momentum.

        Args:
            flavour: A PDG id, a name or a formula, as for `xf`.
            Q: The scale in GeV.
            x_min: The lower limit.
            x_max: The upper limit.
            n: Which moment.

        Returns:
            The integral, with `.central`, `.error` and `.members`.

        Example:
            >>> print(f"{fit.moment('uv', Q=10).central:.2f}")
            2.00
        """
        if not 0 < x_min < x_max <= 1:
            raise InputError(f"A moment needs 0 < x_min < x_max ≤ 1, not {x_min} and {x_max}.")
        x, weights = log_quadrature(x_min, x_max)
        return self.compute(lambda xf: combine(xf, flavour) @ (weights * x ** (n - 1)), x, Q)

    def compute(
        self, function: Callable[[Floats], Floats], x: ArrayLike, Q: ArrayLike
    ) -> Uncertain:
        """Return a `function` of the `partons` at x and Q, which keeps their first axis."""
        return self._uncertain(function(self._all_partons(x, Q)))

    def luminosity(
        self, channel: str, sqrts: float, mass: ArrayLike, rapidity: ArrayLike | None = None
    ) -> Uncertain:
        """Compute a parton luminosity of two protons, in GeV⁻², at the scale Q = M::

            L(M) = (1/s) Σ_ij ∫_τ^1 dx/x f_i(x, M) f_j(τ/x, M),      τ = M²/s
            dL/dy = (1/s) Σ_ij f_i(√τ e^y, M) f_j(√τ e^−y, M)

        Args:
            channel: "gg", "gq", "qq", "qqbar", or with a photon "gammagamma" or "gammaq". Here q
                is any quark or antiquark, and "qqbar" pairs each with its own antiparticle. The
                sum has both orders of a pair.
            sqrts: The collider's energy √s in GeV.
            mass: The masses M of the final state in GeV.
            rapidity: Return dL/dy at these rapidities y of the final state, which are broadcast
                against `mass`. It is zero beyond ±ln(√s/M).

        Returns:
            The luminosities, with `.central`, `.error` and `.members`.

        Example:
            >>> fit.luminosity("gg", sqrts=14000, mass=[125, 1000]).central.shape
            (2,)
        """
        check_luminosity(channel, sqrts)
        if "gamma" in channel and not self.has_photon:
            raise InputError(f"{self.name} has no photon, and so no luminosity {channel}.")
        x, q, weights = _luminosity_points(sqrts, mass, rapidity)
        key = np.array([x, q, weights]).tobytes()
        # All channels are computed together, since evaluating the PDFs is most of the work.
        if self._last_luminosities is None or self._last_luminosities[0] != key:
            members = (xf.reshape(*x.shape, 14) for xf in self._evaluate(x.ravel(), q.ravel()))
            # The nodes are symmetric in ln x, so τ/x is x in reverse.
            by_pair = ((weights[..., None] * xf).mT @ xf[..., ::-1, :] for xf in members)
            self._last_luminosities = key, np.array([np.tensordot(m, _PAIRS) for m in by_pair])
        values = self._last_luminosities[1][..., list(CHANNELS).index(channel)].copy()
        return self._uncertain(values.reshape(len(values), *x.shape[:-1]))

    def predict(self, *grids: Path | str) -> Uncertain:
        """Convolve each member with PineAPPL grids or FK tables, at their central scales.

        Args:
            grids: The files, whose bins follow one another.

        Returns:
            The prediction for each bin, with `.central`, `.error` and `.members`.

        Example:
            >>> from n3fit.resources import find_theory
            >>> tables = find_theory(90_000_001) / "fastkernel"
            >>> fit.predict(tables / "HERA_CC_318GEV_EP_SIGMARED.pineappl.lz4").members.shape
            (10, 39)
        """
        from n3fit.analysis.grids import Grids

        return self.convolve(Grids(grids))

    def convolve(self, grids: "Grids") -> Uncertain:
        """Return what `predict` does, for grids that have been read."""
        if grids.has_fk_table:
            self.require_one_alphas()
        grids.predict(self.member(0))  # It names any grid that is out of range.
        x, q = grids.points
        return self._uncertain(grids.predict_many(self._members_at(q), self._evaluate(x, q)))

    def chi2(self, runcard: RuncardLike | None = None, by: str = "dataset") -> "pd.DataFrame":
        """Compare with the data of a runcard, through its theory's exact FK tables.

        Args:
            runcard: A runcard's name or path, a mapping or a `Runcard`. A fit defaults to its own.
            by: "dataset", "experiment", "process" or "total" for the central prediction, or
                "replica" for each member on all the data.

        Returns:
            A table with the number of `points`, and with `chi2` and `chi2_t0`, which are per point.
            The first has the experimental covariance and the second the t0 one. Both have any
            theory covariance, and no weights. Except by replica, `phi` is the PDF uncertainty of
            the predictions in units of the data's.

        Example:
            >>> fit.chi2(by="experiment")["points"].to_dict()
            {'HERACOMB': 617, 'DEUTERON': 702, 'NUCLEAR': 908}
        """
        return self.compare(runcard).table(by)

    def shifts(
        self, dataset: str | Sequence[str], runcard: RuncardLike | None = None, *, t0: bool = False
    ) -> Shifts:
        """Shift data by their correlated systematics, so that they best fit the central prediction.

        Args:
            dataset: A dataset, an experiment, a process, a pattern such as "ATLAS*", or a list of
                these. Several datasets are fitted together, with one pull for a shared source.
            runcard: A runcard's name or path, a mapping or a `Runcard`. A fit defaults to its own.
            t0: Scale the multiplicative errors with the t0 prediction, and not with the data.

        Returns:
            The shifted data as `.points`, the pulls as `.sources`, and the undivided `.chi2`.

        Example:
            >>> shifts = fit.shifts("HERACOMB")
            >>> per_point = fit.chi2(by="experiment").loc["HERACOMB", "chi2"]
            >>> round(shifts.chi2 / len(shifts.points) / float(per_point), 9)
            1.0
        """
        return self.compare(runcard).shifts(dataset, t0=t0)

    def report(
        self,
        *others: PdfLike,
        runcard: RuncardLike | None = None,
        output: Path | str | None = None,
        force: bool = False,
    ) -> Path:
        """Write an HTML report, with figures and tables. That of a fit opens with a verdict.

        Args:
            others: Fits or PDF sets to show beside it.
            runcard: Gives the data for χ²; by default, the first fit's. With it, a fit is only
                compared, and gets no verdict.
            output: The report's folder. By default a fit's report is `report` in its folder, and
                a comparison is such as `report_A_vs_B` in the working folder.
            force: Replace an earlier report even if it has been edited.

        Returns:
            The report's page.

        Example:
            >>> fit.report().name
            'index.html'
        """
        from n3fit.report import report

        return report(self, others, output, force, runcard=runcard)

    def compare(self, runcard: RuncardLike | None = None) -> Comparison:
        """Return each member's predictions for the data of a runcard, from which `chi2` follows."""
        if runcard is None:
            raise InputError(f"{self.name} has no data of its own. Name a runcard, such as 'dis'.")
        require_proton(self.member(0))
        inputs = Inputs(as_runcard(runcard), fallback=self.member(0)).complete()
        return Comparison(self, inputs, load_problem(inputs))

    def own_changes(self, inputs: Inputs, theory_id: int, problem: Problem | None = None) -> Floats:
        """Return what each member's own parameters add to a theory's predictions (M, N)."""
        self.require_one_alphas()
        return np.zeros((len(self), 1))

    @property
    def has_own_alphas(self) -> bool:
        """Whether α_s was fitted, so that each replica has its own."""
        return False

    def require_one_alphas(self) -> None:
        """Refuse to put such replicas through FK tables, which hold the evolution at one α_s."""
        if self.has_own_alphas:
            raise InputError(
                f"Each replica of {self.name} has its own α_s, and an FK table has only one. Use "
                "grids, a set from `n3fit alphas --sets`, or the fit's folder with `chi2`."
            )

    def __len__(self) -> int:
        return self.rule.size

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {self.rule}>"

    def _repr_html_(self) -> str:
        facts = self._facts() | ({"Caveat": self.caveat} if self.caveat else {})
        rows = (
            f"<tr><th>{key}</th><td>{html.escape(str(fact))}</td></tr>"
            for key, fact in facts.items()
        )
        return f"<b>{html.escape(self.name)}</b><table>{''.join(rows)}</table>"

    def _facts(self) -> dict[str, object]:
        """Return what a notebook shows."""
        return {"Members": self.rule}

    def _members_at(self, q: Floats) -> Iterator[PDF]:
        """Yield the `members` and the `varied_members`, which need serve only at the scales `q`."""
        return chain(self.members(), self.varied_members())

    def _evaluate(self, x: Floats, q: Floats) -> Iterator[Floats]:
        """Yield xf (points, 14) member by member, so that a large set need not be held at once."""
        for member in self.members():
            values = np.empty((len(x), 14))
            for scale in np.unique(q).tolist():
                values[q == scale] = parton_values(member, x[q == scale], scale)
            yield values

    def _evaluate_some(self, x: Floats, q: Floats, ids: tuple[int, ...]) -> Iterator[Floats]:
        """Yield what `_evaluate` does. Only these partons need be right, and until the next one."""
        return self._evaluate(x, q)


def _ids_in(flavour: str | int) -> tuple[int, ...]:
    """Return the PDG ids of the partons that a flavour or a formula needs."""
    combine(np.ones(14), flavour)  # It refuses a wrong one.
    words = re.findall(r"[a-z]\w*", flavour_text(flavour).lower())
    needed = np.any([COMBINATIONS[word] for word in words if word in COMBINATIONS], axis=0)
    return tuple(compress(PARTON_IDS, needed))


def _checked_points(x: ArrayLike, Q: ArrayLike) -> Floats:
    """Return x and Q as one array (2, ...)."""
    try:
        points = np.array(np.broadcast_arrays(x, Q), float)
    except (ValueError, TypeError):
        raise InputError("x and Q must be numbers, or arrays that broadcast together.") from None
    if not (np.all((points > 0) & np.isfinite(points)) and np.all(points[0] <= 1)):
        raise InputError("x must be above 0 and at most 1, and Q a positive number of GeV.")
    return points


def check_luminosity(channel: object, sqrts: float) -> None:
    if not isinstance(channel, str) or channel not in CHANNELS:
        raise InputError(f"{channel!r} is no luminosity. Choose from {', '.join(CHANNELS)}.")
    if not (isinstance(sqrts, Real) and 0 < sqrts < np.inf):
        raise InputError(f"`sqrts=` is the collider's energy in GeV, such as 13600, not {sqrts!r}.")


def _luminosity_points(
    sqrts: float, mass: ArrayLike, rapidity: ArrayLike | None
) -> tuple[Floats, ...]:
    """Return x, Q and weights (..., nodes), such that a luminosity is Σ weight xf(x) xf(τ/x)."""
    try:
        both = np.array(np.broadcast_arrays(mass, 0 if rapidity is None else rapidity), float)
    except (ValueError, TypeError):
        raise InputError("Masses and rapidities must be numbers that broadcast together.") from None
    masses, y = both[..., None]
    if not np.all((masses > 0) & (masses < sqrts)):
        raise InputError(f"Each mass must lie between 0 and sqrts = {sqrts:g} GeV.")
    reach = np.log(sqrts / masses)
    if rapidity is None:
        y, weights = reach * _NODES, reach * _WEIGHTS
    else:
        # Each channel has both orders of a pair, so y and −y give the same.
        y, weights = np.clip(y, -reach, reach) * [-1, 1], (abs(y) < reach) / 2
    return tuple(np.broadcast_arrays(np.exp(y - reach), masses, weights / masses**2))


class SinglePdf(PDFSet):
    """One PDF with no uncertainty, such as an `lhapdf.PDF`."""

    def __init__(self, pdf: Any) -> None:
        self._pdf, self.rule = pdf, ErrorRule(1)
        self.name = pdf.set().name if hasattr(pdf, "memberID") else type(pdf).__name__

    def member(self, number: int) -> PDF:
        if number != 0:
            raise InputError(f"{self.name} is a single PDF, and has no member {number}.")
        return cast(PDF, self._pdf)
