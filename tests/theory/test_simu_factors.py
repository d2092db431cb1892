"""Reading SIMUnet's files of factors."""

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from n3fit.errors import InputError
from n3fit.problem.inputs import Inputs
from n3fit.runcard import parse_runcard
from n3fit.theory import SimuFactors, find_simu_factors
from tests.toy import THEORY_ID
from tests.toy_fit import write_theory

TEXT = """\
metadata: {date: 2025-30-03, pdf: None, bins: []}
SM_fixed: [3, 5e-1]
theory_cov:
- [4.0, 1.0]
- [1.0, 9.0]
EFT_LO:
  SM: [2.0, 4.0]
  'Oa ': ['1.0', -2E0]
  Ob: [6, 0]
  Oa*Oa: [.nan]
"""


@pytest.fixture
def read(tmp_path):
    def write(text=TEXT, points=2):
        path = tmp_path / "SIMU_X.yaml"
        path.write_bytes(text.encode())
        return SimuFactors(path, points)

    return write


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n")])
def test_a_factor_is_the_sum_of_the_terms_over_the_standard_model(read, text):
    file = read(text)
    assert file.factors("EFT_LO", {"Oa": 2, "Ob": -1, "absent": 7}) == pytest.approx([-2, -1])
    assert file.fixed_predictions.tolist() == [3, 0.5]
    assert file.theory_errors @ file.theory_errors.T == pytest.approx(np.array([[4, 1], [1, 9]]))


@pytest.mark.parametrize(
    ("text", "expected"), [("3", [3]), ("[[3, 4]]", [3, 4]), ("[[3], [4]]", [3, 4])]
)
def test_predictions_may_be_a_number_a_row_or_a_column(read, text, expected):
    assert read(f"SM_fixed: {text}", len(expected)).fixed_predictions.tolist() == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("4", [[4]]), ("[4]", [[4]]), ("[4, 1, 1, 9]", [[4, 1], [1, 9]]), ("[]", [[0]]), ("", [[0]])],
)
def test_a_covariance_may_be_flat_or_empty(read, text, expected):
    shifts = read(f"theory_cov: {text}", len(expected)).theory_errors
    assert shifts @ shifts.T == pytest.approx(np.array(expected))


def test_a_point_may_vanish_if_its_terms_do(read):
    file = read("EFT_LO: {SM: [2, 0], Oa: [1, 0], Ob: [1, 1]}")
    assert file.factors("EFT_LO", {"Oa": 1}).tolist() == [0.5, 0]


@given(
    sources=arrays(float, (4, 2), elements=st.integers(-9, 9)),
    powers=arrays(float, 4, elements=st.integers(-8, 8)),
)
def test_the_shifts_give_any_covariance_however_its_sizes_differ(tmp_path_factory, sources, powers):
    path, sizes = tmp_path_factory.getbasetemp() / "SIMU_X.yaml", 10**powers
    matrix = sources @ sources.T
    path.write_text(yaml.safe_dump({"theory_cov": (matrix * np.outer(sizes, sizes)).tolist()}))
    shifts = SimuFactors(path, 4).theory_errors / sizes[:, None]
    assert shifts @ shifts.T == pytest.approx(matrix, abs=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("EFT_LO", "EFT_NLO", " has no block EFT_LO, .* Add it, or ask for EFT_NLO"),
        ("EFT_LO", "LO", " has no block EFT_LO, .* Add it, or delete that key"),
        ("  SM:", "  sm:", ": EFT_LO has no SM. Add"),
        ("[6, 0]", "[6, 0, 1]", ": EFT_LO: Ob has 3 entries, but the dataset has 2 points. Give"),
        ("[6, 0]", "6", ": EFT_LO: Ob has 1 entries"),
        ("[6, 0]", "[6 0]", ": EFT_LO: Ob has an entry that is no finite number.* commas"),
        ("[6, 0]", "[6, nan]", ": EFT_LO: Ob has an entry that is no finite number"),
        ("[6, 0]", "", ": EFT_LO: Ob has an entry that is no finite number"),
        ("[6, 0]", "{a: 1}", ": EFT_LO: Ob has an entry that is no finite number"),
        ("[6, 0]", "[6, 0", ": not valid YAML"),
        ("[2.0, 4.0]", "[0, 4]", ": EFT_LO: Ob cannot be a factor on point 1, whose SM is 0. Give"),
        ("SM_fixed", "other", " has no SM_fixed. Add it, or delete .*`use_fixed_predictions`"),
        ("[3, 5e-1]", "[3]", ": SM_fixed has 1 entries"),
        ("- [1.0, 9.0]", "", ": theory_cov has 1 × 2 entries, .* Give 2 rows of 2"),
        ("- [4.0, 1.0]\n- [1.0, 9.0]", "  [4, 9]", ": theory_cov has 2 entries"),
        ("[1.0, 9.0]", "[9.0]", ": theory_cov has .* rows of unequal length"),
        ("[1.0, 9.0]", "[2.0, 9.0]", ": theory_cov is not symmetric"),
        ("[1.0, 9.0]", "[1.0, 0.1]", ": theory_cov .* negative eigenvalue.*`use_th_covmat: false`"),
    ],
)
def test_a_fault_names_the_file_the_key_and_the_remedy(read, old, new, message):
    def use(file):
        return file.factors("EFT_LO", {"Ob": 1}), file.fixed_predictions, file.theory_errors

    with pytest.raises(InputError, match=f"SIMU_X.yaml{message}"):
        use(read(TEXT.replace(old, new)))


def test_a_theory_overrides_the_file_of_its_parent(tmp_path):
    paths = [tmp_path / f"{top}/simu_factors/SIMU_{name}.yaml" for top, name in ("aO", "bN", "bO")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert find_simu_factors(["N", "O"], [tmp_path / "a", tmp_path / "b"]) == paths[0]
    assert find_simu_factors(["N", "O"], [tmp_path / "c", tmp_path / "b"]) == paths[1]


def test_a_file_may_have_the_old_name_of_its_dataset(tmp_path, monkeypatch):
    write_theory(tmp_path)
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))
    path = tmp_path / f"theories/theory_{THEORY_ID}/simu_factors/SIMU_ATLASZHIGHMASS49FB.yaml"
    path.parent.mkdir()
    path.parent.with_name("fastkernel").mkdir()
    path.touch()
    entry = {"dataset": "ATLAS_Z0_7TEV_49FB_HIMASS", "variant": "legacy"}
    keys = {"dataset_inputs": [entry | {"use_fixed_predictions": True}]}
    inputs = Inputs(parse_runcard(keys | {"theory": {"theoryid": THEORY_ID}}))
    assert inputs.datasets[0].simu_file == path


@pytest.mark.parametrize(("name", "points"), [("MESON_1", 7), ("MESON_2", 3)])
def test_real_files_are_read(shared, name, points):
    path = shared / f"physics/smeft/SIMU_{name}.yaml"
    file, content = SimuFactors(path, points), yaml.safe_load(path.read_bytes())
    matrix, terms = np.array(content["theory_cov"], float), content["EFT_LO"]
    assert file.theory_errors @ file.theory_errors.T == pytest.approx(matrix, abs=1e-12)
    assert file.factors("EFT_LO", {"Oll": 1}) * terms["SM"] == pytest.approx(terms["Oll"])


def test_a_real_file_that_lacks_two_entries_is_refused(shared):
    file = SimuFactors(shared / "physics/smeft/SIMU_BETA_DECAYS.yaml", 43)
    with pytest.raises(InputError, match="EFT_LO: SM has 41 entries, but the dataset has 43"):
        file.factors("EFT_LO", {"Oll": 1})
