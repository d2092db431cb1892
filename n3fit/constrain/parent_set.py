"""The set from which a new one is made: its values, its tolerance, and the data that it holds."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import erfinv

from n3fit.analysis.fit import open_whole_set
from n3fit.analysis.grids import Grids
from n3fit.analysis.pdf_set import PdfLike
from n3fit.arrays import Floats
from n3fit.data import current_name, is_dataset
from n3fit.errors import InputError, listed
from n3fit.files import write_file
from n3fit.likelihood.base import Origin
from n3fit.pdf.interpolation import Points
from n3fit.pdf.lhagrid import info_path
from n3fit.pdf.member import Member
from n3fit.pdf.single import require_proton
from n3fit.pdf.uncertainty import ONE_SIGMA, ErrorRule, ErrorType, Uncertain, confidence_level
from n3fit.report.document import Check, Grade
from n3fit.resources import data_roots
from n3fit.runcard import read_unchecked
from n3fit.xgrids import in_data_region
from n3fit.yaml_files import as_yaml

#: The x, and the Q in GeV, at which sets are compared.
X = np.concatenate([np.geomspace(1e-5, 0.1, 36, endpoint=False), np.linspace(0.1, 0.9, 25)])
SCALES = (2.0, 10.0, 100.0)
HAS_DATA = in_data_region(X)
#: The start of a planned measurement's name.
PLANNED = "planned "


class Tolerance(NamedTuple):
    """Δχ² = value² bounds the interval of `level` per cent. None is a value that nobody gave."""

    value: float | None
    level: float


class ParentSet:
    """A whole LHAPDF set, whose members are read once and never kept open together.

    `leave_out_card` is where `refuse_repeats` writes a runcard without the repeated data.
    """

    def __init__(self, pdf: PdfLike, leave_out_card: Path | str | None = None) -> None:
        self.pdf, self._leave_out_card = open_whole_set(pdf), leave_out_card
        self.name, self.rule, self.info = self.pdf.name, self.pdf.rule, self.pdf.info
        self.is_replicas = self.rule.errors is ErrorType.REPLICAS
        self.scales: list[float] = np.clip(SCALES, *self.pdf.member(0).scales).tolist()
        self._points = Points(np.tile(X, len(self.scales)), np.repeat(self.scales, len(X)))
        is_complete = self.info.get("N3fitDatasetsComplete") is not False
        self.knows_its_data = "N3fitDatasets" in self.info and is_complete

    @cached_property
    def samples(self) -> Floats:
        """xf (M, scales, X, 14)."""
        return self.pdf.tabulate(self._sample, only_at=tuple(self.scales))[0]

    def evaluate(self, function: Callable[[Member], Floats]) -> Floats:
        """Return the predictions (M, ...) that `function` makes from each member."""
        require_proton(self.pdf.member(0))
        # Reading is slow, so the pass through the members takes their `samples` too.
        values, self.samples = self.pdf.tabulate(function, self._sample)
        for path, row in zip(self.pdf.paths, values, strict=True):
            if not np.isfinite(row).all():
                raise InputError(f"{path} gives values that are not finite. Install it again.")
        return values

    def predict(self, grids: Grids) -> Floats:
        """Return each member's predictions (M, bins)."""
        if grids.has_fk_table:
            self.pdf.require_one_alphas()
        return self.evaluate(grids.predict)

    def _sample(self, member: Member) -> Floats:
        return member.at(self._points).reshape(len(self.scales), len(X), -1)

    def combined(self, members: Floats, errors: ErrorType) -> Uncertain:
        """Return the samples of a new set, whose members from 0 on are these rows of weights."""
        rows = members[1:] if errors is ErrorType.REPLICAS else members
        rule = ErrorRule(len(rows), errors, self.rule.sigmas)
        return Uncertain(np.tensordot(rows, self.samples, 1), rule)

    def recorded(self, key: str) -> list[str]:
        """Return a list from the set's `.info` file."""
        items = self.info.get(key) or []
        if not isinstance(items, list):
            raise InputError(f"{info_path(self.pdf.folder)}: {key} must be a list, such as [A, B].")
        return list(map(str, items))

    @property
    def tolerance(self) -> Tolerance:
        """That of replicas is 1 unless they say otherwise. That of a Hessian set may be unknown."""
        if "N3fitTolerance" in self.info:
            value, level = self.info["N3fitTolerance"], self.info.get("N3fitToleranceConfLevel")
            if not isinstance(level, int | float) or not 0 < level < 100:
                file = info_path(self.pdf.folder)
                raise InputError(f"{file}: N3fitToleranceConfLevel must be a percentage.")
            return Tolerance(value if isinstance(value, int | float) else None, level)
        if self.is_replicas:
            return Tolerance(1.0, ONE_SIGMA)
        return Tolerance(None, confidence_level(self.pdf.settings))

    def delta_chi2(self, given: float | None) -> tuple[float, float]:
        """Return the tolerance T, `given` or recorded, and Δχ² = (T/z)² at one standard deviation.

        The set's confidence level is z standard deviations. New data's χ² is divided by Δχ².
        """
        recorded, level = self.tolerance
        value, z = recorded if given is None else given, float(2**0.5 * erfinv(level / 100))
        if value is None or not 0.999 * z <= value < 1e4:
            fault = "does not record its tolerance" if given is None else f"cannot have T = {given}"
            raise InputError(
                f"{self.name} {fault}. Give `tolerance=` T, where Δχ² = T² bounded its "
                f"{level:.3g}% interval, as its authors state (for CT18, 10). The least is "
                f"{z:.4g}: that is Δχ² = 1 at 68%, which overstates the measurement if the set was "
                "made with more."
            )
        return value, 1.0 if value / z < 1.001 else (value / z) ** 2

    def refuse_repeats(self, new: Origin, file: Path) -> None:
        """Refuse data that the set holds already. `file` is the measurement's."""
        held = set(map(_canonical, self.recorded("N3fitDatasets")))
        repeats = [n for n in new.datasets if held & {_canonical(n), dataset_name(n).casefold()}]
        if repeats:
            message = f"{self.name} already holds {listed(repeats, 5)}, which must not count twice."
            if len(repeats) < len(new.datasets):
                message += " Choose only the new ones, with `datasets=`."
            raise InputError(f"{message} {self._offer_runcard(repeats, file)}")
        if set(new.fingerprints) & set(self.recorded("N3fitMeasurements")):
            raise InputError(
                f"{self.name} is already constrained with these very values, under another name. "
                "Using them twice would understate the errors: start from the set without them."
            )

    def counting_check(self, new: Origin) -> Check:
        """Say whether `refuse_repeats` could be sure. Only datasets have agreed names."""
        grade, finding = Grade.UNCHECKED, f"{self.name} holds none of them."
        if not self.knows_its_data:
            finding = f"{self.name} does not list all its data, so only you can check this."
        elif not all(map(is_dataset, (*self.recorded("N3fitDatasets"), *new.datasets))):
            finding = "No name is repeated, but your own files could hold the same events."
        else:
            grade = Grade.PASS
        criterion = "The set was neither fitted nor constrained with these data."
        return Check("Double counting", grade, finding, criterion)

    def _offer_runcard(self, repeats: Sequence[str], file: Path) -> str:
        """Write the fit's runcard, or else the measurement's, without some data; return advice."""
        fit_card = self.pdf.folder.resolve().parent.parent / "filter.yml"
        source, unwanted = fit_card if fit_card.is_file() else file, set(map(_canonical, repeats))
        entries = kept = []
        with suppress(InputError, LookupError, TypeError):
            content = read_unchecked(source).content
            entries = content["dataset_inputs"]
            kept = [entry for entry in entries if _canonical(entry["dataset"]) not in unwanted]
        if not kept or len(kept) == len(entries):
            return "Start from a set without them; other data need another `name=`."
        if not self._leave_out_card:
            return f"Name a file with `leave_out_card=` to get {source} without them, for a refit."
        target = Path(self._leave_out_card)
        if target.exists():
            return f"`leave_out_card=`: {target} exists. Choose another name."
        write_file(target, as_yaml(content | {"dataset_inputs": kept}, width=80))
        return f"{target} is now {source} without them: fit that with `n3fit run`."


def dataset_name(name: str) -> str:
    """Return what a refit calls a table or a planned measurement: a folder and an observable.

    >>> dataset_name("Table 1"), dataset_name("planned W_13TEV")
    ('Table_1_DATA', 'W_13TEV_PLANNED')
    """
    folder = re.sub(r"[^A-Za-z0-9+-]+", "_", name.removeprefix(PLANNED)).strip("_-")[:100]
    return f"{folder or 'NEW'}_{'PLANNED' if name.startswith(PLANNED) else 'DATA'}"


def _canonical(name: str) -> str:
    """Return the name by which data are compared: a runcard may use a dataset's old one."""
    with suppress(InputError):
        name = current_name(name, data_roots())
    return name.casefold()


def grid_predictions(pdf: PdfLike, grids: Sequence[Path | str]) -> Floats:
    """Convolve every member of a set with PineAPPL grids or FK tables.

    Unlike `PDFSet.predict`, this has a row for member 0 even if that is the mean of replicas. It is
    the form that `Templates.with_pdf` and a measurement's `predictions` take.

    Args:
        pdf: An LHAPDF set or an exported fit, in any form that `n3fit.open_pdf` takes.
        grids: The files, whose bins follow one another.

    Returns:
        The predictions (members, bins), from member 0 on, in the units of the grids.

    Example:
        >>> from n3fit.resources import find_theory
        >>> table = find_theory(90_000_001) / "fastkernel/HERA_CC_318GEV_EM_SIGMARED.pineappl.lz4"
        >>> grid_predictions(fit, [table]).shape
        (11, 42)
    """
    parent, read = ParentSet(pdf), Grids(grids)
    values = parent.predict(read)
    return np.vstack([read.predict(parent.pdf.member(0)), values]) if parent.is_replicas else values
