"""A linear Gaussian model, for which least squares on pseudodata is exactly faithful."""

import numpy as np
import pytest

from n3fit.closure import verdict
from n3fit.closure.estimators import Fit, covered, faithfulness, goodness
from n3fit.report.content import Grade

POINTS, PARAMETERS = 100, 20


def study(fits, replicas, claimed=1.0, seed=0):
    """The noise is 1, and the fit takes it to be `claimed`."""
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(POINTS, PARAMETERS))
    projector, truth = design @ np.linalg.pinv(design), design @ rng.normal(size=PARAMETERS)

    def chi2(residuals):
        return np.mean(residuals**2, axis=1) / claimed**2

    made = []
    for data in truth + rng.normal(size=(fits, POINTS)):
        pseudodata = data + claimed * rng.normal(size=(replicas, POINTS))
        predictions = pseudodata @ projector
        made.append(Fit(predictions, data, truth, chi2, chi2(pseudodata - predictions)))
    return made, faithfulness([each.predictions for each in made], truth)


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


def test_a_small_faithful_study_is_judged_by_what_its_size_allows():
    """With few replicas the ratio is not 1 on average, and the verdict must know it."""
    small = [study(5, 6, seed=seed)[1] for seed in range(40)]
    ratio, ideal = np.mean([(f.ratio.value, f.ideal_ratio) for f in small], axis=0)
    assert ratio == pytest.approx(ideal, rel=0.06)
    grades = [next(verdict.faithfulness_checks(each)).grade for each in small]
    assert grades.count(Grade.FAIL) <= 4
    assert next(verdict.faithfulness_checks(study(4, 40)[1])).grade is Grade.UNCHECKED


def test_a_lone_fit_has_the_errors_of_its_replicas():
    (fit,), found = study(1, 400)
    assert goodness([fit])["E"].error == pytest.approx(fit.errors.std() / 20, rel=0.2)
    assert np.isnan(found.ratio.error)
