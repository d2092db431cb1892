"""Poisson bins whose expected counts are sums of templates::

    n_b = Σ_p r_p N_bp exp Σ_k (slope_bpk θ_k + bend_bpk |θ_k|)

Process p has the signal strength r_p and the nominal count N_bp in bin b. |θ| is smoothed within
±½, so that the nuisance θ = ±1 gives the varied templates and the Hessian is continuous. A PDF's
coordinates have θ² in its place, like the PDF itself. Only the cells (b, p) that have a count or a
variance are kept. A cell's statistical error scales with its count, and adds no parameter, since
`barlow_beeston` profiles it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError
from n3fit.likelihood import barlow_beeston
from n3fit.likelihood.base import Likelihood, Origin, pdf_names

if TYPE_CHECKING:
    from n3fit.analysis.pdf_set import PdfLike

#: (C, K): a number for each cell and nuisance.
Variations: TypeAlias = Floats | sparse.csr_array

#: The numbers that are worked on at a time, which then stay in the processor's cache.
BLOCK = 2**19


class _Yields(NamedTuple):
    """A model at one point."""

    #: The factors (C,) on each cell from the nuisances, and from its strength.
    growth: Floats
    strengths: Floats
    #: n (B,), and its statistical variance S.
    counts: Floats
    variances: Floats
    #: t = ∂cost/∂n of each cell's bin (C,), and ∂t/∂n of each bin (B,).
    excess: Floats
    curvature: Floats
    #: What profiling adds to the nominal counts (C,), within their statistical errors.
    shifts: Floats | float

    @property
    def inverse_variances(self) -> Floats:
        """1/(n + S), and 0 for an empty bin."""
        total = self.counts + self.variances
        return np.asarray(np.divide(1, total, out=np.zeros(len(total)), where=total > 0))


@dataclass(eq=False)
class Templates(Likelihood):
    """A template model, as `template_model` returns it.

    Its parameters are the signal strengths and then the K nuisances.
    """

    data: Floats
    processes: tuple[str, ...]
    #: The indices of the processes that have a free strength.
    signals: Ints
    nuisances: tuple[str, ...]
    groups: tuple[str, ...]
    #: The nuisances that have no prior.
    unconstrained: frozenset[str]
    #: The bin, process and yield of each of C cells, in that order.
    cell_bins: Ints
    cell_processes: Ints
    nominal: Floats
    #: There is no bend if all variations are symmetric.
    slope: Variations
    bend: Variations | None
    origin: Origin
    #: Of the nominal counts (C,), unless those are exact.
    variances: Floats | None = None

    def __post_init__(self) -> None:
        count = len(self.signals)
        self.names = (*(self.processes[p] for p in self.signals), *self.nuisances)
        self.parameter_groups = ("",) * count + self.groups
        self.start = (np.arange(len(self.names)) < count).astype(float)
        priors = [name not in self.unconstrained for name in self.nuisances]
        self.constrained = np.array([False] * count + priors, dtype=bool)
        self._is_pdf = np.isin(np.arange(count, len(self.names)), self.pdf)
        simulated = 0 if self.variances is None else self._by_bin @ self.variances
        self.sigma = np.sqrt(np.maximum(self.data, 1) + simulated)
        self._last_growth: tuple[bytes, Floats] | None = None

    def __repr__(self) -> str:
        bins, processes, nuisances = len(self.data), len(self.processes), len(self.nuisances)
        return f"<Templates: {bins} bins, {processes} processes, {nuisances} nuisances>"

    def with_pdf(self, pdf: "PdfLike", yields: Floats) -> "Templates":
        """Add the coordinates of a PDF set as the nuisances `pdf_1`, `pdf_2`, … of the group `pdf`.

        Args:
            pdf: An LHAPDF set or an exported fit, in any form that `n3fit.open_pdf` takes.
            yields: The counts (members, B, P) with each member, from member 0 on. Only their
                ratios to the central value matter. A cell that is zero there does not vary.

        Returns:
            A new model.

        Example:
            >>> from n3fit.likelihood import template_model
            >>> up = fit.xf("u", x=0.1, Q=100)
            >>> yields = np.append(up.central, up.members).reshape(-1, 1, 1)
            >>> template_model(data=[100], nominal=[[90]], processes=["W"]).with_pdf(fit, yields)
            <Templates: 1 bins, 1 processes, 10 nuisances>
        """
        # A template fit alone starts much sooner without the modules for PDFs.
        from n3fit.analysis.fit import open_whole_set

        pdf, shape = open_whole_set(pdf), (len(self.data), len(self.processes))
        yields = pdf.by_member(np.asarray(yields, float), "`yields`")
        if len(self.pdf):
            raise InputError(f"The model already has the nuisances of {self.origin.pdf_set}.")
        if yields.shape[1:] != shape:
            raise InputError(f"A member's yields have the shape {yields.shape[1:]}, not {shape}.")
        cells = yields[:, self.cell_bins, self.cell_processes]
        central = pdf.rule.central(cells)
        varies = (central != 0) & (self.nominal != 0)
        ratios = np.divide(cells, central, out=np.ones_like(cells), where=varies)
        invalid = np.argwhere(~(ratios > 0) | np.isinf(ratios))
        if len(invalid):
            member, cell = invalid[0]
            raise InputError(
                f"The yield of {pdf.paths[member].name} in bin {self.cell_bins[cell]} is zero, not "
                "finite or of the other sign, which a log-normal cannot be. Merge that bin."
            )
        logs, bend = pdf.rule.expansion(np.log(ratios)), None
        if logs.quadratic is not None or self.bend is not None:
            added = 0 * logs.linear if logs.quadratic is None else logs.quadratic
            bend = _joined(0 * self.slope if self.bend is None else self.bend, added.T)
        return replace(
            self,
            nuisances=self.nuisances + pdf_names(len(logs.linear)),
            groups=self.groups + ("pdf",) * len(logs.linear),
            nominal=self.nominal * np.exp(logs.central),
            variances=None if self.variances is None else self.variances * np.exp(2 * logs.central),
            slope=_joined(self.slope, logs.linear.T),
            bend=bend,
            origin=replace(self.origin, pdf_set=pdf.name, pdf_fingerprint=pdf.fingerprint),
        )

    def with_data(self, data: Floats | Ints) -> "Templates":
        """Return the same model with other observed counts (B,)."""
        return replace(self, data=np.asarray(data, float))

    def toy(self, point: Floats, rng: np.random.Generator) -> "Templates":
        """Return a pseudo-experiment at this point: new counts, and templates simulated anew."""
        data = rng.poisson(self.expected(point))
        if self.variances is None:
            return self.with_data(data)
        factors = barlow_beeston.simulated_again(self.nominal, self.variances, rng)
        # A bin that the new simulation leaves empty cannot be used.
        is_filled = self._by_bin @ (self.nominal * factors) > 0
        factors *= is_filled[self.cell_bins]
        nominal, variances = self.nominal * factors, self.variances * factors
        return replace(
            self, data=np.where(is_filled, data, 0.0), nominal=nominal, variances=variances
        )

    def with_fitted_templates(self, point: Floats) -> "Templates":
        """Return the model whose templates are exact, and are those that fit best at this point."""
        at = self._yields(point)
        # A bin without data can be fitted to zero, where it would have no Hessian.
        emptied = (self.data == 0) & (at.counts <= at.variances)
        nominal = self.nominal + at.shifts * ~emptied[self.cell_bins]
        data = np.where(emptied, at.counts, self.data)
        return replace(self, data=data, nominal=nominal, variances=None)

    def by_bin_and_process(self, values: Floats) -> Floats:
        """Spread the cells' values (C,) over (B, P)."""
        table = np.zeros((len(self.data), len(self.processes)))
        table[self.cell_bins, self.cell_processes] = values
        return table

    def log_factors(self, sign: int, cells: Ints | slice) -> Any:
        """Return ln of the factors (cells, K) on the yields, with each nuisance at +1 or −1."""
        return sign * self.slope[cells] + (0 if self.bend is None else self.bend[cells])

    def expected(self, point: Floats) -> Floats:
        return np.asarray(self._counts(point[None])[0, 0])

    def expected_variances(self, point: Floats) -> Floats:
        """Return the variances (B,) that `expected` has from the statistics of the templates."""
        return np.asarray(self._counts(point[None])[1, 0])

    def residuals(self, points: Floats) -> Floats:
        return np.asarray((self._counts(points)[0] - self.data) / self.sigma)

    def cost(self, points: Floats) -> Floats:
        counts, variances = self._counts(points)
        total = barlow_beeston.profiled_cost(self.data, counts, variances).sum(axis=1)
        return np.where((counts >= 0).all(axis=1) & np.isfinite(total), total, np.inf)

    def gradient(self, point: Floats, free: Ints) -> Floats:
        at, every = self._yields(point), np.arange(len(self.nuisances))
        weights = at.excess * (self.nominal + at.shifts) * at.growth
        strengths = np.bincount(self.cell_processes, weights, len(self.processes))
        nuisances = self._summed_slopes((weights * at.strengths)[None], point, every)[0]
        return np.concatenate([strengths[self.signals], nuisances], dtype=float)[free]

    def jacobian(self, point: Floats, free: Ints) -> Floats:
        """Return the derivatives (B, free) of `expected`."""
        return self._jacobian(self.nominal * self._growth(point[None])[0], point, free)

    def information(self, point: Floats, free: Ints) -> Floats:
        """Return it for the fitted templates, with which scoring works far from the minimum too."""
        at = self._yields(point)
        unscaled = (self.nominal + at.shifts) * at.growth
        spread = self._jacobian(unscaled, point, free) * np.sqrt(at.inverse_variances)[:, None]
        return spread.T @ spread

    def hessian(self, point: Floats, free: Ints) -> Floats:
        """Return Σ_b [∂t/∂n (∂n − t ∂S)(∂n − t ∂S) + (t ∂²n − t² ∂²S/2)]: see `barlow_beeston`."""
        at, (signals, nuisances) = self._yields(point), self._split(free)
        # S is quadratic in the factors on a cell, so each derivative of it doubles the shift.
        unscaled = (self.nominal + 2 * at.shifts) * at.growth
        spread = self._jacobian(unscaled, point, free) * np.sqrt(at.curvature)[:, None]
        squares = self._cell_variances * (at.excess * at.growth) ** 2
        hessian = spread.T @ spread + self._pairs(-squares, at.excess * unscaled, point, free)
        if self.bend is not None:
            weights = at.excess * (self.nominal + at.shifts) * at.growth * at.strengths
            kinks = (weights @ self.bend * self._even(point)[2])[nuisances]
            hessian[len(signals) :, len(signals) :] += np.diag(kinks)
        return hessian

    def slope_noise(self, point: Floats, free: Ints) -> Floats:
        """Return what the gradient's covariance has beyond the Hessian, as ∂n fluctuates too.

        With f the factor on a cell, it is Σ_b [Σ_p σ² ∂f ∂f − ∂S ∂S / 4(n + S)] / (n + S).
        """
        at = self._yields(point)
        squares, inverse = self._cell_variances * at.growth**2, at.inverse_variances
        spread = self._jacobian(squares * at.strengths, point, free) * inverse[:, None]
        weights = squares * inverse[self.cell_bins]
        return self._pairs(weights, weights * at.strengths, point, free) - spread.T @ spread

    @property
    def _cell_variances(self) -> Floats | float:
        return 0.0 if self.variances is None else self.variances

    @cached_property
    def _by_bin(self) -> Any:
        return _sums(self.cell_bins, len(self.data))

    def _split(self, free: Ints) -> tuple[Ints, Ints]:
        """Return the indices of the processes and of the nuisances among these parameters."""
        count = len(self.signals)
        return self.signals[free[free < count]], free[free >= count] - count

    def _even(self, points: Floats) -> Floats:
        """Return what `bend` multiplies, and its first two derivatives, as (3, ..., K)."""
        theta = points[..., len(self.signals) :]
        return np.where(self._is_pdf, [theta**2, 2 * theta, 2 + 0 * theta], smooth_abs(theta))

    def _yields(self, point: Floats) -> _Yields:
        growth, strengths = self._growth(point[None])[0], self._strengths(point[None])[0]
        counts, variances = self._summed((growth * strengths)[None])[:, 0]
        t, curvature = barlow_beeston.excess(self.data, counts, variances)
        excess = t[self.cell_bins]
        shifts = 0.0 if self.variances is None else -excess * self.variances * growth * strengths
        return _Yields(growth, strengths, counts, variances, excess, curvature, shifts)

    def _summed_slopes(self, sums: Any, point: Floats, nuisances: Ints) -> Floats:
        """Return `sums` (n, C) times ∂ ln yield / ∂θ, for some of the nuisances."""

        def product(matrix: Any) -> Floats:
            # Choosing columns first copies them, which pays only if they are few.
            if 8 * len(nuisances) < len(self.nuisances):
                return dense(sums @ matrix[:, nuisances])
            return dense(sums @ matrix)[:, nuisances]

        slopes = product(self.slope)
        if self.bend is not None:
            slopes += product(self.bend) * self._even(point)[1, nuisances]
        return slopes

    def _pairs(self, own: Floats, mixed: Floats, point: Floats, free: Ints) -> Floats:
        """Return a sum over the cells for each pair of parameters, with g = ∂ ln yield / ∂θ.

        A strength r has Σ own with itself, and Σ mixed g with a θ. Two θ have Σ mixed r g g.
        """
        signals, nuisances = self._split(free)
        by_process = _sums(self.cell_processes, len(self.processes))
        side = self._summed_slopes((by_process * mixed).tocsr(), point, nuisances)[signals]
        weights = mixed * self._strengths(point[None])[0]
        corner = self._summed_products(weights, self._even(point)[1], nuisances)
        return np.block([[np.diag((by_process @ own)[signals]), side], [side.T, corner]])

    def _summed_products(self, weights: Floats, sign: Floats, nuisances: Ints) -> Floats:
        """Return Σ weight × ∂ ln yield × ∂ ln yield over the cells, for some of the nuisances."""
        total = np.zeros((len(nuisances), len(nuisances)))
        chosen: Any = slice(None) if len(nuisances) == len(sign) else nuisances
        step = max(BLOCK // 4 // max(len(sign), 1), len(nuisances), 1)
        # Dense blocks are the fastest, and a block's product with itself takes half the work.
        for side in (1, -1):
            alike = np.flatnonzero(side * weights > 0)
            for cells in np.split(alike, range(step, len(alike), step)):
                slopes = dense(self.slope[cells][:, chosen])
                if self.bend is not None:
                    bends = dense(self.bend[cells][:, chosen])
                    slopes += np.multiply(bends, sign[chosen], out=bends)
                slopes *= np.sqrt(side * weights[cells, None])
                total += side * (slopes.T @ slopes)
        return total

    def _jacobian(self, unscaled: Floats, point: Floats, free: Ints) -> Floats:
        """Return ∂n_b/∂p (B, free), for cells that have these yields (C,) at unit strengths."""
        signals, nuisances = self._split(free)
        sums = self._by_bin * (unscaled * self._strengths(point[None])[0])
        slopes = self._summed_slopes(sums.tocsr(), point, nuisances)
        return np.hstack([self.by_bin_and_process(unscaled)[:, signals], slopes])

    def _growth(self, points: Floats) -> Floats:
        """Return the factors (n, C) that the nuisances put on the cells."""
        # A minimiser asks for the cost and for each derivative at the same point.
        last, key = self._last_growth, points.tobytes()
        if len(points) == 1 and last is not None and last[0] == key:
            return last[1]
        logs = self.slope @ points[:, len(self.signals) :].T
        if self.bend is not None:
            logs += self.bend @ self._even(points)[0].T
        growth: Floats = np.exp(np.minimum(logs.T, 200))
        if len(points) == 1:
            self._last_growth = key, growth
        return growth

    def _strengths(self, points: Floats) -> Floats:
        """Return the cells' strengths (n, C)."""
        strengths = np.ones((len(points), len(self.processes)))
        strengths[:, self.signals] = points[:, : len(self.signals)]
        return strengths[:, self.cell_processes]

    def _counts(self, points: Floats) -> Floats:
        """Return n_b and S_b (2, n, B)."""
        step = max(8 * BLOCK // len(self.nominal), 1)
        parts = np.split(points, range(step, len(points), step))
        return np.hstack(
            [self._summed(self._growth(part) * self._strengths(part)) for part in parts]
        )

    def _summed(self, factors: Floats) -> Floats:
        """Return the same, from the factors (n, C) on the cells."""
        sums = np.zeros((2, len(factors), len(self.data)))
        sums[0] = (self._by_bin @ (self.nominal * factors).T).T
        if self.variances is not None:
            sums[1] = (self._by_bin @ (self.variances * factors**2).T).T
        return sums


def smooth_abs(theta: Floats) -> tuple[Floats, Floats, Floats]:
    """Return |θ| and two derivatives. Within ±½ it is θ t (3t⁴ − 10t² + 15)/8 with t = 2θ."""
    t = np.clip(2 * theta, -1, 1)
    square = t * t
    return (
        theta * t * ((3 * square - 10) * square + 15) / 8,
        t * ((9 * square - 20) * square + 15) / 4,
        ((45 * square - 60) * square + 15) / 2,
    )


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


def _sums(rows: Ints, count: int) -> Any:
    """Return the matrix (count, C) that adds each cell to its row."""
    indices = rows, np.arange(len(rows))
    return sparse.csr_array((np.ones(len(rows)), indices), shape=(count, len(rows)))


def _joined(left: Variations, right: Floats) -> Variations:
    if isinstance(left, np.ndarray):
        return np.hstack([left, right])
    return sparse.csr_array(sparse.hstack([left, sparse.csr_array(right)]))
