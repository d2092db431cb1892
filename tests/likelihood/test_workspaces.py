import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from n3fit.cli.main import main
from n3fit.errors import InputError
from n3fit.likelihood import analyse, template_model
from n3fit.likelihood.minimum import Posterior
from n3fit.likelihood.workspace import Workspace
from n3fit.likelihood.workspace_edits import export
from n3fit.likelihood.workspace_files import read_workspace
from tests.likelihood.test_templates import arrays

pyhf = pytest.importorskip("pyhf")
pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")


@pytest.fixture
def ask(shared, monkeypatch, capsys):
    monkeypatch.chdir(shared / "likelihoods")

    def run(words):
        status, (out, err) = main(["likelihood", *words.split()]), capsys.readouterr()
        return err if status else json.loads(out)

    return run


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("1Lbb:C1N2_Wh_hbb_700_50", "--patchset {0}/patchset.json.gz --name {1}"),
        ("3L_RJR:ERJR_200p0_100p0", "--patchset {0}/patchset.json --name {1}"),
        ("sbottom_A:sbottom_1300_205_60", "--patch {0}/patch.{1}.json"),
    ],
)
def test_published_limits(ask, shared, key, options):
    expected = json.loads((shared / "reference" / "likelihoods.json").read_text())[key]
    found = ask(f"cls {{0}}/BkgOnly.json {options}".format(*key.split(":")))
    assert found["CLs_obs"] == pytest.approx(expected["cls_observed"], rel=1e-3)
    assert found["CLs_exp"][2:] == pytest.approx(expected["cls_expected"][2:], rel=1e-3)
    # Here 3L_RJR's reference is 1.3e-3 from what pyhf itself gives with a tolerance of 1e-10.
    assert found["CLs_exp"][:2] == pytest.approx(expected["cls_expected"][:2], rel=1.5e-3)


def test_two_bins_with_and_without_its_patch(ask, shared, tmp_path):
    packed = tmp_path / "w.json.gz"
    packed.write_bytes(
        gzip.compress(
            b"\xef\xbb\xbf" + (shared / "likelihoods/two_bins/workspace.json").read_bytes()
        )
    )
    assert ask(f"cls {packed}")["CLs_obs"] == pytest.approx(0.052515, abs=1e-6)
    assert ask(f"cls {packed} --patch two_bins/patch.json")["CLs_obs"] == pytest.approx(
        0.155829, abs=2e-6
    )


@pytest.mark.parametrize("observed", [[30, 35], [58, 57], [90, 80]])
def test_a_deficit_and_an_excess_are_as_in_pyhf(shared, observed):
    spec = read_workspace(shared / "likelihoods/two_bins/workspace.json")
    spec["observations"][0]["data"] = observed
    model = (theirs := pyhf.Workspace(spec)).model()
    expected = pyhf.infer.hypotest(0.8, theirs.data(model), model, return_expected_set=True)
    np.testing.assert_allclose(np.hstack(Workspace(spec).cls(0.8)), np.hstack(expected), rtol=1e-3)


@given(st.integers(0, 10**6))
def test_every_modifier_has_pyhfs_likelihood_and_its_gradient(seed):
    rng = np.random.default_rng(seed)

    def sample(name, bins, channel):
        nominal, errors = rng.uniform(20, 60, bins), rng.uniform(1, 3, bins).tolist()
        high, low = (nominal * rng.uniform(0.9, 1.1, (2, bins))).tolist()
        choices = [
            ("mu", "normfactor", None),
            ("lumi", "lumi", None),
            ("jes", "histosys", {"hi_data": high, "lo_data": low}),
            ("jes", "normsys", {"hi": rng.uniform(0.8, 1.3), "lo": rng.uniform(0.8, 1.3)}),
            (f"stat_{channel}", "staterror", errors),
            (f"shape_{channel}{name}", "shapesys", [0.0, *errors[1:]]),
            (f"free_{bins}", "shapefactor", None),
        ]
        chosen = [
            each for n, each in enumerate(choices) if name == "b" or n < 2 or rng.random() < 0.6
        ]
        modifiers = [dict(zip(("name", "type", "data"), each, strict=True)) for each in chosen]
        return {"name": name, "data": nominal.tolist(), "modifiers": modifiers}

    sizes = {"z": 2, "a": 3, "m": 2}
    lumi = {
        "name": "lumi",
        "auxdata": [1.0],
        "sigmas": [0.02],
        "bounds": [[0.5, 1.5]],
        "inits": [1.0],
    }
    channels = [{"name": c, "samples": [sample(s, n, c) for s in "sb"]} for c, n in sizes.items()]
    ours = Workspace({
        "channels": channels,
        "observations": [{"name": c, "data": [80.0] * n} for c, n in sizes.items()],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": [lumi]}}],
        "version": "1.0.0",
    })  # fmt: skip
    points = ours.start + rng.uniform(-2, 2, (2, len(ours.start))) * np.where(ours.start, 0.1, 1)
    data = [*ours.data, *ours.model.config.auxdata]
    theirs = [-ours.model.logpdf(point, data)[0] for point in points]
    assert np.diff(ours.cost(points)) == pytest.approx(np.diff(theirs))
    steps = 1e-6 * np.eye(len(ours.start))
    slopes = (ours.cost(points[0] + steps) - ours.cost(points[0] - steps)) / 2e-6
    np.testing.assert_allclose(
        ours.gradient(points[0], np.arange(len(steps))), slopes, rtol=1e-5, atol=1e-5
    )


def test_one_bad_entry_among_many_is_found_and_placed(shared):
    spec = read_workspace(shared / "likelihoods/two_bins/workspace.json")
    spec["channels"][0]["samples"][1]["data"] = [50.0, "52"]
    with pytest.raises(InputError, match=r"samples\[1\]\.data\[1\]"):
        Workspace(spec)


def test_the_simple_form_has_the_fitted_background(ask, tmp_path):
    found = ask(f"simplify two_bins/workspace.json -o {tmp_path}/simple.json")
    simple = pyhf.Workspace(json.loads((tmp_path / "simple.json").read_text()))
    background, signal = simple["channels"][0]["samples"]
    # A count n, and a subsidiary count τb with τ = b/σ², give (n + τb)/(1 + τ).
    n, b, tau = np.array([51, 48]), np.array([50, 52]), np.array([50 / 9, 52 / 49])
    fitted = (n + tau * b) / (1 + tau)
    np.testing.assert_allclose(background["data"], fitted, rtol=1e-4)
    high = background["modifiers"][0]["data"]["hi_data"]
    np.testing.assert_allclose(high - fitted, np.sqrt(fitted / (1 + tau)), rtol=1e-2)
    assert signal["data"] == [12, 11]
    theirs = pyhf.infer.hypotest(1.0, simple.data(model := simple.model()), model)
    assert found["CLs_obs_difference"] == pytest.approx(theirs - 0.052515, abs=1e-4)


def test_an_exported_model_is_valid_and_meets_ours_at_one_sigma():
    content = arrays(unconstrained=[])
    content["log_up"][..., 1], content["log_down"][..., 1] = 0.1, -0.2
    spec, differences = export(template_model(**content))
    theirs = pyhf.Workspace(spec).model()
    assert ("n1", "normsys") in theirs.config.modifiers
    for k, name in enumerate(content["nuisances"]):
        point = np.array(theirs.config.suggested_init())
        point[theirs.config.par_slice(name)] = -1
        expected = (content["nominal"] * np.exp(content["log_down"][..., k])).sum(axis=1)
        np.testing.assert_allclose(theirs.expected_actualdata(point), expected)
    assert differences[1] < 1e-12 < differences[0.5] < 0.02


def test_template_errors_are_exported_as_a_staterror_which_gives_the_same_fit():
    content = arrays(events=1e5, size=0.003, unconstrained=[])
    content["variances"], content["log_down"] = content["nominal"] * [0, 1, 3], -content["log_up"]
    content["nominal"][4] = content["data"][4] = content["variances"][4:6] = 0
    model = template_model(**content)
    ours, theirs = analyse(model).fit, Posterior(Workspace(export(model)[0])).minimise({})
    for name in ours.names:
        assert theirs[name] == pytest.approx(ours[name], abs=0.02 * ours[name][1])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("3L_RJR/BkgOnly.json", "Add a signal with --patch"),
        ("3L_RJR/BkgOnly.json --patchset 3L_RJR/patchset.json", "go together"),
        ("3L_RJR/BkgOnly.json --patchset 3L_RJR/patchset.json --name ERJR_200_100", "Did you mean"),
        ("3L_RJR/BkgOnly.json --patch 3L_RJR/patchset.json", "needs --patchset"),
        (
            "two_bins/workspace.json --patchset 3L_RJR/patchset.json --name ERJR_200p0_100p0",
            "another workspace",
        ),
        (
            "two_bins/workspace.json --patch sbottom_A/patch.sbottom_1300_205_60.json",
            "sbottom_1300_205_60.json: ",
        ),
        ("two_bins/patch.json", "no HistFactory workspace"),
        ("../README.md", "is not JSON"),
    ],
)
def test_refusals(ask, words, message):
    assert message in ask(f"cls {words}")


def counting(lowest):
    """40 events, where 50 of background and 10 of signal are expected."""
    spec, _ = export(
        template_model(data=[40], nominal=[[10, 50]], processes=["mu", "b"], signals=["mu"])
    )
    spec["channels"][0]["name"] = spec["observations"][0]["name"] = "SR"
    spec["measurements"][0]["config"]["parameters"] = [{"name": "mu", "bounds": [[lowest, 10]]}]
    return spec


def test_a_negative_bound_does_not_change_cls_and_the_result_says_why_pyhfs_does(tmp_path, capsys):
    def q(count, best):
        return 2 * (stats.poisson.logpmf(count, best) - stats.poisson.logpmf(count, 60))

    def cls(observed):
        """Eqs. (16) and (65) of arXiv:1007.1727."""
        asimov = q(50, 50)
        tails = stats.norm.sf((observed + np.array([1, -1]) * asimov) / (2 * asimov**0.5))
        return tails[0] / tails[1]

    (path := tmp_path / "w.json").write_text(json.dumps(counting(-4)))
    assert main(["likelihood", "cls", str(path)]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["CLs_obs"] == pytest.approx(cls(q(40, 50)), rel=1e-5)
    assert found["CLs_obs"] == pytest.approx(0.0406, abs=5e-5)
    assert "mu = -1, which the bounds allow" in found["note"]
    assert f"about {cls(q(40, 40)):.3g}." in found["note"]
    for lowest, best in ((-4, 40), (0, 50)):
        model = (theirs := pyhf.Workspace(counting(lowest))).model()
        assert pyhf.infer.hypotest(1, theirs.data(model), model) == pytest.approx(
            cls(q(40, best)), rel=1e-3
        )
    assert not Workspace(counting(0)).cls().note


def test_force_replaces_only_what_these_commands_wrote(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("model.npz", data=[40], nominal=[[10, 50]], processes=["s", "b"], signals=["s"])
    Path("mine.json").write_text(mine := json.dumps(counting(0)))
    for words, message in (
        ("export model.npz -o ours.json.gz", ""),
        ("export model.npz -o ours.json.gz", "add --force"),
        ("simplify ours.json.gz -o ours.json.gz --force", "is an input too"),
        ("simplify mine.json -o ours.json.gz --force", ""),
        ("export model.npz -o ours.json.gz --force", ""),
        ("export model.npz -o mine.json --force", "no workspace or patch that n3fit wrote"),
        ("simplify mine.json -o model.npz --force", "no workspace or patch that n3fit wrote"),
    ):
        assert main(["likelihood", *words.split()]) == bool(message)
        assert message in capsys.readouterr().err
    assert Path("mine.json").read_text() == mine
