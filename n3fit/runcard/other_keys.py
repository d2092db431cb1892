"""Keys that the schema lacks: which of them are passed over, and what is said of the rest.

NNPDF ignores most keys that it does not know, so users' runcards keep many that are long dead. One
is passed over here only if it cannot matter. Any other is an error, whose message never offers
another key without saying that this would give another fit than NNPDF's.

In the tables, a key's path leaves out the `SCOPES` and the positions in lists.
"""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from n3fit.runcard.card import BLOCK_OF_KEY, SCOPES, Runcard
from n3fit.yaml_files import KeyPath, YamlDocument

#: Space-separated keys that have no effect whatever their value, and what they once were.
DEAD_KEYS = {
    "combocuts jetptcut_tev jetptcut_lhc wptcut_lhc jetycut_tev jetycut_lhc dymasscut_min "
    "dymasscut_max jetcfactcut": "Cuts that the filter rules have replaced",
    "seed dataseed rngalgo fitmethod ngen nmutants paramtype nnodes stopping basis.pos "
    "basis.mutsize basis.mutprob": "Settings of the genetic-algorithm fits",
    "rancutprob rancuttrnval printpdf4gen": "Settings of old closure tests",
    "savefile loadfile plot log save_weights_each debug_options": "Files and logging",
    "meta actions_ template_text cuts_intersection_spec.speclabel": "Parts of a validphys report",
    "theorycovmatconfig.use_user_uncertainties theorycovmatconfig.use_scalevar_uncertainties": (
        "Switches that follow from the block's other keys"
    ),
    "parameters.integrability.threshold": "Only positivity has a threshold",
    "analytic_initialisation_pdf analytic_check automatic_scale_choice bsm_initialisation_seed": (
        "SIMUnet's ways to start and to scale its coefficients"
    ),
}
#: Keys that ask for what a fit does anyway if they have these values, or a part of these blocks.
IDLE_VALUES: dict[str, Any] = {
    "use_t0": True,
    "sampling": {
        "use_t0": True,
        "separate_multiplicative": False,
        "resample_negative_pseudodata": False,
    },
    "errorsize": 1,
    "rancutmethod": 0,
    "inconsistent_fakedata": False,
    "use_fitcommondata": False,
    "use_pdferr": False,
    "dataset_inputs.ewk": False,
    "theorycovmatconfig.thcovmat_type": "full",
    "theorycovmatconfig.theoryids": {"from_": "scale_variation_theories"},
}

MOVED_OUT_OF_FITTING = ("trvlseed", "nnseed", "mcseed", "genrep", "save", "load", "parameters")
#: The list that `add_<name>` and `remove_<name>` edit.
EDITED_LISTS = {
    "datasets": ("dataset_inputs",),
    "positivity": ("positivity", "posdatasets"),
    "integrability": ("integrability", "integdatasets"),
    "cuts": ("added_filter_rules",),
}
#: These make a runcard from another, and are gone before the schema sees it.
COMPOSING_KEYS = ("extends", *(f"{v}_{name}" for name in EDITED_LISTS for v in ("add", "remove")))

AS_IN_NNPDF = "NNPDF ignores this key, so delete it to fit as NNPDF does."
_TAKES_EFFECT = f"That would change the fit: {AS_IN_NNPDF}"
#: Space-separated keys that are errors unless they are empty or idle, and their message.
REFUSED_KEYS = {
    # NNPDF refuses these too, or takes them in the sense of their successors.
    "parameters.interpolation_points": (
        "This is now `feature_scaling_points`, and NNPDF refuses the old name too. For feature "
        "scaling, rename it and delete `largex` from the basis. To fit without, delete it."
    ),
    "parameters.pos_initial parameters.pos_multiplier": (
        "`pos_initial` and `pos_multiplier` are now `initial` and `multiplier` under "
        "`parameters.positivity`. They are read as those, but here both are given. "
        "Delete this one."
    ),
    "theorycovmatconfig.point_prescription": (
        "This is now the list `point_prescriptions`, and NNPDF refuses the old name too."
    ),
    "hyperscan": "This is now `hyperscan_config`, which only a scan reads. Rename it.",
    "experiments": "This is now `dataset_inputs`: one list of datasets, with no experiments.",
    "positivity.posdatasets.poslambda integrability.integdatasets.poslambda": (
        "This is the old name of `maxlambda`. Give only `maxlambda`."
    ),
    "use_t0": "The χ² of a fit always uses t0. Delete it.",
    # NNPDF ignores these, but their author may have meant them to act.
    "kfold.target": (
        "This is now `fold_statistic`, whose default is `average`. Any other value there would "
        f"change the fit: {AS_IN_NNPDF}"
    ),
    "sampling": (
        "The keys of `sampling` have moved to the top level, as `use_t0_sampling` (once `use_t0`),"
        " `separate_multiplicative` and `resample_negative_pseudodata`. You may set them there. "
        + _TAKES_EFFECT
    ),
    "errorsize rancutmethod dataset_inputs.ewk theorycovmatconfig.thcovmat_type": (
        f"This setting no longer exists. {AS_IN_NNPDF}"
    ),
    # These change a fit in ways that we lack.
    "inconsistent_fakedata inconsistent_data_settings": (
        "NNPDF's inconsistent closure tests are not supported. `omitted_systematics` and "
        "`distortions` make other kinds."
    ),
    "theorycovmatconfig.pc_excluded_exps": "This is now `pc_excluded_datasets`. Rename it.",
    "norm_threshold use_weights_in_covmat use_pdferr use_fitcommondata data_grouping "
    "default_filter_rules default_filter_settings default_filter_rules_recorded_spec_ "
    "default_filter_settings_recorded_spec_": "This version does not support this key of NNPDF's.",
    "missingsys_experiments": "This key belongs to a fork of NNPDF, and is not supported.",
    # Early versions of SIMUnet. Without these keys no coefficient would be fitted.
    "bsm_fac_data bsm_sector_data simunet_bsm_spec_path": (
        "This early key of SIMUnet is not supported. List the coefficients in `simu_parameters`."
    ),
    "dataset_inputs.bsm_sector dataset_inputs.bsm_order": (
        "This early key of SIMUnet is not supported. Use `simu_fac: EFT_LO` or `EFT_NLO`. Only "
        "terms that are linear in the coefficients are fitted."
    ),
    "fixed_observable_inputs": (
        "This early key of SIMUnet is not supported. List these in `dataset_inputs`, with "
        "`use_fixed_predictions: true`."
    ),
}
_DEAD = {key for keys in DEAD_KEYS for key in keys.split()}
_REFUSALS = {key: message for keys, message in REFUSED_KEYS.items() for key in keys.split()}

#: Blocks whose unknown keys NNPDF does not ignore: it refuses them, or it lacks the block.
_STRICT = {
    "optimizer", "added_filter_rules", "filter_rules", "filter_defaults", "scan", "study",
    "theory_parameters", "power_corrections", "simu_parameters", "contamination_parameters",
}  # fmt: skip
#: Blocks in which NNPDF lets the keys of the top level differ from the fit's.
_NAMESPACES = {"theorycovmatconfig", "cuts_intersection_spec"}
#: Blocks that repeat the names of other keys, and so are no home for a stray one.
_ECHOES = {"hyperscan_config", "kfold", "scan", "cuts_intersection_spec"}


def without_dead_keys(value: Any, dead: list[str], path: tuple[str, ...] = ()) -> Any:
    """Return a runcard's content without the keys that cannot matter, adding those to `dead`."""
    if isinstance(value, list):
        return [without_dead_keys(item, dead, path) for item in value]
    if not isinstance(value, Mapping):
        return value
    kept = {}
    for key, item in value.items():
        inner = (*path, str(key))
        name = _table_name(inner)
        is_idle = name in IDLE_VALUES and _is_part(item, IDLE_VALUES[name])
        if name in _DEAD or is_idle or (name in _REFUSALS and item is None):
            dead.append(".".join(inner))
        else:
            kept[key] = without_dead_keys(item, dead, inner)
    return kept


def move_old_multipliers(content: dict[str, Any]) -> tuple[str, ...]:
    """Read `pos_initial` and `pos_multiplier` as keys of `positivity`; return those that moved."""
    parameters, moved = content.get("parameters"), []
    for key in ("initial", "multiplier"):
        if isinstance(parameters, dict) and f"pos_{key}" in parameters:
            block = parameters.get("positivity") or {}
            if isinstance(block, dict) and block.get(key) is None:
                parameters["positivity"] = block | {key: parameters.pop(f"pos_{key}")}
                moved.append(f"pos_{key}")
    return tuple(moved)


def drop_anchor_holders(document: YamlDocument) -> None:
    """Remove the keys that are there only to hold a YAML anchor, as in `my_sets: &sets [...]`."""
    for path in sorted(document.anchor_holders, key=len):
        *scope, key = map(str, path)
        if scope and (len(scope) > 1 or scope[0] not in SCOPES):
            continue
        block = document.content[scope[0]] if scope else document.content
        known = [*BLOCK_OF_KEY, *SCOPES]
        is_ours = key in (*known, *_REFUSALS, *COMPOSING_KEYS)
        if not is_ours and isinstance(block, dict) and not _misspelt(key, known, block):
            block.pop(key, None)


def unknown_key_message(path: KeyPath, content: Mapping[str, Any]) -> str:
    """Return the message for the unknown key at the end of `path` in a runcard's `content`."""
    *steps, key = (step for step in path if isinstance(step, str))
    parents, blocks = tuple(steps), Runcard.all_blocks()
    if (*parents, key) == ("fitting", "epochs"):
        return "`epochs` has moved out of `fitting`. Delete it: only `parameters.epochs` counts."
    if (name := _table_name((*parents, key))) in _REFUSALS:
        return _REFUSALS[name]
    if key in BLOCK_OF_KEY and not _NAMESPACES.isdisjoint(parents):
        return f"This version does not support another `{key}` here than the fit's."
    if meant := _misspelt(key, [name for name in COMPOSING_KEYS if name[:3] == key[:3].lower()]):
        return f"Unknown key. Did you mean {meant!r}{' at the top level' * bool(parents)}?"

    is_ignored = _STRICT.isdisjoint(parents)
    in_scope = not parents or (len(parents) == 1 and parents[0] in SCOPES)
    homes = [
        where
        for where, block in blocks.items()
        if key in block.model_fields and _ECHOES.isdisjoint(set(where) - set(parents))
    ]
    if len(homes) == 1:
        (home,) = homes
        place = f"under `{'.'.join(home)}`" if home else "at the top level"
        if key in _block_at(home, content):
            remedy = f"Delete this one, and make any change to `{'.'.join([*home, key])}`."
            return f"Unknown here, and `{key}` is already set {place}. {remedy}"
        # NNPDF looks for the keys of this block at the top level too.
        is_ignored &= not (in_scope and home == ("theorycovmatconfig",) and home[0] in content)
        return f"Unknown here. `{key}` belongs {place}.{f' {_TAKES_EFFECT}' * is_ignored}"

    # The last parent may be a name of the user's, as in `hyperscan_config.parameters`.
    known = list((blocks.get(parents) or blocks[parents[:-1]]).model_fields)
    if in_scope:
        known = [*known, *BLOCK_OF_KEY]
    if not homes and (meant := _misspelt(key, known)):
        return f"Unknown key. Did you mean {meant!r}?{f' {_TAKES_EFFECT}' * is_ignored}"
    remedy = AS_IN_NNPDF if is_ignored else "Delete it."
    choices = "" if in_scope else f" This block takes {', '.join(known)}."
    return f"Unknown key.{choices} {remedy}"


def without_nnpdf_remark(message: str) -> str:
    """Shorten the message about a key that cannot have come from a runcard of NNPDF's."""
    return message.removesuffix(f" {_TAKES_EFFECT}").removesuffix(f" {AS_IN_NNPDF}")


def _table_name(path: tuple[str, ...]) -> str:
    return ".".join(path[1:] if len(path) > 1 and path[0] in SCOPES else path)


def _is_part(value: Any, whole: Any) -> bool:
    if isinstance(value, Mapping) and isinstance(whole, Mapping):
        return all(key in whole and item in (whole[key], None) for key, item in value.items())
    return bool(value == whole)


def _misspelt(key: str, known: Iterable[str], given: Iterable[str] = ()) -> str | None:
    """Return the key of which this is a slip. One that is `given` as well is not what was meant."""
    spellings = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(key.casefold(), spellings, n=1, cutoff=0.8)
    return spellings[nearest[0]] if nearest and spellings[nearest[0]] not in given else None


def _block_at(path: KeyPath, content: Any) -> Mapping[str, Any]:
    """Return the block that `path` leads to, or an empty one."""
    try:
        for step in path:
            content = content[step]
    except (LookupError, TypeError):
        return {}
    return content if isinstance(content, Mapping) else {}
