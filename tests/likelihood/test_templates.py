import contextlib
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from n3fit.cli.main import main
from n3fit.errors import InputError
from n3fit.files import as_json
from n3fit.likelihood import analyse, read_model, report, template_model, write_model
from n3fit.likelihood.analysis import STATISTICAL, StoredAnalysis, is_result
from n3fit.likelihood.workspace_files import read_json


def arrays(seed=0, events=1e4, size=0.03, **changes):
    rng = np.random.default_rng(seed)
    nominal = events * rng.random((20, 3)) * (rng.random((20, 3)) > [0.3, 0.3, 0])
    up = size * rng.normal(size=(20, 3, 4)) * (rng.random((20, 3, 4)) > 0.3)
    return {
        "data": rng.poisson(nominal.sum(axis=1)),
        "nominal": nominal,
        "processes": ["a", "b", "background"],
        "signals": ["b", "a"],
        "nuisances": ["mass", "n1", "n2", "n3"],
        "groups": ["mass", "first", "second", "second"],
        "unconstrained": ["mass"],
        "log_up": up,
        "log_down": -up * rng.uniform(0.8, 1.2, up.shape),
    } | changes


def as_sparse(content):
    places = np.nonzero(content["log_up"])
    logs = {key: content[key][places] for key in ("log_up", "log_down")}
    return content | logs | {"entries": np.transpose(places)}


def test_the_cost_is_poissons_and_a_nuisance_at_one_gives_its_template():
    model = template_model(**(content := arrays()))
    for sign, key in ((1, "log_up"), (-1, "log_down")):
        point = np.array([0.9, 1.2, 0, 0, sign, 0])
        counts = content["nominal"] * np.exp(content[key][..., 2]) @ [1.2, 0.9, 1]
        logs = stats.poisson.logpmf(content["data"], [counts, content["data"]]).sum(axis=1)
        assert model.cost(point[None])[0] == pytest.approx(logs[1] - logs[0])


@given(st.integers(0, 1000), st.booleans(), st.booleans(), st.sets(st.integers(0, 5), min_size=1))
def test_derivatives_agree_with_differences(seed, is_sparse, has_errors, chosen):
    content = arrays(seed, events=30, size=0.3, nuisances=["mass", "n1", "pdf_1", "n3"])
    content["variances"] = has_errors * content["nominal"]
    model = template_model(**(as_sparse(content) if is_sparse else content))
    point = np.random.default_rng(seed).uniform([0.5] * 2 + [-1] * 4, [2] * 2 + [1] * 4)
    free = np.array(sorted(chosen))
    steps = 1e-6 * np.eye(6)[free]
    slopes = (model.cost(point + steps) - model.cost(point - steps)) / 2e-6
    np.testing.assert_allclose(model.gradient(point, free), slopes, rtol=1e-5, atol=1e-6)
    rows = [
        (model.gradient(point + h, free) - model.gradient(point - h, free)) / 2e-6 for h in steps
    ]
    np.testing.assert_allclose(model.hessian(point, free), rows, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_few_free_nuisances_get_their_part_of_the_whole_matrices(is_sparse):
    logs = 0.1 * np.random.default_rng(1).normal(size=(2, 20, 3, 20))
    names = ["mass", *(f"n{k}" for k in range(19))]
    content = arrays(nuisances=names, groups=names, log_up=logs[0], log_down=logs[1])
    model = template_model(**(as_sparse(content) if is_sparse else content))
    point, free = model.start + 0.3, np.array([1, 4, 9])
    for matrix in (model.hessian, model.information):
        whole = matrix(point, np.arange(22))
        np.testing.assert_allclose(matrix(point, free), whole[np.ix_(free, free)], rtol=1e-12)


def test_a_counting_experiment_has_the_textbook_errors():
    model = template_model(
        data=[150], nominal=[[40, 100]], processes=["s", "b"], signals=["s"], nuisances=["norm"],
        log_up=[[[0, ], [0.1]]],
    )  # fmt: skip
    result = analyse(model)
    assert result.fit["s"] == pytest.approx((50 / 40, np.sqrt(150 + 100) / 40), rel=1e-4)
    assert result.impacts["norm"][0] == pytest.approx(10 / 40, rel=1e-4)
    assert result.impacts[STATISTICAL][0] == pytest.approx(np.sqrt(150) / 40, rel=1e-4)
    frozen = analyse(model, freeze=["norm"], scans=["s"])
    assert frozen.external[0] == pytest.approx(10 / 40, rel=1e-4)

    def rise(mu):
        return 2 * np.diff(stats.poisson.logpmf(150, [100 + 40 * mu, 150]))[0] - 1

    edges = [optimize.brentq(rise, 1.25, end) for end in (0, 3)]
    assert frozen.scans["s"].interval == pytest.approx(edges, abs=1e-3)


def test_asimov_data_return_what_was_set_and_toys_have_unit_pulls():
    result = analyse(
        template_model(**arrays()), asimov=True, values={"mass": 0.7, "a": 1.1, "n1": 1}, toys=200
    )
    np.testing.assert_allclose(result.fit.values, [1, 1.1, 0.7, 1, 0, 0], atol=1e-6)
    np.testing.assert_allclose(result.toy_pulls.mean(axis=0), 0, atol=0.25)
    np.testing.assert_allclose(result.toy_pulls.std(axis=0), 1, atol=0.17)


def test_every_way_to_store_a_model_gives_the_same_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("n3fit.likelihood.model_files.BLOCK", 40)
    monkeypatch.setattr("n3fit.likelihood.templates.BLOCK", 40)
    content = arrays()
    expected = analyse(template_model(**content)).fit
    np.savez(tmp_path / "a.npz", **content)
    write_model(template_model(**content), tmp_path / "b.h5")
    write_model(template_model(**as_sparse(content)), tmp_path / "c.h5")
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.update(as_sparse(content) | {"format_version": 1})
    for path in tmp_path.iterdir():
        fit = analyse(read_model(path)).fit
        np.testing.assert_allclose(fit.values, expected.values, atol=1e-8)
        np.testing.assert_allclose(fit.covariance, expected.covariance, rtol=1e-6)
    with pytest.raises(InputError, match="exists"):
        write_model(template_model(**content), tmp_path / "b.h5")


def test_a_minimum_that_empties_a_bin_is_named():
    model = template_model(data=[0], nominal=[[5]], processes=["s"], signals=["s"])
    assert "bin 0 with no events" in analyse(model).fit.failure


def test_a_far_start_with_many_events_converges():
    model = template_model(**arrays(events=1e9))
    truth = np.array([0.2, 3, 2.5, -2, 1, 0.3])
    fit = analyse(model.with_data(model.expected(truth))).fit
    assert fit.converged
    np.testing.assert_allclose(fit.values, truth, atol=1e-4)


def test_the_command_reports_and_says_when_it_has_not_converged(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("good.npz", **(content := arrays()))
    assert main(["likelihood", "fit", "good.npz", "--scan", "mass", "--toys", "3"]) == 0
    assert Path("good_fit/index.html").read_text().count("<img") == 4
    assert main(["likelihood", "fit", "good.npz"]) == 1
    assert "--force" in capsys.readouterr().err

    for key in ("nominal", "log_up", "log_down"):
        content[key][:, 1] = content[key][:, 0]
    np.savez("twins.npz", **content)
    assert main(["likelihood", "fit", "twins.npz"]) == 1
    assert "has not converged" in capsys.readouterr().out
    assert not json.loads(Path("twins_fit/result.json").read_text())["converged"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": np.ones(19)}, r"nominal has the shape \(20, 3\).*\(19, 3\)"),
        ({"data": -np.ones(20)}, "Bin 0 has -1"),
        ({"log_up": np.full((20, 3, 4), np.inf)}, "log_up is not finite"),
        ({"log_dwon": 1}, "Did you mean 'log_down'"),
        ({"signals": ["c"]}, "signals names c"),
        ({"nuisances": ["mass", "a", "x", "y"]}, "a is used twice"),
        ({"nuisances": ["mass", "pdf_1", "pdf_3", "y"]}, "count pdf_1, pdf_2"),
        ({"entries": [[0, 0, 4]]}, "entries must hold"),
        ({"format_version": 2}, "Upgrade"),
        ({"groups": np.array([{}], dtype=object)}, "Cannot be read"),
    ],
)
def test_a_faulty_model_is_refused_by_file_and_key(tmp_path, changes, message):
    np.savez(tmp_path / "model.npz", **arrays(**changes))
    with pytest.raises(InputError, match=rf"model\.npz: .*{message}"):
        read_model(tmp_path / "model.npz")


def test_force_replaces_a_result_but_nothing_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "write_document", lambda *arguments: None)
    model, folder = template_model(**arrays()), tmp_path / "fit"
    result = analyse(model)
    for _ in range(2):
        report.write_report(result, folder, force=True)
    (notes := folder / "notes.txt").write_text("mine")
    report.write_report(result, folder, force=True)
    with pytest.raises(InputError, match="is no model"):
        write_model(model, notes, force=True)
    assert notes.read_text() == "mine"


def damaged(content, count):
    """Yield a file's bytes with one changed, or cut short."""
    rng = np.random.default_rng(1)
    for n in rng.integers(len(content), size=count):
        yield content[:n] + bytes([content[n] ^ 1 << rng.integers(8)]) + content[n + 1 :]
    yield from (content[:n] for n in rng.integers(len(content) - 1, size=5))


@pytest.mark.parametrize("name", ["dense.h5", "sparse.h5", "model.npz"])
def test_a_damaged_model_is_the_same_or_is_refused(tmp_path, name):
    path, content = tmp_path / name, arrays(processes=["a", "b", "W⁺"])
    if name.endswith("npz"):
        np.savez_compressed(path, **content)
    else:
        write_model(template_model(**(as_sparse(content) if "sparse" in name else content)), path)

    def meaning():
        try:
            model = read_model(path)
        except InputError as error:
            return str(error).startswith(str(path))
        cost = model.cost(model.start[None] + 0.3)[0]
        return cost, model.names, model.processes, model.groups, model.unconstrained, model.origin

    right = meaning()
    assert right[2] == ("a", "b", "W⁺")
    for changed in damaged(path.read_bytes(), 60):
        path.write_bytes(changed)
        assert meaning() in (right, True)


def test_a_damaged_result_is_refused_and_one_of_format_1_is_read(tmp_path):
    result = analyse(template_model(**arrays(nuisances=["mass", "n1", "pdf_1", "n3"])))
    path, content = tmp_path / "result.json", result.as_json()
    value, error = result.fit["pdf_1"]

    def cost(text):
        path.write_bytes(text)
        found = read_json(path)
        assert is_result(found)
        return StoredAnalysis(found, path).cost(np.zeros((1, 1)))[0]

    right = cost(as_json(content, indent=2).encode())
    assert right == pytest.approx((value / error) ** 2 / 2)
    for changed in damaged(as_json(content).encode(), 100):
        with contextlib.suppress(InputError):
            assert cost(changed) == right
    del content["checksum"]
    assert cost(as_json(content | {"format_version": 1}).encode()) == right
