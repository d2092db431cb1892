import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from n3fit.errors import InputError
from n3fit.sampling import efficiency, integrate
from n3fit.sampling.flow import BINS, spline
from tests.sampling.integrands import CAMEL, THREE_JETS, camel, three_jets

QUICK = {"training": 2**15, "calls": 2**14}


def ramp(x):
    return 6 * x[:, 0] * x[:, 1] ** 2


@given(st.integers(0, 10**6))
def test_a_spline_is_a_bijection_with_the_slope_that_it_claims(seed):
    rng = np.random.default_rng(seed)
    settings = np.tile(rng.normal(0, 0.7, 3 * BINS + 1).astype("float32"), (2001, 1, 1))
    x = np.linspace(0, 1, 2001, dtype="float32")[:, None]
    y, logs = map(np.asarray, spline(x, settings, inverse=False))
    steps = np.exp(logs[1:, 0]) + np.exp(logs[:-1, 0])
    np.testing.assert_allclose(y[:, 0], np.cumsum([0, *steps]) / 4000, atol=5e-3)
    back, same = map(np.asarray, spline(y, settings, inverse=True))
    np.testing.assert_allclose(back, x, atol=1e-4)
    np.testing.assert_allclose(same, logs, atol=1e-2)


@pytest.mark.slow
def test_the_camel_is_learnt():
    result = integrate(camel, dim=4, seed=1, training=2**17, calls=2**16)
    assert abs(result.value - CAMEL) < 4 * result.error < 1e-2 * CAMEL
    # Uniform points have 0.03.
    assert result.efficiency > 0.15


@pytest.mark.slow
@pytest.mark.one_backend
def test_three_jets_have_unit_pulls():
    results = [
        integrate(three_jets, 2, seed=seed, training=2**14, calls=2**13) for seed in range(20)
    ]
    pulls = np.array([(each.value - THREE_JETS) / each.error for each in results])
    assert abs(pulls.mean()) < 0.7
    assert 0.6 < pulls.std(ddof=1) < 1.45
    assert integrate(three_jets, 2, seed=3, training=2**14, calls=2**13).value == results[3].value


def test_events_follow_the_integrand_even_above_w_max():
    result = integrate(ramp, 2, **QUICK)
    points, weights, _ = result.events(5e3)
    assert stats.kstest(points[:, 1], lambda x: x**3).pvalue > 1e-3
    assert np.mean(weights == weights.min()) > 0.99
    assert not np.array_equal(result.events(5000, seed=1).points, points)

    low = type(result)(**vars(result) | {"w_max": 0.9})
    for points, weights, _ in (low.events(30_000), result.events(30_000, unweighted=False)):
        assert np.ptp(weights) > 0
        assert (weights.sum(), weights @ points[:, 0]) == pytest.approx((1, 2 / 3), abs=0.01)


def test_w_max_is_the_median_of_bootstrap_maxima():
    weights = (rng := np.random.default_rng(1)).exponential(size=400_000)
    maxima = rng.choice(weights, (301, 20_000)).max(axis=1)
    assert efficiency(weights)[1] == pytest.approx(np.median(maxima), rel=0.03)


def test_narrow_peaks_are_all_found():
    def peaks(x):
        return sum(np.exp(-((x - c) ** 2).sum(axis=1) / 2e-4) for c in (0.2, 0.7)) / (2e-4 * np.pi)

    result = integrate(peaks, 2, training=2**17, calls=2**15)
    assert abs(result.value - 2) < 4 * result.error < 0.1


def test_rare_weights_are_inefficient():
    assert efficiency(np.eye(1, 10**5)[0])[0] == pytest.approx(1e-5)


def test_a_negative_integrand_has_an_integral_but_no_events():
    result = integrate(lambda x: x[:, 0] - 0.75, 2, **QUICK)
    assert result.value == pytest.approx(-0.25, abs=4 * result.error)
    with pytest.raises(InputError, match="negative"):
        result.events(10)


@pytest.mark.parametrize(
    ("integrand", "message"),
    [
        (lambda x: 0 * x[:, 0], "zero at all"),
        (lambda x: np.where(x[:, 0] > 0.9, np.nan, 1), r"is nan at \[0.9"),
        (lambda x: x[:, 0] ** -0.9, "towards a face"),
        (lambda x: 1 / (1 - x[:, 1] + 1e-8), "towards a face"),
        (lambda x: x, r"shape \(1024, 2\)"),
        (lambda x: 1j * x[:, 0], "one real number"),
    ],
)
def test_a_faulty_integrand_is_named(integrand, message):
    with pytest.raises(InputError, match=message):
        integrate(integrand, 2, **QUICK)
