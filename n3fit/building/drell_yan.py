"""Drell–Yan production at leading order: its channels, cross sections and phase space.

For massless quarks and one lepton flavour, the partonic cross section is::

    dσ/dcosθ = ŝ/(384π) [(|G_LL|² + |G_RR|²)(1 + cosθ)² + (|G_LR|² + |G_RL|²)(1 − cosθ)²].

θ lies between the quark and the outgoing fermion. For each pair of chiralities of the quark and
the lepton, G sums couplings times propagators over the bosons that are exchanged.
"""

import itertools
from collections import defaultdict
from typing import NamedTuple, TypeAlias

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.building.card import BuildCard
from n3fit.building.definitions import ISOSPIN_PARTNERS, DrellYan, Variable

#: The factor of each pair of partons, from the beam and the target. Both are those of protons.
Channel: TypeAlias = dict[tuple[int, int], float]

PICOBARNS = 0.3893794e9  # per GeV⁻²
#: In GeV.
Z_WIDTH, W_WIDTH = 2.4955, 2.085
UP, DOWN = (2, 4), (1, 3, 5)
#: The dimension of the phase space: the pair's mass, the decay angle and the pair's rapidity.
DIM = 3


def pole(card: BuildCard, dy: DrellYan) -> tuple[float, float]:
    """Return the boson's mass and width."""
    return (card.MW, dy.width or W_WIDTH) if dy.is_w else (card.MZ, dy.width or Z_WIDTH)


def channels(card: BuildCard, dy: DrellYan) -> list[Channel]:
    """Return two channels for each kind of quark: with the quark in the beam, and in the target."""
    if dy.is_w:
        ckm = zip(itertools.product(UP, DOWN), np.square(card.CKM), strict=False)
        kinds = [{(u, -d) if dy.process == "W+" else (d, -u): v for (u, d), v in ckm if v}]
    else:
        kinds = [{(q, -q): 1.0 for q in quarks} for quarks in (UP, DOWN)]
    return [
        _on_target(channel, dy.target)
        for kind in kinds
        for channel in (kind, {(b, a): factor for (a, b), factor in kind.items()})
    ]


def cross_sections(
    card: BuildCard, dy: DrellYan, mass: Floats, cosine: Floats, shift: float
) -> Floats:
    """Return dσ/dcosθ in pb (channels, n). `cosine` is between the fermion and the beam."""
    s, (boson, width) = mass**2, pole(card, dy)
    coupling, shifted = 4 * np.sqrt(2) * card.GF * boson**2, boson + shift
    propagator = coupling / (s - shifted**2 + 1j * shifted * width)
    # For each kind of quark, the sums of |G|² over equal and over opposite chiralities.
    if dy.is_w:
        kinds = [(abs(propagator / 2) ** 2, 0 * s)]
    else:
        on_shell = 1 - (card.MW / card.MZ) ** 2
        alpha = dy.alpha or np.sqrt(2) * card.GF * card.MW**2 * on_shell / np.pi
        lepton, kinds = np.array([-0.5, 0]) + card.SIN2TW, []
        for charge, isospin in ((2 / 3, 0.5), (-1 / 3, -0.5)):
            quark = np.array([isospin, 0]) - charge * card.SIN2TW
            weak = np.multiply.outer(np.outer(quark, lepton), propagator) * (dy.process == "Z")
            squares = abs(weak - 4 * np.pi * alpha * charge / s) ** 2
            kinds.append((squares[0, 0] + squares[1, 1], squares[0, 1] + squares[1, 0]))
    shapes = [
        same * (1 + side * cosine) ** 2 + opposite * (1 - side * cosine) ** 2
        for same, opposite in kinds
        for side in (1, -1)
    ]
    return np.asarray(PICOBARNS * s / (384 * np.pi) * np.array(shapes))


def _on_target(channel: Channel, target: str | float) -> Channel:
    """Express the target's partons by the proton's, through charge conjugation or isospin."""
    if isinstance(target, str):
        return {(beam, -other): factor for (beam, other), factor in channel.items()}
    mixed: Channel = defaultdict(float)
    for (beam, other), factor in channel.items():
        mixed[beam, other] += factor * target
        mixed[beam, ISOSPIN_PARTNERS.get(other, other)] += factor * (1 - target)
    return {pair: factor for pair, factor in mixed.items() if factor}


class PhaseSpacePoints(NamedTuple):
    """The n points that pass the cuts and lie in a bin."""

    #: Their indices among the points of the unit cube.
    kept: Ints
    bins: Ints
    mass: Floats
    #: cosθ between the fermion and the beam, in the pair's rest frame.
    cosine: Floats
    #: x₁ and x₂, as (2, n).
    x: Floats
    #: dx₁ dx₂ dcosθ per volume of the cube.
    jacobian: Floats


class PhaseSpace:
    """Maps the unit cube, following the peak and the simple cuts; sampling adapts to the rest."""

    def __init__(self, dy: DrellYan, boson: float, width: float) -> None:
        self._dy = dy
        low, high = dy.masses
        # Each interval gets the same share of points, so they gather on the Breit–Wigner peak.
        self._masses = np.geomspace(low, high, 100)
        if dy.process != "photon":
            squares = boson**2 + boson * width * np.tan(np.linspace(-1.55, 1.55, 99))
            peak = np.sqrt(np.maximum(squares, 0))
            self._masses = np.union1d(self._masses, peak[(peak > low) & (peak < high)])

    def __call__(self, cube: Floats) -> PhaseSpacePoints:
        dy, steps = self._dy, len(self._masses) - 1
        place = np.minimum((cube[:, 0] * steps).astype(int), steps - 1)
        widths = np.diff(self._masses)[place]
        mass = self._masses[place] + (cube[:, 0] * steps - place) * widths
        reach = np.sqrt(np.maximum(1 - (2 * max(dy.range("pt")[0], 0) / mass) ** 2, 0))
        cosine = reach * (2 * cube[:, 1] - 1)
        # The first charged lepton is the fermion, but for W⁺, where that is the neutrino.
        signs = {"W+": [-1], "W-": [1]}.get(dy.process, [1, -1])
        offsets = np.outer(signs, np.arctanh(cosine))

        most = np.log(dy.sqrts / mass)
        low, high = np.maximum(-most, dy.rapidities[0]), np.minimum(most, dy.rapidities[1])
        for offset, limits in zip(offsets, (dy.range, dy.cut), strict=False):
            (least, greatest), size = limits("eta"), limits("abs_eta")[1]
            low = np.maximum(low, max(least, -size) - offset)
            high = np.minimum(high, min(greatest, size) - offset)
        rapidity = low + cube[:, 2] * (high - low)

        variables: dict[Variable, Floats] = {
            "mass": mass[None],
            "rapidity": rapidity[None],
            "abs_rapidity": abs(rapidity)[None],
            "eta": rapidity + offsets,
            "abs_eta": abs(rapidity + offsets),
            "pt": mass[None] / 2 * np.sqrt(1 - cosine**2),
        }
        passed, bins = high > low, np.zeros(len(cube), dtype=int)
        for name in dy.cuts:
            least, greatest = dy.cut(name)
            passed &= ((variables[name] >= least) & (variables[name] < greatest)).all(axis=0)
        for name, edges in dy.binning.items():
            index = np.searchsorted(edges, variables[name][0], "right") - 1
            passed &= (index >= 0) & (index < len(edges) - 1)
            bins = bins * (len(edges) - 1) + index
        x = mass / dy.sqrts * np.exp(np.outer([1, -1], rapidity))
        jacobian = 2 * mass / dy.sqrts**2 * steps * widths * 2 * reach * (high - low)
        kept = np.flatnonzero(passed)
        arrays = (array[..., kept] for array in (bins, mass, cosine, x, jacobian))
        return PhaseSpacePoints(kept, *arrays)
