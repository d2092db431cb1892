"""From the unit cube to the pair's mass, the decay angle and the pair's rapidity."""

from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.building.drell_yan.definition import DrellYan, Variable

DIM = 3


class Points(NamedTuple):
    """Those that pass the cuts and lie in a bin."""

    #: Their places among the cube's points.
    kept: Ints
    bins: Ints
    mass: Floats
    #: The fermion's, to the beam, in the pair's rest frame.
    cosine: Floats
    #: (2, n)
    x: Floats
    #: dx₁ dx₂ dcosθ per volume of the cube.
    jacobian: Floats


class PhaseSpace:
    """Ranges are mapped out where that is simple, and the flow learns the rest."""

    def __init__(self, what: DrellYan, boson: float, width: float) -> None:
        self._what = what
        low, high = what.masses
        peak = np.sqrt(
            np.maximum(boson**2 + boson * width * np.tan(np.linspace(-1.55, 1.55, 99)), 0)
        )
        nodes = np.geomspace(low, high, 100)
        if what.process != "photon":
            nodes = np.union1d(nodes, peak[(peak > low) & (peak < high)])
        # Each interval gets the same share of points, so they gather on the peak.
        self._masses = nodes

    def __call__(self, cube: Floats) -> Points:
        what, steps = self._what, len(self._masses) - 1
        place = np.minimum((cube[:, 0] * steps).astype(int), steps - 1)
        widths = np.diff(self._masses)[place]
        mass = self._masses[place] + (cube[:, 0] * steps - place) * widths
        reach = np.sqrt(np.maximum(1 - (2 * max(what.range("pt")[0], 0) / mass) ** 2, 0))
        cosine = reach * (2 * cube[:, 1] - 1)
        # The first charged lepton is the fermion, but for W⁺, where that is the neutrino.
        signs = {"W+": [-1], "W-": [1]}.get(what.process, [1, -1])
        offsets = np.outer(signs, np.arctanh(cosine))

        most = np.log(what.sqrts / mass)
        low, high = np.maximum(-most, what.rapidities[0]), np.minimum(most, what.rapidities[1])
        for offset, limits in zip(offsets, (what.range, what.cut), strict=False):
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
        for name in what.cuts:
            least, greatest = what.cut(name)
            passed &= ((variables[name] >= least) & (variables[name] < greatest)).all(axis=0)
        for name, edges in what.binning.items():
            index = np.searchsorted(edges, variables[name][0], "right") - 1
            passed &= (index >= 0) & (index < len(edges) - 1)
            bins = bins * (len(edges) - 1) + index
        x = mass / what.sqrts * np.exp(np.outer([1, -1], rapidity))
        jacobian = 2 * mass / what.sqrts**2 * steps * widths * 2 * reach * (high - low)
        kept = np.flatnonzero(passed)
        return Points(kept, *(each[..., kept] for each in (bins, mass, cosine, x, jacobian)))
