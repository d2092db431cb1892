"""Time the LUXqed photon, and compare it with fiatlux and with a published set.

    python benchmarks/photon.py MEMBER.dat [--theory 40000100] [--alpha 0.007818] [--figure]

The member's quarks and gluon at Q0 get our photon, and are evolved with it. fiatlux then takes the
structure functions that HOPPET computes from the evolved PDF, with none of our matrices. This needs
n3fit[qed], starts from an empty cache, and takes half a minute.
"""

import argparse
import os
import runpy
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from n3fit.evolution import evolver, interpolation, interpolation_in_q, scale_at
from n3fit.evolution.hoppet_state import hoppet
from n3fit.pdf.member import Member
from n3fit.photon import LUX_SCALE, lux_photons
from n3fit.photon.measured import fiatlux_photon
from n3fit.theory import read_card
from n3fit.xgrids import EXPORT_X

X = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8])
TOLERANCE = 0.01


def with_fiatlux(theory, scales, xf):
    """Return fiatlux's xγ at `X`, given the PDF (scales, EXPORT_X, 14)."""
    nodes, flavours = np.array(scales).T
    hoppet.SetPoleMassVFN(*theory.thresholds[:2], theory.mt if theory.MaxNfPdf == 6 else 1e10)
    hoppet.StartExtended(13, 0.05, 2.9, 2e4, 0.025, theory.PTO + 1, -6, hoppet.factscheme_MSbar)
    hoppet.StartStrFct(theory.PTO + 1)
    hoppet.SetCoupling(theory.alphas, theory.Qref, theory.PTO + 1)
    asked = set()
    hoppet.Assign(lambda x, q: asked.add((x, q)) or [0.0] * 13)
    points, table = np.unique([x for x, _ in asked]), {}
    splines = interpolation(EXPORT_X, points)
    for q in {q for _, q in asked}:
        near, weights = interpolation_in_q(nodes, flavours, scale_at(theory, q))
        at_q = splines @ np.tensordot(weights, xf[near], axes=1)[:, :13]
        table[q] = dict(zip(points.tolist(), at_q.tolist(), strict=True))
    hoppet.Assign(lambda x, q: table[q][x])
    hoppet.InitStrFct(theory.PTO + 1, True, 1.0, 1.0)

    def f2(x, q):
        return hoppet.StrFct(x, *[min(q, 1e4)] * 3)[hoppet.iF2EM]

    def fl(x, q):
        return f2(x, q) - 2 * x * hoppet.StrFct(x, *[min(q, 1e4)] * 3)[hoppet.iF1EM]

    def f2_lo(x, q):
        return hoppet.StrFctLO(x, q, q, q)[hoppet.iF2EM]

    return fiatlux_photon(theory, X, f2, fl, f2_lo, precision=1e-4)


def draw(theory, photons, published, ratio):
    """Write docs/figures/photon.svg, from both photons (2, EXPORT_X) at Q0 and at 100 GeV."""
    figure = Figure(figsize=(7.5, 3), layout="constrained")
    left, right = figure.subplots(1, 2)
    shown = (EXPORT_X > 8e-6) & (EXPORT_X < 0.8)
    for ours, theirs, q in zip(photons, published, (theory.q0, LUX_SCALE), strict=True):
        x, ours, theirs = EXPORT_X[shown], ours[shown], theirs[shown]
        left.loglog(x, ours, label=f"$Q$ = {q:g} GeV")
        right.semilogx(x, ours / theirs, label=f"the published set, {q:g} GeV")
    right.plot(X, ratio, "k.", label="fiatlux, 100 GeV")
    left.set(xlabel="$x$", ylabel=r"$x\gamma$", ylim=(1e-5, 2))
    right.set(xlabel="$x$", ylabel="n3fit over the reference", ylim=(0.9, 1.1))
    left.legend(frameon=False)
    right.legend(frameon=False)
    runpy.run_path(Path(__file__).parents[1] / "docs" / "make_figures.py")["save"](figure, "photon")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("member", type=Path, help="a .dat file of a set with a LUXqed photon")
    parser.add_argument("--theory", type=int, default=40000100)
    parser.add_argument("--alpha", type=float, help="α at Qref, in place of the card's")
    parser.add_argument("--figure", action="store_true", help="draw the manual's figure")
    arguments = parser.parse_args()
    theory = read_card(arguments.theory)
    theory = replace(theory, alphaqed=arguments.alpha or theory.alphaqed)

    with tempfile.TemporaryDirectory() as folder:
        os.environ["N3FIT_CACHE"] = folder
        (info := Path(folder, "set.info")).write_text("Format: lhagrid1\n")
        member = Member(info, arguments.member)
        partons, at_100 = (member.partons(EXPORT_X, q) for q in (theory.q0, LUX_SCALE))
        published = np.array([partons[:, 13], at_100[:, 13]])
        for cache in ("an empty", "a warm"):
            start = time.perf_counter()
            partons[:, 13] = lux_photons(theory, np.array([partons] * 100))[0]
            print(f"100 photons with {cache} cache: {time.perf_counter() - start:.2f} s")
        evolution = evolver(theory, EXPORT_X)
        photons = np.array([partons[:, 13], evolution.at(partons[None], LUX_SCALE)[0, :, 13]])
        evolved = evolution.evolve(partons[None])[0]

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        reference = pool.submit(with_fiatlux, theory, evolution.scales, evolved).result()
    ours, theirs = (each @ interpolation(EXPORT_X, X).T for each in (photons, published))
    ratio = ours[1] / reference
    print("       x  xγ(100 GeV)  / fiatlux  / the set      xγ(Q0)  / the set")
    for row in zip(
        X, ours[1], ratio, ours[1] / theirs[1], ours[0], ours[0] / theirs[0], strict=True
    ):
        print("{:8.1e} {:12.4e} {:10.4f} {:10.4f} {:11.3e} {:10.4f}".format(*row))
    if arguments.figure:
        draw(theory, photons, published, ratio)
    if np.abs(ratio - 1)[(X >= 1e-4) & (X <= 0.5)].max() > TOLERANCE:
        raise SystemExit(f"The photon differs from fiatlux's by more than {TOLERANCE:.0%}.")


if __name__ == "__main__":
    main()
