"""SIMUnet's files `simu_factors/SIMU_<dataset>.yaml` (arXiv:2402.03308), in a theory's folder.

For each order they have the Standard Model's prediction `SM`, and each operator's term at a
coefficient of 1. A prediction T becomes T (1 + Σ c K), where K is that term divided by `SM`.
Only the entries that a runcard uses are checked.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.arrays import Floats
from n3fit.errors import InputError, listed
from n3fit.resources import MissingResource
from n3fit.yaml_files import read_document

#: Matrices are published with few digits, so their correlations may be inconsistent by this much.
ROUNDING = 1e-2


def find_simu_factors(names: Sequence[str], folders: Sequence[Path]) -> Path:
    """Return a dataset's file, under any of its `names`, from the first theory that has one."""
    places = [top / "simu_factors" / f"SIMU_{name}.yaml" for top in folders for name in names]
    for path in filter(Path.is_file, places):
        return path
    raise MissingResource(
        f"{names[0]}: there is no {places[0]}. Install it, or delete the dataset's `simu_fac`, "
        "`contamination` and `use_fixed_predictions`."
    )


class SimuFactors:
    """One such file, for a dataset that has `points` before cuts. So has every array here."""

    def __init__(self, path: Path, points: int) -> None:
        self._path, self._points, self._content = path, points, read_document(path)

    def operators(self, order: str) -> set[str]:
        """Return the names of the operators that have a term at this order."""
        return self._terms(order).keys() - {"SM"}

    def factors(self, order: str, operators: Mapping[str, float]) -> Floats:
        """Return K for a sum of operators. One that the file lacks does not act on the dataset."""
        terms = self._terms(order)
        if "SM" not in terms:
            raise InputError(f"{self._path}: {order} has no SM. Add the Standard Model's values.")
        standard, total = self._array(f"{order}: SM", terms["SM"]), np.zeros(self._points)
        for name in sorted(operators.keys() & terms.keys()):
            term = self._array(f"{order}: {name}", terms[name])
            if len(bad := np.flatnonzero((standard == 0) & (term != 0))):
                raise InputError(
                    f"{self._path}: {order}: {name} cannot be a factor on point {bad[0] + 1}, "
                    "whose SM is 0. Give SM and SM_fixed the same small value there, such as 1e-7."
                )
            total += operators[name] * term
        return total / np.where(standard == 0, 1, standard)

    @property
    def fixed_predictions(self) -> Floats:
        if not (values := self._content.get("SM_fixed")):
            raise InputError(
                f"{self._path} has no SM_fixed. Add it, or delete the dataset's "
                "`use_fixed_predictions`."
            )
        return self._array("SM_fixed", values)

    @property
    def theory_errors(self) -> Floats:
        """Shifts β (points, sources), such that `theory_cov` is ββᵀ."""
        if not (rows := self._content.get("theory_cov")):
            return np.zeros((self._points, 0))
        size, values = self._points, self._numbers("theory_cov", rows)
        if values.shape != (size, size) and (values.ndim > 1 or values.size != size**2):
            raise InputError(
                f"{self._path}: theory_cov has {' × '.join(map(str, values.shape))} entries, but "
                f"the dataset has {size} points before cuts. Give {size} rows of {size}."
            )
        matrix = values.reshape(size, size)
        sigma = np.sqrt(np.abs(matrix.diagonal()))
        scale = np.where(sigma > 0, sigma, 1)
        correlations = matrix / np.outer(scale, scale)
        values, vectors = np.linalg.eigh(correlations)
        if values[0] < -ROUNDING or abs(correlations - correlations.T).max() > ROUNDING:
            raise InputError(
                f"{self._path}: theory_cov is not symmetric, or has a negative eigenvalue. Correct "
                "it, or set `use_th_covmat: false`."
            )
        # The symmetric root has no signs to choose, so fake data are the same on any machine.
        return np.asarray(sigma[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T)

    def _terms(self, order: str) -> dict[str, Any]:
        if not isinstance(terms := self._content.get(order), dict):
            others = [key for key in ("EFT_LO", "EFT_NLO") if key != order and key in self._content]
            remedy = f"ask for {listed(others)}" if others else "delete that key"
            raise InputError(
                f"{self._path} has no block {order}, which the dataset's `simu_fac` or "
                f"`contamination` asks for. Add it, or {remedy}."
            )
        return {str(name).strip(): values for name, values in terms.items()}

    def _array(self, key: str, given: Any) -> Floats:
        """Return one number for each point, from a list, a row, a column or a lone number."""
        values = np.atleast_1d(self._numbers(key, given).squeeze())
        if values.shape != (self._points,):
            raise InputError(
                f"{self._path}: {key} has {' × '.join(map(str, values.shape))} entries, but the "
                f"dataset has {self._points} points. Give one for each point, before cuts."
            )
        return values

    def _numbers(self, key: str, given: Any) -> Floats:
        try:
            values = np.array(given, float, ndmin=1)
        except (TypeError, ValueError):
            values = np.array([np.nan])
        if not np.isfinite(values).all():
            raise InputError(
                f"{self._path}: {key} has an entry that is no finite number, or rows of unequal "
                "length. Write numbers with commas between them, as in [1.0, 2.5e-3]."
            )
        return values
