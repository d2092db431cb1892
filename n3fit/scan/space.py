"""The search space that `hyperscan_config` describes, and hyperopt's proposals in it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import hyperopt
import numpy as np
from hyperopt import hp

from n3fit import runcard
from n3fit.errors import InputError, suggestion
from n3fit.replicas.tries import Trial
from n3fit.runcard import HyperscanConfig, Parameters, Runcard, RuncardBlock

#: Patience and dropout take this many steps across their ranges, as in NNPDF.
STEPS = 5
_WHOLE_NUMBERS = ("epochs", "feature_scaling_points")


@dataclass(frozen=True)
class SearchRange:
    """A number that is drawn evenly between two ends, or evenly in its logarithm."""

    low: float
    high: float
    is_log: bool = False
    #: Draws are rounded to a multiple of this.
    step: float | None = None


@dataclass(frozen=True)
class SearchChoice:
    """One of several options. An option may hold further ranges, in lists and dictionaries."""

    options: Sequence[Any]


class SearchSpace:
    """All the settings that a scan may try. It refuses a space with an invalid or idle setting."""

    def __init__(self, card: Runcard) -> None:
        # What a trial leaves to its optimiser's defaults is not to become NNPDF4.0's.
        self._card = card.with_whole_parameters()
        dimensions = _dimensions(card.hyperscan_config or HyperscanConfig(), card.parameters)
        #: The ranges that vary, by hyperopt's label.
        self._ranges: dict[str, SearchRange] = {}
        self._graph = {path: self._node(path, value) for path, value in dimensions.items()}
        self._domain = hyperopt.Domain(None, self._graph) if self._graph else None
        if not (self._domain and self._domain.params):
            raise InputError(
                "There is nothing to scan. Give `hyperscan_config` a range or a choice, such as "
                "`architecture: {n_layers: [1, 2], min_units: 10, max_units: 45}`."
            )
        # Making the settings at each end and choice also refuses any that is not valid.
        values = {path: list(_extremes(value)) for path, value in dimensions.items()}
        first = {path: values[path][0] for path in values}
        ends = [self.parameters(first | {path: end}) for path in values for end in values[path]]
        _check_effect(card, list(dimensions), ends)
        #: The runcard's settings, and those at each end and choice of the space.
        self.extremes = [card.parameters, *ends]

    def propose(self, number: int, trials: Sequence[Trial], seed: int) -> dict[str, Any]:
        """Return hyperopt's `misc` for a new trial. It depends on these arguments alone."""
        # Hyperopt takes a trial without a loss for a bad one.
        records = [
            trial.record | {"result": {"status": trial.result["status"], "loss": trial.loss}}
            for trial in trials
        ]
        history = hyperopt.trials_from_docs(records, validate=False)
        trial_seed = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
        (new,) = hyperopt.tpe.suggest([number], self._domain, history, trial_seed, verbose=False)
        values = {
            label: [self._within_range(label, value) for value in drawn]
            for label, drawn in new["misc"]["vals"].items()
        }
        numbers = {label: [number] * len(drawn) for label, drawn in values.items()}
        return {**new["misc"], "idxs": numbers, "vals": values}

    def changes(self, misc: Mapping[str, Any]) -> dict[str, Any]:
        """Return what a proposal changes in `parameters`, by path."""
        point = {label: drawn[0] for label, drawn in misc["vals"].items() if drawn}
        return dict(hyperopt.space_eval(self._graph, point))

    def parameters(self, changes: Mapping[str, Any]) -> Parameters:
        """Return the runcard's `parameters` with these changes, and one activation a layer."""
        base = self._card.parameters
        nodes = changes.get("nodes_per_layer", base.nodes_per_layer)
        names = changes.get("activation_per_layer", base.activation_per_layer)
        if isinstance(nodes, list | tuple):
            if isinstance(names, str):
                names = runcard.layer_activations(names, len(nodes))
            elif names is base.activation_per_layer and len(names) != len(nodes):
                hidden = names[0] if len(names) > 1 else "tanh"
                names = [hidden] * (len(nodes) - 1) + [names[-1]]
        whole = {"parameters": {**changes, "activation_per_layer": names}}
        return runcard.changed(self._card, whole, "A trial of hyperscan_config").parameters

    def _node(self, label: str, value: Any) -> Any:
        """Turn a dimension into hyperopt's expression. Stored trials refer to these labels."""
        if isinstance(value, SearchChoice):
            options = [self._node(f"{label}:{n}", item) for n, item in enumerate(value.options)]
            return hp.choice(label, options) if len(options) > 1 else options[0]
        if isinstance(value, dict):
            return {key: self._node(f"{label}.{key}", item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._node(f"{label}.{n}", item) for n, item in enumerate(value)]
        if not isinstance(value, SearchRange):
            return value
        if value.low == value.high:
            return value.low
        self._ranges[label] = value
        ends = map(math.log, (value.low, value.high)) if value.is_log else (value.low, value.high)
        if value.step:
            return (hp.qloguniform if value.is_log else hp.quniform)(label, *ends, value.step)
        return (hp.loguniform if value.is_log else hp.uniform)(label, *ends)

    def _within_range(self, label: str, value: Any) -> float:
        """Keep a draw within its range, which rounding to a step can leave."""
        if label not in self._ranges:
            return int(value)  # The index of an option.
        allowed = self._ranges[label]
        return float(np.clip(float(f"{value:.10g}"), allowed.low, allowed.high))


def _dimensions(config: HyperscanConfig, base: Parameters) -> dict[str, Any]:
    """Return the range, the choice or the value of all that a trial changes, by path."""
    found: dict[str, Any] = {}
    epochs = _range(config, "stopping", "epochs", step=1)
    if epochs:
        found["epochs"] = epochs
    patience = _range(config, "stopping", "patience")
    if patience:
        found["stopping_patience"] = replace(patience, step=(patience.high - patience.low) / STEPS)
    for key in ("positivity", "integrability"):
        multiplier = _range(config, key, "multiplier")
        initial = _range(config, key, "initial", is_log=True)
        if multiplier or initial:
            # One that is not drawn is None, and so follows from `maxlambda`.
            found |= {f"{key}.multiplier": multiplier, f"{key}.initial": initial}
    if config.optimizer:
        found["optimizer"] = SearchChoice([_optimiser(block, base) for block in config.optimizer])

    network = config.architecture or runcard.ArchitectureScan()
    *hidden, outputs = base.nodes_per_layer
    units = _range(config, "architecture", "units", step=1)
    if units:
        depths = dict.fromkeys(network.n_layers or [len(hidden)])
        found["nodes_per_layer"] = SearchChoice([[*[units] * depth, outputs] for depth in depths])
    elif network.n_layers:
        raise InputError("hyperscan_config.architecture: add `min_units` and `max_units`.")
    choices = {
        "activation_per_layer": network.activations,
        "initializer": network.initializers,
        "layer_type": network.layer_types,
    }
    found |= {path: SearchChoice(options) for path, options in choices.items() if options}
    if "max_drop" in network.model_fields_set:
        found["dropout"] = SearchRange(0, network.max_drop, step=network.max_drop / STEPS)

    for path, entry in config.parameters.items():
        block, _, key = path.partition(".")
        in_optimiser = block == "optimizer" and any(getattr(o, key, None) for o in config.optimizer)
        if in_optimiser or found.get(path) is not None:
            raise InputError(f"hyperscan_config.parameters: {path} is scanned twice. Keep one.")
        found[path] = _other_entry(path, entry)
    return found


def _range(config: HyperscanConfig, key: str, name: str, **options: Any) -> SearchRange | None:
    """Return the range from `min_<name>` to `max_<name>` in the block `key`, if it has one."""
    block, low, high = getattr(config, key), f"min_{name}", f"max_{name}"
    if block is None or not block.model_fields_set & {low, high}:
        return None
    if None in (getattr(block, low), getattr(block, high)):
        raise InputError(f"hyperscan_config.{key}: give both `{low}` and `{high}`.")
    return SearchRange(getattr(block, low), getattr(block, high), **options)


def _optimiser(block: runcard.OptimizerScan, base: Parameters) -> dict[str, Any]:
    option: dict[str, Any] = {"optimizer_name": block.optimizer_name}
    if block.optimizer_name != base.optimizer.optimizer_name:
        option |= {"learning_rate": None, "momentum": 0.0, "nesterov": False}
    for key, given in (("learning_rate", block.learning_rate), ("clipnorm", block.clipnorm)):
        if given:
            option[key] = SearchRange(given.min, given.max, given.sampling == "log")
    return option


def _other_entry(path: str, entry: runcard.ScannedEntry) -> SearchRange | SearchChoice:
    where, known = f"hyperscan_config.parameters.{path}", list(_paths(Parameters))
    if path not in known:
        raise InputError(f"{where} is no entry of `parameters`.{suggestion(path, known)}")
    if entry.choices and entry.min is None and entry.max is None:
        return SearchChoice(entry.choices)
    if entry.choices or entry.min is None or entry.max is None:
        raise InputError(f"{where}: give either `min` and `max`, or a list of choices.")
    if entry.sampling == "log" and not entry.min:
        raise InputError(f"{where}: `min` must be above 0 for `sampling: log`.")
    step = 1 if path in _WHOLE_NUMBERS else None
    return SearchRange(entry.min, entry.max, entry.sampling == "log", step)


def _paths(block: type[RuncardBlock]) -> Iterator[str]:
    for key in block.model_fields:
        inner = block.inner(key)
        yield from (f"{key}.{path}" for path in _paths(inner)) if inner else [key]


def _extremes(dimension: Any) -> Iterator[Any]:
    """Yield each option, with all of its ranges at their lower and then at their upper ends."""

    def at(end: str, part: Any) -> Any:
        if isinstance(part, dict):
            return {key: at(end, item) for key, item in part.items()}
        if isinstance(part, list):
            return [at(end, item) for item in part]
        return getattr(part, end) if isinstance(part, SearchRange) else part

    for option in dimension.options if isinstance(dimension, SearchChoice) else [dimension]:
        yield from (at("low", option), at("high", option))


def _check_effect(card: Runcard, paths: Sequence[str], ends: Sequence[Parameters]) -> None:
    """Refuse settings with which a scan would run, but not measure what its user thinks."""
    for key in ("trial_specs", "load", "load_weights_from_fit"):
        if getattr(card, key):
            raise InputError(f"`{key}` fixes the network, so it cannot be scanned. Delete it.")
    if any(end.regularizer == "self_consistent" for end in [card.parameters, *ends]):
        raise InputError(runcard.SELF_CONSISTENT_IS_GONE)
    if "fixed_length" in paths:
        raise InputError("`fixed_length` changes the data split. Compare it with `study.vary`.")
    has_strength = any(any(end.regularizer_args.model_dump().values()) for end in ends)
    is_deep = any(len(end.nodes_per_layer) > 2 for end in ends)
    scanned = {path.partition(".")[0] for path in paths}
    stopping = {"epochs", "stopping_patience", "stopping_delta"}
    idle = sorted(scanned & {*stopping, "optimizer", "positivity", "integrability"})
    if idle and card.solver == "gauss-newton":
        raise InputError(
            f"hyperscan_config scans `{idle[0]}`, which gauss-newton lacks. Delete it."
        )
    for key, need, is_met in (
        ("regularizer_args", "`regularizer: l1_l2`", any(end.regularizer for end in ends)),
        ("regularizer", "`regularizer_args`", has_strength),
        ("positivity", "positivity sets", card.positivity.posdatasets),
        ("integrability", "integrability sets", card.integrability.integdatasets),
        ("dropout", "a second hidden layer", is_deep or not any(end.dropout for end in ends)),
    ):
        if key in scanned and not is_met:
            raise InputError(f"hyperscan_config scans `{key}` to no effect. Add {need}.")
