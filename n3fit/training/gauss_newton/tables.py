"""From the PDF f to the whitened residuals and the constraints, with their slopes in f.

These are the compressed tables of `n3fit/compression/tables.py`, which defines the symbols. They
are at most quadratic, so their slopes are simple formulae, and far cheaper than backward passes.
That is why they are evaluated here in NumPy, and not by the Keras model of `model/predictions.py`.
Replicas are the columns of each product, where BLAS rounds them all alike.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from n3fit.arrays import Floats, Ints, Mask
from n3fit.compression.low_rank import prior_covariance
from n3fit.compression.response import ResponseEntries
from n3fit.compression.tables import CompressedTables
from n3fit.errors import InputError
from n3fit.problem.masked_chi2 import MaskedChi2
from n3fit.problem.problem import Problem

#: A direction of the data is *leading* if a likely change of the PDF moves it by this many σ.
LEADING = 0.7


class Expansion(NamedTuple):
    """What the slopes of the tables depend on. For a batch, replicas are the last axis."""

    rows: Floats
    #: kc (groups, rank, size) for each stack of hadronic rows, with c = Pδ. At t0 none are needed.
    products: list[Floats]
    #: `ResponseEntries.slopes`, if parameters of the theory are fitted.
    entries: tuple[Floats, ...] = ()

    def of_replica(self, index: int) -> "Expansion":
        products = [kc[..., index] for kc in self.products]
        return Expansion(self.rows[:, index], products, tuple(e[:, index] for e in self.entries))


class Target(NamedTuple):
    """One replica's data, whitened."""

    v: Floats
    #: The part of their χ² that no PDF can change.
    rest: float


class WhitenedTables:
    """The compressed tables, whitened for the points or modes that `chi2` selects.

    With the whitened design matrix QR, the residuals are Rz − v, where v = Qᵀ × the whitened data.
    """

    def __init__(self, problem: Problem, tables: CompressedTables, chi2: MaskedChi2) -> None:
        if not all(isinstance(design, np.ndarray) for design in tables.design_matrices):
            raise InputError(
                "`solver: gauss-newton` cannot fit a dataset with thousands of hadronic points or "
                "ratios. Use `solver: look-back`."
            )
        self.compressed, self.chi2, self._blocks = tables, chi2, problem.covariance.blocks
        factors = [np.linalg.qr(chi2.whiten(*each)) for each in enumerate(tables.design_matrices)]
        self._bases = [factor.Q for factor in factors]
        # Neither a block's constant 1, nor the constraints at the end of z, enter a residual.
        parts = [sparse.csr_array(np.pad(factor.R, [(0, 0), (0, 1)])) for factor in factors]
        positivity, integrability = map(sum, problem.constraint_sizes)
        parts.append(sparse.csr_array((0, positivity + integrability)))
        self.whitening = sparse.block_diag(parts, format="csr", dtype=np.float32)
        self._transposed = self.whitening.T.tocsr()
        self._jacobian = tables.jacobian.astype(np.float32)
        self._projections = [each.astype(np.float32) for each in tables.projections]
        self._entries = ResponseEntries(*(each.astype(np.float32) for each in tables.response))
        self._forms = [each.astype(np.float32) for each in tables.forms]
        #: (rows, z): these add each entry of z to the row of its numerator, or its denominator.
        self._to_numerators, self._to_denominators = (
            sparse.eye_array(len(tables.constants), format="csr", dtype=np.float32)[:, rows]
            for rows in (tables.numerators, tables.denominators)
        )

        at_t0 = Expansion(tables.constants, [])
        entries = np.arange(len(tables.numerators))
        centre = tables.centre.reshape(len(tables.flavours), -1)
        likely = np.linalg.cholesky(prior_covariance(problem.x, centre, problem.pdf_size))
        # Each term of the response has one leading direction: the one that it has at t0.
        likely = linalg.block_diag(likely, np.diag(tables.entries.offsets[:, 0]))
        changes = self.slopes(at_t0, entries) @ likely
        moves = self.whitening @ changes
        squares, directions = np.linalg.eigh(moves.T @ moves)
        kept = squares > LEADING**2
        #: (leading, residuals), with orthonormal rows.
        self.leading = (moves @ (directions[:, kept] / np.sqrt(squares[kept]))).T.astype(np.float32)
        self._leading_on_z = self._transposed @ self.leading.T
        #: The constraints' places in z. A positivity point that no PDF moves is left out.
        _, bounds, self.integrability = np.split(
            entries, len(entries) - np.array([positivity + integrability, integrability])
        )
        spread = np.linalg.norm(changes[bounds], axis=1)
        #: `spread` is the likely change of each positivity point, which serves as its unit.
        self.positivity, self.spread = bounds[spread > 0], spread[spread > 0]

    def targets(self, data: Floats) -> list[Target]:
        """Whiten several sets of data (M, N)."""
        differences = (data - self.compressed.predictions).T
        whitened = [
            self.chi2.whiten(n, differences[block.points]) for n, block in enumerate(self._blocks)
        ]
        v = np.vstack([basis.T @ w for w, basis in zip(whitened, self._bases, strict=True)])
        rests = (np.vstack(whitened) ** 2).sum(axis=0) - (v**2).sum(axis=0)
        return list(map(Target, v.T.astype(np.float32), rests))

    def predict(
        self, f: Floats, t: Floats, constants: Floats, is_linear: Mask
    ) -> tuple[Floats, Expansion]:
        """Return z, given f, the parameters t and the corrected `constants`, each (n, replicas).

        Where `is_linear` (replicas,) is true, z is taken to first order about t0.
        """
        tables, delta = self.compressed, (f - self.compressed.centre[:, None]).astype(np.float32)
        entries: tuple[Floats, ...] = ()
        if len(t):
            at = t.astype(np.float32), delta
            entries = self._entries.slopes(*at)
            delta = np.vstack([delta, self._entries.values(*at)])
        rows = constants + self._jacobian @ delta
        products: list[Floats] = []
        delta[:, is_linear] = 0
        for place, projection, forms in self._stacks():
            groups, rank, size, _ = forms.shape
            c = projection @ delta
            kc = (forms.reshape(groups, -1, rank) @ c).reshape(groups, rank, size, -1)
            rows[place] += np.einsum("grm,grsm->gsm", c, kc).reshape(groups * size, -1)
            products.append(kc)
        about = np.where(is_linear, constants, rows)
        top, bottom = rows[tables.numerators], about[tables.denominators]
        if is_linear.any():
            top -= about[tables.numerators] * (rows[tables.denominators] / bottom - 1)
        return top / bottom - tables.shifts[:, None], Expansion(about, products, entries)

    def slopes(self, at: Expansion, entries: Ints) -> Floats:
        """Return the slopes (entries, f) of a few entries of z."""
        rows = np.append(self.compressed.numerators[entries], self.compressed.denominators[entries])
        slopes = self._jacobian[rows]
        for (place, projection, _), kc in zip(self._stacks(), at.products, strict=False):
            (inside,) = np.nonzero((place.start <= rows) & (rows < place.stop))
            group, member = np.divmod(rows[inside] - place.start, kc.shape[2])
            slopes[inside] += 2 * (kc[group, :, member][:, None] @ projection[group])[:, 0]
        top, bottom = at.rows[rows].astype(np.float32).reshape(2, -1, 1)
        return np.asarray((slopes[: len(top)] - top / bottom * slopes[len(top) :]) / bottom)

    def slopes_of_sums(self, at: Expansion, factors: Floats) -> Floats:
        """Return the slopes (n, f) of the n sums of z, with these `factors` (z, n)."""
        rows = at.rows.astype(np.float32)[:, None]
        top, bottom = rows[self.compressed.numerators], rows[self.compressed.denominators]
        on_top = factors / bottom
        on_rows = self._to_numerators @ on_top - self._to_denominators @ (top / bottom * on_top)
        slopes = on_rows.T @ self._jacobian
        for (place, projection, _), kc in zip(self._stacks(), at.products, strict=True):
            groups, rank, size = kc.shape
            on_c = 2 * kc @ on_rows[place].reshape(groups, size, -1)
            slopes += on_c.reshape(groups * rank, -1).T @ projection.reshape(groups * rank, -1)
        return np.asarray(slopes)

    def leading_slopes(self, at: Expansion) -> Floats:
        """Return the slopes (leading, f) of the leading directions. They change slowly."""
        return self.slopes_of_sums(at, self._leading_on_z)

    def slopes_of_chi2(self, at: Expansion, residuals: Floats) -> Floats:
        """Return half the slopes (f,) of the sum of the squared `residuals`."""
        return np.asarray(self.slopes_of_sums(at, (self._transposed @ residuals)[:, None])[0])

    def chain_rule(self, at: Expansion, slopes: Floats) -> tuple[Floats, Floats]:
        """Turn the slopes above, which end with those in the response's entries, into f and t."""
        in_f, in_entries = np.hsplit(slopes, [len(self.compressed.centre)])
        if not at.entries:
            return in_f, in_entries
        through_f, through_t = (in_entries * each for each in at.entries)
        return in_f + through_f @ self._entries.projection, through_t @ self._entries.owners

    def _stacks(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield the rows of each stack of hadronic groups, with its P and k."""
        start = 0
        for projection, forms in zip(self._projections, self._forms, strict=True):
            groups, _, size, _ = forms.shape
            yield slice(start, start := start + groups * size), projection, forms
