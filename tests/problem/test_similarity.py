"""`use_cuts: fromsimilarpredictions`, with a second theory whose K-factors are tilted."""

import shutil

import numpy as np
import pytest
import yaml

from n3fit.data import find_dataset, load_dataset
from n3fit.errors import InputError
from n3fit.problem.check import check
from n3fit.problem.inputs import resolve_inputs
from n3fit.runcard import parse_runcard
from tests.toy import THEORY_CARD, THEORY_ID, problem_of

F2, Z = "TOYDIS_NC_F2", "TOYLHC_Z_Y"
TILT = np.linspace(0, 0.2, 18)


@pytest.fixture
def other(toy_card, toy_world, tmp_path, monkeypatch):
    """Theory 5, which is the toy's at NLO, with a Z prediction that is higher by `TILT`."""
    folder = tmp_path / "theories/theory_5"
    shutil.copytree(toy_world[0] / f"theories/theory_{THEORY_ID}", folder)
    (folder / "theory.yaml").write_text(yaml.safe_dump(THEORY_CARD | {"ID": 5, "PTO": 1}))
    write_tilt(folder, TILT)
    monkeypatch.setenv("N3FIT_PATH", f"{toy_world[0]}:{tmp_path}")
    return folder


def write_tilt(folder, tilt):
    rows = "".join(f"{1.1 * (1 + shift)} 0\n" for shift in tilt)
    (folder / "cfactor/CF_QCD_Z.dat").write_text(f"*\nK\n*\n{rows}")


@pytest.fixture
def card(toy_card, other):
    def make(second=None, **keys):
        specs = [{"pdf": "toy"}, {"theoryid": 5, "pdf": "toy"} | (second or {})]
        cuts = {"use_cuts": "fromsimilarpredictions", "cut_similarity_threshold": 3}
        return parse_runcard(toy_card(**cuts | {"cuts_intersection_spec": specs} | keys))

    return make


def kept(card):
    return {dataset.name: dataset.kept.tolist() for dataset in problem_of(card).datasets}


def test_points_go_where_the_shift_exceeds_the_uncertainty(card, toy_card, toy_world, other):
    plain = problem_of(toy_card())
    prediction = plain.t0_predictions[plain.by_point(np.arange(5) == 3)]
    errors = load_dataset(
        find_dataset(Z, roots=[toy_world[0] / "commondata"]), np.arange(18)
    ).errors
    sigma = np.sqrt((errors**2).sum(axis=1))
    for tilt in (TILT, TILT[::-1]):
        write_tilt(other, tilt)
        expected = np.flatnonzero(tilt * prediction < 3 * sigma).tolist()
        assert 5 < len(expected) < 13
        assert kept(card()) == kept(toy_card()) | {Z: expected}


def test_each_theory_has_its_own_c_factors(card, toy_card):
    bare = [{"dataset": entry["dataset"]} for entry in toy_card()["dataset_inputs"]]
    # Without the K-factor of 1.1, every point is off by about three times its uncertainty.
    with pytest.raises(InputError, match=f"at every point of {Z}"):
        kept(card({"dataset_inputs": bare}, cut_similarity_threshold=2))
    with pytest.raises(InputError, match=rf"spec\[1\].dataset_inputs lacks {F2}"):
        kept(card({"dataset_inputs": bare[1:]}))


def test_the_other_theorys_rules_spare_exempt_datasets_and_constraints(card, toy_card):
    names = F2, Z, "NNPDF_POS_TOYDIS_XGL"
    rules = [{"dataset": name, "rule": "idat < 3", "PTO": "NLO"} for name in names]
    listed = [entry for entry in toy_card()["dataset_inputs"] if entry["dataset"] != Z]
    cut = card(
        {"dataset_inputs": listed}, added_filter_rules=rules, do_not_require_similarity_for=Z
    )
    assert (kept(cut)[F2], len(kept(cut)[Z])) == ([0, 1, 2], 18)
    assert problem_of(cut).constraint_sizes[0] == (8, 5)


def test_what_the_cuts_read_is_listed_or_missed(card, other):
    assert other / "cfactor/CF_QCD_Z.dat" in resolve_inputs(card()).files.values()
    (other / "fastkernel/CC.pineappl.lz4").unlink()
    found = check(card({"pdf": "absent"}))
    assert ["absent" in found.missing[0], "CC.pineappl" in found.missing[1]] == [True, True]
    assert {count.points for count in found.counts} == {None}
