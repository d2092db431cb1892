"""Evolution by the matrices of eko (arXiv:2202.02338), and reading them from eko's archives.

Evolution is linear, so one operator serves every replica. In the evolution basis QCD mixes flavours
only within a few sectors. Keeping one matrix for each takes a quarter of the room of eko's tensor
over all partons.
"""

import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from eko.io.exceptions import OutputError
from eko.io.struct import EKO
from eko.runner import commons

from n3fit.arrays import Floats
from n3fit.cache import cache_key, cached, in_workspace
from n3fit.errors import InputError
from n3fit.evolution.dglap import QED_SECTORS, SECTORS, Evolver, interpolation
from n3fit.evolution.settings import Scale, scale_at, thresholds
from n3fit.files import digest
from n3fit.flavours import (
    EVOLUTION_FROM_PARTONS,
    PARTON_IDS,
    PARTONS_FROM_EVOLUTION,
    PHOTON_FIRST_IDS,
)
from n3fit.theory import TheoryCard

#: eko's name for each `ModEv` of a theory card.
METHODS = {"EXA": "iterate-exact", "TRN": "truncated"}
#: What eko and the libraries under it raise on an archive that is not whole.
_DAMAGE = (
    tarfile.TarError, zipfile.BadZipFile, yaml.YAMLError, OutputError, FileNotFoundError,
    AttributeError, EOFError, LookupError, RuntimeError, TypeError, ValueError,
)  # fmt: skip


@dataclass(frozen=True)
class Step:
    """The evolution from one scale to another. Entries of the cache hold this class's name."""

    #: For each of `SECTORS` or `QED_SECTORS`, a square matrix on xf flattened from (flavour, x).
    matrices: tuple[Floats, ...]

    @classmethod
    def from_eko(cls, tensor: Floats, x: Floats, *, has_qed: bool = False) -> "Step":
        """Convert eko's tensor (parton, x, parton, x), which acts on f and not xf."""
        order = [PARTON_IDS.index(pid) for pid in PHOTON_FIRST_IDS]
        out, into = EVOLUTION_FROM_PARTONS[:, order], PARTONS_FROM_EVOLUTION[order]
        rotated = np.einsum("pa,aibj,bq->piqj", out, tensor, into, optimize=True)
        rotated *= (x[:, None] / x)[:, None]
        blocks = (rotated[sector][:, :, sector] for sector in (QED_SECTORS if has_qed else SECTORS))
        return cls(tuple(block.reshape(len(block) * len(x), -1) for block in blocks))

    def apply(self, xf: Floats) -> Floats:
        """Evolve xf (M, 14, x) in the evolution basis."""
        evolved = np.zeros(xf.shape)
        sectors = SECTORS if len(self.matrices) == len(SECTORS) else QED_SECTORS
        for sector, matrix in zip(sectors, self.matrices, strict=True):
            before = xf[:, sector]
            evolved[:, sector] = (before.reshape(-1, len(matrix)) @ matrix.T).reshape(before.shape)
        return evolved


@dataclass(frozen=True)
class Operator:
    """The evolution from Q0 to each of several scales, on the nodes `x`."""

    x: Floats
    #: The (Q, nf) of each scale, ascending, with α_s there and the steps that lead to it from Q0.
    scales: tuple[tuple[float, int], ...]
    alphas: Floats
    paths: tuple[tuple[Step, ...], ...]
    method: str


class OperatorEvolver(Evolver):
    """Interpolates the PDFs to the nodes of an `Operator`, applies it, and interpolates back."""

    def __init__(self, theory: TheoryCard, x: Floats, operator: Operator) -> None:
        super().__init__(theory, x, [Scale(*scale) for scale in operator.scales])
        if not np.isclose(operator.x[0], x[0], rtol=1e-6, atol=0):
            raise InputError(
                f"The evolution operator starts at x = {operator.x[0]:g} and the replicas at "
                f"{x[0]:g}. Use an operator for the replicas' range."
            )
        self.alphas, self.method, self._operator = operator.alphas, operator.method, operator
        self._into, self._back = interpolation(x, operator.x), interpolation(operator.x, x)

    def _solve(self, partons: Floats, scales: Sequence[Scale]) -> Floats:
        initial = (self._into @ partons @ EVOLUTION_FROM_PARTONS.T).swapaxes(1, 2)
        values = np.empty((len(partons), len(scales), len(self.x), 14))
        for index, scale in enumerate(scales):
            xf: Floats = initial
            for step in self._operator.paths[self.scales.index(scale)]:
                xf = step.apply(xf)
            values[:, index] = self._back @ xf.swapaxes(1, 2) @ PARTONS_FROM_EVOLUTION.T
        return values


def strong_coupling(eko_theory: Any, eko_operator: Any, scales: Sequence[Scale]) -> Floats:
    """Return α_s at `scales`, as eko runs it for this kind of solution."""
    couplings = commons.couplings(eko_theory, eko_operator)
    return np.array([4 * np.pi * couplings.a_s(q**2, nf) for q, nf in scales])


def read_operator(path: Path, theory: TheoryCard) -> Operator:
    """Return the theory's operator from an archive of eko's. Its conversion is cached."""
    if not path.is_file():
        raise InputError(f"The evolution operator {path} is no file. Give the path of its .tar.")
    key, convert = cache_key(digest(path), theory.recorded()), partial(_convert, path, theory)
    return cached("evolution operator", key, lambda: in_workspace(convert), [Operator, Step])


def _convert(path: Path, theory: TheoryCard, workspace: Path | None) -> Operator:
    with tempfile.TemporaryDirectory(dir=workspace) as folder:
        try:
            with tarfile.open(path) as archive:
                archive.extractall(folder, filter="data")
            eko = EKO.load(Path(folder))
            # Early files of eko 0.15 claim an older layout than they have, which eko misreads.
            if "ref" in yaml.safe_load(eko.paths.theory_card.read_bytes())["couplings"]:
                eko.metadata.data_version = max(eko.metadata.data_version, 3)
            _check(eko, theory, path)
            x = _nodes(eko)
            steps = {
                Scale(float(np.sqrt(q2)), int(nf)): _step(stored.operator, x, theory)
                for (q2, nf), stored in eko.items()
            }
            scales = sorted(steps, key=lambda scale: (scale.nf, scale.q))
            matrices = [matrix for step in steps.values() for matrix in step.matrices]
            if not matrices or not all(np.isfinite(matrix).all() for matrix in matrices):
                raise ValueError("its matrices are missing or not finite")
        except _DAMAGE as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(
                f"Cannot read {path} as an eko operator ({reason}). Download or compute it again."
            ) from None
        return Operator(
            x=x,
            scales=tuple(scales),
            alphas=strong_coupling(eko.theory_card, eko.operator_card, scales),
            paths=tuple((steps[scale],) for scale in scales),
            method=f"eko {eko.metadata.version}, {METHODS[theory.ModEv]}, precomputed",
        )


def _nodes(eko: Any) -> Floats:
    """Return the x on which the matrices act.

    Up to 0.14, eko could move them to other nodes or flavours than it had solved on. It recorded
    that under `bases`, where today's eko reads only the original `xgrid`.
    """
    bases = yaml.safe_load(eko.paths.metadata.read_bytes()).get("bases", {})
    given = {key.lstrip("_"): value for key, value in bases.items() if value is not None}
    before, after = (np.array(given.get(key, eko.xgrid.raw)) for key in ("inputgrid", "targetgrid"))
    if before.shape != after.shape or not np.allclose(before, after, 1e-9, 0):
        raise ValueError("its input and its output are on different nodes in x")
    for key in given.keys() & {"inputpids", "targetpids"}:
        if list(given[key]) != list(PHOTON_FIRST_IDS):
            raise ValueError("it has been rotated to another basis of flavours")
    return before


def _step(tensor: Floats, x: Floats, theory: TheoryCard) -> Step:
    if tensor.shape != (14, len(x)) * 2:
        raise ValueError(f"it lists {len(x)} nodes in x, but a matrix has the shape {tensor.shape}")
    return Step.from_eko(tensor, x, has_qed=theory.QED > 0)


def _check(eko: Any, theory: TheoryCard, path: Path) -> None:
    """Refuse an archive that was computed with other settings than the theory's."""
    physics, configs, debug = eko.theory_card, eko.operator_card.configs, eko.operator_card.debug
    start = scale_at(theory, theory.q0)
    masses = [mass.value for mass in physics.heavy.masses]
    # Thresholds count only between Q0, Qref and the operator's scales, where they have an effect.
    reach = [theory.q0, theory.Qref, *np.sqrt(eko.mu2grid)]
    both = [np.multiply(masses, physics.heavy.matching_ratios), thresholds(theory)]
    found_and_wanted = {
        "Q0 and nf0": ([float(np.sqrt(eko.mu20)), eko.metadata.origin[1]], list(start)),
        "PTO and QED": ([physics.order[0] - 1, physics.order[1]], [theory.PTO, theory.QED]),
        "PTO_matching": (physics.matching_order[0], theory.PTO),
        "alphas": (physics.couplings.alphas, theory.alphas),
        "Qref and nfref": (list(physics.couplings.ref), list(scale_at(theory, theory.Qref))),
        "mc, mb and mt": (masses, [theory.mc, theory.mb, theory.mt]),
        "thresholds": np.clip(both, min(reach), max(reach)).tolist(),
        "XIF": (physics.xif, 1),
        "HQ": (physics.heavy.masses_scheme.name, theory.HQ),
        "ModEv": (configs.evolution_method.value, METHODS[theory.ModEv]),
        "polarized": (configs.polarized, theory.polarised),
        "time_like": (configs.time_like, False),
        "skipped sectors": (debug.skip_singlet or debug.skip_non_singlet, False),
    }
    if theory.QED and physics.order[1]:
        found_and_wanted["alphaqed"] = physics.couplings.alphaem, theory.alphaqed
    if theory.PTO == physics.order[0] - 1 == 3:
        # Early files vary only the four splitting functions of the singlet.
        variation = [*physics.n3lo_ad_variation, 0, 0, 0][:7]
        found_and_wanted["n3lo_ad_variation"] = variation, list(theory.n3lo_ad_variation)
        # Those that do not name the approximation have NNPDF's, though eko now assumes the other.
        is_fhmruvv = "use_fhm" in eko.paths.theory_card.read_text() and physics.use_fhmruvv
        found_and_wanted["use_fhmruvv"] = bool(is_fhmruvv), theory.use_fhmruvv
    if eko.metadata.data_version == 1:
        # These files do not record it, and eko makes one up.
        del found_and_wanted["PTO_matching"]
    errors = [
        f"{key}: {found}, not {wanted}"
        for key, (found, wanted) in found_and_wanted.items()
        if not (found == wanted if isinstance(found, str) else np.allclose(found, wanted, 1e-7, 0))
    ]
    if errors:
        raise InputError(
            f"{path} is not an operator of theory {theory.id}. It has {'; '.join(errors)}. "
            "Use the theory's own operator."
        )
