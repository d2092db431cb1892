"""The partonic cross sections, for massless quarks and one lepton flavour.

    dσ/dcosθ = ŝ/(384π) [(|G_LL|² + |G_RR|²)(1 + cosθ)² + (|G_LR|² + |G_RL|²)(1 − cosθ)²]

θ lies between the quark and the outgoing fermion, and G sums couplings times propagators.
"""

from collections import defaultdict
from typing import TypeAlias

import numpy as np

from n3fit.arrays import Floats
from n3fit.building.card import BuildCard
from n3fit.building.drell_yan.definition import DrellYan

#: The factor of each pair of partons, from the beam and the target. Both are those of protons.
Channel: TypeAlias = dict[tuple[int, int], float]

PICOBARNS = 0.3893794e9  # per GeV⁻²
#: In GeV.
Z_WIDTH, W_WIDTH = 2.4955, 2.085
UP, DOWN = (2, 4), (1, 3, 5)


def pole(card: BuildCard, what: DrellYan) -> tuple[float, float]:
    """Return the boson's mass and width."""
    return (card.MW, what.width or W_WIDTH) if what.is_w else (card.MZ, what.width or Z_WIDTH)


def channels(card: BuildCard, what: DrellYan) -> list[Channel]:
    """Return, for each kind of quark, that with the quark in the beam and that in the target."""
    if what.is_w:
        ckm = np.reshape(card.CKM, (3, 3)) ** 2
        pairs = {
            (u, d): ckm[row, column] for row, u in enumerate(UP) for column, d in enumerate(DOWN)
        }
        kinds = [
            {(u, -d) if what.process == "W+" else (d, -u): v for (u, d), v in pairs.items() if v}
        ]
    else:
        kinds = [{(q, -q): 1.0 for q in quarks} for quarks in (UP, DOWN)]
    return [
        _on_target(each, what.target)
        for kind in kinds
        for each in (kind, {(b, a): factor for (a, b), factor in kind.items()})
    ]


def cross_sections(
    card: BuildCard, what: DrellYan, mass: Floats, cosine: Floats, shift: float
) -> Floats:
    """Return dσ/dcosθ in pb (channels, n). `cosine` is the fermion's, to the beam."""
    s, (boson, width) = mass**2, pole(card, what)
    propagator = (
        4
        * np.sqrt(2)
        * card.GF
        * boson**2
        / (s - (boson + shift) ** 2 + 1j * (boson + shift) * width)
    )
    if what.is_w:
        kinds = [(abs(propagator / 2) ** 2, 0 * s)]
    else:
        on_shell = 1 - (card.MW / card.MZ) ** 2
        alpha = what.alpha or np.sqrt(2) * card.GF * card.MW**2 * on_shell / np.pi
        lepton, kinds = np.array([-0.5, 0]) + card.SIN2TW, []
        for charge, isospin in ((2 / 3, 0.5), (-1 / 3, -0.5)):
            quark = np.array([isospin, 0]) - charge * card.SIN2TW
            weak = np.multiply.outer(np.outer(quark, lepton), propagator) * (what.process == "Z")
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
        mixed[beam, {1: 2, 2: 1, -1: -2, -2: -1}.get(other, other)] += factor * (1 - target)
    return {pair: factor for pair, factor in mixed.items() if factor}
