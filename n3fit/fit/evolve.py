"""Evolving a fit's replicas from Q0, with the DGLAP settings of the fit's theory.

If α_s was fitted, each replica is evolved with its own.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean

import numpy as np
from threadpoolctl import threadpool_limits

from n3fit.arrays import Floats
from n3fit.cluster import available_cores
from n3fit.cluster.forking import run_all, shared_array
from n3fit.errors import InputError
from n3fit.evolution import Evolver, evolver
from n3fit.evolution.couplings import evolvers_by_alphas
from n3fit.fit.set_folder import evolved_files
from n3fit.pdf.keys import CHECKSUM_KEY
from n3fit.pdf.lhagrid import MemberFile, read_header
from n3fit.progress import Progress
from n3fit.replicas.stored import StoredFit, StoredReplica, replica_partons
from n3fit.resources import find_operator
from n3fit.runcard import runcard_for
from n3fit.theory import TheoryCard, find_card, read_card

#: Replicas that are evolved together: enough for matrix products to pay, in little memory.
BATCH = 50
#: The same while a report or a notebook holds much else in memory.
SMALL_BATCH = 25


def fit_theory(fit: StoredFit) -> TheoryCard:
    """Return the card of a fit's theory, having checked that it is the one of its replicas."""
    theory, path = read_card(fit.theory_id), find_card(fit.theory_id)
    if fit.provenance:
        fit.provenance.check_theory(theory, fit.path)
    q20 = fit.replicas[0].q20
    if not np.isclose(q20, theory.q0**2, rtol=1e-7, atol=0):
        raise InputError(
            f"The replicas of {fit.path} are at Q0 = {q20**0.5:g} GeV, but {path} has "
            f"Q0: {theory.q0:g}. Use the theory with which they were fitted."
        )
    return replace(theory, polarised=fit.is_polarised)


class FitEvolution:
    """Evolves the replicas of one fit. With `keep`, none is evolved twice.

    `operator_file` is a precomputed eko operator. `max_cores` replaces the stored `maxcores`.
    """

    def __init__(
        self,
        fit: StoredFit,
        operator_file: Path | None = None,
        *,
        keep: bool = False,
        max_cores: int | None = None,
    ) -> None:
        self._fit, self.operator_file, self._keep = fit, operator_file, keep
        self._max_cores = max_cores
        self._evolver: Evolver | None = None
        #: xf (Q, x, 14) by replica. Single precision halves the megabyte that each takes.
        self._kept: dict[int, Floats] = {}

    @cached_property
    def theory(self) -> TheoryCard:
        return fit_theory(self._fit)

    @cached_property
    def max_cores(self) -> int | None:
        return self._max_cores or self._fit.max_cores

    def evolver(self, *, compute: bool = True) -> Evolver:
        """Return the evolver. Without `compute`, an operator that takes hours is refused."""
        if self._evolver is None:
            x, cores = self._fit.replicas[0].x, available_cores(self.max_cores)
            made = evolver(self.theory, x, self.operator_file, cores=cores, compute=compute)
            if min(Counter(scale.nf for scale in made.scales).values()) < 2:
                raise InputError(
                    f"{self.operator_file or find_operator(self.theory.id)} has a single scale for "
                    "some number of flavours, and LHAPDF needs two or more. Use an operator made "
                    "for evolving fits."
                )
            self._evolver = made
        return self._evolver

    def own_evolver(self, replicas: Sequence[StoredReplica], *, compute: bool = True) -> Evolver:
        """Return the evolver at the mean α_s of these replicas, which as a rule is the theory's."""
        central = self.evolver(compute=compute)
        if "alphas" not in replicas[0].parameters:
            return central
        return self._at_alphas(round(fmean(each.parameters["alphas"] for each in replicas), 10))

    @cached_property
    def _at_alphas(self) -> Callable[[float], Evolver]:
        if self.operator_file:
            raise InputError(f"{self.operator_file} has one α_s, but {self._fit.name} has its own.")
        entries = runcard_for(self._fit.path).theory_parameters
        given = next(entry.theoryids for entry in entries if entry.name == "alphas")
        return evolvers_by_alphas(self.evolver(), given, available_cores(self.max_cores))

    def evolve(
        self,
        replicas: Sequence[StoredReplica],
        write: Callable[[StoredReplica, Floats], None] | None = None,
        progress: Progress | None = None,
    ) -> Floats:
        """Return xf (replicas, Q, x, 14) at all the evolver's scales. Each takes a megabyte.

        `write` is given each replica's, on the core that has just computed it.
        """
        evolver, partons = self.own_evolver(replicas[:1]), replica_partons(replicas)
        one_by_one = evolver.is_one_by_one or "alphas" in replicas[0].parameters
        shape = len(replicas), len(evolver.scales), *partons.shape[1:]
        xf = shared_array(*shape) if one_by_one else evolver.evolve(partons)

        def finish(n: int) -> None:
            if one_by_one:
                xf[n] = self.own_evolver([replicas[n]]).evolve(partons[n, None])[0]
            if write:
                write(replicas[n], xf[n])

        if one_by_one or write:
            with threadpool_limits(1, "blas"):  # Its idle threads would spin on the other cores.
                run_all([partial(finish, n) for n in range(len(xf))], self.max_cores, progress)
        if self._keep:
            for replica, values in zip(replicas, xf, strict=True):
                self._kept[replica.number] = values.astype(np.float32)
        return xf

    def write(
        self, files: Mapping[StoredReplica, Path], save: Callable[[Path, bytes], object]
    ) -> Floats:
        """`save` the LHAPDF file of each replica, and return their mean xf (Q, x, 14)."""
        evolver, replicas = self.evolver(), list(files)
        total = np.zeros((len(evolver.scales), len(evolver.x), 14))

        def write(replica: StoredReplica, xf: Floats) -> None:
            save(files[replica], self.member_file(xf, replica))

        progress = Progress("Evolved", len(replicas), "replicas")
        for start in range(0, len(replicas), BATCH):
            total = sum(self.evolve(replicas[start : start + BATCH], write, progress), total)
        return total / len(replicas)

    def at(self, replicas: Sequence[StoredReplica], q: float) -> Floats:
        """Return xf (replicas, x, 14) at any Q, on the replicas' own nodes. This needs `keep`."""
        scales, weights = self.evolver(compute=False).weights_at(q)
        return np.array([np.tensordot(weights, xf[scales], 1) for xf in self.tables(replicas)])

    def tables(self, replicas: Sequence[StoredReplica]) -> list[Floats]:
        """Return each replica's xf (Q, x, 14) at the evolver's scales. This needs `keep`.

        They are read from the fit's set if it has them, which is five times as quick as evolving.
        """
        if missing := [replica for replica in replicas if replica.number not in self._kept]:
            files = evolved_files(self._fit, self.theory, self.operator_file)
            for number in (replica.number for replica in missing if replica.number in files):
                with suppress(InputError, OSError):
                    header = read_header(files[number])
                    # A user who edits a member on purpose deletes its checksum.
                    if CHECKSUM_KEY in header and header.get("FromMCReplica") == number:
                        xf = MemberFile.read(files[number]).to_partons()
                        self._kept[number] = xf.astype(np.float32)
            missing = [replica for replica in missing if replica.number not in self._kept]
        progress = Progress("Evolved", len(missing), "replicas")
        for start in range(0, len(missing), SMALL_BATCH):
            self.evolve(missing[start : start + SMALL_BATCH], progress=progress)
        return [self._kept[replica.number] for replica in replicas]

    def alphas(self, replicas: Sequence[StoredReplica], q: float) -> float:
        """Return the strong coupling of one replica, or of the mean of several, at any Q."""
        evolver = self.own_evolver(replicas, compute=False)
        scales, weights = evolver.weights_at(q)
        return float(weights @ evolver.alphas[scales])

    def member_file(self, xf: Floats, replica: StoredReplica | None) -> bytes:
        """Return the LHAPDF file of an evolved replica, or with None that of their mean."""
        central, number = self.evolver(), replica.number if replica else None
        file = MemberFile.from_partons(central.x, central.scales, xf, number)
        if replica and "alphas" in replica.parameters:
            own = self.own_evolver([replica])
            file.header.update(AlphaS_MZ=own.theory.alphas, AlphaS_Vals=own.alphas.tolist())
        return file.content()
