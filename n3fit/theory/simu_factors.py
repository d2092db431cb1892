"""SIMUnet's files `simu_factors/SIMU_<dataset>.yaml` (arXiv:2402.03308), in a theory's folder.

For each order they have the Standard Model's prediction `SM`, and each operator's term at a
coefficient of 1. A prediction T becomes T (1 + Σ c K), where K is that term divided by `SM`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.resources import MissingResource
from n3fit.yaml_files import bad_keys, read_mapping


class _Content(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    SM_fixed: list[float] | None = None
    theory_cov: list[list[float]] | None = None
    EFT_LO: dict[str, list[float]] | None = None
    EFT_NLO: dict[str, list[float]] | None = None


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
        self._path, self._points = path, points
        try:
            self._content = _Content.model_validate(read_mapping(path))
        except ValidationError as error:
            raise bad_keys(path, error) from None

    def factors(self, order: str, operators: Mapping[str, float]) -> Floats:
        """Return K for a sum of operators. One that the file lacks does not act on the dataset."""
        terms = {key.strip(): v for key, v in (getattr(self._content, order) or {}).items()}
        standard = self._array(f"{order}: SM", terms.get("SM"))
        total = np.zeros(self._points)
        for name in operators.keys() & terms.keys():
            total += operators[name] * self._array(f"{order}: {name}", terms[name])
        if total[standard == 0].any():
            raise InputError(f"{self._path}: {order}: SM is 0 where an operator is not. Fix it.")
        return total / np.where(standard == 0, 1, standard)

    @property
    def fixed_predictions(self) -> Floats:
        return self._array("SM_fixed", self._content.SM_fixed)

    @property
    def theory_errors(self) -> Floats:
        """Shifts β (points, sources), such that `theory_cov` is ββᵀ."""
        if not (rows := self._content.theory_cov):
            return np.zeros((self._points, 0))
        self._array("theory_cov", [0.0] * len(rows))
        matrix = np.array([self._array("a row of theory_cov", row) for row in rows])
        sigma = np.sqrt(np.abs(matrix.diagonal()))
        scale = np.where(sigma > 0, sigma, 1)
        correlations = matrix / np.outer(scale, scale)
        values, vectors = np.linalg.eigh(correlations)
        # Matrices are published with few digits, which can make an eigenvalue slightly negative.
        if values[0] < -1e-2 or not np.allclose(correlations, correlations.T, atol=1e-2):
            raise InputError(f"{self._path}: theory_cov is not a covariance matrix. Fix it.")
        # The symmetric root has no signs to choose, so fake data are the same on any machine.
        return np.asarray(sigma[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T)

    def _array(self, key: str, values: list[float] | None) -> Floats:
        if values is None:
            raise InputError(f"{self._path} has no {key}. Add it, or do not ask for it.")
        if len(values) != self._points:
            raise InputError(
                f"{self._path}: {key} has {len(values)} entries, but the dataset has "
                f"{self._points} points. It needs one for each point, before cuts."
            )
        return np.array(values)
