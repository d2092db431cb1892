"""Runcards that NNPDF's users wrote between 2021 and 2026."""

import pytest

from n3fit.runcard import RuncardError, load_runcard, parse_runcard, read_unchecked
from tests.runcard.cards import card

MOVED = {"trvlseed", "nnseed", "mcseed", "genrep", "save", "parameters"}

#: For each card, what is said and about which keys. Nothing else may be refused.
VERDICTS = {
    "2025_feature_scaling": {"now `feature_scaling_points`": {"interpolation_points"}},
    "2021_feature_scaling": {
        "moved out of `fitting`": {*MOVED, "epochs"},
        "now `feature_scaling_points`": {"interpolation_points"},
    },
    "2023_hyperopt": {"now `fold_statistic`": {"target"}},
    "2022_closure": {
        "moved to the top level": {"sampling"},
        "fork": {"missingsys_experiments"},
    },
}


@pytest.fixture
def public(shared):
    return lambda name: shared / "runcards" / "public" / f"{name}.yml"


@pytest.mark.parametrize(
    "name", ["2025_basic", "2026_dropout", "2025_smeft_fork", "2026_theory_covmat"]
)
def test_valid_cards(public, name):
    assert load_runcard(public(name)).save == (None if "covmat" in name else "weights.weights.h5")


@pytest.mark.parametrize("name", VERDICTS)
def test_refused_cards(public, name):
    with pytest.raises(RuncardError) as caught:
        load_runcard(public(name))
    problems = caught.value.problems
    for phrase, keys in VERDICTS[name].items():
        assert {each.path[-1] for each in problems if phrase in each.message} == keys
    assert all(any(phrase in each.message for phrase in VERDICTS[name]) for each in problems)


def without(value, keys):
    if isinstance(value, dict):
        return {key: without(item, keys) for key, item in value.items() if key not in keys}
    return [without(item, keys) for item in value] if isinstance(value, list) else value


def test_the_scan_card_is_valid_once_fixed(public):
    content = read_unchecked(public("2023_hyperopt")).content
    content["kfold"]["fold_statistic"] = content["kfold"].pop("target")
    assert parse_runcard(content).hyperscan_config.stopping.max_epochs == 45000


@pytest.mark.parametrize("name", ["2021_feature_scaling", "2025_feature_scaling"])
def test_the_feature_scaling_cards_are_valid_once_fixed(public, name):
    content = without(read_unchecked(public(name)).content, {"largex"})
    content |= {key: content["fitting"].pop(key) for key in MOVED & set(content["fitting"])}
    content["fitting"].pop("epochs", None)
    parameters = content["parameters"]
    parameters["feature_scaling_points"] = parameters.pop("interpolation_points")
    assert parse_runcard(content).parameters.feature_scaling_points in (5, 40)


def test_absent_blocks_are_the_published_methodology(shared):
    published = load_runcard(shared / "runcards" / "global.yml")
    assert len(published.dataset_inputs) == 61
    assert (card().parameters, card().fitting) == (published.parameters, published.fitting)
