"""Which points of a dataset a runcard keeps."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from n3fit.arrays import Ints
from n3fit.data.catalogue import DatasetInfo, UnknownDataset, all_datasets, current_name
from n3fit.data.points import read_central, read_kinematics
from n3fit.data.rules import ALL_DIS, Rule
from n3fit.errors import InputError, suggestion
from n3fit.runcard import FilterRule, Runcard


class Cuts:
    """The default rules and a runcard's own, under one theory (a mapping with PTO, FNS and IC).

    `roots` are the user's commondata folders, whose datasets the rules may name.
    """

    def __init__(
        self, card: Runcard, theory: Mapping[str, Any], roots: Sequence[Path] = ()
    ) -> None:
        base = (
            _default_rules()
            if card.filter_rules is None
            else _own_rules(card.filter_rules, "filter_rules", roots)
        )
        dropped = {_known(name, "drop_internal_rules", roots) for name in card.drop_internal_rules}
        rules = [rule for rule in base if rule.dataset not in dropped]
        rules += _own_rules(card.added_filter_rules, "added_filter_rules", roots)
        self._rules = [rule for rule in rules if rule.applies_under(theory)]
        cuts = card.datacuts
        self._constants = {"q2min": cuts.q2min, "w2min": cuts.w2min, "maxTau": cuts.maxTau}

    def kept(self, info: DatasetInfo) -> Ints:
        """Return the ascending indices of the points that pass every rule. There may be none."""
        rules = [rule for rule in self._rules if rule.applies_to(info)]
        if not rules:
            return np.arange(info.ndata)
        columns = read_kinematics(info)
        columns["idat"] = np.arange(info.ndata, dtype=float)
        if info.central_file:
            columns["central_value"] = read_central(info)
        columns |= {name: np.full(info.ndata, value) for name, value in self._constants.items()}
        return np.flatnonzero(np.all([rule.passes(info, columns) for rule in rules], axis=0))


@functools.cache
def _default_rules() -> tuple[Rule, ...]:
    text = Path(__file__).with_name("default_cuts.yaml").read_bytes()
    rules = map(FilterRule.model_validate, yaml.load(text, yaml.CSafeLoader)["rules"])
    return tuple(Rule(rule, "The default cuts", rule.dataset) for rule in rules)


def _own_rules(rules: Sequence[FilterRule], key: str, roots: Sequence[Path]) -> Iterator[Rule]:
    """Parse a runcard's rules. One with a misspelt target would silently cut nothing."""
    for index, rule in enumerate(rules):
        where = f"{key}[{index}]"
        if rule.process_type is not None and rule.process_type != ALL_DIS:
            _check_process_type(rule.process_type, where, roots)
        yield Rule(rule, where, _known(rule.dataset, where, roots) if rule.dataset else None)


def _known(name: str, where: str, roots: Sequence[Path]) -> str:
    try:
        return current_name(name, roots)
    except UnknownDataset as error:
        raise InputError(f"{where}: {error}") from None


def _check_process_type(process: str, where: str, roots: Sequence[Path]) -> None:
    known = {ALL_DIS, *(str(entry.get("process_type")) for _, entry in all_datasets(roots))}
    if process not in known:
        raise InputError(
            f"{where}: no dataset has the process type {process!r}.{suggestion(process, known)}"
        )
