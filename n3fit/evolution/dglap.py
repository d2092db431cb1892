"""DGLAP evolution, which takes a fitted PDF from Q0 to any other scale.

With the splitting functions P, the PDFs obey::

    ∂f_a(x, Q)/∂ln Q² = Σ_b ∫ dz/z P_ab(z, α_s(Q)) f_b(x/z, Q),     for z from x to 1,

and at each heavy quark's threshold they are matched to those with one more flavour.

`evolver` chooses a solver for a theory card, and every solver is an `Evolver`. The usual one is
HOPPET (arXiv:0804.3755, arXiv:2510.09310), which solves the equations exactly on a grid in x.
Theories that HOPPET cannot evolve use the matrices of eko, in `operator.py` and `computed.py`.
"""

import functools
import importlib
import math
import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat, starmap
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from n3fit.arrays import Floats, Ints
from n3fit.errors import InputError, OutOfRange
from n3fit.evolution.settings import (
    Q_MAX,
    Scale,
    beyond_hoppet,
    check_settings,
    require_eko,
    scale_at,
    standard_scales,
    thresholds,
)
from n3fit.files import muted_stderr
from n3fit.flavours import EVOLUTION, PARTON_IDS
from n3fit.resources import find_operator
from n3fit.theory import TheoryCard

#: In the evolution basis, QCD mixes flavours only within each of these lists of indices.
SECTORS = tuple(
    [EVOLUTION.index(name) for name in names.split()]
    for names in ("sng g t15 t24 t35", "v v15 v24 v35", "t3", "t8", "v3", "v8")
)
#: The spacing of HOPPET's grid in ln 1/x, and the order of its interpolation.
_STEP, _ORDER = 0.1, -6
#: HOPPET's partons are ours without the last, the photon.
_PARTONS = 13
#: The quickest way from HOPPET's lists of numbers to an array.
_as_bytes = struct.Struct(f"{_PARTONS}d").pack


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
    equations if it can, which takes a second, or else eko does, which can take hours.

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
        nodes, flavours = np.array(self.scales).T
        same_side = nodes[flavours == wanted.nf]
        if not (len(same_side) and same_side[0] <= q <= same_side[-1]):
            low, high = nodes[0], nodes[-1]
            raise OutOfRange(f"Evolution covers Q from {low:g} to {high:g} GeV, not {q:g} GeV.")
        return interpolation_in_q(nodes, flavours, wanted)

    @abstractmethod
    def _solve(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        """Return xf (M, len(scales), len(x), 14) at some of `self.scales`."""

    def _evolve_to(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        """Solve, and then put in what is known exactly, free of interpolation and rounding."""
        if partons.shape[1:] != (len(self.x), 14) or not np.isfinite(partons).all():
            raise InputError(f"Evolution needs finite values of shape (M, {len(self.x)}, 14).")
        values = self._solve(partons, scales)
        start = scale_at(self.theory, self.theory.q0)
        for index, scale in enumerate(scales):
            # The photon vanishes, and so does a quark below its threshold, unless it is fitted.
            heaviest = max(scale.nf, 4 if self.theory.IC else 3)
            values[:, index, :, [pid != 21 and abs(pid) > heaviest for pid in PARTON_IDS]] = 0
            if scale.nf == start.nf and math.isclose(scale.q, start.q, rel_tol=1e-9):
                values[:, index] = partons
        return values


def interpolation(nodes: Floats, points: Floats) -> Floats:
    """Return the matrix (points, nodes) of a quintic spline in the logarithm. It extrapolates."""
    spline = make_interp_spline(np.log(nodes), np.eye(len(nodes)), k=min(5, len(nodes) - 1))
    return spline(np.log(points))


def interpolation_in_q(nodes: Floats, flavours: Ints, scale: Scale) -> tuple[slice, Floats]:
    """Return the six of the ascending `nodes` that are nearest to `scale`, and their weights.

    PDFs and α_s jump at a threshold, so only nodes with the same number of `flavours` count.
    """
    same_side = np.flatnonzero(flavours == scale.nf)
    nearest = same_side[np.argsort(np.abs(np.log(nodes[same_side] / scale.q)), kind="stable")[:6]]
    near = slice(int(nearest.min()), int(nearest.max()) + 1)
    return near, interpolation(nodes[near], np.array([scale.q]))[0]


def _import_hoppet() -> Any:
    """Import HOPPET with Fortran's output unbuffered, or its banner would be printed at exit."""
    variable = "GFORTRAN_UNBUFFERED_PRECONNECTED"  # Fortran reads it once, as it is loaded.
    if variable in os.environ:
        return importlib.import_module("hoppet")
    os.environ[variable] = "y"
    try:
        return importlib.import_module("hoppet")
    finally:
        del os.environ[variable]


hoppet = _import_hoppet()


class HoppetEvolver(Evolver):
    """The exact solution. HOPPET is ready in about a second, so nothing is cached on disk."""

    method = f"HOPPET {hoppet.__version__}, exact"
    is_one_by_one = True

    def __init__(self, theory: TheoryCard, x: Floats, scales: Sequence[Scale]) -> None:
        super().__init__(theory, x, scales)
        ends = [theory.q0, Q_MAX, *(scale.q for scale in scales)]
        self._set_up = theory, float(x[0]), min(ends), max(ends)
        self._to_nodes = interpolation(x, np.array(_start_hoppet(*self._set_up)))
        self.alphas = np.array([hoppet.AlphaS(_off_threshold(theory, scale)) for scale in scales])

    def _solve(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        # Another evolver may have set HOPPET up for its theory meanwhile.
        nodes = _start_hoppet(*self._set_up)
        to_nodes, x = self._to_nodes, self.x.tolist()
        values = np.zeros((len(partons), len(scales), len(x), 14))
        for initial, evolved in zip(partons, values, strict=True):
            # HOPPET calls back for the PDF at each of its nodes, where we have it ready.
            by_node = dict(zip(nodes, (to_nodes @ initial[:, :_PARTONS]).tolist(), strict=True))
            hoppet.CachedEvolve(lambda node, _, by_node=by_node: by_node[node])
            for scale, at_scale in zip(scales, evolved, strict=True):
                at_scale[:, :_PARTONS] = self._read(x, scale)
        return values

    def _read(self, x: list[float], scale: Scale) -> Floats:
        """Return the xf (x, 13) that HOPPET has just evolved."""
        return on_nodes(hoppet.Eval, x, _off_threshold(self.theory, scale))


def on_nodes(function: Callable[..., list[float]], x: list[float], *arguments: float) -> Floats:
    """Return what one of HOPPET's functions gives for its partons at each x, as (x, 13)."""
    rows = map(function, x, *map(repeat, arguments))
    return np.frombuffer(b"".join(starmap(_as_bytes, rows))).reshape(len(x), _PARTONS)


def _off_threshold(theory: TheoryCard, scale: Scale) -> float:
    """Return Q, moved just off a threshold, since HOPPET infers the number of flavours from Q."""
    low, high = (0, *thresholds(theory), math.inf)[scale.nf - 3 : scale.nf - 1]
    return min(max(scale.q, low * (1 + 1e-9)), high * (1 - 1e-9))


@functools.lru_cache(maxsize=1)
def _start_hoppet(theory: TheoryCard, x_min: float, q_min: float, q_max: float) -> list[float]:
    """Prepare HOPPET, which holds one set-up at a time; return the x at which it takes a PDF."""
    q0, q_ref = (_off_threshold(theory, scale_at(theory, q)) for q in (theory.q0, theory.Qref))
    nodes: list[float] = []

    def record(x: float, _: float) -> list[float]:
        nodes.append(x)
        return [0.0] * _PARTONS

    _start_grid(replace(theory, alphas=0.0), x_min, q_min if q_min < theory.q0 else q0, q_max)
    hoppet.PreEvolve(theory.alphas, q_ref, theory.PTO + 1, 1.0, q0)
    hoppet.CachedEvolve(record)
    return nodes


@functools.lru_cache(maxsize=1)
def _start_grid(theory: TheoryCard, x_min: float, q_min: float, q_max: float) -> None:
    """Do the slow part of that, which replicas with different α_s share."""
    never = (1e10, 1e11, 1e12)  # the masses of quarks that do not become active
    y_max, scheme = math.ceil(-math.log(x_min)), hoppet.factscheme_MSbar
    # This hides HOPPET's banner. The .info file of an exported set credits HOPPET instead.
    with muted_stderr():
        if theory.mc:
            hoppet.SetPoleMassVFN(*map(min, thresholds(theory), never))
        else:
            hoppet.SetFFN(theory.MaxNfPdf)
        hoppet.StartExtended(y_max, _STEP, q_min, q_max, _STEP / 4, theory.PTO + 1, _ORDER, scheme)
