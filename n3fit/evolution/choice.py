"""Choosing how to evolve."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.evolution.exact import HoppetEvolver
from n3fit.evolution.interface import Evolver
from n3fit.evolution.operator import OperatorEvolver
from n3fit.evolution.scales import Scale, standard_scales
from n3fit.evolution.settings import check_settings
from n3fit.resources import find_operator
from n3fit.theory import TheoryCard


def evolver(
    theory: TheoryCard,
    x: Floats,
    operator_file: Path | None = None,
    *,
    scales: Sequence[Scale] | None = None,
    cores: int = 1,
    compute: bool = True,
) -> Evolver:
    """Return an evolver for PDFs on the ascending nodes `x`, which end at 1.

    It uses `operator_file`, or else an installed `eko_<id>.tar`, each with its own scales.
    Otherwise it solves for `scales`, by default the standard ones: with HOPPET if that can, or else
    with eko on `cores` processes. That takes long; `compute=False` raises instead of starting.
    """
    check_settings(theory)
    if file := operator_file or find_operator(theory.id):
        _require_eko(f"Reading {file}")
        from n3fit.evolution.precomputed import read_operator

        return OperatorEvolver(theory, x, read_operator(Path(file), theory))
    scales = scales or standard_scales(theory)
    if (obstacle := beyond_hoppet(theory)) is None:
        return HoppetEvolver(theory, x, scales)
    _require_eko(f"Evolving with theory {theory.id}, which has {obstacle},")
    from n3fit.evolution.computed import compute_operator

    return OperatorEvolver(theory, x, compute_operator(theory, scales, cores, compute=compute))


def beyond_hoppet(theory: TheoryCard) -> str | None:
    """Return the setting for which a theory needs eko, if it has one."""
    if theory.ModEv != "EXA":
        return f"ModEv: {theory.ModEv}"
    if theory.thresholds != (theory.mc, theory.mb, theory.mt):
        return "thresholds away from the quark masses"
    if theory.IC and (theory.q0 < theory.mc or theory.MaxNfPdf == 3):
        return "fitted charm below its threshold"
    return None


def _require_eko(purpose: str) -> None:
    if find_spec("eko") is None:
        raise InputError(f"{purpose} needs the eko package. Run: pip install 'eko>=0.15.8,<0.16'")
