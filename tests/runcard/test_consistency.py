import pytest
from hypothesis import given
from hypothesis import strategies as st

from n3fit.runcard import FIT_BASES
from tests.runcard.cards import basis, card, problems

EVOL = "sng g v v3 v8 t3 t8 t15"
RULE = {"dataset": "A", "rule": "x > 0.1"}
SET = {"dataset": "P", "maxlambda": 1}
SCALED = {"feature_scaling_points": 5}
VARIED = {"point_prescriptions": "3 point"}
SIMILAR = {
    "use_cuts": "fromsimilarpredictions", "cut_similarity_threshold": 2, "pdf": "A",
    "cuts_intersection_spec": [{"theoryid": 1}, {"theoryid": 2}],
}  # fmt: skip
NOISY = {"fakedata": True, "fakepdf": "A", "theory_noise": True}

CONTRADICTIONS = [
    ({"dataset_inputs": [{"dataset": "A"}] * 2}, "A is already entry [0]"),
    ({"positivity": {"posdatasets": [SET, SET]}}, "P is already entry [0]"),
    ({"positivity": {"posdatasets": [SET | {"poslambda": 2}]}}, "Give only `maxlambda`"),
    ({"dataset_inputs": [{"dataset": "A", "sys": 10, "variant": "x"}]}, "Keep only `variant`"),
    ({"added_filter_rules": [RULE, RULE | {"reason": "again"}]}, "This rule is already"),
    ({"filter_rules": [{"rule": "x > 0"}]}, "`dataset` or `process_type`"),
    ({"use_cuts": "fromintersection"}, "needs `cuts_intersection_spec"),
    (SIMILAR | {"cuts_intersection_spec": [{"pdf": "A"}]}, "with two entries"),
    (SIMILAR | {"cut_similarity_threshold": None}, "needs a `cut_similarity_threshold`"),
    (SIMILAR | {"pdf": None}, "Add `pdf: SET`"),
    ({"parameters": {"activation_per_layer": ["tanh"]}}, "Give one per layer"),
    ({"parameters": {"nodes_per_layer": [5, 9]}}, "must have 8 nodes"),
    ({"parameters": {"optimizer": {"momentum": 0.9}}}, "Only SGD"),
    ({"fitbasis": "NN31IC"}, "Only EVOL has default exponents"),
    ({"basis": basis("sng g v v3 v8 t3 t8 cp")}, "Set `fitbasis: NN31IC`"),
    ({"basis": basis("sng v v3 v8 t3 t8 t15")}, "needs an entry for g."),
    ({"basis": basis(EVOL + " g")}, "g is already entry [1]"),
    ({"basis": basis(EVOL + " t24")}, "'t24' is not a flavour of EVOL"),
    ({"basis": basis(EVOL, smallx=[2, 1])}, "inverted"),
    ({"basis": basis(EVOL, smallx=[1])}, "two numbers"),
    ({"basis": basis(EVOL, largex=None)}, "Required without `feature_scaling_points`"),
    ({"basis": basis(EVOL), "parameters": SCALED}, "Delete `largex`"),
    ({"load": "a", "load_weights_from_fit": "b"}, "Cannot be combined"),
    ({"hyperscan_config": {"stopping": {"min_epochs": 9, "max_epochs": 1}}}, "`max_epochs`"),
    ({"closuretest": {"fakedata": True}}, "Add `fakepdf"),
    ({"theorycovmatconfig": {"point_prescriptions": ["6 point"]}}, "prescription '6 point'"),
    ({"theorycovmatconfig": {"point_prescriptions": "3 point"}}, "Add `pdf"),
    ({"trial_specs": {"hyperscan": "scan"}, "parameters": {"epochs": 9}}, "supplies this"),
    ({"scan": {"folds": 3, "test_datasets": []}}, "each say what is held out"),
    ({"scan": {"loss_type": "logp"}}, "Add `folds`"),
    ({"hyperscan_config": {"parameters": {"dropout": {"min": 2, "max": 1}}}}, "not exceed `max`"),
    ({"hyperscan_config": {"parameters": {"dropout": {"mini": 2}}}}, "Did you mean 'min'"),
    ({"study": {"vary": {"mcseed": [1, 2], "nnseed": [1]}}}, "equally long"),
]


@pytest.mark.parametrize(("keys", "message"), CONTRADICTIONS)
def test_contradictions_are_found_even_beside_other_errors(keys, message):
    alone = problems(**keys)
    assert all(message in found for found in alone.values())
    beside = problems(**keys, nnseed=-1, unheard_of=1)
    assert set(beside) == {*alone, "nnseed", "unheard_of"}


def test_an_invalid_key_is_not_replaced_by_its_default_in_other_checks():
    found = problems(fitbasis="NN31P", parameters={"nodes_per_layer": [5, 7]})
    assert set(found) == {"fitbasis"}


@given(st.sampled_from([name for name in FIT_BASES if "POL" not in name]), st.data())
def test_flavours_keep_any_order(fitbasis, data):
    order = data.draw(st.permutations(FIT_BASES[fitbasis]))
    fitting = card(fitbasis=fitbasis, basis=basis(" ".join(order))).fitting
    assert [entry.fl for entry in fitting.basis] == order


@pytest.mark.parametrize("largex", [None, [0, 0]])
def test_feature_scaling_takes_no_large_x_exponent(largex):
    assert card(basis=basis(EVOL, largex=largex), parameters=SCALED).fitting.basis[0].largex == (
        0,
        0,
    )


@pytest.mark.parametrize(
    ("keys", "invalid"),
    [
        ({"basis": basis(EVOL, largex=None), "parameters": SCALED | {"epochs": 0}}, "epochs"),
        ({"t0pdfset": "A", "q2min": -1, "theorycovmatconfig": VARIED}, "q2min"),
        ({"closuretest": NOISY, "theorycovmatconfig": {"user_covmat_path": 1}}, "user_covmat_path"),
    ],
)
def test_an_invalid_block_causes_no_false_contradiction(keys, invalid):
    (found,) = problems(**keys)
    assert found.endswith(invalid)
