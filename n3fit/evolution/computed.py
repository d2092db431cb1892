"""Computing an operator with eko, one cached step at a time, so that it resumes if interrupted.

For the truncated solution beyond NLO we form the singlet's matrix E ourselves. With a = α_s/4π
going from a0 to a1, the LO solution L and eko's matrices U, it is U(a1) L U(a0)⁻¹ in Mellin space,
expanded to the theory's order. At NNLO::

    E = L + a1 U1 L − a0 L U1 + a1² U2 L − a1 a0 U1 L U1 + a0² L (U1² − U2).

eko 0.13 computes this. eko 0.15.8 adds the NLO terms to L in place before it forms the NNLO ones,
which moves the gluon at small x by some percent.
"""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import timedelta
from functools import lru_cache, partial
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import numpy as np
from eko import beta, evolution_operator, interpolation, mellin
from eko.basis_rotation import singlet_labels
from eko.evolution_operator.physical import PhysicalOperator
from eko.io.items import Evolution, Matching
from eko.io.runcards import OperatorCard
from eko.io.runcards import TheoryCard as EkoTheory
from eko.kernels import singlet
from eko.matchings import Segment
from eko.runner import commons, parts
from ekore.anomalous_dimensions.polarized import space_like as polarised
from ekore.anomalous_dimensions.unpolarized import space_like as unpolarised

from n3fit.arrays import Floats
from n3fit.cache import cached, is_cached
from n3fit.errors import InputError
from n3fit.evolution.operator import METHODS, Operator, Step, strong_coupling
from n3fit.evolution.settings import Scale, scale_at
from n3fit.theory import TheoryCard
from n3fit.xgrids import X_MIN, lambert_grid

log = logging.getLogger(__name__)


#: Raise this when a `Step` changes meaning. Hours of work should outlive other changes to our code.
STEP_FORMAT = 1


def operator_nodes(count: int = 90) -> Floats:
    """Return x from 1e-9 to 1. The cost grows as count², hence fewer nodes than a set has."""
    # Rounded, so that every machine finds the same entry in the cache.
    return np.array([float(f"{node:.9e}") for node in lambert_grid(X_MIN, 15, count)])


NODES = operator_nodes()


def compute_operator(
    theory: TheoryCard,
    scales: Sequence[Scale],
    cores: int = 1,
    *,
    compute: bool = True,
    x: Floats = NODES,
) -> Operator:
    """Return the operator from Q0 to `scales`. Without `compute`, it must all be in the cache."""
    # eko's primitives read only these two cards from the operator that they are given.
    cards = SimpleNamespace(
        theory_card=theory_card(theory),
        operator_card=operator_card(theory, x, scales, cores),
    )
    atlas = commons.atlas(cards.theory_card, cards.operator_card)
    paths = [_pieces(atlas, q, nf) for q, nf in scales]
    pieces = list(dict.fromkeys(piece for path in paths for piece in path))
    configs = cards.operator_card.configs.raw | {"n_integration_cores": None}
    settings = (STEP_FORMAT, version("eko"), cards.theory_card.raw, configs, x.tolist())
    durations: list[float] = []

    def build(done: int, piece: Any) -> Step:
        _announce(done, len(pieces), durations)
        start = time.monotonic()
        step = Step.from_eko(_solve(theory, cards, piece), x)
        durations.append(time.monotonic() - start)
        return step

    steps = {}
    for done, piece in enumerate(pieces):
        key = hashlib.sha256(repr((settings, asdict(piece))).encode()).hexdigest()[:32]
        if not (compute or is_cached("evolution step", key)):
            raise InputError(
                f"The evolution operator of theory {theory.id} is not in the cache. "
                "`n3fit export` computes it, which can take hours."
            )
        steps[piece] = cached("evolution step", key, partial(build, done, piece), [Step])
    return Operator(
        x=x,
        scales=tuple(scales),
        alphas=strong_coupling(cards.theory_card, cards.operator_card, scales),
        paths=tuple(tuple(steps[piece] for piece in path) for path in paths),
        method=f"eko {version('eko')}, {METHODS[theory.ModEv]}",
    )


def _pieces(atlas: Any, q: float, nf: int) -> list[Any]:
    """Return the evolutions and the matchings at thresholds that lead from Q0 to Q."""
    return [
        Evolution.from_atlas(part) if isinstance(part, Segment) else Matching.from_atlas(part)
        for part in atlas.matched_path((q**2, nf))
    ]


def _solve(theory: TheoryCard, cards: Any, piece: Any) -> Floats:
    """Return eko's tensor (parton, x, parton, x) for one piece of a path."""
    if isinstance(piece, Matching):
        return np.asarray(parts.match(cards, piece).operator)
    if theory.ModEv == "TRN" and theory.PTO >= 2:
        return truncated(cards, piece)
    return np.asarray(parts.evolve(cards, piece).operator)


def _announce(done: int, total: int, durations: Sequence[float]) -> None:
    outlook = "This takes minutes, and hours in all. If interrupted, it goes on where it stopped."
    # The first steps include compiling eko, and a median forgets them.
    if len(durations) > 2:
        outlook = f"About {timedelta(seconds=round(np.median(durations) * (total - done)))} left."
    log.info("eko: step %d of %d. %s", done + 1, total, outlook)


def theory_card(theory: TheoryCard) -> Any:
    """Return eko's card of the physics."""
    ratios = enumerate((theory.kcThr, theory.kbThr, theory.ktThr), start=4)
    # The card is part of the cache's key, so settings that cannot matter keep their defaults.
    settings = theory.recorded()
    return EkoTheory.from_dict(
        {
            "order": (theory.PTO + 1, theory.QED),
            "couplings": {
                "alphas": theory.alphas,
                "ref": tuple(scale_at(theory, theory.Qref)),
                # Without QED this has no effect, but eko wants one.
                "alphaem": settings.get("alphaqed", 1 / 137),
                "em_running": False,
            },
            "heavy": {
                "masses": [[mass, math.nan] for mass in (theory.mc, theory.mb, theory.mt)],
                "masses_scheme": "POLE",
                "matching_ratios": [k if nf <= theory.MaxNfPdf else math.inf for nf, k in ratios],
            },
            "xif": 1.0,
            "n3lo_ad_variation": settings.get("n3lo_ad_variation", (0,) * 7),
            "use_fhmruvv": settings.get("use_fhmruvv", True),
        }
    )


def operator_card(theory: TheoryCard, x: Floats, scales: Sequence[Scale], cores: int = 1) -> Any:
    """Return eko's card of the nodes, the scales and the method."""
    return OperatorCard.from_dict(
        {
            "init": tuple(scale_at(theory, theory.q0)),
            "mugrid": [tuple(scale) for scale in scales],
            "xgrid": x.tolist(),
            "configs": {
                "evolution_method": METHODS[theory.ModEv],
                "ev_op_iterations": theory.IterEv or (60 if theory.ModEv == "EXA" else 1),
                "ev_op_max_order": (10, 0),
                "scvar_method": None,
                "inversion_method": "expanded",
                "interpolation_polynomial_degree": 4,
                "interpolation_is_log": True,
                "polarized": theory.polarised,
                "time_like": False,
                "n_integration_cores": cores,
            },
            "debug": {},
        }
    )


def truncated(cards: Any, piece: Any) -> Floats:
    """Return the tensor that `eko.runner.parts.evolve` should."""
    solver = _TruncatedOperator(
        parts._evolve_configs(cards), parts._managers(cards), piece.as_atlas
    )
    solver.compute()
    physical = PhysicalOperator.ad_to_evol_map(solver.op_members, solver.nf, solver.q2_to, False)
    return np.asarray(physical.to_flavor_basis_tensor(False)[0])


def singlet_solution(lo: Any, u: Any, a1: float, a0: float) -> Any:
    """Return E (2, 2) from U0 = 1, U1, ..., by the formula at the top of this module."""
    inverse = [u[0]]
    for n in range(1, len(u)):
        inverse.append(-sum(inverse[k] @ u[n - k] for k in range(n)))
    powers = ((i, j) for i in range(len(u)) for j in range(len(u) - i))
    return sum(a1**i * a0**j * u[i] @ lo @ inverse[j] for i, j in powers)


class _TruncatedOperator(evolution_operator.Operator):  # type: ignore[misc]
    """eko's operator, with our integrand for the singlet."""

    def quad_ker(self, label: tuple[int, int], logx: float, areas: Any) -> Callable[[float], float]:
        """Return the integrand of one matrix element's inverse Mellin transform."""
        if label not in singlet_labels:
            return super().quad_ker(label, logx, areas)  # type: ignore[no-any-return]
        element = divmod(singlet_labels.index(label), 2)
        a0, a1 = self.as_list[0], self.as_list[-1]
        variation = tuple(self.config["n3lo_ad_variation"])
        kind = self.order[0], self.config["polarized"], variation, self.config["use_fhmruvv"]
        # Either way the basis function does not reach above x.
        if logx == 0 or areas[-1][1] <= logx:
            return lambda _: 0.0

        def integrand(t: float) -> float:
            n, kernel = _on_path(t, logx, a1, a0, self.nf, kind)
            return float((kernel[element] * interpolation.evaluate_grid(n, True, logx, areas)).real)

        return integrand


# All the elements and basis functions of one x ask for much the same points.
@lru_cache(maxsize=2**14)
def _on_path(
    t: float, logx: float, a1: float, a0: float, nf: int, kind: tuple[Any, ...]
) -> tuple[complex, Any]:
    """Return the moment N at `t` along the inversion's contour, and E there times the measure."""
    loops, is_polarised, *approximation = kind
    path, order = mellin.Path(t, logx, True), (loops, 0)
    if is_polarised:
        gamma = polarised.gamma_singlet(order, path.n, nf)
    else:
        gamma = unpolarised.gamma_singlet(order, path.n, nf, *approximation)
    betas = np.array([beta.beta_qcd((2 + loop, 0), nf) for loop in range(loops)])
    u = singlet.u_vec(singlet.r_vec(gamma, betas, order, order, False), order)
    solution = singlet_solution(singlet.lo_exact(gamma, a1, a0, betas), u, a1, a0)
    return path.n, solution * path.prefactor * path.jac
