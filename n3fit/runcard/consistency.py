"""Checks of keys against each other, once each is valid by itself.

Each check yields the path of an offending key, and a message with the remedy.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import TypeAlias

from n3fit.errors import suggestion
from n3fit.runcard.block import RuncardBlock
from n3fit.runcard.card import Runcard
from n3fit.runcard.methodology import FIT_BASES
from n3fit.runcard.scans import TRIAL_KEYS, FoldScoring
from n3fit.yaml_files import KeyPath

Contradictions: TypeAlias = Iterator[tuple[KeyPath, str]]


def contradictions(card: Runcard, invalid: Collection[str | int] = ()) -> Contradictions:
    """Run every check that reads none of the `invalid` top-level keys."""
    for check, keys in _CHECKS.items():
        if keys.isdisjoint(invalid):
            yield from check(card)


def _check_datasets(card: Runcard) -> Contradictions:
    yield from _repeats(("dataset_inputs",), [entry.dataset for entry in card.dataset_inputs])
    for index, entry in enumerate(card.dataset_inputs):
        if entry.sys is not None and entry.variant:
            message = "The obsolete `sys` cannot be combined with `variant`. Keep only `variant`."
            yield ("dataset_inputs", index, "sys"), message


def _check_constraint_sets(card: Runcard) -> Contradictions:
    for block, key in (("positivity", "posdatasets"), ("integrability", "integdatasets")):
        sets = getattr(getattr(card, block), key)
        yield from _repeats((block, key), [entry.dataset for entry in sets])


def _check_cuts(card: Runcard) -> Contradictions:
    for key in ("added_filter_rules", "filter_rules"):
        rules = getattr(card, key) or ()
        for index, rule in enumerate(rules):
            if rule.dataset is None and rule.process_type is None:
                yield (key, index), "Say what it cuts: add `dataset` or `process_type`."
        meanings = [repr(rule.model_dump(exclude={"reason"})) for rule in rules]
        yield from _repeats((key,), meanings, name="This rule")
    cuts, path = card.datacuts, ("datacuts", "use_cuts")
    if cuts.use_cuts == "fromintersection" and not cuts.specs:
        yield path, "`fromintersection` needs `cuts_intersection_spec: [{theoryid: ID}, ...]`."
    if cuts.use_cuts == "fromsimilarpredictions":
        if len(cuts.specs) != 2:
            message = "needs `cuts_intersection_spec` with two entries `{theoryid: ID, pdf: SET}`."
            yield path, f"`fromsimilarpredictions` {message}"
        if cuts.cut_similarity_threshold is None:
            yield path, "`fromsimilarpredictions` needs a `cut_similarity_threshold`. Add it."
    for index, spec in enumerate(cuts.similarity_specs):
        if not (spec.pdf or cuts.pdf):
            message = "Needs a PDF to compute the predictions with. Add `pdf: SET`."
            yield ("datacuts", "cuts_intersection_spec", index), message


def _check_parameters(card: Runcard) -> Contradictions:
    parameters, optimizer = card.parameters, card.parameters.optimizer
    layers, activations = len(parameters.nodes_per_layer), len(parameters.activation_per_layer)
    if layers != activations:
        message = f"Has {activations} entries, but `nodes_per_layer` has {layers}."
        yield ("parameters", "activation_per_layer"), f"{message} Give one per layer."
    for key in ("momentum", "nesterov"):
        if getattr(optimizer, key) and optimizer.optimizer_name != "SGD":
            message = f"Only SGD takes this, not {optimizer.optimizer_name}. Delete it."
            yield ("parameters", "optimizer", key), message
    if card.trial_specs and "parameters" in card.model_fields_set:
        for key in TRIAL_KEYS:
            if key in parameters.model_fields_set:
                message = "`trial_specs` supplies this. Delete it, or move it to `override` there."
                yield ("parameters", key), message


def _check_basis(card: Runcard) -> Contradictions:
    path, fitbasis = ("fitting", "basis"), card.fitting.fitbasis
    needed, given = FIT_BASES[fitbasis], card.fitting.flavours
    if "basis" not in card.fitting.model_fields_set:
        if fitbasis != "EVOL":
            yield path, f"Only EVOL has default exponents. List {', '.join(needed)}."
        return
    yield from _repeats(path, given)
    for other, flavours in FIT_BASES.items():
        if sorted(flavours) == sorted(given) != sorted(needed):
            message = f"These are the flavours of {other}, not of {fitbasis}."
            yield path, f"{message} Set `fitbasis: {other}`, or list {', '.join(needed)}."
            return
    missing = [name for name in needed if name not in given]
    for index, name in enumerate(given):
        if name not in needed:
            hint = suggestion(name, missing)
            yield (*path, index, "fl"), f"{name!r} is not a flavour of {fitbasis}.{hint}"
    if missing:
        yield path, f"{fitbasis} also needs an entry for {', '.join(missing)}."


def _check_network_against_basis(card: Runcard) -> Contradictions:
    last, fitbasis = card.parameters.nodes_per_layer[-1], card.fitting.fitbasis
    size = len(FIT_BASES[fitbasis])
    if "nodes_per_layer" in card.parameters.model_fields_set and last != size:
        message = f"The last layer must have {size} nodes, one per flavour of {fitbasis}"
        yield ("parameters", "nodes_per_layer"), f"{message}, not {last}."
    is_scaled = card.parameters.feature_scaling_points is not None
    if "basis" in card.fitting.model_fields_set:
        for index, entry in enumerate(card.fitting.basis):
            path = ("fitting", "basis", index, "largex")
            if is_scaled and entry.largex != (0, 0):
                yield path, "`feature_scaling_points` leaves no (1−x)^β. Delete `largex`."
            if not is_scaled and "largex" not in entry.model_fields_set:
                yield path, "Required without `feature_scaling_points`. Add [low, high]."


def _check_polarisation(card: Runcard) -> Contradictions:
    rules, sets = card.fitting.sum_rules, card.unpolarised_sets
    if not card.is_polarised:
        if rules == "TSR" or sets or card.positivity_bound:
            keys = "`TSR`, `unpolarized_bc` and `positivity_bound`"
            message = f"Is unpolarised, but {keys} are for a basis such as POLARIZED_EVOL."
            yield ("fitting", "fitbasis"), message
        return
    if rules not in ("TSR", "NONE"):
        yield ("fitting", "sum_rules"), f"Polarised PDFs do not obey {rules}. Use `TSR`, or false."
    if not sets:
        yield ("datacuts",), "A polarised fit needs an unpolarised set. Add `unpolarized_bc: SET`."
    if len(sets) > 1:
        message = f"`unpolarized_bc` is both {sets[0]} and {sets[1]}. Name one set throughout."
        yield ("datacuts",), message
    if card.fiatlux:
        yield ("fiatlux",), "A polarised fit has no photon. Delete this block."


def _check_replicas(card: Runcard) -> Contradictions:
    if card.load and card.load_weights_from_fit:
        yield ("load",), "Cannot be combined with `load_weights_from_fit`. Keep only one."
    if "validation" in card.model_fields_set and card.validation == "mirrored" and not card.genrep:
        message = "With `genrep: false` there is no fluctuation to mirror. Use `split`."
        yield ("validation",), message


def _check_solver(card: Runcard) -> Contradictions:
    parameters = card.parameters
    if card.solver == "look-back":
        if parameters.prior_gain:
            yield (
                ("parameters", "prior_gain"),
                "Only `solver: gauss-newton` has a prior. Delete it.",
            )
        return
    settings: dict[KeyPath, object] = {("load",): card.load, ("trial_specs",): card.trial_specs}
    if not card.fixed_pdf_fit:
        settings["load_weights_from_fit",] = card.load_weights_from_fit
    for key in ("dropout", "regularizer", "fixed_length"):
        settings["parameters", key] = getattr(parameters, key)
    for path in filter(settings.get, settings):
        yield path, "This is for `solver: look-back`, and not for gauss-newton. Delete it."
    if "validation" in card.model_fields_set and card.validation == "split" and card.genrep:
        yield ("validation",), "`solver: gauss-newton` trains on all the data. Use `mirrored`."
    for index, entry in enumerate(card.fitting.basis):
        if entry.trainable and (len({*entry.smallx}) > 1 or len({*entry.largex}) > 1):
            message = "`solver: gauss-newton` does not fit the exponents. Set `trainable: false`."
            yield ("fitting", "basis", index), message


def _check_scan(card: Runcard) -> Contradictions:
    yield from _inverted_ranges(("hyperscan_config",), card.hyperscan_config)
    given = card.scan.model_fields_set if card.scan else set()
    ways = [f"`scan.{key}`" for key in ("test_datasets", "folds", "partitions") if key in given]
    if card.kfold:
        ways.append("`kfold`")
    if len(ways) > 1:
        yield ("scan",), f"{' and '.join(ways)} each say what is held out. Keep only one."
    elif not given & {"folds", "partitions"}:
        remedy = "Put it under `kfold`." if card.kfold else "Add `folds`, or delete it."
        for key in sorted(given & FoldScoring.model_fields.keys()):
            yield ("scan", key), f"This scores `scan.folds` or `scan.partitions`. {remedy}"


def _check_closure_test(card: Runcard) -> Contradictions:
    if card.closure and card.closure.fakepdf is None:
        yield ("closuretest", "fakedata"), "Needs the truth. Add `fakepdf: SET`."
    config = card.theorycovmatconfig if card.has_theory_covariance else None
    is_used = config and (config.use_thcovmat_in_fitting or config.use_thcovmat_in_sampling)
    if card.closure and card.closure.theory_noise and not is_used:
        message = "The fit uses no theory covariance to draw from. Add `theorycovmatconfig`."
        yield ("closuretest", "theory_noise"), message


def _check_study(card: Runcard) -> Contradictions:
    lengths = set(map(len, card.study.vary.values())) if card.study else set()
    if len(lengths) > 1:
        message = f"The lists vary together, but have {min(lengths)} to {max(lengths)} entries."
        yield ("study", "vary"), f"{message} Make them equally long."


def _check_prescriptions(card: Runcard) -> Contradictions:
    config, path = card.theorycovmatconfig, ("theorycovmatconfig", "point_prescriptions")
    if config and config.point_prescriptions:
        yield from _repeats(path, config.point_prescriptions)
        if not (config.pdf or card.datacuts.pdf or card.datacuts.t0pdfset):
            yield path, "Needs a PDF to compute the variations with. Add `pdf: SET`."
        if sum(name.startswith("alphas") for name in config.point_prescriptions) > 1:
            yield path, "Has several prescriptions for α_s. Keep only one."
    if config and config.has_power_corrections != bool(config.pc_parameters):
        yield path, "`power corrections` here and `pc_parameters` go together. Give both or none."


def _check_theory_parameters(card: Runcard) -> Contradictions:
    own, config = card.theory_parameters, card.theorycovmatconfig
    names = [entry.name for entry in own]
    yield from _repeats(("theory_parameters",), names)
    yield from _repeats(("simu_parameters",), [entry.name for entry in card.simu_parameters])
    for index, coefficient in enumerate(card.simu_parameters):
        if coefficient.name in names:
            yield ("simu_parameters", index), "`theory_parameters` has this name too. Change one."
    for index, entry in enumerate(own):
        path = "theory_parameters", index
        if not entry.is_interpolated and (entry.theoryids or entry.name == "alphas"):
            message = "`factors` and `shifts` exclude `theoryids`, and the name alphas. Choose."
            yield path, message
        if entry.name == "alphas" and config and config.alphas_values:
            yield path, "The prescription `alphas …` would count α_s twice. Keep only one."
    if card.power_corrections and not card.power_corrections.pc_parameters:
        yield ("power_corrections",), "Needs `pc_parameters`. Add them, or delete the block."
    if card.power_corrections and config and config.has_power_corrections:
        message = "The prescription `power corrections` would count them twice. Keep only one."
        yield ("power_corrections",), message
    if card.fixed_pdf_fit and not card.load_weights_from_fit:
        yield ("fixed_pdf_fit",), "Needs the PDFs. Add `load_weights_from_fit: FIT`."
    if card.fixed_pdf_fit and not card.has_theory_parameters:
        yield ("fixed_pdf_fit",), "Leaves nothing to fit. Add parameters, or delete it."
    for index, dataset in enumerate(card.dataset_inputs):
        if dataset.use_fixed_predictions and dataset.cfac:
            yield ("dataset_inputs", index, "cfac"), "Fixed predictions take none. Delete it."
    contaminates = bool(card.closure and card.closure.contamination_parameters)
    if contaminates and not any(entry.contamination for entry in card.dataset_inputs):
        message = "Acts on no dataset. Give some of them `contamination: EFT_LO`."
        yield ("closuretest", "contamination_parameters"), message


#: Each check, with all the top-level keys that it reads.
_CHECKS = {
    _check_datasets: {"dataset_inputs"},
    _check_constraint_sets: {"positivity", "integrability"},
    _check_cuts: {"added_filter_rules", "filter_rules", "datacuts"},
    _check_parameters: {"parameters", "trial_specs"},
    _check_basis: {"fitting"},
    _check_network_against_basis: {"parameters", "fitting"},
    _check_polarisation: {
        "fitting", "datacuts", "positivity_bound", "theorycovmatconfig", "fiatlux",
    },
    _check_replicas: {"load", "load_weights_from_fit", "validation", "genrep"},
    _check_solver: {
        "solver", "parameters", "fitting", "validation", "genrep", "fixed_pdf_fit", "load",
        "load_weights_from_fit", "trial_specs",
    },
    _check_scan: {"hyperscan_config", "scan", "kfold"},
    _check_closure_test: {"closuretest", "theorycovmatconfig"},
    _check_study: {"study"},
    _check_prescriptions: {"theorycovmatconfig", "datacuts"},
    _check_theory_parameters: {
        "theory_parameters", "simu_parameters", "power_corrections", "theorycovmatconfig",
        "fixed_pdf_fit", "load_weights_from_fit", "dataset_inputs", "closuretest",
    },
}  # fmt: skip


def _repeats(path: KeyPath, entries: Iterable[str], name: str | None = None) -> Contradictions:
    """Find the entries of a list that equal an earlier one. Messages call them `name`, if given."""
    first: dict[str, int] = {}
    for index, entry in enumerate(entries):
        if first.setdefault(entry, index) != index:
            message = f"{name or entry} is already entry [{first[entry]}]. Keep only one."
            yield (*path, index), message


def _inverted_ranges(path: KeyPath, value: object) -> Contradictions:
    """Find each `min...` key within `value` that exceeds the `max...` key beside it."""
    if isinstance(value, tuple | dict):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _inverted_ranges((*path, step), item)
    elif isinstance(value, RuncardBlock):
        for key, low in value:
            partner = "max" + key.removeprefix("min")
            high = getattr(value, partner, None) if key.startswith("min") else None
            if low is not None and high is not None and low > high:
                yield (*path, key), f"Must not exceed `{partner}`, which is {high}."
            yield from _inverted_ranges((*path, key), low)
