"""Whole impact studies, on a linear problem."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import n3fit
from n3fit.cli.main import main
from n3fit.constrain import Measurement
from n3fit.constrain.parent_set import X
from n3fit.errors import InputError
from n3fit.files import check_record
from n3fit.flavours import combine
from n3fit.pdf.single import GridPdf
from n3fit.plots.saving import numbers
from n3fit.resources import find_theory
from n3fit.runcard import as_runcard
from n3fit.studies import impact_page
from n3fit.studies.pairing import paired_refit, without_datasets
from n3fit.xgrids import EXPORT_X
from tests.studies.linear_fits import Trainer, bumps, design, posterior
from tests.toy import Q0, THEORY_ID, problem_of, toy_partons, write_fk_table

F2, CC = "TOYDIS_NC_F2", "TOYDIS_CC_SIGMA"


@pytest.fixture
def trainer(write_card, monkeypatch):
    """In the working folder are both.yml and one.yml, which lacks CC. Pages have no figures."""
    write_card("both", dataset_inputs=[{"dataset": F2}, {"dataset": CC}])
    write_card("one", dataset_inputs=[{"dataset": F2}])
    monkeypatch.setattr("n3fit.fit.job._train", trainer := Trainer())
    monkeypatch.setattr("n3fit.plots.svg.as_svg", lambda figure: b"")
    monkeypatch.setattr(impact_page, "_pdfs", lambda study: [])
    return trainer


def table(name):
    return find_theory(THEORY_ID) / "fastkernel" / f"{name}.pineappl.lz4"


def assert_exact(found, first, second, slopes):
    """Compare with two posteriors, for quantities that have these slopes (bumps, K)."""
    (mean0, matrix0), (mean1, matrix1) = first, second
    sigma0, sigma1 = (np.sqrt(np.diag(slopes.T @ matrix @ slopes)) for matrix in (matrix0, matrix1))
    for kind, exact in (("ratio", sigma1 / sigma0), ("shift", (mean1 - mean0) @ slopes / sigma0)):
        pulls = (found[kind] - exact) / found[f"{kind}_error"]
        assert pulls.abs().max() < 4  # of dozens; test_differences.py checks the errors' size
        assert found[f"{kind}_error"].max() < 0.3


@pytest.mark.parametrize("way", ["without", "adding"])
def test_a_linear_problem_has_its_exact_answer(trainer, way):
    trainer.vetoed = {("both", 2), ("one", 2), ("study", 5)}
    card, data = ("both", "*CC*") if way == "without" else ("one", Measurement("both", datasets=CC))
    study = n3fit.impact(card, **{way: data}, observe=table("CC"), replicas=60, output="study")
    assert study.data == [CC]
    assert sorted(study.record()["replicas"]) == [n for n in range(1, 65) if n not in (2, 5)]

    whole = problem_of("both")
    exact = posterior(problem_of("one")), posterior(whole)
    inside = (X > 3e-3) & (X < 0.6)
    for flavour in "ud":
        assert_exact(study.pdfs.loc[flavour][inside], *exact, combine(bumps(X[inside]), flavour))
    start, slopes = design(whole)
    assert_exact(
        study.observables.iloc[whole.datasets[1].kept],
        *exact,
        slopes[:, whole.by_point([False, True])],
    )

    subsets = study.with_.compare().subsets("dataset")
    for name, row in study.chi2.drop("Total").iterrows():
        before, after = (subsets[name].experimental.chi2(start + m @ slopes) for m, _ in exact)
        assert row["change"] == pytest.approx(after - before, abs=3 * row["change_error"])
        assert row["chi2_with"] == pytest.approx(after, abs=0.05)
    assert study.chi2["studied"].tolist() == [False, True, False]
    assert "narrow the errors of the PDFs" in study.summary[0]
    assert " for g " not in " ".join(study.summary)


def test_a_planned_measurement_narrows_the_errors_and_moves_nothing(trainer):
    kept = problem_of("both").datasets[1].kept
    planned = Measurement(table("CC"), precision=0.02, bins=(kept + 1).tolist())
    study = n3fit.impact("one", adding=planned, replicas=40)
    assert (study.folder, study.data) == (Path("one_with_CC"), ["CC_PLANNED"])
    whole = problem_of("both")
    _, slopes = (part[..., whole.by_point([False, True])] for part in design(whole))
    mean, matrix = posterior(problem_of("one"))
    scaled = slopes / (0.02 * study.without.predict(table("CC")).central[kept])
    narrower = np.linalg.inv(np.linalg.inv(matrix) + scaled @ scaled.T)
    found = study.of(lambda pdf: pdf.xf("d", [0.02, 0.2], Q0))
    assert_exact(
        found, (mean, matrix), (mean, narrower), combine(bumps(np.array([0.02, 0.2])), "d")
    )
    assert study.summary[1].startswith("No shift of the PDFs")


def test_predictions_for_the_members_reweight_them(trainer, no_pages, monkeypatch):
    monkeypatch.setattr("n3fit.constrain.reweighting.FEWEST", 2)
    fit = n3fit.run("one", 5, report=False)
    values = fit.xf("u", 0.2, Q0).members
    mean, sigma = values.mean(), values.std()
    np.savetxt("members.csv", [mean, *values])
    Path("u.csv").write_text(f"value,stat\n{mean + sigma},{sigma}\n")
    study = n3fit.impact("one", adding=Measurement("u.csv", predictions="members.csv"))
    weights = np.exp(-0.5 * ((values - mean) / sigma - 1) ** 2)
    found = study.of(lambda pdf: pdf.xf("u", 0.2, Q0))
    assert_allclose(found["central_with"], np.average(values, weights=weights))
    assert_allclose(found["error_with"], np.sqrt(np.cov(values, aweights=weights)))
    assert (study.method, len(trainer.trained)) == ("reweighting", 6)
    assert "This is reweighting, and no refit" in study.report.read_text()


def test_a_changed_runcard_is_fitted_within_the_study(trainer):
    n3fit.run("both", 2, export=False, report=False)
    assert main(["impact", "both", "--set", "mcseed=9", "--without", CC, "-n", "2", "-o", "s"]) == 0
    assert {name for name, _ in trainer.trained[3:]} == {"s_first", "s"}
    assert n3fit.open_fit("s/s_first").runcard.mcseed == n3fit.open_fit("s").runcard.mcseed == 9


def test_it_resumes_and_fits_nothing_twice(trainer, capsys):
    command = ["impact", "both", "--without", CC, "-o", "study"]
    trainer.stop_at = "both", 3
    assert main([*command, "-n", "5"]) == 130
    trainer.stop_at = "study", 4
    assert main(command) == 130
    assert main(command) == 0
    assert "With 6 pairs of replicas no change can stand out" in capsys.readouterr().out
    assert len(set(trainer.trained)) == len(trainer.trained) == 12
    assert not [*Path().glob("*/postfit"), *Path().glob("*/report")]

    record = json.loads(Path("study/impact/impact.json").read_text())
    check_record(record)
    assert (record["format_version"], record["without"], record["with"]) == (1, "study", "both")
    assert record["chi2"]["dataset"] == [F2, CC, "Total"]
    page = Path("study/impact/index.html")
    assert page.read_text().index(record["summary"][0]) < page.read_text().index("<nav>")
    page.write_text("mine")
    assert main(command) == 1
    assert main([*command, "--force"]) == 0


def test_a_fit_is_used_as_it_is_and_the_refit_stands_alone(trainer):
    fit = n3fit.run("both", 4, "mine", export=False, report=False)
    before = {path: path.stat().st_mtime_ns for path in fit.path.rglob("*")}
    study = n3fit.impact("mine", without=CC)
    assert {path: path.stat().st_mtime_ns for path in fit.path.rglob("*")} == before
    again = n3fit.run(study.folder / "filter.yml", 4, "again", export=False, report=False)
    assert_allclose(again.partons(0.1, Q0), study.without.partons(0.1, Q0)[: len(again)])
    unpaired = n3fit.run("one", 4, export=False, report=False)
    assert not np.allclose(unpaired.partons(0.1, Q0), again.partons(0.1, Q0))


def test_both_sides_have_the_iterated_t0(trainer, toy_card, monkeypatch):
    found = [GridPdf("t0", Q0, EXPORT_X, toy_partons(EXPORT_X, 2))]
    monkeypatch.setattr("n3fit.fit.t0.iterate_t0", lambda *_: found.pop())
    card = toy_card(datacuts={}, dataset_inputs=[{"dataset": F2}, {"dataset": CC}])
    fit = n3fit.run(card, 2, "first", export=False, report=False)
    refit = paired_refit(fit, "second", without_datasets(fit.runcard, CC))
    t0 = n3fit.open_fit("second").load_problem().t0_predictions
    assert_allclose(t0, fit.load_problem().t0_predictions[: len(t0)])
    assert len(refit) >= len(fit)


def test_without_a_t0_set_the_first_fit_scales_a_table(trainer, write_card, monkeypatch):
    t0 = GridPdf("t0", Q0, EXPORT_X, toy_partons(EXPORT_X, 2))
    monkeypatch.setattr("n3fit.fit.t0.iterate_t0", lambda *_: t0)
    values = n3fit.open_pdf(as_runcard("one").datacuts.t0pdfset).predict(table("CC"))
    rows = [f"{value},{0.03 * value},2%" for value in values.central / values.central.sum()]
    Path("shape.csv").write_text("\n".join(["value,stat,lumi", *rows]))
    card = write_card("no_t0", datacuts={}, dataset_inputs=[{"dataset": F2}])
    shape = Measurement("shape.csv", grid=table("CC"), normalised=True)
    assert n3fit.impact(card, adding=shape, replicas=2).data == ["shape_DATA"]


@pytest.mark.parametrize("keys", [{"theory_noise": True}, {"fitted_share": 0.5}])
def test_a_closure_test_whose_shared_data_would_differ_is_refused(trainer, write_card, keys):
    Path("s.csv").touch()
    closure = {"fakedata": True, "fakepdf": "toy", "fakenoise": True, "filterseed": 1} | keys
    theory = {"theorycovmatconfig": {"user_covmat_path": "s.csv"}} if "theory_noise" in keys else {}
    closure["fakepdf"] = as_runcard("one").datacuts.t0pdfset
    with pytest.raises(InputError, match="draws for all datasets at once"):
        n3fit.impact(write_card(closuretest=closure, **theory), without=CC, replicas=2)
    assert not trainer.trained


def test_the_figures_and_the_notebook(trainer, monkeypatch):
    study = n3fit.impact("both", without=CC, replicas=8, output="s", observe=table("CC"))
    monkeypatch.undo()
    ratio, _, _ = impact_page._pdfs(study)
    assert_allclose(ratio.figure.axes[1].lines[1].get_ydata(), study.pdfs.loc["u", "ratio"])
    ax = study.plot([2, "d/u"], "shift", xscale="linear", xlim=(0, 0.5))
    drawn = numbers(ax.figure).query("flavour == 'd/u'")
    pyplot.close(ax.figure)
    expected = study.of(lambda pdf: pdf.xf("d/u", drawn["x"], Q0))
    assert_allclose(drawn["shift"], expected["shift"])
    assert ax.get_xlim() == (0, 0.5)
    assert repr(study).startswith("<Impact s: 9 pairs>\n")
    assert CC in study._repr_html_()
    with pytest.raises(InputError, match="'ratio' or 'shift'"):
        study.plot("u", "pull")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "both --without TOYDIS_CC_SIGNA",
            f"matches no dataset of the runcard. Did you mean '{CC}'",
        ),
        ("both --without TOY*", "leaves nothing to fit"),
        ("both --without *CC* -n 1", "-n must be at least 2"),
        ("both --without *CC* -Q 1", "-Q must be from the theory's Q0 = 1.65"),
        ("both --without *CC* --observe one.yml", "not a PineAPPL grid"),
        ("both --without *CC* --precision 0.1", "go with --with"),
        ("both --without *CC* -o both", "is the folder of the first fit"),
        ("both --without *CC* -o one.yml", "cannot name a fit"),
        ("both --with one", "in the fit already"),
        ("one --with absent.csv", "absent.csv"),
        ("one --with both --predictions one.yml", "can only reweight"),
    ],
)
def test_wrong_input_is_refused_before_any_fit(trainer, capsys, words, message):
    assert main(["impact", *words.split()]) == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["both.yml", "one.yml"]


def test_a_grid_outside_the_range_is_refused_before_the_second_fit(trainer):
    write_fk_table(Path("low.pineappl.lz4"), [1e-11], [[21]], np.ones((1, 1, 1)))
    with pytest.raises(InputError, match=r"low\.pineappl\.lz4 needs both at x from 1e-11"):
        n3fit.impact("both", without=CC, observe="low.pineappl.lz4", replicas=2)
    assert {name for name, _ in trainer.trained} == {"both"}


def test_folders_of_other_fits_are_refused(trainer):
    n3fit.run("one", 2, "both", export=False, report=False)
    with pytest.raises(InputError, match=r"To study that fit, give \./both"):
        n3fit.impact("both", without=CC)
    with pytest.raises(InputError, match="has 3 replicas that pass, and 9 are needed"):
        n3fit.impact("./both", adding=Measurement("both", datasets=CC), replicas=9)
    with pytest.raises(InputError, match="both holds a fit of a different runcard"):
        n3fit.impact("one", adding=Measurement("both", datasets=CC), output="both")
    Path("file").touch()
    with pytest.raises(InputError, match="file is a file"):
        n3fit.impact("one", adding=Measurement("both", datasets=CC), output="file")
    assert len(trainer.trained) == 3
