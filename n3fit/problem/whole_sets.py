"""The sets of which a fit takes all members: the unpolarised one, and the one for the photon."""

import hashlib
from functools import cached_property

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION_FROM_PARTONS
from n3fit.pdf.keys import Settings
from n3fit.pdf.lhagrid import read_info
from n3fit.pdf.member import Member
from n3fit.pdf.single import PDF, GridPdf, parton_values, require_polarisation
from n3fit.pdf.uncertainty import ErrorRule, ErrorType, error_rule
from n3fit.problem.named_pdfs import find_set_or_fit, pdf_digest
from n3fit.replicas.provenance import Provenance
from n3fit.replicas.selection import select
from n3fit.replicas.stored import read_fit, replica_partons
from n3fit.theory.polarised import Unpolarised

#: Its members 101 to 107 vary the other inputs of the LUXqed formula.
LUX_ERRORS = "LUXqed17_plus_PDF4LHC15_nnlo_100"
FEWEST_PHOTONS = 10


class WholeSet:
    """An unpolarised LHAPDF set or fit, which the runcard names under `key`.

    Such a fit may gain replicas later. A fit that has begun, and has `recorded` its provenance,
    keeps to those that it first took.
    """

    def __init__(self, name: str, key: str, recorded: Provenance | None = None) -> None:
        self.name, self.key, self.central = name, key, find_set_or_fit(name, 0, key)
        #: What the provenance should keep of it.
        self.record: dict[str, list[int]] = {}
        self.members: list[PDF] = [self.central]
        self.rule = ErrorRule(1)
        if isinstance(central := self.central, Member):
            settings = Settings(central.info, read_info(central.info))
            total = int(settings.number("NumMembers"))
            if total > 1:
                self.rule, shortfall = error_rule(settings, total)
                if shortfall:
                    raise InputError(f"{key}: {name} has no uncertainty: {shortfall}.")
                first = int(self.rule.errors is ErrorType.REPLICAS)
                numbers = range(first, first + self.rule.size)
                self.members = [find_set_or_fit(name, number, key) for number in numbers]
        else:
            stored, label = read_fit(name).replicas, f"the replicas of `{key}`"
            before = (recorded.depends_on or {}).get(label, []) if recorded else []
            replicas = [r for r in stored if r.number in before] or select(stored).passed
            self.record[label] = [replica.number for replica in replicas]
            mean = replica_partons(replicas).mean(axis=0)
            self.central = GridPdf(str(central), replicas[0].q20 ** 0.5, replicas[0].x, mean)
            self.members = [GridPdf(name, r.q20**0.5, r.x, r.partons) for r in replicas]
            self.rule = ErrorRule(len(replicas))

    def require_replicas(self) -> None:
        if self.rule.errors is not ErrorType.REPLICAS:
            raise InputError(
                f"{self.key}: {self.name} is a Hessian set. Make replicas with `n3fit convert`."
            )

    @property
    def photon_notes(self) -> list[str]:
        if (count := len(self.members)) >= FEWEST_PHOTONS:
            return []
        return [f"`luxset` gives too few different photons ({count}) for an uncertainty."]

    @cached_property
    def digest(self) -> str:
        digests = (pdf_digest(pdf, 0) for pdf in (self.central, *self.members))
        return hashlib.sha256(" ".join(digests).encode()).hexdigest()

    def partons(self, x: Floats, q: float, *, central: bool = False) -> Floats:
        """Return xf (M, len(x), 14) of the `members`, or of the central one alone."""
        require_polarisation(self.central, q, polarised=False, user=f"`{self.key}`")
        return np.array(
            [parton_values(m, x, q) for m in ([self.central] if central else self.members)]
        )

    def unpolarised(self, q0: float, n_std: float) -> Unpolarised:
        """Return the set as the tables of a polarised theory with this Q0 take it."""

        def central(x: Floats) -> Floats:
            return self.partons(x, q0, central=True) @ EVOLUTION_FROM_PARTONS.T

        def shifts(x: Floats) -> Floats:
            members = self.partons(x, q0) @ EVOLUTION_FROM_PARTONS.T
            if n_std and self.rule.size == 1:
                raise InputError(
                    f"positivity_bound: `n_std` needs an uncertainty, and {self.name} has one "
                    "member. Set `n_std: 0`, or choose another set."
                )
            return n_std * self.rule.deviations(members)

        return Unpolarised(self.name, central, shifts)
