"""What to say about a key that is not in the schema: old, unsupported, misplaced or misspelt."""

from collections.abc import Iterator

from n3fit.errors import suggestion
from n3fit.runcard.block import Block
from n3fit.runcard.card import Runcard
from n3fit.runcard.mistakes import KeyPath
from n3fit.runcard.scoping import HOMES, SCOPES

#: Space-separated keys, and their message. A key may be qualified by the block that holds it.
FOREIGN_KEYS = {
    "interpolation_points": (
        "This is now `feature_scaling_points`; NNPDF 4.1.5 ignores the old name silently. Rename "
        "it and remove `largex` from the basis to fit with feature scaling, or else delete it."
    ),
    "kfold.target": "This is now `fold_statistic`. Rename it.",
    "hyperscan": "This is now `hyperscan_config`. Rename it.",
    "point_prescription": "This is now the list `point_prescriptions`.",
    "experiments": "This is now `dataset_inputs`: one list of datasets, with no experiments.",
    "sampling": (
        "The keys of `sampling` have moved to the top level, as `use_t0_sampling` (once `use_t0`),"
        " `separate_multiplicative` and `resample_negative_pseudodata`."
    ),
    "use_t0": "The χ² of a fit always uses t0. For the pseudodata, set `use_t0_sampling`.",
    "fitting.epochs": "`epochs` has moved out of `fitting`. Set it only under `parameters`.",
    "poslambda": "This is the old name of `maxlambda`. Give only `maxlambda`.",
    "combocuts jetptcut_tev jetptcut_lhc wptcut_lhc jetycut_tev jetycut_lhc dymasscut_min "
    "dymasscut_max jetcfactcut": (
        "An old cut key that is no longer read. Delete it; cuts go in `added_filter_rules`."
    ),
    "basis.pos mutsize mutprob fitting.seed rngalgo fitmethod ngen nmutants paramtype nnodes": (
        "A key of the old genetic-algorithm fits that is no longer read. Delete it."
    ),
    "errorsize rancutprob rancutmethod rancuttrnval printpdf4gen": (
        "An old closure-test key that is no longer read. Delete it."
    ),
    "fiatlux": "This version does not support QED fits with a photon.",
    "positivity_bound": "This version does not support polarised fits.",
    "missingsys_experiments": "This key belongs to a fork of NNPDF, and is not supported.",
    "simu_parameters simu_fac use_fixed_predictions analytic_initialisation_pdf analytic_check "
    "automatic_scale_choice": (
        "This key belongs to a fork of NNPDF that fits SMEFT coefficients, and is not supported."
    ),
}
_MESSAGES = {key: message for keys, message in FOREIGN_KEYS.items() for key in keys.split()}


def explain_key(path: KeyPath) -> str:
    """Return the message for the unknown key at the end of `path`."""
    *parents, key = (step for step in path if isinstance(step, str))
    for name in (".".join([*parents[-1:], key]), key):
        if name in _MESSAGES:
            return _MESSAGES[name]
    if key.startswith("inconsistent_"):
        return "NNPDF's inconsistent closure tests are not supported. Use `omitted_systematics`."

    blocks = dict(_blocks_within(Runcard, ()))
    homes = [home for home, block in blocks.items() if key in block.model_fields]
    if homes:
        home = max(homes, key=lambda home: home[:1] == tuple(parents[:1]))
        place = f"under `{'.'.join(home)}`" if home else "at the top level"
        return f"Unknown here. `{key}` belongs {place}."
    # The last parent may be a name of the user's, as in `hyperscan_config.parameters`.
    known = list((blocks.get(tuple(parents)) or blocks[tuple(parents[:-1])]).model_fields)
    in_scope = not parents or (len(parents) == 1 and parents[0] in SCOPES)
    nearest = suggestion(key, [*known, *HOMES] if in_scope else known)
    if nearest or not parents:
        return f"Unknown key.{nearest or ' Delete it, or see the runcard reference.'}"
    return f"Unknown key. This block takes {', '.join(known)}."


def _blocks_within(
    block: type[Block], path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], type[Block]]]:
    yield path, block
    for key in block.model_fields:
        if inner := block.inner(key):
            yield from _blocks_within(inner, (*path, key))
