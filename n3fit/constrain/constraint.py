"""What a measurement does to a set, as a small JSON file that anyone can apply to the original.

Reweighting and profiling each end in a `Constraint`. Its authors and its readers then write the
new set by the same code, and so get the same files.
"""

import json
import logging
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from n3fit import files
from n3fit.analysis.lhapdf_set import is_whole_fingerprint
from n3fit.analysis.pdf_set import PdfLike
from n3fit.arrays import Floats, Ints
from n3fit.constrain.measurement import Measurement, TableLikelihood
from n3fit.constrain.new_set import NewSet, SetWriter, with_mean
from n3fit.constrain.parent_set import ParentSet
from n3fit.errors import InputError, listed
from n3fit.files import DAMAGE, check_version
from n3fit.likelihood.minimum import Posterior
from n3fit.likelihood.report import agreement, residual_plot
from n3fit.likelihood.workspace_files import read_json
from n3fit.pdf.lhagrid import MAX_MEMBER
from n3fit.pdf.uncertainty import ErrorRule, ErrorType
from n3fit.report.document import Check, Grade
from n3fit.runcard import RuncardLike
from n3fit.yaml_files import bad_keys

log = logging.getLogger(__name__)

#: A χ² per point above this, after the constraint, is an error in the input and not a tension.
ABSURD = 25.0


class Constraint(BaseModel):
    """It holds `weights` and `replicas`; or `values` and `covariance`; or `draws`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal["n3fit-constraint"] = "n3fit-constraint"
    #: Version 2 has a checksum, and a fingerprint of the whole set.
    format_version: Literal[1, 2] = 2
    n3fit_version: str = version("n3fit")
    description: str
    pdf_set: str
    pdf_fingerprint: str
    datasets: tuple[str, ...]
    fingerprints: tuple[str, ...]
    tolerance: Annotated[float, Field(gt=0)]
    tolerance_confidence_level: Annotated[float, Field(gt=0, lt=100)]
    #: Of members 1, 2, ...; and how many equal replicas are made from them.
    weights: list[Annotated[float, Field(ge=0)]] | None = None
    replicas: Annotated[int, Field(ge=2, le=MAX_MEMBER)] | None = None
    #: Of the set's coordinates, in units of one standard deviation.
    values: list[float] | None = None
    covariance: list[list[float]] | None = None
    #: The coordinates of each new replica.
    draws: Annotated[list[list[float]], Field(min_length=2, max_length=MAX_MEMBER)] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        keys = ("weights", "replicas", "values", "covariance", "draws")
        given = tuple(key for key in keys if getattr(self, key) is not None)
        if given not in (keys[:2], keys[2:4], keys[4:]):
            raise ValueError("give weights and replicas, or values and covariance, or draws")
        return self

    def text(self) -> str:
        """Return JSON with a line for each key."""
        texts = self._texts()
        if self.format_version > 1:
            texts["checksum"] = json.dumps(_checksum(texts))
        lines = ",\n".join(f' "{key}": {text}' for key, text in texts.items())
        return f"{{\n{lines}\n}}\n"

    def checksum(self) -> str:
        return _checksum(self._texts())

    def _texts(self) -> dict[str, str]:
        """Return the JSON of each key. It is made once, since a covariance may be very large."""
        return {key: json.dumps(value) for key, value in self if value is not None}

    def suits(self, old: ErrorRule) -> bool:
        """Tell whether its numbers can be those of such a set."""
        rows = [self.weights, self.values, self.covariance, *(self.covariance or self.draws or [])]
        if any(len(row) != old.dimensions for row in rows if row is not None):
            return False
        if self.weights is not None:
            return old.errors is ErrorType.REPLICAS and sum(self.weights) > 0
        if self.covariance is not None:
            matrix = np.array(self.covariance)
            is_positive = np.allclose(matrix, matrix.T) and np.linalg.eigvalsh(matrix)[0] > 0
            return old.errors is not ErrorType.REPLICAS and is_positive
        return True

    def members(self, old: ErrorRule) -> tuple[Floats, ErrorType]:
        """Return the new members, from 0 on, as combinations of the old; and their kind."""
        identity = np.eye(old.size)
        if self.weights and self.replicas:
            chosen = unweighted(np.array(self.weights), self.replicas)
            return with_mean(identity[chosen]), ErrorType.REPLICAS
        at = old.expansion(identity)
        if self.draws is not None:
            return with_mean(at(np.array(self.draws))), ErrorType.REPLICAS
        # The symmetric root keeps each eigenvector nearest to the old one of its number.
        variances, axes = np.linalg.eigh(np.array(self.covariance))
        steps = old.sigmas * (axes * np.sqrt(variances)) @ axes.T
        if old.errors is ErrorType.HESSIAN:
            steps = np.stack([steps, -steps], axis=1).reshape(-1, len(steps))
        return at(np.array(self.values) + np.vstack([0 * steps[0], steps])), old.errors


def _checksum(texts: dict[str, str]) -> str:
    """Return what `files.with_checksum` gives for all keys but the description."""
    pairs = (f'"{key}": {texts[key]}' for key in sorted(texts.keys() - {"description"}))
    return files.checksum(f"{{{', '.join(pairs)}}}".encode())


def unweighted(weights: Floats, count: int) -> Ints:
    """Choose `count` replicas of equal weight, at equal steps in the sum of the weights.

    This is the unweighting of Ball et al. (arXiv:1108.1758), taken at the middle of each step.
    """
    steps = (np.arange(count) + 0.5) / count * weights.sum()
    return np.asarray(np.searchsorted(np.cumsum(weights), steps))


def apply(
    pdf: PdfLike, constraint: str | Path, output: str | Path | None = None, *, force: bool = False
) -> NewSet:
    """Make the set of a published constraint from the original set.

    Args:
        pdf: The original set, in any form that `n3fit.open_pdf` takes.
        constraint: The `constraint.json` that `reweight` or `profile` wrote.
        output: The new set's folder. By default it is in the working folder, and has the old name
            with `_constrained`.
        force: Replace an earlier set that was made in this way.

    Returns:
        The new set, which has the same members as that of the constraint's authors.

    Example:
        >>> from n3fit.constrain import convert, profile
        >>> old = convert(fit, "original", hessian=1).folder
        >>> published = profile(old, Measurement("dis", datasets=["SLAC*"]))
        >>> apply(old, published.folder / "constraint.json")
        <NewSet original_constrained: The set is written.>
    """
    parent, path = ParentSet(pdf), Path(constraint)
    writer, content = SetWriter(parent, output, "constrained", force), read_json(path)
    try:
        if content["format"] != "n3fit-constraint":
            raise ValueError
        check_version(path, content["format_version"], 2)
        checksum = content.pop("checksum", None)
        found = Constraint.model_validate(content)
    except ValidationError as error:
        raise bad_keys(path, error) from None
    except DAMAGE:
        raise InputError(f"{path} is no constraint.json that n3fit wrote. Give one.") from None
    if checksum not in (None, found.checksum()):
        raise InputError(
            f"{path} is damaged: it has changed since n3fit wrote it. Fetch or make it again. If "
            "you changed it on purpose, delete its key `checksum`."
        )
    is_level = np.isclose(found.tolerance_confidence_level, parent.tolerance.level)
    if not (is_level and parent.pdf.has_fingerprint(found.pdf_fingerprint)):
        raise InputError(
            f"{path} belongs to {found.pdf_set}, and {parent.pdf.folder} has other members or "
            "another kind of errors. Give that set, in the version that was constrained."
        )
    if not found.suits(parent.rule):
        raise InputError(f"{path} is damaged: it does not suit {parent.name}. Fetch it again.")
    grade, finding = Grade.PASS, f"{parent.name} is the set."
    if not is_whole_fingerprint(found.pdf_fingerprint):
        grade, finding = Grade.UNCHECKED, "This early constraint records only three members."
    writer.checks.append(Check("Original", grade, finding, "The fingerprints agree."))
    return writer.write(*found.members(parent.rule), found.description, found)


class SetUpdate:
    """The steps that reweighting and profiling share, before and after their central one."""

    def __init__(
        self, writer: SetWriter, measurement: Measurement | RuncardLike, tolerance: float | None
    ) -> None:
        if not isinstance(measurement, Measurement):
            measurement = Measurement(measurement)
        self.writer, self.parent, self._file = writer, writer.parent, measurement.file
        self._tolerance, self.delta_chi2 = self.parent.delta_chi2(tolerance)
        log.info("Reading the %d members of %s.", self.parent.rule.size, self.parent.name)
        self.likelihood = measurement.likelihood(self.parent)

    def finish(self, how: str, centre: Floats, prior: float, **numbers: Any) -> NewSet:
        """Write the set of the constraint that has these `numbers`.

        The data are compared with the PDF at the coordinates `centre`, whose own χ² is `prior`.
        """
        parent, writer, origin = self.parent, self.writer, self.likelihood.origin
        words = f"{how} {listed(origin.datasets, 3)}"
        if isinstance(self.likelihood, TableLikelihood) and self.likelihood.choices:
            chosen = "; ".join(self.likelihood.choices)
            words += f" ({chosen})"
            writer.checks.insert(0, Check("Chosen", Grade.PASS, f"{chosen}.", "Bins count from 1."))
        if self.delta_chi2 != 1 or self._tolerance != 1:
            words += f" at tolerance {self._tolerance:g} (Δχ² = {self.delta_chi2:.3g} at 68%)"
        constraint = Constraint(
            description=words,
            pdf_set=parent.name,
            pdf_fingerprint=parent.pdf.fingerprint,
            datasets=origin.datasets,
            fingerprints=origin.fingerprints,
            tolerance=self._tolerance,
            tolerance_confidence_level=parent.tolerance.level,
            **numbers,
        )
        writer.checks.append(parent.counting_check(origin))
        if len(self.likelihood.data):
            self._compare_with_data(centre, prior)
        return writer.write(*constraint.members(parent.rule), words, constraint)

    def _compare_with_data(self, centre: Floats, prior: float) -> None:
        """Put χ² before and after at the top of the page, or refuse if it is absurd."""
        likelihood, count, delta_chi2 = self.likelihood, len(self.likelihood.data), self.delta_chi2
        before, after = (Posterior(likelihood, 0).with_fixed_pdf(at) for at in (0 * centre, centre))
        chi2 = worst = 2 * after.cost
        text = f"χ² of the {count} points goes from {2 * before.cost:.1f} to {chi2:.1f}."
        if isinstance(likelihood, TableLikelihood) and likelihood.check:
            self.writer.checks.insert(0, likelihood.check)
            if likelihood.as_given:
                predictions = np.array([likelihood.expected(fit.values) for fit in (before, after)])
                first, last = likelihood.as_given.chi2(predictions - likelihood.data)
                text += f" With the errors as given, it goes from {first:.2f} to {last:.2f}."
                # Errors that scale with a prediction in the wrong unit would hide that it is.
                worst = max(chi2, last)
        worst = worst / delta_chi2 + prior
        if worst > ABSURD * count:
            raise InputError(
                f"Even after the constraint, {self._file} has χ² = {worst:.4g} for {count} points. "
                "Check the units and the order of the bins. Use `per_bin=True` for values not "
                "divided by the bins' widths, `normalised=True` for a shape, or else `scale=`."
            )
        log.info("%s", text)
        note = f" The new data's χ², {chi2:.1f}, is divided by the set's Δχ² = {delta_chi2:.3g}."
        check = agreement(chi2 / delta_chi2 + prior, count, note if delta_chi2 != 1 else "")
        self.writer.checks.insert(0, check)
        plot = residual_plot(likelihood, {"Before": before.values, "After": after.values})
        self.writer.items[:0] = [[text], plot]
