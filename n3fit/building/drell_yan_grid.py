"""Filling a PineAPPL grid for Drell–Yan production, by Monte Carlo.

The sampler learns the cross section with each bin divided by its size. Points that are drawn
from it then give all the bins about the same relative precision.
"""

import itertools
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pineappl import boc
from pineappl.interpolation import Interp, MappingMethod, ReweightingMethod
from pineappl.pids import PidBasis
from scipy.stats import qmc

from n3fit.arrays import Floats
from n3fit.building.card import BuildCard
from n3fit.building.definitions import DrellYan
from n3fit.building.drell_yan import (
    DIM,
    PhaseSpace,
    PhaseSpacePoints,
    channels,
    cross_sections,
    pole,
)
from n3fit.building.grids import empty_grid
from n3fit.errors import InputError
from n3fit.flavours import PARTON_IDS
from n3fit.pdf.member import find_member
from n3fit.resources import embedded_folder
from n3fit.sampling import Sampler
from n3fit.theory import ORDER_KEY, read_grid

ERRORS_KEY = "n3fit_relative_errors"
#: Points to find each bin's size, and to train the sampler.
PILOT, TRAINING = 2**18, 2**17
#: The points in a batch, and the limits on the number of batches. Each batch is one scrambled
#: Sobol sequence, and their scatter gives the error.
BATCH, FEWEST, MOST = 2**16, 8, 128
X_NODES = 50


class _Integrand:
    """The cross section with a stand-in PDF, which only steers the sampling."""

    def __init__(self, card: BuildCard, dy: DrellYan) -> None:
        self.card, self.dy = card, dy
        self.channels = channels(card, dy)
        self.space = PhaseSpace(dy, *pole(card, dy))
        self._x = np.append(np.geomspace(1e-7, 0.1, 100, endpoint=False), np.linspace(0.1, 1, 90))
        scale = np.clip(pole(card, dy)[0], max(dy.masses[0], 2), max(dy.masses[1], 2))
        xf = find_member(embedded_folder() / "pdfs" / "n3fit_dis_t0").partons(self._x, float(scale))
        # Where it vanishes other PDFs need not, and points must still go there.
        self._xf = abs(xf) + 1e-3 * (1 - self._x[:, None]) ** 4 + 1e-9

    def weights(self, points: PhaseSpacePoints, shift: float = 0.0) -> Floats:
        """Return what multiplies each channel's f(x₁) f(x₂), as (channels, n)."""
        sigma = cross_sections(self.card, self.dy, points.mass, points.cosine, shift)
        return sigma * points.jacobian

    def values(self, points: PhaseSpacePoints) -> Floats:
        """Return the integrand (n,), summed over the channels."""
        ids = {pid for channel in self.channels for pair in channel for pid in pair}
        logs, nodes = np.log(points.x), np.log(self._x)
        xf = {pid: np.interp(logs, nodes, self._xf[:, PARTON_IDS.index(pid)]) for pid in ids}
        lumis = [sum(v * xf[a][0] * xf[b][1] for (a, b), v in c.items()) for c in self.channels]
        return np.asarray((self.weights(points) * lumis).sum(axis=0) / points.x.prod(axis=0))


def drell_yan_grid(card: BuildCard, dy: DrellYan) -> Any:
    """Return the filled grid. The same definition always takes the same points."""
    integrand, rng = _Integrand(card, dy), np.random.default_rng(1)
    sampler, grid, totals = _trained(integrand, rng), _empty_grid(integrand), []
    while True:
        points, total = _batch(integrand, sampler, rng)
        totals.append(total)
        scales = np.full(len(points.mass), dy.scale) if dy.scale else points.mass
        kinematics, bins = np.vstack([scales**2, points.x]).T.tolist(), (points.bins + 0.5).tolist()
        for channel, weights in enumerate(integrand.weights(points, dy.mass_shift)):
            grid.fill_array(0, bins, channel, kinematics, weights.tolist())
        if len(totals) == MOST or (len(totals) >= FEWEST and _errors(totals).max() <= dy.precision):
            break
    errors = np.where(np.sum(totals, axis=0), _errors(totals), np.nan)
    grid.scale_by_bin((np.full(dy.bins, dy.k_factors) / len(totals)).tolist())
    limits = list(map(list, itertools.product(*map(itertools.pairwise, dy.binning.values()))))
    widths = [math.prod(b - a for a, b in box) if dy.differential else 1.0 for box in limits]
    grid.set_bwfl(boc.BinsWithFillLimits.from_limits_and_normalizations(limits, widths))
    grid.optimize()
    metadata = {
        "description": f"{dy.process} production at {dy.sqrts:g} GeV, at {dy.accuracy}",
        "y_unit": "pb",
        **{f"x{n}_label": name for n, name in enumerate(dy.binning, 1)},
        "n3fit_definition": dy.model_dump_json(),
        ORDER_KEY: dy.accuracy,
        ERRORS_KEY: " ".join(f"{error:.2g}" for error in errors),
    }
    for key, text in metadata.items():
        grid.set_metadata(key, text)
    return grid


def accuracy_note(path: Path, dy: DrellYan) -> str:
    """Say how far a grid, or its FK table, can be trusted."""
    errors = np.array(read_grid(path).metadata[ERRORS_KEY].split(), float)
    note = f"{dy.accuracy}; Monte Carlo errors are up to {np.nanmax(errors):.2%}"
    if np.nanmax(errors) > 1.05 * dy.precision:
        note += ", which is short of `precision`"
    empty = np.flatnonzero(np.isnan(errors)) + 1
    if len(empty):
        note += f"; no event fell into {len(empty)} bins, the first of which is bin {empty[0]}"
    return f"{note}."


def _trained(integrand: _Integrand, rng: np.random.Generator) -> Sampler:
    """Return a sampler that has learnt the integrand, with each bin divided by its size."""
    pilot = integrand.space(qmc.Sobol(DIM, seed=rng).random(PILOT))
    sizes = np.bincount(pilot.bins, integrand.values(pilot), integrand.dy.bins)
    if not sizes.any():
        raise InputError("No event passes the cuts and lies in a bin. Check them, and sqrts.")
    sizes[sizes == 0] = sizes[sizes > 0].min()

    def log_target(cube: Floats) -> Floats:
        points, logs = integrand.space(cube), np.full(len(cube), -np.inf)
        logs[points.kept] = np.log(integrand.values(points) / sizes[points.bins] + 1e-300)
        return logs

    def worst_error(sampler: Sampler) -> float:
        return float(_errors([_batch(integrand, sampler, rng)[1] for _ in range(FEWEST)]).max())

    # Where the bins' edges follow the axes, as in rapidity, a mixture tilts them and does harm.
    train = partial(Sampler.train, log_target, DIM, TRAINING, rng, progress=False)
    return min(train(factorised=True), train(), key=worst_error)


def _batch(
    integrand: _Integrand, sampler: Sampler, rng: np.random.Generator
) -> tuple[PhaseSpacePoints, Floats]:
    """Return weighted points, and their estimate of each bin."""
    cube, log_density = sampler.map(qmc.Sobol(DIM, seed=rng).random(BATCH))
    points = integrand.space(cube)
    points.jacobian[:] = points.jacobian * np.exp(-log_density[points.kept]) / BATCH
    return points, np.bincount(points.bins, integrand.values(points), integrand.dy.bins).astype(
        float
    )


def _errors(totals: list[Floats]) -> Floats:
    """Return the relative error of each bin's mean over the batches, or zero if it is empty."""
    sums = np.sum(totals, axis=0)
    return np.asarray(np.std(totals, 0, ddof=1) * np.sqrt(len(totals)) / np.where(sums, sums, 1))


def _empty_grid(integrand: _Integrand) -> Any:
    dy = integrand.dy
    # With one scale, `optimize` keeps only that node.
    low, high = (dy.scale, 2 * dy.scale) if dy.scale else dy.masses
    q2_range, nodes = (low**2 * (1 - 1e-9), high**2 * (1 + 1e-9)), 4 + int(3 * np.log(high / low))
    q2 = Interp(*q2_range, nodes, 3, ReweightingMethod.NoReweight, MappingMethod.ApplGridH0)
    x_min = dy.least_x * (1 - 1e-9)
    x = Interp(x_min, 1, X_NODES, 3, ReweightingMethod.ApplGridX, MappingMethod.ApplGridF2)
    return empty_grid(PidBasis.Pdg, integrand.channels, dy.bins, [q2, x, x], alpha_power=2)
