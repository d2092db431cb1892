"""The section on what differs between the runcards, and the theories, of the fits in a report."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from n3fit.analysis.comparison import Comparison
from n3fit.analysis.fit import Fit
from n3fit.errors import InputError, listed
from n3fit.problem.inputs import DATA
from n3fit.report.data import covariance_name
from n3fit.report.document import Cell, Gap, Item, Table
from n3fit.report.shown import ShownPdfs
from n3fit.runcard import KEYS_WITHOUT_EFFECT, Runcard
from n3fit.theory import OWN_KEYS, TheoryCard, find_card, read_card, whole_card

#: These can change the points of a χ², or their values and covariance.
_DATA_KEYS = (
    DATA, "datacuts", "added_filter_rules", "filter_rules", "drop_internal_rules",
    "closuretest", "theorycovmatconfig", "theory", "use_th_covmat",
)  # fmt: skip
#: The two values of each setting that differs.
Differences: TypeAlias = dict[str, tuple[Any, Any]]


def fit_differences(first: Fit, second: Fit) -> Differences:
    """Return both values of each setting in which two fits differ. None stands for an absent one.

    Defaults are filled in, unless a runcard is not valid for us. Then both are taken as written.
    """
    try:
        cards = [fit.runcard.model_dump(mode="json") for fit in (first, second)]
    except InputError:
        cards = [fit.stored.runcard() for fit in (first, second)]
    # The list of another fit's datasets would bury the rest.
    cards = [card | {"paired_with": bool(card.get("paired_with"))} for card in cards]
    found: Differences = {}
    with suppress(InputError):  # The theories need not be on this machine.
        found = _theory_differences(first.theory, second.theory)
    found.update(_changes("", *cards))
    return {key: values for key, values in found.items() if key not in KEYS_WITHOUT_EFFECT}


def data_differences(card: Runcard, fit: Fit) -> Differences:
    """Return the same for a runcard and a fit, but only of their data, cuts and theories."""
    found: Differences = {}
    with suppress(InputError):
        found = _theory_differences(read_card(card.theory.theoryid), fit.theory)
    cards = (each.model_dump(mode="json", include=set(_DATA_KEYS)) for each in (card, fit.runcard))
    return found | dict(_changes("", *cards))


def _theory_differences(*theories: TheoryCard) -> Differences:
    """Compare the keys that we use, and any other number that both cards give, such as `TMC`."""
    first, second = (whole_card(find_card(card.id)) for card in theories)
    shared = [
        key
        for key in first
        if key not in (*OWN_KEYS, "Q0")
        and all(isinstance(card.get(key), int | float) for card in (first, second))
    ]
    settings = (
        card.recorded() | {key: keys[key] for key in shared} | {"id": None}
        for card, keys in zip(theories, (first, second), strict=True)
    )
    return dict(_changes("theory card: ", *settings))


def _changes(
    prefix: str, first: Mapping[str, Any], second: Mapping[str, Any]
) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Unlike `runcard.differences`, give the values too, and look inside lists of datasets."""
    for key in {**first, **second}:
        old, new = _by_dataset(first.get(key)), _by_dataset(second.get(key))
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            yield from _changes(f"{prefix}{key}.", old, new)
        elif old != new:
            yield f"{prefix}{key}", (old, new)


def _by_dataset(value: Any) -> Any:
    """Let the entries of a list of datasets go by their names, unless a name is repeated."""
    if isinstance(value, list) and all(isinstance(v, dict) and "dataset" in v for v in value):
        named = {str(entry["dataset"]): entry for entry in value}
        return named if len(named) == len(value) else value
    return value


def describe_differences(shown: ShownPdfs, index: int) -> str:
    """Name what differs between the first fit and another of the report, in a sentence."""
    label, found = shown.labels[index], fit_differences(shown.fit, shown.other_fits[index])
    if not found:
        return f"{label} has the same runcard as {shown.fit_label}."
    return f"{label} differs from {shown.fit_label} in {_named(found)}."


def _named(found: Differences) -> str:
    """Name the keys, and a list of datasets or of rules only as a whole. The data come last."""
    keys = dict.fromkeys(re.sub(r"(_inputs|datasets|_rules)\..*", r"\1", key) for key in found)
    return listed(sorted(keys, key=lambda key: key == DATA))


def runcards(shown: ShownPdfs) -> Iterator[Item]:
    """Show how the fits differ from the first, and from any runcard that gives the data."""
    with_other_data = {}
    for index, fit in shown.other_fits.items():
        label, found = shown.labels[index], fit_differences(shown.fit, fit)
        yield describe_differences(shown, index)
        yield from _tables(found, label, shown.fit_label, label)
        if not shown.runcard and any(key.partition(".")[0] in _DATA_KEYS for key in found):
            with_other_data[label] = fit
    if shown.runcard:
        for index, fit in shown.fits.items():
            label, found = shown.labels[index], data_differences(shown.runcard, fit)
            if not found:
                yield f"{label} has the data, the cuts and the theory of {shown.data_source}."
                continue
            yield f"{label} differs from {shown.data_source} in {_named(found)}."
            yield from _tables(found, f"runcard_{label}", shown.data_source, label)
            with_other_data[label] = fit
    yield from _on_own_data(with_other_data, shown.data_source)


def _tables(found: Differences, name: str, *labels: str) -> Iterator[Table]:
    # Dozens of datasets may differ, and must not bury the other settings.
    for what, is_data in (("setting", False), ("dataset", True)):
        rows: list[list[Cell]] = [
            [key.removeprefix(f"{DATA}."), *map(_as_text, values)]
            for key, values in found.items()
            if key.startswith(DATA) == is_data
        ]
        if rows:
            title, header = f"The {what}s that differ", [what.capitalize(), *labels]
            folded = title if is_data and len(rows) > 12 else ""
            yield Table(f"{what}s_{name}", f"{title}.", header, rows, folded=folded)


def _on_own_data(fits: Mapping[str, Fit], data_source: str) -> Iterator[Item]:
    rows: list[list[Cell]] = []
    for label, fit in fits.items():
        try:
            # `fit.compare` would keep that fit's FK tables in memory.
            problem = fit.load_problem()
            (total,) = Comparison(fit, fit.inputs, problem).scores("total")
            rows.append([label, covariance_name(problem), total.points, total.chi2])
        except InputError as error:
            yield Gap(f"{label} cannot be compared with its own data. {error}")
    if rows:
        caption = (
            "Each of these fits on its own data, with its own cuts and theory, as in its own "
            f"report. All other χ² on this page are on the data of {data_source}."
        )
        yield Table("chi2_own_data", caption, ["Fit", "Covariance", "Points", "χ²/N"], rows)


def _as_text(value: Any) -> str:
    if isinstance(value, dict) and "dataset" in value and "rule" not in value:
        return "present"
    return "absent" if value is None else json.dumps(value, default=str).replace('"', "")
