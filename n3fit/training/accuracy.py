"""Keeping a replica's compressed tables accurate, by comparing them with the exact ones.

At each check the replica's constants are shifted, so that its tables are exact at its present
weights. What remains is the error that builds up until the next check, and that is measured. A
passed check cancels one failed check. With three left, the replica moves to more accurate tables.
"""

from typing import NamedTuple

import numpy as np

from n3fit.arrays import Floats
from n3fit.compression.tables import EXACT, FAST, TIGHT, CompressedTables
from n3fit.problem.replica import ReplicaData
from n3fit.training.epochs import Metrics
from n3fit.training.objective import ExactEvaluation

ACCURACIES = {accuracy.name: accuracy for accuracy in (FAST, TIGHT, EXACT)}
TIGHTER = {FAST.name: TIGHT.name, TIGHT.name: EXACT.name}
#: The undivided validation χ² may be off by this, plus that share of its change since a check.
ALLOWED_ERROR, ALLOWED_SHARE = 2.0, 0.1
FAILURES = 3
#: Optimisers make brief excursions far from the data. If the compressed and the exact χ² both grew
#: by more than this factor per check, a correction made there would be wrong after the return.
EXCURSION = 1.2


def allowed_error(replica: ReplicaData) -> float:
    """Mirrored validation sums four times as many points as a split, with errors in quadrature."""
    return ALLOWED_ERROR if replica.mirror is None else 2 * ALLOWED_ERROR


class TableState(NamedTuple):
    """The tables that one replica trains on, and how well they have done."""

    name: str
    #: The corrected constants of the rows, and the `CompressedTables.digest` that they belong to.
    constants: Floats = np.zeros(0)
    digest: str = ""
    #: The failed checks that no passed check has cancelled.
    failures: int = 0
    #: The exact validation χ² at the last check, and the one above which it is an excursion.
    chi2: float = np.inf
    ceiling: float = np.inf

    def on(self, tables: CompressedTables) -> "TableState":
        """Return this state, without its corrections if they were made for other tables."""
        if self.digest == tables.digest:
            return self
        return self._replace(constants=tables.constants, digest=tables.digest)

    def checked(
        self, tables: CompressedTables, seen: Metrics, exact: ExactEvaluation, chi2: float
    ) -> tuple["TableState", float | None]:
        """Correct the constants, given what the loop has `seen` and the exact validation `chi2`.

        Also return the error of the χ² beyond its allowed share, or None on an excursion.
        """
        state = self._replace(chi2=chi2, ceiling=EXCURSION * min(chi2, self.ceiling))
        if min(chi2, seen.validation_chi2) > self.ceiling:
            return state, None
        excess = float(abs(seen.validation_chi2 - chi2)) - ALLOWED_SHARE * abs(self.chi2 - chi2)
        return state.corrected(tables, seen.rows, exact), excess

    def corrected(
        self, tables: CompressedTables, rows: Floats, exact: ExactEvaluation
    ) -> "TableState":
        """Shift the constants, so that weights which gave these `rows` give the exact ones."""
        wanted = tables.exact_rows(exact.xf[None], exact.rows[None], exact.t[None])[0]
        return self._replace(constants=self.constants + (wanted - rows))

    def counted(self, has_failed: bool, may_tighten: bool) -> "TableState":
        """Count a check, and move to the next tables if these have failed too often."""
        failures = self.failures + 1 if has_failed else max(self.failures - 1, 0)
        if failures >= FAILURES and may_tighten and self.name in TIGHTER:
            return self._replace(name=TIGHTER[self.name], failures=0)
        return self._replace(failures=failures)
