import pytest

from n3fit.data import find_dataset
from n3fit.data.catalogue import current_name
from n3fit.data.cuts import _default_rules
from n3fit.errors import InputError
from tests.data.builders import NNLO, cuts, write_folder


@pytest.fixture
def kept(tmp_path):
    """The kept points of a dataset with x = 0.01, 0.2, 0.5 and Q2 = 2, 20, 200."""
    roots = write_folder(tmp_path)
    info = find_dataset("MY_LAB_F2", roots=roots)
    return lambda theory=NNLO, **keys: cuts(theory, roots, **keys).kept(info).tolist()


def rule(text, **keys):
    return [{"dataset": "MY_LAB_F2", "rule": text} | keys]


def test_the_dis_cut_follows_the_card(kept):
    assert kept() == [1, 2]
    assert kept(datacuts={"q2min": 1}) == [0, 1, 2]
    assert kept(datacuts={"w2min": 80.1}) == [2]  # Q2 (1 - x) / x is 80 at the bin's middle
    assert kept(datacuts={"w2min": 79.9}) == [1, 2]


def test_rules_add_to_the_defaults_or_replace_them(kept):
    assert kept(added_filter_rules=rule("central_value < 25")) == [1]
    assert kept(filter_rules=rule("idat != 2")) == [0, 1]
    assert kept(filter_rules=[]) == [0, 1, 2]
    assert kept(added_filter_rules=rule("x > 1")) == []


def test_a_rule_applies_by_dataset_or_by_process(kept):
    assert kept(filter_rules=rule("x > 0.3", dataset="NMCPD")) == [0, 1, 2]
    assert kept(filter_rules=rule("x > 0.3", dataset="NMCPD", process_type="DIS_NC")) == [2]
    assert kept(filter_rules=rule("x > 0.3", dataset=None, process_type="DIS_CC")) == [0, 1, 2]


def test_local_variables_build_on_each_other(kept):
    local = {"Q": "sqrt(Q2)", "limit": 3, "ratio": "Q / limit"}
    assert kept(filter_rules=rule("ratio < 2", local_variables=local)) == [0, 1]


@pytest.mark.parametrize(
    ("condition", "applies"),
    [
        *(({"PTO": order}, True) for order in ("NNLO", "N2LO", "NNLO+", "LO+", "N3LO-", "NLO!")),
        *(({"PTO": order}, False) for order in ("LO", "NLO", "NNLO-", "N3LO+", "N2LO!")),
        ({"FNS": "FONLL-C", "IC": 1}, True),
        ({"FNS": "FONLL-A"}, False),
        ({"IC": 0}, False),
    ],
)
def test_theory_conditions(kept, condition, applies):
    assert kept(filter_rules=rule("False", **condition)) == ([] if applies else [0, 1, 2])


def test_old_names_and_dropped_rules():
    info = find_dataset("LHCB_Z0_7TEV_MUON_Y")
    assert len(cuts().kept(info)) == info.ndata - 2
    assert len(cuts(NNLO | {"PTO": 1}).kept(info)) == info.ndata
    assert len(cuts(drop_internal_rules=["LHCBZMU7TEV"]).kept(info)) == info.ndata
    added = rule("idat == 5", dataset="LHCBZMU7TEV")
    assert cuts(added_filter_rules=added).kept(info).tolist() == [5]


def test_uncertainties_are_not_read(kept, tmp_path):
    (tmp_path / "MY_LAB" / "uncertainties.yaml").unlink()
    assert kept() == [1, 2]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (rule("True or q2 > 1"), "no variable 'q2'. Did you mean 'Q2'"),
        (rule("a > 1", local_variables={"a": "b", "b": "1"}), "no variable 'b'"),
        (rule("x >"), "cannot read 'x >'"),
        (rule("log(x - 0.1) < 1"), "no value at point 0 of MY_LAB_F2"),
        (rule("x > 0", dataset="MY_LAB_F3"), "Unknown dataset 'MY_LAB_F3'.*'MY_LAB_F2'"),
        (rule("x > 0", process_type="DIS_NCC"), "process type 'DIS_NCC'. Did you mean"),
    ],
)
def test_bad_rules(kept, rules, message):
    with pytest.raises(InputError, match=rf"added_filter_rules\[0\]: .*{message}"):
        kept(added_filter_rules=rules)


def test_missing_kinematics(kept, tmp_path):
    (tmp_path / "MY_LAB" / "kinematics.yaml").write_text("bins: [&a {x: {mid: 1}}, *a, *a]")
    with pytest.raises(InputError, match=r"kinematics\.yaml: bins: Q2: point 0 needs `mid`"):
        kept()


def test_default_rules_name_real_datasets():
    names = {rule.dataset for rule in _default_rules() if rule.dataset}
    assert {current_name(name) for name in names} == names
