import numpy as np
import pytest

from n3fit.data import covariance, dataset_of_point, find_dataset, load_dataset, split_by_dataset
from n3fit.data.catalogue import all_datasets
from n3fit.data.commondata import numbers
from n3fit.errors import InputError
from tests.data.builders import cuts, published, write_folder


def load(root, kept=(0, 1, 2), observable=None, **files):
    info = find_dataset("MY_LAB_F2", roots=write_folder(root, observable=observable, **files))
    return load_dataset(info, np.array(kept))


def one_source(definition, bins="[{a: 1}, {a: 2}, {a: 3}]"):
    return {"uncertainties": f"definitions: {{a: {definition}}}\nbins: {bins}"}


def test_kept_points(tmp_path):
    dataset = load(tmp_path, kept=[0, 2])
    assert dataset.central.tolist() == [10, 30]
    assert dataset.errors.tolist() == [[1, 0.1], [3, 0.3]]
    assert dataset.types == ("UNCORR", "MYLUMI")
    assert dataset.multiplicative.tolist() == [False, True]


def test_files_join_and_columns_pair_by_name_then_by_position(tmp_path):
    more = """
        definitions:
          a: {treatment: ADD, type: THEORYCORR}
          respelt: {treatment: MULT, type: THEORYUNCORR}
          unused: {treatment: ADD, type: SKIP}
          stat: {treatment: MULT, type: CORR}
        bins: [&row {stat: 4, other: 2, unused: 3, a: 1}, *row, *row]
    """
    files = {"data_uncertainties": ["uncertainties.yaml", "more.yaml"]}
    dataset = load(tmp_path, observable=files, more=more)
    assert dataset.errors[0].tolist() == [1, 0.1, 1, 2, 4]
    assert dataset.types == ("UNCORR", "MYLUMI", "CORR", "UNCORR", "UNCORR")
    assert dataset.multiplicative.tolist() == [False, True, False, True, False]


def test_columns_with_one_shared_name_stay_independent(tmp_path):
    twice = """
        definitions: {up: &scale {treatment: ADD, type: SCALE}, down: *scale}
        bins: [&row {up: 3, down: -4}, *row, *row]
    """
    assert covariance([load(tmp_path, [0], uncertainties=twice)]).diagonal().tolist() == [25]


def test_a_published_file_with_reordered_columns():
    # The file's first bin is {stat: 37.7912, sys: 176.553}, but `sys` is defined first.
    dataset = published("CMS_1JET_7TEV_R07-PTY")
    assert dataset.errors[0, dataset.has_type("UNCORR")].tolist() == [37.7912]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data": "data_central: [1, 2]"}, "data.yaml: `data_central` has 2 entries.*ndata: 3"),
        ({"data": "data_central: [1, .nan, 2]"}, "data.yaml: data_central: .*'.nan'"),
        ({"data": "central: [1, 2, 3]"}, "data.yaml: `data_central` should be a list"),
        ({"data": "data_central: [1, 0, 2]"}, "lumi is MULT at a point whose central value is z"),
        ({"uncertainties": "bins: []"}, "uncertainties.yaml: `definitions`"),
        ({"observable": {"data_uncertainties": ["gone.yaml"]}}, "gone.yaml: cannot be read"),
        (one_source("{treatment: TIMES, type: CORR}"), "a: `treatment` must be ADD or MULT"),
        (one_source("{treatment: ADD}"), "a needs a `type`"),
        (one_source("{treatment: ADD, type: uncorr}"), "Write UNCORR"),
        (one_source("{}", "[{a: 1}, {a: 2}]"), "`bins` has 2 entries"),
        (one_source("{}", "[{a: 1}, {a: 2, b: 1}, {a: 3}]"), "point 1 needs one value"),
        (one_source("{}", "[{a: 1}, {a: 2}, {a: 5%}]"), "point 2: .*'5%'"),
    ],
)
def test_bad_files(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, **files)


def test_a_constraint_has_no_data():
    with pytest.raises(InputError, match="list it under `positivity`"):
        published("NNPDF_POS_2P24GEV_F2U")


@pytest.mark.slow
def test_every_published_dataset_and_variant_loads():
    default_cuts, loaded, singular = cuts(), 0, set()
    for name, entry in all_datasets():
        for variants in [(), *((variant,) for variant in entry.get("variants") or ())]:
            try:
                info = find_dataset(name, variants)
            except InputError as error:
                if "Set `variant`" in str(error) or "LUX" in name:
                    continue
                raise
            if name == "ATHENA_NC_140GEV_EP_ALL":  # This projection lacks its central values.
                continue
            kept = default_cuts.kept(info)
            if info.central_file and len(kept):
                dataset = load_dataset(info, kept)
                loaded += 1
                try:
                    covariance([dataset])
                except InputError:
                    singular.add(name)
    assert loaded > 350
    assert all("NORM" in name for name in singular), singular


@pytest.mark.parametrize("bad", ["five", ".nan", "nan", "inf", "1e999", None, ["1"]])
def test_only_finite_numbers(bad):
    with pytest.raises(InputError, match="here: expected a finite number"):
        numbers(["1", bad], "here")


def test_values_are_split_as_points_are_assigned(tmp_path):
    info = find_dataset("MY_LAB_F2", roots=write_folder(tmp_path))
    datasets = [load_dataset(info, np.array(kept)) for kept in ([0, 1], [2], [0, 1, 2])]
    parts = split_by_dataset(datasets, np.array([dataset_of_point(datasets)] * 2))
    assert [part.tolist() for part in parts] == [[[0, 0]] * 2, [[1]] * 2, [[2, 2, 2]] * 2]
