"""Setting up HOPPET, which holds one theory at a time, for the whole process.

It ends the process on a setting that it lacks, so `check_settings` and `beyond_hoppet` come first.
"""

import functools
import importlib
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from n3fit.evolution.settings import Scale, scale_at, thresholds
from n3fit.files import muted_stderr
from n3fit.theory import TheoryCard

#: The spacing of HOPPET's grid in ln 1/x, and the order of its interpolation.
_STEP, _ORDER = 0.1, -6
#: HOPPET's partons are ours without the last, the photon. With QED they are followed by an empty
#: place, the photon and the three leptons.
QCD_PARTONS, PHOTON, QED_PARTONS = 13, 14, 18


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


def off_threshold(theory: TheoryCard, scale: Scale) -> float:
    """Return Q, moved just off a threshold, since HOPPET infers the number of flavours from Q."""
    low, high = (0, *thresholds(theory), math.inf)[scale.nf - 3 : scale.nf - 1]
    return min(max(scale.q, low * (1 + 1e-9)), high * (1 - 1e-9))


@functools.lru_cache(maxsize=1)
def start_hoppet(theory: TheoryCard, x_min: float, q_min: float, q_max: float) -> list[float]:
    """Prepare HOPPET for a theory, and return the x at which it takes a PDF."""
    q0, q_ref = _first_scales(theory)
    nodes: list[float] = []

    def record(x: float, _: float) -> list[float]:
        nodes.append(x)
        return [0.0] * (QED_PARTONS if theory.QED else QCD_PARTONS)

    _start_grid(replace(theory, alphas=0.0), x_min, q_min if q_min < theory.q0 else q0, q_max)
    if not theory.QED:
        hoppet.PreEvolve(theory.alphas, q_ref, theory.PTO + 1, 1.0, q0)
    run_hoppet(theory, record)
    return nodes


def run_hoppet(theory: TheoryCard, initial: Callable[[float, float], list[float]]) -> None:
    """Evolve the PDF `initial(x, Q0)`, with the theory that was started last."""
    if theory.QED:  # HOPPET cannot prepare this evolution, so each PDF takes longer.
        q0, q_ref = _first_scales(theory)
        hoppet.Evolve(theory.alphas, q_ref, theory.PTO + 1, 1.0, initial, q0)
    else:
        hoppet.CachedEvolve(initial)


def _first_scales(theory: TheoryCard) -> list[float]:
    return [off_threshold(theory, scale_at(theory, q)) for q in (theory.q0, theory.Qref)]


@functools.lru_cache(maxsize=1)
def _start_grid(theory: TheoryCard, x_min: float, q_min: float, q_max: float) -> None:
    """Do the slow part of the set-up, which replicas with different α_s share."""
    never = (1e10, 1e11, 1e12)  # the masses of quarks that do not become active
    y_max = math.ceil(-math.log(x_min))
    scheme = hoppet.factscheme_PolMSbar if theory.polarised else hoppet.factscheme_MSbar
    # With QED, the time of each PDF grows with the number of nodes in ln ln Q.
    step_in_q = _STEP / (2 if theory.QED else 4)
    with _muted():
        hoppet.DeleteAll()
        # `QED: 1` has the terms of order α and α α_s. HOPPET lacks those of order α² of `QED: 2`.
        hoppet.SetQED(theory.QED > 0, theory.QED > 0, False)
        if theory.mc:
            hoppet.SetPoleMassVFN(*map(min, thresholds(theory), never))
        else:
            hoppet.SetFFN(theory.MaxNfPdf)
        if theory.PTO == 3:
            # eko 0.15 has the same approximations, and numbers their variations alike.
            hoppet.SetApproximateDGLAPN3LO(hoppet.n3lo_splitting_approximation_up_to_2410_08089)
            hoppet.SetSplittingN3LO(theory.n3lo_ad_variation[0])
            on, off = hoppet.n3lo_nfthreshold_libOME, hoppet.n3lo_nfthreshold_off
            hoppet.SetN3LOnfthresholds(on if theory.mc else off)
        hoppet.StartExtended(y_max, _STEP, q_min, q_max, step_in_q, theory.PTO + 1, _ORDER, scheme)


@contextmanager
def _muted() -> Iterator[None]:
    """Hide HOPPET's banner and notes. The .info file of an exported set credits HOPPET instead."""
    original = os.dup(1)
    try:
        with muted_stderr():
            os.dup2(2, 1)
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)
