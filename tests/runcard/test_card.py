import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.runcard.cards import WHOLE, card, problems

POSITIVITY = {"posdatasets": [{"dataset": "P", "maxlambda": 1e6}]}


def test_defaults_are_nnpdfs():
    loaded = card(parameters=WHOLE | {"epochs": 1e3, "optimizer": {"optimizer_name": "Adam"}})
    (dataset,), cuts, parameters = loaded.dataset_inputs, loaded.datacuts, loaded.parameters
    assert (dataset.frac, dataset.weight, dataset.variant, dataset.cfac) == (1, 1, (), ())
    assert (cuts.q2min, cuts.w2min, cuts.maxTau, cuts.use_cuts) == (3.49, 12.5, 0.08, "internal")
    assert (loaded.diagonal_basis, loaded.diagonal_frac, loaded.threshold) == (True, 0.75, 0)
    assert (loaded.use_t0_sampling, loaded.separate_multiplicative) == (True, False)
    assert (parameters.epochs, parameters.threshold_chi2) == (1000, 10)
    assert (parameters.positivity.initial, parameters.positivity.threshold) == (None, 1e-6)
    assert (parameters.optimizer.learning_rate, parameters.optimizer.clipnorm) == (None, 1)


def test_empty_values_are_unset():
    assert card(parameters=None, positivity={"posdatasets": None}, genrep=None) == card()


def test_other_spellings():
    loaded = card(
        dataset_inputs=[{"dataset": "A", "variant": "legacy"}, {"dataset": "B", "sys": 10}],
        fitting={"fitbasis": "evolution", "sum_rules": False},
        integrability={"integdatasets": [{"dataset": "I", "poslambda": 100}]},
        load=False,
    )
    first, second = loaded.dataset_inputs
    assert (first.variant, second.sys, loaded.load) == (("legacy",), "10", None)
    assert (loaded.fitting.fitbasis, loaded.fitting.sum_rules) == ("EVOL", "NONE")
    assert loaded.integrability.integdatasets[0].maxlambda == 100


@pytest.mark.parametrize("name", ["w", "w.h5", "w.weights.h5"])
def test_weights_file_ending_is_forced(name):
    assert card(save=name).save == "w.weights.h5"


@given(st.integers(-(2**33), 2**33) | st.sampled_from([0, 2**32 - 1, 2**32]))
def test_seeds_are_32_bit(seed):
    if 0 <= seed < 2**32:
        assert card(mcseed=seed).mcseed == seed
    else:
        assert set(problems(mcseed=seed)) == {"mcseed"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"nnseed": True}, "a whole number, not true"),
        ({"maxcores": 1.5}, "a whole number, not 1.5"),
        ({"diagonal_frac": True}, "a number, not true"),
        ({"diagonal_frac": "0.5"}, "a number, not '0.5'"),
        ({"diagonal_frac": 75}, "at most 1, not 75"),
        ({"diagonal_frac": 0}, "above 0, not 0"),
        ({"threshold": math.nan}, "a finite number"),
        ({"q2min": math.inf}, "a finite number"),
        ({"genrep": "yes"}, "true or false, not 'yes'"),
        ({"genrep": 1}, "true or false, not 1"),
        ({"save": "../w.h5"}, "not a plain file name"),
        ({"save": "/w.h5"}, "not a plain file name"),
        ({"dataset_inputs": []}, "not be empty"),
        ({"dataset_inputs": ["A_B"]}, "a block of"),
        ({"theory": 200}, "a block of"),
        ({"fitbasis": "evol"}, "Did you mean 'EVOL'?"),
        ({"sum_rules": "TSR"}, "polarised"),
        ({"parameters": {"optimizer": {"optimizer_name": "nadam"}}}, "Did you mean 'Nadam'?"),
        ({"parameters": {"nodes_per_layer": [0, 8]}}, "at least 1"),
        ({"filter_rules": [{"dataset": "A", "rule": "x", "PTO": "NNL0"}]}, "not an order"),
    ],
)
def test_bad_values(keys, message):
    (found,) = problems(**keys).values()
    assert message in found


@pytest.mark.parametrize(
    ("keys", "remark"),
    [
        ({"positivity": None}, "positivity is not imposed"),
        ({"dataset_inputs": [{"dataset": name, "frac": 0.5} for name in "AB"]}, "`frac` has no"),
        ({"dataset_inputs": [{"dataset": "A", "frac": 1}]}, "`frac` has no"),
        ({"diagonal_basis": False}, "All data are trained on"),
        ({"parameters": WHOLE}, "λ starts at 1"),
        ({"filter_defaults": {"q2min": 10}}, "q2min = 10"),
        ({"cuts_intersection_spec": [{"theoryid": 1}]}, "no effect with `use_cuts: internal`"),
        ({"kfold": {"partitions": [{}]}}, "for scans"),
    ],
)
def test_notes(keys, remark):
    (note,) = card(**{"positivity": POSITIVITY} | keys).notes()
    assert remark in note


def test_a_plain_card_has_no_notes():
    datasets = [{"dataset": "A", "frac": 0.75}, {"dataset": "B"}]
    assert card(positivity=POSITIVITY, dataset_inputs=datasets, tensorboard={"a": 1}).notes() == []


def test_a_card_shows_itself_briefly():
    assert repr(card()) == "Runcard(datasets=1, theoryid=7)"
