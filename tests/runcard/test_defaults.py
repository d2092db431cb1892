"""The defaults that depend on other keys: `validation`, and those of a partial `parameters`."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from n3fit.resources import runcards_folder
from n3fit.runcard import RuncardError, load_runcard, parse_runcard
from n3fit.runcard.changes import as_mapping, changed, differences, merged
from n3fit.runcard.loading import load_earlier_runcard
from tests.runcard.cards import MINIMAL, WHOLE, card

HALVES = [{"dataset": "A_B", "frac": 0.5}]
CHANGES = {
    "epochs": 5000, "dropout": 0.1, "threshold_chi2": 7.0, "stopping_patience": 0.3,
    "optimizer.optimizer_name": "Adam", "optimizer.learning_rate": 0.01, "optimizer.clipnorm": 0.1,
    "positivity.threshold": 1e-3, "positivity.initial": 5.0, "integrability.initial": 2.0,
}  # fmt: skip


def tuned(parameters):
    return (
        parameters.threshold_chi2, parameters.positivity.initial, parameters.integrability.initial,
        parameters.optimizer.learning_rate, parameters.optimizer.clipnorm,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("keys", "validation", "note"),
    [
        ({}, "mirrored", None),
        ({"diagonal_basis": True, "same_trvl_per_replica": False, "trvlseed": 4}, "mirrored", None),
        ({"dataset_inputs": HALVES}, "mirrored", None),
        ({"validation": "split"}, "split", "too wide"),
        ({"diagonal_frac": 0.75}, "split", "too wide"),
        ({"diagonal_basis": False, "dataset_inputs": HALVES}, "split", "too wide"),
        ({"same_trvl_per_replica": True}, "split", "less precise"),
        ({"genrep": False}, "split", "no uncertainty"),
        ({"validation": "mirrored", "diagonal_frac": 0.5}, "mirrored", None),
    ],
)
def test_mirrored_is_the_default_unless_the_card_spells_out_a_split(keys, validation, note):
    found = card(**keys)
    assert found.validation == validation == parse_runcard(as_mapping(found)).validation
    assert [note in each for each in found.band_notes()] == [True] * bool(note)


def test_an_unset_validation_follows_later_changes():
    assert changed(card(), {"genrep": False}, "").validation == "split"
    assert changed(card(genrep=False), {"genrep": True}, "").validation == "mirrored"


def test_there_is_nothing_to_mirror_without_pseudodata():
    with pytest.raises(RuncardError, match="no fluctuation to mirror"):
        card(validation="mirrored", genrep=False)


def test_only_the_card_of_nnpdf40_comes_with_a_split():
    names = "quickstart", "dis", "closure_test", "nnpdf40"
    kinds = [load_runcard(runcards_folder() / f"{name}.yml").validation for name in names]
    assert kinds == ["mirrored", "mirrored", "mirrored", "split"]


@pytest.mark.parametrize(
    "block", [{}, {"epochs": 17000}, {"optimizer": {"optimizer_name": "Nadam"}}]
)
def test_naming_a_default_changes_nothing(block):
    parameters = card(parameters=block).parameters
    assert parameters.model_dump() == card().parameters.model_dump()
    assert tuned(parameters) == (3.5, 184.8, 10, 2.621e-3, 6.073e-6)


@given(st.sets(st.sampled_from(sorted(CHANGES))))
def test_a_partial_block_changes_only_what_it_names(names):
    block = merged({}, {name: CHANGES[name] for name in names})
    for found in (card(parameters=block), changed(card(), {"parameters": block}, "")):
        before, now = card().parameters.model_dump(), found.parameters.model_dump()
        assert set(differences(before, now)) == names


def test_completing_a_partial_block_in_a_scan_or_study_does_not_reset_it():
    completed = changed(card(parameters={"epochs": 9}), {"parameters": WHOLE}, "")
    assert tuned(completed.parameters) == (3.5, 184.8, 10, 2.621e-3, 6.073e-6)


def test_a_block_with_all_that_nnpdf_requires_means_what_it_means_there():
    whole = card(parameters=WHOLE)
    for found in (whole, changed(whole, {"parameters.epochs": 9}, "")):
        assert tuned(found.parameters) == (10, None, None, None, 1)


def test_the_keys_that_trial_specs_supplies_count_towards_a_whole_block():
    specs = {"hyperscan": "old"}
    rest = {"initializer": "glorot_normal", "layer_type": "dense", "dropout": 0}
    assert tuned(card(trial_specs=specs, parameters=rest).parameters)[:3] == (10, None, None)
    assert tuned(card(trial_specs=specs, parameters={"dropout": 0}).parameters)[:3] == (
        3.5,
        184.8,
        10,
    )


def test_settings_that_follow_from_a_named_key_are_not_nnpdf40s():
    block = {"positivity": {"multiplier": 1.05}, "optimizer": {"optimizer_name": "SGD"}}
    assert tuned(card(parameters=block).parameters) == (3.5, None, 10, None, 1)


def test_an_earlier_runcard_keeps_its_meaning_when_it_is_changed(tmp_path):
    block = {"epochs": 500, "optimizer": {"learning_rate": 0.01}}
    (tmp_path / "card.yml").write_text(yaml.safe_dump(MINIMAL | {"parameters": block}))
    earlier = load_earlier_runcard(tmp_path / "card.yml")
    for found in (earlier, changed(earlier, {"mcseed": 9}, "")):
        assert (found.validation, *tuned(found.parameters)) == ("split", 10, None, None, 0.01, 1)
