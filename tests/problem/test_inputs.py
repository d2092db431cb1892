import shutil

import numpy as np
import pytest
import yaml

from n3fit.data import split_by_dataset
from n3fit.errors import InputError
from n3fit.problem import problem
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.problem import LATER_KEYS, load_problem
from n3fit.runcard import parse_runcard
from tests.toy import THEORY_CARD, THEORY_ID, problem_of, write_toy


@pytest.fixture
def card(tmp_path, monkeypatch):
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))
    return write_toy(tmp_path)


def copy_theory(root, **changes):
    folder = shutil.copytree(root / f"theories/theory_{THEORY_ID}", root / "theories/theory_7")
    (folder / "theory.yaml").write_text(yaml.safe_dump(THEORY_CARD | {"ID": 7} | changes))
    return folder


def t0_predictions(card):
    inputs = resolve_inputs(parse_runcard(card))
    problem = load_problem(inputs)
    return split_by_dataset(problem.datasets, problem.t0_predictions)


def test_files_are_all_that_is_read_under_portable_labels(card, tmp_path):
    inputs = resolve_inputs(parse_runcard(card))
    unused = {"toy_0001.dat", "toy_0002.dat"}
    written = {path for path in tmp_path.rglob("*.*") if path.name not in unused}
    assert set(inputs.files.values()) >= written
    assert not any(tmp_path.name in label for label in inputs.files)
    assert set(inputs.fk_files) == set(tmp_path.rglob("*.lz4"))


def test_all_that_is_amiss_is_listed_at_once(card, tmp_path):
    next(tmp_path.rglob("WM.pineappl.lz4")).unlink()
    card["dataset_inputs"][0]["variant"] = "newest"
    card["dataset_inputs"][1]["cfac"] = ["EWK"]
    card["dataset_inputs"] += [{"dataset": "TOYDIS_NC_F3"}, {"dataset": "NNPDF_POS_TOYDIS_XGL"}]
    card["positivity"]["posdatasets"].append({"dataset": "TOYLHC_Z_Y", "maxlambda": 1})
    card["datacuts"]["t0pdfset"] = "absent"
    with pytest.raises(InputError, match="7 problems") as error:
        resolve_inputs(parse_runcard(card))
    for word in (
        *("WM.pineappl.lz4", "newest", "CF_EWK_F2D.dat", "TOYDIS_NC_F3", "PDF set absent"),
        *("belongs in positivity.posdatasets", "belongs in dataset_inputs"),
    ):
        assert word in str(error.value)


def test_a_dataset_may_not_hide_behind_its_old_name(card):
    names = ["LHCBWZMU7TEV", "LHCB_DY_7TEV_MUON_Y"]
    card["dataset_inputs"] = [{"dataset": name} for name in names]
    with pytest.raises(InputError, match="listed twice"):
        resolve_inputs(parse_runcard(card))


def test_the_basis_must_suit_the_theory(card, tmp_path):
    copy_theory(tmp_path, IC=0)
    with pytest.raises(InputError, match="EVOL fits charm, but theory 7 has perturbative charm"):
        resolve_inputs(parse_runcard(card | {"theory": {"theoryid": 7}}))


def test_a_fit_needs_a_t0_set(card):
    with pytest.raises(InputError, match="t0pdfset is not set"):
        resolve_inputs(parse_runcard(card | {"datacuts": {}}))


def test_cuts_that_leave_nothing_name_the_dataset(card):
    card["datacuts"]["q2min"] = 1e3
    inputs = resolve_inputs(parse_runcard(card))
    with pytest.raises(InputError, match="none of the 36 points of TOYDIS_NC_F2"):
        inputs.kept(inputs.datasets[0].info)


def test_points_must_pass_under_every_theory_of_an_intersection(card, tmp_path):
    copy_theory(tmp_path, PTO=1)
    card["added_filter_rules"] = [
        {"dataset": "TOYLHC_Z_Y", "rule": "idat > 2", "PTO": "NLO"},
        {"dataset": "TOYLHC_Z_Y", "rule": "idat < 6", "PTO": "NNLO"},
    ]
    theories = [{"theoryid": 7}, {"theoryid": THEORY_ID}]
    card["datacuts"] |= {"use_cuts": "fromintersection", "cuts_intersection_spec": theories}
    inputs = resolve_inputs(parse_runcard(card))
    assert inputs.kept(inputs.datasets[3].info).tolist() == [3, 4, 5]


def test_t0_can_have_a_theory_of_its_own(card, tmp_path):
    (copy_theory(tmp_path) / "cfactor/CF_QCD_Z.dat").write_text("*\n*\n" + "2.2 0\n" * 18)
    usual = t0_predictions(card)
    card["theory"]["t0theoryid"] = 7
    for ours, theirs, factor in zip(usual, t0_predictions(card), [1, 1, 1, 2, 1], strict=True):
        np.testing.assert_allclose(theirs, factor * ours)
    assert "theory/theory_7/CF_QCD_Z.dat" in resolve_inputs(parse_runcard(card)).files


def test_no_key_that_the_cache_ignores_is_read_to_build_the_problem(toy_card):
    inputs = resolve_inputs(parse_runcard(toy_card()))
    for key in set(LATER_KEYS) - {"maxcores"}:  # That one only shares out the reading.
        del vars(inputs.card)[key]
    assert len(problem._build(inputs, False, "", ()).data) == 102


def test_the_strength_of_a_constraint_needs_no_other_problem(toy_card):
    weaker = toy_card()
    weaker["positivity"]["posdatasets"][0]["maxlambda"] = 10.0
    assert problem_of(weaker).key == problem_of(toy_card()).key
    del weaker["positivity"]["posdatasets"][0]
    assert problem_of(weaker).key != problem_of(toy_card()).key
