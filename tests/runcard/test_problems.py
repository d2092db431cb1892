"""What is said about unknown keys."""

import copy
import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from n3fit.runcard import Runcard, RuncardError, load_runcard, parse_runcard, read_unchecked
from n3fit.runcard.card import BLOCK_OF_KEY, SCOPES
from n3fit.runcard.other_keys import AS_IN_NNPDF, DEAD_KEYS, IDLE_VALUES, REFUSED_KEYS
from tests.runcard.cards import MINIMAL, MINIMAL_TEXT, WHOLE, basis, card, problems


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mcsed": 1}, "Did you mean 'mcseed'?"),
        ({"mcsed": None}, "Did you mean 'mcseed'?"),
        ({"datacuts": {"maxtau": 1}}, "Did you mean 'maxTau'?"),
        ({"dataset_inputs": [{"dataset": "A", "varient": "x"}]}, "Did you mean 'variant'?"),
        ({"parameters": {"optimizer": {"lr": 1}}}, "takes optimizer_name, learning_rate"),
        ({"epochs": 1}, "belongs under `parameters`"),
        ({"parameters": {"clipnorm": 1}}, "belongs under `parameters.optimizer`"),
        ({"parameters": {"threshold": 1}}, "NNPDF ignores this key, so delete it"),
        ({"parameters": {"pos_initial": 10, "positivity": {"initial": 1}}}, "both are given"),
        ({"epochs": 1, "parameters": {"epochs": 2}}, "already set under `parameters`. Delete"),
        ({"mcsed": 1, "mcseed": 2}, "Did you mean 'mcseed'? That would change the fit"),
        ({"errorsize": 2}, "no longer exists"),
        ({"norm_threshold": 4}, "does not support"),
        ({"cuts_intersection_spec": [{"q2min": 4}]}, "another `q2min` here"),
        ({"parameters": {"nnseed": 1}}, "belongs at the top level"),
        ({"positivity_bound": {}}, "polarised"),
        ({"closuretest": {"inconsistent_fakedata": True}}, "inconsistent closure"),
        ({"theorycovmatconfig": {"point_prescription": "3 point"}}, "`point_prescriptions`"),
    ],
)
def test_unknown_keys(keys, message):
    (found,) = problems(**keys).values()
    assert message in found


def test_keys_that_cannot_matter_give_one_note_and_change_nothing():
    plain = {"basis": basis("sng g v v3 v8 t3 t8 t15"), "parameters": WHOLE}
    old = card(
        datacuts={"combocuts": "NNPDF31", "jetptcut_tev": 0, "use_t0": True},
        seed=1,
        stopping={"stopmethod": "LOOKBACK"},
        sampling={"separate_multiplicative": False},
        basis=basis("sng g v v3 v8 t3 t8 t15", pos=False, mutsize=[15]),
        parameters=WHOLE | {"integrability": {"threshold": 1e-2}, "pos_initial": None},
    )
    assert old == card(**plain)
    assert old.parameters.positivity.threshold == 1e-6
    (note,) = set(old.notes()) - set(card(**plain).notes())
    assert note.split(": ")[1].removesuffix(".").split(", ") == [
        "datacuts.combocuts", "datacuts.jetptcut_tev", "datacuts.use_t0", "seed", "stopping",
        "sampling", "basis.pos", "basis.mutsize", "parameters.integrability.threshold",
        "parameters.pos_initial",
    ]  # fmt: skip


def test_an_old_multiplier_is_read_as_its_successor():
    old = card(parameters={"pos_initial": 10, "positivity": {"threshold": 1e-4}})
    assert old == card(parameters={"positivity": {"initial": 10, "threshold": 1e-4}})
    assert "The old `pos_initial` is read as `positivity.initial`." in old.notes()


def test_a_dead_name_is_alive_in_another_block():
    scan = card(hyperscan_config={"stopping": {"max_epochs": 5}}, scan={"seed": 7})
    assert (scan.hyperscan_config.stopping.max_epochs, scan.scan.seed) == (5, 7)


def test_a_key_may_only_hold_an_anchor(tmp_path):
    path = tmp_path / "card.yml"
    holders = "datasets: &sets\n- {dataset: A_B}\nspare: &unused [1]\nmine: {n: &n 7}\n"
    path.write_text(holders + "dataset_inputs: *sets\ntheory: {theoryid: *n}\n")
    assert load_runcard(path) == card()
    # Runcards that are derived from this one have no anchors.
    assert read_unchecked(path).content == MINIMAL
    for slip in (
        "mcsed: &seed 5\nnnseed: *seed",
        "a: &b 5\nstray: *b",
        "norm_threshold: &a {a: 1}",
    ):
        path.write_text(MINIMAL_TEXT + slip)
        with pytest.raises(RuncardError, match=r"mcsed: Unknown|stray: Unknown|not support"):
            load_runcard(path)


WHOLE_CARD = MINIMAL | {
    "datacuts": {"q2min": 4},
    "fitting": {"basis": basis("sng g v v3 v8 t3 t8 t15")},
    "parameters": WHOLE | {"positivity": {"initial": 5}, "integrability": {"initial": 5}},
    "kfold": {"partitions": [{"datasets": ["A_B"]}]},
}
#: The places in which NNPDF 4.1.5 ignores a key that it does not know.
LAX_PLACES = [
    (), ("datacuts",), ("theory",), ("fitting",), ("fitting", "basis", 0), ("dataset_inputs", 0),
    ("parameters",), ("parameters", "positivity"), ("parameters", "integrability"), ("kfold",),
]  # fmt: skip
OUR_KEYS = sorted({key for block in Runcard.all_blocks().values() for key in block.model_fields})
OLD_KEYS = sorted(
    name.split(".")[-1]
    for names in (*DEAD_KEYS, *IDLE_VALUES, *REFUSED_KEYS)
    for name in names.split()
)
SLIPS = st.builds(
    lambda key, n: key[:n] + key[n + 1 :], st.sampled_from(OUR_KEYS), st.integers(0, 5)
)
#: Messages for keys that NNPDF does not ignore, or that only a scan reads.
NOT_IGNORED = "NNPDF refuses|moved out of `fitting`|not support|now `(hyperscan|dataset)_"


def keeps_nnpdfs_fit(place, key):
    """Check that obeying the message about a stray key gives the fit of the card without it."""
    content = block = copy.deepcopy(WHOLE_CARD)
    for step in place:
        block = block[step]
    home = Runcard.all_blocks()[tuple(step for step in place if isinstance(step, str))]
    is_scope = not place or (len(place) == 1 and place[0] in SCOPES)
    if key in home.model_fields or (
        is_scope and key in {*BLOCK_OF_KEY, *(() if place else SCOPES)}
    ):
        return
    if key in ("pos_initial", "pos_multiplier"):  # NNPDF has no fit with these to keep.
        return
    block[key] = 3
    try:
        assert parse_runcard(content) == PLAIN
    except RuncardError as error:
        (message,) = (problem.message for problem in error.problems)
        if not re.search(NOT_IGNORED, message):
            # The one instruction is to delete the key. Anything else is said to change the fit.
            assert message.endswith((AS_IN_NNPDF, "Delete it.")) or "Delete this one" in message
            if re.search("Did you mean|belongs|is now|moved", message):
                assert "would change the fit" in message, message


PLAIN = parse_runcard(WHOLE_CARD)


@settings(max_examples=200)
@given(st.sampled_from(LAX_PLACES), st.sampled_from(OUR_KEYS + OLD_KEYS) | SLIPS)
def test_obeying_a_hint_never_changes_the_fit(place, key):
    keeps_nnpdfs_fit(place, key)


def test_nor_does_the_hint_for_an_old_key():
    for name, place in itertools.product(" ".join(REFUSED_KEYS).split(), LAX_PLACES):
        *parents, key = name.split(".")
        if [step for step in place if isinstance(step, str)] == parents:
            keeps_nnpdfs_fit(place, key)
