"""The evolution from Q0 to any scale, as a matrix that acts on xf at the nodes of a table.

Evolution is linear, so the matrix is found by evolving each node's interpolating polynomial, with
the solver that an export uses. Flavours of different sectors do not mix, so one *run* of the solver
evolves one flavour of every sector at once. QED tells the quarks apart by their charges, and leaves
only two sectors: the valence distributions, and all the rest with the photon.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import solve_ivp

from n3fit.arrays import Floats, Ints
from n3fit.building.card import TheoryFile
from n3fit.building.quadrature import DENSE, FINE, TABLE_X_MIN, USUAL
from n3fit.cache import cache_key, cached
from n3fit.errors import InputError
from n3fit.evolution import (
    QED_SECTORS,
    SECTORS,
    Evolver,
    Scale,
    evolver,
    interpolation_in_q,
    scale_at,
)
from n3fit.evolution.expanded import ExpandedEvolver
from n3fit.flavours import EVOLUTION, EVOLUTION_FROM_PARTONS, PARTONS_FROM_EVOLUTION
from n3fit.pdf.coupling import beta_coefficients
from n3fit.theory import FKTable, TheoryCard

#: The PDF vanishes at the last node, x = 1.
INPUT_X = DENSE.x[:-1]
_PHOTON = EVOLUTION.index("photon")


@dataclass(frozen=True)
class EvolutionKernel:
    """The evolution of a theory, tabulated at the scales of its `Evolver`."""

    #: Q in GeV, the number of flavours and α_s, each (scales,). A threshold occurs twice.
    q: Floats
    nf: Ints
    couplings: Floats
    #: (flavours,): the independent flavours at Q0, as indices of `EVOLUTION`, and their runs.
    flavours: Ints
    runs: Ints
    #: (scales, runs, 14, FINE, INPUT_X): the evolved xf, in the evolution basis.
    values: Floats
    #: The perturbative order; 0 is LO.
    order: int

    def covers(self, q: float) -> bool:
        """Return whether Q is within the tabulated scales."""
        return bool(self.q[0] * (1 - 1e-9) <= q <= self.q[-1])

    def active(self, q: float) -> int:
        """Return the number of active flavours: on a threshold, the higher."""
        return int(self.nf[max(int(np.searchsorted(self.q, q, side="right")) - 1, 0)])

    def alphas(self, q: float) -> float:
        """Return α_s(Q). Its inverse is interpolated, which is nearly linear in ln Q."""
        if q < self.q[0] * (1 - 1e-9):
            return run_coupling(self.couplings[0], q / self.q[0], self.nf[0], self.order)
        near, weights = self._near(q)
        return float(1 / (weights @ (1 / self.couplings[near])))

    def to_q0(self, rows: Floats, q: float) -> Floats:
        """Turn rows (n, 14, FINE) on the partons' xf at Q into rows (n, flavours, INPUT_X)."""
        rotated = np.einsum("npx,pe->enx", rows, PARTONS_FROM_EVOLUTION)
        return self._by_flavour(rotated @ self._interpolated(q))

    def at(self, q: float, x: Floats) -> Floats:
        """Return the partons' xf (14, x) at Q, as rows (14, x, flavours, INPUT_X)."""
        by_run = FINE.matrix(x) @ self._interpolated(q)
        return self._by_flavour(np.einsum("ae,penx->peanx", PARTONS_FROM_EVOLUTION, by_run))

    def fk_table(self, rows: Floats) -> FKTable:
        """Return rows (bins, flavours, INPUT_X) as a table on the usual nodes."""
        coarser = USUAL.matrix(INPUT_X)[:, :-1]
        return FKTable(USUAL.x[:-1], self.flavours[:, None], rows @ coarser)

    def _interpolated(self, q: float) -> Floats:
        near, weights = self._near(q)
        return np.tensordot(weights, self.values[near], axes=1)

    def _by_flavour(self, by_run: Floats) -> Floats:
        """Turn (runs, 14, ..., x) into (..., flavours, x), summing each flavour's sector."""
        mixing = QED_SECTORS if _PHOTON in self.flavours else SECTORS
        sectors = [sector for flavour in self.flavours for sector in mixing if flavour in sector]
        pairs = zip(self.runs, sectors, strict=True)
        return np.stack([by_run[run, sector].sum(axis=0) for run, sector in pairs], axis=-2)

    def _near(self, q: float) -> tuple[slice, Floats]:
        return interpolation_in_q(self.q, self.nf, Scale(q, self.active(q)))


def run_coupling(alphas: float, ratio: float, nf: int, order: int) -> float:
    """Return α_s at `ratio` times its scale, with the same flavours. It is NaN past a pole."""
    if ratio == 1:
        return alphas
    slope = -np.polynomial.Polynomial([0, 0, *beta_coefficients(nf)[: order + 1]])
    solution = solve_ivp(lambda _, a: slope(a), (0, np.log(ratio**2)), [alphas], rtol=1e-8, atol=0)
    return float(solution.y[0, -1]) if solution.success else np.nan


def load_kernel(
    theory: TheoryFile, cores: int = 1, *, varied: bool = True, polarised: bool = False
) -> EvolutionKernel:
    """Return a theory's kernel, which is cached. Without `varied`, XIF counts as 1."""
    # Theories that evolve alike share an entry.
    central = replace(theory.central_evolution(polarised=polarised), id=theory.evolves_as)
    idle = dict.fromkeys(("FNS", "n3lo_cf_variation"))
    settings = central.recorded() | idle | {"id": theory.operator_digest}
    key, classes = cache_key(settings), [EvolutionKernel]
    kernel = cached("evolution", key, lambda: _evolve(central, cores), classes)
    if not (varied and theory.card.varies_evolution):
        return kernel
    xif = theory.card.XIF
    return cached("evolution", cache_key(key, xif), lambda: _expand(kernel, central, xif), classes)


def _evolve(theory: TheoryCard, cores: int) -> EvolutionKernel:
    solver = evolver(theory, FINE.x, cores=cores)
    quarks = max(scale_at(theory, theory.q0).nf, 3 + theory.IC)
    flavours, runs, directions = _runs(quarks, QED_SECTORS if theory.QED else SECTORS)
    # Evolution looks only towards larger x, but its splines feel a step just below the first node.
    basis = DENSE.matrix(FINE.x.clip(TABLE_X_MIN / 2))[:, :-1]
    values = _evolved(solver, directions[:, :, None, None] * basis)
    q, nf = map(np.array, zip(*solver.scales, strict=True))
    return EvolutionKernel(q, nf, solver.alphas, flavours, runs, values, theory.PTO)


def _expand(kernel: EvolutionKernel, theory: TheoryCard, xif: float) -> EvolutionKernel:
    """Return the kernel of `ModSV: expanded`, given that of the central scales."""
    if not kernel.alphas(xif * theory.q0) < 1:
        raise InputError(
            f"With XIF = {xif:g}, α_s is above 1 at {xif * theory.q0:g} GeV. Raise Q0, or use "
            "ModSV: unvaried."
        )
    values = np.empty_like(kernel.values)
    for nf in np.unique(kernel.nf).tolist():
        (places,) = np.nonzero(kernel.nf == nf)
        q, alphas = kernel.q[places].tolist(), float(kernel.couplings[places[0]])
        solver = ExpandedEvolver(replace(theory, XIF=xif), FINE.x, q, nf, alphas)
        values[places] = _evolved(solver, kernel.values[places[0]])
    return replace(kernel, values=values)


def _evolved(solver: Evolver, first: Floats) -> Floats:
    """Turn xf (runs, 14, FINE, INPUT_X), in the evolution basis, into those at each scale."""
    values = np.empty((len(solver.scales), *first.shape))
    for run, xf in enumerate(first):
        evolved = solver.evolve(xf.T @ PARTONS_FROM_EVOLUTION.T)
        values[:, run] = (evolved @ EVOLUTION_FROM_PARTONS.T).transpose(1, 3, 2, 0)
    return values


def _runs(quarks: int, sectors: Sequence[list[int]]) -> tuple[Ints, Ints, Floats]:
    """Return the flavours that `quarks` make, the run of each, and the runs' inputs (runs, 14)."""
    absent = [str(n * n - 1) for n in range(quarks + 1, 7)]
    flavours, runs, directions = [], [], np.zeros((len(sectors[0]), 14))
    for sector in sectors:
        # Without the heavy quarks, their T equals Σ and their V equals V.
        copies = [index for index in sector if EVOLUTION[index][1:] in absent]
        directions[0, copies] = 1
        # So Σ and V must be in the first run, and the photon comes last.
        others = sorted(set(sector) - set(copies), key=lambda index: (index == _PHOTON, index))
        for run, flavour in enumerate(others):
            directions[run, flavour] = 1
            flavours.append(flavour)
            runs.append(run)
    return np.array(flavours), np.array(runs), directions[: max(runs) + 1]
