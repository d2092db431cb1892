"""HEPData's tables, and their YAML form.

A table has independent variables, which describe the bins, and one or more dependent variables.
Every download is read into a list of `Variable`. No HEPData library is used, since none of them
reads CSV, and in YAML they would only check a schema.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from n3fit.arrays import Floats
from n3fit.constrain.tables.bins import Bins, edges_of
from n3fit.constrain.tables.table import (
    ErrorSource,
    MeasuredTable,
    is_missing,
    is_no_value,
    number,
    two_sided,
)
from n3fit.errors import InputError, listed
from n3fit.files import DAMAGE


class Entry(NamedTuple):
    """One bin of a dependent variable, as text."""

    value: str
    #: The label, the upward and the downward shift. A symmetric error has None for the last.
    errors: list[tuple[str, str, str | None]]


@dataclass(frozen=True)
class Variable:
    """A dependent variable."""

    #: The name of its table, if the file has one.
    table: str
    name: str
    unit: str
    qualifiers: list[tuple[str, str]]
    #: For each independent variable, the lower and upper edge of each bin; or its text, twice.
    axes: list[list[tuple[str, str]]]
    entries: list[Entry]
    description: str = ""

    def __str__(self) -> str:
        name = f"{self.name} [{self.unit}]" if self.unit else self.name
        qualifiers = (f"{key}={value}" for key, value in self.qualifiers)
        return "; ".join(filter(None, [self.table, name, *qualifiers]))

    def is_called(self, text: str) -> bool:
        names = [self.table, self.name, f"{self.name} [{self.unit}]"]
        for key, value in self.qualifiers:
            names += [value, f"{key}={value}", f"{name_and_unit(key)[0]}={value}"]
        return _plain(text) in map(_plain, names)


def choose(variables: Sequence[Variable], choice: int | str | None, path: Path, option: str) -> int:
    """Return the index of a variable, for its number from 1, a name, a qualifier or a part."""
    numbers, text = range(len(variables)), "" if choice is None else str(choice).strip()
    if text in [str(n + 1) for n in numbers]:
        return int(text) - 1
    found = [n for n in numbers if text and variables[n].is_called(text)]
    # A number that is out of range must not be found inside some other one.
    if not found and not text.isdigit():
        found = [n for n in numbers if _plain(text) in _plain(str(variables[n]))]
    if len(found) == 1:
        return found[0]
    what = f"{len(found)} dependent variables" if found else "no dependent variable"
    menu = [f"\n  {n + 1}: {variables[n]}" for n in found or numbers]
    more = f"\n  and {len(menu) - 40} more" if len(menu) > 40 else ""
    raise InputError(
        f"{path} has {what}{f' like {text!r}' if text else ''}. Choose one with `{option}=`, by "
        f"its number, name or qualifier:{''.join(menu[:40])}{more}"
    )


def as_table(variables: Sequence[Variable], column: int | str | None, path: Path) -> MeasuredTable:
    """Return the chosen variable's numbers."""
    index = choose(variables, column, path, "column")
    variable, count = variables[index], len(variables[index].entries)
    values, faults = np.full(count, np.nan), {}
    # A label may come more than once in a bin, so the key has a count too.
    sides: dict[tuple[str, int], Floats] = {}
    for n, entry in enumerate(variable.entries):
        where, seen = f"{path}, bin {n + 1}", Counter[str]()
        if is_no_value(entry.value):
            continue
        try:
            value = number(entry.value, where)
            for label, up, down in entry.errors:
                seen[label] += 1
                if (label, seen[label]) not in sides:
                    sides[label, seen[label]] = np.zeros((count, 3))
                mark = "%" if re.search(r"[\[( ]%", label) and "%" not in variable.unit else ""
                plus = _shift(up, mark, where, value)
                minus = -plus if down is None else _shift(down, mark, where, value)
                sides[label, seen[label]][n] = plus, minus, "%" in f"{up}{down}{mark}"
            values[n] = value
        except InputError as error:
            # Such a bin, as with an upper limit, is a fault only if it is used.
            faults[n] = f"{str(error).removesuffix('.')}, or leave it out of `bins=`."
    errors = [
        ErrorSource(f"{label}_{k}" if (label, 2) in sides else label, two_sided(up, down), pct > 0)
        for (label, k), (up, down, pct) in ((key, each.T) for key, each in sides.items())
    ]
    notes = [f"column {index + 1} ({variable})"] if len(variables) > 1 else []
    bins = as_bins(list(zip(*variable.axes, strict=True)) or [()] * count)
    return MeasuredTable(path, values, errors, bins, variable.unit, notes, faults)


def _shift(text: str, mark: str, where: str, value: float) -> float:
    """`mark` is the % of a label such as `stat [%]`, if it has one."""
    return 0.0 if is_missing(text) else number(text.removesuffix(mark) + mark, where, value)


def as_bins(rows: Sequence[Sequence[tuple[str, str]]]) -> Bins:
    """Take, for each bin, its pair of texts in each variable."""
    edges = np.array([[_edges(*pair) for pair in row] for row in rows])
    edges = edges.reshape(len(rows), len(rows[0]), 2)
    names = list(map(bin_name, rows)) if np.isnan(edges).any() else []
    return Bins(len(rows), list(edges.swapaxes(0, 1)), names)


def bin_name(pairs: Sequence[tuple[str, str]]) -> str:
    """Return the same text for a bin, however its numbers are written."""
    edges = [_edges(*pair) for pair in pairs]
    texts = (_plain(p[0]) if np.isnan(e).any() else e for p, e in zip(pairs, edges, strict=True))
    return ";".join(map(str, texts))


def _edges(low: str, high: str) -> tuple[float, float]:
    """Return a bin's edges. One that is left out is open."""
    if low == high:
        return edges_of(low)
    first = -np.inf if is_missing(low) else edges_of(low)[0]
    return first, np.inf if is_missing(high) else edges_of(high)[1]


def _plain(text: str) -> str:
    """Return text as it is compared, in which 7000.0 is 7000."""
    return re.sub(r"[\s$]|(?<=\d)\.0+(?!\d)", "", text.casefold())


def name_and_unit(header: str) -> tuple[str, str]:
    found = re.fullmatch(r"(.*?)\s*\[([^\[\]]*)\]", header, re.DOTALL)
    return (found[1], found[2]) if found else (header, "")


# YAML


def is_hepdata(documents: Sequence[dict[str, Any]]) -> bool:
    return any("dependent_variables" in each or "data_file" in each for each in documents)


def yaml_variables(documents: Sequence[dict[str, Any]], path: Path) -> list[Variable]:
    """Read a table's file, or one with a whole record in it."""
    tables = [each for each in documents if "dependent_variables" in each]
    files = [
        f"{each['data_file']} ({each.get('name')})" for each in documents if "data_file" in each
    ]
    if files and not tables:
        raise InputError(f"{path} only lists a record's tables. Give one: {listed(files, 20)}.")
    try:
        return _checked([variable for table in tables for variable in _of_document(table)])
    except DAMAGE:
        raise InputError(
            f"{path} is no HEPData table, with as many `values` under `dependent_variables` as "
            "under `independent_variables`. Download it again."
        ) from None


def _of_document(table: dict[str, Any]) -> Iterator[Variable]:
    def text(entry: dict[str, Any], key: str) -> str:
        return (entry.get(key) or "").strip()

    def pair(entry: dict[str, Any]) -> tuple[str, str]:
        keys = ("low", "high") if "low" in entry or "high" in entry else ("value", "value")
        return text(entry, keys[0]), text(entry, keys[1])

    def error(entry: dict[str, Any]) -> tuple[str, str, str | None]:
        label = text(entry, "label") or "error"
        if "symerror" in entry:
            return label, text(entry, "symerror"), None
        sides = entry["asymerror"]
        return label, (sides["plus"] or "").strip(), (sides["minus"] or "").strip()

    axes = [list(map(pair, axis["values"])) for axis in table.get("independent_variables") or []]
    for each in table["dependent_variables"] or []:
        header, qualifiers = each.get("header") or {}, []
        for q in each.get("qualifiers") or []:
            unit = f" [{text(q, 'units')}]" if text(q, "units") else ""
            qualifiers.append((text(q, "name") + unit, text(q, "value")))
        entries = [
            Entry((entry["value"] or "").strip(), list(map(error, entry.get("errors") or [])))
            for entry in each["values"] or []
        ]
        name, unit = text(header, "name"), text(header, "units")
        title, description = text(table, "name"), text(table, "description")
        yield Variable(title, name, unit, qualifiers, axes, entries, description)


def _checked(variables: list[Variable]) -> list[Variable]:
    variables = [variable for variable in variables if variable.entries]
    if not variables or any(len(axis) != len(v.entries) for v in variables for axis in v.axes):
        raise ValueError
    return variables
