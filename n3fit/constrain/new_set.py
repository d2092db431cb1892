"""The folder of a set that is made from another, with its before-and-after page.

Each new member is a linear combination of the old ones. `members`, below, has a row of weights on
the old ones for each new member, from member 0 on.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from n3fit.arrays import Floats
from n3fit.constrain.combination import write_combinations
from n3fit.constrain.parent_set import HAS_DATA, ParentSet, X
from n3fit.errors import InputError
from n3fit.files import keep_other_files, move_into_place, scratch
from n3fit.fit.set_folder import EXPORT_KEYS
from n3fit.flavours import FITTED_PARTONS, combine_all, flavour_latex
from n3fit.pdf.keys import FORMAT_VERSION
from n3fit.pdf.lhagrid import MAX_MEMBER, info_path, member_pattern
from n3fit.pdf.uncertainty import ONE_SIGMA, Band, ErrorType, Uncertain, confidence_level
from n3fit.plots import style
from n3fit.report.document import Check, Grade, Item, Plot, Table, write_document

if TYPE_CHECKING:
    from n3fit.constrain.constraint import Constraint
    from n3fit.constrain.conversion import ConversionLosses
    from n3fit.constrain.reweighting import EffectiveReplicas

log = logging.getLogger(__name__)

CONSTRAINT, REPORT = "constraint.json", "report"
#: The `.info` key that marks a set as made from another.
PARENT_KEY = "N3fitParent"


@dataclass(frozen=True)
class NewSet:
    """What `reweight`, `profile`, `apply` and `convert` return."""

    #: The new LHAPDF set, for `n3fit.open_pdf` or `n3fit.plot`.
    folder: Path
    checks: Sequence[Check]
    #: The content of `constraint.json`. A conversion has none.
    constraint: "Constraint | None" = None
    #: Only from `reweight`.
    effective: "EffectiveReplicas | None" = None
    #: Only from `convert`.
    losses: "ConversionLosses | None" = None

    def __repr__(self) -> str:
        return f"<NewSet {self.folder.name}: {self.headline}>"

    @property
    def headline(self) -> str:
        """One sentence, which names the checks that did not pass."""
        doubts = [check.name.lower() for check in self.checks if check.grade > Grade.PASS]
        return f"The set is written{'; look at: ' + ', '.join(doubts) if doubts else ''}."

    @property
    def report(self) -> Path:
        """The page that compares the new set with the old one."""
        return self.folder / REPORT / "index.html"


class SetWriter:
    """Gathers what a new set's page will show, and then makes its folder appear whole.

    The folder is `output`, or else has the parent's name with the `ending`.
    """

    def __init__(self, parent: ParentSet, output: Path | str | None, ending: str, force: bool):
        self.parent, self._force = parent, force
        self.folder = Path(output or f"{parent.name}_{ending}").expanduser().resolve()
        self.checks: list[Check] = []
        #: The parts of the page's section on the measurement.
        self.items: list[Iterable[Item]] = []
        self._check_folder()

    def write(
        self, members: Floats, errors: ErrorType, what: str, constraint: "Constraint | None" = None
    ) -> NewSet:
        """Write the set. `what` says in words how it was made."""
        new, info = (
            NewSet(self.folder, self.checks, constraint),
            self._info(errors, what, constraint),
        )
        matrix, models = self._all_members(members, errors)
        log.info("Writing %d members.", len(matrix))
        with scratch(self.folder) as workshop:
            # A set's files are named after its folder, so the draft has the final name.
            draft = workshop / self.folder.name
            draft.mkdir(parents=True)
            write_combinations(self.parent.pdf.folder, matrix, models, info, draft)
            sections = {"The measurement": chain(*self.items)} if self.items else {}
            pdfs = _compare(self.parent, draft.name, self.parent.combined(members, errors))
            write_page(draft / REPORT, new, f"{info['SetDesc']}.", {**sections, "PDFs": pdfs})
            if constraint:
                (draft / CONSTRAINT).write_text(constraint.text(), encoding="utf-8")
            self._check_folder()
            keep_other_files(self.folder, draft, member_pattern(draft), CONSTRAINT)
            move_into_place(draft, self.folder)
        return new

    def _all_members(
        self, members: Floats, errors: ErrorType
    ) -> tuple[Floats, list[tuple[int, str]]]:
        """Return the weights on all the old files, and each new member's model and `PdfType`.

        The members that vary a parameter follow. Each keeps its distance from the centre, in units
        of the set's confidence level, and so its share of the uncertainty.
        """
        pdf, rule = self.parent.pdf, self.parent.rule
        if len(members) + rule.varied_members > MAX_MEMBER + 1:
            raise InputError(f"A set holds {MAX_MEMBER + 1} members in all. Ask for fewer.")
        matrix = np.zeros((len(members) + rule.varied_members, pdf.total))
        matrix[: len(members), pdf.numbers] = members
        varied = range(pdf.total - rule.varied_members, pdf.total)
        scale = 1 / rule.sigmas if errors is ErrorType.REPLICAS else 1
        centre = np.zeros(pdf.total)
        centre[pdf.numbers] = rule.central(np.eye(rule.size))
        for row, number in zip(matrix[len(members) :], varied, strict=True):
            row += matrix[0] - scale * centre
            row[number] = scale
        if errors is ErrorType.REPLICAS:
            copied = [int(row.argmax()) * (row.max() == 1) for row in matrix[1 : len(members)]]
            models = [(int(number), "replica") for number in copied]
        else:
            models = [(n if errors is rule.errors else 0, "error") for n in range(1, len(members))]
        return matrix, [(0, "central"), *models, *((number, "central") for number in varied)]

    def _check_folder(self) -> None:
        """Only `force` replaces a set, and only one that was made like this."""
        folder, advice = self.folder, "Choose another folder with `output=`"
        if not folder.parent.is_dir():
            raise InputError(f"The folder {folder.parent} does not exist. {advice}, or make it.")
        if folder == self.parent.pdf.folder.resolve():
            raise InputError(f"{folder} is the original set. {advice}.")
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return
        info = info_path(folder)
        if not (info.is_file() and f"\n{PARENT_KEY}:".encode() in info.read_bytes()):
            raise InputError(f"{folder} exists. {advice}.")
        if not self._force:
            raise InputError(f"{folder} exists. {advice}, or add `force=True`.")

    def _info(self, errors: ErrorType, what: str, added: "Constraint | None") -> dict[str, Any]:
        """Return the keys of the `.info` file, but for the number of members."""
        parent, stale = self.parent, {"ErrorConfLevel", *EXPORT_KEYS}
        info = {key: value for key, value in parent.info.items() if key not in stale}
        if errors is not ErrorType.REPLICAS:
            level = confidence_level(parent.pdf.settings)
            info["ErrorConfLevel"] = ONE_SIGMA if parent.is_replicas else level
        datasets, fingerprints = (added.datasets, added.fingerprints) if added else ((), ())
        value = added.tolerance if added else parent.tolerance.value
        level = added.tolerance_confidence_level if added else parent.tolerance.level
        return info | {
            "SetDesc": " ".join(f"{parent.name}, {what}".split()),
            "SetIndex": 0,
            "ErrorType": "+".join([errors.value, *parent.rule.variations]),
            "N3fitFormatVersion": FORMAT_VERSION,
            "N3fitVersion": version("n3fit"),
            PARENT_KEY: parent.name,
            "N3fitHistory": [*parent.recorded("N3fitHistory"), what],
            "N3fitDatasets": [*parent.recorded("N3fitDatasets"), *datasets],
            "N3fitDatasetsComplete": parent.knows_its_data,
            "N3fitMeasurements": [*parent.recorded("N3fitMeasurements"), *fingerprints],
            "N3fitTolerance": "unknown" if value is None else value,
            "N3fitToleranceConfLevel": level,
        }


def with_mean(replicas: Floats) -> Floats:
    """Return the `members` of a set of these replicas, whose member 0 is their mean."""
    return np.vstack([replicas.mean(axis=0), replicas])


def check_range(keyword: str, value: int | None, least: int, most: int) -> None:
    if value is not None and not least <= value <= most:
        raise InputError(f"`{keyword}=` must be from {least} to {most}, not {value}.")


def write_page(folder: Path, new: NewSet, text: str, sections: dict[str, Iterable[Item]]) -> None:
    folder.mkdir()
    write_document(folder, new.folder.name, "constraint", text, new.headline, new.checks, sections)


def _compare(parent: ParentSet, name: str, samples: Uncertain) -> Iterator[Item]:
    """Yield the PDFs before and after, at the lowest and the highest scale."""
    yield "Bands are 68% intervals, divided by the old central value."
    photon = ["photon"] * parent.pdf.has_photon
    flavours, rows = (*FITTED_PARTONS, "sigma", *photon), []
    for index in (0, -1):
        q = parent.scales[index]
        before = parent.rule.band(combine_all(parent.samples[:, index], flavours))
        after = samples.rule.band(combine_all(samples.members[:, index], flavours))
        figure, panels = style.panels(len(flavours), 3, height=1.9)
        for column, axes in enumerate(panels):
            label = flavour_latex(flavours[column])
            bands = [Band(*(edge[:, column] for edge in band)) for band in (before, after)]
            ratios = [style.ratio(band, bands[0]) for band in bands]
            for number, ratio in enumerate(ratios):
                style.draw_band(axes, X, ratio, number)
            gaps = np.nan_to_num(abs(np.array(ratios) - 1).max(axis=(0, 1))[HAS_DATA])
            reach = float(np.clip(2 * np.percentile(gaps, 60), 0.005, 1))
            axes.set(xlim=(X[0], 1), ylim=(1 - reach, 1 + reach), xlabel="$x$")
            axes.set_ylabel(rf"${label}\,/\,{label}_\mathrm{{old}}$")
            style.logarithmic(axes, "x")
        style.ensemble_legend(figure, {0: parent.name, 1: name}, f"Q = {q:g} GeV")
        yield Plot(f"pdf_ratios_{q:g}gev", f"Before and after, at Q = {q:g} GeV.", figure)
        sigma = np.where(before.sigma > 0, before.sigma, np.inf)[HAS_DATA]
        gains = (before.sigma - after.sigma)[HAS_DATA] / sigma
        shifts = abs(after.central - before.central)[HAS_DATA] / sigma
        rows.append([f"Share of the uncertainty removed, {q:g} GeV", *gains.max(axis=0).tolist()])
        rows.append([f"Shift in old standard deviations, {q:g} GeV", *shifts.max(axis=0).tolist()])
    header = ["", *FITTED_PARTONS, "singlet", *photon]
    yield Table("changes", "The largest changes for 0.0001 ≤ x ≤ 0.6.", header, rows, ".2f")
