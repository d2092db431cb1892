from dataclasses import replace

import pytest
import yaml

from n3fit.errors import InputError
from n3fit.resources import MissingResource
from n3fit.theory import find_tables, read_card
from n3fit.theory.families import packaged_theories
from tests.toy import THEORY_CARD


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))

    def write(theory_id, **changes):
        (folder := tmp_path / f"theories/theory_{theory_id}").mkdir(parents=True)
        content = THEORY_CARD | {"ID": theory_id} | changes
        (folder / "theory.yaml").write_text(yaml.safe_dump(content))
        return folder

    return write


def test_a_packaged_card_needs_no_tables():
    card = read_card(40_000_000)
    assert (card.q0, card.PTO, card.FNS, card.IC) == (1.65, 2, "FONLL-C", 1)
    assert card.thresholds == (1.51, 4.92, 172.5)


def test_all_packaged_cards_are_read():
    cards = [read_card(number) for number in packaged_theories()]
    assert {(card.PTO, card.QED) for card in cards} >= {(2, 0), (2, 2), (3, 0), (3, 2)}


def test_the_record_has_only_keys_that_matter():
    plain = read_card(40_000_000)
    assert list(plain.recorded())[-1] == "PTO_matching"

    def added(card):
        return card.recorded().keys() - plain.recorded().keys()

    assert added(read_card(40_000_100)) == {"alphaqed", "Qedref"}
    assert added(read_card(1001)) == {"use_fhmruvv", "n3lo_ad_variation", "n3lo_cf_variation"}
    assert added(replace(plain, polarised=True)) == {"polarised"}


def test_a_card_beside_the_tables_wins(install):
    install(40_000_000, Q0=1.0)
    assert read_card(40_000_000).q0 == 1.0


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"QED": 2}, "alphaqed"), ({"Q0": None}, "Q0"), ({"IC": 3}, "IC"), ({"ID": 8}, "ID 8")],
)
def test_refused_cards(install, changes, message):
    install(7, **changes)
    with pytest.raises(InputError, match=message):
        read_card(7)


def test_an_unknown_theory_is_missing():
    with pytest.raises(MissingResource, match="N3FIT_PATH"):
        read_card(7)


def test_a_legacy_theory_is_refused_by_name(install):
    (install(7) / "compound").mkdir()
    with pytest.raises(InputError, match="legacy"):
        find_tables(7)
