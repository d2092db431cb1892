"""The whole data chain against NNPDF 4.1.5's results for the reference runcards."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from n3fit import data
from n3fit.runcard import load_runcard
from tests.data.builders import NNLO


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference" / "global_predictions.json").read_text())


@pytest.fixture(scope="module")
def card(shared):
    return load_runcard(shared / "runcards" / "global.yml")


@pytest.fixture(scope="module")
def datasets(card):
    cuts = data.Cuts(card, NNLO)
    infos = [data.find_dataset(entry.dataset, entry.variant) for entry in card.dataset_inputs]
    return [data.load_dataset(info, cuts.kept(info)) for info in infos]


def predictions(datasets, reference):
    return np.concatenate([reference["datasets"][each.name]["prediction"] for each in datasets])


def chi2s(datasets, reference):
    t0 = predictions(datasets, reference)
    residuals = np.concatenate([each.central for each in datasets]) - t0
    return [data.covariance(datasets, scale).chi2(residuals) for scale in (None, t0)]


def test_each_dataset(datasets, reference):
    assert [each.name for each in datasets] == list(reference["datasets"])
    for each in datasets:
        expected = reference["datasets"][each.name]
        assert each.kept.tolist() == expected["kept"]
        assert_allclose(each.central, expected["data"], rtol=1e-9)
        assert_allclose(data.covariance([each]).diagonal() ** 0.5, expected["sigma_exp"], rtol=1e-9)
        chi2 = expected["chi2_exp"], expected["chi2_t0"]
        assert_allclose(chi2s([each], reference), chi2, rtol=1e-6)


def test_totals(datasets, reference):
    total = reference["total"]
    assert_allclose(chi2s(datasets, reference), (total["chi2_exp"], total["chi2_t0"]), rtol=1e-8)


def test_constraints_are_cut(card, reference):
    cuts = data.Cuts(card, NNLO)
    for name, expected in reference["constraints"].items():
        assert cuts.kept(data.find_dataset(name)).tolist() == expected["kept"]


@pytest.mark.parametrize("fit", ["global", "dis"])
def test_first_replica(shared, datasets, reference, fit):
    card = load_runcard(shared / "runcards" / f"{fit}.yml")
    by_name = {each.name: each for each in datasets}
    chosen = [by_name[entry.dataset] for entry in card.dataset_inputs]
    covariance = data.covariance(chosen, predictions(chosen, reference))
    modes = data.eigenmodes(covariance)
    folder = shared / "reference" / f"{fit}_fit"
    assert_allclose(modes.values, np.loadtxt(folder / "eigenvalues.txt"), rtol=1e-7)

    split = data.split_modes(modes.values, 0.75, 0, data.replica_seed(card.trvlseed, 1))
    expected = np.empty(covariance.size)
    for part, mask in (("training", split.training), ("validation", split.validation)):
        table = folder / "replica_1" / f"datacuts_theory_fitting_{part}_pseudodata.csv"
        indices, values = np.loadtxt(table, skiprows=1, usecols=(1, 2), unpack=True)
        assert np.flatnonzero(mask).tolist() == indices.tolist()
        expected[mask] = values

    seed = data.replica_seed(card.mcseed, 1)
    replica = data.pseudodata(chosen, covariance, seed, groups=[data.ALL] * len(chosen))
    # A mode has no fixed sign, and nearly degenerate ones mix under rounding.
    gaps = np.diff(modes.values, prepend=-1, append=1e9)
    distinct = np.minimum(gaps[1:], gaps[:-1]) > 1e-5
    assert distinct.mean() > 0.3
    ours = modes.rotate(replica)
    assert_allclose(np.abs(ours[distinct]), np.abs(expected[distinct]), rtol=1e-4, atol=1e-3)
    assert_allclose(np.sum(ours**2 / modes.values), np.sum(expected**2 / modes.values), rtol=1e-8)
