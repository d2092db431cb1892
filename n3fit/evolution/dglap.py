"""DGLAP evolution, which takes a fitted PDF from Q0 to any other scale.

With the splitting functions P, the PDFs obey::

    ∂f_a(x, Q)/∂ln Q² = Σ_b ∫ dz/z P_ab(z, α_s(Q)) f_b(x/z, Q),     for z from x to 1,

and at each heavy quark's threshold they are matched to those with one more flavour. Helicity
distributions have splitting functions of their own, and with QED the photon is one of the partons.

`evolver` chooses a solver for a theory card, and every solver is an `Evolver`. The usual one is
HOPPET (arXiv:0804.3755, arXiv:2510.09310), which solves the equations exactly on a grid in x.
Theories that HOPPET cannot evolve use the matrices of eko, in `operator.py` and `computed.py`.
"""

import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat, starmap
from pathlib import Path

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError, OutOfRange
from n3fit.evolution.hoppet_state import (
    PHOTON,
    QCD_PARTONS,
    QED_PARTONS,
    hoppet,
    off_threshold,
    run_hoppet,
    start_hoppet,
)
from n3fit.evolution.settings import (
    Q_MAX,
    Scale,
    beyond_hoppet,
    check_settings,
    require_eko,
    scale_at,
    standard_scales,
)
from n3fit.flavours import EVOLUTION, PARTON_IDS
from n3fit.resources import find_operator
from n3fit.theory import TheoryCard, polynomial_through

#: In the evolution basis, QCD mixes flavours only within each of these lists of indices.
SECTORS = tuple(
    [EVOLUTION.index(name) for name in names.split()]
    for names in ("sng g t15 t24 t35", "v v15 v24 v35", "t3", "t8", "v3", "v8")
)
#: QED mixes all the q + q̄ with the gluon and the photon, and all the q − q̄ with each other.
QED_SECTORS = tuple(
    [index for index, name in enumerate(EVOLUTION) if name.startswith("v") == is_valence]
    for is_valence in (False, True)
)


def evolver(
    theory: TheoryCard,
    x: Floats,
    operator_file: Path | None = None,
    *,
    scales: Sequence[Scale] | None = None,
    cores: int = 1,
    compute: bool = True,
) -> "Evolver":
    """Prepare the evolution of a theory.

    A precomputed operator is used if one is given or installed. Otherwise HOPPET solves the
    equations if it can, which takes seconds, or else eko does, which can take hours.

    Args:
        theory: The theory's card, from `n3fit.theory.read_card`.
        x: The ascending nodes on which the PDFs will be given. They end at 1.
        operator_file: An archive of eko's, in place of an installed `eko_<id>.tar`.
        scales: The ascending scales to solve for, by default those of an exported set. A
            precomputed operator has its own.
        cores: The number of processes that eko may use.
        compute: If false, raise an `InputError` rather than start a computation with eko.

    Returns:
        The `Evolver`.

    Example:
        Between Q0 and 100 GeV, a PDF that has only gluons radiates up quarks:

        >>> from n3fit.theory import read_card
        >>> from n3fit.xgrids import EXPORT_X as x
        >>> at_q0 = np.zeros((1, len(x), 14))
        >>> at_q0[0, :, PARTON_IDS.index(21)] = 6 * (1 - x) ** 5
        >>> xf = evolver(read_card(90000001), x).at(at_q0, 100.0)
        >>> print(f"{np.interp(0.01, x, xf[0, :, PARTON_IDS.index(2)]):.1f}")
        0.6
    """
    check_settings(theory)
    require_eko(theory, operator_file)
    # eko is optional, so the modules that use it are imported only when they are needed.
    file = operator_file or find_operator(theory.id)
    if file:
        from n3fit.evolution.gaps import without_gaps
        from n3fit.evolution.operator import OperatorEvolver, read_operator

        return without_gaps(OperatorEvolver(theory, x, read_operator(Path(file), theory)), file)
    scales = scales or standard_scales(theory)
    if beyond_hoppet(theory) is None:
        return HoppetEvolver(theory, x, scales)
    from n3fit.evolution.computed import compute_operator
    from n3fit.evolution.operator import OperatorEvolver

    return OperatorEvolver(theory, x, compute_operator(theory, scales, cores, compute=compute))


class Evolver(ABC):
    """Evolves PDFs from a theory's Q0. `evolver` makes one, and has an example.

    Its methods take M PDFs at once, as `partons`: the values xf (M, len(x), 14) at Q0, with the
    flavours in the order of `n3fit.flavours.PARTONS`.
    """

    #: α_s at each of `scales`.
    alphas: Floats
    #: The program and the kind of solution, in words.
    method: str
    #: Whether it solves for each PDF alone, so that a batch takes as long as its parts.
    is_one_by_one = False

    def __init__(self, theory: TheoryCard, x: Floats, scales: Sequence[Scale]) -> None:
        self.theory, self.x = theory, x
        #: Ascending. A threshold occurs twice, once for each side.
        self.scales = tuple(scales)
        self._scale_columns = np.array(self.scales).T

    def evolve(self, partons: Floats) -> Floats:
        """Return xf (M, len(scales), len(x), 14) at all of `scales`."""
        return self._evolve_to(partons, self.scales)

    def at(self, partons: Floats, q: float) -> Floats:
        """Return xf (M, len(x), 14) at any Q in GeV, interpolated from the nearest `scales`."""
        near, weights = self.weights_at(q)
        return np.tensordot(weights, self._evolve_to(partons, self.scales[near]), axes=(0, 1))

    def weights_at(self, q: float) -> tuple[slice, Floats]:
        """Tell how to interpolate to Q, in GeV, from values that are tabulated at `scales`.

        Returns:
            A slice of `scales`, and one weight for each scale in it.
        """
        wanted = scale_at(self.theory, q)
        nodes, flavours = self._scale_columns
        same_side = nodes[flavours == wanted.nf]
        if not (len(same_side) and same_side[0] <= q <= same_side[-1]):
            low, high = nodes[0], nodes[-1]
            raise OutOfRange(f"Evolution covers Q from {low:g} to {high:g} GeV, not {q:g} GeV.")
        return interpolation_in_q(nodes, flavours, wanted)

    def weights_matrix(self, q: Floats) -> Floats:
        """Return the weights of `weights_at` for many Q, as a matrix (len(q), len(scales))."""
        matrix = np.zeros((len(q), len(self.scales)))
        for row, scale in zip(matrix, q.tolist(), strict=True):
            near, weights = self.weights_at(scale)
            row[near] = weights
        return matrix

    @abstractmethod
    def _solve(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        """Return xf (M, len(scales), len(x), 14) at some of `self.scales`."""

    def _evolve_to(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        """Solve, and then put in what is known exactly, free of interpolation and rounding."""
        if partons.shape[1:] != (len(self.x), 14) or not np.isfinite(partons).all():
            raise InputError(f"Evolution needs finite values of shape (M, {len(self.x)}, 14).")
        if not self.theory.QED and partons[..., -1].any():
            raise InputError(
                f"These PDFs have a photon, which theory {self.theory.id} cannot evolve, since it "
                "has QED: 0. Use a theory with QED."
            )
        values = self._solve(partons, scales)
        start = scale_at(self.theory, self.theory.q0)
        for index, scale in enumerate(scales):
            # A quark vanishes below its threshold, unless it is fitted.
            heaviest = max(scale.nf, 4 if self.theory.IC else 3)
            values[:, index, :, [heaviest < abs(pid) <= 6 for pid in PARTON_IDS]] = 0
            if scale.nf == start.nf and math.isclose(scale.q, start.q, rel_tol=1e-9):
                values[:, index] = partons
        return values


def interpolation(nodes: Floats, points: Floats) -> Floats:
    """Return the matrix (points, nodes) of a quintic spline in the logarithm. It extrapolates."""
    from scipy.interpolate import make_interp_spline  # It takes a tenth of a second.

    spline = make_interp_spline(np.log(nodes), np.eye(len(nodes)), k=min(5, len(nodes) - 1))
    return spline(np.log(points))


def interpolation_in_q(nodes: Floats, flavours: Ints, scale: Scale) -> tuple[slice, Floats]:
    """Return the six of the ascending `nodes` that are nearest to `scale`, and their weights.

    PDFs and α_s jump at a threshold, so only nodes with the same number of `flavours` count.
    """
    same_side = np.flatnonzero(flavours == scale.nf)
    nearest = same_side[np.argsort(np.abs(np.log(nodes[same_side] / scale.q)), kind="stable")[:6]]
    near = slice(int(nearest.min()), int(nearest.max()) + 1)
    # The value at Q is the constant term of a polynomial in ln(node/Q).
    return near, polynomial_through(np.log(nodes[near] / scale.q))[0]


class HoppetEvolver(Evolver):
    """The exact solution. HOPPET is ready within seconds, so nothing is cached on disk."""

    method = f"HOPPET {hoppet.__version__}, exact"
    is_one_by_one = True

    def __init__(self, theory: TheoryCard, x: Floats, scales: Sequence[Scale]) -> None:
        super().__init__(theory, x, scales)
        ends = [theory.q0, Q_MAX, *(scale.q for scale in scales)]
        self._set_up = theory, float(x[0]), min(ends), max(ends)
        self._to_nodes = interpolation(x, np.array(start_hoppet(*self._set_up)))
        self.alphas = np.array([hoppet.AlphaS(off_threshold(theory, scale)) for scale in scales])
        if theory.QED:
            # HOPPET's α is fixed. If it evolves γ/r, the quarks radiate γ as they do with r α.
            self._ratio = theory.alphaqed / hoppet.AlphaQED(theory.Qedref or theory.Qref)
            self.method += ", with QED at the orders alpha and alpha alpha_s"

    def _solve(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        # Another evolver may have set HOPPET up for its theory meanwhile.
        nodes, x = start_hoppet(*self._set_up), self.x.tolist()
        values = np.zeros((len(partons), len(scales), len(x), 14))
        for initial, evolved in zip(partons, values, strict=True):
            # HOPPET calls back for the PDF at each of its nodes, where we have it ready.
            rows = (self._to_nodes @ self._in_hoppets_order(initial)).tolist()
            run_hoppet(self.theory, partial(_look_up, dict(zip(nodes, rows, strict=True))))
            for scale, at_scale in zip(scales, evolved, strict=True):
                xf = self._read(x, scale)
                at_scale[:, :QCD_PARTONS] = xf[:, :QCD_PARTONS]
                if self.theory.QED:
                    at_scale[:, -1] = self._ratio * xf[:, PHOTON]
        return values

    def _in_hoppets_order(self, partons: Floats) -> Floats:
        if not self.theory.QED:
            return partons[:, :QCD_PARTONS]
        xf = np.zeros((len(partons), QED_PARTONS))
        xf[:, :QCD_PARTONS], xf[:, PHOTON] = partons[:, :-1], partons[:, -1] / self._ratio
        return xf

    def _read(self, x: list[float], scale: Scale) -> Floats:
        """Return the xf (x, HOPPET's partons) that it has just evolved."""
        return on_nodes(hoppet.Eval, x, off_threshold(self.theory, scale))


def _look_up(by_node: dict[float, list[float]], node: float, _: float) -> list[float]:
    return by_node[node]


def on_nodes(function: Callable[..., list[float]], x: list[float], *arguments: float) -> Floats:
    """Return what one of HOPPET's functions gives for its partons at each x, as (x, partons)."""
    rows = list(map(function, x, *map(repeat, arguments)))
    # This is the quickest way from lists of numbers to an array.
    as_bytes = struct.Struct(f"{len(rows[0])}d").pack
    return np.frombuffer(b"".join(starmap(as_bytes, rows))).reshape(len(x), -1)
