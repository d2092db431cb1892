"""A linear Gaussian model, for which least squares on pseudodata is exactly faithful."""

import numpy as np
import pytest

from n3fit.closure import estimators, verdict
from n3fit.closure.estimators import (
    ExperimentFit,
    covered,
    faithfulness,
    goodness,
    ideal_coverage,
    share_covered,
    sums,
)
from n3fit.metrics import Estimate
from n3fit.report.document import Grade

POINTS, PARAMETERS = 100, 20


def linear_fits(fits, replicas, claimed=1.0, seed=0, size=(POINTS, PARAMETERS), offset=0.0):
    """The noise is 1, and the fit takes it to be `claimed`. Its predictions are `offset` high."""
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.normal(size=size))[0]
    truth = basis @ rng.normal(size=size[1])

    def chi2(residuals):
        return np.mean(residuals**2, axis=1) / claimed**2

    made = []
    for data in truth + rng.normal(size=(fits, size[0])):
        pseudodata = data + claimed * rng.normal(size=(replicas, size[0]))
        predictions = pseudodata @ basis @ basis.T + offset
        made.append(ExperimentFit(predictions, data, truth, chi2, chi2(pseudodata - predictions)))
    return made


def study(*arguments, **options):
    made = linear_fits(*arguments, **options)
    return made, faithfulness([each.predictions for each in made], made[0].truth)


def all_checks(predictions, truth):
    found, fits = faithfulness(predictions, truth), len(predictions)
    coverage = share_covered(covered(predictions, truth))
    return [
        *verdict.faithfulness_checks(found),
        verdict.sums_check(sums([each - truth for each in predictions]), fits),
        verdict.coverage_check(coverage, ideal_coverage(list(map(len, predictions))), fits),
    ]


def test_right_errors_give_the_known_answers():
    fits, found = study(100, 100)
    assert found.ratio.value == pytest.approx(1, abs=0.03)
    assert found.xi.value == pytest.approx(0.683, abs=0.02)
    assert (found.ideal_ratio, found.ideal_xi) == pytest.approx((1, 0.683), abs=0.02)
    pulls = found.pulls.size
    assert found.ratio.error == pytest.approx(1 / np.sqrt(2 * pulls), rel=0.2)
    assert found.xi.error == pytest.approx(np.sqrt(0.683 * 0.317 / pulls), rel=0.3)
    assert covered([each.predictions for each in fits], fits[0].truth).mean() == pytest.approx(
        0.683, abs=0.02
    )

    share, numbers = PARAMETERS / POINTS, goodness(fits)
    expected = {
        "fit": 1 - share,
        "truth": 1,
        "delta": -share,
        "E": 2 - 2 * share,
        "phi": share**0.5,
    }
    for key, value in expected.items():
        assert abs(numbers[key].value - value) < 3 * numbers[key].error + 0.002, key
    assert numbers["truth"].error == pytest.approx(np.sqrt(2 / POINTS / 100), rel=0.2)
    checks = list(verdict.faithfulness_checks(found))
    assert [each.grade for each in checks] == [Grade.PASS] * 2
    assert "are faithful" in verdict.headline(checks, found)


@pytest.mark.parametrize(("claimed", "words"), [(0.5, "are too small"), (2, "are too large")])
def test_wrong_errors_fail(claimed, words):
    _, found = study(25, 40, claimed)
    assert found.ratio.value == pytest.approx(1 / claimed, rel=0.1)
    checks = list(verdict.faithfulness_checks(found))
    assert [each.grade for each in checks] == [Grade.FAIL] * 2
    assert verdict.headline(checks, found).startswith("Fails")
    assert words in verdict.headline(checks, found)


def test_exact_linear_fits_pass_every_check():
    """A 95% margin lets one check in twenty warn."""
    grades = []
    for seed in range(20):
        fits = linear_fits(8, 8, seed=seed, size=(500, 30))
        checks = list(verdict.goodness_checks(2, goodness(fits), len(fits)))
        assert [each.grade for each in checks] == [Grade.PASS] * 2
        grades += [c.grade for c in all_checks([f.predictions for f in fits], fits[0].truth)]
    assert set(grades) <= {Grade.PASS, Grade.WARN}
    assert grades.count(Grade.WARN) <= 6


@pytest.mark.parametrize("claimed", [1, 2])
def test_the_ideal_chi2_follows_from_the_parameters_and_the_replicas(claimed):
    replicas, share, truth = 3, PARAMETERS / POINTS, 1 / claimed**2
    numbers = goodness(linear_fits(400, replicas, claimed))
    expected = {
        "followed": share * truth,
        "ideal_delta": -share * truth + share / replicas,
        "ideal_E": (1 + truth) * (1 - share),
        "miss_delta": 0,
        "miss_E": 0,
    }
    for key, value in expected.items():
        assert abs(numbers[key].value - value) < 3 * numbers[key].error < 0.03, key


@pytest.mark.parametrize("fits", [1, 2, 10])
@pytest.mark.parametrize(("offset", "grade"), [(0, Grade.PASS), (0.25, Grade.FAIL)])
def test_a_fit_that_misses_the_data_fails_the_chi2_check(fits, offset, grade):
    """The offset adds 0.0625 to χ²/N, which brings Δχ² from −0.06 to about 0."""
    made = linear_fits(fits, 40, size=(2000, 120), offset=offset)
    assert next(verdict.goodness_checks(2, goodness(made), fits)).grade is grade


@pytest.mark.parametrize("claimed", [1, 2])
def test_the_summed_bias_is_free_of_the_noise_of_the_mean(claimed):
    """Left in, that noise would add half of the variance."""
    fits, replicas = 400, 2
    found = sums([f.predictions - f.truth for f in linear_fits(fits, replicas, claimed)])
    assert abs(found.bias.value - PARAMETERS) < 3 * found.bias.error
    assert abs(found.variance.value - PARAMETERS * claimed**2) < 3 * found.variance.error
    assert abs(found.ratio.value - 1 / claimed) < 3 * found.ratio.error < 0.08
    error = claimed**2 * np.sqrt(2 * PARAMETERS / (replicas - 1) / fits)
    assert found.variance.error == pytest.approx(error, rel=0.2)
    assert verdict.sums_check(found, fits).grade is (Grade.PASS if claimed == 1 else Grade.FAIL)


def test_bands_of_two_replicas_cover_less():
    """Student's t with one degree of freedom is Cauchy's distribution."""
    expected = 2 / np.pi * np.arctan(np.sqrt(2 / 3))
    assert ideal_coverage([2]) == pytest.approx(expected)
    fits = linear_fits(200, 2)
    found = share_covered(covered([each.predictions for each in fits], fits[0].truth))
    assert abs(found.value - expected) < 3 * found.error < 0.03
    assert verdict.coverage_check(found, expected, 200).grade is Grade.PASS
    assert verdict.coverage_check(found, 0.683, 200).grade is Grade.WARN


def test_a_small_faithful_study_is_judged_by_what_its_size_allows():
    """With few replicas the ratio is not 1 on average, and the verdict must know it."""
    small = [study(8, 3, seed=seed)[1] for seed in range(40)]
    ratio, ideal = np.mean([(f.ratio.value, f.ideal_ratio) for f in small], axis=0)
    assert ratio > 1.1
    assert ratio == pytest.approx(ideal, rel=0.04)
    misses, errors = np.array([each.miss_ratio for each in small]).T
    assert errors.mean() == pytest.approx(misses.std(), rel=0.3)
    assert next(verdict.faithfulness_checks(study(4, 40)[1])).grade is Grade.UNCHECKED


@pytest.mark.parametrize(("replicas", "is_judged"), [(3, True), (2, False)])
def test_a_vetoed_replica_gives_no_nan(replicas, is_judged):
    fits = linear_fits(10, replicas)
    predictions = [fits[0].predictions[:2], *(each.predictions for each in fits[1:])]
    checks = all_checks(predictions, fits[0].truth)
    assert not any("nan" in each.finding for each in checks)
    assert (checks[0].grade is Grade.PASS) == is_judged


@pytest.mark.parametrize(
    ("chi2", "grade"), [(0.009, Grade.PASS), (0.015, Grade.WARN), (0.025, Grade.FAIL)]
)
def test_level_0_fails_only_beyond_its_error(chi2, grade):
    assert verdict.level_0_check(Estimate(chi2, 0.005)).grade is grade


def test_a_lone_fit_has_the_errors_of_its_replicas():
    (fit,), found = study(1, 400)
    assert goodness([fit])["E"].error == pytest.approx(fit.replica_chi2.std() / 20, rel=0.2)
    assert np.isnan(found.ratio.error)


@pytest.mark.parametrize("parameters", [3, 20], ids=["enough axes", "too few axes"])
def test_lanczos_gives_the_ideals_of_the_whole_spectrum(monkeypatch, parameters):
    _, expected = study(8, 12, size=(POINTS, parameters))
    monkeypatch.setattr(estimators, "LANCZOS_AXES", 8)
    _, found = study(8, 12, size=(POINTS, parameters))
    assert found.ideal_ratio == pytest.approx(expected.ideal_ratio, rel=1e-10)
    assert found.ideal_xi == pytest.approx(expected.ideal_xi, rel=1e-10)
