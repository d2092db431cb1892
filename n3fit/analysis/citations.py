"""The papers behind a fit: those of its data, its method, its theory and its evolution."""

import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from n3fit.analysis.fit import Fit, open_fit
from n3fit.data import DatasetInfo
from n3fit.data.references import ARXIV, Reference, read_references
from n3fit.errors import InputError, listed
from n3fit.evolution import beyond_hoppet
from n3fit.fit.set_folder import set_keys
from n3fit.pdf.lhagrid import read_info
from n3fit.pdf.member import Member
from n3fit.problem.inputs import DATA, Inputs
from n3fit.replicas.stored import is_fit
from n3fit.resources import find_operator
from n3fit.runcard import Runcard, RuncardLike, as_runcard, find_runcard
from n3fit.theory import TheoryCard, read_grid

#: The arXiv numbers of each program.
PROGRAMS = {
    "PineAPPL": ("2008.12789",),
    "yadism": ("2401.15187",),
    "MadGraph5_aMC@NLO": ("1405.0301", "1804.10017"),
    "Vrap": ("hep-ph/0312266", "2302.12124"),
    "NNLOJET": ("2503.22804",),
    "pineko": ("2302.12124",),
    "eko": ("2202.02338",),
    "HOPPET": ("0804.3755", "2510.09310"),
}
#: The key that each program leaves in the metadata of a grid, and so of its FK table.
_MARKS = {
    "yadism_version": "yadism", "mg5amc_repo": "MadGraph5_aMC@NLO",
    "mg5amc_version": "MadGraph5_aMC@NLO", "vrap_version": "Vrap", "nnlojet_version": "NNLOJET",
    "pineko_version": "pineko", "eko_version": "eko",
}  # fmt: skip
#: The same for a grid that n3fit computed.
_OWN_GRID = "n3fit_definition"


@dataclass
class Citations:
    """What `cite` returns. Print it for the list, or call `bibtex`."""

    #: Under each heading, what was used, and the references for it.
    sections: dict[str, dict[str, list[Reference]]] = field(default_factory=dict)
    #: Sentences on what n3fit cannot know, and the user must look up.
    notes: list[str] = field(default_factory=list)

    @property
    def references(self) -> list[Reference]:
        """Each work once, in the order of the list."""
        found: dict[str, Reference] = {}
        for section in self.sections.values():
            for each in (each for references in section.values() for each in references):
                found.setdefault(each.key, each)
        return list(found.values())

    def bibtex(self) -> str:
        """Return the text of a .bib file. Each entry's key is its arXiv number, if it has one."""
        uses: dict[str, list[str]] = {}
        for section in self.sections.values():
            for what, references in section.items():
                for each in references:
                    uses.setdefault(each.key, []).append(what)
        entries = (_comment("; ".join(uses[each.key])) + each.bibtex() for each in self.references)
        return "\n".join([*map(_comment, self.notes), *entries])

    def __repr__(self) -> str:
        parts = []
        for heading, section in self.sections.items():
            lines = [heading]
            for what, references in section.items():
                lines += [_wrapped(what, "  "), *(f"      {each}" for each in references)]
            parts.append("\n".join(lines))
        return "\n\n".join([*parts, *(_wrapped(f"Note: {note}", "") for note in self.notes)])


def _wrapped(text: str, indent: str) -> str:
    lines = textwrap.wrap(text, 100 - len(indent), break_on_hyphens=False, break_long_words=False)
    return "\n".join(indent + line for line in lines)


def _comment(text: str) -> str:
    """BibTeX has no comments. It skips whatever is between entries, up to the next @."""
    return _wrapped(text.replace("@", " at "), "% ") + "\n"


def cite(fit: Fit | RuncardLike) -> Citations:
    """List the papers to cite for a fit: its data, its method, its theory and its evolution.

    Args:
        fit: A fit or its folder. It may also be a runcard: a name, a path, a mapping or a
            `Runcard`.

    Returns:
        The list, which prints as text. Its method `bibtex` gives the entries of a .bib file.

    Example:
        >>> import n3fit
        >>> papers = n3fit.cite(fit)
        >>> print(papers.sections["Theory"]["yadism"][0])
        arXiv:2401.15187
        >>> "eprint = {1506.06042}" in papers.bibtex()
        True
    """
    opened, card = _open(fit)
    inputs = Inputs(card)
    if len(inputs.infos[DATA]) < len(card.dataset_inputs):
        inputs.complete()  # A list that lacks some of the data would pass for the whole.
    found = Citations()
    # The replicas of NNPDF's code name no version of n3fit.
    versions = [r.summary.get("version") for r in (opened.replicas if opened is not None else ())]
    used = {str(v["n3fit"]) for v in versions if isinstance(v, dict) and "n3fit" in v}
    theory = inputs.theories.get(inputs.theory_id)
    theory = theory and replace(theory, polarised=card.is_polarised)
    programs = (f"n3fit {number}" for number in sorted(used) or [version("n3fit")])
    sections = {
        "Data": _data(inputs.infos[DATA], found.notes),
        "Method": dict(_method(inputs)),
        "Theory": _theory(inputs, found.notes),
        "Evolution": _evolution(opened, theory, found.notes),
        "The t0 PDF": _t0(inputs, found.notes),
        "Software": {
            "n3fit": [Reference(published=program) for program in programs],
            "The package nnpdf-data, and the format of the data": _papers("2109.02671"),
        },
    }
    found.sections = {heading: section for heading, section in sections.items() if section}
    return found


def _open(source: Fit | RuncardLike) -> tuple[Fit | None, Runcard]:
    if isinstance(source, Fit) or (isinstance(source, str | Path) and is_fit(source)):
        fit = open_fit(source)
        return fit, fit.runcard
    if isinstance(source, str | Path) and not find_runcard(str(source)).is_file():
        raise InputError(f"{source} is no fit folder and no runcard. Give the path of either.")
    return None, as_runcard(source)


def _papers(*numbers: str) -> list[Reference]:
    return [Reference(arxiv=number) for number in numbers]


def _data(infos: list[DatasetInfo], notes: list[str]) -> dict[str, list[Reference]]:
    """Group the datasets by their papers."""
    groups: dict[str, tuple[list[str], dict[str, Reference]]] = {}
    lacking = []
    for info in infos:
        paper, records = read_references(info.metadata_file)
        if paper is None:
            lacking.append(info.name)
        works = [replace(record, published="HEPData") for record in records]
        works = [paper, *works] if paper else works
        if works:
            names, references = groups.setdefault(works[0].key, ([], {}))
            names.append(info.name)
            for work in works:
                # Of two folders with the same paper, perhaps only one names the journal.
                if work.published or work.key not in references:
                    references[work.key] = work
    if lacking:
        notes.append(f"No paper is named in the metadata of {listed(lacking, 100)}.")
    return {", ".join(names): list(references.values()) for names, references in groups.values()}


def _method(inputs: Inputs) -> Iterator[tuple[str, list[Reference]]]:
    card = inputs.card
    yield "The NNPDF4.0 methodology", _papers("2109.02653")
    yield "The t0 prescription", _papers("0912.2276")
    if card.parameters.feature_scaling_points:
        yield "Feature scaling", _papers("2111.02954")
    if card.theorycovmatconfig and card.theorycovmatconfig.scale_prescriptions:
        yield "The theory covariance from scale variations", _papers("1906.10698")
    if card.theorycovmatconfig and card.theorycovmatconfig.alphas_values:
        yield "α_s from a theory covariance", _papers("2105.05114", "2506.13871")
    if card.theorycovmatconfig and card.theorycovmatconfig.ihou_prescriptions:
        yield "The theory covariance from incomplete higher orders", _papers("2402.18635")
    if card.is_polarised:
        yield "The polarised fit of NNPDFpol2.0", _papers("2503.11814")
    if card.fiatlux:
        yield "The LUXqed photon, and fiatlux", _papers("1607.04266", "1708.01256", "1712.07053")
    if card.simu_parameters:
        yield "SIMUnet's fits of the SMEFT", _papers("2402.03308")
    if card.trial_specs:
        yield "An ensemble of hyperparameters from a scan", _papers("2410.16248")
    if card.closure:
        yield "Closure tests", _papers("1410.8849")


def _theory(inputs: Inputs, notes: list[str]) -> dict[str, list[Reference]]:
    """Find the programs in the FK tables themselves, and the scheme in the theory's card."""
    programs, unknown, corrected = {"PineAPPL"}, [], []
    # eko and pineko only evolve what another program has computed.
    computed = {*_MARKS, _OWN_GRID} - {"eko_version", "pineko_version"}
    for entry in inputs.all_entries:
        files = entry.tables[inputs.theory_id].files
        keys = {key for file in files for key in read_grid(file.path, polarised=True).metadata}
        programs |= {_MARKS[key] for key in keys & _MARKS.keys()}
        if entry.info in inputs.infos[DATA] and not keys & computed:
            unknown.append(entry.info.name)
        if any(file.cfactors for file in files):
            corrected.append(entry.info.name)
    if absent := len(inputs.infos[DATA]) - len(inputs.datasets):
        notes.append(
            f"The FK tables of theory {inputs.theory_id} are not on this machine for {absent} of "
            "the datasets, so the programs that computed them are not listed."
        )
    if unknown:
        notes.append(
            f"The FK tables of {listed(unknown, 100)} do not say which program computed them."
        )
    if corrected:
        notes.append(f"Cite also the sources of the C-factors of {listed(corrected, 100)}.")
    found = {name: _papers(*numbers) for name, numbers in PROGRAMS.items() if name in programs}
    theory = inputs.theories.get(inputs.theory_id)
    if theory and theory.PTO == 3:
        found["Splitting functions and matching at N3LO"] = _papers("2410.08089", "2510.02175")
    has_dis = any(info.process_type.startswith("DIS") for info in inputs.infos[DATA])
    if theory and has_dis and theory.FNS.startswith("FONLL"):
        found["The FONLL scheme"] = _papers("1001.2312")
        if theory.IC:
            found["FONLL with fitted charm"] = _papers("1510.00009")
    return found


def _evolution(
    fit: Fit | None, theory: TheoryCard | None, notes: list[str]
) -> dict[str, list[Reference]]:
    """Name the program that an exported set records, or else the one that an export would use."""
    keys = set_keys(fit.path) if fit is not None else {}
    if keys:
        method = str(keys.get("N3fitEvolution", ""))
        if (program := method.partition(" ")[0]) in PROGRAMS:
            return {method: _papers(*PROGRAMS[program])}
        notes.append("The fit's LHAPDF set does not say which program evolved it.")
    elif theory:
        program = "eko" if find_operator(theory.id) or beyond_hoppet(theory) else "HOPPET"
        return {f"{program}, which an export would use": _papers(*PROGRAMS[program])}
    return {}


def _t0(inputs: Inputs, notes: list[str]) -> dict[str, list[Reference]]:
    name = inputs.card.datacuts.t0pdfset
    if name is None:
        return {}
    if isinstance(inputs.t0, Member):
        with suppress(InputError):
            text = " ".join(str(read_info(inputs.t0.info).get("Reference") or "").split())
            if text:
                return {name: _papers(*ARXIV.findall(text)) or [Reference(published=text)]}
    notes.append(f"No reference was found for the t0 PDF, {name}.")
    return {}
