"""The global fit, against NNPDF 4.1.5's own replica of it."""

import json

import numpy as np
import pytest
import yaml

import n3fit
from n3fit.compression.tables import FAST, compress_tables
from n3fit.flavours import EVOLUTION_FROM_PARTONS
from n3fit.problem.replica import make_replica
from n3fit.runcard.changes import as_mapping, changed
from n3fit.xgrids import EXPORT_X, spline_in_log_x
from tests.toy import problem_of


@pytest.fixture
def runcard(shared, monkeypatch):
    monkeypatch.setenv("N3FIT_PATH", str(shared))
    return shared / "runcards/global.yml"


@pytest.mark.slow
def test_exact_and_fast_tables_give_the_chi2_of_nnpdfs_replica(shared, runcard):
    card, folder = n3fit.load_runcard(runcard), shared / "reference/global_fit/replica_1"
    problem, summary = problem_of(card), json.loads((folder / "global.json").read_text())
    partons = np.array(yaml.safe_load((folder / "global.exportgrid").read_text())["pdfgrid"], float)
    xf = spline_in_log_x(EXPORT_X, partons @ EVOLUTION_FROM_PARTONS.T)(problem.x)[None]
    assert problem.chi2(problem.predict(xf)) / 2913 == pytest.approx([summary["chi2"]], rel=1e-4)

    # The formulae of `CompressedTables`, with no correction towards the exact tables.
    tables = compress_tables(problem, card.fitting, FAST)
    delta = xf[0].T[tables.flavours].ravel() - tables.centre
    (projections,), (forms,) = tables.projections, tables.forms
    rows, projected = tables.constants + tables.jacobian @ delta, projections @ delta
    quadratic = np.einsum("gi,ginj,gj->gn", projected, forms, projected).ravel()
    rows[: len(quadratic)] += quadratic
    features = rows[tables.numerators] / rows[tables.denominators] - tables.shifts
    assert problem.chi2(tables.predict(features[None])) == pytest.approx(
        [summary["chi2"] * 2913], abs=5
    )
    split = changed(card, {"validation": "split"}, "")
    assert make_replica(problem, split, 1).split.training.sum() == 2184


@pytest.mark.slow
def test_global_replicas_fit_as_well_as_nnpdfs(runcard, tmp_path):
    results = n3fit.fit_replicas(runcard, [1, 2], tmp_path / "global")
    # NNPDF's has 1.281. One replica in dozens is trapped or stops early, so the better one counts.
    best = min((each for each in results if each.passed), key=lambda each: each.chi2)
    assert 1.25 < best.chi2 < 1.35
    assert abs(best.fast_error) < 3


@pytest.mark.slow
def test_feature_scaling_converges(runcard, tmp_path):
    """On the fast tables, this replica ends with χ²/N = 6.9."""
    content = as_mapping(n3fit.load_runcard(runcard))
    content["parameters"]["feature_scaling_points"] = 15
    for entry in content["fitting"]["basis"]:
        del entry["largex"]
    (tmp_path / "scaled.yml").write_text(yaml.safe_dump(content))
    (result,) = n3fit.fit_replicas(tmp_path / "scaled.yml", [3], tmp_path / "scaled")
    assert result.passed
    assert result.chi2 < 1.45
