import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.runcard.cards import card, problems

PRECEDENCE = ["top", "datacuts", "theory", "closuretest", "fitting"]


@given(st.lists(st.sampled_from(PRECEDENCE), min_size=1, unique=True))
def test_the_last_scope_wins_whatever_the_order_in_the_file(scopes):
    keys = {"theory": {"theoryid": 7}}
    for scope in scopes:
        rank = PRECEDENCE.index(scope)
        block = keys if scope == "top" else keys.setdefault(scope, {})
        block |= {"q2min": rank, "threshold": rank}
    loaded = card(**keys)
    assert loaded.datacuts.q2min == loaded.threshold == max(map(PRECEDENCE.index, scopes))


def test_an_empty_value_overrides_nothing():
    assert card(q2min=9, datacuts={"q2min": None}).datacuts.q2min == 9


def test_a_block_can_be_made_of_top_level_keys():
    assert card(theory=None, theoryid=9).theory.theoryid == 9


def test_mistakes_are_reported_where_they_were_written():
    found = problems(datacuts={"added_filter_rules": [{"dataset": "A"}]})
    assert set(found) == {"datacuts.added_filter_rules[0].rule"}


@pytest.mark.parametrize(
    ("key", "value"), [("nnseed", 1), ("genrep", True), ("parameters", {}), ("epochs", 9)]
)
def test_keys_that_left_fitting(key, value):
    assert "moved out of `fitting`" in problems(fitting={key: value})[f"fitting.{key}"]
