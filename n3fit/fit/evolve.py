"""Evolving a fit's replicas from Q0, with the DGLAP settings of the fit's theory.

If α_s was fitted, each replica is evolved with its own.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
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
from n3fit.pdf.lhagrid import MemberFile
from n3fit.replicas.stored import StoredFit, StoredReplica, replica_partons
from n3fit.resources import find_operator
from n3fit.runcard import runcard_for
from n3fit.theory import TheoryCard, find_card, read_card

#: Replicas that are evolved together: enough for matrix products to pay, in little memory.
BATCH = 50
#: The same while a report or a notebook holds much else in memory.
SMALL_BATCH = 10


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

    def evolve(self, replicas: Sequence[StoredReplica]) -> Floats:
        """Return xf (replicas, Q, x, 14) at all the evolver's scales. Each takes a megabyte."""
        evolver, partons = self.own_evolver(replicas[:1]), replica_partons(replicas)
        if evolver.is_one_by_one or "alphas" in replicas[0].parameters:
            xf = shared_array(len(replicas), len(evolver.scales), *partons.shape[1:])

            def solve(n: int) -> None:
                xf[n] = self.own_evolver([replicas[n]]).evolve(partons[n, None])[0]

            with threadpool_limits(1, "blas"):  # Its idle threads would spin on the other cores.
                run_all([partial(solve, n) for n in range(len(replicas))], self.max_cores)
        else:
            xf = evolver.evolve(partons)
        if self._keep:
            for replica, values in zip(replicas, xf, strict=True):
                self._kept[replica.number] = values.astype(np.float32)
        return xf

    def write(
        self, files: Mapping[StoredReplica, Path], save: Callable[[Path, str], object]
    ) -> Floats:
        """`save` the LHAPDF file of each replica, and return their mean xf (Q, x, 14)."""
        evolver, replicas = self.evolver(), list(files)
        total = np.zeros((len(evolver.scales), len(evolver.x), 14))

        def write(replica: StoredReplica, xf: Floats) -> None:
            save(files[replica], self.member_text(xf, replica))

        for start in range(0, len(replicas), BATCH):
            batch = replicas[start : start + BATCH]
            evolved = self.evolve(batch)
            tasks = [partial(write, *pair) for pair in zip(batch, evolved, strict=True)]
            run_all(tasks, self.max_cores)
            total = sum(evolved, total)
        return total / len(replicas)

    def at(self, replicas: Sequence[StoredReplica], q: float) -> Floats:
        """Return xf (replicas, x, 14) at any Q, on the replicas' own nodes. This needs `keep`."""
        scales, weights = self.evolver(compute=False).weights_at(q)
        missing = [replica for replica in replicas if replica.number not in self._kept]
        for start in range(0, len(missing), SMALL_BATCH):
            self.evolve(missing[start : start + SMALL_BATCH])
        return np.array([np.tensordot(weights, self._kept[r.number][scales], 1) for r in replicas])

    def alphas(self, replicas: Sequence[StoredReplica], q: float) -> float:
        """Return the strong coupling of one replica, or of the mean of several, at any Q."""
        evolver = self.own_evolver(replicas, compute=False)
        scales, weights = evolver.weights_at(q)
        return float(weights @ evolver.alphas[scales])

    def member_text(self, xf: Floats, replica: StoredReplica | None) -> str:
        """Return the LHAPDF file of an evolved replica, or with None that of their mean."""
        central, number = self.evolver(), replica.number if replica else None
        file = MemberFile.from_partons(central.x, central.scales, xf, number)
        if replica and "alphas" in replica.parameters:
            own = self.own_evolver([replica])
            file.header.update(AlphaS_MZ=own.theory.alphas, AlphaS_Vals=own.alphas.tolist())
        return file.text()
