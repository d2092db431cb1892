"""Reweighting and profiling against the closed form, and what they publish."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from n3fit import open_pdf, parse_runcard, predict
from n3fit.cli.main import main
from n3fit.constrain import Measurement, apply, convert, profile, reweight
from n3fit.constrain.constraint import unweighted
from n3fit.constrain.parent_set import ParentSet
from n3fit.constrain.reweighting import EffectiveReplicas, replica_weights
from n3fit.data import Covariance
from n3fit.errors import InputError
from n3fit.files import digest
from n3fit.likelihood import template_model, write_model
from n3fit.likelihood.base import Gaussian, Origin
from n3fit.likelihood.minimum import Posterior
from n3fit.report.document import Grade
from n3fit.yaml_files import read_mapping
from tests.toy import write_fk_table
from tests.toy_sets import (
    CENTRAL,
    COVARIANCE,
    DATA,
    SLOPES,
    closed_form,
    coordinates,
    hessian_members,
    write_measurement,
    write_set,
)

pytestmark = pytest.mark.usefixtures("no_pages")
FULL_WEIGHT = ["--tolerance", "1.645"]


def run(*words):
    return main(list(map(str, words)))


def assert_posterior(folder, expected, atol):
    for found, wanted in zip(coordinates(folder), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=atol)


@given(arrays(float, (4, 3), elements=st.floats(-30, 30)), st.floats(1, 100))
def test_the_minimum_of_a_linear_problem_is_the_closed_form(slopes, delta_chi2):
    model = Gaussian(DATA, Covariance.of(COVARIANCE), lambda t: CENTRAL + t @ slopes, 4, Origin())
    fit = Posterior(model, delta_chi2).minimise({})
    mean, covariance = closed_form(delta_chi2 * COVARIANCE, slopes)
    np.testing.assert_allclose(fit.values, mean, atol=1e-6)
    np.testing.assert_allclose(delta_chi2 * fit.covariance, covariance, atol=1e-6)


def test_reweighting_and_profiling_the_hessian_form_agree_with_the_closed_form(replicas):
    folder, members = replicas
    assert run("reweight", folder, *write_measurement(members), "-n", 400) == 0
    # About 170 replicas are left, so a mean is known to 0.07.
    assert_posterior("replicas_reweighted", closed_form(), atol=0.15)
    weights = json.loads(Path("replicas_reweighted/constraint.json").read_text())["weights"]
    exact = stats.multivariate_normal(DATA, COVARIANCE).pdf(CENTRAL + members[1:] @ SLOPES)
    np.testing.assert_allclose(weights, exact / exact.sum(), rtol=1e-8)

    hessian = ParentSet(convert(folder, hessian=4).folder)
    # Its eigenvectors are some rotation of the toy's own.
    gluon_up_down_strange = hessian.samples[:, 0, 36, [6, 8, 7, 9]]
    turned = (gluon_up_down_strange / gluon_up_down_strange[0] - 1) / 0.05
    assert run("profile", hessian.pdf.folder, *write_measurement(turned), "-o", "done") == 0
    assert_posterior("done", closed_form(), atol=1e-4)


@pytest.mark.parametrize(("tolerance", "delta_chi2"), [(1.645, 1), (10, 100 / 1.6448536**2)])
def test_profiling_honours_the_confidence_level_and_the_tolerance(ninety, tolerance, delta_chi2):
    words = write_measurement(ninety[1])
    assert run("profile", ninety[0], *words, "--tolerance", tolerance) == 0
    assert_posterior("ninety_profiled", closed_form(delta_chi2 * COVARIANCE), atol=1e-5)
    info = read_mapping(Path("ninety_profiled/ninety_profiled.info"))
    assert (info["ErrorType"], info["ErrorConfLevel"]) == ("hessian", 90)
    assert (info["N3fitTolerance"], info["N3fitDatasets"]) == (tolerance, ["new"])


def test_data_without_power_give_a_lopsided_set_back():
    members = hessian_members("hessian")
    members[1::2] *= 1.5
    old = write_set("old", members, ErrorType="hessian")
    words = write_measurement(members, covariance=1e12 * COVARIANCE)
    assert run("profile", old, *words, "--tolerance", 1) == 0
    np.testing.assert_allclose(ParentSet("old_profiled").samples, ParentSet(old).samples, atol=1e-7)


def test_a_converted_set_still_needs_its_tolerance(ninety, capsys):
    convert(ninety[0], "drawn", replicas=30)
    words = write_measurement(np.zeros((31, 4)))
    assert run("reweight", "drawn", *words) == 1
    assert "--tolerance T, where Δχ² = T² bounded its 90% interval" in capsys.readouterr().err


def test_a_published_constraint_gives_the_same_set_and_only_from_the_original(ninety, capsys):
    run("profile", ninety[0], *write_measurement(ninety[1]), *FULL_WEIGHT, "-o", "first")
    assert run("apply", ninety[0], "first/constraint.json", "-o", "again") == 0
    for name in ("first.info", "first_0000.dat", "first_0008.dat"):
        assert Path("first", name).read_text() == Path("again", "again" + name[5:]).read_text()
    assert run("apply", "first", "first/constraint.json") == 1
    assert "belongs to ninety" in capsys.readouterr().err


def test_a_constraint_of_format_1_is_applied(ninety):
    files = [digest(ninety[0] / f"ninety_000{number}.dat") for number in (0, 0, 8)]
    fingerprint = hashlib.sha256(" ".join(["9", *files]).encode()).hexdigest()
    content = {
        "format": "n3fit-constraint", "format_version": 1, "n3fit_version": "0.4.0",
        "description": "profiled with A", "pdf_set": "ninety", "datasets": ["A"],
        "pdf_fingerprint": fingerprint, "fingerprints": [], "tolerance": 10,
        "tolerance_confidence_level": 90, "values": [1, 0, 0, -1],
        "covariance": np.diag([0.25, 1, 1, 0.5]).tolist(),
    }  # fmt: skip
    Path("c.json").write_text(json.dumps(content))
    assert run("apply", ninety[0], "c.json", "-o", "new") == 0
    assert_posterior("new", (content["values"], content["covariance"]), atol=1e-5)
    Path("c.json").write_text(json.dumps(content | {"values": [1]}))
    assert run("apply", ninety[0], "c.json") == 1
    for text, message in (
        (json.dumps(content | {"format_version": 3, "new": 1}), "Upgrade"),
        (json.dumps(content | {"tolerance_confidence_level": 68}), "belongs to ninety"),
        (json.dumps(content | {"format": "other"}), "no constraint"),
        ("[]", "no constraint"),
    ):
        Path("c.json").write_text(text)
        with pytest.raises(InputError, match=message):
            apply(ninety[0], "c.json")


def test_data_count_once_whatever_their_name(ninety, capsys):
    words = write_measurement(ninety[1])
    run("profile", ninety[0], *words, *FULL_WEIGHT, "-o", "once")
    assert run("profile", "once", *words) == 1
    assert "already holds new" in capsys.readouterr().err
    assert run("profile", "once", *words, "--name", "other") == 1
    assert "these very values" in capsys.readouterr().err


def test_datasets_are_known_by_old_names_and_only_they_can_be_cleared():
    held = ["NMC", "SLAC_NC_NOTFIXED_P_EM-F2", "DYE605_Z0_38P8GEV_DW_PXSEC"]
    pdf = ParentSet(write_set("old", np.zeros((7, 4)), N3fitDatasets=held))
    with pytest.raises(InputError, match="already holds"):
        pdf.refuse_repeats(Origin(("NMC_NC_NOTFIXED_P_EM-SIGMARED",)), Path("new.yml"))
    assert pdf.counting_check(Origin(("CMS_WPWM_7TEV_MUON_ASY",))).grade == Grade.PASS
    for name in ("mine", "MY_OWN_W_DATA", "planned W"):
        assert pdf.counting_check(Origin((name,))).grade == Grade.UNCHECKED


def test_datasets_are_predicted_exactly_and_fitted_ones_are_refused(write_card, toy_card, capsys):
    held = ["TOYDIS_NC_F2", "TOYDIS_CC_SIGMA"]
    write_set("old", hessian_members("symmhessian"), ErrorType="symmhessian", N3fitDatasets=held)
    words = ["profile", "old", write_card(), "--tolerance", 1]
    assert run(*words) == 1
    assert "Name a file with --leave-out-card" in capsys.readouterr().err
    assert run(*words, "--datasets", held[0], "--leave-out-card", "rest.yml") == 1
    rest = parse_runcard(yaml.safe_load(Path("rest.yml").read_text()))
    assert {entry.dataset for entry in rest.dataset_inputs} & set(held) == {held[1]}

    assert run(*words, "--datasets", "TOYLHC_*") == 0
    card = toy_card()
    card = parse_runcard(card | {"dataset_inputs": card["dataset_inputs"][3:]})
    before, after = (predict(card, name).total.chi2_t0 for name in ("old", "old_profiled"))
    assert f"from {before:.1f} to {after:.1f}" in capsys.readouterr().out
    assert after < before


def test_a_runcard_may_be_a_bare_name_or_a_mapping_and_a_set_an_object(write_card, toy_card):
    old = write_set("old", hessian_members("symmhessian"), ErrorType="symmhessian")
    by_name = profile(old, Path(write_card()).stem, "named", tolerance=1)
    in_memory = profile(open_pdf(old), Measurement(toy_card()), tolerance=1)
    assert by_name.constraint == in_memory.constraint
    assert len(open_pdf(in_memory.folder)) == 5
    assert repr(in_memory).startswith("<NewSet old_profiled: The set is written")


def test_a_set_is_read_once_and_its_members_are_not_kept(ninety, monkeypatch):
    pdf, passes = open_pdf(ninety[0]), []
    tabulate = pdf.tabulate
    monkeypatch.setattr(pdf, "tabulate", lambda *a, **k: passes.append(1) or tabulate(*a, **k))
    write_fk_table(Path("t.pineappl.lz4"), [0.2], [[2]], np.full((1, 1, 1), 0.2), basis="Pdg")
    new = profile(pdf, Measurement("t.pineappl.lz4", precision=0.05), tolerance=1.645)
    assert new.constraint.datasets == ("planned t",)
    assert np.diag(new.constraint.covariance) == pytest.approx([1, 0.5, 1, 1], abs=1e-4)
    assert (len(passes), pdf._open) == (1, [])


def counting_model(folder, members):
    """With 10⁶ events a bin, this is the linear measurement, but with a luminosity error."""
    yields = 1e6 * (1 + 2e-3 * members @ SLOPES)
    model = template_model(
        data=1e6 * (1 + 2e-3 * (DATA - CENTRAL)),
        nominal=np.full((3, 1), 1e6),
        processes=["W"],
        nuisances=["luminosity"],
        log_up=np.full((3, 1, 1), 1e-3),
    )
    write_model(model.with_pdf(folder, yields[:, :, None]), "counts.h5")
    return yields, (np.eye(3) + 1) / 4


def test_a_template_model_its_fit_and_its_workspace_all_feed_profile(ninety):
    _, covariance = counting_model(*ninety)
    assert run("likelihood", "fit", "counts.h5") == 0
    assert run("likelihood", "fit", "counts.h5", "--freeze", "luminosity", "-o", "frozen") == 0
    assert run("profile", ninety[0], "frozen/result.json", *FULL_WEIGHT) == 1
    assert run("likelihood", "export", "counts.h5", "-o", "counts.json") == 0
    for n, source in enumerate(["counts.h5", "counts_fit/result.json", "counts.json"]):
        assert run("profile", ninety[0], source, "--tolerance", 2 * 1.6448536, "-o", n) == 0
        assert_posterior(str(n), closed_form(4 * covariance), atol=5e-3)


def test_pdf_variations_are_patched_into_a_workspace_and_profiled(ninety):
    yields, _ = counting_model(*ninety)
    free = {"name": "mu", "type": "normfactor", "data": None}
    sample = {"name": "W", "data": [1e6] * 3, "modifiers": [free]}
    spec = {
        "channels": [{"name": "c", "samples": [sample]}],
        "observations": [{"name": "c", "data": (1e6 + 2e3 * (DATA - CENTRAL)).tolist()}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }  # fmt: skip
    Path("w.json").write_text(json.dumps(spec))
    np.save("yields.npy", 7 * yields)
    words = ["--pdf", ninety[0], "--yields", "c", "W", "yields.npy", "-o", "pdf.json"]
    assert run("likelihood", "pdf", "w.json", *words) == 0
    assert run("profile", ninety[0], "w.json", "--patch", "pdf.json", *FULL_WEIGHT) == 0
    assert_posterior("ninety_profiled", closed_form(np.eye(3) / 4 + 1e6), atol=5e-3)


def test_replicas_are_weighed_with_the_other_nuisances_profiled(replicas):
    _, covariance = counting_model(*replicas)
    weights = reweight(replicas[0], "counts.h5").constraint.weights
    exact = stats.multivariate_normal(DATA, covariance).pdf(CENTRAL + replicas[1][1:] @ SLOPES)
    assert abs(weights - exact / exact.sum()).sum() < 0.01


def test_copies_in_an_unweighted_set_count_as_one():
    members = np.vstack(
        [np.zeros(4), np.tile(np.random.default_rng(1).normal(size=(25, 4)), (2, 1))]
    )
    write_measurement(members, covariance=1e8 * COVARIANCE)
    files = Measurement("new.csv", covariance="covariance.csv", predictions="members.csv")
    assert reweight(write_set("twice", members), files).effective.kish == pytest.approx(25)


def test_predictions_without_member_0_are_not_shifted_onto_other_replicas(replicas, capsys):
    assert run("reweight", replicas[0], *write_measurement(replicas[1][:-1])) == 1
    assert "400 rows, but replicas has 401 members" in capsys.readouterr().err


def test_few_effective_replicas_are_no_tension(replicas):
    np.save("members.npy", replicas[1][:, :1])
    Path("one.csv").write_text("value,stat\n0,0.07")
    outcome = reweight(replicas[0], Measurement("one.csv", predictions="members.npy"))
    assert outcome.effective.kish < 50
    assert outcome.checks[0].grade == Grade.PASS


def test_a_model_passes_through_the_members_of_a_lopsided_set(ninety):
    yields = np.array([100.0, 110, 100, 90, 130, 100, 100, 95, 96])[:, None, None]
    model = template_model(data=[100], nominal=[[100]], processes=["W"])
    model = model.with_pdf(ninety[0], yields)
    np.testing.assert_allclose([model.expected(at) for at in ninety[1]], yields[:, 0], rtol=1e-6)


def test_a_tolerance_moves_a_strengths_error_from_in_situ_to_external(ninety, capsys):
    # The first bin has the signal, and the second measures the 2% by which the PDF scales both.
    model = template_model(
        data=[1e6] * 2, nominal=1e6 * np.eye(2), processes=["s", "b"], signals=["s"]
    )
    yields = np.exp(0.02 * ninety[1][:, :1, None]) * np.ones((2, 2))
    write_model(model.with_pdf(ninety[0], yields), "model.h5")
    for tolerance, error in ((1.645, "0.00141"), (9000, "0.02")):
        assert run("profile", ninety[0], "model.h5", "--tolerance", tolerance, "-o", tolerance) == 0
        assert f"s = 1 ± {error}." in capsys.readouterr().out


def test_nnpdfs_weights_are_the_density_of_chi():
    chi2 = np.array([3.0, 10.0, 25.0])
    exact = stats.chi(10).pdf(np.sqrt(chi2))
    np.testing.assert_allclose(replica_weights(chi2, points=10), exact / exact.sum())


@given(
    arrays(float, 12, elements=st.floats(0, 1)).filter(lambda w: w.sum() > 1e-9),
    st.integers(1, 500),
)
def test_unweighting_copies_each_replica_in_proportion(weights, count):
    copies = np.bincount(unweighted(weights, count), minlength=12)
    assert (abs(copies - count * weights / weights.sum()) <= 1 + 1e-9).all()
    assert not copies[weights == 0].any()
    assert 1 - 1e-9 <= (effective := EffectiveReplicas.of(weights)).kish <= effective.shannon + 1e-9


def test_collapsed_weights_write_nothing_and_name_the_other_routes(replicas, capsys):
    assert (
        run("reweight", replicas[0], *write_measurement(replicas[1], covariance=COVARIANCE / 1e3))
        == 1
    )
    assert "collapsed" in (message := capsys.readouterr().err)
    assert "--flow" in message
    assert not list(Path().glob("*replicas*"))


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("reweight", FULL_WEIGHT, "is a Hessian set"),
        ("profile", [], "does not record its tolerance"),
        ("profile", ["--tolerance", "1"], "The least is 1.645"),
        ("profile", [*FULL_WEIGHT, "--scale", "1000"], "Check the units"),
        ("profile", [*FULL_WEIGHT, "--datasets", "A"], "takes no --datasets"),
        ("profile", [*FULL_WEIGHT, "-o", "."], "exists"),
        ("profile", [*FULL_WEIGHT, "-o", ".", "--force"], "exists"),
    ],
)
def test_refusals(ninety, capsys, command, options, message):
    assert run(command, ninety[0], *write_measurement(ninety[1]), *options) == 1
    assert message in capsys.readouterr().err


def test_replicas_are_not_profiled_nor_another_sets_nuisances(replicas, ninety, capsys):
    assert run("profile", replicas[0], *write_measurement(replicas[1])) == 1
    assert "convert --hessian" in capsys.readouterr().err
    counting_model(*ninety)
    other = write_set("other", hessian_members("hessian"), ErrorType="hessian")
    assert run("profile", other, "counts.h5", "--tolerance", 1) == 1
    assert "nuisances of ninety" in capsys.readouterr().err


def test_only_force_replaces_a_set_and_the_page_shows_both(ninety, monkeypatch, tmp_path):
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path)
    convert(ninety[0], "new", replicas=20)
    words = write_measurement(ninety[1])
    assert run("profile", ninety[0], *words, *FULL_WEIGHT, "-o", "new") == 1
    files = Measurement("new.csv", "<b>", covariance="covariance.csv", predictions="members.csv")
    page = profile(ninety[0], files, "new", tolerance=1.645, force=True).report.read_text()
    assert "profiled with &lt;b&gt;" in page
    assert page.count("<img") == 4
    assert not Path("new/new_0020.dat").exists()
